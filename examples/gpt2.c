/* Continues a text with GPT-2, greedily. Every matrix product is cubemm's. From the repository's root:
 *
 *     curl -fL --create-dirs -o 'model/#1' \
 *         'https://huggingface.co/openai-community/gpt2/resolve/main/{config.json,merges.txt,model.safetensors}'
 *     cc -O2 -I. examples/gpt2.c -lm -o gpt2
 *     ./gpt2 model "Alan Turing theorized that computers would one day become"
 */
#define _POSIX_C_SOURCE 200809L /* for this program's files and clock; cubemm does not need it */
#define CUBEMM_IMPLEMENTATION
#include "cubemm.h"
#include "gpt2/files.h"
#include "gpt2/tokenizer.h"
#include <locale.h>
#include <math.h>
#include <time.h>

static const char usage[] = "usage: gpt2 [OPTION...] FOLDER PROMPT\n"
                            "  FOLDER has config.json, merges.txt and model.safetensors\n"
                            "  --tokens N    generate at most N tokens, instead of 64\n"
                            "  --threads N   use N threads, instead of every CPU\n"
                            "  --q8_0        quantise the weights to 8 bits as they load\n"
                            "  --ids         print the tokens' numbers, instead of text";

typedef struct linear {
    cubemm_tensor weights, bias; /* [inputs, outputs], and [1, outputs] */
    cubemm_packed *packed;       /* stands for the weights' data, unless NULL */
} linear;

typedef struct norm {
    const float *scale, *shift;
} norm;

typedef struct layer {
    norm before_attention, before_mlp;
    linear qkv, attention_out, up, down;
    float *cache; /* [position][query, key, value][head][channel] */
} layer;

typedef struct model {
    int64_t width, heads, depth, positions, vocabulary;
    float epsilon;
    const float *token_embeddings, *position_embeddings;
    layer *layers;
    norm last_norm;
    linear to_logits;
    float *stream, *scratch, *hidden, *scores, *logits; /* activations */
} model;

static cubemm_error error;
static cubemm_options defaults = {.error = &error}; /* main adds the pool */

static void require(cubemm_status status) {
    if (status != CUBEMM_OK) die("%s: %s", cubemm_status_name(status), error.message);
}

/* ---- The forward pass ---- */

/* out = activation(in * weights + bias + beta * out), in one pass, so a beta of 1 adds to the residual stream. */
static void apply(const linear *map, const float *in, int64_t rows, cubemm_activation activation, double beta,
                  float *out) {
    cubemm_options options = defaults;
    options.bias = map->bias;
    options.activation = activation;
    options.packed_rhs = map->packed;
    require(cubemm_gemm(1, cubemm_row_major(in, CUBEMM_F32, rows, map->weights.shape[0]), map->weights, beta,
                        cubemm_row_major(out, CUBEMM_F32, rows, map->weights.shape[1]), &options));
}

static void normalise(const model *gpt, norm by, const float *in, int64_t rows, float *out) {
    for (int64_t row = 0; row < rows; row++, in += gpt->width, out += gpt->width) {
        float mean = 0, variance = 0;
        for (int64_t i = 0; i < gpt->width; i++) mean += in[i];
        mean /= (float)gpt->width;
        for (int64_t i = 0; i < gpt->width; i++) variance += (in[i] - mean) * (in[i] - mean);
        const float factor = 1 / sqrtf(variance / (float)gpt->width + gpt->epsilon);
        for (int64_t i = 0; i < gpt->width; i++) out[i] = (in[i] - mean) * factor * by.scale[i] + by.shift[i];
    }
}

static int64_t index_of_largest(const float *values, int64_t count) {
    int64_t best = 0;
    for (int64_t i = 1; i < count; i++)
        if (values[i] > values[best]) best = i;
    return best;
}

