/*
 * A few far values, such as a sentinel of 999999, mask a feature of a model of classes or counts.
 * While its weight is 0 they hold all of its curvature, so its score says nothing of the other
 * rows; and they move its mean so far that the other rows look like a copy of the intercept.
 */
#ifndef SBL_MASKING_H
#define SBL_MASKING_H

#include "design.h"

/*
 * The table holds the design's columns, without row weights. Returns, for each masked feature, the
 * SD of the bulk of its values as a share of that of them all, and 0 for the others. With an
 * intercept, a masked feature is centred on its bulk, which becomes its mean in the design.
 */
double *sbl_unmask(const sbl_env *env, sbl_table *table, sbl_design *design);

#endif
