/* The Bernoulli, softmax and Poisson log likelihoods and their derivatives. */
#include "laplace_mode.h"

#include "linalg.h"
#include "vector_exp.h"

#include <cblas.h>
#include <float.h>
#include <math.h>
#include <string.h>

/* Rows are taken this many at a time, so that a block of columns stays in cache. */
#define BLOCK_ROWS 256
#define KNOWN_COUNTS 128
#define LEAST_LOG_ODDS (-100.0)

static double row_weight(const sbl_table *table, int row)
{
    return table->weights ? table->weights[row] : 1;
}

static bool is_softmax(const sbl_likelihood *likelihood)
{
    return likelihood->n_predictors > 1;
}

static const double *term_column(const sbl_likelihood *likelihood, int term)
{
    return likelihood->columns[sbl_term_feature(likelihood, term)];
}

static size_t predictor_start(const sbl_likelihood *likelihood, int predictor)
{
    return (size_t)predictor * likelihood->table->n_rows;
}

static size_t term_start(const sbl_likelihood *likelihood, int term)
{
    return predictor_start(likelihood, sbl_term_predictor(likelihood, term));
}

/* log p(y | λ = y) = y log y - y - log y!, whose parts cancel for a large y. */
static double saturated_poisson(double y, double log_y)
{
    if (y > 1e3)
        return -0.5 * (log(2 * M_PI) + log_y) - 1 / (12 * y) + 1 / (360 * y * y * y);
    return y * log_y - y - lgamma(y + 1);
}

static void prepare_counts(sbl_likelihood *likelihood)
{
    const sbl_table *table = likelihood->table;
    /* Counts repeat, so each is worked out once while it holds its slot. */
    struct {
        double y;
        double log_y;
        double saturated;
    } known[KNOWN_COUNTS] = {0};

    likelihood->log_count = SBL_NEW(likelihood->env, double, table->n_rows);
    for (int i = 0; i < table->n_rows; i++) {
        double y = table->y[i];
        int slot = (int)((int64_t)y % KNOWN_COUNTS);

        if (known[slot].y != y) {
            sbl_check_interrupts(likelihood->env);
            known[slot].y = y;
            known[slot].log_y = y > 0 ? log(y) : 0;
            known[slot].saturated = saturated_poisson(y, known[slot].log_y);
        }
        likelihood->log_count[i] = known[slot].log_y;
        likelihood->constant += row_weight(table, i) * known[slot].saturated;
        likelihood->rounding += 16 * DBL_EPSILON * row_weight(table, i) * y;
    }
}

static double baseline(const sbl_likelihood *likelihood, int predictor)
{
    const sbl_table *table = likelihood->table;
    int class = is_softmax(likelihood) ? predictor : 1;
    double events = 0.5; /* the halves keep it finite where a class is absent */
    double exposure = likelihood->n_classes > 0 ? 0.5 : 0;
    double largest = table->offset ? -INFINITY : 0;

    for (int i = 0; table->offset && i < table->n_rows; i++)
        largest = fmax(largest, table->offset[i]);
    for (int i = 0; i < table->n_rows; i++) {
        double weight = row_weight(table, i);

        if (likelihood->n_classes > 0) {
            events += weight * (table->y[i] == class);
            exposure += weight * (table->y[i] == 0);
        } else {
            events += weight * table->y[i];
            exposure += table->offset ? weight * exp(table->offset[i] - largest) : weight;
        }
    }
    return (log(events / exposure) - largest) * sqrt(likelihood->weight);
}

