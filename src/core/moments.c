/*
 * Adding or merging rows first moves the old sums to the mean of all the rows, and then adds the
 * new rows' sums about that same mean. This is the pairwise update of Chan, Golub and LeVeque
 * (1983): it only adds squares of deviations, so a large offset cancels nothing. A block that is
 * lighter than the old rows is added about their mean instead, and the sums move afterwards.
 */
#include "moments.h"

#include "linalg.h"

#include <cblas.h>
#include <math.h>
#include <string.h>

sbl_moments *sbl_moments_create(const sbl_env *env, int n_dense)
{
    sbl_moments *moments = SBL_ZEROS(env, sbl_moments, 1);

    moments->n_dense = n_dense;
    moments->mean = SBL_ZEROS(env, double, (size_t)n_dense *(n_dense + 3));
    moments->minimum = moments->mean + n_dense;
    moments->maximum = moments->minimum + n_dense;
    moments->comoment = moments->maximum + n_dense;
    for (int d = 0; d < n_dense; d++) {
        moments->minimum[d] = INFINITY;
        moments->maximum[d] = -INFINITY;
    }
    return moments;
}

void sbl_moments_free(const sbl_env *env, sbl_moments *moments)
{
    if (!moments)
        return;
    sbl_free(env, moments->mean);
    sbl_free(env, moments->cross);
    sbl_free(env, moments->pairs);
    sbl_free(env, moments->indicator_rows);
    sbl_free(env, moments);
}

void sbl_moments_reserve(const sbl_env *env, sbl_moments *moments, int n_indicators)
{
    int old = moments->n_indicators;
    size_t n_dense = moments->n_dense;

    if (n_indicators <= old)
        return;
    if (n_indicators > moments->indicator_capacity) {
        int capacity = SBL_MAX(n_indicators, old + old / 8);

        moments->cross = SBL_RESIZE(env, double, moments->cross, (capacity * n_dense));
        moments->pairs = SBL_RESIZE(env, double, moments->pairs, sbl_pair_index(capacity, 0));
        moments->indicator_rows = SBL_RESIZE(env, int64_t, moments->indicator_rows, capacity);
        moments->indicator_capacity = capacity;
    }
    for (int l = old; l < n_indicators; l++) {
        sbl_check_interrupts(env);
        memset(moments->cross + l * n_dense, 0, n_dense * sizeof(double));
        memset(moments->pairs + sbl_pair_index(l, 0), 0, (l + 1) * sizeof(double));
        moments->indicator_rows[l] = 0;
    }
    moments->n_indicators = n_indicators;
}

static double *lower_entry(double *matrix, int n, int i, int j)
{
    return matrix + SBL_MAX(i, j) + (size_t)SBL_MIN(i, j) * n;
}

static void add_vector(double *to, const double *from, size_t count)
{
    for (size_t i = 0; i < count; i++)
        to[i] += from[i];
}

/* The weight of the rows in which dense column d has a value. */
static double present_weight(const sbl_moments *moments, const int *missing, int d)
{
    if (!missing || missing[d] == SBL_NONE)
        return moments->weight;
    if (moments->indicator_rows[missing[d]] == moments->n_rows)
        return 0;
    return fmax(0, moments->weight - sbl_indicator_weight(moments, missing[d]));
}

/* Takes back the part of a shift that fell on missing values, whose deviation stays 0. */
static void unshift_missing(sbl_moments *moments, const int *missing, const double *shift)
{
    int n = moments->n_dense;

    for (int d = 0; d < n; d++) {
        if (missing[d] == SBL_NONE)
            continue;

        const double *cross = moments->cross + (size_t)missing[d] * n;
        double absent = sbl_indicator_weight(moments, missing[d]);

        for (int e = 0; e < n; e++) {
            double both =
                missing[e] == SBL_NONE ? 0 : moments->pairs[sbl_pair_index(missing[d], missing[e])];
            double change = shift[d] * (cross[e] + shift[e] * (absent - both / 2));

            *lower_entry(moments->comoment, n, d, e) -= e == d ? 2 * change : change;
        }
    }
    for (int d = 0; d < n; d++) {
        for (int l = 0; missing[d] != SBL_NONE && l < moments->n_indicators; l++)
            moments->cross[(size_t)l * n + d] -=
                shift[d] * moments->pairs[sbl_pair_index(l, missing[d])];
    }
}

/* Adds `weight` times the square of a shift to the comoments, and the shift to each row's cross. */
static void shift_sums(sbl_moments *moments, double weight, const double *shift)
{
    int n = moments->n_dense;

    cblas_dsyr(CblasColMajor, CblasLower, n, weight, shift, 1, moments->comoment, n);
    for (int l = 0; l < moments->n_indicators; l++)
        cblas_daxpy(n, sbl_indicator_weight(moments, l), shift, 1, moments->cross + (size_t)l * n,
                    1);
}

