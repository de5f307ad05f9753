#define _POSIX_C_SOURCE 200809L /* for nanosleep */
#include "../contract.h"
#include "../gpu.h"
#include "../report.h"
#include "tests/vendor.h"
#include <string.h>
#include <time.h>

enum { KINDS = 7 };

static bool succeeds(GPU(Error_t) error) {
    return expect(error == GPU(Success), GPU_VENDOR " says: %s", GPU(GetErrorString)(error));
}

/* Calls that take different ways through launching: plain, split, repacked, without tensor cores, with no k, and
 * in groups. */
static test_case case_of_kind(int kind) {
    const int64_t size = by_level(128, 1024);
    test_case test = plain_case(kind == 3 ? CUBEMM_F32 : CUBEMM_F16, size, size, kind == 4 ? 0 : size / 2);
    if (kind == 1) test = plain_case(CUBEMM_F16, 32, 32, 32 * size);
    if (kind == 2) test.lhs.pitch = test.rhs.pitch = PITCH_ODD;
    if (kind >= 5) test = grouped_case(CUBEMM_F16, size / 2, kind == 6);
    test.beta = 1;
    return test;
}

/* Loads a job without planning it, for when its call must be the library's first. */
static void load_unplanned(job *work, const test_case *test) {
    job_lay_out(work, test);
    work->plan.workspace_size = (size_t)8 << 20;
    job_load(work, true);
}

/* Memory copies from pageable memory may still be in flight, and this stream does not wait for them. */
static GPU(Stream_t) new_stream(void) {
    GPU(Stream_t) stream = NULL;
    succeeds(GPU(DeviceSynchronize)());
    succeeds(GPU(StreamCreateWithFlags)(&stream, GPU(StreamNonBlocking)));
    return stream;
}

/* A capture fails if the call allocates or synchronises. With beta = 1, work done at capture time would count twice.
 * Groups have other counts at the second launch. */
static void graph_from_first_call(void) {
    for (int kind = 0; kind < KINDS; kind++) {
        const test_case test = case_of_kind(kind);
        GPU(Graph_t) graph = NULL;
        GPU(GraphExec_t) launchable = NULL;
        job work;
        load_unplanned(&work, &test);
        GPU(Stream_t) stream = work.call.options.stream = new_stream();
        succeeds(GPU(StreamBeginCapture)(stream, GPU(StreamCaptureModeGlobal)));
        const cubemm_status status = job_call(&work);
        if (succeeds(GPU(StreamEndCapture)(stream, &graph)) &&
            succeeds(GPU(GraphInstantiateWithFlags)(&launchable, graph, 0))) {
            for (int launch = 0; launch < 2; launch++) {
                succeeds(GPU(GraphLaunch)(launchable, stream));
                succeeds(GPU(StreamSynchronize)(stream));
                job_check(&work, status);
                routes_regroup(&work.data.routes);
                job_fill(&work);
                succeeds(GPU(DeviceSynchronize)());
            }
            succeeds(GPU(GraphExecDestroy)(launchable));
            succeeds(GPU(GraphDestroy)(graph));
        }
        succeeds(GPU(StreamDestroy)(stream));
        job_release(&work);
    }
}

static void tuning_in_a_capture(void) {
    const test_case test = case_of_kind(0);
    GPU(Graph_t) graph = NULL;
    job work;
    job_start(&work, &test);
    GPU(Stream_t) stream = work.call.options.stream = new_stream();
    succeeds(GPU(StreamBeginCapture)(stream, GPU(StreamCaptureModeGlobal)));
    expect(backend.tune(&work.plan, work.call.lhs.data, work.call.rhs.data, 1, &work.call.options) ==
               CUBEMM_INVALID_ARGUMENT,
           "it was not refused: %s", work.error.message);
    if (succeeds(GPU(StreamEndCapture)(stream, &graph))) succeeds(GPU(GraphDestroy)(graph));
    succeeds(GPU(StreamDestroy)(stream));
    job_release(&work);
}

static void hold_up_stream(void *unused) {
    const struct timespec pause = {0, 20000000};
    (void)unused;
    nanosleep(&pause, NULL);
}

#if defined(TEST_HIP) && HIP_VERSION_MAJOR < 6
/* HIP 5.2 declares hipLaunchHostFunc, but its library lacks it. */
static void call_back(hipStream_t stream, hipError_t status, void *unused) {
    (void)stream, (void)status;
    hold_up_stream(unused);
}
#define HOLD_UP(stream) hipStreamAddCallback(stream, call_back, NULL, 0)
#else
#define HOLD_UP(stream) GPU(LaunchHostFunc)(stream, hold_up_stream, NULL)
#endif

/* lhs is NaN until the stream gets to a late copy, so work on any other stream reads NaN. */
static void given_stream(void) {
    for (int kind = 0; kind < KINDS; kind++) {
        const test_case test = case_of_kind(kind);
        job work;
        job_start(&work, &test);
        const operand *const lhs = &work.data.lhs;
        void *const saved = backend.allocate(lhs->bytes, true);
        succeeds(GPU(Memcpy)(saved, lhs->memory, lhs->bytes, GPU(MemcpyDeviceToDevice)));
        succeeds(GPU(Memset)(lhs->memory, POISON, lhs->bytes));
        GPU(Stream_t) stream = work.call.options.stream = new_stream();
        succeeds(HOLD_UP(stream));
        succeeds(GPU(MemcpyAsync)(lhs->memory, saved, lhs->bytes, GPU(MemcpyDeviceToDevice), stream));
        const cubemm_status status = job_call(&work);
        succeeds(GPU(StreamSynchronize)(stream));
        job_check(&work, status);
        succeeds(GPU(StreamDestroy)(stream));
        backend.release(saved, lhs->bytes);
        job_release(&work);
    }
}

