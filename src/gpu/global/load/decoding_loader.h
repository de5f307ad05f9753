/* The decoding loader. A task is a group of 32 neighbours, which is decoded, scaled and rounded once to the stage's
 * type. Both inputs' tasks are one loop, so that the decoders are compiled once. An aligned input of the stage's own
 * type is copied instead. */
#pragma once

#include "gpu/global/load/decode.h"
#include "gpu/global/load/loader.h"
#include "gpu/global/load/narrowing.h"

/* A group's place in its input: the line, the first index along it, and how many of its values are inside. */
typedef struct cubemmi_group_place {
    int64_t line, first;
    int valid;
} cubemmi_group_place;

CUBEMMI_DEVICE cubemmi_group_place cubemmi_place_group(cubemmi_load load, uint32_t index) {
    const cubemmi_coord coord = cubemmi_coord_of(load.memory, index);
    const int64_t line =
                      (load.window.gathers ? 0 : load.window.first_line) + cubemmi_source_of(load.window, coord).line,
                  k = load.window.first_k + coord.depth;
    const cubemmi_group_place place = {load.memory.k_major ? line : k, load.memory.k_major ? k : line,
                                       cubemmi_count_inside(load.window, coord, load.memory.k_major, CUBEMMI_GROUP)};
    return place;
}

CUBEMMI_DEVICE void cubemmi_put_group(cubemmi_stage_memory memory, cubemmi_shared stage, uint32_t index,
                                      const cubemmi_group *group) {
    const int count = CUBEMMI_VECTOR_BYTES / cubemmi_size_of(memory.type);
    CUBEMMI_UNROLL
    for (int part = 0; part < CUBEMMI_GROUP / count; part++) {
        cubemmi_vector vector = CUBEMM_ZERO;
        CUBEMMI_UNROLL
        for (int i = 0; i < CUBEMMI_VECTOR_BYTES / 4; i++)
            vector.words[i] = memory.type == CUBEMM_F32
                                  ? cubemmi_word_of_f32(cubemmi_value_in(group, part * count + i))
                                  : cubemmi_narrow_pair(cubemmi_value_in(group, part * count + 2 * i),
                                                        cubemmi_value_in(group, part * count + 2 * i + 1), memory.type);
        cubemmi_store_shared(cubemmi_address_of(memory, stage, index + (uint32_t)(part * count)), vector.words,
                             CUBEMMI_VECTOR_BYTES);
    }
}

CUBEMMI_DEVICE float cubemmi_staged_value(cubemmi_narrowing narrowing, cubemmi_coded coded, int64_t line,
                                          int64_t index) {
    const float code = cubemmi_unscaled_of(coded, line, index) - cubemmi_zero_point_of(coded, line, index);
    float scale = cubemmi_scale_of(coded, line, index);
    cubemmi_stage_scales(narrowing, coded, narrowing.k_major ? line : index, &scale, &code, 1, 1);
    return cubemmi_mul_f32(code, scale);
}

/* At an edge, or from any strides and scales. */
CUBEMMI_DEVICE void cubemmi_put_elements(cubemmi_stage_memory memory, cubemmi_shared stage, uint32_t index,
                                         cubemmi_narrowing narrowing, cubemmi_coded coded, cubemmi_group_place place) {
    CUBEMMI_ROLLED
    for (int i = 0; i < CUBEMMI_GROUP; i++) {
        const float value = i < place.valid ? cubemmi_staged_value(narrowing, coded, place.line, place.first + i) : 0;
        const uint32_t word =
            memory.type == CUBEMM_F32 ? cubemmi_word_of_f32(value) : cubemmi_narrow_pair(value, value, memory.type);
        cubemmi_store_shared(cubemmi_address_of(memory, stage, index + (uint32_t)i), &word,
                             cubemmi_size_of(memory.type));
    }
}

CUBEMMI_DEVICE int cubemmi_count_groups(cubemmi_load load) {
    return load.window.input->vectorized ? 0 : load.memory.extent * load.memory.depth / CUBEMMI_GROUP;
}

/* Rolled, which leaves the registers to the decoders. */
CUBEMMI_DEVICE void cubemmi_copy_if_plain(cubemmi_load load) {
    CUBEMMI_ROLLED
    for (int number = 0; number < (load.window.input->vectorized ? load.loader.tasks : 0); number++)
        cubemmi_copy_task(load, number);
}

CUBEMMI_DEVICE void cubemmi_decode_stages(cubemmi_global_config global, cubemmi_load lhs, cubemmi_load rhs,
                                          cubemmi_coded lhs_coded, cubemmi_coded rhs_coded) {
    const int lhs_groups = cubemmi_count_groups(lhs), groups = lhs_groups + cubemmi_count_groups(rhs);
    cubemmi_copy_if_plain(lhs);
    cubemmi_copy_if_plain(rhs);
    CUBEMMI_ROLLED
    for (int task = lhs.unit; task < groups; task += lhs.loader.units) {
        const bool is_rhs = task >= lhs_groups;
        const uint32_t index = (uint32_t)(is_rhs ? task - lhs_groups : task) * CUBEMMI_GROUP;
        const cubemmi_group_place place = is_rhs ? cubemmi_place_group(rhs, index) : cubemmi_place_group(lhs, index);
        const cubemmi_coded coded = cubemmi_either(is_rhs, rhs_coded, lhs_coded);
        const cubemmi_shared stage = is_rhs ? rhs.stage : lhs.stage;
        cubemmi_group group = CUBEMM_ZERO;
        const bool whole = place.valid == CUBEMMI_GROUP && coded.input->has_groups;
        const cubemmi_narrowing narrowing = cubemmi_narrowing_of(global, is_rhs);
        if (whole) {
            cubemmi_decode_group(&group, coded, place.line, place.first / CUBEMMI_GROUP);
            cubemmi_stage_scales(narrowing, coded, narrowing.k_major ? place.line : place.first, group.scales,
                                 group.codes, 2, CUBEMMI_HALF_GROUP);
        }
        if (whole || place.valid == 0)
            cubemmi_put_group(lhs.memory, stage, index, &group);
        else
            cubemmi_put_elements(lhs.memory, stage, index, narrowing, coded, place);
    }
}
