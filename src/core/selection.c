#include "selection.h"

#include <limits.h>
#include <math.h>

#define DEFAULT_TOLERANCE 1e-6
#define DEFAULT_ITERATIONS 1000000
/* Multiples of rounding error below which a column with a flat prior repeats earlier ones. */
#define FLAT_DEPENDENCE 256

static bool is_kept(const sbl_settings *settings, int feature)
{
    return settings->keep && settings->keep[feature];
}

static int count_optional(const sbl_design *design, const sbl_settings *settings)
{
    int count = 0;

    for (int j = 0; j < design->n_features; j++)
        count += design->columns[j].norm > 0 && !is_kept(settings, j);
    return count;
}

sbl_search sbl_search_for(const sbl_env *env, const sbl_design *design,
                          const sbl_settings *settings)
{
    double unit = sbl_target_unit(design);
    bool priced = settings->selection == SBL_CALIBRATED;

    (void)env;
    return (sbl_search){
        .noise_variance = settings->noise_variance / unit / unit,
        /* A beta-binomial prior on the number of features, with a floor. */
        .least_price = priced ? 1 : 0,
        .population = priced ? count_optional(design, settings) : 0,
        .max_features = settings->max_features > 0 ? settings->max_features : INT_MAX,
        .max_iterations =
            settings->max_iterations > 0 ? settings->max_iterations : DEFAULT_ITERATIONS,
        .tolerance = settings->tolerance > 0 ? settings->tolerance : DEFAULT_TOLERANCE,
    };
}

sbl_solution sbl_kept_solution(const sbl_env *env, const sbl_design *design,
                               const sbl_settings *settings, const sbl_search *search)
{
    sbl_solution solution = {0};

    for (int j = 0; settings->keep && j < design->n_features; j++) {
        if (design->columns[j].norm > 0 && settings->keep[j])
            sbl_solution_append(env, &solution, j, 0);
    }
    solution.n_kept = solution.n_active;
    if (solution.n_kept > 0)
        sbl_solution_evaluate(env, design, search->noise_variance, FLAT_DEPENDENCE, &solution);
    return solution;
}

/*
 * All features, each with the variance of its least-squares weight. From an empty model, a greedy
 * search misses features that matter only together, such as revenue and cost.
 */
static sbl_solution full_start(const sbl_env *env, const sbl_design *design,
                               const sbl_settings *settings, const sbl_search *search)
{
    sbl_solution solution = sbl_kept_solution(env, design, settings, search);

    for (int j = 0; j < design->n_features; j++) {
        if (design->columns[j].norm > 0 && !is_kept(settings, j))
            sbl_solution_append(env, &solution, j, 0);
    }
    sbl_solution_evaluate(env, design, search->noise_variance, FLAT_DEPENDENCE, &solution);

    int n_fitted = solution.n_active;
    double noise_variance = search->noise_variance > 0
                                ? solution.noise_variance
                                : sbl_guarded_residual(&solution) / (design->n - n_fitted);

    solution.n_active = solution.n_kept;
    for (int k = solution.n_kept; k < n_fitted; k++) {
        double precision = noise_variance / (solution.mean[k] * solution.mean[k]);

        /* A weight under its own standard error would be the first to go. */
        if (precision < 1)
            sbl_solution_append(env, &solution, solution.active[k], precision);
    }
    return solution;
}

static bool is_exact(const sbl_solution *solution)
{
    return solution->residual <= 2 * solution->residual_floor;
}

static bool improves(const sbl_search *search, const sbl_solution *challenger,
                     const sbl_solution *holder)
{
    if (challenger->n_active > SBL_MAX(search->max_features, challenger->n_kept))
        return false;
    /* The evidence of an exact fit measures only rounding error. */
    if (is_exact(challenger) && is_exact(holder))
        return challenger->n_active < holder->n_active;
    /* Two climbs of the same peak stop at slightly different heights. */
    return sbl_priced_evidence(search, challenger) - sbl_priced_evidence(search, holder) >
           100 * search->tolerance + holder->n * holder->residual_floor / fabs(holder->residual);
}

sbl_solution sbl_select(const sbl_env *env, const sbl_design *design, const sbl_settings *settings,
                        const sbl_search *search)
{
    sbl_solution best = sbl_kept_solution(env, design, settings, search);

    sbl_sequential_solve(env, design, search, &best);

    int n_optional = count_optional(design, settings);

    if (!best.converged || n_optional < 2 || n_optional + best.n_kept > design->weight / 2)
        return best;

    sbl_solution second = full_start(env, design, settings, search);

    sbl_sequential_solve(env, design, search, &second);
    if (!improves(search, &second, &best)) {
        sbl_solution_free(env, &second);
        return best;
    }
    sbl_solution_free(env, &best);
    return second;
}
