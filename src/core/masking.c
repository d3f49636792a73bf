#include "masking.h"

#include <float.h>
#include <math.h>

/* The bulk of a masked feature spreads over less than this share of its SD. */
#define WIDEST_BULK 0.2
/* Below this its prior variance would overflow. */
#define NARROWEST_BULK 1e-100
#define TRIMMING_PASSES 8
/* This leaves out a far group of up to a quarter of the rows. */
#define TRIMMED_SDS 1.7
/* The effect of one SD of a masked feature's bulk from which its second climb starts. */
#define FIRST_BULK_EFFECT 1e-3

typedef struct bulk {
    double center;
    double sd;
} bulk;

/* The values within TRIMMED_SDS of a centre. */
static bulk trim(const sbl_laplace_table *table, int feature, bulk wider)
{
    double weight = 0;
    bulk inner = {0, 0};

    sbl_check_interrupts(table->env);
    for (int i = 0; i < table->n_rows; i++) {
        double value = table->values[i * table->stride + table->place[feature]];
        double row_weight = sbl_row_weight(table, i);
        double deviation = value - inner.center;

        if (!(fabs(value - wider.center) <= TRIMMED_SDS * wider.sd && row_weight > 0))
            continue;
        weight += row_weight;
        inner.center += deviation * (row_weight / weight);
        inner.sd += row_weight * deviation * (value - inner.center);
    }
    inner.sd = sqrt(inner.sd / weight);
    return inner;
}

/* Trimming takes about a fifth off an ordinary spread, and all off a rare flag or a sentinel. */
static bool is_core_of(bulk inner, bulk wider)
{
    return inner.sd < wider.sd / 2 && inner.sd > 4 * DBL_EPSILON * fabs(inner.center);
}

static bulk find_bulk(const sbl_laplace_table *table, int feature)
{
    const sbl_column *column = &table->design.columns[feature];
    double above = (column->maximum - column->mean) / column->sd;
    double below = (column->mean - column->minimum) / column->sd;
    bulk most = {column->mean, column->sd};

    /* The product is 1 for two values alone (Bhatia and Davis, 2000), and near it for two groups.
     */
    if (!(column->sd > 0) ||
        (column->minimum == 0 && column->maximum == 1 && above * below < 1 + 1e-12))
        return most;
    if (above * below < 1.2) {
        bulk high = trim(table, feature, (bulk){column->maximum, above * most.sd / TRIMMED_SDS});
        bulk low = trim(table, feature, (bulk){column->minimum, below * most.sd / TRIMMED_SDS});
        bulk heavier = above < below ? high : low;
        bulk chosen = is_core_of(heavier, most) ? heavier : above < below ? low : high;

        if (!is_core_of(chosen, most))
            return most;
        most = chosen;
    } else if (fmin(above, below) > 0.6 && fmax(above, below) < 7) {
        return most; /* neither lopsided nor long-tailed */
    }
    for (int pass = 0; pass < TRIMMING_PASSES; pass++) {
        bulk inner = trim(table, feature, most);

        if (!is_core_of(inner, most))
            break;
        most = inner;
    }
    return most;
}

void sbl_unmask(sbl_laplace_table *table)
{
    for (int j = 0; j < table->n_features; j++) {
        const sbl_column *column = &table->design.columns[j];
        bulk most = find_bulk(table, j);

        if (!(most.sd < WIDEST_BULK * column->sd))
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
        if (likelihood->table->bulk[j] == 1 || !(sbl_is_optional(search, j) || in[j]) ||
            (!in[j] && n_in >= search->rules.max_features))
            continue;

        sbl_mode trial = mode_with(search, j);
        /* A feature that is in may have a weight that suits only its far values. */
        double price = in[j] ? SBL_VARIANCE_PRICE : sbl_feature_price(search, n_in);

        if (trial.log_evidence - search->mode.log_evidence > price) {
            sbl_adopt_mode(search, trial);
            for (int term = j; term < likelihood->n_terms; term += m + 1)
                search->records[term] =
                    (sbl_term_record){.allowed = sbl_is_optional(search, j), .unmasked = true};
            added = true;
            n_in += !in[j];
        } else {
            sbl_mode_free(search->env, &trial);
        }
    }
    sbl_free(search->env, in);
    return added;
}
