/* What the code for complex numbers is asked to do. Each is a pair of words, the real part first. */
#pragma once

#include "cpu/tile/args.h"

enum { CUBEMMI_SWEPT_DEPTH = 6 };

typedef struct cubemmi_factor {
    cubemmi_word real, imag;
    bool scales, turns; /* it is not 1; it is not real */
    bool is_zero;
} cubemmi_factor;

CUBEMMI_FOLDED void cubemmi_set_factor(cubemmi_factor *factor, cubemm_type word, double real, double imag) {
    cubemmi_set_word(&factor->real, word, real);
    cubemmi_set_word(&factor->imag, word, imag);
    factor->turns = imag != 0;
    factor->scales = imag != 0 || real != 1;
    factor->is_zero = imag == 0 && real == 0;
}

/* Copies rows of pairs, perhaps in place. Each is conjugated if asked, and then multiplied by the factor if that turns
 * it; a real one is left to the tiles. Its twin is i times that. */
typedef struct cubemmi_turning {
    int rows, cols; /* in words */
    const char *source;
    char *target;
    int64_t source_stride, target_stride;
    int64_t twin; /* the bytes from a row to its twin, or 0 for none */
    const cubemmi_factor *factor;
    bool conjugates, negates_twin;
} cubemmi_turning;

/* y = alpha * matrix * x + beta * y, for a part of y. */
typedef struct cubemmi_vector_product {
    cubemmi_factor alpha, beta;
    bool conjugates_matrix, conjugates_x;
    int64_t line, along, x_step, y_step; /* bytes: between the matrix's lines, along one, and along x and y */
} cubemmi_vector_product;

/* One set's functions for one type. Counts are of words. */
typedef struct cubemmi_pair_functions {
    void (*turn)(const cubemmi_turning *args);
    /* Dot products of contiguous lines with a contiguous x. The sums need room for a vector more. */
    void (*dot)(const cubemmi_vector_product *product, const char *lines, const char *x, int depth, char *sums,
                int count);
    /* The same sums, of a matrix that is contiguous across its lines, with any x. */
    void (*sweep)(const cubemmi_vector_product *product, const char *lines, const char *x, int depth, char *sums,
                  int count);
    /* Into a contiguous y. Unless `by_imag` is NULL, the sums are of x's real parts, and those are of the others. */
    void (*finish)(const cubemmi_vector_product *product, const cubemmi_factor *beta, const char *sums,
                   const char *by_imag, char *y, int count);
} cubemmi_pair_functions;

/* The bits that negate real parts, imaginary ones, both or neither, in 32 bytes of pairs. */
static inline const char *cubemmi_signs_of_pairs(cubemm_type word, bool real, bool imag) {
#define CUBEMMI_SIGNS_32(real, imag) \
    { real, imag, real, imag, real, imag, real, imag }
#define CUBEMMI_SIGNS_64(real, imag) \
    { 0, real, 0, imag, 0, real, 0, imag }
#define CUBEMMI_ALL_SIGNS(X) \
    { X(0, 0), X(0x80000000U, 0), X(0, 0x80000000U), X(0x80000000U, 0x80000000U) }
    static const uint32_t signs[2][4][8] = {CUBEMMI_ALL_SIGNS(CUBEMMI_SIGNS_32), CUBEMMI_ALL_SIGNS(CUBEMMI_SIGNS_64)};
    return (const char *)signs[word == CUBEMM_F64][real + 2 * imag];
}
