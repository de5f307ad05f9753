/* Measures in a child process, since a fault or a hang leaves a GPU's context unusable. The child says what it is about
 * to do. If it dies or stalls, that is the culprit, and another child starts the same shape without it. */
#ifndef BENCH_WATCH_H
#define BENCH_WATCH_H
#include "backend.h"

BEGIN_C

typedef enum bench_ending { ENDING_FINISHED, ENDING_DEADLINE, ENDING_STUCK } bench_ending;

typedef struct bench_course {
    bench_ending ending;
    int shapes_done, culprits;
} bench_course;

/* Zeros, whose changes outlast the child that makes them. */
void *allocate_shared(size_t bytes);

/* With no timeout and no deadline there is no child, which suits a debugger. */
bench_course supervise(const bench_settings *settings, void (*measure)(int first_shape, void *context), void *context);

/* For `measure` to call. A shape that fails with no contender to blame is passed over. */
void watch_shape(int index, const bench_shape *shape);
void watch_run(const bench_run *run);
/* For work that may load a library, or is known to take `seconds`. */
void watch_preparation(const char *author, double seconds);
void watch_nothing(void);
void finish_shape(void);

/* Whether a kernel, a peer or tuning has been the culprit on this shape, or on too many. */
bool is_avoided(const char *author);
const char *suspect_words(void);

END_C
#endif
