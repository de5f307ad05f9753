/* The quantised formats on the host. The expected values come from the gguf 0.19 and ml_dtypes 0.7 Python packages. */
#include "views.h"
#include "tests/conformance/coded.h"
#include <math.h>

static const cubemm_type small_types[] = {CUBEMM_I8, CUBEMM_I4, CUBEMM_I2, CUBEMM_E4M3, CUBEMM_E5M2, CUBEMM_E2M1};
static const cubemm_type scale_types[] = {CUBEMM_F32, CUBEMM_F16, CUBEMM_BF16, CUBEMM_UE8M0, CUBEMM_UE4M3};

static cubemm_tensor row_of(const void *data, cubemm_type type, int64_t count) {
    return cubemm_row_major(data, type, 1, count);
}

static bool is_same(double a, double b) {
    return a == b || (isnan(a) && isnan(b));
}

Test(formats, ggml_s_blocks_decode_as_in_gguf) {
    /* Byte i is 73 i + 41, but for the one or two that keep the scales finite. Value i is element 37 i + 3. */
    static const struct {
        cubemm_type type;
        int patched[2];
        uint8_t patch;
        float values[8];
    } blocks[] = {{CUBEMM_Q8_0,
                   {1, 1},
                   0x35,
                   {-34.18603515625F, 0.967529296875F, 36.12109375F, -11.287841796875F, 23.86572265625F,
                    -23.543212890625F, 1.2900390625F, 36.443603515625F}},
                  {CUBEMM_Q4_0,
                   {1, 1},
                   0x35,
                   {-0.64501953125F, -1.612548828125F, -2.580078125F, -1.2900390625F, 0.967529296875F, -1.93505859375F,
                    -1.2900390625F, -2.257568359375F}},
                  {CUBEMM_Q4_K,
                   {1, 3},
                   0x35,
                   {-0.779052734375F, -20.77294921875F, 138.894775390625F, 189.2080078125F, 45.227783203125F,
                    206.414794921875F, -8.237548828125F, 45.33984375F}},
                  {CUBEMM_Q6_K,
                   {209, 209},
                   0x35,
                   {220.2744140625F, -1304.202392578125F, -13.339599609375F, -180.59765625F, -1001.49609375F,
                    -45.1494140625F, 162.469482421875F, -243.875244140625F}},
                  {CUBEMM_MXFP4, {0, 0}, 125, {-0.75F, -0.25F, 1.5F, 0, 1.5F, -0.75F, -0.375F, 0}},
                  {CUBEMM_Q4_1,
                   {1, 3},
                   0x35,
                   {2.938232421875F, 1.970703125F, 1.003173828125F, 4.55078125F, 1.648193359375F, 3.90576171875F,
                    2.293212890625F, 1.32568359375F}},
                  {CUBEMM_Q5_0,
                   {1, 1},
                   0x35,
                   {3.22509765625F, -2.902587890625F, -3.8701171875F, 2.257568359375F, -0.967529296875F, 1.2900390625F,
                    2.580078125F, -3.547607421875F}},
                  {CUBEMM_Q5_1,
                   {1, 3},
                   0x35,
                   {9.388427734375F, 3.2607421875F, 2.293212890625F, 5.518310546875F, 7.77587890625F, 4.55078125F,
                    3.583251953125F, 7.77587890625F}},
                  {CUBEMM_Q2_K,
                   {81, 83},
                   0x35,
                   {-0.69287109375F, -3.810791015625F, 8.31982421875F, 8.26611328125F, -3.810791015625F, 3.09375F,
                    -0.69287109375F, 9.385986328125F}},
                  {CUBEMM_Q3_K,
                   {109, 109},
                   0x35,
                   {10.4248046875F, -40.2099609375F, -21.221923828125F, 8.935546875F, 0, 2.23388671875F, 9.68017578125F,
                    -7.818603515625F}},
                  {CUBEMM_Q5_K,
                   {1, 3},
                   0x35,
                   {-0.779052734375F, -6.58251953125F, 298.859619140625F, 215.0087890625F, 45.227783203125F,
                    236.085693359375F, -8.237548828125F, 112.421875F}},
                  {CUBEMM_IQ4_NL,
                   {1, 1},
                   0x35,
                   {-7.09521484375F, -20.963134765625F, -40.958740234375F, -15.802978515625F, 12.25537109375F,
                    -26.768310546875F, -15.802978515625F, -33.541015625F}},
                  {CUBEMM_IQ4_XS,
                   {1, 1},
                   0x35,
                   {495.697509765625F, 16.7705078125F, -156.0947265625F, 110.29833984375F, -208.34130859375F,
                    -24.188232421875F, -241.88232421875F, -93.52783203125F}},
                  {CUBEMM_NVFP4, {1, 1}, 0x7F, {0, -4.125F, -0.421875F, 0.046875F, 0, 0.015625F, 5.5F, 0.421875F}},
                  {CUBEMM_TQ2_0,
                   {65, 65},
                   0x35,
                   {-0.338134765625F, -0.338134765625F, 0, 0, -0.338134765625F, 0, 0.338134765625F, 0.67626953125F}}};
    for (size_t b = 0; b < COUNT(blocks); b++) {
        const int count = values_in_block(blocks[b].type);
        uint16_t storage[105];
        uint8_t *const bytes = (uint8_t *)storage;
        float values[256];
        double magnitude;
        for (int i = 0; i < 210; i++) bytes[i] = (uint8_t)(73 * i + 41);
        bytes[blocks[b].patched[0]] = bytes[blocks[b].patched[1]] = blocks[b].patch;
        cr_assert_eq(cubemm_dequantize(row_of(bytes, blocks[b].type, count), row_of(values, CUBEMM_F32, count), NULL),
                     CUBEMM_OK);
        for (int i = 0; i < 8; i++) {
            const int at = (37 * i + 3) % count;
            cr_expect_eq(values[at], blocks[b].values[i], "%s, element %d", cubemm_type_name(blocks[b].type), at);
            cr_expect_eq(decode_by_definition(blocks[b].type, bytes, at, &magnitude), blocks[b].values[i]);
        }
    }
}

