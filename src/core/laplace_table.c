#include "laplace_table.h"

#include <cblas.h>
#include <math.h>
#include <string.h>

/* Below this many columns, dsyrk spends more time in packing them than in multiplying. */
#define FEWEST_FOR_BLAS 24
#define TILE_ROWS 32

/* For each of some columns: sums about `mean`, and the range. */
typedef struct column_sums {
    double *mean;
    double *sum;
    double *squares;
    double *minimum;
    double *maximum;
} column_sums;

/* Four rows share each load and store of the sums. */
SBL_VECTORIZED static void add_four_rows(const column_sums *sums, int width,
                                         const double *const *rows, const double *weights)
{
    const double *a = rows[0];
    const double *b = rows[1];
    const double *c = rows[2];
    const double *d = rows[3];
    const double w[] = {weights[0], weights[1], weights[2], weights[3]};
    const column_sums to = *sums;

#pragma omp simd
    for (int j = 0; j < width; j++) {
        double x0 = a[j];
        double x1 = b[j];
        double x2 = c[j];
        double x3 = d[j];
        double least = SBL_MIN(SBL_MIN(x0, x1), SBL_MIN(x2, x3));
        double most = SBL_MAX(SBL_MAX(x0, x1), SBL_MAX(x2, x3));
        double minimum = to.minimum[j];
        double maximum = to.maximum[j];

        to.minimum[j] = SBL_MIN(minimum, least);
        to.maximum[j] = SBL_MAX(maximum, most);
        x0 -= to.mean[j];
        x1 -= to.mean[j];
        x2 -= to.mean[j];
        x3 -= to.mean[j];
        to.sum[j] += (w[0] * x0 + w[1] * x1) + (w[2] * x2 + w[3] * x3);
        to.squares[j] += (w[0] * x0 * x0 + w[1] * x1 * x1) + (w[2] * x2 * x2 + w[3] * x3 * x3);
    }
}

/* Adds a block to rows of total `weight`, moves to the new mean, and returns the new total. */
static double add_block(const sbl_laplace_table *table, const double *values, size_t stride,
                        int width, int first, double weight, const column_sums *sums)
{
    int end = first + sbl_block_length(table, first);

    sbl_check_interrupts(table->env);
    for (int row = first; row < end; row += 4) {
        const double *rows[4];
        double weights[4];

        for (int i = 0; i < 4; i++) {
            rows[i] = values + SBL_MIN(row + i, end - 1) * stride;
            weights[i] = row + i < end ? sbl_row_weight(table, row + i) : 0;
        }
        weight += (weights[0] + weights[1]) + (weights[2] + weights[3]);
        add_four_rows(sums, width, rows, weights);
    }
    for (int j = 0; weight > 0 && j < width; j++) {
        double shift = sums->sum[j] / weight;

        sums->mean[j] += shift;
        sums->squares[j] -= shift * sums->sum[j];
        sums->sum[j] = 0;
    }
    return weight;
}

/* In one pass, which never strays far from the mean (Chan, Golub and LeVeque, 1983). */
static bool measure(const sbl_laplace_table *table, const double *values, size_t stride, int width,
                    const int *place, int count, sbl_column *columns)
{
    size_t size = width;
    double *space = SBL_ZEROS(table->env, double, 5 * size);
    column_sums sums = {space, space + size, space + 2 * size, space + 3 * size, space + 4 * size};
    double weight = 0;
    bool in_range = true;

    for (int j = 0; j < width; j++)
        sums.mean[j] = sums.minimum[j] = sums.maximum[j] = values[j];
    /* A dry run, since the first row may be far from the mean. */
    add_block(table, values, stride, width, 0, 0, &sums);
    memset(sums.squares, 0, size * sizeof(double));
    for (int first = 0; first < table->n_rows; first += SBL_BLOCK_ROWS)
        weight = add_block(table, values, stride, width, first, weight, &sums);
    for (int j = 0; j < count; j++) {
        columns[j] = (sbl_column){.mean = sums.mean[place[j]],
                                  .minimum = sums.minimum[place[j]],
                                  .maximum = sums.maximum[place[j]]};
        in_range &= sbl_design_measure(&table->design, &columns[j], sums.squares[place[j]]);
    }
    sbl_free(table->env, space);
    return in_range;
}

