/* What the CPU builds for the families in problem/families.h. Each condition is a constant that stands first in its
 * test: compilers then drop the code behind it before they inline any, which is where the build's time goes. */
#pragma once

#include "cpu/tile/compiler.h"
#include "problem/families.h"

/* The rows for each type of lhs. Tail columns need those of the staged type. */
#if CUBEMMI_HAS_F32 || CUBEMMI_HAS_F16 || CUBEMMI_HAS_BF16 || CUBEMMI_HAS_QUANTIZED
#define CUBEMMI_BUILDS_F32 1
#else
#define CUBEMMI_BUILDS_F32 0
#endif
#if CUBEMMI_HAS_INT || (CUBEMMI_HAS_I8 && CUBEMMI_HAS_NEON)
#define CUBEMMI_BUILDS_I32 1
#else
#define CUBEMMI_BUILDS_I32 0
#endif
#define CUBEMMI_BUILDS_NO_TYPE CUBEMMI_HAS_QUANTIZED /* a row that takes any lhs */
#define CUBEMMI_BUILDS_F64 CUBEMMI_HAS_F64
#define CUBEMMI_BUILDS_F16 CUBEMMI_HAS_F16
#define CUBEMMI_BUILDS_BF16 CUBEMMI_HAS_BF16
#define CUBEMMI_BUILDS_I8 CUBEMMI_HAS_I8
#define CUBEMMI_BUILDS_U8 CUBEMMI_HAS_I8
#define CUBEMMI_BUILDS_I16 CUBEMMI_HAS_INT
#define CUBEMMI_BUILDS_U16 CUBEMMI_HAS_INT
#define CUBEMMI_BUILDS_I64 CUBEMMI_HAS_INT

/* The types that stages are copied from or to. Bits that are only moved count as signed integers, and either half may
 * be the output of the other. */
#define CUBEMMI_COPIES_F16 (CUBEMMI_HAS_F16 || CUBEMMI_HAS_BF16 || CUBEMMI_HAS_QUANTIZED)
#define CUBEMMI_COPIES_BF16 CUBEMMI_COPIES_F16
#define CUBEMMI_COPIES_I8 CUBEMMI_HAS_I8
#define CUBEMMI_COPIES_U8 CUBEMMI_HAS_I8
#define CUBEMMI_COPIES_I16 (CUBEMMI_HAS_INT || CUBEMMI_HAS_BF16)
#define CUBEMMI_COPIES_U16 CUBEMMI_HAS_INT
#define CUBEMMI_COPIES_I32 (CUBEMMI_BUILDS_F32 || CUBEMMI_HAS_I8 || CUBEMMI_HAS_INT)
#define CUBEMMI_COPIES_I64 (CUBEMMI_HAS_F64 || CUBEMMI_HAS_INT || CUBEMMI_HAS_COMPLEX)

#define CUBEMMI_IS_COMPLEX(problem) (CUBEMMI_HAS_COMPLEX && cubemmi_is_complex((problem)->lhs.type))
#define CUBEMMI_DECODES(problem) (CUBEMMI_HAS_QUANTIZED && cubemmi_is_decoded(problem))

/* What follows the flag, if that expands to 1; nothing, if to 0. */
#define CUBEMMI_WHEN(flag, ...) CUBEMMI_WHEN_DIGIT(flag, __VA_ARGS__)
#define CUBEMMI_WHEN_DIGIT(digit, ...) CUBEMMI_WHEN_##digit(__VA_ARGS__)
#define CUBEMMI_WHEN_0(...)
#define CUBEMMI_WHEN_1(...) __VA_ARGS__
