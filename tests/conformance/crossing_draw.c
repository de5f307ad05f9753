#include "backend.h"
#include "crossing.h"
#include "element.h"
#include <stdio.h>

static uint64_t state;

static int64_t below(int64_t limit) {
    state = mix(state, 0);
    return (int64_t)(state % (uint64_t)limit);
}

static bool one_in(int64_t count) {
    return below(count) == 0;
}

#define ONE_OF(type, ...) \
    ((const type[]){__VA_ARGS__})[below((int64_t)(sizeof((const type[]){__VA_ARGS__}) / sizeof(type)))]

static cubemm_type draw_float(void) {
    return ONE_OF(cubemm_type, CUBEMM_F32, CUBEMM_F16, CUBEMM_BF16);
}

static void draw_quantized(coding *form) {
    form->type = ONE_OF(cubemm_type, CUBEMM_I8, CUBEMM_I4, CUBEMM_I2, CUBEMM_E4M3, CUBEMM_E5M2, CUBEMM_E2M1,
                        CUBEMM_Q8_0, CUBEMM_Q4_0, CUBEMM_Q4_K, CUBEMM_Q6_K, CUBEMM_MXFP4);
    const bool needs_scales = form->type == CUBEMM_I8 || form->type == CUBEMM_I4 || form->type == CUBEMM_I2;
    if (values_in_block(form->type) >= 32 || (!needs_scales && one_in(3))) return;
    form->scale_type = ONE_OF(cubemm_type, CUBEMM_F32, CUBEMM_F32, CUBEMM_F16, CUBEMM_BF16, CUBEMM_UE8M0, CUBEMM_UE4M3);
    form->block_lines = ONE_OF(int64_t, 0, 1, 1, 1, 3, 128);
    form->block_length = ONE_OF(int64_t, 0, 0, 1, 7, 16, 32, 32, 128);
}

static bool is_decoded(const crossing *test) {
    const cubemm_type lhs = test->lhs.type;
    return !is_integer_type(test->out_type) && (lhs != test->rhs.type || (lhs != CUBEMM_F64 && is_quantized_type(lhs)));
}

/* A type that out, the bias and aux may have. */
static cubemm_type draw_output(const crossing *test) {
    return is_decoded(test) || is_half_type(test->lhs.type) ? draw_float() : test->out_type;
}

static void draw_types(crossing *test) {
    cubemm_type *const lhs = &test->lhs.type, *const rhs = &test->rhs.type;
    test->out_type = CUBEMM_F32;
    *lhs = *rhs = draw_float();
    switch (below(12)) {
    case 0: *lhs = *rhs = test->out_type = CUBEMM_F64; break;
    case 1:
        *lhs = *rhs = ONE_OF(cubemm_type, CUBEMM_I8, CUBEMM_I8, CUBEMM_U8, CUBEMM_U8, CUBEMM_I16, CUBEMM_U16,
                             CUBEMM_I32, CUBEMM_U32, CUBEMM_I64, CUBEMM_U64);
        if (cubemm_type_size(*lhs) == 1) *rhs = ONE_OF(cubemm_type, CUBEMM_I8, CUBEMM_U8);
        test->out_type = accumulator_type(*lhs);
        break;
    case 2: *rhs = draw_float(); break;
    case 3: draw_quantized(&test->lhs); break;
    case 4: draw_quantized(&test->lhs), draw_quantized(&test->rhs); break;
    case 5:
    case 6: draw_quantized(&test->rhs); break;
    default: break;
    }
    test->out_type = draw_output(test);
    test->bias_type = draw_output(test);
    test->epilogue.aux_type = draw_output(test);
}

/* Each of these axes with a chance of one in `rarity`. */
static uint32_t draw_axes(uint32_t allowed, int64_t rarity) {
    uint32_t axes = 0;
    for (int back = 0; back < CUBEMM_MAX_RANK; back++) axes |= (uint32_t)one_in(rarity) << back;
    return axes & allowed;
}

/* Half are tidy, since only those reach the fastest kernels. */
static placement draw_placement(bool is_input) {
    placement place = {.pitch = ONE_OF(pitch, PITCH_DENSE, PITCH_ALIGNED)};
    place.column_major = one_in(3);
    if (is_input) place.broadcast = one_in(4) ? BATCHES : draw_axes(BATCHES, 6);
    if (one_in(2)) return place;
    place.pitch = (pitch)below(PITCH_WIDE);
    place.shift = one_in(3) ? (int)below(9) : 0;
    place.gap = one_in(8) ? 1 + (int)below(2) : 0;
    place.reversed = draw_axes(UINT32_MAX, 8);
    if (is_input) place.repeated = draw_axes(UINT32_MAX, 16);
    return place;
}

static void draw_input_placement(coding *form) {
    placement *const place = &form->data;
    *place = draw_placement(true);
    place->pointers = one_in(4);
    form->scales = draw_placement(true);
    if (values_in_block(form->type) == 1) return;
    if (values_in_block(form->type) > 32 || one_in(2)) place->column_major = false;
    const uint32_t packed_axis = place->column_major ? ROWS : COLS;
    place->gap = 0;
    place->reversed &= ~packed_axis;
    place->repeated &= ~packed_axis;
}

