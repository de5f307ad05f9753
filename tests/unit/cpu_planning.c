/* How the CPU back end plans, seen from inside a private copy of it. Kernels that count in place of computing show how
 * a call would load 64 cores, on any machine. */
#define CUBEMM_IMPLEMENTATION
#define CUBEMM_STATIC
#define CUBEMM_NO_AVX512 /* which builds faster, and makes the tiles alike on most machines */
#define CUBEMM_NO_I8
#define CUBEMM_NO_INT
#define CUBEMM_NO_QUANTIZED
#define CUBEMM_NO_COMPLEX
#define CUBEMMI_PRETENDED_CORE \
    level_2_bytes, 32 << 20, level_2_bytes >= 2 << 20 ? CUBEMMI_WIDE_INTEL : CUBEMMI_OTHER_CORE
static int level_2_bytes = 512 << 10;
#include "views.h"

typedef struct effort {
    double products, packed;
    double read; /* a tile's rows of lhs every time, and a partition of rhs for as long as tiles stay with it */
} effort;

static effort counted;

static void count_tiles(const cubemmi_tile_args *args) {
    static const char *last_rhs;
    counted.products += (double)args->rows * args->cols * args->depth;
    counted.read += (double)(args->rows + (args->rhs == last_rhs ? 0 : args->cols)) * args->depth;
    last_rhs = args->rhs;
}

static void count_packing(const cubemmi_copy_args *args) {
    counted.packed += (double)args->lines * args->length;
}

static void skip_unpacking(const cubemmi_copy_args *args) {
    (void)args;
}

static void skip_stairs(cubemm_type word, const cubemmi_tile_epilogue *epilogue, const char *sums, int64_t stride,
                        const cubemmi_stairs *stairs) {
    (void)word, (void)epilogue, (void)sums, (void)stride, (void)stairs;
}

typedef struct load {
    int workers;
    effort total;
    effort longest; /* the sum, over the phases, of the most that any worker did */
} load;

static double larger(double a, double b) {
    return a > b ? a : b;
}

static cubemmi_cpu_kernel kernel_of(const cubemm_plan *plan) {
    if (!plan->kernel) abort(); /* the analyser does not know that cr_assert ends a test */
    return *(const cubemmi_cpu_kernel *)plan->kernel;
}

static void replace_kernel(cubemm_plan *plan, const cubemmi_cpu_kernel *kernel) {
    cubemmi_config_of(plan)->of.global.kernel = kernel;
    plan->kernel = &kernel->kernel;
}

/* Runs every worker's part of every phase. The data is never touched, so addresses far apart can stand for it. */
static load count_load_with(cubemm_tensor lhs, cubemm_tensor rhs, cubemm_tensor out, cubemm_options options) {
    char *const nowhere = (char *)((uintptr_t)1 << 40);
    const int workers = options.workers;
    options.workspace = nowhere;
    options.workspace_size = SIZE_MAX;
    cubemm_plan plan;
    cr_assert(cubemm_plan_gemm(&plan, 1, lhs, rhs, 0, out, &options) == CUBEMM_OK);
    if (options.groups.counts ||
        kernel_of(&plan).kind == CUBEMMI_KIND_small_sides) /* whose tiles are not the ones that count */
        options.kernel =
            &cubemmi_newest_kernel(cubemmi_usable_features(false), CUBEMMI_KIND_packed, lhs.type, rhs.type)->kernel;
    cr_assert(cubemm_plan_gemm(&plan, 1, lhs, rhs, 0, out, &options) == CUBEMM_OK);
    cubemmi_cpu_kernel kernel = kernel_of(&plan);
    cubemmi_isa set = *kernel.set;
    set.pack = count_packing;
    set.unpack = skip_unpacking;
    set.finish_stairs = skip_stairs;
    kernel.multiply = count_tiles;
    kernel.set = &set;
    replace_kernel(&plan, &kernel);
    options.kernel = plan.kernel;
    load result = {.workers = plan.threads};
    for (int64_t phase = 0; phase < plan.phases; phase++) {
        effort most = {0};
        for (int worker = 0; worker < workers; worker++) {
            counted = (effort){0};
            cr_assert(!cubemm_run_worker(&plan, phase, worker, workers, nowhere + ((int64_t)1 << 36),
                                         nowhere + ((int64_t)2 << 36), nowhere + ((int64_t)3 << 36), &options));
            result.total.products += counted.products;
            result.total.packed += counted.packed;
            most.products = larger(most.products, counted.products);
            most.read = larger(most.read, counted.read);
            most.packed = larger(most.packed, counted.packed);
        }
        result.longest.products += most.products;
        result.longest.read += most.read;
        result.longest.packed += most.packed;
    }
    return result;
}

