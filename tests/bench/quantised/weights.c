#define _POSIX_C_SOURCE 200809L
#include "weights.h"
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { DISTINCT_ROWS = 13, LEAST_CACHE_BYTES = 32 << 20 };

void require(cubemm_status status, const cubemm_error *error) {
    if (status != CUBEMM_OK) die("%s", error->message);
}

void *allocate_lines(size_t bytes) {
    void *memory;
    if (posix_memalign(&memory, 64, bytes) != 0) die("out of memory");
    return memory;
}

static uint32_t random_bits(void) {
    static uint64_t state = 1;
    state = state * 6364136223846793005u + 1442695040888963407u;
    return (uint32_t)(state >> 32);
}

float *random_floats(int64_t count) {
    float *const values = allocate_lines((size_t)count * sizeof *values);
    for (int64_t i = 0; i < count; i++) {
        const uint32_t bits = random_bits();
        values[i] = (float)((bits >> 16) + (bits & 0xffff)) / 65535 - 1;
    }
    return values;
}

void round_to_bf16(uint16_t *restrict to, const float *restrict from, int64_t count) {
    for (int64_t first = 0; first < count; first += 32)
        for (int i = 0; i < 32; i++) { /* a fixed length is vectorised at -O2 */
            uint32_t bits;
            memcpy(&bits, &from[first + i], sizeof bits);
            to[first + i] = (uint16_t)((bits + 0x8000) >> 16);
        }
}

static void fill_rows(void *data, cubemm_type type, int64_t rows, int64_t k) {
    float *const values = random_floats(rows * k);
    cubemm_error error;
    if (type == CUBEMM_F16)
        for (int64_t i = 0; i < rows * k; i++) ((uint16_t *)data)[i] = cubemm_f16_from_f32(values[i]);
    else if (type == CUBEMM_BF16)
        round_to_bf16(data, values, rows * k);
    else
        require(cubemm_quantize(cubemm_row_major(values, CUBEMM_F32, rows, k), cubemm_row_major(data, type, rows, k),
                                &(cubemm_options){.error = &error}),
                &error);
    free(values);
}

/* Each contender's copies fill the cache twice, and all the contenders' are read before one is read again. */
bench_weights random_weights(cubemm_type type, int64_t n, int64_t k) {
    const size_t row_bytes = cubemm_storage_size(type, k);
    const int64_t cache_bytes = sysconf(_SC_LEVEL3_CACHE_SIZE);
    const int64_t wanted_bytes = 2 * (cache_bytes > LEAST_CACHE_BYTES ? cache_bytes : LEAST_CACHE_BYTES);
    bench_weights made = {.type = type, .n = n, .k = k, .bytes = row_bytes * (size_t)n};
    made.copies = (int)smaller(divide_up(wanted_bytes, (int64_t)made.bytes), MAX_COPIES);
    made.data = allocate_lines((size_t)made.copies * made.bytes);
    fill_rows(made.data, type, DISTINCT_ROWS, k);
    for (size_t row = DISTINCT_ROWS; row < (size_t)(made.copies * n); row++)
        memcpy(made.data + row * row_bytes, made.data + row % (size_t)n % DISTINCT_ROWS * row_bytes, row_bytes);
    return made;
}
