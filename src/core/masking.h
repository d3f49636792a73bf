/*
 * A few far values, such as a sentinel of 999999, mask a feature of a model of classes or counts.
 * While its weight is 0 they hold all of its curvature, so its score says nothing of the other
 * rows; and they move its mean so far that the other rows look like a copy of the intercept.
 */
#ifndef SBL_MASKING_H
#define SBL_MASKING_H

#include "laplace_search.h"

/*
 * Sets table->bulk, for each masked feature, to the SD of the bulk of its values as a share of that
 * of them all; it stays 1 for the others. With an intercept, a masked feature is centred on its
 * bulk. No feature may have been loaded yet.
 */
void sbl_unmask(sbl_laplace_table *table);

/* Tries each masked feature at the scale of its bulk, and tells whether the mode has changed. */
bool sbl_try_masked_features(sbl_laplace_search *search);

#endif
