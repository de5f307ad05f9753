#include "activation.h"
#include "backend.h"
#include "coded.h"
#include "element.h"
#include "hostile.h"
#include <math.h>

#define COUNT(array) ((int)(sizeof(array) / sizeof *(array)))
#define POWER(bits) ((int64_t)1 << (bits))

static int pick(uint64_t *state, int count) {
    *state = mix(*state, 0);
    return (int)(*state % (uint64_t)count);
}

static int pick_between(uint64_t *state, int first, int last) {
    return first + pick(state, last - first + 1);
}

/* Just off a good value, or near where some integer or limit ends. */
static int64_t spoil_count(int64_t good, uint64_t *state) {
    static const int edges[] = {15, 16, 24, 29, 30, 31, 32, 40, 55, 56, 57, 58, 59, 60, 62};
    switch (pick(state, 8)) {
    case 0: return (int64_t)((uint64_t)good + (pick(state, 2) ? 1 : UINT64_MAX));
    case 1: return (int64_t)(0 - (uint64_t)good);
    case 2: return pick(state, 3);
    case 3: return pick(state, 2) ? INT64_MAX : INT64_MIN;
    case 4: return pick(state, 40) - 8;
    default: break;
    }
    const int64_t edge = POWER(edges[pick(state, COUNT(edges))]), count = edge - 1 + pick(state, 3);
    return pick(state, 5) ? count : -count;
}

/* An int, or an enum that counts from 0. */
static void spoil_number(void *field, int most_valid, uint64_t *state) {
    static const int32_t edges[] = {-1, 255, 1024, 46341, 65536, 1 << 24, 1 << 30, INT32_MAX, INT32_MIN};
    const int32_t number = pick(state, 2) ? pick(state, most_valid + 2) : edges[pick(state, COUNT(edges))];
    memcpy(field, &number, sizeof number);
}

/* An enum whose values are 0 and a run of others. */
static void spoil_constant(void *field, int first, int last, uint64_t *state) {
    const int32_t number = pick_between(state, first - 1, last + 1);
    memcpy(field, &number, sizeof number);
    if (pick(state, 2)) spoil_number(field, 0, state);
}

static double spoil_scalar(uint64_t *state) {
    static const double values[] = {0, -1, 0.5, 1e-60, 1e300, 0x1p31, 0x1p63, -0x1p63, 0x1p64, INFINITY, NAN};
    return values[pick(state, COUNT(values))];
}

static void *spoil_pointer(const void *good, char *arena, uint64_t *state) {
    const int slot = pick(state, ARENA_BYTES / ARENA_SLOT);
    switch (pick(state, 4)) {
    case 0: return NULL;
    case 1: return (void *)((uintptr_t)good + (uintptr_t)(1 + pick(state, 8)));
    case 2: return arena + ARENA_SLOT * slot + ARENA_SLOT / 4;
    default: return arena + ARENA_SLOT * slot + ARENA_SLOT / 4 + 8 * (pick(state, 48) - 24);
    }
}

static void spoil_tensor(cubemm_tensor *tensor, char *arena, uint64_t *state) {
    const int axis = pick(state, 3);
    int64_t *const block = pick(state, 2) ? &tensor->scales.block_rows : &tensor->scales.block_cols;
    switch (pick(state, 13)) {
    case 0: spoil_constant(&tensor->type, CUBEMM_F32, CUBEMM_C64, state); break;
    case 1: spoil_number(&tensor->rank, CUBEMM_MAX_RANK, state); break;
    case 2: spoil_number(&tensor->pointee_alignment, 16, state); break;
    case 3: spoil_constant(&tensor->scales.type, CUBEMM_F32, CUBEMM_C64, state); break;
    case 4: tensor->scales.data = spoil_pointer(tensor->scales.data, arena, state); break;
    case 5: tensor->scales.strides[axis] = spoil_count(tensor->scales.strides[axis], state); break;
    case 6: *block = spoil_count(*block, state); break;
    case 7: tensor->shape[axis] = spoil_count(tensor->shape[axis], state); break;
    case 8:
    case 9: tensor->data = spoil_pointer(tensor->data, arena, state); break;
    default: tensor->strides[axis] = spoil_count(tensor->strides[axis], state); break;
    }
}