void sbl_likelihood_init(const sbl_env *env, sbl_likelihood *likelihood, const sbl_table *table,
                         int n_classes, double weight)
{
    int n_predictors = n_classes > 2 ? n_classes : 1;
    size_t cells = (size_t)n_predictors * table->n_rows;
    double *intercept = SBL_NEW(env, double, table->n_rows);

    *likelihood = (sbl_likelihood){
        .env = env,
        .table = table,
        .n_classes = n_classes,
        .n_predictors = n_predictors,
        .n_terms = n_predictors * (table->n_features + 1),
        .weight = weight,
        .rounding = 256 * DBL_EPSILON * weight,
        .baseline = SBL_NEW(env, double, n_predictors),
        .baseline_value = INFINITY,
        .columns = SBL_ZEROS(env, double *, table->n_features + 1),
        .mean = SBL_NEW(env, double, cells),
        .residual = SBL_NEW(env, double, cells),
        .curvature = SBL_NEW(env, double, cells),
    };
    for (int i = 0; i < table->n_rows; i++)
        intercept[i] = 1 / sqrt(weight);
    likelihood->columns[table->n_features] = intercept;
    for (int c = 0; c < n_predictors; c++)
        likelihood->baseline[c] = baseline(likelihood, c);
    if (n_classes == 0)
        prepare_counts(likelihood);
}

void sbl_likelihood_free(sbl_likelihood *likelihood)
{
    const sbl_env *env = likelihood->env;

    for (int j = 0; j <= likelihood->table->n_features; j++)
        sbl_free(env, likelihood->columns[j]);
    sbl_free(env, (void *)likelihood->columns);
    sbl_free(env, likelihood->baseline);
    sbl_free(env, likelihood->log_count);
    sbl_free(env, likelihood->mean);
    sbl_free(env, likelihood->residual);
    sbl_free(env, likelihood->curvature);
}

static void copy_columns(sbl_likelihood *likelihood, const int *features, int count)
{
    const sbl_table *table = likelihood->table;
    const int tile = 32;

    for (int first = 0; first < table->n_rows; first += tile) {
        int end = SBL_MIN(first + tile, table->n_rows);

        sbl_check_interrupts(likelihood->env);
        for (int k = 0; k < count; k++) {
            double *column = likelihood->columns[features[k]];

            for (int i = first; i < end; i++)
                column[i] = table->x[(size_t)i * table->n_features + features[k]];
        }
    }
}

void sbl_likelihood_load(sbl_likelihood *likelihood, const int *terms, int count)
{
    const sbl_env *env = likelihood->env;
    int n_features = likelihood->table->n_features;
    int n_rows = likelihood->table->n_rows;
    double **columns = likelihood->columns;
    bool *wanted = SBL_ZEROS(env, bool, n_features + 1);
    int *absent = SBL_NEW(env, int, count);
    int n_absent = 0;
    int n_placed = 0;

    for (int k = 0; k < count; k++)
        wanted[sbl_term_feature(likelihood, terms[k])] = true;
    for (int j = 0; j < n_features; j++)
        if (wanted[j] && !columns[j])
            absent[n_absent++] = j;
    /* A column that is no longer wanted stays until another needs its memory. */
    for (int j = 0; j < n_features && n_placed < n_absent; j++)
        if (columns[j] && !wanted[j]) {
            columns[absent[n_placed++]] = columns[j];
            columns[j] = NULL;
        }
    if (n_placed < n_absent)
        env->require_memory(env->context, sizeof(double) * n_rows * (n_absent - n_placed));
    while (n_placed < n_absent)
        columns[absent[n_placed++]] = SBL_NEW(env, double, n_rows);
    if (n_absent > 0)
        copy_columns(likelihood, absent, n_absent);
    sbl_free(env, wanted);
    sbl_free(env, absent);
}

/*
 * Each of these three turns some rows' η, held in `mean`, into their state. Odds stay above
 * e^LEAST_LOG_ODDS, which keeps their products clear of slow subnormal numbers.
 */
