/*
 * The active features and some candidates, with all that a step needs to know about them: their
 * Gram matrix, swept on the active ones (Goodnight, 1979). With A active, P not, and H as in
 * solution.h, its blocks are
 *
 *     AA: -H⁻¹        PA: G_PA H⁻¹        PP: Φ_Pᵀ C⁻¹ Φ_P
 *
 * and the target's column holds μ and Φ_Pᵀ C⁻¹ t. Adding, re-estimating and deleting a feature are
 * all one symmetric rank-one update. Updates are queued and applied together by dsyrk; only the
 * diagonal and the target's column are kept current.
 */
#ifndef SBL_WORKING_SET_H
#define SBL_WORKING_SET_H

#include "solution.h"

typedef struct sbl_working_set {
    int size;
    int n_active;
    int n_kept; /* in the first slots */
    int *feature;
    double *precision; /* INFINITY for a feature that is out */
    double *diagonal;
    double *target;
    double residual; /* guarded, as in solution.h */
    double *column;  /* the slot last loaded */
    double *gram;    /* unswept; this and `matrix` are lower triangles of order size + 1 */
    double *matrix;
    double *queue; /* added updates fill it from the left, and subtracted ones from the right */
    int n_added;
    int n_subtracted;
} sbl_working_set;

/* The solution must have been evaluated. */
void sbl_working_set_build(const sbl_env *env, const sbl_design *design,
                           const sbl_solution *solution, const int *candidates, int n_candidates,
                           sbl_working_set *set);
void sbl_working_set_free(const sbl_env *env, sbl_working_set *set);

static inline size_t sbl_working_set_index(const sbl_working_set *set, int i, int j)
{
    return SBL_MAX(i, j) + (size_t)SBL_MIN(i, j) * (set->size + 1);
}

/* Brings one column up to date, in set->column. */
void sbl_working_set_load(sbl_working_set *set, int slot);

/* Gives the slot last loaded a new precision. */
void sbl_working_set_change(const sbl_env *env, sbl_working_set *set, int slot, double precision);

/* Brings the off-diagonal entries of set->matrix up to date. */
void sbl_working_set_settle(const sbl_env *env, sbl_working_set *set);

/* Replaces the solution's features and precisions. */
void sbl_working_set_store(const sbl_env *env, const sbl_working_set *set, sbl_solution *solution);

#endif
