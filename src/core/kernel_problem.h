/* What the search for centres shares with the fits of each family. */
#ifndef SBL_KERNEL_PROBLEM_H
#define SBL_KERNEL_PROBLEM_H

#include "fit.h"
#include "kernel_sample.h"

/* Kernel values are worked out for this many rows at a time. */
#define SBL_KERNEL_BLOCK_ROWS 256

/* The first rows of a sample. */
typedef struct sbl_kernel_problem {
    sbl_settings settings;
    sbl_table table;      /* always with weights */
    double *left_out;     /* see sbl_sample_copies */
    double n_independent; /* the effective number of rows, with copies counted once */
    sbl_kernel_function function;
    int n_tried_outputs; /* if not 0, only this many classes choose centres */
    bool bold;           /* whether a choice begins with a climb that overrates the data */
} sbl_kernel_problem;

/* With `discounted`, the weights are scaled down to add up to n_independent. */
sbl_kernel_problem sbl_kernel_pose(const sbl_env *env, const sbl_settings *settings,
                                   sbl_sample sample, const sbl_kernel_function *function,
                                   int n_rows, bool discounted);
void sbl_kernel_problem_free(const sbl_env *env, sbl_kernel_problem *problem);

/* Whether a model has a fallback. Polynomial and linear kernels are left to extrapolate. */
static inline bool sbl_kernel_falls_back(const sbl_kernel_problem *problem, int n_centers)
{
    return sbl_kernel_uses_distance(problem->function.kind) && problem->settings.intercept &&
           n_centers > 0;
}

/* Candidates to be centres, and their prior variances. */
typedef struct sbl_kernel_choice {
    double length_scale;
    int count;
    int *rows; /* in the sample */
    int n_outputs;
    double *gamma; /* a candidate after another, for each output; in regression, over σ² */
    int n_offered; /* the candidates so far, those dropped included */
    double merit;  /* the log likelihood to expect of n_independent new rows, less a constant */
    int64_t iterations;
    bool converged;
} sbl_kernel_choice;

sbl_kernel_choice sbl_kernel_choice_empty(const sbl_settings *settings, double length_scale);
void sbl_kernel_choice_free(const sbl_env *env, sbl_kernel_choice *choice);

/* Adds those of the rows that are not yet candidates, with γ = 0. */
void sbl_kernel_choice_offer(const sbl_env *env, sbl_kernel_choice *choice, const int *rows,
                             int count);

/* Drops the candidates that no output uses. */
void sbl_kernel_choice_prune(sbl_kernel_choice *choice);

/* Sorts the candidates by their first input, then by their second, and so on. */
void sbl_kernel_choice_sort(const sbl_env *env, const sbl_table *table, sbl_kernel_choice *choice);

/* Each of these climbs from the choice's γ, and sets them and its merit. */
sbl_status sbl_kernel_choose_regression(const sbl_env *env, const sbl_kernel_problem *problem,
                                        const sbl_points *candidates, sbl_kernel_choice *choice);
sbl_status sbl_kernel_choose_laplace(const sbl_env *env, const sbl_kernel_problem *problem,
                                     const sbl_points *candidates, sbl_kernel_choice *choice);

/* Each of these holds the choice's γ, and fits the outputs of a model that has its kernel. */
sbl_status sbl_kernel_fit_regression(const sbl_env *env, const sbl_kernel_problem *problem,
                                     const sbl_kernel_choice *choice, sbl_model *model);
sbl_status sbl_kernel_fit_laplace(const sbl_env *env, const sbl_kernel_problem *problem,
                                  const sbl_kernel_choice *choice, sbl_model *model);

/* Each output's predictor in a model of classes or counts that has no features. */
double *sbl_kernel_base_rates(const sbl_env *env, const sbl_kernel_problem *problem);

void sbl_kernel_posterior_free(const sbl_env *env, sbl_posterior *posterior);

#endif
