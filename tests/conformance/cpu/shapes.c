/* Shapes that the CPU rearranges: a long K, a few rows in each of many batches, inputs with no contiguous axis, and
 * short sides. */
#include "scenarios.h"

#define BIAS(...) .bias_kind = BIAS_OWN, .bias = {__VA_ARGS__}
#define POINTERS \
    { .pointers = true }

static const cubemm_type types[] = {CUBEMM_F32, CUBEMM_F64, CUBEMM_BF16, CUBEMM_I8, CUBEMM_I64, CUBEMM_Q8_0};

/* Checks the form with inputs of a type; or for Q8_0, with such weights and int8 activations. Returns its plan. */
static cubemm_plan check_form(test_case test, cubemm_type type) {
    job work;
    test.lhs_type = test.rhs_type = type;
    test.out_type = test.bias_type = type == CUBEMM_BF16   ? type
                                     : type == CUBEMM_Q8_0 ? CUBEMM_F32
                                                           : accumulator_type(type);
    test.epilogue.aux_type = test.out_type;
    if (is_integer_type(test.out_type)) test.epilogue = (epilogue){0};
    if (type == CUBEMM_Q8_0) {
        set_rhs(&test, (coding){.type = type, .data.broadcast = test.rhs.broadcast});
        set_lhs(&test, (coding){.type = CUBEMM_F32, .data = test.lhs});
        test.precision = CUBEMM_PRECISION_INT8;
        test.data = DATA_BYTES;
    }
    if (job_plan(&work, &test)) report_fatal(work.error.message);
    const cubemm_plan plan = work.plan;
    job_run(&work, false);
    return plan;
}

void long_k_is_split(void) {
    static const test_case forms[] = {
        {.m = 3, .n = 13, .k = 33024, .rhs = {.column_major = true}, .scaled = true, .alpha = -2, .beta = 3},
        {.m = 7, .n = 9, .k = 33056, .lhs = {.column_major = true}, .out = {.gap = 1}, BIAS(.broadcast = ROWS)},
        {.m = 1, .n = 70, .k = 33024, .batch = {2}, .out = POINTERS, .planned = true, .threads = 3},
        {.m = 5,
         .n = 8,
         .k = 33088,
         .beta = 1,
         .epilogue = {CUBEMM_ACTIVATION_RELU, CUBEMM_AUX_GATE, .aux_is_out = true}},
    };
    for (int i = 0; i < COUNT_OF(forms); i++) {
        for (int t = 0; t < COUNT_OF(types); t++) {
            const cubemm_plan plan = check_form(forms[i], types[t]);
            expect(plan.phases == 2, "form %d of %s is not split", i, cubemm_type_name(types[t]));
        }
    }
}

void batches_of_few_rows_are_stacked(void) {
    static const test_case forms[] = {
        {.m = 1,
         .batch = {11},
         .lhs = POINTERS,
         .out = POINTERS,
         .rhs = {.column_major = true},
         BIAS(.broadcast = BATCHES)},
        {.m = 1,
         .batch = {3, 4},
         .lhs = {.gap = 1, .reversed = BATCH_1},
         .beta = 2,
         BIAS(.broadcast = COLS),
         .threads = 3},
        {.m = 3,
         .batch = {5},
         .lhs = {.column_major = true},
         .out = POINTERS,
         .bias_kind = BIAS_NONE,
         .planned = true,
         .epilogue = {CUBEMM_ACTIVATION_RELU, CUBEMM_AUX_SAVE}},
        {.m = 2, .batch = {3}, .lhs = {.broadcast = BATCHES}, .bias_kind = BIAS_IS_OUT},
    };
    for (int i = 0; i < COUNT_OF(forms); i++) {
        test_case test = forms[i];
        test.n = i == 3 ? 1030 : 131; /* more than are scattered at a time */
        test.k = 160;
        test.rhs.broadcast = BATCHES;
        for (int t = 0; t < COUNT_OF(types); t++)
            expect(check_form(test, types[t]).problem.stacked, "form %d of %s is not stacked", i,
                   cubemm_type_name(types[t]));
    }
}

/* A gap of 0 stands for a mirror image. */
static placement strided_placement(bool by_columns, int gap) {
    return (placement){.column_major = by_columns, .gap = gap, .reversed = gap ? 0 : by_columns ? ROWS : COLS};
}

void inputs_with_no_contiguous_axis(void) {
    for (int i = 0; i < 48; i++) {
        const placement strided = strided_placement(i & 1, i / 2 % 3);
        test_case test = {.m = i / 6 % 2 ? 1 : 13, .n = 75, .k = 83, .rhs = strided, .beta = 1};
        if (i / 12 % 2) test.lhs = test.out = strided;
        check_form(test, i / 24 ? CUBEMM_F64 : CUBEMM_F32);
    }
}

