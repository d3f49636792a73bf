/* The passes that look at every feature, in or out of the model. */
#ifndef SBL_LAPLACE_SURVEY_H
#define SBL_LAPLACE_SURVEY_H

#include "laplace_mode.h"

/* The likelihood's derivatives at a mode. Each matrix has a row for each feature. */
typedef struct sbl_survey {
    double *gradient;  /* a column for each predictor, as in the next */
    double *curvature; /* minus the Hessian's diagonal */
    double
        *products; /* a column for each of the mode's terms: minus the Hessian in its predictor */
} sbl_survey;

/* With `store_gram`, the same pass gives the table's design its Gram matrix. */
sbl_survey sbl_survey_take(const sbl_likelihood *likelihood, const sbl_mode *mode, bool store_gram);
void sbl_survey_free(const sbl_env *env, sbl_survey *survey);

/*
 * The sparsity of each term that is out (Tipping and Faul, 2003), laid out as the survey's
 * curvature: what is left of that once the mode's terms adapt. The mode's Gram matrix must be
 * exact. A softmax needs a pass of many times the survey's cost for this, so unless `coupled` it
 * lets only the term's own class adapt, which overstates the sparsity.
 */
double *sbl_survey_sparsity(const sbl_likelihood *likelihood, const sbl_mode *mode,
                            const sbl_survey *survey, bool coupled);

#endif
