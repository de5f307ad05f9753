#include "reference.h"
#include "element.h"
#include "report.h"
#include <float.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

typedef enum role { ROLE_LHS, ROLE_RHS, ROLE_OUT, ROLE_BIAS } role;

static double value_at(const test_case *test, role which, cubemm_type type, int64_t position) {
    const uint64_t bits = mix(test->seed * 4 + which, (uint64_t)position);
    if (test->data == DATA_CONSTANT && which <= ROLE_RHS)
        return round_to_type(type, which == ROLE_LHS ? test->lhs_value : test->rhs_value);
    if (type == CUBEMM_I8 || type == CUBEMM_U8) return round_to_type(type, (double)(bits & 0xFF));
    if (test->data == DATA_RANDOM) return round_to_type(type, (double)(bits >> 11) * 0x1p-52 - 1);
    return (double)((uint32_t)bits % 15) - 7;
}

/* Neighbours never share a pattern, except by chance across groups, and no shift maps the patterns onto themselves. */
static int pattern_of(role which, int64_t batch_offset, int64_t line) {
    const uint64_t rotation = mix(mix(which, (uint64_t)batch_offset), (uint64_t)(line / PATTERNS)) >> 8;
    return (int)((rotation + (uint64_t)line) % PATTERNS);
}

/* An input as lines along k: the rows of lhs, or the columns of rhs. */
typedef struct lines {
    const operand *source;
    role which;
    int64_t count, line_stride, k_stride;
} lines;

static lines lines_of(const test_case *test, const operands *data, role which) {
    const bool is_lhs = which == ROLE_LHS;
    const operand *const source = is_lhs ? &data->lhs : &data->rhs;
    const lines result = {source, which, is_lhs ? test->m : test->n, operand_stride(source, is_lhs),
                          operand_stride(source, !is_lhs)};
    return result;
}

/* Returns PATTERNS vectors of k values, for the caller to free. */
static double *make_patterns(const test_case *test, lines input) {
    const int64_t k = test->k;
    double *const patterns = allocate_zeros((size_t)(PATTERNS * k), sizeof *patterns);
    for (int64_t i = 0; i < PATTERNS * k; i++)
        patterns[i] = value_at(test, input.which, input.source->tensor.type, input.k_stride ? i : i / k);
    /* At the ends of k, where a kernel that pads by repeating an element would turn an infinity into NaN. */
    for (int64_t p = input.which; test->data == DATA_NONFINITE && p < PATTERNS; p += 4)
        patterns[p * k + (p % 8 < 4 ? k - 1 : 0)] = p % 3 == 2 ? NAN : p % 3 ? INFINITY : -INFINITY;
    return patterns;
}

static void fill_input(const test_case *test, lines input, const double *patterns) {
    const cubemm_type type = input.source->tensor.type;
    const int64_t size = (int64_t)cubemm_type_size(type);
    for (int64_t batch = 0; batch < batch_count(test->batch); batch++) {
        const int64_t offset = operand_batch_offset(input.source, test->batch, batch);
        for (int64_t line = 0; line < (input.line_stride || !input.count ? input.count : 1); line++) {
            const double *const values = patterns + pattern_of(input.which, offset, line) * test->k;
            char *const start = input.source->image + input.source->origin + (offset + line * input.line_stride) * size;
            for (int64_t i = 0; i < test->k; i++) store_element(type, start + i * input.k_stride * size, values[i]);
        }
    }
}

/* The values of out and bias depend on their offsets, so a broadcast needs no special care. */
static void fill_addend(const test_case *test, const operand *addend, role which) {
    const cubemm_type type = addend->tensor.type;
    const int64_t size = (int64_t)cubemm_type_size(type);
    const int64_t row_stride = operand_stride(addend, 1), col_stride = operand_stride(addend, 0);
    for (int64_t batch = 0; batch < batch_count(test->batch); batch++) {
        const int64_t start = operand_batch_offset(addend, test->batch, batch);
        for (int64_t row = 0; row < test->m && (row_stride || !row); row++)
            for (int64_t col = 0; col < test->n && (col_stride || !col); col++) {
                const int64_t offset = start + row * row_stride + col * col_stride;
                store_element(type, addend->image + addend->origin + offset * size,
                              value_at(test, which, type, offset));
            }
    }
}

static void multiply_patterns(reference *self, const double *lhs, const double *rhs, int64_t k) {
    for (int row = 0; row < PATTERNS; row++)
        for (int col = 0; col < PATTERNS; col++) {
            double sum = 0, magnitude = 0;
            for (int64_t i = 0; i < k; i++) {
                const double product = lhs[row * k + i] * rhs[col * k + i];
                sum += product;
                magnitude += fabs(product);
            }
            self->sums[row][col] = sum;
            self->magnitudes[row][col] = magnitude;
        }
}

void reference_fill(reference *self, const test_case *test, const operands *data) {
    memset(self, 0, sizeof *self);
    if (test->data != DATA_UNREAD) {
        const lines lhs = lines_of(test, data, ROLE_LHS), rhs = lines_of(test, data, ROLE_RHS);
        double *const lhs_patterns = make_patterns(test, lhs), *const rhs_patterns = make_patterns(test, rhs);
        fill_input(test, lhs, lhs_patterns);
        fill_input(test, rhs, rhs_patterns);
        if (alpha_of(test) != 0) multiply_patterns(self, lhs_patterns, rhs_patterns, test->k);
        free(lhs_patterns);
        free(rhs_patterns);
    }
    if (test->beta != 0 || test->bias_kind == BIAS_IS_OUT) fill_addend(test, &data->out, ROLE_OUT);
    if (test->bias_kind == BIAS_OWN) fill_addend(test, &data->bias, ROLE_BIAS);
}

