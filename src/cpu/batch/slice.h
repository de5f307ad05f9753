/* A slice is some of the rows of one group, posed as an ordinary product for one worker. Rows that are gathered or
 * scattered are copied to and from stages, where they follow one another.
 *
 * Its kernel and its global config are those for its height: the number of its rows, rounded up to a power of two. So a
 * plan can know the scratch memory of every slice without the counts. */
#pragma once

#include "cpu/batch/batch.h"
#include "cpu/batch/decoding.h"

enum {
    CUBEMMI_MOST_SLICE_ROWS = 512,
    CUBEMMI_GATHERED_BYTES = 1 << 23, /* at most, for rows of lhs as they are gathered and as they are quantised */
    CUBEMMI_SCATTERED_COLS = 1024,    /* at a time */
    CUBEMMI_COMPANIONS = 3            /* the operands whose rows are out's: itself, the bias and aux */
};

typedef struct cubemmi_slice {
    cubemmi_problem problem;
    cubemmi_call call;
    cubemmi_decoding_config decoding; /* in place of the call's global config, if the kernel decodes */
    cubemmi_stage gathered, scattered[CUBEMMI_COMPANIONS];
    int64_t global_offset, scratch_bytes;
    int64_t group, first_place, rows;
    int64_t first_row; /* in the slice's own lhs: 0, unless that is all of a quantised one */
} cubemmi_slice;

/* A quantised lhs is decoded on its way into the stage, since a slice may start anywhere in its blocks. */
static inline bool cubemmi_has_coded_rows(const cubemmi_problem *problem) {
    return CUBEMMI_DECODES(problem) && cubemmi_is_quantized(&problem->lhs);
}

static inline int64_t cubemmi_row_bytes_to_gather(const cubemmi_problem *problem) {
    if (cubemmi_has_coded_rows(problem)) return problem->k * 4;
    return problem->gathers ? problem->k * cubemmi_element_size(problem->lhs.type) : 0;
}

/* A row that is too long for the stage is a slice of its own, and is read where it lies. */
static inline bool cubemmi_has_lone_rows(const cubemmi_problem *problem) {
    return cubemmi_row_bytes_to_gather(problem) > CUBEMMI_GATHERED_BYTES;
}

static inline bool cubemmi_decodes_rows(const cubemmi_problem *problem) {
    return cubemmi_has_coded_rows(problem) && !cubemmi_has_lone_rows(problem);
}

static int64_t cubemmi_most_slice_rows(const cubemmi_problem *problem) {
    const bool may_quantize =
        problem->precision == CUBEMM_PRECISION_INT8 && CUBEMMI_DECODES(problem) && problem->k <= CUBEMMI_DEEPEST_BYTES;
    const int64_t row_bytes =
        cubemmi_row_bytes_to_gather(problem) + (may_quantize ? cubemmi_byte_row_size(problem->k) : 0);
    const int64_t fitting = CUBEMMI_GATHERED_BYTES / cubemmi_max64(row_bytes, 1);
    return cubemmi_min64(cubemmi_min64(cubemmi_max64(fitting, 1), CUBEMMI_MOST_SLICE_ROWS), problem->m);
}

static int64_t cubemmi_height_of(const cubemmi_problem *problem, int64_t rows) {
    int64_t height = 1;
    while (height < rows) height *= 2;
    return cubemmi_min64(height, cubemmi_most_slice_rows(problem));
}

/* What a plan names. Each slice makes its own choice. */
static const cubemmi_cpu_kernel *cubemmi_select_for_mean_group(const cubemmi_problem *problem) {
    cubemmi_problem mean = *problem;
    mean.m = cubemmi_height_of(problem, cubemmi_ceil_div(problem->m, problem->batches));
    return cubemmi_select_any_kernel(&mean);
}

/* Makes an operand's rows those of a stage, and takes room for that. */
static cubemmi_stage cubemmi_stage_operand(cubemmi_slice *slice, cubemmi_operand *operand, int64_t row_bytes) {
    cubemmi_stage stage = cubemmi_stage_for(row_bytes ? slice->problem.m : 0, row_bytes);
    if (!row_bytes) return stage;
    stage.offset = slice->global_offset;
    slice->global_offset += stage.rows * stage.stride;
    operand->row_stride = stage.stride / cubemmi_element_size(operand->type);
    operand->col_stride = 1;
    operand->batch_strides[0] = 0;
    return stage;
}

