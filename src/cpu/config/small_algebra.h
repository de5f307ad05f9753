/* The small kernel's config for a complex product or a triangle. */
#pragma once

#include "cpu/config/small.h"

enum {
    CUBEMMI_COMPLEX_SUM_BYTES = 8192,
    CUBEMMI_SMALL_PANEL_BYTES = 256, /* the most in a row of a panel */
    CUBEMMI_SMALL_PANEL_DEPTH = 128
};

typedef struct cubemmi_scalars {
    double alpha, alpha_imag, beta, beta_imag;
} cubemmi_scalars;

/* Tiles take a factor that is real. The others are applied ahead of them. */
CUBEMMI_FOLDED void cubemmi_configure_panels(cubemmi_small *product, cubemm_type word, const cubemmi_small_shape *shape,
                                             const cubemmi_scalars *scalars) {
    const int size = cubemmi_word_size(word), words = product->algebra.words, depth = words * (int)shape->k;
    const int64_t element = (int64_t)words * size, cols = words * shape->n;
    const double alpha = scalars->alpha_imag == 0 ? scalars->alpha : 1;
    product->staged_cols =
        cols * size <= CUBEMMI_SMALL_PANEL_BYTES
            ? (int)cols
            : (int)cubemmi_even_block(cols, CUBEMMI_SMALL_PANEL_BYTES / size, CUBEMMI_CACHE_LINE_BYTES / size);
    const int width = cubemmi_staged_bytes(product->staged_cols * size);
    product->stages = words == 2 || (shape->n > 1 && shape->rhs.across != 1);
    product->whole_depth = product->depth = depth;
    if (depth > (int)CUBEMMI_SMALL_STAGE_BYTES / CUBEMMI_SMALL_PANEL_BYTES) {
        const int most = product->stages ? CUBEMMI_SMALL_STAGE_BYTES / width & -4 : (int)CUBEMMI_SMALL_PANEL_DEPTH;
        product->depth = (int)cubemmi_even_block(depth, cubemmi_min(most, CUBEMMI_SMALL_PANEL_DEPTH), 4);
    }
    product->lhs_stride = product->lhs_down = shape->lhs.down * element;
    product->lhs_along = shape->lhs.across * element;
    product->lhs_step = words == 2 ? size : product->lhs_along;
    product->rhs_along = shape->rhs.down * element;
    product->rhs_across = shape->rhs.across * element;
    product->rhs_stride = product->stages ? width : product->rhs_along;
    product->out_stride = shape->out.down * element;
    product->algebra.stages_lhs = words == 2 && shape->k > 1 && shape->lhs.across != 1;
    if (product->algebra.stages_lhs) {
        product->lhs_stride = cubemmi_staged_bytes(product->depth * size);
        product->algebra.staged_rows = CUBEMMI_SMALL_SUM_BYTES / (int)product->lhs_stride & -8;
    }
    cubemmi_set_coefficients(&product->coefficients, word, alpha, scalars->beta_imag == 0 ? scalars->beta : 1);
    cubemmi_set_coefficients(&product->final_coefficients, word, alpha, 1);
}

/* The real product of x's two parts by the matrix, into two rows of sums. */
static inline void cubemmi_configure_two_rows(cubemmi_small *product, int64_t length) {
    const cubemmi_coefficients none = CUBEMM_ZERO;
    const cubemmi_vector_product *const form = &product->algebra.product;
    product->depth = product->algebra.depth;
    product->lhs_down = product->rhs_across = product->set->size;
    product->lhs_along = form->x_step;
    product->rhs_along = form->along;
    product->out_stride = CUBEMMI_COMPLEX_SUM_BYTES;
    product->bias_stride = 0;
    product->has_tour = product->has_far_rows = false;
    product->coefficients = none;
    cubemmi_add_small_steps(product, 2, 2 * (int)length, CUBEMMI_BY_TILES);
}

CUBEMMI_FOLDED void cubemmi_configure_algebra(cubemmi_small *product, const cubemmi_small_set *set, cubemm_type type,
                                              const cubemmi_small_shape *shape, const cubemmi_scalars *scalars) {
    const cubemm_type word = cubemmi_real_type(type);
    const int64_t pair = 2 * cubemmi_word_size(word);
    const bool is_column = shape->m > 1, is_vector = (!is_column || shape->n == 1) && !shape->triangle;
    const cubemmi_strides lines = is_column ? shape->lhs : cubemmi_crosswise(shape->rhs);
    const int64_t length = is_column ? shape->m : shape->n;
    const bool streams = length * pair > 1024 && length * pair * shape->k > 64 << 10;
    cubemmi_algebra *const form = &product->algebra;
    product->set = set;
    form->triangle = shape->triangle;
    form->words = 1 + cubemmi_is_complex(type);
    form->method = !is_vector                          ? CUBEMMI_BY_PANELS
                   : length > 1 && lines.down == 1     ? (streams ? CUBEMMI_BY_SWEEPS : CUBEMMI_BY_TWO_ROWS)
                   : shape->k > 1 && lines.across == 1 ? CUBEMMI_BY_COMPLEX_DOTS
                                                       : CUBEMMI_BY_PANELS;
    form->is_column = is_column || form->method == CUBEMMI_BY_PANELS;
    form->product.conjugates_matrix = form->is_column ? shape->conjugates_lhs : shape->conjugates_rhs;
    form->product.conjugates_x = form->is_column ? shape->conjugates_rhs : shape->conjugates_lhs;
    cubemmi_set_factor(&form->product.alpha, word, scalars->alpha, scalars->alpha_imag);
    cubemmi_set_factor(&form->product.beta, word, scalars->beta, scalars->beta_imag);
    if (form->method == CUBEMMI_BY_PANELS) {
        cubemmi_configure_panels(product, word, shape, scalars);
        return;
    }
    form->depth = (int)shape->k;
    form->product.line = lines.down * pair;
    form->product.along = lines.across * pair;
    form->product.x_step = (is_column ? shape->rhs.down : shape->lhs.across) * pair;
    form->product.y_step = (is_column ? shape->out.down : 1) * pair;
    if (form->method == CUBEMMI_BY_TWO_ROWS) cubemmi_configure_two_rows(product, length);
}