Test(formats, tiny_floats_round_as_in_ml_dtypes) {
    static const struct {
        cubemm_type type;
        float value;
        uint8_t code;
        float rounded;
    } numbers[] = {{CUBEMM_E4M3, 0.3F, 0x2A, 0.3125F},
                   {CUBEMM_E4M3, -17, 0xD8, -16},
                   {CUBEMM_E4M3, 19, 0x5A, 20},
                   {CUBEMM_E4M3, 448, 0x7E, 448},
                   {CUBEMM_E4M3, 0.001F, 1, 0x1p-9F},
                   {CUBEMM_E4M3, 0x1p-10F, 0, 0},
                   {CUBEMM_E5M2, 0.3F, 0x35, 0.3125F},
                   {CUBEMM_E5M2, -4.5F, 0xC4, -4},
                   {CUBEMM_E5M2, 5.5F, 0x46, 6},
                   {CUBEMM_E5M2, 57344, 0x7B, 57344},
                   {CUBEMM_E5M2, 1e-5F, 1, 0x1p-16F},
                   {CUBEMM_E2M1, 0.25F, 0, 0},
                   {CUBEMM_E2M1, 0.75F, 2, 1},
                   {CUBEMM_E2M1, -2.5F, 0xC, -2},
                   {CUBEMM_E2M1, 5, 6, 4},
                   {CUBEMM_E2M1, 5.5F, 7, 6},
                   {CUBEMM_E4M3, 464, 0x7E, 448},
                   {CUBEMM_E4M3, INFINITY, 0x7F, NAN},
                   {CUBEMM_E5M2, -INFINITY, 0xFC, -INFINITY}};
    for (size_t i = 0; i < COUNT(numbers); i++) {
        uint8_t code = 0;
        float rounded = NAN;
        cr_assert_eq(cubemm_quantize(row_of(&numbers[i].value, CUBEMM_F32, 1), row_of(&code, numbers[i].type, 1), NULL),
                     CUBEMM_OK);
        cr_assert_eq(cubemm_dequantize(row_of(&code, numbers[i].type, 1), row_of(&rounded, CUBEMM_F32, 1), NULL),
                     CUBEMM_OK);
        cr_expect(code == numbers[i].code && is_same(rounded, numbers[i].rounded), "%g became %#x",
                  (double)numbers[i].value, code);
    }
}

