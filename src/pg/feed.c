/* Runs the feed. */
#include "feed.h"
#include "alike_rows.h"
#include "toast_reader.h"

#include "executor/executor.h"
#include "funcapi.h"
#include "miscadmin.h"
#include "nodes/nodeFuncs.h"
#include "utils/datum.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"

#define MOST_ARGUMENTS 4

typedef struct FeedColumn {
    Recipe recipe;
    int n_sources;
    int *sources;
    int first_source;
    int argument;         /* of the transition function, for a column in Feed.varying */
    Oid *types;           /* the base type of each source, or of its elements */
    ArrayType *array;     /* for RECIPE_ARRAY; each row overwrites it */
    TupleDesc descriptor; /* for RECIPE_ROW */
} FeedColumn;

/* A column that the aggregate groups by, with its value in the group that is taking rows. */
typedef struct FeedKey {
    const FeedColumn *column;
    Form_pg_attribute attribute;
    NullableDatum current;
} FeedKey;

struct Feed {
    CustomScanState node;
    int n_columns;
    FeedColumn *columns;
    int n_arguments; /* of the only fit; 0 if there are other aggregates */
    int n_varying;
    FeedColumn varying[MOST_ARGUMENTS];
    int n_keys;
    FeedKey *keys;
    MemoryContext query_memory;
    MemoryContext row_memory;
    bool reads_scan;
    bool steps_on_pages;
    PageScan page_scan;
    RowPattern pattern;
    ArrayRow *alike_rows; /* NULL unless the pattern applies */
    bool is_ahead; /* the row below ended a group's run, and the aggregate has yet to see it */
    bool finished; /* a scan that has ended would start again if asked */
    int n_needed;  /* leading sources that some column reads */
    ToastReader *toast_reader;
    PageOrder *page_order;
    RowReader *table_reader; /* set if the table's columns lie at fixed places */
    /* The row below. */
    TupleTableSlot *result;
    TupleTableSlot *slot; /* that of the sources */
    const Datum *values;
    const bool *nulls;
};

static TupleDesc row_descriptor(const Expr *result)
{
    if (exprType((const Node *)result) != RECORDOID)
        return lookup_rowtype_tupdesc_copy(exprType((const Node *)result), -1);

    const RowExpr *row = (const RowExpr *)result;
    TupleDesc descriptor = ExecTypeFromExprList(row->args);

    ExecTypeSetColNames(descriptor, row->colnames);
    return BlessTupleDesc(descriptor);
}

static FeedColumn start_column(Feed *feed, const List *recipe, const Expr *result, TupleDesc below)
{
    int count = list_length(recipe) - 1;
    FeedColumn column = {.recipe = linitial_int(recipe),
                         .n_sources = count,
                         .sources = palloc(count * sizeof(int)),
                         .types = palloc(count * sizeof(Oid))};

    for (int i = 0; i < count; i++) {
        int source = column.sources[i] = list_nth_int(recipe, i + 1);

        if (column.recipe == RECIPE_COMPUTED)
            break;

        Oid type = getBaseType(TupleDescAttr(below, source)->atttypid);

        column.types[i] =
            column.recipe == RECIPE_ARRAY_CAST ? getBaseType(get_element_type(type)) : type;
        feed->n_needed = Max(feed->n_needed, source + 1);
    }
    column.first_source = count > 0 ? column.sources[0] : SBL_NONE;
    if (column.recipe == RECIPE_ARRAY)
        column.array = construct_array(palloc0(count * sizeof(Datum)), count, FLOAT8OID,
                                       sizeof(double), FLOAT8PASSBYVAL, TYPALIGN_DOUBLE);
    if (column.recipe == RECIPE_ROW)
        column.descriptor = row_descriptor(result);
    return column;
}

static void list_varying(Feed *feed, const List *arguments)
{
    feed->n_arguments = list_length(arguments) <= MOST_ARGUMENTS ? list_length(arguments) : 0;
    for (int a = 0; a < feed->n_arguments; a++) {
        if (list_nth_int(arguments, a) == SBL_NONE)
            continue;
        feed->varying[feed->n_varying] = feed->columns[list_nth_int(arguments, a)];
        feed->varying[feed->n_varying++].argument = a + 1;
    }
}

static void list_keys(Feed *feed, const List *keys)
{
    TupleDesc columns = feed->node.ss.ss_ScanTupleSlot->tts_tupleDescriptor;

    feed->n_keys = list_length(keys);
    feed->keys = palloc(feed->n_keys * sizeof(FeedKey));
    for (int k = 0; k < feed->n_keys; k++)
        feed->keys[k] = (FeedKey){.column = &feed->columns[list_nth_int(keys, k)],
                                  .attribute = TupleDescAttr(columns, list_nth_int(keys, k))};
}

