/* The whole CUDA table, or with TEST_HIP the HIP one, and devices that are only described, for tests of choosing from
 * it. */
#ifndef UNIT_GPUS_H
#define UNIT_GPUS_H
#define CUBEMM_ALL_KERNELS
#define TEST_WITHOUT_RUNTIME
#include "unit.h"
#include "tests/vendor.h"

#define ROW(...) {.name = CUBEMMI_ROW_NAME(__VA_ARGS__), .blueprint = CUBEMMI_ROW_BLUEPRINT(__VA_ARGS__)},

#define TURING (CUBEMMI_FEATURE_MMA_F16 | CUBEMMI_FEATURE_CMMA)
#define AMPERE (TURING | CUBEMMI_FEATURE_MMA | CUBEMMI_FEATURE_ASYNC_COPY | CUBEMMI_FEATURE_BARRIER)
#define HOPPER (AMPERE | CUBEMMI_FEATURE_DEPENDENT_LAUNCH | CUBEMMI_FEATURE_TMA | CUBEMMI_FEATURE_WGMMA)
#define GRID \
    { INT32_MAX, UINT16_MAX, UINT16_MAX }

enum { KIB = 1024, MIB = KIB * KIB, MOST_ROWS = 256 };

static const cubemmi_device h100 = {HOPPER, 32, 1024, 227 * KIB, 90, 132, 228 * KIB, 50 * MIB, 3352000, 1980, GRID};
static const cubemmi_device a100 = {AMPERE, 32, 1024, 163 * KIB, 80, 108, 164 * KIB, 40 * MIB, 2039000, 1410, GRID};
static const cubemmi_device rtx4090 = {AMPERE, 32, 1024, 99 * KIB, 89, 128, 100 * KIB, 72 * MIB, 1008000, 2520, GRID};
static const cubemmi_device t4 = {TURING, 32, 1024, 64 * KIB, 75, 40, 64 * KIB, 4 * MIB, 320000, 1590, GRID};

static cubemmi_entry table[MOST_ROWS];
static int rows;
static cubemm_error error;

static inline void fill_table(void) {
    const cubemm_kernel kernels[] = {GPU_ROWS(ROW)};
    cr_assert_leq(COUNT(kernels), MOST_ROWS);
    for (rows = 0; rows < (int)COUNT(kernels); rows++)
        table[rows] = (cubemmi_entry){kernels[rows], cubemmi_expand(kernels[rows].blueprint), NULL};
}

static inline cubemmi_table whole_table(void) {
    return (cubemmi_table){GPU_BACKEND, table, rows, 0 GPU_CATALOGUE(CUBEMMI_ONE_MORE)};
}

typedef struct operands {
    cubemm_tensor lhs, rhs, out;
} operands;

static inline operands linear_layer(cubemm_type type, int64_t m, int64_t n, int64_t k) {
    return (operands){cubemm_row_major(NULL, type, m, k), cubemm_transposed(cubemm_row_major(NULL, type, n, k)),
                      cubemm_row_major(NULL, cubemmi_can_output(type, type) ? type : CUBEMM_I32, m, n)};
}

static inline cubemm_status try_plan(cubemm_plan *plan, const cubemmi_device *device, const operands *call,
                                     cubemm_options options) {
    options.error = &error;
    *plan = (cubemm_plan){0};
    cr_assert(!cubemmi_make_problem(&plan->problem, 1, &call->lhs, &call->rhs, 0, &call->out, &options), "%s",
              error.message);
    return cubemmi_select(plan, whole_table(), device, &options);
}

static inline cubemm_plan plan_for(const cubemmi_device *device, operands call, size_t workspace_size) {
    cubemm_plan plan;
    cr_assert(!try_plan(&plan, device, &call, (cubemm_options){.workspace_size = workspace_size}), "%s", error.message);
    return plan;
}

static inline const cubemm_kernel *kernel_named(const char *words) {
    for (int i = 0; i < rows; i++)
        if (strstr(table[i].kernel.name, words)) return &table[i].kernel;
    cr_assert_fail("there is no %s", words);
    return NULL;
}
#endif
