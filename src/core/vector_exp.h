#ifndef SBL_VECTOR_EXP_H
#define SBL_VECTOR_EXP_H

#include <math.h>

/* glibc has vector forms of exp in libmvec, but tells the compiler so only under -ffast-math. */
#if defined(__x86_64__) && defined(__GLIBC__) && defined(__GNUC__) && !defined(__clang__)
double sbl_vector_exp(double) __asm__("exp") __attribute__((const, nothrow, simd("notinbranch")));
#else
#define sbl_vector_exp exp
#endif

#endif
