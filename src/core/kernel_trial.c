#include "kernel_trial.h"

#include <string.h>

/* Moves the relevant entries to the front. */
static void compact(const sbl_posterior *posterior, double *values)
{
    for (int k = 0; k < posterior->n_relevant; k++)
        values[k] = values[posterior->relevant[k]];
}

void sbl_kernel_trial_compact(const sbl_env *env, const sbl_kernel_problem *problem,
                              sbl_kernel_trial *trial)
{
    sbl_model *model = &trial->model;
    size_t n_inputs = problem->function.n_inputs;
    int count = model->outputs->n_relevant;
    double *centers = SBL_NEW(env, double, (count * n_inputs));

    for (int k = 0; k < count; k++)
        memcpy(centers + k * n_inputs,
               problem->candidates.values + model->outputs->relevant[k] * n_inputs,
               n_inputs * sizeof(double));
    trial->length_scale = problem->function.length_scale;
    trial->centers = sbl_points_create(env, &problem->function, count, centers);
    if (model->diagnosis.gain)
        compact(model->outputs, model->diagnosis.gain);
    model->diagnosis.n_substitutes = 0;
    model->diagnosis.cause = SBL_RESIZE(env, int, model->diagnosis.cause, count);
    for (int k = 0; k < count; k++)
        model->diagnosis.cause[k] = SBL_NO_EVIDENCE;
    for (int c = 0; c < model->n_outputs; c++) {
        compact(&model->outputs[c], model->outputs[c].weights);
        compact(&model->outputs[c], model->outputs[c].gamma);
    }
    for (int c = 0; c < model->n_outputs; c++) {
        model->outputs[c].n_features = count;
        for (int k = 0; k < count; k++)
            model->outputs[c].relevant[k] = k;
    }
}

void sbl_kernel_trial_free(const sbl_env *env, sbl_kernel_trial *trial)
{
    sbl_model *model = &trial->model;

    for (int c = 0; c < model->n_outputs; c++) {
        sbl_free(env, model->outputs[c].relevant);
        sbl_free(env, model->outputs[c].weights);
        sbl_free(env, model->outputs[c].gamma);
        sbl_free(env, model->outputs[c].covariance);
        sbl_free(env, model->outputs[c].pivot);
    }
    sbl_free(env, model->outputs);
    sbl_free(env, model->input_mean);
    sbl_free(env, model->input_sd);
    sbl_free(env, model->diagnosis.gain);
    sbl_free(env, model->diagnosis.cause);
    sbl_free(env, model->diagnosis.substitutes);
    sbl_free(env, model->joint_covariance);
    sbl_points_free(env, &trial->centers);
    *trial = (sbl_kernel_trial){0};
}
