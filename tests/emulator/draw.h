/* Random blueprints and calls. They lean towards what might be valid, but do not know the rules. */
#ifndef EMULATOR_DRAW_H
#define EMULATOR_DRAW_H
#include "tests/conformance/case.h"

void seed_draws(uint64_t seed);
int draw_below(int limit);

/* What stays fixed while blueprints are tried, so that choices with strict rules get their share. */
typedef struct outline {
    cubemm_flavor flavor;
    cubemm_algorithm algorithm;
    cubemm_loader lhs_loader, rhs_loader;
    int plane_size;
    bool amd;
} outline;

outline draw_outline(int plane_size, bool amd);
cubemm_blueprint draw_blueprint(const outline *given);
/* Whether one block is quick to emulate. */
bool is_affordable(const cubemm_blueprint *blueprint);

/* What stays fixed while cases are tried, lest only the plainest get past a kernel's refusals. */
typedef struct features {
    bool activates, pointers, grouped;
} features;

features draw_wanted_features(void);
/* A problem with exact sums, and perhaps a schedule, for that kernel. */
test_case draw_case(const cubemm_kernel *kernel, features wanted);
#endif
