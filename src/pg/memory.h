/* The core's host: memory that counts towards sbl.max_memory, interrupts and progress. */
#ifndef SBL_PG_MEMORY_H
#define SBL_PG_MEMORY_H

#include "toast_reader.h"

#include "datatype/timestamp.h"
#include "lib/ilist.h"
#include "utils/memutils.h"

#include "core/sbl.h"

#define RECENT_PLANS 8

extern int max_memory_kb;

typedef struct FitMemory {
    sbl_env env;
    MemoryContext context;
    MemoryContext owner; /* a child of the executor's context, whose deletion ends this memory */
    MemoryContext aggregate_context;     /* set if all the groups of an aggregate share this */
    struct FitPlan *plans[RECENT_PLANS]; /* of the last groups started, for the next to reuse */
    size_t checked_bytes;                /* the context's size when the limit was last checked */
    ToastReader toast_reader;
    PageOrder page_order;
    bool verbose;
    TimestampTz last_report;
    dlist_node link;
    MemoryContextCallback on_delete;
} FitMemory;

/* Lives in its own context, and goes when that or its parent does. */
FitMemory *fit_memory_create(MemoryContext parent);

/* The memory for a new group. */
FitMemory *fit_memory_of_aggregate(MemoryContext aggregate_context);

/* Like palloc0, but a large block's pages are faulted in together. */
void *allocate_result(size_t bytes);

/* Allocates in the current memory context, outside the limit: for work on a decoded model. */
extern const sbl_env plain_env;

#endif