static load count_load(cubemm_tensor lhs, cubemm_tensor rhs, cubemm_tensor out, int workers) {
    return count_load_with(lhs, rhs, out, (cubemm_options){.workers = workers});
}

/* No worker may do much more than its share of what one alone would do. */
static void expect_even_shares(void) {
    static const struct {
        cubemm_type type;
        int64_t batches, m, n, k;
    } shapes[] = {{CUBEMM_F32, 1, 4096, 4096, 2048}, {CUBEMM_BF16, 1, 4096, 4096, 2048},
                  {CUBEMM_F32, 1, 512, 14336, 4096}, {CUBEMM_F32, 1, 32768, 256, 1024},
                  {CUBEMM_F32, 1, 16, 14336, 4096},  {CUBEMM_F32, 1, 1, 50304, 768},
                  {CUBEMM_F32, 3, 2048, 2048, 1024}, {CUBEMM_F32, 1000, 64, 64, 64}};
    static const int counts[] = {2, 6, 13, 48, 64};
    for (size_t i = 0; i < COUNT(shapes); i++) {
        const int64_t b = shapes[i].batches, m = shapes[i].m, n = shapes[i].n, k = shapes[i].k;
        const cubemm_tensor lhs = cubemm_strided(NULL, shapes[i].type, 3, EXTENTS(b, m, k), NULL);
        const cubemm_tensor rhs = cubemm_transposed(cubemm_strided(NULL, shapes[i].type, 3, EXTENTS(b, n, k), NULL));
        const cubemm_tensor out = cubemm_strided(NULL, shapes[i].type, 3, EXTENTS(b, m, n), NULL);
        const effort alone = count_load(lhs, rhs, out, 1).longest;
        for (size_t j = 0; j < COUNT(counts); j++) {
            const load shared = count_load(lhs, rhs, out, counts[j]);
            const double work = shared.longest.products * counts[j] / alone.products;
            const double traffic =
                (shared.longest.read + shared.longest.packed) * counts[j] / (alone.read + alone.packed);
            cr_expect(shared.total.packed <= 2 * alone.packed, "shape %zu on %d workers packs %.2f times as much", i,
                      counts[j], shared.total.packed / alone.packed);
            cr_expect(shared.workers == counts[j] && shared.total.products == (double)(b * m * n * k));
            cr_expect(work <= 1.15 && traffic <= 1.6,
                      "shape %zu on %d workers with %d KiB each: %.2f shares of work, %.2f of traffic", i, counts[j],
                      level_2_bytes >> 10, work, traffic);
        }
    }
}

Test(cpu_planning, work_and_traffic_divide_among_up_to_64_workers) {
    static const int kibibytes[] = {256, 512, 1024, 1280, 2048};
    for (size_t i = 0; i < COUNT(kibibytes); i++) {
        level_2_bytes = kibibytes[i] << 10;
        expect_even_shares();
    }
}

