/* Every reason to refuse a kernel: X(name, status, message). A message may show the verdict's two numbers. */
/* clang-format off */
#define CUBEMMI_RULES(X) \
    X(SIZE_RANGE, INVALID_CONFIG, "a size or count of the blueprint is %lld, outside 1..%lld") \
    /* tile */ \
    X(TILE_TYPES, INVALID_CONFIG, "the tile cannot multiply types %lld and %lld") \
    X(TILE_FLAVOR, INVALID_CONFIG, "there is no tile flavor %lld") \
    X(TILE_PRECISION, INVALID_CONFIG, "tf32 is for f32 on tensor cores, which have no other f32") \
    X(TILE_SHAPE, INVALID_CONFIG, "the flavor has no %lldx%lld tile") \
    X(TILE_DEPTH, INVALID_CONFIG, "the tile's k is %lld, but the flavor's is %lld") \
    X(FEATURE, UNAVAILABLE, "this device or build lacks the tile's instructions (it needs features %#llx, and has %#llx)") \
    X(PLANE_SIZE, UNAVAILABLE, "the kernel is for planes of %lld units, but this device's have %lld") \
    /* stage */ \
    X(STAGE_DEPTH, INVALID_CONFIG, "a stage has %lld partitions along k, not 1") \
    X(STAGE_LANES, INVALID_CONFIG, "%lldx%lld units do not divide into whole planes") \
    X(STAGE_ROW_BYTES, INVALID_CONFIG, "a swizzled stage cannot have rows of %lld bytes") \
    X(STAGE_WARPGROUP_TILES, INVALID_CONFIG, "a stage of warpgroup tiles is %lld tiles wide, not 1") \
    X(STAGE_ACCUMULATORS, INVALID_CONFIG, "a unit would hold %lld accumulator registers, above %lld") \
    /* global */ \
    X(GLOBAL_FLAVOR, INVALID_CONFIG, "algorithm %lld cannot feed tile flavor %lld") \
    X(GLOBAL_STAGES, INVALID_CONFIG, "the algorithm cannot work with %lld stages") \
    X(GLOBAL_FRAGMENTS, INVALID_CONFIG, "double-buffered fragments need an even number of tiles along k, not %lld") \
    X(GLOBAL_LOAD_SHARE, INVALID_CONFIG, "a stage of %lld vectors does not divide among %lld units") \
    X(GLOBAL_BOX, INVALID_CONFIG, "a stage of %lld rows is above TMA's %lld") \
    X(GLOBAL_STRIP, INVALID_CONFIG, "a plane's %lld columns do not divide into strips of %lld") \
    /* batch */ \
    X(BATCH_TEAMS, INVALID_CONFIG, "a cube cannot hold %lld teams of %lld units with this algorithm") \
    X(CUBE_UNITS, UNAVAILABLE, "a cube of %lld units is above this device's %lld") \
    X(SHARED_MEMORY, UNAVAILABLE, "the kernel needs %lld bytes of shared memory, above this device's %lld") \
    /* a kernel and a problem */ \
    X(PROBLEM_TYPES, INVALID_CONFIG, "the kernel is not for inputs of types %lld and %lld") \
    X(PROBLEM_PRECISION, INVALID_CONFIG, "the kernel narrows its inputs, which options.precision does not allow") \
    X(PROBLEM_INVARIANCE, INVALID_CONFIG, "options.batch_invariant rules out this order of summing k") \
    X(PROBLEM_LAYOUT, INVALID_CONFIG, "the kernel cannot read an input with strides %lld and %lld") \
    X(PROBLEM_ALIGNMENT, INVALID_CONFIG, "an input's rows are aligned to %lld bytes, but the kernel needs %lld") \
    X(PROBLEM_EXTENT, INVALID_CONFIG, "the problem has an extent or batch rank of %lld, above the kernel's %lld") \
    /* a schedule */ \
    X(SCHEDULE_CLUSTER, INVALID_CONFIG, "the kernel cannot run in %lldx%lld clusters") \
    X(SCHEDULE_SPLITS, INVALID_CONFIG, "the kernel cannot split k %lld ways in a cluster and %lld through the workspace") \
    X(SCHEDULE_BAND, INVALID_CONFIG, "a band cannot have %lld rows") \
    X(SCHEDULE_WORKSPACE, INVALID_CONFIG, "the schedule needs %lld bytes of workspace, but has %lld")
/* clang-format on */

#define CUBEMMI_RULE_ID(name, status, message) CUBEMMI_RULE_##name,
typedef enum cubemmi_rule { CUBEMMI_RULE_NONE, CUBEMMI_RULES(CUBEMMI_RULE_ID) CUBEMMI_RULE_COUNT } cubemmi_rule;
#undef CUBEMMI_RULE_ID

/* The first rule that was broken, if any, and the numbers that broke it. */
typedef struct cubemmi_verdict {
    cubemmi_rule broken;
    int64_t first, second;
} cubemmi_verdict;

CUBEMMI_PURE cubemmi_verdict cubemmi_breaks(cubemmi_rule rule, int64_t first, int64_t second) {
    const cubemmi_verdict verdict = {rule, first, second};
    return verdict;
}

CUBEMMI_PURE cubemmi_verdict cubemmi_passes(void) {
    return cubemmi_breaks(CUBEMMI_RULE_NONE, 0, 0);
}

/* These two return from the calling validator if a rule is broken. */
#define CUBEMMI_REQUIRE(condition, rule, first, second)                              \
    do {                                                                             \
        if (!(condition)) return cubemmi_breaks(CUBEMMI_RULE_##rule, first, second); \
    } while (0)
#define CUBEMMI_VALIDATE(expression)                         \
    do {                                                     \
        const cubemmi_verdict cubemmi_judged = (expression); \
        if (cubemmi_judged.broken) return cubemmi_judged;    \
    } while (0)

/* Turns a verdict on the named kernel into a status and a message. */
CUBEMMI_HOST cubemm_status cubemmi_enforce(cubemmi_verdict verdict, const char *kernel, cubemm_error *error) {
#define CUBEMMI_RULE_ROW(name, status, message) {CUBEMM_##status, "%s breaks rule " #name ": " message},
    static const struct {
        cubemm_status status;
        const char *format;
    } rules[] = {{CUBEMM_OK, ""}, CUBEMMI_RULES(CUBEMMI_RULE_ROW)};
#undef CUBEMMI_RULE_ROW
    if (!verdict.broken) return CUBEMM_OK;
    return CUBEMMI_FAIL(error, rules[verdict.broken].status, rules[verdict.broken].format, kernel,
                        (long long)verdict.first, (long long)verdict.second);
}
