/* From a finished search to the model that users see. */
#ifndef SBL_LAPLACE_RESULT_H
#define SBL_LAPLACE_RESULT_H

#include "fit.h"
#include "laplace_search.h"

/* Sets the model's outputs, in the user's units. */
void sbl_laplace_outputs(const sbl_laplace_search *search, sbl_model *model);

/* Sets the diagnosis of a model that has its outputs and skew. */
void sbl_laplace_diagnose(sbl_laplace_search *search, sbl_model *model);

/* The posterior covariance of the mode's weights over φ, in both triangles. */
double *sbl_mode_covariance(const sbl_env *env, const sbl_mode *mode);

/* laplace_scatter.c. Gives a model of counts a dispersion that grows with the rate, if it does. */
void sbl_laplace_scatter(const sbl_laplace_search *search, sbl_model *model);

/* Under that line, what takes the place of the mode's factor. NULL if rounding error swamps it. */
double *sbl_sandwich_factor(const sbl_laplace_search *search, const sbl_model *model);

#endif
