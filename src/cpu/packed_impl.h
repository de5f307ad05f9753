/* Packing an rhs once for many calls: as shared panels, as panels of codes, or as a dense copy where neither would be
 * faster. */
#pragma once

#include "cpu/global/loaders.h"
#include "cpu/packed.h"
#include "cpu/stage/memory.h"
#include "problem/footprint.h"
#include "problem/operands.h"

enum { CUBEMMI_FEWEST_ROWS_FOR_PANELS = 9, CUBEMMI_FEWEST_ROWS_FOR_WIDENING = 33 };

/* The kernel to pack panels for, or NULL for a dense copy. A few rows read plain weights at the speed of memory in any
 * case, so panels would gain nothing, and lose if they are wider. Panels of codes are no larger, and suit any rows. */
static const cubemmi_cpu_kernel *cubemmi_kernel_for_panels(const cubemmi_problem *problem) {
    const cubemm_type any = CUBEMM_NO_TYPE;
    if (problem->k == 0 || problem->n < 2) return NULL;
    if (CUBEMMI_DECODES(problem)) {
        const cubemmi_cpu_kernel *const bytes =
            cubemmi_newest_kernel(cubemmi_usable_features(false), CUBEMMI_KIND_bytes, any, any);
        const bool is_narrow = problem->precision == CUBEMM_PRECISION_INT8 && bytes->set->vector_bytes < 64;
        const cubemmi_cpu_kernel *const kernel =
            cubemmi_newest_kernel(cubemmi_usable_features(is_narrow), CUBEMMI_KIND_packed, any, any);
        return kernel->set->code_loaders && !cubemmi_validate_codes(problem).broken ? kernel : NULL;
    }
    const cubemmi_packing unpacked = CUBEMM_ZERO;
    if (!problem->batch_invariant && problem->m < CUBEMMI_FEWEST_ROWS_FOR_PANELS) return NULL;
    const cubemmi_cpu_kernel *kernel = cubemmi_select_mma(problem, &unpacked, true);
    if (!kernel)
        kernel = cubemmi_newest_kernel(cubemmi_usable_features(false), CUBEMMI_KIND_packed,
                                       cubemmi_kernel_type(problem->lhs.type), cubemmi_kernel_type(problem->rhs.type));
    const bool widens = cubemmi_element_size(kernel->staged) > cubemmi_element_size(problem->rhs.type);
    return problem->batch_invariant || !widens || problem->m >= CUBEMMI_FEWEST_ROWS_FOR_WIDENING ? kernel : NULL;
}

/* Checks the arguments of cubemm_pack_rhs, and gives them as a problem that has no output. */
static cubemm_status cubemmi_make_packing_problem(cubemmi_problem *problem, cubemm_type lhs_type, int64_t rows,
                                                  const cubemm_tensor *rhs, const cubemm_options *options) {
    cubemm_error *const error = options->error;
    const cubemm_tensor lhs = cubemm_row_major(NULL, lhs_type, rows, 0);
    const cubemmi_scale_layout *const scales = &problem->rhs.scales;
    memset(problem, 0, sizeof *problem);
    CUBEMMI_TRY(cubemmi_check_options(options, error));
    CUBEMMI_TRY(cubemmi_measure(&problem->lhs, &lhs, "lhs", error));
    CUBEMMI_TRY(cubemmi_measure(&problem->rhs, rhs, "rhs", error));
    if (rhs->rank != 2) return CUBEMMI_REFUSE(error, "only one matrix can be packed, but rhs has rank %d", rhs->rank);
    if (cubemmi_has_scales(rhs)) CUBEMMI_TRY(cubemmi_measure_scales(&problem->rhs, rhs, "rhs", error));
    if (cubemmi_is_decoded(problem) &&
        (!cubemmi_scaling_of(lhs_type) || !cubemmi_scaling_of(rhs->type) || cubemmi_lacks_scales(&problem->rhs)))
        return CUBEMMI_REFUSE(error, "unsupported types: %s by %s%s", cubemmi_name_of(lhs_type),
                              cubemmi_name_of(rhs->type), cubemmi_lacks_scales(&problem->rhs) ? " with no scales" : "");
    if (cubemmi_is_complex(rhs->type)) return CUBEMMI_REFUSE(error, "a complex rhs cannot be packed");
    CUBEMMI_TRY(cubemmi_check_family(problem, error));
    CUBEMMI_TRY(cubemmi_broadcast(&problem->rhs, rhs, 2, rhs, "rhs", error));
    problem->batches = 1;
    problem->m = cubemmi_max64(rows, 1);
    problem->n = rhs->shape[1];
    problem->k = cubemmi_is_empty(rhs) ? 0 : rhs->shape[0];
    problem->precision = options->precision;
    problem->batch_invariant = options->batch_invariant;
    if (!problem->k) return CUBEMM_OK;
    cubemmi_claim_unit_axis(&problem->rhs, problem->k, problem->n);
    if (scales->type) CUBEMMI_TRY(cubemmi_check_pointer(rhs->scales.data, scales->type, "the grid of scales", error));
    if (scales->zero_point_type)
        CUBEMMI_TRY(
            cubemmi_check_pointer(rhs->zero_points.data, scales->zero_point_type, "the grid of zero points", error));
    return cubemmi_check_pointer(rhs->data, rhs->type, "rhs", error);
}

