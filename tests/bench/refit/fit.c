#include "fit.h"
#include <math.h>
#include <stdlib.h>

enum { MAX_ITERATIONS = 60, DAMPING_STEP = 4 };

static const double prior_doubt = 1; /* before any measurement, an unknown is thought to be about this near to 0 */
static const double least_noise = 1e-3, difference = 1e-5, longest_step = 1, enough_gain = 1e-4, most_damping = 1e6;

typedef struct square_matrix {
    double at[MAX_CONSTANTS][MAX_CONSTANTS];
} square_matrix;

/* The sum of squares around one point, as if the residuals were linear there. The prior counts as more residuals. */
typedef struct quadratic {
    double noise_squared, prior_weight, value;
    double gradient[MAX_CONSTANTS];
    square_matrix curvature;
} quadratic;

static double dot(const double *a, const double *b, int count) {
    double sum = 0;
    for (int i = 0; i < count; i++) sum += a[i] * b[i];
    return sum;
}

static double *allocate_residuals(const fit_problem *problem, int sets) {
    return resize_array(NULL, (size_t)sets * (size_t)problem->residuals, sizeof(double));
}

/* Differences go downwards, away from the ceilings. */
static void find_slopes(const fit_problem *problem, const fit_solution *point, int unknown, const double *residuals,
                        double *slopes) {
    fit_solution below = *point;
    below.unknowns[unknown] -= difference;
    if (!point->is_held[unknown]) problem->evaluate(problem->context, below.unknowns, slopes);
    for (int i = 0; i < problem->residuals; i++)
        slopes[i] = point->is_held[unknown] ? 0 : (residuals[i] - slopes[i]) / difference;
}

static void approximate(const fit_problem *problem, const fit_solution *point, quadratic *local) {
    const int count = problem->residuals;
    double *const residuals = allocate_residuals(problem, 1), *const jacobian =
                                                                  allocate_residuals(problem, problem->unknowns);
    problem->evaluate(problem->context, point->unknowns, residuals);
    const double squares = dot(residuals, residuals, count);
    local->noise_squared =
        fmax(squares / fmax(problem->observations - problem->unknowns, 1), least_noise * least_noise);
    local->prior_weight = local->noise_squared / (prior_doubt * prior_doubt);
    local->value = squares + local->prior_weight * dot(point->unknowns, point->unknowns, problem->unknowns);
    for (int i = 0; i < problem->unknowns; i++) {
        double *const slopes = jacobian + (size_t)i * (size_t)count;
        find_slopes(problem, point, i, residuals, slopes);
        local->gradient[i] = dot(slopes, residuals, count) + local->prior_weight * point->unknowns[i];
        for (int j = 0; j <= i; j++)
            local->curvature.at[i][j] = local->curvature.at[j][i] =
                dot(slopes, jacobian + (size_t)j * (size_t)count, count);
        local->curvature.at[i][i] += local->prior_weight;
    }
    free(jacobian);
    free(residuals);
}

/* Of the damped curvature, among the unknowns that are not held. It is positive definite, so needs no pivoting. */
static void invert(const quadratic *local, double damping, const bool *is_held, int size, square_matrix *inverse) {
    for (int i = 0; i < size; i++)
        for (int j = 0; j < size; j++)
            inverse->at[i][j] = is_held[i] || is_held[j] ? 0 : local->curvature.at[i][j] * (i == j ? 1 + damping : 1);
    for (int pivot = 0; pivot < size; pivot++) {
        if (is_held[pivot]) continue;
        double *const pivot_row = inverse->at[pivot];
        const double scale = 1 / pivot_row[pivot];
        pivot_row[pivot] = 1;
        for (int j = 0; j < size; j++) pivot_row[j] *= scale;
        for (int i = 0; i < size; i++) {
            if (i == pivot) continue;
            const double factor = inverse->at[i][pivot];
            inverse->at[i][pivot] = 0;
            for (int j = 0; j < size; j++) inverse->at[i][j] -= factor * pivot_row[j];
        }
    }
}

/* Returns the share of the sum of squares that the step saves, and takes it only if that is positive. */
static double try_step(const fit_problem *problem, const quadratic *local, double damping, fit_solution *point) {
    static square_matrix inverse;
    fit_solution next = *point;
    bool stays[MAX_CONSTANTS] = {false};
    for (int i = 0; i < problem->unknowns; i++)
        stays[i] = point->is_held[i] || (point->unknowns[i] >= problem->ceilings[i] && local->gradient[i] < 0);
    invert(local, damping, stays, problem->unknowns, &inverse);
    for (int i = 0; i < problem->unknowns; i++) {
        const double step = -dot(inverse.at[i], local->gradient, problem->unknowns);
        next.unknowns[i] =
            fmin(point->unknowns[i] + fmax(-longest_step, fmin(step, longest_step)), problem->ceilings[i]);
    }
    double *const residuals = allocate_residuals(problem, 1);
    problem->evaluate(problem->context, next.unknowns, residuals);
    const double value = dot(residuals, residuals, problem->residuals) +
                         local->prior_weight * dot(next.unknowns, next.unknowns, problem->unknowns);
    free(residuals);
    if (!(value < local->value)) return 0;
    *point = next;
    return 1 - value / local->value;
}

static void descend(const fit_problem *problem, fit_solution *point, quadratic *local) {
    double damping = 1e-2, gain = 1;
    for (int iteration = 0; iteration < MAX_ITERATIONS && gain > enough_gain; iteration++) {
        approximate(problem, point, local);
        while ((gain = try_step(problem, local, damping, point)) == 0 && damping < most_damping)
            damping *= DAMPING_STEP;
        damping /= DAMPING_STEP;
    }
}

/* Returns the most doubtful unknown. */
static int find_doubts(const fit_problem *problem, const quadratic *local, fit_solution *point) {
    static square_matrix inverse;
    int worst = 0;
    invert(local, 0, point->is_held, problem->unknowns, &inverse);
    for (int i = 0; i < problem->unknowns; i++) {
        point->doubts[i] = sqrt(local->noise_squared * inverse.at[i][i]);
        if (point->doubts[i] > point->doubts[worst]) worst = i;
    }
    return worst;
}

void solve(const fit_problem *problem, fit_solution *solution) {
    static quadratic local;
    descend(problem, solution, &local);
    find_doubts(problem, &local, solution);
}

/* One at a time: where only the sum of two is known, holding one settles the other. */
void solve_determined(const fit_problem *problem, fit_solution *solution, double limit) {
    static quadratic local;
    for (bool has_held = true; has_held;) {
        descend(problem, solution, &local);
        has_held = false;
        for (int worst; worst = find_doubts(problem, &local, solution), solution->doubts[worst] > limit;) {
            solution->unknowns[worst] = 0;
            has_held = solution->is_held[worst] = true;
        }
    }
}
