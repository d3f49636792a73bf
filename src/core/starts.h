/* Places for the sequential solver to start from, besides the empty model. */
#ifndef SBL_STARTS_H
#define SBL_STARTS_H

#include "sequential.h"

/*
 * For tall data: every feature, with the variance of its least-squares weight. From an empty model,
 * a greedy search misses features that matter only together, such as revenue and cost.
 */
sbl_solution sbl_full_start(const sbl_env *env, const sbl_design *design, const sbl_search *search,
                            const sbl_solution *least_squares);

/*
 * For wide data. While many true features are missing they act as noise, so that none can pay its
 * price. Growing `from` far too large at no price takes them all in, and then the false ones stand
 * out as the weakest.
 */
sbl_solution sbl_overshoot_start(const sbl_env *env, const sbl_design *design,
                                 const sbl_search *search, const sbl_solution *from);

#endif
