/* The public conversions. */
#pragma once

#include "api/quantize.h"
#include "cpu/convert.h"
#include "cpu/matmul_impl.h"

/* The elements that repay a thread, in a pass that searches for scales and in any other. */
enum { CUBEMMI_SEARCH_GRAIN = 1 << 12, CUBEMMI_PASS_GRAIN = 1 << 16 };

/* Gives the quantised tensor as an operand. */
static cubemm_status cubemmi_measure_conversion(cubemmi_operand *operand, cubemmi_operand *floats,
                                                const cubemm_tensor *coded, const cubemm_tensor *plain, bool quantizes,
                                                cubemm_error *error) {
    const char *const name = quantizes ? "the target" : "the source";
    const char *const other = quantizes ? "the source" : "the target";
    if (coded->pointee_alignment || plain->pointee_alignment)
        return CUBEMMI_REFUSE(error, "a batch of pointers cannot be converted");
    CUBEMMI_TRY(cubemmi_measure(operand, coded, name, error));
    CUBEMMI_TRY(cubemmi_measure(floats, plain, other, error));
    if (cubemmi_has_scales(coded)) CUBEMMI_TRY(cubemmi_measure_scales(operand, coded, name, error));
    if (!cubemmi_is_f32_or_half(plain->type) || cubemmi_has_scales(plain))
        return CUBEMMI_REFUSE(error, "%s is %s, but must be f32, f16 or bf16, with no scales", other,
                              cubemmi_name_of(plain->type));
    if (!cubemmi_scaling_of(coded->type) || cubemmi_is_f32_or_half(coded->type))
        return CUBEMMI_REFUSE(error, "%s is %s, which is not a quantised type", name, cubemmi_name_of(coded->type));
    if (!CUBEMMI_HAS_QUANTIZED)
        return CUBEMMI_FAIL(error, CUBEMM_UNAVAILABLE, "%s is %s, which %s leaves out of this build", name,
                            cubemmi_name_of(coded->type), cubemmi_switch_against(coded->type, true));
    if (cubemmi_lacks_scales(operand))
        return CUBEMMI_REFUSE(error, "%s is %s, which needs scales", name, cubemmi_name_of(coded->type));
    if (quantizes && coded->zero_points.type && cubemmi_bits_in(coded->zero_points.type) < cubemmi_bits_in(coded->type))
        return CUBEMMI_REFUSE(error, "the target is %s, so its zero points do not fit in %s",
                              cubemmi_name_of(coded->type), cubemmi_name_of(coded->zero_points.type));
    if (coded->rank != plain->rank ||
        memcmp(coded->shape, plain->shape, (size_t)coded->rank * sizeof *coded->shape) != 0)
        return CUBEMMI_REFUSE(error, "the source and the target have different shapes");
    CUBEMMI_TRY(cubemmi_broadcast(operand, coded, coded->rank, coded, name, error));
    cubemmi_claim_unit_axis(operand, cubemmi_rows_of(coded), cubemmi_cols_of(coded));
    return CUBEMM_OK;
}

/* Scales are written too. Those that a stride of 0 repeats are one. */
static bool cubemmi_scales_overlap(const cubemm_tensor *tensor) {
    cubemm_tensor grid = cubemmi_scale_grid(tensor);
    for (int axis = 0; axis < grid.rank; axis++)
        if (!grid.strides[axis]) grid.shape[axis] = 1;
    return cubemmi_overlaps_itself(&grid);
}

