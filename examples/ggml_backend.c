/* Gives llama.cpp's matrix products on the CPU to cubemm. LLAMA is the source tree of the llama.cpp that will load it:
 *
 *     cc -O2 -shared -fPIC -I. -I"$LLAMA/ggml/include" -I"$LLAMA/ggml/src" examples/ggml_backend.c -lm \
 *         -Wl,-z,nodelete -o libggml-cubemm.so
 *     LD_PRELOAD=$PWD/libggml-cubemm.so llama-cli -m model.gguf
 *
 * A device of its own would cut each token's graph into hundreds of pieces, and need a second team of threads. So it
 * joins ggml's CPU back end instead, by wrapping four functions in that one's tables. Its buffer for packed weights
 * takes the place of ggml's repacking one, and its products run on ggml's threads.
 */
#define _DEFAULT_SOURCE
#include <stddef.h>

static void *allocate_in(void *context, size_t size);
static void release_in(void *context, void *memory);

#define CUBEMM_MALLOC(size, context) allocate_in(context, size)
#define CUBEMM_FREE(memory, context) release_in(context, memory)
#define CUBEMM_NO_THREADS
#define CUBEMM_NO_F32 /* f32 by any other type is in the quantised family */
#define CUBEMM_NO_F64
#define CUBEMM_NO_F16
#define CUBEMM_NO_BF16
#define CUBEMM_NO_I8
#define CUBEMM_NO_INT
#define CUBEMM_NO_COMPLEX
#define CUBEMM_STATIC
#define CUBEMM_IMPLEMENTATION
#include "cubemm.h"
#include "ggml_backend/graph.h"

/* The CPU back end's own functions. */
static struct ggml_backend_reg_i cpu_registry;
static struct ggml_backend_device_i cpu_device;
static graph_function *cpu_compute;

static enum ggml_status compute(ggml_backend_t backend, struct ggml_cgraph *graph) {
    return compute_with_cubemm(cpu_compute, backend, graph);
}

static ggml_backend_t init_backend(ggml_backend_dev_t device, const char *parameters) {
    ggml_backend_t backend = cpu_device.init_backend(device, parameters);
    if (backend) backend->iface.graph_compute = compute;
    return backend;
}

static bool supports_buft(ggml_backend_dev_t device, ggml_backend_buffer_type_t type) {
    return type == &packed_buffer_type || cpu_device.supports_buft(device, type);
}

/* llama.cpp puts a weight in the first buffer whose device supports its operation there. So this leaves embeddings,
 * experts and 16-bit weights in the mapped file, where products read them in place. */
static bool supports_op(ggml_backend_dev_t device, const struct ggml_tensor *node) {
    for (int i = 0; i < GGML_MAX_SRC && node->src[i]; i++)
        if (is_packed(node->src[i])) return node->op == GGML_OP_MUL_MAT && is_our_product(node);
    return cpu_device.supports_op(device, node);
}

static ggml_backend_buffer_type_t *extra_buffer_types(ggml_backend_dev_t device) {
    static ggml_backend_buffer_type_t types[] = {&packed_buffer_type, NULL};
    (void)device;
    return types;
}

static void *get_proc_address(ggml_backend_reg_t registry, const char *name) {
    if (strcmp(name, "ggml_backend_dev_get_extra_bufts") == 0) return (void *)(uintptr_t)extra_buffer_types;
    return cpu_registry.get_proc_address(registry, name);
}

static void join(ggml_backend_reg_t registry) {
    ggml_backend_dev_t device = ggml_backend_reg_dev_get(registry, 0);
    ggml_backend_t backend = ggml_backend_dev_init(device, NULL);
    cpu_compute = backend->iface.graph_compute;
    ggml_backend_free(backend);
    cpu_registry = registry->iface;
    cpu_device = device->iface;
    packed_buffer_type.device = device;
    registry->iface.get_proc_address = get_proc_address;
    device->iface.init_backend = init_backend;
    device->iface.supports_buft = supports_buft;
    device->iface.supports_op = supports_op;
}

static const char *registry_name(ggml_backend_reg_t registry) {
    (void)registry;
    return "cubemm";
}

static size_t no_devices(ggml_backend_reg_t registry) {
    (void)registry;
    return 0;
}

/* ggml calls this each time that it loads the library. */
ggml_backend_reg_t ggml_backend_init(void);
ggml_backend_reg_t ggml_backend_init(void) {
    static struct ggml_backend_reg ours = {.api_version = GGML_BACKEND_API_VERSION,
                                           .iface = {.get_name = registry_name, .get_device_count = no_devices}};
    ggml_backend_reg_t cpu = ggml_backend_reg_by_name("CPU");
    if (!cpu || cpu->api_version != ours.api_version) {
        complain(cpu ? "not used: it was built with the headers of another version of ggml"
                     : "not used: ggml has no CPU back end");
        return NULL;
    }
    if (!cpu_compute) join(cpu);
    return &ours;
}

/* Most of llama.cpp's programs read GGML_BACKEND_PATH only in a build with GGML_BACKEND_DL, so LD_PRELOAD works too.
 * That also reaches programs with no ggml, such as a shell that starts one of them. */
#pragma weak ggml_backend_reg_count
__attribute__((constructor)) static void register_when_preloaded(void) {
    if (!ggml_backend_reg_count) return;
    if (ggml_backend_reg_count() == 0) ggml_backend_load_all();
    ggml_backend_register(ggml_backend_init());
}
