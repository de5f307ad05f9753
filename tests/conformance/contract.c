#include "contract.h"
#include "at_once.h"
#include "element.h"
#include "report.h"
#include "suite.h"
#include <stdlib.h>
#include <string.h>

#define COUNT(array) ((int)(sizeof(array) / sizeof *(array)))

static const cubemm_type float_types[] = {CUBEMM_F32, CUBEMM_BF16, CUBEMM_F64};

test_case plain_case(cubemm_type type, int64_t m, int64_t n, int64_t k) {
    test_case test = {.m = m, .n = n, .k = k, .rhs = {.column_major = true}, .seed = 1};
    test.lhs_type = test.rhs_type = type;
    test.out_type = test.bias_type = accumulator_type(type);
    return test;
}

int64_t by_level(int64_t small, int64_t full) {
    return suite.level == LEVEL_SMALL ? small : full;
}

void expect_same_bits(job *work, const char *bits, const char *what) {
    const cubemm_status status = job_call(work);
    operand_download(&work->data.out);
    expect(status == CUBEMM_OK && memcmp(bits, work->data.out.image, work->data.out.bytes) == 0,
           "%s: the bits changed with %s", cubemm_type_name(work->test.lhs_type), what);
}

static void expect_refusal(cubemm_status status, cubemm_status wanted, const cubemm_error *error, const char *words) {
    expect(status == wanted && strstr(error->message, words), "wanted %s about \"%s\", but got %s: %s",
           cubemm_status_name(wanted), words, cubemm_status_name(status), error->message);
}

void check_no_device(void) {
    float lhs = 1, rhs = 1, out = 7;
    cubemm_error error = {""};
    const cubemm_options options = {.error = &error};
    const cubemm_status status =
        backend.matmul(cubemm_row_major(&lhs, CUBEMM_F32, 1, 1), cubemm_row_major(&rhs, CUBEMM_F32, 1, 1),
                       cubemm_row_major(&out, CUBEMM_F32, 1, 1), &options);
    expect(status == CUBEMM_UNAVAILABLE && error.message[0] && out == 7, "a call gave %s: %s",
           cubemm_status_name(status), error.message);
}

static void kernel_table(void) {
    const int count = backend.kernel_count();
    expect(count > 0 && !backend.kernel(-1) && !backend.kernel(count), "an index out of range gave a kernel");
    for (int i = 0; i < count; i++)
        for (int j = 0; j < i; j++)
            expect(strcmp(backend.kernel(i)->name, backend.kernel(j)->name) != 0, "two kernels are named %s",
                   backend.kernel(i)->name);
}

static void null_options(void) {
    test_case test = plain_case(CUBEMM_F32, 9, 10, 11);
    job work;
    test.no_workspace = true;
    job_start(&work, &test);
    job_check(&work, backend.matmul(work.call.lhs, work.call.rhs, work.call.out, NULL));
    job_release(&work);
}

/* Spoils a good call in one of several ways, and returns words that the message must hold; NULL after the last. */
static const char *spoil(call *c, int way) {
    static cubemm_kernel foreign;
    switch (way) {
    case 0: c->rhs.shape[0]--; return "shapes do not match";
    case 1: c->lhs.shape[0] = c->out.shape[0] = -8; return "negative extent -8";
    case 2: c->lhs.strides[0] = INT64_MAX; return "overflows";
    case 3: c->lhs.data = NULL; return "lhs has NULL data";
    case 4: c->rhs.type = CUBEMM_I32; return "f32 by i32 into f32";
    case 5: c->out.strides[0] = 7; return "out overlaps itself";
    case 6: c->rhs.data = c->out.data; return "out overlaps rhs";
    case 7: c->options.bias = cubemm_transposed(c->out); return "out overlaps bias";
    case 8: c->options.workspace = NULL, c->options.workspace_size = 1; return "the workspace is NULL";
    case 9:
        foreign = *backend.kernel(0);
        c->options.kernel = &foreign;
        return "kernel";
    default: return NULL;
    }
}

