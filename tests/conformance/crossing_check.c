/* The one reference that every crossing is held to. Its bounds are those that the docs give. */
#include "activation.h"
#include "backend.h"
#include "crossing.h"
#include "element.h"
#include "report.h"
#include <float.h>
#include <math.h>
#include <stdlib.h>

enum { BYTE_GROUP = 32, MOST_CHECKED_PRODUCTS = 1 << 21 };

static bool is_fp8(cubemm_type type) {
    return type == CUBEMM_E4M3 || type == CUBEMM_E5M2;
}

/* Whether an input of a product of floats is quantised. */
static bool has_codes(const coding *form) {
    return form->type != CUBEMM_F64 && is_quantized_type(form->type);
}

/* Relative to the sum of the terms' magnitudes. Each addition may truncate, as tensor cores do. */
static double summing_bound(const crossing *test) {
    return (double)(test->k + 8) * (test->out_type == CUBEMM_F64 ? DBL_EPSILON : FLT_EPSILON);
}

/* Likewise, what a GPU may lose by rounding a weight to the other input's type, by keeping 13 bits of a sum of fp8
 * products, or by tf32. Exact data survives them all. */
static double narrowing_bound(const crossing *test) {
    const cubemm_type lhs = test->lhs.type, rhs = test->rhs.type, plain = has_codes(&test->lhs) ? rhs : lhs;
    const bool decodes = lhs != rhs || has_codes(&test->lhs);
    double bound = test->precision && (decodes || lhs == CUBEMM_F32) ? 2 * 0x1p-10 : 0;
    if (has_codes(&test->lhs) != has_codes(&test->rhs) && is_half_type(plain))
        bound += plain == CUBEMM_F16 ? 0x1p-11 : 0x1p-8;
    if (is_fp8(lhs) && is_fp8(rhs)) bound += (32 + 4) * 0x1p-13;
    return backend.is_host || test->data == CODED_EXACT ? 0 : bound;
}

static double peak_of(const double *magnitudes, int64_t count) {
    double peak = 0;
    for (int64_t i = 0; i < count; i++) peak = peak > magnitudes[i] ? peak : magnitudes[i];
    return peak;
}

/* Quantised activations are off by half a step. Their kernels may also add a bias to the weights' codes and
 * take it off again, which leaves a few roundings of the line's largest. */
static double byte_error(const double *activations, const double *weights, int64_t k) {
    const double largest = peak_of(weights, k);
    double error = 0;
    for (int64_t first = 0; first < k; first += BYTE_GROUP) {
        const int64_t count = k - first < BYTE_GROUP ? k - first : BYTE_GROUP;
        const double peak = peak_of(activations + first, count);
        for (int64_t i = first; i < first + count; i++) error += peak * (weights[i] / 253 + largest * 0x1p-20);
    }
    return error;
}

static estimate product_at(const crossing_job *self, route way, int64_t col) {
    const crossing *const test = &self->test;
    const int64_t row_start = ((test->groups.present ? 0 : way.batch * test->m) + way.source) * test->k;
    const int64_t col_start = (way.batch * test->n + col) * test->k;
    const double *const lhs = self->lhs.magnitudes + row_start, *const rhs = self->rhs.magnitudes + col_start;
    double sum = 0, magnitude = 0, factors = 0;
    for (int64_t i = 0; i < test->k; i++) {
        sum += self->lhs.values[row_start + i] * self->rhs.values[col_start + i];
        magnitude += lhs[i] * rhs[i];
        factors += lhs[i] + rhs[i];
    }
    double error = (summing_bound(test) + narrowing_bound(test)) * magnitude;
    if (narrowing_bound(test) > 0) error += factors * 0x1p-25; /* either may be subnormal in f16 */
    const bool quantizes =
        backend.is_host || (self->plan.kernel && self->plan.kernel->blueprint.precision == CUBEMM_PRECISION_INT8);
    if (quantizes && test->precision == CUBEMM_PRECISION_INT8 && (has_codes(&test->lhs) || has_codes(&test->rhs)))
        error += has_codes(&test->rhs) ? byte_error(lhs, rhs, test->k) : byte_error(rhs, lhs, test->k);
    return (estimate){test->alpha * sum, fabs(test->alpha) * error};
}

/* An element of out, the bias or aux as it was before the call. */
static const char *old_element(const crossing_job *self, const operand *matrix, route way, int64_t col) {
    return (matrix == &self->out ? self->old_out : matrix->image) + byte_of_element(&self->test, matrix, way, col);
}

