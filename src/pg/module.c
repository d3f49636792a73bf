#include "feed.h"
#include "memory.h"

#include "fmgr.h"
#include "utils/guc.h"

#include <cblas.h>
#include <limits.h>

PG_MODULE_MAGIC;

#define DEFAULT_MAX_MEMORY_KB (2 * 1024 * 1024)

#if PG_VERSION_NUM < 160000
PGDLLEXPORT void _PG_init(void);
#endif

/* Only a threaded OpenBLAS has this. It is what that library itself calls before a fork. */
extern int blas_thread_shutdown_(void) __attribute__((weak));

/* A threaded OpenBLAS starts its pool when it is loaded, and those threads would take signals. */
static void keep_to_one_thread(void)
{
    openblas_set_num_threads(1);
    if (blas_thread_shutdown_)
        blas_thread_shutdown_();
}

void _PG_init(void)
{
    DefineCustomIntVariable("sbl.max_memory",
                            "Sets the most memory that all fits in one backend may hold together.",
                            NULL, &max_memory_kb, DEFAULT_MAX_MEMORY_KB, 1024, MAX_KILOBYTES,
                            PGC_USERSET, GUC_UNIT_KB, NULL, NULL, NULL);
    MarkGUCPrefixReserved("sbl");
    keep_to_one_thread();
    install_feed_planner();
}
