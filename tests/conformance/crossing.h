/* A call whose every feature is drawn at random, so that features meet which no written case has put together. */
#ifndef CONFORMANCE_CROSSING_H
#define CONFORMANCE_CROSSING_H
#include "coded.h"
#include "job.h"

typedef enum threading { OWN_THREADS, A_POOL, A_PARALLEL_FOR, WORKERS, THREADINGS } threading;

enum { MOST_CROSSING_THREADS = 7 };

/* How a call is made, which must not change a bit of its result. */
typedef struct manner {
    bool planned;
    threading threading;
    int threads;
    bool has_workspace; /* on a GPU, this one may */
} manner;

typedef struct crossing {
    uint64_t seed;
    int64_t m, n, k, batch[CUBEMMI_MAX_BATCH_RANK];
    coding lhs, rhs; /* rhs is described as [n, k] */
    coded_data data;
    cubemm_type out_type, bias_type;
    bias_kind bias_kind;
    placement out, bias;
    epilogue epilogue;
    grouping groups;
    double alpha, beta;
    cubemm_precision precision;
    bool batch_invariant;
    int64_t packed_rows; /* that rhs is packed for; 0 if it is not packed */
    bool forced;         /* some kernel is, if one takes the call */
    manner manner;
} crossing;

/* A simulated GPU cannot afford large ones. */
crossing draw_crossing(uint64_t seed, bool may_be_large);
/* Whether it puts together what the docs say do not go together. */
bool is_ruled_out(const crossing *test);
void print_crossing(const crossing *test);

/* A crossing with its memory. It points into itself, so it must not be copied. */
typedef struct crossing_job {
    crossing test;
    coded_input lhs, rhs;
    operand out, bias, aux;
    routes routes;
    char *old_out, *old_aux; /* their images before any call */
    cubemm_packed *packed;
    call call;
    cubemm_plan plan; /* of the last call */
    cubemm_error error;
} crossing_job;

/* It fails only if rhs cannot be packed, and must be released in any case. */
cubemm_status crossing_load(crossing_job *self, const crossing *given);
/* Puts out and aux back as they were, makes the call, and downloads both. */
cubemm_status crossing_call(crossing_job *self, call c, manner how);
/* The call that gives only one row of out, as an ordinary product of two matrices. */
call crossing_row_alone(const crossing_job *self, route way);
void crossing_release(crossing_job *self);

/* Checks out and a saved aux against sums in f64 or in 64-bit integers, and that no other byte of theirs changed. */
bool crossing_check(const crossing_job *self);

/* The batch of everything that a grouped product has only one of. */
static inline const int64_t *batch_of_rows(const crossing *test) {
    static const int64_t none[CUBEMMI_MAX_BATCH_RANK];
    return test->groups.present ? none : test->batch;
}

static inline const operand *bias_of(const crossing_job *self) {
    return self->test.bias_kind == BIAS_IS_OUT ? &self->out : &self->bias;
}

static inline const operand *aux_of(const crossing_job *self) {
    return self->test.epilogue.aux_is_out ? &self->out : &self->aux;
}

/* Where an element of out, the bias or aux lies in its memory. */
static inline size_t byte_of_element(const crossing *test, const operand *matrix, route way, int64_t col) {
    return (size_t)(operand_element(matrix, test->batch, way.batch, way.row, col) - matrix->image);
}
#endif
