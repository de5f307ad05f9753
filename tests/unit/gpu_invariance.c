/* With options.batch_invariant, the size of a product never decides how its inputs are rounded. */
#include "gpus.h"

TestSuite(gpu_invariance, .init = fill_table);

Test(gpu_invariance, quantised_weights_keep_to_one_kind_of_tensor_core) {
    const cubemm_options options = {.precision = CUBEMM_PRECISION_TF32, .batch_invariant = true};
    for (int card = 0; card < CARDS; card++)
        for (int64_t n = 4; n <= 4096; n *= 32) {
            cubemm_plan first = {0}, plan;
            for (int64_t m = 1; m < 1 << 16; m = 2 * m + 1) {
                operands call = linear_layer(CUBEMM_F16, m, n, 32);
                call.rhs.type = CUBEMM_Q4_0;
                cr_assert(!try_plan(&plan, &cards[card], &call, options), "%s", error.message);
                if (m == 1) first = plan;
                cr_assert(plan.kernel->blueprint.lhs == first.kernel->blueprint.lhs, "%d rows got %s, and one %s",
                          (int)m, plan.kernel->name, first.kernel->name);
            }
        }
}
