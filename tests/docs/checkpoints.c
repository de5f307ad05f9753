/* Packs one layer as each kind of checkpoint does, and multiplies by it through the recipes in quantisation.md. */
#include "cubemm.h"
#include <stdio.h>

cubemm_tensor from_onnx(const void *b, cubemm_type codes, const float *scales, const void *zero_points,
                        cubemm_type zero_point_type, int n, int k, int block);
cubemm_tensor from_gptq(const uint32_t *qweight, const void *scales, uint32_t *qzeros, int version, uint32_t *copy,
                        int n, int k, int group);
cubemm_tensor from_awq(const uint32_t *qweight, const void *scales, uint32_t *qzeros, uint32_t *copy, int n, int k,
                       int group);
cubemm_tensor from_int8(uint8_t *codes, const float *scales, uint8_t *zero_points, int n, int k);

enum { N = 16, K = 48, GROUP = 16, GROUPS = K / GROUP };

typedef struct layer {
    int bits, k, group;
    bool has_zero_points;
} layer;

static uint32_t draw(int a, int b, int bits) {
    return ((uint32_t)(a * 131 + b) * 2654435761U >> 13) % (1U << bits);
}

static uint32_t code_of(layer form, int col, int k) {
    return draw(col, k, form.bits);
}

static uint32_t zero_point_of(layer form, int col, int group) {
    return form.has_zero_points ? draw(col + N, group, form.bits) : 1U << (form.bits - 1);
}

static float scale_of(int col, int group) {
    return (float)(1 + draw(col + 2 * N, group, 3)) / 4;
}

/* Every sum is exact. */
static int count_errors(const char *name, layer form, cubemm_tensor weights) {
    float x[K], y[N] = {0};
    int errors = 0;
    for (int k = 0; k < K; k++) x[k] = (float)(k % 7 + 1);
    (void)cubemm_matmul(cubemm_row_major(x, CUBEMM_F32, 1, form.k), weights, cubemm_row_major(y, CUBEMM_F32, 1, N),
                        NULL);
    for (int col = 0; col < N; col++) {
        float sum = 0;
        for (int k = 0; k < form.k; k++)
            sum += x[k] * scale_of(col, k / form.group) *
                   ((float)code_of(form, col, k) - (float)zero_point_of(form, col, k / form.group));
        errors += y[col] != sum;
    }
    if (errors) printf("%s, with %d bits and a k of %d: %d wrong\n", name, form.bits, form.k, errors);
    return errors;
}

static int check_onnx(layer form, bool has_floats) {
    const cubemm_type codes = form.bits == 8 ? CUBEMM_U8 : form.bits == 4 ? CUBEMM_U4 : CUBEMM_U2;
    const int blocks = (form.k + GROUP - 1) / GROUP, row_bytes = (blocks * form.bits + 7) / 8;
    uint8_t b[N * K] = {0}, packed[N * GROUPS] = {0};
    float scales[N * GROUPS], floats[N * GROUPS];
    for (int i = 0; i < N * blocks * GROUP; i++)
        b[i * form.bits / 8] |=
            (uint8_t)(code_of(form, i / (blocks * GROUP), i % (blocks * GROUP)) << i * form.bits % 8);
    for (int i = 0; i < N * blocks; i++) {
        const int col = i / blocks, block = i % blocks;
        scales[i] = scale_of(col, block);
        floats[i] = (float)zero_point_of(form, col, block);
        packed[col * row_bytes + block * form.bits / 8] |=
            (uint8_t)(zero_point_of(form, col, block) << block * form.bits % 8);
    }
    const void *const zero_points = !form.has_zero_points ? NULL : has_floats ? (const void *)floats : packed;
    return count_errors("ONNX", form,
                        from_onnx(b, codes, scales, zero_points, has_floats ? CUBEMM_F32 : codes, N, form.k, GROUP));
}

/* A version of 0 is AWQ. */
static int check_words(int version) {
    static const int awq_order[] = {0, 2, 4, 6, 1, 3, 5, 7};
    const layer form = {4, K, GROUP, true};
    uint32_t qweight[K * N / 8] = {0}, qzeros[GROUPS * N / 8] = {0}, copy[K * N / 8] = {0};
    uint16_t scales[GROUPS * N];
    for (int i = 0; i < K * N; i++) {
        const int word = i / 8, nibble = i % 8;
        qweight[word] |= (version ? code_of(form, word % N, word / N * 8 + nibble)
                                  : code_of(form, word * 8 % N + awq_order[nibble], i / N))
                         << 4 * nibble;
    }
    for (int i = 0; i < GROUPS * N; i++) {
        const int col = i % N / 8 * 8 + (version ? i % 8 : awq_order[i % 8]);
        scales[i] = cubemm_f16_from_f32(scale_of(i % N, i / N));
        qzeros[i / 8] |= (zero_point_of(form, col, i / N) - (version == 1)) % 16 << i % 8 * 4;
    }
    return version ? count_errors("GPTQ", form, from_gptq(qweight, scales, qzeros, version, copy, N, K, GROUP))
                   : count_errors("AWQ", form, from_awq(qweight, scales, qzeros, copy, N, K, GROUP));
}

static int check_int8(void) {
    const layer form = {8, K, K, true};
    int8_t codes[N * K], zero_points[N];
    float scales[N];
    for (int i = 0; i < N * K; i++) codes[i] = (int8_t)((int)code_of(form, i / K, i % K) - 128);
    for (int col = 0; col < N; col++) {
        scales[col] = scale_of(col, 0);
        zero_points[col] = (int8_t)((int)zero_point_of(form, col, 0) - 128);
    }
    return count_errors("int8", form, from_int8((uint8_t *)codes, scales, (uint8_t *)zero_points, N, K));
}

int main(void) {
    int errors = check_words(0) + check_words(1) + check_words(2) + check_int8();
    for (int i = 0; i < 3 * 3 * 3; i++) {
        const int depths[] = {K, K - 5, GROUP};
        errors += check_onnx((layer){2 << i % 3, depths[i / 3 % 3], GROUP, i >= 9}, i >= 18);
    }
    return errors != 0;
}
