/* A slice is some of the rows of one group, which one worker multiplies as an ordinary product. Rows that are gathered
 * or scattered are copied to and from stages, where they follow one another; a decoder gathers for itself.
 *
 * Its config is that of its height: the number of its rows, rounded up to a power of two. So a plan can know the
 * scratch memory of every slice without the counts.
 *
 * In a stacked problem, neighbouring batches that have the same rhs are one group, whose rows are all gathered and
 * scattered. */
#pragma once

#include "cpu/config/batch.h"
#include "cpu/config/select.h"

enum {
    CUBEMMI_MOST_SLICE_ROWS = 512,
    CUBEMMI_MOST_STACKED_ROWS = 16,          /* of each batch... */
    CUBEMMI_LEAST_STACKED_SIDE = 128,        /* ...and the least N and K, that repay the copies */
    CUBEMMI_LEAST_STACKED_WEIGHTS = 1 << 16, /* behind pointers, which seldom are the same */
    CUBEMMI_GATHERED_BYTES = 1 << 23,        /* at most */
    CUBEMMI_SCATTERED_COLS = 1024,           /* at a time */
    CUBEMMI_ROUTED_OPERANDS = 4,             /* lhs, and those whose rows are out's: itself, the bias and aux */
    CUBEMMI_STRIPE_COLS = 64,                /* where a slice may be cut: a multiple of every tile's width */
    CUBEMMI_GROUPED_TASKS_PER_WORKER = 4,
    CUBEMMI_MARKED_ROWS = 1 << 27 /* at a time, for batch/scatter.h: 16 MiB, and four passes for the most rows */
};

typedef struct cubemmi_slice_config {
    int64_t height;
    cubemmi_stage routed[CUBEMMI_ROUTED_OPERANDS];
    cubemmi_cpu_global_config global; /* whose scratch memory comes before those stages */
    int64_t scratch_bytes;
} cubemmi_slice_config;

static inline bool cubemmi_can_stack(const cubemmi_problem *problem) {
    return problem->batches > 1 && !problem->grouped && !problem->triangle && !CUBEMMI_IS_COMPLEX(problem) &&
           problem->m <= CUBEMMI_MOST_STACKED_ROWS &&
           cubemmi_min64(problem->n, problem->k) >= CUBEMMI_LEAST_STACKED_SIDE &&
           problem->batches <= INT32_MAX / problem->m &&
           problem->k <= CUBEMMI_GATHERED_BYTES / CUBEMMI_MOST_STACKED_ROWS / (int)sizeof(cubemmi_word) &&
           !(CUBEMMI_DECODES(problem) && cubemmi_is_quantized(&problem->lhs));
}

/* Batches of a few rows would each read all of rhs. Those whose rows run straight on are one matrix already. */
static inline bool cubemmi_should_stack(const cubemmi_problem *problem) {
    return cubemmi_can_stack(problem) && cubemmi_is_broadcast(problem, &problem->rhs);
}

/* Pointers to rhs may turn out to be equal. No result may depend on that, so every slice has the kernel of one batch,
 * which must be of a kind that sums a row alike among any number of others. */
static inline bool cubemmi_should_stack_pointees(const cubemmi_problem *problem, const cubemmi_cpu_kernel *kernel) {
    return problem->rhs.indirect && (kernel->kind == CUBEMMI_KIND_dot || kernel->kind == CUBEMMI_KIND_streamed) &&
           !CUBEMMI_DECODES(problem) && cubemmi_can_stack(problem) &&
           cubemmi_bounded_product(problem->n, problem->k) >= CUBEMMI_LEAST_STACKED_WEIGHTS &&
           cubemmi_count_splits(problem, 1) == 1;
}

static inline bool cubemmi_stacks_pointees(const cubemmi_problem *problem) {
    return problem->stacked && !cubemmi_is_broadcast(problem, &problem->rhs);
}

static inline bool cubemmi_has_slices(const cubemmi_problem *problem) {
    return problem->grouped || problem->stacked;
}

/* At most. */
static inline int64_t cubemmi_groups_of(const cubemmi_problem *problem) {
    return problem->stacked && !cubemmi_stacks_pointees(problem) ? 1 : problem->batches;
}

static inline int64_t cubemmi_rows_in_groups(const cubemmi_problem *problem) {
    return problem->stacked ? problem->m * problem->batches : problem->m;
}

static inline int64_t cubemmi_gathered_row_bytes(const cubemmi_problem *problem) {
    const bool is_decoded = CUBEMMI_DECODES(problem) && cubemmi_is_quantized(&problem->lhs);
    return (problem->gathers || problem->stacked) && !is_decoded ? problem->k * cubemmi_element_size(problem->lhs.type)
                                                                 : 0;
}

