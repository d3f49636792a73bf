/* A Gram matrix squares the condition number. This measures what that has cost a fit. */
#ifndef SBL_ACCURACY_H
#define SBL_ACCURACY_H

#include "solution.h"

/* A fit with fewer digits than this has lost its accuracy, and must say so. */
#define SBL_LEAST_DIGITS 4
#define SBL_MOST_DIGITS 15

/*
 * A cautious count of the correct digits in the worst weight, or in its standard error where that
 * is the larger. `inverse` is H⁻¹, from sbl_solution_inverse.
 */
int sbl_trusted_digits(const sbl_design *design, const sbl_solution *solution,
                       const double *inverse);

#endif
