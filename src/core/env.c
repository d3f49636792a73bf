#include "env.h"

#include <string.h>

void *sbl_resize(const sbl_env *env, void *block, size_t count, size_t size)
{
    /* A product that overflows becomes a request that no host can meet. */
    size_t bytes = size > 0 && count > SIZE_MAX / 2 / size ? SIZE_MAX / 2 : count * size;

    return env->reallocate(env->context, block, SBL_MAX(bytes, 1));
}

void *sbl_allocate_zeros(const sbl_env *env, size_t count, size_t size)
{
    return memset(sbl_resize(env, NULL, count, size), 0, count * size);
}

void *sbl_duplicate(const sbl_env *env, const void *block, size_t count, size_t size)
{
    void *copy = sbl_resize(env, NULL, count, size);

    return count > 0 ? memcpy(copy, block, count * size) : copy;
}

void sbl_free(const sbl_env *env, void *block)
{
    if (block)
        env->release(env->context, block);
}

void sbl_progress(const sbl_env *env, const char *stage, int64_t step, int n_active)
{
    sbl_check_interrupts(env);
    if (env->report_progress)
        env->report_progress(env->context, stage, step, n_active);
}
