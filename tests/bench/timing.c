#include "timing.h"
#include "watch.h"
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

enum { MIN_ROUNDS = 4, MAX_ROUNDS = 16, PROBE_GROWTH = 4 };

static const double shortest_probe = 50e-6, shortest_turn = 500e-6; /* to drown the cost of starting a run */
static const double lone_launch_overhead = 20e-6;

static bool has_failed(const bench_run *run, bench_contender *contender) {
    if (!run->error.message[0]) return false;
    const bench_shape_words words = shape_words(&run->work->shape);
    fprintf(stderr, "FAILED %s, %s: %s\n", words.whole, contender->name, run->error.message);
    contender->outcome = OUTCOME_FAILED;
    return true;
}

static double time_launches(const bench_work *work, bench_contender *contender, int64_t launches) {
    bench_run run = {.work = work, .contender = contender, .launches = launches};
    bench_run *const runs[] = {&run};
    bench_time time = {NAN, NAN};
    watch_run(&run);
    backend_record(&run);
    if (!run.error.message[0]) backend_time(runs, 1, &time);
    backend_discard(&run);
    contender->megahertz = time.megahertz;
    return has_failed(&run, contender) ? NAN : time.seconds / (double)launches;
}

void probe(const bench_machine *machine, const bench_answer *answer, bench_contender *contender, double limit) {
    const bench_work *const work = answer->work;
    contender->seconds = contender->megahertz = NAN;
    contender->outcome = is_avoided(contender->author) ? OUTCOME_AVOIDED : OUTCOME_RIGHT;
    if (contender->outcome != OUTCOME_RIGHT) return;
    reset_output(work);
    double seconds = contender->seconds = time_launches(work, contender, 1);
    if (contender->outcome != OUTCOME_RIGHT) return;
    if (!is_limit(machine, contender->peer) && !is_output_right(answer, contender->name)) {
        contender->outcome = OUTCOME_WRONG;
        return;
    }
    if (seconds < machine->startup_seconds) seconds = fmin(seconds, time_launches(work, contender, 1));
    for (int64_t launches = 1; seconds * (double)launches < shortest_probe && seconds < limit + lone_launch_overhead &&
                               launches * PROBE_GROWTH <= machine->max_launches;) {
        launches *= PROBE_GROWTH;
        seconds = fmin(seconds, time_launches(work, contender, launches));
    }
    contender->seconds = seconds;
    if (contender->outcome == OUTCOME_RIGHT && seconds > limit) contender->outcome = OUTCOME_DROPPED;
}

const bench_contender *fastest_of(const bench_contender *contenders, int count) {
    const bench_contender *fastest = NULL;
    for (int i = 0; i < count; i++)
        if (contenders[i].outcome == OUTCOME_RIGHT && (!fastest || contenders[i].seconds < fastest->seconds))
            fastest = &contenders[i];
    return fastest;
}

/* Whole rotations, so that a copy is never used twice in quick succession. */
static int64_t launches_in_turn(const bench_machine *machine, const bench_work *work, double launches) {
    const int64_t wanted = (int64_t)fmax(1, fmin(launches, (double)machine->max_launches));
    if (work->shape.traits & TRAIT_HOST_TIME) return wanted;
    return divide_up(wanted, work->rhs.copies) * work->rhs.copies;
}

static int compare_doubles(const void *a, const void *b) {
    const double left = *(const double *)a, right = *(const double *)b;
    return (left > right) - (left < right);
}

static double quantile_of(double *values, int count, double quantile) {
    const double rank = quantile * (count - 1);
    qsort(values, (size_t)count, sizeof *values, compare_doubles);
    return (values[(int)floor(rank)] + values[(int)ceil(rank)]) / 2;
}

/* Every other round goes backwards, so that a drifting clock rate favours nobody. */
static int turn_of(int round, int runner, int runners) {
    return round * runners + (round % 2 ? runners - 1 - runner : runner);
}

void race(const bench_machine *machine, const bench_work *work, bench_contender *contenders, int count,
          double seconds) {
    const bench_contender *const fastest = fastest_of(contenders, count);
    if (!fastest) return;
    const double pace = fastest->seconds;
    const int rounds = 2 * (int)(fmax(MIN_ROUNDS, fmin(seconds / fmax(pace, shortest_turn), MAX_ROUNDS)) / 2);
    const int warm_ups = pace > fmax(seconds, machine->startup_seconds) ? 0 : rounds / MIN_ROUNDS;

    bench_run *const runs = resize_array(NULL, (size_t)count, sizeof *runs);
    int runners = 0;
    for (int i = 0; i < count; i++) {
        if (contenders[i].outcome != OUTCOME_RIGHT) continue;
        /* Close rivals get the same number of launches, and so the same share of a run's overhead. */
        const double launches = seconds / rounds / fmax(pace, contenders[i].seconds / 2);
        runs[runners] = (bench_run){
            .work = work, .contender = &contenders[i], .launches = launches_in_turn(machine, work, launches)};
        watch_run(&runs[runners]);
        backend_record(&runs[runners]);
        if (!has_failed(&runs[runners], &contenders[i])) runners++;
    }

    const size_t most_turns = (size_t)(warm_ups + rounds) * (size_t)count;
    bench_run **const turns = resize_array(NULL, most_turns, sizeof *turns);
    bench_time *const times = resize_array(NULL, most_turns, sizeof *times);
    for (int round = 0; round < warm_ups + rounds; round++)
        for (int runner = 0; runner < runners; runner++) turns[turn_of(round, runner, runners)] = &runs[runner];
    backend_time(turns, (warm_ups + rounds) * runners, times);

    for (int runner = 0; runner < runners; runner++) {
        bench_contender *const contender = &contenders[runs[runner].contender - contenders];
        double durations[MAX_ROUNDS], clocks[MAX_ROUNDS];
        for (int round = 0; round < rounds; round++) {
            const bench_time time = times[turn_of(warm_ups + round, runner, runners)];
            durations[round] = time.seconds;
            clocks[round] = time.megahertz;
        }
        if (!has_failed(&runs[runner], contender)) {
            contender->seconds = quantile_of(durations, rounds, machine->quantile) / (double)runs[runner].launches;
            contender->megahertz = quantile_of(clocks, rounds, 0.5);
        }
        backend_discard(&runs[runner]);
    }
    free(times);
    free(turns);
    free(runs);
}
