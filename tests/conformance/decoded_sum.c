#include "decoded_sum.h"
#include "backend.h"
#include <math.h>

enum { GROUP = 32, LARGEST_ADDENDS = 32 };

static double roundoff_of(cubemm_type type) {
    return type == CUBEMM_BF16 ? 0x1p-8 : type == CUBEMM_F16 ? 0x1p-11 : 0x1p-24;
}

static bool is_fp8(cubemm_type type) {
    return type == CUBEMM_E4M3 || type == CUBEMM_E5M2;
}

static double summing_bound(const test_case *test) {
    return (double)(test->k + 8) * 0x1p-23;
}

/* The error of a sum, relative to the sum of its terms' magnitudes. Each addition may truncate, as tensor cores do. A
 * GPU may also round a weight once to the other input's 16-bit type, and keep only 13 bits within 128 fp8 products. */
static double relative_bound(const test_case *test) {
    const cubemm_type lhs = test->lhs_type, rhs = test->rhs_type;
    double bound = summing_bound(test);
    if (backend.is_host || test->data != DATA_RANDOM) return bound;
    if (is_quantized_type(lhs) != is_quantized_type(rhs)) bound += roundoff_of(is_quantized_type(lhs) ? rhs : lhs);
    if (is_fp8(lhs) && is_fp8(rhs)) bound += (32 + 4) * 0x1p-13;
    return bound + (test->precision ? 2 * 0x1p-10 : 0);
}

static double peak_of(const double *magnitudes, int64_t count) {
    double peak = 0;
    for (int64_t i = 0; i < count; i++) peak = peak > magnitudes[i] ? peak : magnitudes[i];
    return peak;
}

/* Quantised activations are off by half a step, unless they are integers that reach 127. Their kernels may also add a
 * bias to the weights' codes and take it off again, which leaves a few roundings of the line's largest. */
static double narrowing_bound(const test_case *test, const double *activations, const double *weights) {
    const bool are_bytes = test->data == DATA_BYTES || test->data == DATA_EXTREME;
    const double largest = peak_of(weights, test->k);
    double bound = 0;
    for (int64_t start = 0; start < test->k; start += GROUP) {
        const int64_t end = start + GROUP < test->k ? start + GROUP : test->k;
        const double peak = peak_of(activations + start, end - start);
        for (int64_t k = start; k < end; k++) bound += peak * ((are_bytes ? 0 : weights[k] / 253) + largest * 0x1p-20);
    }
    return bound;
}

/* Without the caller's leave, a kernel that multiplies bytes must be as exact as any other. */
static bool narrows(const test_case *test, const cubemm_kernel *kernel) {
    return test->precision == CUBEMM_PRECISION_INT8 && kernel && kernel->blueprint.precision == CUBEMM_PRECISION_INT8;
}

/* Exact products are multiples of 1/4, or of 1/16 if both inputs are quantised, and alpha is a power of two. */
static bool is_exact(const test_case *test, double magnitude) {
    const double unit = is_quantized_type(test->lhs_type) && is_quantized_type(test->rhs_type) ? 0x1p-4 : 0x1p-2;
    const double alpha = fabs(alpha_of(test));
    return test->data != DATA_RANDOM && magnitude + LARGEST_ADDENDS / (alpha == 0 ? 1 : alpha) < unit * 0x1p23;
}

estimate decoded_sum(const test_case *test, const cubemm_kernel *kernel, decoded_lines lines, double old, double bias) {
    const int64_t row = lines.row * test->k, col = lines.col * test->k;
    const double *const lhs = lines.lhs->magnitudes + row, *const rhs = lines.rhs->magnitudes + col;
    double sum = 0, magnitude = 0;
    for (int64_t k = 0; k < test->k; k++) {
        sum += lines.lhs->values[row + k] * lines.rhs->values[col + k];
        magnitude += lhs[k] * rhs[k];
    }
    const double value = alpha_of(test) * sum + old + bias;
    if (!narrows(test, kernel) && is_exact(test, magnitude)) return (estimate){value, 0};
    double bound = relative_bound(test) * magnitude;
    if (narrows(test, kernel) && backend.is_host && kernel->blueprint.flavor == CUBEMM_FLAVOR_MMA) /* both to bf16 */
        bound += roundoff_of(CUBEMM_BF16) * (2 + roundoff_of(CUBEMM_BF16)) * magnitude;
    else if (narrows(test, kernel))
        bound += is_quantized_type(test->rhs_type) ? narrowing_bound(test, lhs, rhs) : narrowing_bound(test, rhs, lhs);
    return (estimate){value, fabs(alpha_of(test)) * bound + summing_bound(test) * (fabs(old) + fabs(bias))};
}
