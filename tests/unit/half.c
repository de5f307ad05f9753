/* 16-bit floats: every value, and every boundary between two, against their definition. */
#include "unit.h"
#include <math.h>

typedef struct format {
    int fraction_bits, bias;
    uint16_t infinity;
    uint16_t (*narrow)(float value);
    float (*widen)(uint16_t bits);
} format;

static const format formats[] = {{10, 15, 0x7C00, cubemm_f16_from_f32, cubemm_f32_from_f16},
                                 {7, 127, 0x7F80, cubemm_bf16_from_f32, cubemm_f32_from_bf16}};

enum { SIGN = 0x8000 };

/* Infinity's bits give the next power of two, which is what overflow is measured against. */
static double defined_value(const format *f, int bits) {
    const int exponent = bits >> f->fraction_bits, one = 1 << f->fraction_bits, fraction = bits % one;
    return ldexp(exponent ? one + fraction : fraction, (exponent ? exponent : 1) - f->bias - f->fraction_bits);
}

static void expect_narrowed(const format *f, float value, int bits) {
    if (f->narrow(value) != bits || f->narrow(-value) != (bits | SIGN))
        cr_assert_fail("%a became %#x, not %#x", (double)value, f->narrow(value), bits);
}

Test(half, every_value_widens_exactly) {
    for (const format *f = formats; f < formats + COUNT(formats); f++)
        for (int bits = 0; bits <= UINT16_MAX; bits++) {
            const int magnitude = bits & ~SIGN;
            const float value = f->widen((uint16_t)bits);
            const double wanted = magnitude == f->infinity ? INFINITY : defined_value(f, magnitude);
            if ((magnitude > f->infinity ? !isnan(value) : fabsf(value) != wanted) || !signbit(value) != !(bits & SIGN))
                cr_assert_fail("%#x became %a", bits, (double)value);
        }
}

Test(half, narrowing_rounds_to_nearest_even) {
    for (const format *f = formats; f < formats + COUNT(formats); f++)
        for (int bits = 0; bits < f->infinity; bits++) {
            const float tie = (float)((defined_value(f, bits) + defined_value(f, bits + 1)) / 2);
            expect_narrowed(f, (float)defined_value(f, bits), bits);
            expect_narrowed(f, nextafterf(tie, 0), bits);
            expect_narrowed(f, tie, bits + bits % 2);
            expect_narrowed(f, nextafterf(tie, INFINITY), bits + 1);
        }
}

Test(half, values_out_of_range_saturate_to_zero_or_infinity) {
    for (const format *f = formats; f < formats + COUNT(formats); f++) {
        expect_narrowed(f, INFINITY, f->infinity);
        for (int exponent = f->bias + 1; exponent < 128; exponent++)
            expect_narrowed(f, ldexpf(1, exponent), f->infinity);
        for (int exponent = -149; exponent < -f->bias - f->fraction_bits; exponent++)
            expect_narrowed(f, ldexpf(1, exponent), 0);
    }
}

Test(half, every_nan_stays_nan) {
    for (const format *f = formats; f < formats + COUNT(formats); f++)
        for (uint32_t payload = 1; payload < 1U << 23; payload++) {
            const uint32_t bits = 0x7F800000U | payload | payload << 31;
            float value = 0;
            memcpy(&value, &bits, sizeof value);
            if ((f->narrow(value) & ~SIGN) <= f->infinity) cr_assert_fail("%#x became %#x", bits, f->narrow(value));
        }
}
