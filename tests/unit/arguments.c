/* What is refused before any back end sees it, and what the message says. */
#include "arguments.h"
#include <math.h>

Test(arguments, tensors) {
    REFUSED("lhs has the invalid type 0", a.lhs.type = CUBEMM_NO_TYPE);
    REFUSED("out has the invalid type 99", a.out.type = (cubemm_type)99);
    REFUSED("bias has the invalid type -1", a.options.bias.type = (cubemm_type)-1);
    REFUSED("rhs has rank 1, outside 2..6", a.rhs = DENSE(F32, 3));
    REFUSED("lhs has rank 7", a.lhs = DENSE(F32, 1, 1, 1, 1, 1, 2, 3));
    REFUSED("lhs has rank 0", a.lhs = cubemm_transposed(cubemm_strided(NULL, CUBEMM_F32, 2, NULL, NULL)));
    REFUSED("rhs has the negative extent -4 on axis 1", a.rhs.shape[1] = -4);
}

Test(arguments, sizes_that_overflow) {
    const int64_t large = (int64_t)1 << 31;
    REFUSED("lhs overflows", a.lhs.strides[0] = INT64_MIN);
    REFUSED("out overflows", a.out.strides[1] = INT64_MAX / 2);
    REFUSED("lhs overflows", a.lhs = DENSE(F32, large, large, large));
    REFUSED("lhs overflows", a.lhs = VIEW(F32, EXTENTS(0, 0), large, large));
    ACCEPTED(a.lhs = DENSE(F32, 2 * large, 3), a.out = DENSE(F32, 2 * large, 4));
    ACCEPTED(a.lhs = VIEW(F32, EXTENTS(INT64_MIN, 3, 1), 1, 2, 3));
}

Test(arguments, shapes) {
    REFUSED("lhs is 2x3, rhs 4x4 and out 2x4", a.rhs = DENSE(F32, 4, 4));
    REFUSED("out 3x4", a.out = DENSE(F32, 5, 3, 4));
    REFUSED("out 2x5", a.out = DENSE(F32, 5, 2, 5));
    REFUSED("rhs has extent 2 on axis 0, which does not broadcast to out's 5", a.rhs = DENSE(F32, 2, 3, 4));
    REFUSED("lhs has extent 5 on axis 0, which does not broadcast to out's 1", a.out = DENSE(F32, 2, 4));
    REFUSED("bias has extent 3 on axis 1", a.options.bias = DENSE(F32, 1, 3));
    ACCEPTED(a.rhs = DENSE(F32, 1, 1, 1, 3, 4), a.options.bias = DENSE(F32, 5, 1, 1));
    ACCEPTED(a.lhs = DENSE(F32, 0, 2, 3), a.out = DENSE(F32, 0, 2, 4));
}

static bool is_narrow_float(cubemm_type type) {
    return type == CUBEMM_F32 || type == CUBEMM_F16 || type == CUBEMM_BF16;
}

static bool is_documented(cubemm_type lhs, cubemm_type rhs, cubemm_type out) {
    const bool half_out = out == CUBEMM_F16 || out == CUBEMM_BF16;
    if (lhs != rhs && is_narrow_float(lhs) && is_narrow_float(rhs)) return is_narrow_float(out);
    switch (lhs) {
    case CUBEMM_F32:
    case CUBEMM_I32:
    case CUBEMM_U32:
    case CUBEMM_I64:
    case CUBEMM_U64:
    case CUBEMM_F64: return rhs == lhs && out == lhs;
    case CUBEMM_F16:
    case CUBEMM_BF16: return rhs == lhs && (half_out || out == CUBEMM_F32);
    case CUBEMM_I8:
    case CUBEMM_U8: return (rhs == CUBEMM_I8 || rhs == CUBEMM_U8) && out == CUBEMM_I32;
    case CUBEMM_I16:
    case CUBEMM_U16: return rhs == lhs && out == CUBEMM_I32;
    default: return false;
    }
}

Test(arguments, every_combination_of_types) {
    enum { TYPES = CUBEMM_U64 - CUBEMM_F32 + 1 };
    for (int i = 0; i < TYPES * TYPES * TYPES * (TYPES + 1); i++) {
        arguments a = good_arguments();
        a.lhs.type = (cubemm_type)(CUBEMM_F32 + i % TYPES);
        a.rhs.type = (cubemm_type)(CUBEMM_F32 + i / TYPES % TYPES);
        a.out.type = (cubemm_type)(CUBEMM_F32 + i / TYPES / TYPES % TYPES);
        const int bias = i / TYPES / TYPES / TYPES;
        if (bias < TYPES) a.options.bias = cubemm_row_major(NULL, (cubemm_type)(CUBEMM_F32 + bias), 1, 4);
        const bool good_bias = !a.options.bias.type || is_documented(a.lhs.type, a.rhs.type, a.options.bias.type);
        expect_answer(a, good_bias && is_documented(a.lhs.type, a.rhs.type, a.out.type) ? NULL : "unsupported types");
    }
}

