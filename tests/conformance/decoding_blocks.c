/* The cases for a GPU kernel whose format is fixed. They have its types, and are measured in its blocks. */
#include "decoding.h"

typedef enum variant {
    ONE_ROW,
    RAGGED_SHAPE,
    WHOLE_BLOCKS,
    PAST_ITS_RING,
    IN_CLUSTERS,
    IN_WORKSPACE,
    ACTIVATED,
    IN_GROUPS,
    BY_POINTERS,
    IN_BATCHES,
    LARGEST_CODES,
    HUGE_VALUES,
    TINY_VALUES,
    VARIANTS
} variant;

static const char *const names[VARIANTS] = {"own-row",    "own-ragged",   "own-blocks", "own-ring",     "own-clusters",
                                            "own-splits", "own-epilogue", "own-groups", "own-pointers", "own-batches",
                                            "own-codes",  "own-huge",     "own-tiny"};

/* Along the problem's axes. */
static cubemm_size block_of(const cubemm_blueprint *row) {
    const cubemm_tiling *const tiling = &row->tiling;
    const int down = tiling->tile.m * tiling->partition.m * tiling->stage.m,
              across = tiling->tile.n * tiling->partition.n * tiling->stage.n;
    return (cubemm_size){row->swapped ? across : down, row->swapped ? down : across,
                         tiling->tile.k * tiling->partition.k};
}

/* With any scales that the kernel takes, in any layout. Lines of ggml's blocks are mostly dense, and so not aligned. */
static coding pick_input(const cubemm_blueprint *row, cubemm_type type, bool is_rhs, uint64_t *state) {
    static const int64_t lines[] = {1, 1, 3, 0};
    coding form = coding_of(type, scale_types[pick(state, COUNT(scale_types))], lines[pick(state, COUNT(lines))], 0);
    form.block_length = (int64_t)row->tiling.tile.k * pick(state, 4);
    if (row->core_scales) form = coding_of(type, row->core_scales, 1, row->core_scales == CUBEMM_UE4M3 ? 16 : 32);
    if (row->algorithm == CUBEMM_ALGORITHM_PERSISTENT)
        form = coding_of(type, CUBEMM_F32, is_rhs && !row->swapped ? 128 : form.block_lines, pick(state, 3) ? 128 : 0);
    if (middle_code(type)) form.zero_point_type = pick(state, 2) ? type : CUBEMM_U2;
    form.data.pitch = values_in_block(type) >= 32 && pick(state, 4) ? PITCH_DENSE : PITCH_ALIGNED;
    form.scales.column_major = pick(state, 2);
    return form;
}

static void pick_inputs(test_case *test, const cubemm_blueprint *row, uint64_t *state) {
    const bool quantizes = row->precision == CUBEMM_PRECISION_INT8;
    cubemm_type weights = row->rhs;
    if (weights == CUBEMM_I4 && pick(state, 2)) weights = CUBEMM_U4;
    if (weights == CUBEMM_I8 && !quantizes && pick(state, 2)) weights = CUBEMM_U8;
    set_lhs(test, pick_input(row, quantizes ? floats[pick(state, COUNT(floats))] : row->lhs, false, state));
    set_rhs(test, pick_input(row, weights, true, state));
    test->precision = row->precision;
    test->data = pick(state, 2) ? DATA_RANDOM : quantizes ? DATA_BYTES : DATA_INTEGERS;
    if (quantizes) test->lhs = (placement){.pitch = PITCH_ODD, .column_major = pick(state, 3) == 0};
}

/* Sums of codes that overflow, and activations that cannot be quantised. The products are well inside f32's range. */
static void make_extreme(test_case *test, bool huge) {
    const bool both_scaled = takes_scales(test->lhs_type),
               has_range = takes_scales(test->rhs_type) || test->rhs_type == CUBEMM_MXFP4;
    test->data = DATA_RANDOM;
    if (test->lhs_type == CUBEMM_F16 || test->kernel->blueprint.core_scales == CUBEMM_UE4M3) return;
    if (!test->kernel->blueprint.core_scales && takes_scales(test->rhs_type)) test->rhs_coding.scale_type = CUBEMM_F32;
    if (!test->kernel->blueprint.core_scales && both_scaled) test->lhs_coding.scale_type = CUBEMM_F32;
    test->lhs_coding.exponent = both_scaled ? (huge ? 124 : -110) : huge ? 126 : -124;
    test->rhs_coding.exponent = (huge ? -1 : 1) * (has_range ? 50 : 12);
    if (huge && !has_range) test->lhs_coding.first_exponent = 120, test->lhs_coding.exponent = 0;
}

static void vary(test_case *test, variant kind, cubemm_size block, uint64_t *state) {
    if (kind == ONE_ROW) test->m = 1;
    if (kind == RAGGED_SHAPE) test->m += block.m, test->n += block.n;
    if (kind == WHOLE_BLOCKS) test->m = block.m, test->n = block.n, test->k = block.k;
    if (kind == PAST_ITS_RING) test->k += (int64_t)block.k * test->kernel->blueprint.stages;
    if (kind == IN_CLUSTERS || kind == IN_WORKSPACE) test->k += 2 * (int64_t)block.k, test->n = (test->n + 7) / 8 * 8;
    if (kind == IN_CLUSTERS) test->schedule.cluster_splits = 3;
    if (kind == IN_WORKSPACE) test->schedule.workspace_splits = 3;
    if (kind >= WHOLE_BLOCKS && kind <= IN_BATCHES) pick_epilogue(test, state);
    if (kind == ACTIVATED) pick_activation(test, state);
    if (kind == IN_GROUPS) pick_groups(test, test->m + block.m, state);
    if (kind == IN_GROUPS && takes_scales(test->lhs_type)) test->groups.gathers_from = 0;
    if (kind == BY_POINTERS) pick_pointers(test, state);
    if (kind == IN_BATCHES) test->batch[0] = 2, test->batch[1] = 2, test->lhs.broadcast = BATCH_0;
    if (kind >= IN_GROUPS && kind <= IN_BATCHES) test->rhs.pitch = PITCH_ALIGNED; /* so that each matrix is */
    if (kind == LARGEST_CODES && !takes_scales(test->lhs_type)) test->data = DATA_EXTREME;
    if (kind >= HUGE_VALUES) test->m = 1 + test->m % 3, test->n = 9, make_extreme(test, kind == HUGE_VALUES);
    test->no_workspace = test->transposed = false;
}

void visit_own_cases(const cubemm_kernel *kernel, level wanted, uint64_t seed, case_visitor *visit, void *context) {
    const cubemm_blueprint *const row = &kernel->blueprint;
    const visitor to = {wanted, visit, context, &seed};
    if (wanted == LEVEL_HUGE || !only_decodes(kernel) || !row->lhs || row->plane_size == 1) return;
    const cubemm_size block = block_of(row);
    for (int i = 0; i < VARIANTS * (wanted == LEVEL_FULL ? 8 : 1); i++) {
        test_case test = {.name = names[i % VARIANTS], .kernel = kernel, .m = 1 + pick(&seed, block.m)};
        test.n = 1 + pick(&seed, block.n);
        test.k = 2 + 2 * pick(&seed, block.k);
        pick_inputs(&test, row, &seed);
        vary(&test, (variant)(i % VARIANTS), block, &seed);
        if (test.data == DATA_BYTES && test.k % 32 && test.k % 32 < 6)
            test.k += 6; /* so that the last group too reaches 127 */
        emit(&to, test);
    }
}
