#define _POSIX_C_SOURCE 200809L
#include "ggml.h"
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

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
    X(void,   backend_tensor_get, (const void *, void *, size_t, size_t)) \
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

static int number_of(cubemm_type type) {
    switch (type) {
    case CUBEMM_Q4_0: return 2;
    case CUBEMM_Q8_0: return 8;
    case CUBEMM_Q4_K: return 12;
    case CUBEMM_Q6_K: return 14;
    case CUBEMM_MXFP4: return 39;
    default: return 0; /* f32 */
    }
}

/* The first of the extra kinds of buffer, if there are any. */
static void *repacking_buffer_type(void) {
    static const char name[] = "ggml_backend_dev_get_extra_bufts";
    void **(*extras)(void *) = NULL;
    set_function(&extras, ggml.backend_reg_get_proc_address(ggml.backend_cpu_reg(), name), name);
    return extras(ggml.backend_get_device(cpu))[0];
}

bool ggml_layer_open(ggml_layer *self, const bench_layer *layer, bool repacked) {
    const context_settings settings = {1 << 20, NULL, true};
    void *const kind = repacked ? repacking_buffer_type() : ggml.backend_cpu_buffer_type();
    void *weights[MAX_COPIES];
    if (!kind) return false;
    for (int i = 0; i < 2; i++) self->contexts[i] = ggml.init(settings);
    void *const activations = ggml.new_tensor_2d(self->contexts[1], number_of(CUBEMM_F32), layer->k, layer->m);
    self->graph = ggml.new_graph(self->contexts[1]);
    for (int i = 0; i < layer->copies; i++) {
        weights[i] = ggml.new_tensor_2d(self->contexts[0], number_of(layer->type), layer->k, layer->n);
        self->output = ggml.mul_mat(self->contexts[1], weights[i], activations);
        ggml.build_forward_expand(self->graph, self->output);
    }
    self->buffers[0] = ggml.backend_alloc_ctx_tensors_from_buft(self->contexts[0], kind);
    self->buffers[1] = ggml.backend_alloc_ctx_tensors_from_buft(self->contexts[1], ggml.backend_cpu_buffer_type());
    if (!ggml.backend_supports_op(cpu, self->output)) {
        ggml_layer_close(self);
        return false;
    }
    for (int i = 0; i < layer->copies; i++) ggml.backend_tensor_set(weights[i], layer->weights, 0, layer->weight_bytes);
    ggml.backend_tensor_set(activations, layer->activations, 0, (size_t)(layer->m * layer->k) * sizeof(float));
    return true;
}

void ggml_layer_run(const ggml_layer *self) {
    if (ggml.backend_graph_compute(cpu, self->graph) != 0) die("ggml failed");
}

void ggml_layer_read(const ggml_layer *self, float *output, size_t bytes) {
    ggml.backend_tensor_get(self->output, output, 0, bytes);
}

void ggml_layer_close(const ggml_layer *self) {
    for (int i = 0; i < 2; i++) {
        ggml.backend_buffer_free(self->buffers[i]);
        ggml.free(self->contexts[i]);
    }
}
