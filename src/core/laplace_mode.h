/* The posterior mode for a given prior, and Laplace's approximation to the evidence. */
#ifndef SBL_LAPLACE_MODE_H
#define SBL_LAPLACE_MODE_H

#include "laplace_likelihood.h"

/* φ/γ of the mode's term k. A flat prior is in fact very wide, so separable classes have a mode. */
double sbl_prior_precision(const sbl_likelihood *likelihood, const sbl_mode *mode, int k);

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
