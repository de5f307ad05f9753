#include "decoding.h"
#include "activation.h"
#include "routes.h"

int pick(uint64_t *state, int count) {
    *state = mix(*state, 0);
    return (int)(*state % (uint64_t)count);
}

bool takes_scales(cubemm_type type) {
    return is_quantized_type(type) && values_in_block(type) < 32;
}

int count_scaled_formats(void) {
    int count = 1;
    while (takes_scales(formats[count])) count++;
    return count;
}

coding coding_of(cubemm_type type, cubemm_type scale_type, int64_t block_lines, int64_t block_length) {
    const coding form = {.type = type,
                         .scale_type = takes_scales(type) ? scale_type : CUBEMM_NO_TYPE,
                         .block_lines = block_lines,
                         .block_length = block_length,
                         .data = {.pitch = PITCH_DENSE},
                         .scales = {.pitch = PITCH_DENSE}};
    return form;
}

/* The extent, or the next that fills ggml's blocks. */
static int64_t fitting(int64_t extent, cubemm_type type) {
    const int values = values_in_block(type) < 32 ? 1 : values_in_block(type);
    return (extent + values - 1) / values * values;
}

/* For unsigned codes that have none yet: none still, or some of any type. */
static void pick_zero_points(coding *form, uint64_t *state) {
    const cubemm_type types[] = {CUBEMM_NO_TYPE, form->type, form->type, CUBEMM_U8,
                                 CUBEMM_U2,      CUBEMM_F32, CUBEMM_F16, CUBEMM_BF16};
    if (!middle_code(form->type) || form->zero_point_type) return;
    form->zero_point_type = types[pick(state, COUNT(types))];
    form->padded = form->zero_point_type && pick(state, 2);
}

/* A slow device runs one in so many of a case's kind. ggml's later formats differ from its first five in nothing but
 * their decoders, and the unsigned types likewise from each other. The cases that are meant for them all run. */
static int rarity_of(const visitor *to, const test_case *test) {
    if (to->level == LEVEL_FULL || !strcmp(test->name, "formats") || !strcmp(test->name, "zero-points") || test->kernel)
        return 1;
    return middle_code(test->rhs_type) ? 4 : test->rhs_type >= CUBEMM_Q4_1 ? 16 : 1;
}

void emit(const visitor *to, test_case test) {
    if (pick(to->state, rarity_of(to, &test))) return;
    pick_zero_points(&test.lhs_coding, to->state);
    pick_zero_points(&test.rhs_coding, to->state);
    int64_t *const along_lhs = test.lhs.column_major ? &test.m : &test.k;
    int64_t *const along_rhs = test.rhs.column_major ? &test.k : &test.n;
    *along_lhs = fitting(*along_lhs, test.lhs_type);
    *along_rhs = fitting(*along_rhs, test.rhs_type);
    if (!test.out_type) test.out_type = CUBEMM_F32;
    if (test.bias_type) test.bias_kind = BIAS_OWN;
    test.costly = test.m * test.n * test.k >= 1 << 16;
    test.seed = 1;
    if (decodes(&test)) to->visit(&test, to->context);
}

void emit_pair(const visitor *to, coding lhs, coding rhs, test_case test) {
    set_lhs(&test, lhs);
    set_rhs(&test, rhs);
    emit(to, test);
}

void pick_epilogue(test_case *test, uint64_t *state) {
    test->out_type = floats[pick(state, 3)];
    test->scaled = pick(state, 2);
    test->alpha = -0.5;
    test->beta = pick(state, 2) ? 2 : 0;
    test->bias_type = pick(state, 2) ? floats[pick(state, 3)] : CUBEMM_NO_TYPE;
    test->bias.broadcast = (uint32_t)pick(state, 3) | (pick(state, 2) ? BATCHES : 0);
    test->planned = pick(state, 2);
    test->no_workspace = pick(state, 3) == 0;
}

void pick_activation(test_case *test, uint64_t *state) {
    epilogue *const form = &test->epilogue;
    form->activation = nth_activation(1 + pick(state, ACTIVATIONS - 1));
    form->role = nth_aux_role(pick(state, AUX_ROLES - 1));
    if (form->activation == CUBEMM_ACTIVATION_CUSTOM && form->role == CUBEMM_AUX_DERIVATIVE)
        form->role = CUBEMM_AUX_ARGUMENT;
    form->aux_type = pick(state, 2) ? test->out_type : floats[pick(state, 3)];
    form->aux.pitch = pick(state, 4) ? PITCH_ALIGNED : PITCH_ODD;
    if (reads_aux(form) && pick(state, 4) == 0) form->aux.broadcast = pick(state, 2) ? ROWS : COLS;
    test->scaled |= is_curved(form) && test->data == DATA_INTEGERS;
    if (is_curved(form)) test->alpha = 0x1p-7;
}

void pick_groups(test_case *test, int64_t rows, uint64_t *state) {
    grouping *const form = &test->groups;
    *form = (grouping){true, {1, rows, rows < 3 ? 1 : 3, 1}, 0, false};
    form->rows[(2 + pick(state, 3)) % 4] = 0;
    form->gathers_from = pick(state, 2) ? 4 : 0;
    form->scatters = pick(state, 2);
    test->batch[0] = 4;
    test->m = count_places(form, 4) + 2;
    test->rhs.pointers = pick(state, 3) == 0;
}

void pick_pointers(test_case *test, uint64_t *state) {
    const int which = 1 + pick(state, 7);
    test->batch[0] = 3;
    test->lhs.pointers = which & 1;
    test->rhs.pointers = which & 2;
    test->out.pointers = which & 4;
    test->transposed = pick(state, 4) == 0;
}
