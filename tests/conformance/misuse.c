/* Mistakes that would give a wrong result if they went unseen. Each is refused by name, and out is left as it was. */
#include "contract.h"
#include "element.h"
#include "report.h"

#define COUNT(array) ((int)(sizeof(array) / sizeof *(array)))

/* Makes the job's call as it stands, and then puts the good one back. */
static void expect_refused(job *work, const call *good, const char *words) {
    const cubemm_status status = job_call(work);
    expect(status == CUBEMM_INVALID_ARGUMENT && strstr(work->error.message, words),
           "wanted \"%s\" of a %s, but got %s: %s", words, work->test.planned ? "run" : "call",
           cubemm_status_name(status), work->error.message);
    work->call = *good;
}

/* Nothing has been written so far, and the good call is still good. */
static void finish(job *work) {
    operand_download(&work->data.out);
    expect(operand_find_damage(&work->data.out, 0) == work->data.out.bytes, "a refused call wrote to out");
    job_check(work, job_call(work));
    job_release(work);
}

/* The workspace ends with the first byte of something else. */
static void expect_workspace_refused(job *work, const void *data, const char *words) {
    const call good = work->call;
    work->call.options.workspace = (void *)((uintptr_t)data - 3);
    work->call.options.workspace_size = 4;
    expect_refused(work, &good, words);
}

static void workspace_on_each_operand(bool planned) {
    test_case test = grouped_case(CUBEMM_BF16, 8, true);
    job work;
    test.planned = planned;
    test.beta = 0;
    test.bias_kind = BIAS_OWN;
    test.epilogue.role = planned ? CUBEMM_AUX_SAVE : CUBEMM_AUX_GATE;
    job_start(&work, &test);
    const call c = work.call;
    expect_workspace_refused(&work, c.out.data, "out overlaps the workspace");
    expect_workspace_refused(&work, c.lhs.data, "the workspace overlaps lhs");
    expect_workspace_refused(&work, c.rhs.data, "the workspace overlaps rhs");
    expect_workspace_refused(&work, c.options.bias.data, "the workspace overlaps bias");
    expect_workspace_refused(&work, c.options.aux.data,
                             planned ? "aux overlaps the workspace" : "the workspace overlaps aux");
    expect_workspace_refused(&work, c.options.groups.counts, "the workspace overlaps groups.counts");
    expect_workspace_refused(&work, c.options.groups.gather, "the workspace overlaps groups.gather");
    expect_workspace_refused(&work, c.options.groups.scatter, "the workspace overlaps groups.scatter");
    finish(&work);
}

/* A small product of f32 takes a path of its own on the CPU. The padding between its rows is free. */
static void workspace_in_a_plain_call(bool planned) {
    test_case test = plain_case(CUBEMM_F32, 8, 8, 8);
    job work;
    test.planned = planned;
    job_start(&work, &test);
    const call good = work.call;
    expect_workspace_refused(&work, good.out.data, "out overlaps the workspace");
    expect_workspace_refused(&work, good.lhs.data, "the workspace overlaps lhs");
    expect_workspace_refused(&work, good.rhs.data, "the workspace overlaps rhs");
    work.call.options.workspace = (float *)good.lhs.data + test.k;
    work.call.options.workspace_size = (size_t)(good.lhs.strides[0] - test.k) * sizeof(float);
    expect(job_call(&work) == CUBEMM_OK, "%s", work.error.message);
    work.call = good;
    job_check(&work, CUBEMM_OK);
    job_release(&work);
}

static void arrays_of_pointers(bool planned, bool of_out) {
    test_case test = plain_case(CUBEMM_F32, 2, 3, 4);
    job work;
    test.batch[0] = 5;
    test.planned = planned;
    test.lhs.pointers = true;
    test.out.pointers = of_out;
    job_start(&work, &test);
    const call good = work.call;
    void **const last = (void **)good.lhs.data + test.batch[0] - 1;
    expect_workspace_refused(&work, last, "the workspace overlaps lhs's array of pointers");
    if (of_out) expect_workspace_refused(&work, good.out.data, "out's array of pointers overlaps the workspace");
    work.call.out.data = (void *)last;
    expect_refused(&work, &good, "overlaps lhs's array of pointers");
    finish(&work);
}

void check_overlap(void) {
    for (int planned = 0; planned < 2; planned++) {
        workspace_on_each_operand(planned);
        arrays_of_pointers(planned, false);
        arrays_of_pointers(planned, true);
        workspace_in_a_plain_call(planned);
    }
}

/* llm.c's way to say that there is none. A plan takes it for data to come, so its run must bring some. */
static void bias_without_data(void) {
    for (int i = 0; i < 2; i++) {
        test_case test = plain_case(i ? CUBEMM_BF16 : CUBEMM_F32, 8, 9, 10);
        job work;
        job_start(&work, &test);
        call *const c = &work.call;
        c->options.bias = cubemm_row_major(NULL, test.lhs_type, 1, test.n);
        job_check(&work, job_call(&work));
        work.test.planned = true; /* by a plan that has no bias */
        job_check(&work, job_call(&work));
        expect(!backend.plan(&work.plan, 1, c->lhs, c->rhs, 0, c->out, &c->options), "%s", work.error.message);
        expect_refused(&work, c, "bias has NULL data");
        job_release(&work);
    }
}

