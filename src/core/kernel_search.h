/* The search for a kernel model's length scale, centres and priors. */
#ifndef SBL_KERNEL_SEARCH_H
#define SBL_KERNEL_SEARCH_H

#include "kernel_problem.h"

/*
 * `model` gives the target's mean and SD, and `spread` is the inputs' root mean square distance
 * from the function's shift. The choice holds only centres.
 */
sbl_status sbl_kernel_search(const sbl_env *env, sbl_settings settings, sbl_sample sample,
                             sbl_kernel_function function, const sbl_model *model, double spread,
                             sbl_kernel_choice *choice);

#endif
