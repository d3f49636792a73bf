/* A model's kernel, as the field `centers` and the object `kernel` in `details`. */
#ifndef SBL_PG_KERNEL_MODEL_H
#define SBL_PG_KERNEL_MODEL_H

#include "model.h"

/* Each of these also serves a model without a kernel. */
Datum kernel_centers_array(const sbl_kernel *kernel);
void write_kernel(JsonWriter *writer, const sbl_model *core);
/* Sets core->kernel. The numbers of inputs and outputs and the target's mean and SD must be known.
 */
void read_kernel(const Datum *fields, JsonbContainer *details, sbl_model *core);

/* Sets model->features from model->x. */
void evaluate_kernel(Model *model);

#endif
