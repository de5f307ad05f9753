#define TEST_WITHOUT_RUNTIME
#include "../contract.h"
#include "../gpu.h"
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

const backend_interface backend = {
    .open = count_multiprocessors, .allocate = allocate, .release = release, .copy = copy, GPU_CALLS};

const scenario backend_scenarios[] = {
    {"tuning", check_tuning}, {"caps", check_caps}, {"subnormals", check_subnormals}, {NULL, NULL}};
