/* Poisson fits of rates, shares and other amounts that are not counts. */
#ifndef SBL_AMOUNTS_H
#define SBL_AMOUNTS_H

#include "fit.h"

/*
 * A target that is not whole has no natural unit, and in a large one Poisson's law would take all
 * of its variation for noise. If that is the case, fits it with a dispersion below 1 and returns
 * true. Otherwise the model is left as it was.
 */
bool sbl_fit_amounts(const sbl_env *env, const sbl_data *data, const sbl_layout *layout,
                     const sbl_settings *settings, sbl_model *model);

#endif
