/* What a tuning call times: the kernels that automatic selection chooses among, under more schedules. */
#pragma once

#include "gpu/plan/entry.h"
#include "gpu/plan/selection.h"

enum { CUBEMMI_SHORTLIST_LENGTH = 192 };

/* Automatic selection's choice, and then the others from the lowest estimate up. */
typedef struct cubemmi_shortlist {
    const cubemmi_problem *problem;
    cubemmi_choice choices[CUBEMMI_SHORTLIST_LENGTH];
    int count;
} cubemmi_shortlist;

/* A batch-invariant plan must keep the bits of automatic selection's, which plans for other sizes have. */
CUBEMMI_HOST bool cubemmi_may_replace(const cubemm_kernel *automatic, const cubemm_kernel *other,
                                      const cubemmi_problem *problem) {
    const cubemm_blueprint *const a = &automatic->blueprint, *const b = &other->blueprint;
    return !problem->batch_invariant ||
           (a->lhs == b->lhs && a->precision == b->precision && a->flavor == b->flavor &&
            a->algorithm == b->algorithm && a->tiling.tile.k == b->tiling.tile.k && a->preloads == b->preloads);
}

/* Bands aside. */
CUBEMMI_HOST bool cubemmi_same_choice(const cubemmi_choice *a, const cubemmi_choice *b) {
    const cubemm_schedule *const s = &a->schedule, *const t = &b->schedule;
    return a->entry == b->entry && s->cluster_m == t->cluster_m && s->cluster_n == t->cluster_n &&
           s->cluster_splits == t->cluster_splits && s->workspace_splits == t->workspace_splits &&
           s->repack_lhs == t->repack_lhs && s->repack_rhs == t->repack_rhs;
}

/* A full list loses its last. */
CUBEMMI_HOST void cubemmi_add_to_shortlist(void *context, const cubemmi_choice *choice) {
    cubemmi_shortlist *const list = (cubemmi_shortlist *)context;
    const cubemmi_choice *const automatic = &list->choices[0];
    int place = list->count;
    if (cubemmi_same_choice(choice, automatic) ||
        !cubemmi_may_replace(&automatic->entry->kernel, &choice->entry->kernel, list->problem))
        return;
    for (; place > 1 && choice->cost < list->choices[place - 1].cost; place--)
        if (place < CUBEMMI_SHORTLIST_LENGTH) list->choices[place] = list->choices[place - 1];
    if (place < CUBEMMI_SHORTLIST_LENGTH) list->choices[place] = *choice;
    list->count = cubemmi_min(list->count + 1, CUBEMMI_SHORTLIST_LENGTH);
}

/* For a problem with something to multiply. */
CUBEMMI_HOST cubemm_status cubemmi_make_shortlist(cubemmi_shortlist *list, cubemmi_table table,
                                                  const cubemmi_problem *problem, const cubemmi_device *device,
                                                  const cubemm_options *options) {
    cubemmi_wishes none = CUBEMM_ZERO;
    cubemmi_selector selector;
    cubemmi_open_selector(&selector, problem, device, options->workspace_size);
    CUBEMMI_TRY(cubemmi_find_strategy(&none.strategy, NULL, options->error));
    CUBEMMI_TRY(cubemmi_select(&selector, table, &none, options->error));
    list->problem = problem;
    list->choices[0] = selector.best;
    list->count = 1;
    selector.collect = cubemmi_add_to_shortlist;
    selector.collection = list;
    cubemmi_try_strategy(&selector, table, none.strategy, NULL);
    for (int i = 0; i < list->count; i++)
        list->choices[i].schedule.band = cubemmi_choose_band(&list->choices[i], device);
    return CUBEMM_OK;
}

/* The band from which on blocks go column by column. If it is 1, every band gives the same order, as where each group
 * is one band. */
CUBEMMI_HOST int64_t cubemmi_tallest_band(const cubemmi_choice *choice, const cubemmi_problem *problem) {
    const cubemmi_cubes blocks = cubemmi_items_of(choice->entry, problem, 1, 1, false);
    if (problem->grouped && !choice->entry->config.global.takes_mapping) return 1;
    return blocks.y > choice->schedule.cluster_n ? cubemmi_ceil_div(blocks.x, choice->schedule.cluster_m) : 1;
}
