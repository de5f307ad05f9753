#pragma once

#include "api/linkage.h"

/* What follows the product, in the same pass and for float outputs. With z = alpha * lhs * rhs + beta * out + bias,
 * out = f(z), where f is options.activation. */
typedef enum cubemm_activation {
    CUBEMM_ACTIVATION_NONE = 0,
    CUBEMM_ACTIVATION_RELU = 1,
    CUBEMM_ACTIVATION_LEAKY_RELU = 2, /* options.activation_parameter is the slope below zero */
    CUBEMM_ACTIVATION_GELU_TANH = 3,
    CUBEMM_ACTIVATION_GELU_ERF = 4,
    CUBEMM_ACTIVATION_SILU = 5,
    /* The expression CUBEMM_CUSTOM_ACTIVATION(z, aux, parameter), which you define beside the implementation. */
    CUBEMM_ACTIVATION_CUSTOM = 6
} cubemm_activation;

/* The part that options.aux plays. */
typedef enum cubemm_aux_role {
    CUBEMM_AUX_NONE = 0,
    CUBEMM_AUX_SAVE = 1,       /* an output: aux = z, and out = f(aux), of the value as it was stored */
    CUBEMM_AUX_GATE = 2,       /* out = f(z) * aux, as in SwiGLU */
    CUBEMM_AUX_DERIVATIVE = 3, /* out = z * f'(aux), for a backward pass */
    CUBEMM_AUX_ARGUMENT = 4    /* for a custom activation, which otherwise gets 0 */
} cubemm_aux_role;
