#define _DEFAULT_SOURCE /* for MAP_ANONYMOUS */
#include "../backend.h"
#include <sys/mman.h>
#include <unistd.h>

static size_t page_bytes(void) {
    return (size_t)sysconf(_SC_PAGESIZE);
}

static size_t whole_pages(size_t bytes) {
    return (bytes + page_bytes() - 1) / page_bytes() * page_bytes();
}

static int count_cores(void) {
    return (int)sysconf(_SC_NPROCESSORS_ONLN);
}

static void *allocate(size_t bytes, bool at_end) {
    const size_t page = page_bytes(), usable = whole_pages(bytes);
    char *const mapping = mmap(NULL, usable + 2 * page, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (mapping == MAP_FAILED || mprotect(mapping + page, usable, PROT_READ | PROT_WRITE) != 0) return NULL;
    return mapping + page + (at_end ? usable - bytes : 0);
}

static void *start_of(void *memory) {
    return (char *)memory - (uintptr_t)memory % page_bytes();
}

static void release(void *memory, size_t bytes) {
    (void)munmap((char *)start_of(memory) - page_bytes(), whole_pages(bytes) + 2 * page_bytes());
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
