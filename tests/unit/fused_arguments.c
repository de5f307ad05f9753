/* What is refused about activations, aux, batches of pointers and groups, and what the message says. */
#include "arguments.h"

#define ACTIVATION(name) (a.options.activation = CUBEMM_ACTIVATION_##name)
#define AUX(role, tensor) (a.options.aux_role = CUBEMM_AUX_##role, a.options.aux = (tensor))

Test(fused_arguments, activations) {
    REFUSED("options.activation has the invalid value 7", a.options.activation = (cubemm_activation)7);
    REFUSED("options.activation has the invalid value -1", a.options.activation = (cubemm_activation)-1);
    REFUSED("options.aux_role has the invalid value 5", a.options.aux_role = (cubemm_aux_role)5);
    REFUSED("need each other", a.options.aux_role = CUBEMM_AUX_GATE);
    REFUSED("need each other", ACTIVATION(RELU), a.options.aux = a.out);
    REFUSED("needs an output of floats, not i32", a.lhs.type = a.rhs.type = a.out.type = CUBEMM_I32, ACTIVATION(RELU));
    REFUSED("needs an output of floats", a.lhs.type = a.rhs.type = a.out.type = CUBEMM_I32, AUX(GATE, a.out));
    REFUSED("only a custom activation takes aux", ACTIVATION(SILU), AUX(ARGUMENT, a.out));
    REFUSED("only a built-in activation has a derivative", ACTIVATION(CUSTOM), AUX(DERIVATIVE, a.out));
    REFUSED("only a built-in activation has a derivative", AUX(DERIVATIVE, a.out));
    ACCEPTED(ACTIVATION(CUSTOM), AUX(ARGUMENT, a.out));
}

/* This file's own copy of the checks was compiled without one. */
Test(fused_arguments, a_custom_activation_must_be_compiled_in) {
    const cubemm_tensor square = DENSE(F32, 2, 2);
    cubemm_error error;
    cubemmi_problem problem;
    const cubemm_options options = {.error = &error, .activation = CUBEMM_ACTIVATION_CUSTOM};
    cr_expect(cubemmi_make_problem(&problem, 1, &square, &square, 0, &square, &options) == CUBEMM_UNAVAILABLE);
    cr_expect(strstr(error.message, "CUBEMM_CUSTOM_ACTIVATION"), "%s", error.message);
}

Test(fused_arguments, aux) {
    REFUSED("aux has the invalid type 99", AUX(GATE, a.out), a.options.aux.type = (cubemm_type)99);
    REFUSED("unsupported types: f16 aux with f32 inputs", AUX(GATE, DENSE(F16, 2, 4)));
    REFUSED("aux has extent 3 on axis 1", AUX(GATE, DENSE(F32, 2, 3)));
    REFUSED("only lhs and rhs can have scales", AUX(GATE, cubemm_scaled(a.out, NULL, CUBEMM_F32, 0, 0)));
    REFUSED("aux is written, so it needs out's 40 elements, not 8", AUX(SAVE, DENSE(F32, 2, 4)));
    REFUSED("aux overlaps itself", AUX(SAVE, VIEW(F32, EXTENTS(0, 4, 1), 5, 2, 4)));
    ACCEPTED(AUX(GATE, VIEW(F32, EXTENTS(0, 4, 1), 5, 2, 4)));
    ACCEPTED(AUX(GATE, DENSE(F32, 1, 1)));
}

#define POINTERS(tensor, alignment) ((tensor).pointee_alignment = (alignment))

Test(fused_arguments, batches_of_pointers) {
    REFUSED("lhs has a pointee_alignment of 12, which is no power of two", POINTERS(a.lhs, 12));
    REFUSED("out has a pointee_alignment of -16", POINTERS(a.out, -16));
    REFUSED("rhs is a batch of pointers, but has no batch axis", POINTERS(a.rhs, 16));
    REFUSED("lhs has rank 0", a.lhs = cubemm_pointer_batch(a.lhs, 5, 0));
    REFUSED("lhs has the negative extent -5", a.lhs = cubemm_pointer_batch(DENSE(F32, 2, 3), -5, 0));
    REFUSED("lhs overflows", POINTERS(a.lhs, 1), a.lhs.strides[0] = INT64_MAX / 8);
    REFUSED("only lhs, rhs and out can be batches", a.options.bias = a.out, POINTERS(a.options.bias, 16));
    REFUSED("only lhs, rhs and out can be batches", AUX(GATE, a.out), POINTERS(a.options.aux, 16));
    REFUSED("out overlaps itself", POINTERS(a.out, 16), a.out.strides[0] = 0);
    REFUSED("out overlaps itself", POINTERS(a.out, 16), a.out.strides[1] = 3);
    ACCEPTED(a.out = cubemm_pointer_batch(DENSE(F32, 2, 4), 5, 256));
}

static const int32_t some_list[1];
#define GROUPED                                                                                  \
    (a.options.groups.counts = some_list, a.lhs = DENSE(F32, 2, 3), a.rhs = DENSE(F32, 5, 3, 4), \
     a.out = DENSE(F32, 2, 4))
#define GATHERED(rows) (GROUPED, a.options.groups.gather = some_list, a.lhs = DENSE(F32, rows, 3))

