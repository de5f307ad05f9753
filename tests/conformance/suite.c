#include "suite.h"
#include "contract.h"
#include "element.h"
#include "report.h"
#include "shape.h"
#include <stdio.h>
#include <string.h>

enum { LAYOUTS = 4, HALF_OUT_TYPES = 3 };

suite_options suite;
static int cores;

/* Automatic selection runs the same cases as a kernel does, measured in a nominal block. */
#define AUTOMATIC(name, lhs_type, rhs_type, allowed)                                                     \
    {                                                                                                    \
        "automatic_" name, {                                                                             \
            .lhs = CUBEMM_##lhs_type, .rhs = CUBEMM_##rhs_type, .precision = CUBEMM_PRECISION_##allowed, \
            .tiling = {{72, 80, 64}, {1, 1, 1}, {1, 1, 1}}, .stages = 8, .teams = 1                      \
        }                                                                                                \
    }
static const cubemm_kernel automatic[] = {
    AUTOMATIC("f32", F32, F32, FULL), AUTOMATIC("tf32", F32, F32, TF32), AUTOMATIC("flex32", F32, F32, FLEX32),
    AUTOMATIC("f64", F64, F64, FULL), AUTOMATIC("f16", F16, F16, FULL),  AUTOMATIC("bf16", BF16, BF16, FULL),
    AUTOMATIC("i8_i8", I8, I8, FULL), AUTOMATIC("i8_u8", I8, U8, FULL),  AUTOMATIC("u8_i8", U8, I8, FULL),
    AUTOMATIC("u8_u8", U8, U8, FULL), AUTOMATIC("i16", I16, I16, FULL),  AUTOMATIC("u16", U16, U16, FULL),
    AUTOMATIC("i32", I32, I32, FULL), AUTOMATIC("u32", U32, U32, FULL),  AUTOMATIC("i64", I64, I64, FULL),
    AUTOMATIC("u64", U64, U64, FULL)};

static bool matches(const char *name, const char *filter) {
    return !filter || strstr(name, filter);
}

static bool takes_inputs(const test_case *test) {
    switch (test->inputs) {
    case FLOAT_INPUTS: return !is_integer_type(test->lhs_type);
    case HALF_INPUTS: return is_half_type(test->lhs_type);
    case FULL_F32_INPUTS: return test->lhs_type == CUBEMM_F32 && test->precision == CUBEMM_PRECISION_FULL;
    case INTEGER_INPUTS: return is_integer_type(test->lhs_type);
    case BYTE_INPUTS: return cubemm_type_size(test->lhs_type) == 1;
    case LONG_INPUTS: return test->lhs_type == CUBEMM_I64 || test->lhs_type == CUBEMM_U64;
    default: return true;
    }
}

/* At some cases, kernels and the types of automatic selection take turns. Returns among how many. */
static int turns_at(const test_case *test) {
    enum { FEW = 3, MANY = 13 };
    const bool simulated = suite.level == LEVEL_SMALL && !backend.is_host, forced = test->kernel;
    if (suite.case_filter) return 1;
    if (simulated) return forced ? (test->sampled ? MANY : 1) : (test->sampled || suite.brief ? FEW : 1);
    if (suite.level != LEVEL_FULL || !suite.brief) return 1;
    if (test->costly) return forced && !test->true_blocks ? MANY : FEW;
    return forced && test->sampled ? FEW : 1;
}

static bool applies(const test_case *test) {
    if (suite.level == LEVEL_HUGE ? test->level != LEVEL_HUGE : test->level > suite.level) return false;
    if (has_mapping(test) && (!test->kernel || test->kernel->blueprint.algorithm < CUBEMM_ALGORITHM_SIMPLE))
        return false;
    return takes_inputs(test) && (!has_schedule(test) || (test->kernel && !backend.is_host));
}

/* The inputs' own type comes first, since it has the fastest paths. */
static cubemm_type out_type_of(cubemm_type input, int variant) {
    const cubemm_type types[HALF_OUT_TYPES] = {input, CUBEMM_F32, input == CUBEMM_F16 ? CUBEMM_BF16 : CUBEMM_F16};
    return is_half_type(input) ? types[variant % HALF_OUT_TYPES] : accumulator_type(input);
}

