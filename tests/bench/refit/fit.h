/* Least squares by Levenberg and Marquardt's method. Every unknown is a logarithm, which starts at 0. */
#ifndef REFIT_FIT_H
#define REFIT_FIT_H
#include "model.h"

typedef struct fit_problem {
    int unknowns, residuals;
    double observations; /* how many independent ones the residuals amount to */
    double ceilings[MAX_CONSTANTS];
    void (*evaluate)(const void *context, const double *unknowns, double *residuals);
    const void *context;
} fit_problem;

typedef struct fit_solution {
    double unknowns[MAX_CONSTANTS];
    double doubts[MAX_CONSTANTS]; /* standard errors */
    bool is_held[MAX_CONSTANTS];  /* at 0 */
} fit_solution;

/* Moves the unknowns that are not held. */
void solve(const fit_problem *problem, fit_solution *solution);

/* The same, but it also holds those whose doubt would be above `limit`. */
void solve_determined(const fit_problem *problem, fit_solution *solution, double limit);
#endif
