/* GPT-2's weights, and how they get from a folder to the device. */
#pragma once
#include "config.h"
#include "device.h"
#include "safetensors.h"

typedef struct layer {
    layer_norm before_attention, before_mlp;
    linear qkv, attention_out, up, down;
} layer;

typedef struct model {
    config is;
    embeddings embeddings;
    layer *layers;
    layer_norm last_norm;
    linear to_logits;
} model;

typedef struct loader {
    safetensors all;
    config is;
    bool q8_0;
} loader;

/* The same matrix on the device, in ggml's blocks, which run along the inputs. Activations are not quantised: GPT-2's
 * have outliers, and CUBEMM_PRECISION_INT8 would change many more tokens. */
static cubemm_tensor quantised(cubemm_tensor weights) {
    const int64_t inputs = weights.shape[0], outputs = weights.shape[1];
    const size_t bytes = cubemm_storage_size(CUBEMM_Q8_0, inputs * outputs);
    cubemm_error error;
    const cubemm_options options = {.error = &error};
    if (inputs % 32) die("--q8_0 needs a model whose n_embd and n_inner are multiples of 32");
    cubemm_tensor result = cubemm_transposed(cubemm_row_major(NULL, CUBEMM_Q8_0, outputs, inputs));
    result.data = allocate((int64_t)bytes, 1);
    require(cubemm_quantize(weights, result, &options), &error);
    result.data = device_move(result.data, bytes);
    return result;
}

static float *read_floats(const loader *from, const char *module, const char *part, int64_t rows, int64_t cols) {
    return device_move(read_tensor(&from->all, module, part, rows, cols),
                       (size_t)((rows ? rows : 1) * cols) * sizeof(float));
}

static linear read_linear(const loader *from, const char *module, int64_t inputs, int64_t outputs) {
    float *const weights = read_tensor(&from->all, module, "weight", inputs, outputs);
    linear map;
    if (from->q8_0) {
        map = (linear){.weights = quantised(cubemm_row_major(weights, CUBEMM_F32, inputs, outputs))};
        free(weights);
    } else {
        map = device_move_weights(weights, inputs, outputs);
    }
    map.bias = cubemm_row_major(read_floats(from, module, "bias", 0, outputs), CUBEMM_F32, 1, outputs);
    return map;
}

static layer_norm read_norm(const loader *from, const char *module) {
    const float *const scale = read_floats(from, module, "weight", 0, from->is.width);
    return (layer_norm){scale, read_floats(from, module, "bias", 0, from->is.width), from->is.epsilon};
}

static const char *in_layer(int64_t index, const char *module) {
    static char name[64];
    snprintf(name, sizeof name, "h.%d.%s", (int)index, module);
    return name;
}

static layer read_layer(const loader *from, int64_t index) {
    const int64_t width = from->is.width, hidden_width = from->is.hidden_width;
    layer each;
    each.before_attention = read_norm(from, in_layer(index, "ln_1"));
    each.qkv = read_linear(from, in_layer(index, "attn.c_attn"), width, 3 * width);
    each.attention_out = read_linear(from, in_layer(index, "attn.c_proj"), width, width);
    each.before_mlp = read_norm(from, in_layer(index, "ln_2"));
    each.up = read_linear(from, in_layer(index, "mlp.c_fc"), width, hidden_width);
    each.down = read_linear(from, in_layer(index, "mlp.c_proj"), hidden_width, width);
    return each;
}

/* The embeddings of the tokens, and the map back to them. If they are tied, a file may hold either for both. */
static void read_token_maps(const loader *from, model *gpt) {
    const int64_t count = from->is.vocabulary, width = from->is.width;
    const bool has_head = find_tensor(&from->all, "lm_head", "weight") != NULL;
    const bool are_one = from->is.ties_embeddings && !(has_head && find_tensor(&from->all, "wte", "weight"));
    float *const head = read_tensor(&from->all, are_one && !has_head ? "wte" : "lm_head", "weight", count, width);
    float *const table = are_one ? head : read_tensor(&from->all, "wte", "weight", count, width);
    cubemm_tensor *const weights = &gpt->to_logits.weights;
    *weights = cubemm_transposed(cubemm_row_major(head, CUBEMM_F32, count, width));
    if (from->q8_0) *weights = quantised(*weights);
    operand *const of_tokens = device_move_operands(table, count * width);
    gpt->embeddings.of_tokens = of_tokens;
    if (!from->q8_0) {
        weights->type = OPERAND;
        weights->data = are_one ? of_tokens : device_move_operands(head, count * width);
    } else if (!are_one) {
        free(head);
    }
}

static model read_model(const char *folder, config is, bool q8_0) {
    const loader from = {open_safetensors(folder), is, q8_0};
    model gpt = {.is = is, .layers = allocate(is.depth, sizeof(layer))};
    if (find_tensor(&from.all, in_layer(is.depth, "ln_1"), "weight"))
        die("%s has more layers than the %d of config.json", from.all.in.path, (int)is.depth);
    read_token_maps(&from, &gpt);
    gpt.embeddings.of_positions = read_floats(&from, "wpe", "weight", is.positions, is.width);
    for (int64_t i = 0; i < is.depth; i++) gpt.layers[i] = read_layer(&from, i);
    gpt.last_norm = read_norm(&from, "ln_f");
    close_safetensors(&from.all);
    return gpt;
}