static void name_variant(const test_case *test, char *name, size_t size) {
    if (decodes(test))
        (void)snprintf(name, size, "decoding/%s/%s/%s/m%lld", test->name, cubemm_type_name(test->lhs_type),
                       cubemm_type_name(test->rhs_type), (long long)test->m);
    else
        (void)snprintf(name, size, "%s/%c%c/%s", test->name, test->lhs.column_major ? 't' : 'n',
                       test->rhs.column_major ? 't' : 'n', cubemm_type_name(test->out_type));
}

static const char *name_or_none(cubemm_type type) {
    return type ? cubemm_type_name(type) : "none";
}

static void begin_variant(const char *subject, const char *name, const test_case *test) {
    const cubemm_schedule *const forced = &test->schedule;
    const coding *const lhs = &test->lhs_coding, *const rhs = &test->rhs_coding;
    char schedule[96] = "", scales[160] = "";
    if (has_schedule(test))
        (void)snprintf(schedule, sizeof schedule, ", cluster %dx%d, splits %d and %d, band %d, repack %d and %d",
                       forced->cluster_m, forced->cluster_n, forced->cluster_splits, forced->workspace_splits,
                       forced->band, forced->repack_lhs, forced->repack_rhs);
    if (decodes(test))
        (void)snprintf(scales, sizeof scales, ", layouts %c%c, scales %s by %lldx%lld and %s by %lldx%lld",
                       test->lhs.column_major ? 't' : 'n', test->rhs.column_major ? 't' : 'n',
                       name_or_none(lhs->scale_type), (long long)lhs->block_lines, (long long)lhs->block_length,
                       name_or_none(rhs->scale_type), (long long)rhs->block_lines, (long long)rhs->block_length);
    report_begin("%s %s: %lld of %lldx%lldx%lld%s, bias %s%s%s", subject, name, (long long)batch_count(test->batch),
                 (long long)test->m, (long long)test->n, (long long)test->k, test->transposed ? " transposed" : "",
                 test->bias_kind == BIAS_OWN ? cubemm_type_name(test->bias_type)
                 : test->bias_kind           ? "is out"
                                             : "absent",
                 scales, schedule);
}

static void check_planned(job *work) {
    const test_case *const test = &work->test;
    /* Guard pages can touch only one end of an operand at a time, and reading too far is the likelier fault. */
    const bool spares = suite.level == LEVEL_HUGE || (test->costly && (suite.brief || decodes(test)));
    expect(!test->kernel || !work->plan.kernel || work->plan.kernel == test->kernel, "another kernel was planned");
    expect(!test->groups.present || work->plan.schedule.workspace_splits <= 1, "groups were split in the workspace");
    job_run(work, !spares);
}

static void check_refused(const job *work, cubemm_status status) {
    const test_case *const test = &work->test;
    const char *const message = work->error.message;
    const bool is_refusal = test->kernel && (status == CUBEMM_INVALID_CONFIG || status == CUBEMM_UNAVAILABLE);
    /* A case of the table has the kernel's own types, so only a transposed pair of two may be another kernel's. */
    const bool may_lack_types = decodes(test) || test->lhs_type != test->rhs_type;
    if (expect(is_refusal && message[0] && (may_lack_types || !strstr(message, "PROBLEM_TYPES")), "%s: %s",
               cubemm_status_name(status), message))
        report_refusal(message);
}

/* Returns the plan's status. */
static cubemm_status run_variant(const char *subject, const test_case *test) {
    static job work;
    char name[128];
    const cubemm_status status = job_plan(&work, test);
    const bool uses_no_kernel = test->kernel && decodes(test) && (status != CUBEMM_OK || !work.plan.kernel);
    name_variant(test, name, sizeof name);
    if (!matches(name, suite.case_filter) || (uses_no_kernel && !only_decodes(test->kernel))) return status;
    begin_variant(subject, name, test);
    if (status != CUBEMM_OK)
        check_refused(&work, status);
    else if (uses_no_kernel)
        report_refusal("there is nothing to multiply");
    else
        check_planned(&work);
    report_end();
    return status;
}

