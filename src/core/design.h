/*
 * A regression problem as the solvers see it: columns Φ and a target t, centred if there is an
 * intercept, weighted, and scaled to unit norm, so that no threshold depends on units. Inner
 * products come from a stored Gram matrix or, on demand, from stored rows.
 */
#ifndef SBL_DESIGN_H
#define SBL_DESIGN_H

#include "data.h"

/* A column in the user's units. */
typedef struct sbl_column {
    double mean;
    double sd;
    double minimum;
    double maximum;
    double norm; /* what it was divided by; 0 if it is constant and so cannot be used */
} sbl_column;

typedef struct sbl_design {
    int n_features;
    bool intercept;
    double weight;       /* the sum of the row weights */
    double n;            /* the paper's N: that sum, less 1 for an intercept */
    double rounding;     /* the error to expect in an inner product */
    double prior_square; /* what a prior on the noise adds to tᵀt */
    sbl_column *columns;
    sbl_column target;
    double *target_products; /* Φᵀt */
    double *gram;            /* ΦᵀΦ in both triangles, or NULL */
    /* The rest is for a design without a Gram matrix. */
    int n_rows;
    double *rows; /* Φ, a row after another */
    double *target_rows;
} sbl_design;

/* tᵀt. A constant target is all zeros, and its unit is 1. */
static inline double sbl_target_square(const sbl_design *design)
{
    return design->target.norm > 0 ? 1 + design->prior_square : 0;
}

static inline double sbl_target_unit(const sbl_design *design)
{
    return design->target.norm > 0 ? design->target.norm : 1;
}

/* A design whose columns are yet to be measured. */
void sbl_design_start(const sbl_env *env, sbl_design *design, int n_features, bool intercept,
                      double weight, int64_t n_rows);

/* Completes a column from its centred sum of squares. Returns false if that is out of range. */
bool sbl_design_measure(const sbl_design *design, sbl_column *column, double squares);

/* From moments whose dense column 0 is the target, with all weights times `weight_scale`. */
sbl_status sbl_design_from_moments(const sbl_env *env, const sbl_moments *moments,
                                   const sbl_layout *layout, double weight_scale, bool intercept,
                                   sbl_design *design);

/* Overwrites the table's x and y and uses them as its own, so the table must outlive it. */
sbl_status sbl_design_from_table(const sbl_env *env, sbl_table *table, bool intercept,
                                 sbl_design *design);

/* Picks between the two. The data is left as it was. */
sbl_status sbl_design_from_data(const sbl_env *env, const sbl_data *data, const sbl_layout *layout,
                                bool weights_are_counts, bool intercept, sbl_design *design);

/* Computes the whole Gram matrix of a design that has rows, and uses it from then on. */
void sbl_design_store_gram(const sbl_env *env, sbl_design *design);

/* Frees all but a table's rows. */
void sbl_design_free(const sbl_env *env, sbl_design *design);

/* Writes the lower triangle of the Gram matrix of the listed features. */
void sbl_design_gram(const sbl_env *env, const sbl_design *design, const int *features, int count,
                     double *gram, int ld);

/* Writes Φᵀφ for one feature. */
void sbl_design_gram_column(const sbl_design *design, int feature, double *column);

/* Writes Φᵀ(t - Φ_A w), where A lists the features that have the weights w. */
void sbl_design_residual_products(const sbl_env *env, const sbl_design *design, const int *features,
                                  const double *weights, int count, double *products);

/*
 * Walks over Φᵀ Φ_A L⁻ᵀ, a block of features at a time, where A lists some features and L is a
 * lower triangular matrix of that size.
 */
typedef struct sbl_projection {
    int first;
    int count;
    int block;      /* the largest count */
    double *values; /* count × size, column-major; the caller may overwrite it */
    const sbl_design *design;
    const int *basis;
    int size;
    const double *factor;
    double *whitened;
} sbl_projection;

sbl_projection sbl_projection_start(const sbl_env *env, const sbl_design *design, const int *basis,
                                    int size, const double *factor);
/* Frees the walk's memory when it returns false. */
bool sbl_projection_next(const sbl_env *env, sbl_projection *projection);

/*
 * Where L Lᵀ = Φ_Aᵀ Φ_A + diag(precision) and `projected` is L⁻¹ Φ_Aᵀ t, gives φᵀC⁻¹φ and φᵀC⁻¹t
 * for each feature of the block: the sparsity and quality of Tipping and Faul (2003).
 */
void sbl_projection_scores(const sbl_projection *projection, const double *projected,
                           double *sparsity, double *quality);

#endif
