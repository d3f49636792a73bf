/* The posterior mode and Laplace's approximation to the evidence (Tipping 2001, section 3). */
#include "laplace_mode.h"

#include "linalg.h"

#include <cblas.h>
#include <math.h>
#include <string.h>

/* The variance that stands in for a flat prior, on the effect of one SD of a feature. */
#define FLAT_VARIANCE 1e8
#define MOST_NEWTON_STEPS 200
#define MOST_HALVINGS 60
#define MOST_CHEAP_STEPS 5
/* From this many terms, a Hessian costs several gradients. */
#define COSTLY_HESSIAN 64

double sbl_prior_precision(const sbl_likelihood *likelihood, double gamma)
{
    return 1 / (isinf(gamma) ? FLAT_VARIANCE * likelihood->weight : gamma);
}

sbl_mode sbl_mode_create(const sbl_env *env, int capacity)
{
    return (sbl_mode){
        .terms = SBL_NEW(env, int, capacity),
        .gamma = SBL_NEW(env, double, capacity),
        .weights = SBL_NEW(env, double, capacity),
    };
}

sbl_mode sbl_mode_copy(const sbl_env *env, const sbl_mode *mode)
{
    sbl_mode copy = sbl_mode_create(env, mode->size);

    for (int k = 0; k < mode->size; k++)
        sbl_mode_append(&copy, mode->terms[k], mode->gamma[k], mode->weights[k]);
    copy.log_evidence = mode->log_evidence;
    return copy;
}

void sbl_mode_free(const sbl_env *env, sbl_mode *mode)
{
    sbl_free(env, mode->terms);
    sbl_free(env, mode->gamma);
    sbl_free(env, mode->weights);
    sbl_free(env, mode->gradient);
    sbl_free(env, mode->gram);
    sbl_free(env, mode->factor);
    *mode = (sbl_mode){0};
}

void sbl_mode_append(sbl_mode *mode, int term, double gamma, double weight)
{
    mode->terms[mode->size] = term;
    mode->gamma[mode->size] = gamma;
    mode->weights[mode->size++] = weight;
}

static double prior_penalty(const sbl_likelihood *likelihood, const sbl_mode *mode,
                            const double *weights)
{
    double sum = 0;

    for (int k = 0; k < mode->size; k++)
        sum += 0.5 * sbl_prior_precision(likelihood, mode->gamma[k]) * weights[k] * weights[k];
    return sum;
}

/* The log of likelihood times prior, less the prior's constant. */
static double log_posterior(sbl_likelihood *likelihood, const sbl_mode *mode, const double *weights)
{
    return sbl_likelihood_evaluate(likelihood, mode->terms, weights, mode->size) -
           prior_penalty(likelihood, mode, weights);
}

/*
 * Sets the mode's derivatives and factor at the point last evaluated, and returns half the log
 * determinant of the posterior precision.
 */
static double factor_precision(const sbl_likelihood *likelihood, sbl_mode *mode)
{
    const sbl_env *env = likelihood->env;
    size_t size = mode->size;
    double *gram = mode->gram = SBL_RESIZE(env, double, mode->gram, (size * size));
    double *factor = mode->factor = SBL_RESIZE(env, double, mode->factor, (size * size));
    bool *dependent = SBL_NEW(env, bool, size);
    double half_log_determinant = 0;
    double ridge = 0;

    mode->gradient = SBL_RESIZE(env, double, mode->gradient, size);
    sbl_likelihood_derivatives(likelihood, mode->terms, mode->size, mode->gradient, gram);
    /* The matrix is positive definite, but rounding can hide that: a ridge restores it. */
    do {
        memcpy(factor, gram, sizeof(double) * size * size);
        for (size_t k = 0; k < size; k++)
            factor[k * (size + 1)] += sbl_prior_precision(likelihood, mode->gamma[k]) +
                                      ridge * (1 + fabs(gram[k * (size + 1)]));
        ridge = ridge > 0 ? 100 * ridge : 1e-15;
    } while (size > 0 && sbl_cholesky(env, mode->size, factor, mode->size, 1e-15, dependent) > 0 &&
             isfinite(ridge));
    for (size_t k = 0; k < size; k++)
        half_log_determinant += log(factor[k * (size + 1)]);
    sbl_free(env, dependent);
    return half_log_determinant;
}

/* Newton's step, and the gain that it promises. */
static double newton_step(const sbl_likelihood *likelihood, const sbl_mode *mode, double *step)
{
    int size = mode->size;
    double gain;

    if (size == 0)
        return 0;
    for (int k = 0; k < size; k++)
        step[k] =
            mode->gradient[k] - sbl_prior_precision(likelihood, mode->gamma[k]) * mode->weights[k];
    cblas_dtrsv(CblasColMajor, CblasLower, CblasNoTrans, CblasNonUnit, size, mode->factor, size,
                step, 1);
    gain = 0.5 * cblas_ddot(size, step, 1, step, 1);
    cblas_dtrsv(CblasColMajor, CblasLower, CblasTrans, CblasNonUnit, size, mode->factor, size, step,
                1);
    return gain;
}