/* Both sides have every length of edge. The last forms have several blocks, tasks and splits. */
void vectors_by_strided_matrices(void) {
    static const test_case long_forms[] = {
        {.m = 1, .n = 4133, .k = 101, .threads = 3, BIAS(.broadcast = ROWS)},
        {.m = 1, .n = 39, .k = 4203, .beta = 1, .bias_kind = BIAS_IS_OUT},
        {.m = 1, .n = 67, .k = 33027, .threads = 2, .planned = true},
    };
    for (int i = 0; i < 8 * (16 + COUNT_OF(long_forms)); i++) {
        const int form = i / 8;
        test_case test = {.m = 1, .n = 2 + 5 * form, .k = 17 + 3 * form, .batch = {form % 3}, .beta = form % 2};
        if (form >= 16) test = long_forms[form - 16];
        test.rhs = strided_placement(i & 1, i / 2 % 2);
        test.transposed = form % 4 == 3;
        check_form(test, i / 4 % 2 ? CUBEMM_F64 : CUBEMM_F32);
    }
}

static test_case draw_short_case(uint64_t *state, int index) {
    const double longest[3] = {index % 3 == 0 ? 1500 : 40, index % 3 == 1 ? 1500 : 40, index % 5 ? 70 : 5000};
    test_case test = plain_case(index % 2 ? CUBEMM_F32 : CUBEMM_F64, 0, 0, 0);
    do {
        test.m = draw_side(state, longest[0]);
        test.n = draw_side(state, longest[1]);
        test.k = draw_side(state, longest[2]);
        test.batch[0] = draw_below(state, 3) ? 0 : draw_side(state, 150);
    } while (test.m * test.n * test.k * (test.batch[0] + 1) > 1 << 18);
    if (index % 41 == 0) { /* K is split */
        test.m = draw_side(state, 9) + index % 2 * 3;
        test.n = draw_side(state, index % 3 ? 9 : 40) + index % 4 / 2 * 7;
        test.k = 32768 + draw_below(state, 9000);
        test.batch[0] = draw_below(state, 3);
        test.threads = 1 + (int)draw_below(state, 3);
        if (draw_below(state, 2))
            test.epilogue = (epilogue){CUBEMM_ACTIVATION_RELU, CUBEMM_AUX_SAVE, .aux_type = test.out_type};
    }
    test.lhs = draw_placement(state, test.batch[0]);
    test.rhs = draw_placement(state, test.batch[0]);
    test.out = draw_placement(state, test.batch[0]);
    test.out.gap = test.out.gap && test.n == 1;
    if (!draw_below(state, 4)) (draw_below(state, 2) ? &test.lhs : &test.rhs)->broadcast = BATCHES;
    test.lhs.pointers &= !test.lhs.broadcast;
    test.rhs.pointers &= !test.rhs.broadcast;
    test.bias_kind = draw_below(state, 3) ? BIAS_NONE : BIAS_OWN;
    if (!draw_below(state, 16) && !test.out.pointers) test.bias_kind = BIAS_IS_OUT;
    test.bias.broadcast = (uint32_t)draw_below(state, 8);
    test.scaled = draw_below(state, 2);
    test.alpha = -2;
    test.beta = (double)draw_below(state, 3);
    test.planned = draw_below(state, 2);
    return test;
}

/* The small kernel's every step and edge, on each instruction set that has it. */
void products_with_short_sides(void) {
    const cubemm_kernel *kernels[2][4] = {{NULL}, {NULL}}; /* for each type: none, and those that this CPU has */
    int counts[2] = {1, 1}, taken = 0, split = 0;
    uint64_t state = 0;
    job work;
    for (int i = 0; i < backend.kernel_count(); i++) {
        test_case test = plain_case(backend.kernel(i)->blueprint.lhs, 2, 2, 2);
        test.kernel = backend.kernel(i);
        const bool is_f32 = test.lhs_type == CUBEMM_F32;
        if (strstr(test.kernel->name, "_small_") && !job_plan(&work, &test))
            kernels[is_f32][counts[is_f32]++] = test.kernel;
    }
    for (int i = 0; i < 2000; i++) {
        test_case test = draw_short_case(&state, i);
        test.kernel = kernels[i % 2][draw_below(&state, counts[i % 2])];
        if (job_plan(&work, &test)) continue; /* an out that is reversed along its rows */
        const bool is_small = strstr(work.plan.kernel->name, "_small_") != NULL;
        taken += is_small;
        split += is_small && work.plan.phases == 2;
        job_run(&work, true);
    }
    expect(counts[1] == 1 || (taken > 1600 && split > 20), "the small kernel took %d products, and split only %d",
           taken, split);
}
