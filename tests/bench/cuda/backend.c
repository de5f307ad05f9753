/* The CUDA or HIP back end. A run is a graph, so that the host's speed plays no part unless that is measured. */
#include "../watch.h"
#include "device.h"
#include <math.h>
#include <stdlib.h>

enum { WORKSPACE_BYTES = 256 << 20, TINY_WORKSPACE_BYTES = 8 << 20 };

const bench_catalogue *const backend_catalogue = &gpu_catalogue;

GPU(Stream_t) bench_stream;
void *bench_workspace;

static size_t workspace_size;

size_t workspace_bytes(const bench_work *work) {
    return work->shape.traits & TRAIT_NO_WORKSPACE ? 0 : workspace_size;
}

bench_scalar alpha_of(const bench_shape *shape) {
    if (sums_type(shape) == CUBEMM_F64) return (bench_scalar){.f64 = 1};
    return sums_type(shape) == CUBEMM_I32 ? (bench_scalar){.i32 = 1} : (bench_scalar){.f32 = 1};
}

bench_scalar beta_of(const bench_shape *shape) {
    return shape->traits & TRAIT_ACCUMULATE ? alpha_of(shape) : (bench_scalar){.f64 = 0};
}

void require_gpu(GPU(Error_t) status, const char *call) {
    if (status != GPU(Success)) die("FAILED %s: %s, from %s", suspect_words(), GPU(GetErrorString)(status), call);
}

static void describe(char *text, size_t size, const gpu_properties *device) {
    int runtime = 0;
    REQUIRE_GPU(GPU(RuntimeGetVersion)(&runtime));
#if defined(TEST_HIP)
    append(text, size, "%s, %s, HIP %d.%d", device->name, device->gcnArchName, runtime / 10000000,
           runtime / 100000 % 100);
#else
    append(text, size, "%s, sm_%d%d, CUDA %d.%d", device->name, device->major, device->minor, runtime / 1000,
           runtime % 1000 / 10);
#endif
    append(text, size, ", %d multiprocessors, %d MiB of L2", device->multiProcessorCount, device->l2CacheSize >> 20);
}

static bench_call gpu_call(const bench_work *work, cubemm_error *error) {
    bench_call call = call_of(work);
    call.options.stream = bench_stream;
    call.options.workspace_size = workspace_bytes(work);
    call.options.workspace = call.options.workspace_size ? bench_workspace : NULL;
    call.options.error = error;
    return call;
}

static cubemm_status tune(cubemm_plan *plan, const bench_work *work, double seconds, cubemm_error *error) {
    const bench_call call = gpu_call(work, error);
    return GPU_LIBRARY(tune)(plan, call.lhs.data, call.rhs.data, seconds, &call.options);
}

/* Frees the host's copy. */
static void upload(void *to, void *from, size_t bytes) {
    REQUIRE_GPU(GPU(MemcpyAsync)(to, from, bytes, GPU(MemcpyHostToDevice), bench_stream));
    REQUIRE_GPU(GPU(StreamSynchronize)(bench_stream));
    free(from);
}

static void fill_array(const bench_work *work, const bench_matrix *matrix) {
    const int64_t count = matrix->copies * work->shape.batch;
    char **const array = resize_array(NULL, (size_t)count, sizeof *array);
    for (int64_t i = 0; i < count; i++) array[i] = array_entry(work, matrix, i);
    upload(matrix->array, array, (size_t)count * sizeof *array);
}

static void fill_arrays(const bench_work *work) {
    const bench_shape *const shape = &work->shape;
    int32_t *const counts = resize_array(NULL, (size_t)shape->batch, sizeof *counts);
    for (int64_t i = 0; i < shape->batch; i++)
        counts[i] = (int32_t)(first_row_of(shape, i + 1) - first_row_of(shape, i));
    upload(work->counts, counts, (size_t)shape->batch * sizeof *counts);
    fill_array(work, &work->lhs);
    fill_array(work, &work->rhs);
    fill_array(work, &work->out);
}

bench_machine backend_open(const bench_settings *settings) {
    gpu_properties device;
    REQUIRE_GPU(GPU(GetDeviceProperties)(&device, 0));
    REQUIRE_GPU(GPU(StreamCreateWithFlags)(&bench_stream, GPU(StreamNonBlocking)));
    workspace_size = settings->tiny ? TINY_WORKSPACE_BYTES : WORKSPACE_BYTES;
    bench_workspace = backend_allocate(workspace_size);

    bench_machine machine = {.cache_bytes = (size_t)device.l2CacheSize,
                             .multiprocessors = device.multiProcessorCount,
                             .kernel = GPU_LIBRARY(kernel),
                             .fill_arrays = fill_arrays,
                             .tune = tune,
                             .max_launches = 256, /* longer graphs take longer to build than to run */
                             .startup_seconds = 2e-3,
                             .quantile = 0.5,
                             .rate_unit = 1e12,
                             .rate_name = "TFLOP/s"};
    describe(machine.description, sizeof machine.description, &device);
    describe_card(&machine.card, &device);
    if ((!settings->peers || has_word(settings->peers, peer_name)) &&
        open_peer(machine.description, sizeof machine.description))
        machine.peer_names[machine.peers++] = peer_name;
    return machine;
}

char *backend_allocate(size_t bytes) {
    void *memory = NULL;
    REQUIRE_GPU(GPU(Malloc)(&memory, bytes));
    return memory;
}

