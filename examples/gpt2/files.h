/* Reads a model's folder: text, just enough JSON, and safetensors. Any failure ends the program with a message. */
#include <errno.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

__attribute__((noreturn, format(printf, 1, 2))) static void die(const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    fputs("gpt2: ", stderr);
    vfprintf(stderr, format, arguments);
    fputc('\n', stderr);
    va_end(arguments);
    exit(EXIT_FAILURE);
}

static void *allocate(int64_t count, size_t size) {
    void *const memory = calloc((size_t)count + 1, size); /* one more, so that text ends in a zero */
    if (!memory) die("there is no memory for %lld items of %zu bytes", (long long)count, size);
    return memory;
}

typedef struct file {
    char path[4096];
    FILE *stream;
    int64_t size;
} file;

static file open_file(const char *folder, const char *name) {
    file in;
    struct stat status;
    snprintf(in.path, sizeof in.path, "%s/%s", folder, name);
    in.stream = fopen(in.path, "rb");
    if (!in.stream || stat(in.path, &status) != 0) die("cannot open %s: %s", in.path, strerror(errno));
    if (!S_ISREG(status.st_mode)) die("%s is not a file", in.path);
    in.size = status.st_size;
    return in;
}

static void *read_bytes(const file *in, int64_t start, int64_t count) {
    if (count > in->size - start)
        die("%s is truncated: it has %lld bytes, but needs at least %lld", in->path, (long long)in->size,
            (long long)start + count);
    void *const bytes = allocate(count, 1);
    if (fseeko(in->stream, start, SEEK_SET) != 0 || fread(bytes, 1, (size_t)count, in->stream) != (size_t)count)
        die("cannot read %s", in->path);
    return bytes;
}

/* A JSON object, less its white space. */
static char *read_json(const file *in, int64_t start, int64_t count) {
    char *const json = read_bytes(in, start, count), *end = json;
    for (const char *at = json; *at; at++)
        if (!strchr(" \t\r\n", *at)) *end++ = *at;
    *end = '\0';
    if (!strchr(json, '{') || end[-1] != '}') die("%s is truncated or malformed: it lacks a JSON object", in->path);
    return json;
}

/* What follows the first such key, or "" if there is none. */
static const char *json_value(const char *json, const char *key) {
    char pattern[128];
    const int length = snprintf(pattern, sizeof pattern, "\"%s\":", key);
    const char *const found = strstr(json, pattern);
    return found ? found + length : "";
}

static bool starts_with(const char *text, const char *start) {
    return strncmp(text, start, strlen(start)) == 0;
}

/* Such a file is the size of a JSON header, that header, and then the data that it describes. */
typedef struct safetensors {
    file in;
    char *header;
    int64_t data_start;
} safetensors;

static const int64_t LARGEST_OFFSET = (int64_t)1 << 60;

static safetensors open_safetensors(const char *folder) {
    safetensors all = {.in = open_file(folder, "model.safetensors")};
    int64_t *const header_size = read_bytes(&all.in, 0, sizeof *header_size);
    if (*header_size < 2 || *header_size > INT32_MAX)
        die("%s is not a safetensors file; is it only a Git LFS pointer, or a web page?", all.in.path);
    all.header = read_json(&all.in, sizeof *header_size, *header_size);
    all.data_start = (int64_t)sizeof *header_size + *header_size;
    free(header_size);
    return all;
}

/* The tensor with that prefix and name, whose shape must be [rows, cols], or [cols] if rows is 0. */
static float *read_tensor(const safetensors *all, const char *prefix, const char *name, int64_t rows, int64_t cols) {
    char key[96], shape[64], *end = NULL;
    snprintf(key, sizeof key, "transformer.%s%s", prefix, name);
    const char *const short_key = strchr(key, '.') + 1, *const path = all->in.path;
    const char *entry = json_value(all->header, key);
    if (!*entry) entry = json_value(all->header, short_key);
    if (!*entry) die("%s has no tensor %s", path, short_key);
    char *const fields = strndup(entry, strcspn(entry, "}"));
    if (!fields) die("there is no memory");

    if (rows)
        snprintf(shape, sizeof shape, "[%lld,%lld]", (long long)rows, (long long)cols);
    else
        snprintf(shape, sizeof shape, "[%lld]", (long long)cols);
    if (!starts_with(json_value(fields, "dtype"), "\"F32\"") || !starts_with(json_value(fields, "shape"), shape))
        die("%s: %s should be F32 of shape %s, but is %s}", path, short_key, shape, fields);

    const char *const offsets = json_value(fields, "data_offsets");
    const int64_t bytes = (rows ? rows : 1) * cols * (int64_t)sizeof(float);
    const int64_t start = *offsets == '[' ? strtoll(offsets + 1, &end, 10) : -1;
    if (start < 0 || start > LARGEST_OFFSET || *end != ',' || strtoll(end + 1, NULL, 10) != start + bytes)
        die("%s: %s has data_offsets that do not fit its shape", path, short_key);
    free(fields);
    return read_bytes(&all->in, all->data_start + start, bytes);
}
