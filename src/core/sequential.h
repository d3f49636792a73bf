/*
 * The sequential solver (Tipping and Faul, 2003): it raises the evidence, less a price on each
 * feature, by adding, re-estimating or deleting one feature at a time, best gain first.
 */
#ifndef SBL_SEQUENTIAL_H
#define SBL_SEQUENTIAL_H

#include "solution.h"

/* Gains this close, relatively, are ties. A tie goes to the lowest feature. */
#define SBL_TIE 1e-9

typedef struct sbl_search {
    double noise_variance; /* in the design's units; 0 if it is estimated */
    /*
     * Feature K + 1 costs max(least_price, log((population - K)/max(K, 1))) nats, and its
     * surcharge. All zeros give the paper's objective.
     */
    double least_price;
    double population;
    /*
     * If not 0, the rows that measure the noise. Each chosen feature uses up more than one, and
     * then chance fits gain more. So the price is stretched by n/(n - 1 - 1.5 K), up to four times.
     */
    double n;
    const double *surcharge; /* for each feature, or NULL */
    int max_features;        /* kept ones included */
    int64_t max_iterations;  /* a bound on solution->iterations */
    double tolerance;        /* the least gain that is worth a step */
} sbl_search;

double sbl_price(const sbl_search *search, int n_paid_for);

static inline double sbl_surcharge(const sbl_search *search, int feature)
{
    return search->surcharge ? search->surcharge[feature] : 0;
}

/* The evidence of an evaluated solution, less the price of its features. */
double sbl_priced_evidence(const sbl_search *search, const sbl_solution *solution);

/* Climbs from the given solution, which may be empty, and leaves it evaluated. */
void sbl_sequential_solve(const sbl_env *env, const sbl_design *design, const sbl_search *search,
                          sbl_solution *solution);

#endif
