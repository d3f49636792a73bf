/* The rivals of a softmax in which all classes use the same features, under one γ. */
#include "laplace_search.h"

#include <math.h>

/* The dense model is tried where it is cheap, and where rows are too few to choose weights well. */
#define MOST_SHARED_WORK 2e9 /* rows × terms² */
#define MOST_ROWS_PER_SHARED_TERM 20
/* In nats, for each feature left out of a shared model: a near tie goes to the better predictor. */
#define OMISSION_PRICE 0.25
/*
 * The shared variance of the effect of one SD, as a power of 2. An SD of 8 in the log odds already
 * means certainty; separable classes would take it further without end.
 */
#define FIRST_POWER 2
#define LEAST_POWER (-10)
#define MOST_POWER 6

static sbl_mode scaled_mode(sbl_likelihood *likelihood, const sbl_mode *mode, double power)
{
    sbl_mode scaled = sbl_mode_copy(likelihood->env, mode);

    for (int k = 0; k < scaled.size; k++)
        scaled.gamma[k] *= exp2(power);
    sbl_mode_find(likelihood, &scaled, 1e-4);
    return scaled;
}

/*
 * Doubles or halves the shared γ while the evidence rises, and ends at the top of a parabola. The
 * solver's update would stop far short here, as it holds the curvature fixed.
 */
static void tune_shared_variance(sbl_likelihood *likelihood, sbl_mode *best)
{
    double behind = NAN; /* the evidence one step back */
    int direction = 1;

    for (int power = FIRST_POWER; power > LEAST_POWER && power < MOST_POWER;) {
        sbl_mode trial = scaled_mode(likelihood, best, direction);
        double ahead = trial.log_evidence;
        double here = best->log_evidence;

        if (ahead > here) {
            sbl_mode_free(likelihood->env, best);
            *best = trial;
            behind = here;
            power += direction;
            continue;
        }
        sbl_mode_free(likelihood->env, &trial);
        if (isnan(behind) && direction > 0) {
            behind = ahead;
            direction = -1;
            continue;
        }
        if (2 * here > ahead + behind) {
            trial = scaled_mode(likelihood, best,
                                direction * 0.5 * (ahead - behind) / (2 * here - ahead - behind));
            sbl_mode_free(likelihood->env, best);
            *best = trial;
        }
        return;
    }
}

/* The model that gives every class a weight for each of these features, all with one γ. */
static sbl_mode shared_mode(const sbl_laplace_search *search, const bool *features)
{
    sbl_likelihood *likelihood = search->likelihood;
    double *gamma = sbl_flat_gamma(search);

    for (int term = 0; term < likelihood->n_terms; term++) {
        if (features[sbl_term_feature(likelihood, term)])
            gamma[term] = ldexp(likelihood->weight, FIRST_POWER);
    }

    sbl_mode mode = sbl_mode_from_gamma(likelihood, gamma, NULL);

    sbl_progress(search->env, "trying a shared variance", search->iterations, mode.size);
    sbl_mode_find(likelihood, &mode, 1e-4);
    tune_shared_variance(likelihood, &mode);
    sbl_free(search->env, gamma);
    return mode;
}

/* Flags the optional features that no earlier ones add up to, and counts them. */
static int flag_independent(const sbl_laplace_search *search, bool *flags)
{
    sbl_solution all =
        sbl_least_squares(search->env, search->design, search->settings, &search->rules);
    int count = all.n_active - all.n_kept;

    for (int k = all.n_kept; k < all.n_active; k++)
        flags[all.active[k]] = true;
    sbl_solution_free(search->env, &all);
    return count;
}

/* The beta-binomial prior's price for a choice of k things among n, over that for all of them. */
static double log_choices(int n, int k)
{
    return k < n ? lgamma(n + 1) - lgamma(k + 1) - lgamma(n - k + 1) : 0;
}

/* Takes the shared model of these features if it beats `best`, and returns the better value. */
static double offer_shared(sbl_laplace_search *search, const bool *features, double price,
                           double best)
{
    sbl_mode shared = shared_mode(search, features);
    double value = shared.log_evidence - price - SBL_VARIANCE_PRICE;

    if (!(value > best)) {
        sbl_mode_free(search->env, &shared);
        return best;
    }
    sbl_adopt_mode(search, shared);
    return value;
}

static double offer_subset(sbl_laplace_search *search, const bool *features, int count, int n_all,
                           double best)
{
    double price = log_choices(n_all, count) + OMISSION_PRICE * (n_all - count);

    return count > 0 && count < n_all ? offer_shared(search, features, price, best) : best;
}

/*
 * Where most features tell some classes apart, as pixels do, picking single weights overfits. The
 * beta-binomial prior behind the price makes the model that picks nothing a fair rival.
 */
void sbl_try_shared_variance(sbl_laplace_search *search)
{
    const sbl_env *env = search->env;
    sbl_likelihood *likelihood = search->likelihood;
    int m = search->design->n_features;

    if (!search->design->gram || search->rules.max_features < m ||
        SBL_MAX(likelihood->weight, likelihood->n_terms) * pow(likelihood->n_terms, 2) >
            MOST_SHARED_WORK ||
        likelihood->weight > MOST_ROWS_PER_SHARED_TERM * likelihood->n_terms)
        return;

    bool *all = SBL_ZEROS(env, bool, m + 1);
    bool *chosen = SBL_ZEROS(env, bool, m + 1);
    int n_all = flag_independent(search, all);
    int n_chosen = 0;
    int n_weights = 0;

    for (int k = 0; k < search->mode.size; k++) {
        int feature = sbl_term_feature(likelihood, search->mode.terms[k]);

        if (isinf(search->mode.gamma[k]))
            continue;
        n_weights++;
        n_chosen += !chosen[feature];
        chosen[feature] = true;
    }

    double best = search->mode.log_evidence - SBL_VARIANCE_PRICE * n_weights -
                  log_choices(n_all * likelihood->n_predictors, n_weights);

    best = offer_subset(search, chosen, n_chosen, n_all, best);

    /* A feature that separates several classes may be worth its price only in all of them. */
    int n_doubted = 0;

    for (int term = 0; term < likelihood->n_terms; term++) {
        int feature = sbl_term_feature(likelihood, term);

        if (search->records[term].in_doubt && all[feature] && !chosen[feature]) {
            chosen[feature] = true;
            n_doubted++;
        }
    }
    n_chosen += n_doubted;
    if (n_doubted > 0)
        best = offer_subset(search, chosen, n_chosen, n_all, best);
    if (n_chosen > 0 && 4 * n_chosen >= n_all)
        offer_shared(search, all, 0, best);
    sbl_free(env, all);
    sbl_free(env, chosen);
}
