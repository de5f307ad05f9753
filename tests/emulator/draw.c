#include "draw.h"
#include "tests/conformance/activation.h"
#include "tests/conformance/element.h"
#include "tests/conformance/routes.h"
#include <string.h>

#define ONE_OF(...) ((const int[]){__VA_ARGS__}[draw_below((int)(sizeof((int[]){__VA_ARGS__}) / sizeof(int)))])

enum { SHAPE_TRIES = 20 };

static uint64_t draw_seed, draw_count;

void seed_draws(uint64_t seed) {
    draw_seed = seed;
    draw_count = 0;
}

int draw_below(int limit) {
    return (int)(mix(draw_seed, draw_count++) % (uint64_t)limit);
}

static bool one_in(int odds) {
    return draw_below(odds) == 0;
}

static int draw_count_up_to(int most) {
    const int count = one_in(4) ? 1 + draw_below(most) : 1 << draw_below(6);
    return count <= most ? count : 1;
}

static cubemm_size draw_tile(const cubemm_blueprint *blueprint, bool amd) {
    const int size = blueprint->precision == CUBEMM_PRECISION_FLEX32 ? 2 : (int)cubemm_type_size(blueprint->lhs);
    const int lanes = blueprint->plane_size, vector = 16 / size, rows = ONE_OF(8, 16, 16, 32),
              few = draw_count_up_to(8);
    cubemm_size tile = {4, ONE_OF(2, 4), 1};
    if (blueprint->flavor == CUBEMM_FLAVOR_MMA) tile = (cubemm_size){16, 8, 2 * vector};
    if (blueprint->flavor == CUBEMM_FLAVOR_MMA && amd) tile = (cubemm_size){16, 16, lanes == 64 ? 4 * vector : 16};
    if (blueprint->flavor == CUBEMM_FLAVOR_CMMA) tile = (cubemm_size){rows, 256 / rows, size == 4 ? 8 : 16};
    if (blueprint->flavor == CUBEMM_FLAVOR_WGMMA) tile = (cubemm_size){64, 8 * draw_count_up_to(32), 2 * vector};
    if (blueprint->flavor == CUBEMM_FLAVOR_PLANE_VEC) tile = (cubemm_size){1, few, lanes * vector};
    if (blueprint->flavor == CUBEMM_FLAVOR_INTERLEAVED) tile = (cubemm_size){few, draw_count_up_to(8), lanes};
    if (blueprint->algorithm == CUBEMM_ALGORITHM_NAIVE) tile = (cubemm_size){1, 1, vector};
    if (blueprint->algorithm == CUBEMM_ALGORITHM_PERPENDICULAR) tile = (cubemm_size){1, vector, 1};
    if (blueprint->algorithm == CUBEMM_ALGORITHM_STREAMING) tile = (cubemm_size){1, 1, lanes * 32};
    if (one_in(3)) tile.m = draw_count_up_to(16);
    if (one_in(3)) tile.n = draw_count_up_to(16);
    if (one_in(3)) tile.k = draw_count_up_to(16) * (tile.k < lanes ? 1 : lanes);
    return tile;
}

static void draw_tiling(cubemm_blueprint *blueprint, bool amd) {
    const int most_partitions = blueprint->flavor == CUBEMM_FLAVOR_REGISTER ? 64 : 4;
    cubemm_tiling *const tiling = &blueprint->tiling;
    tiling->tile = draw_tile(blueprint, amd);
    tiling->partition.m = draw_count_up_to(8);
    tiling->partition.n = draw_count_up_to(16);
    tiling->partition.k = draw_count_up_to(tiling->tile.k == 1 ? 32 : 8);
    if (blueprint->algorithm == CUBEMM_ALGORITHM_PERPENDICULAR && !one_in(4))
        tiling->partition = (cubemm_size){1, 1, blueprint->plane_size * tiling->tile.n};
    tiling->stage.m = draw_count_up_to(most_partitions);
    tiling->stage.n = draw_count_up_to(most_partitions);
    tiling->stage.k = one_in(16) ? 2 : 1;
    if (blueprint->flavor == CUBEMM_FLAVOR_WGMMA && !one_in(4)) tiling->partition.n = tiling->stage.n = 1;
    if (blueprint->algorithm == CUBEMM_ALGORITHM_PERSISTENT && !one_in(4)) tiling->partition.k = 4;
}

