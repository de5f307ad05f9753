/* Products so large that a matrix unit takes them, with elements that its instruction would flush or could not split.
 */
#include "../element.h"
#include "scenarios.h"
#include <math.h>
#include <stdlib.h>

enum { M = 131, N = 147, K = 201, PLANTED = 6 };

static float x[M * K], w[N * K], plain[M * N], actual[M * N], divided[M * N];

static char *element_in(float *matrix, cubemm_type type, int64_t index) {
    return (char *)matrix + index * (int64_t)cubemm_type_size(type);
}

static void multiply(cubemm_type lhs, cubemm_type rhs, int workers, float *out) {
    const cubemm_options options = {.workers = workers, .parallel_for = run_in_turn};
    if (cubemm_matmul(cubemm_row_major(x, lhs, M, K), cubemm_transposed(cubemm_row_major(w, rhs, N, K)),
                      cubemm_row_major(out, CUBEMM_F32, M, N), &options))
        report_fatal("a product was refused");
}

/* Every bit of the type is in use. */
static void fill_line(float *matrix, cubemm_type type, int64_t line, int exponent) {
    for (int64_t i = line * K; i < (line + 1) * K; i++)
        store_element(type, element_in(matrix, type, i),
                      ldexp((double)(mix(matrix == x, (uint64_t)i) >> 11), exponent - 52) - ldexp(1, exponent));
}

static bool is_right(cubemm_type lhs, cubemm_type rhs, int64_t row, int64_t col) {
    const double found = actual[row * N + col];
    double sum = 0, magnitude = 0;
    for (int64_t k = 0; k < K; k++) {
        const double term =
            load_element(lhs, element_in(x, lhs, row * K + k)) * load_element(rhs, element_in(w, rhs, col * K + k));
        sum += term;
        magnitude += fabs(term);
    }
    if (isfinite(sum) && magnitude > 0x1p127) return true; /* a partial sum may overflow, or not */
    if (!isfinite(sum)) return isnan(sum) ? isnan(found) : found == sum;
    return fabs(found - sum) <= K * (0x1p-24 * magnitude + 0x1p-149);
}

static void check_types(cubemm_type lhs, cubemm_type rhs) {
    static const int exponents[] = {-130, -110, -62, 100}, of_f16[] = {-20, -14, -8, 15};
    int wrong = 0, changed = 0;
    for (int64_t i = 0; i < N; i++) {
        if (i < M) fill_line(x, lhs, i, 0);
        fill_line(w, rhs, i, 0);
    }
    multiply(lhs, rhs, 1, plain);
    for (int64_t i = 0; i < PLANTED; i++) { /* every 25th line */
        const double odd = i == 4 ? INFINITY : NAN;
        if (i < 4) fill_line(x, lhs, 25 * i, lhs == CUBEMM_F16 ? of_f16[i] : exponents[i]);
        if (i < 4) fill_line(w, rhs, 25 * i, rhs == CUBEMM_F16 ? of_f16[i] : exponents[i]);
        if (i >= 4) store_element(lhs, element_in(x, lhs, 25 * i * K + K - 1), odd);
        if (i >= 4) store_element(rhs, element_in(w, rhs, 25 * i * K + 3), -odd);
    }
    multiply(lhs, rhs, 1, actual);
    multiply(lhs, rhs, 7, divided);
    for (int64_t i = 0; i < M * N; i++) {
        wrong += !is_right(lhs, rhs, i / N, i % N);
        changed +=
            (i / N % 25 && i % N % 25 && actual[i] != plain[i]) || (actual[i] != divided[i] && !isnan(actual[i]));
    }
    expect(!wrong && !changed, "of %s by %s, %d sums are wrong, and %d changed with other lines or more workers",
           cubemm_type_name(lhs), cubemm_type_name(rhs), wrong, changed);
}

void special_values_in_large_products(void) {
    static const cubemm_type types[] = {CUBEMM_F32, CUBEMM_F16, CUBEMM_BF16};
    for (int i = 0; i < COUNT_OF(types); i++) {
        check_types(types[i], types[i]);
        if (i) check_types(CUBEMM_F32, types[i]);
    }
}

void identity_keeps_every_bit(void) {
    static float identity[K * K], out[M * K];
    int changed = 0;
    for (int64_t i = 0; i < M; i++) fill_line(x, CUBEMM_F32, i, 2 * (int)i - 140);
    for (int64_t i = 0; i < K; i++) identity[i * K + i] = 1;
    for (int side = 0; side < 2; side++) {
        const cubemm_tensor a = cubemm_row_major(x, CUBEMM_F32, M, K), b = cubemm_row_major(identity, CUBEMM_F32, K, K);
        if (side ? cubemm_matmul(b, cubemm_transposed(a), cubemm_row_major(out, CUBEMM_F32, K, M), NULL)
                 : cubemm_matmul(a, b, cubemm_row_major(out, CUBEMM_F32, M, K), NULL))
            report_fatal("a product was refused");
        for (int64_t i = 0; i < M * K; i++) changed += out[side ? i % K * M + i / K : i] != x[i];
    }
    expect(!changed, "%d elements changed", changed);
}
