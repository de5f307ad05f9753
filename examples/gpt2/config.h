/* config.json, as transformers' GPT2Config has it. Each setting that changes the model is followed, or refused. */
#pragma once
#include "cubemm.h"
#include "json.h"

typedef struct config {
    int64_t width, hidden_width, heads, depth, positions, vocabulary;
    float epsilon;
    cubemm_activation activation;
    bool scales_by_channels, scales_by_depth; /* the scores of attention */
    bool ties_embeddings;                     /* they also turn the last layer's output into logits */
} config;

typedef struct settings {
    const char *path, *json;
} settings;

__attribute__((noreturn)) static void refuse(settings all, const char *name, const char *wanted) {
    const char *const value = json_member(all.json, name);
    if (!value) die("%s needs \"%s\"", all.path, name);
    die("%s needs \"%s\" to be %s, not %.*s", all.path, name, wanted, json_length(value), value);
}

static bool is_set(settings all, const char *name) {
    const char *const value = json_member(all.json, name);
    return value && !json_is(value, "null") && !json_is(value, "{}");
}

/* Some sizes have a second name, which prevails. */
static int64_t read_size(settings all, const char *name, const char *alias) {
    if (alias && is_set(all, alias)) name = alias;
    const double size = json_number(json_member(all.json, name));
    if (size < 1 || size > 1 << 20 || size != (int)size) refuse(all, name, "a whole number from 1 to 2^20");
    return (int64_t)size;
}

static bool read_flag(settings all, const char *name, bool usual) {
    const char *const value = json_member(all.json, name);
    if (value && !json_is(value, "true") && !json_is(value, "false")) refuse(all, name, "true or false");
    return value ? json_is(value, "true") : usual;
}

static float read_epsilon(settings all) {
    const char *const value = json_member(all.json, "layer_norm_epsilon");
    const double epsilon = value ? json_number(value) : 1e-5;
    if (epsilon < 0 || epsilon > 1) refuse(all, "layer_norm_epsilon", "a number from 0 to 1");
    return (float)epsilon;
}

static cubemm_activation read_activation(settings all) {
    const char *const value = json_member(all.json, "activation_function");
    if (!value || json_is(value, "\"gelu_new\"") || json_is(value, "\"gelu_pytorch_tanh\"") ||
        json_is(value, "\"gelu_fast\""))
        return CUBEMM_ACTIVATION_GELU_TANH;
    if (json_is(value, "\"gelu\"")) return CUBEMM_ACTIVATION_GELU_ERF;
    if (json_is(value, "\"relu\"")) return CUBEMM_ACTIVATION_RELU;
    if (json_is(value, "\"silu\"") || json_is(value, "\"swish\"")) return CUBEMM_ACTIVATION_SILU;
    refuse(all, "activation_function", "gelu_new, gelu_pytorch_tanh, gelu_fast, gelu, relu, silu or swish");
}

static void refuse_other_models(settings all) {
    static const char *const fixed[][2] = {{"model_type", "\"gpt2\""},      {"add_cross_attention", "false"},
                                           {"is_causal", "true"},           {"pruned_heads", "{}"},
                                           {"quantization_config", "null"}, {"auto_map", "null"}};
    for (size_t i = 0; i < sizeof fixed / sizeof *fixed; i++)
        if (is_set(all, fixed[i][0]) && !json_is(json_member(all.json, fixed[i][0]), fixed[i][1]))
            refuse(all, fixed[i][0], fixed[i][1]);
}

static void require_last_token(settings all, const char *name, int64_t vocabulary) {
    if (is_set(all, name) && json_number(json_member(all.json, name)) != (double)(vocabulary - 1))
        refuse(all, name, "one less than vocab_size");
}

static config read_config(const char *folder) {
    const file in = open_file(folder, "config.json", true);
    char *const json = read_json(&in, 0, in.size);
    const settings all = {in.path, json};
    config self;
    refuse_other_models(all);
    self.width = read_size(all, "n_embd", "hidden_size");
    self.hidden_width = is_set(all, "n_inner") ? read_size(all, "n_inner", NULL) : 4 * self.width;
    self.heads = read_size(all, "n_head", "num_attention_heads");
    self.depth = read_size(all, "n_layer", "num_hidden_layers");
    self.positions = read_size(all, "n_positions", "max_position_embeddings");
    self.vocabulary = read_size(all, "vocab_size", NULL);
    self.epsilon = read_epsilon(all);
    self.activation = read_activation(all);
    self.scales_by_channels = read_flag(all, "scale_attn_weights", true);
    self.scales_by_depth = read_flag(all, "scale_attn_by_inverse_layer_idx", false);
    self.ties_embeddings = read_flag(all, "tie_word_embeddings", true);
    if (self.width % self.heads) die("%s has an n_head that does not divide n_embd", in.path);
    require_last_token(all, "bos_token_id", self.vocabulary);
    require_last_token(all, "eos_token_id", self.vocabulary);
    free(json);
    fclose(in.stream);
    return self;
}
