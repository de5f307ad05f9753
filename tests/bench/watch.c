#define _DEFAULT_SOURCE /* for MAP_ANONYMOUS */
#include "watch.h"
#include <math.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

enum {
    MAX_CULPRITS = 64,
    STRIKES = 2,      /* a kernel that fails on this many shapes is tried on no more */
    LOADING_TIMES = 8 /* the timeout, for what may have to read a library from a cold disk */
};

typedef struct bench_suspect {
    int shape;
    char author[2 * WORD_SIZE], words[2 * LINE_SIZE];
} bench_suspect;

typedef struct bench_progress {
    volatile double expiry; /* of the suspect's time */
    bench_suspect suspect;
    bool has_started, has_finished; /* the present child */
    int shapes_done;
} bench_progress;

static bench_progress *progress;
static bench_suspect culprits[MAX_CULPRITS];
static int culprit_count;
static double timeout;
static bench_shape_words shape_in_hand;

void *allocate_shared(size_t bytes) {
    void *const memory = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (memory == MAP_FAILED) die("out of memory");
    return memory;
}

static void suspect(const char *author, const char *doing, double seconds) {
    bench_suspect *const own = &progress->suspect;
    progress->expiry = clock_seconds() + seconds;
    snprintf(own->author, sizeof own->author, "%s", author);
    snprintf(own->words, sizeof own->words, "%s%s%s", shape_in_hand.whole, *shape_in_hand.whole ? ", " : "", doing);
}

void watch_shape(int index, const bench_shape *shape) {
    shape_in_hand = shape_words(shape);
    progress->has_started = true;
    progress->suspect.shape = index;
    suspect("", "its operands", LOADING_TIMES * timeout);
}

void watch_run(const bench_run *run) {
    suspect(run->contender->author, run->contender->name, timeout);
}

void watch_preparation(const char *author, double seconds) {
    suspect(author, *author ? author : "planning", seconds ? timeout + seconds : LOADING_TIMES * timeout);
}

void watch_nothing(void) {
    suspect("", "on the host", INFINITY);
}

void finish_shape(void) {
    progress->shapes_done++;
}

bool is_avoided(const char *author) {
    int strikes = 0;
    for (int i = 0; i < culprit_count; i++)
        if (!strcmp(culprits[i].author, author)) strikes += culprits[i].shape == progress->suspect.shape ? STRIKES : 1;
    return strikes >= STRIKES;
}

const char *suspect_words(void) {
    return progress->suspect.words;
}

typedef enum bench_fate { FATE_ENDED, FATE_HUNG, FATE_DEADLINE } bench_fate;

/* A child that the driver will not let die holds nothing up past the deadline. */
static bench_fate await(pid_t child, double deadline, int *status) {
    const struct timespec pause = {0, 10000000};
    bench_fate fate = FATE_ENDED;
    while (waitpid(child, status, WNOHANG) == 0) {
        const double now = clock_seconds();
        if (now > progress->expiry) fate = FATE_HUNG;
        if (now > deadline || fate == FATE_HUNG) kill(child, SIGKILL);
        if (now > deadline) return fate == FATE_HUNG ? FATE_HUNG : FATE_DEADLINE;
        nanosleep(&pause, NULL);
    }
    return fate;
}

static void begin(void) {
    progress->has_started = false;
    suspect("", "start-up", LOADING_TIMES * timeout);
}

static bench_ending measure_in_children(double deadline, void (*measure)(int, void *), void *context) {
    for (int first_shape = 0; culprit_count < MAX_CULPRITS;) {
        int status = 0;
        if (clock_seconds() > deadline) return ENDING_DEADLINE;
        begin();
        fflush(NULL);
        const pid_t child = fork();
        if (child < 0) die("cannot start a process");
        if (child == 0) {
            measure(first_shape, context);
            progress->has_finished = true;
            exit(EXIT_SUCCESS);
        }
        const bench_fate fate = await(child, deadline, &status);
        if (progress->has_finished) return ENDING_FINISHED;
        if (fate == FATE_DEADLINE) return ENDING_DEADLINE;
        const bool has_said_why = fate == FATE_ENDED && WIFEXITED(status) && WEXITSTATUS(status) == EXIT_CANNOT_RUN;
        if (progress->has_started || !has_said_why)
            fprintf(stderr, "%s %s\n", fate == FATE_HUNG ? "HUNG" : "FAULTED", suspect_words());
        if (!progress->has_started) break;
        culprits[culprit_count++] = progress->suspect;
        first_shape = progress->suspect.shape + !*progress->suspect.author;
    }
    return ENDING_STUCK;
}

bench_course supervise(const bench_settings *settings, void (*measure)(int first_shape, void *context), void *context) {
    bench_ending ending = ENDING_FINISHED;
    progress = allocate_shared(sizeof *progress);
    timeout = settings->timeout ? (double)settings->timeout : INFINITY;
    begin();
    if (settings->timeout || settings->deadline)
        ending =
            measure_in_children(settings->deadline ? clock_seconds() + settings->deadline : INFINITY, measure, context);
    else
        measure(0, context);
    return (bench_course){ending, progress->shapes_done, culprit_count};
}