static cubemm_staging draw_staging(cubemm_loader loader) {
    cubemm_staging staging = {.loader = loader};
    staging.orientation = (cubemm_orientation)ONE_OF(0, 0, 1, 2);
    staging.tile_order = (cubemm_order)draw_below(2);
    staging.swizzle = ONE_OF(0, 0, 0, 32, 64, 128);
    staging.global_vector = one_in(4) ? draw_count_up_to(16) : 0;
    staging.stage_vector = one_in(4) ? draw_count_up_to(16) : 0;
    staging.load_only = one_in(4);
    return staging;
}

static void draw_loader_settings(cubemm_blueprint *blueprint, const outline *given) {
    const bool can_bounce = blueprint->flavor == CUBEMM_FLAVOR_CMMA || one_in(16);
    blueprint->lhs_staging = draw_staging(given->lhs_loader);
    blueprint->rhs_staging = draw_staging(given->rhs_loader);
    if (given->lhs_loader == CUBEMM_LOADER_DECODING && !one_in(8)) {
        blueprint->lhs_staging.swizzle = blueprint->rhs_staging.swizzle = ONE_OF(64, 128, 128);
        blueprint->lhs_staging.load_only = blueprint->rhs_staging.load_only =
            given->algorithm == CUBEMM_ALGORITHM_DOUBLE;
    }
    if (can_bounce && one_in(4)) blueprint->lhs_staging.flavor = CUBEMM_FLAVOR_BOUNCE;
    if (can_bounce && one_in(2)) blueprint->sums_flavor = CUBEMM_FLAVOR_BOUNCE;
    blueprint->inner_product = one_in(2);
    blueprint->double_partition = one_in(3);
    blueprint->strict = one_in(4);
    blueprint->preloads = one_in(3);
}

outline draw_outline(int plane_size, bool amd) {
    outline self = {.plane_size = plane_size, .amd = amd};
    self.flavor = (cubemm_flavor)(1 + draw_below(CUBEMM_FLAVOR_BOUNCE));
    self.algorithm = (cubemm_algorithm)(1 + draw_below(CUBEMM_ALGORITHM_STREAMING));
    self.lhs_loader = (cubemm_loader)draw_below(CUBEMM_LOADER_TMA + 1);
    self.rhs_loader = one_in(2) ? self.lhs_loader : (cubemm_loader)draw_below(CUBEMM_LOADER_TMA + 1);
    if (self.algorithm == CUBEMM_ALGORITHM_ORDERED && !one_in(8)) self.lhs_loader = CUBEMM_LOADER_ORDERED;
    if (self.algorithm <= CUBEMM_ALGORITHM_DOUBLE && one_in(4))
        self.lhs_loader = self.rhs_loader = CUBEMM_LOADER_DECODING;
    if (amd && one_in(2)) self.flavor = CUBEMM_FLAVOR_MMA;
    /* The persistent algorithm has the most to go wrong, and the fewest valid blueprints. */
    if (one_in(12)) {
        self.algorithm = CUBEMM_ALGORITHM_PERSISTENT;
        self.flavor = one_in(4) ? CUBEMM_FLAVOR_MMA : CUBEMM_FLAVOR_WGMMA;
    }
    if (one_in(10)) {
        self.algorithm = CUBEMM_ALGORITHM_QUANTIZED;
        self.flavor =
            (cubemm_flavor)ONE_OF(CUBEMM_FLAVOR_MMA, CUBEMM_FLAVOR_MMA, CUBEMM_FLAVOR_WGMMA, CUBEMM_FLAVOR_PLANE_VEC);
    }
    return self;
}

