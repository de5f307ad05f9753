/* A type of buffer that packs weights as they load, and keeps no other copy of them. */
#ifndef GGML_BACKEND_PACKING_H
#define GGML_BACKEND_PACKING_H
#include "ggml-backend-impl.h"
#include "tensors.h"
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

enum { ALIGNMENT = 64, HUGE_PAGE = 2 << 20, PROMPT_ROWS = 512 };

/* What a tensor's `extra` points to. */
typedef struct packed_weights {
    cubemm_packed *packed;
    struct packed_weights *next;
} packed_weights;

/* A buffer's memory. ggml gives each tensor an address in it, but packed weights simply follow each other, so that
 * small ones share huge pages. What does not fit comes from malloc. */
typedef struct arena {
    char *memory;
    size_t size, used;
    packed_weights *weights;
} arena;

static void *allocate_in(void *context, size_t size) {
    arena *const self = context;
    size = GGML_PAD(size, (size_t)ALIGNMENT);
    if (!self || size > self->size - self->used) return malloc(size);
    self->used += size;
    return self->memory + self->used - size;
}

static void release_in(void *context, void *memory) {
    const arena *const self = context;
    if (!self || (uintptr_t)memory - (uintptr_t)self->memory >= self->size) free(memory);
}

static void free_buffer(ggml_backend_buffer_t buffer) {
    arena *const self = buffer->context;
    for (packed_weights *weights = self->weights, *next; weights; weights = next) {
        next = weights->next;
        cubemm_packed_destroy(weights->packed);
        free(weights);
    }
    free(self->memory);
    free(self);
}

static void *get_base(ggml_backend_buffer_t buffer) {
    return ((arena *)buffer->context)->memory;
}

static enum ggml_status init_tensor(ggml_backend_buffer_t buffer, struct ggml_tensor *w) {
    arena *const self = buffer->context;
    if (w->view_src) return GGML_STATUS_SUCCESS;
    packed_weights *const weights = malloc(sizeof *weights);
    if (!weights) return GGML_STATUS_ALLOC_FAILED;
    *weights = (packed_weights){.next = self->weights};
    w->extra = self->weights = weights;
    return GGML_STATUS_SUCCESS;
}

static bool can_pack(const struct ggml_tensor *w) {
    return weight_type(w) && ggml_is_quantized(w->type) && ggml_is_matrix(w) && !w->view_src;
}

/* ggml's interface has no status for these two. */
static void set_tensor(ggml_backend_buffer_t buffer, struct ggml_tensor *w, const void *data, size_t offset,
                       size_t size) {
    packed_weights *const weights = w->extra;
    cubemm_error error;
    const cubemm_options options = {
        .error = &error, .precision = CUBEMM_PRECISION_INT8, .allocator_context = buffer->context};
    if (!can_pack(w) || offset != 0 || size != ggml_nbytes(w))
        GGML_ABORT("cubemm packs only whole quantised matrices, which this part of %s is not", w->name);
    cubemm_packed_destroy(weights->packed);
    if (cubemm_pack_rhs(&weights->packed, CUBEMM_F32, PROMPT_ROWS,
                        cubemm_transposed(cubemm_row_major(data, weight_type(w), w->ne[1], w->ne[0])),
                        &options) != CUBEMM_OK)
        GGML_ABORT("cubemm cannot pack %s: %s", w->name, error.message);
}

static void get_tensor(ggml_backend_buffer_t buffer, const struct ggml_tensor *w, void *data, size_t offset,
                       size_t size) {
    (void)buffer, (void)data, (void)offset, (void)size;
    GGML_ABORT("cubemm has packed %s, so it can only be multiplied; --no-repack keeps weights as they are", w->name);
}

/* Products with weights that are not set again fail. */
static void clear(ggml_backend_buffer_t buffer, uint8_t value) {
    arena *const self = buffer->context;
    (void)value;
    for (packed_weights *weights = self->weights; weights; weights = weights->next) {
        cubemm_packed_destroy(weights->packed);
        weights->packed = NULL;
    }
    self->used = 0;
}

static ggml_backend_buffer_t alloc_buffer(ggml_backend_buffer_type_t type, size_t size) {
    const struct ggml_backend_buffer_i functions = {.free_buffer = free_buffer,
                                                    .get_base = get_base,
                                                    .init_tensor = init_tensor,
                                                    .set_tensor = set_tensor,
                                                    .get_tensor = get_tensor,
                                                    .clear = clear};
    arena *const self = malloc(sizeof *self);
    void *memory = NULL;
    if (!self || posix_memalign(&memory, HUGE_PAGE, size) != 0) {
        free(self);
        return NULL;
    }
#if defined(MADV_HUGEPAGE)
    madvise(memory, size, MADV_HUGEPAGE);
#endif
    *self = (arena){.memory = memory, .size = size};
    return ggml_backend_buffer_init(type, functions, self, size);
}

static const char *buffer_name(ggml_backend_buffer_type_t type) {
    (void)type;
    return "CUBEMM";
}

static size_t get_alignment(ggml_backend_buffer_type_t type) {
    (void)type;
    return ALIGNMENT;
}

static struct ggml_backend_buffer_type packed_buffer_type = {
    .iface = {.get_name = buffer_name, .alloc_buffer = alloc_buffer, .get_alignment = get_alignment}};

/* A view may have no buffer yet. */
static ggml_backend_buffer_t buffer_of(const struct ggml_tensor *t) {
    return t->view_src ? t->view_src->buffer : t->buffer;
}

static bool is_packed(const struct ggml_tensor *t) {
    return buffer_of(t) && buffer_of(t)->buft == &packed_buffer_type;
}

/* NULL for weights that are read in place, or were never set. */
static const cubemm_packed *packed_form(const struct ggml_tensor *w) {
    return is_packed(w) ? ((const packed_weights *)w->extra)->packed : NULL;
}
#endif
