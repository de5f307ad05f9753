/* How a product with decoding is walked. Both inputs are seen as lines along K. The weights are the quantised one,
 * and are read once for each block of the other, which is called the activations. */
#pragma once

#include "cpu/global/config.h"
#include "cpu/tile/line.h"

typedef enum cubemmi_decoding_kind {
    CUBEMMI_DECODING_KIND_panels,    /* decodes a few lines of weights, for an f32 register tile and many activations */
    CUBEMMI_DECODING_KIND_lines,     /* the same for a plane-vec tile and a few */
    CUBEMMI_DECODING_KIND_registers, /* decodes weights in registers, for one line of activations at a time */
    CUBEMMI_DECODING_KIND_byte_lines,  /* the same with quantised activations */
    CUBEMMI_DECODING_KIND_byte_panels, /* repacks the weights' codes, for many quantised activations */
    CUBEMMI_DECODING_KIND_COUNT
} cubemmi_decoding_kind;

enum {
    CUBEMMI_CROSSING_LINES = 96, /* decoded together where runs cross the lines: whole groups, and whole tiles */
    CUBEMMI_MOST_ACTIVATIONS = 256,
    CUBEMMI_MOST_WEIGHTS = 4 * CUBEMMI_CROSSING_LINES,
    CUBEMMI_STAGED_ACTIVATIONS = 1 << 16, /* floats, in half of a small level-2 cache */
    CUBEMMI_ROW_BLOCK_BYTES = 1 << 24,    /* of activations that are quantised at a time */
    CUBEMMI_DEEPEST_BYTES = 1 << 18       /* the longest K for that, of which a band still holds a group of rows */
};

/* One input of one batch. */
typedef struct cubemmi_side {
    cubemmi_coded_matrix lines;
    cubemmi_coded_matrix columns; /* the transpose */
} cubemmi_side;

typedef struct cubemmi_decoding_config {
    const cubemmi_cpu_kernel *tile; /* for f32; its packer also serves the epilogue */
    cubemmi_line_decoder *decode;
    cubemmi_decoding_kind kind;
    bool weights_are_lhs;
    int64_t activations, weights, k; /* the first two count lines */
    int block_activations, block_weights, depth;
    int64_t panel_width;
    int strip; /* lines of weights that are staged at once */
    /* A row of sums is for one line of weights if f32 tiles make them, and else for one of activations. */
    cubemmi_stage staged_activations, staged_weights, decoded, panel_sums, sums, addend;
    int64_t scratch_bytes;
    /* A band of quantised activations, which workers share: some whole matrices, or some rows of one. */
    int64_t byte_rows, byte_matrices, byte_matrix_bytes;
    bool bytes_are_broadcast; /* one matrix serves every batch */
} cubemmi_decoding_config;

/* One block of sums, from all of K. */
typedef struct cubemmi_decoding_args {
    const cubemmi_decoding_config *global;
    cubemmi_side activations, weights;
    int64_t first_activation, first_weight, first_byte_row;
    int activation_count, weight_count;
    char *scratch, *bytes;
} cubemmi_decoding_args;

static inline bool cubemmi_is_quantized(const cubemmi_operand *operand) {
    return !cubemmi_is_f32_or_half(operand->type);
}

static inline bool cubemmi_uses_tiles(cubemmi_decoding_kind kind) {
    return kind <= CUBEMMI_DECODING_KIND_lines;
}

/* Of two quantised inputs, the caller's rhs is the weights. Of two that are not, the longer is. In a grouped
 * product, rhs always is. */
static inline bool cubemmi_weights_are_lhs(const cubemmi_problem *problem) {
    if (problem->grouped) return false;
    const bool lhs = cubemmi_is_quantized(&problem->lhs), rhs = cubemmi_is_quantized(&problem->rhs);
    return lhs != rhs ? lhs : lhs ? problem->transposed : problem->m > problem->n;
}

/* Of one row of quantised activations: pairs of chunks, each of codes, scales and sums. */
static inline int64_t cubemmi_byte_row_size(int64_t k) {
    return cubemmi_round_up(k, 2 * CUBEMMI_CHUNK) / CUBEMMI_GROUP * (CUBEMMI_GROUP + 2 * (int)sizeof(float));
}

/* An input with its lines as rows. */
static inline cubemmi_operand cubemmi_lines_of(const cubemmi_problem *problem, bool lhs) {
    return lhs ? problem->lhs : cubemmi_transposed_operand(problem->rhs);
}

