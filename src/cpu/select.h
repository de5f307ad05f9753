/* Which kernel a problem gets. The choice ignores threads and alignment, so that neither can change a result. */

/* A tile that reads rhs where it is needs its lines to be contiguous. */
static inline bool cubemmi_can_read_rhs(cubemmi_strategy strategy, const cubemm_problem *problem) {
    if (CUBEMMI_PACKS(strategy)) return true;
    if (strategy == CUBEMMI_STRATEGY_dot) return problem->rhs.row_stride == 1 || problem->k == 1;
    return problem->rhs.col_stride == 1 || problem->n == 1;
}

/* For a column-major rhs, which packing would have to transpose. */
static inline cubemmi_strategy cubemmi_choose_for_columns(const cubemm_problem *problem) {
    const int64_t m = problem->m, n = problem->n, k = problem->k;
    if (m <= 4 || (m <= 8 && k >= 128) || (n <= 4 && k >= 128)) return CUBEMMI_STRATEGY_dot;
    /* Swapping transposes lhs and out instead. */
    return m <= 128 && 2 * m <= n && 4 * m <= k ? CUBEMMI_STRATEGY_swapped : CUBEMMI_STRATEGY_packed;
}

/* For a row-major rhs, which packing only moves and widens. */
static inline cubemmi_strategy cubemmi_choose_for_rows(const cubemm_problem *problem) {
    const int64_t m = problem->m, k = problem->k, size = cubemmi_size_of(problem->rhs.type);
    const int64_t row_bytes = cubemmi_max64(cubemmi_abs64(problem->rhs.row_stride), problem->n) * size;
    if (size < 4)
        return m <= 4 && problem->n >= 32 ? CUBEMMI_STRATEGY_streamed
               : m <= 48                  ? CUBEMMI_STRATEGY_shallow
                                          : CUBEMMI_STRATEGY_packed;
    const bool fits_cache = row_bytes <= 2048 && k <= 32768 && k * row_bytes <= 32768;
    if (fits_cache || (m <= 64 && row_bytes <= 512)) return CUBEMMI_STRATEGY_direct;
    return m <= 8 ? CUBEMMI_STRATEGY_streamed : m <= 48 ? CUBEMMI_STRATEGY_shallow : CUBEMMI_STRATEGY_packed;
}

static inline cubemmi_strategy cubemmi_choose_strategy(const cubemm_problem *problem) {
    if (problem->batch_invariant || problem->k == 0) return CUBEMMI_STRATEGY_packed;
    if (problem->rhs.row_stride == 1 && problem->k >= 16) return cubemmi_choose_for_columns(problem);
    if (cubemmi_can_read_rhs(CUBEMMI_STRATEGY_direct, problem)) return cubemmi_choose_for_rows(problem);
    return CUBEMMI_STRATEGY_packed;
}

/* The best instruction set's kernel with the strategy, or else its packed one. */
static inline const cubemmi_cpu_kernel *cubemmi_select_kernel(const cubemm_problem *problem) {
    const cubemmi_strategy strategy = cubemmi_choose_strategy(problem);
    const cubemm_instruction_set best = cubemmi_cpu_features() & CUBEMMI_FEATURE_AVX2 && problem->lhs.type < CUBEMM_I32
                                            ? CUBEMM_ISA_AVX2
                                            : CUBEMM_ISA_PORTABLE;
    const cubemmi_cpu_kernel *packed = NULL;
    for (int i = 0; i < CUBEMMI_CPU_KERNEL_COUNT; i++) {
        const cubemmi_cpu_kernel *const row = &cubemmi_cpu_kernels[i];
        const cubemm_blueprint *const blueprint = &row->kernel.blueprint;
        if (blueprint->lhs != cubemmi_kernel_type(problem->lhs.type) ||
            blueprint->rhs != cubemmi_kernel_type(problem->rhs.type) || blueprint->instruction_set != best)
            continue;
        if (row->strategy == strategy) return row;
        if (row->strategy == CUBEMMI_STRATEGY_packed) packed = row;
    }
    return packed;
}

static cubemmi_verdict cubemmi_validate_cpu_kernel(const cubemmi_cpu_kernel *row, const cubemm_problem *problem) {
    CUBEMMI_VALIDATE(cubemmi_validate_match(&row->kernel.blueprint, problem));
    CUBEMMI_REQUIRE(cubemmi_can_read_rhs(row->strategy, problem), PROBLEM_LAYOUT, problem->rhs.row_stride,
                    problem->rhs.col_stride);
    return cubemmi_validate(row->kernel.blueprint, cubemmi_cpu_device());
}

/* Checks options.kernel. With nothing to multiply, any of this back end's will do. */
static cubemm_status cubemmi_check_forced_kernel(const cubemm_problem *problem, const cubemm_options *options) {
    const uintptr_t offset = (uintptr_t)options->kernel - (uintptr_t)cubemmi_cpu_kernels;
    if (offset >= sizeof cubemmi_cpu_kernels || offset % sizeof *cubemmi_cpu_kernels)
        return CUBEMMI_REFUSE(options->error, "options.kernel is not one that cubemm_cpu_kernel returned");
    if (problem->batches == 0 || problem->k == 0) return CUBEMM_OK;
    const cubemmi_cpu_kernel *const row = &cubemmi_cpu_kernels[offset / sizeof *cubemmi_cpu_kernels];
    return cubemmi_enforce(cubemmi_validate_cpu_kernel(row, problem), row->kernel.name, options->error);
}

/* Checks whichever options choose the kernel. */
static cubemm_status cubemmi_check_cpu_choice(const cubemm_problem *problem, const cubemm_options *options) {
    cubemm_error *const error = options->error;
    if (options->blueprint)
        return CUBEMMI_FAIL(error, CUBEMM_UNAVAILABLE, "options.blueprint is for GPUs; on the CPU, use options.kernel");
    if (options->strategy && strcmp(options->strategy, "auto") != 0)
        return CUBEMMI_FAIL(error, CUBEMM_UNAVAILABLE,
                            "the CPU has no strategy \"%s\", only \"auto\"; to choose a kernel, use options.kernel",
                            options->strategy);
    if (options->schedule) return CUBEMMI_REFUSE(error, "options.schedule is for GPU kernels only");
    return options->kernel ? cubemmi_check_forced_kernel(problem, options) : CUBEMM_OK;
}
