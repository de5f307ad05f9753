/* cubemm.h: batched matrix multiplication for C99, on the CPU. cubemm_cuda.h and cubemm_hip.h add GPUs.
 *
 * In one C or C++ file:        #define CUBEMM_IMPLEMENTATION
 *                              #include "cubemm.h"
 * Everywhere else, include it plainly. Build with `cc -O2 app.c -lm`: kernels are chosen for the CPU at run time.
 *
 *     cubemm_tensor x = cubemm_row_major(inputs, CUBEMM_F32, m, k);
 *     cubemm_tensor w = cubemm_transposed(cubemm_row_major(weights, CUBEMM_F32, n, k));
 *     cubemm_tensor y = cubemm_row_major(outputs, CUBEMM_F32, m, n);
 *     if (cubemm_matmul(x, w, y, NULL) != CUBEMM_OK) ...
 *
 *     inputs             output             sums in
 *     f32; f64           the same           the same
 *     c32; c64 (complex) the same           the same
 *     f16; bf16          f16, bf16 or f32   f32
 *     i8, u8, or mixed   i32                i32, wrapping
 *     i16; u16           i32                i32, wrapping
 *     i32; u32; i64; u64 the same           the same, wrapping
 *     quantised or mixed f16, bf16 or f32   f32
 *
 * Quantised inputs are read in place: fp8, ggml's blocks, and 8-, 4- and 2-bit types with scales (cubemm_scaled) and
 * zero points (cubemm_with_zero_points). cubemm_quantize writes them all.
 *
 * Any shape and strides work, and batch axes broadcast as in NumPy. cubemm_gemm adds alpha and beta, under BLAS's
 * rules, and cubemm_sgemm, _dgemm, _cgemm and _zgemm take CBLAS's arguments. Options fuse a bias, an activation and a
 * second tensor (aux), keep to one triangle of the output, or divide the rows among experts (groups). cubemm_plan_gemm
 * decides once, for many of cubemm_run.
 *
 * Results have the same bits for any thread count. Bad input returns a status, writes a message to options.error and
 * leaves the output untouched. Calls are safe from many threads.
 *
 * A large call runs on threads that the library keeps for a moment afterwards, or on a cubemm_pool or threads of your
 * own. Weights can be packed once, with cubemm_pack_rhs.
 *
 * Define before including:
 *     CUBEMM_STATIC                    keep every function private to this file
 *     CUBEMM_NO_THREADS                never start a thread
 *     CUBEMM_ONLY_F32                  leave out every other type of input, and most of the build time
 *     CUBEMM_NO_F32, _NO_F64, _NO_F16, _NO_BF16, _NO_I8, _NO_INT, _NO_QUANTIZED, _NO_COMPLEX
 *                                      leave out one family, on GPUs too; INT is the integers above 8 bits
 *     CUBEMM_NO_AVX512                 leave out those kernels and AMX's, and their build time
 *     CUBEMM_NO_AMX                    never ask Linux for AMX, which makes it refuse small signal stacks
 *     CUBEMM_CUSTOM_ACTIVATION(z, aux, parameter)    the expression for CUBEMM_ACTIVATION_CUSTOM
 *     CUBEMM_MALLOC(size, context)     with CUBEMM_FREE(pointer, context), replaces malloc and free;
 *                                      context is options.allocator_context
 *
 * The layered design is that of CubeK's matmul. This file is generated from src/ by src/generate.
 */
#include "api/linkage.h" /* outside the guard, since private macros last for only one inclusion */

#ifndef CUBEMM_H
#define CUBEMM_H
CUBEMMI_BEGIN_C
#include "api/tensor.h"
#include "api/matmul.h"
#include "api/threads.h"
#include "api/packed.h"
#include "api/quantize.h"
#include "api/blas.h"
CUBEMMI_END_C
#endif

/* What every back end builds on. All of it is static, so each implementation file has its own copy. */
#if !defined(CUBEMM_H_CONFIG) && (defined(CUBEMM_IMPLEMENTATION) || defined(CUBEMM_CUDA_IMPLEMENTATION) || \
                                  defined(CUBEMM_HIP_IMPLEMENTATION) || defined(CUBEMMI_INTERNALS))
#define CUBEMM_H_CONFIG
#include "format/matrix.h"
#include "problem/families.h"
#include "problem/operands.h"
#include "problem/blas.h"
#include "config/agreement.h"
#elif defined(CUBEMM_H_CONFIG)
/* For each private macro: #pragma pop_macro("NAME") */
#endif

/* A GPU header may follow this one, and need these macros again. */
#if defined(CUBEMM_H_CONFIG)
/* For each private macro: #pragma push_macro("NAME") */
#endif

#if defined(CUBEMM_IMPLEMENTATION) && !defined(CUBEMM_H_IMPLEMENTED)
#define CUBEMM_H_IMPLEMENTED
#if defined(__NVCC__)
#pragma nv_diagnostic push
#pragma nv_diag_suppress 1675 /* nvcc does not know gcc's unroll pragma, but hands it on */
#endif
#include "base/half_impl.h"
#include "cpu/strategy_impl.h"
#include "cpu/describe_impl.h"
#include "cpu/blas_impl.h"
#include "cpu/packed_impl.h"
#include "cpu/pool_impl.h"
#include "cpu/matmul_impl.h"
#include "cpu/quantize_impl.h"
#if defined(__NVCC__)
#pragma nv_diagnostic pop
#endif
#endif

#if !defined(CUBEMMI_INTERNALS) && !defined(CUBEMMI_BORROWED)
/* For each private macro: #undef NAME */
#endif