/* Of a conversion that is not empty. */
static cubemm_status cubemmi_check_conversion_data(const cubemmi_operand *operand, const cubemmi_operand *floats,
                                                   const cubemm_tensor *coded, const cubemm_tensor *plain,
                                                   bool quantizes, cubemm_error *error) {
    const cubemmi_scale_layout *const layout = &operand->scales;
    const int64_t rows = cubemmi_rows_of(coded), cols = cubemmi_cols_of(coded);
    cubemmi_operand grids[2] = {cubemmi_scales_as_operand(layout), CUBEMM_ZERO};
    cubemmi_region parts[3] = {{quantizes ? "the target" : "the source", operand, coded->data, rows, cols},
                               {"its scales", &grids[0], coded->scales.data,
                                cubemmi_ceil_div(rows, cubemmi_max64(layout->block_rows, 1)),
                                cubemmi_ceil_div(cols, cubemmi_max64(layout->block_cols, 1))},
                               {"its zero points", &grids[1], coded->zero_points.data, 0, 0}};
    const char *const subjects[] = {parts[0].name, "the grid of scales", "the grid of zero points"};
    cubemmi_problem batches = CUBEMM_ZERO;
    batches.batch_rank = coded->rank - 2;
    for (int axis = 0; axis < batches.batch_rank; axis++)
        batches.batch_shape[axis] = coded->shape[coded->rank - 3 - axis];
    parts[2].rows = parts[1].rows, parts[2].cols = parts[1].cols;
    if (layout->zero_point_type) grids[1] = cubemmi_zero_points_as_operand(layout, &parts[2].rows, &parts[2].cols);
    CUBEMMI_TRY(cubemmi_check_pointer(plain->data, plain->type, quantizes ? "the source" : "the target", error));
    if (cubemmi_overlaps_itself(quantizes ? coded : plain)) return CUBEMMI_REFUSE(error, "the target overlaps itself");
    if (quantizes && layout->type && cubemmi_scales_overlap(coded))
        return CUBEMMI_REFUSE(error, "the target's scales overlap each other");
    for (int i = 0; i < 3 && parts[i].operand->type; i++) {
        CUBEMMI_TRY(cubemmi_check_pointer(parts[i].data, parts[i].operand->type, subjects[i], error));
        if (!cubemmi_lie_apart(parts[i].data, parts[i].operand, plain->data, floats))
            return CUBEMMI_REFUSE(error, "the source and the target overlap");
        for (int other = 0; quantizes && other < i; other++)
            if (cubemmi_regions_overlap(&batches, &parts[other], &parts[i]))
                return CUBEMMI_REFUSE(error, "%s overlaps %s", subjects[other], parts[i].name);
    }
    return CUBEMM_OK;
}

/* Checks everything but the values, and transposes both tensors if the codes are contiguous down their columns. */
CUBEMMI_OUTLINED cubemm_status cubemmi_begin_conversion(cubemmi_conversion *conversion, const cubemm_tensor *coded,
                                                        const cubemm_tensor *plain, bool quantizes,
                                                        const cubemm_options *options) {
    cubemmi_operand operand = CUBEMM_ZERO, floats = CUBEMM_ZERO;
    memset(conversion, 0, sizeof *conversion);
    if (options->threads < 0)
        return CUBEMMI_REFUSE(options->error, "options.threads is negative: %d", options->threads);
    CUBEMMI_TRY(cubemmi_check_thread_options(options));
    CUBEMMI_TRY(cubemmi_measure_conversion(&operand, &floats, coded, plain, quantizes, options->error));
    if (cubemmi_is_empty(coded)) return CUBEMM_OK;
    CUBEMMI_TRY(cubemmi_check_conversion_data(&operand, &floats, coded, plain, quantizes, options->error));
    conversion->transposed = operand.col_stride != 1 && operand.row_stride == 1;
    if (conversion->transposed) cubemmi_transpose_operand(&operand);
    conversion->coded = conversion->transposed ? cubemm_transposed(*coded) : *coded;
    conversion->plain = conversion->transposed ? cubemm_transposed(*plain) : *plain;
    conversion->matrix =
        cubemmi_make_coded_matrix(&operand, coded->data, coded->scales.data, coded->zero_points.data, 0);
    conversion->range = cubemmi_range_of(coded->type, coded->scales.type);
    conversion->top = cubemmi_top_of(coded->type);
    for (int axis = 0; axis < coded->rank; axis++)
        conversion->chunk.on[axis] = axis < coded->rank - 1 ? 1 : CUBEMMI_CHUNK;
    cubemmi_open_counter(&conversion->refusals);
    return CUBEMM_OK;
}

