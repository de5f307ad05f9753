/* The switches that leave out families of types reach a GPU's table too. */
#define CUBEMM_ONLY_F32
#include "gpus.h"

Test(gpu_families, only_f32_leaves_out_the_other_rows_and_says_so, .init = fill_table) {
    const cubemm_type others[] = {CUBEMM_F64, CUBEMM_F16, CUBEMM_BF16, CUBEMM_I8, CUBEMM_I32};
    cubemm_plan plan;
    for (int i = 0; i < rows; i++) cr_expect(table[i].kernel.blueprint.lhs == CUBEMM_F32, "%s", table[i].kernel.name);
    cr_expect(plan_for(&h100, linear_layer(CUBEMM_F32, 64, 64, 64), 0).kernel);
    for (size_t i = 0; i <= COUNT(others); i++) {
        operands call = linear_layer(i < COUNT(others) ? others[i] : CUBEMM_F32, 64, 64, 64);
        if (i == COUNT(others)) call.rhs.type = CUBEMM_Q4_0;
        cr_expect(try_plan(&plan, &h100, &call, (cubemm_options){0}) == CUBEMM_UNAVAILABLE &&
                      strstr(error.message, "CUBEMM_ONLY_F32"),
                  "case %zu says \"%s\"", i, error.message);
    }
}
