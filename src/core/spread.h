/* How much the summed effect of some inputs varies over the rows that a model was fitted on. */
#ifndef SBL_SPREAD_H
#define SBL_SPREAD_H

#include "fit.h"

/*
 * The weighted variance of that effect on each output of a linear model. Unlike anything that a
 * stored model can give, it allows for the correlations between the inputs.
 */
double *sbl_training_variances(const sbl_env *env, const sbl_data *data, const sbl_layout *layout,
                               const sbl_model *model, const int *inputs, int count);

#endif
