/* Runs a graph on ggml's CPU back end, with a custom operation standing in for each product that cubemm can do. */
#ifndef GGML_BACKEND_GRAPH_H
#define GGML_BACKEND_GRAPH_H
#include "product.h"

typedef enum ggml_status graph_function(ggml_backend_t backend, struct ggml_cgraph *graph);

/* A model's layers repeat a few shapes, so a graph needs few plans. */
typedef struct shape {
    const struct ggml_tensor *first;
    cubemm_plan plan;
    struct shape *next;
} shape;

typedef struct substitution {
    struct ggml_tensor **place; /* in the graph's list of nodes */
    product product;
} substitution;

typedef struct graph_run {
    shared_state shared;
    shape *shapes;
    struct ggml_context *stand_ins;
    substitution *substitutions;
    int count;
} graph_run;

/* A plan also depends on alignment, up to 16 bytes. */
static bool lie_alike(const struct ggml_tensor *a, const struct ggml_tensor *b) {
    return a->type == b->type && memcmp(a->ne, b->ne, sizeof a->ne) == 0 && memcmp(a->nb, b->nb, sizeof a->nb) == 0 &&
           (uintptr_t)a->data % 16 == (uintptr_t)b->data % 16 && is_packed(a) == is_packed(b);
}

/* Returns NULL if memory runs out. */
static shape *find_or_add_shape(shape **shapes, const struct ggml_tensor *node) {
    for (; *shapes; shapes = &(*shapes)->next) {
        const struct ggml_tensor *const first = (*shapes)->first;
        if (first->op == node->op && lie_alike(first, node) && lie_alike(first->src[0], node->src[0]) &&
            lie_alike(first->src[1], node->src[1]))
            return *shapes;
    }
    *shapes = calloc(1, sizeof **shapes);
    if (*shapes) (*shapes)->first = node;
    return *shapes;
}

static bool should_replace(const struct ggml_tensor *node) {
    return is_our_product(node) && (node->flags & GGML_TENSOR_FLAG_COMPUTE) && !ggml_is_empty(node);
}

static void substitute(graph_run *self, struct ggml_tensor **place) {
    struct ggml_tensor *const node = *place;
    shape *const its = find_or_add_shape(&self->shapes, node);
    if (!its) {
        fail(&self->shared, GGML_STATUS_ALLOC_FAILED, "out of memory");
        return;
    }
    substitution *const made = &self->substitutions[self->count++];
    made->place = place;
    made->product = (product){.node = node,
                              .packed = packed_form(node->src[0]),
                              .shared = &self->shared,
                              .plan = &its->plan,
                              .makes_plan = its->first == node};
    if (is_packed(node->src[0]) && !made->product.packed)
        fail(&self->shared, GGML_STATUS_FAILED, "a product's weights were never set");
    *place = ggml_custom_4d(self->stand_ins, GGML_TYPE_F32, 1, 1, 1, 1, NULL, 0, run_product, GGML_N_TASKS_MAX,
                            &made->product);
    (*place)->flags = node->flags;
}

/* Leaves the graph as it was. */
static void finish(graph_run *self) {
    for (int i = 0; i < self->count; i++) *self->substitutions[i].place = self->substitutions[i].product.node;
    for (shape *next; self->shapes; self->shapes = next) {
        next = self->shapes->next;
        free(self->shapes);
    }
    free(self->shared.workspace);
    free(self->shared.lists);
    free(self->substitutions);
    ggml_free(self->stand_ins);
}

static enum ggml_status compute_with_cubemm(graph_function *compute, ggml_backend_t backend,
                                            struct ggml_cgraph *graph) {
    struct ggml_tensor **const nodes = ggml_graph_nodes(graph);
    const int node_count = ggml_graph_n_nodes(graph);
    size_t products = 0;
    for (int i = 0; i < node_count; i++) products += is_product(nodes[i]);
    if (products == 0) return compute(backend, graph);

    graph_run run = {.shared = {.status = GGML_STATUS_SUCCESS},
                     .substitutions = malloc(products * sizeof(substitution))};
    if (!run.substitutions) return GGML_STATUS_ALLOC_FAILED;
    run.stand_ins =
        ggml_init((struct ggml_init_params){.mem_size = products * ggml_tensor_overhead(), .no_alloc = true});
    for (int i = 0; i < node_count; i++)
        if (should_replace(nodes[i])) substitute(&run, &nodes[i]);
    const enum ggml_status status = has_failed(&run.shared) ? run.shared.status : compute(backend, graph);
    finish(&run);
    return has_failed(&run.shared) ? run.shared.status : status;
}
#endif