static cubemm_blueprint draw_quantized(const outline *given) {
    const bool by_planes = given->flavor == CUBEMM_FLAVOR_MMA, by_warpgroups = given->flavor == CUBEMM_FLAVOR_WGMMA;
    cubemm_blueprint blueprint = {.flavor = given->flavor,
                                  .algorithm = given->algorithm,
                                  .plane_size = given->plane_size,
                                  .teams = 1,
                                  .swapped = true};
    cubemm_tiling *const tiling = &blueprint.tiling;
    blueprint.lhs = (cubemm_type)ONE_OF(CUBEMM_F32, CUBEMM_F16, CUBEMM_BF16);
    blueprint.rhs = (cubemm_type)ONE_OF(CUBEMM_I4, CUBEMM_I8, CUBEMM_Q4_0, CUBEMM_Q8_0, CUBEMM_Q4_K, CUBEMM_Q5_K,
                                        CUBEMM_Q6_K, CUBEMM_MXFP4);
    if (one_in(3)) {
        blueprint.lhs = (cubemm_type)(CUBEMM_E4M3 + draw_below(3));
        blueprint.rhs = (cubemm_type)(CUBEMM_E4M3 + draw_below(3));
        blueprint.native = one_in(2);
        blueprint.core_scales = (cubemm_type)ONE_OF(CUBEMM_NO_TYPE, CUBEMM_NO_TYPE, CUBEMM_UE8M0, CUBEMM_UE4M3);
    }
    if (blueprint.lhs == CUBEMM_F32) blueprint.precision = CUBEMM_PRECISION_INT8;
    tiling->tile = (cubemm_size){by_warpgroups ? 64 : given->plane_size / 2,
                                 by_warpgroups ? 128
                                 : by_planes   ? 8
                                               : 2,
                                 16 << draw_below(4)};
    tiling->partition = (cubemm_size){1, 1, 64 * (1 + draw_below(4)) / tiling->tile.k};
    tiling->stage = (cubemm_size){draw_count_up_to(4), 1, 1};
    if (by_planes)
        tiling->partition.m = draw_count_up_to(4), tiling->partition.n = draw_count_up_to(8),
        tiling->stage.n = draw_count_up_to(3);
    blueprint.stages = 2 + draw_below(4);
    return blueprint;
}

cubemm_blueprint draw_blueprint(const outline *given) {
    if (given->algorithm == CUBEMM_ALGORITHM_QUANTIZED) return draw_quantized(given);
    const cubemm_algorithm algorithm = given->algorithm;
    cubemm_blueprint blueprint = {.flavor = given->flavor, .algorithm = algorithm, .plane_size = given->plane_size};
    blueprint.lhs = (cubemm_type)(CUBEMM_F32 + draw_below(CUBEMM_U64 - CUBEMM_F32 + 1));
    if (algorithm == CUBEMM_ALGORITHM_STREAMING) blueprint.lhs = CUBEMM_F32;
    blueprint.rhs = cubemm_type_size(blueprint.lhs) == 1 ? (cubemm_type)ONE_OF(CUBEMM_I8, CUBEMM_U8) : blueprint.lhs;
    if (blueprint.lhs == CUBEMM_F32 || one_in(16))
        blueprint.precision =
            (cubemm_precision)ONE_OF(CUBEMM_PRECISION_FULL, CUBEMM_PRECISION_TF32, CUBEMM_PRECISION_FLEX32);
    draw_tiling(&blueprint, given->amd);
    blueprint.stages = ONE_OF(1, 1, 1, 2, 2, 2, 3, 4, 5, 13);
    blueprint.teams = one_in(4) ? 2 + draw_below(3) : 1;
    blueprint.swapped = one_in(given->flavor == CUBEMM_FLAVOR_WGMMA ? 3 : 16);
    blueprint.bounds = one_in(3) ? (cubemm_bounds)draw_below(CUBEMM_BOUNDS_TERMINATE + 1) : CUBEMM_BOUNDS_CHECKED;
    blueprint.narrow_offsets = one_in(4);
    if ((algorithm >= CUBEMM_ALGORITHM_SIMPLE && algorithm <= CUBEMM_ALGORITHM_SPECIALIZED) || one_in(16))
        draw_loader_settings(&blueprint, given);
    return blueprint;
}

static placement draw_placement(bool awkward, bool is_input) {
    placement place = {.pitch = one_in(4) ? PITCH_DENSE : PITCH_ALIGNED};
    place.column_major = is_input ? one_in(2) : one_in(8);
    if (is_input && one_in(4)) place.broadcast = (uint32_t)BATCH_0 << draw_below(2);
    if (!awkward) return place;
    place.pitch = (pitch)draw_below(PITCH_ODD_BATCH + 1);
    if (one_in(4)) place.gap = 1 + draw_below(2);
    if (one_in(4)) place.shift = 1 + draw_below(8);
    if (one_in(4)) place.reversed = (uint32_t)draw_below(BATCH_2);
    if (is_input && one_in(8)) place.repeated = (uint32_t)draw_below(BATCH_2);
    return place;
}

static int64_t draw_extent(int block, int most_blocks, bool whole) {
    const int64_t blocks = 1 + draw_below(most_blocks), extent = blocks * block - draw_below(block);
    if (whole || one_in(4)) return blocks * block;
    if (one_in(10)) return 1;
    return one_in(2) ? (extent + 15) / 16 * 16 : extent;
}