/* Over the first `visible` scores. The others are of later tokens, and become 0. */
static void softmax(float *scores, int64_t visible, int64_t count) {
    const float largest = scores[index_of_largest(scores, visible)];
    float sum = 0;
    for (int64_t i = 0; i < count; i++) sum += scores[i] = i < visible ? expf(scores[i] - largest) : 0;
    for (int64_t i = 0; i < visible; i++) scores[i] /= sum;
}

/* Views rows of [head][channel], which are `pitch` apart, as a matrix for each head. */
static cubemm_tensor by_head(const model *gpt, const float *data, int64_t rows, int64_t pitch) {
    const int64_t channels = gpt->width / gpt->heads;
    const int64_t shape[] = {gpt->heads, rows, channels}, strides[] = {channels, pitch, 1};
    return cubemm_strided(data, CUBEMM_F32, 3, shape, strides);
}

/* For the `count` tokens that follow `past` others, and all heads at once. */
static void attend(const model *gpt, const float *cache, int64_t past, int64_t count, float *out) {
    const int64_t seen = past + count, pitch = 3 * gpt->width, shape[] = {gpt->heads, count, seen};
    const cubemm_tensor queries = by_head(gpt, cache + past * pitch, count, pitch);
    const cubemm_tensor keys = by_head(gpt, cache + gpt->width, seen, pitch);
    const cubemm_tensor values = by_head(gpt, cache + 2 * gpt->width, seen, pitch);
    const cubemm_tensor scores = cubemm_strided(gpt->scores, CUBEMM_F32, 3, shape, NULL);
    require(cubemm_gemm(1 / sqrt((double)keys.shape[2]), queries, cubemm_transposed(keys), 0, scores, &defaults));
    for (int64_t row = 0; row < gpt->heads * count; row++)
        softmax(gpt->scores + row * seen, past + row % count + 1, seen);
    require(cubemm_matmul(scores, values, by_head(gpt, out, count, gpt->width), &defaults));
}

/* Takes in the `count` tokens that follow `past` others, and returns the likeliest next one. */
static int predict(const model *gpt, const int *ids, int64_t past, int64_t count) {
    const int64_t width = gpt->width;
    for (int64_t row = 0; row < count; row++)
        for (int64_t i = 0; i < width; i++)
            gpt->stream[row * width + i] =
                gpt->token_embeddings[ids[past + row] * width + i] + gpt->position_embeddings[(past + row) * width + i];
    for (const layer *each = gpt->layers; each < gpt->layers + gpt->depth; each++) {
        normalise(gpt, each->before_attention, gpt->stream, count, gpt->scratch);
        apply(&each->qkv, gpt->scratch, count, CUBEMM_ACTIVATION_NONE, 0, each->cache + past * 3 * width);
        attend(gpt, each->cache, past, count, gpt->scratch);
        apply(&each->attention_out, gpt->scratch, count, CUBEMM_ACTIVATION_NONE, 1, gpt->stream);
        normalise(gpt, each->before_mlp, gpt->stream, count, gpt->scratch);
        apply(&each->up, gpt->scratch, count, CUBEMM_ACTIVATION_GELU_TANH, 0, gpt->hidden);
        apply(&each->down, gpt->hidden, count, CUBEMM_ACTIVATION_NONE, 1, gpt->stream);
    }
    normalise(gpt, gpt->last_norm, gpt->stream + (count - 1) * width, 1, gpt->scratch);
    apply(&gpt->to_logits, gpt->scratch, 1, CUBEMM_ACTIVATION_NONE, 0, gpt->logits);
    const int64_t best = index_of_largest(gpt->logits, gpt->vocabulary);
    if (!isfinite(gpt->logits[best])) die("the weights are damaged: the logits are not finite");
    return (int)best;
}

/* ---- Loading ---- */

/* The same matrix in ggml's blocks, which run along the inputs. Activations stay f32: GPT-2's have outliers, and
 * CUBEMM_PRECISION_INT8 would change many more tokens. */
