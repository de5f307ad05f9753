/* A GPU kernel meets a problem: the rules of the pair, and the job that comes of it. */
#pragma once

#include "gpu/plan/entry.h"
#include "gpu/plan/input.h"
#include "problem/activation.h"

/* All that a device can object to in a valid row, at a fraction of the validators' cost. */
CUBEMMI_HOST bool cubemmi_fits(const cubemmi_batch_config *config, const cubemmi_device *device) {
    const cubemmi_tile_config *const tile = &config->global.stage.tile;
    return !((config->global.features | tile->features) & ~device->features) &&
           tile->plane_size == device->plane_size && config->units <= device->max_cube_units &&
           config->shared_bytes <= device->max_shared_bytes;
}

/* MI200's f16 and bf16 instructions flush subnormals, which is a loss of range like flex32's. */
CUBEMMI_HOST bool cubemmi_may_not_flush(const cubemmi_problem *problem, const cubemmi_device *device) {
    return device->architecture == 910 && problem->precision < CUBEMM_PRECISION_FLEX32;
}

CUBEMMI_HOST bool cubemmi_flushes_unasked(const cubemmi_entry *entry, const cubemmi_problem *problem,
                                          const cubemmi_device *device) {
    const cubemmi_tile_config *const tile = &entry->config.global.stage.tile;
    return tile->cores && cubemmi_is_half(tile->lhs) && cubemmi_may_not_flush(problem, device);
}

/* bf16 holds fp8 or fp4 times a scale of one byte exactly. In f16, a line's one scale waits for the sums. */
CUBEMMI_HOST bool cubemmi_decodes_exactly(cubemm_type type, const cubemmi_operand *operand,
                                          int64_t scale_stride_along_k) {
    if (!cubemmi_is_minifloat(operand->type)) return false;
    return type == CUBEMM_BF16 ? cubemmi_size_of(operand->scales.type) <= 1 : !scale_stride_along_k;
}

/* Every value fits an f32. A 16-bit type will do if one operand has it and the other is quantised, or if it holds both.
 */
CUBEMMI_HOST bool cubemmi_can_decode_to(const cubemmi_global_config *global, const cubemmi_problem *problem) {
    const cubemm_type type = global->stage.lhs.global_type, lhs = problem->lhs.type, rhs = problem->rhs.type;
    if (type == CUBEMM_F32 || (lhs == type && !cubemmi_is_f32_or_half(rhs)) ||
        (rhs == type && !cubemmi_is_f32_or_half(lhs)))
        return true;
    /* The order of two lines' units would follow the shape. */
    return (type == CUBEMM_BF16 || (cubemmi_has_line_units(*global) && !problem->batch_invariant)) &&
           cubemmi_decodes_exactly(type, &problem->lhs, problem->lhs.scales.col_stride) &&
           cubemmi_decodes_exactly(type, &problem->rhs, problem->rhs.scales.row_stride);
}

/* Unsigned bytes less their zero points do not fit a byte. */
CUBEMMI_HOST bool cubemmi_takes_codes(const cubemmi_tile_config *tile, const cubemmi_problem *problem) {
    const cubemm_type lhs = problem->lhs.type, rhs = problem->rhs.type;
    const cubemm_type weights = rhs == CUBEMM_U4 ? CUBEMM_I4 : rhs == CUBEMM_U8 && !tile->narrows ? CUBEMM_I8 : rhs;
    return weights == tile->weights && (tile->narrows ? cubemmi_is_f32_or_half(lhs) : lhs == tile->activations);
}

CUBEMMI_HOST bool cubemmi_takes_types(const cubemmi_entry *entry, const cubemmi_problem *problem) {
    if (entry->config.global.loads == CUBEMMI_LOADS_CODES)
        return cubemmi_takes_codes(&entry->config.global.stage.tile, problem);
    const cubemm_blueprint *const blueprint = &entry->kernel.blueprint;
    const bool same = blueprint->lhs == cubemmi_kernel_type(problem->lhs.type) &&
                      blueprint->rhs == cubemmi_kernel_type(problem->rhs.type);
    if (!cubemmi_is_decoded(problem) || cubemmi_is_fp8(blueprint->lhs)) return same;
    return entry->config.global.decodes && cubemmi_can_decode_to(&entry->config.global, problem);
}

