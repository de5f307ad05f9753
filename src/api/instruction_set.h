typedef enum cubemm_instruction_set {
    CUBEMM_ISA_PORTABLE = 0, /* plain C, and every GPU kernel */
    CUBEMM_ISA_AVX2 = 1      /* with FMA and F16C */
} cubemm_instruction_set;