/* Equal numbers of rows would give the last worker two shares. */
Test(cpu_planning, a_triangle_is_half_the_work_and_divides_among_up_to_64_workers) {
    enum { SIDE = 4096, DEPTH = 1024 };
    const cubemm_tensor lhs = DENSE(F32, SIDE, DEPTH);
    for (int i = 0; i < 2; i++) {
        for (int workers = 1; workers <= 64; workers = workers * 2 + workers % 3) {
            const cubemm_options options = {.workers = workers,
                                            .triangle = i ? CUBEMM_TRIANGLE_LOWER : CUBEMM_TRIANGLE_UPPER};
            const load shared = count_load_with(lhs, cubemm_transposed(lhs), DENSE(F32, SIDE, SIDE), options);
            const double half = SIDE * (SIDE + 1.0) / 2 * DEPTH, work = shared.longest.products * workers / half;
            cr_expect(shared.workers == workers && shared.total.products >= half &&
                      shared.total.products < 1.01 * half);
            cr_expect(work <= 1.2, "triangle %d on %d workers: %.2f shares of work", i, workers, work);
        }
    }
}

Test(cpu_planning, a_long_k_occupies_64_workers) {
    cubemm_plan plan;
    cr_assert(!cubemm_plan_gemm(&plan, 1, DENSE(F32, 32, 1000000), DENSE(F32, 1000000, 32), 0, DENSE(F32, 32, 32),
                                &(cubemm_options){.workers = 64}));
    cr_expect(plan.threads == 64 && plan.phases == 2);
}

/* Counts that fall off as a router's do, with one group of half the rows and many of none. Slices choose their own
 * kernels, so this forces one that counts. */
Test(cpu_planning, uneven_groups_divide_among_up_to_64_workers) {
    enum { GROUPS = 64, ROWS = 4096, COLS = 2048, DEPTH = 1024 };
    int32_t counts[GROUPS];
    double places = 0;
    for (int i = 0; i < GROUPS; i++) places += counts[i] = i % 3 == 2 ? 0 : ROWS / (i + 1) / (i + 2);
    const cubemm_tensor rhs = cubemm_transposed(DENSE(F32, GROUPS, COLS, DEPTH));
    for (int workers = 2; workers <= 64; workers = workers * 2 + workers % 3) {
        const load shared = count_load_with(DENSE(F32, ROWS, DEPTH), rhs, DENSE(F32, ROWS, COLS),
                                            (cubemm_options){.workers = workers, .groups.counts = counts});
        const double work = shared.longest.products * workers / shared.total.products;
        cr_expect(shared.workers == workers && shared.total.products == places * COLS * DEPTH);
        cr_expect(work <= 1.4, "%d workers: %.2f shares of work", workers, work);
    }
}

/* Padding keeps these batches from folding into rows or columns. */
Test(cpu_planning, a_broadcast_operand_is_packed_once) {
    for (int workers = 1; workers <= 64; workers *= 8) {
        const cubemm_tensor out = VIEW(F32, EXTENTS(1 << 17, 1200, 1), 64, 100, 1200);
        const cubemm_tensor tall = VIEW(F32, EXTENTS(1 << 17, 400, 1), 64, 130, 400);
        const double rhs =
            count_load(DENSE(F32, 64, 130, 700), cubemm_transposed(DENSE(F32, 400, 700)), tall, workers).total.packed;
        const double lhs =
            count_load(DENSE(F16, 100, 700), DENSE(F16, 64, 700, 1200), out, workers).total.packed - 64 * 700 * 1200;
        cr_expect(rhs == 400 * 700 && lhs == 100 * 700, "%d workers packed %g and %g elements", workers, rhs, lhs);
    }
}

static int depth_in_unit, tiles_in_unit;

static void enter_unit(void) {
    depth_in_unit++;
}

static void leave_unit(void) {
    depth_in_unit--;
}

static void count_tiles_in_unit(const cubemmi_tile_args *args) {
    cr_assert(depth_in_unit == 1 && args->rows > 0);
    tiles_in_unit++;
}

