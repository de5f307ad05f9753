/* The public functions. */
#pragma once

#include "api/cuda.h"
#include "cuda/table.h"
#include "gpu/batch/kernels.h"
#include "gpu/host/calls.h"

/* The last entry is empty, so that a build with every type left out still has an array. */
static CUBEMMI_CONSTANT cubemmi_entry cubemmi_cuda_table[] = {CUBEMMI_CUDA_ROWS(CUBEMMI_ROW_ENTRY) CUBEMM_ZERO};

CUBEMM_API int cubemm_cuda_kernel_count(void) {
    return (int)(sizeof cubemmi_cuda_table / sizeof *cubemmi_cuda_table) - 1;
}

CUBEMM_API const cubemm_kernel *cubemm_cuda_kernel(int index) {
    return index >= 0 && index < cubemm_cuda_kernel_count() ? &cubemmi_cuda_table[index].kernel : NULL;
}

CUBEMMI_HOST cubemmi_table cubemmi_cuda_kernels(void) {
    const cubemmi_table table = {CUBEMM_BACKEND_CUDA, cubemmi_cuda_table, cubemm_cuda_kernel_count(),
                                 0 CUBEMMI_CUDA_CATALOGUE(CUBEMMI_ONE_MORE)};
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

CUBEMM_API cubemm_status cubemm_cuda_tune(cubemm_plan *plan, const void *lhs, const void *rhs, double seconds,
                                          const cubemm_options *options) {
    return cubemmi_gpu_tune(cubemmi_cuda_kernels(), plan, lhs, rhs, seconds, options);
}

CUBEMM_API cubemm_status cubemm_cuda_gemm(double alpha, cubemm_tensor lhs, cubemm_tensor rhs, double beta,
                                          cubemm_tensor out, const cubemm_options *options) {
    return cubemmi_gpu_gemm(cubemmi_cuda_kernels(), alpha, lhs, rhs, beta, out, options);
}

CUBEMM_API cubemm_status cubemm_cuda_matmul(cubemm_tensor lhs, cubemm_tensor rhs, cubemm_tensor out,
                                            const cubemm_options *options) {
    return cubemm_cuda_gemm(1, lhs, rhs, 0, out, options);
}
