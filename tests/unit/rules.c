/* Each rule of the four levels, broken by the smallest change to a good blueprint. */
#include "unit.h"
#include "cubemm_cuda.h"

#define BLUEPRINT(type, flavor_name, algorithm_name, ring, ...)                                                      \
    {                                                                                                                \
        .lhs = CUBEMM_##type, .rhs = CUBEMM_##type, .flavor = CUBEMM_FLAVOR_##flavor_name,                           \
        .algorithm = CUBEMM_ALGORITHM_##algorithm_name, .tiling = {__VA_ARGS__}, .plane_size = 32, .stages = (ring), \
        .teams = 1                                                                                                   \
    }
static const cubemm_blueprint registers = BLUEPRINT(F32, REGISTER, MULTISTAGE, 2, {4, 4, 1}, {2, 2, 8}, {16, 16, 1});
static const cubemm_blueprint plane_vec = BLUEPRINT(BF16, PLANE_VEC, DIRECT, 1, {1, 1, 256}, {2, 4, 1}, {1, 4, 1});
static const cubemm_blueprint mma = BLUEPRINT(BF16, MMA, MULTISTAGE, 3, {16, 8, 16}, {4, 8, 4}, {2, 2, 1});
static const cubemm_blueprint wgmma = BLUEPRINT(BF16, WGMMA, PERSISTENT, 4, {64, 256, 16}, {1, 1, 4}, {2, 1, 1});
static const cubemm_blueprint simple = BLUEPRINT(F16, MMA, SIMPLE, 1, {16, 8, 16}, {2, 4, 2}, {2, 2, 1});
static const cubemm_blueprint cmma = BLUEPRINT(F16, CMMA, DOUBLE, 2, {16, 16, 16}, {2, 2, 2}, {2, 2, 1});
static const cubemm_blueprint units = BLUEPRINT(F32, REGISTER, SIMPLE, 1, {4, 4, 4}, {1, 1, 2}, {8, 8, 1});
static const cubemm_blueprint vec_mat = BLUEPRINT(F32, PLANE_VEC, SIMPLE, 1, {1, 4, 128}, {1, 1, 1}, {1, 2, 1});
static const cubemm_blueprint naive = BLUEPRINT(F32, REGISTER, NAIVE, 1, {1, 1, 4}, {1, 1, 1}, {8, 32, 1});
static const cubemm_blueprint codes = {.lhs = CUBEMM_BF16,
                                       .rhs = CUBEMM_Q4_K,
                                       .flavor = CUBEMM_FLAVOR_MMA,
                                       .algorithm = CUBEMM_ALGORITHM_QUANTIZED,
                                       .tiling = {{16, 8, 32}, {1, 2, 8}, {4, 1, 1}},
                                       .plane_size = 32,
                                       .stages = 3,
                                       .teams = 1,
                                       .swapped = true};

#define LOADER(input, name) (b.input##_staging.loader = CUBEMM_LOADER_##name)
#define ORDERED (b.algorithm = CUBEMM_ALGORITHM_ORDERED, LOADER(lhs, ORDERED))

static bool covered[CUBEMMI_RULE_COUNT];

static void expect_verdict(cubemmi_verdict verdict, cubemmi_rule rule, cubemm_status status, const char *words) {
    cubemm_error error = {""};
    const cubemm_status actual = cubemmi_enforce(verdict, "kernel", &error);
    cr_expect(verdict.broken == rule && actual == status && strstr(error.message, words),
              "wanted rule %d, %s, with \"%s\", but got %s: %s", rule, cubemm_status_name(status), words,
              cubemm_status_name(actual), error.message);
    covered[rule] = true;
}

