/* Finds the fastest of a shortlist in the time allowed: a warm-up, a trial for each candidate, trials for the leaders
 * in other orders, and a run-off. No turn starts unless it is expected to end in time. */
#pragma once

#include "gpu/host/timing_buffers.h"
#include "gpu/plan/shortlist.h"

enum {
    CUBEMMI_MOST_LAUNCHES = 32, /* in a turn */
    CUBEMMI_MOST_WARM_UPS = 32,
    CUBEMMI_LEADERS = 3,
    CUBEMMI_WIDEST_BAND = 64,
    CUBEMMI_MOST_ROUNDS = 9
};

static const double cubemmi_autotune_turn = 200e-6;    /* seconds of launches, which drown the error of two events */
static const double cubemmi_autotune_overhead = 20e-6; /* the most that a lone launch's time is too long by */
static const double cubemmi_autotune_hopeless = 2;     /* times the best time */
static const double cubemmi_autotune_implausible = 8;  /* times the best estimate */
static const double cubemmi_autotune_margin = 0.99;    /* of automatic selection's time, that a winner must be under */
/* Shares of the time, by which each part ends. */
static const double cubemmi_autotune_warm_up = 0.1, cubemmi_autotune_trials = 0.6, cubemmi_autotune_orders = 0.75;

typedef struct cubemmi_timed_candidate {
    cubemmi_choice choice;
    double launch_seconds;
} cubemmi_timed_candidate;

typedef struct cubemmi_autotune {
    cubemmi_timing_buffers *buffers;
    double seconds;
    int launches; /* in every turn, so that all have the same share of its overhead */
    cubemmi_timed_candidate best[1 + CUBEMMI_LEADERS]; /* the automatic choice, then the others from the fastest */
    int count;
    bool hurried; /* something was left out for lack of time */
} cubemmi_autotune;

CUBEMMI_HOST bool cubemmi_has_time(const cubemmi_autotune *autotune, double seconds, double share) {
    return autotune->buffers->elapsed + seconds <= share * autotune->seconds;
}

/* An idle GPU takes a while to raise its clocks. */
CUBEMMI_HOST cubemm_status cubemmi_warm_up(cubemmi_autotune *autotune) {
    cubemmi_timed_candidate *const automatic = &autotune->best[0];
    autotune->launches = 1;
    for (int turn = 0; turn < CUBEMMI_MOST_WARM_UPS; turn++) {
        CUBEMMI_TRY(
            cubemmi_take_turn(autotune->buffers, &automatic->choice, autotune->launches, &automatic->launch_seconds));
        int launches = 1;
        while (launches < CUBEMMI_MOST_LAUNCHES && launches * automatic->launch_seconds < cubemmi_autotune_turn)
            launches *= 2;
        if (!cubemmi_has_time(autotune, cubemmi_turn_seconds(launches, automatic->launch_seconds),
                              cubemmi_autotune_warm_up))
            break;
        if (turn + 1 < CUBEMMI_MOST_WARM_UPS) autotune->launches = launches;
    }
    return CUBEMM_OK;
}

CUBEMMI_HOST void cubemmi_rank_candidate(cubemmi_autotune *autotune, const cubemmi_timed_candidate *candidate) {
    int place = autotune->count;
    for (; place > 1 && candidate->launch_seconds < autotune->best[place - 1].launch_seconds; place--)
        if (place <= CUBEMMI_LEADERS) autotune->best[place] = autotune->best[place - 1];
    if (place <= CUBEMMI_LEADERS) autotune->best[place] = *candidate;
    autotune->count = cubemmi_min(autotune->count + 1, 1 + CUBEMMI_LEADERS);
}

/* The fastest so far. */
CUBEMMI_HOST const cubemmi_timed_candidate *cubemmi_leader(const cubemmi_autotune *autotune) {
    return &autotune->best[autotune->count > 1 && autotune->best[1].launch_seconds < autotune->best[0].launch_seconds];
}

