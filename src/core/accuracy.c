#include "accuracy.h"

#include <math.h>

/* Errors E in H and e in Φᵀt move the weights by H⁻¹(e - Eμ), and their entries are independent. */
int sbl_trusted_digits(const sbl_design *design, const sbl_solution *solution,
                       const double *inverse)
{
    int size = solution->n_active;
    double pull = 1; /* ‖e - Eμ‖² for each entry, in units of rounding error */
    double worst = 0;

    /* Past rounding error, a column that repeats others looks like one that only nearly does. */
    if (solution->lost_kept)
        return 0;
    for (int k = 0; k < size; k++)
        pull += solution->mean[k] * solution->mean[k];
    for (int k = 0; k < size; k++) {
        const double *column = inverse + (size_t)k * size;
        double square = 0;
        double scale =
            fmax(solution->mean[k] * solution->mean[k], solution->noise_variance * column[k]);

        for (int i = 0; i < size; i++)
            square += column[i] * column[i];
        worst = fmax(worst, pull * square / scale);
    }
    return (int)fmax(0, fmin(SBL_MOST_DIGITS, -log10(design->rounding * sqrt(worst))));
}
