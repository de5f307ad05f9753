/* The public conversions. Both walk a tensor in boxes: the elements that share a scale. */
#pragma once

#include "api/quantize.h"
#include "cpu/global/decoding_config.h"
#include "format/encode.h"
#include "problem/footprint.h"

typedef struct cubemmi_index {
    int64_t on[CUBEMM_MAX_RANK];
} cubemmi_index;

/* Steps through the indices from `first` up to `end`, and returns false after the last. NULL steps are all 1. */
CUBEMMI_OUTLINED bool cubemmi_step_index(cubemmi_index *index, int rank, const int64_t *first, const int64_t *end,
                                         const int64_t *steps) {
    for (int axis = rank - 1; axis >= 0; axis--) {
        index->on[axis] += steps ? steps[axis] : 1;
        if (index->on[axis] < end[axis]) return true;
        index->on[axis] = first[axis];
    }
    return false;
}

static int64_t cubemmi_offset_of_index(const cubemm_tensor *tensor, const cubemmi_index *index) {
    int64_t offset = 0;
    for (int axis = 0; axis < tensor->rank; axis++) offset += index->on[axis] * tensor->strides[axis];
    return offset;
}

/* The block that holds an element. */
CUBEMMI_OUTLINED uint8_t *cubemmi_block_of_index(const cubemm_tensor *tensor, const cubemmi_index *index) {
    return (uint8_t *)tensor->data + cubemmi_offset_of_index(tensor, index) / cubemmi_block_values(tensor->type) *
                                         cubemmi_block_bytes(tensor->type);
}

/* Gives the quantised tensor as an operand. */
CUBEMMI_OUTLINED cubemm_status cubemmi_check_conversion(cubemmi_operand *operand, const cubemm_tensor *coded,
                                                        const cubemm_tensor *plain, bool quantizes,
                                                        const cubemm_options *options) {
    cubemm_error *const error = cubemmi_begin_call(options)->error;
    const char *const name = quantizes ? "the target" : "the source", *const other =
                                                                          quantizes ? "the source" : "the target";
    cubemmi_operand floats = CUBEMM_ZERO;
    if (coded->pointee_alignment || plain->pointee_alignment)
        return CUBEMMI_REFUSE(error, "a batch of pointers cannot be converted");
    CUBEMMI_TRY(cubemmi_measure(operand, coded, name, error));
    CUBEMMI_TRY(cubemmi_measure(&floats, plain, other, error));
    if (cubemmi_has_scales(coded)) CUBEMMI_TRY(cubemmi_measure_scales(operand, coded, name, error));
    if (!cubemmi_is_f32_or_half(plain->type) || cubemmi_has_scales(plain))
        return CUBEMMI_REFUSE(error, "%s is %s, but must be f32, f16 or bf16, with no scales", other,
                              cubemmi_name_of(plain->type));
    if (!cubemmi_scaling_of(coded->type) || !cubemmi_is_quantized(operand))
        return CUBEMMI_REFUSE(error, "%s is %s, which is not a quantised type", name, cubemmi_name_of(coded->type));
    if (!CUBEMMI_HAS_QUANTIZED)
        return CUBEMMI_FAIL(error, CUBEMM_UNAVAILABLE, "%s is %s, which %s leaves out of this build", name,
                            cubemmi_name_of(coded->type), cubemmi_switch_against(coded->type, true));
    if (cubemmi_lacks_scales(operand))
        return CUBEMMI_REFUSE(error, "%s is %s, which needs scales", name, cubemmi_name_of(coded->type));
    if (coded->rank != plain->rank ||
        memcmp(coded->shape, plain->shape, (size_t)coded->rank * sizeof *coded->shape) != 0)
        return CUBEMMI_REFUSE(error, "the source and the target have different shapes");
    if (cubemmi_is_empty(coded)) return CUBEMM_OK;
    CUBEMMI_TRY(cubemmi_check_pointer(coded->data, coded->type, name, error));
    CUBEMMI_TRY(cubemmi_check_pointer(plain->data, plain->type, other, error));
    if (coded->scales.type)
        CUBEMMI_TRY(cubemmi_check_pointer(coded->scales.data, coded->scales.type, "the grid of scales", error));
    if (cubemmi_overlaps_itself(quantizes ? coded : plain)) return CUBEMMI_REFUSE(error, "the target overlaps itself");
    const cubemmi_operand grid = cubemmi_scales_as_operand(&operand->scales);
    if (!cubemmi_lie_apart(coded->data, operand, plain->data, &floats) ||
        (grid.type && !cubemmi_lie_apart(coded->scales.data, &grid, plain->data, &floats)))
        return CUBEMMI_REFUSE(error, "the source and the target overlap");
    CUBEMMI_TRY(cubemmi_broadcast(operand, coded, coded->rank, coded, name, error));
    cubemmi_claim_unit_axis(operand, cubemmi_rows_of(coded), cubemmi_cols_of(coded));
    return CUBEMM_OK;
}

