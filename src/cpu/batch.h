/* The batch level: cuts a call into jobs, each a span of batches, rows and columns, and deals them to threads.
 * Jobs share nothing that they write and never wait, so they may run in any order, on any number of threads. */

enum {
    CUBEMMI_STACK_SCRATCH_BYTES = 32 * 1024, /* a thread that needs no more takes it from its stack */
    CUBEMMI_CYCLES_PER_THREAD = 300000,      /* the least work that repays starting one */
    CUBEMMI_JOBS_PER_THREAD = 4              /* so that a thread that starts late or runs slowly takes fewer */
};

/* An axis of the output, cut at multiples of `grain` into `spans` nearly equal parts. */
typedef struct cubemmi_cut {
    int64_t extent, grain, grains;
    int spans;
} cubemmi_cut;

typedef struct cubemmi_job_grid {
    cubemmi_cut batches, rows, cols;
    int jobs;
} cubemmi_job_grid;

static inline cubemmi_cut cubemmi_uncut(int64_t extent, int64_t grain) {
    const cubemmi_cut cut = {extent, grain, cubemmi_ceil_div(extent, grain), 1};
    return cut;
}

static inline cubemmi_span cubemmi_span_of(const cubemmi_cut *cut, int index) {
    const int64_t share = cut->grains / cut->spans, longer = cut->grains % cut->spans;
    cubemmi_span span;
    span.first = (index * share + cubemmi_min64(index, longer)) * cut->grain;
    span.end = cubemmi_min64(span.first + (share + (index < longer)) * cut->grain, cut->extent);
    return span;
}

/* Batches are cut first, which repeats no work. Then the longer side is, since every span of rows loads rhs again and
 * every span of columns lhs. Columns are cut finer than a partition only to give each thread something. */
static cubemmi_job_grid cubemmi_make_job_grid(const cubemmi_walk *walk, int64_t batches, int threads) {
    const cubemm_tiling *const tiling = &walk->kernel->kernel.blueprint.tiling;
    const int wanted = threads * CUBEMMI_JOBS_PER_THREAD;
    cubemmi_job_grid grid;
    grid.batches = cubemmi_uncut(batches, 1);
    grid.rows = cubemmi_uncut(walk->m, walk->block.m);
    grid.cols = cubemmi_uncut(walk->n, tiling->tile.n);
    grid.jobs = grid.batches.spans = (int)cubemmi_min64(batches, (int64_t)4 * wanted);
    while (grid.jobs < wanted) {
        const int64_t tiles = grid.cols.grains / grid.cols.spans;
        const bool more_rows = grid.rows.spans < grid.rows.grains;
        const bool more_cols = tiles >= (grid.jobs < threads ? 2 : 2 * tiling->partition.n);
        if (!more_rows && !more_cols) break;
        const bool tall = walk->m / grid.rows.spans > walk->n / grid.cols.spans;
        cubemmi_cut *const cut = more_rows && (tall || !more_cols) ? &grid.rows : &grid.cols;
        cut->spans = (int)cubemmi_min64((int64_t)2 * cut->spans, cut->grains);
        grid.jobs = grid.batches.spans * grid.rows.spans * grid.cols.spans;
    }
    return grid;
}

/* `limit` is options.threads. A small call does not even ask how many CPUs there are. */
static inline int cubemmi_choose_threads(const cubemmi_walk *walk, int64_t batches, int limit) {
    if (limit == 1) return 1;
    const cubemm_type type = walk->strides.lhs.type;
    const double m = (double)walk->m, n = (double)walk->n, k = (double)walk->k;
    const double arithmetic = m * n * k / (2 * walk->kernel->lanes(type));
    const double traffic = ((m + n) * k + m * n) * cubemmi_size_of(type) / 16;
    const double repaid = (double)batches * (arithmetic + traffic) / (double)CUBEMMI_CYCLES_PER_THREAD;
    if (repaid < 2) return 1;
    int threads = repaid < (double)CUBEMMI_MAX_THREADS ? (int)repaid : CUBEMMI_MAX_THREADS;
    threads = cubemmi_min(threads, limit ? limit : cubemmi_usable_cpus());
    return cubemmi_min(threads, cubemmi_make_job_grid(walk, batches, threads).jobs);
}

/* The scratch memory that is not on stacks, with room to align it. */
static inline size_t cubemmi_workspace_size(const cubemmi_walk *walk, int threads) {
    if (walk->scratch_bytes <= CUBEMMI_STACK_SCRATCH_BYTES) return 0;
    return (size_t)walk->scratch_bytes * (size_t)threads + CUBEMMI_CACHE_LINE_BYTES;
}