static void cubemmi_stage_slice(cubemmi_slice *slice, const cubemmi_problem *whole) {
    cubemmi_problem *const problem = &slice->problem;
    cubemmi_operand *const companions[CUBEMMI_COMPANIONS] = {&problem->out, &problem->bias, &problem->aux};
    slice->global_offset = 0;
    if (cubemmi_decodes_rows(whole)) {
        memset(&problem->lhs, 0, sizeof problem->lhs);
        problem->lhs.type = CUBEMM_F32;
    }
    slice->gathered = cubemmi_stage_operand(slice, &problem->lhs,
                                            cubemmi_has_lone_rows(whole) ? 0 : cubemmi_row_bytes_to_gather(whole));
    for (int i = 0; i < CUBEMMI_COMPANIONS; i++) {
        const int64_t cols = cubemmi_min64(problem->n, CUBEMMI_SCATTERED_COLS);
        const bool staged = problem->scatters && companions[i]->row_stride;
        slice->scattered[i] =
            cubemmi_stage_operand(slice, companions[i], staged ? cols * cubemmi_element_size(companions[i]->type) : 0);
        if (cubemmi_has_lone_rows(whole))
            companions[i]->row_stride = 0; /* so that the row may keep its number in lhs */
    }
}

/* `forced` may be NULL, unless rhs is packed in panels. */
static void cubemmi_plan_slice(cubemmi_slice *slice, const cubemmi_problem *whole, const cubemmi_cpu_kernel *forced,
                               bool has_panels, int64_t height) {
    cubemmi_cpu_global_config *const global = &slice->call.global;
    slice->problem = *whole;
    slice->problem.m = height;
    slice->call.problem = &slice->problem;
    global->kernel = forced ? forced : cubemmi_select_any_kernel(&slice->problem);
    cubemmi_stage_slice(slice, whole);
    if (CUBEMMI_DECODES(whole)) {
        cubemmi_plan_decoding(&slice->decoding, (const cubemmi_decoding_kernel *)global->kernel, &slice->problem);
        global->scratch_bytes = slice->decoding.scratch_bytes + slice->decoding.byte_matrix_bytes;
    } else {
        cubemmi_configure_global(global, global->kernel, &slice->problem, cubemmi_cpu_caches(), has_panels);
        cubemmi_place_stages(global);
    }
    slice->scratch_bytes = cubemmi_round_up(slice->global_offset + global->scratch_bytes, CUBEMMI_CACHE_LINE_BYTES);
}

static inline int64_t cubemmi_row_of_place(const int32_t *rows, int64_t place) {
    return rows ? rows[place] : place;
}

/* Copies some columns of the slice's rows into a stage, or back. */
static void cubemmi_copy_rows(const cubemmi_slice *slice, const cubemmi_matrix *matrix, const int32_t *rows,
                              cubemmi_interval cols, char *stage, int64_t stride, bool back) {
    const int size = cubemmi_element_size(matrix->type);
    const int64_t count = cols.end - cols.first;
    for (int64_t i = 0; i < slice->rows; i++, stage += stride) {
        char *const row = cubemmi_block_at(matrix, cubemmi_row_of_place(rows, slice->first_place + i), cols.first).data;
        if (matrix->col_stride == size)
            memcpy(back ? row : stage, back ? stage : row, (size_t)(count * size));
        else if (back)
            cubemmi_move_elements(row, matrix->col_stride, stage, size, count, size);
        else
            cubemmi_move_elements(stage, size, row, matrix->col_stride, count, size);
    }
}

static void cubemmi_decode_rows(const cubemmi_slice *slice, const cubemmi_call *whole, char *stage) {
    const int64_t k = whole->problem->k;
    cubemmi_side side;
    cubemmi_find_side(&side, whole->problem, &whole->data, true, 0);
    for (int64_t i = 0; i < slice->rows; i++, stage += slice->gathered.stride) {
        const int64_t row = cubemmi_row_of_place(whole->data.groups.gather, slice->first_place + i);
        for (int64_t first = 0; first < k; first += CUBEMMI_CHUNK)
            cubemmi_decode_line(slice->decoding.decode, &side.lines, row, 0, first,
                                (int)cubemmi_min64(k - first, CUBEMMI_CHUNK), (float *)(void *)stage + first);
    }
}

static void cubemmi_find_slice_lhs(cubemmi_slice *slice, const cubemmi_call *whole, char *scratch) {
    const cubemmi_interval depth = {0, whole->problem->k};
    cubemmi_matrix lhs = cubemmi_strides_of(&whole->problem->lhs, false);
    char *const stage = scratch + slice->gathered.offset;
    const int64_t row = cubemmi_row_of_place(whole->data.groups.gather, slice->first_place);
    const bool stays_coded = cubemmi_has_coded_rows(whole->problem) && cubemmi_has_lone_rows(whole->problem);
    slice->first_row = stays_coded ? row : 0;
    if (!depth.end || stays_coded) return;
    lhs.data = (char *)(uintptr_t)whole->data.lhs;
    slice->call.data.lhs = slice->gathered.rows ? stage : cubemmi_block_at(&lhs, row, 0).data;
    if (CUBEMMI_HAS_QUANTIZED && cubemmi_decodes_rows(whole->problem))
        cubemmi_decode_rows(slice, whole, stage);
    else if (slice->gathered.rows)
        cubemmi_copy_rows(slice, &lhs, whole->data.groups.gather, depth, stage, slice->gathered.stride, false);
}

