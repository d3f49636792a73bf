#include "calibrate.h"

#include "candidates.h"
#include "diffuse.h"
#include "rarity.h"

#include <math.h>

/* Nats by which a feature's gain overstates the odds on it, because its γ was fitted too. */
#define FITTED_GAMMA 1
/* Correlation from which a pruned feature may well be the true one, in place of a chosen one. */
#define LOOK_ALIKE 0.7
/* In nats: about the log of the number of features that then share the evidence. */
#define LOOK_ALIKE_SURCHARGE 1.0

/* How an optional feature stands in a solution. */
typedef struct standing {
    double gain;      /* in nats, over leaving it out */
    double explained; /* what R would rise by without it, over R */
} standing;

static bool has_chosen(const sbl_solution *solution)
{
    return solution->n_active > solution->n_kept && !sbl_is_exact(solution);
}

static bool has_surcharge(const double *surcharges, const sbl_solution *solution)
{
    for (int k = solution->n_kept; surcharges && k < solution->n_active; k++) {
        if (surcharges[solution->active[k]] > 0)
            return true;
    }
    return false;
}

static standing *find_standings(const sbl_env *env, const sbl_solution *solution)
{
    int size = solution->n_active;
    sbl_noise noise = sbl_solution_noise(solution, false);
    double *inverse = sbl_solution_inverse(env, solution);
    standing *standings = SBL_NEW(env, standing, size);

    for (int k = solution->n_kept; k < size; k++) {
        double mean = solution->mean[k];
        double spread = inverse[k + (size_t)k * size];

        standings[k] = (standing){
            sbl_current_gain(&noise, solution->residual, mean, spread, solution->precision[k]),
            mean * mean / spread / solution->residual};
    }
    sbl_free(env, inverse);
    return standings;
}

static double last_price(const sbl_search *search, const sbl_solution *solution)
{
    return sbl_price(search, solution->n_active - solution->n_kept - 1);
}

/* If a chosen feature has pruned look-alikes besides its copies, marks it and all of those. */
static bool mark_look_alikes(const sbl_env *env, const sbl_design *design,
                             const sbl_solution *solution, int feature, bool *marked)
{
    double *correlation = SBL_NEW(env, double, design->n_features);
    bool *pruned = sbl_pruned_features(env, design, solution);
    bool found = false;

    sbl_design_gram_column(design, feature, correlation);
    for (int j = 0; j < design->n_features; j++) {
        double size = fabs(correlation[j]);

        found |= pruned[j] && size > LOOK_ALIKE && size < 1 - SBL_TIE;
    }
    for (int j = 0; found && j < design->n_features; j++)
        marked[j] |= j == feature || (pruned[j] && fabs(correlation[j]) > LOOK_ALIKE);
    sbl_free(env, pruned);
    sbl_free(env, correlation);
    return found;
}

/*
 * A feature that only just paid its price, and that has a pruned look-alike, is as likely false as
 * true, and adds little to a prediction. Raises the surcharges of both, and tells whether it did.
 */
static bool charge_look_alikes(const sbl_env *env, const sbl_design *design,
                               const sbl_search *search, const sbl_solution *solution,
                               const standing *standings, double **surcharges)
{
    double safe_gain = last_price(search, solution) + LOOK_ALIKE_SURCHARGE;
    bool *marked = NULL;
    bool found = false;

    for (int k = solution->n_kept; k < solution->n_active; k++) {
        if (standings[k].gain > safe_gain + sbl_surcharge(search, solution->active[k]))
            continue;
        marked = marked ? marked : SBL_ZEROS(env, bool, design->n_features);
        found |= mark_look_alikes(env, design, solution, solution->active[k], marked);
    }
    if (found && !*surcharges)
        *surcharges = SBL_ZEROS(env, double, design->n_features);
    for (int j = 0; found && j < design->n_features; j++)
        (*surcharges)[j] += marked[j] ? LOOK_ALIKE_SURCHARGE : 0;
    sbl_free(env, marked);
    return found;
}

/*
 * A feature that only just paid its price may be false. Then it has hidden the variance that it
 * seems to explain, and adds as much again to each prediction, unless it is shrunk as in a diffuse
 * model. σ² takes that variance, times the chance that the feature is false. The γ scale with σ²,
 * so no weight changes.
 */
static void allow_for_search(sbl_search search, const standing *standings, sbl_solution *solution)
{
    /* A dense model's features were let in cheaply, but are no more certain for that. */
    search.n = solution->n;

    double price = last_price(&search, solution) + FITTED_GAMMA;
    double multiple = solution->diffuse ? 1 : 2;
    double factor = 1;

    for (int k = solution->n_kept; k < solution->n_active; k++)
        factor += multiple * standings[k].explained / (1 + exp(standings[k].gain - price));
    solution->noise_variance *= factor;
    solution->log_evidence -= 0.5 * solution->n * (log(factor) + 1 / factor - 1);
}

void sbl_calibrate(const sbl_env *env, const sbl_design *design, sbl_search search,
                   sbl_solution *solution)
{
    if (!has_chosen(solution))
        return;

    double *surcharges =
        sbl_rarity_surcharges(env, design, search.population, solution->noise_variance);

    search.surcharge = surcharges;
    if (has_surcharge(surcharges, solution))
        sbl_sequential_solve(env, design, &search, solution);
    if (search.noise_variance == 0 && has_chosen(solution) && search.population > solution->n + 0.5)
        sbl_consider_diffuse(env, design, &search, solution);
    if (search.noise_variance == 0 && has_chosen(solution)) {
        standing *standings = find_standings(env, solution);

        if (!solution->diffuse &&
            charge_look_alikes(env, design, &search, solution, standings, &surcharges)) {
            search.surcharge = surcharges;
            sbl_sequential_solve(env, design, &search, solution);
            sbl_free(env, standings);
            standings = find_standings(env, solution);
        }
        if (has_chosen(solution))
            allow_for_search(search, standings, solution);
        sbl_free(env, standings);
    }
    sbl_free(env, surcharges);
}
