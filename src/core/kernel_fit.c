#include "kernel_fit.h"

#include "kernel_sample.h"
#include "kernel_trial.h"

#include <math.h>
#include <string.h>

#define DEFAULT_DEGREE 3

/* In standard deviations. See choose_on_rounded(). */
#define GRID 0x1p-20

/* In units of the inputs' spread. */
#define WIDEST_SCALE 4.0
#define NARROWEST_SCALE 1e-3
#define NARROWEST_POLYNOMIAL 0.25
/* In nats. Between length scales that predict equally well, it favours the smaller model. */
#define CENTER_PRICE 1.0
/* The search gives up once a row's merit is this far below the best: 15% more squared error. */
#define HOPELESS_MERIT 0.07

typedef struct extent {
    int n_rows;
    int n_centers;
} extent;

/* The rows and candidates that the centres are chosen from. */
static extent selection_extent(const sbl_settings *settings, const sbl_sample *sample)
{
    int n_rows = sample->table.n_rows;
    /* Classes and counts hold every kernel value. */
    int most_rows = settings->family == SBL_GAUSSIAN ? 100000 : 20000;
    /* Time goes with rows × centres², so the centres fall from 2,000 to 1,000 as the rows grow. */
    int full_rows = settings->family == SBL_GAUSSIAN ? 20000 : 2500;
    int n_centers = settings->max_centers > 0
                        ? settings->max_centers
                        : (int)fmax(1000, 2000 * fmin(1, sqrt((double)full_rows / n_rows)));

    return (extent){SBL_MIN(n_rows, most_rows), SBL_MIN(n_centers, sample->n_places)};
}

/* The part of those that the length scale is chosen on. */
static extent search_extent(const sbl_settings *settings, extent selection)
{
    extent most = settings->family == SBL_GAUSSIAN ? (extent){20000, 1000} : (extent){4000, 500};

    return (extent){SBL_MIN(selection.n_rows, most.n_rows),
                    SBL_MIN(selection.n_centers, most.n_centers)};
}

/* Two copies of a Gram matrix, or else the kernel values. */
static size_t bytes_needed(const sbl_settings *settings, extent size)
{
    int length = settings->family == SBL_GAUSSIAN ? 2 * size.n_centers : size.n_rows;

    return sizeof(double) * length * size.n_centers;
}

