/* The families of types that a build can leave out, on every back end. A product belongs to one, by its inputs. */
#pragma once

#include "problem/problem.h"

#if defined(CUBEMM_NO_F32)
#define CUBEMMI_HAS_F32 0
#else
#define CUBEMMI_HAS_F32 1
#endif
#if defined(CUBEMM_NO_F64) || defined(CUBEMM_ONLY_F32)
#define CUBEMMI_HAS_F64 0
#else
#define CUBEMMI_HAS_F64 1
#endif
#if defined(CUBEMM_NO_F16) || defined(CUBEMM_ONLY_F32)
#define CUBEMMI_HAS_F16 0
#else
#define CUBEMMI_HAS_F16 1
#endif
#if defined(CUBEMM_NO_BF16) || defined(CUBEMM_ONLY_F32)
#define CUBEMMI_HAS_BF16 0
#else
#define CUBEMMI_HAS_BF16 1
#endif
#if defined(CUBEMM_NO_I8) || defined(CUBEMM_ONLY_F32)
#define CUBEMMI_HAS_I8 0
#else
#define CUBEMMI_HAS_I8 1
#endif
#if defined(CUBEMM_NO_INT) || defined(CUBEMM_ONLY_F32)
#define CUBEMMI_HAS_INT 0
#else
#define CUBEMMI_HAS_INT 1
#endif
#if defined(CUBEMM_NO_QUANTIZED) || defined(CUBEMM_ONLY_F32)
#define CUBEMMI_HAS_QUANTIZED 0
#else
#define CUBEMMI_HAS_QUANTIZED 1
#endif
#if defined(CUBEMM_NO_COMPLEX) || defined(CUBEMM_ONLY_F32)
#define CUBEMMI_HAS_COMPLEX 0
#else
#define CUBEMMI_HAS_COMPLEX 1 /* each needs its real type too */
#endif

#if !(CUBEMMI_HAS_F32 || CUBEMMI_HAS_F64 || CUBEMMI_HAS_F16 || CUBEMMI_HAS_BF16 || CUBEMMI_HAS_I8 || \
      CUBEMMI_HAS_INT || CUBEMMI_HAS_QUANTIZED)
#error "CUBEMM_NO_F32, with CUBEMM_ONLY_F32 or all the other CUBEMM_NO_ switches, leaves no type to multiply"
#undef CUBEMMI_HAS_F32 /* so that this is the only error */
#define CUBEMMI_HAS_F32 1
#endif

#if defined(CUBEMM_ONLY_F32)
#define CUBEMMI_SWITCH_OF(FAMILY) (CUBEMMI_HAS_##FAMILY ? NULL : "CUBEMM_ONLY_F32")
#else
#define CUBEMMI_SWITCH_OF(FAMILY) (CUBEMMI_HAS_##FAMILY ? NULL : "CUBEMM_NO_" #FAMILY)
#endif

/* The switch that left out the family of these inputs, or NULL if the build has it. */
CUBEMMI_FORCE_INLINE const char *cubemmi_switch_against(cubemm_type lhs, bool decoded) {
    if (decoded) return CUBEMMI_SWITCH_OF(QUANTIZED);
    if (!CUBEMMI_HAS_COMPLEX && cubemmi_is_complex(lhs)) return CUBEMMI_SWITCH_OF(COMPLEX);
    if (cubemmi_real_type(lhs) == CUBEMM_F32) return CUBEMMI_SWITCH_OF(F32);
    if (cubemmi_real_type(lhs) == CUBEMM_F64) return CUBEMMI_SWITCH_OF(F64);
    if (lhs == CUBEMM_F16) return CUBEMMI_SWITCH_OF(F16);
    if (lhs == CUBEMM_BF16) return CUBEMMI_SWITCH_OF(BF16);
    if (cubemmi_is_byte(lhs)) return CUBEMMI_SWITCH_OF(I8);
    return CUBEMMI_SWITCH_OF(INT);
}

/* Of a problem whose types go together. It is no code at all in a build that has every family. */
CUBEMMI_FORCE_INLINE cubemm_status cubemmi_check_family(const cubemmi_problem *problem, cubemm_error *error) {
    const bool decoded = cubemmi_is_decoded(problem), transposed = problem->transposed;
    const char *const name = cubemmi_switch_against(problem->lhs.type, decoded);
    if (!name) return CUBEMM_OK;
    return CUBEMMI_FAIL(error, CUBEMM_UNAVAILABLE, "%s leaves %s by %s out of this build%s", name,
                        cubemmi_name_of(transposed ? problem->rhs.type : problem->lhs.type),
                        cubemmi_name_of(transposed ? problem->lhs.type : problem->rhs.type),
                        decoded ? ", with all quantised and mixed inputs" : "");
}
