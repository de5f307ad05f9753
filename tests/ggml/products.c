/* Compares the products of examples/ggml_backend.c with those of ggml's own CPU back end. The argument is the library
 * to load. With none it must be preloaded, and a few products show that it works. */
#include "ggml-alloc.h"
#include "ggml-backend.h"
#include "ggml-cpu.h"
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { K = 512, N = 70, EXPERTS = 5, USED = 3, MOST_NODES = 16, MOST_THREADS = 3 };

static const enum ggml_type types[] = {
    GGML_TYPE_F16,    GGML_TYPE_BF16,   GGML_TYPE_Q8_0,  GGML_TYPE_Q4_0,  GGML_TYPE_Q4_1, GGML_TYPE_Q5_0,
    GGML_TYPE_Q5_1,   GGML_TYPE_Q2_K,   GGML_TYPE_Q3_K,  GGML_TYPE_Q4_K,  GGML_TYPE_Q5_K, GGML_TYPE_Q6_K,
    GGML_TYPE_IQ4_NL, GGML_TYPE_IQ4_XS, GGML_TYPE_MXFP4, GGML_TYPE_NVFP4, GGML_TYPE_TQ2_0};

typedef struct ggml_tensor tensor;

static ggml_backend_t theirs, ours;
static ggml_backend_buffer_type_t packing;
static const char *type_name = "";
static int failures;

static void expect(bool holds, const char *what, const char *name) {
    if (holds) return;
    fprintf(stderr, "%s %s: expected %s\n", type_name, name, what);
    failures++;
}

static struct ggml_context *new_context(bool holds_data) {
    return ggml_init((struct ggml_init_params){.mem_size = 16 << 20, .no_alloc = !holds_data});
}

static tensor *random_tensor(struct ggml_context *context, enum ggml_type type, int64_t rows, int64_t inner,
                             int64_t outer) {
    tensor *const made = ggml_new_tensor_4d(context, type, K, rows, inner, outer);
    float values[K];
    for (int64_t row = 0; row < ggml_nrows(made); row++) {
        for (int i = 0; i < K; i++) values[i] = (float)(rand() % 2001 - 1000) / 1000;
        ggml_quantize_chunk(type, values, (char *)made->data + (size_t)row * made->nb[1], 0, 1, K, NULL);
    }
    return made;
}

static tensor *floats(struct ggml_context *context, int64_t rows, int64_t inner, int64_t outer) {
    return random_tensor(context, GGML_TYPE_F32, rows, inner, outer);
}

/* As llama.cpp's are: a view of the first few of a longer list for each token. The last expert is never chosen. */
static tensor *random_ids(struct ggml_context *context, int64_t tokens) {
    tensor *const all = ggml_new_tensor_2d(context, GGML_TYPE_I32, EXPERTS, tokens);
    for (int64_t token = 0; token < tokens; token++)
        for (int i = 0, first = rand(); i < EXPERTS; i++)
            ((int32_t *)all->data)[token * EXPERTS + i] = (first % EXPERTS + i) % (EXPERTS - 1);
    return ggml_view_2d(context, all, USED, tokens, all->nb[1], 0);
}

static enum ggml_status compute(ggml_backend_t backend, tensor *const *nodes, int count, int threads) {
    struct ggml_context *const context = new_context(false);
    struct ggml_cgraph *const graph = ggml_new_graph(context);
    for (int i = 0; i < count; i++) {
        memset(nodes[i]->data, 0xff, ggml_nbytes(nodes[i])); /* NaN */
        ggml_build_forward_expand(graph, nodes[i]);
    }
    ggml_backend_cpu_set_n_threads(backend, threads);
    const enum ggml_status status = ggml_backend_graph_compute(backend, graph);
    expect(ggml_graph_node(graph, -1) == nodes[count - 1], "the graph to be left as it was", nodes[0]->name);
    ggml_free(context);
    return status;
}

