#include "operand.h"
#include "backend.h"
#include "report.h"
#include <stdlib.h>
#include <string.h>

enum { WIDE_PITCH = 31509 };

void *allocate_zeros(size_t count, size_t size) {
    void *const memory = calloc(count ? count : 1, size);
    if (!memory) report_fatal("the host is out of memory");
    return memory;
}

/* The stride, in elements, of an axis with `extent` steps that each hold `span` elements. */
static int64_t padded(pitch kind, int64_t span, int64_t extent, int64_t size, bool is_batch, bool is_outermost) {
    const int64_t vector = 16 / size, aligned = (span / vector + 1) * vector;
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
    for (int axis = 0; axis < CUBEMM_MAX_BATCH_RANK && batch[axis]; axis++) {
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
    return self;
}

void operand_allocate(operand *self, bool at_end) {
    self->memory = backend.allocate(self->bytes, at_end);
    if (!self->memory) report_fatal("the back end is out of memory");
    self->image = backend.is_host ? self->memory : allocate_zeros(self->bytes, 1);
    self->tensor.data = self->memory + self->origin;
}

void operand_release(operand *self) {
    if (self->image != self->memory) free(self->image);
    if (self->memory) backend.release(self->memory, self->bytes);
    self->memory = self->image = NULL;
}

static void copy(void *to, const void *from, size_t bytes) {
    const char *const fault = to == from ? NULL : backend.copy(to, from, bytes);
    if (fault) report_fatal(fault);
}

void operand_upload(const operand *self) {
    copy(self->memory, self->image, self->bytes);
}

void operand_download(const operand *self) {
    copy(self->image, self->memory, self->bytes);
}

int64_t batch_count(const int64_t *batch) {
    int64_t count = 1;
    for (int axis = 0; axis < CUBEMM_MAX_BATCH_RANK && batch[axis]; axis++) count *= batch[axis];
    return count;
}

int64_t operand_stride(const operand *self, int back) {
    const int axis = self->tensor.rank - 1 - back;
    return axis < 0 || self->tensor.shape[axis] == 1 ? 0 : self->tensor.strides[axis];
}

int64_t operand_batch_offset(const operand *self, const int64_t *batch, int64_t index) {
    int64_t offset = 0;
    for (int axis = 0; axis < CUBEMM_MAX_BATCH_RANK && batch[axis]; axis++) {
        offset += index % batch[axis] * operand_stride(self, 2 + axis);
        index /= batch[axis];
    }
    return offset;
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
