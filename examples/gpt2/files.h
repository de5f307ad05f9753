/* The files of a model's folder, as bytes or as UTF-8 text. */
#pragma once
#include "common.h"
#include <errno.h>
#include <sys/stat.h>

typedef struct file {
    char path[4096];
    FILE *stream;
    int64_t size;
} file;

/* The stream is NULL if a file that is not needed is not there. */
static file open_file(const char *folder, const char *name, bool needed) {
    file in = {.size = 0};
    struct stat status;
    snprintf(in.path, sizeof in.path, "%s/%s", folder, name);
    in.stream = fopen(in.path, "rb");
    if (!in.stream && errno == ENOENT && !needed) return in;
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

static bool starts_with(const char *text, const char *start) {
    return strncmp(text, start, strlen(start)) == 0;
}

/* A byte-order mark becomes white space. */
static char *read_text(const file *in, int64_t start, int64_t count) {
    char *const text = read_bytes(in, start, count);
    if (strlen(text) != (size_t)count) die("%s has a zero byte where it should have text in UTF-8", in->path);
    if (starts_with(text, "\xEF\xBB\xBF")) memset(text, ' ', 3);
    return text;
}

static const char *skip_space(const char *text) {
    return text + strspn(text, " \t\r\n");
}

/* How much of a text a message quotes. */
static int excerpt(const char *text) {
    const size_t length = strcspn(text, "\r\n");
    return length < 40 ? (int)length : 40;
}

/* Steps over one character of UTF-8 and returns its number, or over one byte that is not UTF-8 and returns -1. */
static int32_t next_character(const char **text) {
    static const int32_t least[] = {0, 0x80, 0x800, 0x10000};
    const unsigned char *const bytes = (const unsigned char *)(*text)++;
    if (*bytes < 0x80) return *bytes;
    if (*bytes < 0xC0 || *bytes > 0xF4) return -1;
    const int more = 1 + (*bytes >= 0xE0) + (*bytes >= 0xF0);
    int32_t code = *bytes & 0x3F >> more;
    for (int i = 1; i <= more; i++) {
        if (bytes[i] >> 6 != 2) return -1;
        code = code << 6 | (bytes[i] & 0x3F);
    }
    if (code < least[more]) return -1;
    *text += more;
    return code;
}
