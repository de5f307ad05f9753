/* The last step of an epilogue, on a few values at a time. problem/activation.h has the formulas. */
#pragma once

#include "gpu/global/arguments.h"

CUBEMMI_DEVICE float cubemmi_gated_f32(float gate, float x) {
    const float product = cubemmi_mul_f32(gate, x);
    return gate == 0 ? 0 : product;
}

CUBEMMI_DEVICE float cubemmi_curve_polynomial(const float *terms, int count, float x) {
    const float square = cubemmi_mul_f32(x, x), q = square < CUBEMMI_CURVE_REACH ? square : (float)CUBEMMI_CURVE_REACH;
    float sum = terms[count - 1];
    CUBEMMI_UNROLL
    for (int i = count - 2; i >= 0; i--) sum = cubemmi_fma_f32(sum, q, terms[i]);
    return sum;
}

CUBEMMI_DEVICE float cubemmi_smooth_gate(const cubemmi_curve *curve, int terms, float x) {
    const float exponent = cubemmi_mul_f32(x, cubemmi_curve_polynomial(curve->exponent, terms, x));
    return cubemmi_quick_inverse(1 + cubemmi_quick_exp2(exponent));
}

CUBEMMI_DEVICE float cubemmi_smooth_derivative(const cubemmi_curve *curve, float x) {
    const float gate = cubemmi_smooth_gate(curve, CUBEMMI_CURVE_TERMS, x);
    return cubemmi_fma_f32(cubemmi_gated_f32(cubemmi_fma_f32(-gate, gate, gate), x),
                           cubemmi_curve_polynomial(curve->steepness, CUBEMMI_CURVE_TERMS, x), gate);
}

CUBEMMI_DEVICE void cubemmi_rectify(float *values, int count) {
    CUBEMMI_UNROLL
    for (int i = 0; i < count; i++) values[i] = cubemmi_positive_part(values[i]);
}

/* ReLU, and the curves of two terms: SiLU and tanh's GELU. The general code would give them the same bits. */
CUBEMMI_DEVICE void cubemmi_activate_common(float *values, int count, const cubemmi_curve *curve) {
    if (!curve->terms) {
        cubemmi_rectify(values, count);
        return;
    }
    CUBEMMI_UNROLL
    for (int i = 0; i < count; i++) values[i] = cubemmi_gated_f32(cubemmi_smooth_gate(curve, 2, values[i]), values[i]);
}

/* Any activation. Each kind has a loop of its own, so that nothing is decided for each value. */
CUBEMMI_DEVICE void cubemmi_activate_f32(float *values, const float *aux, int count, const cubemmi_epilogue *epilogue) {
    const cubemmi_curve *const curve = &epilogue->curve;
    const bool derivative = epilogue->aux_role == CUBEMM_AUX_DERIVATIVE;
    if (CUBEMMI_HAS_CUSTOM_ACTIVATION && epilogue->activation == CUBEMM_ACTIVATION_CUSTOM) {
        CUBEMMI_UNROLL
        for (int i = 0; i < count; i++) {
            const float z = values[i], argument = epilogue->aux_role == CUBEMM_AUX_ARGUMENT ? aux[i] : 0;
            values[i] = (float)CUBEMMI_CUSTOM_ACTIVATION(z, argument, epilogue->parameter.f32);
        }
    } else if (!curve->terms) {
        const float floor = curve->floor;
        CUBEMMI_UNROLL
        for (int i = 0; i < count; i++) {
            const float z = values[i], other = aux[i], x = derivative ? other : z, below = x <= 0 ? floor : x;
            const float gate = x > 0 ? 1 : below, product = cubemmi_mul_f32(gate, z);
            values[i] = gate == 0 && !derivative ? 0 : product;
        }
    } else if (derivative) {
        CUBEMMI_UNROLL
        for (int i = 0; i < count; i++)
            values[i] = cubemmi_mul_f32(values[i], cubemmi_smooth_derivative(curve, aux[i]));
    } else {
        CUBEMMI_UNROLL
        for (int i = 0; i < count; i++)
            values[i] = cubemmi_gated_f32(cubemmi_smooth_gate(curve, CUBEMMI_CURVE_TERMS, values[i]), values[i]);
    }
}

CUBEMMI_DEVICE double cubemmi_activated_f64(double z, double aux, const cubemmi_epilogue *epilogue) {
    const bool derivative = epilogue->aux_role == CUBEMM_AUX_DERIVATIVE;
    const double parameter = epilogue->parameter.f64;
    if (CUBEMMI_HAS_CUSTOM_ACTIVATION && epilogue->activation == CUBEMM_ACTIVATION_CUSTOM) {
        const double argument = epilogue->aux_role == CUBEMM_AUX_ARGUMENT ? aux : 0;
        z = (double)CUBEMMI_CUSTOM_ACTIVATION(z, argument, parameter);
    } else {
        const double gate = cubemmi_gate_f64(epilogue->activation, parameter, derivative ? aux : z, derivative);
        z = gate == 0 && !derivative ? 0 : cubemmi_mul_f64(gate, z);
    }
    return epilogue->aux_role == CUBEMM_AUX_GATE ? cubemmi_mul_f64(z, aux) : z;
}

/* The value that storing it as f16 or bf16 keeps. */
CUBEMMI_DEVICE float cubemmi_as_stored(float value, cubemm_type type) {
    return cubemmi_copy_f32(cubemmi_widen_half(cubemmi_narrow_pair(value, value, type), 0, type));
}
