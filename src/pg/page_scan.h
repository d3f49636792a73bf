/*
 * A sequential scan lists the visible rows of a page when it pins that page. Going down the list
 * here, and leaving only the turn of the page to PostgreSQL, spares five calls for each row.
 */
#ifndef SBL_PG_PAGE_SCAN_H
#define SBL_PG_PAGE_SCAN_H

#include "postgres.h"

#include "access/heapam.h"
#include "nodes/execnodes.h"
#include "pgstat.h"
#include "storage/bufmgr.h"

typedef struct PageScan {
    HeapScanDesc heap; /* NULL unless the scan is at a row of `page` */
    Page page;
    TupleTableSlot *slot;
} PageScan;

/* Whether the node does nothing with a heap's rows but put them in its scan slot. */
static inline bool is_bare_heap_scan(const PlanState *node)
{
    return IsA(node, SeqScanState) && !node->qual && !node->instrument &&
           (!node->ps_ProjInfo || !node->plan->targetlist) && !node->state->es_epq_active &&
           ((const ScanState *)node)->ss_currentRelation->rd_tableam == GetHeapamTableAmRoutine();
}

/* For such a node that has just returned a row. */
static inline PageScan page_scan_of(const ScanState *node)
{
    HeapScanDesc heap = (HeapScanDesc)node->ss_currentScanDesc;

    if (!(heap->rs_base.rs_flags & SO_ALLOW_PAGEMODE))
        return (PageScan){0};
    return (PageScan){heap, BufferGetPage(heap->rs_cbuf), node->ss_ScanTupleSlot};
}

static inline int rows_left_on_page(const PageScan *scan)
{
    return scan->heap ? (int)(scan->heap->rs_ntuples - scan->heap->rs_cindex - 1) : 0;
}

static inline ItemId item_ahead(const PageScan *scan, int n_rows)
{
    return PageGetItemId(scan->page, scan->heap->rs_vistuples[scan->heap->rs_cindex + n_rows]);
}

/* For the statistics views, as pgstat_count_heap_getnext does for one row. */
static inline void count_rows_read(Relation table, int n_rows)
{
    if (pgstat_should_count_relation(table))
#if PG_VERSION_NUM >= 160000
        table->pgstat_info->counts.tuples_returned += n_rows;
#else
        table->pgstat_info->t_counts.t_tuples_returned += n_rows;
#endif
}

static inline void move_on_page(const PageScan *scan, int n_rows)
{
    HeapScanDesc heap = scan->heap;
    ItemId item = item_ahead(scan, n_rows);

    heap->rs_cindex += n_rows;
    /* The slot points to this tuple, and only has to forget the last row's values. */
    heap->rs_ctup.t_data = (HeapTupleHeader)PageGetItem(scan->page, item);
    heap->rs_ctup.t_len = ItemIdGetLength(item);
    ItemPointerSetOffsetNumber(&heap->rs_ctup.t_self, heap->rs_vistuples[heap->rs_cindex]);
    scan->slot->tts_nvalid = 0;
    count_rows_read(heap->rs_base.rs_rd, n_rows);
}

#endif
