/* The rules of the default selection that need a fit to work from. */
#ifndef SBL_CALIBRATE_H
#define SBL_CALIBRATE_H

#include "sequential.h"

/* Revises a solution at which `search` has converged, and leaves it evaluated. */
void sbl_calibrate(const sbl_env *env, const sbl_design *design, sbl_search search,
                   sbl_solution *solution);

#endif