static void spoil_schedule(hostile_call *self, uint64_t *state) {
    cubemm_schedule *const s = &self->schedule;
    cubemm_mapping *const m = &s->mapping;
    void *const fields[] = {&s->cluster_m,  &s->cluster_n,   &s->cluster_splits, &s->workspace_splits,
                            &s->band,       &m->partition.m, &m->partition.n,    &m->partition.batch,
                            &m->cubes.m,    &m->cubes.n,     &m->cubes.batch,    &m->span_order,
                            &m->count_plan, &m->dispatch,    &m->global_order,   &m->width,
                            &m->slack};
    for (int left = 1 + pick(state, 3); left; left--) spoil_number(fields[pick(state, COUNT(fields))], 4, state);
    s->repack_lhs = pick(state, 4) == 0;
    s->repack_rhs = pick(state, 4) == 0;
    self->call.options.schedule = s;
}

static void spoil_blueprint(hostile_call *self, uint64_t *state) {
    cubemm_blueprint *const b = &self->blueprint;
    cubemm_tiling *const t = &b->tiling;
    cubemm_staging *const s = pick(state, 2) ? &b->lhs_staging : &b->rhs_staging;
    void *const fields[] = {&b->lhs,          &b->rhs,         &b->precision,       &b->flavor,      &b->algorithm,
                            &t->tile.m,       &t->tile.n,      &t->tile.k,          &t->partition.m, &t->partition.n,
                            &t->partition.k,  &t->stage.m,     &t->stage.n,         &t->stage.k,     &b->plane_size,
                            &b->stages,       &b->teams,       &b->instruction_set, &b->sums_flavor, &b->bounds,
                            &s->loader,       &s->orientation, &s->tile_order,      &s->swizzle,     &s->global_vector,
                            &s->stage_vector, &s->flavor};
    *b = backend.kernel(pick(state, backend.kernel_count()))->blueprint;
    for (int left = 1 + pick(state, 3); left; left--) spoil_number(fields[pick(state, COUNT(fields))], 16, state);
    if (pick(state, 8) == 0) spoil_constant(pick(state, 2) ? &b->lhs : &b->rhs, CUBEMM_F32, CUBEMM_C64, state);
    self->call.options.blueprint = b;
}

/* One that takes the call's types, if a few tries find it. */
static const cubemm_kernel *pick_kernel(const call *c, uint64_t *state) {
    const cubemm_kernel *kernel = NULL;
    for (int tries = 0; tries < 20 && (!kernel || kernel->blueprint.lhs != c->lhs.type); tries++)
        kernel = backend.kernel(pick(state, backend.kernel_count()));
    return kernel;
}

static void spoil_options(hostile_call *self, char *arena, uint64_t *state) {
    static const char *const strategies[] = {"", "auto", "Auto", "simple_unit", "%s%n"};
    cubemm_options *const options = &self->call.options;
    const int32_t **const lists[] = {&options->groups.counts, &options->groups.gather, &options->groups.scatter};
    const int32_t **const list = lists[pick(state, COUNT(lists))];
    switch (pick(state, 12)) {
    case 0: self->call.alpha = spoil_scalar(state); break;
    case 1: self->call.beta = spoil_scalar(state); break;
    case 2: spoil_number(&options->threads, 4, state); break;
    case 3: spoil_number(&options->workers, 4, state); break;
    case 4: spoil_constant(&options->precision, CUBEMM_PRECISION_TF32, CUBEMM_PRECISION_INT8, state); break;
    case 5: spoil_constant(&options->activation, CUBEMM_ACTIVATION_RELU, CUBEMM_ACTIVATION_CUSTOM, state); break;
    case 6: spoil_constant(&options->aux_role, CUBEMM_AUX_SAVE, CUBEMM_AUX_ARGUMENT, state); break;
    case 7: options->workspace_size = (size_t)spoil_count(0, state); break;
    case 8: options->strategy = strategies[pick(state, COUNT(strategies))]; break;
    case 9: *list = spoil_pointer(*list, arena, state); break;
    case 10: spoil_blueprint(self, state); break;
    default: options->kernel = pick_kernel(&self->call, state); spoil_schedule(self, state);
    }
}

/* Dense, in a slot of its own, and perhaps column-major or without the batch. */
static cubemm_tensor draw_tensor(char *slot, cubemm_type type, const int64_t *shape, bool needs_batch,
                                 uint64_t *state) {
    const bool column_major = values_in_block(type) == 1 && pick(state, 2);
    const int64_t swapped[] = {shape[0], shape[2], shape[1]}, *const extents = column_major ? swapped : shape;
    const int rank = shape[0] == 1 || (!needs_batch && pick(state, 3) == 0) ? 2 : 3;
    const cubemm_tensor tensor = cubemm_strided(slot + ARENA_SLOT / 4, type, rank, extents + 3 - rank, NULL);
    return column_major ? cubemm_transposed(tensor) : tensor;
}