static void bad_input(void) {
    const test_case test = plain_case(CUBEMM_F32, 8, 8, 8);
    job work;
    job_start(&work, &test);
    const call good = work.call;
    const char *words = NULL;
    for (int way = 0; (words = spoil(&work.call, way)); way++) {
        expect_refusal(job_call(&work), CUBEMM_INVALID_ARGUMENT, &work.error, words);
        work.call = good;
    }
    const cubemm_plan unplanned = CUBEMM_ZERO;
    expect_refusal(backend.run(&unplanned, good.lhs.data, good.rhs.data, good.out.data, &good.options),
                   CUBEMM_INVALID_ARGUMENT, &work.error, "plan");
    expect_refusal(backend.run(&work.plan, good.out.data, good.rhs.data, good.out.data, &good.options),
                   CUBEMM_INVALID_ARGUMENT, &work.error, "out overlaps lhs");
    expect_refusal(backend.plan(NULL, 1, good.lhs, good.rhs, 0, good.out, &good.options), CUBEMM_INVALID_ARGUMENT,
                   &work.error, "the plan is NULL");
    operand_download(&work.data.out);
    expect(operand_find_damage(&work.data.out, 0) == work.data.out.bytes, "a refused call wrote to out");
    job_check(&work, job_call(&work));
    job_release(&work);
}

/* The update of a blocked LU factorisation: three interleaved views of one matrix. */
static void disjoint_views(void) {
    enum { SIZE = 24, PANEL = 8, REST = SIZE - PANEL };
    const int64_t no_batch[CUBEMMI_MAX_BATCH_RANK] = {0}, strides[] = {SIZE, 1};
    const int64_t lhs[] = {REST, PANEL}, rhs[] = {PANEL, REST}, out[] = {REST, REST};
    const placement dense = {.pitch = PITCH_DENSE};
    operand matrix = operand_lay_out(CUBEMM_F64, no_batch, SIZE, SIZE, dense, 0);
    double wanted[SIZE][SIZE];
    operand_allocate(&matrix, true);
    for (int i = 0; i < SIZE * SIZE; i++) wanted[i / SIZE][i % SIZE] = (double)(mix(0, (uint64_t)i) % 9) + 1;
    memcpy(matrix.image, wanted, sizeof wanted);
    operand_upload(&matrix);
    for (int row = PANEL; row < SIZE; row++)
        for (int col = PANEL; col < SIZE; col++)
            for (int i = 0; i < PANEL; i++) wanted[row][col] -= wanted[row][i] * wanted[i][col];
    const double *const top = matrix.tensor.data, *const bottom = top + (ptrdiff_t)PANEL * SIZE;
    const cubemm_status status = backend.gemm(-1, cubemm_strided(bottom, CUBEMM_F64, 2, lhs, strides),
                                              cubemm_strided(top + PANEL, CUBEMM_F64, 2, rhs, strides), 1,
                                              cubemm_strided(bottom + PANEL, CUBEMM_F64, 2, out, strides), NULL);
    operand_download(&matrix);
    expect(status == CUBEMM_OK, "%s", cubemm_status_name(status));
    for (int i = 0; i < SIZE * SIZE; i++)
        if (!expect(((const double *)(void *)matrix.image)[i] == wanted[i / SIZE][i % SIZE], "element %d is wrong", i))
            break;
    operand_release(&matrix);
}

/* A small output and a long k invite a split, which must not be summed in the order of arrival. */
static void repeatable_bits(void) {
    for (int i = 0; i < 2 * COUNT(float_types); i++) {
        test_case test = plain_case(float_types[i / 2], 16, 16, by_level(2048, 65536));
        job work;
        test.data = DATA_RANDOM;
        test.no_workspace = i % 2;
        job_start(&work, &test);
        char *const bits = job_snapshot(&work);
        for (int run = 0; run < by_level(2, 50); run++) expect_same_bits(&work, bits, "another run");
        job_check(&work, CUBEMM_OK);
        free(bits);
        job_release(&work);
    }
}