static placement draw_companion(void) {
    placement place = draw_placement(true);
    place.broadcast |= ONE_OF(uint32_t, 0, 0, ROWS, ROWS, COLS, ROWS | COLS);
    return place;
}

static void draw_epilogue(crossing *test) {
    const bool integral = is_integer_type(test->out_type);
    epilogue *const form = &test->epilogue;
    test->alpha = one_in(2) ? 1 : integral ? ONE_OF(double, 0, 2, 3, 77) : ONE_OF(double, 0, 2, -1, 0.5, 0.3F, 0x1p-6);
    test->beta = one_in(2) ? 0 : integral ? ONE_OF(double, 1, 5) : ONE_OF(double, 1, 1, -2, 0.7F);
    test->bias_kind = one_in(2) ? BIAS_NONE : one_in(5) && !test->out.pointers ? BIAS_IS_OUT : BIAS_OWN;
    test->bias = draw_companion();
    if (!one_in(integral ? 16 : 2)) return;
    form->activation = ONE_OF(cubemm_activation, CUBEMM_ACTIVATION_NONE, CUBEMM_ACTIVATION_RELU,
                              CUBEMM_ACTIVATION_LEAKY_RELU, CUBEMM_ACTIVATION_GELU_TANH, CUBEMM_ACTIVATION_GELU_ERF,
                              CUBEMM_ACTIVATION_SILU, CUBEMM_ACTIVATION_CUSTOM);
    const cubemm_aux_role own_role = form->activation == CUBEMM_ACTIVATION_CUSTOM ? CUBEMM_AUX_ARGUMENT
                                     : form->activation                           ? CUBEMM_AUX_DERIVATIVE
                                                                                  : CUBEMM_AUX_GATE;
    form->role = ONE_OF(cubemm_aux_role, CUBEMM_AUX_NONE, CUBEMM_AUX_SAVE, CUBEMM_AUX_GATE, own_role);
    form->aux = form->role == CUBEMM_AUX_SAVE ? draw_placement(false) : draw_companion();
    form->aux_is_out = form->role && form->role != CUBEMM_AUX_SAVE && !test->out.pointers && one_in(4);
    if (form->aux_is_out) form->aux_type = test->out_type;
}

/* Often 1, and often whole vectors or tiles. */
static int64_t draw_extent(int64_t most) {
    const int64_t unit = ONE_OF(int64_t, 1, 1, 8, 32);
    switch (below(8)) {
    case 0: return one_in(8) ? 0 : 1;
    case 1: return 1 + below(9);
    case 2:
    case 3: return unit * (1 + below(40 / unit));
    default: return unit * (1 + below(most / unit));
    }
}

static int64_t in_whole_blocks(int64_t extent, const coding *form, bool is_packed_axis) {
    const int64_t block = is_packed_axis && values_in_block(form->type) >= 32 ? values_in_block(form->type) : 1;
    return (extent + block - 1) / block * block;
}

static void draw_groups(crossing *test) {
    grouping *const groups = &test->groups;
    const int64_t share = 1 + 2 * test->m / test->batch[0];
    for (int i = 0; i < GROUP_CYCLE; i++) groups->rows[i] = one_in(4) ? below(2) : below(share + 1);
    test->m = count_places(groups, test->batch[0]) + (one_in(2) ? 0 : below(5));
    groups->gathers_from = one_in(2) ? in_whole_blocks(1 + below(50), &test->lhs, test->lhs.data.column_major) : 0;
    groups->scatters = one_in(2);
}

/* A large one has enough work for threads, and for several blocks along each axis. */
static void draw_shape(crossing *test, bool large) {
    const int64_t most_elements = large ? 1 << 19 : 1 << 15;
    int64_t elements = 0;
    do {
        const int64_t rank = test->groups.present ? 1 : ONE_OF(int64_t, 0, 0, 0, 1, 1, 1, 2, 4);
        for (int axis = 0; axis < CUBEMMI_MAX_BATCH_RANK; axis++)
            test->batch[axis] = axis >= rank ? 0 : 1 + below(rank > 1 ? 3 : one_in(4) ? 40 : 5);
        test->m = draw_extent(large ? 600 : 150);
        test->n = draw_extent(large ? 1200 : 150);
        test->k = draw_extent(large ? 2200 : 300);
        if (test->groups.present) draw_groups(test);
        test->m = in_whole_blocks(test->m, &test->lhs, test->lhs.data.column_major);
        test->n = in_whole_blocks(test->n, &test->rhs, test->rhs.data.column_major);
        test->k = in_whole_blocks(test->k, &test->lhs, !test->lhs.data.column_major);
        test->k = in_whole_blocks(test->k, &test->rhs, !test->rhs.data.column_major);
        elements = batch_count(batch_of_rows(test)) * test->m * (test->k + 4 * test->n) +
                   batch_count(test->batch) * test->n * test->k;
    } while (elements > most_elements || (large && elements < most_elements / 4));
}

