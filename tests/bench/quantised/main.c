// Llama-3-8B's linear layers with quantised weights, against ggml's CPU back end. From the repository's root:
//
//     cc -O2 -I. tests/bench/{quantised/*.c,common.c} tests/implementation.c -lm -ldl -o bench-quantised
#define _POSIX_C_SOURCE 200809L
#include "ggml.h"
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

enum { CONTENDERS = 3, LEAST_ROUNDS = 3, MOST_ROUNDS = 15, DISTINCT_ROWS = 61, COMPUTE_BOUND_ROWS = 128 };

static const char usage[] = "usage: [BENCH_GGML=libggml-cpu.so] bench-quantised [OPTION VALUE]...\n"
                            "  --types       q4_0,q8_0,q4_k (the default), q6_k, mxfp4\n"
                            "  --rows        values of M; the default is 1,16,512\n"
                            "  --layers      attention,key,up,down (the default)\n"
                            "  --threads     for every contender; the default is 1\n"
                            "  --precision   int8 (the default), which is what ggml does, or full\n"
                            "  --kernel      forces the kernel of this name\n";

typedef struct settings {
    const char *types, *rows, *layers, *threads, *precision, *kernel;
} settings;

typedef struct race {
    bench_layer layer;
    cubemm_plan plan;
    cubemm_options options;
    ggml_layer peers[CONTENDERS];
    bool runs[CONTENDERS]; /* cubemm, ggml, and ggml with repacked weights */
} race;

static void require(cubemm_status status, const cubemm_error *error) {
    if (status != CUBEMM_OK) die("%s", error->message);
}

static float *random_floats(int64_t count) {
    float *const values = resize_array(NULL, (size_t)count, sizeof *values);
    for (int64_t i = 0; i < count; i++) values[i] = (float)(rand() % 1000 + rand() % 1000 - 999) / 1000;
    return values;
}

/* The weights of a turn are several times a cache's size, or where arithmetic takes all the time, just above it. */
static void make_layer(bench_layer *layer) {
    const size_t row_bytes = cubemm_storage_size(layer->type, layer->k);
    const int64_t wanted_bytes = layer->m < COMPUTE_BOUND_ROWS ? 192 << 20 : 33000000;
    float *const rows = random_floats(DISTINCT_ROWS * layer->k);
    cubemm_error error;
    layer->weight_bytes = row_bytes * (size_t)layer->n;
    layer->copies = (int)smaller(divide_up(wanted_bytes, (int64_t)layer->weight_bytes), MAX_COPIES);
    layer->weights = resize_array(NULL, (size_t)layer->copies, layer->weight_bytes);
    layer->activations = random_floats(layer->m * layer->k);
    layer->output = resize_array(NULL, (size_t)(layer->m * layer->n), sizeof(float));
    require(cubemm_quantize(cubemm_row_major(rows, CUBEMM_F32, DISTINCT_ROWS, layer->k),
                            cubemm_row_major(layer->weights, layer->type, DISTINCT_ROWS, layer->k),
                            &(cubemm_options){.error = &error}),
            &error);
    for (size_t row = DISTINCT_ROWS; row < (size_t)(layer->copies * layer->n); row++)
        memcpy(layer->weights + row * row_bytes, layer->weights + row % (size_t)layer->n % DISTINCT_ROWS * row_bytes,
               row_bytes);
    free(rows);
}

/* Seconds for one layer. */
static double take_turn(const race *self, int contender) {
    const bench_layer *const layer = &self->layer;
    const struct timespec pause = {.tv_nsec = 4000000}; /* for the last contender's workers to fall asleep */
    nanosleep(&pause, NULL);
    const double start = clock_seconds();
    if (contender) ggml_layer_run(&self->peers[contender]);
    for (size_t copy = 0; !contender && copy < (size_t)layer->copies; copy++)
        require(cubemm_run(&self->plan, layer->activations, layer->weights + copy * layer->weight_bytes, layer->output,
                           &self->options),
                self->options.error);
    return (clock_seconds() - start) / layer->copies;
}

/* The two quantise activations in their own ways, each of which costs less than 1% of a result's typical size. */
static void compare_results(const race *self, int contender) {
    const size_t count = (size_t)(self->layer.m * self->layer.n);
    float *const theirs = resize_array(NULL, count, sizeof *theirs);
    double difference = 0, size = 0;
    ggml_layer_read(&self->peers[contender], theirs, count * sizeof *theirs);
    for (size_t i = 0; i < count; i++) {
        difference += pow(theirs[i] - self->layer.output[i], 2);
        size += pow(theirs[i], 2);
    }
    free(theirs);
    if (sqrt(difference / size) < 0.02) return;
    fprintf(stderr, "the results differ by %g of their size\n", sqrt(difference / size));
    exit(EXIT_WRONG_RESULT);
}

