/* Runs the recipe for llm.c in switching.md, with each of its optional pointers and without. The CPU stands in. */
#include "cubemm.h"
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

cubemm_status forward(void *y, void *before_gelu, const void *x, const void *w, const void *bias, int m, int n, int k,
                      cubemm_options options);
cubemm_status backward(void *dx, void *dw, const void *dy, const void *x, const void *w, const void *before_gelu, int m,
                       int n, int k, cubemm_options options);

enum { M = 2, N = 3, K = 4 };

static cubemm_error error;

static void fill(uint16_t *values, int count, float value) {
    for (int i = 0; i < count; i++) values[i] = cubemm_bf16_from_f32(value);
}

static void require(cubemm_status status, const uint16_t *values, int count, float wanted, const char *name) {
    for (int i = 0; i < count; i++) {
        if (status == CUBEMM_OK && fabsf(cubemm_f32_from_bf16(values[i]) - wanted) <= fabsf(wanted) / 128) continue;
        printf("%s is not %g: %s\n", name, (double)wanted, error.message);
        exit(EXIT_FAILURE);
    }
}

static void run_layer(bool has_bias, bool has_gelu) {
    const cubemm_options options = {.error = &error};
    const float z = has_bias ? 1 : -1, gelu = has_bias ? 0.8412F : -0.1588F, slope_at_0 = 0.5F;
    uint16_t x[M * K], w[N * K], bias[N], y[M * N] = {0}, before_gelu[M * K] = {0}, dx[M * K] = {0}, dw[N * K] = {0};
    fill(x, M * K, 0.5F);
    fill(w, N * K, -0.5F);
    fill(bias, N, 2);
    cubemm_status status = forward(y, has_gelu ? before_gelu : NULL, x, w, has_bias ? bias : NULL, M, N, K, options);
    require(status, y, M * N, has_gelu ? gelu : z, "y");
    require(status, before_gelu, M * N, has_gelu ? z : 0, "before_gelu");

    fill(y, M * N, 2);
    fill(before_gelu, M * K, 0);
    status = backward(dx, dw, y, x, w, has_gelu ? before_gelu : NULL, M, N, K, options);
    require(status, dw, N * K, M, "dw");
    require(status, dx, M * K, -N * (has_gelu ? slope_at_0 : 1), "dx");
}

int main(void) {
    for (int i = 0; i < 4; i++) run_layer(i % 2, i / 2);
    return EXIT_SUCCESS;
}
