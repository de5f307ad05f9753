#include "activation.h"
#include "../custom_activation.h"
#include "element.h"
#include <math.h>

/* In f32 the library promises the gate f(x) / x, and f'(x), to within an absolute error. In f64 both it and this file
 * call libm, and lose a few bits to cancellation in the tails. */
typedef struct accuracy {
    double rounding, gate, slope;
} accuracy;
static const accuracy in_f32 = {0x1p-24, 0x1p-21, 0x1p-18}, in_f64 = {0x1p-52, 0x1p-49, 0x1p-44};

#define STEEPEST 1.13 /* of any built-in activation */
#define ROOT_OF_2_OVER_PI 0.79788456080286536
#define GELU_CUBIC 0.044715

void set_epilogue(cubemm_options *options, const epilogue *form) {
    options->activation = form->activation;
    options->activation_parameter = form->activation ? ACTIVATION_PARAMETER : 0;
    options->aux_role = form->role;
}

static double gate_of(cubemm_activation activation, double x) {
    if (isnan(x)) return x;
    switch (activation) {
    case CUBEMM_ACTIVATION_RELU: return x > 0;
    case CUBEMM_ACTIVATION_LEAKY_RELU: return x > 0 ? 1 : ACTIVATION_PARAMETER;
    case CUBEMM_ACTIVATION_GELU_TANH: return (1 + tanh(ROOT_OF_2_OVER_PI * (x + GELU_CUBIC * x * x * x))) / 2;
    case CUBEMM_ACTIVATION_GELU_ERF: return (1 + erf(x / sqrt(2))) / 2;
    case CUBEMM_ACTIVATION_SILU: return 1 / (1 + exp(-x));
    default: return 1;
    }
}

static double slope_of(cubemm_activation activation, double x) {
    const double gate = gate_of(activation, x);
    if (isinf(x)) return gate;
    switch (activation) {
    case CUBEMM_ACTIVATION_GELU_TANH:
        return gate + x * 2 * gate * (1 - gate) * ROOT_OF_2_OVER_PI * (1 + 3 * GELU_CUBIC * x * x);
    case CUBEMM_ACTIVATION_GELU_ERF: return gate + x * exp(-x * x / 2) * ROOT_OF_2_OVER_PI / 2;
    case CUBEMM_ACTIVATION_SILU: return gate + x * gate * (1 - gate);
    default: return gate;
    }
}

/* With one rounding. Infinity times a factor that may be zero may be either infinity, or NaN. */
static estimate product(estimate a, estimate b, const accuracy *in) {
    const double value = a.value * b.value;
    if (isinf(a.value) && b.error > 0 && fabs(b.value) <= b.error) return (estimate){0, INFINITY};
    if (isinf(b.value) && a.error > 0 && fabs(a.value) <= a.error) return (estimate){0, INFINITY};
    if (!isfinite(value)) return (estimate){value, 0};
    const double error = fabs(a.value) * b.error + a.error * (fabs(b.value) + b.error);
    return (estimate){value, error + (fabs(value) + error) * in->rounding};
}

static estimate custom(estimate z, double argument, const accuracy *in) {
    const double reach = fabs(z.value) + z.error + ACTIVATION_PARAMETER;
    const double value = CUBEMM_CUSTOM_ACTIVATION(z.value, argument, ACTIVATION_PARAMETER);
    return (estimate){value,
                      isfinite(value) ? 2 * reach * z.error + 4 * in->rounding * (reach * reach + fabs(argument)) : 0};
}

static estimate built_in(const epilogue *form, estimate z, const accuracy *in) {
    const double gate = gate_of(form->activation, z.value), value = gate == 0 ? 0 : z.value * gate;
    if (!isfinite(z.value) || !form->activation) return (estimate){value, isfinite(z.value) ? z.error : 0};
    const double relative = in->rounding * (is_curved(form) ? 1 : gate) + (is_curved(form) ? in->gate : 0);
    return (estimate){value, STEEPEST * z.error + (fabs(z.value) + z.error) * relative};
}

estimate activate(const epilogue *form, cubemm_type out_type, estimate z, double aux) {
    const accuracy *const in = out_type == CUBEMM_F64 ? &in_f64 : &in_f32;
    if (form->role == CUBEMM_AUX_DERIVATIVE)
        return product(z, (estimate){slope_of(form->activation, aux), is_curved(form) ? in->slope : 0}, in);
    if (form->role == CUBEMM_AUX_SAVE) z = (estimate){aux, 0};
    const estimate result = form->activation == CUBEMM_ACTIVATION_CUSTOM
                                ? custom(z, form->role == CUBEMM_AUX_ARGUMENT ? aux : 0, in)
                                : built_in(form, z, in);
    return form->role == CUBEMM_AUX_GATE ? product(result, (estimate){aux, 0}, in) : result;
}

bool agrees(cubemm_type type, double found, estimate wanted) {
    if (isnan(wanted.value)) return isnan(found);
    if (isinf(wanted.error)) return !isfinite(found);
    if (wanted.error == 0) return found == round_to_type(type, wanted.value);
    return found >= round_to_type(type, wanted.value - wanted.error) &&
           found <= round_to_type(type, wanted.value + wanted.error);
}
