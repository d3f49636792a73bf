/* Classes or counts at one length scale: Laplace's approximation on stored kernel values. */
#include "kernel_problem.h"

#include "laplace.h"

#include <cblas.h>
#include <math.h>
#include <string.h>

/* As for regression, a first climb overrates the data: it takes every row this many times. */
#define BOLDNESS 2
#define BOLD_TOLERANCE 1.0
#define ROWS_PER_BOLD_CENTER 10

/* In nats: about how much the choice of one centre and its prior flatters the evidence. */
#define OPTIMISM 1.0

/* The problem's rows, with kernel values for features. */
static sbl_table kernel_table(const sbl_env *env, const sbl_kernel_problem *problem,
                              const sbl_points *centers)
{
    sbl_table table = problem->table;
    size_t count = centers->count;

    env->require_memory(env->context, sizeof(double) * count * table.n_rows);
    table.n_features = (int)count;
    table.x = SBL_NEW(env, double, (count * table.n_rows));
    for (int first = 0; first < table.n_rows; first += SBL_KERNEL_BLOCK_ROWS) {
        sbl_progress(env, "evaluating the kernel", first, 0);
        sbl_kernel_block(env, &problem->function, centers,
                         problem->table.x + (size_t)first * problem->table.n_features,
                         SBL_MIN(SBL_KERNEL_BLOCK_ROWS, table.n_rows - first),
                         table.x + first * count, (int)count);
    }
    return table;
}

static double *gamma_of_output(const sbl_env *env, const sbl_kernel_choice *choice, int output)
{
    double *gamma = SBL_NEW(env, double, choice->count);

    cblas_dcopy(choice->count, choice->gamma + output, choice->n_outputs, gamma, 1);
    return gamma;
}

static void free_model(const sbl_env *env, sbl_model *model)
{
    for (int output = 0; output < model->n_outputs; output++)
        sbl_kernel_posterior_free(env, &model->outputs[output]);
    sbl_free(env, model->outputs);
    sbl_free(env, model->joint_covariance);
    sbl_free(env, model->input_mean);
    sbl_free(env, model->input_sd);
}

/* Climbs from one output's γ, and replaces them. Sets `merit` to that output's. */
static sbl_status climb(const sbl_env *env, const sbl_table *table, const sbl_settings *settings,
                        int output, sbl_kernel_choice *choice, double *merit)
{
    sbl_posterior start = {.gamma = gamma_of_output(env, choice, output)};
    sbl_model model = {0};
    sbl_status status =
        sbl_laplace_fit(env, table, settings, &(sbl_model){.outputs = &start}, false, &model);

    sbl_free(env, start.gamma);
    if (status != SBL_OK)
        return status;
    cblas_dcopy(choice->count, model.outputs->gamma, 1, choice->gamma + output, choice->n_outputs);
    choice->iterations += model.outputs->iterations;
    choice->converged = model.outputs->converged;
    *merit = model.outputs->log_evidence - OPTIMISM * model.outputs->n_relevant;
    free_model(env, &model);
    return SBL_OK;
}

static sbl_status climb_boldly(const sbl_env *env, sbl_table table, sbl_settings settings,
                               double n_independent, int output, sbl_kernel_choice *choice)
{
    int most = 1 + (int)fmin(choice->count, round(n_independent) / ROWS_PER_BOLD_CENTER);
    double merit;

    table.weights = SBL_COPY(env, double, table.weights, table.n_rows);
    cblas_dscal(table.n_rows, BOLDNESS, table.weights, 1);
    settings.tolerance = BOLD_TOLERANCE;
    settings.max_features = settings.max_features > 0 ? SBL_MIN(settings.max_features, most) : most;

    sbl_status status = climb(env, &table, &settings, output, choice, &merit);

    sbl_free(env, table.weights);
    return status;
}

/* Flags the classes that come first in the rows, which are shuffled: mostly the common ones. */
static void flag_tried_outputs(const sbl_kernel_problem *problem, int n_outputs, bool *tried)
{
    int left = problem->n_tried_outputs;
    bool all = left == 0 || left >= n_outputs;

    memset(tried, all, n_outputs * sizeof(bool));
    for (int row = 0; !all && left > 0 && row < problem->table.n_rows; row++) {
        int class = (int)problem->table.y[row];

        left -= !tried[class];
        tried[class] = true;
    }
}

/*
 * With more than two classes, each chooses its centres against all the others (Tipping, 2001). A
 * search on the softmax itself lets classes lean on each other's centres, and keeps too few.
 */
sbl_status sbl_kernel_choose_laplace(const sbl_env *env, const sbl_kernel_problem *problem,
                                     const sbl_points *candidates, sbl_kernel_choice *choice)
{
    int n = choice->n_outputs;
    sbl_settings settings = problem->settings;
    sbl_table table = kernel_table(env, problem, candidates);
    sbl_status status = SBL_OK;
    bool converged = true;
    bool tried[SBL_MAX_CLASSES];

    flag_tried_outputs(problem, n, tried);
    table.y = SBL_COPY(env, double, table.y, table.n_rows);
    settings.n_classes = SBL_MIN(settings.n_classes, 2);
    choice->merit = 0;
    for (int output = 0; output < n && status == SBL_OK; output++) {
        double merit = 0;

        /* The classes share the limit. */
        settings.max_features = (problem->settings.max_features + output) / n;
        if (!tried[output] || (settings.max_features == 0 && problem->settings.max_features > 0))
            continue;
        for (int row = 0; n > 1 && row < table.n_rows; row++)
            table.y[row] = problem->table.y[row] == output;
        if (problem->bold)
            status = climb_boldly(env, table, settings, problem->n_independent, output, choice);
        if (status == SBL_OK)
            status = climb(env, &table, &settings, output, choice, &merit);
        choice->merit += merit;
        converged &= choice->converged;
    }
    choice->converged = converged;
    sbl_free(env, table.x);
    sbl_free(env, table.y);
    return status;
}

sbl_status sbl_kernel_fit_laplace(const sbl_env *env, const sbl_kernel_problem *problem,
                                  const sbl_kernel_choice *choice, sbl_model *model)
{
    sbl_settings settings = problem->settings;
    sbl_table table = kernel_table(env, problem, &model->kernel->centers);
    sbl_model start = {.outputs = SBL_NEW(env, sbl_posterior, choice->n_outputs)};
    sbl_model inputs = *model;

    for (int output = 0; output < choice->n_outputs; output++) {
        start.outputs[output].gamma = gamma_of_output(env, choice, output);
        /* The γ were for log odds, which in a softmax are the difference of two outputs. */
        if (choice->n_outputs > 1)
            cblas_dscal(choice->count, 0.5, start.outputs[output].gamma, 1);
    }
    settings.tolerance = INFINITY;

    sbl_status status = sbl_laplace_fit(env, &table, &settings, &start, true, model);

    /* That has described the kernel values. */
    model->n_inputs = inputs.n_inputs;
    model->input_mean = inputs.input_mean;
    model->input_sd = inputs.input_sd;
    sbl_free(env, table.x);
    return status;
}

double *sbl_kernel_base_rates(const sbl_env *env, const sbl_kernel_problem *problem)
{
    sbl_table table = problem->table;
    sbl_model model = {0};

    table.n_features = 0;
    if (sbl_laplace_fit(env, &table, &problem->settings, NULL, false, &model) != SBL_OK)
        return NULL;

    double *predictors = SBL_NEW(env, double, model.n_outputs);

    for (int output = 0; output < model.n_outputs; output++)
        predictors[output] = model.outputs[output].intercept;
    free_model(env, &model);
    return predictors;
}
