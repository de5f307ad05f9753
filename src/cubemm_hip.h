/* cubemm_hip.h: cubemm on AMD GPUs. It needs cubemm.h beside it, and links only the HIP runtime. Its kernels are those
 * of cubemm_cuda.h, over another vendor layer. They have been emulated and compiled, but have not run on AMD hardware.
 *
 * In one .hip file:            #define CUBEMM_IMPLEMENTATION       (or CUBEMM_HIP_IMPLEMENTATION, if another file
 *                              #include "cubemm_hip.h"              already holds cubemm.h's implementation)
 * Any C or C++ file can include it plainly, with no HIP headers. Build with `hipcc -O2 -std=c++17 app.hip`, adding
 * --offload-arch for any GPU that is not in this machine.
 *
 *     cubemm_options options = CUBEMM_ZERO;
 *     options.stream = stream;
 *     cubemm_tensor x = cubemm_row_major(device_inputs, CUBEMM_BF16, m, k);
 *     cubemm_tensor w = cubemm_transposed(cubemm_row_major(device_weights, CUBEMM_BF16, n, k));
 *     cubemm_tensor y = cubemm_row_major(device_outputs, CUBEMM_BF16, m, n);
 *     if (cubemm_hip_matmul(x, w, y, &options) != CUBEMM_OK) ...
 *
 * Types, fusion and errors are as in cubemm.h. A call runs on the current device, asynchronously on options.stream, and
 * never allocates or synchronises. options.workspace is optional: it speeds up unaligned operands, and small outputs
 * with a long K. gfx908, gfx90a, gfx94x, gfx11 and gfx12 use their matrix cores, and others ordinary multiply-adds.
 * gfx90a's flush 16-bit subnormals, so f16 and bf16 get them only if options.precision is CUBEMM_PRECISION_FLEX32.
 *
 * cubemm_hip_gemm_ex and its batched forms take the arguments of hipBLAS's GemmEx.
 * Kernels are chosen by a model. cubemm_hip_tune times them instead, and options.tuning restores what it found.
 *
 * Define before including the implementation, as well as CUBEMM_STATIC or CUBEMM_CUSTOM_ACTIVATION of cubemm.h:
 *     CUBEMM_HIP_NO_F32, _NO_F64, _NO_F16, _NO_BF16, _NO_I8    leave out that input type's kernels
 *     CUBEMM_HIP_NO_INT, CUBEMM_NO_DEFAULT_KERNELS             the same for the wider integers, and for every type
 *     CUBEMM_HIP_NO_QUANTIZED                                  the same for quantised, fp8 and mixed inputs
 *     CUBEMM_HIP_NO_INTEGER_CODES, _NO_BLOCK_CODES,            leave those formats to slower, general kernels: i4;
 *         _NO_K_CODES                                          Q4_0, Q8_0 and MXFP4; Q4_K to Q6_K
 *     CUBEMM_ALL_KERNELS                                       add kernels for every options.strategy that AMD can run
 *     CUBEMM_HIP_ROWS(X)                                       add kernels of your own, as for CUDA
 *
 * This file is generated from src/ by src/generate.
 */
#if defined(CUBEMM_IMPLEMENTATION) && !defined(CUBEMM_HIP_IMPLEMENTATION)
#define CUBEMM_HIP_IMPLEMENTATION
#endif
#define CUBEMMI_BORROWED /* cubemm.h leaves us its private macros */
#include "cubemm.h"

#ifndef CUBEMM_HIP_H
#define CUBEMM_HIP_H
CUBEMMI_BEGIN_C
#include "api/hip.h"
#include "api/hip_blas.h"
CUBEMMI_END_C
#endif

/* The GPU's choice of kernel and schedule. It is plain C, so it can be tested with no GPU compiler. */
#if (defined(CUBEMM_HIP_IMPLEMENTATION) || defined(CUBEMMI_INTERNALS)) && !defined(CUBEMM_H_GPU_CONFIG)
#define CUBEMM_H_GPU_CONFIG
#include "gpu/plan/planning.h"
#endif

#if (defined(CUBEMM_HIP_IMPLEMENTATION) || defined(CUBEMMI_INTERNALS)) && !defined(CUBEMM_H_GPU_TABLE)
#define CUBEMM_H_GPU_TABLE
#include "hip/vendor/target.h"
#include "hip/table.h"
#endif

#if defined(CUBEMM_HIP_IMPLEMENTATION) && !defined(CUBEMM_HIP_H_IMPLEMENTED)
#define CUBEMM_HIP_H_IMPLEMENTED
#include "hip/vendor/unit.h"
#include "hip/vendor/absent.h"
#include "hip/vendor/vectors.h"
#include "hip/vendor/mma.h"
#include "hip/kernels.h"
#include "hip/vendor/runtime.h"
#include "hip/vendor/timing.h"
#include "hip/calls.h"
#endif

#undef CUBEMMI_BORROWED
#include "cubemm.h" /* which takes its macros back */
#if !defined(CUBEMMI_INTERNALS)
/* For each private macro: #undef NAME */
#endif
