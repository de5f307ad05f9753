/* A shape's operands in memory. */
#ifndef BENCH_WORK_H
#define BENCH_WORK_H
#include "shape.h"

enum { ARENA_ALIGNMENT = 256, MAX_SAMPLES = 4096 };

/* A batch of matrices. Successive launches take successive copies, which keeps them out of the cache. */
typedef struct bench_matrix {
    char *data;
    cubemm_type type;
    bool transposed;
    int64_t lines, line_length;  /* the rows and columns as stored */
    int64_t pitch, batch_stride; /* in elements */
    int64_t copies, copy_bytes;
    void **array; /* if the work has arrays: where each batch or group starts, copy after copy */
} bench_matrix;

typedef struct bench_work {
    bench_shape shape;
    bench_matrix lhs, rhs, out, bias; /* an absent bias has no type */
    int32_t *counts;                  /* of the groups' rows */
    int samples;                      /* elements of out that are checked */
} bench_work;

typedef struct bench_pointers {
    void *lhs, *rhs, *out;
} bench_pointers;

typedef struct bench_call {
    cubemm_tensor lhs, rhs, out;
    double beta;
    cubemm_options options;
} bench_call;

/* Sizes the operands. They have no addresses until they are placed in an arena of work_bytes. */
bench_work size_work(const bench_shape *shape, size_t cache_bytes, bool tiny);
size_t work_bytes(const bench_work *work);
void place_work(bench_work *work, char *arena);

static inline bool has_arrays(const bench_work *work) {
    return work->shape.traits & (TRAIT_POINTERS | TRAIT_GROUPED);
}

/* Of the rows of all batches or groups together. There is one more, for the end. */
int64_t first_row_of(const bench_shape *shape, int64_t batch);

char *array_entry(const bench_work *work, const bench_matrix *matrix, int64_t index); /* counting through the copies */
bench_pointers launch_arrays(const bench_work *work, int64_t launch);
bench_pointers launch_pointers(const bench_work *work, int64_t launch); /* as cubemm takes them */
bench_call call_of(const bench_work *work);                             /* on the first copies */

static inline void aim_call(bench_call *call, bench_pointers data) {
    call->lhs.data = data.lhs;
    call->rhs.data = data.rhs;
    call->out.data = data.out;
}
#endif
