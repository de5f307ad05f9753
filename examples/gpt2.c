/* Continues a text with GPT-2, greedily, on the CPU or an NVIDIA GPU. Every matrix product is cubemm's. From the
 * repository's root:
 *
 *     curl -fL --create-dirs -o 'model/#1' \
 *       'https://huggingface.co/openai-community/gpt2/resolve/main/{config.json,merges.txt,vocab.json,model.safetensors}'
 *     cc -O2 -I. examples/gpt2.c -lm -o gpt2
 *     ./gpt2 model "Alan Turing theorized that computers would one day become"
 *
 * For a GPU, build it with this instead. On an H100 or H200, replace -arch=native with
 * -gencode arch=compute_90a,code=sm_90a. docs/gpt2.md has the rest.
 *
 *     nvcc -O2 -arch=native -I. -DGPT2_CUDA examples/gpt2.c examples/gpt2/cuda.cu examples/gpt2/library.cu -o gpt2
 */
#define _POSIX_C_SOURCE 200809L /* for this program's files and clock; cubemm does not need it */
#if !defined(GPT2_CUDA)
#define CUBEMM_IMPLEMENTATION
#include "gpt2/cpu.h"
#endif
#include "gpt2/model.h"
#include "gpt2/tokenizer.h"
#include <math.h>
#include <time.h>

static const char usage[] = "usage: gpt2 [OPTION...] FOLDER PROMPT\n"
                            "  FOLDER has config.json, merges.txt and model.safetensors\n"
                            "  --tokens N     generate at most N tokens, instead of 64\n"
                            "  --threads N    on the CPU, use N threads, instead of all\n"
                            "  --q8_0         quantise the weights to 8 bits as they load\n"
                            "  --ids          print the tokens' numbers, instead of text\n"
                            "  --logits FILE  write the logits there, with a line for each new token";

/* ---- The forward pass ---- */

/* All on the device. Only a token's number comes back from it. */
typedef struct state {
    int *ids;
    operand *cache; /* [layer][position][query, key, value][head][channel] */
    operand *scratch, *hidden, *shares;
    float *stream, *scores, *logits;
} state;

/* A GPU is fastest if rows start on 16 bytes. */
static int64_t padded(int64_t length) {
    return (length + 7) / 8 * 8;
}

/* For a prompt of `count` tokens, and then for one at a time. It takes the ids, which have room for all of those. */
static state make_state(config is, int *ids, int64_t count) {
    const int64_t scores = is.heads * count * padded(is.positions);
    return (state){.ids = device_move(ids, (size_t)(is.positions + 1) * sizeof *ids),
                   .cache = device_allocate(is.depth * is.positions * 3 * is.width, sizeof(operand)),
                   .scratch = device_allocate(count * is.width, sizeof(operand)),
                   .hidden = device_allocate(count * is.hidden_width, sizeof(operand)),
                   .shares = device_allocate(scores, sizeof(operand)),
                   .stream = device_allocate(count * is.width, sizeof(float)),
                   .scores = device_allocate(scores, sizeof(float)),
                   .logits = device_allocate(is.vocabulary, sizeof(float))};
}

/* out = activation(in * weights + bias + beta * out), in one pass, so a beta of 1 adds to the residual stream. */
static void apply(const linear *map, const operand *in, cubemm_activation activation, double beta, cubemm_tensor out) {
    const cubemm_options options = {.bias = map->bias, .activation = activation, .packed_rhs = map->packed};
    device_gemm(1, cubemm_row_major(in, OPERAND, out.shape[0], map->weights.shape[0]), map->weights, beta, out,
                options);
}

/* Views rows of [head][channel], which are `pitch` apart, as a matrix for each head. */
static cubemm_tensor by_head(config is, const operand *data, int64_t rows, int64_t pitch) {
    const int64_t channels = is.width / is.heads;
    const int64_t shape[] = {is.heads, rows, channels}, strides[] = {channels, pitch, 1};
    return cubemm_strided(data, OPERAND, 3, shape, strides);
}

/* For the `count` tokens that follow `past` others, and all heads at once. The result goes to the scratch rows. */
static void attend(config is, const state *on, int64_t depth, const operand *cache, int64_t past, int64_t count) {
    const int64_t seen = past + count, pitch = 3 * is.width;
    const int64_t shape[] = {is.heads, count, seen}, strides[] = {count * padded(seen), padded(seen), 1};
    const cubemm_tensor queries = by_head(is, cache + past * pitch, count, pitch);
    const cubemm_tensor keys = by_head(is, cache + is.width, seen, pitch);
    const cubemm_tensor values = by_head(is, cache + 2 * is.width, seen, pitch);
    const cubemm_tensor scores = cubemm_strided(on->scores, CUBEMM_F32, 3, shape, strides);
    const cubemm_tensor shares = cubemm_strided(on->shares, OPERAND, 3, shape, strides);
    const cubemm_options plain = CUBEMM_ZERO;
    double scale = is.scales_by_channels ? 1 / sqrt((double)keys.shape[2]) : 1;
    if (is.scales_by_depth) scale /= (double)(depth + 1);
    device_gemm(scale, queries, cubemm_transposed(keys), 0, scores, plain);
    device_softmax(on->scores, is.heads, past, count, padded(seen), on->shares);
    device_gemm(1, shares, values, 0, by_head(is, on->scratch, count, is.width), plain);
}