/* Those that serve only some sizes or layouts, and sum in an order of their own, cannot. */
CUBEMMI_HOST bool cubemmi_can_be_invariant(const cubemmi_global_config *global) {
    return !cubemmi_is_stageless(global->loads) &&
           !(global->writer.transposes && (global->decodes || global->promotes));
}

/* The rules that no schedule can get round. */
CUBEMMI_HOST cubemmi_verdict cubemmi_validate_entry(const cubemmi_entry *entry, const cubemmi_problem *problem,
                                                    const cubemmi_device *device) {
    const cubemmi_global_config *const global = &entry->config.global;
    const cubemm_size granule = global->granule;
    CUBEMMI_REQUIRE(cubemmi_takes_types(entry, problem), PROBLEM_TYPES, problem->lhs.type, problem->rhs.type);
    CUBEMMI_REQUIRE(global->stage.tile.precision <= problem->precision, PROBLEM_PRECISION, 0, 0);
    CUBEMMI_REQUIRE(!problem->batch_invariant || cubemmi_can_be_invariant(global), PROBLEM_INVARIANCE, 0, 0);
    if (!cubemmi_fits(&entry->config, device)) CUBEMMI_VALIDATE(cubemmi_validate_batch(entry->config, *device));
    CUBEMMI_REQUIRE(!cubemmi_flushes_unasked(entry, problem, device), PROBLEM_SUBNORMALS, 0, 0);
    CUBEMMI_REQUIRE(!problem->grouped || granule.m == 1, PROBLEM_GROUPED, 0, 0);
    CUBEMMI_REQUIRE(problem->m % granule.m == 0, PROBLEM_BOUNDS, problem->m, granule.m);
    CUBEMMI_REQUIRE(problem->n % granule.n == 0, PROBLEM_BOUNDS, problem->n, granule.n);
    CUBEMMI_REQUIRE(problem->k % granule.k == 0, PROBLEM_BOUNDS, problem->k, granule.k);
    CUBEMMI_REQUIRE(!global->writer.blind || problem->alpha == 1 || (problem->beta == 0 && !problem->bias.type),
                    PROBLEM_EPILOGUE, 0, 0);
    CUBEMMI_REQUIRE(global->loads != CUBEMMI_LOADS_CODES || problem->k <= CUBEMMI_MAX_CODED_DEPTH, PROBLEM_EXTENT,
                    problem->k, CUBEMMI_MAX_CODED_DEPTH);
    const bool by_tma = cubemmi_loads_by_tma(global, false) || cubemmi_loads_by_tma(global, true);
    if (!by_tma && !problem->grouped) return cubemmi_passes();
    int64_t longest = by_tma ? cubemmi_max64(cubemmi_max64(problem->m, problem->n), problem->k) : 0;
    for (int axis = 0; axis < problem->batch_rank; axis++) longest = cubemmi_max64(longest, problem->batch_shape[axis]);
    longest = cubemmi_max64(longest, cubemmi_count_blocks(entry, problem, true));
    CUBEMMI_REQUIRE(longest <= CUBEMMI_TMA_MAX_EXTENT, PROBLEM_EXTENT, longest, CUBEMMI_TMA_MAX_EXTENT);
    CUBEMMI_REQUIRE(problem->batch_rank <= CUBEMMI_TMA_BATCH_RANK, PROBLEM_EXTENT, problem->batch_rank,
                    CUBEMMI_TMA_BATCH_RANK);
    return cubemmi_passes();
}

CUBEMMI_HOST bool cubemmi_has_common_activation(const cubemmi_problem *problem) {
    const cubemm_activation f = problem->activation;
    return (f == CUBEMM_ACTIVATION_RELU || f == CUBEMM_ACTIVATION_GELU_TANH || f == CUBEMM_ACTIVATION_SILU) &&
           problem->aux_role != CUBEMM_AUX_DERIVATIVE && problem->out.type != CUBEMM_F64;
}

CUBEMMI_HOST bool cubemmi_adds_columns(const cubemmi_problem *problem) {
    const cubemmi_operand *const bias = &problem->bias;
    return bias->type && problem->beta == 0 && bias->type == cubemmi_usual_out_of(problem->lhs.type) &&
           !bias->row_stride && bias->col_stride == 1;
}

