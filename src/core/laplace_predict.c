/* The likeliest class of a new row, and the probabilities of all. */
#include "laplace.h"

#include "laplace_table.h"
#include "vector_exp.h"

#include <math.h>
#include <string.h>

/* A symmetric matrix is packed in strips of this many columns: two quads. */
#define STRIP 8

/* Its terms are those of model->joint_covariance. */
struct sbl_classifier {
    const sbl_model *model;
    int *starts;    /* of each class's terms, and their end */
    int *positions; /* of each term among the relevant features; an intercept has none */
    double *pivots;
    double *weights;
    double *blocks; /* packed: each class's covariance, and then that of all */
    /* For the row at hand. The first two have zeros to the end of a strip. */
    double *deviations;
    double *weighted;
    double *predictors;
    double *odds;
};

static size_t padded_order(size_t order)
{
    return (order + STRIP - 1) / STRIP * STRIP;
}

static size_t packed_size(size_t order)
{
    return padded_order(order) * (padded_order(order) + STRIP) / 2;
}

/* Writes the lower triangle, doubled off the diagonal, over zeros. Returns where it ends. */
static double *pack(const double *matrix, size_t ld, size_t order, double *packed)
{
    size_t padded = padded_order(order);

    for (size_t first = 0; first < order; first += STRIP) {
        for (size_t row = first; row < padded; row++, packed += STRIP) {
            for (size_t j = first; row < order && j <= SBL_MIN(row, first + STRIP - 1); j++)
                packed[j - first] = (j < row ? 2 : 1) * matrix[row * ld + j];
        }
    }
    return packed;
}

/* Adds xᵀAy to the lanes, for y a multiple of x, and returns where the packed A ends. */
static inline const double *add_form(const double *packed, int order, const double *x,
                                     const double *y, sbl_quad *lanes)
{
    size_t padded = padded_order(order);
    const sbl_quad *entries = (const sbl_quad *)packed;

    for (size_t first = 0; first < padded; first += STRIP) {
        const sbl_quad *columns = (const sbl_quad *)(y + first);
        sbl_quad sums[4] = {{0}};

        for (size_t row = first; row < padded; row += 2, entries += 4) {
            sums[0] += entries[0] * x[row];
            sums[1] += entries[1] * x[row];
            sums[2] += entries[2] * x[row + 1];
            sums[3] += entries[3] * x[row + 1];
        }
        *lanes += (sums[0] + sums[2]) * columns[0] + (sums[1] + sums[3]) * columns[1];
    }
    return (const double *)entries;
}

static void list_terms(sbl_classifier *classifier)
{
    const sbl_model *model = classifier->model;
    int term = 0;

    for (int c = 0; c < model->n_outputs; c++) {
        const sbl_posterior *output = &model->outputs[c];

        for (int k = 0; k < output->n_relevant; k++) {
            if (!(output->gamma[output->relevant[k]] > 0))
                continue;
            classifier->positions[term] = k;
            classifier->pivots[term] = output->pivot[k];
            classifier->weights[term++] = output->weights[output->relevant[k]];
        }
        classifier->weights[term] = output->intercept;
        classifier->deviations[term++] = 1;
        classifier->starts[c + 1] = term;
    }
}

sbl_classifier *sbl_classifier_create(const sbl_env *env, const sbl_model *model)
{
    sbl_classifier *classifier = SBL_ZEROS(env, sbl_classifier, 1);
    int n = model->n_outputs;

    classifier->model = model;
    if (n == 1)
        return classifier;

    size_t order = sbl_joint_size(model);
    size_t size = packed_size(order);
    int *starts = classifier->starts = SBL_ZEROS(env, int, n + 1);

    classifier->positions = SBL_NEW(env, int, order);
    classifier->pivots = SBL_NEW(env, double, order);
    classifier->weights = SBL_NEW(env, double, order);
    classifier->deviations = SBL_ZEROS(env, double, order + STRIP);
    classifier->weighted = SBL_ZEROS(env, double, order + STRIP);
    classifier->predictors = SBL_NEW(env, double, n);
    classifier->odds = SBL_NEW(env, double, n);
    list_terms(classifier);
    for (int c = 0; c < n; c++)
        size += packed_size(starts[c + 1] - starts[c]);

    double *packed = classifier->blocks = sbl_aligned(sbl_new_lines(env, size));

    memset(packed, 0, size * sizeof(double));
    for (int c = 0; c < n; c++)
        packed = pack(model->joint_covariance + starts[c] * (order + 1), order,
                      starts[c + 1] - starts[c], packed);
    pack(model->joint_covariance, order, order, packed);
    return classifier;
}

/* Sets a softmax's predictors and deviations, and returns the first class with the largest. */
static int read_softmax_row(sbl_classifier *classifier, const double *x)
{
    int best = 0;

    for (int c = 0; c < classifier->model->n_outputs; c++) {
        int intercept = classifier->starts[c + 1] - 1;
        double sum = classifier->weights[intercept];

        for (int term = classifier->starts[c]; term < intercept; term++) {
            double value = x[classifier->positions[term]];

            classifier->deviations[term] = value - classifier->pivots[term];
            sum += classifier->weights[term] * value;
        }
        classifier->predictors[c] = sum = sbl_predictor_from(classifier->model, c, x, sum);
        best = sum > classifier->predictors[best] ? c : best;
    }
    return best;
}

