/* What the CSV file records of an NVIDIA GPU: all that the cost model knows of one. */
#ifndef BENCH_CARD_H
#define BENCH_CARD_H
#include "common.h"

/* Each is a column, and a field of the library's cubemmi_card. */
/* clang-format off */
#define BENCH_CARD_FACTS(X) \
    X(architecture) X(target) X(multiprocessors) X(max_shared_bytes) X(multiprocessor_shared_bytes) X(cache_bytes) \
    X(kilohertz) X(memory_kilohertz) X(bus_bits)
/* clang-format on */

enum { LEAST_CLUSTER = 2, LARGEST_CLUSTER = 8 };

#define BENCH_CARD_FIELD(fact) int fact;
typedef struct bench_card {
    char name[WORD_SIZE]; /* empty for a CPU, or AMD's GPUs */
    BENCH_CARD_FACTS(BENCH_CARD_FIELD)
    int clusters[LARGEST_CLUSTER + 1]; /* how many of each size run at once */
} bench_card;
#endif
