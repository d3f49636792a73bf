/*
 * Rows of one page mostly have the same shape. Once PostgreSQL has taken one of them apart, the
 * values of those that follow can be read from the same places.
 */
#ifndef SBL_PG_ALIKE_ROWS_H
#define SBL_PG_ALIKE_ROWS_H

#include "array_input.h"
#include "page_scan.h"

/* Which of a table's columns, counted from 0, an array fit reads. */
typedef struct RowPattern {
    int array;
    int target;
    int weight; /* SBL_NONE if every row counts once */
    int n_keys;
    int *keys;
    int n_leading; /* up to the last of all those */
    int *offsets;  /* of the leading columns, in the row that the others are to match */
} RowPattern;

/* Whether the array has no other role, and the other leading columns are passed by value. */
bool pattern_is_usable(const RowPattern *pattern, TupleDesc descriptor);

/*
 * Moves past the rows on the page that have the current row's shape and keys, and returns their
 * number. The scan's slot must hold the leading values, and `rows` have room for a page.
 */
int take_alike_rows(const PageScan *scan, const RowPattern *pattern, ArrayRow *rows);

#endif
