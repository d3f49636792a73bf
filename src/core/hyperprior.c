#include "hyperprior.h"

#include "joint.h"
#include "selection.h"

#include <math.h>

static bool has_noise_prior(const sbl_settings *settings)
{
    return settings->noise_variance == 0 &&
           (settings->hyperprior.c > 0 || settings->hyperprior.d > 0);
}

bool sbl_hyperprior_applies(const sbl_design *design, const sbl_settings *settings)
{
    double n = design->n;

    for (int j = 0; settings->keep && j < design->n_features; j++)
        n -= settings->keep[j] && design->columns[j].norm > 0;
    return (settings->hyperprior.b > 0 || has_noise_prior(settings)) && design->target.norm > 0 &&
           n > 1e-9;
}

static bool fits_exactly(const sbl_env *env, const sbl_design *design)
{
    double *gamma = SBL_NEW(env, double, design->n_features);

    for (int j = 0; j < design->n_features; j++)
        gamma[j] = 1;

    sbl_triangle triangle = sbl_triangle_from_design(env, design, gamma);

    sbl_free(env, gamma);
    sbl_triangle_free(env, &triangle);
    return triangle.outside == 0;
}

/* The noise prior acts as 2c more rows, with no features and with targets whose squares sum to 2d.
 */
static sbl_status fit_sparse(const sbl_env *env, const sbl_design *design,
                             const sbl_settings *settings, sbl_posterior *posterior,
                             sbl_diagnosis *diagnosis)
{
    double unit = sbl_target_unit(design);
    double c = settings->hyperprior.c;
    double d = settings->hyperprior.d / unit / unit;
    sbl_design padded = *design;

    padded.n += 2 * c;
    padded.prior_square = 2 * d;
    if (!isfinite(padded.n + padded.prior_square))
        return SBL_HYPERPRIOR_OUT_OF_RANGE;

    sbl_search search = sbl_search_for(&padded, settings);
    sbl_solution solution = sbl_select(env, &padded, settings, &search);

    sbl_diagnose(env, &padded, &solution, false, diagnosis);
    solution.n -= 2 * c;
    solution.residual -= 2 * d;
    solution.log_evidence +=
        c * log(2 * M_PI * solution.noise_variance) + d / solution.noise_variance;
    sbl_posterior_from_solution(env, design, settings, &solution, posterior);
    return SBL_OK;
}

/* The triangle's features in ascending order, with column p at place[p]. There is no factor. */
static sbl_solution joint_solution(const sbl_env *env, int n_features,
                                   const sbl_joint_result *result, int *place)
{
    const sbl_marginal *marginal = &result->marginal;
    const sbl_triangle *triangle = &marginal->triangle;
    sbl_solution solution = {
        .iterations = result->iterations,
        .converged = result->converged,
        .lost_kept = triangle->lost_kept,
        .mean = SBL_NEW(env, double, triangle->n_columns),
        .n = triangle->n,
        .residual = marginal->quadratic * marginal->noise_variance,
        .residual_floor = triangle->floor,
        .noise_variance = marginal->noise_variance,
        .log_evidence = marginal->log_evidence,
    };
    int *column = SBL_ZEROS(env, int, n_features); /* from 1 */

    for (int p = 0; p < triangle->n_columns; p++)
        column[triangle->feature[p]] = p + 1;
    for (int j = 0; j < n_features; j++) {
        int p = column[j] - 1;

        if (p < 0)
            continue;

        double root = p < marginal->size ? marginal->root_gamma[p] : INFINITY;

        place[p] = solution.n_active;
        sbl_solution_append(env, &solution, j, marginal->noise_variance / root / root);
    }
    sbl_free(env, column);
    return solution;
}

/* Without full rank, H⁻¹ is large in directions that rounding error does not reach. */
static int digits_of_basis(const sbl_design *design, const sbl_triangle *triangle)
{
    size_t rank = triangle->n_rows;
    const double *basis = triangle->matrix + (triangle->n_columns - rank) * rank;
    double least = 1;

    for (size_t k = 0; k < rank; k++)
        least = fmin(least, basis[k * (rank + 1)]);
    return triangle->lost_kept ? 0 : (int)log10(least * least / design->rounding);
}

/* The kept feature that is most like a feature which the kept ones explain. */
static int nearest_kept(const sbl_env *env, const sbl_design *design, const sbl_triangle *triangle,
                        int feature)
{
    int nearest = SBL_NO_EVIDENCE;
    double most = 0;

    for (int p = triangle->n_columns - triangle->n_kept; p < triangle->n_columns; p++) {
        double gram[4];

        sbl_design_gram(env, design, (int[]){feature, triangle->feature[p]}, 2, gram, 2);
        if (fabs(gram[1]) >= most) {
            most = fabs(gram[1]);
            nearest = triangle->feature[p];
        }
    }
    return nearest;
}

