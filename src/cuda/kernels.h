/* Turns this shard's rows into kernels. */

#if !defined(CUBEMM_CUDA_SHARDS)
#define CUBEMMI_SHARD 0
#define CUBEMMI_OWNS(group) 1
#define CUBEMMI_KERNEL_LINKAGE static
#elif defined(CUBEMM_STATIC) || !defined(CUBEMM_CUDA_SHARD) || CUBEMM_CUDA_SHARD >= CUBEMM_CUDA_SHARDS
#error "CUBEMM_CUDA_SHARDS needs a CUBEMM_CUDA_SHARD below it, and cannot be combined with CUBEMM_STATIC"
#else
#define CUBEMMI_SHARD CUBEMM_CUDA_SHARD
#define CUBEMMI_OWNS(group) ((group) % CUBEMM_CUDA_SHARDS == CUBEMM_CUDA_SHARD)
#define CUBEMMI_KERNEL_LINKAGE extern "C"
#endif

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

/* A kernel names its algorithm's body, since choosing among them by a constant would triple the build time. */
#define CUBEMMI_BODY_direct(instruction) cubemmi_run_direct(config, &arguments)
#define CUBEMMI_BODY_multistage(instruction) cubemmi_run_multistage(config, &arguments)
#define CUBEMMI_BODY_persistent(instruction) cubemmi_run_persistent(config, &arguments, instruction)
#define CUBEMMI_BODY_simple(instruction) cubemmi_run_staged(config, &arguments, cubemmi_simple_sum)
#define CUBEMMI_BODY_double(instruction) cubemmi_run_staged(config, &arguments, cubemmi_double_sum)
#define CUBEMMI_BODY_ordered(instruction) cubemmi_run_staged(config, &arguments, cubemmi_double_sum)
#define CUBEMMI_BODY_specialized(instruction) cubemmi_run_staged(config, &arguments, cubemmi_specialized_sum)
#define CUBEMMI_BODY_naive(instruction) cubemmi_run_stageless(config, &arguments)
#define CUBEMMI_BODY_perpendicular(instruction) cubemmi_run_stageless(config, &arguments)
#define CUBEMMI_ROW_BODY(instruction, inputs, flavor, algorithm, ...) \
    CUBEMMI_BODY_##algorithm(CUBEMMI_INSTRUCTION_##flavor(instruction))

/* An invalid row fails the one assertion that names its rule. */
#define CUBEMMI_ASSERT_RULE(row, name, status, message) \
    CUBEMMI_STATIC_ASSERT(broken != CUBEMMI_RULE_##name, "row " row " breaks rule " #name);
#define CUBEMMI_CHECK_ROW(...)                                                                                         \
    CUBEMMI_HOST void CUBEMMI_ROW_SYMBOL(_check, __VA_ARGS__)(void) {                                                  \
        CUBEMMI_CONSTANT cubemmi_rule broken =                                                                         \
            cubemmi_validate(CUBEMMI_ROW_BLUEPRINT(__VA_ARGS__), cubemmi_unlimited_device(CUBEMMI_PLANE_SIZE)).broken; \
        CUBEMMI_RULES(CUBEMMI_ASSERT_RULE, CUBEMMI_ROW_NAME(__VA_ARGS__))                                              \
    }

/* The kernel is empty for a target that lacks its instructions. */
#define CUBEMMI_DEFINE_ROW(...)                                                                           \
    CUBEMMI_CHECK_ROW(__VA_ARGS__)                                                                        \
    CUBEMMI_ROW_PRELUDE(CUBEMMI_ROW_SYMBOL(_instruction, __VA_ARGS__), __VA_ARGS__)                       \
    CUBEMMI_KERNEL_LINKAGE CUBEMMI_KERNEL(CUBEMMI_ROW_CONFIG(__VA_ARGS__).units,                          \
                                          CUBEMMI_ROW_CONFIG(__VA_ARGS__).residency)                      \
        CUBEMMI_ROW_SYMBOL(, __VA_ARGS__)(CUBEMMI_PARAMETER cubemmi_arguments arguments) {                \
        CUBEMMI_CONSTANT cubemmi_batch_config config = CUBEMMI_ROW_CONFIG(__VA_ARGS__);                   \
        CUBEMMI_CONSTANT bool compiled = !((config.global.features | config.global.stage.tile.features) & \
                                           ~cubemmi_features_of_target(CUBEMMI_TARGET));                  \
        if (compiled) CUBEMMI_ROW_BODY(CUBEMMI_ROW_SYMBOL(_instruction, __VA_ARGS__), __VA_ARGS__);       \
    }

#define CUBEMMI_DECLARE_ROW(...)                                              \
    CUBEMMI_KERNEL_LINKAGE __global__ void CUBEMMI_ROW_SYMBOL(, __VA_ARGS__)( \
        CUBEMMI_PARAMETER cubemmi_arguments arguments);
CUBEMMI_CUDA_ROWS(CUBEMMI_DECLARE_ROW)

#if CUBEMMI_OWNS(0)
CUBEMMI_GROUP_0(CUBEMMI_DEFINE_ROW)
#endif
#if CUBEMMI_OWNS(1)
CUBEMMI_GROUP_1(CUBEMMI_DEFINE_ROW)
#endif
#if CUBEMMI_OWNS(2)
CUBEMMI_GROUP_2(CUBEMMI_DEFINE_ROW)
#endif
#if CUBEMMI_OWNS(3)
CUBEMMI_GROUP_3(CUBEMMI_DEFINE_ROW)
#endif
#if CUBEMMI_OWNS(4)
CUBEMMI_GROUP_4(CUBEMMI_DEFINE_ROW)
#endif
#if CUBEMMI_OWNS(5)
CUBEMMI_GROUP_5(CUBEMMI_DEFINE_ROW)
#endif
#if CUBEMMI_OWNS(6)
CUBEMMI_GROUP_6(CUBEMMI_DEFINE_ROW)
#endif
#if CUBEMMI_OWNS(7)
CUBEMMI_GROUP_7(CUBEMMI_DEFINE_ROW)
#endif
#if CUBEMMI_OWNS(8)
CUBEMMI_GROUP_8(CUBEMMI_DEFINE_ROW)
#endif
#if CUBEMMI_OWNS(9)
CUBEMMI_GROUP_9(CUBEMMI_DEFINE_ROW)
#endif
#if CUBEMMI_OWNS(10)
CUBEMMI_GROUP_10(CUBEMMI_DEFINE_ROW)
#endif
#if CUBEMMI_OWNS(11)
CUBEMMI_GROUP_11(CUBEMMI_DEFINE_ROW)
#endif
#if CUBEMMI_OWNS(12)
CUBEMMI_GROUP_12(CUBEMMI_DEFINE_ROW)
#endif
#if CUBEMMI_OWNS(13)
CUBEMMI_GROUP_13(CUBEMMI_DEFINE_ROW)
#endif
#if CUBEMMI_OWNS(14)
CUBEMMI_GROUP_14(CUBEMMI_DEFINE_ROW)
#endif
#if CUBEMMI_OWNS(15)
CUBEMMI_GROUP_15(CUBEMMI_DEFINE_ROW)
#endif
#if CUBEMMI_OWNS(16)
CUBEMMI_GROUP_16(CUBEMMI_DEFINE_ROW)
#endif
#if CUBEMMI_OWNS(17)
CUBEMMI_GROUP_17(CUBEMMI_DEFINE_ROW)
#endif
