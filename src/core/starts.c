#include "starts.h"

#include "working_set.h"

#include <math.h>

/* The overshoot is this many times the features found so far, within the next two bounds. */
#define OVERSHOOT_GROWTH 3
#define OVERSHOOT_LEAST 64
#define OVERSHOOT_SHARE_OF_ROWS 0.6
/* In nats. Only the set of features matters, not their exact γ. */
#define OVERSHOOT_TOLERANCE 0.05
/* The share of an overshoot that is kept when it is grown again. */
#define REGROWN_FROM 0.3
/* A whitened start has this many times the features found so far, and no fewer than the next. */
#define WHITENED_GROWTH 2
#define WHITENED_LEAST 12

static bool improves(const sbl_search *search, const sbl_solution *challenger,
                     const sbl_solution *holder)
{
    if (challenger->n_active > SBL_MAX(search->max_features, challenger->n_kept))
        return false;
    /* The evidence of an exact fit measures only rounding error. */
    if (sbl_is_exact(challenger) && sbl_is_exact(holder))
        return challenger->n_active < holder->n_active;
    /* Two climbs of the same peak stop at slightly different heights. */
    return sbl_priced_evidence(search, challenger) - sbl_priced_evidence(search, holder) >
           100 * search->tolerance + holder->n * holder->residual_floor / fabs(holder->residual);
}

bool sbl_try_start(const sbl_env *env, const sbl_design *design, const sbl_search *search,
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

sbl_solution sbl_full_start(const sbl_env *env, const sbl_design *design, const sbl_search *search,
                            const sbl_solution *least_squares, double price)
{
    sbl_solution start = sbl_solution_head(env, least_squares, least_squares->n_kept);
    double noise_variance = search->noise_variance > 0 ? least_squares->noise_variance
                                                       : sbl_guarded_residual(least_squares) /
                                                             (design->n - least_squares->n_active);

    for (int k = least_squares->n_kept; k < least_squares->n_active; k++) {
        double precision = noise_variance / (least_squares->mean[k] * least_squares->mean[k]);

        /* A weight's z² is at most 1/precision, and has to pass 1 + 2 price for it to stay. */
        if (precision * (1 + price) < 1)
            sbl_solution_append(env, &start, least_squares->active[k], precision);
    }
    return start;
}

/* The optional feature with the least μ²/Σ. */
static int weakest_slot(const sbl_working_set *set)
{
    double least = INFINITY;
    int weakest = SBL_NONE;

    for (int slot = set->n_kept; slot < set->size; slot++) {
        double explained = set->target[slot] * set->target[slot] / -set->diagonal[slot];

        if (!isinf(set->precision[slot]) && (weakest == SBL_NONE || explained < least)) {
            least = explained;
            weakest = slot;
        }
    }
    return weakest;
}

/*
 * Deletes the weakest feature again and again, past the losses at which a climb would stop, and
 * leaves the best model on the way among those with `least` to `most` optional features.
 */
static void eliminate(const sbl_env *env, const sbl_design *design, const sbl_search *search,
                      int least, int most, sbl_solution *solution)
{
    int n_optional = solution->n_active - solution->n_kept;
    sbl_noise noise = sbl_solution_noise(solution, search->noise_variance > 0);
    int *deleted_at = SBL_ZEROS(env, int, solution->n_active); /* the size at which it went */
    double value = 0;
    double best_value = n_optional <= most ? 0 : -INFINITY;
    int best_size = n_optional;
    sbl_working_set set;

    sbl_working_set_build(env, design, solution, NULL, 0, &set);
    for (int size = n_optional - 1; size >= least; size--) {
        int slot = weakest_slot(&set);

        value +=
            sbl_price(search, size) - sbl_current_gain(&noise, set.residual, set.target[slot],
                                                       -set.diagonal[slot], set.precision[slot]);
        sbl_working_set_load(&set, slot);
        sbl_working_set_change(env, &set, slot, INFINITY);
        deleted_at[slot] = size + 1;
        if (size <= most && !(value <= best_value)) {
            best_value = value;
            best_size = size;
        }
    }
    solution->n_active = solution->n_kept;
    for (int k = set.n_kept; k < set.size; k++) {
        if (deleted_at[k] <= best_size)
            sbl_solution_append(env, solution, solution->active[k], solution->precision[k]);
    }
    sbl_working_set_free(env, &set);
    sbl_free(env, deleted_at);
}

sbl_solution sbl_overshoot_start(const sbl_env *env, const sbl_design *design,
                                 const sbl_search *search, const sbl_solution *from)
{
    int room = sbl_share_of_rows(from, OVERSHOOT_SHARE_OF_ROWS);
    int wanted = SBL_MAX(OVERSHOOT_LEAST, OVERSHOOT_GROWTH * (from->n_active - from->n_kept));
    sbl_search unpriced = {
        .noise_variance = search->noise_variance,
        .max_features = from->n_kept + SBL_MIN(wanted, room),
        .max_iterations = search->max_iterations,
        .tolerance = OVERSHOOT_TOLERANCE,
    };
    sbl_solution start = sbl_solution_head(env, from, from->n_active);

    sbl_sequential_solve(env, design, &unpriced, &start);
    /* Where the rows allow no larger model, make room in it for features that were crowded out. */
    if (wanted >= room) {
        int core = (int)lround(REGROWN_FROM * room);

        eliminate(env, design, search, core, core, &start);
        sbl_sequential_solve(env, design, &unpriced, &start);
    }
    eliminate(env, design, search, 0, SBL_MAX(search->max_features - from->n_kept, 0), &start);
    return start;
}

/* Grows the first `n_seeds` optional features of `best`, and climbs from that on the design. */
static void try_whitened(const sbl_env *env, const sbl_search *search, sbl_ridge *ridge,
                         double ratio, int n_seeds, sbl_solution *best)
{
    sbl_design whitened = sbl_ridge_whiten(env, ridge, ratio);
    int wanted = SBL_MAX(WHITENED_LEAST, WHITENED_GROWTH * (best->n_active - best->n_kept));
    sbl_search unpriced = {
        .max_features = SBL_MIN(wanted, sbl_share_of_rows(best, OVERSHOOT_SHARE_OF_ROWS)),
        .max_iterations = search->max_iterations,
        .tolerance = OVERSHOOT_TOLERANCE,
    };
    sbl_solution grown = {0};
    sbl_solution start = sbl_solution_head(env, best, best->n_kept);

    for (int k = best->n_kept; k < best->n_kept + n_seeds; k++) {
        double norm = whitened.columns[best->active[k]].norm;

        if (norm > 0)
            sbl_solution_append(env, &grown, best->active[k], best->precision[k] / (norm * norm));
    }
    sbl_sequential_solve(env, &whitened, &unpriced, &grown);
    for (int k = 0; k < grown.n_active; k++) {
        double norm = whitened.columns[grown.active[k]].norm;

        sbl_solution_append(env, &start, grown.active[k], grown.precision[k] * norm * norm);
    }
    sbl_solution_free(env, &grown);
    sbl_free(env, whitened.rows);
    sbl_design_free(env, &whitened);
    sbl_try_start(env, ridge->design, search, start, best);
}

/* Each ratio leads to a different peak, and none is the best for all data. */
void sbl_try_whitened_starts(const sbl_env *env, const sbl_search *search, sbl_ridge *ridge,
                             sbl_solution *best)
{
    try_whitened(env, search, ridge, 0.5, 0, best);
    try_whitened(env, search, ridge, 2, 0, best);
    try_whitened(env, search, ridge, 8, 0, best);
    try_whitened(env, search, ridge, 2, best->n_active - best->n_kept, best);
}
