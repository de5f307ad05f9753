/* Shapes that the CPU rearranges: a long K, a few rows in each of many batches, and inputs with no contiguous axis. */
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

void inputs_with_no_contiguous_axis(void) {
    for (int i = 0; i < 48; i++) {
        const bool by_columns = i & 1;
        const placement strided = {.column_major = by_columns,
                                   .gap = i / 2 % 3,
                                   .reversed = i / 2 % 3    ? 0
                                               : by_columns ? ROWS
                                                            : COLS};
        test_case test = {.m = i / 6 % 2 ? 1 : 13, .n = 75, .k = 83, .rhs = strided, .beta = 1};
        if (i / 12 % 2) test.lhs = test.out = strided;
        check_form(test, i / 24 ? CUBEMM_F64 : CUBEMM_F32);
    }
}
