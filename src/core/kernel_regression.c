/* Regression at one length scale: kernel rows stream into a Gram matrix over the candidates. */
#include "kernel_trial.h"

#include "linalg.h"
#include "selection.h"

#include <cblas.h>
#include <math.h>

#define BLOCK_ROWS 256

/* The first search acts as if there were this many times the rows, and stops early. */
#define BOLDNESS 4
#define BOLD_TOLERANCE 1.0

/*
 * In multiples of rounding error; see solve(). It must stay below what the solver takes for a new
 * direction, or copies of a centre would be added to share its weight.
 */
#define RIDGE 32

/* See choose_centers(). The price is in nats. */
#define ROWS_PER_CROWDED_CENTER 3
#define CROWDED_PRICE 1.0

/* See judge(). */
#define JUDGED_ROWS 50000
/* With this many centres for each row, the rows say nothing about the error between them. */
#define INTERPOLATING_SHARE 0.75

static sbl_status build_design(const sbl_env *env, const sbl_kernel_problem *problem,
                               sbl_design *design)
{
    const sbl_table *table = &problem->table;
    int count = problem->candidates.count;
    int width = 1 + count; /* the target comes first */
    sbl_moments *moments = sbl_moments_create(env, width);
    double *values = SBL_NEW(env, double, ((size_t)width * SBL_MIN(table->n_rows, BLOCK_ROWS)));
    int *columns = SBL_NEW(env, int, count);
    sbl_block block = {.values = values};

    for (int first = 0; first < table->n_rows; first += block.n_rows) {
        block.n_rows = SBL_MIN(BLOCK_ROWS, table->n_rows - first);
        block.weights = table->weights + first;
        sbl_progress(env, "evaluating the kernel", first, 0);
        sbl_kernel_block(env, &problem->function, &problem->candidates,
                         table->x + (size_t)first * table->n_features, block.n_rows, values + 1,
                         width);
        for (size_t row = 0; row < (size_t)block.n_rows; row++)
            values[row * width] = table->y[first + row];
        sbl_moments_add(env, moments, NULL, &block);
    }
    sbl_free(env, values);
    for (int j = 0; j < count; j++)
        columns[j] = 1 + j;

    sbl_layout layout = {count, columns, SBL_NONE};
    sbl_status status =
        sbl_design_from_moments(env, moments, &layout, 1, problem->settings->intercept, design);

    sbl_moments_free(env, moments);
    sbl_free(env, columns);
    return status;
}

/* Multiplies the products of different columns. */
static void scale_overlaps(sbl_design *design, double factor)
{
    size_t m = design->n_features;

    for (size_t j = 0; j < m; j++) {
        double diagonal = design->gram[j * (m + 1)];

        cblas_dscal((int)m, factor, design->gram + j * m, 1);
        design->gram[j * (m + 1)] = diagonal;
        design->target_products[j] *= sqrt(factor);
    }
}

/*
 * Wide kernels help only in groups whose weights nearly cancel, so a climb from an empty model
 * stops on a low peak. A first climb that overrates the data gets past those, and the true one
 * then prunes what it should not have taken.
 */
static void climb_boldly(const sbl_env *env, sbl_design design, sbl_search search,
                         sbl_solution *solution)
{
    search.noise_variance /= BOLDNESS;
    search.tolerance = BOLD_TOLERANCE;
    design.n *= BOLDNESS;
    sbl_sequential_solve(env, &design, &search, solution);
}

/*
 * With rough or narrow kernels the evidence can rise all the way to a centre on every row and no
 * noise, unless that is known. A climb that heads there goes on with a price on each centre.
 */
static sbl_solution choose_centers(const sbl_env *env, const sbl_design *design, sbl_search search)
{
    sbl_search bounded = search;
    sbl_solution solution = {0};
    double crowded = ceil(round(design->n) / ROWS_PER_CROWDED_CENTER);

    bounded.max_features = (int)fmin(search.max_features, crowded);
    climb_boldly(env, *design, bounded, &solution);
    if (search.noise_variance == 0) {
        sbl_sequential_solve(env, design, &bounded, &solution);
        if (solution.n_active < crowded)
            return solution;
        search.least_price = fmax(search.least_price, CROWDED_PRICE);
    }
    sbl_sequential_solve(env, design, &search, &solution);
    return solution;
}

static sbl_solution solution_from(const sbl_env *env, const sbl_design *design,
                                  const sbl_posterior *start)
{
    sbl_solution solution = {.iterations = start->iterations, .converged = start->converged};

    for (int j = 0; j < design->n_features; j++) {
        double norm = design->columns[j].norm;

        if (norm > 0)
            sbl_solution_append(env, &solution, j,
                                start->noise_variance / start->gamma[j] / norm / norm);
    }
    return solution;
}

/*
 * Left alone, the evidence pairs up close centres under weights so large that rounding error
 * swamps the residual. A ridge on the Gram matrix stops that. It is the same as a floor under every
 * prior precision, which is how the result has it.
 */
