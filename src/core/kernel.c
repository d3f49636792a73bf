#include "kernel.h"

#include "linalg.h"
#include "vector_exp.h"

#include <string.h>

/* e^-300 is as good as 0, and its square is still a normal number, which keeps arithmetic fast. */
#define LARGEST_DECAY 300.0

/* ‖x‖² + ‖z‖² - 2x·z has lost five digits when it is this small a part of ‖x‖². */
#define CANCELLATION 1e-5

/* The sums of this many points stay in registers while the inputs go by. */
#define POINTS_AT_ONCE 16
#define INPUTS_AT_ONCE 1024

void sbl_points_scale(const sbl_kernel_function *function, sbl_points *points)
{
    size_t count = points->count;

    for (size_t j = 0; j < count; j++)
        for (int i = 0; i < function->n_inputs; i++)
            points->scaled[i * count + j] =
                sbl_kernel_input(function, i, points->values[j * function->n_inputs + i]);
}

sbl_points sbl_points_create(const sbl_env *env, const sbl_kernel_function *function, int count,
                             double *values)
{
    sbl_points points = {count, values, SBL_NEW(env, double, ((size_t)count * function->n_inputs))};

    sbl_points_scale(function, &points);
    return points;
}

void sbl_points_free(const sbl_env *env, sbl_points *points)
{
    sbl_free(env, points->values);
    sbl_free(env, points->scaled);
}

static inline double square(double value)
{
    return value * value;
}

/* What some inputs give to the squared distances or inner products of POINTS_AT_ONCE points. */
static inline void compare_with_some(const double *along, size_t stride, const double *inputs,
                                     int n_inputs, bool by_distance, double *out)
{
    sbl_quad sums[POINTS_AT_ONCE / 4] = {{0}};

    for (int i = 0; i < n_inputs; i++, along += stride) {
        for (int q = 0; q < POINTS_AT_ONCE / 4; q++) {
            sbl_quad values = ((const sbl_quad *)along)[q];

            sums[q] +=
                by_distance ? (values - inputs[i]) * (values - inputs[i]) : values * inputs[i];
        }
    }
    for (int q = 0; q < POINTS_AT_ONCE / 4; q++)
        ((sbl_quad *)out)[q] = sums[q];
}

/* The last block of points overlaps the one before it. */
static inline void compare_in_blocks(const double *along, size_t count, const double *inputs,
                                     int n_inputs, bool by_distance, double *out)
{
    for (size_t j = 0; j < count; j += POINTS_AT_ONCE) {
        size_t first = SBL_MIN(j, count - POINTS_AT_ONCE);

        compare_with_some(along + first, count, inputs, n_inputs, by_distance, out + first);
    }
}

SBL_FUSED
static void compare_with_points(const sbl_kernel_function *function, const sbl_points *points,
                                const double *x, bool by_distance, double *restrict out)
{
    size_t count = points->count;
    int done = count < POINTS_AT_ONCE ? 0 : SBL_MIN(function->n_inputs, INPUTS_AT_ONCE);
    double inputs[INPUTS_AT_ONCE];

    for (int i = 0; i < done; i++)
        inputs[i] = sbl_kernel_input(function, i, x[i]);
    if (done == 0)
        memset(out, 0, count * sizeof(double));
    else if (by_distance)
        compare_in_blocks(points->scaled, count, inputs, done, true, out);
    else
        compare_in_blocks(points->scaled, count, inputs, done, false, out);
    for (int i = done; i < function->n_inputs; i++) {
        const double *restrict along = points->scaled + i * count;
        double input = sbl_kernel_input(function, i, x[i]);

        for (size_t j = 0; j < count; j++)
            out[j] += by_distance ? square(along[j] - input) : along[j] * input;
    }
}

void sbl_points_distances(const sbl_kernel_function *function, const sbl_points *points,
                          const double *x, double *squares)
{
    compare_with_points(function, points, x, true, squares);
}

SBL_WIDE
void sbl_kernel_apply(const sbl_kernel_function *function, int count, double *restrict values)
{
    double rate = 1 / function->length_scale;

    if (function->kind == SBL_POLYNOMIAL) {
        for (int j = 0; j < count; j++) {
            double base = 1 + values[j] * rate * rate;

            values[j] = base;
            for (int power = 1; power < function->degree; power++)
                values[j] *= base;
        }
    }
    if (!sbl_kernel_uses_distance(function->kind))
        return;

    if (function->kind == SBL_RBF)
        for (int j = 0; j < count; j++)
            values[j] = SBL_MAX(values[j] * (-0.5 * rate) * rate, -LARGEST_DECAY);
    else
        for (int j = 0; j < count; j++)
            values[j] = SBL_MAX(sqrt(values[j]) * -rate, -LARGEST_DECAY);
    for (int j = 0; j < count; j++)
        values[j] = sbl_vector_exp(values[j]);
}

