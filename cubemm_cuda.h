/* cubemm_cuda.h: cubemm on NVIDIA GPUs, from Turing on. It needs cubemm.h beside it, and links only the CUDA runtime.
 *
 * In one .cu file:             #define CUBEMM_IMPLEMENTATION       (or CUBEMM_CUDA_IMPLEMENTATION, if a C file
 *                              #include "cubemm_cuda.h"             already holds cubemm.h's implementation)
 * Any C or C++ file can include it plainly, with no CUDA headers. Build with `nvcc -O2 -arch=native app.cu`, but on an
 * H100 or H200 with `-gencode arch=compute_90a,code=sm_90a`: only that target has Hopper's tensor-core instructions.
 *
 *     cubemm_options options = CUBEMM_ZERO;
 *     options.stream = stream;
 *     cubemm_tensor x = cubemm_row_major(device_inputs, CUBEMM_BF16, m, k);
 *     cubemm_tensor w = cubemm_transposed(cubemm_row_major(device_weights, CUBEMM_BF16, n, k));
 *     cubemm_tensor y = cubemm_row_major(device_outputs, CUBEMM_BF16, m, n);
 *     if (cubemm_cuda_matmul(x, w, y, &options) != CUBEMM_OK) ...
 *
 * Types, shapes and errors are as in cubemm.h. A call runs on the current device, asynchronously on options.stream. It
 * never allocates or synchronises, so it can be captured in a graph, and it leaves a pending CUDA error as it was.
 * options.workspace is optional: it speeds up operands whose rows are not aligned to 16 bytes, and small outputs with
 * a long K. f32 runs on tensor cores only if options.precision allows tf32.
 *
 * Define before including the implementation:
 *     CUBEMM_CUDA_NO_F32, _NO_F64, _NO_F16, _NO_BF16, _NO_I8    leave out that input type's kernels
 *     CUBEMM_CUDA_SHARDS=n, CUBEMM_CUDA_SHARD=0..n-1            compile the kernels in n files, with the same flags
 *
 * This file is generated from src/ by src/generate.
 */
#if defined(CUBEMM_IMPLEMENTATION) && !defined(CUBEMM_CUDA_IMPLEMENTATION)
#define CUBEMM_CUDA_IMPLEMENTATION
#endif
#if defined(CUBEMM_CUDA_IMPLEMENTATION) && !defined(CUBEMMI_INTERNALS)
#define CUBEMMI_INTERNALS
#endif
#include "cubemm.h"

#ifndef CUBEMM_CUDA_H
#define CUBEMM_CUDA_H
CUBEMMI_BEGIN_C

/* ======== src/api/cuda.h ======== */

/* As cubemm_matmul and cubemm_gemm, on device memory. They return once the work is queued on options->stream. */
CUBEMM_API cubemm_status cubemm_cuda_matmul(cubemm_tensor lhs, cubemm_tensor rhs, cubemm_tensor out,
                                            const cubemm_options *options);
CUBEMM_API cubemm_status cubemm_cuda_gemm(double alpha, cubemm_tensor lhs, cubemm_tensor rhs, double beta,
                                          cubemm_tensor out, const cubemm_options *options);

/* Plans that call for the current device, using at most options->workspace_size bytes of workspace. */
CUBEMM_API cubemm_status cubemm_cuda_plan_gemm(cubemm_plan *plan, double alpha, cubemm_tensor lhs, cubemm_tensor rhs,
                                               double beta, cubemm_tensor out, const cubemm_options *options);

/* Runs a plan on this data. Of the options it reads bias.data, the stream, the workspace and error. If the data is
 * less aligned or the workspace smaller than planned, or the device another, it chooses again; a forced kernel that
 * no longer fits is an error. */
CUBEMM_API cubemm_status cubemm_cuda_run(const cubemm_plan *plan, const void *lhs, const void *rhs, void *out,
                                         const cubemm_options *options);

/* The kernels in this build, including those that the device cannot run. An index out of range gives NULL. */
CUBEMM_API int cubemm_cuda_kernel_count(void);
CUBEMM_API const cubemm_kernel *cubemm_cuda_kernel(int index);
CUBEMMI_END_C
#endif

/* The GPU's choice of kernel and schedule. It is plain C, so it can be tested with no GPU compiler. */
#if defined(CUBEMMI_INTERNALS) && !defined(CUBEMMI_GPU_CONFIG_INCLUDED)
#define CUBEMMI_GPU_CONFIG_INCLUDED

/* ======== src/config/schedule.h ======== */

/* A GPU kernel meets a problem: how it would read each input, what a schedule does to the work, and the rules of both.
 */

enum {
    CUBEMMI_MAX_CLUSTER = 8,
    CUBEMMI_MAX_WORKSPACE_SPLITS = 1024,
    CUBEMMI_TMA_BATCH_RANK = 3,
    CUBEMMI_TMA_MAX_EXTENT = 1 << 30, /* coordinates are 32-bit, and may run past the end */
    CUBEMMI_WORKSPACE_ALIGNMENT = 256
};

struct cubemmi_arguments;

/* A row of a GPU's kernel table. */
typedef struct cubemmi_entry {
    cubemm_kernel kernel;
    cubemmi_batch_config config;
    void (*function)(struct cubemmi_arguments);
} cubemmi_entry;

typedef struct cubemmi_table {
    cubemm_backend backend;
    const cubemmi_entry *entries;
    int count;
} cubemmi_table;

/* Cubes along each axis of a grid, or one cube's place in it. */
typedef struct cubemmi_cubes {
    int64_t x, y, z;
} cubemmi_cubes;

typedef struct cubemmi_launch_shape {
    cubemmi_cubes cubes;
    int cluster_cubes; /* along y, which they then fill */
    int units, shared_bytes;
} cubemmi_launch_shape;

/* An operand as rows of elements that are meant to be contiguous. */
typedef struct cubemmi_rows {
    int64_t count, length;
    int64_t stride, element_stride;
    int alignment; /* of every row's start, in bytes, up to 16 */
    bool vectorized;
    bool tma;
} cubemmi_rows;

CUBEMMI_HOST cubemmi_rows cubemmi_rows_in(const cubemm_problem *problem, cubemm_operand operand, int64_t rows,
                                          int64_t cols) {
    const int size = cubemmi_size_of(operand.type);
    const int64_t tma_limit = ((int64_t)1 << 40) / size;
    cubemmi_rows result = {rows,  cols, rows > 1 ? operand.row_stride : 0, cols > 1 ? operand.col_stride : 1, 0,
                           false, false};
    int64_t low_bits = operand.alignment | result.stride * size;
    result.tma = (rows == 1 || result.stride >= cols) && result.stride < tma_limit;
    for (int axis = 0; axis < problem->batch_rank; axis++) {
        low_bits |= operand.batch_strides[axis] * size;
        result.tma = result.tma && operand.batch_strides[axis] >= 0 && operand.batch_strides[axis] < tma_limit;
    }
    result.alignment = (int)(low_bits & -low_bits);
    result.vectorized = result.element_stride == 1 && result.alignment == CUBEMMI_VECTOR_BYTES;
    result.tma = result.tma && result.vectorized;
    return result;
}

/* One of the problem's inputs, as a kernel would read it. */
typedef struct cubemmi_input {
    cubemm_operand operand; /* turned so that its rows run along M or N, and its columns along K */
    int64_t extent;
    bool k_major;
    cubemmi_rows rows;
} cubemmi_input;

CUBEMMI_HOST cubemmi_input cubemmi_orient_input(const cubemm_problem *problem, cubemm_operand operand, int64_t extent,
                                                bool k_major) {
    const cubemmi_input input = {
        operand, extent, k_major,
        k_major ? cubemmi_rows_in(problem, operand, extent, problem->k)
                : cubemmi_rows_in(problem, cubemmi_transposed_operand(operand), problem->k, extent)};
    return input;
}

CUBEMMI_HOST cubemmi_input cubemmi_input_of(const cubemmi_entry *entry, const cubemm_problem *problem, bool rhs) {
    const cubemmi_stage_config *const stage = &entry->config.global.stage;
    const cubemmi_stage_memory *const memory = rhs != entry->kernel.blueprint.swapped ? &stage->rhs : &stage->lhs;
    const cubemm_operand operand = rhs ? cubemmi_transposed_operand(problem->rhs) : problem->lhs;
    const bool down =
        operand.col_stride != 1 && operand.row_stride != 0 &&
        (operand.row_stride == 1 || cubemmi_abs64(operand.row_stride) < cubemmi_abs64(operand.col_stride));
    return cubemmi_orient_input(problem, operand, rhs ? problem->n : problem->m,
                                memory->follows_global ? !down : memory->k_major);
}

/* The same input after a copy into rows that start on cache lines. Broadcast batch axes stay broadcast. */
CUBEMMI_HOST cubemmi_input cubemmi_repacked(const cubemm_problem *problem, const cubemmi_input *input) {
    const int size = cubemmi_size_of(input->operand.type);
    const int64_t pitch = cubemmi_round_up(input->rows.length, CUBEMMI_SWIZZLE_BYTES / size);
    cubemm_operand operand = input->operand;
    int64_t elements = cubemmi_bounded_product(input->rows.count, pitch);
    operand.alignment = CUBEMMI_VECTOR_BYTES;
    operand.row_stride = input->k_major ? pitch : 1;
    operand.col_stride = input->k_major ? 1 : pitch;
    for (int axis = 0; axis < problem->batch_rank; axis++) {
        if (!operand.batch_strides[axis]) continue;
        operand.batch_strides[axis] = elements;
        elements = cubemmi_bounded_product(elements, problem->batch_shape[axis]);
    }
    operand.first_byte = 0;
    operand.end_byte = cubemmi_bounded_product(elements, size);
    return cubemmi_orient_input(problem, operand, input->extent, input->k_major);
}

CUBEMMI_HOST cubemmi_verdict cubemmi_validate_input(const cubemmi_entry *entry, const cubemmi_input *input) {
    const cubemm_algorithm algorithm = entry->config.global.algorithm;
    const cubemmi_rows *const rows = &input->rows;
    const int64_t ends = rows->alignment | rows->length * cubemmi_size_of(input->operand.type);
    if (algorithm == CUBEMM_ALGORITHM_MULTISTAGE) return cubemmi_passes();
    CUBEMMI_REQUIRE(rows->element_stride == 1, PROBLEM_LAYOUT, rows->stride, rows->element_stride);
    CUBEMMI_REQUIRE(rows->vectorized, PROBLEM_ALIGNMENT, rows->alignment, CUBEMMI_VECTOR_BYTES);
    if (algorithm == CUBEMM_ALGORITHM_DIRECT)
        CUBEMMI_REQUIRE(ends % CUBEMMI_VECTOR_BYTES == 0, PROBLEM_ALIGNMENT, ends & -ends, CUBEMMI_VECTOR_BYTES);
    else
        CUBEMMI_REQUIRE(rows->tma, PROBLEM_LAYOUT, rows->stride, rows->element_stride);
    return cubemmi_passes();
}

CUBEMMI_HOST int64_t cubemmi_count_blocks(const cubemmi_entry *entry, const cubemm_problem *problem) {
    const cubemm_size block = entry->config.global.stage.block;
    const bool swapped = entry->kernel.blueprint.swapped;
    return problem->batches * cubemmi_ceil_div(problem->m, swapped ? block.n : block.m) *
           cubemmi_ceil_div(problem->n, swapped ? block.m : block.n);
}

/* The rules that no schedule can get round. */
CUBEMMI_HOST cubemmi_verdict cubemmi_validate_entry(const cubemmi_entry *entry, const cubemm_problem *problem,
                                                    const cubemmi_device *device) {
    CUBEMMI_VALIDATE(cubemmi_validate_match(&entry->kernel.blueprint, problem));
    CUBEMMI_VALIDATE(cubemmi_validate_batch(entry->config, *device));
    if (entry->config.global.algorithm != CUBEMM_ALGORITHM_SPECIALIZED) return cubemmi_passes();
    int64_t longest = cubemmi_max64(cubemmi_max64(problem->m, problem->n), problem->k);
    for (int axis = 0; axis < problem->batch_rank; axis++) longest = cubemmi_max64(longest, problem->batch_shape[axis]);
    longest = cubemmi_max64(longest, cubemmi_count_blocks(entry, problem));
    CUBEMMI_REQUIRE(longest <= CUBEMMI_TMA_MAX_EXTENT, PROBLEM_EXTENT, longest, CUBEMMI_TMA_MAX_EXTENT);
    CUBEMMI_REQUIRE(problem->batch_rank <= CUBEMMI_TMA_BATCH_RANK, PROBLEM_EXTENT, problem->batch_rank,
                    CUBEMMI_TMA_BATCH_RANK);
    return cubemmi_passes();
}

/* Whether TMA can store the output, with alpha, beta and the bias applied in registers. */
CUBEMMI_HOST bool cubemmi_suits_tma_writer(const cubemm_problem *problem, const cubemmi_rows *out_rows) {
    const cubemm_type input = problem->lhs.type, out = problem->out.type, bias = problem->bias.type;
    /* TMA writes whole vectors, even past the end of a row. */
    if (!out_rows->tma || problem->n * cubemmi_size_of(out) % CUBEMMI_VECTOR_BYTES) return false;
    if (cubemmi_is_half(out) && out != input) return false;
    if (!bias || problem->bias.col_stride == 0) return true;
    const cubemmi_rows rows = cubemmi_rows_in(problem, problem->bias, problem->m, problem->n);
    return rows.element_stride == 1 && rows.alignment >= 2 * cubemmi_size_of(bias) &&
           (!cubemmi_is_half(bias) || bias == input);
}

/* A kernel, a problem, and the inputs as the kernel will find them after any repacking. */
typedef struct cubemmi_job {
    const cubemmi_entry *entry;
    const cubemm_problem *problem;
    cubemmi_input lhs, rhs;
    int64_t block_rows, block_cols, steps; /* in the kernel's orientation */
    bool writes_vectors, writes_by_tma;    /* unless K is split */
} cubemmi_job;

CUBEMMI_HOST cubemmi_job cubemmi_make_job(const cubemmi_entry *entry, const cubemm_problem *problem) {
    const cubemm_size block = entry->config.global.stage.block;
    const bool swapped = entry->kernel.blueprint.swapped;
    const cubemmi_rows out = cubemmi_rows_in(problem, problem->out, problem->m, problem->n);
    const cubemmi_job job = {entry,
                             problem,
                             cubemmi_input_of(entry, problem, false),
                             cubemmi_input_of(entry, problem, true),
                             cubemmi_ceil_div(swapped ? problem->n : problem->m, block.m),
                             cubemmi_ceil_div(swapped ? problem->m : problem->n, block.n),
                             cubemmi_ceil_div(problem->k, block.k),
                             out.vectorized,
                             entry->config.global.writer.has_tma && cubemmi_suits_tma_writer(problem, &out)};
    return job;
}

CUBEMMI_HOST void cubemmi_apply_repacking(cubemmi_job *job, const cubemm_schedule *schedule) {
    if (schedule->repack_lhs) job->lhs = cubemmi_repacked(job->problem, &job->lhs);
    if (schedule->repack_rhs) job->rhs = cubemmi_repacked(job->problem, &job->rhs);
}

/* With those that only complete a cluster. */
CUBEMMI_HOST int64_t cubemmi_clustered_blocks(const cubemmi_job *job, const cubemm_schedule *schedule) {
    return cubemmi_round_up(job->block_rows, schedule->cluster_m) *
           cubemmi_round_up(job->block_cols, schedule->cluster_n) * job->problem->batches;
}

/* The workspace holds a repacked lhs at its first aligned byte, then a repacked rhs, then partial outputs. */
typedef struct cubemmi_workspace_layout {
    int64_t rhs, partials, size;
} cubemmi_workspace_layout;

CUBEMMI_HOST cubemmi_workspace_layout cubemmi_lay_out_workspace(const cubemmi_job *job,
                                                                const cubemm_schedule *schedule) {
    const cubemm_problem *const problem = job->problem;
    const int64_t split_bytes =
        problem->batches * problem->m * problem->n * cubemmi_size_of(job->entry->config.global.stage.tile.accumulator);
    cubemmi_workspace_layout layout = CUBEMM_ZERO;
    layout.rhs = schedule->repack_lhs ? job->lhs.operand.end_byte : 0;
    layout.partials = layout.rhs + (schedule->repack_rhs ? job->rhs.operand.end_byte : 0);
    layout.size =
        layout.partials +
        (schedule->workspace_splits > 1 ? cubemmi_bounded_product(split_bytes, schedule->workspace_splits) : 0);
    if (layout.size) layout.size += CUBEMMI_WORKSPACE_ALIGNMENT;
    return layout;
}

/* Each cube's part of a shared stage must be whole groups of 8 swizzled rows. */
CUBEMMI_HOST bool cubemmi_divides_among(const cubemmi_stage_memory *memory, int cubes) {
    return (cubes == 1 || cubes == 2 || cubes == 4) && memory->extent % (8 * cubes) == 0 &&
           memory->depth % (8 * cubes) == 0;
}

CUBEMMI_HOST bool cubemmi_can_share_loads(const cubemmi_batch_config *config, int cluster_m, int cluster_n) {
    const cubemmi_stage_config *const stage = &config->global.stage;
    if (cluster_m == 1 && cluster_n == 1) return true;
    return config->global.algorithm == CUBEMM_ALGORITHM_SPECIALIZED && cubemmi_divides_among(&stage->lhs, cluster_n) &&
           cubemmi_divides_among(&stage->rhs, cluster_m) && cluster_m * cluster_n <= 4;
}

/* For a job whose repacking has been applied. */
CUBEMMI_HOST cubemmi_verdict cubemmi_validate_schedule(const cubemmi_job *job, const cubemm_schedule *schedule,
                                                       size_t workspace_size) {
    const cubemmi_batch_config *const config = &job->entry->config;
    const int in_cluster = schedule->cluster_splits, in_workspace = schedule->workspace_splits;
    CUBEMMI_REQUIRE(cubemmi_can_share_loads(config, schedule->cluster_m, schedule->cluster_n), SCHEDULE_CLUSTER,
                    schedule->cluster_m, schedule->cluster_n);
    CUBEMMI_REQUIRE(in_cluster >= 1 && in_cluster <= CUBEMMI_MAX_CLUSTER && in_workspace >= 1 &&
                        in_workspace <= CUBEMMI_MAX_WORKSPACE_SPLITS,
                    SCHEDULE_SPLITS, in_cluster, in_workspace);
    CUBEMMI_REQUIRE(in_cluster == 1 ||
                        (config->global.writer.sums_splits && schedule->cluster_m * schedule->cluster_n == 1),
                    SCHEDULE_SPLITS, in_cluster, in_workspace);
    CUBEMMI_REQUIRE(in_workspace == 1 || !config->persistent ||
                        job->block_rows * job->block_cols * job->problem->batches * in_workspace <=
                            CUBEMMI_TMA_MAX_EXTENT,
                    SCHEDULE_SPLITS, in_cluster, in_workspace);
    CUBEMMI_REQUIRE(!job->problem->batch_invariant || in_cluster * in_workspace == 1, PROBLEM_INVARIANCE, 0, 0);
    CUBEMMI_REQUIRE(schedule->band >= 0, SCHEDULE_BAND, schedule->band, 0);
    CUBEMMI_VALIDATE(cubemmi_validate_input(job->entry, &job->lhs));
    CUBEMMI_VALIDATE(cubemmi_validate_input(job->entry, &job->rhs));
    const int64_t needed = cubemmi_lay_out_workspace(job, schedule).size;
    CUBEMMI_REQUIRE(needed <= CUBEMMI_MAX_EXTENT && (uint64_t)needed <= workspace_size, SCHEDULE_WORKSPACE, needed,
                    (int64_t)workspace_size);
    return cubemmi_passes();
}

/* Cubes that one multiprocessor can hold at once. */
CUBEMMI_HOST int cubemmi_resident_cubes(const cubemmi_batch_config *config, const cubemmi_device *device) {
    return cubemmi_max(cubemmi_min(config->residency, device->multiprocessor_shared_bytes /
                                                          (config->shared_bytes + CUBEMMI_RESERVED_SHARED_BYTES)),
                       1);
}

/* ======== src/config/cost.h ======== */

/* Estimates a GPU kernel's time, in clocks, from the work of the busiest multiprocessor and the traffic to memory. Only
 * the order of the estimates matters. */

/* Multiply-adds in one clock of a multiprocessor, from NVIDIA's data sheets. */
typedef struct cubemmi_rates {
    int architecture;
    double f32, f64, mma_f16, mma_f64;
} cubemmi_rates;

CUBEMMI_HOST const cubemmi_rates *cubemmi_rates_of(const cubemmi_device *device) {
    static const cubemmi_rates known[] = {
        {75, 64, 2, 512, 2}, {80, 64, 32, 1024, 64}, {90, 128, 64, 1400, 128}, {100, 128, 64, 1024, 64}};
    static const cubemmi_rates desktop = {0, 128, 2, 256, 2};
    for (size_t i = 0; i < sizeof known / sizeof *known; i++)
        if (known[i].architecture == device->architecture) return &known[i];
    return &desktop;
}

CUBEMMI_HOST double cubemmi_peak_rate(const cubemmi_tile_config *tile, const cubemmi_device *device) {
    const cubemmi_rates *const rates = cubemmi_rates_of(device);
    const int size = cubemmi_size_of(tile->lhs);
    if (tile->flavor == CUBEMM_FLAVOR_WGMMA) return 4096.0 / size;
    if (tile->flavor == CUBEMM_FLAVOR_MMA) return size == 8 ? rates->mma_f64 : rates->mma_f16 * 2 / size;
    return size == 8 ? rates->f64 : tile->accumulator == CUBEMM_I32 ? 64 : rates->f32;
}

/* The rest is set by hand for an H100, and stands for every device. Times are in clocks, and rates in bytes a clock. */
static const double cubemmi_cost_contention = 0.25;       /* how much of the smaller of two overlapping times shows */
static const double cubemmi_cost_memory_contention = 0.2; /* the same, between a product and its streaming */
static const double cubemmi_cost_cache_rate = 32;         /* from L2, for each multiprocessor when all read */
static const double cubemmi_cost_port_rate = 56;          /* into one multiprocessor */
static const double cubemmi_cost_memory_share = 0.92;     /* of the peak, that streaming reaches */
static const double cubemmi_cost_cache_latency = 900;
static const double cubemmi_cost_memory_latency = 1500;
static const double cubemmi_cost_fragment_rate = 128;
static const double cubemmi_cost_warpgroup_rate = 128; /* of its reads from the stage */
static const double cubemmi_cost_ring_step = 150;      /* a specialized step's least time */
static const double cubemmi_cost_barrier = 150;        /* a multistage step's */
static const double cubemmi_cost_lone_plane = 1.3;     /* the slowdown of a plane that has a scheduler to itself */
static const double cubemmi_cost_vector_copy = 0.12;   /* for each 16 bytes staged, as are the next two */
static const double cubemmi_cost_element_copy = 0.25;
static const double cubemmi_cost_gather = 1.2;
static const double cubemmi_cost_gather_latency = 700;
static const double cubemmi_cost_widening = 2;     /* of a direct kernel's element, in multiply-adds */
static const double cubemmi_cost_tma_write = 0.03; /* for each byte of out, as are the next two */
static const double cubemmi_cost_strip_write = 0.07;
static const double cubemmi_cost_narrow_write = 0.3;
static const double cubemmi_cost_strip_latency = 500;
static const double cubemmi_cost_hidden_write = 0.2; /* the share that shows when another team multiplies meanwhile */
static const double cubemmi_cost_specialized_block = 500; /* to start and end one, as are the next two */
static const double cubemmi_cost_multistage_block = 1500;
static const double cubemmi_cost_direct_block = 800;
static const double cubemmi_cost_specialized_start = 700;
static const double cubemmi_cost_lone_start = 600;
static const double cubemmi_cost_cluster_start = 300; /* for each other cube that shares the loads */
static const double cubemmi_cost_split_start = 1500;
static const double cubemmi_cost_split_sum = 0.08; /* for each byte of sums */
static const double cubemmi_cost_pass_start = 3500;
static const double cubemmi_cost_finish_split = 80; /* for each split */
static const double cubemmi_cost_finish_rate = 8;   /* for each multiprocessor, as is the next */
static const double cubemmi_cost_repack_rate = 3;

/* Two kinds of work that go on at once, but not quite independently. */
CUBEMMI_HOST double cubemmi_contending(double a, double b, double contention) {
    const double larger = a > b ? a : b, smaller = a > b ? b : a;
    return larger + contention * smaller * smaller / (larger + 1);
}

CUBEMMI_HOST double cubemmi_at_once(double a, double b) {
    return cubemmi_contending(a, b, cubemmi_cost_contention);
}

/* A piece of one block's work: how long it keeps the multiprocessor busy, and how long it takes even alone. */
typedef struct cubemmi_effort {
    double busy, alone;
} cubemmi_effort;

CUBEMMI_HOST double cubemmi_together(cubemmi_effort effort, int64_t blocks) {
    return cubemmi_at_once(effort.busy * (double)blocks, effort.alone);
}

/* A few rows against a large matrix, as in decoding, whose weights are taken to be in no cache. */
CUBEMMI_HOST bool cubemmi_is_skinny(const cubemm_problem *problem) {
    return cubemmi_min64(problem->m, problem->n) <= 128 && cubemmi_max64(problem->m, problem->n) >= 512 &&
           problem->k >= 512;
}

/* How a job meets the device. */
typedef struct cubemmi_demand {
    int64_t blocks, multiprocessors, steps;
    double rows, cols; /* of a block, that are inside the matrix */
    double bytes;      /* of all three operands */
    bool streams;      /* from memory, not from L2 */
} cubemmi_demand;

CUBEMMI_HOST double cubemmi_bytes_of(const cubemm_problem *problem, const cubemm_operand *operand, int64_t rows,
                                     int64_t cols) {
    double bytes = (double)rows * (double)cols * cubemmi_size_of(operand->type);
    for (int axis = 0; axis < problem->batch_rank; axis++)
        if (operand->batch_strides[axis]) bytes *= (double)problem->batch_shape[axis];
    return bytes;
}

/* Clusters cannot span the groups of 16 or 18 that multiprocessors come in, so the larger ones leave some idle. */
CUBEMMI_HOST int cubemmi_usable_multiprocessors(const cubemmi_device *device, int cluster_cubes) {
    return cubemmi_max(cluster_cubes > 2 ? device->multiprocessors * 10 / 11 : device->multiprocessors, 1);
}

CUBEMMI_HOST cubemmi_demand cubemmi_demand_of(const cubemmi_job *job, const cubemm_schedule *schedule,
                                              const cubemmi_device *device) {
    const cubemm_problem *const problem = job->problem;
    const cubemm_size block = job->entry->config.global.stage.block;
    const bool swapped = job->entry->kernel.blueprint.swapped;
    const int splits = schedule->cluster_splits * schedule->workspace_splits;
    cubemmi_demand demand = CUBEMM_ZERO;
    demand.blocks = cubemmi_clustered_blocks(job, schedule) * splits;
    demand.multiprocessors =
        cubemmi_usable_multiprocessors(device, schedule->cluster_m * schedule->cluster_n * schedule->cluster_splits);
    demand.steps = cubemmi_ceil_div(job->steps, splits);
    demand.rows = (double)cubemmi_min64(swapped ? problem->n : problem->m, block.m);
    demand.cols = (double)cubemmi_min64(swapped ? problem->m : problem->n, block.n);
    demand.bytes = cubemmi_bytes_of(problem, &problem->lhs, problem->m, problem->k) +
                   cubemmi_bytes_of(problem, &problem->rhs, problem->k, problem->n) +
                   cubemmi_bytes_of(problem, &problem->out, problem->m, problem->n);
    demand.streams = demand.bytes > (double)device->cache_bytes || cubemmi_is_skinny(problem);
    return demand;
}

/* What a team spends on filling one input's stage itself. */
CUBEMMI_HOST cubemmi_effort cubemmi_staging(const cubemmi_stage_memory *memory, const cubemmi_input *input, int units) {
    const int vectors = memory->extent * memory->depth * cubemmi_size_of(memory->type) / CUBEMMI_VECTOR_BYTES;
    cubemmi_effort effort = {vectors * cubemmi_cost_vector_copy, 0};
    if (memory->type == memory->global_type && input->rows.vectorized) return effort;
    if (cubemmi_size_of(memory->global_type) >= 4) {
        effort.busy = vectors * cubemmi_cost_element_copy;
    } else {
        effort.busy = vectors * cubemmi_cost_gather * 2 / cubemmi_size_of(memory->type);
        effort.alone = cubemmi_cost_gather_latency * vectors / (units * cubemmi_min(cubemmi_size_of(memory->type), 2));
    }
    return effort;
}

/* One step along K, apart from waiting for its inputs. */
CUBEMMI_HOST cubemmi_effort cubemmi_multiplying(const cubemmi_job *job, const cubemmi_device *device) {
    const cubemmi_global_config *const global = &job->entry->config.global;
    const cubemmi_stage_config *const stage = &global->stage;
    const bool swapped = job->entry->kernel.blueprint.swapped;
    const double m = stage->block.m, n = stage->block.n,
                 per_output = stage->block.k / cubemmi_peak_rate(&stage->tile, device);
    cubemmi_effort effort = {0, 0};
    if (global->algorithm == CUBEMM_ALGORITHM_DIRECT) {
        effort.alone = effort.busy = (m * n + cubemmi_cost_widening * (m * stage->planes + n)) * per_output;
        return effort;
    }
    /* Each plane or warpgroup reads its own rows and columns of the stage. */
    const double cols = global->writer.plane_cols,
                 rows = stage->tile.flavor == CUBEMM_FLAVOR_WGMMA ? stage->tile.size.m : m * n / cols / stage->planes;
    const double fragment_bytes =
        m * n / (rows * cols) * (rows + cols) * stage->block.k * cubemmi_size_of(stage->lhs.type);
    effort.busy = cubemmi_at_once(m * n * per_output, fragment_bytes / (stage->tile.flavor == CUBEMM_FLAVOR_WGMMA
                                                                            ? cubemmi_cost_warpgroup_rate
                                                                            : cubemmi_cost_fragment_rate));
    if (global->algorithm == CUBEMM_ALGORITHM_SPECIALIZED) {
        effort.alone = cubemmi_cost_ring_step;
        return effort;
    }
    const cubemmi_effort lhs = cubemmi_staging(&stage->lhs, swapped ? &job->rhs : &job->lhs, stage->units);
    const cubemmi_effort rhs = cubemmi_staging(&stage->rhs, swapped ? &job->lhs : &job->rhs, stage->units);
    effort.busy += lhs.busy + rhs.busy;
    effort.alone =
        effort.busy * 4 / stage->planes * cubemmi_cost_lone_plane + cubemmi_cost_barrier + lhs.alone + rhs.alone;
    return effort;
}

