/* A product of whole words that is one block needs no walk: planning one would take longer than multiplying. It gets
 * the same tiles in the same order. */

enum { CUBEMMI_SMALL_SIDE = 256, CUBEMMI_SMALL_INPUT = 8192 /* elements */, CUBEMMI_SMALL_PANEL_BYTES = 16 * 1024 };

static inline bool cubemmi_is_small(const cubemmi_cpu_kernel *kernel, const cubemm_problem *problem) {
    const int64_t m = problem->m, n = problem->n, k = problem->k, size = cubemmi_word_size(kernel->staged);
    if (cubemmi_group_size(problem->lhs.type) > 1 || (m | n | k) >= CUBEMMI_SMALL_SIDE || !k ||
        m * k > CUBEMMI_SMALL_INPUT || problem->out.col_stride != 1 ||
        (problem->bias.type && problem->bias.col_stride != 1) || cubemmi_may_read_out_last(problem))
        return false;
    if (kernel->route == CUBEMMI_ROUTE_packed)
        return (n * size + cubemmi_panel_width(kernel)) * k <= CUBEMMI_SMALL_PANEL_BYTES;
    return n * k <= CUBEMMI_SMALL_INPUT && (kernel->route == CUBEMMI_ROUTE_direct ||
                                            (kernel->route == CUBEMMI_ROUTE_dot && problem->lhs.col_stride == 1));
}

CUBEMMI_OUTLINED void cubemmi_activate_small(const cubemmi_cpu_kernel *kernel, const cubemm_problem *problem,
                                             const cubemmi_data *first, int64_t batch) {
    const int64_t size = cubemmi_word_size(kernel->staged);
    char *const out = cubemmi_matrix_at(&problem->out, first->out, batch * problem->out.batch_strides[0], size);
    cubemmi_matrix aux = CUBEMM_ZERO;
    if (problem->aux_role) {
        aux = cubemmi_strides_of(&problem->aux, false);
        aux.data = first->aux + batch * problem->aux.batch_strides[0] * size;
    }
    cubemmi_activate_block(problem, kernel->packer, out, problem->out.row_stride * size, &aux, (int)problem->m,
                           (int)problem->n);
}

/* Multiplies `count` batches that are neighbours on the first batch axis. */
static void cubemmi_multiply_small(const cubemmi_cpu_kernel *kernel, const cubemm_problem *problem,
                                   const cubemmi_data *first, int64_t count) {
    const int64_t size = cubemmi_word_size(kernel->staged);
    const cubemm_operand *const lhs = &problem->lhs, *const rhs = &problem->rhs;
    const bool packs = kernel->route == CUBEMMI_ROUTE_packed;
    char panels[CUBEMMI_SMALL_PANEL_BYTES + CUBEMMI_CACHE_LINE_BYTES];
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
    if (packs) {
        job.rhs_stride = cubemmi_panel_width(kernel);
        job.rhs_tile_stride = job.rhs_stride * job.depth;
    }
    job.rhs_prefetch = packs || rhs->indirect ? 0 : rhs->batch_strides[0] * size;
    job.rhs_flipped = false;
    job.epilogue.out_stride = problem->out.row_stride * size;
    job.epilogue.bias_stride = problem->bias.row_stride * size;
    job.epilogue.scales = &scales;
    for (int64_t batch = 0; batch < count; batch++) {
        job.rows = (int)problem->m;
        job.cols = (int)problem->n;
        job.lhs = cubemmi_matrix_at(lhs, first->lhs, batch * lhs->batch_strides[0], size);
        job.rhs = cubemmi_matrix_at(rhs, first->rhs, batch * rhs->batch_strides[0], size);
        if (packs) {
            const cubemmi_matrix source = {(char *)(uintptr_t)job.rhs, kernel->staged, rhs->row_stride * size,
                                           rhs->col_stride * size};
            if (batch == 0 || rhs->batch_strides[0])
                cubemmi_pack_panels(kernel, source, job.depth, job.cols, cubemmi_align_to_line(panels),
                                    job.rhs_tile_stride);
            job.rhs = cubemmi_align_to_line(panels);
        }
        job.epilogue.out = cubemmi_matrix_at(&problem->out, first->out, batch * problem->out.batch_strides[0], size);
        job.epilogue.bias = first->bias ? first->bias + batch * problem->bias.batch_strides[0] * size : NULL;
        cubemmi_multiply_loaded(kernel, &job, CUBEMMI_SMALL_SIDE, cubemmi_may_shed_strays(problem, false));
        if (cubemmi_activates(problem)) cubemmi_activate_small(kernel, problem, first, batch);
    }
}