static int compare_doubles(const void *a, const void *b) {
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

/* Median times. The first round only warms up, and every other one goes backwards. */
static void time_contenders(const race *self, double *seconds) {
    double times[CONTENDERS][MOST_ROUNDS] = {{0}};
    int rounds = 0;
    for (int i = 0; i < CONTENDERS; i++) {
        if (self->runs[i]) (void)take_turn(self, i);
        if (self->runs[i] && i) compare_results(self, i);
    }
    for (const double start = clock_seconds();
         rounds < LEAST_ROUNDS || (rounds < MOST_ROUNDS && clock_seconds() < start + 0.8); rounds++)
        for (int turn = 0; turn < CONTENDERS; turn++) {
            const int i = rounds % 2 ? CONTENDERS - 1 - turn : turn;
            if (self->runs[i]) times[i][rounds] = take_turn(self, i);
        }
    for (int i = 0; i < CONTENDERS; i++) {
        qsort(times[i], (size_t)rounds, sizeof(double), compare_doubles);
        seconds[i] = times[i][rounds / 2];
    }
}

static void measure(bench_layer shape, cubemm_options options, bool has_ggml) {
    race self = {.layer = shape, .options = options, .runs = {true}};
    bench_layer *const layer = &self.layer;
    double seconds[CONTENDERS];
    make_layer(layer);
    require(cubemm_plan_gemm(&self.plan, 1, cubemm_row_major(NULL, CUBEMM_F32, layer->m, layer->k),
                             cubemm_transposed(cubemm_row_major(NULL, layer->type, layer->n, layer->k)), 0,
                             cubemm_row_major(NULL, CUBEMM_F32, layer->m, layer->n), &options),
            options.error);
    self.options.workspace_size = self.plan.workspace_size;
    self.options.workspace = resize_array(NULL, self.plan.workspace_size, 1);
    for (int i = 1; has_ggml && i < CONTENDERS; i++) self.runs[i] = ggml_layer_open(&self.peers[i], layer, i == 2);
    time_contenders(&self, seconds);
    printf("%-6s %4lld %6lld %6lld %10.1f %6.1f %7.1f", cubemm_type_name(layer->type), (long long)layer->m,
           (long long)layer->n, (long long)layer->k, seconds[0] * 1e6, (double)layer->weight_bytes / seconds[0] / 1e9,
           2 * (double)(layer->m * layer->n * layer->k) / seconds[0] / 1e9);
    for (int i = 1; i < CONTENDERS; i++) {
        if (self.runs[i]) ggml_layer_close(&self.peers[i]);
        if (self.runs[i])
            printf(" %8.2f", seconds[i] / seconds[0]);
        else
            printf(" %8s", "-");
    }
    printf("  %s\n", self.plan.kernel->name);
    fflush(stdout);
    free(self.options.workspace);
    free(layer->weights);
    free(layer->activations);
    free(layer->output);
}

static settings read_settings(int argc, char **argv) {
    static const char *const names[] = {"--types", "--rows", "--layers", "--threads", "--precision", "--kernel"};
    settings chosen = {"q4_0,q8_0,q4_k", "1,16,512", "attention,key,up,down", "1", "int8", NULL};
    const char **const values[] = {&chosen.types,   &chosen.rows,      &chosen.layers,
                                   &chosen.threads, &chosen.precision, &chosen.kernel};
    for (int i = 1; i < argc; i += 2) {
        int option = 0;
        while (option < COUNT_OF(names) && strcmp(argv[i], names[option]) != 0) option++;
        if (option == COUNT_OF(names) || i + 1 == argc) die("%s", usage);
        *values[option] = argv[i + 1];
    }
    if (!has_word("int8,full", chosen.precision)) die("%s", usage);
    return chosen;
}

static const cubemm_kernel *find_kernel(const char *name) {
    for (int i = 0; i < cubemm_cpu_kernel_count(); i++)
        if (strcmp(cubemm_cpu_kernel(i)->name, name) == 0) return cubemm_cpu_kernel(i);
    die("there is no kernel %s", name);
}

int main(int argc, char **argv) {
    static const struct {
        const char *name;
        int64_t n, k;
    } layers[] = {{"attention", 4096, 4096}, {"key", 1024, 4096}, {"up", 14336, 4096}, {"down", 4096, 14336}};
    const settings chosen = read_settings(argc, argv);
    cubemm_error error;
    cubemm_options options = {.threads = (int)parse_count(chosen.threads), .error = &error};
    const bool has_ggml = ggml_open(options.threads);
    char rows[WORD_SIZE];
    options.precision = strcmp(chosen.precision, "int8") == 0 ? CUBEMM_PRECISION_INT8 : CUBEMM_PRECISION_FULL;
    options.kernel = chosen.kernel ? find_kernel(chosen.kernel) : NULL;
    require(cubemm_pool_create(&options.pool, &options), &error);
    printf("%s; a ratio is its time over cubemm's\n", !has_ggml         ? "no ggml"
                                                      : ggml_has_avx2() ? "ggml with AVX2"
                                                                        : "ggml without AVX2");
    printf("%-6s %4s %6s %6s %10s %6s %7s %8s %8s\n", "type", "M", "N", "K", "us", "GB/s", "GFLOP/s", "ggml",
           "repacked");
    for (cubemm_type type = CUBEMM_Q8_0; type <= CUBEMM_MXFP4; type++)
        for (const char *list = chosen.rows; has_word(chosen.types, cubemm_type_name(type)) && take_word(&list, rows);)
            for (int i = 0; i < COUNT_OF(layers); i++)
                if (has_word(chosen.layers, layers[i].name))
                    measure((bench_layer){.type = type, .m = parse_count(rows), .n = layers[i].n, .k = layers[i].k},
                            options, has_ggml);
    cubemm_pool_destroy(options.pool);
    return EXIT_SUCCESS;
}