/* How far a result on random data may be from the reference, given the sum of its terms' absolute values.
 *
 * In any order of summing, a term passes through at most k roundings, and 4 more in the epilogue. Each is allowed a
 * whole epsilon, twice what rounding to nearest needs: tensor cores truncate, and for f64 the reference rounds too.
 * tf32 may truncate both factors to 10 fraction bits. A 16-bit out then rounds once, perhaps to a subnormal. */
static double error_bound(const test_case *test, double magnitude, double expected) {
    const double steps = (double)(test->k + 4) * (test->out_type == CUBEMM_F64 ? DBL_EPSILON : FLT_EPSILON);
    const double narrowing = test->precision == CUBEMM_PRECISION_TF32 ? 2 * 0x1p-10 : 0;
    const double summing = (steps / (1 - steps) + narrowing) * magnitude;
    if (test->out_type == CUBEMM_F16) return summing + 0x1p-11 * (fabs(expected) + summing) + 0x1p-25;
    return test->out_type == CUBEMM_BF16 ? summing + 0x1p-8 * (fabs(expected) + summing) : summing;
}

typedef struct expectation {
    double value, tolerance;
} expectation;

static expectation expect_element(const test_case *test, double sum, double magnitude, int64_t out_offset,
                                  int64_t bias_offset) {
    const bool reads_out = test->beta != 0 || test->bias_kind == BIAS_IS_OUT;
    const double old = reads_out ? value_at(test, ROLE_OUT, test->out_type, out_offset) : 0;
    double bias = test->bias_kind == BIAS_IS_OUT ? old : 0;
    if (test->bias_kind == BIAS_OWN) bias = value_at(test, ROLE_BIAS, test->bias_type, bias_offset);
    expectation result = {alpha_of(test) * sum + test->beta * old + bias, 0};
    if (test->data == DATA_RANDOM)
        result.tolerance =
            error_bound(test, fabs(alpha_of(test)) * magnitude + fabs(test->beta * old) + fabs(bias), result.value);
    else
        result.value = round_to_type(test->out_type, result.value);
    return result;
}

static bool meets(double actual, expectation wanted) {
    if (isnan(wanted.value)) return isnan(actual);
    return actual == wanted.value || fabs(actual - wanted.value) <= wanted.tolerance;
}

/* The wrong elements so far, and the rectangle that holds them, which often points at the cause. */
typedef struct mistakes {
    long long count, first_row, last_row, first_col, last_col;
} mistakes;

static void note_mistake(mistakes *wrong, int64_t batch, int64_t row, int64_t col, double actual, expectation wanted) {
    if (wrong->count++ == 0) {
        expect(false, "batch %lld, row %lld, column %lld is %.17g, not %.17g within %g", (long long)batch,
               (long long)row, (long long)col, actual, wanted.value, wanted.tolerance);
        wrong->first_row = wrong->first_col = INT64_MAX;
    }
    if (row < wrong->first_row) wrong->first_row = row;
    if (row > wrong->last_row) wrong->last_row = row;
    if (col < wrong->first_col) wrong->first_col = col;
    if (col > wrong->last_col) wrong->last_col = col;
}

static void check_batch(const reference *self, const test_case *test, const operands *data, int64_t batch,
                        uint8_t *col_patterns, mistakes *wrong) {
    const operand *const out = &data->out, *const bias = &data->bias;
    const int64_t size = (int64_t)cubemm_type_size(test->out_type);
    const int64_t lhs_start = operand_batch_offset(&data->lhs, test->batch, batch);
    const int64_t rhs_start = operand_batch_offset(&data->rhs, test->batch, batch);
    const int64_t out_start = operand_batch_offset(out, test->batch, batch), out_step = operand_stride(out, 0);
    const int64_t bias_start = operand_batch_offset(bias, test->batch, batch), bias_step = operand_stride(bias, 0);
    for (int64_t col = 0; col < test->n; col++)
        col_patterns[col] = (uint8_t)pattern_of(ROLE_RHS, rhs_start, operand_stride(&data->rhs, 0) ? col : 0);
    for (int64_t row = 0; row < test->m; row++) {
        const int pattern = pattern_of(ROLE_LHS, lhs_start, operand_stride(&data->lhs, 1) ? row : 0);
        const int64_t out_row = out_start + row * operand_stride(out, 1);
        const int64_t bias_row = bias_start + row * operand_stride(bias, 1);
        for (int64_t col = 0; col < test->n; col++) {
            unsigned char *const at = (unsigned char *)out->image + out->origin + (out_row + col * out_step) * size;
            const double actual = load_element(test->out_type, at);
            const expectation wanted = expect_element(test, self->sums[pattern][col_patterns[col]],
                                                      self->magnitudes[pattern][col_patterns[col]],
                                                      out_row + col * out_step, bias_row + col * bias_step);
            if (!meets(actual, wanted)) note_mistake(wrong, batch, row, col, actual, wanted);
            memset(at, POISON, (size_t)size);
        }
    }
}

bool reference_check(const reference *self, const test_case *test, const operands *data) {
    uint8_t *const col_patterns = allocate_zeros((size_t)test->n, 1);
    mistakes wrong = {0};
    for (int64_t batch = 0; batch < batch_count(test->batch); batch++)
        check_batch(self, test, data, batch, col_patterns, &wrong);
    free(col_patterns);
    return expect(wrong.count == 0, "%lld of %lld elements are wrong, in rows %lld..%lld and columns %lld..%lld",
                  wrong.count, (long long)(batch_count(test->batch) * test->m * test->n), wrong.first_row,
                  wrong.last_row, wrong.first_col, wrong.last_col);
}
