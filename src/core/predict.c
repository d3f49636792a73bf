#include "predict.h"

#include "laplace.h"

sbl_interval sbl_interval_around(double mean, double variance, double quantile)
{
    double sd = sqrt(variance);
    double margin = isinf(quantile) ? INFINITY : quantile * sd;

    return (sbl_interval){mean, sd, mean - margin, mean + margin};
}

/* The moments of the predictive integral (2). */
static sbl_interval regression_interval(const sbl_model *model, const double *x,
                                        const double *features, double extra_variance,
                                        double quantile)
{
    const sbl_posterior *posterior = model->outputs;
    double mean = sbl_predictor(model, 0, features);
    double variance =
        posterior->noise_variance + extra_variance +
        sbl_trusted_variance(model, features, sbl_posterior_variance(posterior, features));

    if (model->kernel)
        variance += sbl_kernel_extra_variance(model->kernel, x, mean);
    return sbl_interval_around(mean, variance, quantile);
}

/* Adds what a kernel model doubts at x, keeping the bounds of counts whole and not below 0. */
static sbl_interval widen_count_interval(const sbl_model *model, const double *x,
                                         sbl_interval interval, double quantile)
{
    double mean = interval.mean;
    double sd = sqrt(sbl_kernel_extra_variance(model->kernel, x, mean));

    if (sd == 0 || isinf(interval.sd))
        return interval;

    double lower = fmax(mean - hypot(mean - interval.lower, quantile * sd), 0);
    double upper = mean + hypot(interval.upper - mean, quantile * sd);

    if (sbl_dispersion_at(model, mean) < 1)
        return (sbl_interval){mean, hypot(interval.sd, sd), lower, upper};
    return (sbl_interval){mean, hypot(interval.sd, sd), round(lower), round(upper)};
}

sbl_interval sbl_predictive_interval(const sbl_model *model, const double *x,
                                     const double *features, double offset, double extra_variance,
                                     double level, double quantile)
{
    if (model->family != SBL_POISSON)
        return regression_interval(model, x, features, extra_variance, quantile);

    sbl_interval interval = sbl_count_interval(model, features, offset, extra_variance, level);

    if (model->kernel)
        interval = widen_count_interval(model, x, interval, quantile);
    if (model->rounded)
        return (sbl_interval){interval.mean, interval.sd, round(interval.lower),
                              round(interval.upper)};
    return interval;
}

double sbl_effect_variance(const sbl_model *model, int output, const int *positions, int count,
                           bool exclusive)
{
    const sbl_posterior *posterior = &model->outputs[output];
    double mean = 0;
    double square = 0;

    for (int i = 0; i < count; i++) {
        int input = posterior->relevant[positions[i]];
        double weight = posterior->weights[input];
        double sd = model->input_sd[input];

        mean += exclusive ? weight * model->input_mean[input] : 0;
        square += weight * weight * (exclusive ? model->input_mean[input] : sd * sd);
    }
    return fmax(square - mean * mean, 0);
}

static double kernel_mean(const sbl_model *model, int output, const double *x, double *features)
{
    sbl_kernel_features(model->kernel, x, features);
    return sbl_predictor(model, output, features);
}

double sbl_kernel_effect_variance(const sbl_env *env, const sbl_model *model, int output,
                                  const double *x, const int *inputs, int count, bool exclusive)
{
    double *moved = SBL_COPY(env, double, x, model->n_inputs);
    double *features = SBL_NEW(env, double, model->kernel->centers.count + 1);
    double mean = kernel_mean(model, output, x, features);
    double variance = 0;

    for (int i = 0; exclusive && i < count; i++)
        moved[inputs[i]] = 0;
    for (int i = 0; i < count; i++) {
        int input = inputs[i];
        double share = exclusive ? model->input_mean[input] : 0.5;
        double before = moved[input];

        sbl_check_interrupts(env);
        for (int side = exclusive ? 1 : -1; side <= 1; side += 2) {
            moved[input] = exclusive ? 1 : before + side * model->input_sd[input];
            variance += share * pow(kernel_mean(model, output, moved, features) - mean, 2);
        }
        moved[input] = before;
    }
    sbl_free(env, moved);
    sbl_free(env, features);
    return variance;
}
