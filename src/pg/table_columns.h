/* What the planner's rewrites share: a table's row taken apart, and the paths that scan it. */
#ifndef SBL_PG_TABLE_COLUMNS_H
#define SBL_PG_TABLE_COLUMNS_H

#include "postgres.h"

#include "nodes/pathnodes.h"

static inline bool is_table_row(const Expr *expression)
{
    return IsA(expression, Var) && ((const Var *)expression)->varattno == InvalidAttrNumber;
}

/* Whether a node of this type leaves a table's whole row in its scan slot. */
static inline bool is_table_scan(NodeTag node)
{
    return node == T_SeqScan || node == T_SampleScan || node == T_IndexScan ||
           node == T_BitmapHeapScan;
}

/* A reference to each column of a table's row. A dropped one is a NULL, or is left out. */
List *column_references(const Var *row, bool with_dropped);

/* Whether this is a request to simplify a call, in a query that does not group by its arguments. */
bool may_take_apart(const Node *request);

/* Another of the extension's functions, or InvalidOid. */
Oid function_beside(Oid function, const char *name, const Oid *types, int n_types);

bool scans_table(const Path *path);

/* Whether the path appends scans of a table's partitions, and so could give any of its columns. */
bool scans_partitions(const PlannerInfo *root, const Path *path);

/* A path that gives these expressions. Each partition computes them itself. */
Path *project_path(PlannerInfo *root, Path *path, PathTarget *target);

#endif
