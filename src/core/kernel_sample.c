#include "kernel_sample.h"

#include <math.h>
#include <string.h>

#define ROWS_BETWEEN_CHECKS 4096

/* Landmarks are picked among this many points, and each stands for at least a few of them. */
#define COVERED_POINTS 2000
#define POINTS_PER_LANDMARK 4
/* The spacing is measured at about this many points. */
#define SPACED_POINTS 100

/* A row that comes this often is a common case, which new rows will repeat too. */
#define MOST_COPIES 8

typedef struct keyed_row {
    double key;
    int row;
} keyed_row;

static int compare_values(const double *a, const double *b, int count)
{
    for (int i = 0; i < count; i++)
        if (a[i] != b[i])
            return a[i] < b[i] ? -1 : 1;
    return 0;
}

static const double *inputs_of(const sbl_table *table, int row)
{
    return table->x + (size_t)row * table->n_features;
}

static int compare_inputs(const sbl_table *table, keyed_row a, keyed_row b)
{
    if (a.key != b.key)
        return a.key < b.key ? -1 : 1;
    return compare_values(inputs_of(table, a.row), inputs_of(table, b.row), table->n_features);
}

static int compare_rows(const sbl_table *table, keyed_row a, keyed_row b)
{
    const double *others[] = {table->y, table->weights, table->offset};
    int order = compare_inputs(table, a, b);

    for (int i = 0; order == 0 && i < 3; i++)
        if (others[i])
            order = compare_values(others[i] + a.row, others[i] + b.row, 1);
    return order;
}

/* A merge sort, because qsort can neither be cancelled nor be given the table. */
static void sort_rows(const sbl_env *env, const sbl_table *table, keyed_row *rows, int count,
                      keyed_row *spare)
{
    int half = count / 2;

    if (half == 0)
        return;
    if (count >= ROWS_BETWEEN_CHECKS)
        sbl_check_interrupts(env);
    sort_rows(env, table, rows, half, spare);
    sort_rows(env, table, rows + half, count - half, spare);
    memcpy(spare, rows, half * sizeof(keyed_row));
    for (int left = 0, right = half, to = 0; left < half; to++) {
        bool from_right = right < count && compare_rows(table, rows[right], spare[left]) < 0;

        rows[to] = from_right ? rows[right++] : spare[left++];
    }
}

/*
 * A row's key is the sum of its positions in each input's range, which neither the units nor the
 * order of the inputs change. Each position is rounded to a whole number so that the sum is exact,
 * at a threshold that simple fractions stay clear of.
 */
static keyed_row *key_rows(const sbl_env *env, const sbl_table *table)
{
    int n_inputs = table->n_features;
    double *low = SBL_COPY(env, double, table->x, n_inputs);
    double *high = SBL_COPY(env, double, table->x, n_inputs);
    keyed_row *rows = SBL_NEW(env, keyed_row, table->n_rows);

    for (int row = 0; row < table->n_rows; row++) {
        const double *x = inputs_of(table, row);

        if (row % ROWS_BETWEEN_CHECKS == 0)
            sbl_check_interrupts(env);
        for (int i = 0; i < n_inputs; i++) {
            low[i] = SBL_MIN(low[i], x[i]);
            high[i] = SBL_MAX(high[i], x[i]);
        }
    }
    for (int row = 0; row < table->n_rows; row++) {
        const double *x = inputs_of(table, row);
        double key = 0;

        if (row % ROWS_BETWEEN_CHECKS == 0)
            sbl_check_interrupts(env);
        for (int i = 0; i < n_inputs; i++)
            if (high[i] > low[i])
                key += floor((x[i] - low[i]) / (high[i] - low[i]) * 0x1p34 + 0.3183);
        rows[row] = (keyed_row){key, row};
    }
    sbl_free(env, low);
    sbl_free(env, high);
    return rows;
}