/* For a fit of an array, a target and perhaps a weight, which are all the table's own columns. */
static void find_pattern(Feed *feed, TupleDesc table)
{
    int n_numbers = feed->n_arguments == MOST_ARGUMENTS ? 3 : 2;

    if (feed->n_varying != n_numbers || feed->varying[n_numbers - 1].argument != n_numbers)
        return;
    for (int c = 0; c < feed->n_columns; c++) {
        if (feed->columns[c].recipe != RECIPE_COPY)
            return;
    }
    feed->pattern = (RowPattern){
        .array = feed->varying[0].first_source,
        .target = feed->varying[1].first_source,
        .weight = n_numbers == 3 ? feed->varying[2].first_source : SBL_NONE,
        .n_keys = feed->n_keys,
        .keys = palloc(feed->n_keys * sizeof(int)),
        .n_leading = feed->n_needed,
        .offsets = palloc(feed->n_needed * sizeof(int)),
    };
    for (int k = 0; k < feed->n_keys; k++)
        feed->pattern.keys[k] = feed->keys[k].column->first_source;
    if (pattern_is_usable(&feed->pattern, table))
        feed->alike_rows = palloc(MaxHeapTuplesPerPage * sizeof(ArrayRow));
}

static void begin_feed(CustomScanState *node, EState *executor, int flags)
{
    Feed *feed = (Feed *)node;
    CustomScan *plan = (CustomScan *)node->ss.ps.plan;
    const List *recipes = list_nth(plan->custom_private, FEED_RECIPES);
    PlanState *below = outerPlanState(node) = ExecInitNode(outerPlan(plan), executor, flags);

    feed->toast_reader = palloc0(sizeof(ToastReader));
    feed->page_order = palloc0(sizeof(PageOrder));
    feed->query_memory = executor->es_query_cxt;
    feed->row_memory = node->ss.ps.ps_ExprContext->ecxt_per_tuple_memory;
    feed->reads_scan = boolVal(list_nth(plan->custom_private, FEED_READS_SCAN));
    feed->n_columns = list_length(recipes);
    feed->columns = palloc(feed->n_columns * sizeof(FeedColumn));

    TupleTableSlot *scanned = feed->reads_scan ? ((ScanState *)below)->ss_ScanTupleSlot : NULL;
    TupleDesc sources = scanned ? scanned->tts_tupleDescriptor : ExecGetResultType(below);

    for (int c = 0; c < feed->n_columns; c++)
        feed->columns[c] =
            start_column(feed, list_nth(recipes, c),
                         list_nth_node(TargetEntry, plan->custom_scan_tlist, c)->expr, sources);
    list_varying(feed, list_nth(plan->custom_private, FEED_ARGUMENTS));
    list_keys(feed, list_nth(plan->custom_private, FEED_KEYS));
    feed->steps_on_pages = scanned && is_bare_heap_scan(below);
    if (feed->steps_on_pages)
        find_pattern(feed, sources);
    if (scanned && TTS_IS_BUFFERTUPLE(scanned) && sources->tdtypeid != RECORDOID &&
        feed->n_needed > 0 && has_fixed_layout(sources))
        feed->table_reader = row_reader_create(sources->tdtypeid, -1);
}

static inline HeapTuple current_tuple(const Feed *feed)
{
    return TTS_IS_BUFFERTUPLE(feed->slot) ? ((HeapTupleTableSlot *)feed->slot)->tuple
                                          : ExecFetchSlotHeapTuple(feed->slot, false, NULL);
}

static inline bool run_node_below(Feed *feed)
{
    PlanState *below = outerPlanState(feed);

    if (unlikely(feed->finished))
        return false;
    feed->page_scan.heap = NULL;
    MemoryContextSwitchTo(feed->query_memory);
    feed->slot = feed->result = ExecProcNode(below);
    MemoryContextSwitchTo(feed->row_memory);
    feed->finished = TupIsNull(feed->slot);
    if (feed->finished)
        return false;
    if (feed->reads_scan)
        feed->slot = ((ScanState *)below)->ss_ScanTupleSlot;
    if (feed->steps_on_pages)
        feed->page_scan = page_scan_of((ScanState *)below);
    return true;
}

