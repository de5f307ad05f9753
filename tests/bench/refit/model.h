/* The CUDA back end's planner, on a card that is only described, with any constants in its cost model. */
#ifndef REFIT_MODEL_H
#define REFIT_MODEL_H
#include "../card.h"
#include "../work.h"

enum { MAX_CONSTANTS = 96 };

typedef struct model_constant {
    const char *name;
    double value, ceiling;
} model_constant;

int model_constant_count(void);
model_constant model_constant_at(int index);

const cubemm_kernel *model_kernel(int index); /* NULL after the last */

typedef struct model_setting {
    const bench_card *card;
    double megahertz;        /* or NaN for the card's own */
    const double *constants; /* or NULL for the library's */
} model_setting;

/* Each of these fills in its half of a plan. The kernel and the schedule may be NULL. */
cubemm_status model_pose(cubemm_plan *plan, const bench_work *work, cubemm_error *error);
cubemm_status model_choose(cubemm_plan *plan, model_setting setting, const cubemm_kernel *kernel,
                           const cubemm_schedule *schedule, size_t workspace_size);

/* Where a work can be placed for planning, which reads no operand. */
#define NOWHERE ((char *)(uintptr_t)ARENA_ALIGNMENT)
#endif
