/* With one size ten times the usual, scratch memory and a GPU's work grow at most tenfold. */
#include "gpus.h"

TestSuite(growth, .init = fill_table);

enum {
    FREE_ROWS = 16,         /* so few cost no more than one, since reading rhs takes longer */
    WAVE_OF_SUMS = 16 * MIB /* a split of K fills the device once, however large the job */
};

typedef struct usual_job {
    cubemm_type lhs, rhs;
    int64_t sizes[4]; /* batches or groups, m, n, k */
    bool grouped;
} usual_job;

static const usual_job jobs[] = {
    {CUBEMM_F32, CUBEMM_F32, {1, 1024, 3072, 768}, false},   {CUBEMM_BF16, CUBEMM_BF16, {1, 4096, 4096, 4096}, false},
    {CUBEMM_F16, CUBEMM_F16, {1, 1, 14336, 4096}, false},    {CUBEMM_F16, CUBEMM_F16, {1, 1023, 1023, 1023}, false},
    {CUBEMM_BF16, CUBEMM_BF16, {1, 768, 768, 65536}, false}, {CUBEMM_F64, CUBEMM_F64, {48, 1024, 1024, 64}, false},
    {CUBEMM_F16, CUBEMM_Q4_0, {1, 512, 4096, 4096}, false},  {CUBEMM_BF16, CUBEMM_BF16, {64, 8192, 1408, 2048}, true},
    {CUBEMM_F16, CUBEMM_Q8_0, {8, 1024, 4096, 4096}, true}};

typedef struct demand {
    double operand_bytes, scratch, work;
} demand;

/* On the CPU if there is no device. `axis` is the size that grows. */
static demand demand_of(const usual_job *job, size_t axis, int64_t factor, const cubemmi_device *device, int threads) {
    static const int32_t some_list[1];
    int64_t size[4];
    for (size_t i = 0; i < 4; i++) size[i] = job->sizes[i] * (i == axis ? factor : 1);
    const int64_t b = size[0], m = size[1], n = size[2], k = size[3], matrices = job->grouped ? 1 : b;
    const operands call = {cubemm_strided(NULL, job->lhs, 3 - job->grouped, EXTENTS(b, m, k) + job->grouped, NULL),
                           cubemm_transposed(cubemm_strided(NULL, job->rhs, 3, EXTENTS(b, n, k), NULL)),
                           cubemm_strided(NULL, job->lhs, 3 - job->grouped, EXTENTS(b, m, n) + job->grouped, NULL)};
    const int32_t *const list = job->grouped ? some_list : NULL;
    const cubemm_options options = {.threads = threads, .workspace_size = SIZE_MAX, .groups = {list, list, list}};
    cubemm_plan plan;
    cr_assert(!(device ? try_plan(&plan, device, &call, options)
                       : cubemm_plan_gemm(&plan, 1, call.lhs, call.rhs, 0, call.out, &options)));
    demand result = {
        (double)(cubemm_storage_size(job->lhs, matrices * m * (k + n)) + cubemm_storage_size(job->rhs, b * n * k)),
        (double)plan.workspace_size, 0};
    if (!device) return result;
    const cubemmi_entry *const entry = (const cubemmi_entry *)plan.kernel;
    const cubemm_size block = entry->config.global.stage.block;
    const int height = plan.kernel->blueprint.swapped ? block.n : block.m, width = block.m * block.n / height;
    result.work = (double)cubemmi_count_blocks(entry, &plan.problem, true) * cubemmi_max(height, FREE_ROWS) * width *
                  (double)cubemmi_round_up(k, block.k);
    return result;
}

/* A larger job may start to use memory that a smaller had no need of: some for each thread, however large the job. */
Test(growth, of_the_cpu_s_scratch_memory) {
    for (size_t i = 0; i < COUNT(jobs) * 4; i++)
        for (int threads = 1; threads <= 64; threads *= 8) {
            const double usual = demand_of(&jobs[i / 4], i % 4, 1, NULL, threads).scratch;
            const double large = demand_of(&jobs[i / 4], i % 4, 10, NULL, threads).scratch;
            cr_expect(large <= 10 * usual || large <= 2.0 * MIB * threads,
                      "job %zu, axis %zu, %d threads: %g to %g bytes", i / 4, i % 4, threads, usual, large);
        }
}

/* Work counts the products of whole blocks. A larger job may get larger blocks, with a little more padding. */
Test(growth, of_a_gpu_s_workspace_and_work) {
    static const cubemmi_device *const devices[] = {&h100, &a100, &t4};
    for (size_t i = 0; i < COUNT(jobs) * 4; i++)
        for (size_t d = 0; d < COUNT(devices); d++) {
            const demand usual = demand_of(&jobs[i / 4], i % 4, 1, devices[d], 0);
            const demand large = demand_of(&jobs[i / 4], i % 4, 10, devices[d], 0);
            cr_expect(large.scratch <= 10 * usual.scratch || large.scratch <= large.operand_bytes + WAVE_OF_SUMS,
                      "job %zu, axis %zu, device %zu: %g to %g bytes", i / 4, i % 4, d, usual.scratch, large.scratch);
            cr_expect(large.work <= 10 * usual.work * 1.15, "job %zu, axis %zu, device %zu: %g to %g products", i / 4,
                      i % 4, d, usual.work, large.work);
        }
}
