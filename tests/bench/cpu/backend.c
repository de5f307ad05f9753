/* The CPU back end. Like a BLAS call, each of ours plans for itself and is given no workspace. */
#define _POSIX_C_SOURCE 200809L
#include "../elements.h"
#include "../watch.h"
#include "limit.h"
#include "peers.h"
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

const bench_catalogue *const backend_catalogue = &cpu_catalogue;

static int threads, limit_peer = MAX_PEERS;
static cubemm_pool *pool;
static void *arena;

static void describe_cpu(char *description, size_t size) {
    char line[LINE_SIZE], model[LINE_SIZE] = "CPU";
    FILE *const file = fopen("/proc/cpuinfo", "r");
    while (file && fgets(line, sizeof line, file) && sscanf(line, "model name : %255[^\n]", model) != 1) continue;
    if (file) fclose(file);
    append(description, size, "%s, %d thread%s", model, threads, threads == 1 ? "" : "s");
}

static size_t last_cache_bytes(void) {
    size_t kibibytes = 32 * 1024; /* where the system does not say */
    FILE *const file = fopen("/sys/devices/system/cpu/cpu0/cache/index3/size", "r");
    char line[WORD_SIZE];
    if (file && fgets(line, sizeof line, file)) kibibytes = strtoul(line, NULL, 10);
    if (file) fclose(file);
    if (!kibibytes) die("cannot read the size of the cache");
    return kibibytes * 1024;
}

static void fill_arrays(const bench_work *work) {
    const bench_matrix *const matrices[] = {&work->lhs, &work->rhs, &work->out};
    const bench_shape *const shape = &work->shape;
    for (int64_t i = 0; i < shape->batch; i++)
        work->counts[i] = (int32_t)(first_row_of(shape, i + 1) - first_row_of(shape, i));
    for (int i = 0; i < COUNT_OF(matrices); i++)
        for (int64_t index = 0; index < matrices[i]->copies * shape->batch; index++)
            matrices[i]->array[index] = array_entry(work, matrices[i], index);
}

bench_machine backend_open(const bench_settings *settings) {
    /* Other processes only ever add time, so the fastest round is the truest. */
    bench_machine machine = {.cache_bytes = last_cache_bytes(),
                             .kernel = cubemm_cpu_kernel,
                             .fill_arrays = fill_arrays,
                             .max_launches = 1 << 20,
                             .startup_seconds = 0.1,
                             .quantile = 0,
                             .rate_unit = 1e9,
                             .rate_name = "GFLOP/s"};
    threads = settings->threads;
    describe_cpu(machine.description, sizeof machine.description);
    load_peers(&machine, settings);
    machine.has_limit = threads == 1 && (!settings->peers || has_word(settings->peers, "limit"));
    if (machine.has_limit) machine.peer_names[limit_peer = machine.peers++] = "limit";
    if (cubemm_pool_create(&pool, &(cubemm_options){.threads = threads})) die("cannot start %d threads", threads);
    return machine;
}

int backend_prepare_peer(int peer, const bench_work *work) {
    return peer == limit_peer ? has_limit(work) : count_peer_variants(peer, work);
}

char *backend_allocate(size_t bytes) {
    if (posix_memalign(&arena, ARENA_ALIGNMENT, bytes)) die("cannot allocate %zu bytes", bytes);
    return arena;
}

void backend_fill(void *data, cubemm_type type, int64_t count, uint64_t seed) {
    for (int64_t i = 0; i < count; i++) fill_element(data, type, seed, i);
}

void backend_set_bytes(void *data, uint8_t value, size_t count) {
    memset(data, value, count);
}

void backend_compute_references(const bench_work *work, bench_reference *references) {
    for (int i = 0; i < work->samples; i++) references[i] = reference_part(work, i, 0, 1);
}

void backend_sample_output(const bench_work *work, bench_sample *samples) {
    for (int i = 0; i < work->samples; i++) samples[i] = sample_output(work, i);
}

static bench_call cpu_call(const bench_work *work, const cubemm_kernel *kernel, cubemm_error *error) {
    bench_call call = call_of(work);
    call.options.threads = threads;
    call.options.pool = work->shape.traits & TRAIT_POOL ? pool : NULL;
    call.options.kernel = kernel;
    call.options.error = error;
    return call;
}