SBL_VECTORIZED static double evaluate_bernoulli(sbl_likelihood *likelihood, int first, int rows)
{
    const double *restrict y = likelihood->table->y + first;
    const double *weights = likelihood->table->weights;
    double *restrict mean = likelihood->mean + first;
    double *restrict residual = likelihood->residual + first;
    double *restrict curvature = likelihood->curvature + first;
    double odds[BLOCK_ROWS]; /* of the less likely class */
    double shortfall[BLOCK_ROWS];
    double sum = 0;
    double product = 1; /* of factors in [1, 2]: one log serves them all */

#pragma omp simd
    for (int i = 0; i < rows; i++)
        odds[i] = sbl_vector_exp(SBL_MAX(-fabs(mean[i]), LEAST_LOG_ODDS));
#pragma omp simd reduction(+ : sum) reduction(* : product)
    for (int i = 0; i < rows; i++) {
        double sign = 2 * y[i] - 1;
        double margin = sign * mean[i];
        double larger = 1 / (1 + odds[i]);
        double miss = (margin > 0 ? odds[i] : 1) * larger;

        mean[i] = y[i] - sign * miss;
        residual[i] = sign * miss;
        curvature[i] = odds[i] * larger * larger;
        shortfall[i] = margin > 0 ? 0 : margin;
        sum += shortfall[i];
        product *= 1 + odds[i];
    }
    if (!weights)
        return sum - log(product);
    sum = 0;
    for (int i = 0; i < rows; i++) {
        residual[i] *= weights[first + i];
        curvature[i] *= weights[first + i];
        sum += weights[first + i] * (shortfall[i] - log(1 + odds[i]));
    }
    return sum;
}

SBL_VECTORIZED static double evaluate_softmax(sbl_likelihood *likelihood, int first, int rows)
{
    const sbl_table *table = likelihood->table;
    const double *restrict y = table->y + first;
    double weight[BLOCK_ROWS];
    double largest[BLOCK_ROWS];
    double total[BLOCK_ROWS] = {0};
    double observed[BLOCK_ROWS];
    double sum = 0;

    for (int i = 0; i < rows; i++) {
        weight[i] = row_weight(table, first + i);
        largest[i] = observed[i] =
            likelihood->mean[predictor_start(likelihood, (int)y[i]) + first + i];
    }
    for (int c = 0; c < likelihood->n_classes; c++) {
        const double *eta = likelihood->mean + predictor_start(likelihood, c) + first;

        for (int i = 0; i < rows; i++)
            largest[i] = SBL_MAX(largest[i], eta[i]);
    }
    for (int c = 0; c < likelihood->n_classes; c++) {
        double *p = likelihood->mean + predictor_start(likelihood, c) + first;

#pragma omp simd
        for (int i = 0; i < rows; i++) {
            p[i] = sbl_vector_exp(SBL_MAX(p[i] - largest[i], LEAST_LOG_ODDS));
            total[i] += p[i];
        }
    }
    for (int c = 0; c < likelihood->n_classes; c++) {
        size_t start = predictor_start(likelihood, c) + first;
        double *restrict p = likelihood->mean + start;
        double *restrict residual = likelihood->residual + start;
        double *restrict curvature = likelihood->curvature + start;

        for (int i = 0; i < rows; i++) {
            p[i] /= total[i];
            residual[i] = weight[i] * ((y[i] == c ? 1 : 0) - p[i]);
            curvature[i] = weight[i] * p[i];
        }
    }
    for (int i = 0; i < rows; i++)
        sum += weight[i] * (observed[i] - largest[i] - log(total[i]));
    return sum;
}

SBL_VECTORIZED static double evaluate_poisson(sbl_likelihood *likelihood, int first, int rows)
{
    const sbl_table *table = likelihood->table;
    const double *restrict y = table->y + first;
    const double *restrict log_y = likelihood->log_count + first;
    double *restrict mean = likelihood->mean + first;
    double *restrict residual = likelihood->residual + first;
    double *restrict curvature = likelihood->curvature + first;
    double weight[BLOCK_ROWS];
    double sum = 0;

    for (int i = 0; i < rows; i++) {
        weight[i] = row_weight(table, first + i);
        mean[i] += table->offset ? table->offset[first + i] : 0;
    }
#pragma omp simd reduction(+ : sum)
    for (int i = 0; i < rows; i++) {
        double rate = sbl_vector_exp(mean[i]);

        sum += weight[i] * (y[i] * (mean[i] - log_y[i]) + (y[i] - rate));
        mean[i] = rate;
        residual[i] = weight[i] * (y[i] - rate);
        curvature[i] = weight[i] * rate;
    }
    return sum;
}

