/* The public functions. */
#pragma once

#include "api/hip.h"
#include "gpu/batch/kernels.h"
#include "gpu/host/calls.h"
#include "hip/table.h"

/* The last entry is empty, so that a build with every type left out still has an array. */
static CUBEMMI_CONSTANT cubemmi_entry cubemmi_hip_table[] = {CUBEMMI_HIP_ROWS(CUBEMMI_ROW_ENTRY) CUBEMM_ZERO};

CUBEMM_API int cubemm_hip_kernel_count(void) {
    return (int)(sizeof cubemmi_hip_table / sizeof *cubemmi_hip_table) - 1;
}

CUBEMM_API const cubemm_kernel *cubemm_hip_kernel(int index) {
    return index >= 0 && index < cubemm_hip_kernel_count() ? &cubemmi_hip_table[index].kernel : NULL;
}

CUBEMMI_HOST cubemmi_table cubemmi_hip_kernels(void) {
    const cubemmi_table table = {CUBEMM_BACKEND_HIP, cubemmi_hip_table, cubemm_hip_kernel_count(),
                                 0 CUBEMMI_HIP_CATALOGUE(CUBEMMI_ONE_MORE)};
    return table;
}

CUBEMM_API cubemm_status cubemm_hip_plan_gemm(cubemm_plan *plan, double alpha, cubemm_tensor lhs, cubemm_tensor rhs,
                                              double beta, cubemm_tensor out, const cubemm_options *options) {
    return cubemmi_gpu_plan(cubemmi_hip_kernels(), plan, alpha, lhs, rhs, beta, out, options);
}

CUBEMM_API cubemm_status cubemm_hip_run(const cubemm_plan *plan, const void *lhs, const void *rhs, void *out,
                                        const cubemm_options *options) {
    return cubemmi_gpu_run(cubemmi_hip_kernels(), plan, lhs, rhs, out, options);
}

CUBEMM_API cubemm_status cubemm_hip_tune(cubemm_plan *plan, const void *lhs, const void *rhs, double seconds,
                                         const cubemm_options *options) {
    return cubemmi_gpu_tune(cubemmi_hip_kernels(), plan, lhs, rhs, seconds, options);
}

CUBEMM_API cubemm_status cubemm_hip_gemm(double alpha, cubemm_tensor lhs, cubemm_tensor rhs, double beta,
                                         cubemm_tensor out, const cubemm_options *options) {
    return cubemmi_gpu_gemm(cubemmi_hip_kernels(), alpha, lhs, rhs, beta, out, options);
}

CUBEMM_API cubemm_status cubemm_hip_matmul(cubemm_tensor lhs, cubemm_tensor rhs, cubemm_tensor out,
                                           const cubemm_options *options) {
    return cubemm_hip_gemm(1, lhs, rhs, 0, out, options);
}