/* Restates the sums as deviations from `mean`. `shift` is scratch space. */
static void move_mean(sbl_moments *moments, const int *missing, const double *mean, double *shift)
{
    int n = moments->n_dense;

    for (int d = 0; d < n; d++) {
        shift[d] = present_weight(moments, missing, d) > 0 ? moments->mean[d] - mean[d] : 0;
        moments->mean[d] = mean[d];
    }
    if (moments->n_rows == 0)
        return;
    if (missing)
        unshift_missing(moments, missing, shift);
    shift_sums(moments, moments->weight, shift);
}

/* The mean of column d over the old rows and the block, skipping missing values. */
static double mean_of_present(const sbl_moments *moments, const int *missing,
                              const sbl_block *block, int d)
{
    double weight = present_weight(moments, missing, d);
    double origin = moments->mean[d];
    double sum = 0;

    for (int row = 0; row < block->n_rows; row++) {
        double value = block->values[(size_t)row * moments->n_dense + d];
        double row_weight = block->weights ? block->weights[row] : 1;

        if (isnan(value))
            continue;
        if (weight == 0)
            origin = value;
        weight += row_weight;
        sum += row_weight * (value - origin);
    }
    return weight > 0 ? origin + sum / weight : origin;
}

/* The block's values are already centred, and scaled by the root of their row's weight. */
SBL_VECTORIZED
static const int32_t *add_indicators(const sbl_env *env, sbl_moments *moments,
                                     const sbl_block *block)
{
    const int32_t *list = block->indicators;
    int n = moments->n_dense;

    for (int row = 0; row < block->n_rows; row++) {
        const double *restrict values = block->values + (size_t)row * n;
        double weight = block->weights ? block->weights[row] : 1;
        double root = block->weights ? sqrt(weight) : 1;
        int i = 0;

        for (; list[i] != SBL_END_OF_ROW; i++) {
            double *restrict cross = moments->cross + (size_t)list[i] * n;

            moments->indicator_rows[list[i]]++;
            for (int d = 0; d < n; d++)
                cross[d] += root * values[d];
            for (int j = 0; j <= i; j++)
                moments->pairs[sbl_pair_index(list[i], list[j])] += weight;
        }
        if (i > 100)
            sbl_check_interrupts(env);
        list += i + 1;
    }
    return list;
}

/* Moves the mean to that of the old rows and the block together. */
static void anticipate_mean(sbl_moments *moments, const int *missing, const sbl_block *block,
                            sbl_totals totals)
{
    int n = moments->n_dense;
    double *mean = totals.sum;

    sbl_block_means(block, moments->weight > 0 ? moments->mean : block->values, moments->weight,
                    totals);
    for (int d = 0; missing && d < n; d++) {
        if (missing[d] != SBL_NONE)
            mean[d] = mean_of_present(moments, missing, block, d);
    }
    move_mean(moments, missing, mean, mean + n);
}

/* Moves the mean to where the deviations, which now add up to `sum`, add up to 0. */
static void correct_mean(sbl_moments *moments, double *sum)
{
    for (int d = 0; d < moments->n_dense; d++) {
        sum[d] /= -moments->weight;
        moments->mean[d] -= sum[d];
    }
    shift_sums(moments, -moments->weight, sum);
}

const int32_t *sbl_moments_add(const sbl_env *env, sbl_moments *moments, const int *missing,
                               const sbl_block *block)
{
    int n = moments->n_dense;
    double weight = sbl_block_weight(block);
    double *scratch = SBL_ZEROS(env, double, 3 * (size_t)n);
    /* dsyrk is slow on an odd number of columns, so the centring then does the first one. */
    int first = n % 2;
    sbl_totals totals = {scratch, moments->minimum, moments->maximum, scratch + 2 * (size_t)n};
    /* Then the old mean serves as the origin, which saves a pass and cancels at most one bit. */
    bool is_light = !missing && weight < moments->weight;

    if (!is_light)
        anticipate_mean(moments, missing, block, totals);
    sbl_block_center(block, moments->mean, totals);
    add_vector(moments->comoment, totals.products, first ? n : 0);
    sbl_syrk(env, n - first, block->n_rows, 1, block->values + first, n, 1,
             moments->comoment + (size_t)first * (n + 1), n);
    moments->weight += weight;
    moments->n_rows += block->n_rows;

    const int32_t *end = block->indicators ? add_indicators(env, moments, block) : NULL;

    if (is_light)
        correct_mean(moments, totals.sum);
    sbl_free(env, scratch);
    return end;
}

/* Sets the indicator of a column that is missing from every row. */
static void turn_on_everywhere(sbl_moments *moments, int indicator)
{
    for (int l = 0; l < moments->n_indicators; l++) {
        if (l != indicator)
            moments->pairs[sbl_pair_index(indicator, l)] = sbl_indicator_weight(moments, l);
    }
    moments->pairs[sbl_pair_index(indicator, indicator)] = moments->weight;
    moments->indicator_rows[indicator] = moments->n_rows;
}

