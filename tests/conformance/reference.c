#include "reference.h"
#include "activation.h"
#include "decoded_sum.h"
#include "element.h"
#include "report.h"
#include <float.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

typedef enum role { ROLE_LHS, ROLE_RHS, ROLE_OUT, ROLE_BIAS, ROLE_AUX } role;

static const element poison = {.bits_64 = UINT64_MAX};

static double nonfinite(uint64_t choice) {
    return choice % 3 == 2 ? NAN : choice % 3 ? INFINITY : -INFINITY;
}

/* Reading a whole union back, after a store to a part of it, would stall the processor. These return it in one piece.
 */
static element integer_element(cubemm_type type, uint64_t bits) {
    switch (type) {
    case CUBEMM_I8:
    case CUBEMM_U8: return (element){.bits_8 = (uint8_t)bits};
    case CUBEMM_I16:
    case CUBEMM_U16: return (element){.bits_16 = (uint16_t)bits};
    case CUBEMM_I32:
    case CUBEMM_U32: return (element){.bits_32 = (uint32_t)bits};
    default: return (element){.bits_64 = bits};
    }
}

static element element_of(cubemm_type type, double value) {
    switch (type) {
    case CUBEMM_F32: return (element){.f32 = (float)value};
    case CUBEMM_F64: return (element){.f64 = value};
    case CUBEMM_F16: return (element){.bits_16 = cubemm_f16_from_f32((float)value)};
    case CUBEMM_BF16: return (element){.bits_16 = cubemm_bf16_from_f32((float)value)};
    default: return integer_element(type, wrap_to_64_bits(value));
    }
}

static element element_at(const test_case *test, role which, cubemm_type type, int64_t position) {
    if (test->data == DATA_CONSTANT && which <= ROLE_RHS)
        return element_of(type, which == ROLE_LHS ? test->lhs_value : test->rhs_value);
    const uint64_t bits = mix(test->seed * 8 + which, (uint64_t)position);
    if (is_integer_type(type)) return integer_element(type, bits);
    const double uniform = (double)(bits >> 11) * 0x1p-52 - 1;
    if (test->data == DATA_RANDOM) return element_of(type, which == ROLE_AUX ? 10 * uniform : uniform);
    if (which == ROLE_AUX)
        return element_of(type, test->data == DATA_NONFINITE && bits % 5 == 0 ? nonfinite(bits >> 8)
                                                                              : round(80 * uniform) / 8);
    const double small = (double)((uint32_t)bits % 15) - 7;
    return element_of(type, which == ROLE_LHS && is_curved(&test->epilogue) ? small * 0x1p-6 : small);
}

/* As memcpy, whose call would take longer than the copy. */
static void place_element(char *to, element value, int64_t size) {
    switch (size) {
    case 1: memcpy(to, &value, 1); break;
    case 2: memcpy(to, &value, 2); break;
    case 4: memcpy(to, &value, 4); break;
    default: memcpy(to, &value, 8); break;
    }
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
    const lines result = {source, which, is_lhs ? count_sources(&test->groups, test->m) : test->n,
                          operand_stride(source, is_lhs), operand_stride(source, !is_lhs)};
    return result;
}

/* Returns PATTERNS vectors of k values, for the caller to free. */
static element *make_patterns(const test_case *test, lines input) {
    const cubemm_type type = input.source->tensor.type;
    const int64_t k = test->k;
    element *const patterns = allocate_zeros((size_t)(PATTERNS * k), sizeof *patterns);
    for (int64_t i = 0; i < PATTERNS * k; i++)
        patterns[i] = element_at(test, input.which, type, input.k_stride ? i : i / k);
    /* At the ends of k, where a kernel that pads by repeating an element would turn an infinity into NaN. */
    for (int64_t p = input.which; test->data == DATA_NONFINITE && p < PATTERNS; p += 4)
        patterns[p * k + (p % 8 < 4 ? k - 1 : 0)] = element_of(type, nonfinite((uint64_t)p));
    return patterns;
}

static int64_t batches_of(const test_case *test, const operand *tensor) {
    return tensor->tensor.rank == 2 ? 1 : batch_count(test->batch);
}

static void fill_input(const test_case *test, lines input, const element *patterns) {
    const cubemm_type type = input.source->tensor.type;
    const int64_t size = (int64_t)cubemm_type_size(type);
    for (int64_t batch = 0; batch < batches_of(test, input.source); batch++) {
        const int64_t offset = operand_batch_offset(input.source, test->batch, batch);
        for (int64_t line = 0; line < (input.line_stride || !input.count ? input.count : 1); line++) {
            const element *const values = patterns + pattern_of(input.which, offset, line) * test->k;
            char *const start = input.source->image + input.source->origin + (offset + line * input.line_stride) * size;
            for (int64_t i = 0; i < test->k; i++) place_element(start + i * input.k_stride * size, values[i], size);
        }
    }
}