double sbl_likelihood_evaluate(sbl_likelihood *likelihood, const int *terms, const double *weights,
                               int count)
{
    int n_rows = likelihood->table->n_rows;
    double sum = 0;

    for (int first = 0; first < n_rows; first += BLOCK_ROWS) {
        int rows = SBL_MIN(BLOCK_ROWS, n_rows - first);
        double *eta = likelihood->mean + first;

        sbl_check_interrupts(likelihood->env);
        for (int c = 0; c < likelihood->n_predictors; c++)
            memset(eta + predictor_start(likelihood, c), 0, sizeof(double) * rows);
        for (int k = 0; k < count; k++)
            cblas_daxpy(rows, weights[k], term_column(likelihood, terms[k]) + first, 1,
                        eta + term_start(likelihood, terms[k]), 1);
        if (likelihood->n_classes == 0)
            sum += evaluate_poisson(likelihood, first, rows);
        else if (is_softmax(likelihood))
            sum += evaluate_softmax(likelihood, first, rows);
        else
            sum += evaluate_bernoulli(likelihood, first, rows);
    }
    return sum + likelihood->constant;
}

SBL_VECTORIZED static void multiply(int n, const double *restrict a, const double *restrict b,
                                    double *restrict product)
{
    for (int i = 0; i < n; i++)
        product[i] = a[i] * b[i];
}

SBL_VECTORIZED static void square_roots(int n, const double *restrict a, double *restrict roots)
{
    for (int i = 0; i < n; i++)
        roots[i] = sqrt(a[i]);
}

/* Where the terms that share the predictor of terms[first] end. */
static int predictor_end(const sbl_likelihood *likelihood, const int *terms, int count, int first)
{
    int predictor = sbl_term_predictor(likelihood, terms[first]);
    int end = first;

    while (end < count && sbl_term_predictor(likelihood, terms[end]) == predictor)
        end++;
    return end;
}

/* A softmax row has curvature diag(p) - ppᵀ; this is the second part, which couples the classes. */
static void subtract_coupling(const sbl_likelihood *likelihood, const int *terms, int count,
                              int first, int rows, double *block, double *gram)
{
    double scale[BLOCK_ROWS];

    for (int k = 0, end = 0; k < count; k++) {
        if (k == end) {
            const double *p = likelihood->mean + term_start(likelihood, terms[k]) + first;
            const double *weights = likelihood->table->weights;

            end = predictor_end(likelihood, terms, count, k);
            for (int i = 0; i < rows; i++)
                scale[i] = weights ? sqrt(weights[first + i]) * p[i] : p[i];
        }
        multiply(rows, term_column(likelihood, terms[k]) + first, scale, block + (size_t)k * rows);
    }
    cblas_dsyrk(CblasColMajor, CblasLower, CblasTrans, count, rows, -1, block, rows, 1, gram,
                count);
}

/* Adds some rows' curvature between the terms of one predictor. */
static void add_curvature(const sbl_likelihood *likelihood, const int *terms, int count, int first,
                          int rows, double *block, double *gram, int ld)
{
    double root[BLOCK_ROWS];

    square_roots(rows, likelihood->curvature + term_start(likelihood, terms[0]) + first, root);
    for (int k = 0; k < count; k++)
        multiply(rows, term_column(likelihood, terms[k]) + first, root, block + (size_t)k * rows);
    cblas_dsyrk(CblasColMajor, CblasLower, CblasTrans, count, rows, 1, block, rows, 1, gram, ld);
}

void sbl_likelihood_derivatives(const sbl_likelihood *likelihood, const int *terms, int count,
                                double *gradient, double *gram)
{
    int n_rows = likelihood->table->n_rows;
    double *block = gram ? SBL_NEW(likelihood->env, double, ((size_t)BLOCK_ROWS * count)) : NULL;

    memset(gradient, 0, sizeof(double) * count);
    if (gram)
        memset(gram, 0, sizeof(double) * count * count);
    for (int first = 0; first < n_rows && count > 0; first += BLOCK_ROWS) {
        int rows = SBL_MIN(BLOCK_ROWS, n_rows - first);

        sbl_check_interrupts(likelihood->env);
        for (int k = 0; k < count; k++)
            gradient[k] +=
                cblas_ddot(rows, term_column(likelihood, terms[k]) + first, 1,
                           likelihood->residual + term_start(likelihood, terms[k]) + first, 1);
        for (int begin = 0, end; gram && begin < count; begin = end) {
            end = predictor_end(likelihood, terms, count, begin);
            add_curvature(likelihood, terms + begin, end - begin, first, rows, block,
                          gram + (size_t)begin * (count + 1), count);
        }
        if (gram && is_softmax(likelihood))
            subtract_coupling(likelihood, terms, count, first, rows, block, gram);
    }
    sbl_free(likelihood->env, block);
}

