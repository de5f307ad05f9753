/* A good call, for tests to spoil. */
#ifndef UNIT_ARGUMENTS_H
#define UNIT_ARGUMENTS_H
#include "unit.h"

typedef struct arguments {
    double alpha, beta;
    cubemm_tensor lhs, rhs, out;
    cubemm_options options;
} arguments;

static inline arguments good_arguments(void) {
    const arguments good = {1, 0, DENSE(F32, 5, 2, 3), DENSE(F32, 3, 4), DENSE(F32, 5, 2, 4), CUBEMM_ZERO};
    return good;
}

/* NULL words expect a success. */
static inline void expect_answer(arguments a, const char *words) {
    cubemm_error error = {"stale"};
    cubemm_plan plan;
    a.options.error = &error;
    const cubemm_status status = cubemm_plan_gemm(&plan, a.alpha, a.lhs, a.rhs, a.beta, a.out, &a.options);
    if (!words) {
        cr_expect(status == CUBEMM_OK && !error.message[0], "%s", error.message);
        return;
    }
    cr_expect(status == CUBEMM_INVALID_ARGUMENT && strstr(error.message, words), "wanted \"%s\", but got %s: %s", words,
              cubemm_status_name(status), error.message);
    cr_expect(cubemm_run(&plan, NULL, NULL, NULL, NULL) == CUBEMM_INVALID_ARGUMENT, "a failed plan ran");
    a.options.error = NULL;
    cr_expect(cubemm_gemm(a.alpha, a.lhs, a.rhs, a.beta, a.out, &a.options) == CUBEMM_INVALID_ARGUMENT);
}

/* The rest of the arguments edit a good call, a. */
#define REFUSED(words, ...)             \
    do {                                \
        arguments a = good_arguments(); \
        __VA_ARGS__;                    \
        expect_answer(a, words);        \
    } while (0)
#define ACCEPTED(...) REFUSED(NULL, __VA_ARGS__)
#endif
