/* The arrays that a call follows: pointers to matrices, and the counts and rows of groups. Here they are in reach, so
 * all of them are checked before the first write. */
#pragma once

#include "cpu/pointees.h"

static cubemm_status cubemmi_check_rows(const int32_t *rows, int64_t places, int64_t limit, const char *name,
                                        cubemm_error *error) {
    for (int64_t place = 0; place < places; place++)
        if (rows[place] < 0 || rows[place] >= limit)
            return CUBEMMI_REFUSE(error, "groups.%s[%lld] is %lld, outside 0..%lld", name, (long long)place,
                                  (long long)rows[place], (long long)limit - 1);
    return CUBEMM_OK;
}

static cubemm_status cubemmi_check_groups(const cubemmi_problem *problem, const cubemm_groups *groups,
                                          cubemm_error *error) {
    int64_t places = 0;
    for (int64_t group = 0; group < problem->batches; group++) {
        if (groups->counts[group] < 0)
            return CUBEMMI_REFUSE(error, "groups.counts[%lld] is negative: %lld", (long long)group,
                                  (long long)groups->counts[group]);
        places += groups->counts[group];
    }
    if (places > problem->m)
        return CUBEMMI_REFUSE(error, "groups.counts add up to %lld, but out has only %lld rows", (long long)places,
                              (long long)problem->m);
    if (groups->gather && problem->k)
        CUBEMMI_TRY(cubemmi_check_rows(groups->gather, places, problem->source_rows, "gather", error));
    return groups->scatter ? cubemmi_check_rows(groups->scatter, places, problem->m, "scatter", error) : CUBEMM_OK;
}

static cubemm_status cubemmi_check_arrays(const cubemmi_problem *problem, const cubemmi_data *data,
                                          const cubemm_options *options, bool may_allocate) {
    if (problem->batches == 0) return CUBEMM_OK;
    if (problem->grouped) CUBEMMI_TRY(cubemmi_check_groups(problem, &data->groups, options->error));
    return cubemmi_has_pointers(problem) ? cubemmi_check_pointees(problem, data, options, may_allocate) : CUBEMM_OK;
}
