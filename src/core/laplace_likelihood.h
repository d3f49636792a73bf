/* The log likelihood of classes or counts at some weights, and its derivatives. */
#ifndef SBL_LAPLACE_LIKELIHOOD_H
#define SBL_LAPLACE_LIKELIHOOD_H

#include "laplace_terms.h"

/* `n_classes` is 0 for counts. */
sbl_likelihood sbl_likelihood_create(sbl_laplace_table *table, int n_classes);
void sbl_likelihood_free(sbl_likelihood *likelihood);

/* The error to expect in the log likelihood, in nats. */
double sbl_likelihood_rounding(const sbl_likelihood *likelihood);

/* A walk over the blocks of rows, at a mode's weights. */
typedef struct sbl_walk {
    const sbl_likelihood *likelihood;
    const sbl_mode *mode;
    int *features;          /* of the mode's terms */
    int *starts;            /* of each predictor's terms, and their end */
    const double **columns; /* the block's values of each term */
    sbl_row_block block;
    sbl_fit_sums sums; /* of the blocks so far */
} sbl_walk;

sbl_walk sbl_walk_start(const sbl_likelihood *likelihood, const sbl_mode *mode);
/* Frees the walk's memory when it returns false. */
bool sbl_walk_next(sbl_walk *walk);

/*
 * Writes each term's column in the block times its class's probability and the root of the row's
 * weight. Between two classes, the Hessian is the product of these.
 */
void sbl_walk_coupling(const sbl_walk *walk, double *columns);

/* Sets the likelihood and gradient at the mode's weights, and the Gram matrix if it is cheap. */
void sbl_mode_evaluate(const sbl_likelihood *likelihood, sbl_mode *mode);

/* Gives an evaluated mode a Gram matrix with at most this drift, and tells whether it is new. */
bool sbl_mode_require_gram(sbl_likelihood *likelihood, sbl_mode *mode, double drift);

#endif
