/* Two places that give one row would race. Finding them takes a bit for each row, which a worker's scratch memory lends
 * before it has any other use. */
#pragma once

#include "cpu/batch/call.h"

/* The first place whose row an earlier one has too, among the rows from `first` that there are marks for; or -1.
 * Only the marks that will be used are cleared, since there may be far fewer places than rows. */
static int64_t cubemmi_find_repeat(const int32_t *rows, int64_t places, int64_t first, uint8_t *marks) {
    for (int64_t place = 0; place < places; place++) {
        const uint64_t row = (uint64_t)(rows[place] - first);
        if (row < CUBEMMI_MARKED_ROWS) marks[row / 8] = 0;
    }
    for (int64_t place = 0; place < places; place++) {
        const uint64_t row = (uint64_t)(rows[place] - first);
        if (row >= CUBEMMI_MARKED_ROWS) continue;
        if (marks[row / 8] >> row % 8 & 1) return place;
        marks[row / 8] |= (uint8_t)(1U << row % 8);
    }
    return -1;
}

/* For a call that has its workspace, and whose counts and rows are known to be in range. */
static cubemm_status cubemmi_check_scattered_once(const cubemmi_call *call, int worker, cubemm_error *error) {
    const cubemm_groups *const groups = &call->data.groups;
    int64_t places = 0;
    const cubemmi_problem *const problem = &call->plan->problem;
    uint8_t *const marks = problem->scatters ? (uint8_t *)cubemmi_scratch_of_worker(call, worker) : NULL;
    if (!marks) return CUBEMM_OK;
    for (int64_t group = 0; group < problem->batches; group++) places += groups->counts[group];
    for (int64_t first = 0; first < problem->m; first += CUBEMMI_MARKED_ROWS) {
        const int64_t place = cubemmi_find_repeat(groups->scatter, places, first, marks);
        if (place >= 0)
            return CUBEMMI_REFUSE(error, "groups.scatter[%lld] is %lld, which an earlier place is too",
                                  (long long)place, (long long)groups->scatter[place]);
    }
    return CUBEMM_OK;
}
