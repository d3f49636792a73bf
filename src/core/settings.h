/* What the user asks of a fit, in the user's units. */
#ifndef SBL_SETTINGS_H
#define SBL_SETTINGS_H

#include "env.h"

typedef enum sbl_family {
    SBL_GAUSSIAN,
    SBL_POISSON,
    SBL_CLASSES, /* the target is the number of the row's class, from 0 */
} sbl_family;

typedef enum sbl_selection {
    SBL_CALIBRATED,
    SBL_EVIDENCE,
} sbl_selection;

typedef enum sbl_kernel_kind {
    SBL_NO_KERNEL,
    SBL_RBF,
    SBL_LAPLACIAN,
    SBL_POLYNOMIAL,
    SBL_LINEAR,
} sbl_kernel_kind;

/* Gamma hyperpriors: a and b on each 1/γ, and c and d on 1/σ². */
typedef struct sbl_hyperprior {
    double a;
    double b;
    double c;
    double d;
} sbl_hyperprior;

/* A number that is 0 is left to the solver. */
typedef struct sbl_settings {
    sbl_family family;
    int n_classes;
    sbl_selection selection;
    bool intercept;
    bool weights_are_counts;
    double noise_variance;
    sbl_hyperprior hyperprior;
    const bool *keep; /* for each feature, or NULL */
    int max_features;
    int max_iterations;
    double tolerance;

    sbl_kernel_kind kernel;
    double length_scale;
    bool standardize;
    int degree;
    int max_centers;
} sbl_settings;

#endif
