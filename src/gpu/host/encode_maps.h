/* Describes a job's operands to TMA. */
#pragma once

#include "gpu/global/arguments.h"
#include "gpu/plan/job.h"

/* TMA never uses the stride of an axis of extent 1, but cuda.h asks that it span the axis before, and be below 2^40. */
CUBEMMI_HOST uint64_t cubemmi_spanning_stride(uint64_t stride_before, uint64_t extent_before) {
    const int64_t span = cubemmi_bounded_product((int64_t)stride_before, (int64_t)extent_before);
    return (uint64_t)cubemmi_round_up(cubemmi_min64(span, ((int64_t)1 << 40) - CUBEMMI_VECTOR_BYTES),
                                      CUBEMMI_VECTOR_BYTES);
}

/* A broadcast batch axis gets extent 1. */
CUBEMMI_HOST cubemmi_map_shape cubemmi_make_map_shape(const cubemmi_problem *problem, const cubemmi_view *view,
                                                      const cubemmi_rows *rows) {
    const int size = cubemmi_size_of(view->type);
    cubemmi_map_shape shape = CUBEMM_ZERO;
    shape.data = view->data;
    shape.element_size = size;
    shape.extents[0] = (uint64_t)rows->length;
    shape.extents[1] = (uint64_t)rows->count;
    shape.byte_strides[0] =
        rows->count > 1 ? (uint64_t)(rows->stride * size) : cubemmi_spanning_stride((uint64_t)size, shape.extents[0]);
    for (int axis = 0; axis < CUBEMMI_TMA_BATCH_RANK; axis++) {
        shape.extents[2 + axis] = view->batch_strides[axis] ? (uint64_t)problem->batch_shape[axis] : 1;
        shape.byte_strides[1 + axis] = view->batch_strides[axis]
                                           ? (uint64_t)view->batch_strides[axis]
                                           : cubemmi_spanning_stride(shape.byte_strides[axis], shape.extents[1 + axis]);
    }
    return shape;
}

CUBEMMI_HOST cubemm_status cubemmi_encode_maps(cubemmi_arguments *arguments, const cubemmi_job *job,
                                               const cubemmi_gpu *gpu, cubemm_error *error) {
    const cubemmi_global_config *const global = &job->entry->config.global;
    const cubemmi_problem *const problem = job->problem;
    for (int is_rhs = 0; is_rhs < 2; is_rhs++) {
        const cubemmi_input *const input = is_rhs != job->entry->kernel.blueprint.swapped ? job->rhs : job->lhs;
        const cubemmi_stage_memory memory =
            cubemmi_in_layout(is_rhs ? global->stage.rhs : global->stage.lhs, input->k_major);
        if (!cubemmi_loads_by_tma(global, is_rhs)) continue;
        cubemmi_map_shape shape =
            cubemmi_make_map_shape(problem, is_rhs ? &arguments->rhs : &arguments->lhs, &input->rows);
        shape.to_tf32 = global->stage.tile.precision == CUBEMM_PRECISION_TF32;
        shape.unswizzled = !memory.swizzle;
        shape.box_bytes = cubemmi_panel_bytes(memory);
        shape.box_rows = cubemmi_outer_of(memory) / (is_rhs ? arguments->grid.cluster_m : arguments->grid.cluster_n);
        CUBEMMI_TRY(cubemmi_encode_map(is_rhs ? &arguments->rhs_map : &arguments->lhs_map, &shape, gpu, error));
    }
    if (!arguments->epilogue.by_tma) return CUBEMM_OK;
    for (int is_aux = 0; is_aux < (problem->aux_role == CUBEMM_AUX_SAVE ? 2 : 1); is_aux++) {
        const cubemmi_rows rows =
            cubemmi_rows_in(problem, is_aux ? problem->aux : problem->out, problem->m, problem->n);
        cubemmi_map_shape shape =
            cubemmi_make_map_shape(problem, is_aux ? &arguments->epilogue.aux : &arguments->epilogue.out, &rows);
        shape.box_bytes = cubemmi_store_box_width(global->writer, problem->out.type);
        shape.box_rows = CUBEMMI_PLANE_ROWS;
        CUBEMMI_TRY(cubemmi_encode_map(is_aux ? &arguments->aux_map : &arguments->out_map, &shape, gpu, error));
    }
    return CUBEMM_OK;
}
