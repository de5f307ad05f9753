/* What the tiles of matrix instructions work on.
 *
 * rhs is packed as for a register tile, and then arranged: each panel gets whole steps along K, in the instruction's
 * order, and a grade. The tile stages lhs itself, one strip at a time, which then meets every panel.
 *
 * These instructions flush subnormals and ignore the rounding mode. A grade is the least exponent among some values,
 * and two grades say whether their product is safe from that. Sums that are not are made again with ordinary
 * multiply-adds. That depends only on their own row and column, so it does not matter how work is divided. */
#pragma once

#include "cpu/tile/matrix.h"
#include "cpu/tile/args.h"

/* The bf16 terms that each staged f32 is split into; or zeros, if the instruction takes the staged type. */
typedef struct cubemmi_split {
    int lhs, rhs;
} cubemmi_split;

typedef struct cubemmi_unit_form {
    cubemm_type lhs, rhs; /* as they are staged */
    cubemmi_split terms;
    cubemm_size tile;
} cubemmi_unit_form;

/* What a set with such tiles has. */
typedef struct cubemmi_mma_unit {
    int fewest_rows; /* that it multiplies faster than dot products do */
    void (*arrange)(const cubemmi_unit_form *form, char *panel, int depth, int cols);
    bool (*is_granted)(void); /* NULL if there is no one to ask */
} cubemmi_mma_unit;

typedef struct cubemmi_lhs_strip {
    const char *data;
    int64_t stride, step; /* from row to row, and along K */
    int rows, steps;
} cubemmi_lhs_strip;

static inline int cubemmi_count_steps(const cubemmi_unit_form *form, int depth) {
    return (depth + form->tile.k - 1) / form->tile.k;
}

/* One step of a panel, as it was packed. Two terms take its place. */
static inline int64_t cubemmi_step_bytes(const cubemmi_unit_form *form) {
    return (int64_t)form->tile.k * form->tile.n * cubemmi_element_size(form->rhs);
}

/* Third terms come after all the steps, and the grade after them. */
static inline int64_t cubemmi_place_of_grade(const cubemmi_unit_form *form, int depth) {
    return cubemmi_count_steps(form, depth) * cubemmi_step_bytes(form) * cubemmi_max(form->terms.rhs, 2) / 2;
}

/* A tile's scratch memory holds its sums, and then a strip with a step to spare. */
static inline int64_t cubemmi_mma_sum_bytes(const cubemmi_unit_form *form) {
    return (int64_t)form->tile.m * form->tile.n * 4;
}

static inline int64_t cubemmi_strip_bytes(const cubemmi_unit_form *form, int depth) {
    const int size = form->terms.lhs ? 2 * form->terms.lhs : cubemmi_element_size(form->lhs);
    return (int64_t)(cubemmi_count_steps(form, depth) + 1) * form->tile.k * form->tile.m * size;
}

/* Exponent fields. Between the first two, every term of an f32 is normal and no sum of products overflows. */
enum { CUBEMMI_LEAST_SPLIT = 25, CUBEMMI_MOST_SPLIT = 127 + 55, CUBEMMI_UNSAFE_GRADE = -1000 };

/* Of values with these least and greatest exponents, zeros aside. Rounding may add 1 to the second. */
static inline int cubemmi_grade_of(const cubemmi_unit_form *form, int least, int greatest) {
    const bool is_safe = form->terms.lhs ? least >= CUBEMMI_LEAST_SPLIT && greatest < CUBEMMI_MOST_SPLIT : least > 0;
    return is_safe ? least : CUBEMMI_UNSAFE_GRADE;
}

/* If every product is a multiple of the least normal number, so is every sum. */
static inline bool cubemmi_are_safe(const cubemmi_unit_form *form, int lhs_grade, int rhs_grade) {
    const int last_bit = 127 + (form->terms.lhs ? 23 : 7), least_normal = -126;
    return lhs_grade + rhs_grade - 2 * last_bit >= least_normal;
}

/* A rank is a float's bits doubled, which drops the sign, less 1, which makes zeros the greatest. */
static inline int cubemmi_exponent_of_rank(uint32_t rank) {
    return (int)(((uint64_t)rank + 1) >> 24);
}
