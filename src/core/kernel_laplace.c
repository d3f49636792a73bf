/* Classes or counts at one length scale: Laplace's approximation on stored kernel values. */
#include "kernel_trial.h"

#include "laplace.h"

#include <math.h>

#define BLOCK_ROWS 256

/* As for regression, a first climb overrates the data: it takes every row this many times. */
#define BOLDNESS 2
#define BOLD_TOLERANCE 1.0
#define ROWS_PER_BOLD_CENTER 10

/* In nats: about how much the choice of one centre and its prior flatters the evidence. */
#define OPTIMISM 1.0

static sbl_status fit_features(const sbl_env *env, const sbl_kernel_problem *problem, bool diagnose,
                               sbl_model *model)
{
    sbl_table table = problem->table;
    size_t count = problem->candidates.count;

    env->require_memory(env->context, sizeof(double) * count * table.n_rows);
    table.n_features = (int)count;
    table.x = SBL_NEW(env, double, (count * table.n_rows));
    for (int first = 0; first < table.n_rows; first += BLOCK_ROWS) {
        sbl_progress(env, "evaluating the kernel", first, 0);
        sbl_kernel_block(env, &problem->function, &problem->candidates,
                         problem->table.x + (size_t)first * problem->table.n_features,
                         SBL_MIN(BLOCK_ROWS, table.n_rows - first), table.x + first * count,
                         (int)count);
    }

    sbl_status status =
        sbl_laplace_fit(env, &table, problem->settings, problem->start, diagnose, model);

    sbl_free(env, table.x);
    return status;
}

static sbl_status fit_boldly(const sbl_env *env, sbl_kernel_problem problem, sbl_model *model)
{
    sbl_settings settings = *problem.settings;
    int n_rows = problem.table.n_rows;
    int most = (int)fmin(problem.candidates.count,
                         1 + round(problem.n_independent) / ROWS_PER_BOLD_CENTER);
    double *weights = SBL_NEW(env, double, n_rows);

    for (int row = 0; row < n_rows; row++)
        weights[row] = BOLDNESS * problem.table.weights[row];
    settings.tolerance = BOLD_TOLERANCE;
    settings.max_features = settings.max_features > 0 ? SBL_MIN(settings.max_features, most) : most;
    problem.settings = &settings;
    problem.table.weights = weights;

    sbl_status status = fit_features(env, &problem, false, model);

    sbl_free(env, weights);
    return status;
}

static sbl_status choose(const sbl_env *env, sbl_kernel_problem problem, sbl_kernel_trial *trial)
{
    sbl_kernel_trial bold = {0};
    sbl_status status = fit_boldly(env, problem, &bold.model);

    if (status != SBL_OK)
        return status;
    problem.start = &bold.model;
    status = fit_features(env, &problem, false, &trial->model);
    sbl_kernel_trial_free(env, &bold);
    return status;
}

sbl_status sbl_kernel_laplace(const sbl_env *env, const sbl_kernel_problem *problem,
                              sbl_kernel_trial *trial)
{
    const sbl_model *start = problem->start;

    *trial = (sbl_kernel_trial){0};

    sbl_status status =
        start ? fit_features(env, problem, true, &trial->model) : choose(env, *problem, trial);

    if (status != SBL_OK)
        return status;
    for (int c = 0; start && c < start->n_outputs; c++) {
        trial->model.outputs[c].iterations += start->outputs[c].iterations;
        trial->model.outputs[c].converged &= start->outputs[c].converged;
    }
    sbl_kernel_trial_compact(env, problem, trial);
    trial->merit = trial->model.outputs->log_evidence - OPTIMISM * trial->centers.count;
    return SBL_OK;
}
