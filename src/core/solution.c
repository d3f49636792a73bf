#include "solution.h"

#include "linalg.h"

#include <cblas.h>
#include <float.h>
#include <math.h>

#define LOG_2_PI 1.8378770664093454836
/* How far the floor lies above the rounding error of R. */
#define FLOOR_MARGIN 8
/* A squared pivot above this is taken as real, without the cost of finding its error. */
#define SAFE_PIVOT 1e-5

void sbl_solution_append(const sbl_env *env, sbl_solution *solution, int feature, double precision)
{
    if (solution->n_active == solution->capacity) {
        solution->capacity = SBL_MAX(16, 2 * solution->capacity);
        solution->active = SBL_RESIZE(env, int, solution->active, solution->capacity);
        solution->precision = SBL_RESIZE(env, double, solution->precision, solution->capacity);
    }
    solution->active[solution->n_active] = feature;
    solution->precision[solution->n_active++] = precision;
}

void sbl_solution_free(const sbl_env *env, sbl_solution *solution)
{
    sbl_free(env, solution->active);
    sbl_free(env, solution->precision);
    sbl_free(env, solution->factor);
    *solution = (sbl_solution){0};
}

sbl_solution sbl_solution_head(const sbl_env *env, const sbl_solution *solution, int count)
{
    sbl_solution head = {.n_kept = solution->n_kept};

    for (int k = 0; k < count; k++)
        sbl_solution_append(env, &head, solution->active[k], solution->precision[k]);
    return head;
}

void sbl_solution_replace(const sbl_env *env, sbl_solution *solution, sbl_solution replacement)
{
    sbl_solution_free(env, solution);
    *solution = replacement;
}

static void drop_flagged(sbl_solution *solution, const bool *flagged)
{
    int count = 0;
    int n_kept = solution->n_kept;

    for (int k = 0; k < solution->n_active; k++) {
        if (flagged[k]) {
            solution->n_kept -= k < n_kept;
        } else {
            solution->active[count] = solution->active[k];
            solution->precision[count++] = solution->precision[k];
        }
    }
    solution->n_active = count;
}

static void factor(const sbl_env *env, const sbl_design *design, double dependence,
                   sbl_solution *solution)
{
    size_t most = solution->n_active;
    bool *dependent = SBL_NEW(env, bool, most);

    sbl_free(env, solution->factor);
    solution->factor = SBL_NEW(env, double, (most * (most + 2)));
    solution->projected = solution->factor + most * most;
    solution->mean = solution->projected + most;
    for (;;) {
        int size = solution->n_active;

        sbl_design_gram(env, design, solution->active, size, solution->factor, size);
        for (int k = 0; k < size; k++)
            solution->factor[k + (size_t)k * size] += solution->precision[k];
        if (sbl_cholesky(env, size, solution->factor, size, dependence * design->rounding,
                         dependent) == 0)
            break;
        drop_flagged(solution, dependent);
    }
    sbl_free(env, dependent);
}

/* A column's squared error: from its inner products, and from the last bit of each value. */
static double column_error(const sbl_design *design, const sbl_column *column)
{
    if (column->norm == 0)
        return design->rounding;

    double last_bit = DBL_EPSILON * fmax(-column->minimum, column->maximum) / column->norm;

    return design->rounding + design->weight * last_bit * last_bit;
}

double sbl_residual_floor(const sbl_design *design, const int *features, const double *weights,
                          int count)
{
    double error = column_error(design, &design->target);

    for (int k = 0; k < count; k++)
        error += weights[k] * weights[k] * column_error(design, &design->columns[features[k]]);
    return FLOOR_MARGIN * error;
}

