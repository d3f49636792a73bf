/* Class probabilities, and intervals for counts. */
#include "laplace.h"

#include "student.h"

#include <cblas.h>
#include <math.h>
#include <string.h>

int sbl_likeliest_class(const sbl_model *model, const double *x)
{
    double largest = sbl_posterior_mean(model->outputs, x);
    int best = 0;

    if (model->n_outputs == 1)
        return model->n_classes == 2 && largest > 0;
    for (int c = 1; c < model->n_outputs; c++) {
        double predictor = sbl_posterior_mean(&model->outputs[c], x);

        if (predictor > largest) {
            largest = predictor;
            best = c;
        }
    }
    return best;
}

/*
 * What the log odds are multiplied by. Their variance shrinks them (MacKay, 1992); but the
 * posterior is skewed away from 0, so that about the mode this shrinks too much. The result is
 * never more certain than the mode.
 */
static double moderation(const sbl_model *model, double variance)
{
    return fmin((1 + model->skew) / sqrt(1 + M_PI / 8 * variance), 1);
}

size_t sbl_probability_scratch(const sbl_model *model)
{
    size_t n = model->n_outputs;

    return n == 1 ? 0 : n * (n + 1) + 2 * n * (model->outputs->n_relevant + 1);
}

/* The lower triangle of the predictors' covariance, a row after another. */
static void predictor_covariance(const sbl_model *model, const double *x, double *scratch,
                                 double *covariance)
{
    int n = model->n_outputs;
    int start[SBL_MAX_CLASSES + 1];
    double *deviation = scratch;
    int order = 0;

    start[0] = 0;
    for (int c = 0; c < n; c++) {
        const sbl_posterior *output = &model->outputs[c];
        const double *gamma = output->gamma;
        const int *relevant = output->relevant;

        for (int k = 0; k < output->n_relevant; k++) {
            if (gamma[relevant[k]] > 0)
                deviation[order++] = x[k] - output->pivot[k];
        }
        deviation[order++] = 1;
        start[c + 1] = order;
    }

    double *product = deviation + order;

    for (int c = 0; c < n; c++) {
        memset(product, 0, sizeof(double) * start[c + 1]);
        cblas_dgemv(CblasColMajor, CblasNoTrans, start[c + 1], start[c + 1] - start[c], 1,
                    model->joint_covariance + (size_t)start[c] * order, order, deviation + start[c],
                    1, 1, product, 1);
        for (int d = 0; d <= c; d++) {
            double sum = 0;

            for (int b = start[d]; b < start[d + 1]; b++)
                sum += product[b] * deviation[b];
            covariance[c * n + d] = sum;
        }
    }
}

/*
 * The variance of the log odds of two classes, averaged over pairs by the product of their
 * probabilities. One figure for all classes keeps their order.
 */
static double contest_variance(int n, const double *predictors, int best, const double *covariance,
                               double *odds)
{
    double second = -INFINITY;
    double total = 0;
    double sum = 0;

    for (int c = 0; c < n; c++)
        second = c == best ? second : fmax(second, predictors[c]);
    /* Against the runner-up, so that the pair that matters never underflows. */
    for (int c = 0; c < n; c++)
        odds[c] = exp(fmin(predictors[c] - second, 300));
    for (int c = 0; c < n; c++) {
        for (int d = 0; d < c; d++) {
            double variance =
                covariance[c * n + c] + covariance[d * n + d] - 2 * covariance[c * n + d];

            total += odds[c] * odds[d];
            sum += odds[c] * odds[d] * variance;
        }
    }
    return fmax(sum / total, 0);
}

static void softmax_probabilities(const sbl_model *model, const double *x, double extra_variance,
                                  double *scratch, double *probabilities)
{
    int n = model->n_outputs;
    double *predictors = scratch;
    double *covariance = scratch + n;
    double total = 0;
    int best = 0;

    for (int c = 0; c < n; c++) {
        predictors[c] = sbl_posterior_mean(&model->outputs[c], x);
        best = predictors[c] > predictors[best] ? c : best;
    }
    predictor_covariance(model, x, covariance + (size_t)n * n, covariance);

    double variance = contest_variance(n, predictors, best, covariance, probabilities);
    double factor = moderation(model, variance + extra_variance);

    for (int c = 0; c < n; c++) {
        probabilities[c] = exp(factor * (predictors[c] - predictors[best]));
        total += probabilities[c];
    }
    cblas_dscal(n, 1 / total, probabilities, 1);
}

void sbl_class_probabilities(const sbl_model *model, const double *x, double extra_variance,
                             double *scratch, double *probabilities)
{
    if (model->n_classes == 1) {
        probabilities[0] = 1;
    } else if (model->n_classes == 2) {
        double variance = sbl_posterior_variance(model->outputs, x) + extra_variance;
        double log_odds = sbl_posterior_mean(model->outputs, x) * moderation(model, variance);
        double odds = exp(-fabs(log_odds));

        probabilities[log_odds > 0] = 1 / (1 + odds);
        probabilities[!(log_odds > 0)] = odds / (1 + odds);
    } else {
        softmax_probabilities(model, x, extra_variance, scratch, probabilities);
    }
}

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
    double mean = exp(sbl_posterior_mean(model->outputs, x) + offset);
    double log_variance = sbl_posterior_variance(model->outputs, x) + extra_variance;
    double step = fmin(model->dispersion, 1); /* amounts are counted in these */
    double excess = (model->dispersion + mean * log_variance) / step - 1; /* variance/mean - 1 */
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