/* Scales are written too. Those that a stride of 0 repeats are one. */
static cubemm_status cubemmi_check_target_scales(const cubemm_tensor *to, const cubemmi_operand *operand,
                                                 cubemm_error *error) {
    const cubemmi_operand layout = cubemmi_scales_as_operand(&operand->scales);
    const int rows = to->rank - 2;
    cubemm_tensor grid = cubemmi_scale_grid(to);
    cubemmi_problem batches = CUBEMM_ZERO;
    for (int axis = 0; axis < grid.rank; axis++)
        if (!grid.strides[axis]) grid.shape[axis] = 1;
    if (cubemmi_overlaps_itself(&grid)) return CUBEMMI_REFUSE(error, "the target's scales overlap each other");
    const cubemmi_region codes = {"codes", operand, to->data, to->shape[rows], to->shape[rows + 1]},
                         scales = {"scales", &layout, grid.data, grid.shape[rows], grid.shape[rows + 1]};
    batches.batch_rank = rows;
    for (int axis = 0; axis < rows; axis++) batches.batch_shape[axis] = to->shape[rows - 1 - axis];
    return cubemmi_regions_overlap(&batches, &codes, &scales) ? CUBEMMI_REFUSE(error, "the target overlaps its scales")
                                                              : CUBEMM_OK;
}

static cubemm_status cubemmi_refuse_element(const cubemm_tensor *to, const cubemmi_index *at, float value,
                                            cubemm_error *error) {
    const cubemmi_range range = cubemmi_range_of(to->type, to->scales.type);
    char place[CUBEMM_MAX_RANK * 24];
    cubemmi_text text = {place, sizeof place, 0};
    for (int axis = 0; axis < to->rank; axis++) cubemmi_append(&text, "[%lld]", (long long)at->on[axis]);
    return CUBEMMI_REFUSE(error, "element %s of the source is %.9g, but %s%s%s can only round values from %.9g to %.9g",
                          place, (double)value, cubemmi_name_of(to->type), to->scales.type ? " with scales of " : "",
                          to->scales.type ? cubemmi_name_of(to->scales.type) : "", range.least, range.most);
}

static cubemm_status cubemmi_check_range(const cubemm_tensor *from, const cubemm_tensor *to, cubemm_error *error) {
    const cubemmi_range range = cubemmi_range_of(to->type, to->scales.type);
    const cubemmi_index origin = CUBEMM_ZERO;
    cubemmi_index at = origin;
    do {
        const uint8_t *const element =
            (const uint8_t *)from->data + cubemmi_offset_of_index(from, &at) * cubemmi_size_of(from->type);
        const float value = cubemmi_decode_scale(from->type, element);
        if (cubemmi_is_finite(value) ? (double)value < range.least || (double)value > range.most : !range.has_nan)
            return cubemmi_refuse_element(to, &at, value, error);
    } while (cubemmi_step_index(&at, to->rank, origin.on, to->shape, NULL));
    return CUBEMM_OK;
}

/* One of ggml's blocks, or everything that shares a scale. With no scales, that is the whole tensor. */
static cubemmi_index cubemmi_sharing_box(const cubemm_tensor *tensor, const cubemmi_operand *operand) {
    const bool blocks = cubemmi_scaling_of(tensor->type) == CUBEMMI_SCALES_NEVER;
    const int rows = tensor->rank - 2, cols = rows + 1;
    cubemmi_index box = CUBEMM_ZERO;
    for (int axis = 0; axis < tensor->rank; axis++)
        box.on[axis] = blocks || (tensor->scales.type && tensor->scales.strides[axis]) ? 1 : tensor->shape[axis];
    if (blocks) box.on[operand->col_stride == 1 ? cols : rows] = cubemmi_block_values(tensor->type);
    if (tensor->scales.type) {
        box.on[rows] = operand->scales.block_rows;
        box.on[cols] = operand->scales.block_cols;
    }
    return box;
}

