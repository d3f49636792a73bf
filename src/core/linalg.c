#include "linalg.h"

#include <cblas.h>
#include <math.h>
#include <string.h>

/* Multiply-adds in one BLAS call: about a twentieth of a second. */
#define CALL_BUDGET 1e9
#define PANEL 1024
#define CHOLESKY_BLOCK 48
#define INVERSE_PANEL 64
#define TILE 32

static int slice_length(double cost_of_one, int least)
{
    return (int)fmax(least, CALL_BUDGET / fmax(cost_of_one, 1));
}

void sbl_gemm(const sbl_env *env, bool transpose_a, bool transpose_b, int m, int n, int k,
              double alpha, const double *a, int lda, const double *b, int ldb, double beta,
              double *c, int ldc)
{
    int depth = slice_length((double)m * n, 256);
    int height = slice_length((double)n * SBL_MIN(depth, k), 64);

    for (int row = 0; row < m && n > 0; row += height) {
        for (int inner = 0; inner < k || inner == 0; inner += depth) {
            size_t a_offset = transpose_a ? inner + (size_t)row * lda : row + (size_t)inner * lda;
            size_t b_offset = transpose_b ? (size_t)inner * ldb : (size_t)inner;

            sbl_check_interrupts(env);
            cblas_dgemm(CblasColMajor, transpose_a ? CblasTrans : CblasNoTrans,
                        transpose_b ? CblasTrans : CblasNoTrans, SBL_MIN(height, m - row), n,
                        SBL_MIN(depth, k - inner), alpha, a + a_offset, SBL_MAX(lda, 1),
                        b + b_offset, SBL_MAX(ldb, 1), inner == 0 ? beta : 1, c + row, ldc);
        }
    }
}

void sbl_syrk(const sbl_env *env, int n, int k, double alpha, const double *a, int lda, double beta,
              double *c, int ldc)
{
    for (int first = 0; first < n; first += PANEL) {
        int width = SBL_MIN(PANEL, n - first);
        int depth = slice_length(0.5 * width * width, 256);
        double *diagonal = c + first + (size_t)first * ldc;

        for (int inner = 0; inner < k || inner == 0; inner += depth) {
            sbl_check_interrupts(env);
            cblas_dsyrk(CblasColMajor, CblasLower, CblasNoTrans, width, SBL_MIN(depth, k - inner),
                        alpha, a + first + (size_t)inner * lda, lda, inner == 0 ? beta : 1,
                        diagonal, ldc);
        }
        sbl_gemm(env, false, true, n - first - width, width, k, alpha, a + first + width, lda,
                 a + first, lda, beta, diagonal + width, ldc);
    }
}

void sbl_solve_right(const sbl_env *env, bool transposed, int m, int n, const double *l, int ldl,
                     double *b, int ldb)
{
    int height = slice_length(0.5 * n * n, 32);

    for (int row = 0; row < m && n > 0; row += height) {
        sbl_check_interrupts(env);
        cblas_dtrsm(CblasColMajor, CblasRight, CblasLower, transposed ? CblasTrans : CblasNoTrans,
                    CblasNonUnit, SBL_MIN(height, m - row), n, 1, l, ldl, b + row, ldb);
    }
}

/* dpotrf stops at a dependent column and dpstrf reorders by rounding error; ties need neither. */
static int factor_block(int n, double *a, int lda, const double *least_pivot, bool *dependent)
{
    int n_dependent = 0;

    for (int j = 0; j < n; j++) {
        double *column = a + (size_t)j * lda;

        dependent[j] = !(column[j] > least_pivot[j]);
        n_dependent += dependent[j];

        double pivot = dependent[j] ? 1 : sqrt(column[j]);
        double scale = dependent[j] ? 0 : 1 / pivot;

        column[j] = pivot;
        for (int i = j + 1; i < n; i++)
            column[i] *= scale;
        for (int k = j + 1; k < n; k++) {
            double *later = a + (size_t)k * lda;
            double factor = column[k];

            for (int i = k; i < n; i++)
                later[i] -= factor * column[i];
        }
    }
    return n_dependent;
}

int sbl_cholesky(const sbl_env *env, int n, double *a, int lda, double tolerance, bool *dependent)
{
    double *least_pivot = SBL_NEW(env, double, n);
    int n_dependent = 0;

    for (int j = 0; j < n; j++)
        least_pivot[j] = tolerance * a[j + (size_t)j * lda];
    for (int first = 0; first < n; first += CHOLESKY_BLOCK) {
        int width = SBL_MIN(CHOLESKY_BLOCK, n - first);
        int rest = n - first - width;
        double *block = a + first + (size_t)first * lda;
        double *below = block + width;

        n_dependent += factor_block(width, block, lda, least_pivot + first, dependent + first);
        if (rest == 0)
            break;
        sbl_solve_right(env, true, rest, width, block, lda, below, lda);
        for (int j = 0; j < width; j++) {
            if (dependent[first + j])
                memset(below + (size_t)j * lda, 0, rest * sizeof(double));
        }
        sbl_syrk(env, rest, width, -1, below, lda, 1, below + (size_t)width * lda, lda);
    }
    sbl_free(env, least_pivot);
    return n_dependent;
}

/* What dpotri does, in calls that can be cancelled between. Panels skip the zeros of L⁻ᵀ. */
void sbl_add_inverse(const sbl_env *env, int n, double alpha, const double *l, double *c, int ldc)
{
    double *root = SBL_ZEROS(env, double, ((size_t)n * n));
    int panel = SBL_MAX(INVERSE_PANEL, n / 12);

    for (int k = 0; k < n; k++)
        root[k + (size_t)k * n] = 1;
    for (int first = 0; first < n; first += panel) {
        int end = SBL_MIN(first + panel, n);
        size_t corner = first + (size_t)first * n;

        sbl_solve_right(env, true, end - first, n - first, l + corner, n, root + corner, n);
        sbl_syrk(env, end, end - first, alpha, root + (size_t)first * n, n, 1, c, ldc);
    }
    sbl_free(env, root);
}

void sbl_symmetrize(const sbl_env *env, int n, double *a, int lda)
{
    for (int first = 0; first < n; first += TILE) {
        sbl_check_interrupts(env);
        for (int i = first + 1; i < n; i++) {
            for (int j = first; j < SBL_MIN(first + TILE, i); j++)
                a[j + (size_t)i * lda] = a[i + (size_t)j * lda];
        }
    }
}

SBL_VECTORIZED
bool sbl_copy_finite(double *restrict to, const void *restrict from, int n)
{
    const uint64_t exponent = UINT64_C(0x7ff) << 52;
    uint64_t carries = 0;

    /* Only an exponent of all ones carries into the sign bit when one is added to it. */
    for (int i = 0; i < n; i++) {
        uint64_t bits;

        memcpy(&bits, (const char *)from + i * sizeof(bits), sizeof(bits));
        carries |= (bits & exponent) + (UINT64_C(1) << 52);
        memcpy(to + i, &bits, sizeof(bits));
    }
    return carries >> 63 == 0;
}
