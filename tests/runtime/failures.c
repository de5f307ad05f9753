/* Makes each of the library's calls to the runtime fail in turn. That must give a status and a message, leak nothing,
 * and leave the next call working. */
#include "rules.h"
#include "mock.h"
#include "tests/conformance/report.h"
#include <stdlib.h>
#include <string.h>

#define COUNT(array) ((int)(sizeof(array) / sizeof *(array)))

static const char *const functions[] = {
    "GetDevice",
    "DeviceGetAttribute",
    "FuncGetAttributes",
    "LaunchKernel",
    "StreamIsCapturing",
    "StreamSynchronize",
    "Malloc",
    "Free",
    "MemsetAsync",
    "MemcpyAsync",
    "EventCreate",
    "EventDestroy",
    "EventRecord",
    "EventElapsedTime",
#if !defined(TEST_HIP)
    "SetDevice",
    "FuncSetAttribute",
    "GetDeviceProperties",
    "OccupancyMaxPotentialClusterSize",
    "OccupancyMaxActiveClusters",
    "TensorMapEncodeTiled",
#endif
};
static bool has_failed[COUNT(functions)];

static cubemm_error error;
static cubemm_plan plan;

/* Nothing runs, so the operands need only be apart. */
static void *address(int index) {
    return (void *)((uintptr_t)index << 28);
}

/* The precision lets an MI210 use its matrix cores. */
static cubemm_options usual_options(void) {
    return (cubemm_options){.precision = CUBEMM_PRECISION_FLEX32,
                            .stream = mock.stream,
                            .workspace = address(4),
                            .workspace_size = 1 << 27,
                            .error = &error};
}

static cubemm_status plan_layer(int64_t m, int64_t n, int64_t k, int64_t pointers, const cubemm_options *options) {
    const cubemm_tensor out = cubemm_row_major(address(3), CUBEMM_BF16, m, n);
    return GPU_LIBRARY(plan_gemm)(&plan, 1, cubemm_row_major(address(1), CUBEMM_BF16, m, k),
                                  cubemm_transposed(cubemm_row_major(address(2), CUBEMM_BF16, n, k)), 0,
                                  pointers ? cubemm_pointer_batch(out, pointers, 16) : out, options);
}

/* The library remembers a device, so each trial has a new one. */
static cubemm_status plan_on_new_device(void) {
    const cubemm_options options = usual_options();
    const cubemm_status status = plan_layer(256, 256, 256, 0, &options);
    expect(status == CUBEMM_OK ? plan.kernel->blueprint.flavor != CUBEMM_FLAVOR_REGISTER : !plan.backend,
           "the plan does not match its status");
    mock.device += status == CUBEMM_OK;
    return status;
}

static cubemm_status run(void) {
    const cubemm_options options = usual_options();
    const cubemm_status status = GPU_LIBRARY(run)(&plan, address(1), address(2), address(3), &options);
    expect(!mock.waits_and_allocations, "an ordinary call waited or allocated");
    return status;
}

static cubemm_status tune(void) {
    const cubemm_options options = usual_options();
    cubemm_plan tuned = plan;
    const cubemm_status status = GPU_LIBRARY(tune)(&tuned, address(1), address(2), 0.02, &options);
    expect(status == CUBEMM_OK ? tuned.tuning[0] : !tuned.tuning[0] && tuned.kernel == plan.kernel,
           "the plan does not match its status");
    return status;
}

static cubemm_status attempt(cubemm_status (*call)(void), int failing_call, GPU(Error_t) failure) {
    mock.calls = mock.waits_and_allocations = 0;
    mock.failing_call = failing_call;
    mock.failure = failure;
    mock.failed = NULL;
    mock.has_context = false;
    const cubemm_status status = call();
    mock.failing_call = 0;
    expect(!mock.allocations && !mock.events, "%d allocations and %d events leaked when call %d failed",
           mock.allocations, mock.events, failing_call);
    return status;
}

