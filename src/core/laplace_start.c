/* The models that the search starts from, and the dense one that it is held against. */
#include "laplace_search.h"

#include <cblas.h>
#include <math.h>

/* The dense model is tried where it is cheap, and where rows are too few to choose weights well. */
#define MOST_SHARED_WORK 2e9 /* rows × terms² */
#define MOST_ROWS_PER_SHARED_TERM 20
/* In nats, for each γ that is fitted to the data. */
#define VARIANCE_PRICE 1.0
/* In nats, for each feature left out of a shared model: a near tie goes to the better predictor. */
#define OMISSION_PRICE 0.25
/*
 * The shared variance of the effect of one SD, as a power of 2. An SD of 8 in the log odds already
 * means certainty; separable classes would take it further without end.
 */
#define FIRST_POWER 2
#define LEAST_POWER (-10)
#define MOST_POWER 6
/* The effect of one SD of a masked feature's bulk from which its second climb starts. */
#define FIRST_BULK_EFFECT 1e-3

/* `weights` may be NULL for zeros. The intercepts start from their baselines. */
static sbl_mode mode_from_gamma(const sbl_likelihood *likelihood, const double *gamma,
                                const double *weights)
{
    int size = 0;

    for (int term = 0; term < likelihood->n_terms; term++)
        size += gamma[term] > 0;
    likelihood->env->require_memory(likelihood->env->context, 4 * sizeof(double) * size * size);

    sbl_mode mode = sbl_mode_create(likelihood->env, size);

    for (int term = 0; term < likelihood->n_terms; term++) {
        double weight = weights ? weights[term] : 0;

        if (sbl_term_feature(likelihood, term) == likelihood->table->n_features)
            weight = likelihood->baseline[sbl_term_predictor(likelihood, term)];
        if (gamma[term] > 0)
            sbl_mode_append(&mode, term, gamma[term], weight);
    }
    return mode;
}

/*
 * Each term's γ with only the intercepts and kept features in. A softmax sees only differences
 * between classes, so its first class does without them.
 */
static double *flat_gamma(const sbl_laplace_search *search)
{
    const sbl_likelihood *likelihood = search->likelihood;
    size_t m = search->design->n_features;
    double *gamma = SBL_ZEROS(search->env, double, likelihood->n_terms);

    for (int c = likelihood->n_predictors > 1; c < likelihood->n_predictors; c++) {
        for (size_t j = 0; search->settings->keep && j < m; j++)
            gamma[c * (m + 1) + j] = search->settings->keep[j] ? INFINITY : 0;
        gamma[c * (m + 1) + m] = search->settings->intercept ? INFINITY : 0;
    }
    return gamma;
}

/*
 * Regresses one predictor's residuals on the features. That costs next to nothing, given the Gram
 * matrix, and its second start finds features that matter only together.
 */
static void guess_by_regression(const sbl_laplace_search *search, int predictor, double *gamma,
                                double *weights)
{
    const sbl_env *env = search->env;
    const sbl_likelihood *likelihood = search->likelihood;
    const sbl_table *table = likelihood->table;
    const double *residual = likelihood->residual + (size_t)predictor * table->n_rows;
    const double *curvature = likelihood->curvature + (size_t)predictor * table->n_rows;
    double mean_curvature = cblas_dasum(table->n_rows, curvature, 1) / likelihood->weight;
    sbl_design design = *search->design;
    sbl_search rules = search->rules;
    double square = 0;

    for (int i = 0; i < table->n_rows; i++)
        square += residual[i] * residual[i] / (table->weights ? table->weights[i] : 1);
    if (!(square > 1e-9 * mean_curvature * likelihood->weight))
        return;
    design.target = (sbl_column){.norm = sqrt(square)};
    design.target_products = SBL_ZEROS(env, double, design.n_features);
    cblas_dgemv(CblasColMajor, CblasNoTrans, design.n_features, table->n_rows, 1 / sqrt(square),
                table->x, design.n_features, residual, 1, 0, design.target_products, 1);
    rules.noise_variance = 1 / likelihood->weight;
    rules.population *= likelihood->n_predictors;

    sbl_solution solution = sbl_select(env, &design, search->settings, &rules);

    /* Fisher's discriminant is the regression's weights over the share that they leave. */
    double left = likelihood->n_classes > 0 ? fmax(solution.residual, 0.2) : 1;
    double unit = sqrt(square) / mean_curvature / left;

    for (int k = solution.n_kept; k < solution.n_active; k++) {
        gamma[solution.active[k]] = unit * unit / likelihood->weight / solution.precision[k];
        weights[solution.active[k]] = unit * solution.mean[k];
    }
    sbl_solution_free(env, &solution);
    sbl_free(env, design.target_products);
}

