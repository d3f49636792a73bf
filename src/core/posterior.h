/* One fitted linear predictor, in the user's units. */
#ifndef SBL_POSTERIOR_H
#define SBL_POSTERIOR_H

#include "settings.h"
#include "solution.h"

#include <cblas.h>

typedef struct sbl_posterior {
    int n_features;
    int n_relevant;
    int *relevant;      /* ascending */
    double *weights;    /* μ, for each feature; 0 if pruned */
    double *gamma;      /* γ, for each feature; 0 if pruned, and INFINITY if kept */
    double *covariance; /* Σ, over the relevant features */
    double intercept;
    /*
     * The point, over the relevant features, at which the predictor's error is independent of the
     * weights, and its variance there. For regression: the means, and σ²/N.
     */
    double *pivot;
    double pivot_variance;
    double noise_variance;
    double degrees_of_freedom; /* of Student's t; INFINITY if the noise is known */
    double explained;          /* the share of the target's variance that the fit explains */
    double log_evidence;
    int64_t iterations;
    bool converged;
} sbl_posterior;

/* The solution must have been evaluated. */
void sbl_posterior_from_solution(const sbl_env *env, const sbl_design *design,
                                 const sbl_settings *settings, const sbl_solution *solution,
                                 sbl_posterior *posterior);

/* For a solution with no factor. Takes over H⁻¹, whose features are in ascending order. */
void sbl_posterior_from_inverse(const sbl_env *env, const sbl_design *design,
                                const sbl_settings *settings, const sbl_solution *solution,
                                double *inverse, sbl_posterior *posterior);

/* In the next two, x holds the relevant features alone. */
static inline double sbl_posterior_mean(const sbl_posterior *posterior, const double *x)
{
    double sum = posterior->intercept;

    /* A kernel model has many weights, and none pruned. */
    if (posterior->n_relevant >= 32 && posterior->n_relevant == posterior->n_features)
        return sum + cblas_ddot(posterior->n_relevant, posterior->weights, 1, x, 1);
    for (int k = 0; k < posterior->n_relevant; k++)
        sum += posterior->weights[posterior->relevant[k]] * x[k];
    return sum;
}

/* The predictor's variance, without the noise: φᵀΣφ in the paper's (2). */
double sbl_posterior_variance(const sbl_posterior *posterior, const double *x);

#endif
