/* One MUL_MAT or MUL_MAT_ID, which all of ggml's threads enter together. */
#ifndef GGML_BACKEND_PRODUCT_H
#define GGML_BACKEND_PRODUCT_H
#include "packing.h"
#include <sched.h>

enum { SPINS_BEFORE_YIELDING = 1 << 14, NO_EXPERT = -1 /* gives a row of zeros */ };

/* What a graph's products use in turn. */
typedef struct shared_state {
    void *workspace, *lists;
    size_t workspace_size, lists_size;
    cubemm_groups groups;
    enum ggml_status status;
} shared_state;

typedef struct product {
    struct ggml_tensor *node;
    const cubemm_packed *packed;
    shared_state *shared;
    cubemm_plan *plan;
    bool makes_plan; /* or else an earlier product of the same shape has */
    int64_t arrivals;
} product;

static bool is_readable(const struct ggml_tensor *w) {
    return has_whole_steps(w) && (!buffer_of(w) || ggml_backend_buffer_is_host(buffer_of(w)));
}

static bool is_product(const struct ggml_tensor *node) {
    return node->op == GGML_OP_MUL_MAT || node->op == GGML_OP_MUL_MAT_ID;
}

static bool is_our_product(const struct ggml_tensor *node) {
    if (!is_product(node)) return false;
    const struct ggml_tensor *const w = node->src[0], *const x = node->src[1];
    if (!weight_type(w) || x->type != GGML_TYPE_F32 || node->type != GGML_TYPE_F32 || is_packed(x)) return false;
    if (node->op == GGML_OP_MUL_MAT) return is_packed(w) ? can_pack(w) : is_readable(w);
    return is_readable(w) && ggml_is_contiguous(x) && ggml_is_contiguous(node);
}

static void fail(shared_state *shared, enum ggml_status status, const char *message) {
    if (__atomic_exchange_n(&shared->status, status, __ATOMIC_RELAXED) == GGML_STATUS_SUCCESS) complain(message);
}

static bool has_failed(const shared_state *shared) {
    return __atomic_load_n(&shared->status, __ATOMIC_RELAXED) != GGML_STATUS_SUCCESS;
}

static bool reserve(shared_state *shared, void **memory, size_t *size, size_t needed) {
    if (needed <= *size) return true;
    free(*memory);
    *memory = malloc(needed);
    *size = *memory ? needed : 0;
    if (!*memory) fail(shared, GGML_STATUS_ALLOC_FAILED, "out of memory");
    return *memory != NULL;
}

static int32_t expert_of(const struct ggml_tensor *ids, int64_t row) {
    return ((const int32_t *)ids->data)[row / ids->ne[0] * step(ids, 1) + row % ids->ne[0] * step(ids, 0)];
}

/* Sorts the output's rows by their experts. A token's experts may share rows of its input. */
static void list_rows_by_expert(shared_state *shared, const struct ggml_tensor *node) {
    const struct ggml_tensor *const x = node->src[1], *const ids = node->src[2];
    const int64_t count = node->src[0]->ne[2], used = ids->ne[0], rows = ggml_nrows(node);
    if (!reserve(shared, &shared->lists, &shared->lists_size, 2 * (size_t)(count + rows) * sizeof(int32_t))) return;
    int32_t *const counts = shared->lists, *const places = counts + count;
    int32_t *const gather = places + count, *const scatter = gather + rows;
    memset(counts, 0, (size_t)count * sizeof *counts);
    for (int64_t row = 0; row < rows; row++) {
        const int32_t expert = expert_of(ids, row);
        if (expert < NO_EXPERT || expert >= count) {
            fail(shared, GGML_STATUS_FAILED, "MUL_MAT_ID names an expert that the weights lack");
            return;
        }
        if (expert == NO_EXPERT)
            memset((float *)node->data + row * node->ne[0], 0, (size_t)node->ne[0] * sizeof(float));
        else
            counts[expert]++;
    }
    for (int32_t expert = 0, place = 0; expert < count; place += counts[expert++]) places[expert] = place;
    for (int64_t row = 0; row < rows; row++) {
        const int32_t expert = expert_of(ids, row);
        if (expert == NO_EXPERT) continue;
        const int32_t place = places[expert]++;
        gather[place] = (int32_t)(row / used * x->ne[1] + row % used % x->ne[1]);
        scatter[place] = (int32_t)row;
    }
    shared->groups = (cubemm_groups){counts, gather, scatter};
}

static cubemm_options options_for(const product *self, int threads, cubemm_error *error) {
    cubemm_options options = {.error = error, .precision = CUBEMM_PRECISION_INT8, .workers = threads};
    options.workspace = self->shared->workspace;
    options.workspace_size = self->shared->workspace_size;
    options.packed_rhs = self->packed;
    if (self->node->op == GGML_OP_MUL_MAT_ID) options.groups = self->shared->groups;
    return options;
}

static void make_plan(const product *self, int threads) {
    const struct ggml_tensor *const y = self->node, *const w = y->src[0], *const x = y->src[1];
    shared_state *const shared = self->shared;
    cubemm_error error;
    cubemm_options options = options_for(self, threads, &error);
    options.workspace = NULL;
    options.workspace_size = SIZE_MAX;
    const cubemm_status status =
        y->op == GGML_OP_MUL_MAT_ID
            ? cubemm_plan_gemm(self->plan, 1, all_rows(x), cubemm_transposed(experts(w)), 0, all_rows(y), &options)
            : cubemm_plan_gemm(self->plan, 1, batched(x, CUBEMM_F32, w),
                               cubemm_transposed(batched(w, weight_type(w), w)), 0, batched(y, CUBEMM_F32, w),
                               &options);
    if (status == CUBEMM_OK)
        reserve(shared, &shared->workspace, &shared->workspace_size, self->plan->workspace_size);
    else
        fail(shared, GGML_STATUS_FAILED, error.message);
}

/* A barrier: `arrivals` counts the threads that come to this one and to the product's earlier ones. */
static void wait_for(product *self, int64_t arrivals) {
    __atomic_add_fetch(&self->arrivals, 1, __ATOMIC_RELEASE);
    for (int64_t spins = 0; __atomic_load_n(&self->arrivals, __ATOMIC_ACQUIRE) < arrivals; spins++)
        if (spins > SPINS_BEFORE_YIELDING) sched_yield();
}

/* After a failure, threads still keep their appointments at the barriers. A plan that was not made has no threads. */
static void run_product(struct ggml_tensor *stand_in, int thread, int threads, void *context) {
    product *const self = context;
    const struct ggml_tensor *const y = self->node;
    const bool has_experts = y->op == GGML_OP_MUL_MAT_ID;
    int64_t arrivals = 0;
    (void)stand_in;
    if (has_experts || self->makes_plan) {
        if (thread == 0 && has_experts) list_rows_by_expert(self->shared, y);
        if (thread == 0 && self->makes_plan && !has_failed(self->shared)) make_plan(self, threads);
        wait_for(self, arrivals += threads);
    }
    const cubemm_plan *const plan = self->plan;
    cubemm_error error;
    const cubemm_options options = options_for(self, threads, &error);
    for (int64_t phase = 0; thread < plan->threads && phase < plan->phases; phase++) {
        if (phase > 0 && plan->threads > 1) wait_for(self, arrivals += plan->threads);
        if (!has_failed(self->shared) && cubemm_run_worker(plan, phase, thread, threads, y->src[1]->data,
                                                           y->src[0]->data, y->data, &options) != CUBEMM_OK)
            fail(self->shared, GGML_STATUS_FAILED, error.message);
    }
}
#endif