cubemm_status backend_plan(cubemm_plan *plan, const bench_work *work, const cubemm_kernel *kernel,
                           const cubemm_schedule *schedule, cubemm_error *error) {
    bench_call call = cpu_call(work, kernel, error);
    call.options.schedule = schedule;
    return cubemm_plan_gemm(plan, 1, call.lhs, call.rhs, call.beta, call.out, &call.options);
}

static void run_as_blas(bench_run *run, const cubemm_options *options) {
    const bench_work *const work = run->work;
    const bench_shape *const shape = &work->shape;
    const float beta = shape->traits & TRAIT_ACCUMULATE ? 1.0F : 0.0F;
    for (int64_t launch = 0; launch < run->launches; launch++) {
        const bench_pointers data = launch_pointers(work, launch);
#define GEMM_ARGUMENTS                                                                                           \
    CBLAS_ROW_MAJOR, cblas_order(shape->lhs_transposed), cblas_order(shape->rhs_transposed), shape->m, shape->n, \
        shape->k, 1, data.lhs, work->lhs.pitch, data.rhs, work->rhs.pitch, beta, data.out, work->out.pitch, options
        if (shape->type == CUBEMM_F64)
            cubemm_dgemm(GEMM_ARGUMENTS);
        else
            cubemm_sgemm(GEMM_ARGUMENTS);
    }
}

static void run_ours(bench_run *run) {
    const cubemm_plan *const plan = &run->contender->plan;
    bench_call call = cpu_call(run->work, plan->forced ? plan->kernel : NULL, &run->error);
    cubemm_packed *const *const packed = run->recording;
    call.options.batch_invariant = plan->problem.batch_invariant;
    const bool planned = run->work->shape.traits & TRAIT_PLANNED && !packed;
    if (run->work->shape.traits & TRAIT_BLAS) {
        run_as_blas(run, &call.options);
        return;
    }
    for (int64_t launch = 0; planned && launch < run->launches; launch++) {
        const bench_pointers data = launch_pointers(run->work, launch);
        if (cubemm_run(plan, data.lhs, data.rhs, data.out, &call.options)) return;
    }
    for (int64_t launch = 0; !planned && launch < run->launches && !run->error.message[0]; launch++) {
        aim_call(&call, launch_pointers(run->work, launch));
        if (packed) call.options.packed_rhs = packed[launch % run->work->rhs.copies];
        cubemm_gemm(1, call.lhs, call.rhs, call.beta, call.out, &call.options);
    }
}

void backend_time(bench_run *const *runs, int count, bench_time *times) {
    for (int i = 0; i < count; i++) {
        if (threads > 1) let_workers_sleep();
        watch_run(runs[i]);
        const double start = clock_seconds();
        if (runs[i]->contender->peer == NO_PEER)
            run_ours(runs[i]);
        else if (runs[i]->contender->peer == limit_peer)
            run_limit(runs[i]);
        else
            run_peer(runs[i]);
        times[i] = (bench_time){clock_seconds() - start, NAN};
    }
}

/* Calls are made as they are timed, so all there is to record is each copy of the weights, if they are packed ahead. */
void backend_record(bench_run *run) {
    const bench_work *const work = run->work;
    if (!(work->shape.traits & TRAIT_PACKED) || run->contender->peer != NO_PEER) return;
    bench_call call = cpu_call(work, NULL, &run->error);
    cubemm_packed **const packed = run->recording =
        resize_array(NULL, (size_t)work->rhs.copies, sizeof(cubemm_packed *));
    for (int64_t copy = 0; copy < work->rhs.copies; copy++) {
        aim_call(&call, launch_pointers(work, copy));
        if (cubemm_pack_rhs(&packed[copy], work->shape.type, work->shape.m, call.rhs, &call.options))
            die("%s", run->error.message);
    }
}

void backend_discard(bench_run *run) {
    cubemm_packed **const packed = run->recording;
    for (int64_t copy = 0; packed && copy < run->work->rhs.copies; copy++) cubemm_packed_destroy(packed[copy]);
    free(packed);
}
