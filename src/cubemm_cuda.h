/* cubemm_cuda.h: cubemm on NVIDIA GPUs, from Turing on. It needs cubemm.h beside it and CUDA 12.0 or later, and
 * links only the CUDA runtime.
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
 * Types, fusion and errors are as in cubemm.h. A call runs on the current device, asynchronously on options.stream. It
 * never allocates or synchronises, so it can be captured in a graph, and it leaves a pending CUDA error as it was.
 * options.workspace is optional: it speeds up operands whose rows are not aligned to 16 bytes, and small outputs with
 * a long K. f32 runs on tensor cores only if options.precision allows tf32, or against quantised weights int8, which
 * needs the workspace. options.multiprocessors leaves part of the GPU to other streams.
 *
 * cubemm_cuda_gemm_ex and its batched forms take the arguments of cuBLAS's GemmEx.
 * Kernels are chosen by a model. cubemm_cuda_tune times them instead, and options.tuning restores what it found.
 *
 * Define before including the implementation, as well as CUBEMM_STATIC or CUBEMM_CUSTOM_ACTIVATION of cubemm.h:
 *     CUBEMM_CUDA_NO_F32, _NO_F64, _NO_F16, _NO_BF16, _NO_I8    leave out that input type's kernels
 *     CUBEMM_CUDA_NO_INT, CUBEMM_NO_DEFAULT_KERNELS             the same for the wider integers, and for every type
 *     CUBEMM_CUDA_NO_QUANTIZED                                  the same for quantised, fp8 and mixed inputs
 *     CUBEMM_CUDA_NO_INTEGER_CODES, _NO_BLOCK_CODES,            leave those formats to slower, general kernels: i4 and
 *         _NO_K_CODES, _NO_MINIFLOATS                           i8; Q4_0, Q8_0 and MXFP4; Q4_K to Q6_K; fp8 and fp4
 *     CUBEMM_ALL_KERNELS                                        add kernels for every options.strategy
 *     CUBEMM_CUDA_ROWS(X)                                       add kernels of your own; see examples/own_kernel.cu
 *     CUBEMM_CUDA_SHARDS=n, CUBEMM_CUDA_SHARD=0..n-1            compile the kernels in n files, with the same flags
 *
 * This file is generated from src/ by src/generate.
 */
#if defined(CUBEMM_IMPLEMENTATION) && !defined(CUBEMM_CUDA_IMPLEMENTATION)
#define CUBEMM_CUDA_IMPLEMENTATION
#endif
#if defined(CUBEMM_CUDA_IMPLEMENTATION) && defined(__CUDACC_VER_MAJOR__) && __CUDACC_VER_MAJOR__ < 12
#error "cubemm_cuda.h needs CUDA 12.0 or later"
#undef CUBEMM_CUDA_IMPLEMENTATION /* so that this is the only error */
#endif
#define CUBEMMI_BORROWED /* cubemm.h leaves us its private macros */
#include "cubemm.h"

#ifndef CUBEMM_CUDA_H
#define CUBEMM_CUDA_H
CUBEMMI_BEGIN_C
#include "api/cuda.h"
#include "api/cuda_blas.h"
CUBEMMI_END_C
#endif

/* The GPU's choice of kernel and schedule. It is plain C, so it can be tested with no GPU compiler. */
#if (defined(CUBEMM_CUDA_IMPLEMENTATION) || defined(CUBEMMI_INTERNALS)) && !defined(CUBEMM_H_GPU_CONFIG)
#define CUBEMM_H_GPU_CONFIG
#include "gpu/plan/planning.h"
#endif

#if (defined(CUBEMM_CUDA_IMPLEMENTATION) || defined(CUBEMMI_INTERNALS)) && !defined(CUBEMM_H_GPU_TABLE)
#define CUBEMM_H_GPU_TABLE
#include "cuda/vendor/target.h"
#include "cuda/vendor/card.h"
#include "cuda/table.h"
#endif

#if defined(CUBEMM_CUDA_IMPLEMENTATION) && !defined(CUBEMM_CUDA_H_IMPLEMENTED)
#define CUBEMM_CUDA_H_IMPLEMENTED
#include "cuda/vendor/unit.h"
#include "cuda/vendor/mma.h"
#include "cuda/vendor/cmma.h"
#include "cuda/vendor/wgmma.h"
#include "cuda/vendor/barrier.h"
#include "cuda/vendor/tma.h"
#include "cuda/kernels.h"
#endif

/* The host's side, which only the first shard holds. */
#if defined(CUBEMMI_SHARD) && CUBEMMI_SHARD == 0 && !defined(CUBEMM_CUDA_H_HOST)
#define CUBEMM_CUDA_H_HOST
#include "cuda/vendor/runtime.h"
#include "cuda/vendor/timing.h"
#include "gpu/host/encode_maps.h"
#include "cuda/calls.h"
#endif

#undef CUBEMMI_BORROWED
#include "cubemm.h" /* which takes its macros back */
#if !defined(CUBEMMI_INTERNALS)
/* For each private macro: #undef NAME */
#endif
