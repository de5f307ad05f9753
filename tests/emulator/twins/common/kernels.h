/* In place of a kernel for each row there is one, whose config is an argument. */

#include "gpu/batch/kernels.h"
#include "gpu/plan/entry.h"

typedef struct emulated_product {
    const cubemmi_entry *entry;
    const cubemmi_arguments *arguments;
} emulated_product;

#if !defined(TEST_HIP)
static void emulator_row_instruction(cubemmi_wgmma_operands operands) {
    const cubemm_blueprint *const row = &((const emulated_product *)emulator.launch.argument)->entry->kernel.blueprint;
    emulator_wgmma_of(operands, row->lhs, row->rhs, row->tiling.tile.n);
}
#endif

static void emulator_run_product(const void *argument) {
    const emulated_product *const product = argument;
    const cubemmi_batch_config *const config = &product->entry->config;
    const cubemmi_arguments *const arguments = product->arguments;
    const cubemmi_slot_loader fill = CUBEMMI_SLOT_LOADER(config->global);
    const cubemmi_mender mend = CUBEMMI_MENDER(config->global);
    switch (config->global.algorithm) {
    case CUBEMM_ALGORITHM_DIRECT: cubemmi_run_direct(*config, arguments); break;
    case CUBEMM_ALGORITHM_MULTISTAGE:
        cubemmi_run_multistage(*config, arguments, CUBEMMI_MULTISTAGE_LOOP(config->global));
        break;
#if !defined(TEST_HIP)
    case CUBEMM_ALGORITHM_PERSISTENT:
        cubemmi_run_persistent(*config, arguments, emulator_row_instruction, CUBEMMI_CONSUMER(config->global));
        break;
#endif
    case CUBEMM_ALGORITHM_SIMPLE: cubemmi_run_staged(*config, arguments, cubemmi_simple_sum, fill, mend); break;
    case CUBEMM_ALGORITHM_DOUBLE:
    case CUBEMM_ALGORITHM_ORDERED: cubemmi_run_staged(*config, arguments, cubemmi_double_sum, fill, mend); break;
    case CUBEMM_ALGORITHM_SPECIALIZED:
        cubemmi_run_staged(*config, arguments, cubemmi_specialized_sum, fill, mend);
        break;
    case CUBEMM_ALGORITHM_NAIVE: cubemmi_run_stageless(*config, arguments, cubemmi_naive_block); break;
    case CUBEMM_ALGORITHM_PERPENDICULAR: cubemmi_run_stageless(*config, arguments, cubemmi_perpendicular_block); break;
    case CUBEMM_ALGORITHM_STREAMING: cubemmi_run_stageless(*config, arguments, cubemmi_streaming_block); break;
    default: emulator_fault(emulator.self, "has no body for algorithm %d", (int)config->global.algorithm);
    }
}