/* An unsigned output takes no negative scalar, so it gets one near the top of its range that a double can hold. */
static double scalar_for(cubemm_type type, double value) {
    if (value >= 0) return value;
    return type == CUBEMM_U32 ? 0x1p32 + value : type == CUBEMM_U64 ? 0x1p64 + 0x1p11 * value : value;
}

/* Steps through the layouts, and moves on to the next types whenever one is accepted. A kernel that takes only one
 * layout therefore still meets every case and type. `turn` spreads the first choices over cases and kernels. */
static void run_case(const char *subject, test_case test, int turn) {
    test.alpha = scalar_for(test.lhs_type, test.alpha);
    test.beta = scalar_for(test.lhs_type, test.beta);
    const bool thorough = suite.level == LEVEL_FULL && !test.costly;
    const int layouts = thorough || test.every_layout ? LAYOUTS : 1;
    const int first_type = test.type_variants ? 0 : turn % 5 / 2;
    int types = thorough && test.type_variants < HALF_OUT_TYPES ? HALF_OUT_TYPES : test.type_variants;
    if (!is_half_type(test.lhs_type) || !types) types = 1;
    for (int step = 0, accepted = 0; step < layouts || (accepted < types && step < LAYOUTS * (accepted + 1)); step++) {
        const int layout = (turn + step) % LAYOUTS, type = first_type + accepted;
        test.lhs.column_major = layout / 2;
        test.rhs.column_major = layout % 2;
        test.out_type = out_type_of(test.lhs_type, type);
        test.bias_type = out_type_of(test.lhs_type, type + type / HALF_OUT_TYPES);
        test.epilogue.aux_type = out_type_of(test.lhs_type, type + test.epilogue.aux_variant);
        test.seed = mix((uint64_t)turn, (uint64_t)step);
        test.no_workspace = !has_schedule(&test) && test.seed % 3 == 0;
        accepted += run_variant(subject, &test) == CUBEMM_OK;
    }
}

static test_case case_for(int index, const cubemm_kernel *subject, bool forced, int turn) {
    test_case test = cases[index];
    test.kernel = forced ? subject : NULL;
    test.lhs_type = subject->blueprint.lhs;
    test.rhs_type = subject->blueprint.rhs;
    test.out_type = accumulator_type(test.lhs_type);
    test.precision = subject->blueprint.precision;
    resolve_shape(&test, &subject->blueprint, suite.level, cores, turn);
    return test;
}

/* Whether the device and the build can run the kernel at all. */
static bool is_available(const cubemm_kernel *kernel) {
    static job probe;
    test_case test = case_for(0, kernel, true, 0);
    test.rhs.column_major = true;
    if (job_plan(&probe, &test) != CUBEMM_UNAVAILABLE) return true;
    report_begin("%s", kernel->name);
    report_skip(probe.error.message);
    report_end();
    return false;
}

/* What a kernel, or automatic selection, has made of its cases so far. */
typedef struct progress {
    const char *name;
    const cubemm_kernel *kernel;
    tally before;
    int turn;
    bool lacks_something;
} progress;

static void report_progress(const progress *own, bool must_take_some) {
    const int passed = totals.passed - own->before.passed, failed = totals.failed - own->before.failed;
    if (passed + failed) {
        printf("%-56s %4d good %4d bad %4d refused\n", own->name, passed, failed, totals.refused - own->before.refused);
    } else if (must_take_some && !suite.case_filter && suite.level != LEVEL_HUGE) {
        report_begin("%s", own->name);
        if (expect(own->lacks_something, "the device supports this kernel, but it refused every case"))
            report_skip("the device or the build lacks something");
        report_end();
    }
}

/* A GPU's register kernel takes every case, and is many times slower to simulate than the others. */
static bool is_passed_over(progress *own) {
    const bool takes_turns = own->kernel ? own->kernel->blueprint.flavor == CUBEMM_FLAVOR_REGISTER : suite.brief;
    return takes_turns && suite.level == LEVEL_SMALL && !backend.is_host && !suite.case_filter && ++own->turn % 7;
}

