#include "rarity.h"

#include <math.h>

/* The noise that is guarded against: Student's t on 3 degrees of freedom, P(|ε| > rσ) ≈ 0.42/r³. */
#define TAIL_MASS 0.42
/* The number of features that outliers may buy in one fit, on average. */
#define BOUGHT_BY_OUTLIERS 0.15
/* What the other rows may add to the z of a feature that holds an outlier. */
#define ORDINARY_Z 2.0

/*
 * Rows for each one that carries the column: (1 - p)/p for a 0/1 column with a share p of ones, and
 * about 1 for a normal one. A column that is mostly 0 with both signs is far out at both ends.
 */
static double rarity(const sbl_column *column, double normal_reach_squared)
{
    double above = (column->maximum - column->mean) / column->sd;
    double below = (column->mean - column->minimum) / column->sd;

    return SBL_MAX(SBL_MAX(above, below) / SBL_MIN(above, below),
                   above * below - normal_reach_squared);
}

/* The worst that any noise can do to the variance of a 0/1 column's z (Kearns and Saul, 1998). */
static double worst_inflation(double odds)
{
    return odds > 1 + 1e-6 ? (odds - 1 / odds) / (2 * log(odds)) : 1;
}

double *sbl_rarity_surcharges(const sbl_env *env, const sbl_design *design, double population,
                              double noise_variance)
{
    const sbl_column *target = &design->target;
    double usual_score = 2 * log(population) + 2; /* roughly the z² that the usual price asks */
    double usual_z_cubed = usual_score * sqrt(usual_score);
    double normal_reach_squared = 2 * log(design->weight) + 10;
    /* In units of σ. No residual is likely to lie further out than the target itself does. */
    double largest_outlier = fmax(target->maximum - target->mean, target->mean - target->minimum) /
                             sbl_target_unit(design) / sqrt(noise_variance);
    double *surcharges = NULL;

    for (int j = 0; j < design->n_features; j++) {
        if (!(design->columns[j].sd > 0))
            continue;

        double odds = SBL_MIN(rarity(&design->columns[j], normal_reach_squared), design->weight);
        /* An outlier of r σ in one of the column's rows adds r times this to its z. */
        double leverage = sqrt(fmax(odds, 1) / design->weight);
        double safe_z_cubed = TAIL_MASS * leverage * population / BOUGHT_BY_OUTLIERS;

        if (safe_z_cubed <= usual_z_cubed)
            continue;

        /* Any one of the three bounds is enough. */
        double safe_z = fmin(cbrt(safe_z_cubed), largest_outlier * leverage + ORDINARY_Z);
        double safe_score = fmin(safe_z * safe_z, usual_score * worst_inflation(odds));

        if (safe_score <= usual_score)
            continue;
        if (!surcharges)
            surcharges = SBL_ZEROS(env, double, design->n_features);
        surcharges[j] = (safe_score - usual_score) / 2;
    }
    return surcharges;
}