/* The job's inputs get a scale each, of 2 and of 1/4, which only the options point to. */
static void scales_in_the_options(void) {
    const int64_t no_batch[CUBEMMI_MAX_BATCH_RANK] = {0};
    test_case test = plain_case(CUBEMM_I8, 8, 9, 16);
    operand scales = operand_lay_out(CUBEMM_F32, no_batch, 1, 2, (placement){0}, 0);
    job work;
    test.data = DATA_CONSTANT;
    test.lhs_value = 3;
    test.rhs_value = -5;
    job_start(&work, &test);
    operand_allocate(&scales, true);
    store_element(CUBEMM_F32, scales.image, 2);
    store_element(CUBEMM_F32, scales.image + sizeof(float), 0.25);
    operand_upload(&scales);
    call *const c = &work.call;
    c->lhs = cubemm_scaled(c->lhs, NULL, CUBEMM_F32, 0, 0);
    c->rhs = cubemm_scaled(c->rhs, NULL, CUBEMM_F32, 0, 0);
    c->out.type = CUBEMM_F32;
    c->options.lhs_scales = scales.memory;
    c->options.rhs_scales = scales.memory + sizeof(float);
    expect_workspace_refused(&work, c->options.lhs_scales, "the workspace overlaps lhs_scales");
    const call good = *c;
    c->rhs.scales.data = scales.memory;
    expect_refused(&work, &good, "options.rhs_scales points elsewhere than rhs.scales.data");
    expect(job_call(&work) == CUBEMM_OK, "%s", work.error.message);
    operand_download(&work.data.out);
    const double found = load_element(CUBEMM_F32, operand_element(&work.data.out, no_batch, 0, 7, 8));
    expect(found == 2 * 3 * 0.25 * -5 * 16, "the scaled product is %g", found);
    operand_release(&scales);
    job_release(&work);
}

/* Small products of f32 take a path of their own on the CPU. */
static void data_that_has_no_place(cubemm_type type, bool planned) {
    test_case test = plain_case(type, 8, 9, 10);
    job work;
    test.planned = planned;
    job_start(&work, &test);
    const call good = work.call;
    cubemm_options *const options = &work.call.options;
    options->bias.data = good.lhs.data;
    expect_refused(&work, &good, planned ? "made without bias" : "bias has data but no type");
    options->bias = cubemm_row_major(good.lhs.data, CUBEMM_F32, 1, test.n);
    if (planned) expect_refused(&work, &good, "made without bias");
    work.call = good;
    options->aux.data = good.lhs.data;
    expect_refused(&work, &good, planned ? "made without aux" : "aux has data but no type");
    options->lhs_scales = good.lhs.data;
    expect_refused(&work, &good, "options.lhs_scales is given, but lhs has no scales");
    options->rhs_scales = good.lhs.data;
    expect_refused(&work, &good, "options.rhs_scales is given, but rhs has no scales");
    options->groups.gather = good.lhs.data;
    expect_refused(&work, &good, planned ? "without groups.gather" : "but no counts");
    options->groups.scatter = good.lhs.data;
    expect_refused(&work, &good, planned ? "without groups.scatter" : "but no counts");
    finish(&work);
}

/* Changes one thing that a plan settles, and returns its name; NULL after the last. */
static const char *unsettle(cubemm_options *options, const cubemm_plan *plan, int way) {
    static const cubemm_schedule schedule;
    switch (way) {
    case 0: options->activation = CUBEMM_ACTIVATION_SILU; return "options.activation is";
    case 1: options->aux_role = CUBEMM_AUX_DERIVATIVE; return "options.aux_role is";
    case 2: options->precision = CUBEMM_PRECISION_TF32; return "options.precision is";
    case 3: options->batch_invariant = true; return "options.batch_invariant is";
    case 4: options->kernel = backend.kernel(plan->kernel == backend.kernel(0)); return "options.kernel is";
    case 5: options->blueprint = &backend.kernel(0)->blueprint; return "options.blueprint is";
    case 6: options->strategy = "simple_unit"; return "options.strategy is";
    case 7: options->schedule = &schedule; return "options.schedule is";
    default: break;
    }
    if (!options->activation) return NULL;
    switch (way) {
    case 8: options->activation_parameter = 0.5; return "options.activation_parameter is";
    case 9: options->bias.type = CUBEMM_F16; return "options.bias is";
    case 10: options->bias = cubemm_transposed(options->bias); return "options.bias is";
    case 11: options->bias.shape[1]--; return "options.bias is";
    case 12: options->aux.strides[0]--; return "options.aux is";
    case 13: options->aux.pointee_alignment = 16; return "options.aux is";
    default: return NULL;
    }
}

