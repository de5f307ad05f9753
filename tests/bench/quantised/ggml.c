#define _POSIX_C_SOURCE 200809L
#include "ggml.h"
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

enum { FEWEST_TYPES = 41 }; /* that a ggml with NVFP4 has */

typedef struct context_settings {
    size_t bytes;
    void *memory;
    bool no_data;
} context_settings;

/* X(result, name after ggml_, parameters). Every object is opaque. */
/* clang-format off */
#define FUNCTIONS(X) \
    X(void *, init, (context_settings)) \
    X(void,   free, (void *)) \
    X(void *, new_tensor_2d, (void *, int, int64_t, int64_t)) \
    X(void *, mul_mat, (void *, void *, void *)) \
    X(void *, new_graph, (void *)) \
    X(void,   graph_clear, (void *)) \
    X(const char *, type_name, (int)) \
    X(void,   build_forward_expand, (void *, void *)) \
    X(void,   log_set, (void (*)(int, const char *, void *), void *)) \
    X(int,    cpu_has_avx2, (void)) \
    X(void *, backend_cpu_init, (void)) \
    X(void *, backend_cpu_reg, (void)) \
    X(void *, backend_cpu_buffer_type, (void)) \
    X(void,   backend_cpu_set_n_threads, (void *, int)) \
    X(void *, backend_get_device, (void *)) \
    X(void *, backend_reg_get_proc_address, (void *, const char *)) \
    X(bool,   backend_supports_op, (void *, const void *)) \
    X(void *, backend_alloc_ctx_tensors_from_buft, (void *, void *)) \
    X(void,   backend_buffer_free, (void *)) \
    X(void,   backend_tensor_set, (void *, const void *, size_t, size_t)) \
    X(void *, backend_cpu_buffer_from_ptr, (void *, size_t)) \
    X(int,    backend_tensor_alloc, (void *, void *, void *)) \
    X(int,    backend_graph_compute, (void *, void *))
/* clang-format on */

#define DECLARE(result, name, parameters) result(*name) parameters;
static struct { FUNCTIONS(DECLARE) } ggml;
static void *cpu;

/* ISO C has no cast from an object pointer to a function pointer. */
static void set_function(void *function, void *address, const char *name) {
    if (!address) die("ggml has no %s", name);
    memcpy(function, &address, sizeof address);
}

/* Below its warnings, ggml logs every tensor that it repacks. */
static void log_warnings(int level, const char *text, void *context) {
    (void)context;
    if (level >= 3) fputs(text, stderr);
}

bool ggml_open(int threads) {
    const char *const path = getenv("BENCH_GGML");
    setenv("GOMP_SPINCOUNT", "30000", true); /* its workers stay for a graph, and sleep during another's turn */
    setenv("KMP_BLOCKTIME", "1", true);
    void *const library = dlopen(path ? path : "libggml-cpu.so", RTLD_NOW);
    if (!library && path) die("%s", dlerror());
    if (!library) return false;
#define FIND(result, name, parameters) set_function(&ggml.name, dlsym(library, "ggml_" #name), #name);
    FUNCTIONS(FIND)
    ggml.log_set(log_warnings, NULL);
    cpu = ggml.backend_cpu_init();
    ggml.backend_cpu_set_n_threads(cpu, threads);
    return true;
}

bool ggml_has_avx2(void) {
    return ggml.cpu_has_avx2();
}

/* The two libraries' names differ only in case. */
static int number_of(cubemm_type type) {
    for (int number = 0; number < FEWEST_TYPES; number++) {
        const char *const name = ggml.type_name(number);
        if (name && strcasecmp(name, cubemm_type_name(type)) == 0) return number;
    }
    die("ggml has no type %s", cubemm_type_name(type));
}

static void *new_context(void) {
    return ggml.init((context_settings){1 << 20, NULL, true});
}

/* The first of the extra kinds of buffer, if there are any. */
static void *repacking_buffer_type(void) {
    static const char name[] = "ggml_backend_dev_get_extra_bufts";
    void **(*extras)(void *) = NULL;
    set_function(&extras, ggml.backend_reg_get_proc_address(ggml.backend_cpu_reg(), name), name);
    return extras(ggml.backend_get_device(cpu))[0];
}

bool ggml_weights_open(ggml_weights *self, const bench_weights *weights, bool repacked) {
    void *const kind = repacked ? repacking_buffer_type() : ggml.backend_cpu_buffer_type();
    if (!kind) return false;
    self->context = new_context();
    for (int i = 0; i < weights->copies; i++)
        self->copies[i] = ggml.new_tensor_2d(self->context, number_of(weights->type), weights->k, weights->n);
    self->buffer = ggml.backend_alloc_ctx_tensors_from_buft(self->context, kind);
    if (!self->buffer) die("out of memory");
    void *const row = ggml.new_tensor_2d(self->context, number_of(CUBEMM_F32), weights->k, 1);
    if (!ggml.backend_supports_op(cpu, ggml.mul_mat(self->context, self->copies[0], row))) {
        ggml_weights_close(self);
        return false;
    }
    for (int i = 0; i < weights->copies; i++)
        ggml.backend_tensor_set(self->copies[i], weights->data, 0, weights->bytes);
    return true;
}

void ggml_weights_close(const ggml_weights *self) {
    ggml.backend_buffer_free(self->buffer);
    ggml.free(self->context);
}

/* Every node reads and writes the product's own arrays, as cubemm does. */
void ggml_products_open(ggml_products *self, const ggml_weights *weights, const bench_product *product) {
    const int64_t m = product->m, n = product->weights->n, k = product->weights->k;
    self->context = new_context();
    self->graph = ggml.new_graph(self->context);
    self->copies = product->weights->copies;
    self->buffers[0] = ggml.backend_cpu_buffer_from_ptr(product->activations, (size_t)(m * k) * sizeof(float));
    self->buffers[1] = ggml.backend_cpu_buffer_from_ptr(product->output, (size_t)(m * n) * sizeof(float));
    void *const activations = ggml.new_tensor_2d(self->context, number_of(CUBEMM_F32), k, m);
    ggml.backend_tensor_alloc(self->buffers[0], activations, product->activations);
    for (int i = 0; i < self->copies; i++) {
        self->nodes[i] = ggml.mul_mat(self->context, weights->copies[i], activations);
        ggml.backend_tensor_alloc(self->buffers[1], self->nodes[i], product->output);
    }
}

double ggml_products_run(const ggml_products *self, int first, int count) {
    ggml.graph_clear(self->graph);
    for (int i = 0; i < count; i++) ggml.build_forward_expand(self->graph, self->nodes[(first + i) % self->copies]);
    const double start = clock_seconds();
    if (ggml.backend_graph_compute(cpu, self->graph) != 0) die("ggml failed");
    return clock_seconds() - start;
}

void ggml_products_close(const ggml_products *self) {
    for (int i = 0; i < 2; i++) ggml.backend_buffer_free(self->buffers[i]);
    ggml.free(self->context);
}
