/*
 * Building an aggregate's arguments takes PostgreSQL longer than the fit takes us: it forms each
 * row anew, and builds or casts an array an element at a time. The feed is a plan node under the
 * aggregate that computes the same values directly. If a fit is the only aggregate, the call for a
 * group's first row also takes that row's run: those straight after it with the same keys.
 */
#ifndef SBL_PG_FEED_H
#define SBL_PG_FEED_H

#include "row_input.h"

#include "nodes/extensible.h"

#define FEED_NAME "sbl feed"

/* How the feed makes one of its columns from its sources, which are columns of the node below. */
typedef enum Recipe {
    RECIPE_COPY,
    RECIPE_COMPUTED,   /* a copy of what the scan below computes, beside the table's own columns */
    RECIPE_NUMBER,     /* a cast to float8 */
    RECIPE_ARRAY_CAST, /* a cast to float8[] */
    RECIPE_ARRAY,      /* ARRAY[...], cast to float8[]; from here on, the result is never NULL */
    RECIPE_ROW,        /* ROW(...) */
    RECIPE_TABLE_ROW,  /* the row that the scan below is at; it has no sources */
} Recipe;

/* The items of the node's custom_private. */
enum {
    FEED_RECIPES,    /* for each column, a list of its Recipe and then its sources, from 0 */
    FEED_ARGUMENTS,  /* the column for each argument of the only fit; SBL_NONE for a constant */
    FEED_KEYS,       /* the columns that the aggregate groups by */
    FEED_READS_SCAN, /* a Boolean: whether the sources are the columns of the table scanned below */
};

extern const CustomScanMethods feed_methods;

/* feed_plan.c */
void install_feed_planner(void);

typedef struct Feed Feed;

/*
 * The feed that a transition function may take its row's run from, or NULL. With a feed, it
 * switches to a memory context that lasts for a row.
 */
Feed *feed_start_run(FunctionCallInfo fcinfo);

/* Both move to the next row, or return false at the end of the run. */
bool feed_arguments(Feed *feed, FunctionCallInfo fcinfo);
bool feed_columns(Feed *feed, RowReader *reader);

/* Between calls of feed_arguments: takes the next rows of the run that have the same shape. */
int feed_alike_rows(Feed *feed, const ArrayRow **rows);

/* Whether an argument of the transition function can differ between rows. */
bool feed_varies(const Feed *feed, int argument);

/* Whether feed_columns applies: the first argument is a row, and the others are constant. */
bool feed_has_columns(const Feed *feed);

#endif
