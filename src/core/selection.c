#include "selection.h"

#include "diffuse.h"
#include "rarity.h"
#include "span.h"
#include "starts.h"

#include <limits.h>
#include <math.h>

#define DEFAULT_TOLERANCE 1e-6
#define DEFAULT_ITERATIONS 1000000
/* Times that least squares is redone without columns whose pivots were only rounding error. */
#define MOST_REFITS 24
/* Nats by which the pruned features, taken together, must show that they matter. */
#define DECISIVE_GAIN 4
/* Rows that come more often than this are a lookup table, which an exact fit predicts well. */
#define MOST_REPEATS 8
/* Nats by which a feature's gain overstates the odds on it, because its γ was fitted too. */
#define FITTED_GAMMA 1

static bool is_kept(const sbl_settings *settings, int feature)
{
    return settings->keep && settings->keep[feature];
}

/* Counts the features that are not constant and are, or are not, in settings->keep. */
static int count_usable(const sbl_design *design, const sbl_settings *settings, bool kept)
{
    int count = 0;

    for (int j = 0; j < design->n_features; j++)
        count += design->columns[j].norm > 0 && is_kept(settings, j) == kept;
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
        .population = priced ? count_usable(design, settings, false) : 0,
        .n = priced && settings->noise_variance == 0
                 ? design->n - count_usable(design, settings, true)
                 : 0,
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
        sbl_solution_evaluate(env, design, search->noise_variance, SBL_FLAT_DEPENDENCE, &solution);
    return solution;
}

/*
 * Every feature with a flat prior, evaluated. A column that passed as independent by rounding error
 * alone would make the start, and so the model, depend on the order of the rows.
 */
