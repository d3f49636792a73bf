/* The model that the search starts from. */
#include "laplace_search.h"

#include <math.h>

/* Past this, the Gram matrix would cost more than the rest of the fit. */
#define MOST_GRAM_FEATURES 1024

/* Sums over the rows, for one predictor of the model without features. */
typedef struct baseline_sums {
    double squared_residual;
    double curvature; /* in a softmax, as if the class were rare */
} baseline_sums;

/* A softmax sees only differences between classes, so its first class does without these. */
double *sbl_flat_gamma(const sbl_laplace_search *search)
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

static baseline_sums *sum_baseline(const sbl_likelihood *likelihood, const sbl_mode *baseline)
{
    baseline_sums *sums = SBL_ZEROS(likelihood->env, baseline_sums, likelihood->n_predictors);

    if (likelihood->law.n_classes == 0)
        *sums =
            (baseline_sums){likelihood->at_baseline.squared_error, likelihood->at_baseline.rate};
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
 * together.
 */
static void guess_by_regression(const sbl_laplace_search *search, baseline_sums sums,
                                const double *products, double *gamma, double *weights)
{
    const sbl_env *env = search->env;
    const sbl_likelihood *likelihood = search->likelihood;
    sbl_design design = *search->design;
    sbl_search rules = search->rules;
    double norm = sqrt(sums.squared_residual);

    if (!(sums.squared_residual > 1e-9 * likelihood->dispersion * sums.curvature))
        return;
    design.target = (sbl_column){.norm = norm};
    design.target_products = SBL_NEW(env, double, design.n_features);
    for (int j = 0; j < design.n_features; j++)
        design.target_products[j] = products[j] / norm;
    rules.noise_variance = 1 / likelihood->weight;
    rules.population *= likelihood->n_predictors;

    sbl_solution solution = sbl_select(env, &design, search->settings, &rules);

    /* Fisher's discriminant is the regression's weights over the share that they leave. */
    double left = likelihood->law.n_classes > 0 ? fmax(solution.residual, 0.2) : 1;
    double unit = norm * likelihood->weight / sums.curvature / left;

    for (int k = solution.n_kept; k < solution.n_active; k++) {
        gamma[solution.active[k]] = unit * unit / likelihood->weight / solution.precision[k];
        weights[solution.active[k]] = unit * solution.mean[k];
    }
    sbl_solution_free(env, &solution);
    sbl_free(env, design.target_products);
}

static void guess(const sbl_laplace_search *search, double *gamma, double *weights)
{
    const sbl_likelihood *likelihood = search->likelihood;
    size_t m = likelihood->n_features;
    bool rationed = likelihood->n_predictors > 1 && search->rules.max_features < (int)m;

    if (search->settings->selection != SBL_CALIBRATED || rationed || m < 2 ||
        m > MOST_GRAM_FEATURES || (double)m > likelihood->weight / 2)
        return;

    sbl_mode baseline = sbl_baseline_mode(likelihood);
    sbl_survey survey = sbl_survey_take(likelihood, &baseline, true);
    baseline_sums *sums = sum_baseline(likelihood, &baseline);

    for (int c = 0; c < likelihood->n_predictors; c++)
        guess_by_regression(search, sums[c], survey.gradient + c * m, gamma + c * (m + 1),
                            weights + c * (m + 1));
    sbl_free(search->env, sums);
    sbl_survey_free(search->env, &survey);
    sbl_mode_free(search->env, &baseline);
}

sbl_mode sbl_first_mode(const sbl_laplace_search *search, const sbl_posterior *start)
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
