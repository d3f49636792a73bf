/* The relevance vector machine: from kept rows to a kernel model of any family. */
#ifndef SBL_KERNEL_FIT_H
#define SBL_KERNEL_FIT_H

#include "fit.h"

sbl_status sbl_kernel_fit(const sbl_env *env, const sbl_data *data, const sbl_layout *layout,
                          const sbl_settings *settings, sbl_model *model);

#endif