static void cubemmi_find_side(cubemmi_side *side, const cubemmi_problem *problem, const cubemmi_data *data, bool lhs,
                              int64_t batch) {
    cubemmi_operand operand = cubemmi_lines_of(problem, lhs);
    const char *const scales = lhs ? data->lhs_scales : data->rhs_scales;
    const char *const zero_points = !scales ? NULL : lhs ? data->lhs_zero_points : data->rhs_zero_points;
    const char *const start = cubemmi_start_of_batch(problem, &operand, lhs ? data->lhs : data->rhs, batch);
    const int64_t first_scale = scales ? cubemmi_offset_by_strides(problem, operand.scales.batch_strides, batch) : 0;
    side->lines = cubemmi_make_coded_matrix(&operand, start, scales, zero_points, first_scale);
    cubemmi_transpose_operand(&operand);
    side->columns = cubemmi_make_coded_matrix(&operand, start, scales, zero_points, first_scale);
}

/* The depth follows from the problem alone, and not even from its M if the caller asks for that. */
static inline void cubemmi_choose_decoding_blocks(cubemmi_decoding_config *global, const cubemmi_problem *problem) {
    const cubemm_size tile = global->tile->kernel.blueprint.tiling.tile;
    const bool panels =
        global->kind == CUBEMMI_DECODING_KIND_panels || global->kind == CUBEMMI_DECODING_KIND_byte_panels;
    const int64_t most = panels ? (int)CUBEMMI_MOST_ACTIVATIONS : (int)CUBEMMI_GROUP;
    global->block_activations = (int)cubemmi_even_block(global->activations, most, CUBEMMI_GROUP);
    global->block_weights = (int)cubemmi_min64(
        global->weights, global->kind == CUBEMMI_DECODING_KIND_byte_panels ? 2 * CUBEMMI_GROUP : CUBEMMI_MOST_WEIGHTS);
    const int64_t fitting =
        (int)CUBEMMI_STAGED_ACTIVATIONS / CUBEMMI_CHUNK / cubemmi_round_up(global->block_activations, tile.n);
    int64_t chunks = global->kind == CUBEMMI_DECODING_KIND_registers ? 64 : cubemmi_min64(cubemmi_max64(fitting, 1), 4);
    if (problem->batch_invariant) chunks = 1;
    global->depth = (int)cubemmi_min64(chunks * CUBEMMI_CHUNK, global->k);
    global->strip =
        cubemmi_lines_of(problem, global->weights_are_lhs).col_stride == 1 ? tile.m : CUBEMMI_CROSSING_LINES;
}

static void cubemmi_plan_decoding_stages(cubemmi_decoding_config *global, const cubemmi_problem *problem,
                                         int64_t panel_bytes) {
    const int tile_n = global->tile->kernel.blueprint.tiling.tile.n;
    const int64_t line_bytes = (int64_t)global->depth * 4;
    const bool tiles = cubemmi_uses_tiles(global->kind), bytes = global->kind >= CUBEMMI_DECODING_KIND_byte_lines;
    const bool decodes_twice = cubemmi_is_quantized(global->weights_are_lhs ? &problem->rhs : &problem->lhs) ||
                               global->strip == CUBEMMI_CROSSING_LINES;
    const int64_t rows = cubemmi_round_up(tiles ? global->block_weights : global->block_activations, CUBEMMI_RUN);
    cubemmi_stage *const stages[] = {&global->staged_activations, &global->staged_weights, &global->decoded,
                                     &global->panel_sums,         &global->sums,           &global->addend};
    global->staged_activations = global->kind == CUBEMMI_DECODING_KIND_panels
                                     ? cubemmi_stage_for(cubemmi_ceil_div(global->block_activations, tile_n),
                                                         global->depth * global->panel_width)
                                     : cubemmi_stage_for(bytes ? 0 : global->block_activations, line_bytes);
    global->staged_weights = tiles ? cubemmi_stage_for(global->strip, line_bytes)
                                   : cubemmi_stage_for(global->kind == CUBEMMI_DECODING_KIND_byte_panels, panel_bytes);
    global->decoded = cubemmi_stage_for(
        !bytes && decodes_twice ? cubemmi_max(global->block_activations, global->strip) : 0, line_bytes);
    global->panel_sums =
        cubemmi_stage_for(global->kind == CUBEMMI_DECODING_KIND_byte_panels ? rows : 0, CUBEMMI_CACHE_LINE_BYTES);
    global->sums = cubemmi_stage_for(rows, (int64_t)(tiles ? global->block_activations : global->block_weights) * 4);
    global->addend = global->sums;
    if (problem->beta == 0 && !problem->bias.type) global->addend.rows = 0;
    global->scratch_bytes = cubemmi_line_up(stages, sizeof stages / sizeof *stages);
}

static inline float *cubemmi_stage_row(const cubemmi_decoding_args *args, const cubemmi_stage *stage, int64_t row) {
    return (float *)(void *)(args->scratch + stage->offset + row * stage->stride);
}