/* The whole step. */
CUBEMMI_HOST cubemmi_effort cubemmi_stepping(const cubemmi_job *job, const cubemm_schedule *schedule,
                                             const cubemmi_demand *demand, const cubemmi_device *device) {
    const cubemmi_global_config *const global = &job->entry->config.global;
    const double depth =
        (double)cubemmi_min64(job->problem->k, global->stage.block.k) * cubemmi_size_of(job->problem->lhs.type);
    const double active = (double)cubemmi_min64(demand->blocks, demand->multiprocessors) / device->multiprocessors;
    const double from_cache = (demand->rows / schedule->cluster_n + demand->cols / schedule->cluster_m) * depth *
                              active / cubemmi_cost_cache_rate;
    /* TMA takes as long to fill in zeros beyond the edges. */
    const double staged =
        global->algorithm == CUBEMM_ALGORITHM_SPECIALIZED ? global->stage_bytes : (demand->rows + demand->cols) * depth;
    const double latency = demand->streams ? cubemmi_cost_memory_latency : cubemmi_cost_cache_latency;
    cubemmi_effort effort = cubemmi_multiplying(job, device);
    effort.busy = cubemmi_at_once(effort.busy, cubemmi_at_once(from_cache, staged / cubemmi_cost_port_rate));
    effort.alone = cubemmi_at_once(effort.alone, latency / cubemmi_max(global->stages - 1, 1));
    return effort;
}

/* Starting a block and writing it. */
CUBEMMI_HOST cubemmi_effort cubemmi_finishing(const cubemmi_job *job, const cubemm_schedule *schedule,
                                              const cubemmi_demand *demand) {
    const cubemmi_global_config *const global = &job->entry->config.global;
    const cubemm_problem *const problem = job->problem;
    const int sum_size = cubemmi_size_of(global->stage.tile.accumulator);
    const double outputs = demand->rows * demand->cols,
                 size = schedule->workspace_splits > 1 ? sum_size : cubemmi_size_of(problem->out.type);
    const bool by_tma = job->writes_by_tma && schedule->cluster_splits * schedule->workspace_splits == 1;
    const double per_byte = by_tma                ? cubemmi_cost_tma_write
                            : job->writes_vectors ? cubemmi_cost_strip_write
                                                  : cubemmi_cost_narrow_write;
    cubemmi_effort effort = {outputs * size * per_byte / schedule->cluster_splits, 0};
    if (schedule->cluster_splits > 1) effort.busy += outputs * sum_size * cubemmi_cost_split_sum;
    effort.alone = effort.busy + (global->algorithm == CUBEMM_ALGORITHM_SPECIALIZED  ? cubemmi_cost_specialized_block
                                  : global->algorithm == CUBEMM_ALGORITHM_MULTISTAGE ? cubemmi_cost_multistage_block
                                                                                     : cubemmi_cost_direct_block);
    if (!by_tma) effort.alone += cubemmi_cost_strip_latency * global->writer.strips / schedule->cluster_splits;
    return effort;
}

/* The busiest multiprocessor does its blocks in waves of as many as it holds. */
CUBEMMI_HOST double cubemmi_estimate_waves(const cubemmi_job *job, const cubemm_schedule *schedule,
                                           const cubemmi_demand *demand, const cubemmi_device *device) {
    const cubemmi_batch_config *const config = &job->entry->config;
    const int side_by_side = config->persistent ? 1 : config->teams;
    const int64_t blocks = cubemmi_min64(
        cubemmi_ceil_div(demand->blocks, demand->multiprocessors * side_by_side) * side_by_side, demand->blocks);
    const int64_t held = (int64_t)cubemmi_resident_cubes(config, device) * side_by_side, waves = (blocks - 1) / held;
    const cubemmi_effort step = cubemmi_stepping(job, schedule, demand, device),
                         end = cubemmi_finishing(job, schedule, demand);
    const double shown = config->persistent && config->teams * held > 1 ? cubemmi_cost_hidden_write : 1;
    const double sum = (double)demand->steps * cubemmi_together(step, held), write = cubemmi_together(end, held);
    const double wave = shown < 1 ? cubemmi_at_once(sum, write / config->teams) + shown * write : sum + write;
    return (double)waves * wave + (double)demand->steps * cubemmi_together(step, blocks - waves * held) +
           cubemmi_together(end, blocks - waves * held);
}

/* The kernels before and after the product. */
CUBEMMI_HOST double cubemmi_estimate_passes(const cubemmi_job *job, const cubemm_schedule *schedule,
                                            const cubemmi_device *device) {
    const cubemm_problem *const problem = job->problem;
    const double repack_rate = cubemmi_cost_repack_rate * device->multiprocessors;
    const double partial_bytes = (double)(problem->batches * problem->m * problem->n) *
                                 cubemmi_size_of(job->entry->config.global.stage.tile.accumulator);
    double clocks = 0;
    if (schedule->repack_lhs || schedule->repack_rhs) clocks += cubemmi_cost_pass_start;
    if (schedule->repack_lhs) clocks += (double)job->lhs.operand.end_byte / repack_rate;
    if (schedule->repack_rhs) clocks += (double)job->rhs.operand.end_byte / repack_rate;
    if (schedule->workspace_splits > 1)
        clocks +=
            cubemmi_cost_pass_start + schedule->workspace_splits * cubemmi_cost_finish_split +
            (schedule->workspace_splits + 2) * partial_bytes / (cubemmi_cost_finish_rate * device->multiprocessors);
    return clocks;
}

CUBEMMI_HOST double cubemmi_estimate(const cubemmi_job *job, const cubemm_schedule *schedule,
                                     const cubemmi_device *device) {
    const cubemmi_batch_config *const config = &job->entry->config;
    const cubemmi_demand demand = cubemmi_demand_of(job, schedule, device);
    const double memory_rate = cubemmi_cost_memory_share * device->memory_bytes_per_microsecond / device->megahertz;
    double clocks = cubemmi_contending(cubemmi_estimate_waves(job, schedule, &demand, device),
                                       demand.streams ? demand.bytes / memory_rate : 0, cubemmi_cost_memory_contention);
    if (config->persistent) clocks += cubemmi_cost_specialized_start;
    /* Where there is no room beside a persistent kernel, the next kernel cannot set up early. */
    if (config->persistent &&
        demand.blocks * 2 > (int64_t)cubemmi_resident_cubes(config, device) * device->multiprocessors)
        clocks += cubemmi_cost_lone_start;
    clocks += (schedule->cluster_m * schedule->cluster_n - 1) * cubemmi_cost_cluster_start;
    if (schedule->cluster_splits > 1) clocks += cubemmi_cost_split_start;
    return clocks + cubemmi_estimate_passes(job, schedule, device);
}

/* No schedule beats every multiprocessor at its peak. */
CUBEMMI_HOST double cubemmi_least_cost(const cubemmi_entry *entry, const cubemm_problem *problem,
                                       const cubemmi_device *device) {
    const cubemmi_stage_config *const stage = &entry->config.global.stage;
    return (double)cubemmi_count_blocks(entry, problem) * stage->block.m * stage->block.n * (double)problem->k /
           (cubemmi_peak_rate(&stage->tile, device) * device->multiprocessors);
}

/* ======== src/config/selection.h ======== */

/* Chooses a GPU kernel and its schedule: every valid pair is estimated, and the quickest wins. The table has a
 * multistage register kernel for every type, which takes any problem on any device, so there is always one. */

typedef struct cubemmi_choice {
    const cubemmi_entry *entry;
    cubemm_schedule schedule;
    int64_t workspace_size;
    double cost;
} cubemmi_choice;

typedef struct cubemmi_selector {
    const cubemm_problem *problem;
    const cubemmi_device *device;
    size_t workspace_size;
    cubemmi_choice best;
    cubemmi_verdict refusal; /* the first */
} cubemmi_selector;

/* Returns the estimate, or 0 if the schedule is invalid. */
CUBEMMI_HOST double cubemmi_consider(cubemmi_selector *selector, const cubemmi_job *job,
                                     const cubemm_schedule *schedule) {
    const cubemmi_verdict verdict = cubemmi_validate_schedule(job, schedule, selector->workspace_size);
    if (verdict.broken) {
        if (!selector->refusal.broken) selector->refusal = verdict;
        return 0;
    }
    const double cost = cubemmi_estimate(job, schedule, selector->device);
    if (!selector->best.entry || cost < selector->best.cost) {
        const cubemmi_choice choice = {job->entry, *schedule, cubemmi_lay_out_workspace(job, schedule).size, cost};
        selector->best = choice;
    }
    return cost;
}

/* Splitting is tried while it gives idle multiprocessors work, and only if the overhead leaves it a chance to win. */
CUBEMMI_HOST void cubemmi_consider_splits(cubemmi_selector *selector, const cubemmi_job *job, cubemm_schedule plain,
                                          double plain_cost) {
    const cubemmi_batch_config *const config = &job->entry->config;
    const int64_t blocks = job->block_rows * job->block_cols * job->problem->batches;
    const int64_t places = (int64_t)selector->device->multiprocessors *
                           cubemmi_resident_cubes(config, selector->device) * (config->persistent ? 1 : config->teams);
    const int most = (int)cubemmi_min64(cubemmi_min64(places / blocks, job->steps / 2), CUBEMMI_MAX_WORKSPACE_SPLITS);
    cubemm_schedule schedule = plain;
    for (int splits = 2; splits <= cubemmi_min(most, CUBEMMI_MAX_CLUSTER) && config->global.writer.sums_splits;
         splits += splits < 4 ? 1 : 2) {
        schedule.cluster_splits = splits;
        if (plain_cost / splits + cubemmi_cost_split_start < selector->best.cost)
            cubemmi_consider(selector, job, &schedule);
    }
    schedule = plain;
    for (int splits = most; splits > 1 && selector->workspace_size; splits /= 2) {
        schedule.workspace_splits = splits;
        if (plain_cost / splits + cubemmi_estimate_passes(job, &schedule, selector->device) < selector->best.cost)
            cubemmi_consider(selector, job, &schedule);
    }
}

/* Fewer clusters of four fit than there are multiprocessors for, so they are only for a single wave. */
CUBEMMI_HOST void cubemmi_consider_clusters(cubemmi_selector *selector, const cubemmi_job *job,
                                            cubemm_schedule schedule) {
    static const struct { int m, n; } clusters[] = {{2, 1}, {1, 2}, {2, 2}, {4, 1}, {1, 4}};
    for (size_t i = 0; i < sizeof clusters / sizeof *clusters; i++) {
        const int m = schedule.cluster_m = clusters[i].m, n = schedule.cluster_n = clusters[i].n;
        if (m > job->block_rows || n > job->block_cols) continue;
        if (m * n == 2 ||
            cubemmi_clustered_blocks(job, &schedule) <= cubemmi_usable_multiprocessors(selector->device, m * n))
            cubemmi_consider(selector, job, &schedule);
    }
}

/* `plain` has no clusters and no splits. Sharing loads saves at most a third. */
CUBEMMI_HOST void cubemmi_consider_schedules(cubemmi_selector *selector, const cubemmi_job *job,
                                             cubemm_schedule plain) {
    const double plain_cost = cubemmi_consider(selector, job, &plain);
    if (plain_cost == 0) return;
    if (job->entry->config.persistent && plain_cost * 2 < selector->best.cost * 3)
        cubemmi_consider_clusters(selector, job, plain);
    cubemmi_consider_splits(selector, job, plain, plain_cost);
}

CUBEMMI_HOST void cubemmi_consider_entry(cubemmi_selector *selector, const cubemmi_entry *entry) {
    if (selector->best.entry && cubemmi_least_cost(entry, selector->problem, selector->device) >= selector->best.cost)
        return;
    cubemmi_job job = cubemmi_make_job(entry, selector->problem);
    cubemm_schedule schedule = {1, 1, 1, 1, 0, false, false};
    cubemmi_consider_schedules(selector, &job, schedule);
    schedule.repack_lhs = !job.lhs.rows.tma;
    schedule.repack_rhs = !job.rhs.rows.tma;
    if (!selector->workspace_size || !(schedule.repack_lhs || schedule.repack_rhs)) return;
    cubemmi_apply_repacking(&job, &schedule);
    cubemmi_consider_schedules(selector, &job, schedule);
}

/* The rows of items in a band: as many as make the blocks in flight roughly a square. */
CUBEMMI_HOST int cubemmi_choose_band(const cubemmi_choice *choice, const cubemmi_device *device) {
    const cubemmi_batch_config *const config = &choice->entry->config;
    const cubemm_size block = config->global.stage.block;
    const int64_t area = (int64_t)device->multiprocessors * cubemmi_resident_cubes(config, device) * block.m * block.n;
    const int64_t height = (int64_t)block.m * choice->schedule.cluster_m;
    int band = 1;
    while (2 * (band * height) * (band * height) <= area) band *= 2;
    return band;
}

CUBEMMI_HOST void cubemmi_force_schedule(cubemmi_selector *selector, const cubemmi_entry *entry,
                                         cubemm_schedule schedule) {
    int *const counts[] = {&schedule.cluster_m, &schedule.cluster_n, &schedule.cluster_splits,
                           &schedule.workspace_splits};
    cubemmi_job job = cubemmi_make_job(entry, selector->problem);
    for (size_t i = 0; i < sizeof counts / sizeof *counts; i++) *counts[i] += *counts[i] == 0;
    cubemmi_apply_repacking(&job, &schedule);
    cubemmi_consider(selector, &job, &schedule);
}

/* The entry that starts with this kernel, or NULL if it is another table's. */
CUBEMMI_HOST const cubemmi_entry *cubemmi_find_entry(const cubemmi_entry *table, int count,
                                                     const cubemm_kernel *kernel) {
    const uintptr_t offset = (uintptr_t)kernel - (uintptr_t)table;
    return offset < (uintptr_t)count * sizeof *table && offset % sizeof *table == 0 ? &table[offset / sizeof *table]
                                                                                    : NULL;
}

CUBEMMI_HOST cubemm_status cubemmi_select_forced(cubemmi_selector *selector, const cubemmi_entry *entry,
                                                 const cubemm_options *options) {
    CUBEMMI_TRY(cubemmi_enforce(cubemmi_validate_entry(entry, selector->problem, selector->device), entry->kernel.name,
                                options->error));
    if (options->schedule)
        cubemmi_force_schedule(selector, entry, *options->schedule);
    else
        cubemmi_consider_entry(selector, entry);
    return selector->best.entry ? CUBEMM_OK : cubemmi_enforce(selector->refusal, entry->kernel.name, options->error);
}

/* Fills in the kernel, the schedule and the workspace size of a plan whose problem is set. */
CUBEMMI_HOST cubemm_status cubemmi_select(cubemm_plan *plan, const cubemmi_entry *table, int count,
                                          const cubemmi_device *device, const cubemm_options *options) {
    const cubemm_problem *const problem = &plan->problem;
    const cubemmi_entry *const forced = cubemmi_find_entry(table, count, options->kernel);
    cubemmi_selector selector = CUBEMM_ZERO;
    selector.problem = problem;
    selector.device = device;
    selector.workspace_size = options->workspace_size;
    if (options->kernel && !forced)
        return CUBEMMI_REFUSE(options->error, "options.kernel is not one of this back end's kernels");
    plan->forced = forced != NULL;
    if (problem->batches == 0 || problem->k == 0) return CUBEMM_OK;
    if (forced) CUBEMMI_TRY(cubemmi_select_forced(&selector, forced, options));
    for (int i = 0; i < count && !forced; i++)
        if (table[i].kernel.blueprint.lhs == problem->lhs.type &&
            !cubemmi_validate_entry(&table[i], problem, device).broken)
            cubemmi_consider_entry(&selector, &table[i]);
    if (!selector.best.entry)
        return CUBEMMI_FAIL(options->error, CUBEMM_UNAVAILABLE, "this build has no kernel for %s by %s",
                            cubemmi_name_of(problem->lhs.type), cubemmi_name_of(problem->rhs.type));
    plan->kernel = &selector.best.entry->kernel;
    plan->schedule = selector.best.schedule;
    plan->workspace_size = (size_t)selector.best.workspace_size;
    if (!plan->schedule.band) plan->schedule.band = cubemmi_choose_band(&selector.best, device);
    return CUBEMM_OK;
}

/* ======== src/gpu/rows.h ======== */

/* A row of a kernel table is X(inputs, flavor, algorithm, m, n, k, down, across, stages, form):
 *
 *     m, n, k         the block
 *     down, across    its partitions: units, planes or warpgroups, as the flavor has them
 *     form            single: one team. pingpong, quad: two and four. swapped: one, on the transposed product.
 */

#define CUBEMMI_INPUTS_f32 CUBEMM_F32, CUBEMM_F32, CUBEMM_PRECISION_FULL
#define CUBEMMI_INPUTS_tf32 CUBEMM_F32, CUBEMM_F32, CUBEMM_PRECISION_TF32
#define CUBEMMI_INPUTS_f64 CUBEMM_F64, CUBEMM_F64, CUBEMM_PRECISION_FULL
#define CUBEMMI_INPUTS_f16 CUBEMM_F16, CUBEMM_F16, CUBEMM_PRECISION_FULL
#define CUBEMMI_INPUTS_bf16 CUBEMM_BF16, CUBEMM_BF16, CUBEMM_PRECISION_FULL
#define CUBEMMI_INPUTS_i8 CUBEMM_I8, CUBEMM_I8, CUBEMM_PRECISION_FULL
#define CUBEMMI_INPUTS_u8 CUBEMM_U8, CUBEMM_U8, CUBEMM_PRECISION_FULL
#define CUBEMMI_INPUTS_i8u8 CUBEMM_I8, CUBEMM_U8, CUBEMM_PRECISION_FULL
#define CUBEMMI_INPUTS_u8i8 CUBEMM_U8, CUBEMM_I8, CUBEMM_PRECISION_FULL

#define CUBEMMI_FLAVOR_reg CUBEMM_FLAVOR_REGISTER
#define CUBEMMI_FLAVOR_vec CUBEMM_FLAVOR_PLANE_VEC
#define CUBEMMI_FLAVOR_mma CUBEMM_FLAVOR_MMA
#define CUBEMMI_FLAVOR_wgmma CUBEMM_FLAVOR_WGMMA

#define CUBEMMI_ALGORITHM_direct CUBEMM_ALGORITHM_DIRECT
#define CUBEMMI_ALGORITHM_multistage CUBEMM_ALGORITHM_MULTISTAGE
#define CUBEMMI_ALGORITHM_specialized CUBEMM_ALGORITHM_SPECIALIZED

#define CUBEMMI_FORM_single 1, false
#define CUBEMMI_FORM_pingpong 2, false
#define CUBEMMI_FORM_quad 4, false
#define CUBEMMI_FORM_swapped 1, true

/* The flavor's natural tile, for a partition that is `cols` wide. */
CUBEMMI_PURE cubemm_size cubemmi_row_tile(cubemm_type type, cubemm_flavor flavor, int cols, int plane_size) {
    const int size = cubemmi_size_of(type);
    const cubemm_size unit = {4, size == 8 || cols < 4 ? 2 : 4, 1},
                      dot = {1, 1, plane_size * CUBEMMI_VECTOR_BYTES / size};
    const cubemm_size plane = {16, 8, CUBEMMI_MMA_DEPTH_BYTES / size}, warpgroup = {64, cols, plane.k};
    return flavor == CUBEMM_FLAVOR_REGISTER    ? unit
           : flavor == CUBEMM_FLAVOR_PLANE_VEC ? dot
           : flavor == CUBEMM_FLAVOR_MMA       ? plane
                                               : warpgroup;
}

CUBEMMI_PURE cubemm_blueprint cubemmi_row_blueprint(cubemm_type lhs, cubemm_type rhs, cubemm_precision precision,
                                                    cubemm_flavor flavor, cubemm_algorithm algorithm, int m, int n,
                                                    int k, int down, int across, int stages, int teams, bool swapped,
                                                    int plane_size) {
    const cubemm_size tile = cubemmi_row_tile(lhs, flavor, n / across, plane_size);
    const cubemm_blueprint blueprint = {lhs,
                                        rhs,
                                        precision,
                                        flavor,
                                        algorithm,
                                        {tile, {m / down / tile.m, n / across / tile.n, k / tile.k}, {down, across, 1}},
                                        plane_size,
                                        stages,
                                        teams,
                                        swapped,
                                        CUBEMM_ISA_PORTABLE};
    return blueprint;
}

