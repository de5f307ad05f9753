/* The whole CUDA table, or with TEST_HIP the HIP one, and devices that are only described, for tests of choosing from
 * it. */
#ifndef UNIT_GPUS_H
#define UNIT_GPUS_H
#define CUBEMM_ALL_KERNELS
#define TEST_WITHOUT_RUNTIME
#include "unit.h"
#include "tests/vendor.h"

#define ROW(...) {.name = CUBEMMI_ROW_NAME(__VA_ARGS__), .blueprint = CUBEMMI_ROW_BLUEPRINT(__VA_ARGS__)},

enum { KIB = 1024, MIB = KIB * KIB, MOST_ROWS = 256 };

#if !defined(TEST_HIP)
#include "cards.h"
static cubemmi_device cards[CARDS];
#define h100 cards[H100]
#define a100 cards[A100]
#define rtx4090 cards[RTX_4090]
#define t4 cards[T4]
#endif

static cubemmi_entry table[MOST_ROWS];
static int rows;
static cubemm_error error;

static inline void fill_table(void) {
    const cubemm_kernel kernels[] = {GPU_ROWS(ROW)};
    cr_assert_leq(COUNT(kernels), MOST_ROWS);
    for (rows = 0; rows < (int)COUNT(kernels); rows++)
        table[rows] = (cubemmi_entry){kernels[rows], cubemmi_expand(kernels[rows].blueprint), NULL};
#if !defined(TEST_HIP)
    for (int i = 0; i < CARDS; i++) cards[i] = cubemmi_device_of(&known_cards[i]);
#endif
}

static inline cubemmi_table whole_table(void) {
    return (cubemmi_table){GPU_BACKEND, table, rows, 0 GPU_CATALOGUE(CUBEMMI_ONE_MORE), 0 GPU_CODED(CUBEMMI_ONE_MORE)};
}

static inline bool on_tensor_cores(const cubemm_kernel *kernel) {
    return cubemmi_expand_tile(kernel->blueprint).tensor_cores;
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
    return cubemmi_complete_plan(plan, whole_table(), device, &options);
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
