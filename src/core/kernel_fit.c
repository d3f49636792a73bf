#include "kernel_fit.h"

#include "kernel_scale.h"
#include "kernel_search.h"

#include <math.h>
#include <string.h>

/* Means and spreads, from a design that is given a copy of the rows to overwrite. */
static sbl_status describe(const sbl_env *env, const sbl_table *table, sbl_model *model)
{
    sbl_table copy = *table;
    sbl_design design;

    copy.x = SBL_COPY(env, double, table->x, ((size_t)table->n_rows * table->n_features));
    copy.y = SBL_COPY(env, double, table->y, table->n_rows);

    sbl_status status = sbl_design_from_table(env, &copy, true, &design);

    if (status == SBL_OK)
        sbl_model_describe(env, &design, model);
    sbl_design_free(env, &design);
    sbl_free(env, copy.x);
    sbl_free(env, copy.y);
    return status;
}

/* Tells whether the model has lost any centre to rounding, and if so drops those. */
static bool drop_lost_centers(const sbl_model *model, sbl_kernel_choice *choice)
{
    const sbl_posterior *posterior = model->outputs;
    size_t width = choice->n_outputs;

    if (posterior->n_relevant == choice->count)
        return false;
    for (int j = 0, k = 0; j < choice->count; j++) {
        if (k < posterior->n_relevant && posterior->relevant[k] == j)
            k++;
        else
            memset(choice->gamma + j * width, 0, width * sizeof(double));
    }
    sbl_kernel_choice_prune(choice);
    return true;
}

/* Fits the chosen centres to all the rows, as they are. */
static sbl_status fit_weights(const sbl_env *env, const sbl_kernel_problem *problem,
                              sbl_kernel_choice *choice, sbl_model *model)
{
    sbl_status status;

    model->kernel = SBL_ZEROS(env, sbl_kernel, 1);
    model->kernel->function = problem->function;
    sbl_kernel_choice_sort(env, &problem->table, choice);
    do {
        model->kernel->centers =
            sbl_rows_points(env, &problem->table, &problem->function, choice->rows, choice->count);
        status = problem->settings.family == SBL_GAUSSIAN
                     ? sbl_kernel_fit_regression(env, problem, choice, model)
                     : sbl_kernel_fit_laplace(env, problem, choice, model);
    } while (status == SBL_OK && drop_lost_centers(model, choice));
    for (int o = 0; status == SBL_OK && o < model->n_outputs; o++) {
        model->outputs[o].iterations = choice->iterations;
        model->outputs[o].converged &= choice->converged;
    }
    return status;
}

/* The predictors of a model without centres. */
static double *find_fallback(const sbl_env *env, const sbl_kernel_problem *problem,
                             const sbl_model *model)
{
    if (!sbl_kernel_falls_back(problem, model->kernel->centers.count))
        return NULL;
    if (model->family == SBL_GAUSSIAN)
        return SBL_COPY(env, double, &model->target_mean, 1);
    return sbl_kernel_base_rates(env, problem);
}

static void record_doubt(const sbl_env *env, const sbl_sample *sample,
                         const sbl_kernel_problem *problem, double spread, const sbl_model *model)
{
    const sbl_kernel_function *function = &problem->function;
    sbl_kernel_doubt *doubt = &model->kernel->doubt;

    doubt->fallback = find_fallback(env, problem, model);
    doubt->reach =
        sbl_kernel_uses_distance(function->kind) ? fmin(function->length_scale, spread) : spread;
    doubt->target_mean = model->target_mean;
    doubt->target_variance = model->target_sd * model->target_sd;
    if (model->family != SBL_CLASSES || doubt->fallback)
        sbl_sample_cover(env, sample, function, doubt);
}

sbl_status sbl_kernel_fit(const sbl_env *env, const sbl_data *data, const sbl_layout *layout,
                          const sbl_settings *settings, sbl_model *model)
{
    sbl_table table;

    /* The table, and a second copy of it while it is put in order. */
    env->require_memory(env->context,
                        sizeof(double) * 2 * (layout->n_features + 4) * data->rows.count);
    sbl_data_to_table(env, data, layout, settings->weights_are_counts, &table);

    sbl_sample sample = sbl_sample_create(env, &table);
    sbl_status status = describe(env, &table, model);

    if (status != SBL_OK)
        return status;

    double spread;
    sbl_kernel_function function = sbl_kernel_function_for(env, settings, &table, model, &spread);
    sbl_kernel_choice choice;

    status = sbl_kernel_search(env, *settings, sample, function, model, spread, &choice);
    if (status != SBL_OK)
        return status;
    function.length_scale = choice.length_scale;

    sbl_kernel_problem problem =
        sbl_kernel_pose(env, settings, sample, &function, table.n_rows, false);

    status = fit_weights(env, &problem, &choice, model);
    record_doubt(env, &sample, &problem, spread, model);
    sbl_kernel_problem_free(env, &problem);
    sbl_kernel_choice_free(env, &choice);
    sbl_free(env, sample.place);
    sbl_table_free(env, &table);
    return status;
}
