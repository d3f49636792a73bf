/*
 * Keeps decoded models between rows. The same address can hold different models in turn, so the key
 * is the stored bytes: a TOAST pointer, or the value itself, compressed or not.
 */
#include "model.h"

#include "funcapi.h"
#include "nodes/primnodes.h"

/* Past this the cache starts afresh. It holds several thousand typical models. */
#define CACHE_BYTES (128 << 20)
#define DENSELY_HASHED_BYTES 128

typedef struct StoredBytes {
    const char *bytes;
    size_t length;
} StoredBytes;

typedef struct CacheEntry {
    StoredBytes key;
    Model *model;
    uint32 hash;
    char status;
} CacheEntry;

static inline bool are_equal(StoredBytes a, StoredBytes b)
{
    return a.length == b.length && memcmp(a.bytes, b.bytes, a.length) == 0;
}

/* A sample is enough to tell models apart, and the comparison then reads everything. */
static uint32 hash_sample(StoredBytes key)
{
    uint64 hash = key.length;
    uint64 word;
    size_t step = sizeof(word);

    /* Every word near the start, where the weights are, and then ever fewer. */
    for (size_t at = 0; at + sizeof(word) <= key.length; at += step) {
        memcpy(&word, key.bytes + at, sizeof(word));
        hash = (hash ^ word ^ hash >> 32) * UINT64CONST(0x9e3779b97f4a7c15);
        step = at < DENSELY_HASHED_BYTES ? step : at / 2;
    }
    return (uint32)(hash >> 32);
}

#define SH_PREFIX model_table
#define SH_ELEMENT_TYPE CacheEntry
#define SH_KEY_TYPE StoredBytes
#define SH_KEY key
#define SH_HASH_KEY(table, key) hash_sample(key)
#define SH_EQUAL(table, a, b) are_equal(a, b)
#define SH_STORE_HASH
#define SH_GET_HASH(table, entry) ((entry)->hash)
#define SH_SCOPE static inline
#define SH_DECLARE
#define SH_DEFINE
#include "lib/simplehash.h"

typedef struct FunctionCache {
    TupleDesc result;
    Notices notices;
    MemoryContext context;
    model_table_hash *models;
    CacheEntry last;
    bool model_is_constant;
} FunctionCache;

static FunctionCache *function_cache(FunctionCallInfo fcinfo)
{
    FmgrInfo *function = fcinfo->flinfo;

    if (unlikely(!function->fn_extra))
        function->fn_extra = MemoryContextAllocZero(function->fn_mcxt, sizeof(FunctionCache));
    return function->fn_extra;
}

TupleDesc result_descriptor(FunctionCallInfo fcinfo)
{
    FunctionCache *cache = function_cache(fcinfo);

    if (!cache->result) {
        MemoryContext caller = MemoryContextSwitchTo(fcinfo->flinfo->fn_mcxt);
        TupleDesc descriptor;

        if (get_call_result_type(fcinfo, NULL, &descriptor) != TYPEFUNC_COMPOSITE)
            elog(ERROR, "function must return a row");
        cache->result = BlessTupleDesc(descriptor);
        MemoryContextSwitchTo(caller);
    }
    return cache->result;
}

Notices *function_notices(FunctionCallInfo fcinfo)
{
    Notices *notices = &function_cache(fcinfo)->notices;

    notices->context = fcinfo->flinfo->fn_mcxt;
    return notices;
}

static void make_room(FunctionCallInfo fcinfo, FunctionCache *cache)
{
    Node *call = fcinfo->flinfo->fn_expr;

    if (cache->models && MemoryContextMemAllocated(cache->context, false) < CACHE_BYTES)
        return;
    cache->last = (CacheEntry){0};
    cache->models = NULL;
    if (cache->context)
        MemoryContextReset(cache->context);
    else
        cache->context =
            AllocSetContextCreate(fcinfo->flinfo->fn_mcxt, "sbl models", ALLOCSET_DEFAULT_SIZES);
    cache->models = model_table_create(cache->context, 8, NULL);
    cache->model_is_constant =
        call && IsA(call, FuncExpr) && IsA(linitial(((FuncExpr *)call)->args), Const);
}

static pg_noinline CacheEntry *decode(FunctionCallInfo fcinfo, FunctionCache *cache,
                                      StoredBytes key)
{
    bool found;

    make_room(fcinfo, cache);

    MemoryContext caller = MemoryContextSwitchTo(cache->context);
    Model *model = model_from_datum(PointerGetDatum(key.bytes));

    key.bytes = memcpy(palloc(key.length), key.bytes, key.length);

    CacheEntry *entry = model_table_insert(cache->models, key, &found);

    entry->model = model;
    MemoryContextSwitchTo(caller);
    return entry;
}

Model *cached_model(FunctionCallInfo fcinfo)
{
    FunctionCache *cache = function_cache(fcinfo);
    struct varlena *stored = PG_GETARG_RAW_VARLENA_P(0);

    if (cache->model_is_constant && cache->last.model)
        return cache->last.model;
    /* Other external values point to memory, which may be reused. */
    if (VARATT_IS_EXTERNAL(stored) && !VARATT_IS_EXTERNAL_ONDISK(stored))
        stored = pg_detoast_datum(stored);

    StoredBytes key = {(const char *)stored, VARSIZE_ANY(stored)};

    if (!are_equal(key, cache->last.key)) {
        CacheEntry *entry = cache->models ? model_table_lookup(cache->models, key) : NULL;

        cache->last = *(entry ? entry : decode(fcinfo, cache, key));
    }
    return cache->last.model;
}
