/*
 * Stands between the extension and PostgreSQL's allocator and interrupt check. The linker's --wrap
 * puts it there (see instrument.mk), so the library that is shipped holds no trace of it.
 */
#include "pg/memory.h"

#include "fmgr.h"
#include "miscadmin.h"
#include "utils/builtins.h"

#ifdef SBL_GUARD_CHUNKS
#include <sanitizer/asan_interface.h>
#endif

/* NOLINTBEGIN(bugprone-reserved-identifier): the linker dictates these names. */
#define WRAP(type, name, parameters)                                                               \
    extern type __real_##name parameters;                                                          \
    type __wrap_##name parameters;                                                                 \
    type __wrap_##name parameters

typedef struct Fault {
    int64 passed;
    int64 strikes_at; /* 0 for never */
} Fault;

static Fault allocation;
static Fault cancel;

static bool strikes(Fault *fault)
{
    return ++fault->passed == fault->strikes_at;
}

/* Arms a kind of fault for the given point, and returns the points passed since the last call. */
PG_FUNCTION_INFO_V1(sbl_inject);
Datum sbl_inject(PG_FUNCTION_ARGS)
{
    char *kind = text_to_cstring(PG_GETARG_TEXT_PP(0));
    Fault *fault = strcmp(kind, "cancel") == 0 ? &cancel : &allocation;
    int64 passed = fault->passed;

    *fault = (Fault){.strikes_at = PG_GETARG_INT64(1)};
    PG_RETURN_INT64(passed);
}

/* Always set, so that every CHECK_FOR_INTERRUPTS in the extension comes here. */
extern volatile sig_atomic_t __wrap_InterruptPending;
extern volatile sig_atomic_t __real_InterruptPending;
volatile sig_atomic_t __wrap_InterruptPending = true;

WRAP(void, ProcessInterrupts, (void))
{
    if (strikes(&cancel))
        __real_InterruptPending = QueryCancelPending = true;
    if (__real_InterruptPending)
        __real_ProcessInterrupts();
}

static void pass_allocation(void)
{
    if (strikes(&allocation))
        ereport(ERROR, errcode(ERRCODE_OUT_OF_MEMORY), errmsg("out of memory"));
}

/*
 * AddressSanitizer sees only whole blocks of a context, not the chunks in them. A chunk above the
 * context's limit gets a block of its own, so small ones are padded to that size and the padding is
 * poisoned. This stops where the padding would distort a test of memory.
 */
static Size padded(MemoryContext context, Size size)
{
    pass_allocation();
#ifdef SBL_GUARD_CHUNKS
    if (size <= ALLOCSET_SEPARATE_THRESHOLD && IsA(context, AllocSetContext) &&
        max_memory_kb >= 1024 * 1024 && context->mem_allocated < (16 << 20))
        return ALLOCSET_SEPARATE_THRESHOLD + 8;
#endif
    return size;
}

static void *guarded(void *chunk, Size size, Size room)
{
#ifdef SBL_GUARD_CHUNKS
    if (chunk)
        ASAN_POISON_MEMORY_REGION((char *)chunk + size, room - size);
#endif
    return chunk;
}

WRAP(void *, MemoryContextAllocExtended, (MemoryContext context, Size size, int flags))
{
    Size room = padded(context, size);

    return guarded(__real_MemoryContextAllocExtended(context, room, flags), size, room);
}

WRAP(void *, MemoryContextAlloc, (MemoryContext context, Size size))
{
    return __wrap_MemoryContextAllocExtended(context, size, 0);
}

WRAP(void *, MemoryContextAllocZero, (MemoryContext context, Size size))
{
    return __wrap_MemoryContextAllocExtended(context, size, MCXT_ALLOC_ZERO);
}

WRAP(void *, MemoryContextAllocHuge, (MemoryContext context, Size size))
{
    return __wrap_MemoryContextAllocExtended(context, size, MCXT_ALLOC_HUGE);
}

WRAP(void *, palloc, (Size size))
{
    return __wrap_MemoryContextAlloc(CurrentMemoryContext, size);
}

WRAP(void *, palloc0, (Size size))
{
    return __wrap_MemoryContextAllocZero(CurrentMemoryContext, size);
}

WRAP(void *, repalloc_huge, (void *chunk, Size size))
{
    Size room = padded(GetMemoryChunkContext(chunk), size);

    return guarded(__real_repalloc_huge(chunk, room), size, room);
}

WRAP(void *, repalloc, (void *chunk, Size size))
{
    Size room = padded(GetMemoryChunkContext(chunk), size);

    return guarded(__real_repalloc(chunk, room), size, room);
}

WRAP(char *, pstrdup, (const char *text))
{
    pass_allocation();
    return __real_pstrdup(text);
}

WRAP(MemoryContext, AllocSetContextCreateInternal,
     (MemoryContext parent, const char *name, Size least, Size first, Size most))
{
    pass_allocation();
    return __real_AllocSetContextCreateInternal(parent, name, least, first, most);
}
/* NOLINTEND(bugprone-reserved-identifier) */
