/* Timing one product, with the contenders in turns. */
#ifndef BENCH_RACE_H
#define BENCH_RACE_H
#include "ggml.h"

typedef enum contender { PACKED, IN_PLACE, GGML, GGML_REPACKED, CONTENDERS } contender;

typedef struct race_rules {
    cubemm_options options;
    bool runs[CONTENDERS];
    double seconds; /* after which no round starts, once there have been enough for a median */
} race_rules;

typedef struct race_result {
    double seconds[CONTENDERS]; /* the median for one product, or 0 for a contender that did not run */
    const char *kernel;         /* of the first of cubemm's that ran */
} race_result;

/* `peers` is indexed by contender. Exits if the results differ. */
race_result run_race(const race_rules *rules, const bench_weights *weights, const ggml_weights *peers, int64_t m);
#endif