cubemm_status backend_plan(cubemm_plan *plan, const bench_work *work, const cubemm_kernel *kernel,
                           const cubemm_schedule *schedule, cubemm_error *error) {
    bench_call call = gpu_call(work, error);
    call.options.kernel = kernel;
    call.options.schedule = schedule;
    return GPU_LIBRARY(plan_gemm)(plan, 1, call.lhs, call.rhs, call.beta, call.out, &call.options);
}

static void launch_all(bench_run *run) {
    const bench_contender *const contender = run->contender;
    const bool one_call = run->work->shape.traits & TRAIT_ONE_CALL && contender->choice == CHOICE_AUTOMATIC;
    bench_call call = gpu_call(run->work, &run->error);
    for (int64_t launch = 0; launch < run->launches && !run->error.message[0]; launch++) {
        const bench_pointers data = launch_pointers(run->work, launch);
        aim_call(&call, data);
        if (contender->peer != NO_PEER)
            launch_peer(contender->variant, launch, &run->error);
        else if (one_call)
            GPU_LIBRARY(gemm)(1, call.lhs, call.rhs, call.beta, call.out, &call.options);
        else
            GPU_LIBRARY(run)(&contender->plan, data.lhs, data.rhs, data.out, &call.options);
    }
}

static bool is_timed_on_host(const bench_run *run) {
    return run->work->shape.traits & TRAIT_HOST_TIME;
}

/* cuBLAS does not promise that its grouped call can be captured, and such work is long enough to hide the host. */
void backend_record(bench_run *run) {
    if (is_timed_on_host(run) || run->work->shape.traits & TRAIT_GROUPED) return;
    GPU(Graph_t) graph = NULL;
    GPU(GraphExec_t) executable = NULL;
    REQUIRE_GPU(GPU(StreamBeginCapture)(bench_stream, GPU(StreamCaptureModeRelaxed)));
    launch_all(run);
    GPU(Error_t) status = GPU(StreamEndCapture)(bench_stream, &graph);
    if (status == GPU(Success) && !run->error.message[0])
        status = GPU(GraphInstantiateWithFlags)(&executable, graph, 0);
    if (status != GPU(Success))
        append(run->error.message, sizeof run->error.message, " (no graph: %s)", GPU(GetErrorString)(status));
    if (graph) REQUIRE_GPU(GPU(GraphDestroy)(graph));
    if (run->error.message[0]) {
        (void)GPU(GetLastError)(); /* it is the run's now */
        return;
    }
#if !defined(TEST_HIP) || HIP_VERSION_MAJOR >= 6
    REQUIRE_GPU(GPU(GraphUpload)(executable, bench_stream));
#endif
    run->recording = executable;
}

void backend_discard(bench_run *run) {
    if (run->recording) REQUIRE_GPU(GPU(GraphExecDestroy)(run->recording));
    run->recording = NULL;
}

/* Each run starts with an empty queue, and is too short to fill it. */
static void time_on_host(bench_run *const *runs, int count, bench_time *times) {
    for (int i = 0; i < count; i++) {
        watch_run(runs[i]);
        const double start = clock_seconds();
        launch_all(runs[i]);
        times[i] = (bench_time){clock_seconds() - start, NAN};
        REQUIRE_GPU(GPU(StreamSynchronize)(bench_stream));
    }
}

typedef struct bench_stopwatch {
    GPU(Event_t) start, stop;
} bench_stopwatch;

static void queue_run(bench_run *run, bench_stopwatch *stopwatch) {
    if (!stopwatch->start) REQUIRE_GPU(GPU(EventCreate)(&stopwatch->start));
    if (!stopwatch->stop) REQUIRE_GPU(GPU(EventCreate)(&stopwatch->stop));
    REQUIRE_GPU(GPU(EventRecord)(stopwatch->start, bench_stream));
    if (run->recording)
        REQUIRE_GPU(GPU(GraphLaunch)(run->recording, bench_stream));
    else
        launch_all(run);
    REQUIRE_GPU(GPU(EventRecord)(stopwatch->stop, bench_stream));
}

/* The host keeps a few runs ahead, so the device never idles between two events, nor cools down between two runs. */
static void time_on_device(bench_run *const *runs, int count, bench_time *times) {
    enum { RING = 5 };
    static bench_stopwatch stopwatches[RING];
    int queued = 0;
    for (int done = 0; done < count; done++) {
        watch_run(runs[done]);
        for (; queued < count && queued < done + RING; queued++) {
            queue_run(runs[queued], &stopwatches[queued % RING]);
            measure_clock(queued);
        }
        const bench_stopwatch *const stopwatch = &stopwatches[done % RING];
        float milliseconds = 0;
        REQUIRE_GPU(GPU(EventSynchronize)(stopwatch->stop));
        REQUIRE_GPU(GPU(EventElapsedTime)(&milliseconds, stopwatch->start, stopwatch->stop));
        times[done].seconds = 1e-3 * milliseconds;
    }
    fetch_clocks(times, count);
}

void backend_time(bench_run *const *runs, int count, bench_time *times) {
    if (count == 0) return;
    if (is_timed_on_host(runs[0]))
        time_on_host(runs, count, times);
    else
        time_on_device(runs, count, times);
    (void)GPU(GetLastError)(); /* a failed launch is in its run's error */
}