static void run_decoding_case(const test_case *given, void *context) {
    progress *const own = context;
    test_case test = *given;
    char name[128];
    test.kernel = own->kernel;
    name_variant(&test, name, sizeof name);
    if (!matches(name, suite.case_filter) || !applies(&test) || is_passed_over(own)) return;
    own->lacks_something |= run_variant(own->name, &test) == CUBEMM_UNAVAILABLE;
}

/* A NULL kernel stands for automatic selection. */
static void run_decoding_cases(const char *name, const cubemm_kernel *kernel, int number) {
    progress own = {.name = name, .kernel = kernel, .before = totals};
    visit_decoding_cases(suite.level, run_decoding_case, &own);
    if (kernel) visit_own_cases(kernel, suite.level, (uint64_t)number, run_decoding_case, &own);
    report_progress(&own, !kernel || only_decodes(kernel));
}

static void run_subject(const cubemm_kernel *subject, bool forced, int number) {
    if (forced) run_decoding_cases(subject->name, subject, number);
    const progress own = {.name = subject->name, .before = totals};
    if (forced && (only_decodes(subject) || !is_available(subject))) return;
    for (int index = 0; index < case_count; index++) {
        test_case test = case_for(index, subject, forced, index + number);
        if (!applies(&test) || (index + number) % turns_at(&test)) continue;
        run_case(subject->name, test, index + number);
        test.lhs_type = test.rhs_type = unsigned_twin(test.lhs_type);
        if (forced && test.lhs_type) run_case(subject->name, test, index + number + 1);
    }
    report_progress(&own, true);
}

static bool is_our_turn(int *turn) {
    const int step = (*turn)++;
    if (step < suite.first_step || step % suite.parts != suite.part) return false;
    report_step(step);
    return true;
}

/* A huge case takes seconds, and what it tests is addressing, which kernels of one flavor share. So unless kernels are
 * asked for by name, the first of each flavor stands for the rest, in one 16-bit and one 8-bit type. */
static bool is_wanted(const cubemm_kernel *subject, int earlier_kernels) {
    const cubemm_blueprint *const own = &subject->blueprint;
    if (suite.level != LEVEL_HUGE || suite.kernel_filter) return matches(subject->name, suite.kernel_filter);
    for (int i = 0; i < earlier_kernels; i++) {
        const cubemm_blueprint *const other = &backend.kernel(i)->blueprint;
        if (other->lhs == own->lhs && other->rhs == own->rhs && other->flavor == own->flavor &&
            other->swapped == own->swapped)
            return false;
    }
    return own->lhs == own->rhs && (own->lhs == CUBEMM_BF16 || own->lhs == CUBEMM_I8);
}

static void run_scenarios(const scenario *list, int *turn) {
    if (suite.level == LEVEL_HUGE || !matches("scenarios", suite.kernel_filter)) return;
    for (; list->name; list++) {
        if (!matches(list->name, suite.case_filter) || !is_our_turn(turn)) continue;
        report_begin("scenario %s", list->name);
        list->run();
        report_end();
    }
}

bool run_suite(suite_options options) {
    int turn = 0;
    suite = options;
    cores = backend.open();
    if (!cores) {
        report_begin("without a device");
        check_no_device();
        report_skip("there is nothing to run the suite on");
        report_end();
        return false;
    }
    /* These come first, because some are about the first call of a process. */
    run_scenarios(backend_scenarios, &turn);
    run_scenarios(contract_scenarios, &turn);
    for (int i = 0; i < backend.kernel_count(); i++) {
        const cubemm_kernel *const kernel = backend.kernel(i);
        if (suite.brief && backend.is_host && kernel->blueprint.instruction_set == CUBEMM_ISA_PORTABLE)
            suite.level = LEVEL_SMALL;
        if (is_wanted(kernel, i) && is_our_turn(&turn)) run_subject(kernel, true, i);
        suite.level = options.level;
    }
    for (int i = 0; i < (int)(sizeof automatic / sizeof *automatic); i++)
        if (is_wanted(&automatic[i], 0) && is_our_turn(&turn)) run_subject(&automatic[i], false, i);
    if (matches("automatic_decoding", suite.kernel_filter) && is_our_turn(&turn))
        run_decoding_cases("automatic_decoding", NULL, 0);
    return true;
}
