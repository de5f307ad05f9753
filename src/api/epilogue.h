#pragma once

#include "api/linkage.h"

/* What follows the product, in the same pass and for float outputs. With z = alpha * lhs * rhs + beta * out + bias,
 * out = f(z), where f is options.activation. No value in this file is one of cuBLASLt's epilogues. */
typedef enum cubemm_activation {
    CUBEMM_ACTIVATION_NONE = 0,
    CUBEMM_ACTIVATION_RELU = 2561,
    CUBEMM_ACTIVATION_LEAKY_RELU = 2562, /* options.activation_parameter is the slope below zero */
    CUBEMM_ACTIVATION_GELU_TANH = 2563,
    CUBEMM_ACTIVATION_GELU_ERF = 2564,
    CUBEMM_ACTIVATION_SILU = 2565,
    /* The expression CUBEMM_CUSTOM_ACTIVATION(z, aux, parameter), which you define beside the implementation. */
    CUBEMM_ACTIVATION_CUSTOM = 2566
} cubemm_activation;

/* The part that options.aux plays. */
typedef enum cubemm_aux_role {
    CUBEMM_AUX_NONE = 0,
    CUBEMM_AUX_SAVE = 2817,       /* an output: aux = z, and out = f(aux), of the value as it was stored */
    CUBEMM_AUX_GATE = 2818,       /* out = f(z) * aux, as in SwiGLU */
    CUBEMM_AUX_DERIVATIVE = 2819, /* out = z * f'(aux), for a backward pass */
    CUBEMM_AUX_ARGUMENT = 2820    /* for a custom activation, which otherwise gets 0 */
} cubemm_aux_role;

/* The part of each matrix of out that is computed, with its diagonal. The rest of out, of the bias and of aux is
 * neither read nor written. The values are CBLAS's. */
typedef enum cubemm_triangle {
    CUBEMM_TRIANGLE_NONE = 0, /* all of it */
    CUBEMM_TRIANGLE_UPPER = 121,
    CUBEMM_TRIANGLE_LOWER = 122
} cubemm_triangle;
