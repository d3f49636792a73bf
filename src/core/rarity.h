/*
 * A higher price for a feature that rests on a few rows, such as a rare level of a category. Its
 * score is close to a single residual, so under heavy-tailed noise one outlier would buy it.
 */
#ifndef SBL_RARITY_H
#define SBL_RARITY_H

#include "solution.h"

/*
 * Each feature's surcharge in nats, or NULL if none has one. `population` counts the features that
 * compete, and `noise_variance` is in the design's units.
 */
double *sbl_rarity_surcharges(const sbl_env *env, const sbl_design *design, double population,
                              double noise_variance);

#endif
