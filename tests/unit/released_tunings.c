/* Strings that commit 413a5d4 saved with its own table of kernels. Users hold such strings: never change these. */
#include "gpus.h"

TestSuite(released_tunings, .init = fill_table);

typedef struct saved_tuning {
    int card;
    cubemm_type type, weights;
    int64_t m, n, k;
    const char *text, *choice;
} saved_tuning;

/* clang-format off */
static const saved_tuning saved[] = {
    {H100, CUBEMM_BF16, CUBEMM_BF16, 4096, 4096, 4096, "cubemm1-a2e221aa-fdac6ce4-9a534013-5c533a9a-1-2-1-1-10-0-3388abbc",
     "bf16_wgmma_persistent_128x256x64_s4_single 1 2 1 1 16 0 0"},
    {H100, CUBEMM_BF16, CUBEMM_BF16, 8, 768, 3072, "cubemm1-a2e221aa-97e5296e-9a534013-703fd23-1-1-6-1-8-0-be3d13e4",
     "bf16_wgmma_persistent_64x8x64_s12_swapped 1 1 6 1 8 0 0"},
    {H100, CUBEMM_F16, CUBEMM_F16, 200, 300, 4097, "cubemm1-a2e221aa-801530b8-2a10ccf3-7f9dbfb1-1-1-8-1-20-3-8e16bf5b",
     "f16_wgmma_persistent_64x128x64_s4_single 1 1 8 1 32 1 1"},
    {H100, CUBEMM_I8, CUBEMM_I8, 1024, 1024, 1024, "cubemm1-a2e221aa-a7ea36c6-8a93f85-842b0347-2-1-1-1-8-0-fe93bb75",
     "i8_wgmma_persistent_64x64x128_s6_single 2 1 1 1 8 0 0"},
    {H100, CUBEMM_BF16, CUBEMM_Q4_0, 16, 4096, 4096, "cubemm1-a2e221aa-75acb862-4f465485-7cf68abb-1-1-1-8-10-0-3a6108d1",
     "bf16_mma_double_128x128x64_s2_decoding 1 1 1 8 16 0 0"},
    {RTX_4090, CUBEMM_BF16, CUBEMM_BF16, 2048, 2048, 2048, "cubemm1-2b397d9e-a3d84e5d-81d8ca99-c1d2620-1-1-1-1-10-0-7c46204e",
     "bf16_mma_multistage_64x64x64_s4_single 1 1 1 1 16 0 0"},
    {RTX_4090, CUBEMM_F32, CUBEMM_Q8_0, 1, 4096, 4096, "cubemm1-2b397d9e-4fc977e8-b1951ec-7704dd0f-1-1-1-2-40-0-f5b31842",
     "f32_vec_streaming_1x16x1024_s1_decoding 1 1 1 2 64 0 0"},
    {T4, CUBEMM_F16, CUBEMM_F16, 128, 128, 65536, "cubemm1-ff482d32-d75f90fa-2c32cd6e-8ef93e2f-1-1-1-50-8-0-6daf2b44",
     "f16_mma_multistage_128x128x32_s4_single 1 1 1 80 8 0 0"},
    {RTX_4090, CUBEMM_F16, CUBEMM_Q8_0, 512, 4096, 4096, "cubemm1-2b397d9e-746cf733-32c74a45-ea37145b-1-1-1-1-10-0-d6ff5ce3",
     "f16_mma_double_128x128x64_s2_decoding 1 1 1 1 16 0 0"},
};
/* clang-format on */

Test(released_tunings, restore_their_choices_from_a_table_that_has_grown) {
    for (const saved_tuning *old = saved; old < saved + COUNT(saved); old++) {
        const cubemm_options options = {.tuning = old->text, .workspace_size = 64 * MIB};
        operands call = linear_layer(old->type, old->m, old->n, old->k);
        cubemm_plan plan;
        char choice[128];
        call.rhs.type = old->weights;
        cr_assert(!try_plan(&plan, &cards[old->card], &call, options), "%s", error.message);
        const cubemm_schedule *const s = &plan.schedule;
        snprintf(choice, sizeof choice, "%s %d %d %d %d %d %d %d", plan.kernel->name, s->cluster_m, s->cluster_n,
                 s->cluster_splits, s->workspace_splits, s->band, s->repack_lhs, s->repack_rhs);
        cr_expect(!plan.advice, "%s: %s", old->text, plan.advice);
        cr_expect_str_eq(choice, old->choice);
        cr_expect_str_eq(plan.tuning, old->text);
    }
}
