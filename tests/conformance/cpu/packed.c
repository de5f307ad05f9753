/* An rhs that is packed ahead stands for the original in any call. */
#include "scenarios.h"
#include <string.h>

/* Packs for `rows`, destroys the original, and checks the case. Returns whether it got panels. */
static bool check_packed(test_case test, int64_t rows) {
    cubemm_packed *packed = NULL;
    job work;
    call *const c = &work.call;
    *(test.groups.present ? &test.rhs.repeated : &test.rhs.broadcast) = BATCHES;
    test.rhs_coding.scales.repeated = BATCHES;
    test.no_workspace = true;
    job_start(&work, &test);
    const int skipped = c->rhs.rank - 2;
    cubemm_tensor matrix = c->rhs;
    matrix.rank = 2;
    for (int axis = 0; axis < 2; axis++) {
        matrix.shape[axis] = c->rhs.shape[skipped + axis];
        matrix.strides[axis] = c->rhs.strides[skipped + axis];
        matrix.scales.strides[axis] = c->rhs.scales.strides[skipped + axis];
    }
    if (cubemm_pack_rhs(&packed, test.lhs_type, rows, matrix, &c->options)) report_fatal(work.error.message);
    job_poison_rhs(&work);
    c->rhs.data = NULL;
    c->options.packed_rhs = packed;
    expect(cubemm_plan_gemm(&work.plan, c->alpha, c->lhs, c->rhs, c->beta, c->out, &c->options) == CUBEMM_OK, "%s",
           work.error.message);
    job_check(&work, job_call(&work));
    job_release(&work);
    cubemm_packed_destroy(packed);
    return work.plan.packed.has_panels;
}

void packed_rhs_of_every_type(void) {
    for (int type = CUBEMM_F32; type <= CUBEMM_U64 + 2; type++) {
        const bool mixed = type > CUBEMM_U64;
        test_case test = plain_case(mixed ? (type % 2 ? CUBEMM_I8 : CUBEMM_U8) : (cubemm_type)type, 7, 83, 2101);
        if (mixed) test.rhs_type = type % 2 ? CUBEMM_U8 : CUBEMM_I8;
        test.rhs.column_major = type % 2;
        expect(check_packed(test, 1000), "many rows of %s got no panels", cubemm_type_name(test.lhs_type));
        expect(!check_packed(test, 1), "one row of %s got panels", cubemm_type_name(test.lhs_type));
    }
}

/* Every format, in place and packed, with K in several chunks and blocks, and with scales in every way that a tile
 * finds them. */
void quantised_rhs_in_place_and_packed(void) {
    static const int64_t rows[] = {1, 2, 3, 11, 70}, lengths[] = {0, 16, 32, 48, 128, 640, 7}, lines[] = {1, 1, 0, 5};
    static const cubemm_type scales[] = {CUBEMM_F32, CUBEMM_F16, CUBEMM_BF16, CUBEMM_UE8M0, CUBEMM_UE4M3};
    const int64_t rounds = by_level(3, 20);
    uint64_t throws = 0;
#define ROLL(limit) (mix(7, throws++) % (uint64_t)(limit))
    for (int64_t i = 0; i < rounds * (CUBEMM_U2 - CUBEMM_F32 + 1); i++) {
        const cubemm_type type = (cubemm_type)(CUBEMM_F32 + i / rounds);
        const int64_t values = values_in_block(type), m = rows[ROLL(COUNT_OF(rows))];
        if (type == CUBEMM_UE8M0 || type == CUBEMM_UE4M3 ||
            (type < CUBEMM_E4M3 && type != CUBEMM_I8 && type != CUBEMM_U8))
            continue;
        test_case test = plain_case(CUBEMM_F32, m, m > 11 ? 18 : 37, m > 3 ? 2304 : 1280);
        coding form = {.type = type, .data.pitch = ROLL(2) ? PITCH_DENSE : PITCH_ODD};
        form.data.column_major = values < 32 && !ROLL(4);
        if (values <= 32) test.k -= ROLL(8) || values == 32 ? 32 * (int64_t)ROLL(4) : 5;
        if (values < 32) {
            form.scale_type = scales[ROLL(COUNT_OF(scales))];
            form.block_lines = lines[ROLL(COUNT_OF(lines))];
            form.block_length = lengths[ROLL(COUNT_OF(lengths))];
            form.scales = (placement){.pitch = PITCH_DENSE, .column_major = !ROLL(3)};
            form.zero_point_type = !middle_code(type) || !ROLL(4) ? CUBEMM_NO_TYPE : ROLL(3) ? type : CUBEMM_F16;
            form.padded = form.zero_point_type && ROLL(2);
        }
        set_rhs(&test, form);
        test.lhs_coding.type = CUBEMM_F32;
        test.precision = ROLL(2) ? CUBEMM_PRECISION_INT8 : CUBEMM_PRECISION_FULL;
        test.data = test.precision ? DATA_BYTES : DATA_RANDOM;
        test.out_type = ROLL(3) ? CUBEMM_F32 : CUBEMM_BF16;
        test.planned = ROLL(2);
        test.threads = 1 + (int)ROLL(3);
        job work;
        if (job_plan(&work, &test)) report_fatal(work.error.message);
        job_run(&work, true);
        check_packed(test, m);
    }
#undef ROLL
}

