/* Finds the fastest of a shortlist in the time allowed: a warm-up, a heat for each candidate, heats for the leaders in
 * other orders, and a run-off. No turn starts unless it is expected to end in time. */
#pragma once

#include "gpu/host/track.h"
#include "gpu/plan/shortlist.h"

enum {
    CUBEMMI_MOST_LAUNCHES = 32, /* in a turn */
    CUBEMMI_MOST_WARM_UPS = 32,
    CUBEMMI_LEADERS = 3,
    CUBEMMI_WIDEST_BAND = 64,
    CUBEMMI_MOST_ROUNDS = 9
};

static const double cubemmi_race_turn = 200e-6;    /* seconds of launches, which drown the error of two events */
static const double cubemmi_race_overhead = 20e-6; /* the most that a lone launch's time is too long by */
static const double cubemmi_race_hopeless = 2;     /* times the best pace */
static const double cubemmi_race_implausible = 8;  /* times the best estimate */
static const double cubemmi_race_margin = 0.99;    /* of automatic selection's time, that a winner must be under */
/* Shares of the time, by which each part ends. */
static const double cubemmi_race_warm_up = 0.1, cubemmi_race_heats = 0.6, cubemmi_race_orders = 0.75;

typedef struct cubemmi_runner {
    cubemmi_choice choice;
    double pace; /* seconds for one launch */
} cubemmi_runner;

typedef struct cubemmi_race {
    cubemmi_track *track;
    double seconds;
    int launches;                                /* in every turn, so that all have the same share of its overhead */
    cubemmi_runner runners[1 + CUBEMMI_LEADERS]; /* automatic selection's choice, then the others from the fastest */
    int count;
    bool hurried; /* something was left out for lack of time */
} cubemmi_race;

CUBEMMI_HOST bool cubemmi_has_time(const cubemmi_race *race, double seconds, double share) {
    return race->track->elapsed + seconds <= share * race->seconds;
}

/* An idle GPU takes a while to raise its clocks. */
CUBEMMI_HOST cubemm_status cubemmi_warm_up(cubemmi_race *race) {
    cubemmi_runner *const automatic = &race->runners[0];
    race->launches = 1;
    for (int turn = 0; turn < CUBEMMI_MOST_WARM_UPS; turn++) {
        CUBEMMI_TRY(cubemmi_take_turn(race->track, &automatic->choice, race->launches, &automatic->pace));
        int launches = 1;
        while (launches < CUBEMMI_MOST_LAUNCHES && launches * automatic->pace < cubemmi_race_turn) launches *= 2;
        if (!cubemmi_has_time(race, cubemmi_turn_seconds(launches, automatic->pace), cubemmi_race_warm_up)) break;
        if (turn + 1 < CUBEMMI_MOST_WARM_UPS) race->launches = launches;
    }
    return CUBEMM_OK;
}

CUBEMMI_HOST void cubemmi_rank_runner(cubemmi_race *race, const cubemmi_runner *runner) {
    int place = race->count;
    for (; place > 1 && runner->pace < race->runners[place - 1].pace; place--)
        if (place <= CUBEMMI_LEADERS) race->runners[place] = race->runners[place - 1];
    if (place <= CUBEMMI_LEADERS) race->runners[place] = *runner;
    race->count = cubemmi_min(race->count + 1, 1 + CUBEMMI_LEADERS);
}

/* The fastest so far. */
CUBEMMI_HOST const cubemmi_runner *cubemmi_leader(const cubemmi_race *race) {
    return &race->runners[race->count > 1 && race->runners[1].pace < race->runners[0].pace];
}