bool is_ruled_out(const crossing *test) {
    return is_integer_type(test->out_type) && (test->epilogue.activation || test->epilogue.role);
}

crossing draw_crossing(uint64_t seed, bool may_be_large) {
    crossing test = {.seed = seed};
    state = seed;
    draw_types(&test);
    test.data = ONE_OF(coded_data, CODED_EXACT, CODED_RANDOM, CODED_RANDOM);
    draw_input_placement(&test.lhs);
    draw_input_placement(&test.rhs);
    test.out = draw_placement(false);
    test.out.pointers = one_in(4);
    test.groups.present = one_in(4);
    test.rhs.data = place_by_group(&test.groups, test.rhs.data);
    draw_shape(&test, may_be_large && one_in(5));
    draw_epilogue(&test);
    test.precision = ONE_OF(cubemm_precision, CUBEMM_PRECISION_FULL, CUBEMM_PRECISION_FULL, CUBEMM_PRECISION_TF32,
                            CUBEMM_PRECISION_FLEX32, CUBEMM_PRECISION_INT8, CUBEMM_PRECISION_INT8);
    test.batch_invariant = one_in(3);
    if (backend.is_host && one_in(3)) test.packed_rows = ONE_OF(int64_t, 1, 9, 1000);
    if (test.packed_rows)
        *(test.groups.present || one_in(4) ? &test.rhs.data.repeated : &test.rhs.data.broadcast) |= BATCHES;
    if (test.packed_rows) test.rhs.scales.repeated |= BATCHES;
    test.forced = !test.packed_rows && one_in(4);
    test.manner.threading = backend.is_host ? (threading)below(THREADINGS) : OWN_THREADS;
    test.manner.threads = 2 + (int)below(MOST_CROSSING_THREADS - 1);
    test.manner.planned = test.manner.threading == WORKERS || !backend.is_host || one_in(2);
    test.manner.has_workspace = test.manner.threading == WORKERS || one_in(2);
    return test;
}

static void print_placement(const char *name, cubemm_type type, placement place) {
    printf("    %s: %s, %s-major, pitch %d, gap %d, shift %d, reversed %#x, repeated %#x, broadcast %#x%s\n", name,
           cubemm_type_name(type), place.column_major ? "column" : "row", (int)place.pitch, place.gap, place.shift,
           place.reversed, place.repeated, place.broadcast, place.pointers ? ", by pointers" : "");
}

static void print_coding(const char *name, const coding *form) {
    char scales[64];
    print_placement(name, form->type, form->data);
    (void)snprintf(scales, sizeof scales, "its scales, by %lldx%lld", (long long)form->block_lines,
                   (long long)form->block_length);
    if (form->scale_type) print_placement(scales, form->scale_type, form->scales);
}

void print_crossing(const crossing *test) {
    static const char *const threadings[] = {"its own threads", "a pool", "a parallel-for", "workers"};
    const epilogue *const form = &test->epilogue;
    const grouping *const groups = &test->groups;
    printf("    seed %llu: %lldx%lldx%lld, batch", (unsigned long long)test->seed, (long long)test->m,
           (long long)test->n, (long long)test->k);
    for (int axis = 0; axis < CUBEMMI_MAX_BATCH_RANK; axis++) printf(" %lld", (long long)test->batch[axis]);
    printf(", %s data, alpha %g, beta %g, activation %d, aux role %d%s%s\n",
           test->data == CODED_EXACT ? "exact" : "random", test->alpha, test->beta, (int)form->activation,
           (int)form->role, test->bias_kind == BIAS_IS_OUT ? ", the bias is out" : "",
           form->aux_is_out ? ", aux is out" : "");
    print_coding("lhs", &test->lhs);
    print_coding("rhs as [n, k]", &test->rhs);
    print_placement("out", test->out_type, test->out);
    if (test->bias_kind == BIAS_OWN) print_placement("bias", test->bias_type, test->bias);
    if (form->role && !form->aux_is_out) print_placement("aux", form->aux_type, form->aux);
    if (groups->present) {
        printf("    groups, gathering from %lld rows%s, of", (long long)groups->gathers_from,
               groups->scatters ? " and scattering" : "");
        for (int i = 0; i < GROUP_CYCLE && i < test->batch[0]; i++) printf(" %lld", (long long)groups->rows[i]);
        printf("\n");
    }
    printf("    precision %d, packed for %lld rows%s%s%s%s; %d of %s\n", (int)test->precision,
           (long long)test->packed_rows, test->batch_invariant ? ", invariant" : "", test->forced ? ", forced" : "",
           test->manner.planned ? ", planned" : "", test->manner.has_workspace ? ", with a workspace" : "",
           test->manner.threads, threadings[test->manner.threading]);
    (void)fflush(stdout);
}
