#include "data.h"

#include <math.h>
#include <string.h>

/* Enough for dsyrk, and few enough to stay in cache. With a power of two, dsyrk is 5% slower. */
#define BLOCK_ROWS 192
#define LEAST_BLOCK_ROWS 32
#define FIRST_BUFFER_BYTES 512
/* Past this size a buffer grows by a quarter, so that little of the memory limit lies unused. */
#define DOUBLING_BYTES (32 << 20)

void sbl_data_init(sbl_data *data, int n_dense, bool keep_rows)
{
    *data = (sbl_data){.n_dense = n_dense, .keep_rows = keep_rows};
}

static void free_rows(const sbl_env *env, sbl_rows *rows)
{
    sbl_free(env, rows->values);
    sbl_free(env, rows->weights);
    sbl_free(env, rows->indicators);
    *rows = (sbl_rows){0};
}

void sbl_data_free(const sbl_env *env, sbl_data *data)
{
    free_rows(env, &data->rows);
    sbl_moments_free(env, data->moments);
    sbl_free(env, data->missing);
}

bool sbl_data_is_tall(const sbl_data *data)
{
    return data->moments ||
           (!data->keep_rows && data->n_rows >= (int64_t)data->n_dense + data->n_indicators);
}

static void prepare_moments(const sbl_env *env, sbl_data *data)
{
    if (!data->moments)
        data->moments = sbl_moments_create(env, data->n_dense);
    sbl_moments_reserve(env, data->moments, data->n_indicators);
}

static void fold_rows(const sbl_env *env, sbl_data *data)
{
    sbl_rows *rows = &data->rows;
    sbl_block block = {.width = data->n_dense, .indicators = rows->indicators};

    prepare_moments(env, data);
    for (int64_t first = 0; first < rows->count; first += BLOCK_ROWS) {
        block.n_rows = (int)SBL_MIN(BLOCK_ROWS, rows->count - first);
        block.values = rows->values + first * data->n_dense;
        block.weights = rows->weights ? rows->weights + first : NULL;
        block.indicators = sbl_moments_add(env, data->moments, data->missing, &block);
    }
    rows->count = 0;
    rows->indicators_used = 0;
    if (rows->capacity > BLOCK_ROWS)
        free_rows(env, rows);
}

void sbl_data_flush(const sbl_env *env, sbl_data *data)
{
    fold_rows(env, data);
    free_rows(env, &data->rows);
}

static void reserve_rows(const sbl_env *env, sbl_data *data, int64_t capacity)
{
    sbl_rows *rows = &data->rows;

    rows->values = SBL_RESIZE(env, double, rows->values, (capacity * data->n_dense));
    if (rows->weights)
        rows->weights = SBL_RESIZE(env, double, rows->weights, capacity);
    rows->capacity = capacity;
}

/* A small group takes short blocks, so that its buffer stays near the size of its moments. */
static int64_t block_rows(const sbl_data *data)
{
    int64_t wanted = SBL_MAX((int64_t)data->n_dense + data->n_indicators, data->n_rows / 32);

    return SBL_MIN(SBL_MAX(wanted, LEAST_BLOCK_ROWS), BLOCK_ROWS);
}

void sbl_data_make_room(const sbl_env *env, sbl_data *data)
{
    sbl_rows *rows = &data->rows;
    int64_t row_bytes = data->n_dense * (int64_t)sizeof(double);

    if (rows->count >= block_rows(data) && sbl_data_is_tall(data))
        fold_rows(env, data);
    if (rows->count < rows->capacity)
        return;

    int64_t capacity = rows->capacity * row_bytes < DOUBLING_BYTES
                           ? SBL_MAX(2 * rows->capacity, SBL_MAX(1, FIRST_BUFFER_BYTES / row_bytes))
                           : rows->capacity + rows->capacity / 4 + 1;
    int64_t rows_when_tall = SBL_MAX(BLOCK_ROWS, (int64_t)data->n_dense + data->n_indicators);

    if (data->moments)
        capacity = SBL_MIN(capacity, BLOCK_ROWS);
    else if (!data->keep_rows)
        capacity = SBL_MIN(capacity, SBL_MAX(rows_when_tall, rows->capacity + rows->capacity / 4));
    reserve_rows(env, data, capacity);
}

static void start_weights(const sbl_env *env, sbl_rows *rows)
{
    rows->weights = SBL_NEW(env, double, rows->capacity);
    for (int64_t row = 0; row < rows->count; row++)
        rows->weights[row] = 1;
}

