#include "fit.h"

#include "hyperprior.h"
#include "kernel_fit.h"
#include "laplace.h"
#include "selection.h"

bool sbl_needs_rows(const sbl_settings *settings)
{
    return settings->family != SBL_GAUSSIAN || settings->kernel != SBL_NO_KERNEL;
}

void sbl_model_describe(const sbl_env *env, const sbl_design *design, sbl_model *model)
{
    model->n_inputs = design->n_features;
    model->input_mean = SBL_NEW(env, double, design->n_features);
    model->input_sd = SBL_NEW(env, double, design->n_features);
    for (int j = 0; j < design->n_features; j++) {
        model->input_mean[j] = design->columns[j].mean;
        model->input_sd[j] = design->columns[j].sd;
    }
    model->target_mean = design->target.mean;
    model->target_sd = design->target.sd;
    model->n_effective = design->weight;
}

static sbl_status fit_linear(const sbl_env *env, const sbl_data *data, const sbl_layout *layout,
                             const sbl_settings *settings, sbl_model *model)
{
    sbl_design design;
    sbl_status status = sbl_design_from_data(env, data, layout, settings->weights_are_counts,
                                             settings->intercept, &design);

    if (status != SBL_OK)
        return status;
    sbl_model_describe(env, &design, model);
    model->n_outputs = 1;
    model->outputs = SBL_NEW(env, sbl_posterior, 1);
    if (sbl_hyperprior_applies(&design, settings))
        return sbl_hyperprior_fit(env, &design, settings, model->outputs, &model->diagnosis);

    sbl_search search = sbl_search_for(env, &design, settings);
    sbl_solution solution = sbl_select(env, &design, settings, &search);

    sbl_posterior_from_solution(env, &design, settings, &solution, model->outputs);
    sbl_diagnose(env, &design, &solution, settings->noise_variance > 0, &model->diagnosis);
    return SBL_OK;
}

static sbl_status fit_laplace(const sbl_env *env, const sbl_data *data, const sbl_layout *layout,
                              const sbl_settings *settings, sbl_model *model)
{
    sbl_table table;

    sbl_data_to_table(env, data, layout, settings->weights_are_counts, &table);

    sbl_status status = sbl_laplace_fit(env, &table, settings, NULL, true, model);

    sbl_table_free(env, &table);
    return status;
}

sbl_status sbl_fit_data(const sbl_env *env, const sbl_data *data, const sbl_layout *layout,
                        const sbl_settings *settings, sbl_model *model)
{
    *model = (sbl_model){.family = settings->family};
    if (settings->kernel != SBL_NO_KERNEL)
        return sbl_kernel_fit(env, data, layout, settings, model);
    if (settings->family != SBL_GAUSSIAN)
        return fit_laplace(env, data, layout, settings, model);
    return fit_linear(env, data, layout, settings, model);
}
