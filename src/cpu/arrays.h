/* The arrays that a call follows: pointers to matrices, and the counts and rows of groups. Here they are in reach, so
 * all of them are checked before the first write. */

enum { CUBEMMI_MARKED_ROWS = 1 << 17, CUBEMMI_MOST_MARKED_ROWS = 1 << 22 };

static cubemm_status cubemmi_check_rows(const int32_t *rows, int64_t places, int64_t limit, const char *name,
                                        cubemm_error *error) {
    for (int64_t place = 0; place < places; place++)
        if (rows[place] < 0 || rows[place] >= limit)
            return CUBEMMI_REFUSE(error, "groups.%s[%lld] is %lld, outside 0..%lld", name, (long long)place,
                                  (long long)rows[place], (long long)limit - 1);
    return CUBEMM_OK;
}

/* Marks as many rows in each pass as the stack has room for. An output that would take too many passes is trusted. */
CUBEMMI_OUTLINED cubemm_status cubemmi_check_scattered_once(const int32_t *rows, int64_t places, int64_t m,
                                                            cubemm_error *error) {
    uint8_t marks[CUBEMMI_MARKED_ROWS / 8];
    for (int64_t first = 0; first < m && m <= CUBEMMI_MOST_MARKED_ROWS; first += CUBEMMI_MARKED_ROWS) {
        memset(marks, 0, (size_t)cubemmi_ceil_div(cubemmi_min64(m - first, CUBEMMI_MARKED_ROWS), 8));
        for (int64_t place = 0; place < places; place++) {
            const uint64_t row = (uint64_t)(rows[place] - first);
            if (row >= CUBEMMI_MARKED_ROWS) continue;
            if (marks[row / 8] >> row % 8 & 1)
                return CUBEMMI_REFUSE(error, "groups.scatter[%lld] is %lld, which an earlier place is too",
                                      (long long)place, (long long)rows[place]);
            marks[row / 8] |= (uint8_t)(1U << row % 8);
        }
    }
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
    if (!groups->scatter) return CUBEMM_OK;
    CUBEMMI_TRY(cubemmi_check_rows(groups->scatter, places, problem->m, "scatter", error));
    return cubemmi_check_scattered_once(groups->scatter, places, problem->m, error);
}

#include "pointees.h"

static cubemm_status cubemmi_check_arrays(const cubemmi_problem *problem, const cubemmi_data *data,
                                          cubemm_error *error) {
    if (problem->batches == 0) return CUBEMM_OK;
    if (problem->grouped) CUBEMMI_TRY(cubemmi_check_groups(problem, &data->groups, error));
    if (!cubemmi_has_pointers(problem)) return CUBEMM_OK;
    return cubemmi_check_pointees(problem, data, data->options, !data->options->workers || data->options->parallel_for);
}
