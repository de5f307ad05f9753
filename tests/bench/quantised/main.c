// Llama-3-8B's linear layers with each of ggml's types, against ggml's CPU back end. From the repository's root:
//
//     cc -O2 -I. tests/bench/{quantised/*.c,common.c} tests/implementation.c -lm -ldl -o bench-quantised
#include "race.h"
#include <limits.h>
#include <malloc.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* Above so many rows only arithmetic counts, so a quarter of a layer's columns, or the fewest, stands for it. */
enum { MOST_ROWS_FOR_WHOLE_LAYERS = 128, FEWEST_COLUMNS = 1024, MOST_TYPES = 64 };

#define ALL_TYPES "q8_0,q4_0,q4_1,q5_0,q5_1,q2_k,q3_k,q4_k,q5_k,q6_k,iq4_nl,iq4_xs,mxfp4,nvfp4,tq2_0,f16,bf16"

static const char usage[] =
    "usage: [BENCH_GGML=libggml-cpu.so] bench-quantised [OPTION VALUE]...\n"
    "  --types         " ALL_TYPES "\n"
    "  --rows          1,2,4,8,32,512: the values of M\n"
    "  --layers        attention,key,up,down\n"
    "  --ways          packed,in-place: where cubemm reads the weights\n"
    "  --threads       1, for every contender\n"
    "  --milliseconds  150, for each case, or as long as three rounds take\n"
    "  --precision     int8, which narrows activations as ggml does; or full\n"
    "  --kernel        forces the kernel of this name\n"
    "The values shown first are the defaults. A ratio is the time of ggml's faster way over cubemm's.";

typedef struct settings {
    const char *types, *rows, *layers, *ways, *threads, *milliseconds, *precision, *kernel;
} settings;

typedef struct layer {
    const char *name;
    int64_t n, k;
} layer;

static const layer layers[] = {
    {"attention", 4096, 4096}, {"key", 1024, 4096}, {"up", 14336, 4096}, {"down", 4096, 14336}};

/* Of some cases' ratios, for each of cubemm's ways. */
typedef struct summary {
    const char *name;
    int cases;
    double logarithms[GGML], least[GGML];
} summary;

static void add_to_summary(summary *self, const summary *more) {
    if (!more->cases) return;
    for (contender way = PACKED; way < GGML; way++) {
        self->logarithms[way] += more->logarithms[way];
        self->least[way] = self->cases ? fmin(self->least[way], more->least[way]) : more->least[way];
    }
    self->cases += more->cases;
}

/* 0 is a figure that was not measured. */
static void print_figure(double figure, int decimals) {
    if (figure > 0)
        printf(" %9.*f", decimals, figure);
    else
        printf(" %9s", "-");
}

static void print_summary(const summary *self) {
    if (!self->cases) return;
    printf("%-10s %5d", self->name, self->cases);
    for (contender way = PACKED; way < GGML; way++) {
        print_figure(self->least[way] > 0 ? exp(self->logarithms[way] / self->cases) : 0, 2);
        print_figure(self->least[way], 2);
    }
    printf("\n");
}

static summary print_case(const bench_weights *weights, const char *name, int64_t m, const race_result *result) {
    const double *const seconds = result->seconds;
    const double ours = seconds[seconds[PACKED] > 0 ? PACKED : IN_PLACE];
    const double theirs = seconds[GGML_REPACKED] > 0 ? fmin(seconds[GGML], seconds[GGML_REPACKED]) : seconds[GGML];
    summary one = {.cases = theirs > 0};
    printf("%-6s %-9s %4lld %6lld %6lld %6.1f %7.1f", cubemm_type_name(weights->type), name, (long long)m,
           (long long)weights->n, (long long)weights->k, (double)weights->bytes / ours / 1e9,
           2 * (double)(m * weights->n * weights->k) / ours / 1e9);
    for (contender who = PACKED; who < CONTENDERS; who++) print_figure(seconds[who] * 1e6, 0);
    for (contender way = PACKED; way < GGML; way++) {
        one.least[way] = seconds[way] > 0 ? theirs / seconds[way] : 0;
        one.logarithms[way] = one.least[way] > 0 ? log(one.least[way]) : 0;
        print_figure(one.least[way], 2);
    }
    printf("  %s\n", result->kernel);
    fflush(stdout);
    return one;
}

static int64_t columns_for(const layer *shape, int64_t m) {
    if (m <= MOST_ROWS_FOR_WHOLE_LAYERS) return shape->n;
    return shape->n / 4 > FEWEST_COLUMNS ? shape->n / 4 : FEWEST_COLUMNS;
}

/* Takes from the list all the next values of M that can share one set of weights. */
static void measure_some_rows(summary *total, race_rules rules, cubemm_type type, const layer *shape,
                              const char **list) {
    char word[WORD_SIZE];
    const char *rest = *list;
    take_word(&rest, word);
    const bench_weights weights = random_weights(type, columns_for(shape, parse_count(word)), shape->k);
    ggml_weights peers[CONTENDERS];
    for (contender who = GGML; who < CONTENDERS; who++)
        rules.runs[who] = rules.runs[who] && ggml_weights_open(&peers[who], &weights, who == GGML_REPACKED);
    for (rest = *list; take_word(&rest, word) && columns_for(shape, parse_count(word)) == weights.n; *list = rest) {
        const race_result result = run_race(&rules, &weights, peers, parse_count(word));
        const summary one = print_case(&weights, shape->name, parse_count(word), &result);
        add_to_summary(total, &one);
    }
    for (contender who = GGML; who < CONTENDERS; who++)
        if (rules.runs[who]) ggml_weights_close(&peers[who]);
    free(weights.data);
}

