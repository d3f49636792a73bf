/*
 * Reads out-of-line arrays without an index lookup for each. From 248 features on, that lookup
 * would take a third of a fit's time.
 */
#ifndef SBL_PG_TOAST_READER_H
#define SBL_PG_TOAST_READER_H

#include "prefetch.h"

#include "storage/itemptr.h"

/* Starts as zeros, and must not outlive the query. */
typedef struct ToastReader {
    Oid relation;
    BlockNumber n_blocks;
    ItemPointerData last_chunk; /* invalid if the next value must be looked up */
    int n_misses;               /* in a row */
    int n_to_skip;              /* values to read in the usual way before guessing again */
    PageOrder page_order;
} ToastReader;

/* Like PG_DETOAST_DATUM, for a value that is external and on disk. */
Datum read_toasted(ToastReader *reader, Datum datum);

#endif
