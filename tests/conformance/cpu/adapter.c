#define _DEFAULT_SOURCE /* for MAP_ANONYMOUS */
#include "../backend.h"

/* Each platform gives memory that has a page on both sides, which faults if it can. */
#if defined(_WIN32)
#include <windows.h>

static size_t page_bytes(void) {
    return 4096;
}

static char *map_between_guards(size_t bytes) {
    char *const mapping = VirtualAlloc(NULL, bytes + 2 * page_bytes(), MEM_RESERVE, PAGE_NOACCESS);
    return mapping && (!bytes || VirtualAlloc(mapping + page_bytes(), bytes, MEM_COMMIT, PAGE_READWRITE)) ? mapping
                                                                                                          : NULL;
}

static void unmap(char *mapping, size_t bytes) {
    (void)bytes;
    VirtualFree(mapping, 0, MEM_RELEASE);
}

#elif defined(__wasm__)
#include <stdlib.h>
#include <string.h>

static size_t page_bytes(void) {
    return 256;
}

static char *map_between_guards(size_t bytes) {
    void *mapping = NULL;
    return posix_memalign(&mapping, page_bytes(), bytes + 2 * page_bytes())
               ? NULL
               : memset(mapping, 0xFF, bytes + 2 * page_bytes());
}

static void unmap(char *mapping, size_t bytes) {
    (void)bytes;
    free(mapping);
}

#else
#include <sys/mman.h>
#include <unistd.h>

static size_t page_bytes(void) {
    return (size_t)sysconf(_SC_PAGESIZE);
}

static char *map_between_guards(size_t bytes) {
    char *const mapping = mmap(NULL, bytes + 2 * page_bytes(), PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    return mapping == MAP_FAILED || mprotect(mapping + page_bytes(), bytes, PROT_READ | PROT_WRITE) ? NULL : mapping;
}

static void unmap(char *mapping, size_t bytes) {
    (void)munmap(mapping, bytes + 2 * page_bytes());
}
#endif

static size_t whole_pages(size_t bytes) {
    return (bytes + page_bytes() - 1) / page_bytes() * page_bytes();
}

/* Only a GPU's cases depend on how many there are. */
static int count_cores(void) {
    return 1;
}

static void *allocate(size_t bytes, bool at_end) {
    char *const mapping = map_between_guards(whole_pages(bytes));
    return mapping ? mapping + page_bytes() + (at_end ? whole_pages(bytes) - bytes : 0) : NULL;
}

static void *start_of(void *memory) {
    return (char *)memory - (uintptr_t)memory % page_bytes();
}

static void release(void *memory, size_t bytes) {
    unmap((char *)start_of(memory) - page_bytes(), whole_pages(bytes));
}

const backend_interface backend = {.is_host = true,
                                   .open = count_cores,
                                   .allocate = allocate,
                                   .release = release,
                                   .start_of = start_of,
                                   .kernel_count = cubemm_cpu_kernel_count,
                                   .kernel = cubemm_cpu_kernel,
                                   .matmul = cubemm_matmul,
                                   .gemm = cubemm_gemm,
                                   .plan = cubemm_plan_gemm,
                                   .run = cubemm_run};
