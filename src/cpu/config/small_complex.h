/* The small kernel's config for a complex product. */
#pragma once

#include "cpu/config/small.h"

enum {
    CUBEMMI_COMPLEX_SUM_BYTES = 8192,
    CUBEMMI_EXPANDED_BYTES = 256 /* the most in a row of a panel */
};

typedef struct cubemmi_complex_scalars {
    double alpha, alpha_imag, beta, beta_imag;
} cubemmi_complex_scalars;

/* Tiles take a factor that is real. The others are applied ahead of them. */
static inline void cubemmi_configure_expansion(cubemmi_small *product, cubemm_type word,
                                               const cubemmi_small_shape *shape, cubemmi_complex_scalars scalars) {
    const int size = cubemmi_word_size(word), depth = 2 * (int)shape->k;
    const double alpha = scalars.alpha_imag == 0 ? scalars.alpha : 1;
    product->staged_cols =
        (int)cubemmi_even_block(2 * shape->n, CUBEMMI_EXPANDED_BYTES / size, CUBEMMI_CACHE_LINE_BYTES / size);
    product->rhs_stride = cubemmi_staged_bytes(product->staged_cols * size);
    product->whole_depth = depth;
    product->depth = depth <= CUBEMMI_SMALL_STAGE_BYTES / CUBEMMI_EXPANDED_BYTES
                         ? depth
                         : (int)cubemmi_even_block(
                               depth, cubemmi_min(CUBEMMI_SMALL_STAGE_BYTES / (int)product->rhs_stride & -2, 128), 2);
    product->lhs_stride = product->lhs_down = shape->lhs.down * 2 * size;
    product->lhs_along = shape->lhs.across * 2 * size;
    product->lhs_step = size;
    product->rhs_along = shape->rhs.down * 2 * size;
    product->rhs_across = shape->rhs.across * 2 * size;
    product->out_stride = shape->out.down * 2 * size;
    product->complex_form.stages_lhs = shape->k > 1 && shape->lhs.across != 1;
    cubemmi_set_coefficients(&product->coefficients, word, alpha, scalars.beta_imag == 0 ? scalars.beta : 1);
    cubemmi_set_coefficients(&product->final_coefficients, word, alpha, 1);
}

/* The real product of x's two parts by the matrix, into two rows of sums. */
static inline void cubemmi_configure_two_rows(cubemmi_small *product, int64_t length) {
    const cubemmi_coefficients none = CUBEMM_ZERO;
    const cubemmi_vector_product *const form = &product->complex_form.product;
    product->depth = product->complex_form.depth;
    product->lhs_down = product->rhs_across = product->set->size;
    product->lhs_along = form->x_step;
    product->rhs_along = form->along;
    product->out_stride = CUBEMMI_COMPLEX_SUM_BYTES;
    product->coefficients = none;
    cubemmi_add_small_steps(product, 2, 2 * (int)length, CUBEMMI_BY_TILES);
}

CUBEMMI_OUTLINED void cubemmi_configure_small_complex(cubemmi_small *product, const cubemmi_small_set *set,
                                                      const cubemmi_small_shape *shape,
                                                      cubemmi_complex_scalars scalars) {
    const cubemm_type word = set->size == 4 ? CUBEMM_F32 : CUBEMM_F64;
    const int pair = 2 * set->size;
    const bool is_column = shape->m > 1, is_vector = !is_column || shape->n == 1;
    const cubemmi_strides lines = is_column ? shape->lhs : cubemmi_crosswise(shape->rhs);
    const int64_t length = is_column ? shape->m : shape->n;
    cubemmi_complex_form *const form = &product->complex_form;
    product->set = set;
    product->dots = product->swaps = product->stages = product->has_blocks = false;
    product->bias_stride = 0;
    form->method = !is_vector                          ? CUBEMMI_BY_EXPANDING
                   : length > 1 && lines.down == 1     ? CUBEMMI_BY_TWO_ROWS
                   : shape->k > 1 && lines.across == 1 ? CUBEMMI_BY_COMPLEX_DOTS
                                                       : CUBEMMI_BY_EXPANDING;
    form->is_column = is_column || form->method == CUBEMMI_BY_EXPANDING;
    form->depth = (int)shape->k;
    form->product.alpha = cubemmi_make_factor(word, scalars.alpha, scalars.alpha_imag);
    form->product.beta = cubemmi_make_factor(word, scalars.beta, scalars.beta_imag);
    form->product.conjugates_matrix = form->is_column ? shape->conjugates_lhs : shape->conjugates_rhs;
    form->product.conjugates_x = form->is_column ? shape->conjugates_rhs : shape->conjugates_lhs;
    form->product.line = lines.down * pair;
    form->product.along = lines.across * pair;
    form->product.x_step = (is_column ? shape->rhs.down : shape->lhs.across) * pair;
    form->product.y_step = (is_column ? shape->out.down : 1) * pair;
    if (form->method == CUBEMMI_BY_EXPANDING) cubemmi_configure_expansion(product, word, shape, scalars);
    if (form->method == CUBEMMI_BY_TWO_ROWS) cubemmi_configure_two_rows(product, length);
}
