/*
 * A scan's next page usually lies next to this one in shared memory: above it, or below it in the
 * buffers that a dropped table has left. Asking for the same place in that page now hides the wait
 * for rows that are not in cache, and is harmless if the guess is wrong.
 */
#ifndef SBL_PG_PREFETCH_H
#define SBL_PG_PREFETCH_H

#include "postgres.h"

#define CACHE_LINE 64

/* Which way a scan goes through memory. Starts as zeros. */
typedef struct PageOrder {
    uintptr_t last;
    uintptr_t top; /* where the rows last began to fall */
} PageOrder;

/* The rows of a page lie ever lower, so a fall of more than a page means that the pages do too. */
static inline int distance_to_next_page(PageOrder *order, const void *row)
{
    uintptr_t place = (uintptr_t)row;

    if (place > order->last)
        order->top = place;
    order->last = place;
    return order->top - place > BLCKSZ ? -BLCKSZ : BLCKSZ;
}

static inline void prefetch_line(const char *place)
{
    __builtin_prefetch(place, 0, 1);
}

static inline void prefetch_lines(const char *start, size_t bytes)
{
    for (size_t offset = 0; offset < Min(bytes, BLCKSZ / 4); offset += CACHE_LINE)
        prefetch_line(start + offset);
}

static inline void prefetch_next_page(PageOrder *order, const char *start, size_t bytes)
{
    prefetch_lines(start + distance_to_next_page(order, start), bytes);
}

#endif
