/* Every kernel meets every case here, from the plainest on. suite.c varies the layouts of lhs and rhs, and the types.
 */
#include "case.h"

#define SHAPE(rows, cols, depth) .m = (rows), .n = (cols), .k = (depth)
#define SCALE(a, b) .scaled = true, .alpha = (a), .beta = (b)
#define BIAS(...) .bias_kind = BIAS_OWN, .bias = {__VA_ARGS__}
#define BIAS_PER_COL BIAS(.broadcast = ROWS | BATCHES)
#define BIAS_PER_ROW BIAS(.broadcast = COLS | BATCHES, .pitch = PITCH_DENSE)
#define BIAS_FULL BIAS(.pitch = PITCH_ALIGNED)
#define INPUTS(...) .lhs = {__VA_ARGS__}, .rhs = {__VA_ARGS__}
#define DENSE INPUTS(.pitch = PITCH_DENSE), .out = {.pitch = PITCH_DENSE}
#define CONSTANT(lhs, rhs) .data = DATA_CONSTANT, .lhs_value = (lhs), .rhs_value = (rhs)
#define SCHEDULE(...) .schedule = {__VA_ARGS__}
#define MAPPING(...) .schedule = {.mapping = {__VA_ARGS__}}
#define FULL .level = LEVEL_FULL
#define HUGE_CASE .level = LEVEL_HUGE, .costly = true, .type_variants = 1

/* The cheapest shapes that still have an edge, for cases that are not about shapes. */
#define ONE_BLOCK SHAPE(PART, PART_EVEN, PART_EVEN)
#define TWO_BLOCKS SHAPE(PART, RAGGED_EVEN, PART_EVEN)
#define MANY_BLOCKS SHAPE(SEVERAL, SEVERAL, PART_EVEN)
#define TWO_STAGES SHAPE(PART, PART, RAGGED_EVEN)

