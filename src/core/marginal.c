#include "marginal.h"

#include "linalg.h"

#include <cblas.h>
#include <float.h>
#include <math.h>

/* The most that a faint column's √γ may be, over the harmonic mean. */
#define FAINT_RATIO 4

sbl_marginal sbl_marginal_create(const sbl_env *env, const sbl_design *design, const double *gamma)
{
    sbl_marginal marginal = {.triangle = sbl_triangle_from_design(env, design, gamma)};
    size_t order = marginal.order = marginal.triangle.n_rows - marginal.triangle.n_kept;
    size_t size = marginal.size = marginal.triangle.n_columns - marginal.triangle.n_kept;

    marginal.factor = SBL_NEW(env, double, ((order + size) * order + order + 3 * size));
    marginal.whitened = marginal.factor + order * order;
    marginal.solved = marginal.whitened + order * size;
    marginal.root_gamma = marginal.solved + order;
    marginal.determined = marginal.root_gamma + size;
    marginal.scaled_mean = marginal.determined + size;
    marginal.column = SBL_NEW(env, int, size);
    return marginal;
}

void sbl_marginal_free(const sbl_env *env, sbl_marginal *marginal)
{
    sbl_triangle_free(env, &marginal->triangle);
    sbl_faint_free(env, &marginal->faint);
    sbl_free(env, marginal->column);
    sbl_free(env, marginal->factor);
}

/* Some columns of `whitened`, without the rows at their top that are zero. */
typedef struct panel {
    int first;
    int width;
    int height;
    double *values;
    double *factor; /* the part of L, or of Σt, for those rows */
} panel;

static bool next_panel(const sbl_env *env, const sbl_marginal *marginal, panel *part)
{
    size_t order = marginal->order;
    int first = part->first += part->width;
    int n_full = marginal->size - marginal->order;
    int top = SBL_MAX(first - n_full, 0);
    /* Narrow enough to skip most of the triangle's zeros, and to cancel between. */
    int width = first < n_full ? SBL_MIN(n_full - first, 256) : marginal->order < 512 ? 32 : 128;

    sbl_check_interrupts(env);
    part->width = SBL_MIN(width, marginal->size - first);
    part->height = marginal->order - top;
    part->values = marginal->whitened + top + first * order;
    part->factor = marginal->factor + top + top * order;
    return part->width > 0;
}

static const double *triangle_column(const sbl_marginal *marginal, int p)
{
    return marginal->triangle.matrix + (size_t)p * marginal->triangle.n_rows;
}

/* Sets apart the columns outside the basis whose γ is not far above the usual. */
static void gather_faint(const sbl_env *env, sbl_marginal *marginal)
{
    int n_full = marginal->size - marginal->order;
    sbl_faint *faint = &marginal->faint;
    double harmonic_sum = 0;
    int n_strong = 0;

    if (!faint->columns)
        *faint = sbl_faint_create(env, marginal->order, n_full);
    for (int p = 0; p < n_full; p++)
        harmonic_sum += 1 / marginal->root_gamma[p];
    faint->unit = FAINT_RATIO * n_full / harmonic_sum;
    for (int p = 0; p < n_full; p++) {
        if (marginal->root_gamma[p] <= faint->unit) {
            marginal->column[faint->count] = p;
            sbl_faint_append(faint, triangle_column(marginal, p), marginal->root_gamma[p]);
        } else {
            marginal->column[n_full - ++n_strong] = p;
        }
    }
}

SBL_VECTORIZED
static void scale_panel(const sbl_marginal *marginal, const panel *part)
{
    for (int k = part->first; k < part->first + part->width; k++) {
        const double *restrict from = triangle_column(marginal, marginal->column[k]);
        double *restrict to = marginal->whitened + (size_t)k * marginal->order;
        double root = marginal->root_gamma[marginal->column[k]];

        for (int i = 0; i < marginal->order; i++)
            to[i] = root * from[i];
    }
}

/* Writes the lower triangle of R Γ Rᵀ where its factor will be. */
static void add_up_columns(const sbl_env *env, sbl_marginal *marginal, const double *gamma,
                           bool rough)
{
    for (int p = 0; p < marginal->size; p++) {
        marginal->root_gamma[p] = sqrt(gamma[marginal->triangle.feature[p]]);
        marginal->column[p] = p;
    }
    marginal->faint.count = 0;
    if (rough)
        gather_faint(env, marginal);
    for (panel part = {.first = marginal->faint.count}; next_panel(env, marginal, &part);) {
        scale_panel(marginal, &part);
        cblas_dsyrk(CblasColMajor, CblasLower, CblasNoTrans, part.height, part.width, 1,
                    part.values, marginal->order, part.first > marginal->faint.count, part.factor,
                    marginal->order);
    }
    if (marginal->faint.count > 0)
        sbl_faint_add_square(env, &marginal->faint, marginal->factor);
}