void packed_rhs_in_every_call(void) {
    static const test_case forms[] = {
        {.m = 1, .n = 1100, .k = 70, .planned = true},
        {.m = 70, .n = 1, .k = 33},
        {.m = 20, .n = 30, .k = 1, .rhs = {.gap = 2, .reversed = COLS}},
        {.m = 5, .n = 6, .k = 0, .beta = 2},
        {.m = 5, .n = 0, .k = 6},
        {.m = 5, .n = 6, .k = 7, .scaled = true, .alpha = 0, .beta = 2},
        {.m = 20, .n = 30, .k = 600, .out = {.column_major = true}, .bias_kind = BIAS_OWN, .beta = -1},
        {.m = 9, .n = 30, .k = 40, .batch = {3, 2}, .planned = true},
        {.m = 9,
         .n = 30,
         .k = 40,
         .batch = {3},
         .lhs = {.broadcast = BATCHES},
         .out = {.pitch = PITCH_DENSE, .column_major = true}},
        {.m = 20, .n = 30, .k = 600, .bias_kind = BIAS_OWN, .epilogue = {CUBEMM_ACTIVATION_GELU_TANH, CUBEMM_AUX_SAVE}},
        {.m = 20,
         .n = 30,
         .k = 40,
         .out = {.column_major = true},
         .epilogue = {CUBEMM_ACTIVATION_RELU, CUBEMM_AUX_GATE}},
        {.m = 9, .n = 20, .k = 17000, .beta = 1},
        {.m = 2, .n = 130, .k = 140, .batch = {5}, .lhs = {.pointers = true}},
        {.m = 120, .n = 200, .k = 600, .threads = 3, .planned = true}};
    for (int i = 0; i < 2 * COUNT_OF(forms); i++) {
        test_case test = forms[i / 2];
        test.lhs_type = test.rhs_type = test.out_type = test.bias_type = i % 2 ? CUBEMM_BF16 : CUBEMM_F32;
        check_packed(test, 1000);
        check_packed(test, 1);
    }
}

void packed_rhs_with_pointers(void) {
    for (int i = 0; i < 24; i++) {
        test_case test = plain_case(i % 2 ? CUBEMM_BF16 : CUBEMM_F32, 21, 70, 90);
        test.batch[0] = 5;
        test.lhs.pointers = i % 3 != 0;
        test.out.pointers = i % 3 != 1;
        test.out.column_major = i / 6 % 2;
        test.planned = i / 12;
        check_packed(test, 1000);
        check_packed(test, 1);
    }
}

void packed_rhs_with_groups(void) {
    for (int i = 0; i < 16; i++) {
        test_case test =
            plain_case(i % 2 ? CUBEMM_BF16 : CUBEMM_F32, 75, i / 4 % 2 ? 1100 : 150, i / 4 % 2 ? 70 : 1030);
        test.batch[0] = 3;
        test.groups = (grouping){true, {70, 0, 3}, i / 2 % 2 ? 50 : 0, i / 4 % 2};
        test.out_type = test.lhs_type;
        test.threads = 1 + i % 3;
        check_packed(test, i / 8 ? 1000 : 1);
    }
}