sbl_status sbl_laplace_table_init(const sbl_env *env, sbl_laplace_table *table,
                                  const sbl_table *source, size_t stride, const int *place,
                                  bool intercept)
{
    int n = source->n_rows;
    int m = source->n_features;
    int first_place = place && m > 0 ? place[0] : 0;
    sbl_design *design = &table->design;

    for (int j = 0; place && j < m; j++)
        first_place = SBL_MIN(first_place, place[j]);
    *table = (sbl_laplace_table){
        .env = env,
        .n_rows = n,
        .n_features = m,
        .y = source->y,
        .weights = source->weights,
        .offset = source->offset,
        .values = source->x + first_place,
        .stride = stride,
        .place = SBL_NEW(env, int, m),
        .bulk = SBL_NEW(env, double, m + 1),
        .columns = SBL_ZEROS(env, double *, m),
    };
    for (int j = 0; j < m; j++) {
        table->place[j] = place ? place[j] - first_place : j;
        table->width = SBL_MAX(table->width, table->place[j] + 1);
    }
    table->center = SBL_ZEROS(env, double, table->width);
    sbl_design_start(env, design, m, intercept,
                     source->weights ? cblas_dasum(n, source->weights, 1) : n, n);
    if (!measure(table, table->y, 1, 1, &(int){0}, 1, &design->target) ||
        !measure(table, table->values, stride, table->width, table->place, m, design->columns))
        return SBL_OUT_OF_RANGE;
    for (int j = 0; intercept && j < m; j++)
        table->center[table->place[j]] = design->columns[j].mean;
    for (int j = 0; j <= m; j++)
        table->bulk[j] = 1;
    for (int i = 0; i < SBL_BLOCK_ROWS; i++) {
        table->intercept[i] = 1 / sqrt(design->weight);
        table->ones[i] = 1;
    }
    return SBL_OK;
}

void sbl_laplace_table_free(sbl_laplace_table *table)
{
    const sbl_env *env = table->env;

    for (int j = 0; j < table->n_features; j++)
        sbl_free(env, table->columns[j]);
    sbl_free(env, (void *)table->columns);
    sbl_free(env, table->place);
    sbl_free(env, table->center);
    sbl_free(env, table->bulk);
    sbl_design_free(env, &table->design);
}

void sbl_read_column(const sbl_laplace_table *table, int feature, int first, int end,
                     double *column)
{
    int place = table->place[feature];
    double center = sbl_feature_center(table, feature);
    double scale = sbl_feature_scale(table, feature);

    for (int i = first; i < end; i++) {
        sbl_prefetch_value(table, i + TILE_ROWS, place);
        column[i] = (table->values[i * table->stride + place] - center) * scale;
    }
}

static void copy_columns(sbl_laplace_table *table, const int *features, int count)
{
    for (int first = 0; first < table->n_rows; first += TILE_ROWS) {
        sbl_check_interrupts(table->env);
        for (int k = 0; k < count; k++)
            sbl_read_column(table, features[k], first, SBL_MIN(first + TILE_ROWS, table->n_rows),
                            sbl_aligned(table->columns[features[k]]));
    }
}

void sbl_load_features(sbl_laplace_table *table, const bool *wanted)
{
    const sbl_env *env = table->env;
    double **columns = table->columns;
    int *absent = SBL_NEW(env, int, table->n_features);
    int n_absent = 0;
    int n_placed = 0;

    for (int j = 0; j < table->n_features; j++)
        if (wanted[j] && !columns[j])
            absent[n_absent++] = j;
    /* A column that is no longer wanted stays until another needs its memory. */
    for (int j = 0; j < table->n_features && n_placed < n_absent; j++)
        if (columns[j] && !wanted[j]) {
            columns[absent[n_placed++]] = columns[j];
            columns[j] = NULL;
        }
    if (n_placed < n_absent)
        env->require_memory(env->context, sizeof(double) * table->n_rows * (n_absent - n_placed));
    while (n_placed < n_absent)
        columns[absent[n_placed++]] = sbl_new_lines(env, table->n_rows);
    if (n_absent > 0)
        copy_columns(table, absent, n_absent);
    sbl_free(env, absent);
}

