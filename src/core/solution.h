/*
 * A set of active features with their prior precisions, and the posterior that follows, in the
 * design's units. The prior is held relative to the noise: precision = σ²/γ. The best σ² for any
 * precisions is then R/N, so a change of noise never forces a new factorisation.
 */
#ifndef SBL_SOLUTION_H
#define SBL_SOLUTION_H

#include "design.h"

/* Multiples of rounding error below which a column with a flat prior repeats earlier ones. */
#define SBL_FLAT_DEPENDENCE 256

typedef struct sbl_solution {
    int n_active;
    int n_kept; /* the first n_kept active features have a flat prior: precision 0 */
    int capacity;
    int *active;
    double *precision;
    int64_t iterations;
    bool converged;
    bool lost_kept; /* a feature to keep was left out, because the others explain it */
    bool diffuse;   /* its features only represent many weak effects: see diffuse.h */

    /* Set by sbl_solution_evaluate. With H = Φ_Aᵀ Φ_A + diag(precision), the paper's Σ is σ² H⁻¹.
     */
    double *factor;        /* L, where L Lᵀ = H */
    double *projected;     /* L⁻¹ Φ_Aᵀ t */
    double *mean;          /* μ */
    double n;              /* the design's N less n_kept */
    double residual;       /* R = tᵀC⁻¹t, where C = Σt/σ² */
    double residual_floor; /* an R below this is rounding error */
    double noise_variance; /* σ² */
    double log_evidence;
} sbl_solution;

void sbl_solution_append(const sbl_env *env, sbl_solution *solution, int feature, double precision);
void sbl_solution_free(const sbl_env *env, sbl_solution *solution);

/* A copy of the first `count` features, which include the kept ones. It is not evaluated. */
sbl_solution sbl_solution_head(const sbl_env *env, const sbl_solution *solution, int count);
void sbl_solution_replace(const sbl_env *env, sbl_solution *solution, sbl_solution replacement);

/*
 * Factors H and fills in the posterior. `noise_variance` is 0 if it is to be estimated. A feature
 * that the earlier ones explain to within `dependence` times rounding error is dropped.
 */
void sbl_solution_evaluate(const sbl_env *env, const sbl_design *design, double noise_variance,
                           double dependence, sbl_solution *solution);

/* The residual sum of squares below which a fit with these weights is exact. */
double sbl_residual_floor(const sbl_design *design, const int *features, const double *weights,
                          int count);

/* Flags each optional feature that only rounding error sets apart from those before it, if any. */
bool sbl_flag_false_pivots(const sbl_env *env, const sbl_design *design,
                           const sbl_solution *solution, bool *flagged);

/* ‖t - Φμ‖², of an evaluated solution. */
double sbl_squared_error(const sbl_solution *solution);

/* A share of N as a count, which rounding error in the rows' total weight does not change. */
static inline int sbl_share_of_rows(const sbl_solution *solution, double share)
{
    return (int)SBL_MIN(share * solution->n + 0.501, 1e9);
}

/* H⁻¹, in both triangles. */
double *sbl_solution_inverse(const sbl_env *env, const sbl_solution *solution);

/*
 * The paper's evidence as a function of one feature (Tipping and Faul, 2003). With C built without
 * the feature, let s = φᵀC⁻¹φ and q = φᵀC⁻¹t. Its score is z² = q²/(sσ²), where an estimated σ² is
 * the one left once the feature has a flat prior. The best precision is s/(z² - 1) if z² > 1.
 */
typedef struct sbl_noise {
    double known; /* σ², or 0 if it is estimated */
    double n;
    double floor;
} sbl_noise;

static inline sbl_noise sbl_solution_noise(const sbl_solution *solution, bool known)
{
    return (sbl_noise){known ? solution->noise_variance : 0, solution->n, solution->residual_floor};
}

static inline bool sbl_is_exact(const sbl_solution *solution)
{
    return solution->residual <= 2 * solution->residual_floor;
}

/* R with the floor added, which keeps every score finite at a perfect fit. */
static inline double sbl_guarded_residual(const sbl_solution *solution)
{
    return SBL_MAX(solution->residual, 0) + solution->residual_floor;
}

/* 1/σ² once a feature that explains q²/s of the residual has a flat prior. */
static inline double sbl_noise_precision(const sbl_noise *noise, double residual, double explained)
{
    if (noise->known > 0)
        return 1 / noise->known;
    return SBL_MAX(noise->n - 1, 0) / SBL_MAX(residual - explained, noise->floor);
}

/* What the best precision gains over leaving the feature out. Never above (z² - 1 - log z²)/2. */
double sbl_best_gain(const sbl_noise *noise, double score);

/* What an active feature gains as it stands, given its entries of μ and H⁻¹. */
double sbl_current_gain(const sbl_noise *noise, double residual, double mean, double inverse,
                        double precision);

#endif
