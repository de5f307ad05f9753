/* With options.batch_invariant, a row has the same bits in any call. Each trial computes a whole matrix, and then parts
 * of it in as many ways as selection knows. */
#include "coded.h"
#include "contract.h"
#include "element.h"
#include "report.h"
#include "suite.h"
#include <math.h>
#include <stdlib.h>

enum { MOST_CHOICES = 64, MOST_ROWS = 1 << 20, MOST_BATCHES = 1 << 12, WORKSPACE_BYTES = 1 << 20 };

typedef struct family {
    cubemm_type floats;               /* of the job, whose inputs these replace: */
    cubemm_type coded_lhs, coded_rhs; /* 0 for neither */
    cubemm_precision precision;
} family;

/* `batches` runs of `rows` rows, each a row apart so that they cannot pass for one. */
typedef struct window {
    int64_t first, rows, batches;
} window;

typedef struct trial {
    job work;
    coded_input lhs, rhs;
    char *before, *bits; /* out's memory, before and after the whole call */
    cubemm_plan choices[MOST_CHOICES];
    int choice_count;
} trial;

static test_case case_of(const family *types, int variant) {
    const int64_t width = backend.is_host ? 1024 : 4096;
    test_case test = plain_case(types->floats, by_level(70, 600), by_level(backend.is_host ? 200 : 40, width / 4 + 8),
                                by_level(backend.is_host ? 768 : 256, width));
    test.data = DATA_RANDOM;
    test.batch_invariant = true;
    test.precision = types->precision;
    test.threads = 3;
    if (variant % 2) {
        test.out_type = test.bias_type = types->floats;
        test.scaled = true;
        test.alpha = 0.3;
        test.beta = 0.7;
        test.bias_kind = BIAS_OWN;
        test.bias.broadcast = ROWS;
        test.epilogue.activation = CUBEMM_ACTIVATION_GELU_TANH;
        test.epilogue.role = variant == 1 ? CUBEMM_AUX_NONE : CUBEMM_AUX_GATE;
    }
    test.out.column_major = variant == 2;
    test.rhs.column_major = variant != 3;
    if (variant == 4) test.n = 1;
    if (variant == 5) test.lhs.pitch = PITCH_ODD;
    if (variant == 6 && !types->coded_lhs && !types->coded_rhs) test.m = by_level(130, 1500), test.n = 20, test.k = 8;
    return test;
}

static cubemm_tensor load_coded(coded_input *input, cubemm_type type, int64_t lines, int64_t k) {
    const int64_t no_batch[CUBEMMI_MAX_BATCH_RANK] = {0};
    const coding form = {.type = type, .scale_type = values_in_block(type) < 32 ? CUBEMM_F32 : CUBEMM_NO_TYPE};
    coded_lay_out(input, &form, no_batch, lines, k);
    coded_load(input, no_batch, CODED_RANDOM, (uint64_t)lines, true);
    return input->tensor;
}

static void start_trial(trial *self, const family *types, int variant) {
    const test_case test = case_of(types, variant);
    job *const work = &self->work;
    const operand *const out = &work->data.out;
    memset(self, 0, sizeof *self);
    if (job_plan(work, &test) != CUBEMM_OK) report_fatal(work->error.message);
    work->plan.workspace_size += WORKSPACE_BYTES;
    job_load(work, true);
    if (types->coded_lhs) work->call.lhs = load_coded(&self->lhs, types->coded_lhs, test.m, test.k);
    if (types->coded_rhs) work->call.rhs = cubemm_transposed(load_coded(&self->rhs, types->coded_rhs, test.n, test.k));
    self->before = memcpy(allocate_zeros(out->bytes, 1), out->image, out->bytes);
    self->bits = job_snapshot(work);
    if (types->coded_lhs || types->coded_rhs)
        expect(isfinite(load_element(test.out_type, out->image + out->origin)), "the whole call gave no number");
    else
        job_check(work, CUBEMM_OK);
}

static void end_trial(trial *self) {
    coded_release(&self->lhs);
    coded_release(&self->rhs);
    job_release(&self->work);
    free(self->before);
    free(self->bits);
}

static cubemm_tensor part_of(cubemm_tensor whole, window part) {
    if (!whole.type) return whole;
    const int64_t step = whole.strides[0], shape[] = {part.batches, part.rows, whole.shape[1]};
    const int64_t strides[] = {(part.rows + 1) * step, step, whole.strides[1]};
    cubemm_tensor result = cubemm_strided((char *)whole.data + cubemm_storage_size(whole.type, part.first * step),
                                          whole.type, 3, shape, strides);
    result.scales = whole.scales;
    return result;
}