/* Moves to the next row below. The current memory context must be the one for a row. */
static pg_attribute_always_inline bool advance(Feed *feed)
{
    MemoryContext row_memory = feed->row_memory;

    if (!row_memory->isReset || row_memory->firstchild)
        MemoryContextReset(row_memory);
    CHECK_FOR_INTERRUPTS();
    if (rows_left_on_page(&feed->page_scan) > 0)
        move_on_page(&feed->page_scan, 1);
    else if (!run_node_below(feed))
        return false;
    if (feed->table_reader) {
        read_row(feed->table_reader, current_tuple(feed)->t_data);
        feed->values = feed->table_reader->values;
        feed->nulls = feed->table_reader->nulls;
    } else {
        slot_getsomeattrs(feed->slot, feed->n_needed);
        feed->values = feed->slot->tts_values;
        feed->nulls = feed->slot->tts_isnull;
    }
    return true;
}

static inline void prefetch_rows(const Feed *feed)
{
    if (TTS_IS_BUFFERTUPLE(feed->slot))
        prefetch_next_page(feed->page_order, (const char *)current_tuple(feed)->t_data,
                           current_tuple(feed)->t_len);
}

static void gather(const Feed *feed, const FeedColumn *column, Datum *values, bool *nulls)
{
    for (int i = 0; i < column->n_sources; i++) {
        values[i] = feed->values[column->sources[i]];
        nulls[i] = feed->nulls[column->sources[i]];
    }
}

static pg_noinline Datum form_row_or_array(const Feed *feed, const FeedColumn *column)
{
    int count = column->n_sources;
    Datum *values = palloc(count * sizeof(Datum));
    bool *nulls = palloc(count * sizeof(bool));

    gather(feed, column, values, nulls);
    if (column->recipe == RECIPE_ROW)
        return HeapTupleGetDatum(heap_form_tuple(column->descriptor, values, nulls));
    return PointerGetDatum(float_array_of(column->types, values, nulls, count));
}

static Datum fill_array(const Feed *feed, const FeedColumn *column)
{
    double *numbers = (double *)ARR_DATA_PTR(column->array);

    prefetch_rows(feed);
    for (int i = 0; i < column->n_sources; i++) {
        if (unlikely(feed->nulls[column->sources[i]]))
            return form_row_or_array(feed, column);
        numbers[i] = number_to_double(column->types[i], feed->values[column->sources[i]]);
    }
    return PointerGetDatum(column->array);
}

static Datum copy_table_row(const Feed *feed)
{
    TupleDesc descriptor = feed->slot->tts_tupleDescriptor;
    HeapTuple tuple = current_tuple(feed);

    prefetch_rows(feed);
    /* A row that was written before a column was added lacks that column's default. */
    if (HeapTupleHeaderGetNatts(tuple->t_data) < descriptor->natts)
        tuple = heap_expand_tuple(tuple, descriptor);
    return heap_copy_tuple_as_datum(tuple, descriptor);
}

static pg_noinline Datum compute_other(const Feed *feed, const FeedColumn *column)
{
    if (column->recipe == RECIPE_ARRAY)
        return fill_array(feed, column);
    if (column->recipe == RECIPE_ROW)
        return form_row_or_array(feed, column);
    if (column->recipe == RECIPE_TABLE_ROW)
        return copy_table_row(feed);

    Datum source = feed->values[column->first_source];

    if (column->recipe == RECIPE_NUMBER)
        return Float8GetDatum(number_to_double(column->types[0], source));
    prefetch_rows(feed);
    if (VARATT_IS_EXTERNAL_ONDISK(DatumGetPointer(source)))
        source = read_toasted(feed->toast_reader, source);
    return PointerGetDatum(numbers_to_float_array(column->types[0], source));
}

static inline Datum compute(const Feed *feed, const FeedColumn *column, bool *is_null)
{
    if (column->recipe == RECIPE_COMPUTED)
        return slot_getattr(feed->result, column->first_source + 1, is_null);
    *is_null = column->recipe < RECIPE_ARRAY && feed->nulls[column->first_source];
    if (column->recipe == RECIPE_COPY)
        return feed->values[column->first_source];
    return *is_null ? 0 : compute_other(feed, column);
}

static TupleTableSlot *run_feed(CustomScanState *node)
{
    Feed *feed = (Feed *)node;
    TupleTableSlot *result = ExecClearTuple(node->ss.ss_ScanTupleSlot);
    MemoryContext caller = MemoryContextSwitchTo(feed->row_memory);

    if (feed->is_ahead || advance(feed)) {
        feed->is_ahead = false;
        for (int c = 0; c < feed->n_columns; c++)
            result->tts_values[c] = compute(feed, &feed->columns[c], &result->tts_isnull[c]);
        ExecStoreVirtualTuple(result);
    }
    MemoryContextSwitchTo(caller);
    if (feed->finished || !node->ss.ps.ps_ProjInfo)
        return result;
    node->ss.ps.ps_ExprContext->ecxt_scantuple = result;
    return ExecProject(node->ss.ps.ps_ProjInfo);
}

