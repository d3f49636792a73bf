#include "laplace_terms.h"

#include <math.h>

int sbl_predictor_start(const sbl_likelihood *likelihood, const sbl_mode *mode, int predictor)
{
    int k = 0;

    while (k < mode->size && mode->terms[k] < predictor * (likelihood->n_features + 1))
        k++;
    return k;
}

int sbl_flag_features(const sbl_likelihood *likelihood, const sbl_mode *mode, bool *flags)
{
    int count = 0;

    for (int k = 0; k < mode->size; k++) {
        int feature = sbl_term_feature(likelihood, mode->terms[k]);

        count += !flags[feature] && feature < likelihood->n_features;
        flags[feature] = true;
    }
    return count;
}

double sbl_baseline_weight(const sbl_likelihood *likelihood, int term)
{
    if (!sbl_is_intercept(likelihood, term))
        return 0;
    return likelihood->law.baseline[sbl_term_predictor(likelihood, term)] *
           sqrt(likelihood->weight);
}

sbl_mode sbl_mode_create(const sbl_env *env, int capacity)
{
    return (sbl_mode){
        .terms = SBL_NEW(env, int, capacity),
        .gamma = SBL_NEW(env, double, capacity),
        .weights = SBL_NEW(env, double, capacity),
    };
}

void sbl_mode_append(sbl_mode *mode, int term, double gamma, double weight)
{
    mode->terms[mode->size] = term;
    mode->gamma[mode->size] = gamma;
    mode->weights[mode->size++] = weight;
}

void sbl_mode_free(const sbl_env *env, sbl_mode *mode)
{
    sbl_free(env, mode->terms);
    sbl_free(env, mode->gamma);
    sbl_free(env, mode->weights);
    sbl_free(env, mode->gradient);
    sbl_free(env, mode->gram);
    sbl_free(env, mode->factor);
    *mode = (sbl_mode){0};
}

sbl_mode sbl_mode_copy(const sbl_env *env, const sbl_mode *mode)
{
    sbl_mode copy = sbl_mode_create(env, mode->size);

    for (int k = 0; k < mode->size; k++)
        sbl_mode_append(&copy, mode->terms[k], mode->gamma[k], mode->weights[k]);
    return copy;
}

sbl_mode sbl_mode_from_gamma(const sbl_likelihood *likelihood, const double *gamma,
                             const double *weights)
{
    int size = 0;

    for (int term = 0; term < likelihood->n_terms; term++)
        size += gamma[term] > 0;
    likelihood->env->require_memory(likelihood->env->context, 4 * sizeof(double) * size * size);

    sbl_mode mode = sbl_mode_create(likelihood->env, size);

    for (int term = 0; term < likelihood->n_terms; term++) {
        if (gamma[term] > 0)
            sbl_mode_append(&mode, term, gamma[term],
                            weights ? weights[term] : sbl_baseline_weight(likelihood, term));
    }
    return mode;
}

double *sbl_mode_by_term(const sbl_likelihood *likelihood, const sbl_mode *mode)
{
    double *values = SBL_ZEROS(likelihood->env, double, 2 * (size_t)likelihood->n_terms);

    for (int k = 0; k < mode->size; k++) {
        values[mode->terms[k]] = mode->gamma[k];
        values[likelihood->n_terms + mode->terms[k]] = mode->weights[k];
    }
    return values;
}

/* A softmax sees only differences between classes, so its first class needs no intercept. */
sbl_mode sbl_baseline_mode(const sbl_likelihood *likelihood)
{
    sbl_mode mode = sbl_mode_create(likelihood->env, likelihood->n_predictors);

    for (int c = likelihood->n_predictors > 1; c < likelihood->n_predictors; c++) {
        int term = c * (likelihood->n_features + 1) + likelihood->n_features;

        if (likelihood->table->design.intercept)
            sbl_mode_append(&mode, term, INFINITY, sbl_baseline_weight(likelihood, term));
    }
    return mode;
}
