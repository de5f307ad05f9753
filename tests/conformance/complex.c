/* Complex products, drawn at random in every layout, against the textbook's formula. */
#include "contract.h"
#include "report.h"
#include <math.h>
#include <stdlib.h>

typedef struct number {
    double real, imag;
} number;

/* Random data has imaginary parts a million times smaller than its real ones, which no sum may swamp. */
typedef struct complex_case {
    test_case test;
    number alpha, beta;
    bool conjugates[2], is_tuned;
    cubemm_triangle triangle;
    operand lhs, rhs, out, bias, workspace;
} complex_case;

static cubemm_type part_type(const operand *x) {
    return x->tensor.type == CUBEMM_C32 ? CUBEMM_F32 : CUBEMM_F64;
}

static char *place_of(const complex_case *self, const operand *x, int64_t batch, int64_t row, int64_t col) {
    return operand_element(x, self->test.batch, batch, row, col);
}

static number load_number(const operand *x, const char *from, bool conjugates) {
    const double imag = load_element(part_type(x), from + cubemm_type_size(part_type(x)));
    return (number){load_element(part_type(x), from), conjugates ? -imag : imag};
}

static bool is_kept(const complex_case *self, int64_t row, int64_t col) {
    return !self->triangle || (self->triangle == CUBEMM_TRIANGLE_UPPER ? col >= row : col <= row);
}

/* An out that beta does not read, and whatever lies outside its triangle, stay poisoned. */
static void load_operand(const complex_case *self, operand *x, int64_t rows, int64_t cols, uint64_t seed,
                         bool is_read) {
    operand_allocate(x, true);
    memset(x->image, POISON, x->bytes);
    for (int64_t i = 0; is_read && i < 2 * batch_count(self->test.batch) * rows * cols; i++) {
        const int64_t row = i / 2 / cols % rows, col = i / 2 % cols;
        char *const place =
            place_of(self, x, i / 2 / cols / rows, row, col) + (size_t)(i % 2) * cubemm_type_size(part_type(x));
        const uint64_t bits = mix(self->test.seed + seed, (uint64_t)i);
        const double fraction = ldexp((double)(bits >> 11), i % 2 ? -72 : -52) - (i % 2 ? 0x1p-20 : 1);
        if (x != &self->out || is_kept(self, row, col))
            store_element(part_type(x), place, self->test.data == DATA_RANDOM ? fraction : (double)(bits % 7) - 3);
    }
    operand_upload(x);
}

/* Adds x * y to the sum, and what the magnitudes of its terms come to, to the bound. */
static void add_product(number *sum, number *bound, number x, number y, number y_bound) {
    sum->real += x.real * y.real - x.imag * y.imag;
    sum->imag += x.real * y.imag + x.imag * y.real;
    bound->real += fabs(x.real * y_bound.real) + fabs(x.imag * y_bound.imag);
    bound->imag += fabs(x.real * y_bound.imag) + fabs(x.imag * y_bound.real);
}

static bool check_element(const complex_case *self, const char *before, int64_t batch, int64_t row, int64_t col) {
    const test_case *const test = &self->test;
    char *const place = place_of(self, &self->out, batch, row, col);
    const number one = {1, 0}, got = load_number(&self->out, place, false);
    const number old = load_number(&self->out, before + (place - self->out.image), false);
    number sum = {0, 0}, size = {0, 0}, wanted = {0, 0}, bound = {0, 0};
    for (int64_t k = 0; k < test->k && (self->alpha.real != 0 || self->alpha.imag != 0); k++) {
        const number y = load_number(&self->rhs, place_of(self, &self->rhs, batch, k, col), self->conjugates[1]);
        add_product(&sum, &size,
                    load_number(&self->lhs, place_of(self, &self->lhs, batch, row, k), self->conjugates[0]), y, y);
    }
    add_product(&wanted, &bound, self->alpha, sum, size);
    if (self->beta.real != 0 || self->beta.imag != 0) add_product(&wanted, &bound, self->beta, old, old);
    if (test->bias_kind) {
        const number bias = test->bias_kind == BIAS_IS_OUT
                                ? old
                                : load_number(&self->bias, place_of(self, &self->bias, batch, row, col), false);
        add_product(&wanted, &bound, one, bias, bias);
    }
    const double epsilon = test->data != DATA_RANDOM ? 0 : test->lhs_type == CUBEMM_C32 ? 0x1p-23 : 0x1p-51;
    const double slack = epsilon * (double)(test->k + 8);
    memset(place, POISON, cubemm_type_size(test->lhs_type));
    return expect(fabs(got.real - wanted.real) <= slack * bound.real &&
                      fabs(got.imag - wanted.imag) <= slack * bound.imag,
                  "[%d][%d][%d] is %g%+gi, not %g%+gi", (int)batch, (int)row, (int)col, got.real, got.imag, wanted.real,
                  wanted.imag);
}

