/* Names, and plans in words. */
#include "unit.h"

static void expect_description(const cubemm_plan *plan, const char *wanted) {
    char text[512];
    cr_expect_eq(cubemm_plan_describe(plan, text, sizeof text), (int)strlen(wanted));
    cr_expect_str_eq(text, wanted);
}

Test(describe, a_cpu_plan) {
    cubemm_plan plan;
    const cubemm_tensor out = cubemm_transposed(DENSE(F32, 5, 4, 2));
    cr_assert(!cubemm_plan_gemm(&plan, 0, DENSE(F16, 5, 2, 3), DENSE(F16, 5, 3, 4), 1, out, NULL));
    expect_description(&plan, "5 of 4x2x0 (transposed), f16 by f16 into f32: nothing to multiply on 1 thread");
}

Test(describe, a_gpu_plan_with_everything) {
    const cubemm_kernel kernel = {.name = "some_kernel"};
    const cubemm_plan plan = {
        .backend = CUBEMM_BACKEND_CUDA,
        .problem = {.m = 1,
                    .n = 2,
                    .k = 3,
                    .batches = 1,
                    .lhs.type = CUBEMM_U8,
                    .rhs.type = CUBEMM_I8,
                    .out.type = CUBEMM_I32},
        .kernel = &kernel,
        .workspace_size = 4096,
        .device = 1,
        .schedule = {.cluster_m = 2, .cluster_n = 1, .cluster_splits = 3, .workspace_splits = 4, .repack_rhs = true},
        .advice = "some advice"};
    expect_description(&plan, "1x2x3, u8 by i8 into i32: some_kernel on GPU 1, in 2x1 clusters, K split 3 ways in a "
                              "cluster, K split 4 ways through the workspace, rhs repacked, 4096 bytes of workspace; "
                              "some advice");
}

Test(describe, no_plan) {
    const cubemm_plan failed = CUBEMM_ZERO;
    expect_description(&failed, "no plan");
    expect_description(NULL, "no plan");
}

Test(describe, cuts_the_text_as_snprintf_does) {
    char whole[256], cut[256], wanted[256];
    cubemm_plan plan;
    cr_assert(!cubemm_plan_gemm(&plan, 1, DENSE(F32, 2, 3), DENSE(F32, 3, 4), 0, DENSE(F32, 2, 4), NULL));
    const int length = cubemm_plan_describe(&plan, whole, sizeof whole);
    cr_expect(strstr(whole, plan.kernel->name));
    cr_expect_eq(cubemm_plan_describe(&plan, NULL, 99), length);
    for (size_t size = 0; size <= (size_t)length + 1; size++) {
        memset(cut, '#', sizeof cut);
        memset(wanted, '#', sizeof wanted);
        cr_expect_eq(cubemm_plan_describe(&plan, cut, size), snprintf(wanted, size, "%s", whole));
        cr_expect_arr_eq(cut, wanted, sizeof cut);
    }
}

Test(describe, types_and_statuses) {
    cr_expect(cubemm_type_size(CUBEMM_BF16) == 2 && cubemm_type_size(CUBEMM_NO_TYPE) == 0);
    cr_expect_str_eq(cubemm_type_name(CUBEMM_BF16), "bf16");
    cr_expect_str_eq(cubemm_type_name((cubemm_type)99), "invalid");
    cr_expect_str_eq(cubemm_status_name(CUBEMM_INVALID_ARGUMENT), "invalid argument");
    for (int status = CUBEMM_OK; status <= CUBEMM_BACKEND_ERROR; status++)
        for (int other = status + 1; other <= CUBEMM_BACKEND_ERROR + 1; other++)
            cr_expect_str_neq(cubemm_status_name((cubemm_status)status), cubemm_status_name((cubemm_status)other));
}
