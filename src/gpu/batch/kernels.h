/* What a row becomes: a check at build time, a thin kernel, and an entry of the table. */
#pragma once

#include "gpu/batch/one_to_one.h"
#include "gpu/batch/parts.h"
#include "gpu/batch/spans.h"
#include "gpu/config/row.h"
#include "gpu/global/loop/double.h"
#include "gpu/global/loop/naive.h"
#include "gpu/global/loop/perpendicular.h"
#include "gpu/global/loop/simple.h"
#include "gpu/global/loop/specialized.h"
#include "gpu/global/loop/streaming.h"

#define CUBEMMI_ROW_CONFIG(...) cubemmi_expand(CUBEMMI_ROW_BLUEPRINT(__VA_ARGS__))

/* Only a warpgroup tile has an instruction to spell out and hand down. */
#define CUBEMMI_PRELUDE_reg(instruction, inputs, n)
#define CUBEMMI_PRELUDE_vec(instruction, inputs, n)
#define CUBEMMI_PRELUDE_mma(instruction, inputs, n)
#define CUBEMMI_PRELUDE_cmma(instruction, inputs, n)
#define CUBEMMI_PRELUDE_interleaved(instruction, inputs, n)
#define CUBEMMI_PRELUDE_bounce(instruction, inputs, n)
#define CUBEMMI_PRELUDE_wgmma(instruction, inputs, n)                  \
    CUBEMMI_DEVICE void instruction(cubemmi_wgmma_operands operands) { \
        CUBEMMI_WGMMA_##inputs(operands, n);                           \
    }
#define CUBEMMI_INSTRUCTION_mma(instruction) NULL
#define CUBEMMI_INSTRUCTION_wgmma(instruction) instruction
#define CUBEMMI_ROW_PRELUDE(instruction, inputs, flavor, algorithm, m, n, ...) \
    CUBEMMI_PRELUDE_##flavor(instruction, inputs, n)

/* A kernel names its algorithm's body, for the reason in batch/parts.h. */
#define CUBEMMI_BODY_direct(instruction) cubemmi_run_direct(config, CUBEMMI_ADDRESS_OF(arguments))
#define CUBEMMI_BODY_multistage(instruction) \
    cubemmi_run_multistage(config, CUBEMMI_ADDRESS_OF(arguments), CUBEMMI_MULTISTAGE_LOOP(config.global))
#define CUBEMMI_BODY_persistent(instruction) \
    cubemmi_run_persistent(config, CUBEMMI_ADDRESS_OF(arguments), instruction, CUBEMMI_CONSUMER(config.global))
#define CUBEMMI_STAGED_BODY(sum)                                                                       \
    cubemmi_run_staged(config, CUBEMMI_ADDRESS_OF(arguments), sum, CUBEMMI_SLOT_LOADER(config.global), \
                       CUBEMMI_MENDER(config.global))
#define CUBEMMI_BODY_simple(instruction) CUBEMMI_STAGED_BODY(cubemmi_simple_sum)
#define CUBEMMI_BODY_double(instruction) CUBEMMI_STAGED_BODY(cubemmi_double_sum)
#define CUBEMMI_BODY_ordered(instruction) CUBEMMI_STAGED_BODY(cubemmi_double_sum)
#define CUBEMMI_BODY_specialized(instruction) CUBEMMI_STAGED_BODY(cubemmi_specialized_sum)
#define CUBEMMI_BODY_naive(instruction) \
    cubemmi_run_stageless(config, CUBEMMI_ADDRESS_OF(arguments), cubemmi_naive_block)
#define CUBEMMI_BODY_perpendicular(instruction) \
    cubemmi_run_stageless(config, CUBEMMI_ADDRESS_OF(arguments), cubemmi_perpendicular_block)
#define CUBEMMI_BODY_streaming(instruction) \
    cubemmi_run_stageless(config, CUBEMMI_ADDRESS_OF(arguments), cubemmi_streaming_block)
#define CUBEMMI_ROW_BODY(instruction, inputs, flavor, algorithm, ...) \
    CUBEMMI_BODY_##algorithm(CUBEMMI_INSTRUCTION_##flavor(instruction))

/* An invalid row fails the one assertion that names its rule. */
#define CUBEMMI_ASSERT_RULE(row, name, status, message) \
    CUBEMMI_STATIC_ASSERT(broken != CUBEMMI_RULE_##name, "row " row " breaks rule " #name);
#define CUBEMMI_CHECK_ROW(...)                                                                                       \
    CUBEMMI_HOST void CUBEMMI_ROW_SYMBOL(_check, __VA_ARGS__)(void) {                                                \
        CUBEMMI_CONSTANT cubemmi_rule broken = cubemmi_validate_anywhere(CUBEMMI_ROW_BLUEPRINT(__VA_ARGS__)).broken; \
        CUBEMMI_RULES(CUBEMMI_ASSERT_RULE, CUBEMMI_ROW_NAME(__VA_ARGS__))                                            \
    }

/* The kernel is empty for a target that lacks its instructions, or has other planes. */
#define CUBEMMI_DEFINE_ROW(...)                                                                              \
    CUBEMMI_CHECK_ROW(__VA_ARGS__)                                                                           \
    CUBEMMI_ROW_PRELUDE(CUBEMMI_ROW_SYMBOL(_instruction, __VA_ARGS__), __VA_ARGS__)                          \
    CUBEMMI_KERNEL_LINKAGE CUBEMMI_KERNEL(CUBEMMI_ROW_CONFIG(__VA_ARGS__).units,                             \
                                          CUBEMMI_ROW_CONFIG(__VA_ARGS__).residency)                         \
        CUBEMMI_ROW_SYMBOL(, __VA_ARGS__)(CUBEMMI_PARAMETER cubemmi_arguments arguments) {                   \
        CUBEMMI_CONSTANT cubemmi_batch_config config = CUBEMMI_ROW_CONFIG(__VA_ARGS__);                      \
        CUBEMMI_CONSTANT bool compiled = config.global.stage.tile.plane_size == CUBEMMI_TARGET_PLANE_SIZE && \
                                         !((config.global.features | config.global.stage.tile.features) &    \
                                           ~cubemmi_features_of_target(CUBEMMI_TARGET));                     \
        if (compiled) CUBEMMI_ROW_BODY(CUBEMMI_ROW_SYMBOL(_instruction, __VA_ARGS__), __VA_ARGS__);          \
    }

#define CUBEMMI_ROW_ENTRY(...)                                            \
    {{CUBEMMI_ROW_NAME(__VA_ARGS__), CUBEMMI_ROW_BLUEPRINT(__VA_ARGS__)}, \
     CUBEMMI_ROW_CONFIG(__VA_ARGS__),                                     \
     CUBEMMI_ROW_SYMBOL(, __VA_ARGS__)},
