/* One layer of GPT-2's MLP, for 512 tokens, on the CPU. From the repository's root:
 *
 *     cc -O2 -I. examples/quickstart.c -lm -o quickstart && ./quickstart
 */
#define _POSIX_C_SOURCE 200809L /* for this program's clock; cubemm does not need it */
#define CUBEMM_ONLY_F32         /* which builds in half the time */
#define CUBEMM_IMPLEMENTATION
#include "cubemm.h"
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

enum { TOKENS = 512, INPUTS = 768, OUTPUTS = 3072, RUNS = 10 };

static float x[TOKENS][INPUTS], weights[OUTPUTS][INPUTS], y[TOKENS][OUTPUTS];

static double seconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}

static void randomise(float row[INPUTS]) {
    for (int i = 0; i < INPUTS; i++) row[i] = (float)rand() / (float)RAND_MAX - 0.5F;
}

/* Compares one element in each column with a sum in double precision. */
static bool is_right(void) {
    for (int col = 0; col < OUTPUTS; col++) {
        const int row = col % TOKENS;
        double sum = 0;
        for (int i = 0; i < INPUTS; i++) sum += (double)x[row][i] * weights[col][i];
        if (!(fabs(y[row][col] - sum) < 1e-4)) return false;
    }
    return true;
}

int main(void) {
    for (int row = 0; row < TOKENS; row++) randomise(x[row]);
    for (int row = 0; row < OUTPUTS; row++) randomise(weights[row]);

    /* Tensors are views: transposing the weights copies nothing. */
    const cubemm_tensor lhs = cubemm_row_major(x, CUBEMM_F32, TOKENS, INPUTS);
    const cubemm_tensor rhs = cubemm_transposed(cubemm_row_major(weights, CUBEMM_F32, OUTPUTS, INPUTS));
    const cubemm_tensor out = cubemm_row_major(y, CUBEMM_F32, TOKENS, OUTPUTS);
    cubemm_error error;
    const cubemm_options options = {.error = &error};

    double fastest = INFINITY;
    for (int run = 0; run < RUNS; run++) {
        const double start = seconds();
        if (cubemm_matmul(lhs, rhs, out, &options) != CUBEMM_OK) {
            fprintf(stderr, "%s\n", error.message);
            return EXIT_FAILURE;
        }
        fastest = fmin(fastest, seconds() - start);
    }

    /* A plan shows what the call chose. */
    cubemm_plan plan;
    char description[256];
    cubemm_plan_gemm(&plan, 1, lhs, rhs, 0, out, &options);
    cubemm_plan_describe(&plan, description, sizeof description);
    const bool right = is_right();
    printf("%s\n%.1f GFLOP/s, and the result is %s\n", description, 2e-9 * TOKENS * INPUTS * OUTPUTS / fastest,
           right ? "right" : "WRONG");
    return right ? EXIT_SUCCESS : EXIT_FAILURE;
}