/* The worst row's, as a share of that row's size. */
static double difference(const tensor *found, const tensor *expected) {
    const float *a = found->data, *b = expected->data;
    double worst = 0;
    for (int64_t row = 0; row < ggml_nrows(found); row++) {
        double error = 0, size = 0;
        for (int64_t i = 0; i < found->ne[0]; i++, a++, b++) {
            error += (*a - *b) * (*a - *b);
            size += *b * *b;
        }
        if (isnan(error)) return INFINITY;
        worst = fmax(worst, sqrt(error / size));
    }
    return worst;
}

/* Each library narrows activations in its own way, so the same bits would mean that ggml did the work. */
static void compare(tensor *const *nodes, tensor *const *references, int count) {
    expect(compute(theirs, references, count, 1) == GGML_STATUS_SUCCESS, "ggml to succeed", nodes[0]->name);
    for (int threads = 1; threads <= MOST_THREADS; threads++) {
        expect(compute(ours, nodes, count, threads) == GGML_STATUS_SUCCESS, "success", nodes[0]->name);
        for (int i = 0; i < count; i++) {
            const double found = difference(nodes[i], references[i]);
            expect(found < 0.015, "ggml's result", nodes[i]->name);
            expect(found > 0, "cubemm to do the work", nodes[i]->name);
        }
    }
}

static void check_in_place(enum ggml_type type) {
    struct ggml_context *const c = new_context(true);
    tensor *const w = random_tensor(c, type, N, EXPERTS, 1), *const x = floats(c, 9, 4, 6);
    tensor *const matrix = ggml_view_2d(c, w, K, N, w->nb[1], 0), *const other =
                                                                      ggml_view_2d(c, w, K, N, w->nb[1], w->nb[2]);
    tensor *const heads = ggml_view_4d(c, w, K / 2, 40, 2, 2, 2 * w->nb[1], w->nb[1] / 2, 2 * w->nb[2], w->nb[1]);
    tensor *const queries = ggml_view_4d(c, x, K / 2, 4, 8, 6, x->nb[2], x->nb[1], x->nb[3], sizeof(float));
    tensor *const nodes[] = {
        ggml_set_name(ggml_mul_mat(c, matrix, floats(c, 1, 1, 1)), "one row"),
        ggml_set_name(ggml_mul_mat(c, matrix, floats(c, 33, 1, 1)), "many rows"),
        ggml_set_name(ggml_mul_mat(c, other, floats(c, 33, 1, 1)), "the same plan"),
        ggml_set_name(ggml_mul_mat(c, w, floats(c, 2, 2 * EXPERTS, 2)), "a broadcast batch"),
        ggml_set_name(ggml_mul_mat(c, heads, queries), "permuted views"),
        ggml_set_name(ggml_mul_mat_id(c, w, floats(c, 1, 1, 1), random_ids(c, 1)), "one token's experts"),
        ggml_set_name(ggml_mul_mat_id(c, w, floats(c, 1, 20, 1), random_ids(c, 20)), "experts that share rows"),
        ggml_set_name(ggml_mul_mat_id(c, w, floats(c, USED, 20, 1), random_ids(c, 20)), "experts with their own rows"),
        ggml_set_name(ggml_mul_mat_id(c, w, floats(c, USED, 20, 1), random_ids(c, 20)), "other choices of experts")};
    const int count = sizeof nodes / sizeof *nodes;
    tensor *references[MOST_NODES];
    for (int i = 0; i < count; i++) {
        tensor *const *const from = nodes[i]->src;
        references[i] = from[2] ? ggml_mul_mat_id(c, from[0], from[1], from[2]) : ggml_mul_mat(c, from[0], from[1]);
    }
    compare(nodes, references, count);
    ggml_free(c);
}

