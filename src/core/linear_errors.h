/* The error of a linear prediction on data whose rows may be gone. */
#ifndef SBL_LINEAR_ERRORS_H
#define SBL_LINEAR_ERRORS_H

#include "data.h"

typedef struct sbl_linear_rule {
    double constant;
    double *coefficients; /* for each dense column and then each indicator; the target's is 0 */
    double *if_missing;   /* for each dense column, what stands for a missing value */
} sbl_linear_rule;

/* Both are weighted. `r2` is NaN if the target is constant. */
sbl_status sbl_linear_errors(const sbl_env *env, const sbl_data *data, const sbl_linear_rule *rule,
                             double *rmse, double *r2);

#endif