static void options_that_the_plan_settled(bool fused) {
    test_case test = plain_case(CUBEMM_F32, 8, 8, 8);
    job work;
    test.planned = true;
    test.bias_kind = fused ? BIAS_OWN : BIAS_NONE;
    test.bias.broadcast = ROWS;
    if (fused) test.epilogue = (epilogue){.activation = CUBEMM_ACTIVATION_LEAKY_RELU, .role = CUBEMM_AUX_GATE};
    job_start(&work, &test);
    const call good = work.call;
    const char *words = NULL;
    for (int way = 0; (words = unsettle(&work.call.options, &work.plan, way)); way++)
        expect_refused(&work, &good, words);
    /* A run needs only the data. */
    work.call.options = (cubemm_options){.error = &work.error, .strategy = "auto", .kernel = work.plan.kernel};
    work.call.options.bias.data = good.options.bias.data;
    work.call.options.aux.data = good.options.aux.data;
    finish(&work);
}

static void run_and_count(void *most, cubemm_task *task, void *argument, int count) {
    if (count > *(int *)most) *(int *)most = count;
    for (int i = 0; i < count; i++) task(argument, i);
}

/* A run keeps to fewer threads than were planned, and a plan says that a GPU's tuning is of no use to it. */
static void options_of_the_cpu(void) {
    const test_case test = plain_case(CUBEMM_F32, 130, 140, 300);
    job work;
    job_start(&work, &test);
    call *const c = &work.call;
    c->options.workers = 4;
    c->options.tuning = "a GPU's";
    expect(!backend.plan(&work.plan, 1, c->lhs, c->rhs, 0, c->out, &c->options) && work.plan.threads == 4 &&
               work.plan.advice && strstr(work.plan.advice, "options.tuning"),
           "the plan has %d threads, or no advice", work.plan.threads);
    work.test.planned = true;
    for (int limit = 2; limit <= 3; limit++) {
        int most = 0;
        c->options.parallel_for = run_and_count;
        c->options.parallel_context = &most;
        c->options.threads = limit == 2 ? limit : 0;
        c->options.workers = 3;
        job_check(&work, job_call(&work));
        expect(most == limit, "a run that was allowed %d threads took %d", limit, most);
    }
    job_release(&work);
}

void check_nothing_is_ignored(void) {
    if (backend.is_host) options_of_the_cpu();
    bias_without_data();
    scales_in_the_options();
    for (int i = 0; i < 4; i++) data_that_has_no_place(i / 2 ? CUBEMM_BF16 : CUBEMM_F32, i % 2);
    options_that_the_plan_settled(false);
    options_that_the_plan_settled(true);
}

typedef struct constants {
    int first, last;
} constants;

/* With room for their growth: cudaDataType, hipDataType and ggml_type; hipblasDatatype_t and rocblas_datatype; and
 * HIP's own fp8. */
static const constants foreign_types[] = {{0, 63}, {150, 255}, {1000, 1015}};

static void expect_types_refused(job *work, int number) {
    const call good = work->call;
    const cubemm_type foreign = (cubemm_type)number;
    call *const c = &work->call;
    cubemm_type *const places[] = {&c->lhs.type, &c->rhs.type, &c->out.type, &c->options.bias.type};
    for (int i = 0; i < COUNT(places); i++) {
        *places[i] = foreign;
        expect_refused(work, &good, "use cubemm's own constants, such as CUBEMM_F32");
    }
    c->rhs.type = CUBEMM_I8;
    c->rhs = cubemm_scaled(c->rhs, c->lhs.data, foreign, 0, 0);
    expect_refused(work, &good, "not CUBEMM_F32, _F16");
    expect(!cubemm_type_size(foreign) && !cubemm_storage_size(foreign, 256), "type %d has a size", number);
    expect(backend.is_host || backend.gemm_ex(0, 0, 2, 2, 2, 1, c->lhs.data, foreign, 2, c->rhs.data, foreign, 2, 0,
                                              c->out.data, foreign, 2, NULL) == CUBEMM_INVALID_ARGUMENT,
           "a call in cuBLAS's shape took type %d", number);
}

/* Compute types and math modes lie below 128, and cuBLASLt's and hipBLASLt's epilogues below 2048 or from 65536 on. */
static void expect_options_refused(job *work, int number) {
    const call good = work->call;
    cubemm_options *const options = &work->call.options;
    options->precision = (cubemm_precision)number;
    expect_refused(work, &good, "such as CUBEMM_PRECISION_TF32");
    options->activation = (cubemm_activation)number;
    expect_refused(work, &good, "such as CUBEMM_ACTIVATION_RELU");
    options->aux = options->bias;
    options->aux_role = (cubemm_aux_role)number;
    expect_refused(work, &good, "such as CUBEMM_AUX_SAVE");
}

void check_foreign_constants(void) {
    test_case test = plain_case(CUBEMM_F32, 8, 8, 8);
    job work;
    test.bias_kind = BIAS_OWN;
    job_start(&work, &test);
    for (int i = 0; i < COUNT(foreign_types); i++)
        for (int number = foreign_types[i].first; number <= foreign_types[i].last; number++)
            expect_types_refused(&work, number);
    for (int number = 1; number < 2048; number++) expect_options_refused(&work, number);
    expect_options_refused(&work, 65536);
    finish(&work);
}