CUBEMMI_HOST cubemmi_epilogue_kind cubemmi_kind_of_epilogue(const cubemmi_problem *problem) {
    if (problem->triangle) return CUBEMMI_EPILOGUE_ANY;
    if ((problem->activation || problem->aux_role) &&
        (!cubemmi_has_common_activation(problem) || problem->aux_role == CUBEMM_AUX_SAVE))
        return CUBEMMI_EPILOGUE_ANY;
    if (problem->beta != 0 || problem->aux_role || cubemmi_is_smooth(problem->activation))
        return CUBEMMI_EPILOGUE_COMMON;
    return !problem->bias.type || cubemmi_adds_columns(problem) ? CUBEMMI_EPILOGUE_LIGHT : CUBEMMI_EPILOGUE_COMMON;
}

CUBEMMI_HOST bool cubemmi_takes_any_output(const cubemmi_problem *problem, const cubemmi_rows *out_rows) {
    (void)problem, (void)out_rows;
    return true;
}

/* Whether the TMA writer can read a bias or an aux. */
CUBEMMI_HOST bool cubemmi_has_pairs(const cubemmi_problem *problem, const cubemmi_operand *operand) {
    if (!operand->type || operand->col_stride == 0) return true;
    const cubemmi_rows rows = cubemmi_rows_in(problem, *operand, problem->m, problem->n);
    return rows.element_stride == 1 && rows.alignment >= 2 * cubemmi_size_of(operand->type) &&
           (!cubemmi_is_half(operand->type) || operand->type == cubemmi_usual_out_of(problem->lhs.type));
}

/* Whether TMA can store the output, with the epilogue applied in registers. */
CUBEMMI_HOST bool cubemmi_suits_tma_writer(const cubemmi_problem *problem, const cubemmi_rows *out_rows) {
    const cubemm_type out = problem->out.type;
    /* TMA writes whole vectors, even past the end of a row. */
    if (!out_rows->tma || problem->n * cubemmi_size_of(out) % CUBEMMI_VECTOR_BYTES || problem->scatters ||
        problem->triangle)
        return false;
    if (cubemmi_is_half(out) && out != cubemmi_usual_out_of(problem->lhs.type)) return false;
    if (!cubemmi_has_pairs(problem, &problem->bias)) return false;
    if (!problem->aux_role) return true;
    if (problem->aux_role != CUBEMM_AUX_SAVE)
        return problem->aux.type == cubemmi_usual_out_of(problem->lhs.type) && problem->aux.col_stride == 1 &&
               cubemmi_has_pairs(problem, &problem->aux);
    return problem->aux.type == out && cubemmi_rows_in(problem, problem->aux, problem->m, problem->n).tma;
}

typedef enum cubemmi_input_form {
    CUBEMMI_AS_GIVEN,
    CUBEMMI_REPACKED,
    CUBEMMI_IN_BYTES,
    CUBEMMI_INPUT_FORMS
} cubemmi_input_form;

/* What every kernel's job for one problem shares. Each form of an input is worked out when it is first asked for. */
typedef struct cubemmi_workload {
    const cubemmi_problem *problem;
    bool decoded, along_k[2];
    bool writes_vectors, suits_writer[CUBEMMI_WRITER_COUNT];
    int forms; /* that are known */
    bool known[2][2][CUBEMMI_INPUT_FORMS];
    cubemmi_input inputs[2][2][CUBEMMI_INPUT_FORMS]; /* by whether it is rhs and k-major */
} cubemmi_workload;