/* SplitMix64 (Steele, Lea and Flood, 2014). */
static uint64_t hash(uint64_t value)
{
    value *= 0x9e3779b97f4a7c15;
    value = (value ^ (value >> 30)) * 0xbf58476d1ce4e5b9;
    value = (value ^ (value >> 27)) * 0x94d049bb133111eb;
    return value ^ (value >> 31);
}

static void reorder(const sbl_env *env, double **values, size_t width, const keyed_row *rows,
                    size_t n_rows)
{
    double *old = *values;

    if (!old)
        return;
    *values = SBL_NEW(env, double, (n_rows * width));
    for (size_t i = 0; i < n_rows; i++) {
        if (i % ROWS_BETWEEN_CHECKS == 0)
            sbl_check_interrupts(env);
        memcpy(*values + i * width, old + rows[i].row * width, width * sizeof(double));
    }
    sbl_free(env, old);
}

sbl_sample sbl_sample_create(const sbl_env *env, sbl_table *table)
{
    int n_rows = table->n_rows;
    keyed_row *sorted = key_rows(env, table);
    keyed_row *shuffled = SBL_ZEROS(env, keyed_row, n_rows);
    sbl_sample sample = {.place = SBL_ZEROS(env, int, n_rows)};

    sort_rows(env, table, sorted, n_rows, shuffled);
    for (int rank = 0; rank < n_rows; rank++) {
        int to = (int)(hash(rank + 1) % (rank + 1));

        if (rank % ROWS_BETWEEN_CHECKS == 0)
            sbl_check_interrupts(env);
        if (rank == 0 || compare_inputs(table, sorted[rank - 1], sorted[rank]) != 0)
            sample.n_places++;
        shuffled[rank] = shuffled[to];
        sample.place[rank] = sample.place[to];
        shuffled[to] = sorted[rank];
        sample.place[to] = sample.n_places - 1;
    }
    sbl_free(env, sorted);
    reorder(env, &table->x, table->n_features, shuffled, n_rows);
    reorder(env, &table->y, 1, shuffled, n_rows);
    reorder(env, &table->weights, 1, shuffled, n_rows);
    reorder(env, &table->offset, 1, shuffled, n_rows);
    sbl_free(env, shuffled);
    sample.table = *table;
    return sample;
}

typedef struct place_tally {
    double weight;
    double copies;
    double target; /* NaN once two rows differ, which shows that they are not copies */
} place_tally;

double *sbl_sample_copies(const sbl_env *env, const sbl_sample *sample, bool weights_are_counts)
{
    const sbl_table *table = &sample->table;
    place_tally *tallies = SBL_ZEROS(env, place_tally, sample->n_places);
    double *left_out = SBL_NEW(env, double, table->n_rows);

    for (int row = 0; row < table->n_rows; row++) {
        place_tally *tally = &tallies[sample->place[row]];
        double weight = table->weights ? table->weights[row] : 1;

        if (row % ROWS_BETWEEN_CHECKS == 0)
            sbl_check_interrupts(env);
        tally->target = tally->copies == 0 || tally->target == table->y[row] ? table->y[row] : NAN;
        tally->copies += weights_are_counts ? weight : 1;
        tally->weight += weight;
        left_out[row] = weights_are_counts ? fmin(weight, 1) : weight;
    }
    for (int row = 0; row < table->n_rows; row++) {
        const place_tally *tally = &tallies[sample->place[row]];

        if (row % ROWS_BETWEEN_CHECKS == 0)
            sbl_check_interrupts(env);
        if (!isnan(tally->target))
            left_out[row] = tally->weight * fmin(MOST_COPIES / tally->copies, 1);
    }
    sbl_free(env, tallies);
    return left_out;
}

int *sbl_sample_distinct(const sbl_env *env, const sbl_sample *sample, int most, int *count)
{
    int *rows = SBL_NEW(env, int, SBL_MIN(most, sample->n_places));
    bool *seen = SBL_ZEROS(env, bool, sample->n_places);

    *count = 0;
    for (int row = 0; row < sample->table.n_rows && *count < most; row++) {
        if (!seen[sample->place[row]])
            rows[(*count)++] = row;
        seen[sample->place[row]] = true;
    }
    sbl_free(env, seen);
    return rows;
}