SBL_VECTORIZED void sbl_read_panel(const sbl_laplace_table *table, int first, int first_place,
                                   int count, double *panel)
{
    const double *center = table->center + first_place;
    int n_rows = sbl_block_length(table, first);

    for (int i = 0; i < n_rows; i++) {
        const double *row = table->values + (first + i) * table->stride + first_place;
        double *centred = panel + (size_t)i * count;

#pragma omp simd
        for (int j = 0; j < count; j++)
            centred[j] = row[j] - center[j];
    }
}

/* The products of three columns from k with three from l, whose sums stay in registers. */
SBL_VECTORIZED static void add_tile(int n_rows, const double *weights, const double *const *columns,
                                    int count, int k, int l, double *gram, int ld)
{
    const double *a[3];
    const double *b[3];
    double s00 = 0, s01 = 0, s02 = 0, s10 = 0, s11 = 0, s12 = 0, s20 = 0, s21 = 0, s22 = 0;

    for (int i = 0; i < 3; i++) {
        a[i] = columns[SBL_MIN(k + i, count - 1)];
        b[i] = columns[SBL_MIN(l + i, count - 1)];
    }
#pragma omp simd reduction(+ : s00, s01, s02, s10, s11, s12, s20, s21, s22)
    for (int i = 0; i < n_rows; i++) {
        double a0 = weights[i] * a[0][i];
        double a1 = weights[i] * a[1][i];
        double a2 = weights[i] * a[2][i];

        s00 += a0 * b[0][i];
        s10 += a1 * b[0][i];
        s20 += a2 * b[0][i];
        s01 += a0 * b[1][i];
        s11 += a1 * b[1][i];
        s21 += a2 * b[1][i];
        s02 += a0 * b[2][i];
        s12 += a1 * b[2][i];
        s22 += a2 * b[2][i];
    }

    const double tile[3][3] = {{s00, s01, s02}, {s10, s11, s12}, {s20, s21, s22}};

    for (int column = k; column < SBL_MIN(k + 3, count); column++) {
        for (int row = SBL_MAX(l, column); row < SBL_MIN(l + 3, count); row++)
            gram[row + (size_t)column * ld] += tile[column - k][row - l];
    }
}

SBL_VECTORIZED void sbl_add_products(int n_rows, const double *weights,
                                     const double *const *columns, int count, double *scratch,
                                     double *gram, int ld)
{
    double root[SBL_BLOCK_ROWS];

    if (count < FEWEST_FOR_BLAS) {
        for (int k = 0; k < count; k += 3) {
            for (int l = k; l < count; l += 3)
                add_tile(n_rows, weights, columns, count, k, l, gram, ld);
        }
        return;
    }
    for (int i = 0; i < n_rows; i++)
        root[i] = sqrt(weights[i]);
    for (int k = 0; k < count; k++)
        sbl_multiply(n_rows, root, columns[k], scratch + (size_t)k * n_rows);
    cblas_dsyrk(CblasColMajor, CblasLower, CblasTrans, count, n_rows, 1, scratch, n_rows, 1, gram,
                ld);
}

double *sbl_flagged_gram(sbl_laplace_table *table, const bool *flags, int *order)
{
    const sbl_env *env = table->env;
    const sbl_design *design = &table->design;
    size_t count = design->intercept + 1;

    for (int j = 0; j < table->n_features; j++)
        count += flags[j];
    sbl_load_features(table, flags);

    const double **columns = SBL_NEW(env, const double *, count);
    double *scratch = SBL_NEW(env, double, (count * SBL_BLOCK_ROWS));
    double *gram = SBL_ZEROS(env, double, (count * count));
    double target[SBL_BLOCK_ROWS];

    columns[0] = table->intercept;
    columns[count - 1] = target;
    for (int first = 0; first < table->n_rows; first += SBL_BLOCK_ROWS) {
        int n_rows = sbl_block_length(table, first);

        sbl_check_interrupts(env);
        for (int j = 0, k = design->intercept; j < table->n_features; j++) {
            if (flags[j])
                columns[k++] = sbl_feature_block(table, j, first);
        }
        for (int i = 0; i < n_rows; i++)
            target[i] = table->y[first + i] - (design->intercept ? design->target.mean : 0);
        sbl_add_products(n_rows, sbl_block_weights(table, first), columns, (int)count, scratch,
                         gram, (int)count);
    }
    sbl_free(env, (void *)columns);
    sbl_free(env, scratch);
    *order = (int)count;
    return gram;
}
