#pragma once

#include "api/linkage.h"

typedef enum cubemm_instruction_set {
    CUBEMM_ISA_PORTABLE = 0, /* plain C, and every GPU kernel */
    CUBEMM_ISA_AVX2 = 1,     /* with FMA and F16C */
    CUBEMM_ISA_AVX512 = 2,   /* F, BW and DQ */
    CUBEMM_ISA_AVX512_VNNI = 3,
    CUBEMM_ISA_AVX512_BF16 = 4,
    CUBEMM_ISA_NEON = 5,
    CUBEMM_ISA_NEON_DOT = 6,
    CUBEMM_ISA_AVX_VNNI = 7,
    CUBEMM_ISA_AMX = 8, /* for bf16 and 8-bit integers */
    CUBEMM_ISA_NEON_I8MM = 9,
    CUBEMM_ISA_NEON_BF16 = 10,
    CUBEMM_ISA_SIMD128 = 11 /* WebAssembly's */
} cubemm_instruction_set;