sbl_mode sbl_first_mode(const sbl_laplace_search *search, const sbl_posterior *start)
{
    sbl_likelihood *likelihood = search->likelihood;
    size_t m = search->design->n_features;
    double *gamma = flat_gamma(search);
    double *weights = SBL_ZEROS(search->env, double, likelihood->n_terms);
    sbl_mode mode = mode_from_gamma(likelihood, gamma, NULL);
    bool rationed = likelihood->n_predictors > 1 && search->rules.max_features < (int)m;

    if (start) {
        for (int term = 0; term < likelihood->n_terms; term++) {
            int j = sbl_term_feature(likelihood, term);

            if (search->records[term].allowed)
                gamma[term] = start[sbl_term_predictor(likelihood, term)].gamma[j] *
                              pow(search->design->columns[j].norm, 2);
        }
    } else if (search->design->gram && !rationed) {
        sbl_likelihood_load(likelihood, mode.terms, mode.size);
        sbl_likelihood_evaluate(likelihood, mode.terms, mode.weights, mode.size);
        for (int c = 0; c < likelihood->n_predictors; c++)
            guess_by_regression(search, c, gamma + c * (m + 1), weights + c * (m + 1));
    }
    sbl_mode_free(search->env, &mode);
    mode = mode_from_gamma(likelihood, gamma, weights);
    sbl_free(search->env, weights);
    sbl_free(search->env, gamma);
    return mode;
}

static sbl_mode mode_with(const sbl_laplace_search *search, int feature, double added_gamma)
{
    sbl_likelihood *likelihood = search->likelihood;
    double *gamma = SBL_ZEROS(search->env, double, likelihood->n_terms);

    for (int k = 0; k < search->mode.size; k++)
        gamma[search->mode.terms[k]] = search->mode.gamma[k];
    for (int term = feature; term < likelihood->n_terms; term += search->design->n_features + 1)
        gamma[term] = added_gamma;

    sbl_mode mode = mode_from_gamma(likelihood, gamma, NULL);
    double largest = 0;

    /*
     * Newton's method leaves a far row behind one unit of log odds at a time, and soon gains too
     * little to go on. It has then found the direction, so leap ahead along it.
     */
    sbl_mode_find(likelihood, &mode, 1e-4);
    for (int k = 0; k < mode.size; k++) {
        if (sbl_term_feature(likelihood, mode.terms[k]) == feature)
            largest = fmax(largest, fabs(mode.weights[k]) / sqrt(added_gamma));
    }
    for (int k = 0; largest > 0 && k < mode.size; k++) {
        if (sbl_term_feature(likelihood, mode.terms[k]) == feature)
            mode.weights[k] *= fmax(FIRST_BULK_EFFECT / largest, 1);
    }
    sbl_mode_find(likelihood, &mode, 1e-8);
    sbl_free(search->env, gamma);
    return mode;
}

bool sbl_try_masked_features(sbl_laplace_search *search, const double *spreads)
{
    sbl_likelihood *likelihood = search->likelihood;
    int m = search->design->n_features;
    bool *in = SBL_ZEROS(search->env, bool, m + 1);
    int n_in = sbl_flag_features(likelihood, &search->mode, in);
    bool added = false;

    for (int j = 0; j < m; j++) {
        if (spreads[j] == 0 || !search->records[j].allowed ||
            (!in[j] && n_in >= search->rules.max_features))
            continue;

        sbl_mode trial = mode_with(search, j, likelihood->weight / spreads[j] / spreads[j]);
        /* A feature that is in may have a weight that suits only its far values. */
        double price = in[j] ? VARIANCE_PRICE : sbl_feature_price(search, n_in);

        if (trial.log_evidence - search->mode.log_evidence > price) {
            sbl_mode_free(search->env, &search->mode);
            search->mode = trial;
            added = true;
            n_in += !in[j];
        } else {
            sbl_mode_free(search->env, &trial);
        }
    }
    sbl_free(search->env, in);
    return added;
}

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
    double *gamma = flat_gamma(search);

    for (int term = 0; term < likelihood->n_terms; term++) {
        if (features[sbl_term_feature(likelihood, term)])
            gamma[term] = ldexp(likelihood->weight, FIRST_POWER);
    }

    sbl_mode mode = mode_from_gamma(likelihood, gamma, NULL);

    sbl_progress(search->env, "trying a shared variance", search->iterations, mode.size);
    sbl_mode_find(likelihood, &mode, 1e-4);
    tune_shared_variance(likelihood, &mode);
    sbl_free(search->env, gamma);
    return mode;
}

/* Flags the optional features that no earlier ones add up to, and counts them. */
static int flag_independent(const sbl_laplace_search *search, bool *flags)
{
    const sbl_design *design = search->design;
    sbl_solution all = sbl_kept_solution(search->env, design, search->settings, &search->rules);
    int count;

    for (int j = 0; j < design->n_features; j++) {
        if (design->columns[j].norm > 0 && !(search->settings->keep && search->settings->keep[j]))
            sbl_solution_append(search->env, &all, j, 0);
    }
    sbl_solution_evaluate(search->env, design, 1, SBL_FLAT_DEPENDENCE, &all);
    for (int k = all.n_kept; k < all.n_active; k++)
        flags[all.active[k]] = true;
    count = all.n_active - all.n_kept;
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
    double value = shared.log_evidence - price - VARIANCE_PRICE;

    if (!(value > best)) {
        sbl_mode_free(search->env, &shared);
        return best;
    }
    sbl_mode_free(search->env, &search->mode);
    search->mode = shared;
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

    double best = search->mode.log_evidence - VARIANCE_PRICE * n_weights -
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
