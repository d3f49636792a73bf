/*
 * What the core needs from its host. Any hook may longjmp, so the core holds nothing but memory,
 * and the host frees whatever is left.
 */
#ifndef SBL_ENV_H
#define SBL_ENV_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

typedef struct sbl_env {
    /* Like realloc, but it does not return on failure. */
    void *(*reallocate)(void *context, void *block, size_t bytes);
    void (*release)(void *context, void *block);
    /* Does not return if this many more bytes cannot be had: a long job asks before it starts. */
    void (*require_memory)(void *context, size_t bytes);
    void (*check_interrupts)(void *context);
    /* May be NULL. The host decides how often to show it. */
    void (*report_progress)(void *context, const char *stage, int64_t step, int n_active);
    void *context;
} sbl_env;

typedef enum sbl_status {
    SBL_OK,
    SBL_OUT_OF_RANGE,            /* a column's squares overflow or underflow a double */
    SBL_HYPERPRIOR_OUT_OF_RANGE, /* in the units of the data, it does the same */
    SBL_TOO_MANY_FOR_HYPERPRIOR, /* more than SBL_MAX_JOINT_FEATURES, with b > 0 */
    SBL_NO_MAXIMUM,              /* c > 0 and d = 0, and an exact fit exists */
} sbl_status;

void *sbl_resize(const sbl_env *env, void *block, size_t count, size_t size);
void *sbl_allocate_zeros(const sbl_env *env, size_t count, size_t size);
void *sbl_duplicate(const sbl_env *env, const void *block, size_t count, size_t size);
void sbl_free(const sbl_env *env, void *block);
void sbl_progress(const sbl_env *env, const char *stage, int64_t step, int n_active);

#define SBL_NEW(env, type, count) ((type *)sbl_resize(env, NULL, count, sizeof(type)))
#define SBL_ZEROS(env, type, count) ((type *)sbl_allocate_zeros(env, count, sizeof(type)))
#define SBL_COPY(env, type, block, count) ((type *)sbl_duplicate(env, block, count, sizeof(type)))
#define SBL_RESIZE(env, type, block, count) ((type *)sbl_resize(env, block, count, sizeof(type)))

static inline void sbl_check_interrupts(const sbl_env *env)
{
    env->check_interrupts(env->context);
}

#define SBL_MIN(a, b) ((a) < (b) ? (a) : (b))
#define SBL_MAX(a, b) ((a) > (b) ? (a) : (b))

/* Four neighbouring doubles, for the loops that the compiler vectorises badly. */
typedef double sbl_quad __attribute__((vector_size(4 * sizeof(double)), aligned(8), may_alias));

/* Compiles a function for AVX2 as well, and lets the loader pick. */
#if defined(__x86_64__) && defined(__GLIBC__) && defined(__GNUC__) && !defined(__clang__)
#define SBL_VECTORIZED __attribute__((target_clones("avx2", "default")))
/* Fused multiply-adds, which round differently. This lacks AVX2, and so libmvec's quick exp. */
#define SBL_FUSED __attribute__((target_clones("fma", "default")))
/* AVX2 and AVX-512, for loops that the compiler vectorises itself. */
#define SBL_WIDE __attribute__((target_clones("avx512f", "avx2", "default")))
#else
#define SBL_VECTORIZED
#define SBL_FUSED
#define SBL_WIDE
#endif

#endif