void sbl_data_note_row(const sbl_env *env, sbl_data *data, double weight, const int32_t *indicators,
                       int n_indicators)
{
    sbl_rows *rows = &data->rows;

    if (weight != 1 && !rows->weights)
        start_weights(env, rows);
    if (rows->weights)
        rows->weights[rows->count] = weight;
    if (n_indicators == 0 && !rows->indicators)
        return;

    size_t empty_lists = rows->indicators ? 0 : rows->count;
    size_t needed = rows->indicators_used + empty_lists + n_indicators + 1;

    if (!rows->indicators || needed > rows->indicators_capacity) {
        rows->indicators = SBL_RESIZE(env, int32_t, rows->indicators, needed + needed / 2);
        rows->indicators_capacity = needed + needed / 2;
    }

    int32_t *end = rows->indicators + rows->indicators_used;

    for (size_t row = 0; row < empty_lists; row++)
        *end++ = SBL_END_OF_ROW;
    for (int i = 0; i < n_indicators; i++)
        *end++ = indicators[i];
    *end = SBL_END_OF_ROW;
    rows->indicators_used = needed;
}

static int *constant_map(const sbl_env *env, int count, int value)
{
    int *map = SBL_NEW(env, int, count);

    for (int i = 0; i < count; i++)
        map[i] = value;
    return map;
}

static int *copy_map(const sbl_env *env, const int *map, int count)
{
    int *copy = SBL_NEW(env, int, count);

    for (int i = 0; i < count; i++)
        copy[i] = map ? map[i] : i;
    return copy;
}

int sbl_data_missing_indicator(const sbl_env *env, sbl_data *data, int column)
{
    if (!data->missing)
        data->missing = constant_map(env, data->n_dense, SBL_NONE);
    if (data->missing[column] == SBL_NONE)
        data->missing[column] = sbl_data_add_indicator(data);
    return data->missing[column];
}

static void append_rows(const sbl_env *env, sbl_data *into, const sbl_data *from,
                        const int *dense_map, const int *indicator_map)
{
    const int32_t *list = from->rows.indicators;
    int32_t *indicators = SBL_NEW(env, int32_t, (size_t)from->n_indicators + into->n_dense);
    double *blank_row = SBL_NEW(env, double, into->n_dense);
    int n_always_on = 0;

    for (int d = 0; d < into->n_dense; d++)
        blank_row[d] = NAN;
    for (int d = 0; d < from->n_dense; d++)
        blank_row[dense_map[d]] = 0;
    for (int d = 0; d < into->n_dense; d++) {
        if (isnan(blank_row[d]) && from->rows.count > 0)
            indicators[n_always_on++] = into->missing[d];
    }
    for (int64_t row = 0; row < from->rows.count; row++) {
        const double *source = from->rows.values + row * from->n_dense;
        double *values = sbl_data_next_row(env, into);
        int n_on = n_always_on;

        if (row % BLOCK_ROWS == 0)
            sbl_check_interrupts(env);
        if (n_always_on > 0)
            memcpy(values, blank_row, into->n_dense * sizeof(double));
        for (int d = 0; d < from->n_dense; d++)
            values[dense_map[d]] = source[d];
        for (; list && *list != SBL_END_OF_ROW; list++) {
            if (indicator_map[*list] != SBL_NONE)
                indicators[n_on++] = indicator_map[*list];
        }
        if (list)
            list++;
        sbl_data_commit_row(env, into, from->rows.weights ? from->rows.weights[row] : 1, indicators,
                            n_on);
    }
    sbl_free(env, indicators);
    sbl_free(env, blank_row);
}

void sbl_data_merge(const sbl_env *env, sbl_data *into, const sbl_data *from, const int *dense_map,
                    const int *indicator_map)
{
    int *dense = copy_map(env, dense_map, from->n_dense);
    int *indicators = copy_map(env, indicator_map, from->n_indicators);
    double weight_sum = into->weight_sum + from->weight_sum;
    double weight_square_sum = into->weight_square_sum + from->weight_square_sum;

    if (from->moments) {
        prepare_moments(env, into);
        sbl_moments_merge(env, into->moments, into->missing, from->moments, dense, indicators);
        into->n_rows += from->moments->n_rows;
    }
    append_rows(env, into, from, dense, indicators);
    into->weight_sum = weight_sum;
    into->weight_square_sum = weight_square_sum;
    sbl_free(env, dense);
    sbl_free(env, indicators);
}

/* Fills `copy` with the rows of `data`, under other columns. */
static void rebuild(const sbl_env *env, sbl_data *copy, const sbl_data *data, int n_dense,
                    const int *indicator_map, int n_indicators)
{
    sbl_data_init(copy, n_dense, data->keep_rows);
    copy->n_indicators = n_indicators;
    if (data->missing)
        copy->missing = constant_map(env, n_dense, SBL_NONE);
    for (int d = 0; data->missing && d < data->n_dense; d++) {
        if (data->missing[d] != SBL_NONE)
            copy->missing[d] = indicator_map ? indicator_map[data->missing[d]] : data->missing[d];
    }
    for (int d = data->n_dense; data->n_rows > 0 && d < n_dense; d++)
        sbl_data_missing_indicator(env, copy, d);
    if (data->rows.count > 0)
        reserve_rows(env, copy, data->rows.count);
    sbl_data_merge(env, copy, data, NULL, indicator_map);
}