/* Each code is alone in a line of its own, so that its NaN or infinity reaches one output. */
Test(formats, every_kernel_decodes_every_fp8_code_and_every_scale_of_one_byte) {
    static uint8_t data[256][32], scales[256];
    const float x[32] = {1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1,
                         1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1};
    const cubemm_type types[] = {CUBEMM_E4M3, CUBEMM_E5M2, CUBEMM_UE8M0, CUBEMM_UE4M3};
    for (size_t t = 0; t < COUNT(types); t++) {
        cubemm_tensor w = cubemm_row_major(data, t < 2 ? types[t] : CUBEMM_I8, 256, 32);
        int accepted = 0;
        for (int i = 0; i < 256; i++) {
            scales[i] = (uint8_t)(types[t] == CUBEMM_UE4M3 ? i % 128 : i);
            data[i][i % 32] = t < 2 ? scales[i] : 1;
        }
        if (t >= 2) w = cubemm_scaled(w, scales, types[t], 1, 0);
        for (int index = 0; index < cubemm_cpu_kernel_count(); index++) {
            const cubemm_options options = {.kernel = cubemm_cpu_kernel(index)};
            float y[256];
            double magnitude;
            if (cubemm_matmul(row_of(x, CUBEMM_F32, 32), cubemm_transposed(w), row_of(y, CUBEMM_F32, 256), &options))
                continue;
            accepted++;
            for (int i = 0; i < 256; i++)
                cr_assert(is_same(y[i], decode_by_definition(types[t], scales, i, &magnitude)), "%s: %s %#x gave %g",
                          options.kernel->name, cubemm_type_name(types[t]), i, (double)y[i]);
        }
        cr_expect_geq(accepted, 2);
    }
}

enum { BATCH = 2, ROWS_OF_WEIGHTS = 12, DEPTH = 256, WEIGHTS = BATCH * ROWS_OF_WEIGHTS * DEPTH };
static float weights[WEIGHTS], restored[WEIGHTS];

static cubemm_tensor batch_of(const void *data, cubemm_type type) {
    return cubemm_strided(data, type, 3, EXTENTS(BATCH, ROWS_OF_WEIGHTS, DEPTH), NULL);
}

/* The largest error in weights from -1 to 1, which go through their transposes if `turned`. */
static double round_trip(cubemm_tensor coded, bool turned) {
    const cubemm_tensor from = batch_of(weights, CUBEMM_F32), to = batch_of(restored, CUBEMM_F32);
    double worst = 0;
    for (int i = 0; i < WEIGHTS; i++) weights[i] = (float)(random_below(2001) - 1000) / 1000;
    cr_assert_eq(
        cubemm_quantize(turned ? cubemm_transposed(from) : from, turned ? cubemm_transposed(coded) : coded, NULL),
        CUBEMM_OK);
    cr_assert_eq(
        cubemm_dequantize(turned ? coded : cubemm_transposed(coded), turned ? to : cubemm_transposed(to), NULL),
        CUBEMM_OK);
    for (int i = 0; i < WEIGHTS; i++)
        worst = isnan(restored[i]) ? INFINITY : fmax(worst, fabs((double)restored[i] - weights[i]));
    return worst;
}

Test(formats, quantising_is_within_half_a_step) {
    static const double half_steps[] = {1 / 254.0, 1 / 14.0, 1 / 2.0, 1 / 28.0, 1 / 14.0, 1 / 6.0};
    static const int64_t blocks[][2] = {{0, 0}, {1, 0}, {5, 48}};
    static uint8_t data[WEIGHTS];
    static float scales[WEIGHTS];
    for (size_t i = 0; i < COUNT(small_types) * COUNT(scale_types) * COUNT(blocks); i++) {
        const cubemm_type type = small_types[i % 6], scale_type = scale_types[i / 6 % 5];
        /* A scale of one byte may be twice too large, and a bf16 one 1/256 too small. */
        const double bound = half_steps[i % 6] * (cubemm_type_size(scale_type) == 1 ? 2 : 1.01);
        const double worst = round_trip(
            cubemm_scaled(batch_of(data, type), scales, scale_type, blocks[i / 30][0], blocks[i / 30][1]), i / 6 % 2);
        cr_expect(worst <= bound, "%s with %s scales is off by %g", cubemm_type_name(type),
                  cubemm_type_name(scale_type), worst);
    }
}

