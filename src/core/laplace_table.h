/*
 * The rows of a model of classes or counts. They stay where they were stored, and are centred a
 * block at a time as they are read: a copy would double the memory and outlast the fit itself.
 */
#ifndef SBL_LAPLACE_TABLE_H
#define SBL_LAPLACE_TABLE_H

#include "design.h"

#include <math.h>

/* Rows are taken this many at a time, so that a block of columns stays in cache. */
#define SBL_BLOCK_ROWS 256
/* A vector that straddles two cache lines takes twice as long to load. */
#define SBL_LINE_BYTES 64

typedef struct sbl_laplace_table {
    const sbl_env *env;
    int n_rows;
    int n_features;
    const double *y;
    const double *weights; /* NULL if all are 1, as is the next if there is none */
    const double *offset;
    /* The stored rows start `stride` values apart. Their first `width` values hold the features. */
    const double *values;
    size_t stride;
    int width;
    int *place; /* of each feature in a stored row */
    /* A feature stands for (value - center)/norm, with the norm of its column in the design. */
    sbl_design design; /* it has no rows, and at first no Gram matrix */
    double *center;    /* for each place */
    double *bulk;      /* for each feature and the intercept: see masking.h */
    double **columns;  /* contiguous copies of the features in use */
    _Alignas(SBL_LINE_BYTES) double intercept[SBL_BLOCK_ROWS];
    double ones[SBL_BLOCK_ROWS];
} sbl_laplace_table;

/*
 * Measures the columns. Feature j of row i is source->x[i × stride + place[j]], where a NULL
 * `place` puts the features in order. The source must outlive the table.
 */
sbl_status sbl_laplace_table_init(const sbl_env *env, sbl_laplace_table *table,
                                  const sbl_table *source, size_t stride, const int *place,
                                  bool intercept);
void sbl_laplace_table_free(sbl_laplace_table *table);

static inline int sbl_block_length(const sbl_laplace_table *table, int first)
{
    return SBL_MIN(SBL_BLOCK_ROWS, table->n_rows - first);
}

/* The processor foresees a pass that skips through the rows poorly. */
static inline void sbl_prefetch_value(const sbl_laplace_table *table, int row, int place)
{
    __builtin_prefetch(table->values + SBL_MIN(row, table->n_rows - 1) * table->stride + place);
}

static inline double sbl_row_weight(const sbl_laplace_table *table, int row)
{
    return table->weights ? table->weights[row] : 1;
}

static inline double sbl_feature_center(const sbl_laplace_table *table, int feature)
{
    return table->center[table->place[feature]];
}

/* Feature n_features is the intercept, here and in sbl_feature_block. */
static inline double sbl_feature_norm(const sbl_laplace_table *table, int feature)
{
    return feature < table->n_features ? table->design.columns[feature].norm
                                       : sqrt(table->design.weight);
}

/* The prior variance under which one SD of a feature's bulk has an effect of about 1. */
static inline double sbl_bulk_gamma(const sbl_laplace_table *table, int feature)
{
    return table->design.weight / table->bulk[feature] / table->bulk[feature];
}

/* What a feature's centred values are multiplied by. */
static inline double sbl_feature_scale(const sbl_laplace_table *table, int feature)
{
    double norm = table->design.columns[feature].norm;

    return norm > 0 ? 1 / norm : 0;
}

/* Writes a feature's centred and scaled values in rows [first, end) to the same places of a column.
 */
void sbl_read_column(const sbl_laplace_table *table, int feature, int first, int end,
                     double *column);

/* Makes the flagged features the only ones that sbl_feature_block may be asked for. */
void sbl_load_features(sbl_laplace_table *table, const bool *wanted);

/* Room for `count` values that sbl_aligned can move to the start of a cache line. */
static inline double *sbl_new_lines(const sbl_env *env, size_t count)
{
    return SBL_NEW(env, double, count + SBL_LINE_BYTES / sizeof(double));
}

static inline double *sbl_aligned(double *lines)
{
    return lines + -(uintptr_t)lines % SBL_LINE_BYTES / sizeof(double);
}

static inline const double *sbl_block_weights(const sbl_laplace_table *table, int first)
{
    return table->weights ? table->weights + first : table->ones;
}

/* A feature's values in the block from row `first`. */
static inline const double *sbl_feature_block(const sbl_laplace_table *table, int feature,
                                              int first)
{
    return feature < table->n_features ? sbl_aligned(table->columns[feature]) + first
                                       : table->intercept;
}

/* Writes `count` places of each row of a block, centred but not scaled, a row after another. */
void sbl_read_panel(const sbl_laplace_table *table, int first, int first_place, int count,
                    double *panel);

static inline void sbl_multiply(int n, const double *restrict a, const double *restrict b,
                                double *restrict product)
{
    for (int i = 0; i < n; i++)
        product[i] = a[i] * b[i];
}

/*
 * Adds Σ weight × a × b over a block, for each two of its columns, to the lower triangle of `gram`.
 * The weights are not negative. `scratch` has room for the columns.
 */
void sbl_add_products(int n_rows, const double *weights, const double *const *columns, int count,
                      double *scratch, double *gram, int ld);

/*
 * The lower triangle of the Gram matrix, under the row weights, of the intercept if there is one,
 * the flagged features, and the target less its mean. Gives its order too.
 */
double *sbl_flagged_gram(sbl_laplace_table *table, const bool *flags, int *order);

#endif
