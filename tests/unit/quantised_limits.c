/* What a product with decoding may take on the CPU: scratch memory, and nothing from the floating-point environment. */
#include "views.h"
#include <fenv.h>
#include <math.h>
#if defined(__SSE__)
#include <xmmintrin.h>
#endif

static cubemm_tensor weights_of(const void *data, cubemm_type type, int64_t n, int64_t k) {
    return cubemm_transposed(cubemm_row_major(data, type, n, k));
}

Test(quantised_limits, scratch_stays_within_24_mib_on_any_shape) {
    static const int32_t list[1];
    static const int64_t sizes[] = {1, 3, 600, 8192, 1 << 20},
                         depths[] = {32, 14336, 1 << 16, 1 << 18, 1 << 20, 1 << 26};
    for (int i = 0; i < 5 * 6 * 3 * 4; i++) {
        const int64_t m = sizes[i % 5], k = depths[i / 5 % 6], n = 4096, batches = i / 90 ? 64 : 1;
        const bool grouped = i / 90 >= 2, routed = i / 90 == 3;
        const cubemm_type lhs_type = i / 30 % 3 ? CUBEMM_Q8_0 : CUBEMM_F32,
                          rhs_type = i / 30 % 3 == 1 ? CUBEMM_F32 : CUBEMM_Q4_0;
        const int rank = grouped ? 2 : 3;
        const cubemm_tensor lhs = cubemm_strided(NULL, lhs_type, rank, EXTENTS(batches, m, k) + grouped, NULL),
                            rhs = cubemm_strided(NULL, rhs_type, 3, EXTENTS(batches, n, k), NULL),
                            out = cubemm_strided(NULL, CUBEMM_F32, rank, EXTENTS(batches, m, n) + grouped, NULL);
        cubemm_error error;
        cubemm_options options = {.error = &error,
                                  .threads = 1,
                                  .precision = CUBEMM_PRECISION_INT8,
                                  .bias = out,
                                  .aux = out,
                                  .aux_role = CUBEMM_AUX_GATE};
        cubemm_plan plan;
        options.groups = (cubemm_groups){grouped ? list : NULL, routed ? list : NULL, routed ? list : NULL};
        cr_assert_eq(cubemm_plan_gemm(&plan, 1, lhs, cubemm_transposed(rhs), 1, out, &options), CUBEMM_OK, "%s",
                     error.message);
        cr_expect_leq(plan.workspace_size, 24 << 20, "case %d takes %zu bytes with %s", i, plan.workspace_size,
                      plan.kernel->name);
    }
}

/* More activations than are quantised at once: in one matrix, in two, and in many. */
Test(quantised_limits, many_activations_have_the_bits_of_single_rows) {
    enum { ROWS = 60001, OUTPUTS = 3, DEPTH = 32 };
    static const int64_t shapes[][2] = {{1, ROWS}, {2, ROWS / 2}, {ROWS / 11, 11}};
    static float x[ROWS * DEPTH], y[ROWS * OUTPUTS], scales[ROWS];
    static int8_t codes[ROWS * DEPTH];
    for (int i = 0; i < ROWS * DEPTH; i++) {
        x[i] = scales[i / DEPTH] = (float)random_below(999) / 499 - 1;
        codes[i] = (int8_t)(x[i / 2] * 127);
    }
    for (int i = 0; i < 6; i++) {
        const int64_t batches = shapes[i / 2][0], m = shapes[i / 2][1];
        const cubemm_tensor w = cubemm_scaled(
            cubemm_strided(codes, CUBEMM_I8, 3, EXTENTS(batches, OUTPUTS, DEPTH), NULL), scales, CUBEMM_F32, 1, 0);
        const cubemm_options options = {
            .threads = i % 2 ? 3 : 1, .precision = CUBEMM_PRECISION_INT8, .batch_invariant = true};
        memset(y, 0xFF, sizeof y);
        cr_assert(!cubemm_matmul(cubemm_strided(x, CUBEMM_F32, 3, EXTENTS(batches, m, DEPTH), NULL),
                                 cubemm_transposed(w),
                                 cubemm_strided(y, CUBEMM_F32, 3, EXTENTS(batches, m, OUTPUTS), NULL), &options));
        for (int64_t row = batches * m - 1; row >= 0; row -= 7) {
            const int64_t first = row / m * OUTPUTS;
            const cubemm_tensor own = cubemm_scaled(weights_of(codes + first * DEPTH, CUBEMM_I8, OUTPUTS, DEPTH),
                                                    scales + first, CUBEMM_F32, 0, 1);
            float alone[OUTPUTS];
            if (cubemm_matmul(cubemm_row_major(x + row * DEPTH, CUBEMM_F32, 1, DEPTH), own,
                              cubemm_row_major(alone, CUBEMM_F32, 1, OUTPUTS), &options) ||
                memcmp((char *)alone, (char *)(y + row * OUTPUTS), sizeof alone) != 0)
                cr_assert_fail("row %lld of case %d differs", (long long)row, i);
        }
    }
}

