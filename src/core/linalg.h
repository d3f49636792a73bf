/*
 * Level-3 BLAS in pieces short enough to cancel between. Matrices are column-major, and symmetric
 * ones use their lower triangle.
 */
#ifndef SBL_LINALG_H
#define SBL_LINALG_H

#include "env.h"

/* C (m × n) = alpha op(A) op(B) + beta C, with inner dimension k. */
void sbl_gemm(const sbl_env *env, bool transpose_a, bool transpose_b, int m, int n, int k,
              double alpha, const double *a, int lda, const double *b, int ldb, double beta,
              double *c, int ldc);

/* C (n × n) = alpha A Aᵀ + beta C, where A is n × k. */
void sbl_syrk(const sbl_env *env, int n, int k, double alpha, const double *a, int lda, double beta,
              double *c, int ldc);

/* B (m × n) becomes B L⁻ᵀ if transposed, or else B L⁻¹, where L is lower triangular. */
void sbl_solve_right(const sbl_env *env, bool transposed, int m, int n, const double *l, int ldl,
                     double *b, int ldb);

/*
 * Replaces A with its Cholesky factor. A column whose pivot is below `tolerance` times its
 * diagonal depends on earlier ones: it is flagged and left out of the later pivots. Returns how
 * many were flagged; the factor is whole only if none was.
 */
int sbl_cholesky(const sbl_env *env, int n, double *a, int lda, double tolerance, bool *dependent);

/* Adds alpha (L Lᵀ)⁻¹ to C, where L is lower triangular of order n. */
void sbl_add_inverse(const sbl_env *env, int n, double alpha, const double *l, double *c, int ldc);

/* Copies the lower triangle to the upper. */
void sbl_symmetrize(const sbl_env *env, int n, double *a, int lda);

/* Copies n doubles from memory of any alignment, and tells whether all are finite. */
bool sbl_copy_finite(double *restrict to, const void *restrict from, int n);

#endif