/* Before HIP 7, any call that succeeds clears the last error. */
#if defined(TEST_HIP) && HIP_VERSION_MAJOR < 7
#define ERROR_AFTER_A_CALL(pending) hipSuccess
#else
#define ERROR_AFTER_A_CALL(pending) (pending)
#endif

static void pending_error(void) {
    for (int kind = 0; kind < KINDS; kind++) {
        const test_case test = case_of_kind(kind);
        job work;
        load_unplanned(&work, &test);
        const GPU(Error_t) pending = GPU(SetDevice)(1 << 20);
        const cubemm_status status = job_call(&work);
        const GPU(Error_t) left = GPU(GetLastError)();
        expect(pending != GPU(Success) && left == ERROR_AFTER_A_CALL(pending), "%s became %s",
               GPU(GetErrorName)(pending), GPU(GetErrorName)(left));
        job_check(&work, status);
        expect(job_call(&work) == CUBEMM_OK && GPU(GetLastError)() == GPU(Success), "a good call left an error");
        job_release(&work);
    }
}

/* Kernels need their shared-memory limit raised on each device, and a plan may be run on another than its own. */
static void two_devices(void) {
    int count = 0;
    if (GPU(GetDeviceCount)(&count) != GPU(Success) || count < 2) {
        report_skip("there is one device");
        return;
    }
    for (int kind = 0; kind < KINDS; kind++) {
        test_case test = case_of_kind(kind);
        cubemm_plan previous = CUBEMM_ZERO;
        test.planned = true;
        for (int step = 0; step < 3; step++) {
            int current = -1;
            job work;
            succeeds(GPU(SetDevice)(step % 2));
            job_start(&work, &test);
            const cubemm_plan own = work.plan;
            expect(own.device == step % 2, "a plan made on device %d is for device %d", step % 2, own.device);
            if (step) work.plan = previous;
            job_check(&work, job_call(&work));
            expect(GPU(GetDevice)(&current) == GPU(Success) && current == step % 2, "the call changed the device");
            previous = own;
            job_release(&work);
        }
    }
}

static void plan_of_other_backend(void) {
    const test_case test = plain_case(CUBEMM_F32, 8, 8, 8);
    cubemm_plan cpu_plan;
    job work;
    job_start(&work, &test);
    const call *const c = &work.call;
    expect(cubemm_plan_gemm(&cpu_plan, 1, c->lhs, c->rhs, 0, c->out, NULL) == CUBEMM_OK, "the CPU cannot plan it");
    expect(GPU_LIBRARY(run)(&cpu_plan, c->lhs.data, c->rhs.data, c->out.data, NULL) == CUBEMM_INVALID_ARGUMENT,
           "the GPU ran the CPU's plan");
    expect(cubemm_run(&work.plan, c->lhs.data, c->rhs.data, c->out.data, NULL) == CUBEMM_INVALID_ARGUMENT,
           "the CPU ran the GPU's plan");
    job_release(&work);
}

#if !defined(TEST_HIP)
/* Only a build for sm_90a has Hopper's fastest kernels. Any other must do without them there, and say so. */
static void hopper_advice(void) {
    test_case test = plain_case(CUBEMM_BF16, 4096, 4096, 4096);
    bool has_wgmma = false;
    int major = 0;
    job work;
    succeeds(cudaDeviceGetAttribute(&major, cudaDevAttrComputeCapabilityMajor, 0));
    for (int i = 0; (test.kernel = cubemm_cuda_kernel(i)); i++)
        has_wgmma |= test.kernel->blueprint.flavor == CUBEMM_FLAVOR_WGMMA && job_plan(&work, &test) == CUBEMM_OK;
    if (!expect(job_plan(&work, &test) == CUBEMM_OK, "%s", work.error.message)) return;
    const char *const advice = work.plan.advice ? work.plan.advice : "";
    expect(has_wgmma == (work.plan.kernel->blueprint.flavor == CUBEMM_FLAVOR_WGMMA), "it chose %s",
           work.plan.kernel->name);
    expect((major == 9 && !has_wgmma) == (strstr(advice, "90a") != NULL), "the advice is \"%s\"", advice);
}
#endif

/* The first two go to different processes when there are parts, and then each sees the library's first call. */
const scenario backend_scenarios[] = {{"graph-from-first-call", graph_from_first_call},
                                      {"pending-error", pending_error},
                                      {"given-stream", given_stream},
                                      {"two-devices", two_devices},
                                      {"tuning", check_tuning},
                                      {"caps", check_caps},
                                      {"subnormals", check_subnormals},
                                      {"tuning-in-a-capture", tuning_in_a_capture},
                                      {"plan-of-other-backend", plan_of_other_backend},
#if !defined(TEST_HIP)
                                      {"hopper-advice", hopper_advice},
#endif
                                      {NULL, NULL}};