/* `pace` is only expected, so a lone launch comes first. */
CUBEMMI_HOST cubemm_status cubemmi_run_heat(cubemmi_race *race, const cubemmi_choice *choice, double pace,
                                            double share) {
    cubemmi_runner runner = {*choice, pace};
    for (int launches = 1;; launches = race->launches) {
        if (!cubemmi_has_time(race, cubemmi_turn_seconds(launches, runner.pace), share)) {
            race->hurried = true;
            return CUBEMM_OK;
        }
        CUBEMMI_TRY(cubemmi_take_turn(race->track, choice, launches, &runner.pace));
        if (runner.pace > cubemmi_race_hopeless * cubemmi_leader(race)->pace + cubemmi_race_overhead) return CUBEMM_OK;
        if (launches == race->launches) break;
    }
    cubemmi_rank_runner(race, &runner);
    return CUBEMM_OK;
}

/* The runner is a copy, because heats reorder the leaders. */
CUBEMMI_HOST cubemm_status cubemmi_try_orders(cubemmi_race *race, cubemmi_runner runner) {
    const int64_t tallest = cubemmi_tallest_band(&runner.choice, &race->track->plan.problem);
    const int64_t timed = cubemmi_min64(runner.choice.schedule.band, tallest);
    for (int band = 1; band <= CUBEMMI_WIDEST_BAND && band < 2 * tallest; band *= 2) {
        runner.choice.schedule.band = band;
        if (cubemmi_min64(band, tallest) != timed)
            CUBEMMI_TRY(cubemmi_run_heat(race, &runner.choice, runner.pace, cubemmi_race_orders));
    }
    return CUBEMM_OK;
}

/* A heat can be won by luck, so the leaders are timed afresh, and each gets its median. Every other round goes
 * backwards, so that a drifting clock favours nobody. */
CUBEMMI_HOST cubemm_status cubemmi_run_off(cubemmi_race *race) {
    double sorted[1 + CUBEMMI_LEADERS][CUBEMMI_MOST_ROUNDS], round_seconds = 0;
    int rounds = 0;
    for (int i = 0; i < race->count; i++) round_seconds += cubemmi_turn_seconds(race->launches, race->runners[i].pace);
    for (; rounds < CUBEMMI_MOST_ROUNDS && cubemmi_has_time(race, round_seconds, 1); rounds++) {
        const double start = race->track->elapsed;
        for (int turn = 0; turn < race->count; turn++) {
            const int i = rounds % 2 ? race->count - 1 - turn : turn;
            int place = rounds;
            double pace = 0;
            CUBEMMI_TRY(cubemmi_take_turn(race->track, &race->runners[i].choice, race->launches, &pace));
            for (; place > 0 && pace < sorted[i][place - 1]; place--) sorted[i][place] = sorted[i][place - 1];
            sorted[i][place] = pace;
        }
        round_seconds = race->track->elapsed - start;
    }
    race->hurried |= rounds == 0;
    for (int i = 0; rounds && i < race->count; i++)
        race->runners[i].pace = (sorted[i][(rounds - 1) / 2] + sorted[i][rounds / 2]) / 2;
    return CUBEMM_OK;
}

/* The race's track and seconds are set, and the rest is zeros. */
CUBEMMI_HOST cubemm_status cubemmi_run_race(cubemmi_race *race, const cubemmi_shortlist *list, cubemmi_choice *winner) {
    const cubemmi_runner *const automatic = &race->runners[0];
    *winner = race->runners[race->count++].choice = list->choices[0];
    CUBEMMI_TRY(cubemmi_warm_up(race));
    for (int i = 1; i < list->count && list->choices[i].cost < cubemmi_race_implausible * automatic->choice.cost; i++)
        CUBEMMI_TRY(cubemmi_run_heat(race, &list->choices[i],
                                     automatic->pace * list->choices[i].cost / automatic->choice.cost,
                                     cubemmi_race_heats));
    CUBEMMI_TRY(cubemmi_try_orders(race, *cubemmi_leader(race)));
    if (race->count > 1) CUBEMMI_TRY(cubemmi_run_off(race));
    double to_beat = cubemmi_race_margin * automatic->pace;
    for (int i = 1; i < race->count; i++) {
        if (race->runners[i].pace >= to_beat) continue;
        to_beat = race->runners[i].pace;
        *winner = race->runners[i].choice;
    }
    return CUBEMM_OK;
}
