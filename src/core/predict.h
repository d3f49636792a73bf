/* Predictive intervals for regression. */
#ifndef SBL_PREDICT_H
#define SBL_PREDICT_H

#include "fit.h"

typedef struct sbl_interval {
    double mean;
    double sd;
    double lower;
    double upper;
} sbl_interval;

/* The mean plus and minus `quantile` times the SD. An infinite quantile bounds nothing. */
sbl_interval sbl_interval_around(double mean, double variance, double quantile);

/*
 * The moments of the predictive integral (2). x holds the inputs that the model uses, and
 * `features` what its relevant weights multiply.
 */
sbl_interval sbl_regression_interval(const sbl_model *model, const double *x,
                                     const double *features, double extra_variance,
                                     double quantile);

/* Adds what a kernel model doubts at x, keeping the bounds whole and not below 0. */
sbl_interval sbl_widen_count_interval(const sbl_kernel *kernel, const double *x,
                                      sbl_interval interval, double quantile);

/*
 * The training variance of the summed effect of some relevant inputs of a linear model, given by
 * their positions in `relevant`: either one number, or indicators that exclude each other.
 */
double sbl_effect_variance(const sbl_model *model, int output, const int *positions, int count,
                           bool exclusive);

/*
 * The same for some inputs of a kernel model, where the effect depends on the rest of x: the mean
 * square of how far the prediction moves over the levels, or one SD to each side of a number.
 */
double sbl_kernel_effect_variance(const sbl_env *env, const sbl_model *model, int output,
                                  const double *x, const int *inputs, int count, bool exclusive);

#endif
