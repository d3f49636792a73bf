#include "fit.h"

#include "hyperprior.h"
#include "kernel_fit.h"
#include "laplace.h"
#include "selection.h"

#include <float.h>
#include <math.h>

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

    sbl_search search = sbl_search_for(&design, settings);
    sbl_solution solution = sbl_select(env, &design, settings, &search);

    sbl_posterior_from_solution(env, &design, settings, &solution, model->outputs);
    sbl_diagnose(env, &design, &solution, settings->noise_variance > 0, &model->diagnosis);
    return SBL_OK;
}

static bool are_finite(const double *values, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        if (!isfinite(values[i]))
            return false;
    }
    return true;
}

/* A weight's variance is in units of (target / feature)², which can leave the range of a double. */
static bool is_representable(const sbl_posterior *output)
{
    size_t n = output->n_relevant;
    double scalars[] = {output->intercept, output->noise_variance, output->pivot_variance};

    for (size_t k = 0; k < n; k++) {
        if (output->covariance[k * (n + 1)] < DBL_MIN && output->noise_variance > 0 &&
            output->weights[output->relevant[k]] != 0)
            return false;
    }
    return are_finite(scalars, 3) && are_finite(output->weights, output->n_features) &&
           are_finite(output->covariance, n * n);
}

sbl_status sbl_fit_data(const sbl_env *env, const sbl_data *data, const sbl_layout *layout,
                        const sbl_settings *settings, sbl_model *model)
{
    sbl_status status;

    *model = (sbl_model){.family = settings->family};
    if (settings->kernel != SBL_NO_KERNEL)
        status = sbl_kernel_fit(env, data, layout, settings, model);
    else if (settings->family != SBL_GAUSSIAN)
        status = sbl_laplace_fit_data(env, data, layout, settings, model);
    else
        status = fit_linear(env, data, layout, settings, model);
    if (status != SBL_OK)
        return status;

    bool in_range = are_finite(model->diagnosis.gain, model->outputs->n_features);

    for (int o = 0; o < model->n_outputs; o++)
        in_range = in_range && is_representable(&model->outputs[o]);
    if (in_range)
        return SBL_OK;
    return settings->hyperprior.b > 0 ? SBL_HYPERPRIOR_OUT_OF_RANGE : SBL_OUT_OF_RANGE;
}
