/* The allocator. */
#pragma once

#include "cpu/tile/compiler.h"

#if defined(CUBEMM_MALLOC) != defined(CUBEMM_FREE)
#error "define both CUBEMM_MALLOC and CUBEMM_FREE, or neither"
#elif !defined(CUBEMM_MALLOC)
#include <stdlib.h>
#define CUBEMM_MALLOC(size, context) malloc(size)
#define CUBEMM_FREE(pointer, context) free(pointer)
#endif

/* After NULL, the error says what the memory was for. */
static void *cubemmi_allocate(int64_t bytes, const char *purpose, const cubemm_options *options) {
    void *const memory =
        (int64_t)(size_t)bytes == bytes ? CUBEMM_MALLOC((size_t)bytes, options->allocator_context) : NULL;
    if (!memory) cubemmi_report(options->error, "cannot allocate %lld bytes for %s", (long long)bytes, purpose);
    return memory;
}

static void cubemmi_release(void *memory, void *context) {
    (void)memory; /* the user's macro may ignore either */
    (void)context;
    CUBEMM_FREE(memory, context);
}

/* The first start of a cache line, from here on. */
static inline char *cubemmi_align_to_line(void *memory) {
    return (char *)memory + (0 - (uintptr_t)memory) % CUBEMMI_CACHE_LINE_BYTES;
}
