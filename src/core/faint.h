/*
 * On wide data most γ are small and alike, and their columns add up to a well-conditioned part of
 * Σt. Far from a peak, single precision serves for those faint columns, at twice the speed.
 */
#ifndef SBL_FAINT_H
#define SBL_FAINT_H

#include "env.h"

typedef struct sbl_faint {
    int order; /* of Σt */
    int count;
    double unit;    /* the largest √γ of a faint column */
    float *columns; /* R Γ^½ / unit */
    float *square;  /* of that order */
} sbl_faint;

sbl_faint sbl_faint_create(const sbl_env *env, int order, int most);
void sbl_faint_free(const sbl_env *env, sbl_faint *faint);

/* Appends a column of R, whose γ must not be above unit². */
void sbl_faint_append(sbl_faint *faint, const double *column, double root_gamma);

/* Adds the columns' R Γ Rᵀ to a lower triangle. */
void sbl_faint_add_square(const sbl_env *env, sbl_faint *faint, double *sum);

/* After that, whether their rounding error is small beside each pivot of the sum's factor L. */
bool sbl_faint_is_accurate(const sbl_faint *faint, const double *factor);

/* Writes each column's γ ‖L⁻¹ r‖² to squares[place[k]], and uses the columns up. */
void sbl_faint_whiten(const sbl_env *env, sbl_faint *faint, const double *factor, const int *place,
                      double *squares);

#endif
