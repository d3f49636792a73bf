/*
 * The terms of a model of classes or counts. A term is one feature in one predictor, numbered
 * predictor × (n_features + 1) + feature; the last feature is the intercept. Lists are ascending.
 */
#ifndef SBL_LAPLACE_TERMS_H
#define SBL_LAPLACE_TERMS_H

#include "laplace_family.h"

typedef struct sbl_likelihood {
    const sbl_env *env;
    sbl_laplace_table *table;
    sbl_law law;
    int n_features;
    int n_predictors;
    int n_terms;
    double weight; /* the sum of the row weights */
    /*
     * φ, the variance of counts over their mean; 1 for classes. It divides the log likelihood as σ²
     * does in a regression (Wedderburn, 1974). The sums and derivatives here are without it.
     */
    double dispersion;
    sbl_fit_sums at_baseline; /* with no features, and no intercepts if the model has none */
    /* The last costly Gram matrix, which serves again while the curvature changes little. */
    int n_known;
    int *known_terms;
    double *known_gram;
} sbl_likelihood;

/* Independent Gaussian priors on some terms, and the Gaussian that approximates their posterior. */
typedef struct sbl_mode {
    int size;
    int *terms;
    double *gamma; /* INFINITY for a flat prior */
    double *weights;
    /* The likelihood at the weights, once `gradient` is not NULL. */
    sbl_fit_sums sums;
    double *gradient;
    double *curvature; /* minus the Hessian's diagonal */
    double *gram;      /* minus the Hessian's lower half, here or at weights near by */
    double drift; /* by what share its diagonal is off: 0 if exact, INFINITY if there is none */
    /* Set by sbl_mode_find. */
    double *factor; /* Cholesky factor of φ times the posterior precision */
    double log_evidence;
    bool converged;
} sbl_mode;

static inline int sbl_term_feature(const sbl_likelihood *likelihood, int term)
{
    return term % (likelihood->n_features + 1);
}

static inline int sbl_term_predictor(const sbl_likelihood *likelihood, int term)
{
    return term / (likelihood->n_features + 1);
}

static inline bool sbl_is_intercept(const sbl_likelihood *likelihood, int term)
{
    return sbl_term_feature(likelihood, term) == likelihood->n_features;
}

/* The place in the mode of the first term of this predictor or a later one. */
int sbl_predictor_start(const sbl_likelihood *likelihood, const sbl_mode *mode, int predictor);

/* Flags the features that have a term in the mode, the intercept last, and counts all but that. */
int sbl_flag_features(const sbl_likelihood *likelihood, const sbl_mode *mode, bool *flags);

/* A term's weight in the model without features. */
double sbl_baseline_weight(const sbl_likelihood *likelihood, int term);

sbl_mode sbl_mode_create(const sbl_env *env, int capacity);
void sbl_mode_append(sbl_mode *mode, int term, double gamma, double weight);
void sbl_mode_free(const sbl_env *env, sbl_mode *mode);

/* The priors and weights alone. */
sbl_mode sbl_mode_copy(const sbl_env *env, const sbl_mode *mode);

/* The terms whose entry in `gamma` is not 0. Weights that are NULL start from the baseline. */
sbl_mode sbl_mode_from_gamma(const sbl_likelihood *likelihood, const double *gamma,
                             const double *weights);

/* The γ of all terms, and then their weights: what the last function takes. */
double *sbl_mode_by_term(const sbl_likelihood *likelihood, const sbl_mode *mode);

/* The model without features, not yet evaluated. */
sbl_mode sbl_baseline_mode(const sbl_likelihood *likelihood);

#endif
