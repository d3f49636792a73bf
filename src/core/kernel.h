/*
 * A kernel as a feature map: feature j of x is k(x, centre j). A kernel model is a linear model
 * on those features.
 */
#ifndef SBL_KERNEL_H
#define SBL_KERNEL_H

#include "settings.h"

#include <math.h>

/* Input i enters the kernel as (x[i] - shift[i]) / scale[i], or as 0 if its scale is 0. */
typedef struct sbl_kernel_function {
    sbl_kernel_kind kind;
    double length_scale;
    int degree;
    int n_inputs;
    double *shift;
    double *scale;
    double grid; /* if not 0, that is rounded to a multiple of this; never in a stored model */
} sbl_kernel_function;

typedef struct sbl_points {
    int count;
    double *values; /* in the user's units, a point after another */
    double *scaled; /* as the kernel sees them, an input after another */
} sbl_points;

/* What a model needs for its predictions and their variance to hold for new rows. */
typedef struct sbl_kernel_doubt {
    double excess_variance; /* by which new rows are expected to miss the posterior's variance */
    sbl_points landmarks;   /* the data lies within `radius` of these */
    double radius;
    double reach; /* the distance past the radius over which the data stops being a guide */
    double target_mean;
    double target_variance;
    double *fallback; /* for each output, its predictor far from the data; NULL to extrapolate */
} sbl_kernel_doubt;

typedef struct sbl_kernel {
    sbl_kernel_function function;
    sbl_points centers;
    sbl_kernel_doubt doubt;
} sbl_kernel;

static inline bool sbl_kernel_uses_distance(sbl_kernel_kind kind)
{
    return kind == SBL_RBF || kind == SBL_LAPLACIAN;
}

static inline double sbl_kernel_input(const sbl_kernel_function *function, int i, double value)
{
    double input = function->scale[i] > 0 ? (value - function->shift[i]) / function->scale[i] : 0;

    return function->grid > 0 ? rint(input / function->grid) * function->grid : input;
}

/* Fills in `scaled` from `values`. */
void sbl_points_scale(const sbl_kernel_function *function, sbl_points *points);

/* Takes over `values`. */
sbl_points sbl_points_create(const sbl_env *env, const sbl_kernel_function *function, int count,
                             double *values);
void sbl_points_free(const sbl_env *env, sbl_points *points);

/* The squared distance from x to each point. */
void sbl_points_distances(const sbl_kernel_function *function, const sbl_points *points,
                          const double *x, double *squares);

/* Turns squared distances or inner products into the kernel's values. */
void sbl_kernel_apply(const sbl_kernel_function *function, int count, double *restrict values);

/*
 * The features of one row, one for each centre, and after them the trust that the fit deserves
 * there. That is 1 near the data, and falls to 0 far from it if there is a fallback.
 */
void sbl_kernel_features(const sbl_kernel *kernel, const double *x, double *features);

/* The features of many rows, with those of row r starting at features[r * stride]. */
void sbl_kernel_block(const sbl_env *env, const sbl_kernel_function *function,
                      const sbl_points *centers, const double *x, int n_rows, double *features,
                      int stride);

#define SBL_MAX_LANDMARKS 64

/* What to add to the posterior's predictive variance at x, where it predicts `mean`. */
double sbl_kernel_extra_variance(const sbl_kernel *kernel, const double *x, double mean);

#endif