CUBEMMI_HOST void cubemmi_open_workload(cubemmi_workload *workload, const cubemmi_problem *problem) {
    const cubemmi_rows out = cubemmi_rows_in(problem, problem->out, problem->m, problem->n);
    workload->problem = problem;
    workload->decoded = cubemmi_is_decoded(problem);
    workload->along_k[0] = cubemmi_lies_along_k(problem, false);
    workload->along_k[1] = cubemmi_lies_along_k(problem, true);
    workload->writes_vectors = out.vectorized;
#define CUBEMMI_ASK_WRITER(word, expand, suits, cost) \
    workload->suits_writer[CUBEMMI_WRITER_##word] = suits(problem, &out);
    CUBEMMI_WRITERS(CUBEMMI_ASK_WRITER)
    workload->forms = 0;
    memset(workload->known, 0, sizeof workload->known);
}

CUBEMMI_HOST cubemmi_writer_kind cubemmi_writer_for(const cubemmi_workload *workload, cubemmi_writer_kind wanted) {
    return workload->suits_writer[wanted] ? wanted : CUBEMMI_WRITER_strips;
}

/* A copy is only for an input that can be repacked, and after its own form is known. */
CUBEMMI_HOST void cubemmi_learn_input(cubemmi_workload *workload, bool rhs, bool k_major, cubemmi_input_form form) {
    cubemmi_input *const forms = workload->inputs[rhs][k_major];
    forms[form] = form == CUBEMMI_AS_GIVEN   ? cubemmi_input_of(workload->problem, rhs, k_major)
                  : form == CUBEMMI_REPACKED ? cubemmi_repacked(workload->problem, &forms[CUBEMMI_AS_GIVEN])
                                             : cubemmi_quantized_input(workload->problem, &forms[CUBEMMI_AS_GIVEN]);
    workload->known[rhs][k_major][form] = true;
    workload->forms++;
}

CUBEMMI_HOST bool cubemmi_reads_along_k(const cubemmi_workload *workload, const cubemmi_entry *entry, bool rhs) {
    const cubemmi_stage_config *const stage = &entry->config.global.stage;
    const cubemmi_stage_memory *const memory = rhs != entry->kernel.blueprint.swapped ? &stage->rhs : &stage->lhs;
    return memory->follows_global ? workload->along_k[rhs] : memory->k_major;
}

CUBEMMI_HOST const cubemmi_input *cubemmi_find_input(cubemmi_workload *workload, const cubemmi_entry *entry, bool rhs,
                                                     cubemmi_input_form form) {
    const bool k_major = cubemmi_reads_along_k(workload, entry, rhs);
    if (!workload->known[rhs][k_major][form]) cubemmi_learn_input(workload, rhs, k_major, form);
    return &workload->inputs[rhs][k_major][form];
}

/* A kernel, a problem, and the inputs as the kernel will find them after any repacking. */
typedef struct cubemmi_job {
    const cubemmi_entry *entry;
    const cubemmi_problem *problem;
    const cubemmi_input *lhs, *rhs;        /* in the workload */
    int64_t block_rows, block_cols, steps; /* in the kernel's orientation */
    int64_t blocks;                        /* in all matrices; of a triangle, an estimate */
    bool writes_vectors;
    cubemmi_writer_kind writer; /* unless K is split */
} cubemmi_job;

CUBEMMI_HOST void cubemmi_make_job(cubemmi_job *job, const cubemmi_entry *entry, cubemmi_workload *workload) {
    const cubemmi_cubes blocks = cubemmi_items_of(entry, workload->problem, 1, 1, false);
    job->entry = entry;
    job->problem = workload->problem;
    job->lhs = cubemmi_find_input(workload, entry, false, CUBEMMI_AS_GIVEN);
    job->rhs = cubemmi_find_input(workload, entry, true, CUBEMMI_AS_GIVEN);
    job->block_rows = blocks.x;
    job->block_cols = blocks.y;
    job->steps = cubemmi_ceil_div(workload->problem->k, entry->config.global.stage.block.k);
    job->blocks = cubemmi_volume_of(blocks);
    if (job->problem->triangle) job->blocks = cubemmi_blocks_in_triangle(entry, job->problem, job->blocks);
    job->writes_vectors = workload->writes_vectors;
    job->writer = cubemmi_writer_for(workload, entry->config.global.writer.kind);
}

CUBEMMI_HOST void cubemmi_apply_repacking(cubemmi_job *job, cubemmi_workload *workload,
                                          const cubemm_schedule *schedule) {
    if (schedule->repack_lhs && cubemmi_can_repack(job->lhs))
        job->lhs =
            cubemmi_find_input(workload, job->entry, false,
                               cubemmi_quantizes(&job->entry->config.global) ? CUBEMMI_IN_BYTES : CUBEMMI_REPACKED);
    if (schedule->repack_rhs && cubemmi_can_repack(job->rhs))
        job->rhs = cubemmi_find_input(workload, job->entry, true, CUBEMMI_REPACKED);
}
