#include "effects.h"

#include <string.h>

#define PATH_STEPS 32
#define MOST_PROBES 256
/* The prior keeps even separable classes from explaining quite all of the deviance. */
#define SUSPECT_DEVIANCE_SHARE 0.98

sbl_interval sbl_weight_estimate(const sbl_model *model, int output, int k, double quantile)
{
    const sbl_posterior *posterior = &model->outputs[output];
    double variance = posterior->covariance[(size_t)k * posterior->n_relevant + k];

    return sbl_interval_around(posterior->weights[posterior->relevant[k]], variance, quantile);
}

sbl_interval sbl_intercept_estimate(const sbl_env *env, const sbl_model *model, int output,
                                    double quantile)
{
    const sbl_posterior *posterior = &model->outputs[output];
    double *origin = SBL_ZEROS(env, double, posterior->n_relevant);
    double variance = sbl_posterior_variance(posterior, origin);

    sbl_free(env, origin);
    return sbl_interval_around(posterior->intercept, variance, quantile);
}

static double predictor_unit(const sbl_model *model)
{
    return model->family == SBL_GAUSSIAN && model->target_sd > 0 ? model->target_sd : 1;
}

double sbl_standard_scale(const sbl_model *model, int input)
{
    return model->input_sd[input] / predictor_unit(model);
}

static double linear_contributions(const sbl_model *model, const sbl_posterior *posterior,
                                   const double *x, double *contributions)
{
    double baseline = posterior->intercept;

    for (int k = 0; k < posterior->n_relevant; k++) {
        int j = posterior->relevant[k];

        contributions[k] = posterior->weights[j] * (x[k] - model->input_mean[j]);
        baseline += posterior->weights[j] * model->input_mean[j];
    }
    return baseline;
}

/*
 * The kernel's argument (a squared distance or an inner product) runs from `from` to `to` along the
 * path, as a parabola whose leading coefficient is `bend`. Gives the kernel's slope in that
 * argument averaged over the path, and the average of that slope times the share of the path gone.
 * Each step uses its secant, so that the steps add up to the whole change exactly.
 */
static void average_slopes(const sbl_kernel_function *function, double from, double to, double bend,
                           double *slope, double *late_slope)
{
    bool distance = sbl_kernel_uses_distance(function->kind);
    double resolution = distance ? 0 : 1e-8 * function->length_scale * function->length_scale;
    double values[PATH_STEPS][2];
    double widths[PATH_STEPS];
    double start = from;

    for (int s = 0; s < PATH_STEPS; s++) {
        double t = (s + 1.0) / PATH_STEPS;
        double end = from * (1 - t) + to * t - bend * t * (1 - t);
        double least = 1e-8 * fabs(start) + fmax(resolution, 1e-280);

        end = distance ? fmax(end, 0) : end;
        values[s][0] = start;
        values[s][1] = fabs(end - start) < least ? start + least : end;
        widths[s] = values[s][1] - start;
        start = end;
    }
    sbl_kernel_apply(function, 2 * PATH_STEPS, (double *)values);
    *slope = *late_slope = 0;
    for (int s = 0; s < PATH_STEPS; s++) {
        double secant = (values[s][1] - values[s][0]) / widths[s] / PATH_STEPS;

        *slope += secant;
        *late_slope += secant * (s + 0.5) / PATH_STEPS;
    }
}

/*
 * What the fall back from the fit adds at x is shared among the inputs by how far they have moved,
 * whose squares add up to `bend`. Returns the predictor at the means.
 */
static double share_fallback(const sbl_env *env, const sbl_model *model, int output,
                             const double *x, const double *origin, double bend,
                             double *contributions)
{
    const sbl_kernel *kernel = model->kernel;
    double *features = SBL_NEW(env, double, kernel->centers.count + 1);

    sbl_kernel_features(kernel, model->input_mean, features);

    double baseline = sbl_predictor(model, output, features);
    double added = sbl_posterior_mean(&model->outputs[output], features) - baseline;

    sbl_kernel_features(kernel, x, features);
    added += sbl_predictor(model, output, features) -
             sbl_posterior_mean(&model->outputs[output], features);
    for (int i = 0; added != 0 && bend > 0 && i < kernel->function.n_inputs; i++)
        contributions[i] +=
            added * pow(sbl_kernel_input(&kernel->function, i, x[i]) - origin[i], 2) / bend;
    sbl_free(env, features);
    return baseline;
}

/* Integrated gradients (Sundararajan, Taly and Yan, 2017), on the line from the means to x. */
static double kernel_contributions(const sbl_env *env, const sbl_model *model, int output,
                                   const double *x, double *contributions)
{
    const sbl_kernel_function *function = &model->kernel->function;
    bool distance = sbl_kernel_uses_distance(function->kind);
    size_t count = model->kernel->centers.count;
    int n = function->n_inputs;
    double *origin = SBL_NEW(env, double, 2 * (size_t)n);
    double *end = origin + n;
    double bend = 0;

    for (int i = 0; i < n; i++) {
        origin[i] = sbl_kernel_input(function, i, model->input_mean[i]);
        end[i] = sbl_kernel_input(function, i, x[i]);
        bend += distance ? (end[i] - origin[i]) * (end[i] - origin[i]) : 0;
        contributions[i] = 0;
    }
    for (size_t j = 0; j < count; j++) {
        const double *center = model->kernel->centers.scaled + j;
        double weight = model->outputs[output].weights[j];
        double from = 0;
        double to = 0;
        double slope;
        double late_slope;

        if (weight == 0)
            continue;
        for (int i = 0; i < n; i++) {
            double z = center[i * count];

            from += distance ? (origin[i] - z) * (origin[i] - z) : origin[i] * z;
            to += distance ? (end[i] - z) * (end[i] - z) : end[i] * z;
        }
        average_slopes(function, from, to, bend, &slope, &late_slope);
        for (int i = 0; i < n; i++) {
            double z = center[i * count];
            double step = end[i] - origin[i];

            contributions[i] +=
                weight * step *
                (distance ? 2 * ((origin[i] - z) * slope + step * late_slope) : z * slope);
        }
    }

    double baseline = share_fallback(env, model, output, x, origin, bend, contributions);

    sbl_free(env, origin);
    return baseline;
}