static void end_feed(CustomScanState *node)
{
    ExecEndNode(outerPlanState(node));
}

static void rescan_feed(CustomScanState *node)
{
    Feed *feed = (Feed *)node;

    feed->finished = feed->is_ahead = false;
    feed->page_scan.heap = NULL;
    /* With changed parameters, the next ExecProcNode does it. */
    if (!outerPlanState(node)->chgParam)
        ExecReScan(outerPlanState(node));
}

static const CustomExecMethods feed_state_methods = {
    .CustomName = FEED_NAME,
    .BeginCustomScan = begin_feed,
    .ExecCustomScan = run_feed,
    .EndCustomScan = end_feed,
    .ReScanCustomScan = rescan_feed,
};

static Node *create_feed(CustomScan *plan)
{
    Feed *feed = palloc0(sizeof(Feed));

    (void)plan;
    NodeSetTag(feed, T_CustomScanState);
    feed->node.methods = &feed_state_methods;
    return (Node *)feed;
}

const CustomScanMethods feed_methods = {FEED_NAME, create_feed};

Feed *feed_start_run(FunctionCallInfo fcinfo)
{
    Feed *feed = IsA(fcinfo->context, AggState) ? (Feed *)outerPlanState(fcinfo->context) : NULL;

    /* A hash aggregate reads the rows that it has spilled after the feed has finished. */
    if (!feed || !IsA(feed, CustomScanState) || feed->node.methods != &feed_state_methods ||
        feed->n_arguments != PG_NARGS() - 1 || feed->finished)
        return NULL;
    for (FeedKey *key = feed->keys; key < feed->keys + feed->n_keys; key++) {
        Datum value = compute(feed, key->column, &key->current.isnull);

        if (!key->current.isnull)
            key->current.value = datumCopy(value, key->attribute->attbyval, key->attribute->attlen);
    }
    MemoryContextSwitchTo(feed->row_memory);
    return feed;
}

/* Values that are equal but differ in their bytes only end the run: the aggregate groups them. */
static inline bool keeps_value(const Feed *feed, const FeedKey *key)
{
    bool is_null;
    Datum value = compute(feed, key->column, &is_null);

    if (is_null || key->current.isnull)
        return is_null == key->current.isnull;
    return key->attribute->attbyval
               ? value == key->current.value
               : datumIsEqual(value, key->current.value, false, key->attribute->attlen);
}

static pg_attribute_always_inline bool advance_in_run(Feed *feed)
{
    if (!advance(feed))
        return false;
    for (int k = 0; k < feed->n_keys; k++) {
        if (!keeps_value(feed, &feed->keys[k])) {
            feed->is_ahead = true;
            return false;
        }
    }
    /* EXPLAIN ANALYZE counts only the rows that pass through run_feed. */
    if (unlikely(feed->node.ss.ps.instrument))
        InstrUpdateTupleCount(feed->node.ss.ps.instrument, 1);
    return true;
}

bool feed_arguments(Feed *feed, FunctionCallInfo fcinfo)
{
    if (!advance_in_run(feed))
        return false;
    for (int v = 0; v < feed->n_varying; v++) {
        NullableDatum *argument = &fcinfo->args[feed->varying[v].argument];

        argument->value = compute(feed, &feed->varying[v], &argument->isnull);
    }
    return true;
}

int feed_alike_rows(Feed *feed, const ArrayRow **rows)
{
    *rows = feed->alike_rows;
    return *rows && rows_left_on_page(&feed->page_scan) > 0
               ? take_alike_rows(&feed->page_scan, &feed->pattern, feed->alike_rows)
               : 0;
}

bool feed_varies(const Feed *feed, int argument)
{
    for (int v = 0; v < feed->n_varying; v++) {
        if (feed->varying[v].argument == argument)
            return true;
    }
    return false;
}

bool feed_has_columns(const Feed *feed)
{
    return feed->n_varying == 1 && feed->varying->recipe >= RECIPE_ROW;
}

bool feed_columns(Feed *feed, RowReader *reader)
{
    if (!advance_in_run(feed))
        return false;
    prefetch_rows(feed);
    if (feed->varying->recipe == RECIPE_ROW) {
        reader->was_plain = false;
        gather(feed, feed->varying, reader->values, reader->nulls);
    } else {
        read_row(reader, current_tuple(feed)->t_data);
    }
    return true;
}
