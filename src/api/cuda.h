#pragma once

#include "api/options.h"
#include "api/plan.h"

/* As cubemm_matmul and cubemm_gemm, on device memory. They return once the work is queued on options->stream. */
CUBEMM_API cubemm_status cubemm_cuda_matmul(cubemm_tensor lhs, cubemm_tensor rhs, cubemm_tensor out,
                                            const cubemm_options *options);
CUBEMM_API cubemm_status cubemm_cuda_gemm(double alpha, cubemm_tensor lhs, cubemm_tensor rhs, double beta,
                                          cubemm_tensor out, const cubemm_options *options);

/* Plans that call for the current device, using at most options->workspace_size bytes of workspace. */
CUBEMM_API cubemm_status cubemm_cuda_plan_gemm(cubemm_plan *plan, double alpha, cubemm_tensor lhs, cubemm_tensor rhs,
                                               double beta, cubemm_tensor out, const cubemm_options *options);

/* Runs a plan on this data. Of the options it reads bias.data, aux.data, groups, the scales, the stream, the workspace
 * and error. If the data is less aligned or the workspace smaller than planned, or the device another, it chooses
 * again; a forced kernel that no longer fits is an error. */
CUBEMM_API cubemm_status cubemm_cuda_run(const cubemm_plan *plan, const void *lhs, const void *rhs, void *out,
                                         const cubemm_options *options);

/* Times kernels and schedules for at most about this many seconds, gives the plan the fastest, and sets plan->tuning.
 * It takes inputs and options as a run does, but writes only the workspace: out and a saved aux have stand-ins, which
 * it allocates. It waits for the stream, so it refuses one that is being captured. A failure leaves the plan as it was.
 */
CUBEMM_API cubemm_status cubemm_cuda_tune(cubemm_plan *plan, const void *lhs, const void *rhs, double seconds,
                                          const cubemm_options *options);

/* The kernels in this build, including those that the device cannot run. An index out of range gives NULL. */
CUBEMM_API int cubemm_cuda_kernel_count(void);
CUBEMM_API const cubemm_kernel *cubemm_cuda_kernel(int index);
