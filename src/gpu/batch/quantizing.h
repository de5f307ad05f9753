/* The pass that quantises activations to bytes, in the workspace. Eight lanes share a group of 32 values. */
#pragma once

#include "gpu/batch/passes.h"
#include "gpu/stage/codes_by_bytes.h"

enum { CUBEMMI_QUANTIZED_RUN = 4 }; /* the values in a task */

typedef struct cubemmi_quantizing {
    cubemmi_repacking copy; /* whose `run` divides by the tasks in a row */
    bool gives_sums;        /* as cubemmi_quantized_columns explains */
} cubemmi_quantizing;

/* The least peak whose scale, and the products with it, keep all their bits: 2^-100. */
#define CUBEMMI_LEAST_PEAK_WORD (27U << 23)

/* A scale has 22 bits, and is rounded up to them. If a group cannot have one, NaN has its sums made again. */
CUBEMMI_DEVICE float cubemmi_scale_for_peak(uint32_t peak) {
    const uint32_t scale = (cubemmi_word_of_f32(cubemmi_mul_f32(cubemmi_f32_of_word(peak), 1.0F / 127)) + 3) & ~3U;
    return cubemmi_f32_of_word(peak && (peak < CUBEMMI_LEAST_PEAK_WORD || peak >= 0x7F800000) ? 0x7FC00000 : scale);
}

/* A whole plane must call it. */
CUBEMMI_DEVICE void cubemmi_quantize_run(const cubemmi_quantizing *arguments, int64_t task, bool exists) {
    const cubemmi_repacking *const input = &arguments->copy;
    const cubemmi_view *const from = &input->from, *const to = &input->to;
    const int64_t col = cubemmi_divmod(&task, &input->run, false) * CUBEMMI_QUANTIZED_RUN,
                  row = cubemmi_divmod(&task, &input->rows, false);
    const cubemmi_batch_index batch = cubemmi_unflatten(task, &input->batch, false);
    const cubemmi_vector values = cubemmi_read_elements(
        cubemmi_matrix_of(from, batch) + cubemmi_row_at(from, row) * from->row_stride + col * from->col_stride,
        from->col_stride, CUBEMMI_QUANTIZED_RUN,
        cubemmi_first_bits(cubemmi_min(cubemmi_left_of(from->cols, col), CUBEMMI_QUANTIZED_RUN)), from->type,
        CUBEMM_F32);
    int peak = 0, sum = 0;
    CUBEMMI_UNROLL
    for (int i = 0; i < CUBEMMI_QUANTIZED_RUN; i++) peak = cubemmi_max(peak, (int)(values.words[i] & INT32_MAX));
    CUBEMMI_UNROLL
    for (int distance = 1; distance < 8; distance *= 2)
        peak = cubemmi_max(peak, (int)cubemmi_exchange((uint32_t)peak, distance));
    const float scale = cubemmi_scale_for_peak((uint32_t)peak), inverse = peak ? cubemmi_quick_inverse(scale) : 0;
    cubemmi_vector codes = CUBEMM_ZERO;
    CUBEMMI_UNROLL
    for (int i = 0; i < CUBEMMI_QUANTIZED_RUN; i++) {
        const uint32_t code =
            cubemmi_word_of_f32(cubemmi_fma_f32(cubemmi_f32_of_word(values.words[i]), inverse, CUBEMMI_INTEGER_BASE)) &
            255;
        codes.words[0] |= code << 8 * i;
        sum += (int8_t)code;
    }
    CUBEMMI_UNROLL
    for (int distance = 1; distance < 8; distance *= 2) sum += (int)cubemmi_exchange((uint32_t)sum, distance);
    const cubemmi_vector tail = {
        {cubemmi_word_of_f32(scale),
         cubemmi_word_of_f32(cubemmi_mul_f32(scale, arguments->gives_sums ? (float)sum : -CUBEMMI_INTEGER_BASE))}};
    const int within = (int)((uint32_t)col % CUBEMMI_STEP);
    char *const step = cubemmi_batch_of(to, batch) + row * to->row_stride +
                       (uint64_t)col / CUBEMMI_STEP * CUBEMMI_QUANTIZED_STEP_BYTES;
    if (exists) cubemmi_store_global(step + within, codes, CUBEMMI_QUANTIZED_RUN);
    if (exists && within % CUBEMMI_GROUP == 0)
        cubemmi_store_global(step + CUBEMMI_STEP + within / CUBEMMI_GROUP * 8, tail, 8);
}

static CUBEMMI_MAYBE_UNUSED CUBEMMI_KERNEL(CUBEMMI_PASS_UNITS, 4)
    cubemmi_quantize_rows(CUBEMMI_PARAMETER cubemmi_quantizing arguments) {
    cubemmi_await_earlier_kernels();
    cubemmi_admit_next_kernel();
    CUBEMMI_ROLLED
    for (int64_t task = cubemmi_first_task(); task - cubemmi_lane() < arguments.copy.tasks;
         task += cubemmi_task_stride())
        cubemmi_quantize_run(CUBEMMI_ADDRESS_OF(arguments), cubemmi_min64(task, arguments.copy.tasks - 1),
                             task < arguments.copy.tasks);
}
