/* The choice of a GPU kernel for quantised and mixed inputs. */
#include "gpus.h"

TestSuite(gpu_decoding, .init = fill_table);

static operands layer_of(cubemm_type activations, cubemm_type weights, int64_t m, int64_t k) {
    return (operands){cubemm_row_major(NULL, activations, m, k),
                      cubemm_transposed(cubemm_row_major(NULL, weights, 4096, k)),
                      cubemm_row_major(NULL, CUBEMM_BF16, m, 4096)};
}

static operands fp8_layer(int64_t block_n, int64_t block_k) {
    operands call = layer_of(CUBEMM_E4M3, CUBEMM_E4M3, 4096, 4096);
    call.lhs = cubemm_scaled(call.lhs, NULL, CUBEMM_F32, 1, block_k);
    call.rhs = cubemm_scaled(call.rhs, NULL, CUBEMM_F32, block_k, block_n);
    return call;
}

static operands microscaled_layer(cubemm_type codes, cubemm_type scales, int64_t block) {
    operands call = layer_of(codes, codes, 4096, 4096);
    call.lhs = cubemm_scaled(call.lhs, NULL, scales, 1, block);
    call.rhs = cubemm_scaled(call.rhs, NULL, scales, block, 1);
    return call;
}

static operands grouped_layer(cubemm_type codes, int64_t m, int64_t group, cubemm_type zero_points) {
    operands call = layer_of(CUBEMM_BF16, codes, m, 4096);
    call.rhs = cubemm_scaled(call.rhs, NULL, CUBEMM_F16, group, 1);
    if (zero_points) call.rhs = cubemm_with_zero_points(call.rhs, NULL, zero_points, 0);
    return call;
}

/* A * stands for anything, and so does the pattern's end. */
static void expect_name(const cubemmi_device *device, operands call, cubemm_options options, const char *pattern) {
    const size_t start = strcspn(pattern, "*");
    cubemm_plan plan;
    cr_assert(!try_plan(&plan, device, &call, options), "%s", error.message);
    const char *const name = plan.kernel->name;
    cr_expect(strncmp(name, pattern, start) == 0 && (!pattern[start] || strstr(name + start, pattern + start + 1)),
              "wanted %s, but got %s", pattern, name);
}

static void expect_choice(const cubemmi_device *device, operands call, cubemm_precision precision,
                          const char *pattern) {
    expect_name(device, call, (cubemm_options){.precision = precision}, pattern);
}

static const cubemm_type with_own_kernels[] = {CUBEMM_Q4_0, CUBEMM_Q8_0, CUBEMM_Q4_K,
                                               CUBEMM_Q5_K, CUBEMM_Q6_K, CUBEMM_MXFP4};

Test(gpu_decoding, common_weights_are_decoded_in_registers) {
    for (size_t i = 0; i < COUNT(with_own_kernels); i++) {
        expect_choice(&h100, layer_of(CUBEMM_BF16, with_own_kernels[i], 1, 4096), 0, "bf16_mma_quantized");
        expect_choice(&a100, layer_of(CUBEMM_F16, with_own_kernels[i], 16, 4096), 0, "f16_mma_quantized");
    }
    expect_choice(&h100, layer_of(CUBEMM_BF16, CUBEMM_Q4_K, 1024, 4096), 0, "bf16_wgmma_quantized*q4_k");
    expect_choice(&a100, grouped_layer(CUBEMM_I8, 8, 0, 0), 0, "bf16_mma_quantized*i8");
    expect_choice(&a100, grouped_layer(CUBEMM_U4, 8, 32, CUBEMM_U4), 0, "bf16_mma_quantized*i4");
    expect_choice(&h100, grouped_layer(CUBEMM_U4, 1024, 128, CUBEMM_U4), 0, "bf16_wgmma_quantized*i4");
}

Test(gpu_decoding, other_weights_stream_for_one_row_and_reach_tensor_cores_for_more) {
    static const cubemm_type others[] = {CUBEMM_Q4_1, CUBEMM_Q5_0, CUBEMM_Q5_1, CUBEMM_Q2_K, CUBEMM_IQ4_XS};
    for (size_t i = 0; i < COUNT(others); i++) {
        expect_choice(&h100, layer_of(CUBEMM_F32, others[i], 1, 4096), 0, "f32_vec_streaming_1x");
        expect_choice(&a100, layer_of(CUBEMM_F16, others[i], 1, 4096), 0, "f32_vec_streaming_1x");
        expect_choice(&h100, layer_of(CUBEMM_BF16, others[i], 16, 4096), 0, "bf16_mma_simple_16x");
        expect_choice(&a100, layer_of(CUBEMM_F16, others[i], 1024, 4096), 0, "f16_mma_double_128x128");
    }
    expect_choice(&h100, grouped_layer(CUBEMM_U4, 16, 128, CUBEMM_F16), 0, "bf16_mma_simple_16x");
}

Test(gpu_decoding, activations_become_bytes_only_with_leave_and_a_workspace) {
    const cubemm_options allowed = {.precision = CUBEMM_PRECISION_INT8, .workspace_size = 32 * MIB};
    for (size_t i = 0; i < COUNT(with_own_kernels); i++) {
        const operands many = layer_of(CUBEMM_F32, with_own_kernels[i], 512, 4096);
        expect_name(&rtx4090, many, allowed, "int8_mma_quantized");
        expect_name(&h100, layer_of(CUBEMM_F32, with_own_kernels[i], 16, 4096), allowed, "int8_mma_quantized");
        expect_name(&rtx4090, many, (cubemm_options){.workspace_size = 32 * MIB}, "f32_");
        expect_choice(&rtx4090, many, CUBEMM_PRECISION_INT8, "tf32_");
    }
    expect_name(&t4, layer_of(CUBEMM_F32, CUBEMM_Q4_K, 1, 4096), allowed, "int8_vec_quantized");
}

