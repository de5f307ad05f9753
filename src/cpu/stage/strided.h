/* Packing words whose lines are not contiguous, such as every other column of a matrix, or its mirror image. */
#pragma once

#include "cpu/tile/args.h"

/* It goes through an array, with constant strides, which is what compilers need to make it shuffles of vectors.
 * Returns how many words it has copied. */
CUBEMMI_FOLDED int cubemmi_gather_vectors(char *target, const char *source, int count, int size, int step) {
    enum { BYTES = 16 };
    const int each = BYTES / size;
    int done = 0;
    for (; done + each <= count; done += each) {
        char run[BYTES];
        CUBEMMI_CPU_UNROLL
        for (int i = 0; i < each; i++) memcpy(run + i * size, source + (int64_t)(done + i) * step * size, (size_t)size);
        memcpy(target + done * size, run, BYTES);
    }
    return done;
}

static void cubemmi_gather_words(char *target, const char *source, int64_t stride, int count, int size) {
    const int done = size == 4 && stride == 8    ? cubemmi_gather_vectors(target, source, count, 4, 2)
                     : size == 4 && stride == -4 ? cubemmi_gather_vectors(target, source, count, 4, -1)
                     : size == 8 && stride == 16 ? cubemmi_gather_vectors(target, source, count, 8, 2)
                     : size == 8 && stride == -8 ? cubemmi_gather_vectors(target, source, count, 8, -1)
                                                 : 0;
    if (done < count)
        cubemmi_move_elements(target + done * size, size, source + done * stride, stride, count - done, size);
}

static inline bool cubemmi_has_strided_words(const cubemmi_copy_args *args) {
    return !args->transposes && args->type == cubemmi_word_type(args->type) &&
           args->element_stride != cubemmi_word_size(args->type);
}

/* Like a set's `pack`, it pads the last vector of each row with zeros. A row is cut into panels `width` words wide. */
static void cubemmi_pack_strided_words(const cubemmi_copy_args *args, int lanes, int width, int64_t panel_stride) {
    const int size = cubemmi_word_size(args->type);
    for (int line = 0; line < args->lines; line++) {
        char *target = args->words + line * args->row_stride;
        for (int first = 0; first < args->length; first += width) {
            const int count = cubemmi_min(args->length - first, width);
            if (first) target += panel_stride;
            cubemmi_gather_words(target, args->elements + line * args->line_stride + first * args->element_stride,
                                 args->element_stride, count, size);
            if (count % lanes) memset(target + count * size, 0, (size_t)((lanes - count % lanes) * size));
        }
    }
}
