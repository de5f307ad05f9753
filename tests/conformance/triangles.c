/* A triangle of any product has the values of the whole product, and leaves every other byte as it was. */
#include "contract.h"
#include "report.h"
#include "shape.h"
#include <stdlib.h>

/* What a call may write, before any call and after one for all of out. */
typedef struct written {
    const operand *memory;
    char *wanted, *whole;
} written;

static char *copy_of(const operand *memory) {
    operand_download(memory);
    return memcpy(allocate_zeros(memory->bytes, 1), memory->image, memory->bytes);
}

/* Kernels may differ in the sign of a zero. */
static bool take_triangle(const written *self, const test_case *test, bool is_upper) {
    const cubemm_type type = self->memory->tensor.type;
    for (int64_t i = 0; i < batch_count(test->batch) * test->m * test->n; i++) {
        const int64_t row = i / test->n % test->m, col = i % test->n;
        const char *const got = operand_element(self->memory, test->batch, i / test->n / test->m, row, col);
        const char *const whole = self->whole + (got - self->memory->image);
        if (is_upper ? col < row : col > row) continue;
        if (!expect(!memcmp(got, whole, cubemm_type_size(type)) ||
                        (!load_element(type, got) && !load_element(type, whole)),
                    "[%d][%d] is %g, not %g", (int)row, (int)col, load_element(type, got), load_element(type, whole)))
            return false;
        memcpy(self->wanted + (got - self->memory->image), got, cubemm_type_size(type));
    }
    return expect(!memcmp(self->wanted, self->memory->image, self->memory->bytes), "it wrote outside the triangle");
}

/* The case's sums must be exact. Returns false if its kernel refused it. */
static bool check_case(const test_case *test, bool is_upper) {
    static job work;
    const call *const c = &work.call;
    const cubemm_triangle triangle = is_upper != test->transposed ? CUBEMM_TRIANGLE_UPPER : CUBEMM_TRIANGLE_LOWER;
    cubemm_plan plan = CUBEMM_ZERO;
    char description[256];
    cubemm_status status = job_plan(&work, test);
    work.call.options.triangle = triangle;
    if (status == CUBEMM_OK) status = backend.plan(&plan, c->alpha, c->lhs, c->rhs, c->beta, c->out, &c->options);
    if (test->kernel && (status == CUBEMM_INVALID_CONFIG || status == CUBEMM_UNAVAILABLE)) return false;
    if (!expect(status == CUBEMM_OK, "%s", work.error.message)) return true;
    work.call.options.triangle = CUBEMM_TRIANGLE_NONE;
    if (work.plan.workspace_size < plan.workspace_size) work.plan.workspace_size = plan.workspace_size;
    job_load(&work, true);
    written all[2] = {{&work.data.out, NULL, NULL}, {&work.data.aux, NULL, NULL}};
    const int count = work.test.epilogue.role == CUBEMM_AUX_SAVE ? 2 : 1;
    for (int i = 0; i < count; i++) all[i].wanted = copy_of(all[i].memory);
    bool good = expect(job_call(&work) == CUBEMM_OK, "%s", work.error.message);
    for (int i = 0; i < count; i++) all[i].whole = copy_of(all[i].memory);
    job_fill(&work);
    work.call.options.triangle = triangle;
    work.plan = plan;
    good = good && expect(job_call(&work) == CUBEMM_OK, "%s", work.error.message);
    for (int i = 0; i < count; i++) {
        operand_download(all[i].memory);
        good = good && take_triangle(&all[i], test, is_upper);
        free(all[i].wanted);
        free(all[i].whole);
    }
    cubemm_plan_describe(&plan, description, sizeof description);
    expect(good, "in case %d, the %s triangle of %s", (int)test->seed, is_upper ? "upper" : "lower", description);
    job_release(&work);
    return true;
}

static void draw_epilogue(test_case *test, uint64_t *state) {
    test->beta = (double)draw_below(state, 2);
    test->bias_kind = (bias_kind)draw_below(state, test->out.pointers ? 2 : 3);
    test->bias.broadcast = (uint32_t)draw_below(state, 8);
    if (test->bias_kind == BIAS_IS_OUT) test->bias_type = test->out_type;
    if (!draw_below(state, 4))
        test->epilogue = (epilogue){.activation = CUBEMM_ACTIVATION_RELU, .role = CUBEMM_AUX_SAVE};
    test->planned = draw_below(state, 2);
    test->transposed = !draw_below(state, 4);
}

static void decode_rhs(test_case *test, cubemm_type lhs, cubemm_type rhs, int64_t k) {
    set_lhs(test, (coding){.type = lhs});
    set_rhs(test, (coding){.type = rhs});
    test->out_type = test->bias_type = CUBEMM_F32;
    test->k = k;
}

