/* Estimates a GPU kernel's time, in clocks, from the work of the busiest multiprocessor and the traffic to memory. Only
 * the order of the estimates matters. */

/* Multiply-adds in one clock of a multiprocessor, from the vendors' data sheets. */
typedef struct cubemmi_rates {
    int architecture;
    double f32, f64, mma_f16, mma_f64;
} cubemmi_rates;

CUBEMMI_HOST const cubemmi_rates *cubemmi_rates_of(const cubemmi_device *device) {
    static const cubemmi_rates known[] = {{75, 64, 2, 512, 2},       {80, 64, 32, 1024, 64},  {90, 128, 64, 1400, 128},
                                          {100, 128, 64, 1024, 64},  {908, 64, 32, 512, 128}, {910, 64, 64, 512, 128},
                                          {942, 128, 64, 1024, 128}, {1100, 128, 4, 512, 4}};
    static const cubemmi_rates desktop = {0, 128, 2, 256, 2};
    for (size_t i = 0; i < sizeof known / sizeof *known; i++)
        if (known[i].architecture == device->architecture) return &known[i];
    return &desktop;
}

CUBEMMI_HOST double cubemmi_peak_rate(const cubemmi_tile_config *tile, const cubemmi_device *device) {
    const cubemmi_rates *const rates = cubemmi_rates_of(device);
    const int size = cubemmi_size_of(tile->lhs);
    if (tile->flavor == CUBEMM_FLAVOR_WGMMA) return 4096.0 / size;
    if (tile->cores) return size >= 4 ? rates->mma_f64 : rates->mma_f16; /* AMD's f32 and f64 run at one rate */
    if (cubemmi_uses_tensor_cores(tile->flavor)) return size == 8 ? rates->mma_f64 : rates->mma_f16 * 2 / size;
    if (cubemmi_is_integer(tile->accumulator)) return size == 8 ? 16 : 64;
    return size == 8 ? rates->f64 : rates->f32;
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
static const double cubemmi_cost_ring_step = 150;      /* a persistent step's least time */
static const double cubemmi_cost_barrier = 150;        /* a multistage step's */
static const double cubemmi_cost_lone_plane = 1.3;     /* the slowdown of a plane that has a scheduler to itself */
static const double cubemmi_cost_vector_copy = 0.12;   /* for each 16 bytes staged, as are the next two */
static const double cubemmi_cost_element_copy = 0.25;
static const double cubemmi_cost_gather = 1.2;
static const double cubemmi_cost_decoded_group = 1.5; /* for each 32 values, as is the next */
static const double cubemmi_cost_decoded_elements = 25;
static const double cubemmi_cost_gather_latency = 700;
static const double cubemmi_cost_widening = 2;     /* of a direct kernel's element, in multiply-adds */
static const double cubemmi_cost_tma_write = 0.03; /* for each byte of out, as are the next two */
static const double cubemmi_cost_strip_write = 0.07;
static const double cubemmi_cost_narrow_write = 0.3;
static const double cubemmi_cost_curve = 0.14; /* for each element: two special functions, at 16 a clock */
static const double cubemmi_cost_strip_latency = 500;
static const double cubemmi_cost_hidden_write = 0.2; /* the share that shows when another team multiplies meanwhile */
static const double cubemmi_cost_persistent_block = 500; /* to start and end one, as are the next two */
static const double cubemmi_cost_multistage_block = 1500;
static const double cubemmi_cost_direct_block = 800;
static const double cubemmi_cost_persistent_start = 700;
static const double cubemmi_cost_lone_start = 600;
static const double cubemmi_cost_cluster_start = 300; /* for each other cube that shares the loads */
static const double cubemmi_cost_split_start = 1500;
static const double cubemmi_cost_split_sum = 0.08; /* for each byte of sums */
static const double cubemmi_cost_lean = 0.97;      /* what is left after dropping the bounds, or 64-bit offsets */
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

/* That meet one matrix of rhs. */
CUBEMMI_HOST int64_t cubemmi_likely_rows(const cubemmi_problem *problem) {
    return problem->grouped ? cubemmi_ceil_div(problem->m, problem->batches) : problem->m;
}

/* A few rows against a large matrix, as in decoding, whose weights are taken to be in no cache. */
CUBEMMI_HOST bool cubemmi_is_skinny(const cubemmi_problem *problem) {
    const int64_t m = cubemmi_likely_rows(problem);
    return cubemmi_min64(m, problem->n) <= 128 && cubemmi_max64(m, problem->n) >= 512 && problem->k >= 512;
}

/* How a job meets the device. */
typedef struct cubemmi_demand {
    int64_t blocks, multiprocessors, steps;
    double rows, cols; /* of a block, that are inside the matrix */
    double bytes;      /* of all three operands */
    bool streams;      /* from memory, not from L2 */
} cubemmi_demand;

CUBEMMI_HOST double cubemmi_bytes_per_value(cubemm_type type) {
    return (double)cubemmi_block_bytes(type) / cubemmi_block_values(type);
}

CUBEMMI_HOST double cubemmi_bytes_of(const cubemmi_problem *problem, const cubemmi_operand *operand, int64_t rows,
                                     int64_t cols) {
    double bytes = (double)rows * (double)cols * cubemmi_bytes_per_value(operand->type);
    for (int axis = 0; axis < problem->batch_rank; axis++)
        if (operand->batch_strides[axis])
            bytes *= (double)(problem->grouped ? cubemmi_busy_groups(problem) : problem->batch_shape[axis]);
    return bytes;
}

/* Clusters cannot span the groups of 16 or 18 that multiprocessors come in, so the larger ones leave some idle. */
CUBEMMI_HOST int cubemmi_usable_multiprocessors(const cubemmi_device *device, int cluster_cubes) {
    return cubemmi_max(cluster_cubes > 2 ? device->multiprocessors * 10 / 11 : device->multiprocessors, 1);
}

CUBEMMI_HOST cubemmi_demand cubemmi_demand_of(const cubemmi_job *job, const cubemm_schedule *schedule,
                                              const cubemmi_device *device) {
    const cubemmi_problem *const problem = job->problem;
    const cubemm_size block = job->entry->config.global.stage.block;
    const bool swapped = job->entry->kernel.blueprint.swapped;
    const int splits = schedule->cluster_splits * schedule->workspace_splits;
    cubemmi_demand demand = CUBEMM_ZERO;
    demand.blocks = cubemmi_clustered_blocks(job, schedule) * splits;
    demand.multiprocessors =
        cubemmi_usable_multiprocessors(device, schedule->cluster_m * schedule->cluster_n * schedule->cluster_splits);
    demand.steps = cubemmi_ceil_div(job->steps, splits);
    demand.rows = (double)cubemmi_min64(swapped ? problem->n : cubemmi_likely_rows(problem), block.m);
    demand.cols = (double)cubemmi_min64(swapped ? cubemmi_likely_rows(problem) : problem->n, block.n);
    demand.bytes = cubemmi_bytes_of(problem, &problem->lhs, problem->m, problem->k) +
                   cubemmi_bytes_of(problem, &problem->rhs, problem->k, problem->n) +
                   cubemmi_bytes_of(problem, &problem->out, problem->m, problem->n);
    demand.streams = demand.bytes > (double)device->cache_bytes || cubemmi_is_skinny(problem);
    return demand;
}

/* What a team spends on filling one input's stage itself. */
CUBEMMI_HOST cubemmi_effort cubemmi_staging(const cubemmi_global_config *global, const cubemmi_stage_memory *memory,
                                            const cubemmi_input *input) {
    const int units = global->stage.units;
    const int vectors = memory->extent * memory->depth * cubemmi_size_of(memory->type) / CUBEMMI_VECTOR_BYTES;
    cubemmi_effort effort = {vectors * cubemmi_cost_vector_copy, 0};
    if (memory->type == memory->global_type && cubemmi_is_copied(global, input)) return effort;
    if (global->decodes) {
        const double groups = (double)memory->extent * memory->depth / CUBEMMI_GROUP;
        effort.busy = groups * (cubemmi_has_groups(input) ? cubemmi_cost_decoded_group : cubemmi_cost_decoded_elements);
        effort.alone = cubemmi_cost_gather_latency * groups / units;
    } else if (cubemmi_size_of(memory->global_type) >= 4) {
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
    if (cubemmi_is_stageless(global->algorithm)) {
        effort.alone = effort.busy = (m * n + cubemmi_cost_widening * (m * stage->planes + n)) * per_output;
        return effort;
    }
    /* Each plane or warpgroup reads its own rows and columns of the stage. */
    const double cols = stage->tile.banded ? global->writer.plane_cols : n / stage->partitions.n,
                 rows = stage->tile.flavor == CUBEMM_FLAVOR_WGMMA ? stage->tile.size.m
                        : stage->tile.banded                      ? m * n / cols / stage->planes
                                                                  : m / stage->partitions.m;
    const double fragment_bytes =
        m * n / (rows * cols) * (rows + cols) * stage->block.k * cubemmi_size_of(stage->lhs.type);
    effort.busy = cubemmi_at_once(m * n * per_output, fragment_bytes / (stage->tile.flavor == CUBEMM_FLAVOR_WGMMA
                                                                            ? cubemmi_cost_warpgroup_rate
                                                                            : cubemmi_cost_fragment_rate));
    if (global->algorithm == CUBEMM_ALGORITHM_PERSISTENT) {
        effort.alone = cubemmi_cost_ring_step;
        return effort;
    }
    const cubemmi_effort lhs = cubemmi_staging(global, &stage->lhs, swapped ? &job->rhs : &job->lhs);
    const cubemmi_effort rhs = cubemmi_staging(global, &stage->rhs, swapped ? &job->lhs : &job->rhs);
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
        (double)cubemmi_min64(job->problem->k, global->stage.block.k) * cubemmi_bytes_per_value(job->problem->rhs.type);
    const double active = (double)cubemmi_min64(demand->blocks, demand->multiprocessors) / device->multiprocessors;
    const double from_cache = (demand->rows / schedule->cluster_n + demand->cols / schedule->cluster_m) * depth *
                              active / cubemmi_cost_cache_rate;
    /* TMA takes as long to fill in zeros beyond the edges. */
    const double staged =
        global->algorithm == CUBEMM_ALGORITHM_PERSISTENT ? global->stage_bytes : (demand->rows + demand->cols) * depth;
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
    const cubemmi_problem *const problem = job->problem;
    const int sum_size = cubemmi_size_of(global->stage.tile.accumulator);
    const double outputs = demand->rows * demand->cols,
                 size = schedule->workspace_splits > 1 ? sum_size : cubemmi_size_of(problem->out.type);
    const bool by_tma = job->writes_by_tma && schedule->cluster_splits * schedule->workspace_splits == 1;
    const double per_byte = by_tma                ? cubemmi_cost_tma_write
                            : job->writes_vectors ? cubemmi_cost_strip_write
                                                  : cubemmi_cost_narrow_write;
    cubemmi_effort effort = {outputs * size * per_byte / schedule->cluster_splits, 0};
    if (cubemmi_is_smooth(problem->activation) && schedule->workspace_splits == 1)
        effort.busy += outputs * cubemmi_cost_curve / schedule->cluster_splits;
    if (schedule->cluster_splits > 1) effort.busy += outputs * sum_size * cubemmi_cost_split_sum;
    effort.alone = effort.busy + (global->algorithm == CUBEMM_ALGORITHM_PERSISTENT ? cubemmi_cost_persistent_block
                                  : cubemmi_is_stageless(global->algorithm)        ? cubemmi_cost_direct_block
                                                                                   : cubemmi_cost_multistage_block);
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
    const cubemmi_problem *const problem = job->problem;
    const double repack_rate = cubemmi_cost_repack_rate * device->multiprocessors;
    const double partial_bytes = (double)(cubemmi_out_matrices(problem) * problem->m * problem->n) *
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
    if (config->global.bounds != CUBEMM_BOUNDS_CHECKED) clocks *= cubemmi_cost_lean;
    if (config->global.narrow_offsets) clocks *= cubemmi_cost_lean;
    if (config->persistent) clocks += cubemmi_cost_persistent_start;
    /* Where there is no room beside a persistent kernel, the next kernel cannot set up early. */
    if (config->persistent &&
        demand.blocks * 2 > (int64_t)cubemmi_resident_cubes(config, device) * device->multiprocessors)
        clocks += cubemmi_cost_lone_start;
    clocks += (schedule->cluster_m * schedule->cluster_n - 1) * cubemmi_cost_cluster_start;
    if (schedule->cluster_splits > 1) clocks += cubemmi_cost_split_start;
    return clocks + cubemmi_estimate_passes(job, schedule, device);
}

/* No schedule beats every multiprocessor at its peak. */
CUBEMMI_HOST double cubemmi_least_cost(const cubemmi_entry *entry, const cubemmi_problem *problem,
                                       const cubemmi_device *device) {
    const cubemmi_stage_config *const stage = &entry->config.global.stage;
    return cubemmi_cost_lean * cubemmi_cost_lean * (double)cubemmi_count_blocks(entry, problem, false) *
           stage->block.m * stage->block.n * (double)problem->k /
           (cubemmi_peak_rate(&stage->tile, device) * device->multiprocessors);
}