static void check_packed(enum ggml_type type) {
    struct ggml_context *const c = new_context(true), *const held = new_context(false);
    tensor *const plain[] = {random_tensor(c, type, N, 1, 1), random_tensor(c, type, N, 1, 1)};
    tensor *const packed[] = {ggml_dup_tensor(held, plain[0]), ggml_dup_tensor(held, plain[1])};
    tensor *const inputs[] = {floats(c, 1, 1, 1), floats(c, 3, 1, 1), floats(c, 33, 1, 1), floats(c, 2, 3, 2)};
    ggml_backend_buffer_t buffer = ggml_backend_alloc_ctx_tensors_from_buft(held, packing);
    tensor *nodes[MOST_NODES], *references[MOST_NODES];
    int count = 0;
    for (; count < 8; count++) {
        nodes[count] = ggml_format_name(ggml_mul_mat(c, packed[count % 2], inputs[count / 2]), "packed %d", count);
        references[count] = ggml_mul_mat(c, plain[count % 2], inputs[count / 2]);
    }
    nodes[count] = ggml_set_name(ggml_mul_mat(c, plain[0], inputs[0]), "in place, after the same shape packed");
    references[count++] = ggml_mul_mat(c, plain[0], inputs[0]);
    expect(ggml_backend_supports_op(ours, nodes[0]) == ggml_is_quantized(type), "only blocks to be packed", "");
    expect(!ggml_backend_supports_op(ours, ggml_get_rows(c, packed[0], ggml_new_tensor_1d(c, GGML_TYPE_I32, 1))),
           "a refusal", "embeddings");
    expect(!ggml_backend_supports_op(ours,
                                     ggml_mul_mat(c, ggml_view_2d(c, packed[0], K, 8, packed[0]->nb[1], 0), inputs[0])),
           "a refusal", "a view of packed weights");
    if (ggml_is_quantized(type)) {
        ggml_backend_tensor_set(packed[1], plain[0]->data, 0, ggml_nbytes(plain[0])); /* to be replaced */
        for (int i = 0; i < 2; i++) ggml_backend_tensor_set(packed[i], plain[i]->data, 0, ggml_nbytes(plain[i]));
        compare(nodes, references, count);
    }
    ggml_backend_buffer_free(buffer);
    ggml_free(held);
    ggml_free(c);
}

/* Packed weights cause no split, and so no copy, in a graph that ggml's scheduler runs. */
static void check_scheduler(void) {
    struct ggml_context *const c = new_context(true), *const held = new_context(false),
                               *const work = new_context(false);
    tensor *const plain = random_tensor(c, GGML_TYPE_Q4_0, K, 1, 1), *const packed = ggml_dup_tensor(held, plain);
    tensor *const x = floats(c, 5, 1, 1), *const input = ggml_dup_tensor(work, x);
    tensor *const reference = ggml_mul_mat(c, plain, ggml_silu(c, ggml_mul_mat(c, plain, x)));
    tensor *const output = ggml_mul_mat(work, packed, ggml_silu(work, ggml_mul_mat(work, packed, input)));
    struct ggml_cgraph *const graph = ggml_new_graph(work);
    ggml_backend_buffer_t buffer = ggml_backend_alloc_ctx_tensors_from_buft(held, packing);
    ggml_backend_sched_t scheduler = ggml_backend_sched_new(&ours, NULL, 1, GGML_DEFAULT_GRAPH_SIZE, false, true);
    ggml_backend_buffer_set_usage(buffer, GGML_BACKEND_BUFFER_USAGE_WEIGHTS);
    ggml_backend_tensor_set(packed, plain->data, 0, ggml_nbytes(plain));
    ggml_set_input(input);
    ggml_build_forward_expand(graph, output);
    expect(ggml_backend_sched_alloc_graph(scheduler, graph), "memory", "the scheduler");
    ggml_backend_tensor_set(input, x->data, 0, ggml_nbytes(x));
    expect(ggml_backend_sched_graph_compute(scheduler, graph) == GGML_STATUS_SUCCESS, "success", "the scheduler");
    expect(ggml_backend_sched_get_n_splits(scheduler) == 1, "one split", "the scheduler");
    compute(theirs, &reference, 1, 1);
    expect(difference(output, reference) < 0.02, "ggml's result", "the scheduler");
    ggml_backend_sched_free(scheduler);
    ggml_backend_buffer_free(buffer);
    ggml_free(work);
    ggml_free(held);
    ggml_free(c);
}

