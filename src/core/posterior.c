#include "posterior.h"

#include <math.h>

/* A constant target, or no rows left over to measure the noise with. */
static bool noise_is_undefined(const sbl_design *design, const sbl_solution *solution)
{
    return design->target.norm == 0 || solution->n < 1e-9;
}

void sbl_posterior_from_solution(const sbl_env *env, const sbl_design *design,
                                 const sbl_settings *settings, const sbl_solution *solution,
                                 sbl_posterior *posterior)
{
    size_t size = solution->n_active;
    double *inverse = sbl_solution_inverse(env, solution);
    double *sorted = SBL_NEW(env, double, (size * size));
    int *place = SBL_ZEROS(env, int, size);

    for (size_t a = 0; a < size; a++) {
        for (size_t b = 0; b < size; b++)
            place[a] += solution->active[b] < solution->active[a];
    }
    for (size_t a = 0; a < size; a++) {
        for (size_t b = 0; b < size; b++)
            sorted[place[a] * size + place[b]] = inverse[a * size + b];
    }
    sbl_free(env, inverse);
    sbl_free(env, place);
    sbl_posterior_from_inverse(env, design, settings, solution, sorted, posterior);
}

void sbl_posterior_from_inverse(const sbl_env *env, const sbl_design *design,
                                const sbl_settings *settings, const sbl_solution *solution,
                                double *inverse, sbl_posterior *posterior)
{
    int m = design->n_features;
    size_t size = solution->n_active;
    bool known = settings->noise_variance > 0;
    bool undefined = !known && noise_is_undefined(design, solution);
    double unit = sbl_target_unit(design);
    double variance = undefined ? 0 : solution->noise_variance * unit * unit;
    int *position = SBL_ZEROS(env, int, m); /* in the solution, from 1 */
    double *scale = SBL_NEW(env, double, size);

    *posterior = (sbl_posterior){
        .n_features = m,
        .relevant = SBL_NEW(env, int, size),
        .weights = SBL_ZEROS(env, double, m),
        .gamma = SBL_ZEROS(env, double, m),
        .covariance = inverse,
        .pivot = SBL_NEW(env, double, size),
        .intercept = design->intercept ? design->target.mean : 0,
        .pivot_variance = design->intercept ? variance / design->weight : 0,
        .noise_variance = known ? settings->noise_variance : variance,
        .degrees_of_freedom = known ? INFINITY : fmax(design->n - (double)size, 0),
        .explained = sbl_target_square(design) - sbl_squared_error(solution),
        .log_evidence = undefined ? INFINITY : solution->log_evidence - solution->n * log(unit),
        .iterations = solution->iterations,
        .converged = solution->converged,
    };
    for (int k = 0; k < solution->n_active; k++)
        position[solution->active[k]] = k + 1;
    for (int j = 0; j < m; j++) {
        int k = position[j] - 1;
        const sbl_column *column = &design->columns[j];

        if (k < 0)
            continue;
        posterior->weights[j] = solution->mean[k] * unit / column->norm;
        posterior->gamma[j] = solution->precision[k] > 0
                                  ? variance / solution->precision[k] / column->norm / column->norm
                                  : INFINITY;
        posterior->pivot[posterior->n_relevant] = design->intercept ? column->mean : 0;
        posterior->intercept -= posterior->weights[j] * posterior->pivot[posterior->n_relevant];
        scale[posterior->n_relevant] = sqrt(variance) / column->norm;
        posterior->relevant[posterior->n_relevant++] = j;
    }
    for (size_t a = 0; a < size; a++) {
        for (size_t b = 0; b < size; b++)
            inverse[a * size + b] *= scale[a] * scale[b];
    }
    sbl_free(env, scale);
    sbl_free(env, position);
}

SBL_FUSED
static double quadratic_form(const sbl_posterior *posterior, const double *x)
{
    const double *pivot = posterior->pivot;
    size_t size = posterior->n_relevant;
    sbl_quad lanes = {0};
    double form = 0;
    size_t a = 0;

    /* Four rows at a time: twice what lies left of their diagonal block, and then that block. */
    for (; a + 4 <= size; a += 4) {
        const double *rows = posterior->covariance + a * size;
        sbl_quad own = *(const sbl_quad *)(x + a) - *(const sbl_quad *)(pivot + a);
        sbl_quad sums[4] = {{0}};

        for (size_t b = 0; b < a; b += 4) {
            sbl_quad deviations = *(const sbl_quad *)(x + b) - *(const sbl_quad *)(pivot + b);

            for (size_t r = 0; r < 4; r++)
                sums[r] += *(const sbl_quad *)(rows + r * size + b) * deviations;
        }
        for (size_t r = 0; r < 4; r++)
            lanes += (2 * sums[r] + *(const sbl_quad *)(rows + r * size + a) * own) * own[r];
    }
    for (; a < size; a++) {
        const double *row = posterior->covariance + a * size;
        double sum = 0;

#pragma omp simd reduction(+ : sum)
        for (size_t b = 0; b < a; b++)
            sum += row[b] * (x[b] - pivot[b]);
        form += (2 * sum + row[a] * (x[a] - pivot[a])) * (x[a] - pivot[a]);
    }
    return form + ((lanes[0] + lanes[1]) + (lanes[2] + lanes[3]));
}

double sbl_posterior_variance(const sbl_posterior *posterior, const double *x)
{
    return posterior->pivot_variance + fmax(quadratic_form(posterior, x), 0);
}