static double old_value(const crossing_job *self, const operand *matrix, route way, int64_t col) {
    return load_element(matrix->tensor.type, old_element(self, matrix, way, col));
}

static bool is_right_float(const crossing_job *self, route way, int64_t col, const char *at) {
    const crossing *const test = &self->test;
    const epilogue *const form = &test->epilogue;
    const double old = test->beta != 0 ? test->beta * old_value(self, &self->out, way, col) : 0;
    const double bias = test->bias_kind ? old_value(self, bias_of(self), way, col) : 0;
    const double aux = form->role ? old_value(self, aux_of(self), way, col) : 0; /* or as it was saved */
    const double found = load_element(test->out_type, at);
    estimate z = product_at(self, way, col);
    z.value += old + bias;
    z.error += summing_bound(test) * (fabs(old) + fabs(bias));
    if (form->role == CUBEMM_AUX_SAVE && !agrees(form->aux_type, aux, z))
        return expect(false, "an element of aux is %.17g, not within %.3g of %.17g", aux, z.error, z.value);
    const estimate wanted = activate(form, test->out_type, z, aux);
    return expect(agrees(test->out_type, found, wanted), "an element is %.17g, not within %.3g of %.17g", found,
                  wanted.error, wanted.value);
}

static bool is_right_integer(const crossing_job *self, route way, int64_t col, const char *at) {
    const crossing *const test = &self->test;
    const cubemm_type type = test->out_type;
    element stored = {0};
    uint64_t sum = 0;
    for (int64_t i = 0; i < test->k; i++)
        sum += load_integer(test->lhs.type, operand_element(&self->lhs.data, test->batch, way.batch, way.source, i)) *
               load_integer(test->rhs.type, operand_element(&self->rhs.data, test->batch, way.batch, col, i));
    sum *= wrap_to_64_bits(test->alpha);
    sum += wrap_to_64_bits(test->beta) * load_integer(type, old_element(self, &self->out, way, col));
    if (test->bias_kind) sum += load_integer(type, old_element(self, bias_of(self), way, col));
    store_integer(type, &stored, sum);
    const unsigned long long found = load_integer(type, at), wanted = load_integer(type, &stored);
    return expect(found == wanted, "an element is %#llx, not %#llx", found, wanted);
}

/* Whether only the elements of rows that some place has are other than they were. */
static bool is_otherwise_intact(const crossing_job *self, const operand *matrix, const char *old, const char *name) {
    const size_t size = cubemm_type_size(matrix->tensor.type);
    char *const undone = memcpy(allocate_zeros(matrix->bytes, 1), matrix->image, matrix->bytes);
    for (int64_t i = 0; i < count_routes(&self->routes); i++) {
        const route way = route_at(&self->routes, i);
        for (int64_t col = 0; way.taken && col < self->test.n; col++) {
            const size_t byte = byte_of_element(&self->test, matrix, way, col);
            memcpy(undone + byte, old + byte, size);
        }
    }
    const bool intact = memcmp(undone, old, matrix->bytes) == 0;
    free(undone);
    return expect(intact, "a byte of %s's memory was written that should not be", name);
}

/* Of a large product it takes elements at random, from all over. */
bool crossing_check(const crossing_job *self) {
    const crossing *const test = &self->test;
    const uint64_t rarity = 1 + (uint64_t)(count_routes(&self->routes) * test->n * test->k / MOST_CHECKED_PRODUCTS);
    for (int64_t i = 0; i < count_routes(&self->routes); i++) {
        const route way = route_at(&self->routes, i);
        for (int64_t col = 0; way.taken && col < test->n; col++) {
            if (mix(test->seed, (uint64_t)(i * test->n + col)) % rarity) continue;
            const char *const at = self->out.image + byte_of_element(test, &self->out, way, col);
            if (!(is_integer_type(test->out_type) ? is_right_integer : is_right_float)(self, way, col, at))
                return expect(false, "it is in batch %lld, row %lld, column %lld", (long long)way.batch,
                              (long long)way.row, (long long)col);
        }
    }
    return is_otherwise_intact(self, &self->out, self->old_out, "out") &&
           (test->epilogue.role != CUBEMM_AUX_SAVE || is_otherwise_intact(self, &self->aux, self->old_aux, "aux"));
}
