/* The allocator. */
#pragma once

#include "cpu/tile/compiler.h"

#if defined(CUBEMM_MALLOC) != defined(CUBEMM_FREE)
#error "define both CUBEMM_MALLOC and CUBEMM_FREE, or neither"
#elif !defined(CUBEMM_MALLOC)
#include <stdlib.h>
#define CUBEMM_MALLOC(size, context) malloc(size)
#define CUBEMM_FREE(pointer, context) free(pointer)
#define CUBEMMI_OWNS_ALLOCATOR
#endif

#if defined(CUBEMMI_OWNS_ALLOCATOR) && defined(__linux__) && CUBEMMI_GNU
/* <sys/mman.h> hides this from strict C. */
CUBEMMI_BEGIN_C
extern int cubemmi_advise(void *start, size_t size, int advice) __asm__("madvise");
CUBEMMI_END_C

/* For memory that is not yet touched, and will be read from end to end many times. */
static void cubemmi_ask_for_huge_pages(void *memory, int64_t bytes) {
    const uintptr_t page = 2 << 20, first = ((uintptr_t)memory + page - 1) / page * page,
                    end = ((uintptr_t)memory + (uintptr_t)bytes) / page * page;
    const int huge_pages = 14;
    if (first < end) (void)cubemmi_advise((void *)first, end - first, huge_pages);
}
#else
static void cubemmi_ask_for_huge_pages(void *memory, int64_t bytes) {
    (void)memory, (void)bytes;
}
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
