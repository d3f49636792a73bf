#include "laplace_pilot.h"

#include "linalg.h"

#include <math.h>

#define LEAST_ROWS 2048
#define ROWS_PER_TERM 24
#define LARGEST_SHARE (1.0 / 16)
/* A sample speaks for the table if its size and its variances are within this factor of theirs. */
#define MOST_DISTORTION 2
#define MOST_LEVERAGE 0.125
/* Neighbours in a row share a cache line. */
#define KEY_FEATURES 4
#define ROWS_AHEAD 32

static bool is_near(double value, double expected)
{
    return value <= MOST_DISTORTION * expected && expected <= MOST_DISTORTION * value;
}

/*
 * Lists up to `most` rows, drawn by the low digits of some standardised features, so that neither
 * the order of the rows nor the units decide. Returns how many there would be.
 */
static int draw_rows(const sbl_laplace_table *table, double share, int *rows, int most)
{
    int place[KEY_FEATURES] = {0};
    double mean[KEY_FEATURES] = {0};
    double factor[KEY_FEATURES] = {0};
    int count = 0;

    for (int j = 0, k = 0; j < table->n_features && k < KEY_FEATURES; j++) {
        const sbl_column *column = &table->design.columns[j];

        if (column->sd == 0)
            continue;
        place[k] = table->place[j];
        mean[k] = column->mean;
        factor[k] = 100 * exp(0.3 * k + 0.3) / column->sd;
        k++;
    }
    for (int i = 0; i < table->n_rows; i++) {
        const double *values = table->values + i * table->stride;
        double key = 0;

        if (i % SBL_BLOCK_ROWS == 0)
            sbl_check_interrupts(table->env);
        sbl_prefetch_value(table, i + ROWS_AHEAD, place[0]);
        sbl_prefetch_value(table, i + ROWS_AHEAD, place[KEY_FEATURES - 1]);
        for (int k = 0; k < KEY_FEATURES; k++)
            key += fabs(values[place[k]] - mean[k]) * factor[k];
        if (!(key < 1e15 && key - (double)(int64_t)key < share))
            continue;
        if (count < most)
            rows[count] = i;
        count++;
    }
    return count;
}

static double *gather(const sbl_env *env, const double *values, const int *rows, int count)
{
    double *gathered = values ? SBL_NEW(env, double, count) : NULL;

    for (int i = 0; values && i < count; i++)
        gathered[i] = values[rows[i]];
    return gathered;
}

static sbl_table copy_rows(const sbl_laplace_table *table, const int *rows, int count)
{
    size_t m = table->n_features;
    sbl_table copy = {
        .n_rows = count,
        .n_features = table->n_features,
        .x = SBL_NEW(table->env, double, (m * count)),
        .y = gather(table->env, table->y, rows, count),
        .weights = gather(table->env, table->weights, rows, count),
        .offset = gather(table->env, table->offset, rows, count),
    };

    for (int i = 0; i < count; i++) {
        sbl_check_interrupts(table->env);
        for (size_t j = 0; j < m; j++)
            copy.x[i * m + j] = table->values[rows[i] * table->stride + table->place[j]];
    }
    return copy;
}

static bool has_same_spreads(const sbl_design *part, const sbl_design *whole)
{
    for (int j = 0; j < whole->n_features; j++) {
        if (!is_near(pow(part->columns[j].sd, 2), pow(whole->columns[j].sd, 2)))
            return false;
    }
    return true;
}

/* The most that one row holds of any combination of a solution's features, as a share. */
static double largest_leverage(const sbl_laplace_table *table, const sbl_solution *solution)
{
    size_t n = table->n_rows;
    double *columns = SBL_NEW(table->env, double, (n * solution->n_active));
    double *leverage = SBL_ZEROS(table->env, double, n);
    double largest = 0;

    for (int k = 0; k < solution->n_active; k++)
        sbl_read_column(table, solution->active[k], 0, table->n_rows, columns + k * n);
    sbl_solve_right(table->env, true, table->n_rows, solution->n_active, solution->factor,
                    solution->n_active, columns, table->n_rows);
    for (int k = 0; k < solution->n_active; k++) {
        for (size_t i = 0; i < n; i++)
            leverage[i] += columns[k * n + i] * columns[k * n + i];
    }
    for (int i = 0; i < table->n_rows; i++)
        largest = SBL_MAX(largest, sbl_row_weight(table, i) * leverage[i]);
    sbl_free(table->env, columns);
    sbl_free(table->env, leverage);
    return largest;
}

