/* See Tipping (2001), section 3. */
#include "laplace_mode.h"

#include "linalg.h"

#include <cblas.h>
#include <math.h>
#include <string.h>

/* The variance that stands in for a flat prior, on the effect of one SD of a feature's bulk. */
#define FLAT_VARIANCE 1e8
#define MOST_NEWTON_STEPS 200
#define MOST_HALVINGS 60
/* An old Hessian guides the steps if it starts this near, and while each gains this share less. */
#define GUIDING_DRIFT 0.5
#define SLOW_PROGRESS 0.25

double sbl_prior_precision(const sbl_likelihood *likelihood, const sbl_mode *mode, int k)
{
    if (!isinf(mode->gamma[k]))
        return likelihood->dispersion / mode->gamma[k];

    double bulk = likelihood->table->bulk[sbl_term_feature(likelihood, mode->terms[k])];

    return likelihood->dispersion * bulk * bulk / (FLAT_VARIANCE * likelihood->weight);
}

/* Minus the log of likelihood times prior, less their constants. */
static double cost(const sbl_likelihood *likelihood, const sbl_mode *mode)
{
    double sum = mode->sums.shortfall;

    for (int k = 0; k < mode->size; k++)
        sum += 0.5 * sbl_prior_precision(likelihood, mode, k) * mode->weights[k] * mode->weights[k];
    return sum / likelihood->dispersion;
}

double *sbl_mode_factor(const sbl_likelihood *likelihood, const sbl_mode *mode, int first,
                        int count)
{
    const sbl_env *env = likelihood->env;
    size_t size = count;
    double *factor = SBL_NEW(env, double, (size * size));
    bool *dependent = SBL_NEW(env, bool, size);
    double ridge = 0;

    /* The matrix is positive definite, but rounding can hide that: a ridge restores it. */
    do {
        for (int k = 0; k < count; k++) {
            double *column = factor + k * size;

            memcpy(column, mode->gram + (size_t)(first + k) * mode->size + first,
                   sizeof(double) * size);
            column[k] += sbl_prior_precision(likelihood, mode, first + k);
            column[k] *= 1 + ridge;
        }
        ridge = ridge > 0 ? 100 * ridge : 4e-15;
    } while (count > 0 && sbl_cholesky(env, count, factor, count, 1e-15, dependent) > 0 &&
             ridge < 1e30);
    sbl_free(env, dependent);
    return factor;
}

static void refactor(const sbl_likelihood *likelihood, sbl_mode *mode)
{
    sbl_free(likelihood->env, mode->factor);
    mode->factor = sbl_mode_factor(likelihood, mode, 0, mode->size);
}

static double half_log_determinant(const sbl_mode *mode)
{
    double sum = 0;

    for (size_t k = 0; k < (size_t)mode->size; k++)
        sum += log(mode->factor[k * (mode->size + 1)]);
    return sum;
}

/* Newton's step, and the gain that it promises. */
static double newton_step(const sbl_likelihood *likelihood, const sbl_mode *mode, double *step)
{
    int size = mode->size;
    double gain;

    if (size == 0)
        return 0;
    for (int k = 0; k < size; k++)
        step[k] = mode->gradient[k] - sbl_prior_precision(likelihood, mode, k) * mode->weights[k];
    cblas_dtrsv(CblasColMajor, CblasLower, CblasNoTrans, CblasNonUnit, size, mode->factor, size,
                step, 1);
    gain = 0.5 * cblas_ddot(size, step, 1, step, 1) / likelihood->dispersion;
    cblas_dtrsv(CblasColMajor, CblasLower, CblasTrans, CblasNonUnit, size, mode->factor, size, step,
                1);
    return gain;
}

/* Takes as much of the step as costs no more than `bound`, and tells whether there was any such. */
static bool line_search(sbl_likelihood *likelihood, sbl_mode *mode, const double *step,
                        double bound)
{
    double *origin = SBL_COPY(likelihood->env, double, mode->weights, mode->size);
    bool found = false;

    bound += sbl_likelihood_rounding(likelihood) + 1e-14 * fabs(bound);
    for (int halvings = 0; halvings < MOST_HALVINGS && !found; halvings++) {
        for (int k = 0; k < mode->size; k++)
            mode->weights[k] = origin[k] + ldexp(step[k], -halvings);
        sbl_mode_evaluate(likelihood, mode);
        found = cost(likelihood, mode) <= bound;
    }
    if (!found) {
        memcpy(mode->weights, origin, sizeof(double) * mode->size);
        sbl_mode_evaluate(likelihood, mode);
    }
    sbl_free(likelihood->env, origin);
    return found;
}