static void check_other_graphs(void) {
    struct ggml_context *const c = new_context(true), *const held = new_context(false);
    tensor *const w = random_tensor(c, GGML_TYPE_TQ1_0, N, 1, 1), *const x = floats(c, 1, 1, 1);
    tensor *const other = ggml_mul_mat(c, w, x), *const reference = ggml_mul_mat(c, w, x),
                  *const ids = random_ids(c, 1);
    compute(theirs, &reference, 1, 1);
    compute(ours, &other, 1, 2);
    expect(difference(other, reference) == 0, "ggml to do the work", "a type that cubemm lacks");

    tensor *const blocks = random_tensor(c, GGML_TYPE_Q8_0, 3, 1, 1);
    tensor *const padded = ggml_view_2d(c, blocks, K, 2, blocks->nb[1] + 2, 0);
    tensor *const twins[] = {ggml_mul_mat(c, padded, x), ggml_mul_mat(c, padded, x)};
    memmove((char *)blocks->data + padded->nb[1], (char *)blocks->data + blocks->nb[1], blocks->nb[1]);
    compute(ours, &twins[0], 1, 1);
    compute(theirs, &twins[1], 1, 1);
    expect(difference(twins[0], twins[1]) == 0, "ggml to do the work", "a stride that splits a block");

    tensor *const stray = ggml_mul_mat_id(c, random_tensor(c, GGML_TYPE_Q8_0, N, EXPERTS, 1), x, ids);
    float expected[USED][N];
    compute(ours, &stray, 1, 2);
    memcpy(expected, stray->data, sizeof expected);
    memset(expected[1], 0, sizeof expected[1]);
    ((int32_t *)ids->data)[1] = -1; /* which only newer versions of ggml allow */
    compute(ours, &stray, 1, 2);
    for (int i = 0; i < USED * N; i++)
        expect(((float *)stray->data)[i] == expected[i / N][i % N], "one row of zeros", "no expert");
    ((int32_t *)ids->data)[1] = EXPERTS;
    expect(compute(ours, &stray, 1, 2) == GGML_STATUS_FAILED, "a failure", "an expert too many");

    tensor *const unset = ggml_mul_mat(c, ggml_new_tensor_2d(held, GGML_TYPE_Q8_0, K, N), x);
    ggml_backend_buffer_t buffer = ggml_backend_alloc_ctx_tensors_from_buft(held, packing);
    expect(compute(ours, &unset, 1, 2) == GGML_STATUS_FAILED, "a failure", "weights that were never set");
    ggml_backend_buffer_free(buffer);
    ggml_free(held);
    ggml_free(c);
}

int main(int argc, char **argv) {
    if (argc > 1 && !ggml_backend_load(argv[1])) return EXIT_FAILURE;
    if (argc > 1) ggml_backend_unload(ggml_backend_load(argv[1])); /* neither may do harm */
    theirs = ggml_backend_cpu_init();                              /* which goes around the device's table */
    ours = ggml_backend_init_by_type(GGML_BACKEND_DEVICE_TYPE_CPU, NULL);
    ggml_backend_dev_t device = ggml_backend_get_device(ours);
    const uintptr_t extras = (uintptr_t)ggml_backend_reg_get_proc_address(ggml_backend_dev_backend_reg(device),
                                                                          "ggml_backend_dev_get_extra_bufts");
    packing = ((ggml_backend_dev_get_extra_bufts_t)extras)(device)[0];
    if (!packing || strcmp(ggml_backend_buft_name(packing), "CUBEMM") != 0) return EXIT_FAILURE;
    check_scheduler();
    check_other_graphs();
    for (size_t i = 0; argc > 1 && i < sizeof types / sizeof *types; i++) {
        type_name = ggml_type_name(types[i]);
        check_in_place(types[i]);
        check_packed(types[i]);
    }
    ggml_backend_free(ours);
    ggml_backend_free(theirs);
    return failures ? EXIT_FAILURE : EXIT_SUCCESS;
}