/* clang-format off */
const test_case cases[] = {
    /* Shapes. */
    {"exact", SHAPE(BLOCK, BLOCK, BLOCK), DENSE, .every_layout = true, .type_variants = 1},
    {"ragged", SHAPE(RAGGED, RAGGED_EVEN, RAGGED_EVEN), .type_variants = 1},
    {"ragged-odd", SHAPE(PART, PART, RAGGED), .every_layout = true},
    {"ragged-odd-n", SHAPE(PART, RAGGED, PART_EVEN), .type_variants = 2},
    {"ragged-dense", SHAPE(RAGGED, RAGGED, RAGGED), DENSE, FULL},
    {"several", SHAPE(SEVERAL, SEVERAL_EVEN, PAST_RING), FULL},
    {"true-blocks", SHAPE(RAGGED, RAGGED, RAGGED), BIAS_PER_COL, .beta = 2, .true_blocks = true, .costly = true,
     .type_variants = 1, FULL},
    {"whole-blocks", SHAPE(BLOCKS_2, BLOCKS_2, BLOCKS_2), BIAS_PER_COL, .beta = 1},
    {"whole-planes", SHAPE(BLOCK, BLOCK_AND_A_HALF, BLOCKS_2), .batch = {2}, SCALE(2, 1)},
    {"whole-odd-pitch", SHAPE(BLOCK, BLOCK, BLOCK), INPUTS(.pitch = PITCH_ODD), .out = {.pitch = PITCH_ODD}},
    {"short-k", SHAPE(RAGGED, PART, 1)},
    {"past-ring", SHAPE(PART, PART_EVEN, PAST_RING), .planned = true},
    {"past-device", SHAPE(PAST_DEVICE, PAST_DEVICE, RAGGED_EVEN), .costly = true, .type_variants = 1},
    {"past-device-epilogue", SHAPE(PAST_DEVICE, PAST_DEVICE, PAST_RING), SCALE(2, -1), BIAS_PER_COL, .costly = true,
     .type_variants = 2, FULL},
    {"one-row", SHAPE(1, RAGGED, RAGGED_EVEN), BIAS_PER_COL},
    {"one-col", SHAPE(RAGGED, 1, RAGGED_EVEN), BIAS_PER_ROW},
    {"one-element", SHAPE(1, 1, 1), DENSE},
    {"dot", SHAPE(1, 1, SEVERAL_EVEN), SCALE(-1, 1)},

    /* The epilogue. */
    {"alpha", ONE_BLOCK, SCALE(-3, 0)},
    {"alpha-beta", TWO_BLOCKS, SCALE(2, -3), .type_variants = 3},
    {"alpha-beta-fractions", ONE_BLOCK, SCALE(0.5, -0.25), .inputs = FLOAT_INPUTS},
    {"beta-one", SHAPE(BLOCK, BLOCK, BLOCK), DENSE, .beta = 1},
    {"bias-per-col", TWO_BLOCKS, BIAS_PER_COL, .type_variants = 3},
    {"bias-per-col-odd-n", SHAPE(PART, PART, PART_EVEN), BIAS_PER_COL, .type_variants = 1},
    {"bias-per-row", SHAPE(RAGGED, PART_EVEN, PART_EVEN), BIAS_PER_ROW, SCALE(2, 0)},
    {"bias-full", ONE_BLOCK, BIAS_FULL, SCALE(-1, 2), .type_variants = 9},
    {"bias-scalar", ONE_BLOCK, BIAS(.broadcast = ROWS | COLS), FULL},
    {"bias-column-major", ONE_BLOCK, BIAS(.column_major = true, .pitch = PITCH_ODD, .reversed = COLS)},
    {"bias-is-out", TWO_BLOCKS, .bias_kind = BIAS_IS_OUT, .beta = 2},
    {"bias-is-out-beta-zero", ONE_BLOCK, .bias_kind = BIAS_IS_OUT, FULL},

    /* BLAS's rules. Every case with beta = 0 starts from an out full of NaN. */
    {"alpha-zero", ONE_BLOCK, SCALE(0, 2), .data = DATA_UNREAD},
    {"alpha-zero-nan", SHAPE(2, 2, 2), SCALE(0, 2), .data = DATA_NONFINITE, .inputs = FLOAT_INPUTS},
    {"k-zero", SHAPE(2, 3, 0), .beta = 2, BIAS_PER_COL, .data = DATA_UNREAD},
    {"k-zero-beta-zero", SHAPE(PART, PART, 0), .batch = {2}, .data = DATA_UNREAD},
    {"m-zero", SHAPE(0, 8, 16)},
    {"n-zero", SHAPE(8, 0, 16)},
    {"nonfinite", TWO_STAGES, .data = DATA_NONFINITE, .inputs = FLOAT_INPUTS},
    {"nonfinite-odd-k", SHAPE(PART, PART, PART), .data = DATA_NONFINITE, .inputs = FLOAT_INPUTS},

    /* Precision. */
    {"random", TWO_STAGES, .data = DATA_RANDOM, .inputs = FLOAT_INPUTS, .type_variants = 2},
    {"random-epilogue", SHAPE(RAGGED, RAGGED_EVEN, PAST_RING), SCALE(0.3, -1.7), BIAS_PER_COL, .data = DATA_RANDOM,
     .inputs = FLOAT_INPUTS, FULL},
    {"sums-above-f16", SHAPE(63, 8, 16), CONSTANT(256, 256), .inputs = HALF_INPUTS, .type_variants = 2},
    {"sums-above-f16-m64", SHAPE(64, 8, 2), CONSTANT(256, 256), .inputs = HALF_INPUTS, FULL},
    {"no-silent-tf32", SHAPE(PART, PART, 16), CONSTANT(1024.5, 1), .inputs = FULL_F32_INPUTS},
    {"no-silent-tf32-256", SHAPE(256, 256, 256), CONSTANT(1024.5, 1), .inputs = FULL_F32_INPUTS, FULL},
    {"byte-pairs-255", SHAPE(1, 1, 2), CONSTANT(255, 127), .inputs = BYTE_INPUTS},
    {"byte-pairs-128", SHAPE(PART, PART, 32), CONSTANT(-128, -128), .inputs = BYTE_INPUTS},
    {"short-pairs-32768", SHAPE(PART, PART, 34), CONSTANT(-32768, -32768), .inputs = INTEGER_INPUTS},
    {"epilogue-wraps", ONE_BLOCK, SCALE(1000003, -2147483647), .inputs = INTEGER_INPUTS},
    {"scalars-above-32-bits", ONE_BLOCK, SCALE(0x1p52 + 3, -0x1p40 - 1), BIAS_PER_COL, .inputs = LONG_INPUTS},
    {"sums-wrap", SHAPE(2, 3, 140000), CONSTANT(-128, -128), .inputs = BYTE_INPUTS, .costly = true, FULL},

    /* Awkward inputs. */
    {"odd-pitch", TWO_STAGES, INPUTS(.pitch = PITCH_ODD), .every_layout = true},
    {"odd-pitch-lhs", TWO_STAGES, .lhs = {.pitch = PITCH_ODD}, FULL},
    {"odd-pitch-rhs", TWO_STAGES, .rhs = {.pitch = PITCH_ODD}, FULL},
    {"pitch-4-and-8", SHAPE(PART, PART, RAGGED), .lhs = {.pitch = PITCH_4_BYTES}, .rhs = {.pitch = PITCH_8_BYTES}},
    {"pitch-8-and-4", SHAPE(RAGGED, RAGGED, RAGGED), .lhs = {.pitch = PITCH_8_BYTES}, .rhs = {.pitch = PITCH_4_BYTES},
     FULL},
    {"shifted-lhs", ONE_BLOCK, .lhs = {.shift = 1}},
    {"shifted-rhs", ONE_BLOCK, .rhs = {.shift = 1}},
    {"shifted-bias", ONE_BLOCK, BIAS(.broadcast = ROWS, .shift = 1), .type_variants = 1},
    {"shifted-16-bytes", ONE_BLOCK, INPUTS(.shift = 16), .out = {.shift = 8}, FULL},
    {"strided-inputs", TWO_STAGES, .lhs = {.gap = 1}, .rhs = {.gap = 2}},
    {"reversed-inputs", TWO_STAGES, INPUTS(.reversed = ROWS | COLS)},
    {"reversed-outer", TWO_STAGES, .lhs = {.reversed = ROWS}, .rhs = {.reversed = COLS}},
    {"repeated-rows", ONE_BLOCK, .lhs = {.repeated = ROWS}, .rhs = {.repeated = COLS}},
    {"repeated-k", ONE_BLOCK, .lhs = {.repeated = COLS}, .rhs = {.repeated = ROWS}},

    /* Awkward outputs. */
    {"out-odd-pitch", ONE_BLOCK, .out = {.pitch = PITCH_ODD}, .beta = 1, .type_variants = 2},
    {"out-8-bytes", ONE_BLOCK, .out = {.pitch = PITCH_8_BYTES}, FULL},
    {"out-shifted", ONE_BLOCK, .out = {.shift = 1}, .type_variants = 1},
    {"out-column-major", TWO_BLOCKS, .transposed = true, BIAS_PER_COL, .beta = -1},
    {"out-strided", ONE_BLOCK, .out = {.gap = 2}, .beta = 1},
    {"out-reversed", ONE_BLOCK, .out = {.reversed = ROWS | COLS}, FULL},
    {"out-reversed-rows", ONE_BLOCK, .out = {.reversed = ROWS}, .type_variants = 1},

    /* Batches. Padding between them keeps their axes from merging. */
    {"batch", ONE_BLOCK, .batch = {3}, BIAS(.broadcast = ROWS), .beta = 1, .type_variants = 1},
    {"batch-blocks", SHAPE(RAGGED, RAGGED, RAGGED_EVEN), .batch = {5}, BIAS_FULL, FULL},
    {"batch-2-axes", ONE_BLOCK, .batch = {2, 2}, .lhs = {.broadcast = BATCH_1}, .rhs = {.broadcast = BATCH_0}},
    {"batch-3-axes", ONE_BLOCK, .batch = {2, 3, 2}, .lhs = {.broadcast = BATCH_1}, .rhs = {.repeated = BATCH_2},
     BIAS(.broadcast = BATCH_0 | COLS), FULL},
    {"batch-3-axes-tiny", SHAPE(3, 8, 16), .batch = {2, 2, 2}, .rhs = {.broadcast = BATCH_1}},
    {"batch-4-axes", SHAPE(5, 3, 16), .batch = {2, 2, 2, 2}, .lhs = {.broadcast = BATCH_0},
     .rhs = {.broadcast = BATCH_2 | BATCH_3}, BIAS(.broadcast = BATCH_1)},
    {"batch-reversed", ONE_BLOCK, .batch = {2}, .lhs = {.reversed = BATCH_0}, .out = {.reversed = BATCH_0}},
    {"batch-odd-stride", ONE_BLOCK, .batch = {2}, .rhs = {.pitch = PITCH_ODD_BATCH}},
    {"batch-odd-out", ONE_BLOCK, .batch = {2}, .out = {.pitch = PITCH_ODD_BATCH}, .type_variants = 1},
    {"batch-merges", SHAPE(PART_EVEN, PART_EVEN, PART_EVEN), .batch = {3, 2}, DENSE, FULL},
    {"batch-folds", SHAPE(3, PART_EVEN, PART_EVEN), .batch = {3, 2}, .lhs = {.pitch = PITCH_DENSE},
     .rhs = {.broadcast = BATCHES}, .out = {.pitch = PITCH_DENSE}, BIAS_PER_COL},
    {"batch-of-one-row", SHAPE(1, PART, RAGGED_EVEN), .batch = {3}, FULL},
    {"batch-many", SHAPE(7, 9, 16), .batch = {1001}, .beta = 1, .costly = true, FULL},

    /* Inputs that have broken other libraries. */
    {"edge-tiles", SHAPE(17, 19, 3), DENSE, FULL},
    {"edge-reads", SHAPE(50, 10, 50), DENSE, .transposed = true, FULL},
    {"edge-reads-wide", SHAPE(126, 1, 126), .lhs = {.pitch = PITCH_DENSE}, .rhs = {.pitch = PITCH_WIDE},
     .out = {.pitch = PITCH_DENSE}, .costly = true, FULL},
    {"narrow-tile", SHAPE(4, 64, 96), DENSE, FULL},
    {"transposed-view", SHAPE(3, 2, 2), DENSE, FULL},
    {"k-tail", SHAPE(1, 512, 1376), DENSE, .costly = true, FULL},
    {"two-groups", SHAPE(192, 3072, 128), .batch = {2}, DENSE, .costly = true, FULL},
    {"odd-stage-count", SHAPE(BLOCK, BLOCK, BLOCKS_3), .batch = {2}},
    {"longs-512", SHAPE(512, 512, 512), DENSE, .inputs = LONG_INPUTS, .costly = true, FULL},
    {"past-grid-batches", SHAPE(2, 3, 16), .batch = {65537}, .costly = true, FULL},

    /* The shapes of CubeK's own tests. */
    {"cubek-1x16x8x16", SHAPE(16, 8, 16), DENSE},
    {"cubek-2x23x1x17", SHAPE(23, 1, 17), .batch = {2}, DENSE},
    {"cubek-2x20x20x16", SHAPE(20, 20, 16), .batch = {2}, DENSE},
    {"cubek-2x8x8x8", SHAPE(8, 8, 8), .batch = {2}, DENSE, FULL},
    {"cubek-2x16x16x16", SHAPE(16, 16, 16), .batch = {2}, DENSE, FULL},
    {"cubek-2x32x32x32", SHAPE(32, 32, 32), .batch = {2}, DENSE, FULL},
    {"cubek-2x64x32x32", SHAPE(64, 32, 32), .batch = {2}, DENSE, FULL},
    {"cubek-2x32x32x64", SHAPE(32, 32, 64), .batch = {2}, DENSE, FULL},
    {"cubek-1x60x60x60", SHAPE(60, 60, 60), DENSE, FULL},
    {"cubek-3x64x64x64", SHAPE(64, 64, 64), .batch = {3}, DENSE, FULL},
    {"cubek-1x1x255x101", SHAPE(1, 255, 101), DENSE, FULL},
    {"cubek-2x1x256x256", SHAPE(1, 256, 256), .batch = {2}, DENSE, FULL},
    {"cubek-2x100x100x100", SHAPE(100, 100, 100), .batch = {2}, DENSE, .costly = true, FULL},
    {"cubek-2x100x99x100", SHAPE(100, 99, 100), .batch = {2}, DENSE, .costly = true, FULL},
    {"cubek-2x100x100x99", SHAPE(100, 100, 99), .batch = {2}, DENSE, .costly = true, FULL},
    {"cubek-2x256x256x256", SHAPE(256, 256, 256), .batch = {2}, DENSE, .costly = true, FULL},
    {"cubek-large-1x535x1024x1024", SHAPE(535, 1024, 1024), DENSE, .costly = true, FULL},
    {"cubek-large-1x1024x1024x1024", SHAPE(1024, 1024, 1024), DENSE, .costly = true, FULL},
    {"cubek-large-1x2048x1024x1024", SHAPE(2048, 1024, 1024), DENSE, .costly = true, FULL},
    {"cubek-bias", SHAPE(64, 64, 64), DENSE, BIAS_FULL, FULL},
    {"cubek-broadcast-lhs", SHAPE(64, 64, 128), .batch = {2}, .lhs = {.repeated = BATCH_0}, .costly = true, FULL},
    {"cubek-broadcast-rhs", SHAPE(64, 64, 128), .batch = {2}, .rhs = {.repeated = BATCH_0}, .costly = true, FULL},
    {"cubek-large-repeated-rows", SHAPE(4, 256, 256), .batch = {300}, .lhs = {.repeated = ROWS},
     .rhs = {.broadcast = BATCHES}, .costly = true, FULL},
    {"cubek-no-silent-tf32", SHAPE(32, 32, 32), CONSTANT(1 + 0x1p-12, 1), .inputs = FULL_F32_INPUTS},

    /* Mappings. The unit tests prove that each covers every block once; here, cubes go on from block to block. */
    {"spans-by-rows", SHAPE(RAGGED, SEVERAL, RAGGED_EVEN), MAPPING(.cubes = {1, 2}), BIAS_PER_COL, .beta = 1},
    {"spans-swizzled", MANY_BLOCKS, MAPPING(.cubes = {1, 1}, .span_order = CUBEMM_ORDER_SWIZZLE_COL, .width = 2)},
    {"spans-surplus", SHAPE(RAGGED, PART, PAST_RING), .batch = {3},
     MAPPING(.cubes = {5, 2, 2}, .span_order = CUBEMM_ORDER_COL_MAJOR, .dispatch = CUBEMM_DISPATCH_SWIZZLE_NATURAL)},
    {"spans-of-splits", SHAPE(PART, RAGGED, PAST_SPLITS), .batch = {2},
     SCHEDULE(.workspace_splits = 3, .mapping = {.cubes = {1, 1, 1}})},
    {"spans-of-whole-blocks", SHAPE(BLOCKS_2, BLOCKS_3, BLOCK), MAPPING(.cubes = {1, 2})},
    {"partitions", MANY_BLOCKS, .batch = {3}, MAPPING(.partition = {2, 2, 2}, .dispatch = CUBEMM_DISPATCH_TRANSPOSED),
     FULL},
    {"cubes-by-multiprocessor", SHAPE(RAGGED, SEVERAL, PART_EVEN),
     MAPPING(.partition = {1, 2}, .count_plan = CUBEMM_COUNT_SM_FIRST, .slack = 100,
             .global_order = CUBEMM_ORDER_SWIZZLE_COL, .width = 2)},
    {"cubes-spread", MANY_BLOCKS, .batch = {2},
     MAPPING(.count_plan = CUBEMM_COUNT_SPREAD, .global_order = CUBEMM_ORDER_COL_MAJOR), FULL},
    {"cubes-past-grid", SHAPE(2, 3, 16), .batch = {65537}, MAPPING(.dispatch = CUBEMM_DISPATCH_SWIZZLE_TRANSPOSED),
     .costly = true, FULL},

    /* Schedules. Odd counts of blocks leave a cluster's second cube outside the matrix. */
    {"cluster-2x1", SHAPE(SEVERAL, PART_EVEN, RAGGED_EVEN), SCHEDULE(.cluster_m = 2), .type_variants = 1},
    {"cluster-1x2", SHAPE(PART, SEVERAL, RAGGED_EVEN), SCHEDULE(.cluster_n = 2), BIAS_PER_COL},
    {"cluster-2x2", SHAPE(SEVERAL, SEVERAL, PAST_RING), SCHEDULE(.cluster_m = 2, .cluster_n = 2)},
    {"cluster-4x1", SHAPE(SEVERAL, PART_EVEN, PAST_RING), SCHEDULE(.cluster_m = 4)},
    {"cluster-1x4", SHAPE(PART, SEVERAL, PAST_RING), SCHEDULE(.cluster_n = 4)},
    {"cluster-2x1-batch", SHAPE(SEVERAL, RAGGED, PAST_RING), .batch = {3}, SCHEDULE(.cluster_m = 2), .beta = 1, FULL},
    {"cluster-1x2-batch", SHAPE(RAGGED, SEVERAL_EVEN, PAST_RING), .batch = {3}, SCHEDULE(.cluster_n = 2), FULL},
    {"cluster-2x1-past-device", SHAPE(PAST_DEVICE, PAST_DEVICE, PART_EVEN), SCHEDULE(.cluster_m = 2, .band = 3),
     .costly = true},
    {"cluster-1x2-past-device", SHAPE(PAST_DEVICE, PAST_DEVICE, PAST_RING), SCHEDULE(.cluster_n = 2), .costly = true,
     FULL},
    {"cluster-splits-2", SHAPE(PART, RAGGED_EVEN, PAST_SPLITS), SCHEDULE(.cluster_splits = 2), BIAS_PER_COL},
    {"cluster-splits-3", SHAPE(PART, PART, PAST_SPLITS), SCHEDULE(.cluster_splits = 3), SCALE(2, -1)},
    {"cluster-splits-4", SHAPE(BLOCK, BLOCK, PAST_SPLITS), SCHEDULE(.cluster_splits = 4)},
    {"cluster-splits-8", SHAPE(PART, PART_EVEN, PAST_SPLITS), SCHEDULE(.cluster_splits = 8)},
    {"cluster-splits-short-k", ONE_BLOCK, SCHEDULE(.cluster_splits = 2)},
    {"cluster-splits-batch", SHAPE(RAGGED, RAGGED, PAST_SPLITS), .batch = {3}, SCHEDULE(.cluster_splits = 4), BIAS_FULL,
     FULL},
    {"cluster-splits-past-device", SHAPE(PAST_DEVICE, PAST_DEVICE, PAST_SPLITS), SCHEDULE(.cluster_splits = 2),
     .costly = true, FULL},
    {"cluster-splits-2x1", SHAPE(SEVERAL, PART, PAST_SPLITS), SCHEDULE(.cluster_m = 2, .cluster_splits = 2), FULL},
    {"workspace-splits-2", SHAPE(PART, PART, PAST_SPLITS), .batch = {2}, SCHEDULE(.workspace_splits = 2), SCALE(2, -1),
     BIAS_PER_ROW},
    {"workspace-splits-5", SHAPE(RAGGED, RAGGED_EVEN, PAST_SPLITS), SCHEDULE(.workspace_splits = 5),
     .bias_kind = BIAS_IS_OUT, .planned = true, FULL},
    {"workspace-splits-short-k", ONE_BLOCK, SCHEDULE(.workspace_splits = 3), FULL},
    {"workspace-splits-1x2", SHAPE(PART, SEVERAL, PAST_SPLITS), SCHEDULE(.cluster_n = 2, .workspace_splits = 3), FULL},
    {"both-splits", SHAPE(PART, PART_EVEN, PAST_SPLITS), SCHEDULE(.cluster_splits = 2, .workspace_splits = 2),
     .beta = 1},
    {"both-splits-random", SHAPE(RAGGED, PART, PAST_SPLITS), SCHEDULE(.cluster_splits = 3, .workspace_splits = 2),
     .data = DATA_RANDOM, .inputs = FLOAT_INPUTS, FULL},
    {"band-1", SHAPE(RAGGED, RAGGED, PART_EVEN), SCHEDULE(.band = 1)},
    {"band-3", SHAPE(PAST_DEVICE, PAST_DEVICE, PART_EVEN), SCHEDULE(.band = 3), .costly = true, FULL},
    {"repack-lhs", SHAPE(PART, PART, RAGGED), .lhs = {.pitch = PITCH_ODD, .shift = 1}, SCHEDULE(.repack_lhs = true)},
    {"repack-rhs", TWO_STAGES, .rhs = {.gap = 1, .reversed = ROWS}, SCHEDULE(.repack_rhs = true)},
    {"repack-both", SHAPE(PART, PART, PART), .batch = {2}, .lhs = {.pitch = PITCH_ODD, .broadcast = BATCH_0},
     .rhs = {.pitch = PITCH_DENSE, .reversed = BATCH_0}, SCHEDULE(.repack_lhs = true, .repack_rhs = true),
     .planned = true},
    {"repack-batches-splits", SHAPE(RAGGED, RAGGED, PAST_SPLITS), .batch = {2, 3},
     .lhs = {.pitch = PITCH_ODD, .broadcast = BATCH_0}, .rhs = {.shift = 1, .broadcast = BATCH_1},
     SCHEDULE(.repack_lhs = true, .repack_rhs = true, .workspace_splits = 2), FULL},

    /* Above 2^31. */
    {"huge-out", SHAPE(46341, 46341, 64), DENSE, .inputs = HALF_INPUTS, HUGE_CASE},
    {"huge-lhs", SHAPE(524289, 2, 4096), DENSE, .inputs = BYTE_INPUTS, HUGE_CASE},
    {"huge-row-offsets", SHAPE(32, 32, 32), .lhs = {.pitch = PITCH_FAR}, .inputs = BYTE_INPUTS, HUGE_CASE},
    {"huge-batch-offsets", SHAPE(32, 32, 32), .batch = {3}, .rhs = {.pitch = PITCH_FAR}, .inputs = BYTE_INPUTS,
     HUGE_CASE},
    {"huge-out-offsets", SHAPE(32, 32, 32), .out = {.pitch = PITCH_FAR}, .inputs = HALF_INPUTS, HUGE_CASE},
    {"huge-batch-16x16x8", SHAPE(16, 16, 8), .batch = {65536}, DENSE, HUGE_CASE},
    {"huge-batch-225x1x4", SHAPE(225, 1, 4), .batch = {65536}, DENSE, HUGE_CASE},
};
/* clang-format on */

const int case_count = (int)(sizeof cases / sizeof *cases);
