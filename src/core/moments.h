/*
 * Weighted means and centred second moments of a table, in memory independent of its rows.
 *
 * A table has dense columns and indicators: 0/1 columns, given for each row as the list of those
 * that are 1. A dense value may be missing (NaN), in which case its column's missing indicator is
 * on. A missing value counts as the mean of the values that are present.
 */
#ifndef SBL_MOMENTS_H
#define SBL_MOMENTS_H

#include "block.h"

#define SBL_NONE (-1)

typedef struct sbl_moments {
    int n_dense;
    int n_indicators;
    int indicator_capacity;
    int64_t n_rows;
    double weight;
    double *mean; /* this and the next two: one for each dense column */
    double *minimum;
    double *maximum;
    double *comoment;        /* n_dense × n_dense, lower triangle: Σ w (x - mean)(x - mean)ᵀ */
    double *cross;           /* n_dense for each indicator: Σ w (x - mean) over its rows */
    double *pairs;           /* packed triangle: the weight of the rows that have both indicators */
    int64_t *indicator_rows; /* the number of rows that have each indicator */
} sbl_moments;

static inline size_t sbl_pair_index(int i, int j)
{
    return (size_t)SBL_MAX(i, j) * (SBL_MAX(i, j) + 1) / 2 + SBL_MIN(i, j);
}

static inline double sbl_indicator_weight(const sbl_moments *moments, int indicator)
{
    return moments->pairs[sbl_pair_index(indicator, indicator)];
}

sbl_moments *sbl_moments_create(const sbl_env *env, int n_dense);
void sbl_moments_free(const sbl_env *env, sbl_moments *moments);

/* Raises the number of indicators. The new ones are off in every row so far. */
void sbl_moments_reserve(const sbl_env *env, sbl_moments *moments, int n_indicators);

/*
 * `missing` gives each dense column's missing indicator or SBL_NONE, and is NULL if none has one.
 * Overwrites the block's values, and returns where its indicator lists end.
 */
const int32_t *sbl_moments_add(const sbl_env *env, sbl_moments *moments, const int *missing,
                               const sbl_block *block);

/*
 * Adds the rows behind `from`. Its dense column d is column dense_map[d] of `into`, and likewise
 * its indicators, which SBL_NONE drops. `missing` is in the numbering of `into`. Dense columns that
 * nothing maps to are missing in all of those rows, and their indicators are turned on.
 */
void sbl_moments_merge(const sbl_env *env, sbl_moments *into, const int *missing,
                       const sbl_moments *from, const int *dense_map, const int *indicator_map);

/* Multiplies every row's weight. */
void sbl_moments_scale(sbl_moments *moments, double factor);

/* The centred moment of two columns, where the indicators are numbered after the dense ones. */
static inline double sbl_moments_entry(const sbl_moments *moments, int i, int j)
{
    int n = moments->n_dense;
    int low = SBL_MIN(i, j);
    int high = SBL_MAX(i, j);

    if (high < n)
        return moments->comoment[high + (size_t)low * n];
    if (low < n)
        return moments->cross[(size_t)(high - n) * n + low];
    return moments->pairs[sbl_pair_index(high - n, low - n)] -
           sbl_indicator_weight(moments, high - n) *
               (sbl_indicator_weight(moments, low - n) / moments->weight);
}

#endif
