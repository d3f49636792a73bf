/* The paper's view of the model: Gaussian bounds on a Student-t prior, and the mass under them. */
#ifndef SBL_VARIATIONAL_H
#define SBL_VARIATIONAL_H

#include "data.h"
#include "settings.h"

/* The prior of one weight (13), which is not normalised. Infinite at w = b = 0. */
double sbl_prior_density(double w, double a, double b);

/* Its lower bound (16). At γ = 0, the limit. */
double sbl_bound_density(double w, double gamma, double a, double b);

/* The γ at which the bound touches the prior (15). */
double sbl_touching_gamma(double w, double a, double b);

/* -b/γ - a log γ: what one variance adds to the objective (18). At γ = 0, the limit. */
double sbl_log_hyperprior(double gamma, double a, double b);

/*
 * The objective as a function of one γ, with the others fixed. With Σt built without the feature,
 * let s = φᵀΣt⁻¹φ and q = φᵀΣt⁻¹t. The variable is x = sγ.
 */
typedef struct sbl_profile {
    double score; /* q²/s */
    double a;
    double b; /* times s, and above 0 */
} sbl_profile;

/* Up to a constant. */
double sbl_profile_value(const sbl_profile *profile, double x);

/* The higher of its one or two peaks. */
double sbl_profile_peak(const sbl_profile *profile);

/*
 * The log of the mass (17) with no intercept, at settings->noise_variance and the a and b of
 * settings->hyperprior. A feature whose γ is infinite is projected out, as a kept one is.
 */
sbl_status sbl_bound_log_mass(const sbl_env *env, const sbl_data *data, const sbl_layout *layout,
                              const sbl_settings *settings, const double *gamma, double *log_mass);

#endif
