/* What the benchmark needs of a back end. Each program links one: cpu/ or cuda/. */
#ifndef BENCH_BACKEND_H
#define BENCH_BACKEND_H
#include "card.h"
#include "work.h"

BEGIN_C

enum { MAX_PEERS = 6, MAX_VARIANTS = 8, NO_PEER = -1 };

typedef struct bench_machine {
    char description[4 * LINE_SIZE];
    bench_card card;
    size_t cache_bytes;
    int multiprocessors; /* 0 where kernels have no schedule */
    int peers;
    const char *peer_names[MAX_PEERS];
    bool has_limit; /* the last peer computes nothing, and shows what the hardware can do */
    const cubemm_kernel *(*kernel)(int index);
    void (*fill_arrays)(const bench_work *work);
    /* Only a GPU has this. */
    cubemm_status (*tune)(cubemm_plan *plan, const bench_work *work, double seconds, cubemm_error *error);
    int64_t max_launches;   /* in one run */
    double startup_seconds; /* the most that a first launch may spend on things that happen once */
    double quantile;        /* of the rounds' times, that is reported */
    double rate_unit;       /* operations a second */
    const char *rate_name;
} bench_machine;

static inline bool is_limit(const bench_machine *machine, int peer) {
    return machine->has_limit && peer == machine->peers - 1;
}

typedef enum bench_outcome {
    OUTCOME_RIGHT,
    OUTCOME_DROPPED, /* right, but too slow to time with care */
    OUTCOME_AVOIDED, /* its author has faulted or hung */
    OUTCOME_WRONG,
    OUTCOME_FAILED /* it returned an error */
} bench_outcome;

/* How a plan of ours came about. An unconstrained one is automatic, for the same work without batch invariance. */
typedef enum bench_choice {
    CHOICE_AUTOMATIC,
    CHOICE_TUNED,
    CHOICE_UNCONSTRAINED,
    CHOICE_FORCED,
    CHOICE_COUNT
} bench_choice;

/* One way to do the work: a plan of ours, or a variant of a peer. */
typedef struct bench_contender {
    char name[2 * WORD_SIZE];
    const char *author; /* the kernel's name, or the peer's */
    int peer, variant;
    bench_choice choice;
    cubemm_plan plan;
    bench_outcome outcome;
    double seconds, megahertz; /* for one launch */
} bench_contender;

/* Launches of one contender, back to back. */
typedef struct bench_run {
    const bench_work *work;
    const bench_contender *contender;
    int64_t launches;
    void *recording; /* the back end's */
    cubemm_error error;
} bench_run;

typedef struct bench_time {
    double seconds;
    double megahertz; /* of a GPU's multiprocessors as the run ended, or NaN */
} bench_time;

typedef struct bench_sample {
    int64_t batch, row, col;
    double value;
} bench_sample;

typedef struct bench_reference {
    double product, squares; /* the sums of the terms and of their squares */
    double before, bias;
} bench_reference;

extern const bench_catalogue *const backend_catalogue;

bench_machine backend_open(const bench_settings *settings);
char *backend_allocate(size_t bytes); /* for the rest of the process */

void backend_fill(void *data, cubemm_type type, int64_t count, uint64_t seed); /* elements, or blocks */
void backend_set_bytes(void *data, uint8_t value, size_t count);
void backend_compute_references(const bench_work *work, bench_reference *references);
void backend_sample_output(const bench_work *work, bench_sample *samples);

cubemm_status backend_plan(cubemm_plan *plan, const bench_work *work, const cubemm_kernel *kernel,
                           const cubemm_schedule *schedule, cubemm_error *error);

/* Readies the peer for this work, in place of the last, and counts the ways in which it can do it. */
int backend_prepare_peer(int peer, const bench_work *work);

/* If a contender fails, in either of the first two, its run's error says why. */
void backend_record(bench_run *run);
void backend_time(bench_run *const *runs, int count, bench_time *times);
void backend_discard(bench_run *run);

END_C
#endif
