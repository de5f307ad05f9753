#pragma once

#include "api/options.h"
#include "api/plan.h"

/* out = lhs * rhs, for lhs [..., m, k], rhs [..., k, n] and out [..., m, n]. out must not overlap an input. */
CUBEMM_API cubemm_status cubemm_matmul(cubemm_tensor lhs, cubemm_tensor rhs, cubemm_tensor out,
                                       const cubemm_options *options);

/* out = activation(alpha * lhs * rhs + beta * out + bias), with the options' activation and bias. With beta = 0, out is
 * not read; with alpha = 0 or k = 0, lhs and rhs are not. alpha and beta are rounded to the accumulator's type, and for
 * an integer output must be integers in its range. Complex ones have their imaginary parts in the options. */
CUBEMM_API cubemm_status cubemm_gemm(double alpha, cubemm_tensor lhs, cubemm_tensor rhs, double beta, cubemm_tensor out,
                                     const cubemm_options *options);

/* Plans that call. Only the alignment of the tensors' data matters here, and NULL counts as fully aligned. */
CUBEMM_API cubemm_status cubemm_plan_gemm(cubemm_plan *plan, double alpha, cubemm_tensor lhs, cubemm_tensor rhs,
                                          double beta, cubemm_tensor out, const cubemm_options *options);

/* Runs a plan on this data. Of the options it reads bias.data, aux.data, groups, lhs_scales, rhs_scales, packed_rhs,
 * threads, the pool or parallel_for, the workspace, the allocator's context and error. Those that say what is computed,
 * or by which kernel, must be zero or as they were for the plan. */
CUBEMM_API cubemm_status cubemm_run(const cubemm_plan *plan, const void *lhs, const void *rhs, void *out,
                                    const cubemm_options *options);

/* The kernels in this build, for options.kernel. An index out of range gives NULL. */
CUBEMM_API int cubemm_cpu_kernel_count(void);
CUBEMM_API const cubemm_kernel *cubemm_cpu_kernel(int index);