/* A backward pass recomputes the activation from the saved aux, by a call with no k, and must get the same bits. */
static void expect_unfused_bits(test_case test, cubemm_activation activation) {
    job work;
    test.data = DATA_RANDOM;
    test.out_type = test.bias_type = test.lhs_type;
    test.bias_kind = BIAS_OWN;
    test.bias.broadcast = ROWS;
    test.epilogue = (epilogue){.activation = activation, .role = CUBEMM_AUX_SAVE};
    if (job_plan(&work, &test) != CUBEMM_OK && expect(test.kernel, "%s", work.error.message)) return;
    job_load(&work, true);
    char *const bits = job_snapshot(&work);
    call *const c = &work.call;
    memset(work.data.out.image, POISON, work.data.out.bytes);
    operand_upload(&work.data.out);
    c->lhs.shape[1] = c->rhs.shape[0] = 0;
    c->options.bias = c->options.aux;
    c->options.aux = (cubemm_tensor){0};
    c->options.aux_role = CUBEMM_AUX_NONE;
    c->options.kernel = NULL;
    expect_same_bits(&work, bits, work.plan.kernel->name);
    job_check(&work, CUBEMM_OK);
    free(bits);
    job_release(&work);
}

static void fused_equals_unfused(void) {
    static const cubemm_type types[] = {CUBEMM_F32, CUBEMM_F16, CUBEMM_BF16, CUBEMM_F64};
    for (int i = 0; i < COUNT(types) * (CUBEMM_ACTIVATION_CUSTOM - CUBEMM_ACTIVATION_RELU + 1); i++)
        expect_unfused_bits(plain_case(types[i % COUNT(types)], i % 5 ? 37 : 1, 40, 64),
                            (cubemm_activation)(CUBEMM_ACTIVATION_RELU + i / COUNT(types)));
    for (int i = 0; (backend.is_host || suite.level == LEVEL_FULL) && i < backend.kernel_count(); i++) {
        const cubemm_kernel *const kernel = backend.kernel(i);
        if (only_decodes(kernel) || is_integer_type(kernel->blueprint.lhs)) continue;
        test_case test = plain_case(kernel->blueprint.lhs, 37, 40, 64);
        test.kernel = kernel;
        test.precision = kernel->blueprint.precision;
        expect_unfused_bits(test, (cubemm_activation)(CUBEMM_ACTIVATION_GELU_TANH + i % 3));
    }
}

test_case grouped_case(cubemm_type type, int64_t size, bool routed) {
    test_case test = plain_case(type, 2 * size, size / 2, size / 2);
    test.batch[0] = 4;
    test.groups = (grouping){true, {0, size + 1, size / 2, 3}, routed ? size : 0, routed};
    test.beta = 1;
    return test;
}

/* A plan must not remember the counts. */
static void counts_change(void) {
    for (int i = 0; i < 4; i++) {
        test_case test = grouped_case(i / 2 ? CUBEMM_F32 : CUBEMM_BF16, by_level(64, 512), i % 2);
        job work;
        test.planned = true;
        job_start(&work, &test);
        for (int run = 0; run < by_level(2, 5); run++) {
            job_check(&work, job_call(&work));
            routes_regroup(&work.data.routes);
            job_fill(&work);
        }
        job_release(&work);
    }
}

/* Plans for aligned data and all the workspace it wants, and then runs with less of each. */
static void plan_meets_worse_data(void) {
    for (int way = 0; way < 9; way++) {
        test_case test = plain_case(CUBEMM_BF16, 40, 48, by_level(1024, 16384));
        placement *const shifted[] = {&test.lhs, &test.rhs, &test.out, &test.bias};
        job work;
        test.planned = true;
        test.bias_kind = BIAS_OWN;
        test.bias.broadcast = ROWS;
        if (way >= 4 && way < 7) test.rhs.pitch = PITCH_ODD; /* which makes workspace worth having */
        if (way >= 7) test.epilogue.role = way == 7 ? CUBEMM_AUX_SAVE : CUBEMM_AUX_GATE;
        expect(job_plan(&work, &test) == CUBEMM_OK, "%s", work.error.message);
        const cubemm_plan hopeful = work.plan;
        if (way < 4) shifted[way]->shift = 1;
        test.epilogue.aux.shift = way >= 7;
        job_start(&work, &test);
        work.plan = hopeful;
        if (way == 4) work.call.options.workspace_size = 0;
        if (way == 5) work.call.options.workspace_size /= 2;
        if (way == 6 && work.call.options.workspace) {
            work.call.options.workspace = work.workspace.memory + 1;
            work.call.options.workspace_size--;
        }
        expect(job_check(&work, job_call(&work)), "in variant %d", way);
        job_release(&work);
    }
}