bool sbl_marginal_evaluate(const sbl_env *env, sbl_marginal *marginal, const double *gamma,
                           double noise_variance, bool rough)
{
    const sbl_triangle *triangle = &marginal->triangle;
    int order = marginal->order;
    int ld = SBL_MAX(order, 1);
    double *factor = marginal->factor;
    double *diagonal = marginal->solved;

    marginal->noise_variance = noise_variance;
    add_up_columns(env, marginal, gamma, rough);
    for (size_t i = 0; i < (size_t)order; i++)
        diagonal[i] = factor[i * (order + 1)] += noise_variance;

    bool *dependent = SBL_NEW(env, bool, order);
    bool singular = sbl_cholesky(env, order, factor, ld, DBL_EPSILON, dependent) > 0;
    double log_determinant = (triangle->n - order) * log(noise_variance);

    sbl_free(env, dependent);
    marginal->error_growth = 1;
    for (size_t i = 0; i < (size_t)order; i++) {
        double pivot = factor[i * (order + 1)] * factor[i * (order + 1)];

        log_determinant += log(pivot);
        marginal->error_growth = fmax(marginal->error_growth, diagonal[i] / pivot);
    }
    cblas_dcopy(order, triangle->target, 1, marginal->solved, 1);
    cblas_dtrsv(CblasColMajor, CblasLower, CblasNoTrans, CblasNonUnit, order, factor, ld,
                marginal->solved, 1);
    marginal->quadratic = triangle->outside / noise_variance +
                          cblas_ddot(order, marginal->solved, 1, marginal->solved, 1);
    cblas_dtrsv(CblasColMajor, CblasLower, CblasTrans, CblasNonUnit, order, factor, ld,
                marginal->solved, 1);
    marginal->log_evidence =
        -0.5 * (triangle->n * log(2 * M_PI) + log_determinant + marginal->quadratic);
    return !singular && isfinite(marginal->log_evidence) &&
           (marginal->faint.count == 0 || sbl_faint_is_accurate(&marginal->faint, factor));
}

void sbl_marginal_score(const sbl_env *env, sbl_marginal *marginal)
{
    int order = marginal->order;

    if (order > 0)
        cblas_dgemv(CblasColMajor, CblasTrans, order, marginal->size, 1, marginal->triangle.matrix,
                    marginal->triangle.n_rows, marginal->solved, 1, 0, marginal->scaled_mean, 1);
    for (int p = 0; p < marginal->size; p++)
        marginal->scaled_mean[p] *= marginal->root_gamma[p];
    if (marginal->faint.count > 0)
        sbl_faint_whiten(env, &marginal->faint, marginal->factor, marginal->column,
                         marginal->determined);
    for (panel part = {.first = marginal->faint.count}; next_panel(env, marginal, &part);) {
        cblas_dtrsm(CblasColMajor, CblasLeft, CblasLower, CblasNoTrans, CblasNonUnit, part.height,
                    part.width, 1, part.factor, order, part.values, order);
        for (int k = 0; k < part.width; k++) {
            const double *column = part.values + (size_t)k * order;

            marginal->determined[marginal->column[part.first + k]] =
                cblas_ddot(part.height, column, 1, column, 1);
        }
    }
}

/* Fills in the rows of the gain for the kept weights: least squares on what the others leave. */
static void add_kept_gain(const sbl_env *env, const sbl_marginal *marginal, double *gain)
{
    const sbl_triangle *triangle = &marginal->triangle;
    int rank = triangle->n_rows;
    int m = triangle->n_columns;
    const double *kept_rows = triangle->matrix + marginal->order;
    double *kept_gain = gain + marginal->size;

    sbl_gemm(env, false, false, triangle->n_kept, marginal->order, marginal->size, -1, kept_rows,
             rank, gain, m, 0, kept_gain, m);
    for (int k = 0; k < triangle->n_kept; k++)
        kept_gain[k + (size_t)(marginal->order + k) * m] = 1;
    for (int i = 0; i < rank && triangle->n_kept > 0; i++) {
        sbl_check_interrupts(env);
        cblas_dtrsv(CblasColMajor, CblasLower, CblasNoTrans, CblasNonUnit, triangle->n_kept,
                    kept_rows + (size_t)marginal->size * rank, rank, kept_gain + (size_t)i * m, 1);
    }
}

