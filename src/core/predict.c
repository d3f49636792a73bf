#include "predict.h"

#include <math.h>

sbl_interval sbl_interval_around(double mean, double variance, double quantile)
{
    double sd = sqrt(variance);
    double margin = isinf(quantile) ? INFINITY : quantile * sd;

    return (sbl_interval){mean, sd, mean - margin, mean + margin};
}

sbl_interval sbl_regression_interval(const sbl_model *model, const double *x,
                                     const double *features, double extra_variance, double quantile)
{
    const sbl_posterior *posterior = model->outputs;
    double mean = sbl_posterior_mean(posterior, features);
    double variance =
        posterior->noise_variance + sbl_posterior_variance(posterior, features) + extra_variance;

    if (model->kernel)
        variance += sbl_kernel_extra_variance(model->kernel, x, mean);
    return sbl_interval_around(mean, variance, quantile);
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
