/* What the CPU back end asks of the compiler. Any C99 compiler builds the portable kernels. */
#pragma once

#include "base/base.h"

/* gcc misaligns the vectors that it keeps on a Windows stack, as an unoptimised build does with all of them. */
#if defined(__x86_64__) && defined(__GNUC__) && !defined(__CUDA_ARCH__) && \
    (!defined(_WIN32) || defined(__clang__) || defined(__OPTIMIZE__))
#define CUBEMMI_HAS_AVX2 1
#else
#define CUBEMMI_HAS_AVX2 0
#endif

#if CUBEMMI_HAS_AVX2 && !defined(CUBEMM_NO_AVX512) && \
    ((defined(__clang__) && __clang_major__ >= 12) || (__GNUC__ >= 10 && !defined(_WIN32)))
#define CUBEMMI_HAS_AVX512 1
#else
#define CUBEMMI_HAS_AVX512 0
#endif

#if defined(__aarch64__) && defined(__ARM_NEON) && !defined(__ARM_BIG_ENDIAN) && defined(__GNUC__) && !defined(__NVCC__)
#define CUBEMMI_HAS_NEON 1
#else
#define CUBEMMI_HAS_NEON 0
#endif

#if defined(__clang__) && defined(__OPTIMIZE__)
#define CUBEMMI_CPU_UNROLL _Pragma("clang loop unroll(full)")
#elif defined(__GNUC__) && __GNUC__ >= 8 && defined(__OPTIMIZE__)
#define CUBEMMI_CPU_UNROLL _Pragma("GCC unroll 24")
#else
#define CUBEMMI_CPU_UNROLL
#endif

/* After many checks that might each fail, gcc would take what follows for cold code. */
#if defined(__GNUC__)
#define CUBEMMI_RARELY(condition) __builtin_expect(!!(condition), 0)
#else
#define CUBEMMI_RARELY(condition) (condition)
#endif

/* Calls in code that is compiled for each instruction set. clang-format can wrap these, unlike CUBEMMI_ISA(name)(...).
 */
#define CUBEMMI_CALL(name, ...) CUBEMMI_ISA(name)(__VA_ARGS__)
#define CUBEMMI_CALL_TILE(name, ...) CUBEMMI_ISA_TILE(name)(__VA_ARGS__)

enum { CUBEMMI_CACHE_LINE_BYTES = 64 };

/* A hint, which never faults. The address is an integer because it may lie beyond an operand. */
CUBEMMI_FOLDED void cubemmi_prefetch_line(uintptr_t address) {
#if defined(__GNUC__)
    __builtin_prefetch((const void *)address);
#else
    (void)address;
#endif
}

/* The same value, with its origin hidden. Compilers that see how a tile's addresses are related derive each from the
 * last, inside the loop, where the processor could have added them for free. */
CUBEMMI_FOLDED uintptr_t cubemmi_opaque(uintptr_t value) {
#if defined(__GNUC__)
    __asm__("" : "+r"(value));
#endif
    return value;
}

/* The same, and nothing that follows from it is worked out ahead, for branches that may never be taken. */
CUBEMMI_FOLDED uintptr_t cubemmi_unhoisted(uintptr_t value) {
#if defined(__GNUC__)
    __asm__ volatile("" : "+r"(value));
#endif
    return value;
}

/* Moves a pointer on. After a loop's last step it may point anywhere, so the sum is one of integers. */
CUBEMMI_FOLDED const char *cubemmi_advance(const char *pointer, int64_t bytes) {
    return (const char *)cubemmi_opaque((uintptr_t)pointer + (uintptr_t)bytes);
}
