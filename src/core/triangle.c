#include "triangle.h"

#include "solution.h"

#include <cblas.h>
#include <math.h>

/* Multiples of rounding error below which a column lies in the span of the pivots. */
#define DEPENDENCE 256

/*
 * A pivoted Cholesky factorisation of ΦᵀΦ, a column at a time. dpstrf would need the whole matrix,
 * cannot be cancelled, and cannot weigh its pivots.
 */
typedef struct elimination {
    const sbl_design *design;
    int rank;
    int most;
    int *pivots;
    double *factor; /* Rᵀ, in the order of the features and of the pivots, with zᵀ below it */
    double *remaining; /* each feature's squared distance from the pivots; 0 once it is in them */
    bool *open;        /* whether a feature is in use and is not a pivot */
} elimination;

static void eliminate(const sbl_env *env, elimination *work, int pivot)
{
    const sbl_design *design = work->design;
    int m = design->n_features;
    double *column = work->factor + (size_t)work->rank * (m + 1);

    sbl_check_interrupts(env);
    sbl_design_gram_column(design, pivot, column);
    column[m] = design->target_products[pivot];
    cblas_dgemv(CblasColMajor, CblasNoTrans, m + 1, work->rank, -1, work->factor, m + 1,
                work->factor + pivot, m + 1, 1, column, 1);

    double length = sqrt(work->remaining[pivot]);
    double least = DEPENDENCE * design->rounding;

    work->open[pivot] = false;
    work->remaining[pivot] = 0;
    for (int j = 0; j < m; j++) {
        /* Rounding error left in a dependent column would be magnified by a large γ. */
        bool is_real = work->remaining[j] > 0 || (work->open[j] && fabs(column[j]) > least);

        column[j] = is_real ? column[j] / length : 0;
        work->remaining[j] -= column[j] * column[j];
        work->remaining[j] = work->remaining[j] > least ? work->remaining[j] : 0;
    }
    column[pivot] = length;
    column[m] /= length;
    work->pivots[work->rank++] = pivot;
}

static int heaviest_feature(const elimination *work, const double *gamma)
{
    int best = SBL_NONE;
    double most = 0;

    for (int j = 0; j < work->design->n_features && work->rank < work->most; j++) {
        if (work->remaining[j] > 0 && gamma[j] * work->remaining[j] > most) {
            most = gamma[j] * work->remaining[j];
            best = j;
        }
    }
    return best;
}

/* Lays out the open features, and then the pivots from last to first. */
static void arrange(const sbl_env *env, const elimination *work, sbl_triangle *triangle)
{
    int m = work->design->n_features;
    size_t rank = triangle->n_rows = work->rank;

    triangle->feature = SBL_NEW(env, int, m);
    for (int j = 0; j < m; j++) {
        if (work->open[j])
            triangle->feature[triangle->n_columns++] = j;
    }
    for (int k = work->rank - 1; k >= 0; k--)
        triangle->feature[triangle->n_columns++] = work->pivots[k];
    triangle->matrix = SBL_NEW(env, double, (rank * (triangle->n_columns + 1)));
    triangle->target = triangle->matrix + rank * triangle->n_columns;
    for (int p = 0; p <= triangle->n_columns; p++) {
        sbl_check_interrupts(env);
        cblas_dcopy(work->rank, work->factor + (p < triangle->n_columns ? triangle->feature[p] : m),
                    m + 1, triangle->matrix + p * rank, -1);
    }
}

static void measure_outside(const sbl_env *env, const sbl_design *design, bool spans_rows,
                            sbl_triangle *triangle)
{
    int rank = triangle->n_rows;
    int first = triangle->n_columns - rank;
    double *weights = SBL_COPY(env, double, triangle->target, rank);
    double outside = sbl_target_square(design) - cblas_ddot(rank, weights, 1, weights, 1);

    cblas_dtrsv(CblasColMajor, CblasLower, CblasNoTrans, CblasNonUnit, rank,
                triangle->matrix + (size_t)first * rank, SBL_MAX(rank, 1), weights, 1);
    triangle->floor =
        sbl_residual_floor(design, triangle->feature + first, weights, spans_rows ? 0 : rank);
    triangle->outside = spans_rows || outside <= triangle->floor ? 0 : outside;
    sbl_free(env, weights);
}

sbl_triangle sbl_triangle_from_design(const sbl_env *env, const sbl_design *design,
                                      const double *gamma)
{
    int m = design->n_features;
    int row_rank = design->rows ? design->n_rows - design->intercept : m + 1;
    elimination work = {
        .design = design, .remaining = SBL_NEW(env, double, m), .open = SBL_ZEROS(env, bool, m)};
    sbl_triangle triangle = {0};

    for (int j = 0; j < m; j++) {
        work.remaining[j] = gamma[j] > 0 && design->columns[j].norm > 0;
        work.most += work.remaining[j] > 0 && work.most < row_rank;
    }
    work.pivots = SBL_NEW(env, int, work.most);
    work.factor = SBL_ZEROS(env, double, ((size_t)work.most * (m + 1)));
    for (int j = 0; j < m; j++) {
        if (!isinf(gamma[j]) || design->columns[j].norm == 0)
            continue;
        if (work.remaining[j] > 0 && work.rank < work.most)
            eliminate(env, &work, j);
        else
            triangle.lost_kept = true;
    }
    triangle.n_kept = work.rank;
    triangle.n = design->n - work.rank;
    for (int j = 0; j < m; j++)
        work.open[j] = work.remaining[j] > 0 && work.rank < work.most;
    for (int pivot; (pivot = heaviest_feature(&work, gamma)) != SBL_NONE;)
        eliminate(env, &work, pivot);
    arrange(env, &work, &triangle);
    measure_outside(env, design, work.rank == row_rank, &triangle);
    sbl_free(env, work.pivots);
    sbl_free(env, work.factor);
    sbl_free(env, work.remaining);
    sbl_free(env, work.open);
    return triangle;
}

void sbl_triangle_free(const sbl_env *env, sbl_triangle *triangle)
{
    sbl_free(env, triangle->feature);
    sbl_free(env, triangle->matrix);
}