static cubemmi_packing cubemmi_packing_for(const cubemmi_problem *problem, int64_t k,
                                           const cubemmi_cpu_kernel *kernel) {
    const cubemmi_scale_layout *const scales = &problem->rhs.scales;
    const bool has_codes = kernel && cubemmi_decodes_inputs(kernel);
    const bool by_rows = problem->rhs.row_stride != 1 && (cubemmi_is_packed(problem->rhs.type) ||
                                                          (!kernel && !scales->type && problem->rhs.col_stride == 1));
    const cubemmi_packing packing = {problem->lhs.type,
                                     problem->rhs.type,
                                     k,
                                     problem->n,
                                     scales->type,
                                     cubemmi_is_packed(scales->zero_point_type) ? CUBEMM_U8 : scales->zero_point_type,
                                     cubemmi_max64(scales->block_rows, 1),
                                     cubemmi_max64(scales->block_cols, 1),
                                     kernel && !has_codes,
                                     has_codes ? cubemmi_code_lanes(kernel->set) : 0,
                                     by_rows};
    return packing;
}

/* Makes lines contiguous, a cache line of each at a time, so that neighbours find their elements still cached. */
static void cubemmi_transpose_lines(char *target, const char *source, int64_t lines, int64_t stride, int64_t length,
                                    int64_t step, int size) {
    const int64_t each = CUBEMMI_CACHE_LINE_BYTES / size, band = 256;
    for (int64_t first = 0; first < lines; first += band) {
        for (int64_t at = 0; at < length; at += each) {
            for (int64_t line = first; line < cubemmi_min64(first + band, lines); line++)
                cubemmi_move_elements(target + (line * length + at) * size, size, source + line * stride + at * step,
                                      step, cubemmi_min64(length - at, each), size);
        }
    }
}

/* A dense copy, or panels of codes whose lines that are missing are zeros. `from` has the caller's columns as lines. */
static void cubemmi_copy_lines(const cubemm_packed *packed, const cubemmi_coded_matrix *from) {
    const cubemmi_packing *const packing = &packed->packing;
    const int lanes = packing->code_lanes, size = cubemmi_is_packed(from->type) ? 1 : cubemmi_block_bytes(from->type);
    const int64_t lines = packing->by_rows ? packing->k : packing->n,
                  bytes = cubemmi_bytes_of_values(from->type, packing->by_rows ? packing->n : packing->k);
    const cubemmi_panels panels = {packed->data, lanes, 4 * lanes,
                                   cubemmi_code_panel_bytes(from->type, packing->k, lanes)};
    const int64_t step = cubemmi_is_packed(from->type) || packing->by_rows ? size : from->index_stride;
    if (!lanes && step != size) {
        cubemmi_transpose_lines(packed->data, (const char *)from->data, lines, from->line_stride, bytes / size, step,
                                size);
        return;
    }
    if (lanes) memset(packed->data, 0, (size_t)(cubemmi_ceil_div(lines, lanes) * panels.stride));
    for (int64_t line = 0; line < lines; line++) {
        const char *const source =
            (const char *)from->data + line * (packing->by_rows ? from->index_stride : from->line_stride);
        char *const lane = lanes ? panels.words + line / lanes * panels.stride + line % lanes * 4 : NULL;
        if (!lane) {
            memcpy(packed->data + line * bytes, source, (size_t)bytes);
        } else if (step == 1) {
            cubemmi_move_elements(lane, panels.width, source, 4, bytes / 4, 4);
            memcpy(lane + bytes / 4 * panels.width, source + bytes / 4 * 4, (size_t)(bytes % 4));
        } else {
            for (int i = 0; i < 4; i++)
                cubemmi_move_elements(lane + i, panels.width, source + i * step, 4 * step, bytes / 4, 1);
        }
    }
}

/* Zero points get at least a byte each. */
static void cubemmi_copy_scales(const cubemm_packed *packed, const cubemmi_coded_matrix *from) {
    const cubemmi_packing *const packing = &packed->packing;
    const size_t size = (size_t)cubemmi_size_of(packing->scale_type),
                 zero_size = (size_t)cubemmi_size_of(packing->zero_point_type);
    size_t place = 0;
    for (int64_t line = 0; line < packing->n; line += packing->block_cols) {
        for (int64_t k = 0; k < packing->k; k += packing->block_rows, place++) {
            memcpy(packed->scales + place * size, cubemmi_place_of_scale(from, line, k), size);
            if (!packed->zero_points) continue;
            const int width = from->zero_points.width;
            const uint32_t bits =
                cubemmi_bits_at(from->zero_points.data, cubemmi_place_of_zero_point(from, line, k), width) &
                UINT32_MAX >> (32 - width);
            memcpy(packed->zero_points + place * zero_size, &bits, zero_size);
        }
    }
}