Test(gpu_decoding, floats_are_narrowed_only_if_allowed) {
    expect_choice(&h100, layer_of(CUBEMM_F32, CUBEMM_Q4_0, 1024, 4096), CUBEMM_PRECISION_FULL, "f32_");
    expect_choice(&h100, layer_of(CUBEMM_F32, CUBEMM_Q4_0, 1024, 4096), CUBEMM_PRECISION_TF32, "tf32_mma");
    expect_choice(&h100, layer_of(CUBEMM_F32, CUBEMM_F16, 1024, 4096), CUBEMM_PRECISION_FULL, "f32_");
    expect_choice(&h100, layer_of(CUBEMM_BF16, CUBEMM_F16, 1024, 4096), CUBEMM_PRECISION_FULL, "f32_");
}

Test(gpu_decoding, fp8_reaches_warpgroups_if_its_scales_allow) {
    expect_choice(&h100, layer_of(CUBEMM_E4M3, CUBEMM_E4M3, 16384, 4096), 0, "e4m3_wgmma_persistent_128x192");
    expect_choice(&h100, layer_of(CUBEMM_E4M3, CUBEMM_E4M3, 8, 4096), 0, "e4m3_wgmma*swapped");
    expect_choice(&h100, fp8_layer(128, 128), 0, "e4m3_wgmma");
    expect_choice(&h100, fp8_layer(1, 0), 0, "e4m3_wgmma");
    expect_choice(&h100, fp8_layer(128, 32), 0, "e4m3_mma*halves");
}

Test(gpu_decoding, minifloats_reach_the_tensor_cores_of_every_card) {
    const operands mxfp8 = microscaled_layer(CUBEMM_E4M3, CUBEMM_UE8M0, 32),
                   mxfp4 = microscaled_layer(CUBEMM_E2M1, CUBEMM_UE8M0, 32),
                   nvfp4 = microscaled_layer(CUBEMM_E2M1, CUBEMM_UE4M3, 16);
    const operands calls[] = {fp8_layer(128, 128), mxfp8, mxfp4, nvfp4};
    for (int card = 0; card < CARDS; card++)
        for (size_t i = 0; i < COUNT(calls); i++)
            cr_expect(on_tensor_cores(plan_for(&cards[card], calls[i], 0).kernel), "%s", known_cards[card].name);
    expect_choice(&a100, fp8_layer(128, 128), 0, "e4m3_mma*halves");
    expect_choice(&rtx4090, fp8_layer(128, 128), 0, "e4m3_mma*native");
    expect_choice(&cards[RTX_5090], mxfp8, 0, "e4m3_mma*mxfp8");
    expect_choice(&cards[RTX_5090], mxfp4, 0, "e2m1_mma*mxfp4");
    expect_choice(&cards[RTX_5090], nvfp4, 0, "e2m1_mma*nvfp4");
}

static void expect_rule(const char *rule, const char *kernel, operands call, bool repack_rhs) {
    const cubemm_schedule schedule = {.repack_rhs = repack_rhs};
    const cubemm_options options = {.kernel = kernel_named(kernel), .schedule = &schedule, .workspace_size = SIZE_MAX};
    cubemm_plan plan;
    cr_expect(try_plan(&plan, &h100, &call, options) == CUBEMM_INVALID_CONFIG && strstr(error.message, rule),
              "wanted %s, but got: %s", rule, error.message);
}

Test(gpu_decoding, every_rule_of_decoding_can_be_broken) {
    expect_rule("PROBLEM_DECODING", "streaming", layer_of(CUBEMM_F32, CUBEMM_F16, 1, 48), false);
    expect_rule("PROBLEM_SCALES", "e4m3_wgmma_persistent_128x128", fp8_layer(64, 128), false);
    expect_rule("PROBLEM_SCALES", "e4m3_wgmma_persistent_128x128", fp8_layer(1, 128), false);
    expect_rule("PROBLEM_TYPES", "bf16_mma_simple_16x32", layer_of(CUBEMM_F16, CUBEMM_Q4_0, 1, 64), false);
    expect_rule("PROBLEM_TYPES", "i8_mma",
                (operands){cubemm_scaled(cubemm_row_major(NULL, CUBEMM_I8, 8, 8), NULL, CUBEMM_F32, 0, 0),
                           cubemm_scaled(cubemm_row_major(NULL, CUBEMM_I8, 8, 8), NULL, CUBEMM_F32, 0, 0),
                           cubemm_row_major(NULL, CUBEMM_F32, 8, 8)},
                false);
    expect_rule("PROBLEM_SCALES", "wgmma_quantized_128x128x128_s4_i4", grouped_layer(CUBEMM_I4, 8, 32, 0), false);
    expect_rule("PROBLEM_ZERO_POINTS", "wgmma_quantized_128x128x128_s4_i4", grouped_layer(CUBEMM_U4, 8, 128, CUBEMM_U8),
                false);
    expect_rule("SCHEDULE_REPACK", "streaming", layer_of(CUBEMM_F32, CUBEMM_Q4_0, 1, 64), true);
}