Test(fused_arguments, groups) {
    const int64_t most = 1 << 29;
    REFUSED("a gather or a scatter, but no counts", a.options.groups.gather = some_list);
    REFUSED("a gather or a scatter, but no counts", a.options.groups.scatter = some_list);
    REFUSED("of ranks 2, 3 and 2, not 3, 2 and 3", a.options.groups.counts = some_list);
    REFUSED("at most 2^29 groups and rows, not 536870913", GROUPED, a.rhs.shape[0] = most + 1);
    REFUSED("at most 2^29 groups and rows", GROUPED, a.lhs.shape[0] = a.out.shape[0] = most + 1);
    REFUSED("at most 2^29 groups and rows", GATHERED(most + 1));
    REFUSED("shapes do not match", GROUPED, a.lhs = DENSE(F32, 9, 3));
    REFUSED("lhs has no rows to gather", GATHERED(0));
    REFUSED("bias has extent 2 on axis 0", GROUPED, a.options.bias = DENSE(F32, 2, 1, 4));
    REFUSED("aux has extent 5 on axis 0", GROUPED, AUX(GATE, DENSE(F32, 5, 2, 4)));
    ACCEPTED(GATHERED(most), a.options.bias = DENSE(F32, 5, 1, 4), AUX(SAVE, a.out));
}

/* Each tensor is 2x2, at its own offset in one array. */
enum { LHS, RHS, OUT, BIAS, AUX, COUNTS, GATHER, SCATTER, ARRAYS };

static void expect_run(cubemm_aux_role role, int moved, int onto, const char *words) {
    float memory[ARRAYS][4] = {{0}};
    void *at[ARRAYS];
    cubemm_error error;
    cubemm_plan plan;
    const cubemm_tensor square = DENSE(F32, 2, 2);
    cubemm_options options = {.error = &error, .bias = square, .aux_role = role, .aux = square};
    options.groups = (cubemm_groups){some_list, some_list, some_list};
    cr_assert(!cubemm_plan_gemm(&plan, 1, square, DENSE(F32, 1, 2, 2), 0, square, &options));
    for (int i = 0; i < ARRAYS; i++) at[i] = i != moved ? memory[i] : onto < 0 ? NULL : memory[onto];
    options.bias.data = at[BIAS];
    options.aux.data = at[AUX];
    options.groups = (cubemm_groups){at[COUNTS], at[GATHER], at[SCATTER]};
    const cubemm_status status = cubemm_run(&plan, at[LHS], at[RHS], at[OUT], &options);
    cr_expect(words ? status == CUBEMM_INVALID_ARGUMENT && strstr(error.message, words) : status == CUBEMM_OK,
              "wanted \"%s\", but got \"%s\"", words ? words : "", error.message);
}

Test(fused_arguments, what_is_written_overlaps_nothing) {
    expect_run(CUBEMM_AUX_SAVE, AUX, OUT, "out overlaps aux");
    expect_run(CUBEMM_AUX_SAVE, AUX, LHS, "aux overlaps lhs");
    expect_run(CUBEMM_AUX_SAVE, AUX, RHS, "aux overlaps rhs");
    expect_run(CUBEMM_AUX_SAVE, AUX, BIAS, "aux overlaps bias");
    expect_run(CUBEMM_AUX_SAVE, COUNTS, AUX, "aux overlaps groups.counts");
    expect_run(CUBEMM_AUX_GATE, GATHER, OUT, "out overlaps groups.gather");
    expect_run(CUBEMM_AUX_GATE, SCATTER, OUT, "out overlaps groups.scatter");
    expect_run(CUBEMM_AUX_GATE, AUX, OUT, NULL);
    expect_run(CUBEMM_AUX_GATE, AUX, LHS, NULL);
}

Test(fused_arguments, a_run_needs_the_data_that_was_planned_for_and_no_other) {
    const cubemm_tensor square = DENSE(F32, 2, 2), pointers = cubemm_pointer_batch(square, 1, 0);
    float input[4] = {0}, out[4];
    const void *array[2] = {input};
    cubemm_error error;
    cubemm_options options = {.error = &error};
    cubemm_plan plan;
    expect_run(CUBEMM_AUX_GATE, AUX, -1, "aux has NULL data");
    expect_run(CUBEMM_AUX_GATE, COUNTS, -1, "groups.counts has NULL data");
    expect_run(CUBEMM_AUX_GATE, SCATTER, -1, "groups.scatter has NULL data");
    cr_assert(!cubemm_plan_gemm(&plan, 1, square, pointers, 0, square, &options));
    cr_expect(cubemm_run(&plan, input, (char *)array + 2, out, &options) &&
              strstr(error.message, "rhs is an array of pointers, but is aligned to only 2 bytes"));
    cr_assert(!cubemm_plan_gemm(&plan, 1, square, square, 0, square, &options));
    options.groups.counts = some_list;
    cr_expect(cubemm_run(&plan, input, input, out, &options) && strstr(error.message, "made without groups.counts"));
    cr_assert(!cubemm_plan_gemm(&plan, 1, square, DENSE(F32, 1, 2, 2), 0, square, &options));
    options.groups.gather = some_list;
    cr_expect(cubemm_run(&plan, input, input, out, &options) && strstr(error.message, "made without groups.gather"));
}