/* `launch_seconds` is only expected, so a lone launch comes first. */
CUBEMMI_HOST cubemm_status cubemmi_run_trial(cubemmi_autotune *autotune, const cubemmi_choice *choice,
                                             double launch_seconds, double share) {
    cubemmi_timed_candidate candidate = {*choice, launch_seconds};
    for (int launches = 1;; launches = autotune->launches) {
        if (!cubemmi_has_time(autotune, cubemmi_turn_seconds(launches, candidate.launch_seconds), share)) {
            autotune->hurried = true;
            return CUBEMM_OK;
        }
        CUBEMMI_TRY(cubemmi_take_turn(autotune->buffers, choice, launches, &candidate.launch_seconds));
        if (candidate.launch_seconds >
            cubemmi_autotune_hopeless * cubemmi_leader(autotune)->launch_seconds + cubemmi_autotune_overhead)
            return CUBEMM_OK;
        if (launches == autotune->launches) break;
    }
    cubemmi_rank_candidate(autotune, &candidate);
    return CUBEMM_OK;
}

/* The candidate is a copy, because trials reorder the leaders. */
CUBEMMI_HOST cubemm_status cubemmi_try_orders(cubemmi_autotune *autotune, cubemmi_timed_candidate candidate) {
    const int64_t tallest = cubemmi_tallest_band(&candidate.choice, &autotune->buffers->plan.problem);
    const int64_t timed = cubemmi_min64(candidate.choice.schedule.band, tallest);
    for (int band = 1; band <= CUBEMMI_WIDEST_BAND && band < 2 * tallest; band *= 2) {
        candidate.choice.schedule.band = band;
        if (cubemmi_min64(band, tallest) != timed)
            CUBEMMI_TRY(
                cubemmi_run_trial(autotune, &candidate.choice, candidate.launch_seconds, cubemmi_autotune_orders));
    }
    return CUBEMM_OK;
}

/* A trial can be won by luck, so the leaders are timed afresh, and each gets its median. Every other round goes
 * backwards, so that a drifting clock favours nobody. */
CUBEMMI_HOST cubemm_status cubemmi_run_off(cubemmi_autotune *autotune) {
    double sorted[1 + CUBEMMI_LEADERS][CUBEMMI_MOST_ROUNDS], round_seconds = 0;
    int rounds = 0;
    for (int i = 0; i < autotune->count; i++)
        round_seconds += cubemmi_turn_seconds(autotune->launches, autotune->best[i].launch_seconds);
    for (; rounds < CUBEMMI_MOST_ROUNDS && cubemmi_has_time(autotune, round_seconds, 1); rounds++) {
        const double start = autotune->buffers->elapsed;
        for (int turn = 0; turn < autotune->count; turn++) {
            const int i = rounds % 2 ? autotune->count - 1 - turn : turn;
            int place = rounds;
            double launch_seconds = 0;
            CUBEMMI_TRY(
                cubemmi_take_turn(autotune->buffers, &autotune->best[i].choice, autotune->launches, &launch_seconds));
            for (; place > 0 && launch_seconds < sorted[i][place - 1]; place--) sorted[i][place] = sorted[i][place - 1];
            sorted[i][place] = launch_seconds;
        }
        round_seconds = autotune->buffers->elapsed - start;
    }
    autotune->hurried |= rounds == 0;
    for (int i = 0; rounds && i < autotune->count; i++)
        autotune->best[i].launch_seconds = (sorted[i][(rounds - 1) / 2] + sorted[i][rounds / 2]) / 2;
    return CUBEMM_OK;
}

/* Its buffers and seconds are set, and the rest is zeros. */
CUBEMMI_HOST cubemm_status cubemmi_run_autotune(cubemmi_autotune *autotune, const cubemmi_shortlist *list,
                                                cubemmi_choice *winner) {
    const cubemmi_timed_candidate *const automatic = &autotune->best[0];
    *winner = autotune->best[autotune->count++].choice = list->choices[0];
    CUBEMMI_TRY(cubemmi_warm_up(autotune));
    for (int i = 1; i < list->count && list->choices[i].cost < cubemmi_autotune_implausible * automatic->choice.cost;
         i++)
        CUBEMMI_TRY(cubemmi_run_trial(autotune, &list->choices[i],
                                      automatic->launch_seconds * list->choices[i].cost / automatic->choice.cost,
                                      cubemmi_autotune_trials));
    CUBEMMI_TRY(cubemmi_try_orders(autotune, *cubemmi_leader(autotune)));
    if (autotune->count > 1) CUBEMMI_TRY(cubemmi_run_off(autotune));
    double to_beat = cubemmi_autotune_margin * automatic->launch_seconds;
    for (int i = 1; i < autotune->count; i++) {
        if (autotune->best[i].launch_seconds >= to_beat) continue;
        to_beat = autotune->best[i].launch_seconds;
        *winner = autotune->best[i].choice;
    }
    return CUBEMM_OK;
}
