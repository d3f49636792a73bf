/* The rivals of a softmax in which all classes use the same features, under one γ. */
#include "laplace_search.h"

#include <math.h>
#include <string.h>

/* They are tried where they are cheap, and where rows are too few to choose weights well. */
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
static void tune_shared_variance(sbl_likelihood *likelihood, sbl_mode *best, int *power)
{
    double behind = NAN; /* the evidence one step back */
    int direction = 1;

    if (*power == MOST_POWER)
        direction = -1;
    while (*power + direction >= LEAST_POWER && *power + direction <= MOST_POWER) {
        sbl_mode trial = scaled_mode(likelihood, best, direction);
        double ahead = trial.log_evidence;
        double here = best->log_evidence;

        if (ahead > here) {
            sbl_mode_free(likelihood->env, best);
            *best = trial;
            behind = here;
            *power += direction;
            continue;
        }
        sbl_mode_free(likelihood->env, &trial);
        if (isnan(behind) && direction > 0) {
            behind = ahead;
            direction = -1;
            continue;
        }
        if (!isnan(behind) && 2 * here > ahead + behind) {
            trial = scaled_mode(likelihood, best,
                                direction * 0.5 * (ahead - behind) / (2 * here - ahead - behind));
            sbl_mode_free(likelihood->env, best);
            *best = trial;
        }
        return;
    }
}

/* The model that gives every class a weight for each of these features, all with one γ. */
static sbl_mode shared_mode(const sbl_laplace_search *search, const bool *features, int *power)
{
    sbl_likelihood *likelihood = search->likelihood;
    double *gamma = sbl_flat_gamma(search);
    double *present = sbl_mode_by_term(likelihood, &search->mode);

    for (int term = 0; term < likelihood->n_terms; term++) {
        int feature = sbl_term_feature(likelihood, term);

        if (features[feature])
            gamma[term] =
                ldexp(search->records[term].unmasked ? sbl_bulk_gamma(likelihood->table, feature)
                                                     : likelihood->weight,
                      *power);
    }

    sbl_mode mode = sbl_mode_from_gamma(likelihood, gamma, present + likelihood->n_terms);

    sbl_progress(search->env, "trying a shared variance", search->iterations, mode.size);
    sbl_mode_find(likelihood, &mode, 1e-4);
    tune_shared_variance(likelihood, &mode, power);
    sbl_free(search->env, gamma);
    sbl_free(search->env, present);
    return mode;
}

/* The beta-binomial prior's price for a choice of k things among n, over that for all of them. */
static double log_choices(int n, int k)
{
    return k < n ? lgamma(n + 1) - lgamma(k + 1) - lgamma(n - k + 1) : 0;
}

/* The models so far. A value is an evidence less the price of the model's choices. */
typedef struct contest {
    sbl_laplace_search *search; /* its mode is the best */
    bool *usable;
    int n_usable;
    bool *features; /* of the next offer */
    int n_features;
    int power; /* near the last shared variance, and where the next starts */
    double best;
    double hurdle; /* what the model of all features must beat */
} contest;

static double work_of(const sbl_laplace_search *search, int n_features)
{
    double n_terms = (n_features + 1.0) * search->likelihood->n_predictors;

    return fmax(search->likelihood->weight, n_terms) * n_terms * n_terms;
}

/* The log of the volume that the intercepts' posterior fills, given the weights. */
static double intercept_volume(const sbl_likelihood *likelihood, const sbl_mode *mode)
{
    double volume = 0;

    for (int k = 0; k < mode->size; k++) {
        if (sbl_is_intercept(likelihood, mode->terms[k]))
            volume -= 0.5 * log(mode->curvature[k] + sbl_prior_precision(likelihood, mode, k));
    }
    return volume;
}

/*
 * Takes the shared model of the features if it is better, and tells whether it was. Flat priors
 * reward any feature for the volume that it gives the intercepts, and with a row or two in each
 * class that alone would pay for noise. So an `untried` feature is judged given the sizes of the
 * classes: that likelihood divides by the volume where the evidence multiplies by it.
 */
