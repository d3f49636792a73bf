#include "masking.h"

#include <math.h>

/* The bulk of a masked feature spreads over this range of shares; below it is rounding error. */
#define WIDEST_BULK 0.2
#define NARROWEST_BULK 1e-14
#define TRIMMING_PASSES 8

typedef struct bulk {
    double center;
    double sd;
} bulk;

/* Whether a column is lopsided or long-tailed enough to hide far values, and is not just 0 or 1. */
static bool may_be_masked(const sbl_column *column)
{
    double above = (column->maximum - column->mean) / column->sd;
    double below = (column->mean - column->minimum) / column->sd;

    return column->sd > 0 && (fmin(above, below) < 0.6 || fmax(above, below) > 7) &&
           !(column->minimum == 0 && column->maximum == 1 && above * below < 1 + 1e-12);
}

/* The values within 1.7 SDs of a centre, which leaves out a far group of up to a quarter. */
static bulk trim(const sbl_table *table, int feature, bulk wider)
{
    double weight = 0;
    bulk inner = {0, 0};

    for (int i = 0; i < table->n_rows; i++) {
        double value = table->x[(size_t)i * table->n_features + feature];
        double row_weight = table->weights ? table->weights[i] : 1;
        double deviation = value - inner.center;

        if (!(fabs(value - wider.center) <= 1.7 * wider.sd && row_weight > 0))
            continue;
        weight += row_weight;
        inner.center += deviation * (row_weight / weight);
        inner.sd += row_weight * deviation * (value - inner.center);
    }
    inner.sd = sqrt(inner.sd / weight);
    return inner;
}

double *sbl_unmask(const sbl_env *env, sbl_table *table, sbl_design *design)
{
    double *spreads = SBL_ZEROS(env, double, design->n_features);

    for (int j = 0; j < design->n_features; j++) {
        sbl_column *column = &design->columns[j];

        if (!may_be_masked(column))
            continue;

        bulk all = {design->intercept ? 0 : column->mean / column->norm, column->sd / column->norm};
        bulk most = all;

        for (int pass = 0; pass < TRIMMING_PASSES && most.sd > NARROWEST_BULK * all.sd; pass++) {
            bulk inner = trim(table, j, most);

            sbl_check_interrupts(env);
            /* Trimming an ordinary spread takes only about a fifth off it. */
            if (!(inner.sd < most.sd / 2))
                break;
            most = inner;
        }
        if (!(most.sd < WIDEST_BULK * all.sd && most.sd > NARROWEST_BULK * all.sd))
            continue;
        spreads[j] = most.sd / all.sd;
        if (!design->intercept)
            continue;
        column->mean += most.center * column->norm;
        for (int i = 0; i < table->n_rows; i++)
            table->x[(size_t)i * table->n_features + j] -= most.center;
    }
    return spreads;
}