/*
 * Σ = (I - KR) Γ cancels for a weight that the data pin down. Joseph's form from Kalman filtering,
 * (I - KR) Γ (I - KR)ᵀ + σ² K Kᵀ, does not. Returns the basis's rows of that, over σ².
 */
static double *basis_rows(const sbl_env *env, const sbl_marginal *marginal, const double *gain)
{
    const sbl_triangle *triangle = &marginal->triangle;
    int rank = triangle->n_rows;
    int m = triangle->n_columns;
    int first = m - rank;
    double *rows = SBL_NEW(env, double, ((size_t)rank * (m + rank)));
    double *defect = rows + (size_t)rank * m;

    sbl_gemm(env, false, false, rank, m, rank, -1, gain + first, m, triangle->matrix, rank, 0, rows,
             rank);
    for (int p = 0; p < m; p++) {
        double root = p < marginal->size ? marginal->root_gamma[p] : 0;
        double *column = rows + (size_t)p * rank;

        if (p >= first)
            column[p - first] += 1;
        cblas_dscal(rank, root * root / marginal->noise_variance, column, 1);
    }
    for (int i = 0; i < rank; i++)
        cblas_dcopy(rank, gain + first + (size_t)i * m, 1, defect + (size_t)i * rank, 1);
    sbl_gemm(env, false, true, rank, rank, m, 1, rows, rank, triangle->matrix, rank, -1, defect,
             rank);
    sbl_gemm(env, false, true, rank, m, rank, -1, defect, rank, gain, m, 1, rows, rank);
    return rows;
}

/* Writes Γ Rᵀ L⁻ᵀ for the first `count` columns. Column p gives row place[p], or else row p. */
static void spread_columns(const sbl_marginal *marginal, int count, const int *place, double *rows)
{
    for (int p = 0; p < count; p++)
        cblas_daxpy(marginal->order, marginal->root_gamma[p],
                    marginal->whitened + (size_t)p * marginal->order, 1,
                    rows + (place ? place[p] : p), marginal->triangle.n_columns);
}

/* Woodbury's identity, for the lower triangle of the columns outside the basis. */
static void invert_outside_basis(const sbl_env *env, const sbl_marginal *marginal, const int *place,
                                 double *inverse)
{
    int m = marginal->triangle.n_columns;
    int count = marginal->size - marginal->order;
    double *rows = SBL_ZEROS(env, double, ((size_t)m * marginal->order));

    spread_columns(marginal, count, place, rows);
    sbl_syrk(env, m, marginal->order, -1 / marginal->noise_variance, rows, m, 0, inverse, m);
    for (int p = 0; p < count; p++)
        inverse[place[p] * ((size_t)m + 1)] +=
            marginal->root_gamma[p] * marginal->root_gamma[p] / marginal->noise_variance;
    sbl_free(env, rows);
}

double *sbl_marginal_posterior(const sbl_env *env, const sbl_marginal *marginal, const int *place,
                               double *mean)
{
    const sbl_triangle *triangle = &marginal->triangle;
    int rank = triangle->n_rows;
    int m = triangle->n_columns;
    double *inverse = SBL_NEW(env, double, ((size_t)m * m));

    if (m > rank)
        invert_outside_basis(env, marginal, place, inverse);

    double *gain = SBL_ZEROS(env, double, ((size_t)m * rank)); /* K = Γ Rᵀ Σt⁻¹, so that μ = Kz */

    spread_columns(marginal, marginal->size, NULL, gain);
    sbl_solve_right(env, false, marginal->size, marginal->order, marginal->factor, marginal->order,
                    gain, m);
    add_kept_gain(env, marginal, gain);

    double *rows = basis_rows(env, marginal, gain);

    for (int p = 0; p < m; p++) {
        sbl_check_interrupts(env);
        mean[place[p]] = cblas_ddot(rank, gain + p, m, triangle->target, 1);
        for (int k = 0; k < rank; k++) {
            size_t i = place[m - rank + k];
            size_t j = place[p];

            inverse[SBL_MAX(i, j) + SBL_MIN(i, j) * m] = rows[k + (size_t)p * rank];
        }
    }
    sbl_symmetrize(env, m, inverse, m);
    sbl_free(env, rows);
    sbl_free(env, gain);
    return inverse;
}