#define BYTES (a.lhs.type = a.rhs.type = CUBEMM_I8, a.out.type = CUBEMM_I32)
#define ALL(id) (a.lhs.type = a.rhs.type = a.out.type = CUBEMM_##id)

Test(arguments, integer_scalars) {
    REFUSED("integral alpha within its range, not 0.5", BYTES, a.alpha = 0.5);
    REFUSED("integral beta within its range, not 2147483648", BYTES, a.beta = 2147483648.0);
    REFUSED("integral alpha", BYTES, a.alpha = NAN);
    ACCEPTED(BYTES, a.alpha = INT32_MIN, a.beta = INT32_MAX);
    REFUSED("type u32 needs an integral alpha within its range, not -1", ALL(U32), a.alpha = -1);
    REFUSED("integral beta", ALL(U32), a.beta = 0x1p32);
    ACCEPTED(ALL(U32), a.alpha = UINT32_MAX);
    REFUSED("integral alpha", ALL(I64), a.alpha = 0x1p63);
    ACCEPTED(ALL(I64), a.alpha = -0x1p63, a.beta = 0x1p63 - 0x1p10);
    REFUSED("integral alpha", ALL(U64), a.alpha = 0x1p64);
    REFUSED("integral beta", ALL(U64), a.beta = -1);
    ACCEPTED(ALL(U64), a.alpha = 0x1p64 - 0x1p11);
}

Test(arguments, options) {
    const cubemm_schedule schedule = CUBEMM_ZERO;
    REFUSED("options.threads is negative: -2", a.options.threads = -2);
    REFUSED("options.precision has the invalid value 9", a.options.precision = (cubemm_precision)9);
    REFUSED("options.schedule needs options.kernel", a.options.schedule = &schedule);
    REFUSED("options.schedule is for GPU", a.options.schedule = &schedule, a.options.kernel = cubemm_cpu_kernel(0));
}

Test(arguments, the_gpu_s_ways_to_choose_a_kernel_are_unavailable) {
    const cubemm_tensor square = DENSE(F32, 2, 2);
    cubemm_error error;
    cubemm_options options = {.error = &error, .strategy = "auto"};
    cubemm_plan plan;
    cr_expect(cubemm_plan_gemm(&plan, 1, square, square, 0, square, &options) == CUBEMM_OK && !plan.forced);
    options.strategy = "simple_unit";
    cr_expect(cubemm_plan_gemm(&plan, 1, square, square, 0, square, &options) == CUBEMM_UNAVAILABLE);
    cr_expect(strstr(error.message, "\"simple_unit\"") && strstr(error.message, "options.kernel"));
    options = (cubemm_options){.error = &error, .blueprint = &cubemm_cpu_kernel(0)->blueprint};
    cr_expect(cubemm_plan_gemm(&plan, 1, square, square, 0, square, &options) == CUBEMM_UNAVAILABLE);
    cr_expect(strstr(error.message, "options.blueprint") && strstr(error.message, "options.kernel"));
}

Test(arguments, pointers_are_named_as_the_caller_gave_them) {
    float lhs[4] = {0}, rhs[5] = {0}, out[4] = {0};
    cubemm_error error;
    const cubemm_options options = {.error = &error};
    const cubemm_tensor square = DENSE(F32, 2, 2);
    for (int column_major = 0; column_major < 2; column_major++) {
        cubemm_plan plan;
        cr_assert(
            !cubemm_plan_gemm(&plan, 1, square, square, 0, column_major ? cubemm_transposed(square) : square, NULL));
        cr_expect(cubemm_run(&plan, NULL, rhs, out, &options) && strstr(error.message, "lhs has NULL data"));
        cr_expect(cubemm_run(&plan, lhs, rhs, NULL, &options) && strstr(error.message, "out has NULL data"));
        cr_expect(cubemm_run(&plan, lhs, (char *)rhs + 1, out, &options) &&
                  strstr(error.message, "rhs is aligned to 1 bytes, but f32 needs 4"));
    }
    cr_expect(cubemm_run(NULL, lhs, rhs, out, &options) && strstr(error.message, "the plan is NULL"));
}
