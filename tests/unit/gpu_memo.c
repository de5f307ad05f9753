/* The memo of GPU choices changes no plan. */
#include "gpus.h"
#include "views.h"

TestSuite(gpu_memo, .init = fill_table);

/* Calls come from a small space in which neighbours differ in one thing, so a key that lacks it is caught. */
static cubemm_plan plan_of(uint32_t bits) {
    const cubemm_type type = bits & 1 ? CUBEMM_F32 : CUBEMM_BF16;
    cubemmi_device device = cards[bits & 2 ? H100 : bits & 4 ? H200 : RTX_4090];
    operands call = linear_layer(type, bits & 8 ? 8 : 1000, bits & 16 ? 768 : 4096, bits & 32 ? 3072 : 256);
    cubemm_options options = {.workspace_size = bits & 64 ? 32 * MIB : 0, .batch_invariant = bits & 128};
    cubemm_plan plan;
    if (bits & 256) call.lhs.strides[0]++;
    if (bits & 512) call.out.data = (void *)(uintptr_t)4;
    if (bits & 1024) options.precision = CUBEMM_PRECISION_TF32;
    if (bits & 2048) options.activation = CUBEMM_ACTIVATION_SILU;
    if (bits & 4096) call.rhs.type = CUBEMM_Q4_0;
    if (bits & 8192) memset(&device.clusters[3], 0, 6 * sizeof *device.clusters);
    if (bits & 16384) cubemmi_limit_device(&device, 100, false);
    if (bits & 32768) options.tuning = "cubemm1-0";
    cr_assert(!try_plan(&plan, &device, &call, options), "%s", error.message);
    return plan;
}

static void forget(void) {
    for (uint64_t set = 0; set < CUBEMMI_MEMO_SETS; set++) memset(cubemmi_set_for(set), 0, sizeof(cubemmi_memo_set));
}

static int count_notes(void) {
    int notes = 0;
    for (uint64_t i = 0; i < (uint64_t)CUBEMMI_MEMO_SETS * CUBEMMI_MEMO_WAYS; i++)
        notes += cubemmi_set_for(i)->notes[i / CUBEMMI_MEMO_SETS].key != 0;
    return notes;
}

static bool same_plan(const cubemm_plan *a, const cubemm_plan *b) {
    const cubemmi_choice first = {(const cubemmi_entry *)a->kernel, a->schedule, 0, 0},
                         second = {(const cubemmi_entry *)b->kernel, b->schedule, 0, 0};
    return cubemmi_same_choice(&first, &second) && a->schedule.band == b->schedule.band &&
           a->schedule.mapping.width == b->schedule.mapping.width && a->workspace_size == b->workspace_size &&
           a->estimate == b->estimate && a->advice == b->advice;
}

Test(gpu_memo, a_plan_is_the_same_whatever_came_before) {
    for (int round = 0; round < 2000; round++) {
        const uint32_t bits = (uint32_t)random_below(1 << 16);
        forget();
        const cubemm_plan fresh = plan_of(bits);
        forget();
        plan_of(bits ^ 1U << round % 16);
        const cubemm_plan after = plan_of(bits);
        const int notes = count_notes();
        const cubemm_plan again = plan_of(bits);
        cr_assert(same_plan(&fresh, &after) && same_plan(&fresh, &again) && count_notes() == notes, "round %d", round);
    }
}
