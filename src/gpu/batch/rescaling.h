/* The pass that mixes the parts of complex numbers, which no real product can: out = factor * out + bias. */
#pragma once

#include "gpu/batch/passes.h"

typedef struct cubemmi_rescaling {
    cubemmi_view out, bias; /* of their real parts */
    cubemmi_number real, imag;
    bool reads_out, mixes; /* the factor is not 0; it is not real */
    cubemm_triangle triangle;
    int64_t tasks;
    cubemmi_divisor cols, rows;
    cubemmi_batch_shape batch;
} cubemmi_rescaling;

CUBEMMI_DEVICE cubemmi_number cubemmi_load_part(const char *number, int part, cubemm_type type, bool valid) {
    const int size = cubemmi_size_of(type);
    return cubemmi_unpack(cubemmi_load_global(number + (valid ? part * size : 0), size, valid).words, 0, type);
}

CUBEMMI_DEVICE void cubemmi_rescale_element(const cubemmi_rescaling *arguments, int64_t task, cubemm_type type) {
    const cubemmi_view *const out = &arguments->out, *const bias = &arguments->bias;
    const cubemmi_number minus_one = {-1, 0, -1, 0};
    const int64_t col = cubemmi_divmod(&task, &arguments->cols, false),
                  row = cubemmi_divmod(&task, &arguments->rows, false);
    if (cubemmi_is_outside(arguments->triangle, row, col)) return;
    const cubemmi_batch_index batch = cubemmi_unflatten(task, &arguments->batch, false);
    char *const place = cubemmi_matrix_of(out, batch) + row * out->row_stride + col * out->col_stride;
    const char *const addend =
        bias->type ? cubemmi_batch_of(bias, batch) + row * bias->row_stride + col * bias->col_stride : place;
    const cubemmi_number old[2] = {cubemmi_load_part(place, 0, type, arguments->reads_out),
                                   cubemmi_load_part(place, 1, type, arguments->reads_out)};
    cubemmi_accumulator parts;
    CUBEMMI_UNROLL
    for (int part = 0; part < 2; part++) {
        const cubemmi_number other = part ? old[0] : cubemmi_multiply(type, minus_one, old[1]);
        cubemmi_set_sum(&parts, type, part, cubemmi_load_part(addend, part, type, bias->type));
        if (arguments->mixes) cubemmi_add_product(&parts, type, part, arguments->imag, other);
        cubemmi_add_product(&parts, type, part, arguments->real, old[part]);
    }
    const cubemmi_vector both = cubemmi_vector_of_sums(&parts, type, 2);
    const int size = cubemmi_size_of(type);
    cubemmi_store_global(place, cubemmi_piece_of(both, 0, size), size);
    cubemmi_store_global(place + size, cubemmi_piece_of(both, size, size), size);
}

static CUBEMMI_MAYBE_UNUSED CUBEMMI_KERNEL(CUBEMMI_PASS_UNITS, 4)
    cubemmi_rescale(CUBEMMI_PARAMETER cubemmi_rescaling arguments) {
    cubemmi_await_earlier_kernels();
    cubemmi_admit_next_kernel();
    CUBEMMI_ROLLED
    for (int64_t task = cubemmi_first_task(); task < arguments.tasks; task += cubemmi_task_stride()) {
        if (arguments.out.type == CUBEMM_F32) cubemmi_rescale_element(CUBEMMI_ADDRESS_OF(arguments), task, CUBEMM_F32);
        if (arguments.out.type == CUBEMM_F64) cubemmi_rescale_element(CUBEMMI_ADDRESS_OF(arguments), task, CUBEMM_F64);
    }
}