static double *gather_inputs(const sbl_env *env, const sbl_table *table, const int *rows, int count)
{
    size_t n_inputs = table->n_features;
    double *values = SBL_NEW(env, double, (count * n_inputs));

    for (int j = 0; j < count; j++)
        memcpy(values + j * n_inputs, inputs_of(table, rows[j]), n_inputs * sizeof(double));
    return values;
}

sbl_points sbl_rows_points(const sbl_env *env, const sbl_table *table,
                           const sbl_kernel_function *function, const int *rows, int count)
{
    return sbl_points_create(env, function, count, gather_inputs(env, table, rows, count));
}

int *sbl_rows_order(const sbl_env *env, const sbl_table *table, const int *rows, int count)
{
    sbl_table listed = {.n_features = table->n_features,
                        .x = gather_inputs(env, table, rows, count)};
    keyed_row *sorted = SBL_ZEROS(env, keyed_row, 2 * (size_t)count);
    int *order = SBL_NEW(env, int, count);

    for (int j = 0; j < count; j++)
        sorted[j].row = j;
    sort_rows(env, &listed, sorted, count, sorted + count);
    for (int j = 0; j < count; j++)
        order[j] = sorted[j].row;
    sbl_free(env, listed.x);
    sbl_free(env, sorted);
    return order;
}

double sbl_points_spacing(const sbl_env *env, const sbl_kernel_function *function,
                          const sbl_points *points)
{
    double *squares = SBL_NEW(env, double, points->count);
    double log_sum = 0;
    int count = 0;

    for (size_t i = 0; i < (size_t)points->count; i += 1 + points->count / SPACED_POINTS) {
        double nearest = INFINITY;

        sbl_check_interrupts(env);
        sbl_points_distances(function, points, points->values + i * function->n_inputs, squares);
        for (int j = 0; j < points->count; j++)
            if (squares[j] > 0)
                nearest = SBL_MIN(nearest, squares[j]);
        log_sum += log(nearest);
        count++;
    }
    sbl_free(env, squares);
    return exp(0.5 * log_sum / count);
}

/* Each landmark is the point furthest from those before it (Gonzalez, 1985). */
void sbl_sample_cover(const sbl_env *env, const sbl_sample *sample,
                      const sbl_kernel_function *function, sbl_kernel_doubt *doubt)
{
    int n_rows;
    int *rows = sbl_sample_distinct(env, sample, COVERED_POINTS, &n_rows);
    sbl_points points = sbl_rows_points(env, &sample->table, function, rows, n_rows);
    int count = SBL_MIN(SBL_MAX_LANDMARKS, 1 + n_rows / POINTS_PER_LANDMARK);
    int landmarks[SBL_MAX_LANDMARKS];
    double *squares = SBL_NEW(env, double, n_rows);
    double *nearest = SBL_ZEROS(env, double, n_rows);
    int furthest = 0;

    for (int l = 0; l < count; l++) {
        sbl_check_interrupts(env);
        landmarks[l] = rows[furthest];
        sbl_points_distances(function, &points, inputs_of(&sample->table, landmarks[l]), squares);
        furthest = 0;
        for (int j = 0; j < n_rows; j++) {
            nearest[j] = l == 0 ? squares[j] : SBL_MIN(nearest[j], squares[j]);
            /* Points on a grid tie, and rounding must not decide between them. */
            if (nearest[j] > nearest[furthest] * (1 + 1e-6))
                furthest = j;
        }
    }
    doubt->radius = sqrt(nearest[furthest]);
    doubt->landmarks = sbl_rows_points(env, &sample->table, function, landmarks, count);
    sbl_points_free(env, &points);
    sbl_free(env, rows);
    sbl_free(env, squares);
    sbl_free(env, nearest);
}