/* A row that is too long for the stage is a slice of its own, which is read where it lies. */
static int64_t cubemmi_most_slice_rows(const cubemmi_problem *problem) {
    const int64_t fitting = CUBEMMI_GATHERED_BYTES / cubemmi_max64(cubemmi_gathered_row_bytes(problem), 1);
    return cubemmi_min64(cubemmi_min64(cubemmi_max64(fitting, 1), CUBEMMI_MOST_SLICE_ROWS),
                         cubemmi_rows_in_groups(problem));
}

static int64_t cubemmi_height_of(const cubemmi_problem *problem, int64_t rows) {
    int64_t height = 1;
    while (height < rows) height *= 2;
    return cubemmi_min64(height, cubemmi_most_slice_rows(problem));
}

/* Only a forced kernel, or that of packed panels or of pointees, serves every height. */
static void cubemmi_configure_slice(cubemmi_slice_config *slice, const cubemm_plan *plan, int64_t height) {
    cubemmi_problem problem = plan->problem;
    cubemmi_operand *const operands[CUBEMMI_ROUTED_OPERANDS] = {&problem.lhs, &problem.out, &problem.bias,
                                                                &problem.aux};
    const bool has_panels = plan->packed.has_panels && problem.k;
    slice->height = problem.m = height;
    problem.grouped = true;
    const cubemmi_cpu_kernel *const kernel =
        plan->kernel && (plan->forced || has_panels || cubemmi_stacks_pointees(&plan->problem))
            ? (const cubemmi_cpu_kernel *)plan->kernel
            : cubemmi_select_kernel(&problem, &plan->packed);
    for (int i = 0; i < CUBEMMI_ROUTED_OPERANDS; i++) {
        const int size = cubemmi_element_size(operands[i]->type);
        const int64_t bytes =
            i ? cubemmi_min64(problem.n, CUBEMMI_SCATTERED_COLS) * size : cubemmi_gathered_row_bytes(&problem);
        const bool is_staged =
            problem.stacked ? !i || operands[i]->row_stride || !cubemmi_is_broadcast(&problem, operands[i])
            : i             ? problem.scatters && operands[i]->row_stride
                            : bytes && bytes <= CUBEMMI_GATHERED_BYTES && kernel->lhs_loader != CUBEMMI_LOAD_BYTES;
        slice->routed[i] = cubemmi_stage_for(is_staged ? height : 0, bytes);
        if (!is_staged) continue;
        operands[i]->row_stride = slice->routed[i].stride / size;
        operands[i]->col_stride = 1;
    }
    cubemmi_configure_global(&slice->global, kernel, &problem, cubemmi_cpu_core(), has_panels);
    cubemmi_place_stages(&slice->global);
    slice->scratch_bytes = slice->global.scratch_bytes;
    for (int i = 0; i < CUBEMMI_ROUTED_OPERANDS; i++) {
        slice->routed[i].offset = slice->scratch_bytes;
        slice->scratch_bytes += slice->routed[i].rows * slice->routed[i].stride;
    }
}

/* What a plan names. */
static const cubemmi_cpu_kernel *cubemmi_select_for_mean_group(const cubemm_plan *plan) {
    cubemmi_problem mean = plan->problem;
    mean.m = cubemmi_height_of(&mean, cubemmi_ceil_div(cubemmi_rows_in_groups(&mean), cubemmi_groups_of(&mean)));
    return cubemmi_select_kernel(&mean, &plan->packed);
}

/* One phase, whose tasks are the spans of its batches. Scratch memory is never on the stack, since it is also lent to
 * the check of scattered rows. */
static void cubemmi_configure_groups(cubemmi_cpu_batch_config *batch_config, const cubemm_plan *plan) {
    const cubemmi_problem *const problem = &plan->problem;
    const int64_t most_rows = cubemmi_most_slice_rows(problem), all_rows = cubemmi_rows_in_groups(problem),
                  slices = cubemmi_min64(cubemmi_groups_of(problem) + all_rows / most_rows, all_rows);
    int64_t bytes = cubemmi_ceil_div(problem->scatters ? cubemmi_min64(problem->m, CUBEMMI_MARKED_ROWS) : 1, 8);
    for (int64_t rows = 1; rows < 2 * most_rows; rows *= 2) {
        cubemmi_slice_config slice;
        cubemmi_configure_slice(&slice, plan, cubemmi_height_of(problem, rows));
        bytes = cubemmi_max64(bytes, slice.scratch_bytes);
    }
    memset(batch_config, 0, sizeof *batch_config);
    batch_config->workers = plan->threads;
    batch_config->phases = 1;
    batch_config->grid.batches = batch_config->grid.rows = batch_config->grid.cols = cubemmi_uncut(1, 1, 1);
    batch_config->grid.batches.spans = cubemmi_min64(slices * cubemmi_ceil_div(problem->n, CUBEMMI_STRIPE_COLS),
                                                     (int64_t)plan->threads * CUBEMMI_GROUPED_TASKS_PER_WORKER);
    cubemmi_place_scratch(batch_config, cubemmi_round_up(bytes, CUBEMMI_CACHE_LINE_BYTES));
}
