/* The Bernoulli, softmax and Poisson laws: from a row's predictors to its log likelihood. */
#ifndef SBL_LAPLACE_FAMILY_H
#define SBL_LAPLACE_FAMILY_H

#include "laplace_table.h"

typedef struct sbl_law {
    const sbl_laplace_table *table;
    int n_classes;       /* 0 for counts */
    int n_predictors;    /* 1, or one for each class of a softmax */
    double *baseline;    /* each predictor's value in a model with no features */
    double *class_sizes; /* under the row weights */
    bool amounts;        /* the counts are not whole, and so have no natural unit */
    double saturated;    /* the log likelihood of a perfect fit */
    double rounding;     /* the error to expect in the log likelihood of counts */
    double *log_count;   /* log y, or 0 where y is */
} sbl_law;

/* A block of rows at some weights. Its arrays hold SBL_BLOCK_ROWS values for each predictor. */
typedef struct sbl_row_block {
    int first;
    int count;
    double *mean;      /* the predictor η, which a softmax replaces with p */
    double *residual;  /* the row's weight times y - mean */
    double *curvature; /* the row's weight times p(1 - p) or λ */
    const double *weight;
    double *lines; /* the memory of the first three */
} sbl_row_block;

/* Sums over rows, under their weights. All but the first are for counts. */
typedef struct sbl_fit_sums {
    double shortfall; /* of the log likelihood from the saturated one: half the deviance */
    double squared_error;
    double rate;
    double squared_rate;
} sbl_fit_sums;

sbl_law sbl_law_create(const sbl_laplace_table *table, int n_classes);
void sbl_law_free(sbl_law *law);

sbl_row_block sbl_row_block_create(const sbl_law *law);
void sbl_row_block_free(const sbl_law *law, sbl_row_block *block);

/* Completes a block that has its predictors, and adds it to the sums. */
void sbl_law_apply(const sbl_law *law, sbl_row_block *block, sbl_fit_sums *sums);

/* The variance of counts over their mean, about a fit of `n_fitted` weights. 1 for classes. */
double sbl_law_dispersion(const sbl_law *law, const sbl_fit_sums *sums, int n_fitted);

#endif
