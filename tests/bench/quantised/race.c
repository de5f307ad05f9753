#define _POSIX_C_SOURCE 200809L
#include "race.h"
#include <malloc.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

enum { LEAST_ROUNDS = 3, MOST_ROUNDS = 999, MEMORY_BOUND_ROWS = 2 };

typedef struct cubemm_products {
    cubemm_plan plan;
    cubemm_options options;
    cubemm_packed *packed[MAX_COPIES]; /* or NULL, to read the weights in place */
    uint16_t *rounded;                 /* the activations as bf16, if they are to be */
} cubemm_products;

typedef struct race {
    const race_rules *rules;
    bench_product product;
    int copies_in_turn;
    cubemm_products ours[GGML];
    ggml_products theirs[CONTENDERS];
} race;

static void open_ours(cubemm_products *self, const bench_product *product, cubemm_options options, bool packs) {
    const bench_weights *const weights = product->weights;
    const bool rounds = weights->type == CUBEMM_BF16 && options.precision != CUBEMM_PRECISION_FULL; /* as ggml does */
    const cubemm_tensor lhs = cubemm_row_major(NULL, rounds ? CUBEMM_BF16 : CUBEMM_F32, product->m, weights->k);
    const cubemm_tensor rhs = cubemm_transposed(cubemm_row_major(weights->data, weights->type, weights->n, weights->k));
#if defined(M_TRIM_THRESHOLD) /* a model's packed weights get fresh pages, which may be huge ones */
    if (packs) malloc_trim(0);
#endif
    for (int i = 0; packs && i < weights->copies; i++)
        require(cubemm_pack_rhs(&self->packed[i], lhs.type, product->m, rhs, &options), options.error);
    options.packed_rhs = self->packed[0];
    require(cubemm_plan_gemm(&self->plan, 1, lhs, rhs, 0, cubemm_row_major(NULL, CUBEMM_F32, product->m, weights->n),
                             &options),
            options.error);
    options.workspace_size = self->plan.workspace_size;
    options.workspace = allocate_lines(options.workspace_size);
    self->options = options;
    if (rounds) self->rounded = allocate_lines((size_t)(product->m * weights->k) * sizeof *self->rounded);
}

static double run_ours(cubemm_products *self, const bench_product *product, int first, int count) {
    const bench_weights *const weights = product->weights;
    const void *const lhs = self->rounded ? (const void *)self->rounded : product->activations;
    const double start = clock_seconds();
    for (int i = 0; i < count; i++) {
        const size_t copy = (size_t)((first + i) % weights->copies);
        if (self->rounded) round_to_bf16(self->rounded, product->activations, product->m * weights->k);
        self->options.packed_rhs = self->packed[copy];
        require(cubemm_run(&self->plan, lhs, weights->data + copy * weights->bytes, product->output, &self->options),
                self->options.error);
    }
    return clock_seconds() - start;
}

static void close_ours(const cubemm_products *self) {
    for (int i = 0; i < MAX_COPIES; i++) cubemm_packed_destroy(self->packed[i]);
    free(self->options.workspace);
    free(self->rounded);
}

/* Seconds for one product. */
static double take_turn(race *self, contender who, int round) {
    const struct timespec pause = {.tv_nsec = 2000000}; /* for the last contender's workers to fall asleep */
    const int count = self->copies_in_turn, first = round * count;
    if (self->rules->options.threads != 1) nanosleep(&pause, NULL);
    return (who < GGML ? run_ours(&self->ours[who], &self->product, first, count)
                       : ggml_products_run(&self->theirs[who], first, count)) /
           count;
}

/* Each quantises activations in its own way, which costs less than 1% of a result's typical size. */
static void compare_results(const float *expected, const float *found, size_t count) {
    double difference = 0, size = 0;
    for (size_t i = 0; i < count; i++) {
        difference += (found[i] - expected[i]) * (found[i] - expected[i]);
        size += expected[i] * expected[i];
    }
    if (sqrt(difference / size) < 0.02) return;
    fprintf(stderr, "the results differ by %g of their size\n", sqrt(difference / size));
    exit(EXIT_WRONG_RESULT);
}

static void warm_up_and_compare(race *self) {
    const size_t count = (size_t)(self->product.m * self->product.weights->n);
    float *const first = allocate_lines(count * sizeof *first);
    bool has_first = false;
    for (contender who = PACKED; who < CONTENDERS; who++) {
        if (!self->rules->runs[who]) continue;
        memset(self->product.output, 0xff, count * sizeof *first); /* NaN */
        (void)take_turn(self, who, 0);
        if (!has_first) memcpy(first, self->product.output, count * sizeof *first);
        has_first = true;
        compare_results(first, self->product.output, count);
    }
    free(first);
}

static int compare_doubles(const void *a, const void *b) {
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

static void time_contenders(race *self, double *medians) {
    double times[CONTENDERS][MOST_ROUNDS] = {{0}};
    const double end = clock_seconds() + self->rules->seconds;
    int rounds = 0;
    for (; rounds < LEAST_ROUNDS || (rounds < MOST_ROUNDS && clock_seconds() < end); rounds++)
        for (contender who = PACKED; who < CONTENDERS; who++)
            if (self->rules->runs[who]) times[who][rounds] = take_turn(self, who, rounds + 1);
    for (contender who = PACKED; who < CONTENDERS; who++) {
        qsort(times[who], (size_t)rounds, sizeof(double), compare_doubles);
        medians[who] = times[who][rounds / 2];
    }
}

race_result run_race(const race_rules *rules, const bench_weights *weights, const ggml_weights *peers, int64_t m) {
    race self = {.rules = rules, .product = {weights, m, random_floats(m * weights->k), NULL}};
    race_result result = {.kernel = "-"};
    self.product.output = allocate_lines((size_t)(m * weights->n) * sizeof(float));
    self.copies_in_turn = (int)divide_up(weights->copies, divide_up(m, MEMORY_BOUND_ROWS));
    for (contender who = PACKED; who < CONTENDERS; who++) {
        if (!rules->runs[who]) continue;
        if (who < GGML)
            open_ours(&self.ours[who], &self.product, rules->options, who == PACKED);
        else
            ggml_products_open(&self.theirs[who], &peers[who], &self.product);
    }
    warm_up_and_compare(&self);
    time_contenders(&self, result.seconds);
    const cubemm_kernel *const kernel = self.ours[rules->runs[PACKED] ? PACKED : IN_PLACE].plan.kernel;
    if (kernel) result.kernel = kernel->name;
    for (contender who = PACKED; who < CONTENDERS; who++) {
        if (!rules->runs[who]) continue;
        if (who < GGML)
            close_ours(&self.ours[who]);
        else
            ggml_products_close(&self.theirs[who]);
    }
    free(self.product.activations);
    free(self.product.output);
    return result;
}