static call call_for(const trial *self, window part, bool has_workspace) {
    call c = self->work.call;
    c.lhs = part_of(c.lhs, part);
    c.out = part_of(c.out, part);
    c.options.aux = part_of(c.options.aux, part);
    if (!has_workspace) c.options.workspace_size = 0;
    return c;
}

static bool is_same_choice(const cubemm_plan *a, const cubemm_plan *b) {
    const cubemm_schedule *const x = &a->schedule, *const y = &b->schedule;
    return a->kernel == b->kernel && a->threads == b->threads && !a->workspace_size == !b->workspace_size &&
           a->problem.transposed == b->problem.transposed && x->cluster_m == y->cluster_m &&
           x->cluster_n == y->cluster_n && x->cluster_splits == y->cluster_splits &&
           x->workspace_splits == y->workspace_splits;
}

/* Returns the plan, if it is unlike all before it. */
static const cubemm_plan *new_choice(trial *self, const call *c) {
    cubemm_plan *const plan = &self->choices[self->choice_count];
    if (self->choice_count == MOST_CHOICES - 1) report_fatal("selection has more choices than there is room for");
    if (!expect(!backend.plan(plan, c->alpha, c->lhs, c->rhs, c->beta, c->out, &c->options), "%s",
                self->work.error.message))
        return NULL;
    for (int i = 0; i < self->choice_count; i++)
        if (is_same_choice(&self->choices[i], plan)) return NULL;
    return &self->choices[self->choice_count++];
}

static bool has_the_same_bits(const trial *self, window part) {
    const operand *const out = &self->work.data.out;
    const size_t size = cubemm_type_size(out->tensor.type);
    for (int64_t i = 0; i < part.batches * part.rows; i++)
        for (int64_t col = 0; col < self->work.test.n; col++) {
            const char *const at = operand_element(out, self->work.test.batch, 0, part.first + i + i / part.rows, col);
            if (memcmp(at, self->bits + (at - out->image), size) != 0) return false;
        }
    return true;
}

static void expect_same_rows(trial *self, const call *c, window part) {
    const operand *const out = &self->work.data.out;
    cubemm_plan plan;
    char description[256];
    memcpy(out->image, self->before, out->bytes);
    operand_upload(out);
    const cubemm_status status = backend.gemm(c->alpha, c->lhs, c->rhs, c->beta, c->out, &c->options);
    operand_download(out);
    if (!expect(status == CUBEMM_OK, "%s", self->work.error.message) || has_the_same_bits(self, part)) return;
    (void)backend.plan(&plan, c->alpha, c->lhs, c->rhs, c->beta, c->out, &c->options);
    cubemm_plan_describe(&plan, description, sizeof description);
    expect(false, "rows from %lld on, with activation %d, have other bits from %s than from %s", (long long)part.first,
           (int)c->options.activation, description, self->choices[0].kernel->name);
}

/* A call that is larger than the whole is only planned, and its choice is then forced on the whole. */
static void try_window(trial *self, int64_t rows, int64_t batches, uint64_t seed) {
    const int64_t m = self->work.test.m, spare = m - (rows + 1) * batches + 1;
    const window part = {spare > 0 ? (int64_t)(mix(seed, 0) % (uint64_t)(spare + 1)) : 0, rows, batches};
    const window whole = {0, m, 1};
    call c = call_for(self, part, seed % 2);
    if (spare < 0 && self->work.test.out.column_major) c.out.strides[2] = (rows + 1) * batches;
    const cubemm_plan *const plan = new_choice(self, &c);
    if (spare >= 0 && (plan || seed % (backend.is_host ? 4 : 16) == 0 || rows == 1)) expect_same_rows(self, &c, part);
    if (spare >= 0 || !plan) return;
    c = call_for(self, whole, true);
    c.options.kernel = plan->kernel;
    c.options.schedule = backend.is_host ? NULL : &plan->schedule;
    expect_same_rows(self, &c, whole);
}

/* Groups that all have the one rhs. */
static void try_groups(trial *self) {
    const int64_t m = self->work.test.m, batch[CUBEMMI_MAX_BATCH_RANK] = {3};
    const grouping form = {true, {1, m - 10, 9}, 0, false};
    routes lists = routes_lay_out(&form, batch, m);
    call c = self->work.call;
    const cubemm_tensor rhs = c.rhs;
    const int64_t shape[] = {batch[0], rhs.shape[0], rhs.shape[1]}, strides[] = {0, rhs.strides[0], rhs.strides[1]};
    routes_allocate(&lists, true);
    routes_fill(&lists);
    c.rhs = cubemm_strided(rhs.data, rhs.type, 3, shape, strides);
    c.rhs.scales = rhs.scales;
    c.options.groups = routes_argument(&lists);
    expect_same_rows(self, &c, (window){0, m, 1});
    routes_release(&lists);
}