typedef struct cubemmi_call {
    const cubemm_problem *problem;
    cubemmi_data data;
    cubemmi_walk walk;
    char *workspace; /* NULL if stacks suffice */
    cubemmi_job_grid grid;
    cubemmi_counter *jobs; /* NULL if one thread does everything */
} cubemmi_call;

/* An operand that is not read may be NULL, so its matrix rests on out, with no strides. */
static inline void cubemmi_find_batch(cubemmi_matrix *matrix, const cubemmi_call *call, const cubemm_operand *operand,
                                      const char *data, int64_t batch) {
    if (!data) {
        matrix->data = call->data.out;
        matrix->row_stride = matrix->col_stride = 0;
        return;
    }
    matrix->data = (char *)(uintptr_t)data;
    if (batch) matrix->data += cubemmi_batch_offset(call->problem, operand, batch) * cubemmi_size_of(operand->type);
}

static void cubemmi_run_job(const cubemmi_call *call, cubemmi_worker *worker, cubemmi_span batches, cubemmi_span rows,
                            cubemmi_span cols) {
    const cubemm_problem *const problem = call->problem;
    const bool swapped = call->walk.kernel->kernel.blueprint.swapped;
    const char *const lhs = problem->k ? call->data.lhs : NULL, *const rhs = problem->k ? call->data.rhs : NULL;
    cubemmi_matrices matrices = call->walk.strides;
    for (int64_t batch = batches.first; batch < batches.end; batch++) {
        cubemmi_find_batch(swapped ? &matrices.rhs : &matrices.lhs, call, &problem->lhs, lhs, batch);
        cubemmi_find_batch(swapped ? &matrices.lhs : &matrices.rhs, call, &problem->rhs, rhs, batch);
        cubemmi_find_batch(&matrices.out, call, &problem->out, call->data.out, batch);
        cubemmi_find_batch(&matrices.bias, call, &problem->bias, call->data.bias, batch);
        cubemmi_compute_span(worker, &matrices, rows, cols);
    }
}

/* The work of the thread with this index. */
static void cubemmi_run_thread(const cubemmi_call *call, int index) {
    char stack[CUBEMMI_STACK_SCRATCH_BYTES + CUBEMMI_CACHE_LINE_BYTES];
    char *const scratch = call->workspace ? call->workspace + index * call->walk.scratch_bytes : stack;
    cubemmi_worker worker = {&call->walk, scratch + (0 - (uintptr_t)scratch) % CUBEMMI_CACHE_LINE_BYTES, NULL, 0, 0};
    const cubemmi_job_grid *const grid = &call->grid;
    if (!call->jobs) {
        const cubemmi_span batches = {0, call->problem->batches}, rows = {0, call->walk.m}, cols = {0, call->walk.n};
        cubemmi_run_job(call, &worker, batches, rows, cols);
        return;
    }
    for (int job = cubemmi_take_ticket(call->jobs); job < grid->jobs; job = cubemmi_take_ticket(call->jobs))
        cubemmi_run_job(call, &worker, cubemmi_span_of(&grid->batches, job / grid->rows.spans / grid->cols.spans),
                        cubemmi_span_of(&grid->rows, job % grid->rows.spans),
                        cubemmi_span_of(&grid->cols, job / grid->rows.spans % grid->cols.spans));
}

/* The threads with indices from `first` up to `end`. */
typedef struct cubemmi_crew {
    const cubemmi_call *call;
    int first, end;
} cubemmi_crew;

/* Runs as the crew's first thread, and hands half of the rest to a new one, so that n start in log n steps. If a
 * thread cannot be started, the others take its jobs. */
static void cubemmi_lead_crew(void *argument) {
    cubemmi_crew own = *(const cubemmi_crew *)argument, other = own;
    cubemmi_thread thread;
    if (own.end - own.first == 1) {
        cubemmi_run_thread(own.call, own.first);
        return;
    }
    own.end = other.first = (own.first + own.end) / 2;
    thread.body = cubemmi_lead_crew;
    thread.argument = &other;
    const bool started = cubemmi_start_thread(&thread);
    cubemmi_lead_crew(&own);
    if (started) cubemmi_join_thread(&thread);
}

static inline void cubemmi_run_call(cubemmi_call *call, int threads) {
    cubemmi_counter jobs = CUBEMMI_NEW_COUNTER;
    cubemmi_crew crew = {call, 0, threads};
    call->jobs = threads > 1 ? &jobs : NULL;
    if (threads > 1) call->grid = cubemmi_make_job_grid(&call->walk, call->problem->batches, threads);
    cubemmi_lead_crew(&crew);
    call->jobs = NULL;
}
