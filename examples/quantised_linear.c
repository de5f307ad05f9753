/* A linear layer whose weights are quantised once and then read in place. From the repository's root:
 *
 *     cc -O2 -I. examples/quantised_linear.c -lm -o quantised_linear && ./quantised_linear
 */
#define CUBEMM_IMPLEMENTATION
#include "cubemm.h"
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

enum { TOKENS = 4, INPUTS = 1024, OUTPUTS = 768 };

static float x[TOKENS][INPUTS], weights[OUTPUTS][INPUTS], bias[OUTPUTS], channel_scales[OUTPUTS];
static float exact[TOKENS][OUTPUTS], y[TOKENS][OUTPUTS];
static cubemm_error error;

static void require(cubemm_status status) {
    if (status == CUBEMM_OK) return;
    fprintf(stderr, "%s: %s\n", cubemm_status_name(status), error.message);
    exit(EXIT_FAILURE);
}

static void randomise(float *values, int count) {
    for (int i = 0; i < count; i++) values[i] = (float)rand() / (float)RAND_MAX - 0.5F;
}

/* out = x * w' + bias, for weights of any type that are stored as [OUTPUTS, INPUTS]. */
static void linear(cubemm_tensor w, cubemm_precision precision, float out[TOKENS][OUTPUTS]) {
    const cubemm_options options = {
        .bias = cubemm_row_major(bias, CUBEMM_F32, 1, OUTPUTS), .precision = precision, .error = &error};
    require(cubemm_matmul(cubemm_row_major(x, CUBEMM_F32, TOKENS, INPUTS), cubemm_transposed(w),
                          cubemm_row_major(out, CUBEMM_F32, TOKENS, OUTPUTS), &options));
}

static double relative_error(void) {
    double difference = 0, size = 0;
    for (int i = 0; i < TOKENS; i++) {
        for (int j = 0; j < OUTPUTS; j++) {
            difference += pow(y[i][j] - exact[i][j], 2);
            size += pow(exact[i][j], 2);
        }
    }
    return sqrt(difference / size);
}

/* Returns whether the layer stays this close to the one with f32 weights. */
static bool try_format(cubemm_type type, bool needs_scales, cubemm_precision precision, double tolerance) {
    static uint16_t data[OUTPUTS * INPUTS / 2]; /* no format here has over 8 bits a weight, or needs more alignment */
    const size_t bytes = OUTPUTS * cubemm_storage_size(type, INPUTS);
    cubemm_tensor w = cubemm_row_major(data, type, OUTPUTS, INPUTS);
    if (needs_scales) w = cubemm_scaled(w, channel_scales, CUBEMM_F32, 1, 0); /* one for each row */
    const cubemm_options options = {.error = &error};
    require(cubemm_quantize(cubemm_row_major(weights, CUBEMM_F32, OUTPUTS, INPUTS), w, &options));
    linear(w, precision, y);
    printf("%-5s %7zu bytes, %-9s activations: off by %.2f%%\n", cubemm_type_name(type), bytes,
           precision == CUBEMM_PRECISION_INT8 ? "quantised" : "f32", 100 * relative_error());
    return relative_error() < tolerance;
}

int main(void) {
    for (int i = 0; i < TOKENS; i++) randomise(x[i], INPUTS);
    for (int i = 0; i < OUTPUTS; i++) randomise(weights[i], INPUTS);
    randomise(bias, OUTPUTS);
    linear(cubemm_row_major(weights, CUBEMM_F32, OUTPUTS, INPUTS), CUBEMM_PRECISION_FULL, exact);

    const bool right = try_format(CUBEMM_I8, true, CUBEMM_PRECISION_FULL, 0.01) &&
                       try_format(CUBEMM_E4M3, true, CUBEMM_PRECISION_FULL, 0.04) &&
                       try_format(CUBEMM_Q4_0, false, CUBEMM_PRECISION_FULL, 0.08) &&
                       try_format(CUBEMM_Q4_K, false, CUBEMM_PRECISION_INT8, 0.08);
    puts(right ? "the result is right" : "the result is WRONG");
    return right ? EXIT_SUCCESS : EXIT_FAILURE;
}
