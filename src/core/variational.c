#include "variational.h"

#include "marginal.h"

#include <math.h>

/* The relative width to which a peak is bracketed. Its height is then right to the square. */
#define PEAK_WIDTH 1e-4

double sbl_prior_density(double w, double a, double b)
{
    /* In logs, since C and the power of b + w²/2 overflow long before their product does. */
    double log_gamma = 2 * log(hypot(w * M_SQRT1_2, sqrt(b))) - log(a + 0.5);

    return exp(-(a + 0.5) * (1 + log_gamma)) / sqrt(2 * M_PI);
}

double sbl_bound_density(double w, double gamma, double a, double b)
{
    if (gamma == 0)
        return w == 0 && b == 0 ? INFINITY : 0;
    return exp(sbl_log_hyperprior(gamma, a + 0.5, b) - 0.5 * (w / gamma) * w) / sqrt(2 * M_PI);
}

double sbl_touching_gamma(double w, double a, double b)
{
    return (0.5 * w * w + b) / (a + 0.5);
}

double sbl_log_hyperprior(double gamma, double a, double b)
{
    if (gamma == 0)
        return b > 0 ? -INFINITY : a > 0 ? INFINITY : 0;
    return -b / gamma - a * log(gamma);
}

double sbl_profile_value(const sbl_profile *profile, double x)
{
    return -0.5 * (log1p(x) + profile->score / (1 + x)) +
           sbl_log_hyperprior(x, profile->a, profile->b);
}

/* Where a cubic that falls from `low` to `high` changes sign, or the end that is nearer to that. */
static double falling_root(const double *cubic, double low, double high)
{
    while (high > low * (1 + PEAK_WIDTH)) {
        double x = sqrt(low) * sqrt(high);

        if (((cubic[3] * x + cubic[2]) * x + cubic[1]) * x + cubic[0] > 0)
            low = x;
        else
            high = x;
    }
    return low;
}

double sbl_profile_peak(const sbl_profile *profile)
{
    double a = profile->a;
    double b = profile->b;
    /* The slope, times 2x²(1 + x)². */
    double cubic[] = {2 * b, 4 * b - 2 * a, profile->score - 1 + 2 * b - 4 * a, -(1 + 2 * a)};
    double low = fmax(b / (a + 0.5), 1e-300);
    double high = fmin(1 + low + profile->score, 1e300);
    double discriminant = cubic[2] * cubic[2] - 3 * cubic[3] * cubic[1];

    if (!(cubic[1] < 0 && cubic[2] > 0 && discriminant > 0))
        return falling_root(cubic, low, high);

    /* The cubic rises between its turning points, so there may be a peak on each side. */
    double sum = cubic[2] + sqrt(discriminant);
    double near = falling_root(cubic, low, -cubic[1] / sum);
    double far = falling_root(cubic, fmax(sum / (-3 * cubic[3]), low), high);

    return sbl_profile_value(profile, near) > sbl_profile_value(profile, far) ? near : far;
}

sbl_status sbl_bound_log_mass(const sbl_env *env, const sbl_data *data, const sbl_layout *layout,
                              const sbl_settings *settings, const double *gamma, double *log_mass)
{
    sbl_design design;
    sbl_status status = sbl_design_from_data(env, data, layout, true, false, &design);

    if (status != SBL_OK)
        return status;

    double unit = sbl_target_unit(&design);
    double *scaled = SBL_NEW(env, double, design.n_features);
    double log_hyperprior = 0;

    for (int j = 0; j < design.n_features; j++) {
        double ratio = design.columns[j].norm / unit;

        scaled[j] = isinf(gamma[j]) ? INFINITY : gamma[j] * ratio * ratio;
        if (isinf(gamma[j]))
            continue;
        if (isinf(scaled[j]))
            return SBL_HYPERPRIOR_OUT_OF_RANGE;
        log_hyperprior +=
            sbl_log_hyperprior(gamma[j], settings->hyperprior.a, settings->hyperprior.b);
    }

    sbl_marginal marginal = sbl_marginal_create(env, &design, scaled);

    if (!sbl_marginal_evaluate(env, &marginal, scaled, settings->noise_variance / unit / unit,
                               false))
        return SBL_HYPERPRIOR_OUT_OF_RANGE;
    *log_mass = marginal.log_evidence - marginal.triangle.n * log(unit) + log_hyperprior;
    return SBL_OK;
}
