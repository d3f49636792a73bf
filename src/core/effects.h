/* How much each input does in a fitted model. */
#ifndef SBL_EFFECTS_H
#define SBL_EFFECTS_H

#include "predict.h"

static inline bool sbl_has_intercept(const sbl_posterior *posterior)
{
    return posterior->intercept != 0 || posterior->pivot_variance > 0;
}

/* Of the k-th relevant feature. The bounds lie `quantile` standard deviations away. */
sbl_interval sbl_weight_estimate(const sbl_model *model, int output, int k, double quantile);
sbl_interval sbl_intercept_estimate(const sbl_env *env, const sbl_model *model, int output,
                                    double quantile);

/*
 * What turns a linear model's weight into the change of its predictor for one standard deviation
 * of the input: in standard deviations of the target for regression, and otherwise on the log
 * scale.
 */
double sbl_standard_scale(const sbl_model *model, int input);

/*
 * Splits an output's predictor at x into its value at the training means, which is returned, and a
 * contribution from each element of x. x holds the relevant inputs, or all of them with a kernel.
 */
double sbl_contributions(const sbl_env *env, const sbl_model *model, int output, const double *x,
                         double *contributions);

/* Inputs come in sets, and sets in columns. A set holds levels, or else one input. */
typedef struct sbl_grouping {
    int n_sets;
    int n_columns;
    const int *set_of_input;
    const int *column_of_set;
    const double *const *known_variances; /* for each column, one for each output, or NULL */
} sbl_grouping;

/*
 * The spread of each column's whole effect on the predictor, on the scale of sbl_standard_scale.
 * With several outputs it is the largest.
 */
double *sbl_column_effects(const sbl_env *env, const sbl_model *model,
                           const sbl_grouping *grouping);

/* The share of variance explained, allowing for the relevant features. NaN if no row is spare. */
double sbl_adjusted_r2(const sbl_model *model);

/* Whether the fit is closer than real noise allows. */
bool sbl_fit_is_suspect(const sbl_model *model);

/* Whether there are too many rows for the relevant features to fit them all by chance. */
bool sbl_has_spare_rows(const sbl_model *model);

#endif
