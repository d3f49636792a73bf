/*
 * The log likelihood of classes or counts as a function of some weights, and its derivatives.
 *
 * A term is one feature in one predictor, numbered predictor × (n_features + 1) + feature; the last
 * feature is the intercept. Lists of terms are ascending.
 */
#ifndef SBL_LAPLACE_LIKELIHOOD_H
#define SBL_LAPLACE_LIKELIHOOD_H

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

/* The error to expect in the log likelihood, in nats. */
double sbl_likelihood_rounding(const sbl_likelihood *likelihood);

/* A walk over the blocks of rows, at a mode's weights. */
typedef struct sbl_walk {
    const sbl_likelihood *likelihood;
    const sbl_mode *mode;
    int *features;          /* of the mode's terms */
    int *starts;            /* of each predictor's terms, and their end */
    const double **columns; /* the block's values of each term */
    sbl_row_block block;
    sbl_fit_sums sums; /* of the blocks so far */
} sbl_walk;

sbl_walk sbl_walk_start(const sbl_likelihood *likelihood, const sbl_mode *mode);
/* Frees the walk's memory when it returns false. */
bool sbl_walk_next(sbl_walk *walk);

/*
 * Writes each term's column in the block times its class's probability and the root of the row's
 * weight. Between two classes, the Hessian is the product of these.
 */
void sbl_walk_coupling(const sbl_walk *walk, double *columns);

/* Sets the likelihood and gradient at the mode's weights, and the Gram matrix if it is cheap. */
void sbl_mode_evaluate(const sbl_likelihood *likelihood, sbl_mode *mode);

/* Gives an evaluated mode a Gram matrix with at most this drift, and tells whether it is new. */
bool sbl_mode_require_gram(sbl_likelihood *likelihood, sbl_mode *mode, double drift);

#endif