/* A start that is worse than no features at all is drawn back towards that model. */
static void tame_start(sbl_likelihood *likelihood, sbl_mode *mode, double *step)
{
    for (int k = 0; k < mode->size; k++) {
        double baseline = sbl_baseline_weight(likelihood, mode->terms[k]);

        step[k] = mode->weights[k] - baseline;
        mode->weights[k] = baseline;
    }
    mode->sums = likelihood->at_baseline;
    line_search(likelihood, mode, step, cost(likelihood, mode));
}

/*
 * Each term adds its prior's constant, times the (2πφ)^½ of Laplace's integral. With a dispersion
 * the likelihood is Efron's (1986) double Poisson, so that evidences with any φ can be compared.
 */
static double log_evidence(const sbl_likelihood *likelihood, const sbl_mode *mode)
{
    double sum = likelihood->law.saturated - cost(likelihood, mode) - half_log_determinant(mode) -
                 0.5 * (likelihood->weight - mode->size) * log(likelihood->dispersion);

    /* A flat prior has density 1 on the effect of one SD, which is 1/√N of a unit norm's. */
    for (int k = 0; k < mode->size; k++)
        sum -= 0.5 * log(isinf(mode->gamma[k]) ? likelihood->weight / (2 * M_PI) : mode->gamma[k]);
    return sum;
}

/* A small gain that has stopped shrinking is rounding error. */
static bool is_done(const sbl_likelihood *likelihood, double gain, double last_gain,
                    double tolerance)
{
    return gain <= tolerance ||
           (gain >= last_gain && gain < 1e-8 + sbl_likelihood_rounding(likelihood));
}

void sbl_mode_approach(sbl_likelihood *likelihood, sbl_mode *mode, double tolerance, double drift)
{
    double *step = SBL_NEW(likelihood->env, double, mode->size);
    double last_gain = INFINITY;
    bool stuck = false;

    if (!mode->gradient)
        tame_start(likelihood, mode, step);
    sbl_mode_require_gram(likelihood, mode, GUIDING_DRIFT);
    for (int steps = 0;; steps++) {
        if (steps == 0 || mode->drift == 0)
            refactor(likelihood, mode);

        double gain = newton_step(likelihood, mode, step);
        bool slow = stuck || !(gain < SLOW_PROGRESS * last_gain) || steps == MOST_NEWTON_STEPS;

        if ((slow || gain <= tolerance) &&
            sbl_mode_require_gram(likelihood, mode, slow ? 0 : drift)) {
            refactor(likelihood, mode);
            gain = newton_step(likelihood, mode, step);
        }
        mode->converged = is_done(likelihood, gain, last_gain, tolerance);
        if (mode->converged || stuck || steps == MOST_NEWTON_STEPS)
            break;
        stuck = !line_search(likelihood, mode, step, cost(likelihood, mode));
        last_gain = gain;
    }
    mode->log_evidence = log_evidence(likelihood, mode);
    sbl_free(likelihood->env, step);
}

sbl_mode sbl_mode_without(sbl_likelihood *likelihood, const sbl_mode *mode, int feature)
{
    sbl_mode rest = sbl_mode_create(likelihood->env, mode->size);

    for (int k = 0; k < mode->size; k++) {
        if (sbl_term_feature(likelihood, mode->terms[k]) != feature)
            sbl_mode_append(&rest, mode->terms[k], mode->gamma[k], mode->weights[k]);
    }
    sbl_mode_find(likelihood, &rest, 1e-6);
    return rest;
}

/*
 * To second order the mean is the mode less ½ H⁻¹ ∇ log|H|, for precision H. Its part along the
 * mode w, in the metric H, needs only the slope of log|H| as w is stretched.
 */
double sbl_mode_skew(sbl_likelihood *likelihood, const sbl_mode *mode)
{
    const double stretch = 1e-3;

    if (mode->size == 0)
        return 0;

    sbl_mode moved = sbl_mode_copy(likelihood->env, mode);
    double *vector = moved.weights;

    cblas_dscal(mode->size, 1 + stretch, vector, 1);
    sbl_mode_evaluate(likelihood, &moved);
    sbl_mode_require_gram(likelihood, &moved, 0);
    refactor(likelihood, &moved);

    double fall = half_log_determinant(mode) - half_log_determinant(&moved);

    memcpy(vector, mode->weights, sizeof(double) * mode->size);
    cblas_dtrmv(CblasColMajor, CblasLower, CblasTrans, CblasNonUnit, mode->size, mode->factor,
                mode->size, vector, 1);

    double length = cblas_ddot(mode->size, vector, 1, vector, 1);

    sbl_mode_free(likelihood->env, &moved);
    /* Weights within rounding error of 0 have no direction. */
    return length > 1e-6 ? fmax(fall / stretch / length, 0) : 0;
}
