/* Tuning leaves the caller's outputs alone, and its plan, saved or not, gives the right result. */
#include "contract.h"
#include "report.h"
#include <math.h>
#include <stdlib.h>

enum { WORKSPACE_BYTES = 1 << 20 };

typedef enum tuning_kind {
    READS_OUT,
    SAVES_AUX,
    GATES_BY_OUT,
    WRITES_BACKWARDS,
    WRITES_BY_POINTERS,
    HAS_GROUPS,
    HAS_COLD_WEIGHTS,
    TUNING_KINDS
} tuning_kind;

static test_case case_of(tuning_kind kind) {
    const int64_t size = by_level(32, 512);
    test_case test = kind == HAS_GROUPS         ? grouped_case(CUBEMM_BF16, size, true)
                     : kind == HAS_COLD_WEIGHTS ? plain_case(CUBEMM_BF16, 1, by_level(512, 4096), by_level(512, 4096))
                                                : plain_case(CUBEMM_BF16, size, size + 8, 4 * size);
    test.planned = true;
    test.beta = 2;
    if (kind == READS_OUT) test.bias_kind = BIAS_IS_OUT;
    if (kind == SAVES_AUX) test.epilogue = (epilogue){.activation = CUBEMM_ACTIVATION_RELU, .role = CUBEMM_AUX_SAVE};
    if (kind == GATES_BY_OUT) test.epilogue = (epilogue){.role = CUBEMM_AUX_GATE, .aux_is_out = true};
    if (kind == WRITES_BACKWARDS) test.out = (placement){.reversed = ROWS | BATCH_0, .shift = 1};
    if (kind == WRITES_BY_POINTERS) test.out = (placement){.pointers = true};
    if (kind == WRITES_BACKWARDS || kind == WRITES_BY_POINTERS) test.batch[0] = 3;
    return test;
}

static cubemm_status tune(job *work, cubemm_plan *plan, double seconds) {
    return backend.tune(plan, work->call.lhs.data, work->call.rhs.data, seconds, &work->call.options);
}

static void expect_unchanged(const operand *memory, const char *name, tuning_kind kind) {
    if (!memory->memory) return;
    char *const before = memcpy(allocate_zeros(memory->bytes, 1), memory->image, memory->bytes);
    operand_download(memory);
    expect(memcmp(before, memory->image, memory->bytes) == 0, "kind %d: tuning wrote to %s", (int)kind, name);
    free(before);
}

static void check_kind(tuning_kind kind) {
    const test_case test = case_of(kind);
    job work;
    call *const c = &work.call;
    if (!expect(job_plan(&work, &test) == CUBEMM_OK, "%s", work.error.message)) return;
    work.plan.workspace_size += WORKSPACE_BYTES;
    job_load(&work, true);
    expect(tune(&work, &work.plan, 1e-3 * (double)by_level(15, 100)) == CUBEMM_OK && work.plan.tuning[0], "kind %d: %s",
           (int)kind, work.error.message);
    expect_unchanged(&work.data.out, "out", kind);
    expect_unchanged(&work.data.aux, "aux", kind);
    const cubemm_plan tuned = work.plan;
    c->options.tuning = tuned.tuning;
    expect(backend.plan(&work.plan, c->alpha, c->lhs, c->rhs, c->beta, c->out, &c->options) == CUBEMM_OK &&
               work.plan.kernel == tuned.kernel && strcmp(work.plan.tuning, tuned.tuning) == 0,
           "kind %d: %s came back as \"%s\"", (int)kind, tuned.tuning, work.plan.tuning);
    work.plan = tuned;
    job_check(&work, job_call(&work));
    job_release(&work);
}

static void expect_refusal(job *work, cubemm_plan *plan, double seconds, const char *words) {
    expect(tune(work, plan, seconds) == CUBEMM_INVALID_ARGUMENT && strstr(work->error.message, words) &&
               !(plan && plan->tuning[0]),
           "wanted a refusal about \"%s\", but got \"%s\"", words, work->error.message);
}

static void check_refusals(void) {
    test_case test = plain_case(CUBEMM_BF16, 8, 8, 8);
    cubemm_plan other = CUBEMM_ZERO;
    job work;
    call *const c = &work.call;
    job_start(&work, &test);
    expect_refusal(&work, NULL, 1, "the plan is NULL");
    expect_refusal(&work, &other, 1, "the plan failed");
    expect_refusal(&work, &work.plan, 0, "seconds");
    expect_refusal(&work, &work.plan, -1, "seconds");
    expect_refusal(&work, &work.plan, NAN, "seconds");
    c->options.kernel = work.plan.kernel;
    expect(backend.plan(&other, 1, c->lhs, c->rhs, 0, c->out, &c->options) == CUBEMM_OK, "%s", work.error.message);
    expect_refusal(&work, &other, 1, "forced");
    c->options.tuning = "cubemm1";
    expect(job_call(&work) == CUBEMM_INVALID_ARGUMENT && strstr(work.error.message, "options.tuning"),
           "a saved choice went with a forced kernel");
    c->options.kernel = NULL;
    c->lhs.data = NULL;
    expect_refusal(&work, &work.plan, 1, "lhs has NULL data");
    expect(backend.plan(&other, 0, c->lhs, c->rhs, 0, c->out, &c->options) == CUBEMM_OK &&
               tune(&work, &other, 1) == CUBEMM_OK && !other.tuning[0],
           "with nothing to multiply: %s", work.error.message);
    job_release(&work);
}

void check_tuning(void) {
    for (tuning_kind kind = READS_OUT; kind < TUNING_KINDS; kind++) check_kind(kind);
    check_refusals();
}
