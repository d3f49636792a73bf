#include "kernel_fit.h"

#include "kernel_search.h"

#include <math.h>

#define DEFAULT_DEGREE 3

static double row_weight(const sbl_table *table, int row)
{
    return table->weights ? table->weights[row] : 1;
}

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

/* For each input, the value that fills most of the rows, if one does (Boyer and Moore, 1991). */
static double *usual_values(const sbl_env *env, const sbl_table *table)
{
    size_t n_inputs = table->n_features;
    double *usual = SBL_ZEROS(env, double, n_inputs);
    double *lead = SBL_ZEROS(env, double, n_inputs);

    for (int row = 0; row < table->n_rows; row++) {
        const double *x = table->x + row * n_inputs;
        double weight = row_weight(table, row);

        sbl_check_interrupts(env);
        for (size_t i = 0; i < n_inputs; i++) {
            double margin = lead[i] + (x[i] == usual[i] ? weight : -weight);

            usual[i] = margin < 0 ? x[i] : usual[i];
            lead[i] = fabs(margin);
        }
    }
    sbl_free(env, lead);
    return usual;
}

/*
 * An input that seldom leaves its usual value, such as a rare level or a dark pixel, has a tiny SD.
 * Divided by that, the rows where it does would be out of every centre's reach. So it gets about
 * the SD that it would have if it left that value in half of the rows: 1/2 for any indicator.
 */
static double *standard_scales(const sbl_env *env, const sbl_table *table, const double *sd)
{
    size_t n_inputs = table->n_features;
    double *usual = usual_values(env, table);
    double *scale = SBL_ZEROS(env, double, n_inputs); /* first, the weight of the other values */
    double total = 0;

    for (int row = 0; row < table->n_rows; row++) {
        const double *x = table->x + row * n_inputs;
        double weight = row_weight(table, row);

        sbl_check_interrupts(env);
        total += weight;
        for (size_t i = 0; i < n_inputs; i++)
            scale[i] += x[i] == usual[i] ? 0 : weight;
    }
    for (size_t i = 0; i < n_inputs; i++) {
        double share = fmin(scale[i] / total, 0.5);

        scale[i] = share > 0 ? sd[i] / sqrt(4 * share * (1 - share)) : 0;
    }
    sbl_free(env, usual);
    return scale;
}

static sbl_kernel_function create_function(const sbl_env *env, const sbl_settings *settings,
                                           const sbl_table *table, const sbl_model *model)
{
    int n_inputs = table->n_features;
    bool centered = settings->standardize || sbl_kernel_uses_distance(settings->kernel);
    sbl_kernel_function function = {
        .kind = settings->kernel,
        .degree = settings->degree > 0 ? settings->degree : DEFAULT_DEGREE,
        .n_inputs = n_inputs,
        .shift = centered ? SBL_COPY(env, double, model->input_mean, n_inputs)
                          : SBL_ZEROS(env, double, n_inputs),
        .scale = settings->standardize ? standard_scales(env, table, model->input_sd)
                                       : SBL_NEW(env, double, n_inputs),
    };

    for (int i = 0; !settings->standardize && i < n_inputs; i++)
        function.scale[i] = 1;
    return function;
}

/* The root mean square distance from the shift. */
static double input_spread(const sbl_kernel_function *function, const sbl_model *model)
{
    double spread = 0;

    for (int i = 0; i < function->n_inputs; i++) {
        double distance = hypot(model->input_sd[i], model->input_mean[i] - function->shift[i]);

        spread = hypot(spread, function->scale[i] > 0 ? distance / function->scale[i] : 0);
    }
    return spread > 0 ? spread : 1;
}

/* Tells whether the model has lost any centre to rounding, and if so drops those. */
static bool drop_lost_centers(const sbl_model *model, sbl_kernel_choice *choice)
{
    size_t width = choice->n_outputs;
    int count = choice->count;

    for (size_t i = 0; i < width * count; i++) {
        if (model->outputs[i % width].gamma[i / width] == 0)
            choice->gamma[i] = 0;
    }
    sbl_kernel_choice_prune(choice);
    return choice->count < count;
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

/* The predictors of a model without centres. Polynomial and linear kernels are left to extrapolate.
 */
static double *find_fallback(const sbl_env *env, const sbl_kernel_problem *problem,
                             const sbl_model *model)
{
    if (!sbl_kernel_uses_distance(problem->function.kind) || !problem->settings.intercept ||
        model->kernel->centers.count == 0)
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

    sbl_kernel_function function = create_function(env, settings, &table, model);
    double spread = input_spread(&function, model);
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
