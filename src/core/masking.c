#include "masking.h"

#include <float.h>
#include <math.h>

/* The bulk of a masked feature spreads over less than this share of its SD. */
#define WIDEST_BULK 0.2
/* Below this its prior variance would overflow. */
#define NARROWEST_BULK 1e-100
#define TRIMMING_PASSES 8
/* The effect of one SD of a masked feature's bulk from which its second climb starts. */
#define FIRST_BULK_EFFECT 1e-3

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
static bulk trim(const sbl_laplace_table *table, int feature, bulk wider)
{
    double weight = 0;
    bulk inner = {0, 0};

    for (int i = 0; i < table->n_rows; i++) {
        double value = table->values[i * table->stride + table->place[feature]];
        double row_weight = sbl_row_weight(table, i);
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

void sbl_unmask(sbl_laplace_table *table)
{
    for (int j = 0; j < table->n_features; j++) {
        const sbl_column *column = &table->design.columns[j];
        bulk most = {column->mean, column->sd};

        for (int pass = 0; pass < TRIMMING_PASSES && may_be_masked(column); pass++) {
            bulk inner = trim(table, j, most);

            sbl_check_interrupts(table->env);
            /* Trimming an ordinary spread takes only about a fifth off it. */
            if (!(inner.sd < most.sd / 2))
                break;
            most = inner;
        }
        /* A bulk that varies only in its last bits is a constant. */
        if (!(most.sd < WIDEST_BULK * column->sd && most.sd > 4 * DBL_EPSILON * fabs(most.center)))
            continue;
        table->bulk[j] = fmax(most.sd / column->sd, NARROWEST_BULK);
        if (table->design.intercept)
            table->center[table->place[j]] = most.center;
    }
}

/* The mode with a feature in every class, under a prior that suits its bulk. A flat one stays. */
static sbl_mode mode_with(const sbl_laplace_search *search, int feature)
{
    sbl_likelihood *likelihood = search->likelihood;
    double bulk_gamma = sbl_bulk_gamma(likelihood->table, feature);
    double *gamma = sbl_mode_by_term(likelihood, &search->mode);

    for (int term = feature; term < likelihood->n_terms; term += likelihood->n_features + 1) {
        if (!sbl_is_kept(search, feature))
            gamma[term] = bulk_gamma;
    }

    sbl_mode mode = sbl_mode_from_gamma(likelihood, gamma, gamma + likelihood->n_terms);
    double largest = 0;

    /*
     * Newton's method leaves a far row behind one unit of log odds at a time, and soon gains too
     * little to go on. It has then found the direction, so leap ahead along it.
     */
    sbl_mode_find(likelihood, &mode, 1e-4);
    for (int k = 0; k < mode.size; k++) {
        if (sbl_term_feature(likelihood, mode.terms[k]) == feature)
            largest = fmax(largest, fabs(mode.weights[k]) / sqrt(bulk_gamma));
    }

    sbl_mode leap = sbl_mode_copy(search->env, &mode);

    for (int k = 0; largest > 0 && k < mode.size; k++) {
        if (sbl_term_feature(likelihood, mode.terms[k]) == feature)
            leap.weights[k] *= fmax(FIRST_BULK_EFFECT / largest, 1);
    }
    sbl_mode_find(likelihood, &leap, 1e-8);
    sbl_mode_free(search->env, &mode);
    sbl_free(search->env, gamma);
    return leap;
}

bool sbl_try_masked_features(sbl_laplace_search *search)
{
    sbl_likelihood *likelihood = search->likelihood;
    int m = search->design->n_features;
    bool *in = SBL_ZEROS(search->env, bool, m + 1);
    int n_in = sbl_flag_features(likelihood, &search->mode, in);
    bool added = false;

    for (int j = 0; j < m; j++) {
        if (likelihood->table->bulk[j] == 1 || !(search->records[j].allowed || in[j]) ||
            (!in[j] && n_in >= search->rules.max_features))
            continue;

        sbl_mode trial = mode_with(search, j);
        /* A feature that is in may have a weight that suits only its far values. */
        double price = in[j] ? SBL_VARIANCE_PRICE : sbl_feature_price(search, n_in);

        if (trial.log_evidence - search->mode.log_evidence > price) {
            sbl_adopt_mode(search, trial);
            added = true;
            n_in += !in[j];
        } else {
            sbl_mode_free(search->env, &trial);
        }
    }
    sbl_free(search->env, in);
    return added;
}