static cubemm_tensor quantised(cubemm_tensor weights) {
    const int64_t inputs = weights.shape[0], outputs = weights.shape[1];
    if (inputs % 32) die("--q8_0 needs a model whose width is a multiple of 32");
    cubemm_tensor result = cubemm_transposed(cubemm_row_major(NULL, CUBEMM_Q8_0, outputs, inputs));
    result.data = allocate((int64_t)cubemm_storage_size(CUBEMM_Q8_0, inputs * outputs), 1);
    require(cubemm_quantize(weights, result, &defaults));
    return result;
}

static linear read_linear(const safetensors *all, const char *name, int64_t inputs, int64_t outputs, bool q8_0) {
    float *const weights = read_tensor(all, name, ".weight", inputs, outputs);
    linear map = {.weights = cubemm_row_major(weights, CUBEMM_F32, inputs, outputs)};
    map.bias = cubemm_row_major(read_tensor(all, name, ".bias", 0, outputs), CUBEMM_F32, 1, outputs);
    if (q8_0)
        map.weights = quantised(map.weights);
    else
        require(cubemm_pack_rhs(&map.packed, CUBEMM_F32, 1, map.weights, &defaults)); /* for one token at a time */
    free(weights);
    return map;
}

static norm read_norm(const safetensors *all, const char *name, int64_t width) {
    return (norm){read_tensor(all, name, ".weight", 0, width), read_tensor(all, name, ".bias", 0, width)};
}

static const char *in_layer(int index, const char *part) {
    static char name[64];
    snprintf(name, sizeof name, "h.%d.%s", index, part);
    return name;
}

static int64_t read_size(const file *in, const char *json, const char *key) {
    const long long size = strtoll(json_value(json, key), NULL, 10);
    if (size < 1 || size > 1 << 20) die("%s needs \"%s\", from 1 to 2^20", in->path, key);
    return size;
}

static void read_config(model *gpt, const char *folder) {
    const file in = open_file(folder, "config.json");
    char *const json = read_json(&in, 0, in.size);
    const char *const activation = json_value(json, "activation_function");
    const char *const epsilon = json_value(json, "layer_norm_epsilon");
    gpt->width = read_size(&in, json, "n_embd");
    gpt->heads = read_size(&in, json, "n_head");
    gpt->depth = read_size(&in, json, "n_layer");
    gpt->positions = read_size(&in, json, "n_positions");
    gpt->vocabulary = read_size(&in, json, "vocab_size");
    gpt->epsilon = *epsilon ? strtof(epsilon, NULL) : 1e-5F;
    if (gpt->width % gpt->heads) die("%s has an n_head that does not divide n_embd", in.path);
    if (*activation && !starts_with(activation, "\"gelu_new\""))
        die("%s has an activation that is not GPT-2's", in.path);
    free(json);
    fclose(in.stream);
}

static void read_weights(model *gpt, const char *folder, bool q8_0) {
    const safetensors all = open_safetensors(folder);
    const int64_t width = gpt->width, positions = gpt->positions;
    gpt->token_embeddings = read_tensor(&all, "wte", ".weight", gpt->vocabulary, width);
    gpt->position_embeddings = read_tensor(&all, "wpe", ".weight", positions, width);
    gpt->layers = allocate(gpt->depth, sizeof(layer));
    for (int i = 0; i < gpt->depth; i++) {
        layer *const each = &gpt->layers[i];
        each->before_attention = read_norm(&all, in_layer(i, "ln_1"), width);
        each->qkv = read_linear(&all, in_layer(i, "attn.c_attn"), width, 3 * width, q8_0);
        each->attention_out = read_linear(&all, in_layer(i, "attn.c_proj"), width, width, q8_0);
        each->before_mlp = read_norm(&all, in_layer(i, "ln_2"), width);
        each->up = read_linear(&all, in_layer(i, "mlp.c_fc"), width, 4 * width, q8_0);
        each->down = read_linear(&all, in_layer(i, "mlp.c_proj"), 4 * width, width, q8_0);
        each->cache = allocate(positions * 3 * width, sizeof(float));
    }
    gpt->last_norm = read_norm(&all, "ln_f", width);
    const cubemm_tensor embeddings = cubemm_row_major(gpt->token_embeddings, CUBEMM_F32, gpt->vocabulary, width);
    gpt->to_logits.weights = q8_0 ? quantised(cubemm_transposed(embeddings)) : cubemm_transposed(embeddings);
    free(all.header);
    fclose(all.in.stream);
}

