#define TEST_WITHOUT_RUNTIME
#include "../contract.h"
#include "tests/emulator/emulator.h"
#include "tests/vendor.h"
#include <string.h>

static int count_multiprocessors(void) {
    return emulator_get_device().multiprocessors;
}

static void *allocate(size_t bytes, bool at_end) {
    (void)at_end;
    return emulator_allocate(bytes);
}

static void release(void *memory, size_t bytes) {
    (void)bytes;
    emulator_release(memory);
}

static const char *copy(void *to, const void *from, size_t bytes) {
    if (bytes) memcpy(to, from, bytes);
    return NULL;
}

const backend_interface backend = {.open = count_multiprocessors,
                                   .allocate = allocate,
                                   .release = release,
                                   .copy = copy,
                                   .kernel_count = GPU_LIBRARY(kernel_count),
                                   .kernel = GPU_LIBRARY(kernel),
                                   .matmul = GPU_LIBRARY(matmul),
                                   .gemm = GPU_LIBRARY(gemm),
                                   .gemm_ex = GPU_LIBRARY(gemm_ex),
                                   .gemm_strided_batched_ex = GPU_LIBRARY(gemm_strided_batched_ex),
                                   .gemm_batched_ex = GPU_LIBRARY(gemm_batched_ex),
                                   .plan = GPU_LIBRARY(plan_gemm),
                                   .run = GPU_LIBRARY(run),
                                   .tune = GPU_LIBRARY(tune)};

const scenario backend_scenarios[] = {{"tuning", check_tuning}, {NULL, NULL}};
