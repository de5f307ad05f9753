/* model.safetensors: the size of a JSON header, that header, and then the data that it describes. */
#pragma once
#include "cubemm.h"
#include "json.h"

typedef struct safetensors {
    file in;
    char *header;
    int64_t data_start;
} safetensors;

static safetensors open_safetensors(const char *folder) {
    safetensors all = {.in = open_file(folder, "model.safetensors", true)};
    int64_t *const header_size = read_bytes(&all.in, 0, sizeof *header_size);
    if (*header_size < 2 || *header_size > 100000000) /* the format's limit */
        die("%s is not a safetensors file; is it only a Git LFS pointer, or a web page?", all.in.path);
    all.header = read_json(&all.in, sizeof *header_size, *header_size);
    all.data_start = (int64_t)sizeof *header_size + *header_size;
    free(header_size);
    return all;
}

static void close_safetensors(const safetensors *all) {
    free(all->header);
    fclose(all->in.stream);
}

/* The header's entry for a part, such as "weight", of a module, such as "h.0.ln_1"; or NULL. */
static const char *find_tensor(const safetensors *all, const char *module, const char *part) {
    char name[128];
    snprintf(name, sizeof name, "transformer.%s.%s", module, part);
    const char *const entry = json_member(all->header, name);
    return entry ? entry : json_member(all->header, strchr(name, '.') + 1);
}

static bool has_shape(const char *shape, int64_t rows, int64_t cols) {
    const int last = rows != 0;
    return (!rows || json_number(json_item(shape, 0)) == (double)rows) &&
           json_number(json_item(shape, last)) == (double)cols && !json_item(shape, last + 1);
}

static float *widened(uint16_t *bits, int64_t count, float (*widen)(uint16_t)) {
    float *const values = allocate(count, sizeof *values);
    for (int64_t i = 0; i < count; i++) values[i] = widen(bits[i]);
    free(bits);
    return values;
}

/* Its shape must be [rows, cols], or [cols] if rows is 0. */
static float *read_tensor(const safetensors *all, const char *module, const char *part, int64_t rows, int64_t cols) {
    const char *const entry = find_tensor(all, module, part), *const path = all->in.path;
    if (!entry) die("%s has no tensor %s.%s", path, module, part);
    const char *const type = json_member(entry, "dtype"), *const offsets = json_member(entry, "data_offsets");
    const bool is_f32 = json_is(type, "\"F32\""), is_f16 = json_is(type, "\"F16\"");
    if (!is_f32 && !is_f16 && !json_is(type, "\"BF16\""))
        die("%s: %s.%s should be F32, F16 or BF16, but is %.*s", path, module, part, json_length(entry), entry);
    if (!has_shape(json_member(entry, "shape"), rows, cols))
        die("%s: by config.json, %s.%s should have the shape [%.0lld%s%lld], but is %.*s", path, module, part,
            (long long)rows, rows ? "," : "", (long long)cols, json_length(entry), entry);

    const int64_t count = (rows ? rows : 1) * cols, bytes = count * (is_f32 ? 4 : 2);
    const double start = json_number(json_item(offsets, 0));
    if (start < 0 || start > 0x1p52 || json_number(json_item(offsets, 1)) != start + (double)bytes)
        die("%s: %s.%s has data_offsets that do not fit its shape", path, module, part);
    void *const data = read_bytes(&all->in, all->data_start + (int64_t)start, bytes);
    return is_f32 ? data : widened(data, count, is_f16 ? cubemm_f32_from_f16 : cubemm_f32_from_bf16);
}