static void cubemmi_destroy_packed(cubemm_packed *packed) {
    cubemmi_release(packed, packed->allocator_context);
}

/* With room for so many bytes of data, and for the scales and zero points. */
static cubemm_packed *cubemmi_allocate_packed(const cubemmi_packing *packing, int64_t bytes,
                                              const cubemm_options *options) {
    const int64_t count = cubemmi_ceil_div(cubemmi_stored_side(packing, packing->k), packing->block_rows) *
                          cubemmi_ceil_div(cubemmi_stored_side(packing, packing->n), packing->block_cols);
    const int64_t scales = cubemmi_round_up(bytes, 4),
                  zero_points = scales + cubemmi_round_up(
                                             cubemmi_bounded_product(count, cubemmi_size_of(packing->scale_type)), 4),
                  end = zero_points + cubemmi_bounded_product(count, cubemmi_size_of(packing->zero_point_type));
    cubemm_packed *const made = (cubemm_packed *)cubemmi_allocate(
        end + (int64_t)sizeof *made + CUBEMMI_CACHE_LINE_BYTES, "a packed rhs", options);
    if (!made) return NULL;
    cubemmi_ask_for_huge_pages(made, end);
    made->format = CUBEMMI_PACKED_FORMAT;
    made->destroy = cubemmi_destroy_packed;
    made->packing = *packing;
    made->data = cubemmi_align_to_line(made + 1);
    made->scales = packing->scale_type ? made->data + scales : NULL;
    made->zero_points = packing->zero_point_type ? made->data + zero_points : NULL;
    made->allocator_context = options->allocator_context;
    return made;
}

CUBEMM_API cubemm_status cubemm_pack_rhs(cubemm_packed **packed, cubemm_type lhs_type, int64_t rows, cubemm_tensor rhs,
                                         const cubemm_options *options) {
    cubemmi_problem problem;
    cubemmi_cpu_global_config global = CUBEMM_ZERO;
    cubemmi_worker worker;
    cubemm_options completed;
    const cubemm_tensor unscaled = CUBEMM_ZERO;
    CUBEMMI_TRY(cubemmi_begin_one_call(&options, &completed, &unscaled, &rhs));
    if (!packed) return CUBEMMI_REFUSE(options->error, "the place for the packed rhs is NULL");
    *packed = NULL;
    rhs.scales.data = (void *)(uintptr_t)options->rhs_scales;
    rhs.zero_points.data = (void *)(uintptr_t)options->rhs_zero_points;
    CUBEMMI_TRY(cubemmi_make_packing_problem(&problem, lhs_type, rows, &rhs, options));
    const cubemmi_cpu_kernel *const kernel = cubemmi_kernel_for_panels(&problem);
    const cubemmi_packing packing = cubemmi_packing_for(&problem, rhs.shape[0], kernel);
    cubemmi_interval panels = {0, 0};
    int64_t bytes = packing.by_rows
                        ? problem.k * cubemmi_bytes_of_values(rhs.type, cubemmi_stored_side(&packing, problem.n))
                        : problem.n * cubemmi_bytes_of_values(rhs.type, problem.k);
    if (packing.code_lanes)
        bytes = cubemmi_bounded_product(cubemmi_ceil_div(problem.n, packing.code_lanes),
                                        cubemmi_code_panel_bytes(rhs.type, problem.k, packing.code_lanes));
    if (packing.has_panels) {
        problem.m = 1; /* panels do not depend on it, and it may be any number */
        problem.out.type = cubemmi_word_type(rhs.type);
        cubemmi_configure_global(&global, kernel, &problem, cubemmi_cpu_core(), false);
        panels.end = cubemmi_count_panels(&global, global.n, global.k);
        bytes = cubemmi_bounded_product(panels.end, global.rhs.stride);
    }
    cubemm_packed *const made = *packed = cubemmi_allocate_packed(&packing, bytes, options);
    if (!made) return CUBEMM_OUT_OF_MEMORY;
    made->instruction_set = kernel ? kernel->kernel.blueprint.instruction_set : CUBEMM_ISA_PORTABLE;
    if (packing.has_panels) {
        cubemmi_start_worker(&worker, &problem, &global, NULL, made->data);
        worker.matrices.rhs = global.strides.rhs;
        worker.matrices.rhs.data = (char *)rhs.data;
        cubemmi_fill_shared_panels(&worker, panels);
    } else if (problem.k) {
        const cubemmi_operand lines = cubemmi_transposed_operand(problem.rhs);
        const cubemmi_coded_matrix from =
            cubemmi_make_coded_matrix(&lines, rhs.data, rhs.scales.data, rhs.zero_points.data, 0);
        cubemmi_copy_lines(made, &from);
        if (made->scales) cubemmi_copy_scales(made, &from);
    }
    return CUBEMM_OK;
}

CUBEMM_API void cubemm_packed_destroy(cubemm_packed *packed) {
    if (packed) packed->destroy(packed);
}
