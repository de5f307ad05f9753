/* What a row becomes: a check at build time, a thin kernel, and an entry of the table. */
#pragma once

#include "gpu/batch/spans.h"
#include "gpu/config/row.h"
#include "gpu/global/loop/direct.h"
#include "gpu/global/loop/double.h"
#include "gpu/global/loop/multistage.h"
#include "gpu/global/loop/naive.h"
#include "gpu/global/loop/perpendicular.h"
#include "gpu/global/loop/simple.h"
#include "gpu/global/loop/specialized.h"
#include "gpu/global/loop/streaming.h"
#include "gpu/global/write/strip_writer.h"
#include "gpu/global/write/total_writer.h"

#define CUBEMMI_ROW_CONFIG(...) cubemmi_expand(CUBEMMI_ROW_BLUEPRINT(__VA_ARGS__))

/* Runs the parts that the tables give `config`. They are chosen here, where that is a constant: the compiler inlines
 * all that a kernel names before it folds any argument, so a choice further in would build every part every time. */
#define CUBEMMI_WRITER_IF(word, ...) config.global.writer.kind == CUBEMMI_WRITER_##word ? cubemmi_write_##word:
#define CUBEMMI_RUN_IF(word, name, scheduler, loop, ...) \
    if (config.global.algorithm == CUBEMM_ALGORITHM_##name) cubemmi_run_##scheduler(config, given, loop, writer);
#define CUBEMMI_RUN_PARTS(address, instruction)                                                           \
    do {                                                                                                  \
        const cubemmi_arguments *const given = address;                                                   \
        CUBEMMI_CONSTANT cubemmi_writer writer = CUBEMMI_WRITERS(CUBEMMI_WRITER_IF) cubemmi_write_strips; \
        CUBEMMI_CONSTANT cubemmi_wgmma wgmma CUBEMMI_MAYBE_UNUSED = instruction;                          \
        CUBEMMI_ALGORITHMS(CUBEMMI_RUN_IF)                                                                \
    } while (0)

/* A flavor whose instruction each row spells out defines a comma, which moves `yes` into third place. */
#define CUBEMMI_SPELLED_wgmma ,
#define CUBEMMI_THIRD_OF(first, second, third, ...) third
#define CUBEMMI_PICK_THIRD(...) CUBEMMI_THIRD_OF(__VA_ARGS__)
#define CUBEMMI_IF_SPELLED(yes, no, inputs, flavor, ...) CUBEMMI_PICK_THIRD(CUBEMMI_SPELLED_##flavor, yes, no, )
#define CUBEMMI_SPELL_NOTHING(...)
/* clang-format off */
#define CUBEMMI_SPELL_INSTRUCTION(name, inputs, flavor, algorithm, m, n, ...) \
    CUBEMMI_DEVICE void name(cubemmi_wgmma_operands operands) { CUBEMMI_WGMMA_##inputs(operands, n); }

/* An invalid row fails the one assertion that names its rule. */
#define CUBEMMI_ASSERT_RULE(row, name, status, message) \
    CUBEMMI_STATIC_ASSERT(broken != CUBEMMI_RULE_##name, "row " row " breaks rule " #name);
#define CUBEMMI_CHECK_ROW(...)                                                                                       \
    CUBEMMI_HOST void CUBEMMI_ROW_SYMBOL(_check, __VA_ARGS__)(void) {                                                \
        CUBEMMI_CONSTANT cubemmi_rule broken = cubemmi_validate_anywhere(CUBEMMI_ROW_BLUEPRINT(__VA_ARGS__)).broken; \
        CUBEMMI_RULES(CUBEMMI_ASSERT_RULE, CUBEMMI_ROW_NAME(__VA_ARGS__))                                            \
    }

/* The kernel is empty for a target that lacks its instructions, or has other planes. */
#define CUBEMMI_DEFINE_ROW(...) CUBEMMI_DEFINE_KERNEL(CUBEMMI_ROW_SYMBOL(_instruction, __VA_ARGS__), __VA_ARGS__)
#define CUBEMMI_DEFINE_KERNEL(instruction, ...) \
    CUBEMMI_CHECK_ROW(__VA_ARGS__) \
    CUBEMMI_IF_SPELLED(CUBEMMI_SPELL_INSTRUCTION, CUBEMMI_SPELL_NOTHING, __VA_ARGS__)(instruction, __VA_ARGS__) \
    CUBEMMI_KERNEL_LINKAGE \
    CUBEMMI_KERNEL(CUBEMMI_ROW_CONFIG(__VA_ARGS__).units, CUBEMMI_ROW_CONFIG(__VA_ARGS__).residency) \
    CUBEMMI_ROW_SYMBOL(, __VA_ARGS__)(CUBEMMI_PARAMETER cubemmi_arguments arguments) { \
        CUBEMMI_CONSTANT cubemmi_batch_config config = CUBEMMI_ROW_CONFIG(__VA_ARGS__); \
        CUBEMMI_CONSTANT uint32_t features = config.global.features | config.global.stage.tile.features; \
        CUBEMMI_CONSTANT bool compiled = config.global.stage.tile.plane_size == CUBEMMI_TARGET_PLANE_SIZE && \
                                         !(features & ~cubemmi_features_of_target(CUBEMMI_TARGET)); \
        if (compiled) \
            CUBEMMI_RUN_PARTS(CUBEMMI_ADDRESS_OF(arguments), CUBEMMI_IF_SPELLED(instruction, NULL, __VA_ARGS__)); \
    }
/* clang-format on */

#define CUBEMMI_ROW_ENTRY(...)                                            \
    {{CUBEMMI_ROW_NAME(__VA_ARGS__), CUBEMMI_ROW_BLUEPRINT(__VA_ARGS__)}, \
     CUBEMMI_ROW_CONFIG(__VA_ARGS__),                                     \
     CUBEMMI_ROW_SYMBOL(, __VA_ARGS__)},
