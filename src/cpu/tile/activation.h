/* What the activation code for one instruction set is asked to do. Its matrices are rows of words. */
#pragma once

#include "cpu/tile/matrix.h"
#include "problem/activation.h"

typedef struct cubemmi_activation_args {
    cubemmi_curve curve;
    cubemm_aux_role role;
    int rows, cols;
    cubemmi_matrix out, z;
    cubemmi_matrix aux; /* unless it is saved, or there is none */
} cubemmi_activation_args;

typedef void cubemmi_activator(const cubemmi_activation_args *args);

enum {
    CUBEMMI_CURVE_VECTORS = 4,   /* are worked on together, since each step of one waits for the last */
    CUBEMMI_LARGEST_POWER = 125, /* of 2 in the curve: beyond it the gate is 0, or 1 */
    CUBEMMI_FLAT_GATE = 128,     /* from this far out, every curve is beyond that power */
    CUBEMMI_POWER_TERMS = 6
};
