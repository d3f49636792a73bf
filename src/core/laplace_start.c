/* The models that the search starts from. */
#include "laplace_pilot.h"

#include <math.h>

/* Past this, the Gram matrix would cost more than the rest of the fit. */
#define MOST_GRAM_FEATURES 1024
/* Rows that count by their rates. With more, one of the features behind a dispersion would pay. */
#define MOST_ROWS_PER_HIDDEN_FEATURE 10
#define MOST_FULL_WORK 2e8 /* rows × features² */

/* Sums over the rows, for one predictor. */
typedef struct row_sums {
    double squared_residual;
    double curvature; /* in a softmax, as if the class were rare */
} row_sums;

/* A softmax sees only differences between classes, so its first class does without these. */
double *sbl_flat_gamma(const sbl_laplace_search *search)
{
    const sbl_likelihood *likelihood = search->likelihood;
    size_t m = search->design->n_features;
    double *gamma = SBL_ZEROS(search->env, double, likelihood->n_terms);

    for (int c = likelihood->n_predictors > 1; c < likelihood->n_predictors; c++) {
        for (size_t j = 0; j < m; j++)
            gamma[c * (m + 1) + j] = sbl_is_kept(search, (int)j) ? INFINITY : 0;
        gamma[c * (m + 1) + m] = search->settings->intercept ? INFINITY : 0;
    }
    return gamma;
}

int sbl_flag_usable(const sbl_laplace_search *search, bool *flags)
{
    int count = 0;

    if (!search->design->gram) {
        for (int j = 0; j < search->design->n_features; j++)
            count += flags[j] = sbl_is_optional(search, j);
        return count;
    }

    sbl_solution all =
        sbl_least_squares(search->env, search->design, search->settings, &search->rules);

    for (int k = all.n_kept; k < all.n_active; k++)
        count += flags[all.active[k]] = true;
    sbl_solution_free(search->env, &all);
    return count;
}

static row_sums *sum_baseline(const sbl_likelihood *likelihood, const sbl_mode *baseline)
{
    row_sums *sums = SBL_ZEROS(likelihood->env, row_sums, likelihood->n_predictors);

    if (likelihood->law.n_classes == 0)
        *sums = (row_sums){likelihood->at_baseline.squared_error, likelihood->at_baseline.rate};
    for (int c = 0; likelihood->law.n_classes > 0 && c < likelihood->n_predictors; c++) {
        double size = likelihood->law.class_sizes[likelihood->n_predictors > 1 ? c : 1];
        double p = baseline->size > 0 ? size / likelihood->weight : 1.0 / likelihood->law.n_classes;

        sums[c].squared_residual = size * (1 - p) * (1 - p) + (likelihood->weight - size) * p * p;
        sums[c].curvature = likelihood->weight * p * (likelihood->n_predictors > 1 ? 1 : 1 - p);
    }
    return sums;
}

/*
 * Regresses one predictor's residuals on the features, given their products. That costs next to
 * nothing once the Gram matrix is known, and its second start finds features that matter only
 * together. Returns how many it has added to those in `keep`.
 */
static int guess_by_regression(const sbl_laplace_search *search, const bool *keep, row_sums sums,
                               const double *products, double *gamma, double *weights)
{
    const sbl_env *env = search->env;
    const sbl_likelihood *likelihood = search->likelihood;
    sbl_design design = search->pilot.gram ? search->pilot : *search->design;
    sbl_settings settings = *search->settings;
    sbl_search rules = search->rules;
    double norm = sqrt(sums.squared_residual);

    if (!(sums.squared_residual > 1e-9 * likelihood->dispersion * sums.curvature))
        return 0;
    settings.keep = keep;
    design.target = (sbl_column){.norm = norm};
    design.target_products = SBL_NEW(env, double, design.n_features);
    for (int j = 0; j < design.n_features; j++)
        design.target_products[j] = products[j] / norm;
    design.n = search->design->n;
    design.weight = likelihood->weight;
    rules.noise_variance = 1 / likelihood->weight;
    rules.population *= likelihood->n_predictors;

    sbl_solution solution = sbl_select(env, &design, &settings, &rules);

    /* Fisher's discriminant is the regression's weights over the share that they leave. */
    double left = likelihood->law.n_classes > 0 ? fmax(solution.residual, 0.2) : 1;
    double unit = norm * likelihood->weight / sums.curvature / left;

    for (int k = solution.n_kept; k < solution.n_active; k++) {
        gamma[solution.active[k]] = unit * unit / likelihood->weight / solution.precision[k];
        weights[solution.active[k]] = unit * solution.mean[k];
    }

    int n_added = solution.n_active - solution.n_kept;

    sbl_solution_free(env, &solution);
    sbl_free(env, design.target_products);
    return n_added;
}