/* How far past the radius the nearest of some points is, in units of the reach. */
static double least_gap(const sbl_kernel_doubt *doubt, int count, const double *squares)
{
    double nearest = INFINITY;

#pragma omp simd reduction(min : nearest)
    for (int j = 0; j < count; j++)
        nearest = SBL_MIN(nearest, squares[j]);
    return (sqrt(nearest) - doubt->radius) / doubt->reach;
}

static double gap_to_landmarks(const sbl_kernel *kernel, const double *x)
{
    double squares[SBL_MAX_LANDMARKS];

    sbl_points_distances(&kernel->function, &kernel->doubt.landmarks, x, squares);
    return least_gap(&kernel->doubt, kernel->doubt.landmarks.count, squares);
}

/*
 * Where the features fade, all that is left of a fit is its intercept, which only offsets their
 * weights and can be anything. Trust starts to fade one reach past the data.
 */
static double trust_at(const sbl_kernel *kernel, const double *x, const double *center_squares)
{
    const sbl_kernel_doubt *doubt = &kernel->doubt;
    double near = square(doubt->radius + doubt->reach);

    /* Most rows leave at the first few centres. */
    for (int j = 0; j < kernel->centers.count; j++) {
        if (center_squares[j] <= near)
            return 1;
    }

    double gap =
        fmin(least_gap(doubt, kernel->centers.count, center_squares), gap_to_landmarks(kernel, x));

    return gap > 1 ? exp(-square(gap - 1)) : 1;
}

void sbl_kernel_features(const sbl_kernel *kernel, const double *x, double *features)
{
    const sbl_kernel_function *function = &kernel->function;
    int count = kernel->centers.count;

    compare_with_points(function, &kernel->centers, x, sbl_kernel_uses_distance(function->kind),
                        features);
    features[count] = kernel->doubt.fallback ? trust_at(kernel, x, features) : 1;
    sbl_kernel_apply(function, count, features);
}

/* Turns one row's inner products with the centres into squared distances. */
SBL_VECTORIZED
static void products_to_distances(const sbl_points *centers, const double *restrict center_squares,
                                  const double *row, int n_inputs, double *restrict values)
{
    int count = centers->count;
    double row_square = 0;
    int64_t n_close = 0;

    for (int i = 0; i < n_inputs; i++)
        row_square += row[i] * row[i];
    for (int j = 0; j < count; j++) {
        values[j] = row_square + center_squares[j] - 2 * values[j];
        n_close += values[j] < CANCELLATION * row_square;
    }
    for (int j = 0; n_close > 0; j++) {
        if (!(values[j] < CANCELLATION * row_square))
            continue;
        n_close--;
        values[j] = 0;
        for (int i = 0; i < n_inputs; i++) {
            double difference = centers->scaled[(size_t)i * count + j] - row[i];

            values[j] += difference * difference;
        }
    }
}

void sbl_kernel_block(const sbl_env *env, const sbl_kernel_function *function,
                      const sbl_points *centers, const double *x, int n_rows, double *features,
                      int stride)
{
    int n_inputs = function->n_inputs;
    int count = centers->count;

    if (count == 0)
        return;

    double *inputs = SBL_NEW(env, double, (size_t)n_rows *n_inputs);
    double *center_squares = SBL_ZEROS(env, double, count);

    for (size_t r = 0; r < (size_t)n_rows; r++)
        for (int i = 0; i < n_inputs; i++)
            inputs[r * n_inputs + i] = sbl_kernel_input(function, i, x[r * n_inputs + i]);
    for (size_t i = 0; i < (size_t)n_inputs; i++)
        for (int j = 0; j < count; j++)
            center_squares[j] += centers->scaled[i * count + j] * centers->scaled[i * count + j];

    sbl_gemm(env, false, false, count, n_rows, n_inputs, 1, centers->scaled, count, inputs,
             n_inputs, 0, features, stride);
    for (size_t r = 0; r < (size_t)n_rows; r++) {
        if (sbl_kernel_uses_distance(function->kind))
            products_to_distances(centers, center_squares, inputs + r * n_inputs, n_inputs,
                                  features + r * stride);
        sbl_kernel_apply(function, count, features + r * stride);
    }
    sbl_free(env, inputs);
    sbl_free(env, center_squares);
}

/*
 * The posterior's own variance falls to a constant where every feature is 0 (Rasmussen and
 * Quiñonero-Candela, 2005). Instead, the further x is from the data, the more its target is taken
 * to be any draw from the training targets.
 */
double sbl_kernel_extra_variance(const sbl_kernel *kernel, const double *x, double mean)
{
    const sbl_kernel_doubt *doubt = &kernel->doubt;
    double gap = gap_to_landmarks(kernel, x);
    double bias = mean - doubt->target_mean;

    if (gap <= 0)
        return doubt->excess_variance;
    return doubt->excess_variance - expm1(-gap * gap) * (doubt->target_variance + bias * bias);
}
