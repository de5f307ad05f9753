/* All that the small kernel needs to know of a product, in the one form that it takes. */
#pragma once

#include "cpu/config/split.h"
#include "cpu/isa/small_sets.h"
#include "problem/simplify.h"

/* Sides go up to 2 to the first power, so that a product of all three fits 64 bits. A plan's M or N may go up to the
 * second if the others are short, and its bytes still fit an int. */
enum { CUBEMMI_SMALL_SIDE_BITS = 20, CUBEMMI_LONG_SIDE_BITS = 26 };

enum { CUBEMMI_SMALL_DEPTH = 256 }; /* of a block; like any kernel's, it bounds the error of a long sum */

typedef struct cubemmi_strides {
    int64_t down, across; /* in elements */
} cubemmi_strides;

typedef struct cubemmi_small_shape {
    int64_t m, n, k;
    cubemmi_strides lhs, rhs, out, bias;
    cubemm_triangle triangle;
    bool is_biased, is_invariant, conjugates_lhs, conjugates_rhs;
    bool flipped; /* it is the transpose of the product that was given */
} cubemmi_small_shape;

CUBEMMI_FOLDED cubemmi_strides cubemmi_crosswise(cubemmi_strides strides) {
    const cubemmi_strides crosswise = {strides.across, strides.down};
    return crosswise;
}

/* Makes out's rows contiguous, and as long as they can be. False if that cannot be done. */
CUBEMMI_FOLDED bool cubemmi_orient(cubemmi_small_shape *shape) {
    shape->flipped = shape->n == 1 ? shape->m > 1 && shape->out.down == 1 : shape->out.across != 1;
    if (shape->flipped) {
        const cubemmi_small_shape given = *shape;
        shape->m = given.n;
        shape->n = given.m;
        shape->lhs = cubemmi_crosswise(given.rhs);
        shape->rhs = cubemmi_crosswise(given.lhs);
        shape->out = cubemmi_crosswise(given.out);
        shape->bias = cubemmi_crosswise(given.bias);
        shape->triangle = cubemmi_transposed_triangle(given.triangle);
        shape->conjugates_lhs = given.conjugates_rhs;
        shape->conjugates_rhs = given.conjugates_lhs;
    }
    return shape->out.across == 1 || shape->n == 1;
}

CUBEMMI_FOLDED bool cubemmi_has_small_sides(const cubemmi_small_shape *shape) {
    return !((((uint64_t)shape->m - 1) | ((uint64_t)shape->n - 1) | ((uint64_t)shape->k - 1)) >>
             CUBEMMI_SMALL_SIDE_BITS);
}

CUBEMMI_FOLDED cubemmi_strides cubemmi_strides_in(const cubemmi_operand *operand) {
    const cubemmi_strides strides = {operand->row_stride, operand->col_stride};
    return strides;
}

CUBEMMI_FOLDED bool cubemmi_has_algebra(const cubemmi_problem *problem) {
    return CUBEMMI_IS_COMPLEX(problem) || problem->triangle;
}

CUBEMMI_FOLDED int cubemmi_count_small_splits(const cubemmi_problem *problem) {
    return cubemmi_has_algebra(problem) ? 1 : cubemmi_count_splits(problem, CUBEMMI_SMALL_DEPTH);
}

/* No split of K is deeper. */
static inline int64_t cubemmi_most_split_depth(const cubemmi_problem *problem) {
    const int splits = cubemmi_count_small_splits(problem);
    return splits == 1 ? problem->k : problem->k / splits + 2 * CUBEMMI_SMALL_DEPTH;
}

/* The shape has the depth of a split. False if the small kernel cannot take its out, or it is empty. */
static inline bool cubemmi_find_small_shape(cubemmi_small_shape *shape, const cubemmi_problem *problem) {
    shape->m = problem->m;
    shape->n = problem->n;
    shape->k = cubemmi_most_split_depth(problem);
    shape->lhs = cubemmi_strides_in(&problem->lhs);
    shape->rhs = cubemmi_strides_in(&problem->rhs);
    shape->out = cubemmi_strides_in(&problem->out);
    shape->bias = cubemmi_strides_in(&problem->bias);
    shape->is_biased = problem->bias.type != CUBEMM_NO_TYPE;
    shape->is_invariant = problem->batch_invariant;
    shape->conjugates_lhs = problem->conjugates_lhs;
    shape->conjugates_rhs = problem->conjugates_rhs;
    shape->triangle = problem->triangle;
    return cubemmi_orient(shape) && shape->m && shape->n && shape->k;
}

/* Tiles take a bias only as rows of words. Any other is added after them, which rounds as they would. */
CUBEMMI_FOLDED bool cubemmi_has_late_bias(const cubemmi_small_shape *shape) {
    return shape->is_biased && shape->bias.across != 1 && shape->n > 1;
}

/* Whether aux may be an input that is out itself, which sums must then leave alone until they are finished. */
CUBEMMI_FOLDED bool cubemmi_may_read_out_last(const cubemmi_problem *problem) {
    return cubemmi_reads_aux(problem->aux_role) && problem->aux.type == problem->out.type &&
           (problem->m == 1 || problem->aux.row_stride == problem->out.row_stride);
}
