/* Places for the sequential solver to start from, besides the empty model. */
#ifndef SBL_STARTS_H
#define SBL_STARTS_H

#include "ridge.h"
#include "sequential.h"

/* Climbs from a start, which it takes over, and tells whether that beat the best so far. */
bool sbl_try_start(const sbl_env *env, const sbl_design *design, const sbl_search *search,
                   sbl_solution start, sbl_solution *best);

/*
 * For tall data: every feature, with the variance of its least-squares weight. From an empty model,
 * a greedy search misses features that matter only together, such as revenue and cost.
 * Weights that are far from paying `price` are left out.
 */
sbl_solution sbl_full_start(const sbl_env *env, const sbl_design *design, const sbl_search *search,
                            const sbl_solution *least_squares, double price);

/*
 * For wide data. While many true features are missing they act as noise, so that none can pay its
 * price. Growing `from` far too large at no price takes them all in, and then the false ones stand
 * out as the weakest.
 */
sbl_solution sbl_overshoot_start(const sbl_env *env, const sbl_design *design,
                                 const sbl_search *search, const sbl_solution *from);

/*
 * For wide data whose columns have much in common. A greedy search takes the columns that best
 * stand in for the common part, and stays with them. These starts grow while that part counts as
 * noise. The noise must be estimated.
 */
void sbl_try_whitened_starts(const sbl_env *env, const sbl_search *search, sbl_ridge *ridge,
                             sbl_solution *best);

#endif