static void diagnose_joint(const sbl_env *env, const sbl_design *design,
                           const sbl_triangle *triangle, const sbl_solution *solution,
                           const double *inverse, sbl_diagnosis *diagnosis)
{
    int m = design->n_features;
    sbl_noise noise = sbl_solution_noise(solution, true);
    bool *active = SBL_ZEROS(env, bool, m);

    *diagnosis = (sbl_diagnosis){
        .gain = SBL_ZEROS(env, double, m),
        .cause = SBL_NEW(env, int, m),
        .digits = triangle->n_rows < triangle->n_columns ? digits_of_basis(design, triangle) : 0,
    };
    /* Both counts are cautious, and this one is the dearer. */
    if (diagnosis->digits < 2 * SBL_LEAST_DIGITS) {
        int digits = sbl_trusted_digits(design, solution, inverse);

        diagnosis->digits = SBL_MAX(diagnosis->digits, digits);
    }
    for (int k = 0; k < solution->n_active; k++) {
        active[solution->active[k]] = true;
        diagnosis->gain[solution->active[k]] =
            sbl_active_gain(&noise, solution, k, inverse[k + (size_t)k * solution->n_active]);
    }
    for (int j = 0; j < m; j++)
        diagnosis->cause[j] = active[j] ? SBL_NO_EVIDENCE
                              : design->columns[j].norm == 0
                                  ? SBL_CONSTANT
                                  : nearest_kept(env, design, triangle, j);
    sbl_free(env, active);
}

/* Far enough inside the range of a double for the solver's sums and ratios. */
static bool is_moderate(double value)
{
    return value > 1e-150 && value < 1e150;
}

static sbl_status fit_joint(const sbl_env *env, const sbl_design *design,
                            const sbl_settings *settings, sbl_posterior *posterior,
                            sbl_diagnosis *diagnosis)
{
    const sbl_hyperprior *prior = &settings->hyperprior;
    int m = design->n_features;
    double unit = sbl_target_unit(design);
    double *shape = SBL_NEW(env, double, 2 * ((size_t)m + 1));
    double *rate = shape + m + 1;
    sbl_search search = sbl_search_for(design, settings);
    sbl_joint_problem problem = {
        design,          settings->keep, shape, rate, search.noise_variance, search.max_iterations,
        search.tolerance};
    sbl_joint_result result;

    for (int j = 0; j < m; j++) {
        double ratio = design->columns[j].norm / unit;

        shape[j] = prior->a;
        rate[j] = prior->b * ratio * ratio;
        if (ratio > 0 && !is_moderate(rate[j] / (prior->a + 0.5)))
            return SBL_HYPERPRIOR_OUT_OF_RANGE;
    }
    shape[m] = prior->c;
    rate[m] = prior->d / unit / unit;
    if (sbl_joint_solve(env, &problem, &result) != SBL_OK)
        return SBL_HYPERPRIOR_OUT_OF_RANGE;

    int *place = SBL_NEW(env, int, m);
    sbl_solution solution = joint_solution(env, m, &result, place);
    double *inverse = sbl_marginal_posterior(env, &result.marginal, place, solution.mean);

    diagnose_joint(env, design, &result.marginal.triangle, &solution, inverse, diagnosis);
    sbl_posterior_from_inverse(env, design, settings, &solution, inverse, posterior);
    sbl_marginal_free(env, &result.marginal);
    return SBL_OK;
}

sbl_status sbl_hyperprior_fit(const sbl_env *env, const sbl_design *design,
                              const sbl_settings *settings, sbl_posterior *posterior,
                              sbl_diagnosis *diagnosis)
{
    const sbl_hyperprior *prior = &settings->hyperprior;
    size_t m = design->n_features;

    if (prior->b > 0) {
        if (m > SBL_MAX_JOINT_FEATURES)
            return SBL_TOO_MANY_FOR_HYPERPRIOR;

        size_t rank = (size_t)(design->rows ? SBL_MIN((size_t)design->n_rows, m) : m);

        env->require_memory(env->context, m * (m + 6 * rank) * sizeof(double));
    }
    if (has_noise_prior(settings) && prior->d == 0 && fits_exactly(env, design))
        return SBL_NO_MAXIMUM;
    return (prior->b > 0 ? fit_joint : fit_sparse)(env, design, settings, posterior, diagnosis);
}