Test(cpu_planning, tiles_run_between_the_begin_and_end_of_their_set) {
    static float x[200 * 200], y[200 * 200];
    const cubemm_options options = {.threads = 1};
    const cubemm_tensor square = DENSE(F32, 200, 200);
    cubemm_plan plan;
    cr_assert(!cubemm_plan_gemm(&plan, 1, square, square, 0, square, &options));
    cubemmi_cpu_kernel kernel = kernel_of(&plan);
    cubemmi_isa set = *kernel.set;
    set.begin = enter_unit;
    set.end = leave_unit;
    kernel.multiply = count_tiles_in_unit;
    kernel.set = &set;
    replace_kernel(&plan, &kernel);
    cr_assert(!cubemm_run(&plan, x, x, y, &options));
    cr_expect(tiles_in_unit > 0 && depth_in_unit == 0);
}

Test(cpu_planning, blocks_follow_the_caches_but_keep_their_depth) {
    const cubemm_tensor square = DENSE(F32, 4096, 4096);
    const cubemmi_core small = {256 << 10, 4 << 20, CUBEMMI_OTHER_CORE}, unknown = {0, 0, CUBEMMI_OTHER_CORE};
    const cubemmi_core large = {2 << 20, 64 << 20, CUBEMMI_WIDE_INTEL}, cores[] = {small, unknown, large};
    cubemmi_cpu_global_config configs[COUNT(cores)];
    cubemm_plan plan;
    cr_assert(!cubemm_plan_gemm(&plan, 1, square, square, 0, square, NULL));
    const cubemmi_cpu_kernel kernel = kernel_of(&plan);
    for (size_t i = 0; i < COUNT(cores); i++) {
        const cubemmi_cpu_global_config *const config = &configs[i];
        cubemmi_configure_global(&configs[i], &kernel, &plan.problem, cores[i], false);
        const int64_t held = config->partition_tiles * config->rhs.stride + config->lhs.rows * config->lhs.stride;
        cr_expect(!cores[i].level_2 || (held <= cores[i].level_2 && held > cores[i].level_2 / 4));
        cr_expect(config->block.k == configs[0].block.k);
    }
    cr_expect(configs[0].block.m < configs[1].block.m && configs[1].block.m < configs[2].block.m);
    cr_expect(configs[0].block.n < configs[2].block.n);
}

static double memory[400];

/* Near enough to each other to overlap at times, and seldom NULL or misaligned. */
static void *random_address(void) {
    if (!random_below(60)) return NULL;
    return (char *)(memory + 100 + random_below(150)) + (random_below(60) ? 0 : 2);
}

static cubemm_tensor random_matrix(cubemm_type type, int64_t rows, int64_t cols) {
    const int64_t pitch = random_below(9) - 1, step = random_below(8) ? 1 : random_below(4) - 1;
    return cubemm_strided(random_address(), random_below(30) ? type : CUBEMM_F16, 2,
                          EXTENTS(rows + !random_below(30), cols),
                          random_below(2) ? EXTENTS(pitch, step) : EXTENTS(step, pitch));
}

/* Every field that a shortcut reads is sometimes one that it must not take. */
static cubemm_options random_options(cubemm_type type, int64_t m, int64_t n) {
    cubemm_options options = {.precision = nth_precision(random_below(PRECISIONS + 2) - 1)};
    if (random_below(3)) options.bias = random_matrix(type, random_below(2) ? m : 1, random_below(2) ? n : 1);
    options.workspace = random_address();
    options.workspace_size = (size_t)(random_below(2) * random_below(100));
    switch (random_below(40)) {
    case 0: options.bias.shape[1]++; break;
    case 1: options.bias.rank++; break;
    case 2: options.bias.pointee_alignment = 4; break;
    case 3: options.bias.scales.type = CUBEMM_F32; break;
    case 4: options.bias.scales.data = memory; break;
    case 5: options.threads = -1; break;
    case 6: options.workers = -1; break;
    case 7: options.rhs_scales = memory; break;
    case 8: options.aux_role = CUBEMM_AUX_SAVE; break;
    default: break;
    }
    return options;
}