const sbl_moments *sbl_data_moments(const sbl_env *env, const sbl_data *data, sbl_data *scratch)
{
    *scratch = (sbl_data){0};
    if (data->moments && data->rows.count == 0 && data->moments->n_indicators == data->n_indicators)
        return data->moments;
    rebuild(env, scratch, data, data->n_dense, NULL, data->n_indicators);
    sbl_data_flush(env, scratch);
    return scratch->moments;
}

void sbl_data_widen(const sbl_env *env, sbl_data *data, int n_dense)
{
    sbl_data old = *data;

    rebuild(env, data, &old, n_dense, NULL, old.n_indicators);
    sbl_data_free(env, &old);
}

void sbl_data_renumber(const sbl_env *env, sbl_data *data, const int *indicator_map,
                       int n_indicators)
{
    sbl_data old = *data;

    rebuild(env, data, &old, old.n_dense, indicator_map, n_indicators);
    sbl_data_free(env, &old);
}

void sbl_data_decay(const sbl_env *env, sbl_data *data, double factor)
{
    if (data->moments)
        sbl_moments_scale(data->moments, factor);
    if (!data->rows.weights && data->rows.count > 0)
        start_weights(env, &data->rows);
    for (int64_t row = 0; row < data->rows.count; row++)
        data->rows.weights[row] *= factor;
    data->weight_sum *= factor;
    data->weight_square_sum *= factor * factor;
}

double sbl_data_weight_scale(const sbl_data *data, bool weights_are_counts)
{
    return weights_are_counts ? 1 : data->weight_sum / data->weight_square_sum;
}

static void fill_missing(sbl_table *table, int feature)
{
    double *column = table->x + feature;
    size_t stride = table->n_features;
    double weight = 0;
    double mean = 0;

    for (int row = 0; row < table->n_rows; row++) {
        double row_weight = table->weights ? table->weights[row] : 1;

        if (!isnan(column[row * stride]) && row_weight > 0) {
            weight += row_weight;
            mean += (column[row * stride] - mean) * (row_weight / weight);
        }
    }
    for (int row = 0; row < table->n_rows; row++) {
        if (isnan(column[row * stride]))
            column[row * stride] = mean;
    }
}

void sbl_data_to_table(const sbl_env *env, const sbl_data *data, const sbl_layout *layout,
                       bool weights_are_counts, sbl_table *table)
{
    int n = (int)data->rows.count;
    int m = layout->n_features;
    const double *weights = data->rows.weights;
    const int32_t *list = data->rows.indicators;
    int *feature_of_indicator = constant_map(env, data->n_indicators, SBL_NONE);
    double scale = sbl_data_weight_scale(data, weights_are_counts);

    *table = (sbl_table){
        .n_rows = n,
        .n_features = m,
        .x = SBL_NEW(env, double, ((size_t)n * m)),
        .y = SBL_NEW(env, double, n),
        .weights = weights ? SBL_NEW(env, double, n) : NULL,
        .offset = layout->offset_column != SBL_NONE ? SBL_NEW(env, double, n) : NULL,
    };

    int n_in_order = 0; /* leading features that are copied as one run */

    for (int j = 0; j < m; j++) {
        n_in_order += n_in_order == j && layout->column[j] == j + 1 && j + 1 < data->n_dense;
        if (layout->column[j] >= data->n_dense)
            feature_of_indicator[layout->column[j] - data->n_dense] = j;
    }
    for (int row = 0; row < n; row++) {
        const double *values = data->rows.values + (size_t)row * data->n_dense;
        double *x = table->x + (size_t)row * m;

        if (row % 64 == 0)
            sbl_check_interrupts(env);
        /* With no features, this skips through the rows. */
        __builtin_prefetch(data->rows.values + (size_t)SBL_MIN(row + 32, n - 1) * data->n_dense);
        if (n_in_order > 0)
            memcpy(x, values + 1, n_in_order * sizeof(double));
        for (int j = n_in_order; j < m; j++)
            x[j] = layout->column[j] < data->n_dense ? values[layout->column[j]] : 0;
        for (; list && *list != SBL_END_OF_ROW; list++) {
            if (feature_of_indicator[*list] != SBL_NONE)
                x[feature_of_indicator[*list]] = 1;
        }
        if (list)
            list++;
        table->y[row] = values[0];
        if (weights)
            table->weights[row] = scale * weights[row];
        if (table->offset)
            table->offset[row] = values[layout->offset_column];
    }
    for (int j = 0; data->missing && j < m; j++) {
        sbl_check_interrupts(env);
        if (layout->column[j] < data->n_dense && data->missing[layout->column[j]] != SBL_NONE)
            fill_missing(table, j);
    }
    sbl_free(env, feature_of_indicator);
}

void sbl_table_free(const sbl_env *env, sbl_table *table)
{
    sbl_free(env, table->x);
    sbl_free(env, table->y);
    sbl_free(env, table->weights);
    sbl_free(env, table->offset);
}