int sbl_likeliest_class(sbl_classifier *classifier, const double *x)
{
    const sbl_model *model = classifier->model;

    if (model->n_outputs > 1)
        return read_softmax_row(classifier, x);
    return model->n_classes == 2 && sbl_predictor(model, 0, x) > 0;
}

/*
 * What the log odds are multiplied by. Their variance shrinks them (MacKay, 1992); but the
 * posterior is skewed away from 0, so that about the mode this shrinks too much. The result is
 * never more certain than the mode.
 */
static double moderation(const sbl_model *model, double variance)
{
    return fmin((1 + model->skew) / sqrt(1 + M_PI / 8 * variance), 1);
}

static inline double sum_of_lanes(const sbl_quad *lanes)
{
    return ((*lanes)[0] + (*lanes)[1]) + ((*lanes)[2] + (*lanes)[3]);
}

/* The covariance of one class's predictor with the weighted sum of the others. */
static inline double covariance_with_rest(const sbl_classifier *classifier, int class)
{
    int order = classifier->starts[classifier->model->n_outputs];
    double covariance = 0;

    for (int term = classifier->starts[class]; term < classifier->starts[class + 1]; term++)
        covariance += classifier->deviations[term] *
                      cblas_ddot(order, classifier->model->joint_covariance + (size_t)term * order,
                                 1, classifier->weighted, 1);
    return covariance;
}

/*
 * The variance of the log odds of two classes, averaged over pairs by the product of their odds.
 * One figure for all classes keeps their order. For odds o and predictors η, the sum over pairs is
 * Σo Σ o var(η) - var(Σ o η). The best class is taken apart, as its odds would drown the rest.
 */
SBL_VECTORIZED static double contest_variance(sbl_classifier *classifier, int best)
{
    int n = classifier->model->n_outputs;
    const int *starts = classifier->starts;
    const double *predictors = classifier->predictors;
    const double *packed = classifier->blocks;
    const double *deviations = classifier->deviations;
    double *weighted = classifier->weighted;
    double *odds = classifier->odds;
    double second = -INFINITY;
    double rest = 0;
    double pairs = 0;
    sbl_quad of_best = {0};
    sbl_quad of_each = {0};
    sbl_quad of_sum = {0};

    /* Odds are against the runner-up, so that the pair that matters never underflows. */
    for (int c = 0; c < n; c++)
        second = c == best ? second : SBL_MAX(second, predictors[c]);
#pragma omp simd
    for (int c = 0; c < n; c++)
        odds[c] = sbl_vector_exp(SBL_MAX(SBL_MIN(predictors[c] - second, 100), -100));

    double lead = odds[best];

    odds[best] = 0;
    for (int c = 0; c < n; c++) {
        pairs += rest * odds[c];
        rest += odds[c];
        /* What runs past the class's end is overwritten, or is 0. */
        for (int term = starts[c]; term < starts[c + 1]; term += STRIP / 2)
            *(sbl_quad *)(weighted + term) = odds[c] * *(const sbl_quad *)(deviations + term);
    }
    for (int c = 0; c < n; c++)
        packed = add_form(packed, starts[c + 1] - starts[c], deviations + starts[c],
                          (c == best ? deviations : weighted) + starts[c],
                          c == best ? &of_best : &of_each);
    add_form(packed, starts[n], weighted, weighted, &of_sum);

    double sum =
        (lead + rest) * sum_of_lanes(&of_each) - sum_of_lanes(&of_sum) +
        lead * (rest * sum_of_lanes(&of_best) - 2 * covariance_with_rest(classifier, best));

    return fmax(sum / (pairs + lead * rest), 0);
}

SBL_VECTORIZED static void softmax_probabilities(sbl_classifier *classifier, const double *x,
                                                 double extra_variance, double *probabilities)
{
    int n = classifier->model->n_outputs;
    int best = read_softmax_row(classifier, x);
    const double *predictors = classifier->predictors;
    double largest = predictors[best];
    double variance =
        sbl_trusted_variance(classifier->model, x, contest_variance(classifier, best));
    double factor = moderation(classifier->model, variance + extra_variance);
    double total = 0;

#pragma omp simd reduction(+ : total)
    for (int c = 0; c < n; c++) {
        probabilities[c] = sbl_vector_exp(factor * (predictors[c] - largest));
        total += probabilities[c];
    }
    for (int c = 0; c < n; c++)
        probabilities[c] /= total;
}

void sbl_class_probabilities(sbl_classifier *classifier, const double *x, double extra_variance,
                             double *probabilities)
{
    const sbl_model *model = classifier->model;

    if (model->n_classes == 1) {
        probabilities[0] = 1;
    } else if (model->n_classes == 2) {
        double variance =
            sbl_trusted_variance(model, x, sbl_posterior_variance(model->outputs, x)) +
            extra_variance;
        double log_odds = sbl_predictor(model, 0, x) * moderation(model, variance);
        double odds = exp(-fabs(log_odds));

        probabilities[log_odds > 0] = 1 / (1 + odds);
        probabilities[!(log_odds > 0)] = odds / (1 + odds);
    } else {
        softmax_probabilities(classifier, x, extra_variance, probabilities);
    }
}