/* `change` edits the blueprint b or the device d. A fault of the blueprint is the same on a device with nothing. */
#define BREAKS(rule, status, words, base, change)                                                \
    do {                                                                                         \
        cubemm_blueprint b = base;                                                               \
        cubemmi_device d = cubemmi_unlimited_device(32);                                         \
        change;                                                                                  \
        expect_verdict(cubemmi_validate(b, d), CUBEMMI_RULE_##rule, CUBEMM_##status, words);     \
        d.features = 0;                                                                          \
        if (CUBEMM_##status == CUBEMM_INVALID_CONFIG)                                            \
            expect_verdict(cubemmi_validate(b, d), CUBEMMI_RULE_##rule, CUBEMM_##status, #rule); \
    } while (0)
#define INVALID(rule, words, base, ...) BREAKS(rule, INVALID_CONFIG, words, base, (__VA_ARGS__))
#define UNAVAILABLE(rule, words, base, ...) BREAKS(rule, UNAVAILABLE, words, base, (__VA_ARGS__))

static void break_tile_rules(void) {
    INVALID(SIZE_RANGE, "is 0, outside 1..8192", mma, b.tiling.partition.n = 0);
    INVALID(SIZE_RANGE, "is -1,", mma, b.teams = -1);
    INVALID(SIZE_RANGE, "is 16384,", mma, b.tiling.stage.m = 256);
    INVALID(TILE_TYPES, "types 2052 and 2051", mma, b.rhs = CUBEMM_F16);
    INVALID(TILE_TYPES, "types 2055 and 2058", registers, b.lhs = CUBEMM_I32, b.rhs = CUBEMM_U32);
    INVALID(TILE_TYPES, "types 2050 and 2050", wgmma, b.lhs = b.rhs = CUBEMM_F64,
            b.tiling.tile = (cubemm_size){64, 64, 4});
    INVALID(SIZE_RANGE, "is 2097152, outside 1..1048576", mma, b.tiling.stage.m = 32, b.tiling.stage.n = 16);
    INVALID(SETTING_RANGE, "is 8, outside 0..7", simple, b.rhs_staging.loader = (cubemm_loader)8);
    INVALID(SETTING_RANGE, "is 2, outside 0..1", simple, b.lhs_staging.tile_order = CUBEMM_ORDER_SWIZZLE_ROW);
    INVALID(SETTING_UNUSED, "algorithm 3", mma, b.lhs_staging.swizzle = 64);
    INVALID(SETTING_UNUSED, "algorithm 4", wgmma, b.bounds = CUBEMM_BOUNDS_NONE);
    INVALID(SETTING_UNUSED, "algorithm 1", plane_vec, b.narrow_offsets = true);
    INVALID(TILE_TYPES, "types 2055 and 2055", simple, b.lhs = b.rhs = CUBEMM_I32);
    INVALID(TILE_TYPES, "types 2053 and 2054", cmma, b.lhs = CUBEMM_I8, b.rhs = CUBEMM_U8);
    INVALID(TILE_ROLE, "bounce", cmma, b.rhs_staging.flavor = CUBEMM_FLAVOR_BOUNCE);
    INVALID(TILE_ROLE, "bounce", cmma, b.flavor = CUBEMM_FLAVOR_BOUNCE);
    INVALID(TILE_MIX, "flavor 3 cannot have a fragment of flavor 7", simple, b.sums_flavor = CUBEMM_FLAVOR_BOUNCE);
    INVALID(TILE_MIX, "flavor 5 cannot have a fragment of flavor 3", cmma, b.lhs_staging.flavor = CUBEMM_FLAVOR_MMA);
    INVALID(TILE_MIX, "flavor 5 cannot have a fragment of flavor 1", cmma,
            b.rhs_staging.flavor = CUBEMM_FLAVOR_REGISTER);
    INVALID(TILE_PRECISION, "flex32", mma, b.lhs = b.rhs = CUBEMM_F32, b.precision = CUBEMM_PRECISION_FLEX32);
    INVALID(TILE_SHAPE, "4x64", cmma, b.tiling.tile = (cubemm_size){4, 64, 16});
    INVALID(TILE_SHAPE, "4x1", naive, b.tiling.tile.m = 4);
    INVALID(TILE_DEPTH, "is 8, but the flavor's is 16", cmma, b.tiling.tile.k = 8);
    INVALID(TILE_LANES, "16 does not divide among 32", vec_mat, b.flavor = CUBEMM_FLAVOR_INTERLEAVED,
            b.tiling.tile.k = 16);
    INVALID(TILE_FLAVOR, "flavor 0", mma, b.flavor = (cubemm_flavor)0);
    INVALID(TILE_PRECISION, "tf32", registers, b.precision = CUBEMM_PRECISION_TF32);
    INVALID(TILE_PRECISION, "tf32", mma, b.lhs = b.rhs = CUBEMM_F32, b.tiling.tile.k = 8);
    INVALID(TILE_SHAPE, "8x8", mma, b.tiling.tile.m = 8);
    INVALID(TILE_SHAPE, "64x12", wgmma, b.tiling.tile.n = 12);
    INVALID(TILE_SHAPE, "4x3", registers, b.tiling.tile.n = 3);
    INVALID(TILE_SHAPE, "2x1", plane_vec, b.tiling.tile.m = 2);
    INVALID(TILE_DEPTH, "is 32, but the flavor's is 16", mma, b.tiling.tile.k = 32, b.tiling.partition.k = 2);
    INVALID(TILE_DEPTH, "is 128, but the flavor's is 256", plane_vec, b.tiling.tile.k = 128);
    UNAVAILABLE(FEATURE, "0x4, and has 0x2", mma, d.features = CUBEMMI_FEATURE_MMA_F16);
    UNAVAILABLE(FEATURE, "0x10", wgmma, d.features &= ~(uint32_t)CUBEMMI_FEATURE_WGMMA);
    UNAVAILABLE(CMMA, "the MMA flavor uses the matrix cores", cmma, d.features = CUBEMMI_FEATURE_WMMA);
    UNAVAILABLE(PLANE_SIZE, "32 units, but this device's have 64", mma, d.plane_size = 64);
}

static void break_stage_rules(void) {
    INVALID(STAGE_DEPTH, "2 partitions", mma, b.tiling.stage.k = 2);
    INVALID(STAGE_LANES, "6x16", registers, b.tiling.stage.m = 6);
    INVALID(STAGE_LANES, "16x4", registers, b.tiling.stage.n = 4);
    INVALID(STAGE_ROW_BYTES, "256 bytes", mma, b.tiling.partition.k = 8);
    INVALID(STAGE_ROW_BYTES, "64 bytes", wgmma, b.tiling.partition.k = 2);
    INVALID(STAGE_WARPGROUP_TILES, "2 tiles", wgmma, b.tiling.partition.n = 2);
    INVALID(STAGE_ACCUMULATORS, "256 accumulator registers, above 192", wgmma, b.tiling.partition.m = 2);
    INVALID(STAGE_ACCUMULATORS, "64 accumulator registers, above 32", plane_vec, b.tiling.partition.m = 16);
    INVALID(STAGE_LANES, "6x8", units, b.tiling.stage.m = 6);
    INVALID(STAGE_FRAGMENTS, "80 registers of one input, above 64", units, b.tiling.partition.m = 5);
    INVALID(STAGE_DOUBLE_PARTITION, "2 tiles wide", units, b.double_partition = true);
    INVALID(STAGE_SWIZZLE, "16 bytes", simple, b.rhs_staging.swizzle = 16);
    INVALID(STAGE_ORIENTATION, "along k", vec_mat, b.rhs_staging.orientation = CUBEMM_ORIENTATION_ACROSS_K);
    INVALID(STAGE_VECTOR, "8 elements", units, b.lhs_staging.stage_vector = 8);
    INVALID(STAGE_VECTOR, "rows of 2", units, b.lhs_staging.stage_vector = 4, b.tiling.tile.k = 2);
    INVALID(STAGE_CMMA_SWIZZLE, "bounce", cmma, b.lhs_staging.swizzle = 32);
    INVALID(STAGE_CMMA_ALIGNMENT, "16 bytes are not aligned to 32", cmma, LOADER(rhs, STRIDED),
            b.tiling.tile = (cubemm_size){32, 8, 16});
}

static void break_loader_rules(void) {
    INVALID(GLOBAL_LOAD_ONLY, "load-only", simple, b.rhs_staging.load_only = true);
    INVALID(GLOBAL_LOAD_ONLY, "load-only", cmma, ORDERED, b.lhs_staging.load_only = true);
    INVALID(GLOBAL_ORDERED, "not 2", cmma, ORDERED);
    INVALID(GLOBAL_ORDERED, "ordered loader", cmma, ORDERED, b.tiling.stage.n = 1, LOADER(lhs, CYCLIC));
    INVALID(GLOBAL_LOAD_SHARE, "192 vectors of a stage do not divide among 128", simple, b.strict = true,
            b.tiling.partition = (cubemm_size){3, 4, 1});
    INVALID(GLOBAL_BOX, "512 rows", simple, LOADER(lhs, TMA), b.tiling.stage.m = 16);
    INVALID(LOADER_VECTOR, "16 elements", simple, b.lhs_staging.global_vector = 16);
    INVALID(LOADER_VECTOR, "3 elements", simple, b.rhs_staging.global_vector = 3);
    INVALID(LOADER_TILES, "6 tiles, or rows of them, do not divide among 4", simple, LOADER(lhs, TILEWISE),
            b.tiling.partition = (cubemm_size){3, 4, 1});
    INVALID(LOADER_TILES, "2 tiles, or rows", simple, LOADER(lhs, ORDERED), b.tiling.partition.m = 1);
    INVALID(LOADER_ORDERED, "only for lhs", simple, LOADER(rhs, ORDERED));
    INVALID(LOADER_COPY, "16 bytes", units, LOADER(lhs, ASYNC_CYCLIC), b.tiling.tile.k = 2);
    INVALID(LOADER_COPY, "type", simple, LOADER(rhs, TMA), b.lhs = b.rhs = CUBEMM_F32,
            b.precision = CUBEMM_PRECISION_FLEX32);
    INVALID(LOADER_TMA_ROWS, "64 bytes into aligned boxes 128", simple, LOADER(lhs, TMA), b.lhs_staging.swizzle = 128);
    INVALID(LOADER_DECODING, "both inputs alike", simple, LOADER(rhs, DECODING));
    INVALID(LOADER_DECODING, "load-only", cmma, LOADER(lhs, DECODING), LOADER(rhs, DECODING));
    INVALID(LOADER_GROUPS, "64 bytes are not whole swizzles of 0", simple, LOADER(lhs, DECODING),
            LOADER(rhs, DECODING));
    INVALID(LOADER_CODES, "64 lines of 128 values", codes, b.tiling.partition.k = 4);
    UNAVAILABLE(ASYNC_COPY, "asynchronous", simple, LOADER(rhs, ASYNC_STRIDED), d.features = CUBEMMI_FEATURE_MMA_F16);
    UNAVAILABLE(BARRIER, "barriers", cmma, b.algorithm = CUBEMM_ALGORITHM_SPECIALIZED,
                d.features = CUBEMMI_FEATURE_CMMA);
    UNAVAILABLE(TMA, "no TMA", simple, LOADER(lhs, TMA), d.features = CUBEMMI_FEATURE_MMA_F16);
}

static void break_global_rules(void) {
    INVALID(GLOBAL_FLAVOR, "algorithm 4 cannot feed tile flavor 3", mma, b.algorithm = CUBEMM_ALGORITHM_PERSISTENT);
    INVALID(GLOBAL_FLAVOR, "algorithm 2", registers, b.algorithm = CUBEMM_ALGORITHM_PACKED);
    INVALID(GLOBAL_FLAVOR, "algorithm 3", wgmma, b.algorithm = CUBEMM_ALGORITHM_MULTISTAGE);
    INVALID(GLOBAL_STAGES, "1 stages", mma, b.stages = 1);
    INVALID(GLOBAL_STAGES, "31 stages", wgmma, b.stages = 31);
    INVALID(GLOBAL_STAGES, "2 stages", plane_vec, b.stages = 2);
    INVALID(GLOBAL_STAGES, "3 stages", cmma, b.stages = 3);
    INVALID(GLOBAL_SWAPPED, "warpgroup", mma, b.swapped = true);
    INVALID(GLOBAL_SWAPPED, "one type", wgmma, b.swapped = true, b.lhs = CUBEMM_I8, b.rhs = CUBEMM_U8);
    INVALID(GLOBAL_BOUNDS, "no stage", simple, b.bounds = CUBEMM_BOUNDS_TERMINATE);
    INVALID(GLOBAL_PARTITION, "tiling", naive, b.tiling.partition.n = 2);
    INVALID(GLOBAL_PARTITION, "tiling", plane_vec, b.tiling.stage.m = 2);
    INVALID(GLOBAL_FRAGMENTS, "not 9", registers, b.tiling.partition.k = 9);
    INVALID(GLOBAL_LOAD_SHARE, "768 vectors of a stage do not divide among 128", mma, b.tiling.partition.m = 3);
    INVALID(GLOBAL_LOAD_ROW, "64 vectors is more than 32 units", registers, b.lhs = b.rhs = CUBEMM_F64,
            b.tiling = (cubemm_tiling){{4, 2, 1}, {1, 8, 8}, {4, 8, 1}});
    INVALID(GLOBAL_BOX, "320 rows", wgmma, b.tiling.stage.m = 1, b.tiling.partition.m = 5, b.tiling.tile.n = 32);
    INVALID(GLOBAL_STRIP, "40 columns", mma, b.tiling.partition.n = 5);
}

static void break_batch_rules(void) {
    INVALID(BATCH_TEAMS, "2 teams of 128", mma, b.teams = 2);
    INVALID(BATCH_TEAMS, "2 teams of 256", wgmma, b.teams = 2);
    INVALID(BATCH_TEAMS, "2 teams", plane_vec, b.teams = 2);
    UNAVAILABLE(CUBE_UNITS, "128 units is above this device's 127", mma, d.max_cube_units = 127);
    UNAVAILABLE(SHARED_MEMORY, "98304 bytes", mma, d.max_shared_bytes = 98303);
}

static cubemmi_verdict meet(cubemm_blueprint blueprint, const cubemmi_problem *problem) {
    const cubemmi_entry entry = {.kernel = {.blueprint = blueprint}, .config = cubemmi_expand(blueprint)};
    const cubemmi_device device = cubemmi_unlimited_device(32);
    return cubemmi_validate_entry(&entry, problem, &device);
}

static void break_match_rules(void) {
    cubemmi_problem problem = {.lhs = {.type = CUBEMM_BF16}, .rhs = {.type = CUBEMM_BF16}, .batch_invariant = true};
    cubemm_blueprint narrowing = mma;
    narrowing.precision = CUBEMM_PRECISION_TF32;
    expect_verdict(meet(mma, &problem), CUBEMMI_RULE_NONE, CUBEMM_OK, "");
    expect_verdict(meet(registers, &problem), CUBEMMI_RULE_PROBLEM_TYPES, CUBEMM_INVALID_CONFIG, "types 2052 and 2052");
    expect_verdict(meet(narrowing, &problem), CUBEMMI_RULE_PROBLEM_PRECISION, CUBEMM_INVALID_CONFIG,
                   "options.precision");
    expect_verdict(meet(plane_vec, &problem), CUBEMMI_RULE_PROBLEM_INVARIANCE, CUBEMM_INVALID_CONFIG,
                   "options.batch_invariant");
    problem.precision = CUBEMM_PRECISION_TF32;
    expect_verdict(meet(narrowing, &problem), CUBEMMI_RULE_NONE, CUBEMM_OK, "");
}

/* The rules from PROBLEM_LAYOUT on belong to selection, and are tested with it. */
Test(rules, every_rule_can_be_broken) {
    break_tile_rules();
    break_stage_rules();
    break_global_rules();
    break_loader_rules();
    break_batch_rules();
    break_match_rules();
    for (int rule = 0; rule < CUBEMMI_RULE_PROBLEM_LAYOUT; rule++)
        cr_expect(covered[rule], "rule %d has no test", rule);
}

Test(rules, good_blueprints_pass_at_exactly_their_needs) {
    const cubemm_blueprint good[] = {registers, plane_vec, mma, wgmma, simple, cmma, units, vec_mat, naive};
    for (size_t i = 0; i < COUNT(good); i++) {
        const cubemmi_batch_config needs = cubemmi_expand(good[i]);
        const cubemmi_device device = {.features = needs.global.features | needs.global.stage.tile.features,
                                       .plane_size = 32,
                                       .max_cube_units = needs.units,
                                       .max_shared_bytes = needs.shared_bytes};
        expect_verdict(cubemmi_validate(good[i], device), CUBEMMI_RULE_NONE, CUBEMM_OK, "");
    }
}

Test(rules, a_blueprint_expands_level_by_level) {
    const cubemmi_batch_config batch = cubemmi_expand(wgmma);
    const cubemmi_stage_config stage = batch.global.stage;
    cr_expect(stage.tile.units == 128 && stage.tile.accumulator == CUBEMM_F32);
    cr_expect(stage.block.m == 128 && stage.block.n == 256 && stage.block.k == 64 && stage.accumulators == 128);
    cr_expect(batch.global.ring_bytes == 4 * (128 + 256) * 64 * 2);
    cr_expect(batch.units == 3 * 128 && batch.global.persistent && batch.shared_bytes <= 227 * 1024);
}

static int load_planes(cubemm_loader lhs, cubemm_loader rhs, bool lhs_too, int partitions) {
    cubemm_blueprint b = cmma;
    b.lhs_staging = (cubemm_staging){.loader = lhs, .load_only = lhs_too};
    b.rhs_staging = (cubemm_staging){.loader = rhs, .load_only = true};
    b.tiling.stage.m = partitions;
    b.tiling.stage.n = 1;
    const cubemmi_batch_config batch = cubemmi_expand(b);
    cr_expect_eq(batch.units, 32 * (partitions + batch.global.load_planes));
    return batch.global.load_planes;
}

/* rhs has 4 tiles, and vectors for 4 planes; lhs has as many for each partition. */
Test(rules, load_only_planes_divide_the_work_and_match_the_others) {
    cr_expect_eq(cubemmi_expand(cmma).global.load_planes, 0);
    cr_expect_eq(load_planes(CUBEMM_LOADER_CYCLIC, CUBEMM_LOADER_CYCLIC, false, 1), 1);
    cr_expect_eq(load_planes(CUBEMM_LOADER_CYCLIC, CUBEMM_LOADER_TILEWISE, false, 3), 4, "the larger wins a tie");
    cr_expect_eq(load_planes(CUBEMM_LOADER_CYCLIC, CUBEMM_LOADER_CYCLIC, true, 8), 4, "both inputs must divide");
    cr_expect_eq(load_planes(CUBEMM_LOADER_TMA, CUBEMM_LOADER_TMA, true, 2), 2);
    cr_expect_eq(cubemmi_count_load_planes(18, 12, 4), 3);
}

Test(rules, stages_are_counted_for_each_input) {
    cubemm_blueprint b = cmma;
    b.tiling.stage.n = 1;
    const int lhs = 64 * 32 * 2, rhs = 32 * 32 * 2, scratch = 2 * 16 * 16 * 4;
    cr_expect_eq(cubemmi_expand(b).shared_bytes, 2 * lhs + 2 * rhs + scratch);
    (void)ORDERED;
    cr_expect_eq(cubemmi_expand(b).shared_bytes, lhs + 2 * rhs + scratch);
}