static call call_of(const complex_case *self, cubemm_error *error) {
    const test_case *const test = &self->test;
    call c = {self->alpha.real,
              self->beta.real,
              operand_argument(&self->lhs),
              operand_argument(&self->rhs),
              operand_argument(&self->out),
              {.error = error}};
    if (self->conjugates[0]) c.lhs = cubemm_conjugated(c.lhs);
    if (self->conjugates[1]) c.rhs = cubemm_conjugated(c.rhs);
    if (test->bias_kind) c.options.bias = operand_argument(test->bias_kind == BIAS_OWN ? &self->bias : &self->out);
    c.options.alpha_imag = self->alpha.imag;
    c.options.beta_imag = self->beta.imag;
    c.options.triangle = self->triangle;
    c.options.threads = test->threads;
    c.options.kernel = test->kernel;
    c.options.precision = test->precision;
    c.options.batch_invariant = test->batch_invariant;
    c.options.workspace = self->workspace.memory;
    c.options.workspace_size = self->workspace.bytes;
    return c;
}

static void tune_and_restore(cubemm_plan *plan, call *c) {
    const cubemm_status status = backend.tune(plan, c->lhs.data, c->rhs.data, 1e-3, &c->options);
    const cubemm_plan tuned = *plan;
    cubemm_options options = c->options;
    options.tuning = tuned.tuning;
    expect(status == CUBEMM_OK &&
               backend.plan(plan, c->alpha, c->lhs, c->rhs, c->beta, c->out, &options) == CUBEMM_OK && *tuned.tuning &&
               strcmp(plan->tuning, tuned.tuning) == 0,
           "a tuning did not come back: %s", c->options.error->message);
}

/* Returns false if a forced kernel refused it. */
static bool check_case(complex_case *self) {
    const test_case *const test = &self->test;
    cubemm_error error;
    cubemm_plan plan;
    char description[256];
    self->lhs = operand_lay_out(test->lhs_type, test->batch, test->m, test->k, test->lhs, 0);
    self->rhs = operand_lay_out(test->lhs_type, test->batch, test->k, test->n, test->rhs, 0);
    self->out = operand_lay_out(test->lhs_type, test->batch, test->m, test->n, test->out, backend.is_host ? 0 : 256);
    self->bias = operand_lay_out(test->lhs_type, test->batch, test->m, test->n, test->bias, 0);
    call c = call_of(self, &error);
    c.options.workspace_size = test->no_workspace ? 0 : SIZE_MAX;
    cubemm_status status = backend.plan(&plan, c.alpha, c.lhs, c.rhs, c.beta, c.out, &c.options);
    if (test->kernel && (status == CUBEMM_INVALID_CONFIG || status == CUBEMM_UNAVAILABLE)) return false;
    if (!expect(status == CUBEMM_OK, "%s", error.message)) return true;
    load_operand(self, &self->lhs, test->m, test->k, 1, true);
    load_operand(self, &self->rhs, test->k, test->n, 2, true);
    load_operand(self, &self->bias, test->m, test->n, 3, true);
    load_operand(self, &self->out, test->m, test->n, 4,
                 self->beta.real != 0 || self->beta.imag != 0 || test->bias_kind == BIAS_IS_OUT);
    self->workspace.bytes = test->no_workspace ? 0 : plan.workspace_size;
    if (self->workspace.bytes) operand_allocate(&self->workspace, true);
    char *const before = memcpy(allocate_zeros(self->out.bytes, 1), self->out.image, self->out.bytes);
    c = call_of(self, &error);
    if (self->is_tuned) tune_and_restore(&plan, &c);
    status = test->planned ? backend.run(&plan, c.lhs.data, c.rhs.data, c.out.data, &c.options)
                           : backend.gemm(c.alpha, c.lhs, c.rhs, c.beta, c.out, &c.options);
    bool good = expect(status == CUBEMM_OK, "%s", error.message);
    operand_download(&self->out);
    for (int64_t i = 0; good && i < batch_count(test->batch) * test->m * test->n; i++)
        if (is_kept(self, i / test->n % test->m, i % test->n))
            good = check_element(self, before, i / test->n / test->m, i / test->n % test->m, i % test->n);
    good = good && expect(operand_find_damage(&self->out, 0) == self->out.bytes, "it wrote outside out");
    cubemm_plan_describe(&plan, description, sizeof description);
    expect(good, "in case %d, which was %s", (int)test->seed, description);
    operand *const all[] = {&self->lhs, &self->rhs, &self->out, &self->bias, &self->workspace};
    for (size_t i = 0; i < sizeof all / sizeof *all; i++) operand_release(all[i]);
    free(before);
    return true;
}