void sbl_solution_evaluate(const sbl_env *env, const sbl_design *design, double noise_variance,
                           double dependence, sbl_solution *solution)
{
    factor(env, design, dependence, solution);

    int size = solution->n_active;
    double log_determinant = 0; /* of C */

    for (int k = 0; k < size; k++)
        solution->projected[k] = design->target_products[solution->active[k]];
    solution->residual = sbl_target_square(design);
    if (size > 0) {
        cblas_dtrsv(CblasColMajor, CblasLower, CblasNoTrans, CblasNonUnit, size, solution->factor,
                    size, solution->projected, 1);
        cblas_dcopy(size, solution->projected, 1, solution->mean, 1);
        cblas_dtrsv(CblasColMajor, CblasLower, CblasTrans, CblasNonUnit, size, solution->factor,
                    size, solution->mean, 1);
    }
    for (int k = 0; k < size; k++) {
        double pivot = solution->factor[k + (size_t)k * size];

        solution->residual -= solution->projected[k] * solution->projected[k];
        if (solution->precision[k] > 0)
            log_determinant += log(pivot * pivot / solution->precision[k]);
    }
    solution->residual_floor = sbl_residual_floor(design, solution->active, solution->mean, size);
    solution->n = design->n - solution->n_kept;

    double n = fmax(solution->n, DBL_EPSILON);
    double residual = fmax(solution->residual, noise_variance > 0 ? 0 : solution->residual_floor);

    solution->noise_variance = noise_variance > 0
                                   ? fmax(noise_variance, solution->residual_floor / fmax(n, 1))
                                   : residual / n;
    solution->log_evidence = -0.5 * (n * (LOG_2_PI + log(solution->noise_variance)) +
                                     log_determinant + residual / solution->noise_variance);
}

/*
 * Row k of L⁻¹ is the combination v of columns for which vᵀGv = 1. An inner product with a column
 * is off by the last bit of that column's mean, so a date's offset and a large v can fake that 1.
 */
static bool is_false_pivot(const sbl_design *design, const sbl_solution *solution, int k, double *v)
{
    double error = 0;

    for (int i = 0; i <= k; i++)
        v[i] = i == k;
    cblas_dtrsv(CblasColMajor, CblasLower, CblasTrans, CblasNonUnit, k + 1, solution->factor,
                solution->n_active, v, 1);
    for (int i = 0; i <= k; i++) {
        const sbl_column *column = &design->columns[solution->active[i]];
        double offset = fabs(column->mean) * sqrt(design->weight) / column->norm;

        error += fabs(v[i]) * (design->rounding + DBL_EPSILON * offset);
    }
    return FLOOR_MARGIN * error * cblas_dasum(k + 1, v, 1) > 1;
}

bool sbl_flag_false_pivots(const sbl_env *env, const sbl_design *design,
                           const sbl_solution *solution, bool *flagged)
{
    int size = solution->n_active;
    double *v = SBL_NEW(env, double, size);
    bool found = false;

    for (int k = solution->n_kept; k < size; k++) {
        double pivot = solution->factor[k + (size_t)k * size];

        sbl_check_interrupts(env);
        if (pivot * pivot < SAFE_PIVOT && is_false_pivot(design, solution, k, v))
            flagged[solution->active[k]] = found = true;
    }
    sbl_free(env, v);
    return found;
}

double sbl_squared_error(const sbl_solution *solution)
{
    double squared_error = solution->residual; /* R = ‖t - Φμ‖² + Σ precision μ² */

    for (int k = 0; k < solution->n_active; k++)
        squared_error -= solution->precision[k] * solution->mean[k] * solution->mean[k];
    return fmax(squared_error, 0);
}

double *sbl_solution_inverse(const sbl_env *env, const sbl_solution *solution)
{
    int size = solution->n_active;
    double *inverse = SBL_ZEROS(env, double, ((size_t)size * size));

    sbl_add_inverse(env, size, 1, solution->factor, inverse, size);
    sbl_symmetrize(env, size, inverse, size);
    return inverse;
}

double sbl_best_gain(const sbl_noise *noise, double score)
{
    double fit = noise->known > 0 ? score - 1 : noise->n * log1p((score - 1) / noise->n);

    return 0.5 * (fit - log(score));
}

double sbl_current_gain(const sbl_noise *noise, double residual, double mean, double inverse,
                        double precision)
{
    double explained = mean * mean / inverse;
    double fit =
        noise->known > 0 ? explained / noise->known : noise->n * log1p(explained / residual);

    return 0.5 * (fit + log(precision * inverse));
}