/* As llama2.c has them, but with every code. Each group's sum is exact, and the scales are powers of two. */
Test(quantised_limits, two_scaled_i8_inputs_use_integers_unasked_and_lose_nothing) {
    enum { ROWS = 3, OUTPUTS = 21, DEPTH = 192, BLOCK = 64 };
    static int8_t codes[(ROWS + OUTPUTS) * DEPTH];
    float scales[(ROWS + OUTPUTS) * DEPTH / BLOCK], y[ROWS * OUTPUTS];
    for (size_t i = 0; i < COUNT(codes); i++) codes[i] = (int8_t)(i / DEPTH % 3 ? random_below(256) - 128 : -128);
    for (size_t i = 0; i < COUNT(scales); i++) scales[i] = (float)(1 + random_below(2));
    const cubemm_tensor x = cubemm_scaled(cubemm_row_major(codes, CUBEMM_I8, ROWS, DEPTH), scales, CUBEMM_F32, 1,
                                          BLOCK),
                        w = cubemm_scaled(weights_of(codes + ROWS * DEPTH, CUBEMM_I8, OUTPUTS, DEPTH), scales,
                                          CUBEMM_F32, BLOCK, 1),
                        out = cubemm_row_major(y, CUBEMM_F32, ROWS, OUTPUTS);
    for (int i = -1; i < cubemm_cpu_kernel_count(); i++) {
        const cubemm_options options = {.kernel = cubemm_cpu_kernel(i)};
        cubemm_plan plan;
        if (cubemm_plan_gemm(&plan, 1, x, w, 0, out, &options)) continue;
        cr_expect(i >= 0 || plan.kernel->blueprint.instruction_set == CUBEMM_ISA_PORTABLE ||
                      plan.kernel->blueprint.instruction_set == CUBEMM_ISA_NEON ||
                      plan.kernel->blueprint.precision == CUBEMM_PRECISION_INT8,
                  "%s was chosen", plan.kernel->name);
        cr_assert(!cubemm_matmul(x, w, out, &options));
        for (int at = 0; at < ROWS * OUTPUTS; at++) {
            const int row = at / OUTPUTS, col = at % OUTPUTS;
            double sum = 0;
            for (int k = 0; k < DEPTH; k++)
                sum += (double)(scales[(row * DEPTH + k) / BLOCK] * scales[k / BLOCK * OUTPUTS + col]) *
                       codes[row * DEPTH + k] * codes[(ROWS + col) * DEPTH + k];
            cr_assert((double)y[at] == sum, "%s gives %g for %g", plan.kernel->name, (double)y[at], sum);
        }
    }
}