static complex_case draw_case(int index, double longest, int64_t most_products) {
    static const number scalars[] = {{1, 0}, {0, 0}, {1, 0}, {-2, 0}, {0, -1}, {2, 3}};
    uint64_t state = (uint64_t)index << 20;
    complex_case self = {.test = {.lhs_type = index % 2 ? CUBEMM_C32 : CUBEMM_C64, .seed = (uint64_t)index}};
    test_case *const test = &self.test;
    do {
        test->m = draw_side(&state, longest);
        test->n = draw_side(&state, longest);
        test->k = draw_below(&state, 30) ? draw_side(&state, longest) : 0;
        test->batch[0] = draw_below(&state, 3) ? 0 : 2 + draw_below(&state, 3);
    } while (test->m * test->n * (test->k + 8) * (test->batch[0] + 1) > most_products);
    placement *const places[] = {&test->lhs, &test->rhs, &test->out};
    for (int i = 0; i < 3; i++) *places[i] = draw_placement(&state, test->batch[0]);
    if (!test->rhs.pointers && !draw_below(&state, 4)) test->rhs.broadcast = BATCHES;
    test->bias_kind = draw_below(&state, 4)                         ? BIAS_NONE
                      : draw_below(&state, 3) || test->out.pointers ? BIAS_OWN
                                                                    : BIAS_IS_OUT;
    test->bias.broadcast = (uint32_t)draw_below(&state, 8);
    test->data = draw_below(&state, 4) ? DATA_INTEGERS : DATA_RANDOM;
    test->planned = draw_below(&state, 2);
    test->no_workspace = draw_below(&state, 2);
    test->batch_invariant = !draw_below(&state, 10);
    test->threads = (int)draw_below(&state, 4);
    self.alpha = scalars[draw_below(&state, 20) ? 2 + draw_below(&state, 4) : 1];
    self.beta = scalars[draw_below(&state, 6)];
    self.conjugates[0] = draw_below(&state, 2);
    self.conjugates[1] = draw_below(&state, 2);
    if (!draw_below(&state, 4)) self.triangle = draw_below(&state, 2) ? CUBEMM_TRIANGLE_UPPER : CUBEMM_TRIANGLE_LOWER;
    return self;
}

/* A long K, which is split; and vectors of more than a stage holds. */
static void check_long_sides(void) {
    static const int64_t shapes[][3] = {{3, 5, 16500}, {1, 1100, 30},  {1100, 1, 30}, {1, 3, 4200},
                                        {3, 1, 4200},  {1, 131, 4105}, {131, 1, 70}};
    for (int i = 0; i < (backend.is_host ? by_level(56, 210) : 1); i++) {
        complex_case self = draw_case(5000 + i, 2, 1000);
        self.test.m = shapes[i % 7][0], self.test.n = shapes[i % 7][1], self.test.k = shapes[i % 7][2];
        check_case(&self);
    }
}

/* Plans alone, of a size that is worth tensor cores, with a workspace and without. */
static void check_tensor_cores(void) {
    for (int i = 0; i < 4; i++) {
        const cubemm_type types[2] = {i % 2 ? CUBEMM_F32 : CUBEMM_F64, i % 2 ? CUBEMM_C32 : CUBEMM_C64};
        const cubemm_options options = {.precision = CUBEMM_PRECISION_TF32, .workspace_size = i / 2 ? SIZE_MAX : 0};
        bool has_cores[2] = {false, false};
        for (int j = 0; j < 2; j++) {
            const cubemm_tensor square = cubemm_row_major(NULL, types[j], 2048, 2048);
            cubemm_plan plan;
            if (backend.plan(&plan, 1, square, cubemm_transposed(square), 0, square, &options) == CUBEMM_OK)
                has_cores[j] = plan.kernel->blueprint.flavor != CUBEMM_FLAVOR_REGISTER;
        }
        expect(has_cores[1] == has_cores[0], "%s and its real type disagree on tensor cores",
               cubemm_type_name(types[1]));
    }
}

