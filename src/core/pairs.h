/*
 * Two close columns, such as revenue and cost, may matter only through their difference. Neither
 * then gains anything alone, and wide data has no least-squares fit to show them.
 */
#ifndef SBL_PAIRS_H
#define SBL_PAIRS_H

#include "sequential.h"

/*
 * Sets `start` to the evaluated solution `from` and the pairs that look worth their price. Returns
 * false, and sets nothing, if there is none. Time and memory grow as the number of features does.
 */
bool sbl_pair_start(const sbl_env *env, const sbl_design *design, const sbl_search *search,
                    const sbl_solution *from, sbl_solution *start);

#endif
