/* An rhs that is packed once for many calls: as one slab, or as a dense copy where panels would be slower. */

enum { CUBEMMI_FEWEST_ROWS_FOR_PANELS = 9, CUBEMMI_FEWEST_ROWS_FOR_WIDENING = 33 };

struct cubemm_packed {
    cubemmi_packing packing;
    char *data; /* later in the same allocation */
    void *allocator_context;
};

/* What a call takes for rhs. Tiles find panels by themselves, and those cover at least this much memory. */
static inline cubemm_tensor cubemmi_tensor_of_packed(const cubemm_packed *packed) {
    return cubemm_transposed(cubemm_row_major(packed->data, packed->packing.rhs, packed->packing.n, packed->packing.k));
}

static inline bool cubemmi_is_same_packing(const cubemmi_packing *a, const cubemmi_packing *b) {
    return a->lhs == b->lhs && a->rhs == b->rhs && a->k == b->k && a->n == b->n && a->has_panels == b->has_panels;
}

static cubemm_status cubemmi_check_packed(const cubemm_tensor *lhs, const cubemm_tensor *rhs, const cubemm_tensor *out,
                                          const cubemm_options *options) {
    const cubemmi_packing *const packing = &options->packed_rhs->packing;
    if (options->kernel)
        return CUBEMMI_REFUSE(options->error, "options.kernel and options.packed_rhs exclude each other");
    if (options->groups.counts)
        return CUBEMMI_REFUSE(options->error, "options.packed_rhs is one matrix, so it excludes options.groups");
    if (lhs->pointee_alignment || rhs->pointee_alignment || out->pointee_alignment)
        return CUBEMMI_REFUSE(options->error, "options.packed_rhs excludes batches of pointers");
    if (cubemmi_has_scales(rhs)) return CUBEMMI_REFUSE(options->error, "a packed rhs cannot have scales");
    if (rhs->rank == 2 && rhs->shape[0] == packing->k && rhs->shape[1] == packing->n &&
        cubemmi_enum_number(&rhs->type) == (int)packing->rhs && cubemmi_enum_number(&lhs->type) == (int)packing->lhs &&
        !cubemmi_enum_number(&lhs->scales.type))
        return CUBEMM_OK;
    return CUBEMMI_REFUSE(
        options->error, "options.packed_rhs is for %s by one %lldx%lld matrix of %s, which this call is not",
        cubemmi_name_of(packing->lhs), (long long)packing->k, (long long)packing->n, cubemmi_name_of(packing->rhs));
}

/* A few rows read rhs at the speed of memory in any case, so panels would gain nothing, and lose if they are wider. */
static bool cubemmi_wants_panels(const cubemmi_cpu_kernel *kernel, const cubemmi_problem *problem) {
    const bool widens = cubemmi_element_size(kernel->staged) > cubemmi_element_size(problem->rhs.type);
    if (problem->k == 0 || problem->n < 2) return false;
    return problem->batch_invariant ||
           problem->m >= (widens ? CUBEMMI_FEWEST_ROWS_FOR_WIDENING : CUBEMMI_FEWEST_ROWS_FOR_PANELS);
}

/* Checks the arguments of cubemm_pack_rhs, and gives them as a problem that has no output. */
static cubemm_status cubemmi_pose_packing(cubemmi_problem *problem, cubemm_type lhs_type, int64_t rows,
                                          const cubemm_tensor *rhs, const cubemm_options *options) {
    cubemm_error *const error = options->error;
    const cubemm_tensor lhs = cubemm_row_major(NULL, lhs_type, rows, 0);
    memset(problem, 0, sizeof *problem);
    CUBEMMI_TRY(cubemmi_measure(&problem->lhs, &lhs, "lhs", error));
    CUBEMMI_TRY(cubemmi_measure(&problem->rhs, rhs, "rhs", error));
    if (rhs->rank != 2) return CUBEMMI_REFUSE(error, "only one matrix can be packed, but rhs has rank %d", rhs->rank);
    if (cubemmi_has_scales(rhs)) return CUBEMMI_REFUSE(error, "a packed rhs cannot have scales");
    if (!cubemmi_can_multiply(lhs_type, rhs->type))
        return CUBEMMI_REFUSE(error, "unsupported types: %s by %s", cubemmi_name_of(lhs_type),
                              cubemmi_name_of(rhs->type));
    CUBEMMI_TRY(cubemmi_broadcast(&problem->rhs, rhs, 2, rhs, "rhs", error));
    problem->m = cubemmi_max64(rows, 1);
    problem->n = rhs->shape[1];
    problem->k = cubemmi_is_empty(rhs) ? 0 : rhs->shape[0];
    problem->batch_invariant = options->batch_invariant;
    return problem->k ? cubemmi_check_pointer(rhs->data, rhs->type, "rhs", error) : CUBEMM_OK;
}

static void cubemmi_copy_columns(char *target, const cubemmi_matrix *rhs, int64_t k, int64_t n) {
    const int size = cubemmi_element_size(rhs->type);
    for (int64_t col = 0; k && col < n; col++)
        cubemmi_move_elements(target + col * k * size, size, rhs->data + col * rhs->col_stride, rhs->row_stride, k,
                              size);
}

CUBEMM_API cubemm_status cubemm_pack_rhs(cubemm_packed **packed, cubemm_type lhs_type, int64_t rows, cubemm_tensor rhs,
                                         const cubemm_options *options) {
    cubemmi_problem problem;
    cubemmi_walk walk;
    options = cubemmi_begin_call(options);
    if (!packed) return CUBEMMI_REFUSE(options->error, "the place for the packed rhs is NULL");
    *packed = NULL;
    CUBEMMI_TRY(cubemmi_pose_packing(&problem, lhs_type, rows, &rhs, options));
    const cubemmi_cpu_kernel *const kernel = cubemmi_kernel_for_panels(&problem);
    const cubemmi_packing packing = {lhs_type, rhs.type, rhs.shape[0], rhs.shape[1],
                                     cubemmi_wants_panels(kernel, &problem)};
    cubemmi_matrix source = cubemmi_strides_of(&problem.rhs, false);
    cubemmi_interval panels = {0, 0};
    int64_t bytes = problem.k * problem.n * cubemmi_element_size(rhs.type);
    if (packing.has_panels) {
        problem.m = 1; /* panels do not depend on it, and it may be any number */
        problem.out.type = cubemmi_word_type(rhs.type);
        cubemmi_plan_walk(&walk, kernel, &problem, cubemmi_cpu_caches(), false);
        panels.end = cubemmi_count_panels(&walk, walk.n, walk.k);
        bytes = cubemmi_bounded_product(panels.end, walk.rhs.stride);
    }
    cubemm_packed *const made = (cubemm_packed *)cubemmi_allocate(
        bytes + (int64_t)sizeof *made + CUBEMMI_CACHE_LINE_BYTES, "a packed rhs", options);
    if (!made) return CUBEMM_OUT_OF_MEMORY;
    made->packing = packing;
    made->data = cubemmi_align_to_line(made + 1);
    made->allocator_context = options->allocator_context;
    source.data = (char *)rhs.data;
    const cubemmi_slab whole = {made->data, {0, problem.n}, {0, problem.k}};
    if (packing.has_panels)
        cubemmi_fill_slab(&walk, &whole, &source, panels);
    else
        cubemmi_copy_columns(made->data, &source, problem.k, problem.n);
    *packed = made;
    return CUBEMM_OK;
}

CUBEMM_API void cubemm_packed_destroy(cubemm_packed *packed) {
    if (packed) cubemmi_release(packed, packed->allocator_context);
}