/* The values of out, bias and aux depend on their offsets, so a broadcast needs no special care. */
static void fill_addend(const test_case *test, const operand *addend, role which) {
    const cubemm_type type = addend->tensor.type;
    const int64_t size = (int64_t)cubemm_type_size(type);
    const int64_t row_stride = operand_stride(addend, 1), col_stride = operand_stride(addend, 0);
    for (int64_t batch = 0; batch < batches_of(test, addend); batch++) {
        const int64_t start = operand_batch_offset(addend, test->batch, batch);
        for (int64_t row = 0; row < test->m && (row_stride || !row); row++)
            for (int64_t col = 0; col < test->n && (col_stride || !col); col++) {
                const int64_t offset = start + row * row_stride + col * col_stride;
                place_element(addend->image + addend->origin + offset * size, element_at(test, which, type, offset),
                              size);
            }
    }
}

/* The innermost loops run over patterns, whose sums are independent, since a CPU kernel's k may be tens of thousands.
 */
static void multiply_wide_integers(reference *self, const test_case *test, const element *lhs, const element *rhs) {
    for (int64_t i = 0; i < test->k; i++) {
        uint64_t b[PATTERNS];
        for (int col = 0; col < PATTERNS; col++) b[col] = load_integer(test->rhs_type, rhs + col * test->k + i);
        for (int row = 0; row < PATTERNS; row++) {
            const uint64_t a = load_integer(test->lhs_type, lhs + row * test->k + i);
            for (int col = 0; col < PATTERNS; col++) self->wrapped[row][col] += a * b[col];
        }
    }
}

enum { CHUNK = 64 };
typedef struct chunk {
    double of[CHUNK][PADDED_PATTERNS];
} chunk;

static void load_chunk(chunk *to, cubemm_type type, const element *patterns, int64_t k, int64_t depth) {
    for (int pattern = 0; pattern < PATTERNS; pattern++)
        for (int64_t i = 0; i < depth; i++) to->of[i][pattern] = load_element(type, patterns + pattern * k + i);
}

static void drop_signs(chunk *values, int64_t depth) {
    for (int64_t i = 0; i < depth; i++)
        for (int pattern = 0; pattern < PADDED_PATTERNS; pattern++)
            values->of[i][pattern] = fabs(values->of[i][pattern]);
}

static void add_products(double sums[PATTERNS][PADDED_PATTERNS], const chunk *a, const chunk *b, int64_t depth) {
    for (int row = 0; row < PATTERNS; row++) {
        double own[PADDED_PATTERNS];
        memcpy(own, sums[row], sizeof own);
        for (int64_t i = 0; i < depth; i++)
#pragma GCC unroll 20 /* which keeps the sums in registers */
            for (int col = 0; col < PADDED_PATTERNS; col++) own[col] += a->of[i][row] * b->of[i][col];
        memcpy(sums[row], own, sizeof own);
    }
}

/* Doubles also sum integers of up to 16 bits exactly, for any k below 2^21. */
static void multiply_in_doubles(reference *self, const test_case *test, const element *lhs, const element *rhs) {
    chunk a = {{{0}}}, b = {{{0}}};
    for (int64_t start = 0; start < test->k; start += CHUNK) {
        const int64_t depth = test->k - start < CHUNK ? test->k - start : CHUNK;
        load_chunk(&a, test->lhs_type, lhs + start, test->k, depth);
        load_chunk(&b, test->rhs_type, rhs + start, test->k, depth);
        add_products(self->sums, &a, &b, depth);
        if (test->data != DATA_RANDOM) continue;
        drop_signs(&a, depth);
        drop_signs(&b, depth);
        add_products(self->magnitudes, &a, &b, depth);
    }
    for (int i = 0; is_integer_type(test->out_type) && i < PATTERNS * PATTERNS; i++)
        self->wrapped[i / PATTERNS][i % PATTERNS] = wrap_to_64_bits(self->sums[i / PATTERNS][i % PATTERNS]);
}

static bool reads_out(const test_case *test) {
    return test->beta != 0 || test->bias_kind == BIAS_IS_OUT || test->epilogue.aux_is_out;
}

