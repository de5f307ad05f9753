/* What the CPU back end asks of the compiler. Any C99 compiler builds the portable kernels. */
#pragma once

#include "base/base.h"

#if defined(_MSVC_TRADITIONAL) && _MSVC_TRADITIONAL && !defined(__clang__)
#error "cubemm needs a standard preprocessor: build with /std:c11 or /Zc:preprocessor"
#endif

#if (defined(__x86_64__) || defined(_M_X64)) && !defined(_M_ARM64EC) && !defined(__CUDA_ARCH__)
#define CUBEMMI_ON_X86 1
#else
#define CUBEMMI_ON_X86 0
#endif

/* MSVC has every intrinsic in every function, but no assembly. */
#if CUBEMMI_ON_X86 && !CUBEMMI_GNU && defined(_MSC_VER) && _MSC_VER >= 1930
#define CUBEMMI_MSVC 1
#else
#define CUBEMMI_MSVC 0
#endif

/* gcc misaligns the vectors that it keeps on a Windows stack, as an unoptimised build does with all of them. */
#if CUBEMMI_MSVC || (CUBEMMI_ON_X86 && CUBEMMI_GNU && (!defined(_WIN32) || defined(__clang__) || defined(__OPTIMIZE__)))
#define CUBEMMI_HAS_AVX2 1
#else
#define CUBEMMI_HAS_AVX2 0
#endif

#if CUBEMMI_HAS_AVX2 && !defined(CUBEMM_NO_AVX512) &&                 \
    (CUBEMMI_MSVC || (defined(__clang__) && __clang_major__ >= 12) || \
     (defined(__GNUC__) && __GNUC__ >= 10 && !defined(_WIN32)))
#define CUBEMMI_HAS_AVX512 1
#else
#define CUBEMMI_HAS_AVX512 0
#endif

#if CUBEMMI_HAS_AVX512 && defined(__linux__) && !defined(CUBEMM_NO_AMX)
#define CUBEMMI_HAS_AMX 1
#else
#define CUBEMMI_HAS_AMX 0
#endif

#if defined(__aarch64__) && defined(__ARM_NEON) && !defined(__ARM_BIG_ENDIAN) && CUBEMMI_GNU && !defined(__NVCC__)
#define CUBEMMI_HAS_NEON 1
#else
#define CUBEMMI_HAS_NEON 0
#endif

/* A module cannot ask its engine for vectors: one that lacks them refuses to load it. */
#if defined(__wasm_simd128__)
#define CUBEMMI_HAS_SIMD128 1
#else
#define CUBEMMI_HAS_SIMD128 0
#endif

#if defined(CUBEMM_NO_THREADS) || (defined(__wasm__) && !defined(__EMSCRIPTEN_PTHREADS__))
#define CUBEMMI_HAS_THREADS 0
#else
#define CUBEMMI_HAS_THREADS 1
#endif

/* clang in MSVC's mode brings in only the intrinsics that the whole file is built for. */
#if CUBEMMI_HAS_AVX2
#include <immintrin.h>
#if CUBEMMI_MSVC
#include <intrin.h>
#elif defined(_MSC_VER)
#include <smmintrin.h>
#include <avxintrin.h>
#include <avx2intrin.h>
#include <f16cintrin.h>
#include <fmaintrin.h>
#include <avx512fintrin.h>
#include <avx512bwintrin.h>
#include <avx512dqintrin.h>
#include <avx512vlintrin.h>
#include <avx512vnniintrin.h>
#include <avx512bf16intrin.h>
#endif
#endif

/* An optimised build still spills some, so there the assembler is told to take each aligned move for a plain one. */
#if CUBEMMI_HAS_AVX2 && defined(_WIN32) && defined(__GNUC__) && !defined(__clang__)
__asm__(".ifndef .Lcubemmi_moves; .set .Lcubemmi_moves, 1\n"
        ".macro vmovaps operands:vararg; vmovups \\operands; .endm\n"
        ".macro vmovapd operands:vararg; vmovupd \\operands; .endm\n"
        ".macro vmovdqa operands:vararg; vmovdqu \\operands; .endm\n"
        ".endif");
#endif

#if defined(__clang__) && defined(__OPTIMIZE__)
#define CUBEMMI_CPU_UNROLL _Pragma("clang loop unroll(full)")
#elif defined(__GNUC__) && __GNUC__ >= 8 && defined(__OPTIMIZE__)
#define CUBEMMI_CPU_UNROLL _Pragma("GCC unroll 24")
#else
#define CUBEMMI_CPU_UNROLL
#endif

/* After many checks that might each fail, gcc would take what follows for cold code. A test that is worth making only
 * at build time must also be right at run time. */
#if CUBEMMI_GNU
#define CUBEMMI_RARELY(condition) __builtin_expect(!!(condition), 0)
#define CUBEMMI_IS_CONSTANT(value) __builtin_constant_p(value)
#define CUBEMMI_WITH_FEATURES(features) __attribute__((target(features)))
#else
#define CUBEMMI_RARELY(condition) (condition)
#define CUBEMMI_IS_CONSTANT(value) true
#define CUBEMMI_WITH_FEATURES(features)
#endif

/* Calls in code that is compiled for each instruction set. clang-format can wrap these, unlike CUBEMMI_ISA(name)(...).
 */
#define CUBEMMI_CALL(name, ...) CUBEMMI_ISA(name)(__VA_ARGS__)
#define CUBEMMI_CALL_TILE(name, ...) CUBEMMI_ISA_TILE(name)(__VA_ARGS__)

enum { CUBEMMI_CACHE_LINE_BYTES = 64 };

/* A hint, which never faults. The address is an integer because it may lie beyond an operand. */
CUBEMMI_FOLDED void cubemmi_prefetch_line(uintptr_t address) {
#if CUBEMMI_GNU
    __builtin_prefetch((const void *)address);
#elif CUBEMMI_MSVC
    _mm_prefetch((const char *)address, _MM_HINT_T0);
#else
    (void)address;
#endif
}

/* The same, for a line that is needed later, and so only into level 2. More of these can be on their way at once. */
CUBEMMI_FOLDED void cubemmi_prefetch_far(uintptr_t address) {
#if CUBEMMI_GNU
    __builtin_prefetch((const void *)address, 0, 2);
#elif CUBEMMI_MSVC
    _mm_prefetch((const char *)address, _MM_HINT_T1);
#else
    (void)address;
#endif
}

/* The same value, with its origin hidden. Compilers that see how a tile's addresses are related derive each from the
 * last, inside the loop, where the processor could have added them for free. */
CUBEMMI_FOLDED uintptr_t cubemmi_opaque(uintptr_t value) {
#if CUBEMMI_GNU && !defined(__wasm__)
    __asm__("" : "+r"(value));
#endif
    return value;
}

/* The same, and nothing that follows from it is worked out ahead, for branches that may never be taken. */
CUBEMMI_FOLDED uintptr_t cubemmi_unhoisted(uintptr_t value) {
#if CUBEMMI_GNU && !defined(__wasm__)
    __asm__ volatile("" : "+r"(value));
#endif
    return value;
}

/* Moves a pointer on. After a loop's last step it may point anywhere, so the sum is one of integers. */
CUBEMMI_FOLDED const char *cubemmi_advance(const char *pointer, int64_t bytes) {
    return (const char *)cubemmi_opaque((uintptr_t)pointer + (uintptr_t)bytes);
}