static void check_tuned_products(void) {
    for (int i = 0; i < 2; i++) {
        complex_case self = draw_case(i, 2, 1000);
        self.test.m = 9, self.test.n = 10, self.test.k = 11;
        self.alpha.real = 2;
        self.test.planned = self.is_tuned = true;
        check_case(&self);
    }
}

void check_complex_products(void) {
    const int count = backend.is_host ? (int)by_level(400, 3000) : (int)by_level(24, 300);
    const bool is_simulated = !backend.is_host && by_level(1, 0);
    int forced = 0;
    for (int i = 0; i < count; i++) {
        complex_case self = draw_case(i, is_simulated ? 70 : 400,
                                      is_simulated ? 1 << 15
                                      : i % 16 > 1 ? 1 << 17
                                                   : 1 << 22);
        check_case(&self);
    }
    check_long_sides();
    if (!backend.is_host) check_tensor_cores();
    if (!backend.is_host) check_tuned_products();
    for (int i = 0; i < backend.kernel_count(); i++) {
        const cubemm_blueprint *const blueprint = &backend.kernel(i)->blueprint;
        if (blueprint->lhs != CUBEMM_F32 && blueprint->lhs != CUBEMM_F64) continue;
        for (int j = 0; j < (backend.is_host ? 40 : 1); j++) {
            complex_case self = draw_case(2 * (i + j) + (blueprint->lhs == CUBEMM_F32), 100, 1 << 15);
            self.test.kernel = backend.kernel(i);
            self.test.precision = blueprint->precision;
            self.test.data = DATA_INTEGERS;
            forced += check_case(&self);
        }
    }
    expect(forced >= 2, "only %d products ran on a forced kernel", forced);
}

static void expect_refusal(call c, const char *words) {
    cubemm_error error = {""};
    cubemm_plan plan;
    c.options.error = &error;
    const cubemm_status status = backend.plan(&plan, 1, c.lhs, c.rhs, 0, c.out, &c.options);
    expect(status == CUBEMM_INVALID_ARGUMENT && strstr(error.message, words), "wanted \"%s\", but got \"%s\"", words,
           error.message);
}

void check_complex_arguments(void) {
    const cubemm_tensor pairs = cubemm_row_major(NULL, CUBEMM_C32, 2, 2),
                        reals = cubemm_row_major(NULL, CUBEMM_F32, 2, 2);
    const cubemm_tensor experts = cubemm_strided(NULL, CUBEMM_C32, 3, (const int64_t[]){1, 2, 2}, NULL);
    const int32_t count = 2;
    cubemm_error error;
    cubemm_plan plan;
    expect_refusal((call){1, 0, pairs, reals, pairs, {0}}, "unsupported types: c32 by f32");
    expect_refusal((call){1, 0, pairs, pairs, reals, {0}}, "into f32");
    expect_refusal((call){1, 0, reals, reals, reals, {.beta_imag = 1}}, "are for complex types");
    expect_refusal((call){1, 0, pairs, pairs, cubemm_conjugated(pairs), {0}}, "only lhs and rhs can be conjugated");
    expect_refusal((call){1, 0, pairs, pairs, pairs, {.bias = cubemm_conjugated(pairs)}}, "can be conjugated");
    expect_refusal((call){1, 0, pairs, pairs, pairs, {.activation = CUBEMM_ACTIVATION_RELU}}, "floats, not c32");
    expect_refusal((call){1, 0, pairs, experts, pairs, {.groups.counts = &count}}, "cannot be complex");
    expect_refusal((call){1, 0, reals, reals, reals, {.triangle = (cubemm_triangle)1}},
                   "triangle has the invalid value 1");
    expect_refusal((call){1, 0, reals, reals, reals, {.triangle = CUBEMM_TRIANGLE_LOWER, .groups.counts = &count}},
                   "exclude each other");
    const cubemm_options others[] = {{.error = &error, .alpha_imag = 1},
                                     {.error = &error, .beta_imag = 1},
                                     {.error = &error, .triangle = CUBEMM_TRIANGLE_LOWER}};
    expect(backend.plan(&plan, 1, pairs, pairs, 0, pairs, NULL) == CUBEMM_OK, "there is no plan");
    for (int i = 0; i < 3; i++)
        expect(backend.run(&plan, NULL, NULL, NULL, &others[i]) == CUBEMM_INVALID_ARGUMENT &&
                   strstr(error.message, "not as the plan was made"),
               "a run ignored option %d: %s", i, error.message);
}
