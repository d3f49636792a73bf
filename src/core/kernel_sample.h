/* Drawing rows for a kernel fit, with the same result for any order and any units. */
#ifndef SBL_KERNEL_SAMPLE_H
#define SBL_KERNEL_SAMPLE_H

#include "data.h"
#include "kernel.h"

/* Rows in a shuffled order that only their values decide, so any prefix is a random sample. */
typedef struct sbl_sample {
    sbl_table table;
    int *place; /* rows with equal inputs have the same place */
    int n_places;
} sbl_sample;

/* Replaces the table's arrays, and shares the new ones with it. */
sbl_sample sbl_sample_create(const sbl_env *env, sbl_table *table);

/*
 * For each row, the weight that has to be left out with it for it to be new to a fit. That is its
 * own, unless it has exact copies, as from a join.
 */
double *sbl_sample_copies(const sbl_env *env, const sbl_sample *sample, bool weights_are_counts);

/* The first rows with distinct inputs: `most` of them, or as many as there are. */
int *sbl_sample_distinct(const sbl_env *env, const sbl_sample *sample, int most, int *count);

sbl_points sbl_rows_points(const sbl_env *env, const sbl_table *table,
                           const sbl_kernel_function *function, const int *rows, int count);

/* Positions in `rows`, in order of their first input, then of their second, and so on. */
int *sbl_rows_order(const sbl_env *env, const sbl_table *table, const int *rows, int count);

/* The geometric mean of the distance from a point to its nearest neighbour. */
double sbl_points_spacing(const sbl_env *env, const sbl_kernel_function *function,
                          const sbl_points *points);

/* Sets the landmarks and their radius. */
void sbl_sample_cover(const sbl_env *env, const sbl_sample *sample,
                      const sbl_kernel_function *function, sbl_kernel_doubt *doubt);

#endif