/* Columns that differ in few of the sample's rows, or none, may matter by that difference. */
static bool has_sound_gram(const sbl_laplace_search *pilot)
{
    if (!pilot->design->gram)
        return false;

    sbl_solution all = sbl_least_squares(pilot->env, pilot->design, pilot->settings, &pilot->rules);
    int n_varying = 0;

    for (int j = 0; j < pilot->design->n_features; j++)
        n_varying += pilot->design->columns[j].norm > 0;

    bool sound = all.n_active == n_varying &&
                 largest_leverage(pilot->likelihood->table, &all) < MOST_LEVERAGE;

    sbl_solution_free(pilot->env, &all);
    return sound;
}

/* Restates the pilot's mode for the whole table, whose columns have other centres and norms. */
static void carry_over(const sbl_laplace_search *pilot, const sbl_laplace_table *whole,
                       double *gamma, double *weights)
{
    const sbl_laplace_table *part = pilot->likelihood->table;
    const sbl_mode *mode = &pilot->mode;

    for (int c = 0; c < pilot->likelihood->n_predictors; c++)
        weights[c * (whole->n_features + 1) + whole->n_features] = 0;
    for (int k = 0; k < mode->size; k++) {
        int term = mode->terms[k];
        int j = sbl_term_feature(pilot->likelihood, term);
        double weight = mode->weights[k] / sbl_feature_norm(part, j);

        gamma[term] =
            mode->gamma[k] * pow(sbl_feature_norm(whole, j) / sbl_feature_norm(part, j), 2);
        weights[term] += weight * sbl_feature_norm(whole, j);
        if (j < whole->n_features)
            weights[term - j + whole->n_features] +=
                weight * (sbl_feature_center(whole, j) - sbl_feature_center(part, j)) *
                sbl_feature_norm(whole, whole->n_features);
    }
}

static bool fit_sample(sbl_laplace_search *search, sbl_laplace_table *sample, double *gamma,
                       double *weights)
{
    sbl_likelihood likelihood = sbl_likelihood_create(sample, search->likelihood->law.n_classes);
    sbl_laplace_search pilot = sbl_laplace_select(&likelihood, search->settings, NULL);
    bool usable = pilot.converged && has_sound_gram(&pilot);

    if (usable) {
        carry_over(&pilot, search->likelihood->table, gamma, weights);
        search->pilot = sample->design;
        sample->design = (sbl_design){0};
    }
    sbl_laplace_search_free(&pilot);
    sbl_likelihood_free(&likelihood);
    return usable;
}

bool sbl_fit_pilot(sbl_laplace_search *search, double *gamma, double *weights)
{
    const sbl_env *env = search->env;
    const sbl_laplace_table *table = search->likelihood->table;
    double wanted = fmax(LEAST_ROWS, (double)ROWS_PER_TERM * search->likelihood->n_terms);

    if (wanted > LARGEST_SHARE * table->n_rows)
        return false;

    int most = (int)(MOST_DISTORTION * wanted);
    int *rows = SBL_NEW(env, int, most);
    int count = draw_rows(table, wanted / table->n_rows, rows, most);
    bool usable = is_near(count, wanted);

    if (usable) {
        sbl_table copy = copy_rows(table, rows, count);
        sbl_laplace_table sample;

        usable = sbl_laplace_table_init(env, &sample, &copy, copy.n_features, NULL,
                                        table->design.intercept) == SBL_OK &&
                 has_same_spreads(&sample.design, &table->design) &&
                 fit_sample(search, &sample, gamma, weights);
        sbl_laplace_table_free(&sample);
        sbl_table_free(env, &copy);
    }
    sbl_free(env, rows);
    return usable;
}
