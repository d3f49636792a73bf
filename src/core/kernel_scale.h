/* The units in which a kernel sees its inputs. */
#ifndef SBL_KERNEL_SCALE_H
#define SBL_KERNEL_SCALE_H

#include "fit.h"

/*
 * A function that lacks only its length scale. `model` gives the inputs' means and SDs. Sets
 * `spread` to the root mean square length of the inputs as the function sees them, far values
 * apart.
 */
sbl_kernel_function sbl_kernel_function_for(const sbl_env *env, const sbl_settings *settings,
                                            const sbl_table *table, const sbl_model *model,
                                            double *spread);

#endif
