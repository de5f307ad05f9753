/* Every built-in activation is f(x) = x * gate(x), with a gate that rises to 1. ReLU's is a step. In f32 the others are
 * all one curve, so that a kernel needs one copy of the code:
 *
 *     gate(x) = 1 / (1 + 2^(x * exponent(q)))      gate'(x) = gate(x) * (1 - gate(x)) * steepness(q)
 *
 * where exponent and steepness are polynomials in q = min(x * x, CUBEMMI_CURVE_REACH). A gate of 0 gives 0 even for an
 * infinite x, and so does the second term of f'(x) = gate(x) + x * gate'(x). */
#pragma once

#include "base/bits.h"

#if defined(CUBEMM_CUSTOM_ACTIVATION)
#define CUBEMMI_HAS_CUSTOM_ACTIVATION 1
#define CUBEMMI_CUSTOM_ACTIVATION(z, aux, parameter) \
    ((void)(aux), (void)(parameter), (CUBEMM_CUSTOM_ACTIVATION((z), (aux), (parameter))))
#else
#define CUBEMMI_HAS_CUSTOM_ACTIVATION 0
#define CUBEMMI_CUSTOM_ACTIVATION(z, aux, parameter) ((void)(aux), (void)(parameter), (z))
#endif

enum { CUBEMMI_CURVE_TERMS = 7, CUBEMMI_CURVE_REACH = 64 };

typedef struct cubemmi_curve {
    int terms;   /* that are not 0, lowest first; none for a step */
    float floor; /* of a step: the gate at and below zero */
    float exponent[CUBEMMI_CURVE_TERMS], steepness[CUBEMMI_CURVE_TERMS];
} cubemmi_curve;

CUBEMMI_PURE bool cubemmi_is_smooth(cubemm_activation activation) {
    return activation >= CUBEMM_ACTIVATION_GELU_TANH && activation <= CUBEMM_ACTIVATION_SILU;
}

CUBEMMI_PURE bool cubemmi_reads_aux(cubemm_aux_role role) {
    return role > CUBEMM_AUX_SAVE;
}

CUBEMMI_PURE double cubemmi_step_floor(cubemm_activation activation, double parameter) {
    return activation == CUBEMM_ACTIVATION_RELU ? 0 : activation == CUBEMM_ACTIVATION_LEAKY_RELU ? parameter : 1;
}

CUBEMMI_HOST cubemmi_curve cubemmi_curve_of(cubemm_activation activation, double parameter) {
    /* The gate's logit over x. The second is a minimax fit, whose gate is within 5e-8 of the normal distribution's. */
    static const double logits[][CUBEMMI_CURVE_TERMS] = {{1.5957691216057308, 0.07135481627260025},
                                                         {1.595769054, 7.266875391e-2, -6.750120739e-5, -1.097735559e-4,
                                                          7.791544794e-6, -2.544174359e-7, 3.247714087e-9},
                                                         {1}};
    cubemmi_curve curve = CUBEMM_ZERO;
    curve.floor = (float)cubemmi_step_floor(activation, parameter);
    for (int i = 0; i < CUBEMMI_CURVE_TERMS && cubemmi_is_smooth(activation); i++) {
        const double term = logits[activation - CUBEMM_ACTIVATION_GELU_TANH][i];
        curve.terms += term != 0;
        curve.exponent[i] = (float)(term * -1.4426950408889634);
        curve.steepness[i] = (float)(term * (2 * i + 1));
    }
    return curve;
}

/* Unrolled on a GPU, a series in f64 would keep every term in two registers. */
#if defined(__CUDA_ARCH__) || defined(__HIP_DEVICE_COMPILE__)
#define CUBEMMI_SERIES _Pragma("unroll 1")
#else
#define CUBEMMI_SERIES
#endif

/* e^x, or 0 or infinity beyond 708. Not every GPU compiler brings a libm. */
CUBEMMI_SHARED double cubemmi_exp_f64(double x) {
    const int whole = x < -708 ? -1023 : x > 708 ? 1024 : x >= -708 ? (int)(x * 1.4426950408889634 + 1023.5) - 1023 : 0;
    const double rest = x < -708 || x > 708 ? 0 : x - whole * 0.6931471805599453;
    const uint64_t bits = (uint64_t)(whole + 1023) << 52;
    double scale, sum = 1, factorial = 1;
    CUBEMMI_COPY_BITS(&scale, &bits, sizeof scale);
    CUBEMMI_SERIES
    for (int i = 13; i > 0; i--) {
        factorial *= i;
        sum = sum * rest + factorial;
    }
    return sum * (1 / 6227020800.0 /* 13! */) * scale;
}

/* The normal distribution's tail beyond a >= 0, over e^(-a * a / 2), given u = 1 / (a + 5). It is a Chebyshev fit. */
CUBEMMI_SHARED double cubemmi_scaled_tail(double u) {
    static const double terms[] = {
        2.1559559295327525e-09, 7.42740534291622e-09,   -1.0621475230399166e-08, -6.617254465173867e-08,
        4.4068637298417915e-08, 4.339418366151313e-07,  -3.379689512143531e-07,  -2.77007796441691e-06,
        3.981515590561711e-06,  1.668164915076265e-05,  -4.976298521092853e-05,  -5.937586569422397e-05,
        0.0005448990935827769,  -0.0007978693725683438, -0.002993376773282214,   0.020795066797117272,
        -0.06911863870617456,   0.16502036617053392,    -0.3135331566713072,     0.4953056159699733,
        -0.6653825028900567,    0.769193049750063};
    double sum = 0;
    CUBEMMI_SERIES
    for (size_t i = 0; i < sizeof terms / sizeof *terms; i++) sum = sum * (1 - 10 * u) + terms[i];
    return sum * u;
}

/* The gate in f64, or with `derivative` f'(x). */
CUBEMMI_SHARED double cubemmi_gate_f64(cubemm_activation activation, double parameter, double x, bool derivative) {
    uint64_t bits;
    CUBEMMI_COPY_BITS(&bits, &x, sizeof bits);
    if (bits << 1 > (uint64_t)0x7FF << 53) return x; /* a NaN, whatever the compiler was told to assume */
    if (!cubemmi_is_smooth(activation)) return x > 0 ? 1 : cubemmi_step_floor(activation, parameter);
    const bool normal = activation == CUBEMM_ACTIVATION_GELU_ERF, silu = activation == CUBEMM_ACTIVATION_SILU;
    const double linear = silu ? 1 : 1.5957691216057308, cubic = silu ? 0 : 0.07135481627260025 * x * x;
    const double power = cubemmi_exp_f64(normal ? x * x / -2 : -x * (linear + cubic));
    const double inverse = 1 / (normal ? 5 + (x < 0 ? -x : x) : 1 + power);
    const double tail = normal ? power * cubemmi_scaled_tail(inverse) : inverse,
                 gate = normal && x > 0 ? 1 - tail : tail;
    const double bell = normal ? power * 0.3989422804014327 : gate * (1 - gate);
    return derivative && bell != 0 ? gate + x * bell * (normal ? 1 : linear + 3 * cubic) : gate;
}
