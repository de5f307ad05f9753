/* A thread's floating-point state: how it rounds, flushes and traps, and which exceptions it has raised. Where we know
 * the registers we use them, since <fenv.h> saves far more and would show in a small call on a pool. */
#pragma once

#include "cpu/tile/compiler.h"

#if CUBEMMI_HAS_AVX2
typedef struct cubemmi_float_state {
    uint32_t sse;
    uint16_t x87; /* which only a custom activation can use */
} cubemmi_float_state;

enum { CUBEMMI_SSE_EXCEPTIONS = 0x3F };

static inline void cubemmi_get_float_state(cubemmi_float_state *state) {
#if CUBEMMI_MSVC /* which never uses the x87 */
    state->sse = _mm_getcsr();
#else
    __asm__ volatile("stmxcsr %0; fnstcw %1" : "=m"(state->sse), "=m"(state->x87) : : "memory");
#endif
}

static inline void cubemmi_set_float_state(const cubemmi_float_state *state) {
#if CUBEMMI_MSVC
    _mm_setcsr(state->sse);
#else
    __asm__ volatile("ldmxcsr %0; fldcw %1" : : "m"(state->sse), "m"(state->x87) : "memory");
#endif
}

static inline int32_t cubemmi_raised_exceptions(void) {
    cubemmi_float_state state;
    cubemmi_get_float_state(&state);
    return (int32_t)(state.sse & CUBEMMI_SSE_EXCEPTIONS);
}

static inline void cubemmi_record_exceptions(int32_t raised) {
    cubemmi_float_state state;
    cubemmi_get_float_state(&state);
    state.sse |= (uint32_t)raised;
    cubemmi_set_float_state(&state);
}

#elif CUBEMMI_HAS_NEON
typedef struct cubemmi_float_state {
    uint64_t control, status;
} cubemmi_float_state;

static inline void cubemmi_get_float_state(cubemmi_float_state *state) {
    __asm__ volatile("mrs %0, fpcr\n\tmrs %1, fpsr" : "=r"(state->control), "=r"(state->status) : : "memory");
}

static inline void cubemmi_set_float_state(const cubemmi_float_state *state) {
    __asm__ volatile("msr fpcr, %0\n\tmsr fpsr, %1" : : "r"(state->control), "r"(state->status) : "memory");
}

static inline int32_t cubemmi_raised_exceptions(void) {
    cubemmi_float_state state;
    cubemmi_get_float_state(&state);
    return (int32_t)state.status;
}

static inline void cubemmi_record_exceptions(int32_t raised) {
    cubemmi_float_state state;
    cubemmi_get_float_state(&state);
    state.status |= (uint32_t)raised;
    cubemmi_set_float_state(&state);
}

#else
#include <fenv.h>

typedef fenv_t cubemmi_float_state;

static inline void cubemmi_get_float_state(cubemmi_float_state *state) {
    (void)fegetenv(state);
}

static inline void cubemmi_set_float_state(const cubemmi_float_state *state) {
    (void)fesetenv(state);
}

static inline int32_t cubemmi_raised_exceptions(void) {
    return fetestexcept(FE_ALL_EXCEPT);
}

static inline void cubemmi_record_exceptions(int32_t raised) {
    (void)feraiseexcept(raised);
}
#endif
