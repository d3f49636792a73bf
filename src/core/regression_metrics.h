/* Mergeable sums that score predictions against their targets. */
#ifndef SBL_REGRESSION_METRICS_H
#define SBL_REGRESSION_METRICS_H

/* All zeros for no rows. The host stores it as an array of doubles. */
typedef struct sbl_error_sums {
    double count;
    double mean;   /* of the targets */
    double spread; /* their sum of squares about that mean */
    double squared_error;
    double absolute_error;
} sbl_error_sums;

/* NaN where a score has no meaning: all for no rows, and r2 for a constant target. */
typedef struct sbl_error_scores {
    double rmse;
    double mae;
    double r2;
} sbl_error_scores;

void sbl_errors_add(sbl_error_sums *sums, double target, double predicted);
void sbl_errors_merge(sbl_error_sums *into, const sbl_error_sums *from);
sbl_error_scores sbl_errors_score(const sbl_error_sums *sums);

#endif