static void draw_good_call(call *c, char *arena, uint64_t *state) {
    static const cubemm_type types[][3] = {
        {CUBEMM_F32, CUBEMM_F32, CUBEMM_F32},  {CUBEMM_F64, CUBEMM_F64, CUBEMM_F64},
        {CUBEMM_F16, CUBEMM_F16, CUBEMM_F32},  {CUBEMM_BF16, CUBEMM_BF16, CUBEMM_BF16},
        {CUBEMM_I8, CUBEMM_U8, CUBEMM_I32},    {CUBEMM_I64, CUBEMM_I64, CUBEMM_I64},
        {CUBEMM_F32, CUBEMM_Q4_0, CUBEMM_F32}, {CUBEMM_F16, CUBEMM_I4, CUBEMM_F16},
        {CUBEMM_E4M3, CUBEMM_E4M3, CUBEMM_F32}};
    const cubemm_type *const type = types[pick(state, COUNT(types))];
    int64_t size[4] = {1 + pick(state, 2)}; /* batches, m, n, k */
    for (int axis = 1; axis < 4; axis++) size[axis] = pick(state, 2) ? 8 : 1 + pick(state, 5);
    if (values_in_block(type[1]) > 1) size[3] = 32, size[1] = 1 + size[1] / 2;
    if (pick(state, 2)) {
        /* The same spoilt size everywhere, which only a limit can refuse. */
        for (int axis = 0; axis < 4; axis++)
            if (pick(state, 3) == 0) size[axis] = spoil_count(size[axis], state);
    }
    const bool grouped = pick(state, 8) == 0;
    const int64_t batches = grouped ? 1 : size[0], lhs[] = {batches, size[1], size[3]},
                  rhs[] = {size[0], size[2], size[3]};
    const int64_t out[] = {batches, size[1], size[2]}, bias[] = {size[0], 1, size[2]};
    cubemm_options *const options = &c->options;
    c->lhs = draw_tensor(arena, type[0], lhs, false, state);
    c->rhs = draw_tensor(arena + ARENA_SLOT, type[1], rhs, grouped, state);
    if (type[1] == CUBEMM_I4 || type[1] == CUBEMM_E4M3)
        c->rhs = cubemm_scaled(c->rhs, arena + 2 * ARENA_SLOT + ARENA_SLOT / 4, CUBEMM_F32, 1, 16 * pick(state, 2));
    c->rhs = cubemm_transposed(c->rhs);
    c->out = draw_tensor(arena + 3 * ARENA_SLOT, type[2], out, true, state);
    if (pick(state, 2)) options->bias = draw_tensor(arena + 4 * ARENA_SLOT, type[2], bias, false, state);
    options->activation_parameter = ACTIVATION_PARAMETER;
    if (!is_integer_type(type[2]) && pick(state, 3) == 0) {
        options->activation = (cubemm_activation)pick_between(state, CUBEMM_ACTIVATION_RELU, CUBEMM_ACTIVATION_SILU);
        options->aux_role = (cubemm_aux_role)pick_between(state, CUBEMM_AUX_SAVE, CUBEMM_AUX_DERIVATIVE);
        options->aux = draw_tensor(arena + 5 * ARENA_SLOT, type[2], out, true, state);
    }
    if (grouped) options->groups.counts = (const int32_t *)(void *)(arena + 6 * ARENA_SLOT);
    c->alpha = 1 + pick(state, 2);
    c->beta = pick(state, 2);
    options->batch_invariant = pick(state, 8) == 0;
    options->workspace_size = pick(state, 4) ? 0 : SIZE_MAX;
    if (pick(state, 4) == 0) options->kernel = pick_kernel(c, state);
}

void draw_hostile_call(hostile_call *self, uint64_t seed, char *arena) {
    call *const c = &self->call;
    cubemm_tensor *const tensors[] = {&c->lhs, &c->rhs, &c->out, &c->options.bias, &c->options.aux};
    uint64_t state = seed;
    memset(self, 0, sizeof *self);
    draw_good_call(c, arena, &state);
    for (int left = pick(&state, 4); left; left--) {
        const int which = pick(&state, COUNT(tensors) + 2);
        if (which < COUNT(tensors))
            spoil_tensor(tensors[which], arena, &state);
        else
            spoil_options(self, arena, &state);
    }
}
