#include "memory.h"

#include "miscadmin.h"
#include "utils/timestamp.h"

#include <sys/mman.h>

#define SMALL_PAGE_BYTES 4096
#define LARGE_BLOCK_BYTES (512 << 10)
#define HUGE_BLOCK_BYTES (4 << 20)
#define REPORT_INTERVAL_MS 1000
#define ALLOWANCE_KB (128 * 1024)

int max_memory_kb;

static dlist_head live_memories = DLIST_STATIC_INIT(live_memories);

static void require_memory(void *context, size_t bytes)
{
    (void)context;
    double needed = (double)bytes;
    dlist_iter iterator;

    dlist_foreach (iterator, &live_memories) {
        FitMemory *memory = dlist_container(FitMemory, link, iterator.cur);

        needed += (double)MemoryContextMemAllocated(memory->context, false);
    }
    if (needed > 1024.0 * max_memory_kb)
        ereport(ERROR, errcode(ERRCODE_CONFIGURATION_LIMIT_EXCEEDED),
                errmsg("fit needs more memory than sbl.max_memory allows"),
                errdetail("The fits in this query need at least %.0f MB, and the limit is %d MB.",
                          needed / (1 << 20) + 0.5, max_memory_kb / 1024),
                errhint("Raise sbl.max_memory, or fit fewer rows, features or groups at a time. "
                        "With a kernel, lower option \"max_centers\"."));
}

/*
 * Faulting in small pages one by one would take a quarter of a fit's time, so ask for huge pages or
 * for all the pages at once. This is only advice: where it fails, nothing changes.
 */
static void *prepare_pages(void *block, size_t bytes)
{
#if defined(MADV_HUGEPAGE) && defined(MADV_POPULATE_WRITE)
    size_t lead = (uintptr_t)block % SMALL_PAGE_BYTES;

    if (bytes >= LARGE_BLOCK_BYTES)
        madvise((char *)block - lead, lead + bytes,
                bytes >= HUGE_BLOCK_BYTES ? MADV_HUGEPAGE : MADV_POPULATE_WRITE);
#else
    (void)bytes;
#endif
    return block;
}

void *allocate_result(size_t bytes)
{
    return memset(prepare_pages(palloc(bytes), bytes), 0, bytes);
}

static void *reallocate_in(MemoryContext context, void *block, size_t bytes)
{
    return block ? repalloc_huge(block, bytes) : MemoryContextAllocHuge(context, bytes);
}

static void *reallocate_counted(void *context, void *block, size_t bytes)
{
    FitMemory *memory = context;
    size_t before = memory->context->mem_allocated;

    /* Small requests are many, so they are checked only once the context has grown. */
    if (bytes > SMALL_PAGE_BYTES || before != memory->checked_bytes) {
        size_t held = block ? GetMemoryChunkSpace(block) : 0;

        require_memory(context, bytes > held ? bytes - held : 0);
        memory->checked_bytes = before;
    }
    block = reallocate_in(memory->context, block, bytes);

    /* A small request may have opened a large block, which the next ones will fill. */
    size_t after = memory->context->mem_allocated;

    return prepare_pages(block, after > before + SMALL_PAGE_BYTES
                                    ? Max(bytes, after - before - SMALL_PAGE_BYTES)
                                    : bytes);
}

static void *reallocate_plain(void *context, void *block, size_t bytes)
{
    (void)context;
    return reallocate_in(CurrentMemoryContext, block, bytes);
}

static void release(void *context, void *block)
{
    (void)context;
    pfree(block);
}

static void check_interrupts(void *context)
{
    (void)context;
    CHECK_FOR_INTERRUPTS();
}

static void report_progress(void *context, const char *stage, int64_t step, int n_active)
{
    FitMemory *memory = context;

    if (!memory->verbose)
        return;

    TimestampTz now = GetCurrentTimestamp();

    if (!TimestampDifferenceExceeds(memory->last_report, now, REPORT_INTERVAL_MS))
        return;
    memory->last_report = now;
    ereport(NOTICE,
            errmsg("%s: step %lld, %d features in the model", stage, (long long)step, n_active));
}

const sbl_env plain_env = {reallocate_plain, release, require_memory, check_interrupts, NULL, NULL};

static void forget(void *memory)
{
    dlist_delete(&((FitMemory *)memory)->link);
}

FitMemory *fit_memory_create(MemoryContext parent)
{
    MemoryContext context = AllocSetContextCreate(parent, "sbl fit", ALLOCSET_DEFAULT_SIZES);
    FitMemory *memory = MemoryContextAllocZero(context, sizeof(FitMemory));

    memory->env = (sbl_env){reallocate_counted, release,         require_memory,
                            check_interrupts,   report_progress, memory};
    memory->context = memory->owner = context;
    memory->on_delete = (MemoryContextCallback){.func = forget, .arg = memory};
    dlist_push_head(&live_memories, &memory->link);
    MemoryContextRegisterResetCallback(context, &memory->on_delete);
    return memory;
}

static void delete_context(void *context)
{
    MemoryContextDelete(context);
}

/* Memory that ends with the aggregate's, but that the executor does not charge to work_mem. */
static FitMemory *create_allowance(MemoryContext aggregate_context)
{
    MemoryContext owner =
        AllocSetContextCreate(aggregate_context, "sbl owner", ALLOCSET_SMALL_SIZES);
    MemoryContextCallback *on_delete = MemoryContextAlloc(owner, sizeof(MemoryContextCallback));
    FitMemory *memory = fit_memory_create(owner);

    *on_delete = (MemoryContextCallback){.func = delete_context, .arg = memory->context};
    MemoryContextRegisterResetCallback(owner, on_delete);
    MemoryContextSetParent(memory->context, TopMemoryContext);
    memory->owner = owner;
    return memory;
}

/*
 * Groups share a context, because hash aggregation walks all child contexts for each new group.
 * A state is several kilobytes, so the default work_mem would spill rows to disk from a thousand
 * groups on. The first groups therefore draw on an allowance out of sbl.max_memory. Later ones
 * count towards work_mem, and so make the executor spill.
 */
FitMemory *fit_memory_of_aggregate(MemoryContext aggregate_context)
{
    size_t allowance = (size_t)Min(ALLOWANCE_KB, max_memory_kb / 16) * 1024;
    FitMemory *memory = NULL;
    dlist_iter iterator;

    /* The newest comes first. */
    dlist_foreach (iterator, &live_memories) {
        FitMemory *candidate = dlist_container(FitMemory, link, iterator.cur);

        if (!memory && candidate->aggregate_context == aggregate_context)
            memory = candidate;
    }
    if (!memory)
        memory = create_allowance(aggregate_context);
    else if (memory->owner != memory->context &&
             MemoryContextMemAllocated(memory->context, false) > allowance)
        memory = fit_memory_create(aggregate_context);
    memory->aggregate_context = aggregate_context;
    return memory;
}
