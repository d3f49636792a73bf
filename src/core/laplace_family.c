#include "laplace_family.h"

#include "vector_exp.h"

#include <float.h>
#include <math.h>

#define KNOWN_COUNTS 128
/* Whole numbers with a dispersion below this are rounded amounts. */
#define TOO_REGULAR 0.25
#define ROUNDING_VARIANCE (1.0 / 12)
/* The mean deviance of a Poisson count peaks at this, near a rate of 1.3. */
#define MOST_DEVIANCE 1.16
/* Counts stay counts if up to this share of them were split, or imputed. */
#define MOST_SPLIT_COUNTS 0.2
/* Of amounts, over their mean. Less would let rounding error in the likelihood pass for evidence.
 */
#define LEAST_DISPERSION 1e-8
/* Smaller odds count as 0, which keeps their products clear of slow subnormal numbers. */
#define LEAST_LOG_ODDS (-100.0)
/* So many factors, each at most the number of classes, cannot overflow. */
#define FACTORS_IN_A_LOG 64

/* log p(y | λ = y) = y log y - y - log y!, whose parts cancel for a large y. */
static double saturated_poisson(double y, double log_y)
{
    if (y > 1e3)
        return -0.5 * (log(2 * M_PI) + log_y) - 1 / (12 * y) + 1 / (360 * y * y * y);
    return y * log_y - y - lgamma(y + 1);
}

static double log_exposure(const sbl_laplace_table *table)
{
    double largest = -INFINITY;
    double sum = 0;

    if (!table->offset)
        return log(table->design.weight);
    for (int i = 0; i < table->n_rows; i++)
        largest = SBL_MAX(largest, table->offset[i]);
    for (int i = 0; i < table->n_rows; i++) {
        if (i % SBL_BLOCK_ROWS == 0)
            sbl_check_interrupts(table->env);
        sum += sbl_row_weight(table, i) * exp(table->offset[i] - largest);
    }
    return log(sum) + largest;
}

/* Half an event keeps a baseline finite where there is none. */
static double log_events(double events)
{
    return log(events > 0 ? events : 0.5);
}

static void prepare_counts(sbl_law *law)
{
    const sbl_laplace_table *table = law->table;
    double events = table->design.target.mean * table->design.weight;
    double saturated = 0;
    double positive = 0;
    double fractional = 0;
    /* Counts repeat, so each is worked out once while it holds its slot. */
    struct {
        double y;
        double log_y;
        double saturated;
    } known[KNOWN_COUNTS] = {0};

    law->log_count = SBL_NEW(table->env, double, table->n_rows);
    for (int i = 0; i < table->n_rows; i++) {
        double y = table->y[i];
        size_t slot = (size_t)(int64_t)y % KNOWN_COUNTS;

        if (known[slot].y != y) {
            sbl_check_interrupts(table->env);
            known[slot].y = y;
            known[slot].log_y = y > 0 ? log(y) : 0;
            known[slot].saturated = saturated_poisson(y, known[slot].log_y);
        }
        law->log_count[i] = known[slot].log_y;
        saturated += sbl_row_weight(table, i) * known[slot].saturated;
        positive += y > 0 ? sbl_row_weight(table, i) : 0;
        fractional += y > (double)(int64_t)y ? sbl_row_weight(table, i) : 0;
    }
    law->amounts = fractional > MOST_SPLIT_COUNTS * positive;
    law->saturated = saturated;
    law->rounding = 16 * DBL_EPSILON * events;
    law->baseline[0] = log_events(events) - log_exposure(table);
}

static void prepare_classes(sbl_law *law)
{
    const sbl_laplace_table *table = law->table;
    double *sizes = law->class_sizes = SBL_ZEROS(table->env, double, law->n_classes);

    for (int i = 0; i < table->n_rows; i++)
        sizes[(int)table->y[i]] += sbl_row_weight(table, i);
    for (int c = 0; c < law->n_predictors; c++)
        law->baseline[c] = log_events(sizes[law->n_predictors > 1 ? c : 1]) - log_events(sizes[0]);
}

sbl_law sbl_law_create(const sbl_laplace_table *table, int n_classes)
{
    sbl_law law = {
        .table = table,
        .n_classes = n_classes,
        .n_predictors = n_classes > 2 ? n_classes : 1,
    };

    law.baseline = SBL_NEW(table->env, double, law.n_predictors);
    if (n_classes > 0)
        prepare_classes(&law);
    else
        prepare_counts(&law);
    return law;
}

