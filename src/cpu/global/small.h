/* A product that is one block, with every operand in a form that tiles can use, needs no walk: planning one would take
 * longer than multiplying. It gets the same tiles in the same order. */

enum { CUBEMMI_SMALL_SIDE = 256, CUBEMMI_SMALL_INPUT = 8192 /* elements */ };

static inline bool cubemmi_is_small(const cubemmi_cpu_kernel *kernel, const cubemm_problem *problem) {
    const bool reads_inputs =
        kernel->route == CUBEMMI_ROUTE_direct || (kernel->route == CUBEMMI_ROUTE_dot && problem->lhs.col_stride == 1 &&
                                                  cubemmi_element_size(problem->lhs.type) >= 4);
    return reads_inputs && problem->out.col_stride == 1 && (!problem->bias.type || problem->bias.col_stride == 1) &&
           (problem->m | problem->n | problem->k) < CUBEMMI_SMALL_SIDE && problem->k &&
           problem->m * problem->k <= CUBEMMI_SMALL_INPUT && problem->n * problem->k <= CUBEMMI_SMALL_INPUT;
}

/* Multiplies `count` batches that are neighbours on the first batch axis. */
CUBEMMI_FOLDED void cubemmi_multiply_small(const cubemmi_cpu_kernel *kernel, const cubemm_problem *problem,
                                           const cubemmi_data *first, int64_t count) {
    const int64_t size = cubemmi_word_size(kernel->staged);
    const cubemm_operand *const lhs = &problem->lhs, *const rhs = &problem->rhs;
    cubemmi_lookahead ahead;
    cubemmi_scales scales;
    cubemmi_tile_job job;
    cubemmi_set_scales(&scales, kernel->staged, problem->alpha, problem->beta);
    ahead.lines = 0;
    job.ahead = &ahead;
    job.depth = (int)problem->k;
    job.lhs_stride = lhs->row_stride * size;
    job.lhs_step = lhs->col_stride * size;
    job.rhs_stride = (kernel->route == CUBEMMI_ROUTE_dot ? rhs->col_stride : rhs->row_stride) * size;
    job.rhs_tile_stride = kernel->kernel.blueprint.tiling.tile.n * rhs->col_stride * size;
    job.rhs_prefetch = rhs->batch_strides[0] * size;
    job.rhs_flipped = false;
    job.epilogue.out_stride = problem->out.row_stride * size;
    job.epilogue.bias_stride = problem->bias.row_stride * size;
    job.epilogue.scales = &scales;
    for (int64_t batch = 0; batch < count; batch++) {
        job.rows = (int)problem->m;
        job.cols = (int)problem->n;
        job.lhs = first->lhs + batch * lhs->batch_strides[0] * size;
        job.rhs = first->rhs + batch * rhs->batch_strides[0] * size;
        job.epilogue.out = first->out + batch * problem->out.batch_strides[0] * size;
        job.epilogue.bias = first->bias ? first->bias + batch * problem->bias.batch_strides[0] * size : NULL;
        cubemmi_multiply_blocks(kernel, &job, CUBEMMI_SMALL_SIDE);
    }
}
