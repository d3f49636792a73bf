/* The posterior mode for a given prior, and Laplace's approximation to the evidence. */
#ifndef SBL_LAPLACE_MODE_H
#define SBL_LAPLACE_MODE_H

#include "laplace_likelihood.h"

/* `n_classes` is 0 for counts. */
sbl_likelihood sbl_likelihood_create(sbl_laplace_table *table, int n_classes);
void sbl_likelihood_free(sbl_likelihood *likelihood);

/* φ/γ of the mode's term k. A flat prior is in fact very wide, so separable classes have a mode. */
double sbl_prior_precision(const sbl_likelihood *likelihood, const sbl_mode *mode, int k);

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

/* The Cholesky factor of φ times the precision of `count` terms from `first`, given the others. */
double *sbl_mode_factor(const sbl_likelihood *likelihood, const sbl_mode *mode, int first,
                        int count);

/*
 * Climbs from the mode's weights by Newton's method until a step promises under `tolerance` nats,
 * and sets its factor and its Laplace evidence, from a Gram matrix with at most this drift.
 */
void sbl_mode_approach(sbl_likelihood *likelihood, sbl_mode *mode, double tolerance, double drift);

static inline void sbl_mode_find(sbl_likelihood *likelihood, sbl_mode *mode, double tolerance)
{
    sbl_mode_approach(likelihood, mode, tolerance, 0);
}

/* The mode without a feature's terms, the other γ being as they are. */
sbl_mode sbl_mode_without(sbl_likelihood *likelihood, const sbl_mode *mode, int feature);

/* How far beyond the mode the posterior mean lies, along the mode's direction, as a ratio. */
double sbl_mode_skew(sbl_likelihood *likelihood, const sbl_mode *mode);

#endif
