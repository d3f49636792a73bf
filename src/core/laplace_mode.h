/*
 * The likelihood of classes or counts, its derivatives, and the posterior mode for a given prior.
 *
 * There is one linear predictor η, or one for each class of a softmax. A term is one feature in
 * one predictor, numbered predictor × (n_features + 1) + feature; the last feature is the
 * intercept. Lists of terms are ascending.
 */
#ifndef SBL_LAPLACE_MODE_H
#define SBL_LAPLACE_MODE_H

#include "data.h"

typedef struct sbl_likelihood {
    const sbl_env *env;
    const sbl_table *table; /* its columns have unit norm under the row weights */
    int n_classes;          /* 0 for counts */
    int n_predictors;
    int n_terms;
    double weight;         /* the sum of the row weights */
    double constant;       /* the part of the log likelihood that η does not change */
    double rounding;       /* the error to expect in the log likelihood */
    double *log_count;     /* log y for counts, or 0 where y is */
    double *baseline;      /* each predictor's intercept in a model with no features, or nearly */
    double baseline_value; /* the log posterior there, once it is known */
    double **columns;      /* contiguous copies of the features in use */
    /* At the point last evaluated, n_rows for each predictor: */
    double *mean;      /* p or λ */
    double *residual;  /* the row's weight times y - mean */
    double *curvature; /* the row's weight times p(1 - p) or λ, or times p in a softmax */
} sbl_likelihood;

/* Independent Gaussian priors on some terms, and the Gaussian that approximates their posterior. */
typedef struct sbl_mode {
    int size;
    int *terms;
    double *gamma; /* INFINITY for a flat prior */
    double *weights;
    /* Set by sbl_mode_find. */
    double *gradient; /* of the likelihood, as is the next */
    double *gram;
    double *factor; /* Cholesky factor of the posterior precision */
    double log_likelihood;
    double log_evidence;
    bool converged;
} sbl_mode;

static inline int sbl_term_feature(const sbl_likelihood *likelihood, int term)
{
    return term % (likelihood->table->n_features + 1);
}

static inline int sbl_term_predictor(const sbl_likelihood *likelihood, int term)
{
    return term / (likelihood->table->n_features + 1);
}

void sbl_likelihood_init(const sbl_env *env, sbl_likelihood *likelihood, const sbl_table *table,
                         int n_classes, double weight);
void sbl_likelihood_free(sbl_likelihood *likelihood);

/* Makes these terms the only ones that the functions below may be given. */
void sbl_likelihood_load(sbl_likelihood *likelihood, const int *terms, int count);

/* Moves to the given weights, and returns the log likelihood there. */
double sbl_likelihood_evaluate(sbl_likelihood *likelihood, const int *terms, const double *weights,
                               int count);

/* At the point last evaluated: the gradient and, unless NULL, minus the Hessian's lower half. */
void sbl_likelihood_derivatives(const sbl_likelihood *likelihood, const int *terms, int count,
                                double *gradient, double *gram);

/*
 * For each feature j of one predictor, with the likelihood at the mode: the gradient, the
 * curvature, and in row j of `projection` (n_features × size, column-major) the products with the
 * mode's terms, times its factor's inverse transpose.
 */
void sbl_likelihood_project(const sbl_likelihood *likelihood, const sbl_mode *mode, int predictor,
                            double *gradient, double *curvature, double *projection);

/* The variance of counts over their mean there, or 1 if chance can explain the excess. */
double sbl_likelihood_dispersion(const sbl_likelihood *likelihood, int n_fitted);

/* 1/γ. A flat prior is in fact very wide, so that separable classes still have a mode. */
double sbl_prior_precision(const sbl_likelihood *likelihood, double gamma);

sbl_mode sbl_mode_create(const sbl_env *env, int capacity);
sbl_mode sbl_mode_copy(const sbl_env *env, const sbl_mode *mode);
void sbl_mode_free(const sbl_env *env, sbl_mode *mode);
void sbl_mode_append(sbl_mode *mode, int term, double gamma, double weight);

/*
 * Climbs from the mode's weights by Newton's method until a step promises under `tolerance` nats,
 * and sets its factor and its Laplace evidence. The likelihood is left at the mode.
 */
void sbl_mode_find(sbl_likelihood *likelihood, sbl_mode *mode, double tolerance);

/* How far beyond the mode the posterior mean lies, along the mode's direction, as a ratio. */
double sbl_mode_skew(sbl_likelihood *likelihood, const sbl_mode *mode);

#endif
