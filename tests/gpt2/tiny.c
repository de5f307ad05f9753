/* A tiny GPT-2 with random weights, which owes nothing to cubemm or to examples/gpt2.c.
 *
 *     tiny write                      writes model.safetensors and config.json here
 *     tiny judge GIVEN SLACK <ids     checks that each token after the first GIVEN has a logit within SLACK of the best
 */
#include <math.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { WIDTH = 64, HEADS = 4, CHANNELS = WIDTH / HEADS, DEPTH = 2, POSITIONS = 48, VOCABULARY = 256 + 9 + 1 };

typedef struct block {
    float ln_1[2][WIDTH], ln_2[2][WIDTH];
    /* The last row of each is its bias. */
    float qkv[WIDTH + 1][3 * WIDTH], mix[WIDTH + 1][WIDTH], up[WIDTH + 1][4 * WIDTH], down[4 * WIDTH + 1][WIDTH];
} block;

static union {
    struct {
        float wte[VOCABULARY][WIDTH], wpe[POSITIONS][WIDTH], ln_f[2][WIDTH];
        block blocks[DEPTH];
    } named;
    float all[(VOCABULARY + POSITIONS + 2) * WIDTH + DEPTH * sizeof(block) / sizeof(float)];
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
        weights.named.wte[VOCABULARY - 1][i] = 0; /* so that the text does not end */
    }
}

static char header[8192];

static void describe(int layer, const char *name, const char *part, const float *data, int rows, int cols) {
    char prefix[32] = "", shape[32] = "";
    const long start = (long)((const char *)data - (const char *)&weights);
    const size_t length = strlen(header);
    if (layer >= 0) snprintf(prefix, sizeof prefix, "%sh.%d.", layer ? "transformer." : "", layer); /* both occur */
    if (rows > 1) snprintf(shape, sizeof shape, "%d, ", rows);
    snprintf(header + length, sizeof header - length,
             "%c\"%s%s.%s\":{\"dtype\":\"F32\",\"shape\":[%s%d],\"data_offsets\":[%ld,%ld]}", length ? ',' : '{',
             prefix, name, part, shape, cols, start, start + 4L * rows * cols);
}

static void describe_pair(int layer, const char *name, const void *data, int rows, int cols) {
    describe(layer, name, "weight", data, rows, cols);
    describe(layer, name, "bias", (const float *)data + rows * cols, 1, cols);
}

static int write_model(void) {
    describe(-1, "wte", "weight", weights.named.wte[0], VOCABULARY, WIDTH);
    describe(-1, "wpe", "weight", weights.named.wpe[0], POSITIONS, WIDTH);
    describe_pair(-1, "ln_f", weights.named.ln_f, 1, WIDTH);
    for (int i = 0; i < DEPTH; i++) {
        const block *const each = &weights.named.blocks[i];
        describe_pair(i, "ln_1", each->ln_1, 1, WIDTH);
        describe_pair(i, "ln_2", each->ln_2, 1, WIDTH);
        describe_pair(i, "attn.c_attn", each->qkv, WIDTH, 3 * WIDTH);
        describe_pair(i, "attn.c_proj", each->mix, WIDTH, WIDTH);
        describe_pair(i, "mlp.c_fc", each->up, WIDTH, 4 * WIDTH);
        describe_pair(i, "mlp.c_proj", each->down, 4 * WIDTH, WIDTH);
    }
    const uint64_t header_size = strlen(header) + 1;
    FILE *const model = fopen("model.safetensors", "wb"), *const config = fopen("config.json", "w");
    if (!model || !config) exit(EXIT_FAILURE);
    fwrite(&header_size, sizeof header_size, 1, model);
    fprintf(model, "%s}", header);
    fwrite(&weights, sizeof weights, 1, model);
    fprintf(config,
            "{\n\"n_embd\": %d,\n\"n_head\": %d,\n\"n_layer\": %d,\n\"n_positions\": %d,\n\"vocab_size\": %d\n}\n",
            WIDTH, HEADS, DEPTH, POSITIONS, VOCABULARY);
    return fclose(model) | fclose(config);
}

static void layer_norm(const double *in, const void *scale_and_shift, double *out) {
    const float *const by = scale_and_shift;
    double sum = 0, squares = 0;
    for (int i = 0; i < WIDTH; i++) sum += in[i], squares += in[i] * in[i];
    const double mean = sum / WIDTH, deviation = sqrt(squares / WIDTH - mean * mean + 1e-5);
    for (int i = 0; i < WIDTH; i++) out[i] = (in[i] - mean) / deviation * by[i] + by[WIDTH + i];
}

static void add_affine(const double *in, const void *matrix_and_bias, int inputs, int outputs, double *out) {
    const float *const matrix = matrix_and_bias;
    for (int j = 0; j < outputs; j++)
        for (int i = 0; i <= inputs; i++) out[j] += (i < inputs ? in[i] : 1) * matrix[i * outputs + j];
}

/* Takes one token through one block. `qkv` has the rows of the tokens before it. */
static void run_block(const block *each, double qkv[][3 * WIDTH], int position, double *x) {
    double normal[WIDTH], mixed[WIDTH] = {0}, hidden[4 * WIDTH] = {0};
    layer_norm(x, each->ln_1, normal);
    add_affine(normal, each->qkv, WIDTH, 3 * WIDTH, qkv[position]);
    for (int first = 0; first < WIDTH; first += CHANNELS) {
        double total = 0;
        for (int earlier = 0; earlier <= position; earlier++) {
            double score = 0;
            for (int i = first; i < first + CHANNELS; i++) score += qkv[position][i] * qkv[earlier][WIDTH + i];
            total += score = exp(score / sqrt(CHANNELS));
            for (int i = first; i < first + CHANNELS; i++) mixed[i] += score * qkv[earlier][2 * WIDTH + i];
        }
        for (int i = first; i < first + CHANNELS; i++) mixed[i] /= total;
    }
    add_affine(mixed, each->mix, WIDTH, WIDTH, x);
    layer_norm(x, each->ln_2, normal);
    add_affine(normal, each->up, WIDTH, 4 * WIDTH, hidden);
    for (int i = 0; i < 4 * WIDTH; i++)
        hidden[i] *= (1 + tanh(sqrt(2 / acos(-1)) * (hidden[i] + 0.044715 * pow(hidden[i], 3)))) / 2;
    add_affine(hidden, each->down, 4 * WIDTH, WIDTH, x);
}

static int judge(long given, double slack) {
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
        kinds += position >= given && !seen[id]++;
        if (position == POSITIONS) continue;
        for (int i = 0; i < WIDTH; i++) x[i] = (double)weights.named.wte[id][i] + weights.named.wpe[position][i];
        for (int i = 0; i < DEPTH; i++) run_block(&weights.named.blocks[i], qkv[i], position, x);
        layer_norm(x, weights.named.ln_f, normal);
        best = -INFINITY;
        for (int j = 0; j < VOCABULARY; j++) {
            logits[j] = 0;
            for (int i = 0; i < WIDTH; i++) logits[j] += normal[i] * weights.named.wte[j][i];
            best = fmax(best, logits[j]);
        }
    }
    printf("%ld tokens of %d kinds are right\n", position - given, kinds);
    return position == POSITIONS + 1 && kinds >= 8 ? EXIT_SUCCESS : EXIT_FAILURE; /* a dull text shows little */
}

int main(int argc, char **argv) {
    randomise();
    return argc == 4 ? judge(strtol(argv[2], NULL, 10), strtod(argv[3], NULL)) : write_model();
}