/* Twice the identity, which is exact in every type, stands for any weights. */
void packed_rhs_with_other_features(void) {
    enum { ROWS_EACH = 40, SIDE = 32, ALL = 2 * ROWS_EACH * SIDE };
    static const int64_t shape[] = {2, ROWS_EACH, SIDE}, repeated[] = {2, SIDE, SIDE}, strides[] = {0, SIDE, 1};
    static float floats[ALL], weights[SIDE * SIDE], product[ALL];
    static uint16_t halves[ALL];
    static int8_t bytes[ALL];
    const float one = 1;
    for (int i = 0; i < ALL; i++) halves[i] = cubemm_f16_from_f32(floats[i] = bytes[i] = (int8_t)(i % 101));
    for (int i = 0; i < SIDE; i++) weights[i * SIDE + i] = 2;
    cubemm_tensor each_lhs[3];
    each_lhs[0] = cubemm_strided(floats, CUBEMM_F32, 3, shape, NULL);
    each_lhs[1] = cubemm_strided(halves, CUBEMM_F16, 3, shape, NULL);
    each_lhs[2] = cubemm_scaled(cubemm_strided(bytes, CUBEMM_I8, 3, shape, NULL), &one, CUBEMM_F32, 0, 0);
    const cubemm_tensor rhs = cubemm_strided(NULL, CUBEMM_F32, 3, repeated, strides);
    const cubemm_tensor out = cubemm_strided(product, CUBEMM_F32, 3, shape, NULL);
    for (int i = 0; i < 2 * COUNT_OF(each_lhs); i++) {
        const cubemm_tensor lhs = each_lhs[i / 2];
        cubemm_packed *packed = NULL;
        cubemm_error error;
        cubemm_options options = {.error = &error};
        cubemm_plan plan;
        if (!expect(!cubemm_pack_rhs(&packed, lhs.type, i % 2 ? 1000 : 1,
                                     cubemm_row_major(weights, CUBEMM_F32, SIDE, SIDE), &options),
                    "%s", error.message))
            continue;
        options.packed_rhs = packed;
        expect(!cubemm_plan_gemm(&plan, 1, lhs, rhs, 0, out, &options), "%s", error.message);
        options.kernel = plan.kernel;
        memset(product, 0, sizeof product);
        expect(!cubemm_matmul(lhs, rhs, out, &options), "%s", error.message);
        int right = 0;
        for (int j = 0; j < ALL; j++) right += product[j] == 2 * floats[j];
        expect(right == ALL, "%d are wrong with an lhs of %s", ALL - right, cubemm_type_name(lhs.type));
        expect_invalid(cubemm_matmul(lhs, cubemm_strided(NULL, CUBEMM_F32, 3, repeated, NULL), out, &options), &error,
                       "one 32x32 matrix");
        cubemm_packed_destroy(packed);
    }
}

void bad_packed_rhs(void) {
    const test_case test = plain_case(CUBEMM_F32, 8, 9, 10);
    cubemm_packed *packed = NULL, *other = NULL;
    job work;
    call *const c = &work.call;
    cubemm_options *const options = &c->options;
    job_start(&work, &test);
    const cubemm_tensor absent = cubemm_row_major(NULL, CUBEMM_F32, 10, 9);
    const cubemm_tensor batch = cubemm_strided(c->rhs.data, CUBEMM_F32, 3, (const int64_t[]){2, 2, 2}, NULL);
    expect_invalid(cubemm_pack_rhs(NULL, CUBEMM_F32, 8, c->rhs, options), &work.error, "NULL");
    expect_invalid(cubemm_pack_rhs(&packed, CUBEMM_F64, 8, c->rhs, options), &work.error, "f64 by f32");
    expect_invalid(cubemm_pack_rhs(&packed, CUBEMM_F32, -8, c->rhs, options), &work.error, "negative extent -8");
    expect_invalid(cubemm_pack_rhs(&packed, CUBEMM_F32, 8, absent, options), &work.error, "rhs has NULL data");
    expect_invalid(cubemm_pack_rhs(&packed, CUBEMM_F32, 8, batch, options), &work.error, "rank 3");
    expect(!packed && !cubemm_pack_rhs(&packed, CUBEMM_F32, 99, c->rhs, NULL) &&
               !cubemm_pack_rhs(&other, CUBEMM_F32, 99, cubemm_transposed(c->rhs), NULL),
           "packing failed");
    options->packed_rhs = other;
    expect_invalid(job_call(&work), &work.error, "one 9x10 matrix of f32");
    expect_invalid(cubemm_run(&work.plan, c->lhs.data, NULL, c->out.data, options), &work.error, "made without");
    options->packed_rhs = packed;
    expect(!cubemm_plan_gemm(&work.plan, 1, c->lhs, absent, 0, c->out, options), "%s", work.error.message);
    options->kernel = cubemm_cpu_kernel(work.plan.kernel == cubemm_cpu_kernel(0));
    expect_invalid(job_call(&work), &work.error, "which options.kernel is not");
    options->kernel = NULL;
    for (int i = 0; i < 2; i++) {
        options->packed_rhs = i ? other : NULL;
        expect_invalid(cubemm_run(&work.plan, c->lhs.data, c->rhs.data, c->out.data, options), &work.error,
                       "the plan needs");
    }
    expect(operand_find_damage(&work.data.out, 0) == work.data.out.bytes, "a refused call wrote to out");
    cubemm_packed_destroy(packed);
    cubemm_packed_destroy(other);
    cubemm_packed_destroy(NULL);
    job_release(&work);
}