#define CUBEMMI_ROW_BLUEPRINT(inputs, flavor, algorithm, m, n, k, down, across, stages, form)                       \
    cubemmi_row_blueprint(CUBEMMI_INPUTS_##inputs, CUBEMMI_FLAVOR_##flavor, CUBEMMI_ALGORITHM_##algorithm, m, n, k, \
                          down, across, stages, CUBEMMI_FORM_##form, CUBEMMI_PLANE_SIZE)

/* Such as bf16_wgmma_specialized_128x256x64_s4_single; the symbol has cubemmi_ before it. */
#define CUBEMMI_ROW_NAME(inputs, flavor, algorithm, m, n, k, down, across, stages, form) \
#inputs "_" #flavor "_" #algorithm "_" #m "x" #n "x" #k "_s" #stages "_" #form
#define CUBEMMI_ROW_SYMBOL(suffix, inputs, flavor, algorithm, m, n, k, down, across, stages, form) \
    cubemmi_##inputs##_##flavor##_##algorithm##_##m##x##n##x##k##_s##stages##_##form##suffix

/* ======== src/cuda/table.h ======== */

/* The CUDA kernels; gpu/rows.h explains the columns. Rows come in groups, which are what shards divide among them. */

enum { CUBEMMI_PLANE_SIZE = 32 };

/* Of code compiled for a target such as 80; 91 stands for sm_90a. */
CUBEMMI_PURE uint32_t cubemmi_features_of_target(int target) {
    return (target >= 75 ? (uint32_t)(CUBEMMI_FEATURE_MMA_F16 | CUBEMMI_FEATURE_CMMA) : 0) |
           (target >= 80 ? (uint32_t)(CUBEMMI_FEATURE_MMA | CUBEMMI_FEATURE_ASYNC_COPY | CUBEMMI_FEATURE_BARRIER) : 0) |
           (target >= 90 ? (uint32_t)(CUBEMMI_FEATURE_DEPENDENT_LAUNCH | CUBEMMI_FEATURE_TMA) : 0) |
           (target == 91 ? (uint32_t)CUBEMMI_FEATURE_WGMMA : 0);
}

/* clang-format off */
#define CUBEMMI_HALF_LARGE(X, T) \
    X(T, wgmma, specialized, 128, 256,   64,  2,  1,  4, single) \
    X(T, wgmma, specialized, 128, 224,   64,  2,  1,  4, single) \
    X(T, wgmma, specialized, 128, 192,   64,  2,  1,  5, single) \
    X(T, wgmma, specialized, 128, 160,   64,  2,  1,  5, single)
#define CUBEMMI_HALF_MEDIUM(X, T) \
    X(T, wgmma, specialized, 128, 128,   64,  1,  1,  6, pingpong) \
    X(T, wgmma, specialized, 128, 128,   64,  2,  1,  6, single) \
    X(T, wgmma, specialized,  64, 128,   64,  1,  1,  8, single) \
    X(T, wgmma, specialized,  64, 128,   64,  1,  1,  4, single) \
    X(T, wgmma, specialized,  64,  64,   64,  1,  1,  6, single)
#define CUBEMMI_HALF_SMALL(X, T) \
    X(T, wgmma, specialized,  64,  32,   64,  1,  1,  8, swapped) \
    X(T, wgmma, specialized, 128,  16,   64,  1,  1,  6, swapped) \
    X(T, wgmma, specialized,  64,  16,   64,  1,  1, 10, swapped) \
    X(T, wgmma, specialized,  64,   8,   64,  1,  1, 12, swapped) \
    X(T, vec,   direct,        4,   8, 1024,  1,  4,  1, single) \
    X(T, vec,   direct,        2,   8, 1024,  1,  4,  1, single) \
    X(T, vec,   direct,        1,   8, 1024,  1,  4,  1, single)
#define CUBEMMI_HALF_PORTABLE(X, T) \
    X(T, mma,   multistage,  128, 128,   64,  2,  2,  3, single) \
    X(T, mma,   multistage,  128, 128,   32,  2,  2,  4, single) \
    X(T, mma,   multistage,   64,  64,   64,  2,  2,  4, single) \
    X(T, mma,   multistage,   16,  64,   64,  1,  4,  4, single) \
    X(T, mma,   multistage,   32,  32,   32,  1,  1,  2, quad) \
    X(T, mma,   multistage,   16,  16,   32,  1,  1,  2, quad) \
    X(T, reg,   multistage,   64,  64,   16, 16,  8,  2, single)
#define CUBEMMI_F32_FULL(X) \
    X(f32, reg,  multistage, 128, 256,    8, 16, 16,  4, single) \
    X(f32, reg,  multistage,  64, 128,   16,  8, 16,  3, single) \
    X(f32, reg,  multistage,  64,  64,   16, 16,  8,  3, single) \
    X(f32, reg,  multistage,  32,  32,   16,  4,  8,  3, quad) \
    X(f32, reg,  multistage,  16,  16,    8,  4,  8,  3, quad) \
    X(f32, vec,  direct,       1,   8,  512,  1,  4,  1, single) \
    X(f32, vec,  direct,       4,   8,  512,  1,  4,  1, single)
#define CUBEMMI_F32_TF32(X) \
    X(tf32, wgmma, specialized, 128, 256, 32,  2,  1,  4, single) \
    X(tf32, wgmma, specialized, 128, 128, 32,  1,  1,  6, pingpong) \
    X(tf32, wgmma, specialized,  64,  64, 32,  1,  1,  6, single) \
    X(tf32, mma,   multistage,  128, 128, 32,  2,  2,  3, single) \
    X(tf32, mma,   multistage,   64,  64, 32,  2,  2,  4, single)
#define CUBEMMI_F64_ALL(X) \
    X(f64, mma, specialized, 128, 128,   16,  2,  4,  6, single) \
    X(f64, mma,  multistage, 128,  64,   16,  2,  2,  4, single) \
    X(f64, mma,  multistage,  32,  32,   16,  2,  2,  4, single) \
    X(f64, reg,  multistage,  64,  64,    8, 16,  8,  3, single) \
    X(f64, vec,  direct,       1,   8,  256,  1,  4,  1, single)
#define CUBEMMI_BYTE_PAIR(X, T) \
    X(T, wgmma, specialized, 128, 256,  128,  2,  1,  4, single) \
    X(T, mma,   multistage,  128, 128,  128,  2,  2,  3, single) \
    X(T, reg,   multistage,   64,  64,   16, 16,  8,  2, single)
#define CUBEMMI_BYTE_SIGNED(X) \
    CUBEMMI_BYTE_PAIR(X, i8) \
    X(i8, wgmma, specialized, 128, 128, 128,  1,  1,  6, pingpong) \
    X(i8, wgmma, specialized,  64,  64, 128,  1,  1,  6, single) \
    X(i8, wgmma, specialized,  64,  16, 128,  1,  1, 10, swapped) \
    X(i8, mma,   multistage,   64,  64, 128,  2,  2,  4, single)
/* clang-format on */

/* Each of these is its argument, unless the type is compiled out. */
#if defined(CUBEMM_CUDA_NO_F16)
#define CUBEMMI_IF_F16(...)
#else
#define CUBEMMI_IF_F16(...) __VA_ARGS__
#endif
#if defined(CUBEMM_CUDA_NO_BF16)
#define CUBEMMI_IF_BF16(...)
#else
#define CUBEMMI_IF_BF16(...) __VA_ARGS__
#endif
#if defined(CUBEMM_CUDA_NO_F32)
#define CUBEMMI_IF_F32(...)
#else
#define CUBEMMI_IF_F32(...) __VA_ARGS__
#endif
#if defined(CUBEMM_CUDA_NO_F64)
#define CUBEMMI_IF_F64(...)
#else
#define CUBEMMI_IF_F64(...) __VA_ARGS__
#endif
#if defined(CUBEMM_CUDA_NO_I8)
#define CUBEMMI_IF_I8(...)
#else
#define CUBEMMI_IF_I8(...) __VA_ARGS__
#endif

#define CUBEMMI_GROUP_0(X) CUBEMMI_IF_BF16(CUBEMMI_HALF_LARGE(X, bf16))
#define CUBEMMI_GROUP_1(X) CUBEMMI_IF_BF16(CUBEMMI_HALF_MEDIUM(X, bf16))
#define CUBEMMI_GROUP_2(X) CUBEMMI_IF_BF16(CUBEMMI_HALF_SMALL(X, bf16))
#define CUBEMMI_GROUP_3(X) CUBEMMI_IF_BF16(CUBEMMI_HALF_PORTABLE(X, bf16))
#define CUBEMMI_GROUP_4(X) CUBEMMI_IF_F16(CUBEMMI_HALF_LARGE(X, f16))
#define CUBEMMI_GROUP_5(X) CUBEMMI_IF_F16(CUBEMMI_HALF_MEDIUM(X, f16))
#define CUBEMMI_GROUP_6(X) CUBEMMI_IF_F16(CUBEMMI_HALF_PORTABLE(X, f16))
#define CUBEMMI_GROUP_7(X) CUBEMMI_IF_F16(CUBEMMI_HALF_SMALL(X, f16))
#define CUBEMMI_GROUP_8(X) CUBEMMI_IF_F32(CUBEMMI_F32_FULL(X))
#define CUBEMMI_GROUP_9(X) CUBEMMI_IF_F32(CUBEMMI_F32_TF32(X))
#define CUBEMMI_GROUP_10(X) CUBEMMI_IF_F64(CUBEMMI_F64_ALL(X))
#define CUBEMMI_GROUP_11(X) CUBEMMI_IF_I8(CUBEMMI_BYTE_SIGNED(X))
#define CUBEMMI_GROUP_12(X) \
    CUBEMMI_IF_I8(CUBEMMI_BYTE_PAIR(X, u8) CUBEMMI_BYTE_PAIR(X, i8u8) CUBEMMI_BYTE_PAIR(X, u8i8))

/* clang-format off */
#define CUBEMMI_CUDA_ROWS(X) \
    CUBEMMI_GROUP_0(X) CUBEMMI_GROUP_1(X) CUBEMMI_GROUP_2(X) CUBEMMI_GROUP_3(X) CUBEMMI_GROUP_4(X) \
    CUBEMMI_GROUP_5(X) CUBEMMI_GROUP_6(X) CUBEMMI_GROUP_7(X) CUBEMMI_GROUP_8(X) CUBEMMI_GROUP_9(X) \
    CUBEMMI_GROUP_10(X) CUBEMMI_GROUP_11(X) CUBEMMI_GROUP_12(X)
/* clang-format on */
#endif

#if defined(CUBEMM_CUDA_IMPLEMENTATION) && !defined(CUBEMMI_CUDA_IMPLEMENTATION_INCLUDED)
#define CUBEMMI_CUDA_IMPLEMENTATION_INCLUDED

/* ======== src/cuda/unit.h ======== */

/* The vendor layer, part one: what any kernel needs. Only this folder may name CUDA or PTX. */

#include <cuda_runtime.h>

#define CUBEMMI_DEVICE static __device__ __forceinline__ CUBEMMI_MAYBE_UNUSED
#define CUBEMMI_KERNEL(units, residency) __global__ void __launch_bounds__(units, residency)
#define CUBEMMI_PARAMETER const __grid_constant__ /* its address can be taken without a copy */
#define CUBEMMI_CONSTANT constexpr
#define CUBEMMI_STATIC_ASSERT(condition, message) static_assert(condition, message)
#define CUBEMMI_UNROLL _Pragma("unroll")
#define CUBEMMI_ROLLED _Pragma("unroll 1")

/* The target of this pass of the compiler. 91 stands for sm_90a, and 0 for the host. */
#if defined(__CUDA_ARCH_FEAT_SM90_ALL)
#define CUBEMMI_TARGET 91
#elif defined(__CUDA_ARCH__)
#define CUBEMMI_TARGET (__CUDA_ARCH__ / 10)
#else
#define CUBEMMI_TARGET 0
#endif

/* An instruction that older targets lack. Their kernels never reach it, but even dead PTX must assemble. */
#if CUBEMMI_TARGET >= 75 || CUBEMMI_TARGET == 0
#define CUBEMMI_SM75(...) asm volatile(__VA_ARGS__)
#else
#define CUBEMMI_SM75(...) __trap()
#endif
#if CUBEMMI_TARGET >= 80 || CUBEMMI_TARGET == 0
#define CUBEMMI_SM80(...) asm volatile(__VA_ARGS__)
#else
#define CUBEMMI_SM80(...) __trap()
#endif
#if CUBEMMI_TARGET >= 90 || CUBEMMI_TARGET == 0
#define CUBEMMI_SM90(...) asm volatile(__VA_ARGS__)
#else
#define CUBEMMI_SM90(...) __trap()
#endif
#if CUBEMMI_TARGET == 91 || CUBEMMI_TARGET == 0
#define CUBEMMI_SM90A(...) asm volatile(__VA_ARGS__)
#else
#define CUBEMMI_SM90A(...) __trap()
#endif

typedef uint32_t cubemmi_shared; /* an address in shared memory */

typedef struct cubemmi_vector {
    uint32_t words[CUBEMMI_VECTOR_BYTES / 4];
} cubemmi_vector;

/* The remainder tells the compiler that it is not negative. */
CUBEMMI_DEVICE int cubemmi_unit(void) {
    return (int)(threadIdx.x % 1024);
}
CUBEMMI_DEVICE int cubemmi_lane(void) {
    return (int)(threadIdx.x % 32);
}
/* The shuffle tells the compiler that the result is the same across the plane. */
CUBEMMI_DEVICE int cubemmi_plane(void) {
    return __shfl_sync(~0U, (int)(threadIdx.x / 32), 0);
}

/* Without clusters. A grid that is too long for one axis is folded, and may then have a few cubes to spare. */
CUBEMMI_DEVICE int64_t cubemmi_cube(void) {
    return (int64_t)((uint64_t)blockIdx.z * gridDim.x + blockIdx.x);
}

CUBEMMI_DEVICE cubemmi_cubes cubemmi_place_in_grid(void) {
    const cubemmi_cubes place = {blockIdx.x, blockIdx.y, blockIdx.z};
    return place;
}

/* A grid that is not folded is a line of clusters, which are lines of cubes. */
CUBEMMI_DEVICE int cubemmi_cluster(void) {
    return (int)blockIdx.x;
}
CUBEMMI_DEVICE int cubemmi_cluster_count(void) {
    return (int)gridDim.x;
}
CUBEMMI_DEVICE int cubemmi_rank_in_cluster(void) {
    return (int)blockIdx.y;
}

CUBEMMI_DEVICE void cubemmi_sync_plane(void) {
    __syncwarp();
}
CUBEMMI_DEVICE void cubemmi_sync_cube(void) {
    __syncthreads();
}

/* Among the cube's first `units` units. */
CUBEMMI_DEVICE void cubemmi_sync_units(int units) {
    asm volatile("bar.sync 1, %0;" ::"r"(units) : "memory");
}

CUBEMMI_DEVICE uint32_t cubemmi_exchange(uint32_t word, int lane_mask) {
    return __shfl_xor_sync(~0U, word, lane_mask);
}

CUBEMMI_DEVICE uint32_t cubemmi_word_of_lane(uint32_t word, int lane) {
    return __shfl_sync(~0U, word, lane);
}

/* A kernel may start before the one ahead of it in the stream has ended, and must not touch global memory before this.
 */
CUBEMMI_DEVICE void cubemmi_await_earlier_kernels(void) {
    if (CUBEMMI_TARGET >= 90) CUBEMMI_SM90("griddepcontrol.wait;" ::: "memory");
}

/* Once some unit of every cube has called this the next kernel may start, so its launch costs the stream no time. */
CUBEMMI_DEVICE void cubemmi_admit_next_kernel(void) {
    if (CUBEMMI_TARGET >= 90) CUBEMMI_SM90("griddepcontrol.launch_dependents;" ::: "memory");
}

/* Harmless even before that wait: every write goes through the cache that this fills. */
CUBEMMI_DEVICE void cubemmi_prefetch(const char *address) {
    asm volatile("prefetch.global.L2 [%0];" ::"l"(address));
}

/* Into the multiprocessor's own cache, so only after that wait. */
CUBEMMI_DEVICE void cubemmi_prefetch_near(const char *address) {
    asm volatile("prefetch.global.L1 [%0];" ::"l"(address));
}

CUBEMMI_DEVICE cubemmi_shared cubemmi_shared_memory(void) {
    extern __shared__ __align__(1024) char cubemmi_dynamic_shared[];
    return (cubemmi_shared)__cvta_generic_to_shared(cubemmi_dynamic_shared);
}

/* Loads and stores move 1, 2, 4, 8 or 16 bytes. Less than a word is the word's low bits, and a load clears the rest. */
CUBEMMI_DEVICE void cubemmi_load_shared(uint32_t *words, cubemmi_shared from, int bytes) {
    if (bytes == 1) asm volatile("ld.shared.u8 %0, [%1];" : "=r"(words[0]) : "r"(from) : "memory");
    if (bytes == 2) asm volatile("ld.shared.u16 %0, [%1];" : "=r"(words[0]) : "r"(from) : "memory");
    if (bytes == 4) asm volatile("ld.shared.b32 %0, [%1];" : "=r"(words[0]) : "r"(from) : "memory");
    if (bytes == 8)
        asm volatile("ld.shared.v2.b32 {%0, %1}, [%2];" : "=r"(words[0]), "=r"(words[1]) : "r"(from) : "memory");
    if (bytes == 16)
        asm volatile("ld.shared.v4.b32 {%0, %1, %2, %3}, [%4];"
                     : "=r"(words[0]), "=r"(words[1]), "=r"(words[2]), "=r"(words[3])
                     : "r"(from)
                     : "memory");
}

CUBEMMI_DEVICE void cubemmi_store_shared(cubemmi_shared to, const uint32_t *words, int bytes) {
    if (bytes == 1) asm volatile("st.shared.u8 [%0], %1;" ::"r"(to), "r"(words[0]) : "memory");
    if (bytes == 2) asm volatile("st.shared.u16 [%0], %1;" ::"r"(to), "r"(words[0]) : "memory");
    if (bytes == 4) asm volatile("st.shared.b32 [%0], %1;" ::"r"(to), "r"(words[0]) : "memory");
    if (bytes == 8) asm volatile("st.shared.v2.b32 [%0], {%1, %2};" ::"r"(to), "r"(words[0]), "r"(words[1]) : "memory");
    if (bytes == 16)
        asm volatile("st.shared.v4.b32 [%0], {%1, %2, %3, %4};" ::"r"(to), "r"(words[0]), "r"(words[1]), "r"(words[2]),
                     "r"(words[3])
                     : "memory");
}

/* Loads 1 to 16 bytes, or gives zeros if not `valid`. It never branches, so many loads can be in flight at once. */
CUBEMMI_DEVICE cubemmi_vector cubemmi_load_global(const char *from, int bytes, bool valid) {
    cubemmi_vector v = CUBEMM_ZERO;
#define CUBEMMI_LOAD_IF(load, ...) \
    asm volatile("{ .reg .pred p; " load "; }" : __VA_ARGS__ : "l"(from), "r"((int)valid) : "memory")
    if (bytes == 1) CUBEMMI_LOAD_IF("setp.ne.b32 p, %2, 0; @p ld.global.u8 %0, [%1]", "+r"(v.words[0]));
    if (bytes == 2) CUBEMMI_LOAD_IF("setp.ne.b32 p, %2, 0; @p ld.global.u16 %0, [%1]", "+r"(v.words[0]));
    if (bytes == 4) CUBEMMI_LOAD_IF("setp.ne.b32 p, %2, 0; @p ld.global.b32 %0, [%1]", "+r"(v.words[0]));
    if (bytes == 8)
        CUBEMMI_LOAD_IF("setp.ne.b32 p, %3, 0; @p ld.global.v2.b32 {%0, %1}, [%2]", "+r"(v.words[0]), "+r"(v.words[1]));
    if (bytes == 16)
        CUBEMMI_LOAD_IF("setp.ne.b32 p, %5, 0; @p ld.global.v4.b32 {%0, %1, %2, %3}, [%4]", "+r"(v.words[0]),
                        "+r"(v.words[1]), "+r"(v.words[2]), "+r"(v.words[3]));
#undef CUBEMMI_LOAD_IF
    return v;
}

CUBEMMI_DEVICE void cubemmi_store_global(char *to, cubemmi_vector v, int bytes) {
    if (bytes == 2) asm volatile("st.global.u16 [%0], %1;" ::"l"(to), "h"((uint16_t)v.words[0]) : "memory");
    if (bytes == 4) asm volatile("st.global.b32 [%0], %1;" ::"l"(to), "r"(v.words[0]) : "memory");
    if (bytes == 8)
        asm volatile("st.global.v2.b32 [%0], {%1, %2};" ::"l"(to), "r"(v.words[0]), "r"(v.words[1]) : "memory");
    if (bytes == 16)
        asm volatile("st.global.v4.b32 [%0], {%1, %2, %3, %4};" ::"l"(to), "r"(v.words[0]), "r"(v.words[1]),
                     "r"(v.words[2]), "r"(v.words[3])
                     : "memory");
}

/* Starts a copy of `bytes` (4, 8 or 16), of which only the first `valid` are read and the rest are zeros.
 * Before sm_80 the copy happens at once. */
CUBEMMI_DEVICE void cubemmi_copy_async(cubemmi_shared to, const char *from, int bytes, int valid) {
    if (CUBEMMI_TARGET < 80) {
        cubemmi_store_shared(to, cubemmi_load_global(from, bytes, valid == bytes).words, bytes);
        CUBEMMI_ROLLED
        for (int i = 0; bytes == 16 && i < valid % 16; i++)
            cubemmi_store_shared(to + (uint32_t)i, cubemmi_load_global(from + i, 1, true).words, 1);
    } else if (bytes == 16) {
        CUBEMMI_SM80("cp.async.cg.shared.global.L2::128B [%0], [%1], 16, %2;" ::"r"(to), "l"(from), "r"(valid)
                     : "memory");
    } else if (bytes == 8) {
        CUBEMMI_SM80(
            "{ .reg .pred p; setp.eq.b32 p, %2, 0; cp.async.ca.shared.global.L2::128B [%0], [%1], 8, p; }" ::"r"(to),
            "l"(from), "r"(valid)
            : "memory");
    } else {
        CUBEMMI_SM80(
            "{ .reg .pred p; setp.eq.b32 p, %2, 0; cp.async.ca.shared.global.L2::128B [%0], [%1], 4, p; }" ::"r"(to),
            "l"(from), "r"(valid)
            : "memory");
    }
}

CUBEMMI_DEVICE void cubemmi_commit_copies(void) {
    if (CUBEMMI_TARGET >= 80) CUBEMMI_SM80("cp.async.commit_group;" ::: "memory");
}

/* Until at most `pending` of this unit's committed groups are in flight. */
CUBEMMI_DEVICE void cubemmi_await_copies(int pending) {
    if (CUBEMMI_TARGET < 80) return;
    if (pending == 0) CUBEMMI_SM80("cp.async.wait_group 0;" ::: "memory");
    if (pending == 1) CUBEMMI_SM80("cp.async.wait_group 1;" ::: "memory");
    if (pending == 2) CUBEMMI_SM80("cp.async.wait_group 2;" ::: "memory");
    if (pending >= 3) CUBEMMI_SM80("cp.async.wait_group 3;" ::: "memory");
}

CUBEMMI_DEVICE float cubemmi_f32_of_word(uint32_t word) {
    return __uint_as_float(word);
}
CUBEMMI_DEVICE uint32_t cubemmi_word_of_f32(float value) {
    return __float_as_uint(value);
}
CUBEMMI_DEVICE double cubemmi_f64_of_words(const uint32_t *words) {
    return __hiloint2double((int)words[1], (int)words[0]);
}
CUBEMMI_DEVICE uint32_t cubemmi_word_of_f64(double value, int index) {
    return (uint32_t)(index ? __double2hiint(value) : __double2loint(value));
}

/* Each rounds once, whatever the compiler may fuse elsewhere. */
CUBEMMI_DEVICE float cubemmi_mul_f32(float a, float b) {
    return __fmul_rn(a, b);
}
CUBEMMI_DEVICE double cubemmi_mul_f64(double a, double b) {
    return __dmul_rn(a, b);
}
CUBEMMI_DEVICE float cubemmi_fma_f32(float a, float b, float c) {
    return __fmaf_rn(a, b, c);
}
CUBEMMI_DEVICE double cubemmi_fma_f64(double a, double b, double c) {
    return __fma_rn(a, b, c);
}
CUBEMMI_DEVICE uint64_t cubemmi_mul_high(uint64_t a, uint64_t b) {
    return __umul64hi(a, b);
}

/* The low (0) or high (1) half of a word. */
CUBEMMI_DEVICE float cubemmi_widen_half(uint32_t word, int index, cubemm_type type) {
    float value;
    if (type == CUBEMM_BF16) return __uint_as_float(index ? word & 0xFFFF0000U : word << 16);
    asm("cvt.f32.f16 %0, %1;" : "=f"(value) : "h"((uint16_t)(word >> (16 * index))));
    return value;
}

CUBEMMI_DEVICE uint32_t cubemmi_narrow_half(float value, cubemm_type type) {
    const uint32_t bits = __float_as_uint(value);
    uint16_t half;
    if (type == CUBEMM_BF16)
        return (bits & 0x7FFFFFFF) > 0x7F800000 ? 0x7FFF : (bits + 0x7FFF + ((bits >> 16) & 1)) >> 16;
    asm("cvt.rn.f16.f32 %0, %1;" : "=h"(half) : "f"(value));
    return half;
}

CUBEMMI_DEVICE uint32_t cubemmi_narrow_pair(float low, float high, cubemm_type type) {
    uint32_t word = 0;
    if (CUBEMMI_TARGET < 80) return cubemmi_narrow_half(low, type) | cubemmi_narrow_half(high, type) << 16;
    if (type == CUBEMM_BF16)
        CUBEMMI_SM80("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(word) : "f"(high), "f"(low));
    else
        CUBEMMI_SM80("cvt.rn.f16x2.f32 %0, %1, %2;" : "=r"(word) : "f"(high), "f"(low));
    return word;
}

/* ======== src/cuda/mma.h ======== */

/* The vendor layer: a plane's tensor-core instructions. Each multiplies 16 rows by 8 columns over 32 bytes of K. */

/* Lane 8j + i names row i of matrix j, and word j of every lane gets its share of that 8x8 matrix of 16-bit values. */
CUBEMMI_DEVICE void cubemmi_load_matrices(uint32_t *words, cubemmi_shared row, bool transpose) {
#define CUBEMMI_LDMATRIX(form)                                                              \
    CUBEMMI_SM75("ldmatrix.sync.aligned.m8n8.x4" form ".shared.b16 {%0, %1, %2, %3}, [%4];" \
                 : "=r"(words[0]), "=r"(words[1]), "=r"(words[2]), "=r"(words[3])           \
                 : "r"(row)                                                                 \
                 : "memory")
    if (transpose)
        CUBEMMI_LDMATRIX(".trans");
    else
        CUBEMMI_LDMATRIX("");
#undef CUBEMMI_LDMATRIX
}

CUBEMMI_DEVICE void cubemmi_store_matrices(cubemmi_shared row, const uint32_t *words) {
    CUBEMMI_SM90("stmatrix.sync.aligned.m8n8.x4.shared.b16 [%0], {%1, %2, %3, %4};" ::"r"(row), "r"(words[0]),
                 "r"(words[1]), "r"(words[2]), "r"(words[3])
                 : "memory");
}

/* The instructions would truncate. */
CUBEMMI_DEVICE uint32_t cubemmi_round_to_tf32(uint32_t word) {
    if (CUBEMMI_TARGET >= 90)
        CUBEMMI_SM90("cvt.rn.tf32.f32 %0, %1;" : "=r"(word) : "f"(__uint_as_float(word)));
    else
        CUBEMMI_SM80("cvt.rna.tf32.f32 %0, %1;" : "=r"(word) : "f"(__uint_as_float(word)));
    return word;
}

#define CUBEMMI_MMA(form, constraint)                                                                        \
    CUBEMMI_SM80("mma.sync.aligned." form " {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};" \
                 : constraint(sums[0]), constraint(sums[1]), constraint(sums[2]), constraint(sums[3])        \
                 : "r"(lhs[0]), "r"(lhs[1]), "r"(lhs[2]), "r"(lhs[3]), "r"(rhs[0]), "r"(rhs[1]))

CUBEMMI_DEVICE void cubemmi_mma_f32(float *sums, const uint32_t *lhs, const uint32_t *rhs, cubemm_type type) {
    if (type == CUBEMM_F32) CUBEMMI_MMA("m16n8k8.row.col.f32.tf32.tf32.f32", "+f");
    if (type == CUBEMM_BF16) CUBEMMI_MMA("m16n8k16.row.col.f32.bf16.bf16.f32", "+f");
    if (type == CUBEMM_F16 && CUBEMMI_TARGET >= 80) CUBEMMI_MMA("m16n8k16.row.col.f32.f16.f16.f32", "+f");
    if (type == CUBEMM_F16 && CUBEMMI_TARGET < 80) {
        CUBEMMI_UNROLL
        for (int half = 0; half < 2; half++)
            CUBEMMI_SM75(
                "mma.sync.aligned.m16n8k8.row.col.f32.f16.f16.f32 {%0, %1, %2, %3}, {%4, %5}, {%6}, {%0, %1, %2, %3};"
                : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])
                : "r"(lhs[2 * half]), "r"(lhs[2 * half + 1]), "r"(rhs[half]));
    }
}

CUBEMMI_DEVICE void cubemmi_mma_i32(uint32_t *sums, const uint32_t *lhs, const uint32_t *rhs, cubemm_type lhs_type,
                                    cubemm_type rhs_type) {
    if (lhs_type == CUBEMM_I8 && rhs_type == CUBEMM_I8) CUBEMMI_MMA("m16n8k32.row.col.s32.s8.s8.s32", "+r");
    if (lhs_type == CUBEMM_I8 && rhs_type == CUBEMM_U8) CUBEMMI_MMA("m16n8k32.row.col.s32.s8.u8.s32", "+r");
    if (lhs_type == CUBEMM_U8 && rhs_type == CUBEMM_I8) CUBEMMI_MMA("m16n8k32.row.col.s32.u8.s8.s32", "+r");
    if (lhs_type == CUBEMM_U8 && rhs_type == CUBEMM_U8) CUBEMMI_MMA("m16n8k32.row.col.s32.u8.u8.s32", "+r");
}

#undef CUBEMMI_MMA

CUBEMMI_DEVICE void cubemmi_mma_f64(double *sums, const uint32_t *lhs, const uint32_t *rhs) {
    if (CUBEMMI_TARGET >= 90) {
        CUBEMMI_SM90(
            "mma.sync.aligned.m16n8k4.row.col.f64.f64.f64.f64 {%0, %1, %2, %3}, {%4, %5}, {%6}, {%0, %1, %2, %3};"
            : "+d"(sums[0]), "+d"(sums[1]), "+d"(sums[2]), "+d"(sums[3])
            : "d"(cubemmi_f64_of_words(lhs)), "d"(cubemmi_f64_of_words(lhs + 2)), "d"(cubemmi_f64_of_words(rhs)));
    } else {
        CUBEMMI_UNROLL
        for (int half = 0; half < 4; half += 2)
            CUBEMMI_SM80("mma.sync.aligned.m8n8k4.row.col.f64.f64.f64.f64 {%0, %1}, {%2}, {%3}, {%0, %1};"
                         : "+d"(sums[half]), "+d"(sums[half + 1])
                         : "d"(cubemmi_f64_of_words(lhs + half)), "d"(cubemmi_f64_of_words(rhs)));
    }
}

/* ======== src/cuda/wgmma.h ======== */

/* The vendor layer: a warpgroup's tensor-core instructions. Each multiplies 64 rows by n columns over 32 bytes of K,
 * reads both inputs from shared memory, and runs on while the warpgroup goes ahead. */

typedef struct cubemmi_wgmma_operands {
    float *f32;
    uint32_t *i32; /* the sums: whichever suits the inputs */
    uint64_t lhs, rhs;
    bool accumulates, lhs_k_major, rhs_k_major; /* constants */
} cubemmi_wgmma_operands;

/* Starts the four instructions that cover a stage's 128 bytes of K; only the first may overwrite the sums. The width
 * and the types are spelled into them, so each kernel defines one of these and hands it down. */
typedef void (*cubemmi_wgmma)(cubemmi_wgmma_operands operands);

/* Describes a stage of 128-byte swizzled panels. */
CUBEMMI_DEVICE uint64_t cubemmi_wgmma_descriptor(cubemmi_shared start, int panel_stride) {
    const uint64_t swizzle_128 = (uint64_t)1 << 62, eight_rows = (uint64_t)(8 * CUBEMMI_SWIZZLE_BYTES / 16) << 32;
    return swizzle_128 | eight_rows | ((uint32_t)panel_stride / 16 << 16 | (start & 0x3FFFF) / 16);
}

CUBEMMI_DEVICE uint64_t cubemmi_advance_descriptor(uint64_t descriptor, int bytes) {
    return (descriptor & ~(uint64_t)UINT32_MAX) | ((uint32_t)descriptor + (uint32_t)bytes / 16);
}

CUBEMMI_DEVICE void cubemmi_begin_wgmmas(void) {
    CUBEMMI_SM90A("wgmma.fence.sync.aligned;" ::: "memory");
}
CUBEMMI_DEVICE void cubemmi_commit_wgmmas(void) {
    CUBEMMI_SM90A("wgmma.commit_group.sync.aligned;" ::: "memory");
}
CUBEMMI_DEVICE void cubemmi_await_earlier_wgmmas(void) {
    CUBEMMI_SM90A("wgmma.wait_group.sync.aligned 1;" ::: "memory");
}
CUBEMMI_DEVICE void cubemmi_await_all_wgmmas(void) {
    CUBEMMI_SM90A("wgmma.wait_group.sync.aligned 0;" ::: "memory");
}

/* The compiler does not know that the wait is what defines the sums. This keeps it from reading them sooner. */
CUBEMMI_DEVICE void cubemmi_pin_f32(float *sum) {
    asm volatile("" : "+f"(*sum)::"memory");
}
CUBEMMI_DEVICE void cubemmi_pin_i32(uint32_t *sum) {
    asm volatile("" : "+r"(*sum)::"memory");
}

/* Three warpgroups start with 168 registers a unit. One gives up what the other two take. */
CUBEMMI_DEVICE void cubemmi_lend_registers(void) {
    CUBEMMI_SM90A("setmaxnreg.dec.sync.aligned.u32 40;");
}
CUBEMMI_DEVICE void cubemmi_borrow_registers(void) {
    CUBEMMI_SM90A("setmaxnreg.inc.sync.aligned.u32 232;");
}

/* For each width n: the n / 2 sums as text, the same as operands, and the numbers of the operands after them. */
/* clang-format off */
#define CUBEMMI_SUMS_8 "%0, %1, %2, %3"
#define CUBEMMI_SUMS_16 CUBEMMI_SUMS_8 ", %4, %5, %6, %7"
#define CUBEMMI_SUMS_32 CUBEMMI_SUMS_16 ", %8, %9, %10, %11, %12, %13, %14, %15"
#define CUBEMMI_SUMS_64 CUBEMMI_SUMS_32 ", %16, %17, %18, %19, %20, %21, %22, %23" \
    ", %24, %25, %26, %27, %28, %29, %30, %31"
#define CUBEMMI_SUMS_96 CUBEMMI_SUMS_64 ", %32, %33, %34, %35, %36, %37, %38, %39" \
    ", %40, %41, %42, %43, %44, %45, %46, %47"
#define CUBEMMI_SUMS_128 CUBEMMI_SUMS_96 ", %48, %49, %50, %51, %52, %53, %54, %55" \
    ", %56, %57, %58, %59, %60, %61, %62, %63"
#define CUBEMMI_SUMS_160 CUBEMMI_SUMS_128 ", %64, %65, %66, %67, %68, %69, %70, %71" \
    ", %72, %73, %74, %75, %76, %77, %78, %79"
#define CUBEMMI_SUMS_192 CUBEMMI_SUMS_160 ", %80, %81, %82, %83, %84, %85, %86, %87" \
    ", %88, %89, %90, %91, %92, %93, %94, %95"
#define CUBEMMI_SUMS_224 CUBEMMI_SUMS_192 ", %96, %97, %98, %99, %100, %101, %102, %103" \
    ", %104, %105, %106, %107, %108, %109, %110, %111"
#define CUBEMMI_SUMS_256 CUBEMMI_SUMS_224 ", %112, %113, %114, %115, %116, %117, %118, %119" \
    ", %120, %121, %122, %123, %124, %125, %126, %127"

#define CUBEMMI_FOUR(c, s, i) c((s)[i]), c((s)[(i) + 1]), c((s)[(i) + 2]), c((s)[(i) + 3])
#define CUBEMMI_SIXTEEN(c, s, i) \
    CUBEMMI_FOUR(c, s, i), CUBEMMI_FOUR(c, s, (i) + 4), CUBEMMI_FOUR(c, s, (i) + 8), CUBEMMI_FOUR(c, s, (i) + 12)
#define CUBEMMI_BIND_8(c, s) CUBEMMI_FOUR(c, s, 0)
#define CUBEMMI_BIND_16(c, s) CUBEMMI_BIND_8(c, s), CUBEMMI_FOUR(c, s, 4)
#define CUBEMMI_BIND_32(c, s) CUBEMMI_BIND_16(c, s), CUBEMMI_FOUR(c, s, 8), CUBEMMI_FOUR(c, s, 12)
#define CUBEMMI_BIND_64(c, s) CUBEMMI_BIND_32(c, s), CUBEMMI_SIXTEEN(c, s, 16)
#define CUBEMMI_BIND_96(c, s) CUBEMMI_BIND_64(c, s), CUBEMMI_SIXTEEN(c, s, 32)
#define CUBEMMI_BIND_128(c, s) CUBEMMI_BIND_96(c, s), CUBEMMI_SIXTEEN(c, s, 48)
#define CUBEMMI_BIND_160(c, s) CUBEMMI_BIND_128(c, s), CUBEMMI_SIXTEEN(c, s, 64)
#define CUBEMMI_BIND_192(c, s) CUBEMMI_BIND_160(c, s), CUBEMMI_SIXTEEN(c, s, 80)
#define CUBEMMI_BIND_224(c, s) CUBEMMI_BIND_192(c, s), CUBEMMI_SIXTEEN(c, s, 96)
#define CUBEMMI_BIND_256(c, s) CUBEMMI_BIND_224(c, s), CUBEMMI_SIXTEEN(c, s, 112)

#define CUBEMMI_TAKE_INPUTS(lhs, rhs) "mov.b64 a, %" #lhs "; mov.b64 b, %" #rhs ";\n"
#define CUBEMMI_INPUTS_AFTER_8 CUBEMMI_TAKE_INPUTS(4, 5)
#define CUBEMMI_INPUTS_AFTER_16 CUBEMMI_TAKE_INPUTS(8, 9)
#define CUBEMMI_INPUTS_AFTER_32 CUBEMMI_TAKE_INPUTS(16, 17)
#define CUBEMMI_INPUTS_AFTER_64 CUBEMMI_TAKE_INPUTS(32, 33)
#define CUBEMMI_INPUTS_AFTER_96 CUBEMMI_TAKE_INPUTS(48, 49)
#define CUBEMMI_INPUTS_AFTER_128 CUBEMMI_TAKE_INPUTS(64, 65)
#define CUBEMMI_INPUTS_AFTER_160 CUBEMMI_TAKE_INPUTS(80, 81)
#define CUBEMMI_INPUTS_AFTER_192 CUBEMMI_TAKE_INPUTS(96, 97)
#define CUBEMMI_INPUTS_AFTER_224 CUBEMMI_TAKE_INPUTS(112, 113)
#define CUBEMMI_INPUTS_AFTER_256 CUBEMMI_TAKE_INPUTS(128, 129)

/* One statement holds all four, as the compiler's time goes with the operands. A descriptor moves along K by 32 bytes
 * if its stage is K-major, and else by 16 rows. */
#define CUBEMMI_WGMMA_ONE(n, types, keep, flags) \
    "wgmma.mma_async.sync.aligned.m64n" #n types " {" CUBEMMI_SUMS_##n "}, a, b, " keep flags ";\n"
#define CUBEMMI_WGMMA_MOVE(descriptor, step) \
    "mov.b64 {low, high}, " descriptor "; add.u32 low, low, " #step "; mov.b64 " descriptor ", {low, high};\n"
#define CUBEMMI_WGMMA_NEXT(n, types, flags, lhs_step, rhs_step) \
    CUBEMMI_WGMMA_MOVE("a", lhs_step) CUBEMMI_WGMMA_MOVE("b", rhs_step) CUBEMMI_WGMMA_ONE(n, types, "1", flags)
