/* Grouped-query attention in two calls. Each key and value head serves a group of query heads by broadcasting, and
 * strides pick the heads out of [token][head][channel] arrays, so nothing is copied. From the repository's root:
 *
 *     cc -O2 -I. examples/attention.c -lm -o attention && ./attention
 */
#define CUBEMM_ONLY_F32
#define CUBEMM_IMPLEMENTATION
#include "cubemm.h"
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

enum { TOKENS = 128, GROUPS = 8, GROUP_HEADS = 4, CHANNELS = 64 };

static float queries[TOKENS][GROUPS][GROUP_HEADS][CHANNELS], outputs[TOKENS][GROUPS][GROUP_HEADS][CHANNELS];
static float keys[TOKENS][GROUPS][CHANNELS], values[TOKENS][GROUPS][CHANNELS];
static float mask[TOKENS][TOKENS], scores[GROUPS][GROUP_HEADS][TOKENS][TOKENS];

/* Views [token][group][head][channel] as [group][head] matrices. An axis of extent 1 broadcasts. */
static cubemm_tensor by_head(const void *data, int64_t heads) {
    const int64_t shape[] = {GROUPS, heads, TOKENS, CHANNELS};
    const int64_t strides[] = {heads * CHANNELS, CHANNELS, GROUPS * heads * CHANNELS, 1};
    return cubemm_strided(data, CUBEMM_F32, 4, shape, strides);
}

static void softmax(float row[TOKENS]) {
    float largest = row[0], sum = 0;
    for (int i = 1; i < TOKENS; i++) largest = fmaxf(largest, row[i]);
    for (int i = 0; i < TOKENS; i++) sum += row[i] = expf(row[i] - largest);
    for (int i = 0; i < TOKENS; i++) row[i] /= sum;
}

static cubemm_status attend(cubemm_error *error) {
    const int64_t shape[] = {GROUPS, GROUP_HEADS, TOKENS, TOKENS};
    const cubemm_tensor weights = cubemm_strided(scores, CUBEMM_F32, 4, shape, NULL);
    /* The causal mask is a bias, which broadcasts over every head. */
    const cubemm_options masked = {.bias = cubemm_row_major(mask, CUBEMM_F32, TOKENS, TOKENS), .error = error};
    const cubemm_options plain = {.error = error};

    const cubemm_status status = cubemm_gemm(1 / sqrt(CHANNELS), by_head(queries, GROUP_HEADS),
                                             cubemm_transposed(by_head(keys, 1)), 0, weights, &masked);
    if (status != CUBEMM_OK) return status;
    for (int group = 0; group < GROUPS; group++)
        for (int head = 0; head < GROUP_HEADS; head++)
            for (int token = 0; token < TOKENS; token++) softmax(scores[group][head][token]);
    return cubemm_matmul(weights, by_head(values, 1), by_head(outputs, GROUP_HEADS), &plain);
}

/* One token of one head, by plain loops. */
static bool is_right(int token, int group, int head) {
    double sums[CHANNELS] = {0}, total = 0;
    for (int past = 0; past <= token; past++) {
        double score = 0;
        for (int i = 0; i < CHANNELS; i++) score += (double)queries[token][group][head][i] * keys[past][group][i];
        const double weight = exp(score / sqrt(CHANNELS));
        for (int i = 0; i < CHANNELS; i++) sums[i] += weight * values[past][group][i];
        total += weight;
    }
    for (int i = 0; i < CHANNELS; i++)
        if (!(fabs(outputs[token][group][head][i] - sums[i] / total) < 1e-5)) return false;
    return true;
}

static void randomise(float row[CHANNELS]) {
    for (int i = 0; i < CHANNELS; i++) row[i] = 2 * (float)rand() / (float)RAND_MAX - 1;
}

int main(void) {
    for (int token = 0; token < TOKENS; token++) {
        for (int future = token + 1; future < TOKENS; future++) mask[token][future] = -INFINITY;
        for (int group = 0; group < GROUPS; group++) {
            randomise(keys[token][group]);
            randomise(values[token][group]);
            for (int head = 0; head < GROUP_HEADS; head++) randomise(queries[token][group][head]);
        }
    }
    cubemm_error error;
    if (attend(&error) != CUBEMM_OK) {
        fprintf(stderr, "%s\n", error.message);
        return EXIT_FAILURE;
    }
    bool right = true;
    for (int token = 0; token < TOKENS; token++) right &= is_right(token, token % GROUPS, token / GROUPS % GROUP_HEADS);
    printf("%d query heads on %d key heads, and the result is %s\n", GROUPS * GROUP_HEADS, GROUPS,
           right ? "right" : "WRONG");
    return right ? EXIT_SUCCESS : EXIT_FAILURE;
}
