/*
 * On a long table, the Gram matrix and the first steps of Newton's method would take most of a
 * fit's time. A pilot fit to a sample of the rows stands in for both. It only says where to look:
 * every decision is taken on all the rows.
 */
#ifndef SBL_LAPLACE_PILOT_H
#define SBL_LAPLACE_PILOT_H

#include "laplace_search.h"

/*
 * Sets each term's γ and weight, and search->pilot. Returns false, with nothing set, if the table
 * is short or a sample cannot speak for it.
 */
bool sbl_fit_pilot(sbl_laplace_search *search, double *gamma, double *weights);

#endif