#define CUBEMMI_WGMMA_ASM(o, n, types, keep, constraint, sums, flags, ...) \
    CUBEMMI_SM90A("{ .reg .b64 a, b; .reg .b32 low, high; " CUBEMMI_INPUTS_AFTER_##n \
                  CUBEMMI_WGMMA_ONE(n, types, keep, flags) CUBEMMI_WGMMA_NEXT(n, types, flags, __VA_ARGS__) \
                  CUBEMMI_WGMMA_NEXT(n, types, flags, __VA_ARGS__) CUBEMMI_WGMMA_NEXT(n, types, flags, __VA_ARGS__) "}" \
                  : CUBEMMI_BIND_##n(constraint, (o).sums) : "l"((o).lhs), "l"((o).rhs))
#define CUBEMMI_WGMMA(o, n, types, kind, sums, ...) \
    do { \
        if ((o).accumulates) CUBEMMI_WGMMA_ASM(o, n, types, "1", "+" kind, sums, __VA_ARGS__); \
        else                 CUBEMMI_WGMMA_ASM(o, n, types, "0", "=" kind, sums, __VA_ARGS__); \
    } while (0)
#define CUBEMMI_WGMMA_HALF(o, n, types) \
    if ((o).lhs_k_major && (o).rhs_k_major) CUBEMMI_WGMMA(o, n, types, "f", f32, ", 1, 1, 0, 0", 2, 2); \
    else if ((o).lhs_k_major)               CUBEMMI_WGMMA(o, n, types, "f", f32, ", 1, 1, 0, 1", 2, 128); \
    else if ((o).rhs_k_major)               CUBEMMI_WGMMA(o, n, types, "f", f32, ", 1, 1, 1, 0", 128, 2); \
    else                                    CUBEMMI_WGMMA(o, n, types, "f", f32, ", 1, 1, 1, 1", 128, 128)

/* The instruction, by the kernel table's name for its inputs. */
#define CUBEMMI_WGMMA_f16(o, n)  CUBEMMI_WGMMA_HALF(o, n, "k16.f32.f16.f16")
#define CUBEMMI_WGMMA_bf16(o, n) CUBEMMI_WGMMA_HALF(o, n, "k16.f32.bf16.bf16")
#define CUBEMMI_WGMMA_tf32(o, n) CUBEMMI_WGMMA(o, n, "k8.f32.tf32.tf32", "f", f32, ", 1, 1", 2, 2)
#define CUBEMMI_WGMMA_i8(o, n)   CUBEMMI_WGMMA(o, n, "k32.s32.s8.s8", "r", i32, "", 2, 2)
#define CUBEMMI_WGMMA_u8(o, n)   CUBEMMI_WGMMA(o, n, "k32.s32.u8.u8", "r", i32, "", 2, 2)
#define CUBEMMI_WGMMA_i8u8(o, n) CUBEMMI_WGMMA(o, n, "k32.s32.s8.u8", "r", i32, "", 2, 2)
#define CUBEMMI_WGMMA_u8i8(o, n) CUBEMMI_WGMMA(o, n, "k32.s32.u8.s8", "r", i32, "", 2, 2)
/* clang-format on */

/* ======== src/cuda/barrier.h ======== */

/* The vendor layer: barriers in shared memory, which count arrivals and, on Hopper, bytes. */

enum { CUBEMMI_BARRIER_SIZE = 8 };

CUBEMMI_DEVICE void cubemmi_init_barrier(cubemmi_shared barrier, int arrivals) {
    CUBEMMI_SM80("mbarrier.init.shared.b64 [%0], %1;" ::"r"(barrier), "r"(arrivals) : "memory");
}

CUBEMMI_DEVICE void cubemmi_publish_barriers(void) {
    if (CUBEMMI_TARGET >= 90) CUBEMMI_SM90("fence.mbarrier_init.release.cluster;" ::: "memory");
}

CUBEMMI_DEVICE void cubemmi_arrive(cubemmi_shared barrier) {
    CUBEMMI_SM80("{ .reg .b64 state; mbarrier.arrive.shared.b64 state, [%0]; }" ::"r"(barrier) : "memory");
}

/* Arrives once this unit's earlier asynchronous copies have landed. */
CUBEMMI_DEVICE void cubemmi_arrive_after_copies(cubemmi_shared barrier) {
    CUBEMMI_SM80("cp.async.mbarrier.arrive.noinc.shared.b64 [%0];" ::"r"(barrier) : "memory");
}

/* On a barrier in any cube. It is predicated, not branched on, as it sits between a warpgroup's instructions. */
CUBEMMI_DEVICE void cubemmi_arrive_if(cubemmi_shared barrier, bool arrives) {
    CUBEMMI_SM90(
        "{ .reg .pred p; setp.ne.b32 p, %1, 0; @p mbarrier.arrive.shared::cluster.b64 _, [%0]; }" ::"r"(barrier),
        "r"((int)arrives)
        : "memory");
}

CUBEMMI_DEVICE void cubemmi_arrive_expecting(cubemmi_shared barrier, int bytes) {
    CUBEMMI_SM90("mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;" ::"r"(barrier), "r"(bytes) : "memory");
}

/* Until the phase of this parity has ended. On a new barrier, parity 1 passes at once. */
CUBEMMI_DEVICE void cubemmi_await_phase(cubemmi_shared barrier, int parity) {
#define CUBEMMI_AWAIT(test)                                                                                    \
    "{ .reg .pred p; retry: mbarrier." test ".parity.shared.b64 p, [%0], %1; @!p bra retry; }" ::"r"(barrier), \
        "r"(parity) : "memory"
    if (CUBEMMI_TARGET >= 90)
        CUBEMMI_SM90(CUBEMMI_AWAIT("try_wait"));
    else
        CUBEMMI_SM80(CUBEMMI_AWAIT("test_wait"));
#undef CUBEMMI_AWAIT
}

/* ======== src/cuda/tma.h ======== */

/* The vendor layer: Hopper's copy engine (TMA), and clusters. */

/* True in one lane. Unlike a test of the lane's index, it lets the compiler keep that lane's work in scalar registers.
 */
CUBEMMI_DEVICE bool cubemmi_elect(void) {
    uint32_t elected = 0;
    CUBEMMI_SM90("{ .reg .pred p; elect.sync _|p, 0xffffffff; selp.b32 %0, 1, 0, p; }" : "=r"(elected));
    return elected != 0;
}

/* Among the cluster's units that have not exited. */
CUBEMMI_DEVICE void cubemmi_meet_cluster(void) {
    CUBEMMI_SM90("barrier.cluster.arrive.relaxed; barrier.cluster.wait;" ::: "memory");
}

/* The same, and what each wrote to its own shared memory becomes visible. Older toolkits fence all of memory. */
CUBEMMI_DEVICE void cubemmi_sync_cluster(void) {
#if CUDART_VERSION >= 12080
    CUBEMMI_SM90("fence.release.sync_restrict::shared::cta.cluster;" ::: "memory");
    cubemmi_meet_cluster();
    CUBEMMI_SM90("fence.acquire.sync_restrict::shared::cluster.cluster;" ::: "memory");
#else
    CUBEMMI_SM90("barrier.cluster.arrive; barrier.cluster.wait;" ::: "memory");
#endif
}

CUBEMMI_DEVICE cubemmi_shared cubemmi_in_cube(cubemmi_shared address, int rank) {
    CUBEMMI_SM90("mapa.shared::cluster.u32 %0, %0, %1;" : "+r"(address) : "r"(rank));
    return address;
}

/* Loads 4, 8 or 16 bytes from any cube of the cluster. */
CUBEMMI_DEVICE void cubemmi_load_from_cube(uint32_t *words, cubemmi_shared address, int rank, int bytes) {
    const cubemmi_shared from = cubemmi_in_cube(address, rank);
    if (bytes == 4)
        CUBEMMI_SM90("ld.shared::cluster.b32 %0, [%1];" : "=r"(words[0]) : "r"(from) : "memory");
    else if (bytes == 8)
        CUBEMMI_SM90("ld.shared::cluster.v2.b32 {%0, %1}, [%2];"
                     : "=r"(words[0]), "=r"(words[1])
                     : "r"(from)
                     : "memory");
    else
        CUBEMMI_SM90("ld.shared::cluster.v4.b32 {%0, %1, %2, %3}, [%4];"
                     : "=r"(words[0]), "=r"(words[1]), "=r"(words[2]), "=r"(words[3])
                     : "r"(from)
                     : "memory");
}

/* Describes a tensor to TMA, which moves boxes of it, reads zeros outside it and writes nothing there. */
typedef struct __align__(64) cubemmi_tensor_map {
    uint64_t opaque[16];
}
cubemmi_tensor_map;

/* A box's first element. */
typedef struct cubemmi_box {
    const cubemmi_tensor_map *map;
    int inner, outer, batch[CUBEMMI_TMA_BATCH_RANK];
} cubemmi_box;

#define CUBEMMI_BOX "[%0, {%1, %2, %3, %4, %5}]"
#define CUBEMMI_BOX_OPERANDS \
    "l"(box.map), "r"(box.inner), "r"(box.outer), "r"(box.batch[0]), "r"(box.batch[1]), "r"(box.batch[2])

CUBEMMI_DEVICE void cubemmi_prefetch_map(const cubemmi_tensor_map *map) {
    CUBEMMI_SM90("prefetch.tensormap [%0];" ::"l"(map) : "memory");
}

CUBEMMI_DEVICE void cubemmi_prefetch_box(cubemmi_box box) {
    CUBEMMI_SM90("cp.async.bulk.prefetch.tensor.5d.L2.global " CUBEMMI_BOX ";" ::CUBEMMI_BOX_OPERANDS : "memory");
}

/* The barrier is credited with the bytes as they land. */
CUBEMMI_DEVICE void cubemmi_load_box(cubemmi_shared to, cubemmi_box box, cubemmi_shared barrier) {
    CUBEMMI_SM90("cp.async.bulk.tensor.5d.shared::cluster.global.mbarrier::complete_tx::bytes [%6], " CUBEMMI_BOX
                 ", [%7];" ::CUBEMMI_BOX_OPERANDS,
                 "r"(to), "r"(barrier)
                 : "memory");
}

/* The same, at the same addresses in each cube whose rank's bit is set. */
CUBEMMI_DEVICE void cubemmi_multicast_box(cubemmi_shared to, cubemmi_box box, cubemmi_shared barrier, int cube_bits) {
    CUBEMMI_SM90A("cp.async.bulk.tensor.5d.shared::cluster.global.mbarrier::complete_tx::bytes.multicast::cluster "
                  "[%6], " CUBEMMI_BOX ", [%7], %8;" ::CUBEMMI_BOX_OPERANDS,
                  "r"(to), "r"(barrier), "h"((uint16_t)cube_bits)
                  : "memory");
}

/* Every unit calls this before TMA reads shared memory that it wrote, or overwrites what it read. */
CUBEMMI_DEVICE void cubemmi_yield_to_tma(void) {
    CUBEMMI_SM90("fence.proxy.async.shared::cta;" ::: "memory");
}

CUBEMMI_DEVICE void cubemmi_store_box(cubemmi_box box, cubemmi_shared from) {
    CUBEMMI_SM90("cp.async.bulk.tensor.5d.global.shared::cta.bulk_group " CUBEMMI_BOX
                 ", [%6]; cp.async.bulk.commit_group;" ::CUBEMMI_BOX_OPERANDS,
                 "r"(from)
                 : "memory");
}

#undef CUBEMMI_BOX
#undef CUBEMMI_BOX_OPERANDS

/* Until at most `pending` of this unit's stores are still reading shared memory. */
CUBEMMI_DEVICE void cubemmi_await_stores(int pending) {
    if (pending == 0) CUBEMMI_SM90("cp.async.bulk.wait_group.read 0;" ::: "memory");
    if (pending == 1) CUBEMMI_SM90("cp.async.bulk.wait_group.read 1;" ::: "memory");
    if (pending == 2) CUBEMMI_SM90("cp.async.bulk.wait_group.read 2;" ::: "memory");
    if (pending >= 3) CUBEMMI_SM90("cp.async.bulk.wait_group.read 3;" ::: "memory");
}

/* ======== src/gpu/number.h ======== */

/* Arithmetic in any accumulator type. The type is a constant wherever these are used, so one member survives. */

typedef struct cubemmi_number {
    float f32;
    uint32_t i32; /* unsigned, so that it wraps */
    double f64;
} cubemmi_number;

CUBEMMI_DEVICE cubemmi_number cubemmi_one(void) {
    const cubemmi_number one = {1, 1, 1};
    return one;
}

CUBEMMI_DEVICE cubemmi_number cubemmi_multiply(cubemm_type type, cubemmi_number a, cubemmi_number b) {
    if (type == CUBEMM_F32) a.f32 = cubemmi_mul_f32(a.f32, b.f32);
    if (type == CUBEMM_F64) a.f64 = cubemmi_mul_f64(a.f64, b.f64);
    if (type == CUBEMM_I32) a.i32 *= b.i32;
    return a;
}

CUBEMMI_DEVICE cubemmi_number cubemmi_multiply_add(cubemm_type type, cubemmi_number a, cubemmi_number b,
                                                   cubemmi_number sum) {
    if (type == CUBEMM_F32) sum.f32 = cubemmi_fma_f32(a.f32, b.f32, sum.f32);
    if (type == CUBEMM_F64) sum.f64 = cubemmi_fma_f64(a.f64, b.f64, sum.f64);
    if (type == CUBEMM_I32) sum.i32 += a.i32 * b.i32;
    return sum;
}

CUBEMMI_DEVICE cubemmi_number cubemmi_add(cubemm_type type, cubemmi_number a, cubemmi_number b) {
    if (type == CUBEMM_F32) a.f32 += b.f32;
    if (type == CUBEMM_F64) a.f64 += b.f64;
    if (type == CUBEMM_I32) a.i32 += b.i32;
    return a;
}

/* Element `index` of an array of `type`, widened to its accumulator. */
CUBEMMI_DEVICE cubemmi_number cubemmi_unpack(const uint32_t *words, int index, cubemm_type type) {
    cubemmi_number number = CUBEMM_ZERO;
    if (type == CUBEMM_F32) number.f32 = cubemmi_f32_of_word(words[index]);
    if (type == CUBEMM_F64) number.f64 = cubemmi_f64_of_words(&words[2 * index]);
    if (type == CUBEMM_I32) number.i32 = words[index];
    if (type == CUBEMM_I8) number.i32 = (uint32_t)(int32_t)(int8_t)(words[index / 4] >> (index % 4 * 8));
    if (type == CUBEMM_U8) number.i32 = (uint8_t)(words[index / 4] >> (index % 4 * 8));
    if (cubemmi_is_half(type)) number.f32 = cubemmi_widen_half(words[index / 2], index % 2, type);
    return number;
}

/* The reverse, for an accumulator type. */
CUBEMMI_DEVICE void cubemmi_pack(uint32_t *words, int index, cubemm_type type, cubemmi_number number) {
    if (type == CUBEMM_F32) words[index] = cubemmi_word_of_f32(number.f32);
    if (type == CUBEMM_I32) words[index] = number.i32;
    if (type != CUBEMM_F64) return;
    words[2 * index] = cubemmi_word_of_f64(number.f64, 0);
    words[2 * index + 1] = cubemmi_word_of_f64(number.f64, 1);
}

/* `bytes` of a vector from byte `first`, which is a multiple of them. Any bits above them are left over. */
CUBEMMI_DEVICE cubemmi_vector cubemmi_slice(cubemmi_vector vector, int first, int bytes) {
    cubemmi_vector slice = CUBEMM_ZERO;
    CUBEMMI_UNROLL
    for (int i = 0; i < (bytes + 3) / 4; i++) slice.words[i] = vector.words[first / 4 + i] >> (first % 4 * 8);
    return slice;
}

/* `bytes` of `type` from elements of `source_type` that lie `stride` bytes apart; zeros after the first `valid`. */
CUBEMMI_DEVICE cubemmi_vector cubemmi_gather(const char *from, int64_t stride, int valid, cubemm_type source_type,
                                             cubemm_type type, int bytes) {
    const int size = cubemmi_size_of(type);
    cubemmi_vector vector = CUBEMM_ZERO;
    CUBEMMI_UNROLL
    for (int i = 0; i < bytes / size; i++) {
        const cubemmi_vector element = cubemmi_load_global(from, cubemmi_size_of(source_type), i < valid);
        from += stride;
        if (size >= 4)
            cubemmi_pack(vector.words, i, type, cubemmi_unpack(element.words, 0, source_type));
        else
            vector.words[i * size / 4] |= element.words[0] << (i * size % 4 * 8);
    }
    return vector;
}

/* ======== src/gpu/arguments.h ======== */

/* What the host tells a kernel. Here strides count bytes, and lhs and rhs are already exchanged for a swapped kernel.
 */

/* Divides any number below 2^63 by a multiplication. */
typedef struct cubemmi_divisor {
    int64_t value;
    uint64_t magic;
    int shift;
} cubemmi_divisor;

CUBEMMI_HOST cubemmi_divisor cubemmi_make_divisor(int64_t value) {
    cubemmi_divisor divisor = {value, 0, 0};
    while (((int64_t)1 << divisor.shift) < value) divisor.shift++;
    /* magic = 2^64 * (2^shift - value) / value + 1, by long division in the largest digits that fit. */
    uint64_t rest = ((uint64_t)1 << divisor.shift) - (uint64_t)value;
    const int digit = divisor.shift <= 32 ? 32 : 1;
    for (int bits = 0; rest && bits < 64; bits += digit) {
        divisor.magic |= (rest << digit) / (uint64_t)value << (64 - bits - digit);
        rest = (rest << digit) % (uint64_t)value;
    }
    divisor.magic++;
    return divisor;
}

/* `narrow` promises a count below 2^31, so that the compiler can drop the upper half of its arithmetic. */
CUBEMMI_DEVICE int64_t cubemmi_fit(int64_t count, bool narrow) {
    return narrow ? (int64_t)(uint32_t)count : count;
}

/* Returns index % divisor, and leaves the quotient in index. */
CUBEMMI_DEVICE int64_t cubemmi_peel(int64_t *index, const cubemmi_divisor *divisor, bool narrow) {
    const uint64_t whole = (uint64_t)cubemmi_fit(*index, narrow);
    if (narrow)
        *index = (uint32_t)((whole * ((uint32_t)(divisor->magic >> 32) + 1) >> 32) + whole) >> divisor->shift;
    else
        *index = (int64_t)((cubemmi_mul_high(whole, divisor->magic) + whole) >> divisor->shift);
    return cubemmi_fit((int64_t)whole - *index * divisor->value, narrow);
}

typedef struct cubemmi_batch_shape {
    int rank;
    cubemmi_divisor extents[CUBEMM_MAX_BATCH_RANK - 1]; /* the slowest axis needs none */
} cubemmi_batch_shape;

typedef struct cubemmi_batch_index {
    int64_t on[CUBEMM_MAX_BATCH_RANK];
} cubemmi_batch_index;

CUBEMMI_DEVICE cubemmi_batch_index cubemmi_unflatten(int64_t batch, const cubemmi_batch_shape *shape, bool narrow) {
    cubemmi_batch_index index = {{batch}};
    CUBEMMI_UNROLL
    for (int axis = 0; axis < CUBEMM_MAX_BATCH_RANK - 1; axis++) {
        if (axis + 1 >= shape->rank) break;
        index.on[axis] = cubemmi_peel(&batch, &shape->extents[axis], narrow);
        index.on[axis + 1] = batch;
    }
    return index;
}

/* A tensor in global memory. An input's rows run along M or N, and its columns along K. */
typedef struct cubemmi_view {
    char *data;
    int64_t rows, cols;
    int64_t row_stride, col_stride;
    int64_t batch_strides[CUBEMM_MAX_BATCH_RANK];
    cubemm_type type;
    int prefetch_steps; /* of an input: to bring into cache while the kernel ahead is still running */
    bool k_major;       /* an input: read it along its rows, rather than down its columns */
    bool vectorized;    /* whole aligned vectors can be moved along the axis that the kernel reads or writes */
} cubemmi_view;

CUBEMMI_DEVICE char *cubemmi_matrix_of(const cubemmi_view *view, cubemmi_batch_index batch) {
    char *matrix = view->data;
    CUBEMMI_UNROLL
    for (int axis = 0; axis < CUBEMM_MAX_BATCH_RANK; axis++) matrix += batch.on[axis] * view->batch_strides[axis];
    return matrix;
}

/* out = alpha * sums + beta * out + bias. It keeps the problem's orientation even in a swapped kernel. */
typedef struct cubemmi_epilogue {
    cubemmi_view out, bias;
    cubemmi_number alpha, beta;
    int64_t split_stride; /* between the partial outputs of a split through the workspace */
    bool reads_out;
    bool usual; /* at most a bias for each column, and all in the usual output type */
    bool by_tma;
} cubemmi_epilogue;

/* An item is one block for each cube of a cluster. Items run over a matrix in bands, then over splits, then batches. */
typedef struct cubemmi_grid {
    int64_t items;
    int64_t steps; /* stages of K in every split */
    int64_t item_cols, last_band;
    cubemmi_divisor matrix_items, band_items, band_rows, last_band_rows, workspace_splits;
    int cluster_m, cluster_n, cluster_splits;
    cubemmi_batch_shape batch;
} cubemmi_grid;

typedef struct cubemmi_arguments {
    cubemmi_tensor_map lhs_map, rhs_map, out_map;
    cubemmi_grid grid;
    cubemmi_view lhs, rhs;
    cubemmi_epilogue epilogue;
} cubemmi_arguments;

/* One team's block of the output, and its share of K. */
typedef struct cubemmi_work {
    int64_t row, col, first_k;
    int64_t split; /* through the workspace */
    cubemmi_batch_index batch;
} cubemmi_work;

/* How much of an axis lies at or after `position`, limited so that it fits an int. */
CUBEMMI_DEVICE int cubemmi_left_of(int64_t extent, int64_t position) {
    return (int)cubemmi_max64(cubemmi_min64(extent - position, 1 << 20), 0);
}

/* ======== src/gpu/stage/memory.h ======== */

/* Permutes the 16-byte vectors of a row that is `width` (32, 64 or 128) bytes wide, as TMA and wgmma expect. The same
 * vector of any 8 neighbouring rows then lies in 8 different groups of banks. */
CUBEMMI_DEVICE uint32_t cubemmi_swizzled(int row, int byte, int width) {
    return (uint32_t)(row * width) + ((uint32_t)byte ^ ((uint32_t)(row * width) >> 3 & (uint32_t)(width - 16)));
}

/* Where element `inner` of row `outer` lies in a stage. A swizzled stage is cut into panels, one after another. */
CUBEMMI_DEVICE uint32_t cubemmi_stage_offset(cubemmi_stage_memory memory, int outer, int inner) {
    const int size = cubemmi_size_of(memory.type), width = cubemmi_panel_bytes(memory);
    const uint32_t byte = (uint32_t)(inner * size);
    if (!memory.swizzled) return (uint32_t)(outer * (cubemmi_inner_of(memory) * size + memory.padding)) + byte;
    return byte / (uint32_t)width * (uint32_t)(width * cubemmi_outer_of(memory)) +
           cubemmi_swizzled(outer, (int)(byte % (uint32_t)width), width);
}

/* ======== src/gpu/tile/accumulator.h ======== */

/* A unit's sums. Every index is a constant after unrolling, so the ones in use become registers and the rest vanish.
 * Under a staged flavor they run along a plane's first band of CUBEMMI_PLANE_ROWS rows, then along the next. */
typedef struct cubemmi_accumulator {
    float f32[CUBEMMI_MAX_ACCUMULATOR_REGISTERS];
    uint32_t i32[CUBEMMI_MAX_ACCUMULATOR_REGISTERS];
    double f64[CUBEMMI_MAX_ACCUMULATOR_REGISTERS / 2];
} cubemmi_accumulator;

typedef struct cubemmi_position {
    int row, col;
} cubemmi_position;

CUBEMMI_DEVICE cubemmi_number cubemmi_get_sum(const cubemmi_accumulator *sums, cubemm_type type, int index) {
    cubemmi_number number = CUBEMM_ZERO;
    if (type == CUBEMM_F32) number.f32 = sums->f32[index];
    if (type == CUBEMM_F64) number.f64 = sums->f64[index];
    if (type == CUBEMM_I32) number.i32 = sums->i32[index];
    return number;
}

CUBEMMI_DEVICE void cubemmi_set_sum(cubemmi_accumulator *sums, cubemm_type type, int index, cubemmi_number number) {
    if (type == CUBEMM_F32) sums->f32[index] = number.f32;
    if (type == CUBEMM_F64) sums->f64[index] = number.f64;
    if (type == CUBEMM_I32) sums->i32[index] = number.i32;
}

CUBEMMI_DEVICE void cubemmi_add_product(cubemmi_accumulator *sums, cubemm_type type, int index, cubemmi_number a,
                                        cubemmi_number b) {
    cubemmi_set_sum(sums, type, index, cubemmi_multiply_add(type, a, b, cubemmi_get_sum(sums, type, index)));
}

CUBEMMI_DEVICE void cubemmi_zero_sums(cubemmi_accumulator *sums, cubemm_type type, int count) {
    const cubemmi_number zero = CUBEMM_ZERO;
    CUBEMMI_UNROLL
    for (int i = 0; i < count; i++) cubemmi_set_sum(sums, type, i, zero);
}

/* Copies group `index` of `groups`, each of `count` sums. Registers cannot be indexed at run time, hence the search. */
CUBEMMI_DEVICE void cubemmi_pick_sums(cubemmi_accumulator *to, const cubemmi_accumulator *from, cubemm_type type,
                                      int count, int groups, int index) {
    CUBEMMI_UNROLL
    for (int group = 0; group < groups; group++) {
        if (group && group != index) continue;
        CUBEMMI_UNROLL
        for (int i = 0; i < count; i++) cubemmi_set_sum(to, type, i, cubemmi_get_sum(from, type, group * count + i));
    }
}

/* ======== src/gpu/tile/register.h ======== */

/* The register tile: each unit adds the outer product of a few values of lhs and of rhs. A plane's units form a grid of
 * CUBEMMI_LANE_ROWS rows, so a load of either input is a handful of neighbouring vectors, each shared by many lanes. */

/* Of a unit's sum in its plane's band. */
CUBEMMI_DEVICE cubemmi_position cubemmi_register_position(cubemmi_tile_config tile, int index) {
    const int lane_cols = tile.plane_size / CUBEMMI_LANE_ROWS, m = tile.size.m, n = tile.size.n;
    const cubemmi_position position = {cubemmi_lane() / lane_cols * m + index / n % m,
                                       (index / (m * n) * lane_cols + cubemmi_lane() % lane_cols) * n + index % n};
    return position;
}

/* `count` neighbouring values of step k, from a stage whose rows run along M or N. */
CUBEMMI_DEVICE void cubemmi_register_load(uint32_t *fragment, cubemmi_stage_memory memory, cubemmi_shared stage,
                                          int first, int count, int k) {
    const int size = cubemmi_size_of(memory.type), bytes = cubemmi_min(count * size, CUBEMMI_VECTOR_BYTES);
    CUBEMMI_UNROLL
    for (int i = 0; i < count; i += bytes / size)
        cubemmi_load_shared(&fragment[i * size / 4], stage + cubemmi_stage_offset(memory, k, first + i), bytes);
}

/* Snakes through the tile, and every other tile `upwards`, so each multiply-add can reuse an operand of the last. */
CUBEMMI_DEVICE void cubemmi_register_multiply(cubemmi_tile_config tile, cubemmi_accumulator *sums, int first,
                                              const uint32_t *lhs, const uint32_t *rhs, bool upwards) {
    const int m = tile.size.m, n = tile.size.n;
    CUBEMMI_UNROLL
    for (int i = 0; i < m * n; i++) {
        const int row = upwards ? m - 1 - i / n : i / n, col = i / n % 2 ? n - 1 - i % n : i % n;
        cubemmi_add_product(sums, tile.accumulator, first + row * n + col, cubemmi_unpack(lhs, row, tile.lhs),
                            cubemmi_unpack(rhs, col, tile.rhs));
    }
}

/* ======== src/gpu/tile/plane_vec.h ======== */

/* The plane-vec tile: one dot product, with a vector of K in each lane. Lanes meet only once, at the end. */

CUBEMMI_DEVICE void cubemmi_plane_vec_multiply(cubemmi_tile_config tile, cubemm_type type, cubemmi_accumulator *sums,
                                               int index, cubemmi_vector lhs, cubemmi_vector rhs) {
    CUBEMMI_UNROLL
    for (int i = 0; i < tile.size.k / tile.plane_size; i++)
        cubemmi_add_product(sums, tile.accumulator, index, cubemmi_unpack(lhs.words, i, type),
                            cubemmi_unpack(rhs.words, i, type));
}

/* Every lane gets the same total. */
CUBEMMI_DEVICE cubemmi_number cubemmi_plane_vec_total(cubemmi_tile_config tile, cubemmi_number sum) {
    CUBEMMI_UNROLL
    for (int distance = 1; distance < tile.plane_size; distance *= 2) {
        uint32_t words[2] = {0, 0};
        cubemmi_pack(words, 0, tile.accumulator, sum);
        words[0] = cubemmi_exchange(words[0], distance);
        if (tile.accumulator == CUBEMM_F64) words[1] = cubemmi_exchange(words[1], distance);
        sum = cubemmi_add(tile.accumulator, sum, cubemmi_unpack(words, 0, tile.accumulator));
    }
    return sum;
}

/* ======== src/gpu/tile/mma.h ======== */

/* The MMA tile: a plane multiplies 16x8 on tensor cores, from fragments whose place in each lane is known. */

/* Of a unit's sum in its plane's band. A warpgroup's planes hold theirs in the same way. */
CUBEMMI_DEVICE cubemmi_position cubemmi_mma_position(int index) {
    const cubemmi_position position = {cubemmi_lane() / 4 + index / 2 % 2 * 8,
                                       index / 4 * 8 + cubemmi_lane() % 4 * 2 + index % 2};
    return position;
}

/* Four words: one tile of lhs or two of rhs, which is 16 rows or columns from `first`, at tile k of the stage. */
CUBEMMI_DEVICE void cubemmi_mma_load(uint32_t *fragment, cubemmi_tile_config tile, cubemmi_stage_memory memory,
                                     cubemmi_shared stage, int first, int k, bool is_lhs) {
    const int lane = cubemmi_lane();
    if (memory.type == CUBEMM_F64) {
        /* Any order of K will do if both inputs share it, and this one is free of bank conflicts in either layout. */
        const int depth = lane % 4 / 2 * 8 + (lane % 4 ^ k) * 2 + lane % 2;
        CUBEMMI_UNROLL
        for (int half = 0; half < 2; half++) {
            const int position = first + 8 * half + lane / 4;
            cubemmi_load_shared(&fragment[2 * half],
                                stage + (memory.k_major ? cubemmi_stage_offset(memory, position, depth)
                                                        : cubemmi_stage_offset(memory, depth, position)),
                                8);
        }
        return;
    }
    /* The four matrices go down and then along K for lhs, and along K and then across for rhs. */
    const int position = first + (is_lhs ? lane / 8 % 2 : lane / 16) * 8;
    const int depth = k * tile.size.k + (is_lhs ? lane / 16 : lane / 8 % 2) * (tile.size.k / 2);
    if (memory.k_major)
        cubemmi_load_matrices(fragment, stage + cubemmi_stage_offset(memory, position + lane % 8, depth), false);
    else
        cubemmi_load_matrices(fragment, stage + cubemmi_stage_offset(memory, depth + lane % 8, position), true);
    CUBEMMI_UNROLL
    for (int i = 0; i < (tile.tf32 ? 4 : 0); i++) fragment[i] = cubemmi_round_to_tf32(fragment[i]);
}

CUBEMMI_DEVICE void cubemmi_mma_multiply(cubemmi_tile_config tile, cubemmi_accumulator *sums, int first,
                                         const uint32_t *lhs, const uint32_t *rhs) {
    if (tile.accumulator == CUBEMM_F32) cubemmi_mma_f32(&sums->f32[first], lhs, rhs, tile.lhs);
    if (tile.accumulator == CUBEMM_F64) cubemmi_mma_f64(&sums->f64[first], lhs, rhs);
    if (tile.accumulator == CUBEMM_I32) cubemmi_mma_i32(&sums->i32[first], lhs, rhs, tile.lhs, tile.rhs);
}

/* ======== src/gpu/tile/wgmma.h ======== */

/* The warpgroup tile: four planes multiply 64 rows by up to 256 columns, straight from the stage and asynchronously. */

/* Stands where the other flavors have a fragment: a stage's rows or columns from `first`, a multiple of 64. */
CUBEMMI_DEVICE uint64_t cubemmi_wgmma_window(cubemmi_stage_memory memory, cubemmi_shared stage, int first) {
    return cubemmi_wgmma_descriptor(stage + (uint32_t)(first * CUBEMMI_SWIZZLE_BYTES),
                                    memory.k_major ? 16 : memory.depth * CUBEMMI_SWIZZLE_BYTES);
}

/* No arithmetic on these sums moves across this. It goes after the last wait. */
CUBEMMI_DEVICE void cubemmi_wgmma_pin(cubemmi_tile_config tile, cubemmi_accumulator *sums, int first, int count) {
    CUBEMMI_UNROLL
    for (int i = first; i < first + count; i++) {
        if (tile.accumulator == CUBEMM_F32)
            cubemmi_pin_f32(&sums->f32[i]);
        else
            cubemmi_pin_i32(&sums->i32[i]);
    }
}

/* ======== src/gpu/stage/partition.h ======== */

/* The stage level: each plane or warpgroup multiplies its own partition of a stage, tile by tile. */

enum { CUBEMMI_FRAGMENT_WORDS = 32 };

/* A partition's inputs for one tile along K. */
typedef struct cubemmi_fragments {
    uint32_t lhs[CUBEMMI_FRAGMENT_WORDS], rhs[CUBEMMI_FRAGMENT_WORDS];
} cubemmi_fragments;

/* Rows from one of a plane's bands to its next: a warpgroup's four planes take turns. */
CUBEMMI_DEVICE int cubemmi_band_stride(cubemmi_tile_config tile) {
    return tile.flavor == CUBEMM_FLAVOR_WGMMA ? tile.size.m : CUBEMMI_PLANE_ROWS;
}

/* Where in the block the first band of the team's given plane starts. */
CUBEMMI_DEVICE cubemmi_position cubemmi_plane_origin(cubemmi_global_config global, int plane) {
    const uint32_t group = (uint32_t)cubemmi_band_stride(global.stage.tile) / CUBEMMI_PLANE_ROWS;
    const uint32_t across = (uint32_t)(global.stage.block.n / global.writer.plane_cols),
                   partition = (uint32_t)plane / group;
    const cubemmi_position origin = {
        (int)(partition / across * group * (uint32_t)global.stage.partition.m + (uint32_t)plane % group) *
            CUBEMMI_PLANE_ROWS,
        (int)(partition % across) * global.writer.plane_cols};
    return origin;
}

CUBEMMI_DEVICE cubemmi_position cubemmi_sum_position(cubemmi_tile_config tile, int index) {
    return tile.flavor == CUBEMM_FLAVOR_REGISTER ? cubemmi_register_position(tile, index) : cubemmi_mma_position(index);
}

/* A finished sum, for a vector store. That would tie a register tile's sums to the register banks of the vector-loaded
 * rhs, and most multiply-adds would stall; adding zero leaves the compiler free to place them. */
CUBEMMI_DEVICE cubemmi_number cubemmi_take_sum(cubemmi_tile_config tile, const cubemmi_accumulator *sums, int index) {
    const cubemmi_number sum = cubemmi_get_sum(sums, tile.accumulator, index), zero = CUBEMM_ZERO;
    return tile.flavor == CUBEMM_FLAVOR_REGISTER ? cubemmi_add(tile.accumulator, sum, zero) : sum;
}

/* Words in one tile's fragment of `extent` rows or columns. */
CUBEMMI_DEVICE int cubemmi_fragment_words(cubemmi_tile_config tile, int extent) {
    return extent * tile.size.k * cubemmi_size_of(tile.lhs) / (4 * tile.units);
}

CUBEMMI_DEVICE void cubemmi_load_fragments(cubemmi_fragments *fragments, cubemmi_stage_config stage, cubemmi_shared lhs,
                                           cubemmi_position origin, int k) {
    const cubemmi_tile_config tile = stage.tile;
    const cubemmi_shared rhs = lhs + (uint32_t)stage.lhs.bytes;
    CUBEMMI_UNROLL
    for (int m = 0; m < stage.partition.m; m++) {
        uint32_t *const fragment = &fragments->lhs[m * cubemmi_fragment_words(tile, tile.size.m)];
        const int row = origin.row + m * CUBEMMI_PLANE_ROWS;
        if (tile.flavor == CUBEMM_FLAVOR_REGISTER)
            cubemmi_register_load(fragment, stage.lhs, lhs, row + cubemmi_register_position(tile, 0).row, tile.size.m,
                                  k);
        else
            cubemmi_mma_load(fragment, tile, stage.lhs, lhs, row, k, true);
    }
    CUBEMMI_UNROLL
    for (int n = 0; n < stage.partition.n; n++) {
        uint32_t *const fragment = &fragments->rhs[n * cubemmi_fragment_words(tile, tile.size.n)];
        if (tile.flavor == CUBEMM_FLAVOR_REGISTER)
            cubemmi_register_load(fragment, stage.rhs, rhs,
                                  origin.col + cubemmi_register_position(tile, n * tile.size.m * tile.size.n).col,
                                  tile.size.n, k);
        else if (n % 2 == 0)
            cubemmi_mma_load(fragment, tile, stage.rhs, rhs, origin.col + n * tile.size.n, k, false);
    }
}

CUBEMMI_DEVICE void cubemmi_multiply_fragments(cubemmi_accumulator *sums, cubemmi_stage_config stage,
                                               const cubemmi_fragments *fragments) {
    const cubemmi_tile_config tile = stage.tile;
    CUBEMMI_UNROLL
    for (int m = 0; m < stage.partition.m; m++) {
        CUBEMMI_UNROLL
        for (int across = 0; across < stage.partition.n; across++) {
            /* Back and forth, so that each product shares a fragment with the one before. */
            const int n = m % 2 ? stage.partition.n - 1 - across : across;
            const int first = (m * stage.partition.n + n) * (tile.size.m * tile.size.n / tile.units);
            const uint32_t *const lhs = &fragments->lhs[m * cubemmi_fragment_words(tile, tile.size.m)];
            const uint32_t *const rhs = &fragments->rhs[n * cubemmi_fragment_words(tile, tile.size.n)];
            if (tile.flavor == CUBEMM_FLAVOR_REGISTER)
                cubemmi_register_multiply(tile, sums, first, lhs, rhs, across % 2);
            else
                cubemmi_mma_multiply(tile, sums, first, lhs, rhs);
        }
    }
}

/* Multiplies a plane's partition of a stage, with its fragments loaded a tile ahead. */
CUBEMMI_DEVICE void cubemmi_multiply_stage(cubemmi_accumulator *sums, cubemmi_stage_config stage, cubemmi_shared memory,
                                           cubemmi_position origin) {
    cubemmi_fragments fragments[2] = CUBEMM_ZERO;
    cubemmi_load_fragments(&fragments[0], stage, memory, origin, 0);
    CUBEMMI_UNROLL
    for (int k = 0; k < stage.partition.k; k++) {
        if (k + 1 < stage.partition.k) cubemmi_load_fragments(&fragments[(k + 1) % 2], stage, memory, origin, k + 1);
        cubemmi_multiply_fragments(sums, stage, &fragments[k % 2]);
    }
}

/* Starts the products of a warpgroup's partition, from `row` of the stage at `offset` in the ring, as one group. A
 * block's first stage overwrites the sums, which spares zeroing them. */
CUBEMMI_DEVICE void cubemmi_start_warpgroup_stage(cubemmi_accumulator *sums, cubemmi_stage_config stage,
                                                  cubemmi_wgmma wgmma, cubemmi_shared ring, int offset, int row,
                                                  bool first) {
    const cubemm_size tile = stage.tile.size;
    const uint64_t lhs = cubemmi_advance_descriptor(cubemmi_wgmma_window(stage.lhs, ring, row), offset);
    const uint64_t rhs =
        cubemmi_advance_descriptor(cubemmi_wgmma_window(stage.rhs, ring + (uint32_t)stage.lhs.bytes, 0), offset);
    cubemmi_begin_wgmmas();
    CUBEMMI_UNROLL
    for (int m = 0; m < stage.partition.m; m++) {
        const cubemmi_wgmma_operands operands = {&sums->f32[m * tile.n / 2],
                                                 &sums->i32[m * tile.n / 2],
                                                 cubemmi_advance_descriptor(lhs, m * tile.m * CUBEMMI_SWIZZLE_BYTES),
                                                 rhs,
                                                 !first,
                                                 stage.lhs.k_major,
                                                 stage.rhs.k_major};
        wgmma(operands);
    }
    cubemmi_commit_wgmmas();
}

/* A loop over K is compiled once for each pair of layouts that its stage can take, and chosen once per block. */
CUBEMMI_DEVICE cubemmi_global_config cubemmi_with_layouts(cubemmi_global_config global, bool lhs_k_major,
                                                          bool rhs_k_major) {
    global.stage.lhs = cubemmi_in_layout(global.stage.lhs, lhs_k_major);
    global.stage.rhs = cubemmi_in_layout(global.stage.rhs, rhs_k_major);
    return global;
}

/* Calls function(global, ...) in the copy that suits the inputs. */
#define CUBEMMI_IN_LAYOUTS(arguments, function, global, ...)                                    \
    do {                                                                                        \
        const bool lhs_turned = (global).stage.lhs.follows_global && !(arguments)->lhs.k_major; \
        const bool rhs_turned = (global).stage.rhs.follows_global && !(arguments)->rhs.k_major; \
        if (lhs_turned && rhs_turned)                                                           \
            function(cubemmi_with_layouts(global, false, false), __VA_ARGS__);                  \
        else if (lhs_turned)                                                                    \
            function(cubemmi_with_layouts(global, false, true), __VA_ARGS__);                   \
        else if (rhs_turned)                                                                    \
            function(cubemmi_with_layouts(global, true, false), __VA_ARGS__);                   \
        else                                                                                    \
            function(global, __VA_ARGS__);                                                      \
    } while (0)

/* ======== src/gpu/global/epilogue.h ======== */

/* From finished sums to the output. Its type, and the bias's, are run-time values: they cost a branch, not a kernel. */

/* One matrix of out and of the bias. */
typedef struct cubemmi_target {
    char *out;
    const char *bias;
} cubemmi_target;

CUBEMMI_DEVICE cubemmi_target cubemmi_target_of(const cubemmi_epilogue *epilogue, cubemmi_batch_index batch,
                                                int64_t split) {
    cubemmi_target target = {cubemmi_matrix_of(&epilogue->out, batch) + split * epilogue->split_stride, NULL};
    if (epilogue->bias.type) target.bias = cubemmi_matrix_of(&epilogue->bias, batch);
    return target;
}

CUBEMMI_DEVICE bool cubemmi_is_narrowed(cubemm_type accumulator, cubemm_type type) {
    return accumulator == CUBEMM_F32 && type != CUBEMM_F32;
}

/* A unit finishes a run of sums at a time: one element, or a vector's worth along a row or down a column. */
typedef struct cubemmi_run {
    int64_t row, col;
    int row_step, col_step;
    int valid;       /* how many lie inside the output */
    bool vectorized; /* all do, and they are aligned neighbours there */
} cubemmi_run;

enum { CUBEMMI_MAX_RUN = CUBEMMI_VECTOR_BYTES / 4 };

/* Adds scale times the elements of a view that start at `from` and lie `step` bytes apart. */
CUBEMMI_DEVICE void cubemmi_add_elements(cubemmi_number *values, int count, int valid, cubemm_type accumulator,
                                         cubemmi_number scale, cubemm_type type, const char *from, int64_t step) {
    const int bytes = count * cubemmi_size_of(accumulator);
    cubemmi_vector addends = CUBEMM_ZERO;
    if (cubemmi_is_narrowed(accumulator, type)) {
        CUBEMMI_UNROLL
        for (int i = 0; i < count; i++) {
            const uint32_t half = cubemmi_load_global(from + i * step, 2, i < valid).words[0];
            addends.words[i] = cubemmi_word_of_f32(type == CUBEMM_F16 ? cubemmi_widen_half(half, 0, CUBEMM_F16)
                                                                      : cubemmi_widen_half(half, 0, CUBEMM_BF16));
        }
    } else {
        addends = cubemmi_gather(from, step, valid, accumulator, accumulator, bytes);
    }
    CUBEMMI_UNROLL
    for (int i = 0; i < count; i++)
        values[i] = cubemmi_multiply_add(accumulator, scale, cubemmi_unpack(addends.words, i, accumulator), values[i]);
}

/* `count` elements of `size` bytes. */
CUBEMMI_DEVICE void cubemmi_store_run(char *to, int64_t step, cubemmi_vector elements, int count, int size,
                                      cubemmi_run run) {
    if (count == 1 || run.vectorized) {
        cubemmi_store_global(to, elements, count * size);
        return;
    }
    CUBEMMI_UNROLL
    for (int i = 0; i < count; i++)
        if (i < run.valid) cubemmi_store_global(to + i * step, cubemmi_slice(elements, i * size, size), size);
}

/* The old output and the bias are addends alike, and share their code. */
CUBEMMI_DEVICE void cubemmi_write_run(cubemmi_number *values, int count, cubemm_type accumulator,
                                      const cubemmi_epilogue *epilogue, cubemmi_target target, cubemmi_run run) {
    const cubemmi_view *const out = &epilogue->out;
    char *const to = target.out + run.row * out->row_stride + run.col * out->col_stride;
    const int64_t step = run.row_step * out->row_stride + run.col_step * out->col_stride;
    cubemmi_vector result = CUBEMM_ZERO;
    CUBEMMI_UNROLL
    for (int i = 0; i < count; i++) values[i] = cubemmi_multiply(accumulator, epilogue->alpha, values[i]);
    CUBEMMI_ROLLED
    for (int is_bias = !epilogue->reads_out; is_bias < (epilogue->bias.type ? 2 : 1); is_bias++) {
        const cubemmi_view *const view = is_bias ? &epilogue->bias : out;
        cubemmi_add_elements(
            values, count, run.valid, accumulator, is_bias ? cubemmi_one() : epilogue->beta, view->type,
            (is_bias ? target.bias : target.out) + run.row * view->row_stride + run.col * view->col_stride,
            run.row_step * view->row_stride + run.col_step * view->col_stride);
    }
    if (cubemmi_is_narrowed(accumulator, out->type)) {
        CUBEMMI_UNROLL
        for (int i = 0; i < count; i += 2)
            result.words[i / 2] =
                cubemmi_narrow_pair(values[i].f32, values[cubemmi_min(i + 1, count - 1)].f32, out->type);
        cubemmi_store_run(to, step, result, count, 2, run);
        return;
    }
    CUBEMMI_UNROLL
    for (int i = 0; i < count; i++) cubemmi_pack(result.words, i, accumulator, values[i]);
    cubemmi_store_run(to, step, result, count, cubemmi_size_of(accumulator), run);
}

CUBEMMI_DEVICE void cubemmi_write_element(cubemmi_number value, cubemm_type accumulator,
                                          const cubemmi_epilogue *epilogue, cubemmi_target target, int64_t row,
                                          int64_t col) {
    const cubemmi_run run = {row, col, 0, 0, 1, false};
    cubemmi_write_run(&value, 1, accumulator, epilogue, target, run);
}

/* ======== src/gpu/global/strip_writer.h ======== */

/* The writer that takes any output. A plane stashes a strip of its sums in shared memory, then drains it with its lanes
 * along the output's rows. Draining is a rolled loop, and is also where the cubes of a split add up their sums. */

/* Swizzled so that the stash and both widths of drain are all free of bank conflicts. */
CUBEMMI_DEVICE uint32_t cubemmi_strip_offset(int element, cubemm_type type) {
    const uint32_t byte = (uint32_t)(element * cubemmi_size_of(type)), line = byte / CUBEMMI_SWIZZLE_BYTES;
    return byte ^ (line % 4 * 2 | line % 2) * CUBEMMI_VECTOR_BYTES;
}

/* In the output's orientation. */
CUBEMMI_DEVICE int cubemmi_strip_width(cubemmi_writer_config writer) {
    return writer.transposes ? CUBEMMI_PLANE_ROWS : writer.strip_cols;
}

CUBEMMI_DEVICE void cubemmi_stash_strip(cubemmi_global_config global, const cubemmi_accumulator *sums, int strip,
                                        cubemmi_shared scratch) {
    const cubemmi_tile_config tile = global.stage.tile;
    const int size = cubemmi_size_of(tile.accumulator), width = cubemmi_strip_width(global.writer);
    const int count = global.stage.accumulators / global.writer.strips;
    const int neighbours =
        tile.flavor == CUBEMM_FLAVOR_REGISTER ? cubemmi_min(tile.size.n, CUBEMMI_VECTOR_BYTES / size) : 2;
    const int run = global.writer.transposes ? 1 : neighbours;
    CUBEMMI_UNROLL
    for (int first = 0; first < count; first += run) {
        const cubemmi_position at = cubemmi_sum_position(tile, first);
        const int element = global.writer.transposes ? at.col * width + at.row : at.row * width + at.col;
        cubemmi_vector vector = CUBEMM_ZERO;
        CUBEMMI_UNROLL
        for (int i = 0; i < run; i++)
            cubemmi_pack(vector.words, i, tile.accumulator, cubemmi_take_sum(tile, sums, strip * count + first + i));
        cubemmi_store_shared(scratch + cubemmi_strip_offset(element, tile.accumulator), vector.words, run * size);
    }
}

/* A stashed strip, and its place in the output. */
typedef struct cubemmi_strip {
    cubemmi_shared scratch;
    int cubes; /* of the cluster, that each hold a partial sum there; 1 is this cube alone */
    int64_t row, col;
} cubemmi_strip;

/* A vector's worth of sums from `element` on: neighbours, or else one in every plane's width. */
CUBEMMI_DEVICE void cubemmi_read_strip(cubemmi_number *values, cubemmi_tile_config tile, cubemmi_strip strip,
                                       int element, bool neighbours) {
    const cubemm_type type = tile.accumulator;
    const int size = cubemmi_size_of(type), count = CUBEMMI_VECTOR_BYTES / size;
    const cubemmi_shared address = strip.scratch + cubemmi_strip_offset(element, type);
    cubemmi_vector parts[CUBEMMI_MAX_CLUSTER] = CUBEMM_ZERO;
    if (strip.cubes > 1) {
        CUBEMMI_UNROLL
        for (int rank = 0; rank < CUBEMMI_MAX_CLUSTER; rank++)
            if (rank < strip.cubes) cubemmi_load_from_cube(parts[rank].words, address, rank, CUBEMMI_VECTOR_BYTES);
    } else if (neighbours) {
        cubemmi_load_shared(parts[0].words, address, CUBEMMI_VECTOR_BYTES);
    } else {
        CUBEMMI_UNROLL
        for (int i = 0; i < count; i++)
            cubemmi_load_shared(&parts[0].words[i * size / 4],
                                strip.scratch + cubemmi_strip_offset(element + i * tile.plane_size, type), size);
    }
    CUBEMMI_UNROLL
    for (int i = 0; i < count; i++) {
        values[i] = cubemmi_unpack(parts[0].words, i, type);
        CUBEMMI_UNROLL
        for (int rank = 1; rank < (strip.cubes > 1 ? CUBEMMI_MAX_CLUSTER : 0); rank++)
            values[i] = cubemmi_add(type, values[i], cubemmi_unpack(parts[rank].words, i, type));
    }
}

/* A lane takes neighbours if it can store them at once. Otherwise its run goes down a column, so that each store of the
 * plane still covers neighbours. */
CUBEMMI_DEVICE void cubemmi_drain_strip(cubemmi_global_config global, const cubemmi_epilogue *epilogue,
                                        cubemmi_target target, cubemmi_strip strip) {
    const cubemmi_tile_config tile = global.stage.tile;
    const int count = CUBEMMI_VECTOR_BYTES / cubemmi_size_of(tile.accumulator),
              width = cubemmi_strip_width(global.writer);
    const int rows = cubemmi_min(CUBEMMI_PLANE_ROWS * global.writer.strip_cols / width,
                                 cubemmi_left_of(epilogue->out.rows, strip.row));
    const int cols = cubemmi_min(width, cubemmi_left_of(epilogue->out.cols, strip.col)), down = tile.plane_size / width;
    const bool vectorized = epilogue->out.vectorized && cols % count == 0, neighbours = vectorized || strip.cubes > 1;
    const int first = cubemmi_lane() * (neighbours ? count : 1), col = first % width;
    if (col >= cols) return;
    CUBEMMI_ROLLED
    for (int row = first / width; row < rows; row += count * down) {
        const cubemmi_run run = {strip.row + row,
                                 strip.col + col,
                                 neighbours ? 0 : down,
                                 neighbours,
                                 neighbours ? cols - col : (rows - row + down - 1) / down,
                                 vectorized};
        cubemmi_number values[CUBEMMI_MAX_RUN];
        cubemmi_read_strip(values, tile, strip, row * width + col, neighbours);
        cubemmi_write_run(values, count, tile.accumulator, epilogue, target, run);
    }
}

/* The strip numbered `index` of the plane whose sums start at `origin` in the block. */
CUBEMMI_DEVICE cubemmi_strip cubemmi_place_strip(cubemmi_global_config global, const cubemmi_work *work,
                                                 cubemmi_position origin, int index, cubemmi_shared scratch,
                                                 int cubes) {
    const cubemmi_writer_config writer = global.writer;
    const int across = writer.plane_cols / writer.strip_cols;
    const int64_t row = work->row + (origin.row + index / across * cubemmi_band_stride(global.stage.tile));
    const int64_t col = work->col + (origin.col + index % across * writer.strip_cols);
    const cubemmi_strip strip = {scratch, cubes, writer.transposes ? col : row, writer.transposes ? row : col};
    return strip;
}

/* Writes a plane's sums. Alone, it needs scratch for one strip. As one of several cubes that split K, it needs scratch
 * for all of them, and each cube drains its share. */
CUBEMMI_DEVICE void cubemmi_write_strips(cubemmi_global_config global, const cubemmi_epilogue *epilogue,
                                         const cubemmi_accumulator *sums, const cubemmi_work *work, int plane,
                                         cubemmi_shared scratch, int cubes) {
    const cubemmi_writer_config writer = global.writer;
    const cubemmi_target target = cubemmi_target_of(epilogue, work->batch, work->split);
    int first = 0;
    if (cubes > 1) {
        CUBEMMI_UNROLL
        for (int strip = 0; strip < writer.strips; strip++)
            cubemmi_stash_strip(global, sums, strip, scratch + (uint32_t)(strip * writer.strip_bytes));
        first = (int)((uint32_t)(cubemmi_rank_in_cluster() + plane * writer.strips) % (uint32_t)cubes);
        cubemmi_sync_cluster();
    }
    CUBEMMI_ROLLED
    for (int strip = first; strip < writer.strips; strip += cubes) {
        /* Registers cannot be indexed at run time, so every strip has its own stash. */
        CUBEMMI_UNROLL
        for (int candidate = 0; candidate < writer.strips; candidate++)
            if (cubes == 1 && strip == candidate) cubemmi_stash_strip(global, sums, candidate, scratch);
        cubemmi_sync_plane();
        cubemmi_drain_strip(global, epilogue, target,
                            cubemmi_place_strip(global, work, cubemmi_plane_origin(global, plane), strip,
                                                scratch + (uint32_t)(cubes > 1 ? strip * writer.strip_bytes : 0),
                                                cubes));
        cubemmi_sync_plane();
    }
    if (cubes > 1) cubemmi_meet_cluster(); /* no cube may leave while another reads its memory */
}

/* ======== src/gpu/global/tma_writer.h ======== */

/* The writer for aligned outputs on Hopper. A plane finishes its sums in registers and hands them to TMA a box at a
 * time, so the stores drain while it starts the next block. It rounds exactly as the strip writer does. */

/* Some of a plane's sums: `bands` bands of `cols` columns, from `origin` in the block. */
typedef struct cubemmi_patch {
    cubemmi_accumulator *sums;
    int bands, cols;
    cubemmi_position origin;
} cubemmi_patch;

/* Adds scale times an addend of `type`, whose pairs of elements are aligned, and in or out together. Either the patch
 * is one band, or the addend's rows are all the same. */
CUBEMMI_DEVICE void cubemmi_add_pairs(cubemmi_patch patch, cubemmi_number scale, const char *upper, const char *lower,
                                      int cols_left, cubemm_type type, bool rows_repeat) {
    enum { MOST_LOADS = 16 }; /* in flight */
    const int size = cubemmi_size_of(type), rows = rows_repeat ? 1 : 2, loads = patch.cols / 8 * rows;
    const int together = size == 2 ? MOST_LOADS : MOST_LOADS / 2;
    CUBEMMI_UNROLL
    for (int start = 0; start < loads; start += together) {
        const int count = cubemmi_min(together, loads - start);
        cubemmi_vector loaded[MOST_LOADS];
        if (start / rows * 8 >= cols_left)
            break; /* also keeps the compiler from starting every load at once, which spills */
        CUBEMMI_UNROLL
        for (int i = 0; i < count; i++) {
            const int col = (start + i) / rows * 8;
            loaded[i] = cubemmi_load_global((i % rows ? lower : upper) + col * size, 2 * size, col < cols_left);
        }
        CUBEMMI_UNROLL
        for (int band = 0; band < patch.bands; band++) {
            CUBEMMI_UNROLL
            for (int i = 0; i < 4 * count / rows; i++)
                cubemmi_add_product(patch.sums, cubemmi_accumulator_of(type),
                                    band * patch.cols / 2 + 4 * start / rows + i, scale,
                                    cubemmi_unpack(loaded[i * rows / 4].words, i % 2, type));
        }
    }
}

CUBEMMI_DEVICE cubemm_type cubemmi_usual_out(cubemmi_global_config global) {
    return cubemmi_usual_out_of(global.stage.lhs.global_type);
}

/* Rows below the output read its last row instead, and are never stored. */
CUBEMMI_DEVICE void cubemmi_add_view(cubemmi_global_config global, cubemmi_patch patch, cubemmi_number scale,
                                     const cubemmi_view *view, const cubemmi_work *work, bool usual) {
    const cubemm_type accumulator = global.stage.tile.accumulator;
    const cubemmi_position lane = cubemmi_mma_position(0);
    const int64_t row = work->row + (patch.origin.row + lane.row), col = work->col + (patch.origin.col + lane.col);
    const int cols_left = cubemmi_left_of(view->cols, col);
    const char *const column = cubemmi_matrix_of(view, work->batch) + col * view->col_stride;
    const char *const upper = column + cubemmi_min64(row, view->rows - 1) * view->row_stride;
    const char *const lower = column + cubemmi_min64(row + 8, view->rows - 1) * view->row_stride;
    if (usual) {
        cubemmi_add_pairs(patch, scale, column, column, cols_left, cubemmi_usual_out(global), true);
    } else if (view->col_stride == 0) {
        cubemmi_number by_row[2] = CUBEMM_ZERO;
        cubemmi_add_elements(by_row, 2, 2, accumulator, cubemmi_one(), view->type, upper, lower - upper);
        CUBEMMI_UNROLL
        for (int i = 0; i < patch.cols / 2; i++)
            cubemmi_add_product(patch.sums, accumulator, i, scale, by_row[i / 2 % 2]);
    } else if (cubemmi_is_half(cubemmi_usual_out(global)) && view->type != accumulator) {
        cubemmi_add_pairs(patch, scale, upper, lower, cols_left, cubemmi_usual_out(global), false);
    } else {
        cubemmi_add_pairs(patch, scale, upper, lower, cols_left, accumulator, false);
    }
}

/* Before the loop over K: brings the plane's part of the bias and of the old output near, a row for each pair of lanes.
 */
CUBEMMI_DEVICE void cubemmi_prefetch_addends(cubemmi_global_config global, const cubemmi_epilogue *epilogue,
                                             const cubemmi_work *work, int plane) {
    const cubemmi_position origin = cubemmi_plane_origin(global, plane);
    CUBEMMI_ROLLED
    for (int is_bias = !epilogue->reads_out; is_bias < (epilogue->bias.type ? 2 : 1); is_bias++) {
        const cubemmi_view *const view = is_bias ? &epilogue->bias : &epilogue->out;
        const int bytes =
            cubemmi_min(cubemmi_left_of(view->cols, work->col), global.writer.plane_cols) * (int)view->col_stride;
        const char *const column = cubemmi_matrix_of(view, work->batch) + work->col * view->col_stride;
        CUBEMMI_ROLLED
        for (int band = 0; band < global.stage.partition.m; band++) {
            const int64_t row =
                work->row + (origin.row + band * cubemmi_band_stride(global.stage.tile) + cubemmi_lane() / 2);
            CUBEMMI_ROLLED
            for (int byte = cubemmi_lane() % 2 * CUBEMMI_SWIZZLE_BYTES; byte < bytes && row < view->rows;
                 byte += 2 * CUBEMMI_SWIZZLE_BYTES)
                cubemmi_prefetch_near(column + row * view->row_stride + byte);
        }
    }
}

/* Fills a box of 16 rows by `width` bytes with the sums from `first`, narrowed to 16 bits. */
CUBEMMI_DEVICE void cubemmi_fill_narrow_box(cubemmi_shared box, int width, const cubemmi_accumulator *sums, int first,
                                            cubemm_type type) {
    CUBEMMI_UNROLL
    for (int square = 0; square < width / 32; square++) {
        uint32_t words[4];
        CUBEMMI_UNROLL
        for (int i = 0; i < 4; i++)
            words[i] = cubemmi_narrow_pair(sums->f32[first + 8 * square + 2 * i],
                                           sums->f32[first + 8 * square + 2 * i + 1], type);
        cubemmi_store_matrices(
            box + cubemmi_swizzled(cubemmi_lane() % 16, 32 * square + cubemmi_lane() / 16 * 16, width), words);
    }
}

CUBEMMI_DEVICE void cubemmi_fill_wide_box(cubemmi_shared box, const cubemmi_accumulator *sums, int first,
                                          cubemm_type type) {
    const cubemmi_position lane = cubemmi_mma_position(0);
    const bool odd = lane.row % 2; /* odd rows take the box's halves in the other order, to stay off even rows' banks */
    CUBEMMI_UNROLL
    for (int index = 0; index < 16; index += 2) {
        uint32_t words[2];
        CUBEMMI_UNROLL
        for (int i = 0; i < 2; i++) {
            uint32_t choices[2];
            cubemmi_pack(choices, 0, type, cubemmi_get_sum(sums, type, first + index + i));
            cubemmi_pack(choices, 1, type, cubemmi_get_sum(sums, type, first + (index ^ 8) + i));
            words[i] = odd ? choices[1] : choices[0];
        }
        const cubemmi_position at = cubemmi_mma_position(index);
        cubemmi_store_shared(box + cubemmi_swizzled(at.row, (at.col ^ (odd ? 16 : 0)) * 4, CUBEMMI_SWIZZLE_BYTES),
                             words, 8);
    }
}

CUBEMMI_DEVICE cubemmi_box cubemmi_box_of(const cubemmi_tensor_map *map, const cubemmi_view *view,
                                          cubemmi_batch_index batch, int inner, int outer) {
    cubemmi_box box = {map, inner, outer, {0}};
    CUBEMMI_UNROLL
    for (int axis = 0; axis < CUBEMMI_TMA_BATCH_RANK; axis++)
        box.batch[axis] = view->batch_strides[axis] ? (int)batch.on[axis] : 0;
    return box;
}

/* The boxes of a block take turns at the scratch's buffers; `earlier` of its columns, over all bands, have gone. */
CUBEMMI_DEVICE void cubemmi_store_boxes(cubemmi_global_config global, cubemmi_patch patch, int earlier,
                                        cubemmi_box corner, cubemmi_shared scratch, cubemm_type type) {
    const int width = cubemmi_store_box_width(global.writer, type), cols = width / cubemmi_size_of(type);
    const int across = patch.cols / cols, buffers = global.writer.plane_bytes / (CUBEMMI_PLANE_ROWS * width);
    CUBEMMI_UNROLL
    for (int index = 0; index < patch.bands * across; index++) {
        const int turn = (int)((uint32_t)earlier / (uint32_t)cols) + index;
        const cubemmi_shared buffer =
            scratch + (uint32_t)turn % (uint32_t)buffers * (uint32_t)(CUBEMMI_PLANE_ROWS * width);
        cubemmi_box box = corner;
        box.inner += patch.origin.col + index % across * cols;
        box.outer += patch.origin.row + index / across * cubemmi_band_stride(global.stage.tile);
        if (turn == 0) cubemmi_await_stores(0);
        if (turn >= buffers) cubemmi_await_stores(buffers - 1);
        if (turn == 0 || turn >= buffers) cubemmi_sync_plane();
        if (cubemmi_is_half(type))
            cubemmi_fill_narrow_box(buffer, width, patch.sums, index * cols / 2, type);
        else
            cubemmi_fill_wide_box(buffer, patch.sums, index * cols / 2, type);
        cubemmi_yield_to_tma();
        cubemmi_sync_plane();
        if (cubemmi_elect()) cubemmi_store_box(box, buffer);
    }
}

/* Any epilogue, a box's columns at a time. A rolled loop over copies of the sums keeps all its variants small. */
CUBEMMI_DEVICE void cubemmi_write_patches(cubemmi_global_config global, const cubemmi_epilogue *epilogue,
                                          cubemmi_patch whole, const cubemmi_work *work, cubemmi_box corner,
                                          cubemmi_shared scratch) {
    const cubemm_type accumulator = global.stage.tile.accumulator, usual = cubemmi_usual_out(global);
    const int cols = cubemmi_store_box_width(global.writer, usual) / cubemmi_size_of(usual), across = whole.cols / cols;
    CUBEMMI_ROLLED
    for (int index = 0; index < whole.bands * across; index++) {
        cubemmi_accumulator sums;
        const cubemmi_patch patch = {&sums,
                                     1,
                                     cols,
                                     {whole.origin.row + index / across * cubemmi_band_stride(global.stage.tile),
                                      whole.origin.col + index % across * cols}};
        cubemmi_pick_sums(&sums, whole.sums, accumulator, cols / 2, whole.bands * across, index);
        CUBEMMI_UNROLL
        for (int i = 0; i < cols / 2; i++)
            cubemmi_set_sum(&sums, accumulator, i,
                            cubemmi_multiply(accumulator, epilogue->alpha, cubemmi_get_sum(&sums, accumulator, i)));
        CUBEMMI_ROLLED
        for (int is_bias = !epilogue->reads_out; is_bias < (epilogue->bias.type ? 2 : 1); is_bias++)
            cubemmi_add_view(global, patch, is_bias ? cubemmi_one() : epilogue->beta,
                             is_bias ? &epilogue->bias : &epilogue->out, work, false);
        if (cubemmi_is_half(usual) && epilogue->out.type == usual)
            cubemmi_store_boxes(global, patch, index * cols, corner, scratch, usual);
        else
            cubemmi_store_boxes(global, patch, index * cols, corner, scratch, accumulator);
    }
}

CUBEMMI_DEVICE void cubemmi_write_by_tma(cubemmi_global_config global, const cubemmi_arguments *arguments,
                                         cubemmi_accumulator *sums, const cubemmi_work *work, int plane,
                                         cubemmi_shared scratch) {
    const cubemmi_epilogue *const epilogue = &arguments->epilogue;
    const cubemmi_patch whole = {sums, global.stage.partition.m, global.writer.plane_cols,
                                 cubemmi_plane_origin(global, plane)};
    const cubemmi_box corner =
        cubemmi_box_of(&arguments->out_map, &epilogue->out, work->batch, (int)work->col, (int)work->row);
    if (!epilogue->usual) {
        cubemmi_write_patches(global, epilogue, whole, work, corner, scratch);
        return;
    }
    if (epilogue->bias.type) cubemmi_add_view(global, whole, cubemmi_one(), &epilogue->bias, work, true);
    cubemmi_store_boxes(global, whole, 0, corner, scratch, cubemmi_usual_out(global));
}

/* ======== src/gpu/global/loader.h ======== */

/* Fills one input's stages with a team's own units, from any strides, with zeros beyond the edges. It copies whole
 * vectors if it can, else single elements of 4 bytes or more, which also transposes, and else gathers through
 * registers. */

typedef struct cubemmi_loader {
    const char *next; /* this unit's first element of the next stage */
    int extent_left;  /* rows of lhs or columns of rhs, from the block's first */
} cubemmi_loader;

/* A team's units cover `outer` rows by `inner` elements of a stage at a time, and this unit starts at first_outer and
 * first_inner. */
typedef struct cubemmi_load_pattern {
    int outer, inner, first_outer, first_inner;
} cubemmi_load_pattern;

/* Neighbouring units take neighbouring runs of `bytes` along a row. */
CUBEMMI_DEVICE cubemmi_load_pattern cubemmi_run_pattern(cubemmi_stage_memory memory, int units, int bytes) {
    const int width = bytes / cubemmi_size_of(memory.type), across = cubemmi_inner_of(memory) / width;
    const int unit = cubemmi_unit() % units;
    const cubemmi_load_pattern pattern = {units / across, across * width, unit / across, unit % across * width};
    return pattern;
}

/* Runs of 8 lanes go across the stage's rows: whole sectors of a transposed input, and no bank twice. */
CUBEMMI_DEVICE cubemmi_load_pattern cubemmi_element_pattern(cubemmi_stage_memory memory, int units) {
    const int inner = cubemmi_min(cubemmi_inner_of(memory), units / 8), unit = cubemmi_unit() % units;
    const cubemmi_load_pattern pattern = {units / inner, inner, unit % 8 + unit / (8 * inner) * 8, unit / 8 % inner};
    return pattern;
}

/* A 16-bit stage lies as its input does, so short runs let one load of a plane cover few cache lines. */
CUBEMMI_DEVICE int cubemmi_gathered_bytes(cubemmi_stage_memory memory, int units) {
    return cubemmi_size_of(memory.type) == 2 && cubemmi_inner_of(memory) <= 2 * units ? 4 : CUBEMMI_VECTOR_BYTES;
}

CUBEMMI_DEVICE bool cubemmi_copies_vectors(cubemmi_stage_memory memory, const cubemmi_view *input) {
    return memory.type == memory.global_type && input->vectorized;
}

CUBEMMI_DEVICE bool cubemmi_copies_elements(cubemmi_stage_memory memory, const cubemmi_view *input) {
    return cubemmi_size_of(memory.global_type) >= 4 && !input->vectorized;
}

CUBEMMI_DEVICE int64_t cubemmi_outer_stride(cubemmi_stage_memory memory, const cubemmi_view *input) {
    return memory.k_major ? input->row_stride : input->col_stride;
}

CUBEMMI_DEVICE int64_t cubemmi_inner_stride(cubemmi_stage_memory memory, const cubemmi_view *input) {
    return memory.k_major ? input->col_stride : input->row_stride;
}

CUBEMMI_DEVICE cubemmi_loader cubemmi_start_loader(cubemmi_stage_memory memory, int units, const cubemmi_view *input,
                                                   const cubemmi_work *work, int64_t first) {
    const cubemmi_load_pattern pattern =
        cubemmi_copies_vectors(memory, input) ? cubemmi_run_pattern(memory, units, CUBEMMI_VECTOR_BYTES)
        : cubemmi_copies_elements(memory, input)
            ? cubemmi_element_pattern(memory, units)
            : cubemmi_run_pattern(memory, units, cubemmi_gathered_bytes(memory, units));
    const cubemmi_loader loader = {cubemmi_matrix_of(input, work->batch) + first * input->row_stride +
                                       work->first_k * input->col_stride +
                                       pattern.first_outer * cubemmi_outer_stride(memory, input) +
                                       pattern.first_inner * cubemmi_inner_stride(memory, input),
                                   cubemmi_left_of(input->rows, first)};
    return loader;
}

/* Each of the three ways takes the rows, and the elements of a row, that are in bounds from the stage's corner. */
CUBEMMI_DEVICE void cubemmi_copy_vectors(cubemmi_stage_memory memory, int units, const cubemmi_view *input,
                                         const char *from, cubemmi_shared stage, int outer_left, int inner_left) {
    const cubemmi_load_pattern pattern = cubemmi_run_pattern(memory, units, CUBEMMI_VECTOR_BYTES);
    const int valid = cubemmi_min(cubemmi_max(inner_left - pattern.first_inner, 0) * cubemmi_size_of(memory.type),
                                  CUBEMMI_VECTOR_BYTES);
    CUBEMMI_UNROLL
    for (int outer = 0; outer < cubemmi_outer_of(memory); outer += pattern.outer) {
        cubemmi_copy_async(stage + cubemmi_stage_offset(memory, pattern.first_outer + outer, pattern.first_inner), from,
                           CUBEMMI_VECTOR_BYTES, outer < outer_left - pattern.first_outer ? valid : 0);
        from += pattern.outer * cubemmi_outer_stride(memory, input);
    }
}

CUBEMMI_DEVICE void cubemmi_copy_elements(cubemmi_stage_memory memory, int units, const cubemmi_view *input,
                                          const char *from, cubemmi_shared stage, int outer_left, int inner_left) {
    const cubemmi_load_pattern pattern = cubemmi_element_pattern(memory, units);
    const int size = cubemmi_size_of(memory.type);
    CUBEMMI_UNROLL
    for (int outer = 0; outer < cubemmi_outer_of(memory); outer += pattern.outer) {
        const int valid = outer < outer_left - pattern.first_outer ? inner_left - pattern.first_inner : 0;
        const char *element = from;
        CUBEMMI_UNROLL
        for (int inner = 0; inner < cubemmi_inner_of(memory); inner += pattern.inner) {
            cubemmi_copy_async(
                stage + cubemmi_stage_offset(memory, pattern.first_outer + outer, pattern.first_inner + inner), element,
                size, inner < valid ? size : 0);
            element += pattern.inner * cubemmi_inner_stride(memory, input);
        }
        from += pattern.outer * cubemmi_outer_stride(memory, input);
    }
}

CUBEMMI_DEVICE void cubemmi_gather_runs(cubemmi_stage_memory memory, int units, const cubemmi_view *input,
                                        const char *from, cubemmi_shared stage, int outer_left, int inner_left) {
    enum { MOST_RUNS = 8, MOST_LOADS = 16 }; /* in flight, which is all that the spare registers hold */
    const int bytes = cubemmi_gathered_bytes(memory, units), size = cubemmi_size_of(memory.type);
    const cubemmi_load_pattern pattern = cubemmi_run_pattern(memory, units, bytes);
    const int together =
        cubemmi_min(size >= 4 ? 2 : MOST_LOADS * size / bytes, cubemmi_outer_of(memory) / pattern.outer);
    CUBEMMI_ROLLED
    for (int outer = pattern.first_outer; outer < cubemmi_outer_of(memory); outer += together * pattern.outer) {
        cubemmi_vector runs[MOST_RUNS];
        CUBEMMI_UNROLL
        for (int i = 0; i < together; i++) {
            const int valid = outer + i * pattern.outer < outer_left ? inner_left - pattern.first_inner : 0;
            runs[i] = cubemmi_gather(from, cubemmi_inner_stride(memory, input), valid, memory.global_type, memory.type,
                                     bytes);
            from += pattern.outer * cubemmi_outer_stride(memory, input);
        }
        CUBEMMI_UNROLL
        for (int i = 0; i < together; i++)
            cubemmi_store_shared(stage + cubemmi_stage_offset(memory, outer + i * pattern.outer, pattern.first_inner),
                                 runs[i].words, bytes);
    }
}

CUBEMMI_DEVICE void cubemmi_load_stage(cubemmi_loader *loader, cubemmi_stage_memory memory, int units,
                                       const cubemmi_view *input, cubemmi_shared stage, int depth_left) {
    const int outer_left = memory.k_major ? loader->extent_left : depth_left,
              inner_left = memory.k_major ? depth_left : loader->extent_left;
    if (cubemmi_copies_vectors(memory, input))
        cubemmi_copy_vectors(memory, units, input, loader->next, stage, outer_left, inner_left);
    else if (cubemmi_copies_elements(memory, input))
        cubemmi_copy_elements(memory, units, input, loader->next, stage, outer_left, inner_left);
    else
        cubemmi_gather_runs(memory, units, input, loader->next, stage, outer_left, inner_left);
    loader->next += memory.depth * input->col_stride;
}

/* ======== src/gpu/global/direct.h ======== */

/* The direct algorithm, for a few rows of lhs: each plane streams a few columns of rhs straight into registers. */

/* This lane's first vector in row `index` of an input. Rows past the edge read the last one, and are never stored. */
CUBEMMI_DEVICE const char *cubemmi_direct_row(const cubemmi_view *input, const cubemmi_work *work, int64_t index) {
    return cubemmi_matrix_of(input, work->batch) + cubemmi_min64(index, input->rows - 1) * input->row_stride +
           work->first_k * input->col_stride + cubemmi_lane() * CUBEMMI_VECTOR_BYTES;
}

enum { CUBEMMI_MAX_DIRECT_VECTORS = 32 };

CUBEMMI_DEVICE void cubemmi_direct_sum(cubemmi_stage_config stage, const cubemmi_arguments *arguments,
                                       const cubemmi_work *work, int64_t col, cubemmi_accumulator *sums) {
    const cubemm_size partition = stage.partition;
    const int size = cubemmi_size_of(stage.lhs.type), tile_bytes = stage.tile.size.k * size;
    const int64_t bytes =
        cubemmi_min64(arguments->lhs.cols - work->first_k, arguments->grid.steps * stage.block.k) * size -
        cubemmi_lane() * CUBEMMI_VECTOR_BYTES;
    const char *lhs[CUBEMMI_MAX_DIRECT_VECTORS], *rhs[CUBEMMI_MAX_DIRECT_VECTORS];
    CUBEMMI_UNROLL
    for (int m = 0; m < partition.m; m++) lhs[m] = cubemmi_direct_row(&arguments->lhs, work, work->row + m);
    CUBEMMI_UNROLL
    for (int n = 0; n < partition.n; n++) {
        rhs[n] = cubemmi_direct_row(&arguments->rhs, work, col + n);
        CUBEMMI_ROLLED
        for (int k = 0; k < arguments->rhs.prefetch_steps * partition.k && k * tile_bytes < bytes; k++)
            cubemmi_prefetch(rhs[n] + k * tile_bytes);
    }
    cubemmi_await_earlier_kernels();
    cubemmi_admit_next_kernel();

    CUBEMMI_ROLLED
    for (int64_t done = 0; done < bytes; done += partition.k * tile_bytes) {
        const int left = cubemmi_left_of(bytes, done);
        cubemmi_vector columns[CUBEMMI_MAX_DIRECT_VECTORS];
        CUBEMMI_UNROLL
        for (int i = 0; i < partition.k * partition.n; i++) {
            const int offset = i / partition.n * tile_bytes;
            columns[i] = cubemmi_load_global(rhs[i % partition.n] + done + offset, CUBEMMI_VECTOR_BYTES, offset < left);
        }
        CUBEMMI_UNROLL
        for (int i = 0; i < partition.k * partition.m; i++) {
            const int k = i / partition.m, m = i % partition.m;
            const cubemmi_vector row =
                cubemmi_load_global(lhs[m] + done + k * tile_bytes, CUBEMMI_VECTOR_BYTES, k * tile_bytes < left);
            CUBEMMI_UNROLL
            for (int n = 0; n < partition.n; n++)
                cubemmi_plane_vec_multiply(stage.tile, stage.lhs.type, sums, m * partition.n + n, row,
                                           columns[k * partition.n + n]);
        }
    }
}

CUBEMMI_DEVICE void cubemmi_direct_block(cubemmi_stage_config stage, const cubemmi_arguments *arguments,
                                         const cubemmi_work *work) {
    const cubemmi_epilogue *const epilogue = &arguments->epilogue;
    const cubemm_type type = stage.tile.accumulator;
    const int lane = cubemmi_lane();
    const int64_t first_col = work->col + cubemmi_unit() / stage.tile.plane_size * stage.partition.n;
    cubemmi_accumulator sums;
    cubemmi_number mine = CUBEMM_ZERO;
    cubemmi_zero_sums(&sums, type, stage.accumulators);
    cubemmi_direct_sum(stage, arguments, work, first_col, &sums);
    CUBEMMI_UNROLL
    for (int i = 0; i < stage.accumulators; i++) {
        const cubemmi_number total = cubemmi_plane_vec_total(stage.tile, cubemmi_get_sum(&sums, type, i));
        if (lane == i) mine = total;
    }
    const int64_t row = work->row + lane / stage.partition.n, col = first_col + lane % stage.partition.n;
    if (lane < stage.accumulators && row < epilogue->out.rows && col < epilogue->out.cols)
        cubemmi_write_element(mine, type, epilogue, cubemmi_target_of(epilogue, work->batch, work->split), row, col);
}

/* ======== src/gpu/global/multistage.h ======== */

/* The multistage algorithm: a team keeps all but one stage of a ring in flight while it multiplies that one. Fragments
 * are loaded a tile ahead, across the end of a stage too, so the one barrier per stage has products to hide behind. */

CUBEMMI_DEVICE void cubemmi_sync_team(cubemmi_stage_config stage) {
    if (stage.planes == 1)
        cubemmi_sync_plane();
    else
        cubemmi_sync_cube();
}

typedef struct cubemmi_loaders {
    cubemmi_loader lhs, rhs;
    int64_t depth_left; /* of K, from the next stage; it goes on falling below zero */
} cubemmi_loaders;

/* Commits a group even after the end of K, so that a wait always counts the same. */
CUBEMMI_DEVICE void cubemmi_load_next_stage(cubemmi_loaders *loaders, cubemmi_stage_config stage,
                                            const cubemmi_arguments *arguments, cubemmi_shared slot) {
    if (loaders->depth_left > 0) {
        const int depth = (int)cubemmi_min64(loaders->depth_left, stage.block.k);
        cubemmi_load_stage(&loaders->lhs, stage.lhs, stage.units, &arguments->lhs, slot, depth);
        cubemmi_load_stage(&loaders->rhs, stage.rhs, stage.units, &arguments->rhs, slot + (uint32_t)stage.lhs.bytes,
                           depth);
    }
    loaders->depth_left -= stage.block.k;
    cubemmi_commit_copies();
}

CUBEMMI_DEVICE void cubemmi_multistage_sum(cubemmi_global_config global, const cubemmi_arguments *arguments,
                                           const cubemmi_work *work, cubemmi_accumulator *sums, int plane,
                                           cubemmi_shared ring) {
    const cubemmi_stage_config stage = global.stage;
    const cubemmi_position origin = cubemmi_plane_origin(global, plane);
    const cubemmi_shared last = ring + (uint32_t)(global.ring_bytes - global.stage_bytes);
    cubemmi_loaders loaders = {
        cubemmi_start_loader(stage.lhs, stage.units, &arguments->lhs, work, work->row),
        cubemmi_start_loader(stage.rhs, stage.units, &arguments->rhs, work, work->col),
        cubemmi_min64(arguments->lhs.cols - work->first_k, arguments->grid.steps * stage.block.k)};
    cubemmi_fragments fragments[2] = CUBEMM_ZERO;
    cubemmi_shared current = ring, vacant = ring;
    int filling = global.stages - 1; /* the first rounds only load; sharing the loop halves the loaders' code */
    cubemmi_zero_sums(sums, stage.tile.accumulator, stage.accumulators);

    CUBEMMI_ROLLED
    while (filling || loaders.depth_left > (int64_t)(1 - global.stages) * stage.block.k) {
        cubemmi_load_next_stage(&loaders, stage, arguments, vacant);
        if (filling) {
            vacant += (uint32_t)global.stage_bytes;
            if (--filling) continue;
            cubemmi_await_copies(global.stages - 2);
            cubemmi_sync_team(stage);
            cubemmi_load_fragments(&fragments[0], stage, current, origin, 0);
            continue;
        }
        CUBEMMI_UNROLL
        for (int k = 0; k < stage.partition.k; k++) {
            if (k == stage.partition.k - 1) {
                cubemmi_await_copies(global.stages - 2);
                cubemmi_sync_team(stage);
                vacant = current;
                current = current == last ? ring : current + (uint32_t)global.stage_bytes;
            }
            cubemmi_load_fragments(&fragments[(k + 1) % 2], stage, current, origin, (k + 1) % stage.partition.k);
            cubemmi_multiply_fragments(sums, stage, &fragments[k % 2]);
        }
    }
}

CUBEMMI_DEVICE void cubemmi_multistage_block(cubemmi_global_config global, const cubemmi_arguments *arguments,
                                             const cubemmi_work *work, cubemmi_shared ring) {
    const int plane = cubemmi_unit() % global.stage.units / global.stage.tile.plane_size;
    cubemmi_accumulator sums;
    CUBEMMI_IN_LAYOUTS(arguments, cubemmi_multistage_sum, global, arguments, work, &sums, plane, ring);
    cubemmi_sync_team(global.stage); /* the writer takes over the ring's memory */
    cubemmi_write_strips(global, &arguments->epilogue, &sums, work, plane,
                         ring + (uint32_t)(plane * global.writer.plane_bytes), 1);
}

/* ======== src/gpu/batch/order.h ======== */

/* Ranks run down a cluster's blocks and then across. Its sides are 1, 2 or 4, so half of one is its logarithm. */
CUBEMMI_DEVICE cubemmi_position cubemmi_place_in_cluster(const cubemmi_grid *grid, int rank) {
    const cubemmi_position place = {rank & (grid->cluster_m - 1),
                                    rank >> (grid->cluster_m / 2) & (grid->cluster_n - 1)};
    return place;
}

/* Which block an item stands for. A band is walked column by column, and every other band backwards, so that the
 * blocks in flight at one time cover few rows and columns and the turn finds its columns still in cache. */
CUBEMMI_DEVICE cubemmi_work cubemmi_locate(cubemmi_global_config global, const cubemmi_grid *grid, int64_t item) {
    const bool specialized = global.algorithm == CUBEMM_ALGORITHM_SPECIALIZED; /* its counts all fit an int */
    const int rank = specialized ? cubemmi_rank_in_cluster() : 0;
    const cubemm_size block = global.stage.block;
    const cubemmi_position place = cubemmi_place_in_cluster(grid, rank);
    cubemmi_work work = CUBEMM_ZERO;
    int64_t band = item;
    if (grid->items > grid->matrix_items.value) {
        band = cubemmi_peel(&item, &grid->matrix_items, specialized);
        if (grid->workspace_splits.value > 1) work.split = cubemmi_peel(&item, &grid->workspace_splits, specialized);
        work.batch = cubemmi_unflatten(item, &grid->batch, specialized);
    }
    if (specialized || grid->matrix_items.value > 1) {
        work.col = cubemmi_peel(&band, &grid->band_items, specialized);
        work.row =
            cubemmi_peel(&work.col, band == grid->last_band ? &grid->last_band_rows : &grid->band_rows, specialized);
        work.row += band * grid->band_rows.value;
        if (band & 1) work.col = grid->item_cols - 1 - work.col;
    }
    work.row = cubemmi_fit((work.row * grid->cluster_m + place.row) * block.m, specialized);
    work.col = cubemmi_fit((work.col * grid->cluster_n + place.col) * block.n, specialized);
    work.first_k =
        cubemmi_fit((work.split * grid->cluster_splits + (grid->cluster_splits > 1 ? rank : 0)) * grid->steps * block.k,
                    specialized);
    return work;
}

/* ======== src/gpu/global/ring.h ======== */

/* The specialized algorithm's ring of stages: two planes keep it full by TMA, one for each input, and the others empty
 * it. The ring runs on from block to block, so the next block's loads overlap this one's epilogue.
 *
 * Each slot has two barriers. `full` ends a phase when the slot's bytes have landed, and `empty` when every plane that
 * reads the slot, in every cube that shares the loads, has let go of it. */

typedef struct cubemmi_ring {
    cubemmi_shared memory, barriers;
    int slot, phase;
} cubemmi_ring;

CUBEMMI_DEVICE cubemmi_shared cubemmi_full_barrier(const cubemmi_ring *ring, int slot) {
    return ring->barriers + (uint32_t)(2 * slot * CUBEMMI_BARRIER_SIZE);
}

CUBEMMI_DEVICE cubemmi_shared cubemmi_empty_barrier(const cubemmi_ring *ring, int slot) {
    return cubemmi_full_barrier(ring, slot) + CUBEMMI_BARRIER_SIZE;
}

/* Two teams take turns at the ring; these barriers follow the slots'. */
CUBEMMI_DEVICE cubemmi_shared cubemmi_turn_barrier(const cubemmi_ring *ring, int stages, int team) {
    return cubemmi_full_barrier(ring, stages) + (uint32_t)(team * CUBEMMI_BARRIER_SIZE);
}

CUBEMMI_DEVICE void cubemmi_next_slot(cubemmi_ring *ring, int stages) {
    const bool wraps = ring->slot == stages - 1;
    ring->slot = wraps ? 0 : ring->slot + 1;
    ring->phase ^= wraps;
}

CUBEMMI_DEVICE void cubemmi_skip_slots(cubemmi_ring *ring, int stages, int count) {
    const uint32_t position = (uint32_t)(ring->slot + count);
    ring->slot = (int)(position % (uint32_t)stages);
    ring->phase ^= (int)(position / (uint32_t)stages % 2);
}

CUBEMMI_DEVICE int cubemmi_sharing_cubes(const cubemmi_grid *grid) {
    return grid->cluster_m * grid->cluster_n;
}

/* One unit starts every barrier, as the hardware would take a plane's lanes one by one. */
CUBEMMI_DEVICE void cubemmi_init_ring(cubemmi_global_config global, const cubemmi_grid *grid, const cubemmi_ring *ring,
                                      int plane) {
    const int cubes = cubemmi_sharing_cubes(grid);
    if (plane == 0 && cubemmi_elect()) {
        CUBEMMI_UNROLL
        for (int slot = 0; slot < global.stages; slot++) {
            cubemmi_init_barrier(cubemmi_full_barrier(ring, slot), CUBEMMI_PRODUCERS);
            cubemmi_init_barrier(cubemmi_empty_barrier(ring, slot), global.stage.planes * cubes);
        }
        cubemmi_init_barrier(cubemmi_turn_barrier(ring, global.stages, 0), global.stage.planes);
        cubemmi_init_barrier(cubemmi_turn_barrier(ring, global.stages, 1), global.stage.planes);
        cubemmi_publish_barriers();
    }
    cubemmi_sync_cube();
    if (cubes > 1) cubemmi_meet_cluster();
}

/* A cube must outlive its neighbours' last arrivals on its barriers. */
CUBEMMI_DEVICE void cubemmi_await_empty_ring(cubemmi_ring *ring, int stages) {
    CUBEMMI_ROLLED
    for (int i = 0; i < stages; i++) {
        cubemmi_await_phase(cubemmi_empty_barrier(ring, ring->slot), ring->phase ^ 1);
        cubemmi_next_slot(ring, stages);
    }
}

/* ======== src/gpu/global/producer.h ======== */

/* Fills the ring with one input's stages. A lone unit is slow at arithmetic, and a small stage lasts about a hundred
 * clocks, so all that can be is worked out before the loop over K. */

/* The cubes that need the same stage each load some of its rows, for all of them. A K-major stage is one panel. */
typedef struct cubemmi_producer {
    const cubemmi_tensor_map *map;
    const cubemmi_view *input;
    bool is_rhs, k_major;
    int cube_bits; /* their ranks, or 0 for this cube alone */
    int first_row, panels, bytes;
    uint32_t offset; /* of this cube's rows in a slot */
} cubemmi_producer;

CUBEMMI_DEVICE cubemmi_producer cubemmi_make_producer(cubemmi_stage_config stage, const cubemmi_arguments *arguments,
                                                      bool is_rhs) {
    const cubemmi_grid *const grid = &arguments->grid;
    const cubemmi_position place = cubemmi_place_in_cluster(grid, cubemmi_rank_in_cluster());
    const int extent = is_rhs ? stage.block.n : stage.block.m, size = cubemmi_size_of(stage.lhs.type);
    const int cubes = is_rhs ? grid->cluster_m : grid->cluster_n;
    const int column_bits = ((1 << grid->cluster_m) - 1) << (place.col * grid->cluster_m);
    const int row_bits = (grid->cluster_m > 1 ? 1 | 1 << 2 : (1 << grid->cluster_n) - 1) << place.row;
    cubemmi_producer producer = CUBEMM_ZERO;
    producer.map = is_rhs ? &arguments->rhs_map : &arguments->lhs_map;
    producer.input = is_rhs ? &arguments->rhs : &arguments->lhs;
    producer.is_rhs = is_rhs;
    producer.k_major = !(stage.lhs.follows_global || stage.rhs.follows_global) || producer.input->k_major;
    producer.cube_bits = cubes == 1 ? 0 : is_rhs ? column_bits : row_bits;
    producer.first_row = (is_rhs ? place.row : place.col) * (producer.k_major ? extent : stage.block.k) >> (cubes / 2);
    producer.panels = producer.k_major ? 1 : extent * size / CUBEMMI_SWIZZLE_BYTES;
    producer.bytes = is_rhs ? stage.rhs.bytes : stage.lhs.bytes;
    producer.offset = (uint32_t)((is_rhs ? stage.lhs.bytes : 0) + producer.first_row * CUBEMMI_SWIZZLE_BYTES);
    return producer;
}

CUBEMMI_DEVICE cubemmi_box cubemmi_first_box(const cubemmi_producer *producer, const cubemmi_work *work) {
    const int first = (int)(producer->is_rhs ? work->col : work->row), k = (int)work->first_k;
    return cubemmi_box_of(producer->map, producer->input, work->batch, producer->k_major ? k : first,
                          (producer->k_major ? first : k) + producer->first_row);
}

/* Since a stage is one swizzled row deep, its depth is also the width of a panel. */
CUBEMMI_DEVICE void cubemmi_prefetch_stages(cubemmi_stage_config stage, const cubemmi_producer *producer,
                                            cubemmi_box box, int steps) {
    CUBEMMI_ROLLED
    for (int step = 0; step < steps; step++) {
        cubemmi_box panel = box;
        CUBEMMI_ROLLED
        for (int i = 0; i < producer->panels; i++, panel.inner += stage.block.k) cubemmi_prefetch_box(panel);
        box.inner += producer->k_major ? stage.block.k : 0;
        box.outer += producer->k_major ? 0 : stage.block.k;
    }
}

CUBEMMI_DEVICE void cubemmi_load_stages(cubemmi_global_config global, const cubemmi_producer *producer, cubemmi_box box,
                                        int steps, cubemmi_ring *ring, bool k_major, bool shared) {
    const int depth = global.stage.block.k;
    CUBEMMI_ROLLED
    for (int step = 0; step < steps; step++) {
        const cubemmi_shared full = cubemmi_full_barrier(ring, ring->slot);
        cubemmi_shared to = ring->memory + (uint32_t)(ring->slot * global.stage_bytes) + producer->offset;
        cubemmi_box panel = box;
        cubemmi_await_phase(cubemmi_empty_barrier(ring, ring->slot), ring->phase ^ 1);
        cubemmi_arrive_expecting(full, producer->bytes);
        CUBEMMI_ROLLED
        for (int i = 0; i < (k_major ? 1 : producer->panels); i++) {
            if (shared)
                cubemmi_multicast_box(to, panel, full, producer->cube_bits);
            else
                cubemmi_load_box(to, panel, full);
            to += (uint32_t)(depth * CUBEMMI_SWIZZLE_BYTES);
            panel.inner += depth;
        }
        *(k_major ? &box.inner : &box.outer) += depth;
        cubemmi_next_slot(ring, global.stages);
    }
}

/* Each kind of load has its own copy of the loop. */
CUBEMMI_DEVICE void cubemmi_produce_block(cubemmi_global_config global, const cubemmi_producer *producer,
                                          cubemmi_box box, int steps, cubemmi_ring *ring) {
    if (producer->k_major && producer->cube_bits)
        cubemmi_load_stages(global, producer, box, steps, ring, true, true);
    else if (producer->k_major)
        cubemmi_load_stages(global, producer, box, steps, ring, true, false);
    else if (producer->cube_bits)
        cubemmi_load_stages(global, producer, box, steps, ring, false, true);
    else
        cubemmi_load_stages(global, producer, box, steps, ring, false, false);
}

/* ======== src/gpu/global/consumer.h ======== */

/* Multiplies the ring's stages, and writes the block. */

typedef struct cubemmi_consumer {
    cubemmi_ring ring;
    int plane;                /* in its team */
    cubemmi_shared scratch;   /* the writer's */
    cubemmi_shared next_turn; /* the other team's barrier, if there is another team */
    /* To let go of a slot, lane i arrives in cube i of those that share the loads. Other lanes have no address. */
    cubemmi_shared first_empty;
} cubemmi_consumer;

CUBEMMI_DEVICE cubemmi_shared cubemmi_first_empty_barrier(const cubemmi_grid *grid, const cubemmi_ring *ring) {
    const int cubes = cubemmi_sharing_cubes(grid);
    const int rank = cubes > 1 ? cubemmi_lane() & (cubes - 1) : cubemmi_rank_in_cluster();
    cubemmi_shared barrier = cubemmi_lane() < cubes ? cubemmi_in_cube(cubemmi_empty_barrier(ring, 0), rank) : 0;
    cubemmi_pin_i32(&barrier); /* or it would be worked out again for every stage */
    return barrier;
}

CUBEMMI_DEVICE void cubemmi_release_slot(const cubemmi_consumer *consumer, int slot) {
    cubemmi_arrive_if(consumer->first_empty + (uint32_t)(2 * slot * CUBEMMI_BARRIER_SIZE), consumer->first_empty != 0);
}

CUBEMMI_DEVICE void cubemmi_pass_turn(const cubemmi_consumer *consumer) {
    if (consumer->next_turn)
        cubemmi_arrive_if(cubemmi_in_cube(consumer->next_turn, cubemmi_rank_in_cluster()), cubemmi_lane() == 0);
}

CUBEMMI_DEVICE void cubemmi_start_slot(cubemmi_global_config global, cubemmi_wgmma wgmma, cubemmi_accumulator *sums,
                                       const cubemmi_consumer *consumer, bool first) {
    const cubemmi_ring *const ring = &consumer->ring;
    const int row = cubemmi_plane_origin(global, consumer->plane & -CUBEMMI_WARPGROUP_PLANES).row;
    cubemmi_await_phase(cubemmi_full_barrier(ring, ring->slot), ring->phase);
    cubemmi_start_warpgroup_stage(sums, global.stage, wgmma, ring->memory, ring->slot * global.stage_bytes, row, first);
}

/* With the first stage started. One stage's products stay in flight while the next stage's are started, so the tensor
 * cores never wait for us. */
CUBEMMI_DEVICE void cubemmi_finish_warpgroup_sum(cubemmi_global_config global, cubemmi_wgmma wgmma,
                                                 cubemmi_accumulator *sums, cubemmi_consumer *consumer, int steps) {
    CUBEMMI_ROLLED
    for (int left = steps - 1; left > 0; left--) {
        const int held = consumer->ring.slot;
        cubemmi_next_slot(&consumer->ring, global.stages);
        cubemmi_start_slot(global, wgmma, sums, consumer, false);
        cubemmi_await_earlier_wgmmas();
        cubemmi_release_slot(consumer, held);
    }
    cubemmi_pass_turn(consumer);
    cubemmi_await_all_wgmmas();
    cubemmi_wgmma_pin(global.stage.tile, sums, 0, global.stage.accumulators);
    cubemmi_release_slot(consumer, consumer->ring.slot);
    cubemmi_next_slot(&consumer->ring, global.stages);
}

/* Planes do not wait for each other here, so while one waits for its fragments another multiplies. */
CUBEMMI_DEVICE void cubemmi_plane_sum(cubemmi_global_config global, cubemmi_accumulator *sums,
                                      cubemmi_consumer *consumer, int steps) {
    cubemmi_ring *const ring = &consumer->ring;
    cubemmi_zero_sums(sums, global.stage.tile.accumulator, global.stage.accumulators);
    CUBEMMI_ROLLED
    for (int step = 0; step < steps; step++) {
        cubemmi_await_phase(cubemmi_full_barrier(ring, ring->slot), ring->phase);
        cubemmi_multiply_stage(sums, global.stage, ring->memory + (uint32_t)(ring->slot * global.stage_bytes),
                               cubemmi_plane_origin(global, consumer->plane));
        cubemmi_yield_to_tma();
        cubemmi_sync_plane();
        cubemmi_release_slot(consumer, ring->slot);
        cubemmi_next_slot(ring, global.stages);
    }
    cubemmi_pass_turn(consumer);
}

CUBEMMI_DEVICE void cubemmi_write_block(cubemmi_global_config global, const cubemmi_arguments *arguments,
                                        cubemmi_accumulator *sums, const cubemmi_work *work,
                                        const cubemmi_consumer *consumer) {
    const int splits = global.writer.sums_splits ? arguments->grid.cluster_splits : 1, plane = consumer->plane;
    cubemmi_shared scratch = consumer->scratch;
    if (global.writer.has_tma && arguments->epilogue.by_tma) {
        cubemmi_write_by_tma(global, arguments, sums, work, plane, scratch);
        return;
    }
    if (splits > 1) {
        /* A split has just one block for each cube, so the ring is free once the whole team is done with it. */
        cubemmi_sync_units(global.stage.units);
        scratch = consumer->ring.memory + (uint32_t)(plane * global.writer.strips * global.writer.strip_bytes);
    }
    cubemmi_write_strips(global, &arguments->epilogue, sums, work, plane, scratch, splits);
}

/* A warpgroup finds out where its block lies while the first products run. */
CUBEMMI_DEVICE void cubemmi_consume_block(cubemmi_global_config global, const cubemmi_arguments *arguments,
                                          cubemmi_wgmma wgmma, cubemmi_consumer *consumer, int item) {
    const bool by_warpgroup = global.stage.tile.flavor == CUBEMM_FLAVOR_WGMMA;
    const int steps = (int)arguments->grid.steps;
    cubemmi_accumulator sums;
    if (by_warpgroup) CUBEMMI_IN_LAYOUTS(arguments, cubemmi_start_slot, global, wgmma, &sums, consumer, true);
    const cubemmi_work work = cubemmi_locate(global, &arguments->grid, item);
    if (global.writer.has_tma && arguments->epilogue.by_tma)
        cubemmi_prefetch_addends(global, &arguments->epilogue, &work, consumer->plane);
    if (by_warpgroup)
        CUBEMMI_IN_LAYOUTS(arguments, cubemmi_finish_warpgroup_sum, global, wgmma, &sums, consumer, steps);
    else
        CUBEMMI_IN_LAYOUTS(arguments, cubemmi_plane_sum, global, &sums, consumer, steps);
    cubemmi_write_block(global, arguments, &sums, &work, consumer);
}

/* ======== src/gpu/batch/cube.h ======== */

/* The batch level: deals items to teams. Each cubemmi_run_<algorithm> is the whole body of that algorithm's kernels. */

/* One to one: a team does one item, and the hardware starts cubes as others end. */

CUBEMMI_DEVICE void cubemmi_run_direct(cubemmi_batch_config batch, const cubemmi_arguments *arguments) {
    if (cubemmi_cube() >= arguments->grid.items) return;
    const cubemmi_work work = cubemmi_locate(batch.global, &arguments->grid, cubemmi_cube());
    cubemmi_direct_block(batch.global.stage, arguments, &work);
}

CUBEMMI_DEVICE void cubemmi_run_multistage(cubemmi_batch_config batch, const cubemmi_arguments *arguments) {
    const int team = batch.teams > 1 ? cubemmi_plane() : 0;
    const int64_t item = cubemmi_cube() * batch.teams + team;
    if (item >= arguments->grid.items) return;
    const cubemmi_work work = cubemmi_locate(batch.global, &arguments->grid, item);
    cubemmi_await_earlier_kernels();
    cubemmi_admit_next_kernel();
    cubemmi_multistage_block(batch.global, arguments, &work,
                             cubemmi_shared_memory() + (uint32_t)(team * batch.team_bytes));
}

/* Persistent: there may be any number of clusters, and each takes every so-manyth item. */

CUBEMMI_DEVICE void cubemmi_run_producer(cubemmi_global_config global, const cubemmi_arguments *arguments,
                                         cubemmi_ring ring, bool is_rhs) {
    const cubemmi_grid *const grid = &arguments->grid;
    const cubemmi_producer producer = cubemmi_make_producer(global.stage, arguments, is_rhs);
    CUBEMMI_ROLLED
    for (int item = cubemmi_cluster(); item < (int)grid->items; item += cubemmi_cluster_count()) {
        const cubemmi_work work = cubemmi_locate(global, grid, item);
        const cubemmi_box box = cubemmi_first_box(&producer, &work);
        if (item == cubemmi_cluster()) {
            cubemmi_prefetch_stages(global.stage, &producer, box, producer.input->prefetch_steps);
            cubemmi_await_earlier_kernels();
            cubemmi_admit_next_kernel();
        }
        cubemmi_produce_block(global, &producer, box, (int)grid->steps, &ring);
    }
    if (cubemmi_sharing_cubes(grid) > 1) cubemmi_await_empty_ring(&ring, global.stages);
}

/* Two teams play ping-pong: they take the cube's items in turn, and one multiplies while the other writes. */
CUBEMMI_DEVICE void cubemmi_run_consumer(cubemmi_batch_config batch, const cubemmi_arguments *arguments,
                                         cubemmi_wgmma wgmma, cubemmi_ring ring, int cube_plane) {
    const cubemmi_global_config global = batch.global;
    const cubemmi_grid *const grid = &arguments->grid;
    const bool alternates = batch.teams > 1;
    const int team = alternates ? cube_plane / global.stage.planes : 0;
    cubemmi_consumer consumer = {ring, cube_plane - team * global.stage.planes,
                                 ring.memory + (uint32_t)(global.ring_bytes + cube_plane * global.writer.plane_bytes),
                                 alternates ? cubemmi_turn_barrier(&ring, global.stages, team ^ 1) : 0,
                                 cubemmi_first_empty_barrier(grid, &ring)};
    int turn = team ^ 1;
    if (team) cubemmi_skip_slots(&consumer.ring, global.stages, (int)grid->steps);
    cubemmi_await_earlier_kernels();
    CUBEMMI_ROLLED
    for (int item = cubemmi_cluster() + team * cubemmi_cluster_count(); item < (int)grid->items;
         item += batch.teams * cubemmi_cluster_count()) {
        if (alternates) cubemmi_await_phase(cubemmi_turn_barrier(&ring, global.stages, team), turn);
        cubemmi_consume_block(global, arguments, wgmma, &consumer, item);
        if (alternates) cubemmi_skip_slots(&consumer.ring, global.stages, (int)grid->steps);
        turn ^= 1;
    }
    cubemmi_await_stores(0);
}

/* Shared memory holds the ring, then each plane's scratch, then the barriers. */
CUBEMMI_DEVICE void cubemmi_run_specialized(cubemmi_batch_config batch, const cubemmi_arguments *arguments,
                                            cubemmi_wgmma wgmma) {
    const cubemmi_ring ring = {cubemmi_shared_memory(),
                               cubemmi_shared_memory() + (uint32_t)(batch.shared_bytes - CUBEMMI_BARRIER_BYTES), 0, 0};
    const int plane = cubemmi_plane(), load_plane = plane - batch.teams * batch.global.stage.planes;
    const bool lends = batch.load_planes == CUBEMMI_WARPGROUP_PLANES;
    if (load_plane == 0 && cubemmi_elect()) {
        cubemmi_prefetch_map(&arguments->lhs_map);
        cubemmi_prefetch_map(&arguments->rhs_map);
        if (arguments->epilogue.by_tma) cubemmi_prefetch_map(&arguments->out_map);
    }
    cubemmi_init_ring(batch.global, &arguments->grid, &ring, plane);
    if (load_plane >= 0) {
        if (lends) cubemmi_lend_registers();
        if (load_plane < CUBEMMI_PRODUCERS && cubemmi_elect())
            cubemmi_run_producer(batch.global, arguments, ring, load_plane == 1);
    } else {
        if (lends) cubemmi_borrow_registers();
        cubemmi_run_consumer(batch, arguments, wgmma, ring, plane);
    }
}

/* ======== src/cuda/kernels.h ======== */

/* Turns this shard's rows into kernels. */

#if !defined(CUBEMM_CUDA_SHARDS)
#define CUBEMMI_SHARD 0
#define CUBEMMI_OWNS(group) 1
#define CUBEMMI_KERNEL_LINKAGE static
#elif defined(CUBEMM_STATIC) || !defined(CUBEMM_CUDA_SHARD) || CUBEMM_CUDA_SHARD >= CUBEMM_CUDA_SHARDS
#error "CUBEMM_CUDA_SHARDS needs a CUBEMM_CUDA_SHARD below it, and cannot be combined with CUBEMM_STATIC"
#else
#define CUBEMMI_SHARD CUBEMM_CUDA_SHARD
#define CUBEMMI_OWNS(group) ((group) % CUBEMM_CUDA_SHARDS == CUBEMM_CUDA_SHARD)
#define CUBEMMI_KERNEL_LINKAGE extern "C"
#endif

#define CUBEMMI_ROW_CONFIG(...) cubemmi_expand(CUBEMMI_ROW_BLUEPRINT(__VA_ARGS__))

/* Only a warpgroup tile has an instruction to spell out and hand down. */
#define CUBEMMI_PRELUDE_reg(instruction, inputs, n)
#define CUBEMMI_PRELUDE_vec(instruction, inputs, n)
#define CUBEMMI_PRELUDE_mma(instruction, inputs, n)
#define CUBEMMI_PRELUDE_wgmma(instruction, inputs, n)                  \
    CUBEMMI_DEVICE void instruction(cubemmi_wgmma_operands operands) { \
        CUBEMMI_WGMMA_##inputs(operands, n);                           \
    }
#define CUBEMMI_INSTRUCTION_mma(instruction) NULL
#define CUBEMMI_INSTRUCTION_wgmma(instruction) instruction
#define CUBEMMI_ROW_PRELUDE(instruction, inputs, flavor, algorithm, m, n, ...) \
    CUBEMMI_PRELUDE_##flavor(instruction, inputs, n)

/* A kernel names its algorithm's body, since choosing among them by a constant would triple the build time. */
#define CUBEMMI_BODY_direct(instruction) cubemmi_run_direct(config, &arguments)
#define CUBEMMI_BODY_multistage(instruction) cubemmi_run_multistage(config, &arguments)
#define CUBEMMI_BODY_specialized(instruction) cubemmi_run_specialized(config, &arguments, instruction)
#define CUBEMMI_ROW_BODY(instruction, inputs, flavor, algorithm, ...) \
    CUBEMMI_BODY_##algorithm(CUBEMMI_INSTRUCTION_##flavor(instruction))

/* The kernel is empty for a target that lacks its tile's instructions. */
#define CUBEMMI_DEFINE_ROW(...)                                                                                     \
    CUBEMMI_STATIC_ASSERT(                                                                                          \
        !cubemmi_validate(CUBEMMI_ROW_BLUEPRINT(__VA_ARGS__), cubemmi_unlimited_device(CUBEMMI_PLANE_SIZE)).broken, \
        "invalid row " CUBEMMI_ROW_NAME(__VA_ARGS__));                                                              \
    CUBEMMI_ROW_PRELUDE(CUBEMMI_ROW_SYMBOL(_instruction, __VA_ARGS__), __VA_ARGS__)                                 \
    CUBEMMI_KERNEL_LINKAGE CUBEMMI_KERNEL(CUBEMMI_ROW_CONFIG(__VA_ARGS__).units,                                    \
                                          CUBEMMI_ROW_CONFIG(__VA_ARGS__).residency)                                \
        CUBEMMI_ROW_SYMBOL(, __VA_ARGS__)(CUBEMMI_PARAMETER cubemmi_arguments arguments) {                          \
        CUBEMMI_CONSTANT cubemmi_batch_config config = CUBEMMI_ROW_CONFIG(__VA_ARGS__);                             \
        CUBEMMI_CONSTANT bool compiled =                                                                            \
            !(config.global.stage.tile.features & ~cubemmi_features_of_target(CUBEMMI_TARGET));                     \
        if (compiled) CUBEMMI_ROW_BODY(CUBEMMI_ROW_SYMBOL(_instruction, __VA_ARGS__), __VA_ARGS__);                 \
    }

#define CUBEMMI_DECLARE_ROW(...)                                              \
    CUBEMMI_KERNEL_LINKAGE __global__ void CUBEMMI_ROW_SYMBOL(, __VA_ARGS__)( \
        CUBEMMI_PARAMETER cubemmi_arguments arguments);
CUBEMMI_CUDA_ROWS(CUBEMMI_DECLARE_ROW)

#if CUBEMMI_OWNS(0)
CUBEMMI_GROUP_0(CUBEMMI_DEFINE_ROW)
#endif
#if CUBEMMI_OWNS(1)
CUBEMMI_GROUP_1(CUBEMMI_DEFINE_ROW)
#endif
#if CUBEMMI_OWNS(2)
CUBEMMI_GROUP_2(CUBEMMI_DEFINE_ROW)
#endif
#if CUBEMMI_OWNS(3)
CUBEMMI_GROUP_3(CUBEMMI_DEFINE_ROW)
#endif
#if CUBEMMI_OWNS(4)
CUBEMMI_GROUP_4(CUBEMMI_DEFINE_ROW)
#endif
#if CUBEMMI_OWNS(5)
CUBEMMI_GROUP_5(CUBEMMI_DEFINE_ROW)
#endif
#if CUBEMMI_OWNS(6)
CUBEMMI_GROUP_6(CUBEMMI_DEFINE_ROW)
#endif
#if CUBEMMI_OWNS(7)
CUBEMMI_GROUP_7(CUBEMMI_DEFINE_ROW)
#endif
#if CUBEMMI_OWNS(8)
CUBEMMI_GROUP_8(CUBEMMI_DEFINE_ROW)
#endif
#if CUBEMMI_OWNS(9)
CUBEMMI_GROUP_9(CUBEMMI_DEFINE_ROW)
#endif
#if CUBEMMI_OWNS(10)
CUBEMMI_GROUP_10(CUBEMMI_DEFINE_ROW)
#endif
#if CUBEMMI_OWNS(11)
CUBEMMI_GROUP_11(CUBEMMI_DEFINE_ROW)
#endif
#if CUBEMMI_OWNS(12)
CUBEMMI_GROUP_12(CUBEMMI_DEFINE_ROW)
#endif
#endif

/* The host's side, which only the first shard holds. */
#if defined(CUBEMM_CUDA_IMPLEMENTATION) && CUBEMMI_SHARD == 0 && !defined(CUBEMMI_CUDA_HOST_INCLUDED)
#define CUBEMMI_CUDA_HOST_INCLUDED

/* ======== src/cuda/runtime.h ======== */

/* The vendor layer's host side: facts about the device, tensor maps and launches. It goes by return values alone and
 * never asks for the last error, which may be the caller's. */

#include <cuda.h> /* for its types only: nothing here links the driver */

CUBEMMI_HOST cubemm_status cubemmi_check(cudaError_t result, const char *doing, cubemm_error *error) {
    const bool absent = result == cudaErrorNoDevice || result == cudaErrorInsufficientDriver ||
                        result == cudaErrorStubLibrary || result == cudaErrorNoKernelImageForDevice ||
                        result == cudaErrorInvalidDeviceFunction || result == cudaErrorUnsupportedPtxVersion;
    if (result == cudaSuccess) return CUBEMM_OK;
    return CUBEMMI_FAIL(error,
                        absent                                ? CUBEMM_UNAVAILABLE
                        : result == cudaErrorMemoryAllocation ? CUBEMM_OUT_OF_MEMORY
                                                              : CUBEMM_BACKEND_ERROR,
                        "CUDA failed %s: %s", doing, cudaGetErrorString(result));
}

/* Never launched. Its bound tells the host which target's code this device got, which nothing else does for sm_90a. */
static __global__ void __launch_bounds__(32 * (CUBEMMI_TARGET == 91   ? 4
                                               : CUBEMMI_TARGET >= 90 ? 3
                                               : CUBEMMI_TARGET >= 80 ? 2
                                               : CUBEMMI_TARGET >= 75 ? 1
                                                                      : 5)) cubemmi_target_probe(void) {}

typedef CUresult (*cubemmi_map_encoder)(CUtensorMap *, CUtensorMapDataType, cuuint32_t, void *, const cuuint64_t *,
                                        const cuuint64_t *, const cuuint32_t *, const cuuint32_t *,
                                        CUtensorMapInterleave, CUtensorMapSwizzle, CUtensorMapL2promotion,
                                        CUtensorMapFloatOOBfill);

typedef struct cubemmi_gpu {
    int ordinal;
    cubemmi_device device;
    cubemmi_map_encoder encode_map;
} cubemmi_gpu;

CUBEMMI_HOST cudaError_t cubemmi_find_map_encoder(cubemmi_map_encoder *encoder) {
    void *function = NULL;
#if CUDART_VERSION >= 13000
    const cudaError_t result =
        cudaGetDriverEntryPointByVersion("cuTensorMapEncodeTiled", &function, 12000, cudaEnableDefault, NULL);
#else
    const cudaError_t result = cudaGetDriverEntryPoint("cuTensorMapEncodeTiled", &function, cudaEnableDefault, NULL);
#endif
    memcpy(encoder, &function, sizeof *encoder);
    return result == cudaSuccess && !function ? cudaErrorInsufficientDriver : result;
}

CUBEMMI_HOST cubemm_status cubemmi_query_gpu(cubemmi_gpu *gpu, cubemm_error *error) {
    static const int targets[] = {0, 75, 80, 90, 91};
    cubemmi_device *const device = &gpu->device;
    int major = 0, minor = 0, cache = 0, kilohertz = 0, memory_kilohertz = 0, bus_bits = 0;
    const struct {
        cudaDeviceAttr attribute;
        int *value;
    } queries[] = {{cudaDevAttrComputeCapabilityMajor, &major},
                   {cudaDevAttrComputeCapabilityMinor, &minor},
                   {cudaDevAttrWarpSize, &device->plane_size},
                   {cudaDevAttrMaxThreadsPerBlock, &device->max_cube_units},
                   {cudaDevAttrMaxSharedMemoryPerBlockOptin, &device->max_shared_bytes},
                   {cudaDevAttrMultiProcessorCount, &device->multiprocessors},
                   {cudaDevAttrMaxSharedMemoryPerMultiprocessor, &device->multiprocessor_shared_bytes},
                   {cudaDevAttrL2CacheSize, &cache},
                   {cudaDevAttrClockRate, &kilohertz},
                   {cudaDevAttrMemoryClockRate, &memory_kilohertz},
                   {cudaDevAttrGlobalMemoryBusWidth, &bus_bits}};
    cudaFuncAttributes probe = CUBEMM_ZERO;
    for (size_t i = 0; i < sizeof queries / sizeof *queries; i++)
        CUBEMMI_TRY(cubemmi_check(cudaDeviceGetAttribute(queries[i].value, queries[i].attribute, gpu->ordinal),
                                  "to describe the device", error));
    CUBEMMI_TRY(cubemmi_check(cudaFuncGetAttributes(&probe, (const void *)cubemmi_target_probe),
                              "to load this build's code for the device", error));
    device->features = cubemmi_features_of_target(targets[probe.maxThreadsPerBlock / 32 % 5]);
    device->architecture = 10 * major + minor;
    device->cache_bytes = cache;
    device->megahertz = cubemmi_max(kilohertz / 1000, 1);
    device->memory_bytes_per_microsecond =
        cubemmi_max(memory_kilohertz / 1000 * (bus_bits / 4), 1); /* two transfers a clock */
    if (!(device->features & CUBEMMI_FEATURE_TMA)) return CUBEMM_OK;
    return cubemmi_check(cubemmi_find_map_encoder(&gpu->encode_map), "to find cuTensorMapEncodeTiled", error);
}

/* A race between threads only repeats the query: the first to finish writes the slot, once. */
#if defined(_MSC_VER)
#include <intrin.h>
#define CUBEMMI_READ_STATE(state) _InterlockedOr(state, 0)
#define CUBEMMI_CHANGE_STATE(state, from, to) (_InterlockedCompareExchange(state, to, from) == (from))
#else
#define CUBEMMI_READ_STATE(state) __atomic_load_n(state, __ATOMIC_ACQUIRE)
#define CUBEMMI_CHANGE_STATE(state, from, to) __sync_bool_compare_and_swap(state, from, to)
#endif

CUBEMMI_HOST cubemm_status cubemmi_current_gpu(cubemmi_gpu *gpu, cubemm_error *error) {
    enum { EMPTY, WRITING, READY, SLOTS = 64 };
    static cubemmi_gpu known[SLOTS];
    static long states[SLOTS];
    memset(gpu, 0, sizeof *gpu);
    CUBEMMI_TRY(cubemmi_check(cudaGetDevice(&gpu->ordinal), "to find a device", error));
    const int slot = gpu->ordinal;
    if (slot < SLOTS && CUBEMMI_READ_STATE(&states[slot]) == READY) {
        *gpu = known[slot];
        return CUBEMM_OK;
    }
    CUBEMMI_TRY(cubemmi_query_gpu(gpu, error));
    if (slot < SLOTS && CUBEMMI_CHANGE_STATE(&states[slot], EMPTY, WRITING)) {
        known[slot] = *gpu;
        (void)CUBEMMI_CHANGE_STATE(&states[slot], WRITING, READY);
    }
    return CUBEMM_OK;
}

/* What would make the call faster, or NULL. */
CUBEMMI_HOST const char *cubemmi_advice(const cubemm_problem *problem, const cubemmi_device *device) {
    const bool narrow = cubemmi_size_of(problem->lhs.type) < 4 ||
                        (problem->lhs.type == CUBEMM_F32 && problem->precision != CUBEMM_PRECISION_FULL);
    if (narrow && device->architecture == 90 && !(device->features & CUBEMMI_FEATURE_WGMMA))
        return "this GPU's fastest kernels need a build with -gencode arch=compute_90a,code=sm_90a";
    if (device->architecture >= 80 && !(device->features & CUBEMMI_FEATURE_MMA))
        return "this build is for an older GPU; -arch=native is faster";
    return NULL;
}

/* A tensor for TMA, the contiguous axis first, and the box that one instruction moves. */
typedef struct cubemmi_map_shape {
    const char *data;
    int element_size;
    bool to_tf32; /* round on the way in */
    uint64_t extents[2 + CUBEMMI_TMA_BATCH_RANK], byte_strides[1 + CUBEMMI_TMA_BATCH_RANK];
    int box_bytes, box_rows;
    bool unswizzled; /* otherwise the swizzle is the box's width: 32, 64 or 128 bytes */
} cubemmi_map_shape;

CUBEMMI_HOST cubemm_status cubemmi_encode_map(cubemmi_tensor_map *map, const cubemmi_map_shape *shape,
                                              const cubemmi_gpu *gpu, cubemm_error *error) {
    const int size = shape->element_size;
    const cuuint32_t box[] = {(cuuint32_t)(shape->box_bytes / size), (cuuint32_t)shape->box_rows, 1, 1, 1},
                     steps[] = {1, 1, 1, 1, 1};
    const CUtensorMapDataType type = shape->to_tf32 ? CU_TENSOR_MAP_DATA_TYPE_TFLOAT32
                                     : size == 8    ? CU_TENSOR_MAP_DATA_TYPE_UINT64
                                     : size == 4    ? CU_TENSOR_MAP_DATA_TYPE_UINT32
                                     : size == 2    ? CU_TENSOR_MAP_DATA_TYPE_UINT16
                                                    : CU_TENSOR_MAP_DATA_TYPE_UINT8;
    const CUtensorMapSwizzle swizzle = shape->unswizzled         ? CU_TENSOR_MAP_SWIZZLE_NONE
                                       : shape->box_bytes == 128 ? CU_TENSOR_MAP_SWIZZLE_128B
                                       : shape->box_bytes == 64  ? CU_TENSOR_MAP_SWIZZLE_64B
                                                                 : CU_TENSOR_MAP_SWIZZLE_32B;
    CUtensorMap encoded;
    const CUresult result =
        gpu->encode_map(&encoded, type, 2 + CUBEMMI_TMA_BATCH_RANK, (void *)(uintptr_t)shape->data, shape->extents,
                        shape->byte_strides, box, steps, CU_TENSOR_MAP_INTERLEAVE_NONE, swizzle,
                        CU_TENSOR_MAP_L2_PROMOTION_L2_256B, CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE);
    if (result != CUDA_SUCCESS)
        return CUBEMMI_FAIL(error, CUBEMM_BACKEND_ERROR, "CUDA failed to encode a tensor map: driver error %d",
                            (int)result);
    memcpy(map, &encoded, sizeof *map);
    return CUBEMM_OK;
}

CUBEMMI_HOST cubemm_status cubemmi_launch(const void *function, void *argument, cubemmi_launch_shape shape,
                                          const cubemmi_gpu *gpu, const cubemm_options *options) {
    cudaLaunchAttribute attributes[2];
    cudaLaunchConfig_t config = CUBEMM_ZERO;
    config.gridDim = dim3((unsigned)shape.cubes.x, (unsigned)shape.cubes.y, (unsigned)shape.cubes.z);
    config.blockDim = dim3((unsigned)shape.units);
    config.dynamicSmemBytes = (size_t)shape.shared_bytes;
    config.stream = (cudaStream_t)options->stream;
    config.attrs = attributes;
    if (gpu->device.features & CUBEMMI_FEATURE_DEPENDENT_LAUNCH) {
        attributes[config.numAttrs].id = cudaLaunchAttributeProgrammaticStreamSerialization;
        attributes[config.numAttrs++].val.programmaticStreamSerializationAllowed = 1;
    }
    if (shape.cluster_cubes > 1) {
        cudaLaunchAttribute *const cluster = &attributes[config.numAttrs++];
        cluster->id = cudaLaunchAttributeClusterDimension;
        cluster->val.clusterDim.x = cluster->val.clusterDim.z = 1;
        cluster->val.clusterDim.y = (unsigned)shape.cluster_cubes;
    }
    /* Set on every launch, because the setting belongs to a context, which the caller may replace. */
    if (shape.shared_bytes > 48 * 1024)
        CUBEMMI_TRY(cubemmi_check(
            cudaFuncSetAttribute(function, cudaFuncAttributeMaxDynamicSharedMemorySize, shape.shared_bytes),
            "to reserve shared memory", options->error));
    return cubemmi_check(cudaLaunchKernelExC(&config, function, &argument), "to launch a kernel", options->error);
}

CUBEMMI_HOST cubemm_status cubemmi_launch_entry(const cubemmi_entry *entry, cubemmi_arguments *arguments,
                                                cubemmi_launch_shape shape, const cubemmi_gpu *gpu,
                                                const cubemm_options *options) {
    return cubemmi_launch((const void *)entry->function, arguments, shape, gpu, options);
}

/* ======== src/gpu/passes.h ======== */

/* The two passes over memory that may come before and after a product. Each unit takes every so-manyth task. */

enum { CUBEMMI_PASS_UNITS = 256 };

/* Copies an input into aligned rows. Both views have their rows along the destination's. */
typedef struct cubemmi_repacking {
    cubemmi_view from, to;
    int64_t tasks;
    /* Neighbouring tasks fill `run` vectors of a row and then move down: a whole row, or one sector if transposing. */
    cubemmi_divisor run, rows, runs;
    cubemmi_batch_shape batch;
} cubemmi_repacking;

/* One launch does both inputs' tasks, though either may have none. */
typedef struct cubemmi_repack_arguments {
    cubemmi_repacking lhs, rhs;
} cubemmi_repack_arguments;

/* Adds up the partial outputs of a split, of which there may be none, and applies the epilogue. */
typedef struct cubemmi_finish_arguments {
    cubemmi_epilogue epilogue;
    const char *partials; /* dense: splits, batches, rows, columns */
    int64_t tasks;
    int splits;
    cubemm_type accumulator;
    cubemmi_divisor cols, rows;
    cubemmi_batch_shape batch;
} cubemmi_finish_arguments;

CUBEMMI_DEVICE void cubemmi_repack_vector(const cubemmi_repacking *input, int64_t task, cubemm_type type) {
    const cubemmi_view *const from = &input->from, *const to = &input->to;
    const int64_t in_run = cubemmi_peel(&task, &input->run, false), row = cubemmi_peel(&task, &input->rows, false);
    const int64_t vector = cubemmi_peel(&task, &input->runs, false) * input->run.value + in_run;
    const int64_t col = vector * (CUBEMMI_VECTOR_BYTES / cubemmi_size_of(type));
    const cubemmi_batch_index batch = cubemmi_unflatten(task, &input->batch, false);
    const char *const source = cubemmi_matrix_of(from, batch) + row * from->row_stride + col * from->col_stride;
    cubemmi_store_global(
        cubemmi_matrix_of(to, batch) + row * to->row_stride + vector * CUBEMMI_VECTOR_BYTES,
        cubemmi_gather(source, from->col_stride, cubemmi_left_of(from->cols, col), type, type, CUBEMMI_VECTOR_BYTES),
        CUBEMMI_VECTOR_BYTES);
}

CUBEMMI_DEVICE void cubemmi_finish_element(const cubemmi_finish_arguments *arguments, int64_t task, cubemm_type type) {
    enum { TOGETHER = 8 };
    const int size = cubemmi_size_of(type);
    cubemmi_number sum = CUBEMM_ZERO;
    CUBEMMI_ROLLED
    for (int first = 0; first < arguments->splits; first += TOGETHER) {
        cubemmi_vector parts[TOGETHER];
        CUBEMMI_UNROLL
        for (int i = 0; i < TOGETHER; i++)
            parts[i] = cubemmi_load_global(arguments->partials + ((first + i) * arguments->tasks + task) * size, size,
                                           first + i < arguments->splits);
        CUBEMMI_UNROLL
        for (int i = 0; i < TOGETHER; i++) sum = cubemmi_add(type, sum, cubemmi_unpack(parts[i].words, 0, type));
    }
    const int64_t col = cubemmi_peel(&task, &arguments->cols, false),
                  row = cubemmi_peel(&task, &arguments->rows, false);
    const cubemmi_target target =
        cubemmi_target_of(&arguments->epilogue, cubemmi_unflatten(task, &arguments->batch, false), 0);
    cubemmi_write_element(sum, type, &arguments->epilogue, target, row, col);
}

CUBEMMI_DEVICE int64_t cubemmi_first_task(void) {
    return (int64_t)cubemmi_cluster() * CUBEMMI_PASS_UNITS + cubemmi_unit();
}
CUBEMMI_DEVICE int64_t cubemmi_task_stride(void) {
    return (int64_t)cubemmi_cluster_count() * CUBEMMI_PASS_UNITS;
}

static CUBEMMI_MAYBE_UNUSED CUBEMMI_KERNEL(CUBEMMI_PASS_UNITS, 4)
    cubemmi_repack(CUBEMMI_PARAMETER cubemmi_repack_arguments arguments) {
    cubemmi_await_earlier_kernels();
    cubemmi_admit_next_kernel();
    int64_t task = cubemmi_first_task();
    CUBEMMI_ROLLED
    for (int is_rhs = 0; is_rhs < 2; is_rhs++) {
        const cubemmi_repacking *const input = is_rhs ? &arguments.rhs : &arguments.lhs;
        const int size = cubemmi_size_of(input->from.type);
        for (; task < input->tasks; task += cubemmi_task_stride()) {
            if (size == 1) cubemmi_repack_vector(input, task, CUBEMM_U8);
            if (size == 2) cubemmi_repack_vector(input, task, CUBEMM_F16);
            if (size == 4) cubemmi_repack_vector(input, task, CUBEMM_I32);
            if (size == 8) cubemmi_repack_vector(input, task, CUBEMM_F64);
        }
        task -= input->tasks;
    }
}

static CUBEMMI_MAYBE_UNUSED CUBEMMI_KERNEL(CUBEMMI_PASS_UNITS, 4)
    cubemmi_finish(CUBEMMI_PARAMETER cubemmi_finish_arguments arguments) {
    cubemmi_await_earlier_kernels();
    cubemmi_admit_next_kernel();
    for (int64_t task = cubemmi_first_task(); task < arguments.tasks; task += cubemmi_task_stride()) {
        if (arguments.accumulator == CUBEMM_F32) cubemmi_finish_element(&arguments, task, CUBEMM_F32);
        if (arguments.accumulator == CUBEMM_F64) cubemmi_finish_element(&arguments, task, CUBEMM_F64);
        if (arguments.accumulator == CUBEMM_I32) cubemmi_finish_element(&arguments, task, CUBEMM_I32);
    }
}

/* ======== src/gpu/encode.h ======== */

/* Translates a job into a kernel's arguments. */

CUBEMMI_HOST cubemmi_view cubemmi_make_view(const char *data, const cubemm_operand *operand, int64_t rows,
                                            int64_t cols) {
    const int size = cubemmi_size_of(operand->type);
    cubemmi_view view = {(char *)(uintptr_t)data,
                         rows,
                         cols,
                         operand->row_stride * size,
                         operand->col_stride * size,
                         {0},
                         operand->type,
                         0,
                         false,
                         false};
    for (int axis = 0; axis < CUBEMM_MAX_BATCH_RANK; axis++)
        view.batch_strides[axis] = operand->batch_strides[axis] * size;
    return view;
}

CUBEMMI_HOST cubemmi_view cubemmi_input_view(const char *data, const cubemmi_input *input, int64_t k) {
    cubemmi_view view = cubemmi_make_view(data, &input->operand, input->extent, k);
    view.k_major = input->k_major;
    view.vectorized = input->rows.vectorized;
    return view;
}

CUBEMMI_HOST cubemmi_batch_shape cubemmi_make_batch_shape(int rank, const int64_t *extents) {
    cubemmi_batch_shape shape = CUBEMM_ZERO;
    shape.rank = rank;
    for (int axis = 0; axis + 1 < rank; axis++) shape.extents[axis] = cubemmi_make_divisor(extents[axis]);
    return shape;
}

CUBEMMI_HOST cubemmi_number cubemmi_make_number(double value, cubemm_type type) {
    const cubemmi_number number = {type == CUBEMM_F32 ? (float)value : 0,
                                   type == CUBEMM_I32 ? (uint32_t)(int32_t)value : 0, value};
    return number;
}

CUBEMMI_HOST cubemmi_epilogue cubemmi_make_epilogue(const cubemm_problem *problem, char *out, const char *bias) {
    const cubemm_type accumulator = cubemmi_accumulator_of(problem->lhs.type),
                      usual = cubemmi_usual_out_of(problem->lhs.type);
    cubemmi_epilogue epilogue = CUBEMM_ZERO;
    epilogue.out = cubemmi_make_view(out, &problem->out, problem->m, problem->n);
    epilogue.out.vectorized = cubemmi_rows_in(problem, problem->out, problem->m, problem->n).vectorized;
    epilogue.bias = cubemmi_make_view(bias, &problem->bias, problem->m, problem->n);
    epilogue.alpha = cubemmi_make_number(problem->alpha, accumulator);
    epilogue.beta = cubemmi_make_number(problem->beta, accumulator);
    epilogue.usual =
        problem->alpha == 1 && problem->beta == 0 && problem->out.type == usual &&
        (!bias || (problem->bias.type == usual && problem->bias.row_stride == 0 && problem->bias.col_stride == 1));
    epilogue.reads_out = problem->beta != 0;
    return epilogue;
}

/* Writes bare sums to the workspace, for cubemmi_finish. */
CUBEMMI_HOST cubemmi_epilogue cubemmi_make_partial_epilogue(const cubemm_problem *problem, char *partials) {
    const cubemm_operand
        dense = {cubemmi_accumulator_of(problem->lhs.type), CUBEMMI_VECTOR_BYTES, problem->n, 1, {0}, 0, 0},
        absent = CUBEMM_ZERO;
    cubemm_problem bare = *problem;
    int64_t elements = problem->m * problem->n;
    bare.out = dense;
    bare.bias = absent;
    bare.alpha = 1;
    bare.beta = 0;
    for (int axis = 0; axis < problem->batch_rank; axis++) {
        bare.out.batch_strides[axis] = elements;
        elements *= problem->batch_shape[axis];
    }
    cubemmi_epilogue epilogue = cubemmi_make_epilogue(&bare, partials, NULL);
    epilogue.split_stride = elements * cubemmi_size_of(dense.type);
    epilogue.out.vectorized = epilogue.out.vectorized && epilogue.split_stride % CUBEMMI_VECTOR_BYTES == 0;
    return epilogue;
}

CUBEMMI_HOST cubemmi_grid cubemmi_make_grid(const cubemmi_job *job, const cubemm_schedule *schedule) {
    const int64_t rows = cubemmi_ceil_div(job->block_rows, schedule->cluster_m),
                  band = cubemmi_min64(schedule->band, rows);
    cubemmi_grid grid = CUBEMM_ZERO;
    grid.item_cols = cubemmi_ceil_div(job->block_cols, schedule->cluster_n);
    grid.items = rows * grid.item_cols * schedule->workspace_splits * job->problem->batches;
    grid.steps = cubemmi_ceil_div(job->steps, (int64_t)schedule->cluster_splits * schedule->workspace_splits);
    grid.last_band = (rows - 1) / band;
    grid.matrix_items = cubemmi_make_divisor(rows * grid.item_cols);
    grid.band_items = cubemmi_make_divisor(band * grid.item_cols);
    grid.band_rows = cubemmi_make_divisor(band);
    grid.last_band_rows = cubemmi_make_divisor(rows - grid.last_band * band);
    grid.workspace_splits = cubemmi_make_divisor(schedule->workspace_splits);
    grid.cluster_m = schedule->cluster_m;
    grid.cluster_n = schedule->cluster_n;
    grid.cluster_splits = schedule->cluster_splits;
    grid.batch = cubemmi_make_batch_shape(job->problem->batch_rank, job->problem->batch_shape);
    return grid;
}

/* A broadcast batch axis gets extent 1. TMA wants a stride even for such axes, and any aligned one will do. */
CUBEMMI_HOST cubemmi_map_shape cubemmi_make_map_shape(const cubemm_problem *problem, const cubemmi_view *view,
                                                      const cubemmi_rows *rows) {
    const int size = cubemmi_size_of(view->type);
    cubemmi_map_shape shape = CUBEMM_ZERO;
    shape.data = view->data;
    shape.element_size = size;
    shape.extents[0] = (uint64_t)rows->length;
    shape.extents[1] = (uint64_t)rows->count;
    shape.byte_strides[0] =
        (uint64_t)(rows->count > 1 ? rows->stride * size : cubemmi_round_up(rows->length * size, CUBEMMI_VECTOR_BYTES));
    for (int axis = 0; axis < CUBEMMI_TMA_BATCH_RANK; axis++) {
        shape.extents[2 + axis] = view->batch_strides[axis] ? (uint64_t)problem->batch_shape[axis] : 1;
        shape.byte_strides[1 + axis] =
            view->batch_strides[axis] ? (uint64_t)view->batch_strides[axis] : shape.byte_strides[0];
    }
    return shape;
}

CUBEMMI_HOST cubemm_status cubemmi_encode_maps(cubemmi_arguments *arguments, const cubemmi_job *job,
                                               const cubemmi_gpu *gpu, cubemm_error *error) {
    const cubemmi_global_config *const global = &job->entry->config.global;
    const cubemm_problem *const problem = job->problem;
    for (int is_rhs = 0; is_rhs < 2; is_rhs++) {
        const cubemmi_input *const input = is_rhs != job->entry->kernel.blueprint.swapped ? &job->rhs : &job->lhs;
        cubemmi_map_shape shape =
            cubemmi_make_map_shape(problem, is_rhs ? &arguments->rhs : &arguments->lhs, &input->rows);
        shape.to_tf32 = global->stage.tile.tf32;
        shape.box_bytes = CUBEMMI_SWIZZLE_BYTES;
        shape.box_rows =
            cubemmi_outer_of(cubemmi_in_layout(is_rhs ? global->stage.rhs : global->stage.lhs, input->k_major)) /
            (is_rhs ? arguments->grid.cluster_m : arguments->grid.cluster_n);
        CUBEMMI_TRY(cubemmi_encode_map(is_rhs ? &arguments->rhs_map : &arguments->lhs_map, &shape, gpu, error));
    }
    if (!arguments->epilogue.by_tma) return CUBEMM_OK;
    const cubemmi_rows rows = cubemmi_rows_in(problem, problem->out, problem->m, problem->n);
    cubemmi_map_shape shape = cubemmi_make_map_shape(problem, &arguments->epilogue.out, &rows);
    shape.box_bytes = cubemmi_store_box_width(global->writer, problem->out.type);
    shape.box_rows = CUBEMMI_PLANE_ROWS;
    return cubemmi_encode_map(&arguments->out_map, &shape, gpu, error);
}

/* Prefetching delays the loads behind it, so it is only for weights that are likely to be cold. */
CUBEMMI_HOST int cubemmi_prefetch_steps(const cubemmi_job *job) {
    enum { DIRECT_STEPS = 1, RINGS = 1 };
    const cubemmi_global_config *const global = &job->entry->config.global;
    if (!cubemmi_is_skinny(job->problem)) return 0;
    return global->algorithm == CUBEMM_ALGORITHM_DIRECT ? DIRECT_STEPS : RINGS * global->stages;
}

CUBEMMI_HOST cubemmi_repacking cubemmi_make_repacking(const cubemm_problem *problem, const cubemmi_input *input,
                                                      const char *from, char *to) {
    const cubemmi_input copy = cubemmi_repacked(problem, input);
    const cubemm_operand source = input->k_major ? input->operand : cubemmi_transposed_operand(input->operand);
    const cubemm_operand target = input->k_major ? copy.operand : cubemmi_transposed_operand(copy.operand);
    const int64_t vectors = target.row_stride * cubemmi_size_of(target.type) / CUBEMMI_VECTOR_BYTES;
    cubemmi_repacking repacking = CUBEMM_ZERO;
    int64_t extents[CUBEMM_MAX_BATCH_RANK];
    for (int axis = 0; axis < CUBEMM_MAX_BATCH_RANK; axis++)
        extents[axis] = source.batch_strides[axis] ? problem->batch_shape[axis] : 1;
    repacking.from = cubemmi_make_view(from, &source, input->rows.count, input->rows.length);
    repacking.to = cubemmi_make_view(to, &target, input->rows.count, input->rows.length);
    repacking.tasks = target.end_byte / CUBEMMI_VECTOR_BYTES;
    repacking.run = cubemmi_make_divisor(source.row_stride == 1 ? 2 : vectors);
    repacking.rows = cubemmi_make_divisor(input->rows.count);
    repacking.runs = cubemmi_make_divisor(vectors / repacking.run.value);
    repacking.batch = cubemmi_make_batch_shape(problem->batch_rank, extents);
    return repacking;
}

/* ======== src/gpu/launch.h ======== */

/* Queues a plan's kernels: any repacking, the product, and the sum of its partial outputs. */

CUBEMMI_HOST cubemm_status cubemmi_launch_pass(const void *function, void *arguments, int64_t tasks,
                                               const cubemmi_gpu *gpu, const cubemm_options *options) {
    const cubemmi_launch_shape shape = {
        {cubemmi_min64(cubemmi_ceil_div(tasks, CUBEMMI_PASS_UNITS), 16 * (int64_t)gpu->device.multiprocessors), 1, 1},
        1,
        CUBEMMI_PASS_UNITS,
        0};
    return cubemmi_launch(function, arguments, shape, gpu, options);
}

/* Copies the inputs that the schedule names, and points the data at the copies. */
CUBEMMI_HOST cubemm_status cubemmi_launch_repack(const cubemmi_job *job, const cubemm_schedule *schedule,
                                                 cubemmi_data *data, char *lhs_copy, char *rhs_copy,
                                                 const cubemmi_gpu *gpu, const cubemm_options *options) {
    cubemmi_repack_arguments arguments = CUBEMM_ZERO;
    if (schedule->repack_lhs) {
        arguments.lhs = cubemmi_make_repacking(job->problem, &job->lhs, data->lhs, lhs_copy);
        data->lhs = lhs_copy;
    }
    if (schedule->repack_rhs) {
        arguments.rhs = cubemmi_make_repacking(job->problem, &job->rhs, data->rhs, rhs_copy);
        data->rhs = rhs_copy;
    }
    return cubemmi_launch_pass((const void *)cubemmi_repack, &arguments, arguments.lhs.tasks + arguments.rhs.tasks, gpu,
                               options);
}

CUBEMMI_HOST cubemm_status cubemmi_launch_finish(const cubemm_problem *problem, const cubemmi_data *data,
                                                 const char *partials, int splits, const cubemmi_gpu *gpu,
                                                 const cubemm_options *options) {
    cubemmi_finish_arguments arguments = {cubemmi_make_epilogue(problem, data->out, data->bias),
                                          partials,
                                          problem->batches * problem->m * problem->n,
                                          splits,
                                          cubemmi_accumulator_of(problem->lhs.type),
                                          cubemmi_make_divisor(problem->n),
                                          cubemmi_make_divisor(problem->m),
                                          cubemmi_make_batch_shape(problem->batch_rank, problem->batch_shape)};
    return cubemmi_launch_pass((const void *)cubemmi_finish, &arguments, arguments.tasks, gpu, options);
}

/* A line of clusters, which is folded if it is too long for one axis. */
CUBEMMI_HOST cubemmi_launch_shape cubemmi_shape_of(const cubemmi_batch_config *config, const cubemmi_grid *grid,
                                                   const cubemmi_device *device) {
    const int cluster_cubes = grid->cluster_m * grid->cluster_n * grid->cluster_splits;
    int64_t clusters = config->persistent ? grid->items : cubemmi_ceil_div(grid->items, config->teams);
    if (config->persistent && grid->cluster_splits == 1)
        clusters = cubemmi_min64(
            clusters, cubemmi_max(device->multiprocessors * cubemmi_resident_cubes(config, device) / cluster_cubes, 1));
    const int64_t folds = cubemmi_ceil_div(clusters, INT32_MAX);
    const cubemmi_launch_shape shape = {
        {cubemmi_ceil_div(clusters, folds), cluster_cubes, folds}, cluster_cubes, config->units, config->shared_bytes};
    return shape;
}

CUBEMMI_HOST cubemm_status cubemmi_launch_product(const cubemmi_job *job, const cubemm_schedule *schedule,
                                                  const cubemmi_data *data, char *partials, const cubemmi_gpu *gpu,
                                                  const cubemm_options *options) {
    const cubemmi_batch_config *const config = &job->entry->config;
    const cubemm_problem *const problem = job->problem;
    const bool swapped = job->entry->kernel.blueprint.swapped;
    cubemmi_arguments arguments = CUBEMM_ZERO;
    arguments.grid = cubemmi_make_grid(job, schedule);
    *(swapped ? &arguments.rhs : &arguments.lhs) = cubemmi_input_view(data->lhs, &job->lhs, problem->k);
    *(swapped ? &arguments.lhs : &arguments.rhs) = cubemmi_input_view(data->rhs, &job->rhs, problem->k);
    (arguments.rhs.rows >= arguments.lhs.rows ? &arguments.rhs : &arguments.lhs)->prefetch_steps =
        (int)cubemmi_min64(arguments.grid.steps, cubemmi_prefetch_steps(job));
    arguments.epilogue = schedule->workspace_splits > 1 ? cubemmi_make_partial_epilogue(problem, partials)
                                                        : cubemmi_make_epilogue(problem, data->out, data->bias);
    arguments.epilogue.by_tma = job->writes_by_tma && schedule->cluster_splits * schedule->workspace_splits == 1;
    if (config->global.algorithm == CUBEMM_ALGORITHM_SPECIALIZED)
        CUBEMMI_TRY(cubemmi_encode_maps(&arguments, job, gpu, options->error));

    return cubemmi_launch_entry(job->entry, &arguments, cubemmi_shape_of(config, &arguments.grid, &gpu->device), gpu,
                                options);
}

CUBEMMI_HOST cubemm_status cubemmi_launch_plan(const cubemm_plan *plan, cubemmi_data data, const cubemmi_gpu *gpu,
                                               const cubemm_options *options) {
    const cubemm_problem *const problem = &plan->problem;
    const cubemm_schedule *const schedule = &plan->schedule;
    if (!plan->kernel)
        return problem->batches ? cubemmi_launch_finish(problem, &data, NULL, 0, gpu, options) : CUBEMM_OK;
    cubemmi_job job = cubemmi_make_job((const cubemmi_entry *)plan->kernel, problem), repacked = job;
    cubemmi_apply_repacking(&repacked, schedule);
    const cubemmi_workspace_layout layout = cubemmi_lay_out_workspace(&repacked, schedule);
    char *const workspace =
        (char *)options->workspace + (layout.size ? -(uintptr_t)options->workspace % CUBEMMI_WORKSPACE_ALIGNMENT : 0);
    if (schedule->repack_lhs || schedule->repack_rhs)
        CUBEMMI_TRY(cubemmi_launch_repack(&job, schedule, &data, workspace, workspace + layout.rhs, gpu, options));
    CUBEMMI_TRY(cubemmi_launch_product(&repacked, schedule, &data, workspace + layout.partials, gpu, options));
    if (schedule->workspace_splits == 1) return CUBEMM_OK;
    return cubemmi_launch_finish(problem, &data, workspace + layout.partials, schedule->workspace_splits, gpu, options);
}

/* ======== src/gpu/calls.h ======== */

/* What a GPU back end's public functions do, given its table. */

/* Completes a plan of which only the problem is set. */
CUBEMMI_HOST cubemm_status cubemmi_gpu_choose(cubemmi_table table, cubemm_plan *plan, const cubemmi_gpu *gpu,
                                              const cubemm_options *options) {
    CUBEMMI_TRY(cubemmi_select(plan, table.entries, table.count, &gpu->device, options));
    plan->advice = cubemmi_advice(&plan->problem, &gpu->device);
    plan->device = gpu->ordinal;
    plan->backend = table.backend;
    return CUBEMM_OK;
}

CUBEMMI_HOST cubemm_status cubemmi_gpu_plan(cubemmi_table table, cubemm_plan *plan, double alpha, cubemm_tensor lhs,
                                            cubemm_tensor rhs, double beta, cubemm_tensor out,
                                            const cubemm_options *options) {
    cubemm_plan made = CUBEMM_ZERO;
    cubemmi_gpu gpu;
    options = cubemmi_begin_call(options);
    if (!plan) return CUBEMMI_REFUSE(options->error, "the plan is NULL");
    *plan = made;
    CUBEMMI_TRY(cubemmi_make_problem(&made.problem, alpha, &lhs, &rhs, beta, &out, options));
    CUBEMMI_TRY(cubemmi_current_gpu(&gpu, options->error));
    CUBEMMI_TRY(cubemmi_gpu_choose(table, &made, &gpu, options));
    *plan = made;
    return CUBEMM_OK;
}

/* Lowers the operand's alignment to the data's, and returns whether that changed it. */
CUBEMMI_HOST bool cubemmi_realign(cubemm_operand *operand, const void *data) {
    if (cubemmi_alignment_of(data) >= operand->alignment) return false;
    operand->alignment = cubemmi_alignment_of(data);
    return true;
}

CUBEMMI_HOST cubemm_status cubemmi_gpu_run(cubemmi_table table, const cubemm_plan *plan, const void *lhs,
                                           const void *rhs, void *out, const cubemm_options *options) {
    cubemm_plan again = CUBEMM_ZERO;
    cubemmi_data data;
    cubemmi_gpu gpu;
    options = cubemmi_begin_call(options);
    CUBEMMI_TRY(cubemmi_check_plan(plan, table.backend, options->error));
    CUBEMMI_TRY(cubemmi_bind(&data, &plan->problem, lhs, rhs, out, options));
    CUBEMMI_TRY(cubemmi_current_gpu(&gpu, options->error));
    again.problem = plan->problem;
    bool stale = gpu.ordinal != plan->device || options->workspace_size < plan->workspace_size;
    stale |= cubemmi_realign(&again.problem.lhs, data.lhs);
    stale |= cubemmi_realign(&again.problem.rhs, data.rhs);
    stale |= cubemmi_realign(&again.problem.out, data.out);
    stale |= cubemmi_realign(&again.problem.bias, data.bias);
    if (stale) {
        cubemm_options choosing = *options;
        choosing.kernel = plan->forced ? plan->kernel : NULL;
        choosing.strategy = NULL;
        choosing.blueprint = NULL;
        choosing.schedule = plan->forced ? &plan->schedule : NULL;
        CUBEMMI_TRY(cubemmi_gpu_choose(table, &again, &gpu, &choosing));
    }
    return cubemmi_launch_plan(stale ? &again : plan, data, &gpu, options);
}

CUBEMMI_HOST cubemm_status cubemmi_gpu_gemm(cubemmi_table table, double alpha, cubemm_tensor lhs, cubemm_tensor rhs,
                                            double beta, cubemm_tensor out, const cubemm_options *options) {
    cubemm_plan plan;
    CUBEMMI_TRY(cubemmi_gpu_plan(table, &plan, alpha, lhs, rhs, beta, out, options));
    return cubemmi_gpu_run(table, &plan, lhs.data, rhs.data, out.data, options);
}

/* ======== src/cuda/calls.h ======== */

/* The public functions. */

#define CUBEMMI_ROW_ENTRY(...)                                            \
    {{CUBEMMI_ROW_NAME(__VA_ARGS__), CUBEMMI_ROW_BLUEPRINT(__VA_ARGS__)}, \
     CUBEMMI_ROW_CONFIG(__VA_ARGS__),                                     \
     CUBEMMI_ROW_SYMBOL(, __VA_ARGS__)},

/* The last entry is empty, so that a build with every type left out still has an array. */
static CUBEMMI_CONSTANT cubemmi_entry cubemmi_cuda_table[] = {CUBEMMI_CUDA_ROWS(CUBEMMI_ROW_ENTRY) CUBEMM_ZERO};

CUBEMM_API int cubemm_cuda_kernel_count(void) {
    return (int)(sizeof cubemmi_cuda_table / sizeof *cubemmi_cuda_table) - 1;
}

CUBEMM_API const cubemm_kernel *cubemm_cuda_kernel(int index) {
    return index >= 0 && index < cubemm_cuda_kernel_count() ? &cubemmi_cuda_table[index].kernel : NULL;
}

CUBEMMI_HOST cubemmi_table cubemmi_cuda_kernels(void) {
    const cubemmi_table table = {CUBEMM_BACKEND_CUDA, cubemmi_cuda_table, cubemm_cuda_kernel_count()};
    return table;
}

CUBEMM_API cubemm_status cubemm_cuda_plan_gemm(cubemm_plan *plan, double alpha, cubemm_tensor lhs, cubemm_tensor rhs,
                                               double beta, cubemm_tensor out, const cubemm_options *options) {
    return cubemmi_gpu_plan(cubemmi_cuda_kernels(), plan, alpha, lhs, rhs, beta, out, options);
}

CUBEMM_API cubemm_status cubemm_cuda_run(const cubemm_plan *plan, const void *lhs, const void *rhs, void *out,
                                         const cubemm_options *options) {
    return cubemmi_gpu_run(cubemmi_cuda_kernels(), plan, lhs, rhs, out, options);
}

CUBEMM_API cubemm_status cubemm_cuda_gemm(double alpha, cubemm_tensor lhs, cubemm_tensor rhs, double beta,
                                          cubemm_tensor out, const cubemm_options *options) {
    return cubemmi_gpu_gemm(cubemmi_cuda_kernels(), alpha, lhs, rhs, beta, out, options);
}

CUBEMM_API cubemm_status cubemm_cuda_matmul(cubemm_tensor lhs, cubemm_tensor rhs, cubemm_tensor out,
                                            const cubemm_options *options) {
    return cubemm_cuda_gemm(1, lhs, rhs, 0, out, options);
}
#endif
