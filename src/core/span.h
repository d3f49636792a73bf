/* The space that a design's columns span, from its rows or its Gram matrix alike. */
#ifndef SBL_SPAN_H
#define SBL_SPAN_H

#include "solution.h"

/* The features of `from` and enough others to span every column, with flat priors, evaluated. */
sbl_solution sbl_spanning_basis(const sbl_env *env, const sbl_design *design,
                                const sbl_solution *from);

#endif
