/* A linear fit under Gamma hyperpriors: a and b on each 1/γ, and c and d on 1/σ². */
#ifndef SBL_HYPERPRIOR_H
#define SBL_HYPERPRIOR_H

#include "diagnosis.h"
#include "posterior.h"

/* With b > 0 the covariance is over all the features, and it has to fit in a stored model. */
#define SBL_MAX_JOINT_FEATURES 8000

/* Whether there is a hyperprior, and anything left to fit once the flat priors have had theirs. */
bool sbl_hyperprior_applies(const sbl_design *design, const sbl_settings *settings);

/* The settings must not have a > 0 with b = 0. */
sbl_status sbl_hyperprior_fit(const sbl_env *env, const sbl_design *design,
                              const sbl_settings *settings, sbl_posterior *posterior,
                              sbl_diagnosis *diagnosis);

#endif