static bool offer(contest *rivals, bool untried)
{
    sbl_laplace_search *search = rivals->search;
    int n_omitted = rivals->n_usable - rivals->n_features;
    int room = search->rules.max_features;

    for (int j = 0; j < search->design->n_features; j++)
        room -= sbl_is_kept(search, j);
    if (rivals->n_features > room || work_of(search, rivals->n_features) > MOST_SHARED_WORK)
        return false;

    sbl_mode shared = shared_mode(search, rivals->features, &rivals->power);
    double value = shared.log_evidence - SBL_VARIANCE_PRICE -
                   log_choices(rivals->n_usable, rivals->n_features);
    double reward = intercept_volume(search->likelihood, &shared) -
                    intercept_volume(search->likelihood, &search->mode);

    if (!(value - (untried ? 2 * fmax(reward, 0) : 0) >
          (n_omitted > 0 ? rivals->best : rivals->hurdle))) {
        sbl_mode_free(search->env, &shared);
        return false;
    }
    sbl_adopt_mode(search, shared);
    rivals->best = value;
    rivals->hurdle = fmax(rivals->hurdle, value - OMISSION_PRICE * n_omitted);
    return true;
}

static bool add_feature(contest *rivals, int feature)
{
    if (rivals->features[feature] || !rivals->usable[feature])
        return false;
    rivals->features[feature] = true;
    rivals->n_features++;
    return true;
}

/* Adds the feature that would gain most in all the classes together, if any would gain. */
static bool add_most_promising(contest *rivals)
{
    sbl_laplace_search *search = rivals->search;
    int m = search->design->n_features;
    int best = SBL_NONE;
    double most = 0;

    if (rivals->n_features >= rivals->n_usable)
        return false;
    sbl_score_terms(search, SBL_ROUGHLY_SCORED);
    for (int j = 0; j < m; j++) {
        double gain = 0;

        for (int term = j; term < search->likelihood->n_terms; term += m + 1)
            gain += search->gains[term];
        if (rivals->usable[j] && !rivals->features[j] && gain > most * (1 + SBL_TIE)) {
            most = gain;
            best = j;
        }
    }
    return best != SBL_NONE && add_feature(rivals, best);
}

/* Starts the next offer from the features of the best model, and counts its optional weights. */
static int return_to_best(contest *rivals)
{
    const sbl_laplace_search *search = rivals->search;
    int n_weights = 0;

    memset(rivals->features, 0, sizeof(bool) * search->design->n_features);
    rivals->n_features = 0;
    for (int k = 0; k < search->mode.size; k++) {
        int feature = sbl_term_feature(search->likelihood, search->mode.terms[k]);

        if (isinf(search->mode.gamma[k]))
            continue;
        n_weights++;
        rivals->n_features += !rivals->features[feature];
        rivals->features[feature] = true;
    }
    return n_weights;
}

/*
 * Where most features tell some classes apart, as pixels do, picking single weights overfits; and
 * with few rows in each class, a feature may be worth its price only in all of them together. The
 * beta-binomial prior behind the price makes models that pick whole features fair rivals.
 */
void sbl_try_shared_variance(sbl_laplace_search *search)
{
    const sbl_likelihood *likelihood = search->likelihood;
    int m = likelihood->n_features;

    bool *in = SBL_ZEROS(search->env, bool, m + 1);
    int n_in = sbl_flag_features(likelihood, &search->mode, in);
    int n_possible = work_of(search, m) <= MOST_SHARED_WORK ? m : n_in + 1;

    sbl_free(search->env, in);
    if (likelihood->weight >
        MOST_ROWS_PER_SHARED_TERM * (n_possible + 1.0) * likelihood->n_predictors)
        return;

    contest rivals = {
        .search = search,
        .power = FIRST_POWER,
        .usable = SBL_ZEROS(search->env, bool, m + 1),
        .features = SBL_ZEROS(search->env, bool, m + 1),
    };
    int n_weights = return_to_best(&rivals);
    bool doubted = false;

    rivals.n_usable = sbl_flag_usable(search, rivals.usable);
    rivals.best = rivals.hurdle =
        search->mode.log_evidence - SBL_VARIANCE_PRICE * n_weights -
        log_choices(rivals.n_usable * likelihood->n_predictors, n_weights);
    if (rivals.n_features > 0)
        offer(&rivals, false);
    for (int term = 0; term < likelihood->n_terms; term++) {
        if (search->records[term].in_doubt)
            doubted |= add_feature(&rivals, sbl_term_feature(likelihood, term));
    }
    if (doubted)
        offer(&rivals, false);
    if (search->design->gram && 4 * rivals.n_features >= rivals.n_usable &&
        rivals.n_features < rivals.n_usable) {
        memcpy(rivals.features, rivals.usable, sizeof(bool) * m);
        rivals.n_features = rivals.n_usable;
        offer(&rivals, false);
    }
    for (double work = 0;;) {
        return_to_best(&rivals);
        work += work_of(search, rivals.n_features + 1);
        if (work > MOST_SHARED_WORK || !add_most_promising(&rivals) || !offer(&rivals, true))
            break;
    }
    sbl_free(search->env, rivals.usable);
    sbl_free(search->env, rivals.features);
}
