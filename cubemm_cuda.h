/* cubemm_cuda.h: cubemm on NVIDIA GPUs, from Turing on. It needs cubemm.h beside it, and links only the CUDA runtime.
 *
 * In one .cu file:             #define CUBEMM_IMPLEMENTATION       (or CUBEMM_CUDA_IMPLEMENTATION, if a C file
 *                              #include "cubemm_cuda.h"             already holds cubemm.h's implementation)
 * Any C or C++ file can include it plainly, with no CUDA headers. Build with `nvcc -O2 -arch=native app.cu`, but on an
 * H100 or H200 with `-gencode arch=compute_90a,code=sm_90a`: only that target has Hopper's tensor-core instructions.
 *
 *     cubemm_options options = CUBEMM_ZERO;
 *     options.stream = stream;
 *     cubemm_tensor x = cubemm_row_major(device_inputs, CUBEMM_BF16, m, k);
 *     cubemm_tensor w = cubemm_transposed(cubemm_row_major(device_weights, CUBEMM_BF16, n, k));
 *     cubemm_tensor y = cubemm_row_major(device_outputs, CUBEMM_BF16, m, n);
 *     if (cubemm_cuda_matmul(x, w, y, &options) != CUBEMM_OK) ...
 *
 * Types, shapes and errors are as in cubemm.h. A call runs on the current device, asynchronously on options.stream. It
 * never allocates or synchronises, so it can be captured in a graph, and it leaves a pending CUDA error as it was.
 * options.workspace is optional: it speeds up operands whose rows are not aligned to 16 bytes, and small outputs with
 * a long K. f32 runs on tensor cores only if options.precision allows tf32.
 *
 * Define before including the implementation:
 *     CUBEMM_CUDA_NO_F32, _NO_F64, _NO_F16, _NO_BF16, _NO_I8    leave out that input type's kernels
 *     CUBEMM_CUDA_SHARDS=n, CUBEMM_CUDA_SHARD=0..n-1            compile the kernels in n files, with the same flags
 *
 * This file is generated from src/ by src/generate.
 */
#if defined(CUBEMM_IMPLEMENTATION) && !defined(CUBEMM_CUDA_IMPLEMENTATION)
#define CUBEMM_CUDA_IMPLEMENTATION
#endif
#if defined(CUBEMM_CUDA_IMPLEMENTATION) && !defined(CUBEMMI_INTERNALS)
#define CUBEMMI_INTERNALS
#endif
#include "cubemm.h"

#ifndef CUBEMM_CUDA_H
#define CUBEMM_CUDA_H
CUBEMMI_BEGIN_C

/* ======== src/api/cuda.h ======== */

/* As cubemm_matmul and cubemm_gemm, on device memory. They return once the work is queued on options->stream. */
CUBEMM_API cubemm_status cubemm_cuda_matmul(cubemm_tensor lhs, cubemm_tensor rhs, cubemm_tensor out,
                                            const cubemm_options *options);
CUBEMM_API cubemm_status cubemm_cuda_gemm(double alpha, cubemm_tensor lhs, cubemm_tensor rhs, double beta,
                                          cubemm_tensor out, const cubemm_options *options);

/* Plans that call for the current device, using at most options->workspace_size bytes of workspace. */
CUBEMM_API cubemm_status cubemm_cuda_plan_gemm(cubemm_plan *plan, double alpha, cubemm_tensor lhs, cubemm_tensor rhs,
                                               double beta, cubemm_tensor out, const cubemm_options *options);

/* Runs a plan on this data. Of the options it reads bias.data, the stream, the workspace and error. If the data is
 * less aligned or the workspace smaller than planned, or the device another, it chooses again; a forced kernel that
 * no longer fits is an error. */
CUBEMM_API cubemm_status cubemm_cuda_run(const cubemm_plan *plan, const void *lhs, const void *rhs, void *out,
                                         const cubemm_options *options);

/* The kernels in this build, including those that the device cannot run. An index out of range gives NULL. */
CUBEMM_API int cubemm_cuda_kernel_count(void);
CUBEMM_API const cubemm_kernel *cubemm_cuda_kernel(int index);
CUBEMMI_END_C
#endif