void reference_fill_inputs(reference *self, const test_case *test, const operands *data) {
    memset(self, 0, sizeof *self);
    if (test->data != DATA_UNREAD && !decodes(test)) {
        const lines lhs = lines_of(test, data, ROLE_LHS), rhs = lines_of(test, data, ROLE_RHS);
        element *const lhs_patterns = make_patterns(test, lhs), *const rhs_patterns = make_patterns(test, rhs);
        fill_input(test, lhs, lhs_patterns);
        fill_input(test, rhs, rhs_patterns);
        const bool is_wide = is_integer_type(test->out_type) && (cubemm_type_size(test->lhs_type) > 2 || test->k >> 21);
        if (alpha_of(test) != 0)
            (is_wide ? multiply_wide_integers : multiply_in_doubles)(self, test, lhs_patterns, rhs_patterns);
        free(lhs_patterns);
        free(rhs_patterns);
    }
    if (test->bias_kind == BIAS_OWN) fill_addend(test, &data->bias, ROLE_BIAS);
}

void reference_fill_outputs(const test_case *test, const operands *data) {
    if (reads_out(test)) fill_addend(test, &data->out, ROLE_OUT);
    if (reads_aux(&test->epilogue) && data->aux.image) fill_addend(test, &data->aux, ROLE_AUX);
}

/* How far a sum on random data may be from the reference, given the sum of its terms' absolute values.
 *
 * In any order of summing, a term passes through at most k roundings, and 4 more in the epilogue. Each is allowed a
 * whole epsilon, twice what rounding to nearest needs: tensor cores truncate, and for f64 the reference rounds too.
 * tf32 may truncate both factors to 10 fraction bits, and flex32 may round either, of at most 1, to a subnormal f16. */
static double error_bound(const test_case *test, double magnitude) {
    const double steps = (double)(test->k + 4) * (test->out_type == CUBEMM_F64 ? DBL_EPSILON : FLT_EPSILON);
    const double narrowing = test->precision == CUBEMM_PRECISION_FULL ? 0 : 2 * 0x1p-10;
    const double underflow =
        test->precision == CUBEMM_PRECISION_FLEX32 ? fabs(alpha_of(test)) * (double)test->k * 2 * 0x1p-25 : 0;
    return (steps / (1 - steps) + narrowing) * magnitude + underflow;
}

/* One element of out, and all that goes into it. What the call does not read is zero. */
typedef struct place {
    char *out, *saved;
    element old, bias, aux;
    int lhs_pattern, rhs_pattern;
    decoded_lines lines; /* if the case decodes */
} place;

/* These say whether an element is right. If not, and `complains`, they report both values. */
static bool is_right_integer(const reference *self, const test_case *test, const place *at, bool complains) {
    const cubemm_type type = test->out_type;
    const element stored = integer_element(
        type, wrap_to_64_bits(alpha_of(test)) * self->wrapped[at->lhs_pattern][at->rhs_pattern] +
                  wrap_to_64_bits(test->beta) * load_integer(type, &at->old) + load_integer(type, &at->bias));
    const unsigned long long actual = load_integer(type, at->out), wanted = load_integer(type, &stored);
    return actual == wanted || (complains && expect(false, "an element is %#llx, not %#llx", actual, wanted));
}

/* Before the activation. */
static estimate sum_at(const reference *self, const test_case *test, const place *at) {
    const double alpha = alpha_of(test), old = test->beta * load_element(test->out_type, &at->old);
    const double bias = load_element(test->bias_kind == BIAS_OWN ? test->bias_type : test->out_type, &at->bias);
    if (decodes(test)) return decoded_sum(test, self->kernel, at->lines, old, bias);
    estimate z = {alpha * self->sums[at->lhs_pattern][at->rhs_pattern] + old + bias, 0};
    if (test->data == DATA_RANDOM)
        z.error = error_bound(test, fabs(alpha) * self->magnitudes[at->lhs_pattern][at->rhs_pattern] + fabs(old) +
                                        fabs(bias));
    return z;
}

static bool is_right_float(const reference *self, const test_case *test, const place *at, bool complains) {
    const epilogue *const form = &test->epilogue;
    const double actual = load_element(test->out_type, at->out);
    const estimate z = sum_at(self, test, at);
    const double aux = form->role ? load_element(form->aux_type, at->saved ? at->saved : (const char *)&at->aux) : 0;
    if (at->saved && !agrees(form->aux_type, aux, z))
        return complains && expect(false, "an element of aux is %.17g, not %.17g within %g", aux, z.value, z.error);
    const estimate wanted = form->activation || form->role ? activate(form, test->out_type, z, aux) : z;
    return agrees(test->out_type, actual, wanted) ||
           (complains && expect(false, "an element is %.17g, not %.17g within %g, of a sum of %.9g and an aux of %.9g",
                                actual, wanted.value, wanted.error, z.value, aux));
}

static bool is_untouched(const test_case *test, const place *at, bool complains) {
    const bool same = memcmp(at->out, reads_out(test) ? &at->old : &poison, cubemm_type_size(test->out_type)) == 0;
    return same || (complains && expect(false, "a row that no group has was written"));
}

