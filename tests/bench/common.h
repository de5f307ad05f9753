/* Small things that every part of the benchmark uses. */
#ifndef BENCH_COMMON_H
#define BENCH_COMMON_H
#include "cubemm.h"

/* clang-format off */
#if defined(__cplusplus)
#define BEGIN_C extern "C" {
#define END_C }
#else
#define BEGIN_C
#define END_C
#endif
/* clang-format on */

BEGIN_C

#define COUNT_OF(array) ((int)(sizeof(array) / sizeof *(array)))

enum { EXIT_WRONG_RESULT = 1, EXIT_CANNOT_RUN = 2, EXIT_CUT_SHORT = 3 };
enum { WORD_SIZE = 64, LINE_SIZE = 256 };

void die(const char *format, ...) __attribute__((noreturn, format(printf, 1, 2)));
void append(char *text, size_t size, const char *format, ...) __attribute__((format(printf, 3, 4)));
void *resize_array(void *array, size_t count, size_t element_size);
double clock_seconds(void);
int64_t parse_count(const char *text);

/* Lists are words with commas between them. This takes the first word off one, and is false at its end. */
bool take_word(const char **list, char word[WORD_SIZE]);
bool has_word(const char *list, const char *word);

static inline int64_t divide_up(int64_t dividend, int64_t divisor) {
    return (dividend + divisor - 1) / divisor;
}

static inline int64_t smaller(int64_t a, int64_t b) {
    return a < b ? a : b;
}

END_C
#endif