/* One call writes lhs, the next reads it, and a third overwrites it, with nothing but their order between them. */
static void dependent_calls(void) {
    const int64_t size = by_level(64, 1024);
    test_case test = plain_case(CUBEMM_BF16, by_level(64, backend.is_host ? 64 : 2048), size, size);
    job work;
    job_start(&work, &test);
    operand source = operand_lay_out(CUBEMM_BF16, test.batch, test.m, size, test.lhs, 0);
    operand identity = operand_lay_out(CUBEMM_BF16, test.batch, size, size, (placement){.pitch = PITCH_DENSE}, 0);
    operand_allocate(&source, true);
    operand_allocate(&identity, true);
    memcpy(source.image, work.data.lhs.image, source.bytes);
    for (int64_t i = 0; i < size * size; i++) store_element(CUBEMM_BF16, identity.image + 2 * i, i / size == i % size);
    operand_upload(&source);
    operand_upload(&identity);
    for (int round = 0; round < by_level(1, 5); round++) {
        const cubemm_options *const options = &work.call.options;
        cubemm_status status = backend.gemm(-3, source.tensor, identity.tensor, 0, work.call.lhs, options);
        if (!status) status = backend.gemm(1, source.tensor, identity.tensor, 0, work.call.lhs, options);
        if (!status) status = job_call(&work);
        if (!status) status = backend.gemm(5, source.tensor, identity.tensor, 0, work.call.lhs, options);
        job_check(&work, status);
        operand_upload(&work.data.out);
    }
    operand_release(&source);
    operand_release(&identity);
    job_release(&work);
}

typedef struct caller {
    job work;
    cubemm_status status;
} caller;

static void call_repeatedly(void *callers, int index) {
    caller *const self = (caller *)callers + index;
    for (int i = 0; i < by_level(2, 20) && self->status == CUBEMM_OK; i++) self->status = job_call(&self->work);
}

static void many_callers(void) {
    enum { CALLERS = 4 };
    caller *const callers = allocate_zeros(CALLERS, sizeof *callers);
    for (int i = 0; i < CALLERS; i++) {
        const int64_t size = backend.is_host ? 256 : by_level(40, 256);
        test_case test = plain_case(float_types[i % COUNT(float_types)], size + i, size, size);
        test.planned = i % 2;
        job_start(&callers[i].work, &test);
    }
    run_at_once(NULL, call_repeatedly, callers, CALLERS);
    for (int i = 0; i < CALLERS; i++) {
        job_check(&callers[i].work, callers[i].status);
        job_release(&callers[i].work);
    }
    free(callers);
}

const scenario contract_scenarios[] = {{"kernel-table", kernel_table},
                                       {"strategies", check_strategies},
                                       {"blueprints", check_blueprints},
                                       {"blas", check_blas},
                                       {"complex-products", check_complex_products},
                                       {"complex-arguments", check_complex_arguments},
                                       {"triangles", check_triangles},
                                       {"null-options", null_options},
                                       {"bad-input", bad_input},
                                       {"overlap", check_overlap},
                                       {"nothing-is-ignored", check_nothing_is_ignored},
                                       {"foreign-constants", check_foreign_constants},
                                       {"hostile-descriptors", check_hostile_descriptors},
                                       {"crossings", check_crossings},
                                       {"disjoint-views", disjoint_views},
                                       {"repeatable-bits", repeatable_bits},
                                       {"batch-invariance", check_batch_invariance},
                                       {"fused-equals-unfused", fused_equals_unfused},
                                       {"counts-change", counts_change},
                                       {"plan-meets-worse-data", plan_meets_worse_data},
                                       {"dependent-calls", dependent_calls},
                                       {"many-callers", many_callers},
                                       {"decoding-repeats", check_decoding_repeats},
                                       {NULL, NULL}};
