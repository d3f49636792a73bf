#include "selection.h"

#include "calibrate.h"
#include "pairs.h"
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

sbl_search sbl_search_for(const sbl_design *design, const sbl_settings *settings)
{
    double unit = sbl_target_unit(design);
    bool priced = settings->selection == SBL_CALIBRATED;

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
 * A column that passed as independent by rounding error alone would make the start, and so the
 * model, depend on the order of the rows.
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

/* The evidence for a variance that all pruned features share: their F statistic, in nats. */
static double gain_of_pruned(const sbl_design *design, const sbl_search *search,
                             const sbl_solution *solution, const sbl_solution *full)
{
    double n_pruned = full->n_active - solution->n_active;
    double n_left = design->n - solution->n_active;

    /* Two residuals say too little about the noise. */
    if (n_pruned < 1 || n_left - n_pruned < 2.5 || sbl_is_exact(solution))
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
    sbl_solution dense = sbl_full_start(env, design, search, full, 0);

    unstretched.n = 0;
    sbl_sequential_solve(env, design, &unstretched, &dense);
    if (dense.n_active > best->n_active && dense.n_active <= search->max_features) {
        sbl_solution_replace(env, best, dense);
        *search = unstretched;
    } else {
        sbl_solution_free(env, &dense);
    }
}

static bool have_same_features(const sbl_solution *a, const sbl_solution *b)
{
    int n_shared = 0;

    if (a->n_active != b->n_active)
        return false;
    for (int k = 0; k < a->n_active; k++) {
        for (int i = 0; i < b->n_active; i++)
            n_shared += a->active[k] == b->active[i];
    }
    return n_shared == a->n_active;
}

static bool may_improve(const sbl_solution *best)
{
    return best->converged && !sbl_is_exact(best);
}

/* Whatever one start finds lowers the noise, and may uncover more for either. */
static void try_wide_starts(const sbl_env *env, const sbl_design *design, const sbl_search *search,
                            sbl_solution *best)
{
    sbl_solution pairs;

    do {
        while (may_improve(best) &&
               sbl_try_start(env, design, search, sbl_overshoot_start(env, design, search, best),
                             best))
            continue;
    } while (may_improve(best) && sbl_pair_start(env, design, search, best, &pairs) &&
             sbl_try_start(env, design, search, pairs, best));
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
    if (priced && !tall)
        try_wide_starts(env, design, search, best);
    if (!tall && !(priced && n_columns < design->n - 1.5))
        return;

    sbl_solution full = sbl_least_squares(env, design, settings, search);
    sbl_search unstretched = *search;

    unstretched.n = 0;

    double price = sbl_price(&unstretched, best->n_active - best->n_kept);
    sbl_solution start = sbl_full_start(env, design, search, &full, price);

    /* The same features lead to the same peak. */
    if (have_same_features(&start, best))
        sbl_solution_free(env, &start);
    else
        sbl_try_start(env, design, search, start, best);
    if (priced && gain_of_pruned(design, search, best, &full) > DECISIVE_GAIN)
        take_dense_model(env, design, search, &full, best);
    sbl_solution_free(env, &full);
}

static sbl_solution search_and_calibrate(const sbl_env *env, const sbl_design *design,
                                         const sbl_settings *settings, const sbl_search *search)
{
    sbl_search rules = *search;
    sbl_solution best = sbl_kept_solution(env, design, settings, search);

    sbl_sequential_solve(env, design, search, &best);
    if (best.converged)
        try_other_starts(env, design, settings, &rules, &best);
    if (best.converged && settings->selection == SBL_CALIBRATED)
        sbl_calibrate(env, design, rules, &best);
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

    if (search->n == 0 || !sbl_is_exact(solution) || 2 * size > search->population ||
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
