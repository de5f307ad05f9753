/* In place of a kernel for each row there is one, whose config is an argument. */

#include "gpu/batch/kernels.h"
#include "gpu/plan/entry.h"

typedef struct emulated_product {
    const cubemmi_entry *entry;
    const cubemmi_arguments *arguments;
} emulated_product;

#if defined(TEST_HIP)
#define emulator_row_instruction NULL
#else
static void emulator_row_instruction(cubemmi_wgmma_operands operands) {
    const cubemm_blueprint *const row = &((const emulated_product *)emulator.launch.argument)->entry->kernel.blueprint;
    emulator_wgmma_of(operands, row->lhs, row->rhs, row->tiling.tile.n);
}
#endif

static void emulator_run_product(const void *argument) {
    const emulated_product *const product = argument;
    const cubemmi_batch_config config = product->entry->config;
    CUBEMMI_RUN_PARTS(product->arguments, emulator_row_instruction);
}