sbl_solution sbl_least_squares(const sbl_env *env, const sbl_design *design,
                               const sbl_settings *settings, const sbl_search *search)
{
    bool *dependent = SBL_ZEROS(env, bool, design->n_features);

    for (int refits = 0;; refits++) {
        sbl_solution solution = sbl_kept_solution(env, design, settings, search);

        for (int j = 0; j < design->n_features; j++) {
            if (design->columns[j].norm > 0 && !is_kept(settings, j) && !dependent[j])
                sbl_solution_append(env, &solution, j, 0);
        }
        sbl_solution_evaluate(env, design, search->noise_variance, SBL_FLAT_DEPENDENCE, &solution);
        if (refits == MOST_REFITS || !sbl_flag_false_pivots(env, design, &solution, dependent)) {
            sbl_free(env, dependent);
            return solution;
        }
        sbl_solution_free(env, &solution);
    }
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

/* Climbs from a start, which it takes over, and tells whether that beat the best so far. */
static bool try_start(const sbl_env *env, const sbl_design *design, const sbl_search *search,
                      sbl_solution start, sbl_solution *best)
{
    sbl_sequential_solve(env, design, search, &start);
    if (!improves(search, &start, best)) {
        sbl_solution_free(env, &start);
        return false;
    }
    sbl_solution_replace(env, best, start);
    return true;
}

/* The evidence for a variance that all pruned features share: their F statistic, in nats. */
static double gain_of_pruned(const sbl_design *design, const sbl_search *search,
                             const sbl_solution *solution, const sbl_solution *full)
{
    double n_pruned = full->n_active - solution->n_active;
    double n_left = design->n - solution->n_active;

    /* Two residuals say too little about the noise. */
    if (n_pruned < 1 || n_left - n_pruned < 2.5 || is_exact(solution))
        return 0;

    double explained = sbl_squared_error(solution) - sbl_guarded_residual(full);
    double variance = search->noise_variance > 0 ? full->noise_variance
                                                 : sbl_guarded_residual(full) / (n_left - n_pruned);
    double score = explained / n_pruned / variance;
    sbl_noise noise = {.known = search->noise_variance, .n = n_left / n_pruned};

    return score > 1 ? n_pruned * sbl_best_gain(&noise, score) : 0;
}

/*
 * The price assumes that few features matter. Where the data refute that, take the largest model in
 * which each feature pays its own unstretched price, whatever they cost together.
 */
static void take_dense_model(const sbl_env *env, const sbl_design *design, sbl_search *search,
                             const sbl_solution *full, sbl_solution *best)
{
    sbl_search unstretched = *search;
    sbl_solution dense = sbl_full_start(env, design, search, full);

    unstretched.n = 0;
    sbl_sequential_solve(env, design, &unstretched, &dense);
    if (dense.n_active > best->n_active && dense.n_active <= search->max_features) {
        sbl_solution_replace(env, best, dense);
        *search = unstretched;
    } else {
        sbl_solution_free(env, &dense);
    }
}

static void try_other_starts(const sbl_env *env, const sbl_design *design,
                             const sbl_settings *settings, sbl_search *search, sbl_solution *best)
{
    int n_optional = count_usable(design, settings, false);
    int n_columns = n_optional + best->n_kept;
    bool priced = settings->selection == SBL_CALIBRATED;
    bool tall = 2 * n_columns < design->weight + 0.5; /* the weight may hold rounding error */

    if (n_optional < 2)
        return;
    while (priced && !tall && best->converged && !is_exact(best) &&
           try_start(env, design, search, sbl_overshoot_start(env, design, search, best), best))
        continue;
    if (!tall && !(priced && n_columns < design->n - 1.5))
        return;

    sbl_solution full = sbl_least_squares(env, design, settings, search);

    try_start(env, design, search, sbl_full_start(env, design, search, &full), best);
    if (priced && gain_of_pruned(design, search, best, &full) > DECISIVE_GAIN)
        take_dense_model(env, design, search, &full, best);
    sbl_solution_free(env, &full);
}

/*
 * A feature that only just paid its price may be false. Then it has hidden the variance that it
 * seems to explain, and adds as much again to each prediction. So σ² takes twice that variance,
 * times the chance that the feature is false. The γ scale with σ², so no weight changes.
 */
static void allow_for_search(const sbl_env *env, const sbl_search *search, sbl_solution *solution)
{
    int size = solution->n_active;
    sbl_noise noise = sbl_solution_noise(solution, false);
    double *inverse = sbl_solution_inverse(env, solution);
    double price = sbl_price(search, size - solution->n_kept - 1) + FITTED_GAMMA;
    double factor = 1;

    for (int k = solution->n_kept; k < size; k++) {
        double mean = solution->mean[k];
        double spread = inverse[k + (size_t)k * size];
        double gain =
            sbl_current_gain(&noise, solution->residual, mean, spread, solution->precision[k]);

        factor += 2 * mean * mean / spread / solution->residual / (1 + exp(gain - price));
    }
    sbl_free(env, inverse);
    solution->noise_variance *= factor;
    solution->log_evidence -= 0.5 * solution->n * (log(factor) + 1 / factor - 1);
}

static bool has_surcharge(const sbl_search *search, const sbl_solution *solution)
{
    for (int k = solution->n_kept; search->surcharge && k < solution->n_active; k++) {
        if (search->surcharge[solution->active[k]] > 0)
            return true;
    }
    return false;
}

static bool has_chosen(const sbl_solution *solution)
{
    return solution->n_active > solution->n_kept && !is_exact(solution);
}

/* The rules that need a fit to work from. */
static void calibrate(const sbl_env *env, const sbl_design *design, sbl_search search,
                      sbl_solution *solution)
{
    double *surcharges =
        sbl_rarity_surcharges(env, design, search.population, solution->noise_variance);

    search.surcharge = surcharges;
    if (has_surcharge(&search, solution))
        sbl_sequential_solve(env, design, &search, solution);
    if (search.noise_variance == 0 && has_chosen(solution)) {
        if (search.population > solution->n + 0.5)
            sbl_consider_diffuse(env, design, &search, solution);
        /* A dense model's features were let in cheaply, but are no more certain for that. */
        search.n = solution->n;
        if (!solution->diffuse)
            allow_for_search(env, &search, solution);
    }
    sbl_free(env, surcharges);
}

static sbl_solution search_and_calibrate(const sbl_env *env, const sbl_design *design,
                                         const sbl_settings *settings, const sbl_search *search)
{
    sbl_search rules = *search;
    sbl_solution best = sbl_kept_solution(env, design, settings, search);

    sbl_sequential_solve(env, design, search, &best);
    if (best.converged)
        try_other_starts(env, design, settings, &rules, &best);
    if (best.converged && settings->selection == SBL_CALIBRATED && has_chosen(&best))
        calibrate(env, design, rules, &best);
    return best;
}

/*
 * When wide data repeats its rows, as after a join, as many features as distinct rows fit any
 * target exactly, and seem to have rows to spare. Returns the rank of the design if this is such a
 * fit.
 */
static int rank_if_interpolated(const sbl_env *env, const sbl_design *design,
                                const sbl_search *search, const sbl_solution *solution)
{
    int size = solution->n_active - solution->n_kept;

    if (search->n == 0 || !is_exact(solution) || 2 * size > search->population ||
        2 * search->population < search->n || MOST_REPEATS * size < search->n)
        return 0;

    sbl_solution basis = sbl_spanning_basis(env, design, solution);
    int rank = basis.n_active;

    sbl_solution_free(env, &basis);
    return solution->n_active > 0.9 * rank && rank < design->n - 0.5 ? rank : 0;
}

/* Chooses as if there were only `rank` rows, and evaluates that choice on the rows as they are. */
static sbl_solution select_on_distinct_rows(const sbl_env *env, const sbl_design *design,
                                            const sbl_settings *settings, sbl_search search,
                                            int rank)
{
    sbl_design distinct = *design;

    distinct.n = rank;
    distinct.weight += rank - design->n;
    search.n += rank - design->n;

    sbl_solution solution = search_and_calibrate(env, &distinct, settings, &search);

    sbl_solution_evaluate(env, design, 0, 0, &solution);
    return solution;
}

/* Only then does the variance reach its bound (Bhatia and Davis, 2000). */
static bool is_two_valued(const sbl_column *column)
{
    return column->sd * column->sd >
           (1 - 1e-6) * (column->maximum - column->mean) * (column->mean - column->minimum);
}

/* A 0/1 column that seems to depend on others really does, as in a full set of levels. */
static bool lost_kept_feature(const sbl_design *design, const sbl_settings *settings,
                              const sbl_solution *solution)
{
    int n_lost = 0;

    for (int j = 0; settings->keep && j < design->n_features; j++)
        n_lost +=
            settings->keep[j] && design->columns[j].norm > 0 && !is_two_valued(&design->columns[j]);
    for (int k = 0; k < solution->n_kept; k++)
        n_lost -= !is_two_valued(&design->columns[solution->active[k]]);
    return n_lost > 0;
}

sbl_solution sbl_select(const sbl_env *env, const sbl_design *design, const sbl_settings *settings,
                        const sbl_search *search)
{
    sbl_solution best = search_and_calibrate(env, design, settings, search);
    int rank = rank_if_interpolated(env, design, search, &best);

    if (rank > 0)
        sbl_solution_replace(env, &best,
                             select_on_distinct_rows(env, design, settings, *search, rank));
    best.lost_kept = lost_kept_feature(design, settings, &best);
    return best;
}
