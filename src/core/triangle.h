/*
 * A design cut down to as many rows as its rank: R and z with RᵀR = ΦᵀΦ and Rᵀz = Φᵀt. The paper's
 * Σt is then a square matrix of that order, whether the data is tall or wide, and it stays positive
 * definite as σ² goes to 0.
 *
 * R's last columns are the basis, a lower triangle. It ends with the kept features, so dropping the
 * last rows projects them out. Before those come the features with the largest γ, which grades Σt
 * so that no spread of γ costs accuracy.
 */
#ifndef SBL_TRIANGLE_H
#define SBL_TRIANGLE_H

#include "design.h"

typedef struct sbl_triangle {
    int n_rows;
    int n_columns;
    int n_kept;     /* of both rows and columns */
    bool lost_kept; /* a feature to keep was left out, because the others explain it */
    int *feature;   /* of each column */
    double *matrix; /* R, column-major */
    double *target; /* z */
    double n;       /* the design's N less n_kept */
    double outside; /* ‖t‖² - ‖z‖², which no weights explain; 0 if that is below the floor */
    double floor; /* a sum of squares below this is rounding error */
} sbl_triangle;

/*
 * `gamma` is 0 for a feature to leave out and INFINITY for one to keep. Constant features, and
 * those that the kept ones explain, are left out too.
 */
sbl_triangle sbl_triangle_from_design(const sbl_env *env, const sbl_design *design,
                                      const double *gamma);
void sbl_triangle_free(const sbl_env *env, sbl_triangle *triangle);

#endif
