#include "kernel.h"

#include "linalg.h"
#include "vector_exp.h"

#include <string.h>

/* e^-300 is as good as 0, and its square is still a normal number, which keeps arithmetic fast. */
#define LARGEST_DECAY 300.0

/* ‖x‖² + ‖z‖² - 2x·z has lost five digits when it is this small a part of ‖x‖². */
#define CANCELLATION 1e-5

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

SBL_VECTORIZED
static void compare_with_points(const sbl_kernel_function *function, const sbl_points *points,
                                const double *x, bool by_distance, double *restrict out)
{
    size_t count = points->count;
    int i = 0;

    memset(out, 0, count * sizeof(double));
    /* Four inputs to a pass, as it is the loads and stores of `out` that take the time. */
    for (; by_distance && i + 4 <= function->n_inputs; i += 4) {
        const double *restrict along = points->scaled + i * count;
        double input[4];

        for (int k = 0; k < 4; k++)
            input[k] = sbl_kernel_input(function, i + k, x[i + k]);
        for (size_t j = 0; j < count; j++)
            out[j] +=
                (square(along[j] - input[0]) + square(along[count + j] - input[1])) +
                (square(along[2 * count + j] - input[2]) + square(along[3 * count + j] - input[3]));
    }
    for (; i < function->n_inputs; i++) {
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

SBL_VECTORIZED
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
            values[j] *= 0.5 * rate;
    else
        for (int j = 0; j < count; j++)
            values[j] = sqrt(values[j]);
    for (int j = 0; j < count; j++)
        values[j] = SBL_MIN(values[j] * rate, LARGEST_DECAY);
    for (int j = 0; j < count; j++)
        values[j] = sbl_vector_exp(-values[j]);
}

void sbl_kernel_features(const sbl_kernel *kernel, const double *x, double *features)
{
    const sbl_kernel_function *function = &kernel->function;

    compare_with_points(function, &kernel->centers, x, sbl_kernel_uses_distance(function->kind),
                        features);
    sbl_kernel_apply(function, kernel->centers.count, features);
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
    double squares[SBL_MAX_LANDMARKS];
    double nearest = INFINITY;

    sbl_points_distances(&kernel->function, &doubt->landmarks, x, squares);
    for (int j = 0; j < doubt->landmarks.count; j++)
        nearest = SBL_MIN(nearest, squares[j]);

    double gap = (sqrt(nearest) - doubt->radius) / doubt->reach;
    double bias = mean - doubt->target_mean;

    if (gap <= 0)
        return doubt->excess_variance;
    return doubt->excess_variance - expm1(-gap * gap) * (doubt->target_variance + bias * bias);
}