/* Gives the slice's out, bias or aux, for these columns. A stage of it is filled if it is `read`, and, with `back`,
 * emptied instead. */
static char *cubemmi_move_epilogue_operand(const cubemmi_slice *slice, const cubemmi_call *whole, int index,
                                           cubemmi_interval cols, char *scratch, bool back) {
    const cubemmi_problem *const problem = whole->problem;
    const cubemmi_operand *const operands[CUBEMMI_COMPANIONS] = {&problem->out, &problem->bias, &problem->aux};
    const char *const data[CUBEMMI_COMPANIONS] = {whole->data.out, whole->data.bias, whole->data.aux};
    const bool read[CUBEMMI_COMPANIONS] = {problem->beta != 0, true, cubemmi_reads_aux(problem->aux_role)};
    const bool written[CUBEMMI_COMPANIONS] = {true, false, problem->aux_role == CUBEMM_AUX_SAVE};
    const cubemmi_stage *const stage = &slice->scattered[index];
    cubemmi_matrix matrix = cubemmi_strides_of(operands[index], false);
    if (!data[index]) return NULL;
    matrix.data = (char *)(uintptr_t)data[index];
    if (!stage->rows) return cubemmi_block_at(&matrix, slice->first_place, 0).data;
    matrix.data = cubemmi_start_of_batch(problem, operands[index], data[index], slice->group);
    if (back ? written[index] : read[index])
        cubemmi_copy_rows(slice, &matrix, whole->data.groups.scatter, cols, scratch + stage->offset, stage->stride,
                          back);
    /* Where column 0 would lie. */
    return (char *)((uintptr_t)(scratch + stage->offset) - (uintptr_t)(cols.first * cubemmi_element_size(matrix.type)));
}

static void cubemmi_multiply_dense_slice(const cubemmi_slice *slice, cubemmi_interval cols, char *scratch) {
    const cubemmi_cpu_global_config *const global = &slice->call.global;
    const bool swapped = global->kernel->kernel.blueprint.swapped;
    const cubemmi_interval rows = {0, slice->rows};
    const cubemmi_shared_panels whole = {slice->call.panels, {0, global->n}, {0, global->k}};
    cubemmi_matrices matrices;
    cubemmi_worker worker;
    cubemmi_start_worker(&worker, global, scratch);
    worker.shared = whole;
    cubemmi_find_batch(&matrices, &slice->call, slice->group);
    cubemmi_compute_span(&worker, &matrices, swapped ? cols : rows, swapped ? rows : cols);
}

/* The first columns also quantise the activations, if the kernel wants that. */
static void cubemmi_multiply_slice_decoding(cubemmi_slice *slice, cubemmi_interval cols, char *scratch, bool first) {
    const cubemmi_interval rows = {slice->first_row, slice->first_row + slice->rows};
    cubemmi_decoding_args args;
    args.first_byte_row = 0;
    args.global = &slice->decoding;
    args.scratch = scratch;
    slice->call.workspace = scratch + slice->decoding.scratch_bytes;
    slice->decoding.activations = slice->rows;
    if (first && slice->decoding.byte_matrices) {
        cubemmi_enter_batch(&args, &slice->call, slice->group);
        cubemmi_quantize_rows(&args, 0,
                              cubemmi_round_up(slice->rows, slice->call.global.kernel->kernel.blueprint.tiling.tile.m));
    }
    cubemmi_decode_span(&args, &slice->call, slice->group, rows, cols);
}

/* Computes these columns of a slice that has been planned and given its rows. */
static void cubemmi_multiply_slice(cubemmi_slice *slice, const cubemmi_call *whole, cubemmi_interval all,
                                   char *scratch) {
    const int64_t width = whole->problem->scatters ? (int64_t)CUBEMMI_SCATTERED_COLS : all.end - all.first;
    cubemmi_data *const data = &slice->call.data;
    *data = whole->data;
    slice->call.panels = whole->panels;
    cubemmi_find_slice_lhs(slice, whole, scratch);
    if (cubemmi_decodes_rows(whole->problem)) data->lhs_scales = NULL;
    for (int64_t col = all.first; col < all.end; col += width) {
        const cubemmi_interval cols = {col, cubemmi_min64(col + width, all.end)};
        data->out = cubemmi_move_epilogue_operand(slice, whole, 0, cols, scratch, false);
        data->bias = cubemmi_move_epilogue_operand(slice, whole, 1, cols, scratch, false);
        data->aux = cubemmi_move_epilogue_operand(slice, whole, 2, cols, scratch, false);
        if (CUBEMMI_DECODES(whole->problem))
            cubemmi_multiply_slice_decoding(slice, cols, scratch + slice->global_offset, col == all.first);
        else
            cubemmi_multiply_dense_slice(slice, cols, scratch + slice->global_offset);
        for (int i = 0; i < CUBEMMI_COMPANIONS; i++)
            (void)cubemmi_move_epilogue_operand(slice, whole, i, cols, scratch, true);
    }
}
