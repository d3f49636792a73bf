/*
 * One prior variance that all optional features share, as in ridge regression. It is given as a
 * ratio: the variance that the features add to the target, over that of the noise.
 */
#ifndef SBL_RIDGE_H
#define SBL_RIDGE_H

#include "solution.h"

/* A design in orthonormal coordinates, without those of the kept features. */
typedef struct sbl_ridge {
    const sbl_design *design;
    const sbl_solution *empty;
    double unit_variance; /* the γ/σ² of a ratio of 1 */
    int order;
    double *rows;     /* Φ, a row after another */
    double *target;   /* t */
    double outside;   /* the square of what is left of t */
    double *products; /* ΦΦᵀ, in the lower triangle */
    double *factor;   /* of C = I + ΦΦᵀ γ/σ², at the last ratio */
    double *whitened; /* t, divided by that factor */
} sbl_ridge;

/* `empty` is the evaluated solution of the kept features. It must outlive the result. */
sbl_ridge sbl_ridge_create(const sbl_env *env, const sbl_design *design, const sbl_solution *empty,
                           double population);
void sbl_ridge_free(const sbl_env *env, sbl_ridge *ridge);

/* What the best ratio gains over no features, in nats. */
double sbl_ridge_gain(const sbl_env *env, sbl_ridge *ridge);

/*
 * The design in which the shared variance counts as noise, so that what the columns have in common
 * no longer hides what sets each apart. A column's norm is relative to the original design's, and
 * 0 for a kept feature. Free it with sbl_design_free, and its rows as well.
 */
sbl_design sbl_ridge_whiten(const sbl_env *env, sbl_ridge *ridge, double ratio);

#endif