/* Returns how many different choices there were. */
static int run_trial(const family *types, int variant) {
    static trial self;
    uint64_t seed = 0;
    start_trial(&self, types, variant);
    (void)new_choice(&self, &self.work.call);
    for (int64_t rows = 1; rows < MOST_ROWS; rows += 1 + rows / 16) try_window(&self, rows, 1, ++seed);
    for (int64_t batches = 2; batches < MOST_BATCHES; batches += batches / 2) try_window(&self, 5, batches, ++seed);
    try_groups(&self);
    end_trial(&self);
    return self.choice_count;
}

/* Integers need no trial: their sums are exact. */
void check_batch_invariance(void) {
    enum { VARIANTS = 7 };
    static const family families[] = {{.floats = CUBEMM_BF16},
                                      {.floats = CUBEMM_F16},
                                      {.floats = CUBEMM_F32},
                                      {.floats = CUBEMM_F32, .precision = CUBEMM_PRECISION_TF32},
                                      {.floats = CUBEMM_F64},
                                      {.floats = CUBEMM_F16, .coded_rhs = CUBEMM_Q4_0},
                                      {.floats = CUBEMM_BF16, .coded_rhs = CUBEMM_I8},
                                      {.floats = CUBEMM_F32, .coded_rhs = CUBEMM_Q4_K},
                                      {CUBEMM_F32, CUBEMM_NO_TYPE, CUBEMM_Q8_0, CUBEMM_PRECISION_INT8},
                                      {.floats = CUBEMM_BF16, .coded_lhs = CUBEMM_E4M3, .coded_rhs = CUBEMM_E4M3},
                                      {CUBEMM_F16, CUBEMM_Q8_0, CUBEMM_NO_TYPE, CUBEMM_PRECISION_INT8},
                                      {CUBEMM_F32, CUBEMM_I4, CUBEMM_Q4_0, CUBEMM_PRECISION_INT8}};
    const int count = (int)(sizeof families / sizeof *families);
    int choices = 0, trials = 0;
    for (int i = 0; i < count * VARIANTS; i++) {
        const int variant = i / count;
        if (variant && suite.level == LEVEL_SMALL && !suite.case_filter && variant != 1 + i % count % (VARIANTS - 1))
            continue;
        choices += run_trial(&families[i % count], variant);
        trials++;
    }
    expect(choices >= trials + trials / 4, "%d trials met only %d choices of kernel and schedule", trials, choices);
}

/* Expects the rows of the first case's dense out at the start of the second's. */
static void expect_same_start(const test_case *first, const test_case *second, const char *what) {
    job work;
    job_start(&work, first);
    char *const wanted = job_snapshot(&work);
    job_release(&work);
    job_start(&work, second);
    char *const found = job_snapshot(&work);
    job_release(&work);
    const size_t origin = work.data.out.origin, bytes = (size_t)(first->m * first->n) * sizeof(float);
    expect(memcmp(wanted + origin, found + origin, bytes) == 0, "%s changed the bits of %lld rows by %s", what,
           (long long)first->m, cubemm_type_name(first->rhs_type));
    free(wanted);
    free(found);
}

/* The same bits for any thread count, and for a row whatever M is if that is asked for. */
void check_decoding_repeats(void) {
    static const int64_t rows[] = {1, 6, 70};
    for (int i = 0; i < (backend.is_host ? 6 : 1); i++) {
        test_case test = plain_case(CUBEMM_F32, rows[i % 3], backend.is_host ? 2000 / (1 + i % 3 * 2) : 24,
                                    backend.is_host ? 1280 : 256);
        test.rhs_type = i % 2 ? CUBEMM_Q8_0 : CUBEMM_Q4_K;
        test.data = DATA_RANDOM;
        test.out.pitch = PITCH_DENSE;
        test.precision = i < 3 ? CUBEMM_PRECISION_FULL : CUBEMM_PRECISION_INT8;
        test.threads = 1;
        test_case other = test;
        other.threads = 5;
        expect_same_start(&test, &other, "the thread count");
        test.batch_invariant = other.batch_invariant = true;
        other.m += 33;
        expect_same_start(&test, &other, "M");
    }
}