/* There are 3 zero points in a row of blocks, so packed ones either are padded or start in the middle of a byte. */
Test(formats, quantising_with_zero_points_is_within_half_a_step) {
    static const cubemm_type types[] = {CUBEMM_U2, CUBEMM_U4, CUBEMM_U8, CUBEMM_F16, CUBEMM_BF16, CUBEMM_F32};
    static const double half_steps[] = {1 / 3.0, 1 / 15.0, 1 / 255.0};
    static uint8_t data[WEIGHTS];
    static float scales[WEIGHTS], zero_points[WEIGHTS];
    for (size_t i = 0; i < COUNT(half_steps) * COUNT(types) * 4; i++) {
        const size_t code = i % 3, zero_point = i / 3 % COUNT(types);
        const cubemm_tensor scaled = cubemm_scaled(batch_of(data, types[code]), scales, CUBEMM_F32, 5, 100);
        if (zero_point < code) continue;
        const double worst =
            round_trip(cubemm_with_zero_points(scaled, zero_points, types[zero_point], i / 18 % 2 ? 3 : 0), i / 36);
        cr_expect(worst <= half_steps[code] * 1.001, "%s with %s zero points is off by %g",
                  cubemm_type_name(types[code]), cubemm_type_name(types[zero_point]), worst);
    }
}

/* Formats without offsets may clip the opposite of their peak by a whole step, and MXFP4 what lies above 6 of 8. */
Test(formats, quantising_to_ggml_s_blocks_is_within_a_step) {
    static const double bounds[] = {1.01 / 254, 1.01 / 8,   1.04 / 15,  1.13 / 32, 1 / 4.0,
                                    1.01 / 15,  1.01 / 16,  1.02 / 31,  1.04 / 3,  1.13 / 4,
                                    1.04 / 31,  14.1 / 127, 18.0 / 127, 1 / 4.0,   1.01 / 2};
    static uint16_t data[WEIGHTS];
    for (int i = 0; i < 2 * (int)COUNT(bounds); i++) {
        const cubemm_type type = (cubemm_type)(CUBEMM_Q8_0 + i / 2);
        const double worst = round_trip(batch_of(data, type), i % 2);
        cr_expect(worst <= bounds[i / 2], "%s is off by %g", cubemm_type_name(type), worst);
    }
}

Test(formats, zeros_survive_quantising_and_a_nan_is_not_lost) {
    for (int i = 0; i < 2 * 11; i++) {
        const cubemm_type type = i / 2 < 6 ? small_types[i / 2] : (cubemm_type)(CUBEMM_Q8_0 + i / 2 - 6);
        uint16_t data[256];
        float scale, values[256] = {[100] = i % 2 ? NAN : 0};
        const cubemm_tensor coded =
            i / 2 < 6 ? cubemm_scaled(row_of(data, type, 256), &scale, CUBEMM_F32, 0, 0) : row_of(data, type, 256);
        cr_assert_eq(cubemm_quantize(row_of(values, CUBEMM_F32, 256), coded, NULL), CUBEMM_OK);
        cr_assert_eq(cubemm_dequantize(coded, row_of(values, CUBEMM_F32, 256), NULL), CUBEMM_OK);
        cr_expect(i % 2 ? !isfinite(values[100]) : values[100] == 0, "%s gave %g", cubemm_type_name(type),
                  (double)values[100]);
    }
}

Test(formats, storage_sizes) {
    cr_expect_eq(cubemm_storage_size(CUBEMM_BF16, 5), 10);
    cr_expect_eq(cubemm_storage_size(CUBEMM_I2, 5), 2);
    cr_expect_eq(cubemm_storage_size(CUBEMM_Q4_0, 4096), 2304);
    cr_expect_eq(cubemm_storage_size(CUBEMM_Q6_K, 257), 420);
    cr_expect_eq(cubemm_storage_size(CUBEMM_NO_TYPE, 8) + cubemm_storage_size(CUBEMM_F32, -1), 0);
}