/* Fills moments that have no rows with `from`, under their own columns. */
static void rearrange(const sbl_env *env, sbl_moments *copy, const int *missing,
                      const sbl_moments *from, const int *dense_map, const int *indicator_map)
{
    int n = copy->n_dense;
    bool *mapped = SBL_ZEROS(env, bool, n);

    copy->n_rows = from->n_rows;
    copy->weight = from->weight;
    for (int d = 0; d < from->n_dense; d++) {
        sbl_check_interrupts(env);
        mapped[dense_map[d]] = true;
        copy->mean[dense_map[d]] = from->mean[d];
        copy->minimum[dense_map[d]] = from->minimum[d];
        copy->maximum[dense_map[d]] = from->maximum[d];
        for (int e = d; e < from->n_dense; e++)
            *lower_entry(copy->comoment, n, dense_map[d], dense_map[e]) =
                from->comoment[e + (size_t)d * from->n_dense];
    }
    for (int l = 0; l < from->n_indicators; l++) {
        int to = indicator_map[l];

        if (to == SBL_NONE)
            continue;
        sbl_check_interrupts(env);
        copy->indicator_rows[to] = from->indicator_rows[l];
        for (int d = 0; d < from->n_dense; d++)
            copy->cross[(size_t)to * n + dense_map[d]] = from->cross[(size_t)l * from->n_dense + d];
        for (int k = 0; k <= l; k++) {
            if (indicator_map[k] != SBL_NONE)
                copy->pairs[sbl_pair_index(to, indicator_map[k])] =
                    from->pairs[sbl_pair_index(l, k)];
        }
    }
    for (int d = 0; d < n; d++) {
        if (!mapped[d])
            turn_on_everywhere(copy, missing[d]);
    }
    sbl_free(env, mapped);
}

/* Whether the two have the same dense columns in the same order, and nothing else. */
static bool are_aligned(const sbl_moments *into, const sbl_moments *from, const int *dense_map)
{
    bool aligned = into->n_indicators == 0 && into->n_dense == from->n_dense;

    for (int d = 0; aligned && d < from->n_dense; d++)
        aligned = dense_map[d] == d;
    return aligned;
}

void sbl_moments_merge(const sbl_env *env, sbl_moments *into, const int *missing,
                       const sbl_moments *from, const int *dense_map, const int *indicator_map)
{
    if (into->n_rows == 0) {
        rearrange(env, into, missing, from, dense_map, indicator_map);
        return;
    }

    size_t n = into->n_dense;
    sbl_moments *copy = NULL;
    double *mean = SBL_NEW(env, double, 2 * n);
    double *shift = mean + n;

    if (!are_aligned(into, from, dense_map)) {
        copy = sbl_moments_create(env, into->n_dense);
        sbl_moments_reserve(env, copy, into->n_indicators);
        rearrange(env, copy, missing, from, dense_map, indicator_map);
    }

    const sbl_moments *other = copy ? copy : from;

    for (int d = 0; d < into->n_dense; d++) {
        double ours = present_weight(into, missing, d);
        double theirs = present_weight(other, missing, d);

        mean[d] =
            ours > 0 ? into->mean[d] + (other->mean[d] - into->mean[d]) * (theirs / (ours + theirs))
                     : other->mean[d];
        into->minimum[d] = fmin(into->minimum[d], other->minimum[d]);
        into->maximum[d] = fmax(into->maximum[d], other->maximum[d]);
    }
    move_mean(into, missing, mean, shift);
    if (copy) {
        move_mean(copy, missing, mean, shift);
    } else {
        for (size_t d = 0; d < n; d++)
            shift[d] = from->mean[d] - mean[d];
        cblas_dsyr(CblasColMajor, CblasLower, (int)n, from->weight, shift, 1, into->comoment,
                   (int)n);
    }
    for (size_t d = 0; d < n; d++)
        add_vector(into->comoment + d * (n + 1), other->comoment + d * (n + 1), n - d);
    add_vector(into->cross, other->cross, n * into->n_indicators);
    add_vector(into->pairs, other->pairs, sbl_pair_index(into->n_indicators, 0));
    for (int l = 0; l < into->n_indicators; l++)
        into->indicator_rows[l] += other->indicator_rows[l];
    into->weight += other->weight;
    into->n_rows += other->n_rows;
    sbl_free(env, mean);
    sbl_moments_free(env, copy);
}

static void scale_vector(double *values, size_t count, double factor)
{
    for (size_t i = 0; i < count; i++)
        values[i] *= factor;
}

void sbl_moments_scale(sbl_moments *moments, double factor)
{
    size_t n = moments->n_dense;

    moments->weight *= factor;
    scale_vector(moments->comoment, n * n, factor);
    scale_vector(moments->cross, n * moments->n_indicators, factor);
    scale_vector(moments->pairs, sbl_pair_index(moments->n_indicators, 0), factor);
}