/* Along the problem's axes. */
static cubemm_size block_of(const cubemm_blueprint *blueprint) {
    const cubemm_tiling *const tiling = &blueprint->tiling;
    const int rows = tiling->tile.m * tiling->partition.m * tiling->stage.m;
    const int cols = tiling->tile.n * tiling->partition.n * tiling->stage.n;
    return (cubemm_size){blueprint->swapped ? cols : rows, blueprint->swapped ? rows : cols,
                         tiling->tile.k * tiling->partition.k * tiling->stage.k};
}

/* In products. */
static int64_t budget_of(cubemm_flavor flavor) {
    if (flavor == CUBEMM_FLAVOR_WGMMA) return 1 << 25;
    return flavor == CUBEMM_FLAVOR_MMA || flavor == CUBEMM_FLAVOR_CMMA ? 1 << 21 : 1 << 19;
}

bool is_affordable(const cubemm_blueprint *blueprint) {
    const cubemm_size block = block_of(blueprint);
    return (int64_t)block.m * block.n * block.k <= budget_of(blueprint->flavor);
}

/* With the padding of whole blocks. Each output costs as much as several products. */
static int64_t work_of(const test_case *test, cubemm_size block) {
    const int64_t rows = (test->m + block.m - 1) / block.m, cols = (test->n + block.n - 1) / block.n;
    const int64_t steps = (test->k + block.k - 1) / block.k;
    return batch_count(test->batch) * rows * block.m * cols * block.n * (steps * block.k + 16);
}

/* A few blocks along every axis, drawn again until they are quick to emulate or the tries run out. */
static void draw_shape(test_case *test, const cubemm_blueprint *blueprint) {
    const cubemm_size block = block_of(blueprint);
    const bool whole = blueprint->bounds != CUBEMM_BOUNDS_CHECKED && one_in(2);
    for (int tries = SHAPE_TRIES; tries >= 0; tries--) {
        test->m = draw_extent(block.m, tries ? 4 : 1, whole);
        test->n = draw_extent(block.n, tries ? 4 : 1, whole);
        test->k = draw_extent(block.k, tries ? blueprint->stages + 3 : 2, whole);
        memset(test->batch, 0, sizeof test->batch);
        for (int axis = 0; axis < CUBEMMI_MAX_BATCH_RANK && tries && one_in(3); axis++)
            test->batch[axis] = 2 + draw_below(2);
        if (work_of(test, block) <= budget_of(blueprint->flavor)) return;
    }
}

static void draw_share(int *partition, int *cubes) {
    const int count = ONE_OF(0, 0, 1, 2, 3, 5);
    *(one_in(2) ? partition : cubes) = count;
}

static cubemm_mapping draw_mapping(void) {
    cubemm_mapping mapping = {0};
    draw_share(&mapping.partition.m, &mapping.cubes.m);
    draw_share(&mapping.partition.n, &mapping.cubes.n);
    draw_share(&mapping.partition.batch, &mapping.cubes.batch);
    mapping.span_order = (cubemm_order)draw_below(CUBEMM_ORDER_SWIZZLE_COL + 1);
    mapping.count_plan = (cubemm_count_plan)draw_below(CUBEMM_COUNT_SPREAD + 1);
    mapping.dispatch = (cubemm_dispatch)draw_below(CUBEMM_DISPATCH_SWIZZLE_TRANSPOSED + 1);
    mapping.global_order = (cubemm_order)draw_below(CUBEMM_ORDER_SWIZZLE_COL + 1);
    mapping.width = draw_below(4);
    mapping.slack = ONE_OF(0, 30, 100);
    return mapping;
}

static cubemm_schedule draw_schedule(void) {
    cubemm_schedule schedule = {0};
    if (one_in(2)) schedule.mapping = draw_mapping();
    if (one_in(2)) schedule.cluster_m = ONE_OF(2, 2, 3, 4);
    if (one_in(2)) schedule.cluster_n = ONE_OF(2, 2, 3, 4);
    if (!one_in(4)) schedule.cluster_splits = 1 + draw_below(8);
    if (one_in(4)) schedule.workspace_splits = 1 + draw_below(5);
    schedule.band = draw_below(4);
    schedule.repack_lhs = one_in(6);
    schedule.repack_rhs = one_in(6);
    return schedule;
}

