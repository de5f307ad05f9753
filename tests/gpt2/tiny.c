/* A tiny GPT-2 with random weights, which owes nothing to cubemm or to examples/gpt2.c.
 *
 *     tiny write [VARIANT]                    writes its folder's files here
 *     tiny judge GIVEN SLACK [VARIANT] <ids   checks that each token after the first GIVEN has a logit within SLACK of
 *                                             the best, and that the file `logits` has every logit within SLACK
 *
 * A VARIANT is F16, BF16, head-only (which names the embeddings lm_head), or a line of config.json.
 */
#include <math.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { WIDTH = 64, HEADS = 4, CHANNELS = WIDTH / HEADS, DEPTH = 2, POSITIONS = 48, VOCABULARY = 256 + 9 + 1 };

#ifndef HIDDEN
#define HIDDEN (4 * WIDTH)
#endif

static const char *variant = "";

static bool is(const char *word) {
    return strstr(variant, word) != NULL;
}

typedef struct block {
    float ln_1[2][WIDTH], ln_2[2][WIDTH];
    /* The last row of each is its bias. */
    float qkv[WIDTH + 1][3 * WIDTH], mix[WIDTH + 1][WIDTH], up[WIDTH + 1][HIDDEN], down[HIDDEN + 1][WIDTH];
} block;

static union {
    struct {
        float wte[VOCABULARY][WIDTH], wpe[POSITIONS][WIDTH], ln_f[2][WIDTH];
        block blocks[DEPTH];
        float lm_head[VOCABULARY][WIDTH];
    } named;
    float all[(2 * VOCABULARY + POSITIONS + 2) * WIDTH + DEPTH * sizeof(block) / sizeof(float)];
} weights;

static void randomise(void) {
    uint32_t state = 1;
    for (size_t i = 0; i < sizeof weights / sizeof(float); i++) {
        state = state * 1664525 + 1013904223;
        weights.all[i] = (float)(state >> 8) / 0x1p25F - 0.25F;
    }
    for (int i = 0; i < WIDTH; i++) {
        weights.named.ln_f[0][i] += (float)(i % 2 ? 1 : -1); /* or tied embeddings would favour repeating a token */
        for (block *each = weights.named.blocks; each < weights.named.blocks + DEPTH; each++)
            each->ln_1[0][i] += 1, each->ln_2[0][i] += 1;
        weights.named.wte[VOCABULARY - 1][i] = weights.named.lm_head[VOCABULARY - 1][i] = 0; /* or the text might end */
    }
}

static int element_size(void) {
    return is("F16") ? 2 : 4;
}

/* Cuts a weight, which is below 2, to what the file's type holds. Returns those bits. */
static uint32_t narrow(float *weight) {
    uint32_t bits;
    memcpy(&bits, weight, sizeof bits);
    if (!is("F16")) return bits;
    const int dropped = is("BF16") ? 16 : 13;
    const uint32_t sign = bits >> 31 << 15;
    bits = bits >> dropped << dropped;
    memcpy(weight, &bits, sizeof bits);
    if (is("BF16")) return bits >> 16;
    if (fabsf(*weight) >= 0x1p-14F) return sign | (((bits & INT32_MAX) >> 13) - ((127 - 15) << 10));
    *weight = truncf(*weight * 0x1p24F) / 0x1p24F;
    return sign | (uint32_t)(fabsf(*weight) * 0x1p24F);
}

static char header[8192];

static void describe(int layer, const char *name, const char *part, const float *data, int rows, int cols) {
    char prefix[32] = "", shape[32] = "";
    const long start = (data - weights.all) * element_size();
    const size_t length = strlen(header);
    if (layer >= 0) snprintf(prefix, sizeof prefix, "%sh.%d.", layer ? "transformer." : "", layer); /* both occur */
    if (rows > 1) snprintf(shape, sizeof shape, "%d, ", rows);
    snprintf(header + length, sizeof header - length,
             "%c\"%s%s.%s\":{\"dtype\":\"%s\",\"shape\":[%s%d],\"data_offsets\":[%ld,%ld]}", length ? ',' : '{', prefix,
             name, part, is("F16") ? variant : "F32", shape, cols, start, start + (long)element_size() * rows * cols);
}

