/* Each rule of the four levels, broken by the smallest change to a good blueprint. */
#include "unit.h"

#define BLUEPRINT(type, flavor_name, algorithm_name, ring, ...)                                                      \
    {                                                                                                                \
        .lhs = CUBEMM_##type, .rhs = CUBEMM_##type, .flavor = CUBEMM_FLAVOR_##flavor_name,                           \
        .algorithm = CUBEMM_ALGORITHM_##algorithm_name, .tiling = {__VA_ARGS__}, .plane_size = 32, .stages = (ring), \
        .teams = 1                                                                                                   \
    }
static const cubemm_blueprint registers = BLUEPRINT(F32, REGISTER, MULTISTAGE, 2, {4, 4, 1}, {2, 2, 8}, {16, 16, 1});
static const cubemm_blueprint plane_vec = BLUEPRINT(BF16, PLANE_VEC, DIRECT, 1, {1, 1, 256}, {2, 4, 1}, {1, 4, 1});
static const cubemm_blueprint mma = BLUEPRINT(BF16, MMA, MULTISTAGE, 3, {16, 8, 16}, {4, 8, 4}, {2, 2, 1});
static const cubemm_blueprint wgmma = BLUEPRINT(BF16, WGMMA, SPECIALIZED, 4, {64, 256, 16}, {1, 1, 4}, {2, 1, 1});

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
    INVALID(TILE_TYPES, "types 4 and 3", mma, b.rhs = CUBEMM_F16);
    INVALID(TILE_TYPES, "types 7 and 10", registers, b.lhs = CUBEMM_I32, b.rhs = CUBEMM_U32);
    INVALID(TILE_TYPES, "types 2 and 2", wgmma, b.lhs = b.rhs = CUBEMM_F64, b.tiling.tile = (cubemm_size){64, 64, 4});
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
}

static void break_global_rules(void) {
    INVALID(GLOBAL_FLAVOR, "algorithm 4 cannot feed tile flavor 3", mma, b.algorithm = CUBEMM_ALGORITHM_SPECIALIZED);
    INVALID(GLOBAL_FLAVOR, "algorithm 2", registers, b.algorithm = CUBEMM_ALGORITHM_PACKED);
    INVALID(GLOBAL_FLAVOR, "algorithm 3", wgmma, b.algorithm = CUBEMM_ALGORITHM_MULTISTAGE);
    INVALID(GLOBAL_STAGES, "1 stages", mma, b.stages = 1);
    INVALID(GLOBAL_STAGES, "31 stages", wgmma, b.stages = 31);
    INVALID(GLOBAL_STAGES, "2 stages", plane_vec, b.stages = 2);
    INVALID(GLOBAL_FRAGMENTS, "not 9", registers, b.tiling.partition.k = 9);
    INVALID(GLOBAL_LOAD_SHARE, "768 vectors does not divide among 128", mma, b.tiling.partition.m = 3);
    INVALID(GLOBAL_BOX, "320 rows", wgmma, b.tiling.stage.m = 1, b.tiling.partition.m = 5, b.tiling.tile.n = 32);
    INVALID(GLOBAL_STRIP, "40 columns", wgmma, b.tiling.tile.n = 40);
}

static void break_batch_rules(void) {
    INVALID(BATCH_TEAMS, "2 teams of 128", mma, b.teams = 2);
    INVALID(BATCH_TEAMS, "2 teams of 256", wgmma, b.teams = 2);
    INVALID(BATCH_TEAMS, "2 teams", plane_vec, b.teams = 2);
    UNAVAILABLE(CUBE_UNITS, "128 units is above this device's 127", mma, d.max_cube_units = 127);
    UNAVAILABLE(SHARED_MEMORY, "98304 bytes", mma, d.max_shared_bytes = 98303);
}

static void break_match_rules(void) {
    cubemm_problem problem = {.lhs = {.type = CUBEMM_BF16}, .rhs = {.type = CUBEMM_BF16}, .batch_invariant = true};
    cubemm_blueprint narrowing = mma;
    narrowing.precision = CUBEMM_PRECISION_TF32;
    expect_verdict(cubemmi_validate_match(&mma, &problem), CUBEMMI_RULE_NONE, CUBEMM_OK, "");
    expect_verdict(cubemmi_validate_match(&registers, &problem), CUBEMMI_RULE_PROBLEM_TYPES, CUBEMM_INVALID_CONFIG,
                   "types 4 and 4");
    expect_verdict(cubemmi_validate_match(&narrowing, &problem), CUBEMMI_RULE_PROBLEM_PRECISION, CUBEMM_INVALID_CONFIG,
                   "options.precision");
    expect_verdict(cubemmi_validate_match(&plane_vec, &problem), CUBEMMI_RULE_PROBLEM_INVARIANCE, CUBEMM_INVALID_CONFIG,
                   "options.batch_invariant");
    problem.precision = CUBEMM_PRECISION_TF32;
    expect_verdict(cubemmi_validate_match(&narrowing, &problem), CUBEMMI_RULE_NONE, CUBEMM_OK, "");
}

/* The rules from PROBLEM_LAYOUT on belong to selection, and are tested with it. */
Test(rules, every_rule_can_be_broken) {
    break_tile_rules();
    break_stage_rules();
    break_global_rules();
    break_batch_rules();
    break_match_rules();
    for (int rule = 0; rule < CUBEMMI_RULE_PROBLEM_LAYOUT; rule++)
        cr_expect(covered[rule], "rule %d has no test", rule);
}

Test(rules, good_blueprints_pass_at_exactly_their_needs) {
    const cubemm_blueprint good[] = {registers, plane_vec, mma, wgmma};
    for (size_t i = 0; i < COUNT(good); i++) {
        const cubemmi_batch_config needs = cubemmi_expand(good[i]);
        const cubemmi_device device = {.features = needs.global.stage.tile.features,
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
    cr_expect(batch.units == 3 * 128 && batch.persistent && batch.shared_bytes <= 227 * 1024);
}

Test(rules, every_cpu_kernel_is_valid) {
    for (int i = 0; i < cubemm_cpu_kernel_count(); i++)
        expect_verdict(cubemmi_validate(cubemm_cpu_kernel(i)->blueprint, cubemmi_unlimited_device(1)),
                       CUBEMMI_RULE_NONE, CUBEMM_OK, "");
}