void sbl_law_free(sbl_law *law)
{
    sbl_free(law->table->env, law->baseline);
    sbl_free(law->table->env, law->class_sizes);
    sbl_free(law->table->env, law->log_count);
}

sbl_row_block sbl_row_block_create(const sbl_law *law)
{
    size_t size = (size_t)law->n_predictors * SBL_BLOCK_ROWS;
    double *lines = sbl_new_lines(law->table->env, 3 * size);
    double *space = sbl_aligned(lines);

    return (sbl_row_block){
        .mean = space, .residual = space + size, .curvature = space + 2 * size, .lines = lines};
}

void sbl_row_block_free(const sbl_law *law, sbl_row_block *block)
{
    sbl_free(law->table->env, block->lines);
}

/* Σ weight × log(1 + odds). Without row weights, one log serves many rows. */
static inline double sum_of_logs(const sbl_law *law, const sbl_row_block *block, const double *odds)
{
    double sum = 0;

    for (int i = 0; law->table->weights && i < block->count; i++)
        sum += block->weight[i] * log(1 + odds[i]);
    for (int first = 0; !law->table->weights && first < block->count; first += FACTORS_IN_A_LOG) {
        int end = SBL_MIN(first + FACTORS_IN_A_LOG, block->count);
        double product = 1;

#pragma omp simd reduction(* : product)
        for (int i = first; i < end; i++)
            product *= 1 + odds[i];
        sum += log(product);
    }
    return sum;
}

static inline double odds_of(double log_odds)
{
    return sbl_vector_exp(SBL_MAX(log_odds, LEAST_LOG_ODDS)) *
           (log_odds < LEAST_LOG_ODDS ? 0 : 1.0);
}

SBL_VECTORIZED static double apply_bernoulli(const sbl_law *law, sbl_row_block *block)
{
    const double *y = law->table->y + block->first;
    const double *weight = block->weight;
    const double *eta = block->mean;
    double *residual = block->residual;
    double *curvature = block->curvature;
    int count = block->count;
    double odds[SBL_BLOCK_ROWS]; /* of the less likely class */
    double shortfall = 0;

#pragma omp simd
    for (int i = 0; i < count; i++)
        odds[i] = odds_of(-fabs(eta[i]));
#pragma omp simd reduction(+ : shortfall)
    for (int i = 0; i < count; i++) {
        double sign = 2 * y[i] - 1;
        double margin = sign * eta[i];
        double larger = 1 / (1 + odds[i]);

        residual[i] = weight[i] * sign * (margin > 0 ? odds[i] : 1) * larger;
        curvature[i] = weight[i] * odds[i] * larger * larger;
        shortfall -= weight[i] * (margin > 0 ? 0 : margin);
    }
    return shortfall + sum_of_logs(law, block, odds);
}

/*
 * For a row's likeliest class, 1 - p is summed from the other classes. As a difference it would be
 * rounding error, which a far value would multiply until it hid all the other rows.
 */
SBL_VECTORIZED static double apply_softmax(const sbl_law *law, sbl_row_block *block)
{
    const double *y = law->table->y + block->first;
    const double *weight = block->weight;
    int count = block->count;
    double largest[SBL_BLOCK_ROWS];
    double likeliest[SBL_BLOCK_ROWS];
    double others[SBL_BLOCK_ROWS] = {0}; /* their odds against the likeliest */
    double inverse_total[SBL_BLOCK_ROWS];
    double shortfall = 0;

    for (int i = 0; i < count; i++) {
        largest[i] = block->mean[(size_t)y[i] * SBL_BLOCK_ROWS + i];
        likeliest[i] = y[i];
    }
    for (int c = 0; c < law->n_classes; c++) {
        const double *eta = block->mean + (size_t)c * SBL_BLOCK_ROWS;

#pragma omp simd
        for (int i = 0; i < count; i++) {
            likeliest[i] = eta[i] > largest[i] ? c : likeliest[i];
            largest[i] = SBL_MAX(largest[i], eta[i]);
        }
    }
    for (int i = 0; i < count; i++)
        shortfall += weight[i] * (largest[i] - block->mean[(size_t)y[i] * SBL_BLOCK_ROWS + i]);
    for (int c = 0; c < law->n_classes; c++) {
        double *odds = block->mean + (size_t)c * SBL_BLOCK_ROWS;

#pragma omp simd
        for (int i = 0; i < count; i++) {
            odds[i] = odds_of(odds[i] - largest[i]);
            others[i] += likeliest[i] == c ? 0 : odds[i];
        }
    }
    for (int i = 0; i < count; i++)
        inverse_total[i] = 1 / (1 + others[i]);
    for (int c = 0; c < law->n_classes; c++) {
        double *p = block->mean + (size_t)c * SBL_BLOCK_ROWS;
        double *residual = block->residual + (size_t)c * SBL_BLOCK_ROWS;
        double *curvature = block->curvature + (size_t)c * SBL_BLOCK_ROWS;

#pragma omp simd
        for (int i = 0; i < count; i++) {
            double chance = p[i] * inverse_total[i];
            double rest = likeliest[i] == c ? others[i] * inverse_total[i] : 1 - chance;

            p[i] = chance;
            residual[i] = weight[i] * (y[i] == c ? rest : -chance);
            curvature[i] = weight[i] * chance * rest;
        }
    }
    return shortfall + sum_of_logs(law, block, others);
}

