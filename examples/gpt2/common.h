/* Any failure ends the program with a message. */
#pragma once
#include <stdarg.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

__attribute__((noreturn, format(printf, 1, 2))) static inline void die(const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    fputs("gpt2: ", stderr);
    vfprintf(stderr, format, arguments);
    fputc('\n', stderr);
    va_end(arguments);
    exit(EXIT_FAILURE);
}

static inline void *allocate(int64_t count, size_t size) {
    void *const memory = calloc((size_t)count + 1, size); /* one more, so that text ends in a zero */
    if (!memory) die("there is no memory for %lld items of %zu bytes", (long long)count, size);
    return memory;
}
