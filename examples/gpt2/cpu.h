/* device.h on the CPU, in f32. */
#pragma once
#include "device.h"
#include <math.h>

static cubemm_error cpu_error;
static cubemm_options cpu_options = {.error = &cpu_error};

void device_open(int threads) {
    cpu_options.threads = threads;
    require(cubemm_pool_create(&cpu_options.pool, &cpu_options), &cpu_error);
}

void device_close(void) {
    cubemm_pool_destroy(cpu_options.pool);
}

void *device_allocate(int64_t count, size_t size) {
    return allocate(count, size);
}

void device_read(void *host, const void *data, size_t bytes) {
    memcpy(host, data, bytes);
}

void *device_move(void *host, size_t bytes) {
    (void)bytes;
    return host;
}

operand *device_move_operands(float *host, int64_t count) {
    return device_move(host, (size_t)count * sizeof *host);
}

linear device_move_weights(float *host, int64_t inputs, int64_t outputs) {
    linear map = {.weights = cubemm_row_major(host, CUBEMM_F32, inputs, outputs)};
    require(cubemm_pack_rhs(&map.packed, CUBEMM_F32, 1, map.weights, &cpu_options), &cpu_error); /* for one token */
    free(host);
    return map;
}

void device_gemm(double alpha, cubemm_tensor lhs, cubemm_tensor rhs, double beta, cubemm_tensor out,
                 cubemm_options options) {
    options.error = &cpu_error;
    options.threads = cpu_options.threads;
    options.pool = cpu_options.pool;
    require(cubemm_gemm(alpha, lhs, rhs, beta, out, &options), &cpu_error);
}

void device_embed(embeddings table, const int *ids, int64_t past, int64_t rows, int64_t width, float *out) {
    for (int64_t position = past; position < past + rows; position++, out += width)
        for (int64_t i = 0; i < width; i++)
            out[i] = table.of_tokens[ids[position] * width + i] + table.of_positions[position * width + i];
}

void device_normalise(layer_norm by, const float *in, int64_t rows, int64_t width, operand *out) {
    for (int64_t row = 0; row < rows; row++, in += width, out += width) {
        float mean = 0, variance = 0;
        for (int64_t i = 0; i < width; i++) mean += in[i];
        mean /= (float)width;
        for (int64_t i = 0; i < width; i++) variance += (in[i] - mean) * (in[i] - mean);
        const float factor = 1 / sqrtf(variance / (float)width + by.epsilon);
        for (int64_t i = 0; i < width; i++) out[i] = (in[i] - mean) * factor * by.scale[i] + by.shift[i];
    }
}

static int64_t index_of_largest(const float *values, int64_t count) {
    int64_t best = 0;
    for (int64_t i = 1; i < count; i++)
        if (values[i] > values[best]) best = i;
    return best;
}

void device_softmax(const float *scores, int64_t heads, int64_t past, int64_t rows, int64_t pitch, operand *shares) {
    for (int64_t line = 0; line < heads * rows; line++, scores += pitch, shares += pitch) {
        const int64_t visible = past + line % rows + 1;
        const float largest = scores[index_of_largest(scores, visible)];
        float sum = 0;
        for (int64_t i = 0; i < past + rows; i++) sum += shares[i] = i < visible ? expf(scores[i] - largest) : 0;
        for (int64_t i = 0; i < visible; i++) shares[i] /= sum;
    }
}

void device_pick(const float *logits, int64_t count, int *id) {
    *id = (int)index_of_largest(logits, count);
    for (int64_t i = 0; i < count; i++)
        if (!isfinite(logits[i])) *id = -1;
}