/* Takes in the `count` tokens that follow `past` others, and appends and returns the likeliest next one. */
static int predict(const model *gpt, const state *on, int64_t past, int64_t count) {
    const config is = gpt->is;
    const cubemm_activation none = CUBEMM_ACTIVATION_NONE;
    const cubemm_tensor stream = cubemm_row_major(on->stream, CUBEMM_F32, count, is.width);
    const cubemm_tensor hidden = cubemm_row_major(on->hidden, OPERAND, count, is.hidden_width);
    device_embed(gpt->embeddings, on->ids, past, count, is.width, on->stream);
    for (int64_t depth = 0; depth < is.depth; depth++) {
        const layer *const each = &gpt->layers[depth];
        operand *const cache = on->cache + depth * is.positions * 3 * is.width;
        const cubemm_tensor qkv = cubemm_row_major(cache + past * 3 * is.width, OPERAND, count, 3 * is.width);
        device_normalise(each->before_attention, on->stream, count, is.width, on->scratch);
        apply(&each->qkv, on->scratch, none, 0, qkv);
        attend(is, on, depth, cache, past, count);
        apply(&each->attention_out, on->scratch, none, 1, stream);
        device_normalise(each->before_mlp, on->stream, count, is.width, on->scratch);
        apply(&each->up, on->scratch, is.activation, 0, hidden);
        apply(&each->down, on->hidden, none, 1, stream);
    }
    device_normalise(gpt->last_norm, on->stream + (count - 1) * is.width, 1, is.width, on->scratch);
    apply(&gpt->to_logits, on->scratch, none, 0, cubemm_row_major(on->logits, CUBEMM_F32, 1, is.vocabulary));
    int id = 0;
    device_pick(on->logits, is.vocabulary, on->ids + past + count);
    device_read(&id, on->ids + past + count, sizeof id);
    if (id < 0) die("the weights are damaged: the logits are not finite");
    return id;
}

/* ---- The program ---- */

typedef struct request {
    const char *folder, *prompt, *logits_path;
    int most, threads;
    bool q8_0, as_numbers;
} request;

static double seconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}

static void write_logits(const char *path, bool first, const float *logits, int64_t count) {
    float *const values = allocate(count, sizeof *values);
    FILE *const out = fopen(path, first ? "w" : "a");
    device_read(values, logits, (size_t)count * sizeof *values);
    for (int64_t i = 0; out && i < count; i++) fprintf(out, "%.9g%c", values[i], i + 1 < count ? ' ' : '\n');
    if (!out || ferror(out) || fclose(out) != 0) die("cannot write %s: %s", path, strerror(errno));
    free(values);
}

static void generate(const model *gpt, const vocabulary *known, const request *asked) {
    static state on; /* like the model, it lasts as long as the program */
    const int positions = (int)gpt->is.positions, end_of_text = known->count - 1;
    int *const ids = allocate((int64_t)strlen(asked->prompt) + positions + 1, sizeof *ids);
    int given = encode(known, asked->prompt, ids), made = 0, id = -1;
    if (given == 0) ids[given++] = end_of_text;
    if (given > positions) die("the prompt has %d tokens, but the model takes %d", given, positions);
    for (int i = 0; asked->as_numbers && i < given; i++) printf("%d ", ids[i]);
    if (!asked->as_numbers) fputs(asked->prompt, stdout);
    on = make_state(gpt->is, ids, given);

    double spent[2] = {0, 0}; /* on the prompt, and on the rest */
    for (; made < asked->most && given + made <= positions && id != end_of_text; made++) {
        fflush(stdout);
        const double start = seconds();
        id = made ? predict(gpt, &on, given + made - 1, 1) : predict(gpt, &on, 0, given);
        spent[made > 0] += seconds() - start;
        if (asked->logits_path) write_logits(asked->logits_path, made == 0, on.logits, known->count);
        if (asked->as_numbers)
            printf("%d ", id);
        else if (id != end_of_text)
            fwrite(known->tokens[id].bytes, 1, (size_t)known->tokens[id].length, stdout);
    }
    putchar('\n');
    fflush(stdout);
    if (made < asked->most && id != end_of_text) fputs("the model has no more positions\n", stderr);
    fprintf(stderr, "read %d tokens at %.1f tokens per second", given, given / spent[0]);
    if (made > 1) fprintf(stderr, ", then %d one by one at %.1f", made - 1, (made - 1) / spent[1]);
    fputc('\n', stderr);
}

static int read_count(const char *option, const char *text) {
    char *end = NULL;
    const long count = text ? strtol(text, &end, 10) : 0;
    if (count < 1 || count > INT32_MAX || *end) die("%s needs a positive number", option);
    return (int)count;
}

static request read_request(int argc, char **argv) {
    request asked = {.most = 64};
    int at = 1;
    for (; at < argc && argv[at][0] == '-'; at++) {
        const char *const option = argv[at];
        if (!strcmp(option, "--tokens"))
            asked.most = read_count(option, argv[++at]);
        else if (!strcmp(option, "--threads"))
            asked.threads = read_count(option, argv[++at]);
        else if (!strcmp(option, "--q8_0"))
            asked.q8_0 = true;
        else if (!strcmp(option, "--ids"))
            asked.as_numbers = true;
        else if (!strcmp(option, "--logits"))
            asked.logits_path = argv[++at];
        else
            die("%s", usage);
    }
    if (argc - at != 2) die("%s", usage);
    asked.folder = argv[at];
    asked.prompt = argv[at + 1];
    return asked;
}

int main(int argc, char **argv) {
    static vocabulary known;
    static model gpt;
    const request asked = read_request(argc, argv);
    const config is = read_config(asked.folder);
    known = read_vocabulary(asked.folder, (int)is.vocabulary);
    device_open(asked.threads);
    gpt = read_model(asked.folder, is, asked.q8_0);
    generate(&gpt, &known, &asked);
    device_close();
    return EXIT_SUCCESS;
}