static sbl_solution solve(const sbl_env *env, const sbl_kernel_problem *problem, sbl_design *design)
{
    sbl_search search = sbl_search_for(design, problem->settings);
    sbl_solution solution =
        problem->start ? solution_from(env, design, problem->start->outputs) : (sbl_solution){0};

    if (!problem->settled) {
        double ridge = RIDGE * design->rounding;

        scale_overlaps(design, 1 / (1 + ridge));
        if (problem->start)
            sbl_sequential_solve(env, design, &search, &solution);
        else
            solution = choose_centers(env, design, search);
        scale_overlaps(design, 1 + ridge);
        for (int k = 0; k < solution.n_active; k++)
            solution.precision[k] += ridge;
    }
    sbl_solution_evaluate(env, design, search.noise_variance, 1, &solution);
    return solution;
}

typedef struct error_sums {
    double weight;
    double left_out; /* squared errors, with each row left out of the posterior in turn */
    double claimed;  /* predictive variances */
} error_sums;

static void add_errors(const sbl_env *env, const sbl_kernel_problem *problem,
                       const sbl_kernel_trial *trial, int first, int n_rows, error_sums *sums)
{
    const sbl_table *table = &problem->table;
    const sbl_posterior *posterior = trial->model.outputs;
    int size = trial->centers.count;
    double *features = SBL_NEW(env, double, 2 * (size_t)size * n_rows);
    double *spread = features + (size_t)size * n_rows;

    sbl_kernel_block(env, &problem->function, &trial->centers,
                     table->x + (size_t)first * table->n_features, n_rows, features, size);
    for (size_t row = 0; row < (size_t)n_rows; row++)
        for (int k = 0; k < size; k++)
            features[row * size + k] -= posterior->pivot[k];
    if (size > 0)
        sbl_gemm(env, false, false, size, n_rows, size, 1, posterior->covariance, size, features,
                 size, 0, spread, size);

    double at_pivot = sbl_posterior_mean(posterior, posterior->pivot);

    for (size_t row = 0; row < (size_t)n_rows; row++) {
        double weight = table->weights[first + row];
        double error = table->y[first + row] - at_pivot;
        double variance = posterior->pivot_variance;

        for (int k = 0; k < size; k++) {
            error -= features[row * size + k] * posterior->weights[k];
            variance += features[row * size + k] * spread[row * size + k];
        }

        double leverage =
            fmin(problem->left_out[first + row] * variance / posterior->noise_variance, 0.999);

        sums->weight += weight;
        sums->left_out += weight * error * error / ((1 - leverage) * (1 - leverage));
        sums->claimed += weight * (posterior->noise_variance + variance);
    }
    sbl_free(env, features);
}

/*
 * Estimates the squared error on new rows. The evidence cannot: it keeps rising as narrow kernels
 * take over single rows. Leave-one-out error misses that the centres and their priors were chosen
 * on these same rows, so it is raised by (1 - K/N)^-(2 + M/N) for K centres of M candidates, a rule
 * fitted to held-out errors.
 */
static void judge(const sbl_env *env, const sbl_kernel_problem *problem, const sbl_design *design,
                  sbl_kernel_trial *trial)
{
    int n_rows = SBL_MIN(problem->table.n_rows, JUDGED_ROWS);
    error_sums sums = {0};

    if (trial->model.outputs->noise_variance == 0) {
        trial->merit = INFINITY;
        return;
    }
    for (int first = 0; first < n_rows; first += BLOCK_ROWS)
        add_errors(env, problem, trial, first, SBL_MIN(BLOCK_ROWS, n_rows - first), &sums);

    double share = trial->centers.count / problem->n_independent;
    double left_out = sums.left_out / sums.weight;
    double claimed = sums.claimed / sums.weight;
    double at_worst = design->target.norm * design->target.norm / design->weight;

    /* The error of a sample of the rows is too rough to set against the noise of them all. */
    if (n_rows < problem->table.n_rows)
        left_out = claimed;

    double exponent = 2 + fmin(problem->n_offered / problem->n_independent, 1);
    double expected = share < INTERPOLATING_SHARE ? left_out * pow(1 - share, -exponent) : at_worst;

    trial->merit = -0.5 * problem->n_independent * log(expected);
    trial->excess_variance = fmax(fmin(expected, at_worst) - claimed, 0);
}

sbl_status sbl_kernel_regression(const sbl_env *env, const sbl_kernel_problem *problem,
                                 sbl_kernel_trial *trial)
{
    const sbl_settings *settings = problem->settings;
    sbl_design design;
    sbl_status status = build_design(env, problem, &design);

    if (status != SBL_OK)
        return status;

    sbl_solution solution = solve(env, problem, &design);
    sbl_noise noise = sbl_solution_noise(&solution, settings->noise_variance > 0);
    double *inverse = sbl_solution_inverse(env, &solution);

    *trial = (sbl_kernel_trial){
        .model.n_outputs = 1,
        .model.outputs = SBL_NEW(env, sbl_posterior, 1),
        .model.diagnosis.gain = SBL_ZEROS(env, double, design.n_features),
    };
    for (int k = 0; k < solution.n_active; k++)
        trial->model.diagnosis.gain[solution.active[k]] =
            sbl_current_gain(&noise, sbl_guarded_residual(&solution), solution.mean[k],
                             inverse[k + (size_t)k * solution.n_active], solution.precision[k]);
    sbl_posterior_from_solution(env, &design, settings, &solution, trial->model.outputs);
    sbl_kernel_trial_compact(env, problem, trial);
    judge(env, problem, &design, trial);
    sbl_free(env, inverse);
    sbl_solution_free(env, &solution);
    sbl_design_free(env, &design);
    return SBL_OK;
}