/* ---- The program ---- */

static double seconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}

static void print_token(const tokenizer *words, int id, bool as_number) {
    if (as_number)
        printf("%d ", id);
    else
        fwrite(words->tokens[id].bytes, 1, (size_t)words->tokens[id].length, stdout);
    fflush(stdout);
}

static void generate(model *gpt, const tokenizer *words, const char *prompt, int most, bool as_numbers) {
    int *const ids = allocate((int64_t)strlen(prompt) + gpt->positions, sizeof *ids);
    int given = encode(words, prompt, ids);
    if (given == 0) ids[given++] = words->end_of_text;
    if (given > gpt->positions) die("the prompt has %d tokens, but the model takes %d", given, (int)gpt->positions);
    gpt->stream = allocate(given * gpt->width, sizeof(float));
    gpt->scratch = allocate(given * gpt->width, sizeof(float));
    gpt->hidden = allocate(given * gpt->width * 4, sizeof(float));
    gpt->scores = allocate(given * gpt->heads * gpt->positions, sizeof(float));
    gpt->logits = allocate(gpt->vocabulary, sizeof(float));
    for (int i = 0; i < given; i++) print_token(words, ids[i], as_numbers);

    const double start = seconds();
    int last = given;
    print_token(words, ids[last] = predict(gpt, ids, 0, given), as_numbers);
    const double prompt_end = seconds();
    for (; last + 1 - given < most && last < gpt->positions && ids[last] != words->end_of_text; last++)
        print_token(words, ids[last + 1] = predict(gpt, ids, last, 1), as_numbers);
    const double end = seconds();
    putchar('\n');
    fflush(stdout);
    if (last == gpt->positions && last + 1 - given < most) fputs("the model has no more positions\n", stderr);
    fprintf(stderr, "read %d tokens at %.1f tokens per second", given, given / (prompt_end - start));
    if (last > given)
        fprintf(stderr, ", then %d one by one at %.1f", last - given, (last - given) / (end - prompt_end));
    fputc('\n', stderr);
    free(ids);
}

static int read_count(const char *option, const char *text) {
    char *end = NULL;
    const long count = text ? strtol(text, &end, 10) : 0;
    if (count < 1 || count > INT32_MAX || *end) die("%s needs a positive number", option);
    return (int)count;
}

int main(int argc, char **argv) {
    static model gpt;
    static tokenizer words;
    int most = 64, at = 1;
    bool q8_0 = false, as_numbers = false;
    for (; at < argc && argv[at][0] == '-'; at++) {
        const char *const option = argv[at];
        if (!strcmp(option, "--tokens"))
            most = read_count(option, argv[++at]);
        else if (!strcmp(option, "--threads"))
            defaults.threads = read_count(option, argv[++at]);
        else if (!strcmp(option, "--q8_0"))
            q8_0 = true;
        else if (!strcmp(option, "--ids"))
            as_numbers = true;
        else
            die("%s", usage);
    }
    if (argc - at != 2) die("%s", usage);
    setlocale(LC_CTYPE, "C.UTF-8");
    read_config(&gpt, argv[at]);
    words = read_tokenizer(argv[at], (int)gpt.vocabulary);
    read_weights(&gpt, argv[at], q8_0);
    require(cubemm_pool_create(&defaults.pool, &defaults));
    generate(&gpt, &words, argv[at + 1], most, as_numbers);
    cubemm_pool_destroy(defaults.pool);
    return EXIT_SUCCESS;
}
