/* Where a GPU plan's choice comes from: the options, the memo, a saved string or a search. */
#pragma once

#include "gpu/plan/entry.h"
#include "gpu/plan/memo.h"
#include "gpu/plan/selection.h"
#include "gpu/plan/tuning.h"

/* Fills in the kernel, schedule, workspace size, estimate and tuning of a plan whose problem is set. */
CUBEMMI_HOST cubemm_status cubemmi_complete_plan(cubemm_plan *plan, cubemmi_table table, const cubemmi_device *device,
                                                 const cubemm_options *options) {
    const bool tuned = options->tuning && *options->tuning;
    cubemmi_wishes wishes;
    cubemmi_choice choice = CUBEMM_ZERO;
    CUBEMMI_TRY(cubemmi_read_wishes(&wishes, table, device, options));
    plan->forced = cubemmi_forces(&wishes);
    if (tuned && plan->forced)
        return CUBEMMI_REFUSE(options->error, "options.tuning cannot be combined with a forced kernel or schedule");
    if (plan->problem.batches == 0 || plan->problem.k == 0) {
        if (tuned) plan->advice = CUBEMMI_UNUSED_TUNING("is for another problem");
        return CUBEMM_OK;
    }
    if (tuned) cubemmi_trim_tuning(plan->tuning, options->tuning);
    const uint64_t key =
        cubemmi_memo_key(&plan->problem, device, table, options->workspace_size, tuned ? plan->tuning : NULL);
    if (plan->forced || !cubemmi_recall(key, &choice, table, &plan->advice)) {
        cubemmi_selector selector;
        cubemmi_open_selector(&selector, &plan->problem, device, options->workspace_size);
        const cubemm_status status = cubemmi_select(&selector, table, &wishes, options->error);
        if (!selector.best.entry) return status;
        if (tuned) plan->advice = cubemmi_restore_tuning(&selector, table, plan->tuning);
        choice = selector.best;
        if (!plan->forced) cubemmi_remember(key, &choice, table, plan->advice);
    }
    if (plan->advice) plan->tuning[0] = '\0';
    cubemmi_adopt_choice(plan, &choice, device, !options->schedule);
    return CUBEMM_OK;
}
