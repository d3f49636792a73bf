/* A kernel fit at one length scale. */
#ifndef SBL_KERNEL_TRIAL_H
#define SBL_KERNEL_TRIAL_H

#include "kernel.h"
#include "fit.h"

/* Neighbouring centres trade places for thousands of steps, at gains below this, to no effect. */
#define SBL_KERNEL_TOLERANCE 1e-3

typedef struct sbl_kernel_problem {
    const sbl_settings *settings;
    sbl_table table;      /* always with weights */
    double *left_out;     /* see sbl_sample_copies */
    double n_independent; /* the effective number of rows, with copies counted once */
    sbl_kernel_function function;
    sbl_points candidates;
    int n_offered;          /* the candidates that the centres are, or were, chosen from */
    const sbl_model *start; /* an earlier fit that kept just these candidates, or NULL */
    bool settled;           /* whether that saw all the rows, so that its priors can stay */
} sbl_kernel_problem;

/* The features of its model are the centres, and all are relevant. */
typedef struct sbl_kernel_trial {
    double length_scale;
    sbl_points centers;
    sbl_model model;
    double merit; /* the log likelihood to expect of n_independent new rows, less a constant */
    double excess_variance; /* as in sbl_kernel_doubt */
} sbl_kernel_trial;

sbl_status sbl_kernel_regression(const sbl_env *env, const sbl_kernel_problem *problem,
                                 sbl_kernel_trial *trial);

sbl_status sbl_kernel_laplace(const sbl_env *env, const sbl_kernel_problem *problem,
                              sbl_kernel_trial *trial);

/* Takes a model of all the candidates, and leaves out those that were pruned. */
void sbl_kernel_trial_compact(const sbl_env *env, const sbl_kernel_problem *problem,
                              sbl_kernel_trial *trial);
void sbl_kernel_trial_free(const sbl_env *env, sbl_kernel_trial *trial);

#endif
