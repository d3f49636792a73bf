#include "alike_rows.h"

#include "core/sbl.h"

/* A row's number of columns, its flags and the length of its header. */
#define SHAPE_OFFSET offsetof(HeapTupleHeaderData, t_infomask2)
#define SHAPE_BYTES (SizeofHeapTupleHeader - SHAPE_OFFSET)
/* From an array's size, in a header of one byte or of four, to past its number of elements. */
#define ARRAY_SHAPE_BYTES (sizeof(ArrayType) + sizeof(int))

bool pattern_is_usable(const RowPattern *pattern, TupleDesc descriptor)
{
    for (int k = 0; k < pattern->n_keys; k++) {
        if (pattern->keys[k] == pattern->array)
            return false;
    }
    for (int c = 0; c < pattern->n_leading; c++) {
        if (c != pattern->array && !TupleDescAttr(descriptor, c)->attbyval)
            return false;
    }
    return pattern->target != pattern->array;
}

/* Returns where the last of the leading columns ends. */
static size_t find_offsets(const RowPattern *pattern, TupleDesc descriptor, HeapTupleHeader row,
                           const char *array)
{
    size_t end = row->t_hoff;

    for (int c = 0; c < pattern->n_leading; c++) {
        Form_pg_attribute column = TupleDescAttr(descriptor, c);
        bool is_array = c == pattern->array;
        size_t start =
            is_array ? (size_t)(array - (char *)row) : att_align_nominal(end, column->attalign);

        pattern->offsets[c] = (int)start;
        end = start + (is_array ? VARSIZE_ANY(array) : (size_t)column->attlen);
    }
    return end;
}

static inline Datum value_in(const char *row, const RowPattern *pattern, TupleDesc descriptor,
                             int c)
{
    return fetch_att(row + pattern->offsets[c], true, TupleDescAttr(descriptor, c)->attlen);
}

static inline bool has_keys(const char *row, const RowPattern *pattern, const TupleTableSlot *slot)
{
    for (const int *key = pattern->keys; key < pattern->keys + pattern->n_keys; key++) {
        if (value_in(row, pattern, slot->tts_tupleDescriptor, *key) != slot->tts_values[*key])
            return false;
    }
    return true;
}

int take_alike_rows(const PageScan *scan, const RowPattern *pattern, ArrayRow *rows)
{
    const TupleTableSlot *slot = scan->slot;
    TupleDesc descriptor = slot->tts_tupleDescriptor;
    HeapTuple current = &scan->heap->rs_ctup;
    const char *model = (const char *)current->t_data;
    const char *array = DatumGetPointer(slot->tts_values[pattern->array]);

    if (HeapTupleHasNulls(current) ||
        HeapTupleHeaderGetNatts(current->t_data) < pattern->n_leading || !is_plain_array(array))
        return 0;

    FeatureArray features = read_feature_array(PointerGetDatum(array));
    size_t end = find_offsets(pattern, descriptor, current->t_data, array);
    int most = rows_left_on_page(scan);
    int count = 0;

    for (; count < most; count++) {
        ItemId item = item_ahead(scan, count + 1);
        const char *row = PageGetItem(scan->page, item);

        if (ItemIdGetLength(item) < end ||
            memcmp(row + SHAPE_OFFSET, model + SHAPE_OFFSET, SHAPE_BYTES) != 0 ||
            memcmp(row + (array - model), array, ARRAY_SHAPE_BYTES) != 0 ||
            !has_keys(row, pattern, slot))
            break;
        rows[count] = (ArrayRow){
            .features = {features.length, row + (features.values - model), NULL},
            .target = value_in(row, pattern, descriptor, pattern->target),
            .weight = pattern->weight == SBL_NONE
                          ? 1
                          : DatumGetFloat8(value_in(row, pattern, descriptor, pattern->weight)),
        };
    }
    move_on_page(scan, count);
    return count;
}