static void describe_pair(int layer, const char *name, const void *data, int rows, int cols) {
    describe(layer, name, "weight", data, rows, cols);
    describe(layer, name, "bias", (const float *)data + rows * cols, 1, cols);
}

static int write_model(void) {
    const bool untied = is("tie_word_embeddings");
    describe(-1, is("head-only") ? "lm_head" : "wte", "weight", weights.named.wte[0], VOCABULARY, WIDTH);
    if (untied) describe(-1, "lm_head", "weight", weights.named.lm_head[0], VOCABULARY, WIDTH);
    describe(-1, "wpe", "weight", weights.named.wpe[0], POSITIONS, WIDTH);
    describe_pair(-1, "ln_f", weights.named.ln_f, 1, WIDTH);
    for (int i = 0; i < DEPTH; i++) {
        const block *const each = &weights.named.blocks[i];
        describe_pair(i, "ln_1", each->ln_1, 1, WIDTH);
        describe_pair(i, "ln_2", each->ln_2, 1, WIDTH);
        describe_pair(i, "attn.c_attn", each->qkv, WIDTH, 3 * WIDTH);
        describe_pair(i, "attn.c_proj", each->mix, WIDTH, WIDTH);
        describe_pair(i, "mlp.c_fc", each->up, WIDTH, HIDDEN);
        describe_pair(i, "mlp.c_proj", each->down, HIDDEN, WIDTH);
    }
    const uint64_t header_size = strlen(header) + 1;
    FILE *const model = fopen("model.safetensors", "wb"), *const config = fopen("config.json", "w");
    FILE *const merges = fopen("merges.txt", "w");
    if (!model || !config || !merges) exit(EXIT_FAILURE);
    fwrite(&header_size, sizeof header_size, 1, model);
    fprintf(model, "%s}", header);
    for (float *each = weights.all; each < weights.named.lm_head[0] + untied * VOCABULARY * WIDTH; each++) {
        const uint32_t bits = narrow(each);
        fwrite(&bits, (size_t)element_size(), 1, model);
    }
    fputs("{\n", config);
    if (is(":")) fprintf(config, "%s,\n", variant);
    fprintf(config, "\"n_embd\": %d,\n\"n_head\": %d,\n\"n_layer\": %d,\n\"n_positions\": %d,\n\"vocab_size\": %d\n}\n",
            WIDTH, HEADS, DEPTH, POSITIONS, VOCABULARY);
    /* These are the tokens 256 to 264. Below them, ! is 0, a is 64, a line feed 198 and a space 220. */
    fputs("#version: 0.2\nĠ t\nh e\nĠt he\n' s\na a\nĠ Ġ\na 1\nÃ ©\nf Ã©\n", merges);
    return fclose(model) | fclose(config) | fclose(merges);
}

static void layer_norm(const double *in, const void *scale_and_shift, double *out) {
    const float *const by = scale_and_shift;
    double sum = 0, squares = 0;
    for (int i = 0; i < WIDTH; i++) sum += in[i], squares += in[i] * in[i];
    const double mean = sum / WIDTH, deviation = sqrt(squares / WIDTH - mean * mean + (is("epsilon") ? 0.01 : 1e-5));
    for (int i = 0; i < WIDTH; i++) out[i] = (in[i] - mean) / deviation * by[i] + by[WIDTH + i];
}

static void add_affine(const double *in, const void *matrix_and_bias, int inputs, int outputs, double *out) {
    const float *const matrix = matrix_and_bias;
    for (int j = 0; j < outputs; j++)
        for (int i = 0; i <= inputs; i++) out[j] += (i < inputs ? in[i] : 1) * matrix[i * outputs + j];
}

static double activate(double x) {
    if (is("\"relu\"")) return fmax(x, 0);
    if (is("\"silu\"") || is("\"swish\"")) return x / (1 + exp(-x));
    if (is("\"gelu\"")) return x * (1 + erf(x / sqrt(2))) / 2;
    return x * (1 + tanh(sqrt(2 / acos(-1)) * (x + 0.044715 * pow(x, 3)))) / 2;
}

