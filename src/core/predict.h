/* Predictions and their intervals, for regression and counts. */
#ifndef SBL_PREDICT_H
#define SBL_PREDICT_H

#include "fit.h"

#include <math.h>

typedef struct sbl_interval {
    double mean;
    double sd;
    double lower;
    double upper;
} sbl_interval;

/* The mean plus and minus `quantile` times the SD. An infinite quantile bounds nothing. */
sbl_interval sbl_interval_around(double mean, double variance, double quantile);

/* `features` holds what the relevant weights multiply. Only counts have an offset. */
static inline double sbl_predictive_mean(const sbl_model *model, const double *features,
                                         double offset)
{
    double predictor = sbl_predictor(model, 0, features);

    return model->family == SBL_POISSON ? exp(predictor + offset) : predictor;
}

/*
 * x holds the inputs that the model uses. `extra_variance` is added to that of the predictor, and
 * `quantile` is Student's t for `level`, which the caller keeps between rows.
 */
sbl_interval sbl_predictive_interval(const sbl_model *model, const double *x,
                                     const double *features, double offset, double extra_variance,
                                     double level, double quantile);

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
