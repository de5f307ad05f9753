#include "operand.h"
#include "backend.h"
#include "report.h"
#include <stdlib.h>
#include <string.h>

enum { WIDE_PITCH = 31509, SHUFFLING_PRIME = 1000159, VECTOR_BYTES = 16 };

void *allocate_zeros(size_t count, size_t size) {
    void *const memory = calloc(count ? count : 1, size);
    if (!memory) report_fatal("the host is out of memory");
    return memory;
}

/* The stride, in elements, of an axis with `extent` steps that each hold `span` elements. */
static int64_t padded(pitch kind, int64_t span, int64_t extent, int64_t size, bool is_batch, bool is_outermost) {
    const int64_t vector = VECTOR_BYTES / size, aligned = (span / vector + 1) * vector;
    switch (kind) {
    case PITCH_DENSE: return span;
    case PITCH_ODD: return (span + 1) | 1;
    case PITCH_4_BYTES: return aligned + (size < 4 ? 4 / size : 1);
    case PITCH_8_BYTES: return aligned + 8 / size;
    case PITCH_ODD_BATCH: return aligned + is_batch;
    case PITCH_WIDE: return is_batch ? aligned : WIDE_PITCH;
    case PITCH_FAR: return is_outermost && extent > 1 ? (((int64_t)1 << 32) / (extent - 1) / 16 + 1) * 16 : aligned;
    default: return aligned;
    }
}

operand operand_lay_out(cubemm_type type, const int64_t *batch, int64_t rows, int64_t cols, placement place,
                        size_t margin) {
    const int64_t size = (int64_t)cubemm_type_size(type);
    int64_t extents[CUBEMM_MAX_RANK] = {cols, rows};
    int64_t span = 1, last = 0, first = 0;
    int rank = 2;
    operand self = {0};
    for (int axis = 0; axis < CUBEMMI_MAX_BATCH_RANK && batch[axis]; axis++) {
        extents[2 + axis] = batch[axis];
        if (!(place.broadcast & (uint32_t)BATCH_0 << axis)) rank = 3 + axis;
    }
    for (int step = 0; step < rank; step++) {
        const int back = step < 2 && place.column_major ? 1 - step : step;
        const uint32_t bit = 1U << back;
        const int64_t extent = place.broadcast & bit ? 1 : extents[back];
        int64_t stride = step ? padded(place.pitch, span, extent, size, step > 1, step == rank - 1) : 1 + place.gap;
        if (place.repeated & bit) stride = 0;
        const int64_t reach = extent ? stride * (extent - 1) : 0;
        self.tensor.shape[rank - 1 - back] = extent;
        self.tensor.strides[rank - 1 - back] = place.reversed & bit ? -stride : stride;
        first += place.reversed & bit ? reach : 0;
        last += reach;
        if (stride && extent) span = stride * extent;
    }
    self.origin = margin + (size_t)((place.shift + first) * size);
    self.bytes = 2 * margin + (size_t)((place.shift + last + 1) * size);
    self.tensor.data = (void *)(uintptr_t)self.origin;
    self.tensor.type = type;
    self.tensor.rank = rank;
    self.indirect = place.pointers && rank > 2;
    return self;
}

static int64_t bytes_of(const operand *self, int64_t elements) {
    return (int64_t)cubemm_storage_size(self->tensor.type, llabs(elements)) * (elements < 0 ? -1 : 1);
}

/* The extents of the array of pointers, which is dense, in the form of a case's batch. */
typedef struct extents {
    int64_t of[CUBEMMI_MAX_BATCH_RANK];
} extents;

static extents pointer_extents(const operand *self) {
    extents result = {{0}};
    for (int axis = 0; axis < self->tensor.rank - 2; axis++)
        result.of[axis] = operand_stride(self, 2 + axis) ? self->tensor.shape[self->tensor.rank - 3 - axis] : 1;
    return result;
}

static size_t pointer_bytes(const operand *self) {
    return (size_t)batch_count(pointer_extents(self).of) * sizeof(void *);
}

cubemm_tensor operand_argument(const operand *self) {
    cubemm_tensor tensor = self->tensor;
    if (!self->indirect) return tensor;
    const extents array = pointer_extents(self);
    uint64_t offsets = self->origin | VECTOR_BYTES;
    int64_t dense = 1;
    for (int axis = 0; axis < tensor.rank - 2; axis++) {
        offsets |= (uint64_t)bytes_of(self, operand_stride(self, 2 + axis));
        tensor.strides[tensor.rank - 3 - axis] = array.of[axis] > 1 ? dense : 0;
        dense *= array.of[axis];
    }
    const int alignment = (int)(offsets & (0 - offsets));
    tensor.pointee_alignment = alignment == (int)cubemm_type_size(tensor.type) ? 1 : alignment;
    tensor.data = (void *)self->pointers;
    return tensor;
}