SBL_VECTORIZED static void apply_poisson(const sbl_law *law, sbl_row_block *block,
                                         sbl_fit_sums *sums)
{
    const double *y = law->table->y + block->first;
    const double *log_y = law->log_count + block->first;
    const double *weight = block->weight;
    double *eta = block->mean;
    double *residual = block->residual;
    double *curvature = block->curvature;
    int count = block->count;
    double rate[SBL_BLOCK_ROWS];
    double shortfall = 0;
    double squared_error = 0;
    double total = 0;
    double squared_rate = 0;

    for (int i = 0; law->table->offset && i < count; i++)
        eta[i] += law->table->offset[block->first + i];
#pragma omp simd
    for (int i = 0; i < count; i++)
        rate[i] = sbl_vector_exp(eta[i]);
#pragma omp simd reduction(+ : shortfall, squared_error, total, squared_rate)
    for (int i = 0; i < count; i++) {
        double error = y[i] - rate[i];

        shortfall -= weight[i] * (y[i] * (eta[i] - log_y[i]) + error);
        squared_error += weight[i] * error * error;
        total += weight[i] * rate[i];
        squared_rate += weight[i] * rate[i] * rate[i];
        residual[i] = weight[i] * error;
        curvature[i] = weight[i] * rate[i];
    }
    sums->shortfall += shortfall;
    sums->squared_error += squared_error;
    sums->rate += total;
    sums->squared_rate += squared_rate;
}

void sbl_law_apply(const sbl_law *law, sbl_row_block *block, sbl_fit_sums *sums)
{
    block->weight = sbl_block_weights(law->table, block->first);
    if (law->n_classes == 0)
        apply_poisson(law, block, sums);
    else if (law->n_predictors > 1)
        sums->shortfall += apply_softmax(law, block);
    else
        sums->shortfall += apply_bernoulli(law, block);
}

/*
 * Rows count by their rates, as they do in a feature's score. But a fit can pass through the few
 * rows with the highest rates, so the deviance, in which all rows count alike, sets a floor.
 */
double sbl_law_dispersion(const sbl_law *law, const sbl_fit_sums *sums, int n_fitted)
{
    double weight = law->table->design.weight;
    double mean = law->table->design.target.mean;
    double n_spare = weight - n_fitted;

    if (law->n_classes > 0 || n_spare < 1 - 1e-9)
        return law->amounts ? mean : 1;

    double by_rates = sums->squared_error / sums->rate * weight / n_spare;
    double by_deviance = 2 * sums->shortfall / n_spare;
    double dispersion = fmin(fmax(by_rates, by_deviance), 1e30);

    if (law->amounts)
        return fmax(dispersion, LEAST_DISPERSION * mean);

    /* Whole counts follow Poisson's law unless chance cannot explain how far they are from it. */
    if (dispersion < TOO_REGULAR && n_spare * (dispersion - 1 - log(dispersion)) > 4 * 4)
        return fmin(fmax(dispersion, ROUNDING_VARIANCE / mean), 1);

    double error = sqrt((sums->rate + 2 * sums->squared_rate) * weight / n_spare) / sums->rate;

    return by_rates > 1 + 4 * error || by_deviance > MOST_DEVIANCE * (1 + 4 * sqrt(2 / n_spare))
               ? dispersion
               : 1;
}
