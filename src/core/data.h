/*
 * The rows of one fit. They are kept while there are fewer of them than columns (wide data), or
 * for good if the model needs them; otherwise they stream into moments a block at a time.
 * moments.h describes dense columns, indicators and missing values. Dense column 0 is the target.
 */
#ifndef SBL_DATA_H
#define SBL_DATA_H

#include "moments.h"

typedef struct sbl_rows {
    int64_t count;
    int64_t capacity;
    double *values;      /* n_dense for each row */
    double *weights;     /* NULL while all are 1 */
    int32_t *indicators; /* as in sbl_block */
    size_t indicators_used;
    size_t indicators_capacity;
} sbl_rows;

typedef struct sbl_data {
    int n_dense;
    int n_indicators;
    int *missing; /* each dense column's missing indicator or SBL_NONE; NULL if none has one */
    bool keep_rows;
    int64_t n_rows;
    double weight_sum;
    double weight_square_sum;
    sbl_rows rows;        /* the rows that are not in the moments */
    sbl_moments *moments; /* NULL until the first block is folded in */
} sbl_data;

/* Which columns of the data are the features, and in what order. */
typedef struct sbl_layout {
    int n_features;
    const int *column; /* indicators are numbered after the dense columns */
    int offset_column; /* a dense column that is added to the linear predictor, or SBL_NONE */
} sbl_layout;

/* Kept rows as a plain matrix, with each missing value replaced by its column's mean. */
typedef struct sbl_table {
    int n_rows;
    int n_features;
    double *x; /* a row after another */
    double *y;
    double *weights; /* scaled to sum to the effective number of rows; NULL if all are 1 */
    double *offset;  /* NULL if there is none */
} sbl_table;

void sbl_data_init(sbl_data *data, int n_dense, bool keep_rows);
void sbl_data_free(const sbl_env *env, sbl_data *data);

void sbl_data_make_room(const sbl_env *env, sbl_data *data);
void sbl_data_note_row(const sbl_env *env, sbl_data *data, double weight, const int32_t *indicators,
                       int n_indicators);

/* Where to write the next row's dense values. The row counts once it is committed. */
static inline double *sbl_data_next_row(const sbl_env *env, sbl_data *data)
{
    if (data->rows.count == data->rows.capacity)
        sbl_data_make_room(env, data);
    return data->rows.values + data->rows.count * data->n_dense;
}

static inline void sbl_data_commit_row(const sbl_env *env, sbl_data *data, double weight,
                                       const int32_t *indicators, int n_indicators)
{
    if (weight != 1 || n_indicators > 0 || data->rows.weights || data->rows.indicators)
        sbl_data_note_row(env, data, weight, indicators, n_indicators);
    data->rows.count++;
    data->n_rows++;
    data->weight_sum += weight;
    data->weight_square_sum += weight * weight;
}

/* A new indicator, off in every row so far. */
static inline int sbl_data_add_indicator(sbl_data *data)
{
    return data->n_indicators++;
}

/* The indicator of missing values in a dense column, made on first use. */
int sbl_data_missing_indicator(const sbl_env *env, sbl_data *data, int column);

/* Whether the rows are better held as moments, and may be. */
bool sbl_data_is_tall(const sbl_data *data);

/* Folds the pending rows into the moments, and frees their buffer. */
void sbl_data_flush(const sbl_env *env, sbl_data *data);

/*
 * Adds the rows of `from`, with maps as in sbl_moments_merge; NULL maps each column to itself.
 * Missing indicators must map to the missing indicators of the same columns.
 */
void sbl_data_merge(const sbl_env *env, sbl_data *into, const sbl_data *from, const int *dense_map,
                    const int *indicator_map);

/* The moments of all the rows, leaving the data as it is. They last until `scratch` is freed. */
const sbl_moments *sbl_data_moments(const sbl_env *env, const sbl_data *data, sbl_data *scratch);

/* Appends dense columns that are missing from every row so far. */
void sbl_data_widen(const sbl_env *env, sbl_data *data, int n_dense);

/* Renumbers the indicators, dropping those mapped to SBL_NONE. */
void sbl_data_renumber(const sbl_env *env, sbl_data *data, const int *indicator_map,
                       int n_indicators);

/* Multiplies every row's weight. */
void sbl_data_decay(const sbl_env *env, sbl_data *data, double factor);

/*
 * What a row's weight is multiplied by to count it in rows: 1 if weights are counts, and else such
 * that the total is Kish's effective size (Σw)²/Σw².
 */
double sbl_data_weight_scale(const sbl_data *data, bool weights_are_counts);

/* The data must have no moments. */
void sbl_data_to_table(const sbl_env *env, const sbl_data *data, const sbl_layout *layout,
                       bool weights_are_counts, sbl_table *table);
void sbl_table_free(const sbl_env *env, sbl_table *table);

#endif