/* The wrong elements so far, and the rectangle that holds them, which often points at the cause. */
typedef struct mistakes {
    long long count, first_row, last_row, first_col, last_col;
} mistakes;

static void note_mistake(mistakes *wrong, int64_t batch, int64_t row, int64_t col) {
    if (wrong->count++ == 0) {
        expect(false, "it is in batch %lld, row %lld, column %lld", (long long)batch, (long long)row, (long long)col);
        wrong->first_row = wrong->first_col = INT64_MAX;
    }
    if (row < wrong->first_row) wrong->first_row = row;
    if (row > wrong->last_row) wrong->last_row = row;
    if (col < wrong->first_col) wrong->first_col = col;
    if (col > wrong->last_col) wrong->last_col = col;
}

/* The offsets of a row's elements. */
typedef struct row_offsets {
    int64_t start, step;
} row_offsets;

static row_offsets offsets_of(const test_case *test, const operand *tensor, route way) {
    return (row_offsets){operand_batch_offset(tensor, test->batch, way.batch) + way.row * operand_stride(tensor, 1),
                         operand_stride(tensor, 0)};
}

static void check_row(const reference *self, const test_case *test, const operands *data, route way,
                      const uint8_t *col_patterns, mistakes *wrong) {
    const epilogue *const form = &test->epilogue;
    const size_t size = cubemm_type_size(test->out_type), aux_size = cubemm_type_size(form->aux_type);
    const row_offsets out = offsets_of(test, &data->out, way), bias = offsets_of(test, &data->bias, way);
    const row_offsets aux = offsets_of(test, &data->aux, way);
    place at = {.old.bits_64 = 0, .bias.bits_64 = 0, .aux.bits_64 = 0};
    const int64_t lhs_line = (test->groups.present ? 0 : way.batch * test->m) + way.source;
    at.lhs_pattern = pattern_of(ROLE_LHS, operand_batch_offset(&data->lhs, test->batch, way.batch),
                                operand_stride(&data->lhs, 1) ? way.source : 0);
    for (int64_t col = 0; col < test->n; col++) {
        const int64_t out_offset = out.start + col * out.step, aux_offset = aux.start + col * aux.step;
        at.rhs_pattern = col_patterns[col];
        at.lines = (decoded_lines){&data->coded_lhs, &data->coded_rhs, lhs_line, way.batch * test->n + col};
        at.out = data->out.image + data->out.origin + out_offset * (int64_t)size;
        if (reads_out(test)) at.old = element_at(test, ROLE_OUT, test->out_type, out_offset);
        if (test->bias_kind == BIAS_IS_OUT) at.bias = at.old;
        if (test->bias_kind == BIAS_OWN)
            at.bias = element_at(test, ROLE_BIAS, test->bias_type, bias.start + col * bias.step);
        if (reads_aux(form))
            at.aux = form->aux_is_out ? at.old : element_at(test, ROLE_AUX, form->aux_type, aux_offset);
        if (form->role == CUBEMM_AUX_SAVE && way.taken)
            at.saved = data->aux.image + data->aux.origin + aux_offset * (int64_t)aux_size;
        const bool right = !way.taken                        ? is_untouched(test, &at, !wrong->count)
                           : is_integer_type(test->out_type) ? is_right_integer(self, test, &at, !wrong->count)
                                                             : is_right_float(self, test, &at, !wrong->count);
        if (!right) note_mistake(wrong, way.batch, way.row, col);
        place_element(at.out, poison, (int64_t)size);
        if (at.saved) place_element(at.saved, poison, (int64_t)aux_size);
    }
}

bool reference_check(const reference *self, const test_case *test, const operands *data) {
    uint8_t *const col_patterns = allocate_zeros((size_t)test->n, 1);
    mistakes wrong = {0};
    for (int64_t i = 0, batch = -1; i < count_routes(&data->routes); i++) {
        const route way = route_at(&data->routes, i);
        const int64_t rhs_start = operand_batch_offset(&data->rhs, test->batch, way.batch);
        for (int64_t col = 0; way.batch != batch && col < test->n; col++)
            col_patterns[col] = (uint8_t)pattern_of(ROLE_RHS, rhs_start, operand_stride(&data->rhs, 0) ? col : 0);
        batch = way.batch;
        check_row(self, test, data, way, col_patterns, &wrong);
    }
    free(col_patterns);
    return expect(wrong.count == 0, "%lld of %lld elements are wrong, in rows %lld..%lld and columns %lld..%lld",
                  wrong.count, (long long)(count_routes(&data->routes) * test->n), wrong.first_row, wrong.last_row,
                  wrong.first_col, wrong.last_col);
}