/* The function's shift and scale. Returns the root mean square distance from the shift. */
static double scale_inputs(const sbl_env *env, const sbl_settings *settings, const sbl_model *model,
                           sbl_kernel_function *function)
{
    bool centered = settings->standardize || sbl_kernel_uses_distance(settings->kernel);
    double spread = 0;

    function->shift = SBL_NEW(env, double, model->n_inputs);
    function->scale = SBL_NEW(env, double, model->n_inputs);
    for (int i = 0; i < model->n_inputs; i++) {
        function->shift[i] = centered ? model->input_mean[i] : 0;
        function->scale[i] = settings->standardize ? model->input_sd[i] : 1;
        if (function->scale[i] > 0)
            spread =
                hypot(spread, hypot(model->input_sd[i], model->input_mean[i] - function->shift[i]) /
                                  function->scale[i]);
    }
    return spread > 0 ? spread : 1;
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

static double total_weight(const sbl_table *table)
{
    double sum = 0;

    for (int row = 0; row < table->n_rows; row++)
        sum += table->weights ? table->weights[row] : 1;
    return sum;
}

/* A problem on the first rows of the sample, without candidates. */
static sbl_kernel_problem pose(const sbl_env *env, const sbl_settings *settings, sbl_sample sample,
                               const sbl_kernel_function *function, int n_rows)
{
    sample.table.n_rows = n_rows;

    sbl_kernel_problem problem = {
        .settings = settings,
        .table = sample.table,
        .left_out = sbl_sample_copies(env, &sample, settings->weights_are_counts),
        .function = *function,
    };

    problem.table.weights = SBL_NEW(env, double, n_rows);
    for (int row = 0; row < n_rows; row++) {
        double weight = sample.table.weights ? sample.table.weights[row] : 1;

        problem.table.weights[row] = weight;
        problem.n_independent += weight > 0 ? weight / problem.left_out[row] : 0;
    }
    problem.n_independent = fmin(problem.n_independent, total_weight(&problem.table));
    return problem;
}

/* Copies of a row are no further evidence for a centre, so the weights are scaled down. */
static sbl_kernel_problem pose_choice(const sbl_env *env, const sbl_settings *settings,
                                      sbl_sample sample, const sbl_kernel_function *function,
                                      extent size)
{
    sbl_kernel_problem problem = pose(env, settings, sample, function, size.n_rows);
    double discount = problem.n_independent / total_weight(&problem.table);

    for (int row = 0; row < size.n_rows; row++) {
        problem.table.weights[row] *= discount;
        problem.left_out[row] *= discount;
    }
    sample.table.n_rows = size.n_rows;
    problem.candidates = sbl_sample_points(env, &sample, function, size.n_centers);
    problem.n_offered = problem.candidates.count;
    return problem;
}

static void free_problem(const sbl_env *env, sbl_kernel_problem *problem)
{
    sbl_points_free(env, &problem->candidates);
    sbl_free(env, problem->table.weights);
    sbl_free(env, problem->left_out);
}

static sbl_status run_trial(const sbl_env *env, sbl_kernel_problem *problem, double length_scale,
                            sbl_kernel_trial *trial)
{
    problem->function.length_scale = length_scale;
    if (problem->settings->family == SBL_GAUSSIAN)
        return sbl_kernel_regression(env, problem, trial);
    return sbl_kernel_laplace(env, problem, trial);
}

/* Fits at one more length scale and keeps the better trial. Tells whether narrower may do better.
 */
static bool challenge(const sbl_env *env, sbl_kernel_problem *problem, double length_scale,
                      sbl_kernel_trial *best)
{
    sbl_kernel_trial trial;

    if (run_trial(env, problem, length_scale, &trial) != SBL_OK)
        return false;
    trial.merit -= CENTER_PRICE * trial.centers.count;

    /* Rounding must not decide between models that are the same, such as empty ones. */
    if (!best->model.outputs || trial.merit > best->merit + 1e-3) {
        sbl_kernel_trial_free(env, best);
        *best = trial;
        return best->merit < INFINITY;
    }

    /* A poor fit with few centres has only stopped on a low peak. */
    bool too_narrow =
        trial.merit < best->merit - HOPELESS_MERIT * problem->n_independent &&
        trial.centers.count > fmin(1.5 * best->centers.count + 5, 0.1 * problem->n_independent);

    sbl_kernel_trial_free(env, &trial);
    return !too_narrow;
}

/* Halves the length scale while that may help, and then looks on both sides of the best. */
static void search_length_scale(const sbl_env *env, sbl_kernel_problem *problem, double spread,
                                sbl_kernel_trial *best)
{
    /* Kernels narrower than half the gap between neighbouring centres no longer overlap. */
    double narrowest =
        problem->function.kind == SBL_POLYNOMIAL
            ? NARROWEST_POLYNOMIAL * spread
            : fmax(sbl_points_spacing(env, &problem->function, &problem->candidates) / 2,
                   NARROWEST_SCALE * spread);

    double length_scale = WIDEST_SCALE * spread;

    while (challenge(env, problem, length_scale, best) && length_scale / 2 > 0.999 * narrowest)
        length_scale /= 2;
    if (!best->model.outputs || best->merit == INFINITY)
        return;

    double middle = best->length_scale;

    challenge(env, problem, middle * sqrt(2), best);
    challenge(env, problem, middle / sqrt(2), best);
}

static sbl_status choose_centers(const sbl_env *env, const sbl_settings *settings,
                                 const sbl_sample *sample, const sbl_kernel_function *function,
                                 double spread, sbl_kernel_trial *trial)
{
    extent size = selection_extent(settings, sample);
    double length_scale = settings->kernel == SBL_LINEAR ? 1 : settings->length_scale;

    env->require_memory(env->context, bytes_needed(settings, size));
    if (length_scale == 0) {
        extent part = search_extent(settings, size);
        sbl_kernel_problem problem = pose_choice(env, settings, *sample, function, part);

        search_length_scale(env, &problem, spread, trial);
        free_problem(env, &problem);
        if (!trial->model.outputs)
            return SBL_OUT_OF_RANGE;
        if (part.n_rows == size.n_rows && part.n_centers == size.n_centers)
            return SBL_OK;
        length_scale = trial->length_scale;
        sbl_kernel_trial_free(env, trial);
    }

    sbl_kernel_problem problem = pose_choice(env, settings, *sample, function, size);
    sbl_status status = run_trial(env, &problem, length_scale, trial);

    free_problem(env, &problem);
    return status;
}

static double round_relatively(double value)
{
    int exponent;
    double fraction = frexp(value, &exponent);

    return ldexp(rint(fraction / GRID) * GRID, exponent);
}

/*
 * The search is a long chain of close calls, so a change in the last bit of the data, as from
 * other units, would lead it to other centres. It therefore sees standardised and rounded values,
 * which such a change leaves as they are.
 */
static sbl_status choose_on_rounded(const sbl_env *env, sbl_settings settings, sbl_sample sample,
                                    sbl_kernel_function function, const sbl_model *model,
                                    double spread, sbl_kernel_trial *trial)
{
    int n_rows = selection_extent(&settings, &sample).n_rows;
    sbl_table *table = &sample.table;

    if (settings.standardize)
        function.grid = GRID * (settings.length_scale > 0 ? fmin(settings.length_scale, 1) : 1);
    table->y = SBL_COPY(env, double, table->y, n_rows);
    if (settings.family == SBL_GAUSSIAN) {
        double shift = settings.intercept ? model->target_mean : 0;
        double unit = hypot(model->target_sd, model->target_mean - shift);

        for (int row = 0; row < n_rows; row++)
            table->y[row] = unit > 0 ? rint((table->y[row] - shift) / unit / GRID) * GRID : 0;
        if (settings.noise_variance > 0 && unit > 0)
            settings.noise_variance = round_relatively(settings.noise_variance / unit / unit);
    }
    if (table->weights) {
        table->weights = SBL_COPY(env, double, table->weights, n_rows);
        for (int row = 0; row < n_rows; row++)
            table->weights[row] = round_relatively(table->weights[row]);
    }

    sbl_status status = choose_centers(env, &settings, &sample, &function, spread, trial);

    sbl_free(env, table->y);
    sbl_free(env, table->weights);
    return status;
}

/* The trial's centres in sorted order. Its prior variances are put in that order too. */
static sbl_points sort_centers(const sbl_env *env, const sbl_kernel_function *function,
                               sbl_kernel_trial *trial)
{
    size_t n_inputs = function->n_inputs;
    int count = trial->centers.count;
    int *order = sbl_points_order(env, &trial->centers, function->n_inputs);
    double *values = SBL_NEW(env, double, (count * n_inputs));

    for (int k = 0; k < count; k++)
        memcpy(values + k * n_inputs, trial->centers.values + order[k] * n_inputs,
               n_inputs * sizeof(double));
    for (int c = 0; c < trial->model.n_outputs; c++) {
        double *gamma = trial->model.outputs[c].gamma;
        double *unsorted = SBL_COPY(env, double, gamma, count);

        for (int k = 0; k < count; k++)
            gamma[k] = unsorted[order[k]];
        sbl_free(env, unsorted);
    }
    sbl_free(env, order);
    return sbl_points_create(env, function, count, values);
}

/* Fits the trial's centres to all the rows, as they are. */
static sbl_status refit(const sbl_env *env, const sbl_settings *settings, const sbl_sample *sample,
                        const sbl_kernel_function *function, sbl_kernel_trial *trial)
{
    sbl_kernel_trial start = *trial;
    int n_rows = sample->table.n_rows;
    sbl_kernel_problem problem = pose(env, settings, *sample, function, n_rows);

    problem.candidates = sort_centers(env, function, &start);
    problem.n_offered = selection_extent(settings, sample).n_centers;
    problem.start = &start.model;
    problem.settled = selection_extent(settings, sample).n_rows == n_rows;

    sbl_status status = run_trial(env, &problem, start.length_scale, trial);

    free_problem(env, &problem);
    sbl_kernel_trial_free(env, &start);
    return status;
}

/* Gives the model what the trial fitted. Its inputs stay those of the kernel. */
static void adopt(const sbl_kernel_trial *trial, sbl_model *model)
{
    sbl_model inputs = *model;

    *model = trial->model;
    model->family = inputs.family;
    model->n_inputs = inputs.n_inputs;
    model->input_mean = inputs.input_mean;
    model->input_sd = inputs.input_sd;
    model->target_mean = inputs.target_mean;
    model->target_sd = inputs.target_sd;
    model->n_effective = inputs.n_effective;
}

sbl_status sbl_kernel_fit(const sbl_env *env, const sbl_data *data, const sbl_layout *layout,
                          const sbl_settings *asked, sbl_model *model)
{
    sbl_settings settings = *asked;
    sbl_table table;

    settings.tolerance = asked->tolerance > 0 ? asked->tolerance : SBL_KERNEL_TOLERANCE;
    /* The table, and a second copy of it while it is put in order. */
    env->require_memory(env->context,
                        sizeof(double) * 2 * (layout->n_features + 4) * data->rows.count);
    sbl_data_to_table(env, data, layout, settings.weights_are_counts, &table);

    sbl_sample sample = sbl_sample_create(env, &table);
    sbl_status status = describe(env, &table, model);

    if (status != SBL_OK)
        return status;

    sbl_kernel_function function = {
        .kind = settings.kernel,
        .degree = settings.degree > 0 ? settings.degree : DEFAULT_DEGREE,
        .n_inputs = table.n_features,
    };
    double spread = scale_inputs(env, &settings, model, &function);
    sbl_kernel_trial trial = {0};

    status = choose_on_rounded(env, settings, sample, function, model, spread, &trial);
    if (status == SBL_OK)
        status = refit(env, &settings, &sample, &function, &trial);
    if (status != SBL_OK)
        return status;
    function.length_scale = trial.length_scale;
    adopt(&trial, model);
    model->kernel = SBL_NEW(env, sbl_kernel, 1);
    *model->kernel = (sbl_kernel){
        .function = function,
        .centers = trial.centers,
        .doubt.excess_variance = trial.excess_variance,
        .doubt.reach =
            sbl_kernel_uses_distance(function.kind) ? fmin(trial.length_scale, spread) : spread,
        .doubt.target_mean = model->target_mean,
        .doubt.target_variance = model->target_sd * model->target_sd,
    };
    if (settings.family != SBL_CLASSES)
        sbl_sample_cover(env, &sample, &function, &model->kernel->doubt);
    sbl_free(env, sample.place);
    sbl_table_free(env, &table);
    return SBL_OK;
}