static cubemm_type draw_out_type(cubemm_type input) {
    return is_half_type(input) ? (cubemm_type)ONE_OF((int)input, CUBEMM_F32, CUBEMM_F16, CUBEMM_BF16)
                               : accumulator_type(input);
}

static epilogue draw_epilogue(const test_case *test) {
    epilogue form = {.activation = nth_activation(draw_below(ACTIVATIONS))};
    const bool custom = form.activation == CUBEMM_ACTIVATION_CUSTOM;
    form.role = nth_aux_role(draw_below(AUX_ROLES - (form.activation ? 1 : 2)));
    if (custom && form.role == CUBEMM_AUX_DERIVATIVE) form.role = CUBEMM_AUX_ARGUMENT;
    form.aux = draw_placement(one_in(3), form.role != CUBEMM_AUX_SAVE && one_in(2));
    form.aux_type = one_in(2) ? test->out_type : draw_out_type(test->lhs_type);
    if (!form.role || form.role == CUBEMM_AUX_SAVE) return form;
    form.aux_is_out = one_in(4);
    if (one_in(4)) form.aux.broadcast |= (uint32_t)draw_below(BATCH_0);
    return form;
}

/* Shares out the case's rows, all or most of them. */
static void draw_groups(test_case *test) {
    grouping *const form = &test->groups;
    int64_t rest = test->m;
    memset(test->batch, 0, sizeof test->batch);
    test->batch[0] = 1 + draw_below(GROUP_CYCLE);
    form->present = true;
    for (int64_t i = 0; i < test->batch[0]; i++) {
        const int64_t count = one_in(4) ? 0 : one_in(4) ? rest : draw_below((int)rest + 1);
        form->rows[shuffled(i, test->batch[0])] = count;
        rest -= count;
    }
    form->gathers_from = one_in(3) ? 1 + draw_below(2 * (int)test->m) : 0;
    form->scatters = one_in(3);
}

static void draw_features(test_case *test, features wanted) {
    if (wanted.activates) test->epilogue = draw_epilogue(test);
    if (wanted.grouped) draw_groups(test);
    if (!wanted.pointers) return;
    if (!test->batch[0]) test->batch[0] = 2;
    test->lhs.pointers = one_in(2);
    test->rhs.pointers = one_in(2);
    test->out.pointers = one_in(2) && test->bias_kind != BIAS_IS_OUT && !test->epilogue.aux_is_out;
}

features draw_wanted_features(void) {
    features wanted = {.activates = one_in(3)};
    wanted.pointers = one_in(5);
    wanted.grouped = one_in(4);
    return wanted;
}

/* Keeps each case with the chance that leaves all equally likely. */
typedef struct lottery {
    test_case kept;
    int seen;
} lottery;

static void enter_lottery(const test_case *test, void *context) {
    lottery *const self = context;
    if (one_in(++self->seen)) self->kept = *test;
}

test_case draw_case(const cubemm_kernel *kernel, features wanted) {
    lottery own = {0};
    visit_own_cases(kernel, LEVEL_SMALL, (uint64_t)draw_below(INT32_MAX), enter_lottery, &own);
    if (own.seen) return own.kept;
    const cubemm_blueprint *const blueprint = &kernel->blueprint;
    test_case test = {.kernel = kernel, .lhs_type = blueprint->lhs, .rhs_type = blueprint->rhs};
    test.precision = blueprint->precision;
    test.out_type = draw_out_type(test.lhs_type);
    test.bias_type = draw_out_type(test.lhs_type);
    test.seed = (uint64_t)draw_below(INT32_MAX);
    draw_shape(&test, blueprint);
    test.lhs = draw_placement(one_in(3), true);
    test.rhs = draw_placement(one_in(3), true);
    test.out = draw_placement(one_in(3), false);
    test.bias = draw_placement(one_in(3), true);
    test.bias.broadcast |= (uint32_t)draw_below(BATCH_0);
    test.bias_kind = (bias_kind)ONE_OF(BIAS_NONE, BIAS_NONE, BIAS_OWN, BIAS_OWN, BIAS_IS_OUT);
    test.scaled = true;
    test.alpha = ONE_OF(1, 1, 2, 3);
    test.beta = ONE_OF(0, 0, 1, 2);
    test.planned = one_in(4);
    draw_features(&test, wanted);
    if (!one_in(40)) test.schedule = draw_schedule();
    return test;
}
