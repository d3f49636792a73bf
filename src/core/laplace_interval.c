/* Intervals for new counts. */
#include "laplace.h"

#include "student.h"

#include <math.h>

/* A Poisson count whose rate has a gamma distribution. Its variance is mean (1 + mean/shape). */
typedef struct negative_binomial {
    double mean;
    double shape;
} negative_binomial;

/* Each of these three gives the least count whose distribution function reaches `probability`. */
static double quantile_by_sum(negative_binomial law, double probability)
{
    double ratio = law.mean / (law.mean + law.shape);
    double mass = exp(-law.shape * log1p(law.mean / law.shape));
    double total = mass;
    int count = 0;

    for (; total < probability && total + mass > total; count++) {
        mass *= ratio * (law.shape + count) / (count + 1);
        total += mass;
    }
    return count;
}

static double quantile_by_bisection(negative_binomial law, double sd, double probability)
{
    double success = law.shape / (law.mean + law.shape);
    double failure = law.mean / (law.mean + law.shape);
    /* Cantelli's inequality brackets it. */
    double below = fmax(floor(law.mean - sd * sqrt((1 - probability) / probability)), 0) - 1;
    double above = fmin(ceil(law.mean + sd * sqrt(probability / (1 - probability))), 1e15);

    while (above - below > 1) {
        double middle = floor((below + above) / 2);

        if (sbl_incomplete_beta(success, failure, law.shape, middle + 1) >= probability)
            above = middle;
        else
            below = middle;
    }
    return above;
}

static double count_quantile(negative_binomial law, double level, int side)
{
    /* Past this scale the count is its rate, and the beta function would lose its digits. */
    double shrink = fmax(law.mean / law.shape / 1e6, 1);

    law.mean /= shrink;

    double sd = sqrt(law.mean * (1 + law.mean / law.shape));
    double skewness = (1 + 2 * law.mean / law.shape) / sd;
    double probability = fmin(0.5 + side * level / 2, 1 - 1e-16);

    if (law.mean + 10 * sd < 600 && law.mean < 30 * law.shape)
        return quantile_by_sum(law, probability);
    if (skewness > 0.02)
        return round(shrink * quantile_by_bisection(law, sd, probability));

    double z = side * sbl_central_quantile(level, INFINITY);

    /* Cornish and Fisher's expansion, with a correction for continuity. */
    return ceil(shrink * (law.mean + sd * (z + skewness * (z * z - 1) / 6)) - 0.5);
}

/*
 * The rate gets the gamma distribution with this mode and curvature in its log, which is the exact
 * posterior when there are no features. Overdispersion widens it.
 */
sbl_interval sbl_count_interval(const sbl_model *model, const double *x, double offset,
                                double extra_variance, double level)
{
    double mean = exp(sbl_predictor(model, 0, x) + offset);
    double log_variance =
        sbl_trusted_variance(model, x, sbl_posterior_variance(model->outputs, x)) + extra_variance;
    double dispersion = sbl_dispersion_at(model, mean);
    double step = fmin(dispersion, 1); /* amounts are counted in these */
    double excess = (dispersion + mean * log_variance) / step - 1; /* variance/mean - 1 */
    sbl_interval interval = {mean, sqrt(mean) * sqrt(step * (1 + excess)), 0, 0};

    if (!isfinite(interval.sd) || !isfinite(mean / step)) {
        interval.sd = interval.upper = INFINITY;
    } else if (mean > 1e-300) {
        negative_binomial law = {mean / step, fmax(mean / step / fmax(excess, 1e-6), 1e-12)};

        interval.lower = step * count_quantile(law, level, -1);
        /* An amount lies up to half a step above the count that stands for it. */
        interval.upper = step * (count_quantile(law, level, 1) + (step < 1 ? 0.5 : 0));
    }
    return interval;
}
