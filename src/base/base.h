#pragma once

#include "api/options.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

/* A pure function of its arguments. GPU compilers also run it in kernels, and at build time to check their rows. */
#if defined(__CUDA_ARCH__)
#define CUBEMMI_PURE static constexpr __host__ __device__ __forceinline__ CUBEMMI_MAYBE_UNUSED
#elif defined(__CUDACC__)
#define CUBEMMI_PURE static constexpr __host__ __device__ CUBEMMI_MAYBE_UNUSED
#elif defined(__HIP_DEVICE_COMPILE__) && __cplusplus >= 201402L
#define CUBEMMI_PURE static constexpr __attribute__((host, device, always_inline)) CUBEMMI_MAYBE_UNUSED
#elif defined(__HIP__) && __cplusplus >= 201402L
#define CUBEMMI_PURE static constexpr __attribute__((host, device)) CUBEMMI_MAYBE_UNUSED
#else
#define CUBEMMI_PURE static inline CUBEMMI_MAYBE_UNUSED
#endif
#define CUBEMMI_HOST static inline CUBEMMI_MAYBE_UNUSED

/* A folded function is inlined so that its constant arguments choose its instructions. Without an optimiser nothing
 * would fold, and every copy would hold every choice. */
#if CUBEMMI_GNU && defined(__OPTIMIZE__)
#define CUBEMMI_FOLDED CUBEMMI_FORCE_INLINE
#define CUBEMMI_OUTLINED static __attribute__((noinline, unused))
#elif !CUBEMMI_GNU && defined(_MSC_VER) /* which inlines nothing unless it optimises */
#define CUBEMMI_FOLDED CUBEMMI_FORCE_INLINE
#define CUBEMMI_OUTLINED static __declspec(noinline)
#else
#define CUBEMMI_FOLDED static inline CUBEMMI_MAYBE_UNUSED
#define CUBEMMI_OUTLINED static CUBEMMI_MAYBE_UNUSED
#endif

#if defined(__GNUC__) && !defined(_WIN32)
#define CUBEMMI_PRINTF(format_index) __attribute__((format(printf, format_index, (format_index) + 1)))
#else
#define CUBEMMI_PRINTF(format_index)
#endif

/* Returns from the calling function unless the status is CUBEMM_OK. */
#define CUBEMMI_TRY(expression)                               \
    do {                                                      \
        const cubemm_status cubemmi_tried = (expression);     \
        if (cubemmi_tried != CUBEMM_OK) return cubemmi_tried; \
    } while (0)

CUBEMMI_PURE int64_t cubemmi_min64(int64_t a, int64_t b) {
    return a < b ? a : b;
}
CUBEMMI_PURE int64_t cubemmi_max64(int64_t a, int64_t b) {
    return a > b ? a : b;
}
CUBEMMI_PURE int64_t cubemmi_abs64(int64_t a) {
    return a < 0 ? -a : a;
}
CUBEMMI_PURE int cubemmi_min(int a, int b) {
    return a < b ? a : b;
}
CUBEMMI_PURE int cubemmi_max(int a, int b) {
    return a > b ? a : b;
}
CUBEMMI_PURE int64_t cubemmi_gcd(int64_t a, int64_t b) {
    while (b) {
        const int64_t rest = a % b;
        a = b;
        b = rest;
    }
    return a;
}
CUBEMMI_PURE int64_t cubemmi_ceil_div(int64_t a, int64_t b) {
    return (a + b - 1) / b;
}
CUBEMMI_PURE int64_t cubemmi_round_up(int64_t a, int64_t b) {
    return cubemmi_ceil_div(a, b) * b;
}

typedef struct cubemmi_text {
    char *start;
    size_t size, length; /* the length goes on counting once the text is full */
} cubemmi_text;

static CUBEMMI_MAYBE_UNUSED CUBEMMI_PRINTF(2) void cubemmi_append(cubemmi_text *text, const char *format, ...) {
    const size_t room = text->length < text->size ? text->size - text->length : 0;
    va_list arguments;
    va_start(arguments, format);
    text->length += (size_t)vsnprintf(room ? text->start + text->length : NULL, room, format, arguments);
    va_end(arguments);
}

static CUBEMMI_MAYBE_UNUSED CUBEMMI_PRINTF(2) void cubemmi_report(cubemm_error *error, const char *format, ...) {
    va_list arguments;
    if (!error) return;
    va_start(arguments, format);
    (void)vsnprintf(error->message, sizeof error->message, format, arguments);
    va_end(arguments);
}

/* Writes the message and yields the status. As a macro, it shows compilers that the result is not CUBEMM_OK. */
#define CUBEMMI_FAIL(error, status, ...) (cubemmi_report(error, __VA_ARGS__), status)
#define CUBEMMI_REFUSE(error, ...) CUBEMMI_FAIL(error, CUBEMM_INVALID_ARGUMENT, __VA_ARGS__)

/* The first step of every call: resolves NULL options and clears the message. */
CUBEMMI_HOST const cubemm_options *cubemmi_begin_call(const cubemm_options *options) {
    static const cubemm_options defaults = CUBEMM_ZERO;
    if (options && options->error) options->error->message[0] = '\0';
    return options ? options : &defaults;
}

typedef struct cubemmi_interval {
    int64_t first, end;
} cubemmi_interval;