double sbl_contributions(const sbl_env *env, const sbl_model *model, int output, const double *x,
                         double *contributions)
{
    sbl_check_interrupts(env);
    if (model->kernel)
        return kernel_contributions(env, model, output, x, contributions);
    return linear_contributions(model, &model->outputs[output], x, contributions);
}

/* The sets of a column without a known variance are a number and its mark, which are uncorrelated.
 */
static void linear_variances(const sbl_env *env, const sbl_model *model, int output,
                             const sbl_grouping *grouping, double *variances)
{
    const sbl_posterior *posterior = &model->outputs[output];
    int *positions = SBL_NEW(env, int, posterior->n_relevant);
    bool *done = SBL_ZEROS(env, bool, grouping->n_sets);

    for (int first = 0; first < posterior->n_relevant; first++) {
        int set = grouping->set_of_input[posterior->relevant[first]];
        int count = 0;

        if (done[set])
            continue;
        done[set] = true;
        for (int k = first; k < posterior->n_relevant; k++) {
            if (grouping->set_of_input[posterior->relevant[k]] == set)
                positions[count++] = k;
        }
        variances[grouping->column_of_set[set]] +=
            sbl_effect_variance(model, output, positions, count, count > 1);
    }
    sbl_free(env, positions);
    sbl_free(env, done);
}

/* The centres are the only training rows that a model holds, so they stand in for all of them. */
static void kernel_variances(const sbl_env *env, const sbl_model *model, int output,
                             const sbl_grouping *grouping, double *variances)
{
    const sbl_points *centers = &model->kernel->centers;
    int n_probes = SBL_MIN(centers->count, MOST_PROBES);
    double *contributions = SBL_NEW(env, double, model->n_inputs);
    double *effects = SBL_NEW(env, double, grouping->n_columns);

    for (size_t probe = 0; probe < (size_t)n_probes; probe++) {
        size_t center = probe * centers->count / n_probes;

        sbl_contributions(env, model, output, centers->values + center * model->n_inputs,
                          contributions);
        memset(effects, 0, grouping->n_columns * sizeof(double));
        for (int i = 0; i < model->n_inputs; i++)
            effects[grouping->column_of_set[grouping->set_of_input[i]]] += contributions[i];
        for (int c = 0; c < grouping->n_columns; c++)
            variances[c] += effects[c] * effects[c] / n_probes;
    }
    sbl_free(env, contributions);
    sbl_free(env, effects);
}

double *sbl_column_effects(const sbl_env *env, const sbl_model *model, const sbl_grouping *grouping)
{
    double *effects = SBL_ZEROS(env, double, grouping->n_columns);

    for (int output = 0; output < model->n_outputs; output++) {
        double *variances = SBL_ZEROS(env, double, grouping->n_columns);

        (model->kernel ? kernel_variances : linear_variances)(env, model, output, grouping,
                                                              variances);
        for (int c = 0; c < grouping->n_columns; c++) {
            const double *known = grouping->known_variances[c];

            effects[c] = fmax(effects[c],
                              sqrt(known ? known[output] : variances[c]) / predictor_unit(model));
        }
        sbl_free(env, variances);
    }
    return effects;
}

double sbl_adjusted_r2(const sbl_model *model)
{
    const sbl_posterior *posterior = model->outputs;
    double spare = isinf(posterior->degrees_of_freedom)
                       ? model->n_effective - 1 - posterior->n_relevant
                       : posterior->degrees_of_freedom;

    if (!(spare > 0))
        return NAN;
    return 1 - (1 - posterior->explained) * (spare + posterior->n_relevant) / spare;
}

bool sbl_fit_is_suspect(const sbl_model *model)
{
    const sbl_posterior *posterior = model->outputs;
    /* A kernel separates any classes that do not overlap, which is no sign of a fault. */
    bool separates = model->family == SBL_CLASSES && !model->kernel;
    double unexplained = 1 - posterior->explained;

    if (model->diagnosis.n_addends > 0)
        return true;
    /* Without an intercept, merely reaching the target's mean counts as explaining it. */
    if (!sbl_has_intercept(posterior)) {
        if (model->family != SBL_GAUSSIAN || model->target_sd == 0)
            return false;
        unexplained *= 1 + pow(model->target_mean / model->target_sd, 2);
    }
    return posterior->n_relevant > 0 &&
           1 - unexplained >= (separates ? SUSPECT_DEVIANCE_SHARE : SBL_SUSPECT_VARIANCE_SHARE);
}

bool sbl_has_spare_rows(const sbl_model *model)
{
    return model->n_effective >= 2.0 * model->outputs->n_relevant + 5;
}
