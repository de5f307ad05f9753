/* Every test build of the library has this activation. It is not linear, so it shows if it meets a partial sum. */
#ifndef CUBEMM_CUSTOM_ACTIVATION
#define CUBEMM_CUSTOM_ACTIVATION(z, aux, parameter) ((z) * ((z) + (parameter)) - (aux))
#endif
