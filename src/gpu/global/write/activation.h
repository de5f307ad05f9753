/* The last step of an epilogue, on a few values at a time. problem/activation.h has the formulas. */
#pragma once

#include "gpu/global/arguments.h"

CUBEMMI_DEVICE float cubemmi_gated_f32(float gate, float x) {
    return gate == 0 ? 0 : cubemmi_mul_f32(gate, x);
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

/* Each kind has a loop of its own, so that nothing is decided for each value. */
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
        CUBEMMI_UNROLL
        for (int i = 0; i < count; i++) {
            const float z = values[i], other = aux[i], x = derivative ? other : z;
            const float gate = x > 0 ? 1 : x <= 0 ? curve->floor : x;
            values[i] = derivative ? cubemmi_mul_f32(gate, z) : cubemmi_gated_f32(gate, z);
        }
    } else if (derivative) {
        CUBEMMI_UNROLL
        for (int i = 0; i < count; i++)
            values[i] = cubemmi_mul_f32(values[i], cubemmi_smooth_derivative(curve, aux[i]));
    } else if (count > CUBEMMI_VECTOR_BYTES / 4 &&
               curve->terms <= 2) { /* the same bits, where speed is worth the code */
        CUBEMMI_UNROLL
        for (int i = 0; i < count; i++)
            values[i] = cubemmi_gated_f32(cubemmi_smooth_gate(curve, 2, values[i]), values[i]);
    } else {
        CUBEMMI_UNROLL
        for (int i = 0; i < count; i++)
            values[i] = cubemmi_gated_f32(cubemmi_smooth_gate(curve, CUBEMMI_CURVE_TERMS, values[i]), values[i]);
    }
    if (epilogue->aux_role != CUBEMM_AUX_GATE) return;
    CUBEMMI_UNROLL
    for (int i = 0; i < count; i++) values[i] = cubemmi_mul_f32(values[i], aux[i]);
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
    return cubemmi_widen_half(cubemmi_narrow_pair(value, value, type), 0, type);
}