/* Takes one token through one block. `qkv` has the rows of the tokens before it. */
static void run_block(const block *each, double qkv[][3 * WIDTH], int position, double *x) {
    double normal[WIDTH], mixed[WIDTH] = {0}, hidden[HIDDEN] = {0};
    double divisor = is("scale_attn_weights") ? 1 : sqrt(CHANNELS);
    if (is("inverse_layer_idx")) divisor *= (double)(each - weights.named.blocks + 1);
    layer_norm(x, each->ln_1, normal);
    add_affine(normal, each->qkv, WIDTH, 3 * WIDTH, qkv[position]);
    for (int first = 0; first < WIDTH; first += CHANNELS) {
        double total = 0;
        for (int earlier = 0; earlier <= position; earlier++) {
            double score = 0;
            for (int i = first; i < first + CHANNELS; i++) score += qkv[position][i] * qkv[earlier][WIDTH + i];
            total += score = exp(score / divisor);
            for (int i = first; i < first + CHANNELS; i++) mixed[i] += score * qkv[earlier][2 * WIDTH + i];
        }
        for (int i = first; i < first + CHANNELS; i++) mixed[i] /= total;
    }
    add_affine(mixed, each->mix, WIDTH, WIDTH, x);
    layer_norm(x, each->ln_2, normal);
    add_affine(normal, each->up, WIDTH, HIDDEN, hidden);
    for (int i = 0; i < HIDDEN; i++) hidden[i] = activate(hidden[i]);
    add_affine(hidden, each->down, HIDDEN, WIDTH, x);
}

static bool has_logits(FILE *claims, const double *logits, double slack) {
    char word[32] = "";
    for (int i = 0; i < VOCABULARY; i++) {
        if (fscanf(claims, "%31s", word) == 1 && fabs(strtod(word, NULL) - logits[i]) <= slack) continue;
        printf("logit %d is %s and not %g\n", i, word, logits[i]);
        return false;
    }
    return true;
}

static int judge(long given, double slack, FILE *claims) {
    float(*const head)[WIDTH] = is("tie_word_embeddings") ? weights.named.lm_head : weights.named.wte;
    static double qkv[DEPTH][POSITIONS][3 * WIDTH];
    double logits[VOCABULARY] = {0}, best = 0;
    char word[16], seen[VOCABULARY] = {0};
    int position = 0, kinds = 0;
    for (; scanf("%15s", word) == 1; position++) {
        const long id = strtol(word, NULL, 10);
        double x[WIDTH], normal[WIDTH];
        if (id < 0 || id >= VOCABULARY || position > POSITIONS) return EXIT_FAILURE;
        if (position >= given && logits[id] < best - slack) {
            printf("token %d is %ld, whose logit is %g and not %g\n", position, id, logits[id], best);
            return EXIT_FAILURE;
        }
        if (position >= given && !has_logits(claims, logits, slack)) return EXIT_FAILURE;
        kinds += position >= given && !seen[id]++;
        if (position == POSITIONS) continue;
        for (int i = 0; i < WIDTH; i++) x[i] = (double)weights.named.wte[id][i] + weights.named.wpe[position][i];
        for (int i = 0; i < DEPTH; i++) run_block(&weights.named.blocks[i], qkv[i], position, x);
        layer_norm(x, weights.named.ln_f, normal);
        best = -INFINITY;
        for (int j = 0; j < VOCABULARY; j++) {
            logits[j] = 0;
            for (int i = 0; i < WIDTH; i++) logits[j] += normal[i] * head[j][i];
            best = fmax(best, logits[j]);
        }
    }
    printf("%ld tokens of %d kinds are right\n", position - given, kinds);
    return position == POSITIONS + 1 && kinds >= 8 ? EXIT_SUCCESS : EXIT_FAILURE; /* a dull text shows little */
}

int main(int argc, char **argv) {
    if (argc == 3 || argc == 5) variant = argv[argc - 1];
    randomise();
    if (argc < 4) return write_model();
    for (size_t i = 0; i < sizeof weights / sizeof(float); i++) narrow(&weights.all[i]);
    FILE *const claims = fopen("logits", "r");
    if (!claims) return EXIT_FAILURE;
    return judge(strtol(argv[2], NULL, 10), strtod(argv[3], NULL), claims) | fclose(claims);
}
