/*
 * A table that was loaded in order has each row's chunks straight after the last row's, so the
 * next tuple in the TOAST table is a good guess. A guess counts only if that tuple is visible and
 * has the value's id, the right sequence number and the right size. Otherwise PostgreSQL reads the
 * value, and the index says where to go on from.
 */
#include "toast_reader.h"

#include "access/detoast.h"
#include "access/genam.h"
#include "access/heapam.h"
#include "access/heaptoast.h"
#include "access/toast_internals.h"
#include "storage/bufmgr.h"
#include "utils/fmgroids.h"
#include "utils/rel.h"

#define MOST_MISSES 12

typedef struct ChunkSearch {
    Relation relation;
    Snapshot snapshot;
    Oid value_id;
    PageOrder *page_order;
    Buffer buffer; /* pinned, or invalid */
} ChunkSearch;

static void pin_block(ChunkSearch *search, BlockNumber block)
{
    search->buffer = ReleaseAndReadBuffer(search->buffer, search->relation, block);
}

static bool copy_if_wanted(const ChunkSearch *search, HeapTuple tuple, int sequence, char *to,
                           size_t size)
{
    Datum values[3];
    bool nulls[3];

    heap_deform_tuple(tuple, RelationGetDescr(search->relation), values, nulls);
    if (nulls[0] || nulls[1] || nulls[2] || DatumGetObjectId(values[0]) != search->value_id ||
        DatumGetInt32(values[1]) != sequence)
        return false;

    struct varlena *chunk = (struct varlena *)DatumGetPointer(values[2]);

    if (VARATT_IS_EXTERNAL(chunk) || VARATT_IS_COMPRESSED(chunk) ||
        VARSIZE_ANY_EXHDR(chunk) != size ||
        !HeapTupleSatisfiesVisibility(tuple, search->snapshot, search->buffer))
        return false;
    memcpy(to, VARDATA_ANY(chunk), size);
    return true;
}

static bool copy_chunk_at(ChunkSearch *search, ItemPointer place, int sequence, char *to,
                          size_t size)
{
    OffsetNumber offset = ItemPointerGetOffsetNumber(place);
    bool copied = false;

    pin_block(search, ItemPointerGetBlockNumber(place));
    LockBuffer(search->buffer, BUFFER_LOCK_SHARE);

    Page page = BufferGetPage(search->buffer);

    if (offset <= PageGetMaxOffsetNumber(page) && ItemIdIsNormal(PageGetItemId(page, offset))) {
        ItemId item = PageGetItemId(page, offset);
        HeapTupleData tuple = {.t_len = ItemIdGetLength(item),
                               .t_self = *place,
                               .t_tableOid = RelationGetRelid(search->relation),
                               .t_data = (HeapTupleHeader)PageGetItem(page, item)};
        int ahead = distance_to_next_page(search->page_order, tuple.t_data);

        prefetch_line(page + ahead);
        prefetch_lines((const char *)tuple.t_data + ahead, tuple.t_len);
        copied = copy_if_wanted(search, &tuple, sequence, to, size);
    }
    LockBuffer(search->buffer, BUFFER_LOCK_UNLOCK);
    return copied;
}

static bool copy_next_chunk(ToastReader *reader, ChunkSearch *search, int sequence, char *to,
                            size_t size)
{
    ItemPointer place = &reader->last_chunk;
    BlockNumber block = ItemPointerGetBlockNumber(place);

    ItemPointerSetOffsetNumber(place, OffsetNumberNext(ItemPointerGetOffsetNumber(place)));
    if (copy_chunk_at(search, place, sequence, to, size))
        return true;
    ItemPointerSet(place, block + 1, FirstOffsetNumber);
    return block + 1 < reader->n_blocks && copy_chunk_at(search, place, sequence, to, size);
}

static struct varlena *guess_value(ToastReader *reader, ChunkSearch *search, size_t size)
{
    struct varlena *value = palloc(VARHDRSZ + size);

    SET_VARSIZE(value, VARHDRSZ + size);
    for (size_t done = 0; done < size; done += TOAST_MAX_CHUNK_SIZE) {
        if (!copy_next_chunk(reader, search, (int)(done / TOAST_MAX_CHUNK_SIZE),
                             VARDATA(value) + done, Min(size - done, TOAST_MAX_CHUNK_SIZE)))
            return NULL;
    }
    return value;
}

static void find_last_chunk(ToastReader *reader, const ChunkSearch *search)
{
    Relation *indexes;
    int n_indexes;
    int valid = toast_open_indexes(search->relation, AccessShareLock, &indexes, &n_indexes);
    ScanKeyData key;

    ScanKeyInit(&key, 1, BTEqualStrategyNumber, F_OIDEQ, ObjectIdGetDatum(search->value_id));

    SysScanDesc scan =
        systable_beginscan_ordered(search->relation, indexes[valid], search->snapshot, 1, &key);
    HeapTuple tuple = systable_getnext_ordered(scan, BackwardScanDirection);

    ItemPointerSetInvalid(&reader->last_chunk);
    if (tuple)
        reader->last_chunk = tuple->t_self;
    systable_endscan_ordered(scan);
    toast_close_indexes(indexes, n_indexes, AccessShareLock);
    if (reader->relation != RelationGetRelid(search->relation))
        reader->n_blocks = RelationGetNumberOfBlocks(search->relation);
    reader->relation = RelationGetRelid(search->relation);
}

Datum read_toasted(ToastReader *reader, Datum datum)
{
    varatt_external pointer;

    VARATT_EXTERNAL_GET_POINTER(pointer, DatumGetPointer(datum));
    if (VARATT_EXTERNAL_IS_COMPRESSED(pointer) || reader->n_to_skip > 0) {
        reader->n_to_skip = Max(reader->n_to_skip - 1, 0);
        ItemPointerSetInvalid(&reader->last_chunk);
        return PointerGetDatum(PG_DETOAST_DATUM(datum));
    }

    ChunkSearch search = {.relation = table_open(pointer.va_toastrelid, AccessShareLock),
                          .value_id = pointer.va_valueid,
                          .page_order = &reader->page_order};
    bool is_heap = search.relation->rd_tableam == GetHeapamTableAmRoutine();
    bool guessed =
        reader->relation == pointer.va_toastrelid && ItemPointerIsValid(&reader->last_chunk);
#if PG_VERSION_NUM >= 180000
    search.snapshot = get_toast_snapshot();
#else
    SnapshotData snapshot;

    init_toast_snapshot(search.snapshot = &snapshot);
#endif

    struct varlena *value =
        guessed ? guess_value(reader, &search, VARATT_EXTERNAL_GET_EXTSIZE(pointer)) : NULL;

    if (BufferIsValid(search.buffer))
        ReleaseBuffer(search.buffer);
    if (guessed) {
        /* Rows in another order than their chunks soon cost nothing extra. */
        reader->n_misses = value ? 0 : Min(reader->n_misses + 1, MOST_MISSES);
        reader->n_to_skip = (1 << reader->n_misses) / 8;
    }
    if (!value && is_heap)
        find_last_chunk(reader, &search);
    /* The lock stays, so that the table cannot shrink below n_blocks. */
    table_close(search.relation, NoLock);
    return PointerGetDatum(value ? value : PG_DETOAST_DATUM(datum));
}
