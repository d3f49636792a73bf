#include "ridge.h"

#include "linalg.h"
#include "span.h"

#include <cblas.h>
#include <math.h>
#include <string.h>

/* The ratio doubles from 1/4 to 512. */
#define LEAST_POWER (-2)
#define MOST_POWER 9
/* A column with less than this share of its variance outside the kept features is one of them. */
#define LEAST_SHARE 1e-9

sbl_ridge sbl_ridge_create(const sbl_env *env, const sbl_design *design, const sbl_solution *empty,
                           double population)
{
    sbl_solution basis = sbl_spanning_basis(env, design, empty);
    int m = design->n_features;
    int order = basis.n_active - basis.n_kept;
    size_t area = (size_t)order * order;
    double *space = SBL_ZEROS(env, double, 2 * (area + order));
    sbl_ridge ridge = {
        .design = design,
        .empty = empty,
        .unit_variance = empty->n / population,
        .order = order,
        .rows = SBL_NEW(env, double, ((size_t)order * m)),
        .outside = fmax(basis.residual, 0),
        .products = space,
        .factor = space + area,
        .target = space + 2 * area,
        .whitened = space + 2 * area + order,
    };
    sbl_projection pass =
        sbl_projection_start(env, design, basis.active, basis.n_active, basis.factor);

    while (sbl_projection_next(env, &pass)) {
        const double *block = pass.values + (size_t)basis.n_kept * pass.count;

        cblas_dsyrk(CblasColMajor, CblasLower, CblasTrans, order, pass.count, 1, block, pass.count,
                    1, ridge.products, SBL_MAX(order, 1));
        for (size_t k = 0; k < (size_t)order; k++)
            memcpy(ridge.rows + k * m + pass.first, block + k * pass.count,
                   pass.count * sizeof(double));
    }
    memcpy(ridge.target, basis.projected + basis.n_kept, order * sizeof(double));
    sbl_solution_free(env, &basis);
    return ridge;
}

void sbl_ridge_free(const sbl_env *env, sbl_ridge *ridge)
{
    sbl_free(env, ridge->rows);
    sbl_free(env, ridge->products);
}

/* Sets the factor and the whitened target, and returns R = tᵀC⁻¹t. */
static double set_ratio(const sbl_env *env, sbl_ridge *ridge, double ratio)
{
    int order = ridge->order;
    bool *dependent = SBL_NEW(env, bool, order);

    for (size_t i = 0; i < (size_t)order * order; i++)
        ridge->factor[i] = ratio * ridge->unit_variance * ridge->products[i];
    for (int k = 0; k < order; k++)
        ridge->factor[k + (size_t)k * order] += 1;
    sbl_cholesky(env, order, ridge->factor, order, 0, dependent);
    sbl_free(env, dependent);
    memcpy(ridge->whitened, ridge->target, order * sizeof(double));
    cblas_dtrsv(CblasColMajor, CblasLower, CblasNoTrans, CblasNonUnit, order, ridge->factor,
                SBL_MAX(order, 1), ridge->whitened, 1);
    return ridge->outside + cblas_ddot(order, ridge->whitened, 1, ridge->whitened, 1);
}

double sbl_ridge_gain(const sbl_env *env, sbl_ridge *ridge)
{
    double best = 0;

    for (int power = LEAST_POWER; power <= MOST_POWER; power++) {
        double residual = set_ratio(env, ridge, ldexp(1, power));
        double gain = -0.5 * ridge->empty->n * log(residual / ridge->empty->residual);

        for (int k = 0; k < ridge->order; k++)
            gain -= log(ridge->factor[k + (size_t)k * ridge->order]);
        best = fmax(best, gain);
    }
    return best;
}

sbl_design sbl_ridge_whiten(const sbl_env *env, sbl_ridge *ridge, double ratio)
{
    int m = ridge->design->n_features;
    double target_norm = sqrt(set_ratio(env, ridge, ratio));
    double *scale = SBL_ZEROS(env, double, m);
    sbl_design design = {
        .n_features = m,
        .weight = ridge->empty->n,
        .n = ridge->empty->n,
        .rounding = ridge->design->rounding,
        .columns = SBL_NEW(env, sbl_column, m),
        .target = {.norm = target_norm},
        .target_products = SBL_ZEROS(env, double, m),
        .n_rows = ridge->order,
        .rows = SBL_COPY(env, double, ridge->rows, ((size_t)ridge->order * m)),
    };
    double *end = design.rows + (size_t)ridge->order * m;

    sbl_solve_right(env, true, m, ridge->order, ridge->factor, ridge->order, design.rows, m);
    for (double *row = design.rows; row < end; row += m) {
        for (int j = 0; j < m; j++)
            scale[j] += row[j] * row[j];
    }
    for (int j = 0; j < m; j++) {
        design.columns[j] = (sbl_column){.norm = scale[j] > LEAST_SHARE ? sqrt(scale[j]) : 0};
        scale[j] = scale[j] > LEAST_SHARE ? 1 / design.columns[j].norm : 0;
    }
    for (double *row = design.rows; row < end; row += m) {
        for (int j = 0; j < m; j++)
            row[j] *= scale[j];
    }
    cblas_dgemv(CblasColMajor, CblasNoTrans, m, ridge->order, 1 / target_norm, design.rows, m,
                ridge->whitened, 1, 0, design.target_products, 1);
    sbl_free(env, scale);
    return design;
}
