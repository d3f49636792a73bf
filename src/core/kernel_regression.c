/* Regression at one length scale: kernel rows stream into a Gram matrix over the candidates. */
#include "kernel_problem.h"

#include "kernel_judge.h"
#include "selection.h"

#include <cblas.h>
#include <math.h>
#include <string.h>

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

static sbl_status build_design(const sbl_env *env, const sbl_kernel_problem *problem,
                               const sbl_points *centers, sbl_design *design)
{
    const sbl_table *table = &problem->table;
    int count = centers->count;
    int width = 1 + count; /* the target comes first */

    /* The moments and the design. */
    env->require_memory(env->context, 2 * sizeof(double) * width * width);

    sbl_moments *moments = sbl_moments_create(env, width);
    double *values =
        SBL_NEW(env, double, ((size_t)width * SBL_MIN(table->n_rows, SBL_KERNEL_BLOCK_ROWS)));
    int *columns = SBL_NEW(env, int, count);
    sbl_block block = {.width = moments->n_dense, .values = values};

    for (int first = 0; first < table->n_rows; first += block.n_rows) {
        block.n_rows = SBL_MIN(SBL_KERNEL_BLOCK_ROWS, table->n_rows - first);
        block.weights = table->weights + first;
        sbl_progress(env, "evaluating the kernel", first, 0);
        sbl_kernel_block(env, &problem->function, centers,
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
        sbl_design_from_moments(env, moments, &layout, 1, problem->settings.intercept, design);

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
static void choose_centers(const sbl_env *env, const sbl_design *design, sbl_search search,
                           bool bold, sbl_solution *solution)
{
    sbl_search bounded = search;
    double crowded = ceil(round(design->n) / ROWS_PER_CROWDED_CENTER);

    bounded.max_features = (int)fmin(search.max_features, crowded);
    if (bold)
        climb_boldly(env, *design, bounded, solution);
    if (search.noise_variance == 0) {
        sbl_sequential_solve(env, design, &bounded, solution);
        if (solution->n_active < crowded)
            return;
        search.least_price = fmax(search.least_price, CROWDED_PRICE);
    }
    sbl_sequential_solve(env, design, &search, solution);
}

/* Turns a γ over σ² into a precision in the design's units, or back. */
static double convert_prior(const sbl_design *design, int feature, double value)
{
    double norm = design->columns[feature].norm;

    return 1 / value / norm / norm;
}

static sbl_solution solution_from(const sbl_env *env, const sbl_design *design,
                                  const sbl_kernel_choice *choice)
{
    sbl_solution solution = {.iterations = choice->iterations, .converged = true};

    for (int j = 0; j < choice->count; j++) {
        if (choice->gamma[j] > 0 && design->columns[j].norm > 0)
            sbl_solution_append(env, &solution, j, convert_prior(design, j, choice->gamma[j]));
    }
    return solution;
}

/*
 * Left alone, the evidence pairs up close centres under weights so large that rounding error
 * swamps the residual. A ridge on the Gram matrix stops that. It is the same as a floor under every
 * prior precision, which is how the result has it.
 */
static void solve(const sbl_env *env, const sbl_kernel_problem *problem, sbl_design *design,
                  sbl_solution *solution)
{
    sbl_search search = sbl_search_for(design, &problem->settings);
    double ridge = RIDGE * design->rounding;

    scale_overlaps(design, 1 / (1 + ridge));
    choose_centers(env, design, search, problem->bold, solution);
    scale_overlaps(design, 1 + ridge);
    for (int k = 0; k < solution->n_active; k++)
        solution->precision[k] += ridge;
    sbl_solution_evaluate(env, design, search.noise_variance, 1, solution);
}

sbl_status sbl_kernel_choose_regression(const sbl_env *env, const sbl_kernel_problem *problem,
                                        const sbl_points *candidates, sbl_kernel_choice *choice)
{
    sbl_design design;
    sbl_status status = build_design(env, problem, candidates, &design);

    if (status != SBL_OK)
        return status;

    sbl_solution solution = solution_from(env, &design, choice);
    sbl_posterior posterior;

    solve(env, problem, &design, &solution);
    sbl_posterior_from_solution(env, &design, &problem->settings, &solution, &posterior);
    memset(choice->gamma, 0, sizeof(double) * choice->count);
    for (int k = 0; k < solution.n_active; k++)
        choice->gamma[solution.active[k]] =
            convert_prior(&design, solution.active[k], solution.precision[k]);
    choice->merit = sbl_kernel_judge(env, problem, &design, choice, &posterior).merit;
    choice->iterations = solution.iterations;
    choice->converged = solution.converged;
    sbl_kernel_posterior_free(env, &posterior);
    sbl_solution_free(env, &solution);
    sbl_design_free(env, &design);
    return SBL_OK;
}

static sbl_diagnosis diagnose(const sbl_env *env, const sbl_design *design,
                              const sbl_solution *solution, bool noise_is_known)
{
    sbl_noise noise = sbl_solution_noise(solution, noise_is_known);
    double *inverse = sbl_solution_inverse(env, solution);
    sbl_diagnosis diagnosis = {.gain = SBL_ZEROS(env, double, design->n_features),
                               .cause = SBL_NEW(env, int, design->n_features)};

    for (int j = 0; j < design->n_features; j++)
        diagnosis.cause[j] = SBL_NO_EVIDENCE;
    for (int k = 0; k < solution->n_active; k++)
        diagnosis.gain[solution->active[k]] =
            sbl_current_gain(&noise, sbl_guarded_residual(solution), solution->mean[k],
                             inverse[k + (size_t)k * solution->n_active], solution->precision[k]);
    sbl_free(env, inverse);
    return diagnosis;
}

sbl_status sbl_kernel_fit_regression(const sbl_env *env, const sbl_kernel_problem *problem,
                                     const sbl_kernel_choice *choice, sbl_model *model)
{
    const sbl_settings *settings = &problem->settings;
    sbl_design design;
    sbl_status status = build_design(env, problem, &model->kernel->centers, &design);

    if (status != SBL_OK)
        return status;

    sbl_solution solution = solution_from(env, &design, choice);

    /* More rows than chose the priors have more rounding error. */
    for (int k = 0; k < solution.n_active; k++)
        solution.precision[k] = fmax(solution.precision[k], RIDGE * design.rounding);
    sbl_solution_evaluate(env, &design, sbl_search_for(&design, settings).noise_variance, 1,
                          &solution);
    model->n_outputs = 1;
    model->outputs = SBL_NEW(env, sbl_posterior, 1);
    sbl_posterior_from_solution(env, &design, settings, &solution, model->outputs);
    model->diagnosis = diagnose(env, &design, &solution, settings->noise_variance > 0);
    model->kernel->doubt.excess_variance =
        sbl_kernel_judge(env, problem, &design, choice, model->outputs).excess_variance;
    sbl_solution_free(env, &solution);
    sbl_design_free(env, &design);
    return SBL_OK;
}
