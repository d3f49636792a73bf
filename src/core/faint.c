#include "faint.h"

#include "linalg.h"

#include <cblas.h>

/* Columns in one BLAS call, so that a cancel is answered. */
#define PANEL 512
/* How many times their own rounding error the columns may leave in a pivot. */
#define MOST_ERROR_GROWTH 300

sbl_faint sbl_faint_create(const sbl_env *env, int order, int most)
{
    float *square = SBL_NEW(env, float, ((size_t)order * (order + most)));

    return (sbl_faint){.order = order, .square = square, .columns = square + (size_t)order * order};
}

void sbl_faint_free(const sbl_env *env, sbl_faint *faint)
{
    sbl_free(env, faint->square);
    *faint = (sbl_faint){0};
}

SBL_VECTORIZED
static void narrow(size_t count, double scale, const double *restrict from, float *restrict to)
{
    for (size_t i = 0; i < count; i++)
        to[i] = (float)(scale * from[i]);
}

void sbl_faint_append(sbl_faint *faint, const double *column, double root_gamma)
{
    narrow(faint->order, root_gamma / faint->unit, column,
           faint->columns + (size_t)faint->count++ * faint->order);
}

void sbl_faint_add_square(const sbl_env *env, sbl_faint *faint, double *sum)
{
    int order = faint->order;

    for (int first = 0; first < faint->count; first += PANEL) {
        sbl_check_interrupts(env);
        cblas_ssyrk(CblasColMajor, CblasLower, CblasNoTrans, order,
                    SBL_MIN(PANEL, faint->count - first), 1, faint->columns + (size_t)first * order,
                    order, first > 0, faint->square, order);
    }
    for (size_t j = 0; j < (size_t)order; j++) {
        for (size_t i = j; i < (size_t)order; i++)
            sum[i + j * order] += faint->unit * faint->unit * faint->square[i + j * order];
    }
}

bool sbl_faint_is_accurate(const sbl_faint *faint, const double *factor)
{
    for (size_t i = 0; i < (size_t)faint->order * faint->order; i += faint->order + 1) {
        double pivot = factor[i] / faint->unit;

        if (!(faint->square[i] < MOST_ERROR_GROWTH * pivot * pivot))
            return false;
    }
    return true;
}

void sbl_faint_whiten(const sbl_env *env, sbl_faint *faint, const double *factor, const int *place,
                      double *squares)
{
    int order = faint->order;
    size_t area = (size_t)order * order;
    double *inverse = SBL_ZEROS(env, double, area);

    /* A product with L⁻¹ runs at twice the speed of a solve with L. */
    for (size_t i = 0; i < area; i += order + 1)
        inverse[i] = 1;
    sbl_solve_right(env, false, order, order, factor, order, inverse, order);
    narrow(area, faint->unit, inverse, faint->square);
    sbl_free(env, inverse);
    for (int k = 0; k < faint->count; k++) {
        float *column = faint->columns + (size_t)k * order;

        if (k % PANEL == 0) {
            sbl_check_interrupts(env);
            cblas_strmm(CblasColMajor, CblasLeft, CblasLower, CblasNoTrans, CblasNonUnit, order,
                        SBL_MIN(PANEL, faint->count - k), 1, faint->square, order, column, order);
        }
        squares[place[k]] = cblas_sdot(order, column, 1, column, 1);
    }
}