static void fail_each_call(const char *name, cubemm_status (*call)(void)) {
    report_begin("%s", name);
    for (int failing = 1;; failing++) {
        const cubemm_status status = attempt(call, failing, GPU(ErrorLaunchFailure));
        const char *const failed = mock.failed;
        if (!failed) {
            expect(status == CUBEMM_OK, "with no failure: %s", error.message);
            break;
        }
        for (int i = 0; i < COUNT(functions); i++) has_failed[i] |= strcmp(functions[i], failed) == 0;
        expect(status == CUBEMM_BACKEND_ERROR && strstr(error.message, GPU_VENDOR " failed to ") &&
                   strstr(error.message, strstr(failed, "TensorMap") ? "driver error 1" : "the mock's failure"),
               "call %d, to %s, gave %s: %s", failing, failed, cubemm_status_name(status), error.message);
        expect(attempt(call, 0, GPU(Success)) == CUBEMM_OK && !error.message[0], "after %s failed: %s", failed,
               error.message);
    }
    report_end();
}

static void prepare(int64_t m, int64_t n, int64_t k, int64_t pointers) {
    const cubemm_options options = usual_options();
    if (plan_layer(m, n, k, pointers, &options) != CUBEMM_OK) report_fatal(error.message);
}

static void prepare_passes(void) {
    const cubemm_schedule schedule = {.workspace_splits = 2, .repack_lhs = true, .repack_rhs = true};
    cubemm_options options = usual_options();
    options.kernel = plan.kernel;
    options.schedule = &schedule;
    if (plan_layer(255, 255, 1023, 0, &options) != CUBEMM_OK) report_fatal(error.message);
}

static void check_statuses(void) {
    static const GPU(Error_t) absences[] = {
        GPU(ErrorNoDevice),
        GPU(ErrorInsufficientDriver),
        GPU(ErrorInitializationError),
        GPU(ErrorInvalidDeviceFunction),
#if defined(TEST_HIP)
        hipErrorInvalidDevice,
        hipErrorNoBinaryForGpu,
        hipErrorInvalidImage,
        hipErrorInvalidKernelFile
#else
        cudaErrorDevicesUnavailable,
        cudaErrorSystemDriverMismatch,
        cudaErrorNoKernelImageForDevice,
        cudaErrorJitCompilerNotFound
#endif
    };
    report_begin("statuses");
    for (int i = 0; i < COUNT(absences); i++)
        expect(attempt(run, 1, absences[i]) == CUBEMM_UNAVAILABLE, "error %d is not an absence", (int)absences[i]);
    expect(attempt(run, 1, GPU(ErrorMemoryAllocation)) == CUBEMM_OUT_OF_MEMORY, "running out of memory is not that");
    report_end();
}

static void check_captures(void) {
    report_begin("captures");
    for (int implicit = 0; implicit < 2; implicit++) {
        mock.capturing = !implicit;
        mock.capture_result = implicit ? GPU(ErrorStreamCaptureImplicit) : GPU(Success);
        expect(attempt(tune, 0, GPU(Success)) == CUBEMM_INVALID_ARGUMENT && strstr(error.message, "captured") &&
                   !mock.waits_and_allocations,
               "tuning went on in a capture: %s", error.message);
    }
    mock.capture_result = GPU(Success);
    report_end();
}

int main(void) {
    mock.stream = address(5);
    fail_each_call("planning", plan_on_new_device);
    prepare(1024, 1024, 1024, 0);
    fail_each_call("a product", run);
    fail_each_call("tuning", tune);
    check_statuses();
    check_captures();
    prepare_passes();
    fail_each_call("a product with passes before and after", run);
    prepare(16, 16, 0, 0);
    fail_each_call("nothing to multiply", run);
    prepare(16, 16, 16, 600);
    fail_each_call("tuning for a batch of pointers", tune);
#if defined(TEST_HIP)
    report_begin("advice on an MI210");
    expect(plan_layer(256, 256, 256, 0, NULL) == CUBEMM_OK && plan.advice && strstr(plan.advice, "FLEX32"),
           "nothing says how to get matrix cores");
    report_end();
#else
    check_cuda_rules();
#endif
    report_begin("every function");
    for (int i = 0; i < COUNT(functions); i++) expect(has_failed[i], "%s never failed", functions[i]);
    report_end();
    report_totals();
    return totals.failed ? EXIT_FAILURE : EXIT_SUCCESS;
}