static void check_automatic(int index, double longest, int64_t most_products) {
    static const cubemm_type types[] = {CUBEMM_F32, CUBEMM_F64, CUBEMM_BF16, CUBEMM_F32,
                                        CUBEMM_I8,  CUBEMM_F64, CUBEMM_I64};
    uint64_t state = (uint64_t)index << 20;
    test_case test = plain_case(types[index % 7], 0, 0, 0);
    do {
        test.m = draw_side(&state, longest);
        test.n = draw_below(&state, 2) ? test.m : draw_side(&state, longest);
        test.k = index % 29 == 1 ? 17000 : draw_side(&state, longest) - (index % 13 == 0);
        test.batch[0] = draw_below(&state, 4) ? 0 : 3;
    } while (test.m * test.n * (test.k + 8) * (test.batch[0] + 1) > most_products);
    test.seed = (uint64_t)index;
    test.lhs = draw_placement(&state, test.batch[0]);
    test.rhs = draw_placement(&state, test.batch[0]);
    test.out = draw_placement(&state, test.batch[0]);
    if (!test.rhs.pointers && index % 2) test.rhs.broadcast = BATCHES;
    if (index % 11 == 3) decode_rhs(&test, CUBEMM_F32, CUBEMM_Q8_0, 64);
    if (index % 4 == 0 && test.lhs_type == CUBEMM_BF16) test.out_type = CUBEMM_BF16;
    test.threads = (int)draw_below(&state, 5);
    draw_epilogue(&test, &state);
    check_case(&test, draw_below(&state, 2));
}

/* With blocks inside the triangle, outside it, and across its edge. */
static bool check_kernel(const cubemm_kernel *kernel, int turn) {
    const cubemm_blueprint *const blueprint = &kernel->blueprint;
    uint64_t state = (uint64_t)turn << 20;
    test_case test = plain_case(blueprint->lhs ? blueprint->lhs : CUBEMM_F32, RAGGED_EVEN, RAGGED_EVEN, PART_EVEN);
    test.rhs_type = blueprint->rhs ? blueprint->rhs : CUBEMM_F32;
    test.kernel = kernel;
    test.precision = blueprint->precision;
    test.seed = (uint64_t)turn;
    if (backend.is_host)
        test.m = 61 + turn % 50, test.n = 75 + turn % 70, test.k = turn % 5 ? 32 : 1100;
    else
        resolve_shape(&test, blueprint, LEVEL_SMALL, 1, turn);
    if (only_decodes(kernel) && backend.is_host)
        decode_rhs(&test, CUBEMM_F16, blueprint->rhs ? blueprint->rhs : CUBEMM_Q8_0, 64);
    if (blueprint->precision == CUBEMM_PRECISION_INT8) test.data = DATA_BYTES;
    draw_epilogue(&test, &state);
    test.transposed = false;
    if (check_case(&test, turn % 2)) return true;
    test.rhs.column_major = false;
    return test.rhs_type != CUBEMM_Q8_0 && check_case(&test, turn % 2);
}

static cubemm_size block_of(const cubemm_blueprint *blueprint) {
    const cubemm_tiling *const t = &blueprint->tiling;
    return (cubemm_size){t->tile.m * t->partition.m * t->stage.m, t->tile.n * t->partition.n * t->stage.n,
                         t->tile.k * t->partition.k * t->stage.k};
}

/* A GPU numbers only the blocks that it needs, so these have several rows and columns of them, under each schedule. */
static void check_schedule(const cubemm_kernel *kernel, int turn) {
    static const cubemm_schedule schedules[] = {
        {.band = 2}, {.cluster_m = 2}, {.cluster_n = 2, .band = 1}, {.cluster_splits = 2}, {.workspace_splits = 2}};
    static const int blocks[][2] = {{5, 5}, {3, 6}, {7, 2}};
    const cubemm_blueprint *const blueprint = &kernel->blueprint;
    const cubemm_size block = block_of(blueprint);
    test_case test =
        plain_case(blueprint->lhs, blocks[turn % 3][blueprint->swapped] * (blueprint->swapped ? block.n : block.m) - 8,
                   blocks[turn % 3][!blueprint->swapped] * (blueprint->swapped ? block.m : block.n) - 8,
                   turn % 5 < 3 ? 16 : 2 * block.k);
    test.kernel = kernel;
    test.schedule = schedules[turn % 5];
    test.beta = 1; /* which shows a block that is written twice */
    test.seed = (uint64_t)turn;
    check_case(&test, turn % 2);
}

static void check_schedules(void) {
    int turn = 0;
    for (int i = 0; i < backend.kernel_count(); i++) {
        const cubemm_kernel *const kernel = backend.kernel(i);
        const cubemm_size block = block_of(&kernel->blueprint);
        if (kernel->blueprint.lhs != CUBEMM_BF16 || only_decodes(kernel) || block.m * block.n > 64 * 64 ||
            block.m < 16 || block.n < 16)
            continue;
        for (int j = 0; j < by_level(5, 30); j++) check_schedule(kernel, turn++);
    }
}

void check_triangles(void) {
    const bool is_simulated = !backend.is_host && by_level(1, 0);
    int taken = 0, tried = 0;
    for (int i = 0; i < (backend.is_host ? by_level(150, 1500) : by_level(30, 300)); i++)
        check_automatic(i, is_simulated ? 150 : 700, is_simulated ? 1 << 19 : by_level(1 << 21, 1 << 25));
    for (int i = 0; i < backend.kernel_count(); i++) {
        if (!backend.is_host && only_decodes(backend.kernel(i))) continue;
        for (int j = 0; j < (is_simulated ? 1 : 2); j++, tried++) taken += check_kernel(backend.kernel(i), i + j);
    }
    if (!backend.is_host) check_schedules();
    expect(taken > 0, "no kernel took any of %d triangles", tried);
}
