/* ggml's tensors as cubemm's. */
#ifndef GGML_BACKEND_TENSORS_H
#define GGML_BACKEND_TENSORS_H
#include "cubemm.h"
#include "ggml.h"
#include <stdio.h>

/* clang-format off */
#define WEIGHT_TYPES(X) \
    X(F16) X(BF16) X(Q8_0) X(Q4_0) X(Q4_1) X(Q5_0) X(Q5_1) X(Q2_K) X(Q3_K) X(Q4_K) X(Q5_K) X(Q6_K) \
    X(IQ4_NL) X(IQ4_XS) X(MXFP4) X(NVFP4) X(TQ2_0)
/* clang-format on */

static void complain(const char *message) {
    fprintf(stderr, "cubemm: %s\n", message);
}

/* CUBEMM_NO_TYPE for weights that are left to ggml. */
static cubemm_type weight_type(const struct ggml_tensor *w) {
#define SAME_NAME(name) \
    case GGML_TYPE_##name: return CUBEMM_##name;
    switch (w->type) {
        WEIGHT_TYPES(SAME_NAME)
    default: return CUBEMM_NO_TYPE;
    }
}

/* ggml's strides count bytes, and cubemm's count elements. */
static int64_t step(const struct ggml_tensor *t, int axis) {
    return (int64_t)(t->nb[axis] / ggml_type_size(t->type)) * (axis ? ggml_blck_size(t->type) : 1);
}

static bool has_whole_steps(const struct ggml_tensor *t) {
    const size_t size = ggml_type_size(t->type);
    return t->nb[0] == size && t->nb[1] % size == 0 && t->nb[2] % size == 0 && t->nb[3] % size == 0;
}

/* Several of a tensor's matrices may share one of w's. So each batch axis is split in two, and w's second broadcasts.
 */
static cubemm_tensor batched(const struct ggml_tensor *t, cubemm_type type, const struct ggml_tensor *w) {
    const int64_t outer = t->ne[3] / w->ne[3], inner = t->ne[2] / w->ne[2];
    const int64_t shape[] = {w->ne[3], outer, w->ne[2], inner, t->ne[1], t->ne[0]};
    const int64_t strides[] = {outer * step(t, 3), step(t, 3), inner * step(t, 2), step(t, 2), step(t, 1), step(t, 0)};
    return cubemm_strided(t->data, type, 6, shape, strides);
}

static cubemm_tensor experts(const struct ggml_tensor *w) {
    const int64_t shape[] = {w->ne[2], w->ne[1], w->ne[0]}, strides[] = {step(w, 2), step(w, 1), step(w, 0)};
    return cubemm_strided(w->data, weight_type(w), 3, shape, strides);
}

/* Of contiguous floats. */
static cubemm_tensor all_rows(const struct ggml_tensor *t) {
    return cubemm_row_major(t->data, CUBEMM_F32, ggml_nrows(t), t->ne[0]);
}
#endif