Test(cpu_planning, the_shortcuts_take_only_what_the_general_checks_would) {
    int calls[2] = {0, 0}, runs[2] = {0, 0}; /* with no bias, and with one */
    for (int i = 0; i < 300000; i++) {
        const cubemm_type type = i % 2 ? CUBEMM_F32 : CUBEMM_F64;
        const int64_t m = random_below(5), n = random_below(5), k = random_below(5);
        const cubemm_tensor lhs = random_matrix(type, m, k), rhs = random_matrix(type, k, n),
                            out = random_matrix(type, m, n);
        const cubemm_options options = random_options(type, m, n), other = random_options(type, m, n);
        const cubemm_options *const given = i % 3 ? &options : &other;
        const double alpha = 0.1 * (double)random_below(5);
        cubemm_plan plan;
        if (cubemmi_multiply_dense(alpha, &lhs, &rhs, 0.3, &out, &options)) {
            cr_assert(cubemmi_plan_and_run(alpha, &lhs, &rhs, 0.3, &out, &options) == CUBEMM_OK, "call %d", i);
            calls[options.bias.data != NULL]++;
        }
        if (!cubemm_plan_gemm(&plan, alpha, lhs, rhs, 0.3, out, &options) &&
            cubemmi_run_at_once(&plan, lhs.data, rhs.data, out.data, given)) {
            cr_assert(cubemmi_check_and_run(&plan, lhs.data, rhs.data, out.data, given) == CUBEMM_OK, "run %d", i);
            runs[given->bias.data != NULL]++;
        }
    }
    if (cubemmi_portable_advice()) return;
    for (int i = 0; i < 2; i++)
        cr_expect(calls[i] > 1000 && runs[i] > 1000, "only %d calls and %d runs took a shortcut", calls[i], runs[i]);
}

Test(cpu_planning, a_bias_or_a_precision_keeps_a_small_call_on_the_shortcut) {
    static double x[64], y[64], addends[64];
    if (cubemmi_portable_advice()) cr_skip("the small kernel needs vectors");
    for (int i = 0; i < 4 * 5 * PRECISIONS; i++) {
        const cubemm_type type = i % 2 ? CUBEMM_F64 : CUBEMM_F32;
        const cubemm_tensor input = cubemm_row_major(x, type, 8, 8), by_rows = cubemm_row_major(y, type, 8, 8);
        const cubemm_tensor out = i / 2 % 2 ? cubemm_transposed(by_rows) : by_rows;
        const cubemm_tensor biases[] = {cubemm_row_major(addends, type, 1, 8), cubemm_row_major(addends, type, 8, 1),
                                        cubemm_row_major(addends, type, 1, 1), cubemm_row_major(addends, type, 8, 8),
                                        cubemm_row_major(NULL, type, 1, 8)};
        const cubemm_options options = {.bias = biases[i / 4 % 5], .precision = nth_precision(i / 20)};
        cr_expect(cubemmi_multiply_dense(1, &input, &input, 0, &out, &options), "call %d takes the long way", i);
    }
}

Test(cpu_planning, a_small_output_has_the_small_kernel_at_any_depth) {
    if (cubemmi_portable_advice()) cr_skip("the small kernel needs vectors");
    for (int64_t k = 1000; k < 50000000; k *= 3) {
        for (int64_t side = 2; side <= 50; side *= 5) {
            cubemm_plan plan;
            cr_assert(!cubemm_plan_gemm(&plan, 1, cubemm_transposed(DENSE(F32, k, side)), DENSE(F32, k, side), 0,
                                        DENSE(F32, side, side), NULL));
            cr_expect(strstr(plan.kernel->name, "_small_"), "%d x %d x %d has %s", (int)side, (int)side, (int)k,
                      plan.kernel->name);
        }
    }
}
