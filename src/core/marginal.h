/* The evidence and the posterior of a triangle, through the Cholesky factor L of the paper's Σt. */
#ifndef SBL_MARGINAL_H
#define SBL_MARGINAL_H

#include "faint.h"
#include "triangle.h"

typedef struct sbl_marginal {
    sbl_triangle triangle;
    int order; /* of Σt: the triangle's rows that are not kept */
    int size;  /* the triangle's columns that are not kept */

    /* Set by sbl_marginal_evaluate. */
    sbl_faint faint;
    int *column; /* the triangle's columns as `whitened` has them, after room for the faint */
    double noise_variance;
    double *root_gamma; /* of each column */
    double *factor;     /* L */
    double *solved;     /* Σt⁻¹z */
    double quadratic;   /* tᵀΣt⁻¹t */
    double log_evidence;
    double error_growth; /* how many times rounding error the factor has */

    /* Set by sbl_marginal_score. */
    double *whitened;    /* L⁻¹ R Γ^½ */
    double *determined;  /* λ = 1 - Σᵢᵢ/γᵢ, of each column */
    double *scaled_mean; /* μᵢ/√γᵢ */
} sbl_marginal;

/* `gamma` is as for sbl_triangle_from_design. */
sbl_marginal sbl_marginal_create(const sbl_env *env, const sbl_design *design, const double *gamma);
void sbl_marginal_free(const sbl_env *env, sbl_marginal *marginal);

/*
 * `gamma` has an entry for each feature. A `rough` evaluation takes faint columns in single
 * precision, and gives no posterior. Returns false if Σt is singular, out of range, or too much for
 * that precision.
 */
bool sbl_marginal_evaluate(const sbl_env *env, sbl_marginal *marginal, const double *gamma,
                           double noise_variance, bool rough);

/* Once after each evaluation, for the slope of the evidence and for the posterior. */
void sbl_marginal_score(const sbl_env *env, sbl_marginal *marginal);

/* Writes μ and returns Σ/σ², in both triangles. The triangle's column p is entry place[p]. */
double *sbl_marginal_posterior(const sbl_env *env, const sbl_marginal *marginal, const int *place,
                               double *mean);

#endif