static void copy(void *to, const void *from, size_t bytes) {
    const char *const fault = to == from ? NULL : backend.copy(to, from, bytes);
    if (fault) report_fatal(fault);
}

static void *allocate(size_t bytes, bool at_end) {
    void *const memory = backend.allocate(bytes, at_end);
    if (!memory) report_fatal("the back end is out of memory");
    return memory;
}

static void write_pointers(const operand *self) {
    const extents array = pointer_extents(self);
    void **const image = backend.is_host ? self->pointers : (void **)allocate_zeros(pointer_bytes(self), 1);
    for (int64_t i = 0; i < batch_count(array.of); i++)
        image[i] = self->memory + self->origin + bytes_of(self, operand_batch_offset(self, array.of, i));
    copy((void *)self->pointers, (void *)image, pointer_bytes(self));
    if (!backend.is_host) free((void *)image);
}

void operand_allocate(operand *self, bool at_end) {
    /* What the library is told of the pointers' alignment must hold at the end of a page too. */
    if (self->indirect && backend.is_host) self->bytes = (self->bytes + VECTOR_BYTES - 1) / VECTOR_BYTES * VECTOR_BYTES;
    self->memory = allocate(self->bytes, at_end);
    self->image = backend.is_host ? self->memory : allocate_zeros(self->bytes, 1);
    self->tensor.data = self->memory + self->origin;
    if (!self->indirect) return;
    self->pointers = (void **)allocate(pointer_bytes(self), at_end);
    write_pointers(self);
}

void operand_move_to_start(operand *self) {
    if (!self->memory) return;
    self->memory = self->image = memmove(backend.start_of(self->memory), self->memory, self->bytes);
    self->tensor.data = self->memory + self->origin;
    if (!self->indirect) return;
    self->pointers = (void **)backend.start_of((void *)self->pointers);
    write_pointers(self);
}

void operand_release(operand *self) {
    if (self->image != self->memory) free(self->image);
    if (self->memory) backend.release(self->memory, self->bytes);
    if (self->pointers) backend.release((void *)self->pointers, pointer_bytes(self));
    self->memory = self->image = NULL;
    self->pointers = NULL;
}

void operand_upload(const operand *self) {
    copy(self->memory, self->image, self->bytes);
}

void operand_download(const operand *self) {
    copy(self->image, self->memory, self->bytes);
}

int64_t shuffled(int64_t index, int64_t count) {
    return (index * SHUFFLING_PRIME + 1) % count;
}

int64_t batch_count(const int64_t *batch) {
    int64_t count = 1;
    for (int axis = 0; axis < CUBEMMI_MAX_BATCH_RANK && batch[axis]; axis++) count *= batch[axis];
    return count;
}

int64_t operand_stride(const operand *self, int back) {
    const int axis = self->tensor.rank - 1 - back;
    return axis < 0 || self->tensor.shape[axis] == 1 ? 0 : self->tensor.strides[axis];
}

int64_t operand_batch_offset(const operand *self, const int64_t *batch, int64_t index) {
    int64_t offset = 0;
    for (int axis = 0; axis < CUBEMMI_MAX_BATCH_RANK && batch[axis]; axis++) {
        const int64_t step = index % batch[axis];
        offset += (self->indirect ? shuffled(step, batch[axis]) : step) * operand_stride(self, 2 + axis);
        index /= batch[axis];
    }
    return offset;
}

char *operand_element(const operand *self, const int64_t *batch, int64_t index, int64_t row, int64_t col) {
    const int64_t offset =
        operand_batch_offset(self, batch, index) + row * operand_stride(self, 1) + col * operand_stride(self, 0);
    return self->image + self->origin + offset * (int64_t)cubemm_type_size(self->tensor.type);
}

size_t operand_find_damage(const operand *self, size_t start) {
    const unsigned char *const bytes = (const unsigned char *)self->image;
    /* Comparing the bytes with their neighbours runs at memcmp's speed. */
    if (start >= self->bytes ||
        (bytes[start] == POISON && memcmp(bytes + start, bytes + start + 1, self->bytes - start - 1) == 0))
        return self->bytes;
    while (bytes[start] == POISON) start++;
    return start;
}
