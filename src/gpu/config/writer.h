/* What each writer needs of shared memory. */
#pragma once

#include "config/rules.h"
#include "gpu/config/memory.h"
#include "gpu/config/stage.h"
#include "gpu/config/tile.h"

enum {
    CUBEMMI_STRIP_COLS = 32,
    CUBEMMI_STORE_BOX_BYTES = (int)CUBEMMI_PLANE_ROWS * CUBEMMI_SWIZZLE_BYTES,
    CUBEMMI_BARRIER_BYTES = 512,             /* set aside for a ring's barriers */
    CUBEMMI_WGMMA_SHARED_BYTES = 228 * 1024, /* in a multiprocessor of every device that has the flavor */
    CUBEMMI_RESERVED_SHARED_BYTES = 1024     /* what the driver takes for each cube */
};

/* Each kind is a special case of the one before. */
typedef enum cubemmi_epilogue_kind {
    CUBEMMI_EPILOGUE_ANY,
    CUBEMMI_EPILOGUE_COMMON, /* it saves no aux, and any activation is a common one, of f32 */
    CUBEMMI_EPILOGUE_LIGHT   /* at most alpha, a bias for each column in the usual output type, and ReLU */
} cubemmi_epilogue_kind;

typedef struct cubemmi_writer_config {
    cubemmi_writer_kind kind;
    int plane_bytes; /* of scratch memory */
    bool stacks;     /* it has the quick way out for aligned rows */
    /* By tiles. */
    int run;       /* sums that a unit finishes together */
    bool preloads; /* when alpha is 1, the addends go in before the loop over K */
    bool blind;    /* it cannot add them afterwards */
    /* By strips of CUBEMMI_PLANE_ROWS rows, or by boxes. */
    int plane_cols; /* the width of a plane's sums */
    int strip_cols, strip_bytes, strips;
    bool transposes;
    bool sums_splits; /* of K, across a cluster */
} cubemmi_writer_config;

CUBEMMI_PURE cubemmi_writer_config cubemmi_expand_total_writer(cubemm_blueprint blueprint, cubemmi_stage_config stage) {
    cubemmi_writer_config writer = CUBEMM_ZERO;
    (void)stage;
    writer.kind = CUBEMMI_WRITER_totals;
    writer.transposes = blueprint.swapped;
    return writer;
}

/* A register tile is written from its unit's registers. A bounced lhs borrows the scratch. */
CUBEMMI_PURE cubemmi_writer_config cubemmi_expand_tile_writer(cubemm_blueprint blueprint, cubemmi_stage_config stage) {
    const cubemmi_tile_config tile = stage.tile;
    const int size = cubemmi_size_of(tile.accumulator);
    const int bounced = tile.lhs_flavor == CUBEMM_FLAVOR_BOUNCE ? tile.size.k * cubemmi_size_of(tile.lhs) : 0;
    cubemmi_writer_config writer = CUBEMM_ZERO;
    writer.kind = CUBEMMI_WRITER_tiles;
    if (tile.units > 1)
        writer.plane_bytes = (int)cubemmi_round_up((int64_t)tile.size.m * cubemmi_max(tile.size.n * size, bounced),
                                                   CUBEMMI_SWIZZLE_BYTES);
    writer.run = (int)cubemmi_gcd(tile.size.n, CUBEMMI_VECTOR_BYTES / size);
    writer.blind = cubemmi_find_flavor(tile.flavor).sums == CUBEMMI_SUMS_OPAQUE && tile.sums_flavor == tile.flavor;
    writer.preloads = blueprint.preloads || writer.blind;
    writer.stacks = tile.cores && !writer.preloads; /* where it is the quickest kernels' writer */
    return writer;
}

/* The cubes of a split take one block each, and leave its sums where the ring was. */
CUBEMMI_PURE bool cubemmi_ring_holds_sums(cubemm_blueprint blueprint, cubemmi_stage_config stage,
                                          cubemmi_writer_config writer) {
    return (int64_t)stage.planes * writer.strips * writer.strip_bytes <=
           (int64_t)blueprint.stages * (stage.lhs.bytes + stage.rhs.bytes);
}

