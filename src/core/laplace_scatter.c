/*
 * Counts that cluster have a variance that grows with the square of their rate, as a negative
 * binomial's does. One dispersion serves to weigh features, but not for intervals.
 */
#include "laplace_result.h"

#include "linalg.h"

#include <math.h>
#include <string.h>

#define REWEIGHTINGS 12
/* In nats, by which a line must beat the constant dispersion. */
#define LEAST_GAIN 2

typedef struct scatter_row {
    double weight;
    double rate;  /* over the target's mean */
    double ratio; /* (y - λ)²/λ over the dispersion, whose mean is to be base + slope × rate */
} scatter_row;

typedef struct line {
    double base;
    double slope;
} line;

/* Returns the number of rows, which leaves out those whose rate underflows. */
static int measure_rows(const sbl_laplace_search *search, scatter_row *rows)
{
    const sbl_likelihood *likelihood = search->likelihood;
    double mean = likelihood->table->design.target.mean;
    double scale = likelihood->weight / (likelihood->weight - search->mode.size);
    sbl_walk walk = sbl_walk_start(likelihood, &search->mode);
    int count = 0;

    while (sbl_walk_next(&walk)) {
        for (int i = 0; i < walk.block.count; i++) {
            double weight = walk.block.weight[i];
            double rate = walk.block.curvature[i] / weight;
            double error = walk.block.residual[i] / weight;

            if (rate > 1e-30 * mean)
                rows[count++] = (scatter_row){
                    weight, rate / mean, scale * error / rate * error / likelihood->dispersion};
        }
    }
    return count;
}

/* A step of the gamma regression of the ratios on the rates, which keeps the line in bounds. */
static line reweight(const scatter_row *rows, int count, line old, double least_base)
{
    double total = 0;
    double rates = 0;
    double squares = 0;
    double ratios = 0;
    double products = 0;

    for (int i = 0; i < count; i++) {
        double fitted = old.base + old.slope * rows[i].rate;
        double weight = rows[i].weight / (fitted * fitted);

        total += weight;
        rates += weight * rows[i].rate;
        squares += weight * rows[i].rate * rows[i].rate;
        ratios += weight * rows[i].ratio;
        products += weight * rows[i].rate * rows[i].ratio;
    }

    double determinant = total * squares - rates * rates;
    double slope = determinant > 1e-9 * total * squares
                       ? (total * products - rates * ratios) / determinant
                       : 0;
    double base = fmax((ratios - fmax(slope, 0) * rates) / total, least_base);

    return (line){base, slope > 0 ? fmax((products - base * rates) / squares, 0) : 0};
}

/* In the quasi-likelihood of that regression, whose own dispersion the rows give. */
static double gain_over_constant(const scatter_row *rows, int count, line fit)
{
    double total = 0;
    double gain = 0;
    double spread = 0;

    for (int i = 0; i < count; i++) {
        double fitted = fit.base + fit.slope * rows[i].rate;
        double share = rows[i].ratio / fitted;

        total += rows[i].weight;
        gain += rows[i].weight * (rows[i].ratio - share - log(fitted));
        spread += rows[i].weight * (share - 1) * (share - 1);
    }
    return gain / fmax(spread / total, 2);
}

void sbl_laplace_scatter(const sbl_laplace_search *search, sbl_model *model)
{
    const sbl_likelihood *likelihood = search->likelihood;
    double dispersion = likelihood->dispersion;
    double mean = likelihood->table->design.target.mean;

    if (dispersion == 1 || likelihood->weight < search->mode.size + 1)
        return;

    scatter_row *rows = SBL_NEW(likelihood->env, scatter_row, likelihood->table->n_rows);
    int count = measure_rows(search, rows);
    /* Overdispersed whole counts vary at least as Poisson's law says. */
    double least_base = !likelihood->law.amounts && dispersion > 1 ? 1 : 1e-6 * dispersion;
    line fit = {1, 0};

    for (int step = 0; step < REWEIGHTINGS; step++) {
        sbl_check_interrupts(likelihood->env);
        fit = reweight(rows, count, fit, least_base / dispersion);
    }
    if (fit.slope > 0 && gain_over_constant(rows, count, fit) > LEAST_GAIN) {
        model->base_dispersion = fmax(fit.base * dispersion, least_base);
        model->dispersion_slope = fit.slope * dispersion / mean;
    }
    sbl_free(likelihood->env, rows);
}

/* V: the variance of the gradient when the rows vary as the line says, with the prior's share. */
static double *gradient_variance(const sbl_laplace_search *search, const sbl_model *model)
{
    const sbl_likelihood *likelihood = search->likelihood;
    size_t size = search->mode.size;
    double *variance = SBL_ZEROS(search->env, double, (size * size));
    double *scratch = SBL_NEW(search->env, double, (size * SBL_BLOCK_ROWS));
    double weights[SBL_BLOCK_ROWS];
    sbl_walk walk = sbl_walk_start(likelihood, &search->mode);

    while (sbl_walk_next(&walk)) {
        for (int i = 0; i < walk.block.count; i++) {
            double curvature = walk.block.curvature[i];
            double rate = curvature > 0 ? curvature / walk.block.weight[i] : 0;

            weights[i] = curvature * sbl_dispersion_at(model, rate) / likelihood->dispersion;
        }
        sbl_add_products(walk.block.count, weights, walk.columns, (int)size, scratch, variance,
                         (int)size);
    }
    for (size_t k = 0; k < size; k++)
        variance[k * (size + 1)] += sbl_prior_precision(likelihood, &search->mode, (int)k);
    sbl_free(search->env, scratch);
    return variance;
}

/* The fit weighs the rows as if the dispersion were constant, so its covariance is H⁻¹VH⁻¹. */
double *sbl_sandwich_factor(const sbl_laplace_search *search, const sbl_model *model)
{
    const sbl_env *env = search->env;
    int size = search->mode.size;
    double tolerance = SBL_FLAT_DEPENDENCE * search->design->rounding;
    double *variance = gradient_variance(search, model);
    double *factor = SBL_ZEROS(env, double, ((size_t)size * size));
    double *root = SBL_NEW(env, double, ((size_t)size * size));
    bool *dependent = SBL_NEW(env, bool, size);
    int n_dependent = sbl_cholesky(env, size, variance, size, tolerance, dependent);

    for (size_t k = 0; k < (size_t)size; k++)
        memcpy(factor + k * (size + 1), search->mode.factor + k * (size + 1),
               (size - k) * sizeof(double));
    sbl_gemm(env, false, true, size, size, size, 1, factor, size, factor, size, 0, root, size);
    sbl_solve_right(env, true, size, size, variance, size, root, size);
    sbl_syrk(env, size, size, 1, root, size, 0, factor, size);
    n_dependent += sbl_cholesky(env, size, factor, size, tolerance, dependent);
    sbl_free(env, variance);
    sbl_free(env, root);
    sbl_free(env, dependent);
    if (n_dependent == 0)
        return factor;
    sbl_free(env, factor);
    return NULL;
}
