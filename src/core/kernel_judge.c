#include "kernel_judge.h"

#include "linalg.h"

#include <math.h>

/* A kernel value below this says that a row is far from the centre. */
#define ISOLATED 1e-9
/* With more rows, leaving one out gives the predictive variance, at the cost of another fit. */
#define MOST_ROWS_LEFT_OUT 50000
/* With this many centres for each row, the rows say nothing about the error between them. */
#define INTERPOLATING_SHARE 0.75

/* Whether no centre reaches a row, apart from one on the row itself. */
static bool is_isolated(const double *features, int count)
{
    for (int k = 0; k < count; k++) {
        if (features[k] > ISOLATED && features[k] < 1)
            return false;
    }
    return true;
}

/* The weighted squared errors of a block of rows, each left out of the posterior in turn. */
static double block_errors(const sbl_env *env, const sbl_kernel_problem *problem,
                           const sbl_points *centers, const sbl_posterior *posterior, int first)
{
    const sbl_table *table = &problem->table;
    int n_rows = SBL_MIN(SBL_KERNEL_BLOCK_ROWS, table->n_rows - first);
    int size = centers->count;
    double *features = SBL_NEW(env, double, 2 * (size_t)size * n_rows);
    double *spread = features + (size_t)size * n_rows;
    bool falls_back = sbl_kernel_falls_back(problem, size);
    bool isolated[SBL_KERNEL_BLOCK_ROWS];

    sbl_kernel_block(env, &problem->function, centers, table->x + (size_t)first * table->n_features,
                     n_rows, features, size);
    for (size_t row = 0; row < (size_t)n_rows; row++) {
        isolated[row] = falls_back && is_isolated(features + row * size, size);
        for (int k = 0; k < size; k++)
            features[row * size + k] -= posterior->pivot[k];
    }
    if (size > 0)
        sbl_gemm(env, false, false, size, n_rows, size, 1, posterior->covariance, size, features,
                 size, 0, spread, size);

    double at_pivot = sbl_posterior_mean(posterior, posterior->pivot);
    double sum = 0;

    for (size_t row = 0; row < (size_t)n_rows; row++) {
        double deviation = table->y[first + row] - at_pivot; /* from the mean, given an intercept */
        double error = deviation;
        double variance = posterior->pivot_variance;

        for (int k = 0; k < size; k++) {
            error -= features[row * size + k] * posterior->weights[posterior->relevant[k]];
            variance += features[row * size + k] * spread[row * size + k];
        }
        error /=
            1 - fmin(problem->left_out[first + row] * variance / posterior->noise_variance, 0.999);
        /* Left out, such a row would get the mean and not the intercept, unless that suits it. */
        if (isolated[row])
            error = fmin(fabs(error), fabs(deviation));
        sum += table->weights[first + row] * error * error;
    }
    sbl_free(env, features);
    return sum;
}

static double left_out_errors(const sbl_env *env, const sbl_kernel_problem *problem,
                              const sbl_kernel_choice *choice, const sbl_posterior *posterior)
{
    int *rows = SBL_NEW(env, int, posterior->n_relevant);
    double sum = 0;

    for (int k = 0; k < posterior->n_relevant; k++)
        rows[k] = choice->rows[posterior->relevant[k]];

    sbl_points centers =
        sbl_rows_points(env, &problem->table, &problem->function, rows, posterior->n_relevant);

    for (int first = 0; first < problem->table.n_rows; first += SBL_KERNEL_BLOCK_ROWS)
        sum += block_errors(env, problem, &centers, posterior, first);
    sbl_points_free(env, &centers);
    sbl_free(env, rows);
    return sum;
}

/* Over the rows, whose leverages add up to the number of well determined weights (MacKay, 1992). */
static double mean_predictive_variance(const sbl_design *design, const sbl_posterior *posterior)
{
    size_t size = posterior->n_relevant;
    double determined = design->intercept;

    for (size_t k = 0; k < size; k++)
        determined +=
            1 - posterior->covariance[k * (size + 1)] / posterior->gamma[posterior->relevant[k]];
    return posterior->noise_variance * (1 + determined / design->weight);
}

/*
 * Estimates the squared error on new rows. The evidence cannot: it keeps rising as narrow kernels
 * take over single rows. Leave-one-out error misses that the centres and their priors were chosen
 * on these same rows, so it is raised by (1 - K/N)^-(2 + M/N) for K centres of M candidates, a rule
 * fitted to held-out errors.
 */
sbl_kernel_verdict sbl_kernel_judge(const sbl_env *env, const sbl_kernel_problem *problem,
                                    const sbl_design *design, const sbl_kernel_choice *choice,
                                    const sbl_posterior *posterior)
{
    if (posterior->noise_variance == 0)
        return (sbl_kernel_verdict){INFINITY, 0};

    double share = posterior->n_relevant / problem->n_independent;
    double claimed = mean_predictive_variance(design, posterior);
    double left_out = problem->table.n_rows > MOST_ROWS_LEFT_OUT
                          ? claimed
                          : left_out_errors(env, problem, choice, posterior) / design->weight;
    double at_worst = design->target.norm * design->target.norm / design->weight;
    double exponent = 2 + fmin(choice->n_offered / problem->n_independent, 1);
    double expected = share < INTERPOLATING_SHARE ? left_out * pow(1 - share, -exponent) : at_worst;

    return (sbl_kernel_verdict){-0.5 * problem->n_independent * log(expected),
                                fmax(fmin(expected, at_worst) - claimed, 0)};
}
