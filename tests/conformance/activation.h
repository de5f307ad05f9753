/* What an activation makes of a sum that is known to within a bound. It shares nothing with the library's. */
#ifndef CONFORMANCE_ACTIVATION_H
#define CONFORMANCE_ACTIVATION_H
#include "case.h"

/* A value before it is rounded to out's type. An infinite error stands for any infinity or NaN. */
typedef struct estimate {
    double value, error;
} estimate;

#define ACTIVATION_PARAMETER 0.375

/* Whether sums must stay near zero to show the activation's shape. */
static inline bool is_curved(const epilogue *form) {
    return form->activation >= CUBEMM_ACTIVATION_GELU_TANH;
}

static inline bool reads_aux(const epilogue *form) {
    return form->role && form->role != CUBEMM_AUX_SAVE;
}

/* Count from none, at 0, to the last of each. */
enum { ACTIVATIONS = 7, AUX_ROLES = 5 };

static inline cubemm_activation nth_activation(int64_t number) {
    return number ? (cubemm_activation)(CUBEMM_ACTIVATION_RELU + number - 1) : CUBEMM_ACTIVATION_NONE;
}

static inline cubemm_aux_role nth_aux_role(int64_t number) {
    return number ? (cubemm_aux_role)(CUBEMM_AUX_SAVE + number - 1) : CUBEMM_AUX_NONE;
}

void set_epilogue(cubemm_options *options, const epilogue *form);
/* `aux` is the element as it was read or, if it is saved, as it was stored. */
estimate activate(const epilogue *form, cubemm_type out_type, estimate z, double aux);
/* Whether rounding some value within the estimate gives this element. */
bool agrees(cubemm_type type, double found, estimate wanted);
#endif