/* Row r of lhs is all r + 1, and rhs all ones. */
Test(quantised_limits, rows_too_long_to_gather_are_read_in_place) {
    enum { DEPTH = (1 << 21) + 32, ROWS = 3 };
    static float floats[ROWS * DEPTH];
    static int8_t ones[DEPTH];
    const float scales[ROWS] = {1, 2, 3}, bias[ROWS] = {0.5F, 1.5F, 2.5F};
    const int32_t counts[] = {1, 2}, gather[] = {2, 0, 1}, scatter[] = {1, 2, 0};
    const cubemm_tensor codes = cubemm_strided(ones, CUBEMM_I8, 2, EXTENTS(ROWS, DEPTH), EXTENTS(0, 1));
    const cubemm_tensor lhs[] = {cubemm_row_major(floats, CUBEMM_F32, ROWS, DEPTH),
                                 cubemm_scaled(codes, scales, CUBEMM_F32, 1, 0)};
    const cubemm_tensor rhs = cubemm_strided(floats, CUBEMM_F32, 3, EXTENTS(2, DEPTH, 1), EXTENTS(0, 1, 1));
    memset(ones, 1, sizeof ones);
    for (int i = 0; i < ROWS * DEPTH; i++) floats[i] = scales[i / DEPTH];
    for (int i = 0; i < 8; i++) {
        const cubemm_options options = {.bias = cubemm_row_major(bias, CUBEMM_F32, ROWS, 1),
                                        .groups = {counts, i & 2 ? gather : NULL, i & 4 ? scatter : NULL}};
        float out[ROWS] = {0};
        cr_assert(!cubemm_matmul(lhs[i % 2], rhs, cubemm_row_major(out, CUBEMM_F32, ROWS, 1), &options));
        for (int place = 0; place < ROWS; place++) {
            const int row = i & 4 ? scatter[place] : place;
            cr_expect_eq(out[row], scales[i & 2 ? gather[place] : place] * DEPTH + bias[row], "case %d, place %d", i,
                         place);
        }
    }
}

#if defined(__SSE__)
/* A program that is linked with -ffast-math starts in this mode. */
Test(quantised_limits, tiny_values_survive_where_subnormals_are_flushed) {
    enum { DEPTH = 32, FLUSH = 0x8040 };
    float x[DEPTH], scale, y[DEPTH];
    int8_t codes[DEPTH];
    const cubemm_tensor row = cubemm_row_major(x, CUBEMM_F32, 1, DEPTH),
                        coded = cubemm_scaled(cubemm_row_major(codes, CUBEMM_I8, 1, DEPTH), &scale, CUBEMM_F32, 0, 0);
    const cubemm_options options = {.precision = CUBEMM_PRECISION_INT8};
    const unsigned mode = _mm_getcsr();
    for (int i = 0; i < DEPTH; i++) x[i] = 0x5p-126F;
    _mm_setcsr(mode | FLUSH);
    cr_assert(!cubemm_quantize(row, coded, NULL) &&
              !cubemm_dequantize(coded, cubemm_row_major(y, CUBEMM_F32, 1, DEPTH), NULL));
    cr_expect_eq(y[0], x[0]);
    scale = 1;
    memset(codes, 1, sizeof codes);
    cr_assert(!cubemm_matmul(row, cubemm_transposed(coded), cubemm_row_major(y, CUBEMM_F32, 1, 1), &options));
    cr_expect_eq(y[0], DEPTH * x[0]);
    _mm_setcsr(mode);
}
#endif

Test(quantised_limits, an_infinite_activation_gives_infinities_with_int8_precision) {
    float x[3][32] = {{1}, {2, -INFINITY}, {3}}, weights[32] = {127, 127}, y[3];
    uint16_t block[17] = {0};
    const cubemm_options options = {.precision = CUBEMM_PRECISION_INT8};
    cr_assert(!cubemm_quantize(weights_of(weights, CUBEMM_F32, 1, 32), weights_of(block, CUBEMM_Q8_0, 1, 32), NULL));
    for (int rows = 2; rows <= 3; rows++) {
        cr_assert(!feclearexcept(FE_ALL_EXCEPT));
        cr_assert(!cubemm_matmul(cubemm_row_major(x, CUBEMM_F32, rows, 32), weights_of(block, CUBEMM_Q8_0, 1, 32),
                                 cubemm_row_major(y, CUBEMM_F32, rows, 1), &options));
        cr_expect(!fetestexcept(FE_INVALID) && y[1] == -INFINITY && fabsf(y[0] - 127) < 1, "%g and %g", (double)y[0],
                  (double)y[1]);
    }
}