CUBEMMI_OUTLINED void cubemmi_quantize_box(const cubemm_tensor *from, const cubemm_tensor *to,
                                           const cubemmi_index *corner, const cubemmi_index *box) {
    const bool blocks = cubemmi_scaling_of(to->type) == CUBEMMI_SCALES_NEVER;
    cubemmi_index at = *corner, end = *corner;
    float values[CUBEMMI_CHUNK] = {0}, peak = 0, scale = 1;
    int count = 0;
    int64_t scale_offset = 0;
    for (int axis = 0; axis < to->rank; axis++) {
        end.on[axis] = cubemmi_min64(corner->on[axis] + box->on[axis], to->shape[axis]);
        scale_offset += corner->on[axis] / box->on[axis] * to->scales.strides[axis];
    }
    do {
        const float value = cubemmi_decode_scale(from->type, cubemmi_block_of_index(from, &at));
        peak = cubemmi_peak(peak, value);
        if (blocks) values[count++] = value;
    } while (cubemmi_step_index(&at, to->rank, corner->on, end.on, NULL));
    if (blocks) {
        cubemmi_encode_block(to->type, cubemmi_block_of_index(to, corner), values);
        return;
    }
    if (to->scales.type)
        scale = cubemmi_store_scale(to->scales.type,
                                    (uint8_t *)to->scales.data + scale_offset * cubemmi_size_of(to->scales.type),
                                    cubemmi_magnitude(peak), cubemmi_top_of(to->type));
    do {
        cubemmi_encode_element(to->type, (uint8_t *)to->data, cubemmi_offset_of_index(to, &at),
                               cubemmi_decode_scale(from->type, cubemmi_block_of_index(from, &at)), scale);
    } while (cubemmi_step_index(&at, to->rank, corner->on, end.on, NULL));
}

CUBEMM_API cubemm_status cubemm_quantize(cubemm_tensor from, cubemm_tensor to, const cubemm_options *options) {
    const cubemmi_index origin = CUBEMM_ZERO;
    cubemmi_index corner = origin;
    cubemmi_operand operand = CUBEMM_ZERO;
    CUBEMMI_TRY(cubemmi_check_conversion(&operand, &to, &from, true, options));
    if (!CUBEMMI_HAS_QUANTIZED || cubemmi_is_empty(&to)) return CUBEMM_OK;
    cubemm_error *const error = options ? options->error : NULL;
    if (to.scales.type) CUBEMMI_TRY(cubemmi_check_target_scales(&to, &operand, error));
    CUBEMMI_TRY(cubemmi_check_range(&from, &to, error));
    const cubemmi_index box = cubemmi_sharing_box(&to, &operand);
    do {
        cubemmi_quantize_box(&from, &to, &corner, &box);
    } while (cubemmi_step_index(&corner, to.rank, origin.on, to.shape, box.on));
    return CUBEMM_OK;
}

CUBEMM_API cubemm_status cubemm_dequantize(cubemm_tensor from, cubemm_tensor to, const cubemm_options *options) {
    const cubemmi_index origin = CUBEMM_ZERO;
    cubemmi_index at = origin, steps = {{1, 1, 1, 1, 1, 1}};
    cubemmi_operand operand = CUBEMM_ZERO;
    CUBEMMI_TRY(cubemmi_check_conversion(&operand, &from, &to, false, options));
    if (!CUBEMMI_HAS_QUANTIZED || cubemmi_is_empty(&to)) return CUBEMM_OK;
    const cubemmi_coded_matrix first = cubemmi_make_coded_matrix(&operand, from.data, from.scales.data);
    const int rows = to.rank - 2, cols = rows + 1, size = cubemmi_size_of(to.type);
    steps.on[cols] = CUBEMMI_CHUNK;
    do {
        const int count = (int)cubemmi_min64(to.shape[cols] - at.on[cols], CUBEMMI_CHUNK);
        uint8_t *const target = cubemmi_block_of_index(&to, &at);
        cubemmi_coded_matrix matrix = first;
        float values[CUBEMMI_CHUNK];
        for (int axis = 0; axis < rows; axis++) {
            matrix.data += at.on[axis] * first.batch_strides[rows - 1 - axis];
            if (first.scale_type) matrix.scales += at.on[axis] * first.scale_batch_strides[rows - 1 - axis];
        }
        cubemmi_decode_line(cubemmi_portable_decode_line, &matrix, at.on[rows], 0, at.on[cols], count, values);
        for (int i = 0; i < count; i++)
            (void)cubemmi_store_bits(to.type, target + i * to.strides[cols] * size,
                                     cubemmi_encode_number(to.type, values[i]));
    } while (cubemmi_step_index(&at, to.rank, origin.on, to.shape, steps.on));
    return CUBEMM_OK;
}

CUBEMM_API size_t cubemm_storage_size(cubemm_type type, int64_t count) {
    if (count < 0 || count > CUBEMMI_MAX_EXTENT) return 0;
    const int64_t bytes = cubemmi_ceil_div(count, cubemmi_block_values(type)) * cubemmi_block_bytes(type);
    return (int64_t)(size_t)bytes == bytes ? (size_t)bytes : 0;
}