static summary measure_type(const race_rules *rules, cubemm_type type, const settings *chosen) {
    summary total = {.name = cubemm_type_name(type)};
    for (int i = 0; i < COUNT_OF(layers); i++)
        for (const char *rows = chosen->rows; *rows && has_word(chosen->layers, layers[i].name);)
            measure_some_rows(&total, *rules, type, &layers[i], &rows);
    return total;
}

static void check_words(const char *list, const char *allowed) {
    char word[WORD_SIZE];
    if (!*list) die("%s", usage);
    while (take_word(&list, word))
        if (!has_word(allowed, word)) die("'%s' is not one of %s", word, allowed);
}

static settings read_settings(int argc, char **argv) {
    static const char *const names[] = {"--types",   "--rows",         "--layers",    "--ways",
                                        "--threads", "--milliseconds", "--precision", "--kernel"};
    const settings all = {ALL_TYPES, "1,2,4,8,32,512", "attention,key,up,down", "packed,in-place", "1", "150", "int8",
                          NULL};
    settings chosen = all;
    const char **const values[] = {&chosen.types,   &chosen.rows,         &chosen.layers,    &chosen.ways,
                                   &chosen.threads, &chosen.milliseconds, &chosen.precision, &chosen.kernel};
    char word[WORD_SIZE];
    for (int i = 1; i < argc; i += 2) {
        int option = 0;
        while (option < COUNT_OF(names) && strcmp(argv[i], names[option]) != 0) option++;
        if (option == COUNT_OF(names) || i + 1 == argc) die("%s", usage);
        *values[option] = argv[i + 1];
    }
    check_words(chosen.types, all.types);
    check_words(chosen.layers, all.layers);
    check_words(chosen.ways, all.ways);
    if (!has_word("int8,full", chosen.precision) || parse_count(chosen.threads) == 0) die("%s", usage);
    for (const char *list = chosen.rows; take_word(&list, word);)
        if (parse_count(word) == 0) die("a product needs a row");
    return chosen;
}

static const cubemm_kernel *find_kernel(const char *name) {
    for (int i = 0; i < cubemm_cpu_kernel_count(); i++)
        if (strcmp(cubemm_cpu_kernel(i)->name, name) == 0) return cubemm_cpu_kernel(i);
    die("there is no kernel %s", name);
}

static race_rules rules_of(const settings *chosen, cubemm_error *error) {
    race_rules rules = {.options = {.threads = (int)parse_count(chosen->threads), .error = error}};
    rules.options.precision = strcmp(chosen->precision, "int8") == 0 ? CUBEMM_PRECISION_INT8 : CUBEMM_PRECISION_FULL;
    rules.options.kernel = chosen->kernel ? find_kernel(chosen->kernel) : NULL;
    require(cubemm_pool_create(&rules.options.pool, &rules.options), error);
    rules.runs[PACKED] = has_word(chosen->ways, "packed");
    rules.runs[IN_PLACE] = has_word(chosen->ways, "in-place");
    rules.runs[GGML] = rules.runs[GGML_REPACKED] = ggml_open(rules.options.threads);
    rules.seconds = (double)parse_count(chosen->milliseconds) / 1000;
    return rules;
}

int main(int argc, char **argv) {
    const settings chosen = read_settings(argc, argv);
    cubemm_error error;
    const race_rules rules = rules_of(&chosen, &error);
    summary types[MOST_TYPES] = {{0}}, overall[] = {{.name = "quantised"}, {.name = "16-bit"}};
#if defined(M_MMAP_MAX) /* keep freed memory, since fresh pages would take longer than all the races */
    mallopt(M_MMAP_MAX, 0);
    mallopt(M_TRIM_THRESHOLD, INT_MAX);
#endif
    if (rules.runs[GGML] && !ggml_has_avx2()) printf("This ggml has no AVX2 code, so on x86 it is no peer.\n");
    printf("%49s %-39s %s\n", "", "microseconds", "ratios");
    printf("%-6s %-9s %4s %6s %6s %6s %7s %9s %9s %9s %9s %9s %9s\n", "type", "layer", "M", "N", "K", "GB/s", "GFLOP/s",
           "packed", "in place", "ggml", "repacked", "packed", "in place");
    for (int i = 0; i < MOST_TYPES; i++) {
        const cubemm_type type = (cubemm_type)(CUBEMM_F32 + i);
        if (!has_word(chosen.types, cubemm_type_name(type))) continue;
        types[i] = measure_type(&rules, type, &chosen);
        add_to_summary(&overall[is_16_bit(type)], &types[i]);
    }
    if (rules.runs[GGML])
        printf("\n%-10s %5s %9s %9s %9s %9s\n", "geo. mean", "cases", "packed", "least", "in place", "least");
    for (int i = 0; i < MOST_TYPES; i++) print_summary(&types[i]);
    for (int i = 0; i < COUNT_OF(overall); i++) print_summary(&overall[i]);
    cubemm_pool_destroy(rules.options.pool);
    return EXIT_SUCCESS;
}
