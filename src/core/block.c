#include "block.h"

#include <cblas.h>
#include <math.h>
#include <string.h>

/* Rows for each load and store of the totals. */
#define ROWS_AT_ONCE 4

#define SPECIALIZED static inline __attribute__((always_inline))

typedef enum pass_kind {
    SUM,
    CENTER,
    CENTER_AND_SQUARE
} pass_kind;

/* A plain block has no weights and no missing values. */
SPECIALIZED double deviation_of(double value, double origin, double root, bool plain)
{
    double deviation = value - origin;

    return plain ? deviation : value == value ? root * deviation : 0;
}

SPECIALIZED void visit_rows(const sbl_block *block, int first, int count,
                            const double *restrict origin, sbl_totals totals, pass_kind kind,
                            bool plain)
{
    size_t width = block->width;
    double *values = block->values + first * width;
    double roots[ROWS_AT_ONCE];
    double leading[ROWS_AT_ONCE];

    for (int r = 0; r < count; r++) {
        roots[r] = !plain && block->weights ? sqrt(block->weights[first + r]) : 1;
        leading[r] = deviation_of(values[r * width], origin[0], roots[r], plain);
    }
#pragma omp simd
    for (size_t d = 0; d < width; d++) {
        double sum = totals.sum[d];
        double least = totals.minimum[d];
        double most = totals.maximum[d];
        double product = kind == SUM ? 0 : totals.products[d];

        for (int r = 0; r < count; r++) {
            double value = values[r * width + d];
            double deviation = deviation_of(value, origin[d], roots[r], plain);

            sum += roots[r] * deviation;
            /* In this order of arguments, a missing value leaves the range as it is. */
            least = SBL_MIN(value, least);
            most = SBL_MAX(value, most);
            product += deviation * (kind == CENTER ? leading[r] : deviation);
            if (kind != SUM)
                values[r * width + d] = deviation;
        }
        totals.sum[d] = sum;
        totals.minimum[d] = least;
        totals.maximum[d] = most;
        if (kind != SUM)
            totals.products[d] = product;
    }
}

SPECIALIZED void visit_block(const sbl_block *block, const double *origin, sbl_totals totals,
                             pass_kind kind)
{
    bool plain = !block->weights && !block->indicators;
    int row = 0;

    memset(totals.sum, 0, block->width * sizeof(double));
    for (; plain && row + ROWS_AT_ONCE <= block->n_rows; row += ROWS_AT_ONCE)
        visit_rows(block, row, ROWS_AT_ONCE, origin, totals, kind, true);
    for (; row + ROWS_AT_ONCE <= block->n_rows; row += ROWS_AT_ONCE)
        visit_rows(block, row, ROWS_AT_ONCE, origin, totals, kind, false);
    for (; row < block->n_rows; row++)
        visit_rows(block, row, 1, origin, totals, kind, false);
}

double sbl_block_weight(const sbl_block *block)
{
    return block->weights ? cblas_dasum(block->n_rows, block->weights, 1) : block->n_rows;
}

SBL_VECTORIZED
void sbl_block_means(const sbl_block *block, const double *origin, double old_weight,
                     sbl_totals totals)
{
    double weight = sbl_block_weight(block);
    double *mean = totals.sum;

    visit_block(block, origin, totals, SUM);
    for (int d = 0; d < block->width; d++)
        mean[d] = origin[d] + (weight > 0 ? mean[d] / (old_weight + weight) : 0);
}

SBL_VECTORIZED
void sbl_block_center(const sbl_block *block, const double *origin, sbl_totals totals)
{
    visit_block(block, origin, totals, CENTER);
}

SBL_VECTORIZED
void sbl_block_center_and_square(const sbl_block *block, const double *origin, sbl_totals totals)
{
    visit_block(block, origin, totals, CENTER_AND_SQUARE);
}
