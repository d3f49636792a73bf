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

/* Row a of the covariance's lower triangle, from column `first` on, as part of the quadratic form.
 */
static inline double row_form(const sbl_posterior *posterior, const double *x, int a, int first,
                              double sum)
{
    const double *row = posterior->covariance + (size_t)a * posterior->n_relevant;
    double deviation = x[a] - posterior->pivot[a];

    for (int b = first; b < a; b++)
        sum += row[b] * (x[b] - posterior->pivot[b]);
    return deviation * (2 * sum + row[a] * deviation);
}

SBL_FUSED
static double quadratic_form(const sbl_posterior *posterior, const double *x)
{
    size_t size = posterior->n_relevant;
    double form = 0;
    int a = 0;

    /* Four rows to a pass share their deviations, and do not wait for each other's sums. */
    for (; a + 4 <= posterior->n_relevant; a += 4) {
        const double *row = posterior->covariance + a * size;
        double first = 0;
        double second = 0;
        double third = 0;
        double fourth = 0;

#pragma omp simd reduction(+ : first, second, third, fourth)
        for (int b = 0; b < a; b++) {
            double deviation = x[b] - posterior->pivot[b];

            first += row[b] * deviation;
            second += row[size + b] * deviation;
            third += row[2 * size + b] * deviation;
            fourth += row[3 * size + b] * deviation;
        }
        form +=
            (row_form(posterior, x, a, a, first) + row_form(posterior, x, a + 1, a, second)) +
            (row_form(posterior, x, a + 2, a, third) + row_form(posterior, x, a + 3, a, fourth));
    }
    for (; a < posterior->n_relevant; a++)
        form += row_form(posterior, x, a, 0, 0);
    return form;
}

double sbl_posterior_variance(const sbl_posterior *posterior, const double *x)
{
    return posterior->pivot_variance + fmax(quadratic_form(posterior, x), 0);
}