/* After the pass that has found an element out of range. */
static cubemm_status cubemmi_refuse_misfit(const cubemmi_conversion *conversion, cubemm_error *error) {
    const cubemm_tensor *const to = &conversion->coded;
    char place[CUBEMM_MAX_RANK * 24];
    cubemmi_text text = {place, sizeof place, 0};
    cubemmi_index at = CUBEMM_ZERO;
    for (int64_t number = 1; cubemmi_find_misfit(conversion, &at) < 0; number++)
        at = cubemmi_corner_of_box(conversion, number);
    at.on[to->rank - 1] += cubemmi_find_misfit(conversion, &at);
    const float value = cubemmi_decode_scale(conversion->plain.type, cubemmi_block_of_index(&conversion->plain, &at));
    if (conversion->transposed) cubemmi_swap_counts(&at.on[to->rank - 2], &at.on[to->rank - 1]);
    for (int axis = 0; axis < to->rank; axis++) cubemmi_append(&text, "[%lld]", (long long)at.on[axis]);
    return CUBEMMI_REFUSE(error, "element %s of the source is %.9g, but %s%s%s can only round values from %.9g to %.9g",
                          place, (double)value, cubemmi_name_of(to->type), to->scales.type ? " with scales of " : "",
                          to->scales.type ? cubemmi_name_of(to->scales.type) : "", conversion->range.least,
                          conversion->range.most);
}

/* Zero points that are packed share their bytes, so one thread writes them all. */
static void cubemmi_choose_scales(cubemmi_conversion *conversion, const cubemm_options *options) {
    const cubemm_tensor *const to = &conversion->coded;
    cubemmi_index box = CUBEMM_ZERO;
    for (int axis = 0; axis < to->rank - 2; axis++) box.on[axis] = to->scales.strides[axis] ? 1 : to->shape[axis];
    box.on[to->rank - 2] = conversion->matrix.block_lines;
    box.on[to->rank - 1] = conversion->matrix.block_length;
    cubemmi_run_pass(conversion, cubemmi_choose_scale, &box,
                     cubemmi_is_packed(to->zero_points.type) ? INT64_MAX : (int64_t)CUBEMMI_PASS_GRAIN, options);
}

CUBEMM_API cubemm_status cubemm_quantize(cubemm_tensor from, cubemm_tensor to, const cubemm_options *options) {
    cubemmi_conversion conversion;
    options = cubemmi_begin_call(options);
    CUBEMMI_TRY(cubemmi_begin_conversion(&conversion, &to, &from, true, options));
    if (!CUBEMMI_HAS_QUANTIZED || cubemmi_is_empty(&to)) return CUBEMM_OK;
    cubemmi_run_pass(&conversion, cubemmi_check_chunk, &conversion.chunk, CUBEMMI_PASS_GRAIN, options);
    if (cubemmi_read_counter(&conversion.refusals)) return cubemmi_refuse_misfit(&conversion, options->error);
    if (to.scales.type) cubemmi_choose_scales(&conversion, options);
    if (cubemmi_has_blocks(to.type))
        cubemmi_run_pass(&conversion, cubemmi_encode_blocks, &conversion.chunk, CUBEMMI_SEARCH_GRAIN, options);
    else
        cubemmi_run_pass(&conversion, cubemmi_encode_elements, &conversion.chunk, CUBEMMI_PASS_GRAIN, options);
    return CUBEMM_OK;
}

CUBEMM_API cubemm_status cubemm_dequantize(cubemm_tensor from, cubemm_tensor to, const cubemm_options *options) {
    cubemmi_conversion conversion;
    options = cubemmi_begin_call(options);
    CUBEMMI_TRY(cubemmi_begin_conversion(&conversion, &from, &to, false, options));
    if (!CUBEMMI_HAS_QUANTIZED || cubemmi_is_empty(&to)) return CUBEMM_OK;
    const cubemmi_index box = cubemmi_box_to_decode(&conversion);
    cubemmi_run_pass(&conversion, cubemmi_decode_box, &box, CUBEMMI_PASS_GRAIN, options);
    return CUBEMM_OK;
}

CUBEMM_API size_t cubemm_storage_size(cubemm_type type, int64_t count) {
    if (count < 0 || count > CUBEMMI_MAX_EXTENT) return 0;
    const int64_t bytes = cubemmi_ceil_div(count, cubemmi_block_values(type)) * cubemmi_block_bytes(type);
    return (int64_t)(size_t)bytes == bytes ? (size_t)bytes : 0;
}
