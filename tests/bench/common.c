#define _POSIX_C_SOURCE 200809L
#include "common.h"
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

void die(const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    fputs("bench: ", stderr);
    vfprintf(stderr, format, arguments);
    fputc('\n', stderr);
    va_end(arguments);
    exit(EXIT_CANNOT_RUN);
}

void append(char *text, size_t size, const char *format, ...) {
    const size_t length = strlen(text);
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text + length, size - length, format, arguments);
    va_end(arguments);
}

void *resize_array(void *array, size_t count, size_t element_size) {
    void *const resized = realloc(array, count * element_size);
    if (!resized) die("out of memory");
    return resized;
}

double clock_seconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + 1e-9 * (double)now.tv_nsec;
}

int64_t parse_count(const char *text) {
    char *end;
    const long long count = strtoll(text, &end, 10);
    if (end == text || *end || count < 0 || count > INT32_MAX) die("'%s' is not a count", text);
    return count;
}

bool take_word(const char **list, char word[WORD_SIZE]) {
    if (!*list || !**list) return false;
    const size_t length = strcspn(*list, ",");
    if (length >= WORD_SIZE) die("'%s' is too long", *list);
    memcpy(word, *list, length);
    word[length] = '\0';
    *list += length + ((*list)[length] == ',');
    return true;
}

bool has_word(const char *list, const char *word) {
    for (char listed[WORD_SIZE]; take_word(&list, listed);)
        if (!strcmp(listed, word)) return true;
    return false;
}