/* Scratch memory starts as signalling NaNs, or as numbers that overflow or underflow whatever is done with them. */
Test(quantised_limits, stale_scratch_raises_no_exception) {
    enum { MOST = 37, DEPTH = 768 };
    static const cubemm_type types[] = {CUBEMM_I8,   CUBEMM_I4,   CUBEMM_I2,    CUBEMM_E2M1, CUBEMM_E4M3, CUBEMM_E5M2,
                                        CUBEMM_Q8_0, CUBEMM_Q4_0, CUBEMM_MXFP4, CUBEMM_Q4_K, CUBEMM_Q6_K};
    static const uint32_t poisons[] = {0x7FA00000, 0x7F7F7F7F, 0x00800001};
    static float values[MOST * DEPTH], codes[MOST * DEPTH], scales[MOST], out[MOST * MOST];
    static uint32_t workspace[1 << 18];
    int runs = 0;
    for (size_t i = 0; i < COUNT(values); i++) values[i] = (float)(1 + random_below(8)) / 8;
    for (int i = 0; i < 100 * cubemm_cpu_kernel_count(); i++) {
        const cubemm_kernel *const kernel = cubemm_cpu_kernel(i / 100);
        if (kernel->blueprint.lhs) continue;
        const int format = i % (int)COUNT(types);
        const int64_t m = 1 + random_below(MOST), n = 1 + random_below(MOST),
                      grain = format > 8            ? 256
                              : format > 5 || i % 2 ? 32
                                                    : 4;
        const int64_t k = grain * (1 + random_below(DEPTH / grain));
        const int32_t counts[] = {(int32_t)m};
        cubemm_tensor w = cubemm_strided(codes, types[format], 3, EXTENTS(1, n, k), NULL);
        const cubemm_tensor y = cubemm_row_major(out, i % 3 ? CUBEMM_F16 : CUBEMM_F32, m, n);
        cubemm_options options = {.threads = 1,
                                  .kernel = kernel,
                                  .precision = CUBEMM_PRECISION_INT8,
                                  .workspace = workspace,
                                  .workspace_size = sizeof workspace};
        if (format <= 5) w = cubemm_scaled(w, scales, CUBEMM_F32, 1, 0);
        cr_assert(!cubemm_quantize(cubemm_strided(values, CUBEMM_F32, 3, w.shape, NULL), w, NULL));
        if (random_below(2)) options.bias = cubemm_row_major(values, CUBEMM_F32, 1, n);
        if (random_below(2)) options.activation = CUBEMM_ACTIVATION_RELU;
        if (random_below(2)) options.groups.counts = counts;
        w = cubemm_transposed(w);
        if (!options.groups.counts)
            w = cubemm_scaled(weights_of(codes, w.type, n, k), w.scales.data, w.scales.type, 0, format <= 5);
        for (size_t word = 0; word < COUNT(workspace); word++) workspace[word] = poisons[i / 4 % 3];
        cr_assert(!feclearexcept(FE_ALL_EXCEPT));
        runs += cubemm_gemm(4, cubemm_row_major(values, CUBEMM_F32, m, k), w, 0, y, &options) == CUBEMM_OK;
        cr_assert(!fetestexcept(FE_INVALID | FE_OVERFLOW | FE_UNDERFLOW | FE_DIVBYZERO), "%s, %s, %dx%dx%d",
                  kernel->name, cubemm_type_name(w.type), (int)m, (int)n, (int)k);
    }
    cr_expect_geq(runs, 200);
}
