/* Sharing numbered pieces of work among the threads that a call's options give it. */
#pragma once

#include "cpu/batch/threads/float_state.h"
#include "cpu/batch/threads/staff.h"

typedef void cubemmi_piece_function(void *argument, int64_t number);

typedef struct cubemmi_pieces {
    cubemmi_piece_function *work;
    void *argument;
    int64_t count;
    int threads;
    cubemmi_float_state floats; /* the caller's */
} cubemmi_pieces;

/* Any thread computes as the caller would have, and is then as it was. */
static void cubemmi_work_on_pieces(void *argument, int thread) {
    const cubemmi_pieces *const pieces = (const cubemmi_pieces *)argument;
    const int64_t each = cubemmi_ceil_div(pieces->count, pieces->threads);
    cubemmi_float_state own;
    cubemmi_get_float_state(&own);
    cubemmi_set_float_state(&pieces->floats);
    for (int64_t number = thread * each; number < cubemmi_min64((thread + 1) * each, pieces->count); number++)
        pieces->work(pieces->argument, number);
    cubemmi_set_float_state(&own);
}

/* Calls work(argument, number) for each number below count, on at most so many threads. */
static void cubemmi_share_pieces(cubemmi_piece_function *work, void *argument, int64_t count, int64_t most_threads,
                                 const cubemm_options *options) {
    const int given = options->pool ? options->pool->face.threads : options->workers;
    cubemmi_pieces pieces = CUBEMM_ZERO;
    pieces.work = work;
    pieces.argument = argument;
    pieces.count = count;
    pieces.threads = 1;
    if (options->threads) most_threads = cubemmi_min64(most_threads, options->threads);
    if (most_threads > 1 && count > 1) {
        const int present =
            given ? given
                  : cubemmi_min(options->threads ? options->threads : cubemmi_usable_cpus(), CUBEMMI_MAX_THREADS);
        pieces.threads = (int)cubemmi_min64(cubemmi_min64(most_threads, count), present);
    }
    cubemmi_get_float_state(&pieces.floats);
    if (pieces.threads == 1) {
        cubemmi_work_on_pieces(&pieces, 0);
        return;
    }
    cubemmi_staff staff;
    cubemmi_hire(&staff, pieces.threads, pieces.threads, 1, options);
    staff.run(staff.context, cubemmi_work_on_pieces, &pieces, pieces.threads);
    cubemmi_release_staff(&staff);
}