/* Takes as much of the step as loses nothing, and tells whether there was any such. */
static bool line_search(sbl_likelihood *likelihood, sbl_mode *mode, const double *step,
                        double *value)
{
    double *trial = SBL_NEW(likelihood->env, double, mode->size);
    double least = *value - likelihood->rounding - 1e-14 * fabs(*value);
    bool found = false;

    for (int halvings = 0; halvings < MOST_HALVINGS && !found; halvings++) {
        for (int k = 0; k < mode->size; k++)
            trial[k] = mode->weights[k] + ldexp(step[k], -halvings);
        *value = log_posterior(likelihood, mode, trial);
        found = *value >= least;
    }
    if (found)
        memcpy(mode->weights, trial, sizeof(double) * mode->size);
    else
        *value = log_posterior(likelihood, mode, mode->weights);
    sbl_free(likelihood->env, trial);
    return found;
}

/* Goes on from a step without a new Hessian, for as long as the gains shrink fast. */
static void step_with_old_factor(sbl_likelihood *likelihood, sbl_mode *mode, double *step,
                                 double gain, double tolerance, double *value)
{
    for (int steps = 0; steps < MOST_CHEAP_STEPS; steps++) {
        double last_gain = gain;

        sbl_likelihood_derivatives(likelihood, mode->terms, mode->size, mode->gradient, NULL);
        gain = newton_step(likelihood, mode, step);
        if (gain < tolerance / 10 || gain > last_gain / 2 ||
            !line_search(likelihood, mode, step, value))
            return;
    }
}

/* A start that is worse than no features at all is drawn back towards that model. */
static double tame_start(sbl_likelihood *likelihood, sbl_mode *mode)
{
    double value = log_posterior(likelihood, mode, mode->weights);
    double *step;

    if (value >= likelihood->baseline_value)
        return value;
    step = SBL_NEW(likelihood->env, double, mode->size);
    for (int k = 0; k < mode->size; k++) {
        bool intercept =
            sbl_term_feature(likelihood, mode->terms[k]) == likelihood->table->n_features;
        double baseline =
            intercept ? likelihood->baseline[sbl_term_predictor(likelihood, mode->terms[k])] : 0;

        step[k] = mode->weights[k] - baseline;
        mode->weights[k] = baseline;
    }
    likelihood->baseline_value = value = log_posterior(likelihood, mode, mode->weights);
    line_search(likelihood, mode, step, &value);
    sbl_free(likelihood->env, step);
    return value;
}

/* The log of the prior's constant, times the (2π)^½ that Laplace's integral gives each term. */
static double log_prior_constant(const sbl_likelihood *likelihood, const sbl_mode *mode)
{
    double sum = 0;

    /* A flat prior has density 1 on the effect of one SD, which is 1/√N of a unit norm's. */
    for (int k = 0; k < mode->size; k++)
        sum -= 0.5 * log(isinf(mode->gamma[k]) ? likelihood->weight / (2 * M_PI) : mode->gamma[k]);
    return sum;
}

void sbl_mode_find(sbl_likelihood *likelihood, sbl_mode *mode, double tolerance)
{
    const sbl_env *env = likelihood->env;
    double *step = SBL_NEW(env, double, mode->size);
    double last_gain = INFINITY;
    double half_log_determinant;
    double value;

    sbl_likelihood_load(likelihood, mode->terms, mode->size);
    value = tame_start(likelihood, mode);
    for (int steps = 0;; steps++) {
        double gain;

        half_log_determinant = factor_precision(likelihood, mode);
        gain = newton_step(likelihood, mode, step);
        /* A small gain that has stopped shrinking is rounding error. */
        mode->converged =
            gain <= tolerance || (gain >= last_gain && gain < 1e-8 + likelihood->rounding);
        if (mode->converged || steps == MOST_NEWTON_STEPS ||
            !line_search(likelihood, mode, step, &value))
            break;
        last_gain = gain;
        if (mode->size >= COSTLY_HESSIAN)
            step_with_old_factor(likelihood, mode, step, gain, tolerance, &value);
    }
    mode->log_likelihood = value + prior_penalty(likelihood, mode, mode->weights);
    mode->log_evidence = value - half_log_determinant + log_prior_constant(likelihood, mode);
    sbl_free(env, step);
}

/*
 * To second order the mean is the mode less ½ H⁻¹ ∇ log|H|, for precision H. Its part along the
 * mode w, in the metric H, needs only the slope of log|H| as w is stretched.
 */
double sbl_mode_skew(sbl_likelihood *likelihood, const sbl_mode *mode)
{
    const double stretch = 1e-3;
    size_t size = mode->size;

    if (size == 0)
        return 0;

    sbl_mode moved = sbl_mode_copy(likelihood->env, mode);
    double *vector = moved.weights;

    cblas_dscal(mode->size, 1 + stretch, vector, 1);
    sbl_likelihood_evaluate(likelihood, mode->terms, vector, mode->size);

    double fall = -factor_precision(likelihood, &moved);

    for (size_t k = 0; k < size; k++)
        fall += log(mode->factor[k * (size + 1)]);
    memcpy(vector, mode->weights, sizeof(double) * size);
    cblas_dtrmv(CblasColMajor, CblasLower, CblasTrans, CblasNonUnit, mode->size, mode->factor,
                mode->size, vector, 1);

    double length = cblas_ddot(mode->size, vector, 1, vector, 1);

    sbl_mode_free(likelihood->env, &moved);
    /* Weights within rounding error of 0 have no direction. */
    return length > 1e-6 ? fmax(fall / stretch / length, 0) : 0;
}