/* Minus the second derivative of some rows' log likelihood in two predictors. */
static void mixed_curvature(const sbl_likelihood *likelihood, int c, int d, int first, int rows,
                            double *mixed)
{
    const double *curvature = likelihood->curvature + predictor_start(likelihood, c) + first;
    const double *p = likelihood->mean + predictor_start(likelihood, d) + first;

    for (int i = 0; i < rows; i++)
        mixed[i] = is_softmax(likelihood) ? curvature[i] * ((c == d) - p[i]) : curvature[i];
}

SBL_VECTORIZED static void add_row(int n, const double *restrict x, double residual, double weight,
                                   double *restrict gradient, double *restrict curvature)
{
    for (int j = 0; j < n; j++) {
        gradient[j] += residual * x[j];
        curvature[j] += weight * x[j] * x[j];
    }
}

void sbl_likelihood_project(const sbl_likelihood *likelihood, const sbl_mode *mode, int predictor,
                            double *gradient, double *curvature, double *projection)
{
    const sbl_env *env = likelihood->env;
    const sbl_table *table = likelihood->table;
    const double *residual = likelihood->residual + predictor_start(likelihood, predictor);
    int n_features = table->n_features;
    double *block = SBL_NEW(env, double, (size_t)BLOCK_ROWS * mode->size);

    memset(gradient, 0, sizeof(double) * n_features);
    memset(curvature, 0, sizeof(double) * n_features);
    for (int first = 0; first < table->n_rows; first += BLOCK_ROWS) {
        int rows = SBL_MIN(BLOCK_ROWS, table->n_rows - first);
        const double *x = table->x + (size_t)first * n_features;
        double mixed[BLOCK_ROWS];

        sbl_check_interrupts(env);
        mixed_curvature(likelihood, predictor, predictor, first, rows, mixed);
        for (int i = 0; i < rows; i++)
            add_row(n_features, x + (size_t)i * n_features, residual[first + i], mixed[i], gradient,
                    curvature);
        for (int k = 0, end = 0; k < mode->size; k++) {
            if (k == end) {
                end = predictor_end(likelihood, mode->terms, mode->size, k);
                mixed_curvature(likelihood, predictor,
                                sbl_term_predictor(likelihood, mode->terms[k]), first, rows, mixed);
            }
            multiply(rows, term_column(likelihood, mode->terms[k]) + first, mixed,
                     block + (size_t)k * rows);
        }
        if (mode->size > 0)
            sbl_gemm(env, false, false, n_features, mode->size, rows, 1, x, n_features, block, rows,
                     first > 0, projection, n_features);
    }
    if (mode->size > 0)
        sbl_solve_right(env, true, n_features, mode->size, mode->factor, mode->size, projection,
                        n_features);
    sbl_free(env, block);
}

/* Rows count by their rates, as they do in a feature's score. */
double sbl_likelihood_dispersion(const sbl_likelihood *likelihood, int n_fitted)
{
    double freedom = 1 - n_fitted / likelihood->weight;
    double observed = 0;
    double expected = 0;
    double variance = 0; /* of `observed`, under Poisson's law */

    if (likelihood->n_classes > 0 || likelihood->weight - n_fitted < 1)
        return 1;
    for (int i = 0; i < likelihood->table->n_rows; i++) {
        double rate = likelihood->mean[i];

        observed += likelihood->residual[i] * (likelihood->table->y[i] - rate) / freedom;
        expected += likelihood->curvature[i];
        variance += likelihood->curvature[i] * (1 + 2 * rate) / freedom;
    }
    return observed > expected + 4 * sqrt(variance) ? fmin(observed / expected, 1e30) : 1;
}