static void guess(sbl_laplace_search *search, double *gamma, double *weights)
{
    const sbl_likelihood *likelihood = search->likelihood;
    size_t m = likelihood->n_features;
    bool rationed = likelihood->n_predictors > 1 && search->rules.max_features < (int)m;

    if (search->settings->selection != SBL_CALIBRATED || rationed || m < 2 ||
        m > MOST_GRAM_FEATURES || (double)m > likelihood->weight / 2 ||
        sbl_fit_pilot(search, gamma, weights))
        return;

    sbl_mode baseline = sbl_baseline_mode(likelihood);
    sbl_survey survey = sbl_survey_take(likelihood, &baseline, true);
    row_sums *sums = sum_baseline(likelihood, &baseline);

    for (int c = 0; c < likelihood->n_predictors; c++)
        guess_by_regression(search, search->settings->keep, sums[c], survey.gradient + c * m,
                            gamma + c * (m + 1), weights + c * (m + 1));
    sbl_free(search->env, sums);
    sbl_survey_free(search->env, &survey);
    sbl_mode_free(search->env, &baseline);
}

sbl_mode sbl_first_mode(sbl_laplace_search *search, const sbl_posterior *start)
{
    const sbl_likelihood *likelihood = search->likelihood;
    double *gamma = sbl_flat_gamma(search);
    double *weights = SBL_NEW(search->env, double, likelihood->n_terms);

    for (int term = 0; term < likelihood->n_terms; term++) {
        int j = sbl_term_feature(likelihood, term);

        weights[term] = sbl_baseline_weight(likelihood, term);
        if (start && search->records[term].allowed)
            gamma[term] = start[sbl_term_predictor(likelihood, term)].gamma[j] *
                          pow(search->design->columns[j].norm, 2);
    }
    if (!start)
        guess(search, gamma, weights);

    sbl_mode mode = sbl_mode_from_gamma(likelihood, gamma, weights);

    sbl_free(search->env, weights);
    sbl_free(search->env, gamma);
    return mode;
}

sbl_mode sbl_full_mode(const sbl_laplace_search *search)
{
    const sbl_likelihood *likelihood = search->likelihood;
    const sbl_fit_sums *sums = &search->mode.sums;
    int m = likelihood->n_features;

    if (likelihood->dispersion == 1 || !search->design->gram || search->rules.max_features < m ||
        (double)likelihood->table->n_rows * m * m > MOST_FULL_WORK ||
        sums->rate * sums->rate > MOST_ROWS_PER_HIDDEN_FEATURE * m * sums->squared_rate)
        return (sbl_mode){0};

    bool *usable = SBL_ZEROS(search->env, bool, m);
    double *gamma = sbl_flat_gamma(search);

    sbl_flag_usable(search, usable);
    for (int j = 0; j < m; j++)
        gamma[j] = usable[j] ? sbl_bulk_gamma(likelihood->table, j) : gamma[j];

    sbl_mode mode = sbl_mode_from_gamma(likelihood, gamma, NULL);

    sbl_free(search->env, usable);
    sbl_free(search->env, gamma);
    return mode;
}

/* Adds what a regression on the slopes at the mode would, beside the predictor's own features. */
static int guess_at_mode(const sbl_laplace_search *search, int predictor, double *gamma,
                         double *weights)
{
    const sbl_likelihood *likelihood = search->likelihood;
    size_t m = likelihood->n_features;
    bool *in = SBL_NEW(search->env, bool, m);
    double *slopes = SBL_NEW(search->env, double, m);
    double curvature = 0;
    int n_varying = 0;

    for (size_t j = 0; j < m; j++) {
        in[j] = gamma[j] > 0 || !search->records[predictor * (m + 1) + j].allowed;
        slopes[j] = in[j] ? 0 : search->survey.gradient[predictor * m + j];
        /* Columns have unit norm, so each has about the mean curvature of a row. */
        curvature += in[j] ? 0 : search->survey.curvature[predictor * m + j];
        n_varying += !in[j];
    }
    curvature *= likelihood->weight / SBL_MAX(n_varying, 1);

    int n_added =
        guess_by_regression(search, in, (row_sums){likelihood->dispersion * curvature, curvature},
                            slopes, gamma, weights);

    sbl_free(search->env, in);
    sbl_free(search->env, slopes);
    return n_added;
}

/* The slopes are exact, so the sample's Gram matrix errs only by a share of each score. */
bool sbl_try_joint_features(sbl_laplace_search *search)
{
    sbl_likelihood *likelihood = search->likelihood;
    size_t m = likelihood->n_features;

    if (!search->pilot.gram || search->scoring == SBL_UNSCORED)
        return false;

    double *gamma = sbl_mode_by_term(likelihood, &search->mode);
    double *weights = gamma + likelihood->n_terms;
    bool found = false;

    /* A lone term is known not to pay. */
    for (int c = 0; c < likelihood->n_predictors; c++)
        found |= guess_at_mode(search, c, gamma + c * (m + 1), weights + c * (m + 1)) > 1;
    if (found)
        sbl_adopt_mode(search, sbl_mode_from_gamma(likelihood, gamma, weights));
    sbl_free(search->env, gamma);
    return found;
}
