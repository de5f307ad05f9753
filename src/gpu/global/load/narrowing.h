/* Keeping weights within the range of a 16-bit stage. A line is a row of lhs or a column of rhs.
 *
 * In f16, a line with scales is staged in a unit of its own, which then multiplies its sums. A weight that is still too
 * large becomes infinite, and one that would lose bits below the normal numbers is staged as NaN. Either spoils the
 * sums of its line and no others, and mending.h makes those again. */
#pragma once

#include "gpu/global/load/decode.h"

typedef struct cubemmi_narrowing {
    cubemm_type type; /* of the stage */
    bool has_units, k_major;
} cubemmi_narrowing;

CUBEMMI_DEVICE cubemmi_narrowing cubemmi_narrowing_of(cubemmi_global_config global, bool is_rhs) {
    const cubemmi_narrowing narrowing = {global.stage.lhs.global_type, cubemmi_has_line_units(global),
                                         is_rhs ? global.stage.rhs.k_major : global.stage.lhs.k_major};
    return narrowing;
}

CUBEMMI_DEVICE bool cubemmi_scales_vary(cubemmi_narrowing narrowing, cubemmi_coded coded) {
    return (narrowing.k_major ? coded.input->matrix.scale_index_stride : coded.input->matrix.scale_line_stride) != 0;
}

/* The binades by which codes are staged below their own size. Those with tiny ones that f16 holds as normal numbers
 * need the room below them. */
CUBEMMI_DEVICE int cubemmi_headroom_of(cubemm_type type) {
    const float tiniest = cubemmi_tiniest_code(type);
    return tiniest < 0.5F && tiniest >= 1.0F / (1 << 14) ? 0 : 5;
}

/* A line's one scale; or, of many, the power of two that leaves room on both sides of the first. */
CUBEMMI_DEVICE float cubemmi_unit_of(cubemmi_narrowing narrowing, cubemmi_coded coded, int64_t line) {
    const cubemmi_coded_matrix *const matrix = &coded.input->matrix;
    if (!narrowing.has_units || !coded.scales) return 1;
    (void)cubemmi_divmod(&line, narrowing.k_major ? &coded.input->block_lines : &coded.input->block_length, false);
    const int64_t stride = narrowing.k_major ? matrix->scale_line_stride : matrix->scale_index_stride;
    const float first = cubemmi_decode_scale(matrix->scale_type, coded.scales + line * stride);
    const int exponent = (int)(cubemmi_word_of_f32(first) >> 23 & 255), headroom = cubemmi_headroom_of(matrix->type);
    const float power = cubemmi_f32_of_word((uint32_t)(exponent ? cubemmi_min(exponent + headroom, 253) : 127) << 23);
    return cubemmi_scales_vary(narrowing, coded) ? power : first;
}

/* Just under the least magnitude that is not zero, or NaN if there is none. */
CUBEMMI_DEVICE float cubemmi_least_of(const float *codes, int count) {
    uint32_t least = UINT32_MAX;
    CUBEMMI_UNROLL
    for (int i = 0; i < count; i++) {
        const uint32_t doubled = cubemmi_word_of_f32(codes[i]) * 2 - 1;
        least = doubled < least ? doubled : least;
    }
    return cubemmi_f32_of_word(least / 2);
}

/* Gives `parts` runs of `count` codes, which start on this line, the scales that they are staged with. Bare codes, and
 * multiples of an f16, are exact even as subnormals; so are MXFP4's two bits, down to twice the least of those. */
CUBEMMI_DEVICE void cubemmi_stage_scales(cubemmi_narrowing narrowing, cubemmi_coded coded, int64_t line, float *scales,
                                         const float *codes, int parts, int count) {
    const cubemm_type type = coded.input->matrix.type;
    if (!cubemmi_is_half(narrowing.type) ||
        !(coded.scales || (narrowing.type == CUBEMM_F16 && cubemmi_own_scale_of(type) == CUBEMM_UE8M0)))
        return;
    const bool are_bare = narrowing.has_units && coded.scales && !cubemmi_scales_vary(narrowing, coded);
    const bool have_fractions = coded.input->matrix.zero_points.width > 8; /* of any size, from a zero point */
    if (are_bare) scales[0] = scales[parts - 1] = 1;
    if (are_bare && !have_fractions) return;
    const float floor = narrowing.type == CUBEMM_BF16 ? cubemmi_f32_of_word(1U << 23)
                        : coded.scales                ? 1.0F / (1 << 14)
                                                      : 1.0F / (1 << 23);
    /* A lone element's code has its block's own scale in it already. */
    const float least_code = have_fractions || count == 1 ? 0 : cubemmi_tiniest_code(type);
    float unit = 1;
    CUBEMMI_UNROLL
    for (int part = 0; part < parts; part++) {
        if (!are_bare && (part == 0 || !narrowing.k_major))
            unit = cubemmi_unit_of(narrowing, coded, line + part * count);
        const float staged =
            cubemmi_mul_f32(scales[part], cubemmi_f32_of_word((254U << 23) - cubemmi_word_of_f32(unit)));
        const float size = cubemmi_magnitude(staged);
        const bool loses = cubemmi_mul_f32(least_code, size) < floor && scales[part] != 0 &&
                           cubemmi_mul_f32(cubemmi_least_of(codes + part * count, count), size) < floor;
        scales[part] = loses ? cubemmi_f32_of_word(0x7FC00000) : staged;
    }
}
