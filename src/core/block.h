/* Passes over a block of rows: column means, and centring. */
#ifndef SBL_BLOCK_H
#define SBL_BLOCK_H

#include "env.h"

#define SBL_END_OF_ROW (-1)

/* Some rows, one after another. A value is missing (NaN) only in a row that has an indicator. */
typedef struct sbl_block {
    int n_rows;
    int width;
    double *values;
    const double *weights;     /* NULL if all are 1 */
    const int32_t *indicators; /* each row's list, then SBL_END_OF_ROW; NULL if no row has any */
} sbl_block;

/* For each column. A pass sets the sums, widens the ranges, and adds to the products. */
typedef struct sbl_totals {
    double *sum; /* of weighted deviations */
    double *minimum;
    double *maximum;
    double *products;
} sbl_totals;

double sbl_block_weight(const sbl_block *block);

/*
 * Gives, in place of the sums, the column means of the block together with old rows of mean
 * `origin`. With no old rows, any row serves as the origin. It takes no products.
 */
void sbl_block_means(const sbl_block *block, const double *origin, double old_weight,
                     sbl_totals totals);

/*
 * Both replace each value with its deviation from `origin` times the root of its row's weight, or
 * with 0 if it is missing. The products are of these with the first column, or with themselves.
 */
void sbl_block_center(const sbl_block *block, const double *origin, sbl_totals totals);
void sbl_block_center_and_square(const sbl_block *block, const double *origin, sbl_totals totals);

#endif