CUBEMMI_PURE cubemmi_writer_config cubemmi_expand_strip_writer(cubemm_blueprint blueprint, cubemmi_stage_config stage) {
    const int lane_cols = blueprint.flavor == CUBEMM_FLAVOR_REGISTER ? blueprint.plane_size / CUBEMMI_LANE_ROWS : 1;
    cubemmi_writer_config writer = CUBEMM_ZERO;
    if (stage.tile.weights && !stage.tile.tensor_cores) return cubemmi_expand_total_writer(blueprint, stage);
    writer.kind = CUBEMMI_WRITER_strips;
    writer.plane_cols = stage.tile.size.n * stage.partition.n * cubemmi_max(lane_cols, 1);
    /* Each lane has as many sums in every strip, so a strip cannot cut through a row of register tiles. */
    const int whole_cols = blueprint.flavor == CUBEMM_FLAVOR_REGISTER ? stage.tile.size.n * lane_cols : 0;
    writer.strip_cols = cubemmi_min(writer.plane_cols, cubemmi_max(whole_cols, CUBEMMI_STRIP_COLS));
    writer.strip_bytes = CUBEMMI_PLANE_ROWS * writer.strip_cols * cubemmi_size_of(stage.tile.accumulator);
    writer.strips = stage.accumulators * blueprint.plane_size / (CUBEMMI_PLANE_ROWS * writer.strip_cols);
    writer.plane_bytes = writer.strip_bytes;
    writer.transposes = blueprint.swapped;
    /* Only where a lane's share of a strip is a few vectors, and the product is quick enough for it to matter. */
    writer.stacks = (stage.tile.tensor_cores || blueprint.lhs == CUBEMM_F32) && blueprint.plane_size == 32 &&
                    writer.strip_cols >= 8 && writer.strip_cols <= CUBEMMI_STRIP_COLS;
    /* A block of codes that narrow has few outputs for its weights. */
    if (stage.tile.weights && stage.block.n <= 16) writer.stacks = false;
    writer.sums_splits = stage.tile.weights && cubemmi_ring_holds_sums(blueprint, stage, writer);
    return writer;
}

/* Boxes share their scratch with strips, which are all that planes, or swapped or narrow blocks, get. */
CUBEMMI_PURE cubemmi_writer_config cubemmi_expand_tma_writer(cubemm_blueprint blueprint, cubemmi_stage_config stage) {
    const int ring_bytes = blueprint.stages * (stage.lhs.bytes + stage.rhs.bytes);
    cubemmi_writer_config writer = cubemmi_expand_strip_writer(blueprint, stage);
    /* A smaller block beats splitting a large one. */
    writer.sums_splits = blueprint.teams == 1 &&
                         cubemmi_accumulator_registers(stage) <= (blueprint.lhs == CUBEMM_F64 ? 128 : 64) &&
                         cubemmi_ring_holds_sums(blueprint, stage, writer);
    if (!stage.tile.warpgroup || blueprint.swapped) return writer;
    /* They take what the ring leaves of the cube's share of a multiprocessor: more boxes, fewer waits. */
    const int planes = cubemmi_max(stage.planes * blueprint.teams, 1),
              fixed = ring_bytes + CUBEMMI_BARRIER_BYTES + CUBEMMI_RESERVED_SHARED_BYTES;
    const int cubes = fixed + planes * CUBEMMI_STORE_BOX_BYTES <= CUBEMMI_WGMMA_SHARED_BYTES / 2 ? 2 : 1;
    const int boxes = (CUBEMMI_WGMMA_SHARED_BYTES / cubes - fixed) / (planes * CUBEMMI_STORE_BOX_BYTES);
    if (writer.strip_cols == CUBEMMI_STRIP_COLS) writer.kind = CUBEMMI_WRITER_boxes;
    writer.stacks = false; /* aligned rows go by TMA */
    writer.plane_bytes = cubemmi_max(cubemmi_min(boxes, 4), 1) * CUBEMMI_STORE_BOX_BYTES;
    return writer;
}

/* The output type that the TMA writer is quickest at. */
CUBEMMI_PURE cubemm_type cubemmi_usual_out_of(cubemm_type input) {
    return cubemmi_is_half(input) ? input : cubemmi_is_fp8(input) ? CUBEMM_BF16 : cubemmi_accumulator_of(input);
}

/* The bytes in a row of a TMA store: the widest swizzle that divides the plane's columns. */
CUBEMMI_PURE int cubemmi_store_box_width(cubemmi_writer_config writer, cubemm_type out) {
    return writer.plane_cols * cubemmi_size_of(out) % CUBEMMI_SWIZZLE_BYTES ? CUBEMMI_SWIZZLE_BYTES / 2
                                                                            : CUBEMMI_SWIZZLE_BYTES;
}
