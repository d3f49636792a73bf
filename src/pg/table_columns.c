#include "table_columns.h"

#include "catalog/pg_proc.h"
#include "catalog/pg_type.h"
#include "nodes/makefuncs.h"
#include "nodes/supportnodes.h"
#include "optimizer/appendinfo.h"
#include "optimizer/pathnode.h"
#include "optimizer/tlist.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/syscache.h"
#include "utils/typcache.h"

List *column_references(const Var *row, bool with_dropped)
{
    TupleDesc descriptor = lookup_rowtype_tupdesc(row->vartype, -1);
    List *columns = NIL;

    for (int position = 0; position < descriptor->natts; position++) {
        Form_pg_attribute column = TupleDescAttr(descriptor, position);

        if (column->attisdropped && with_dropped)
            columns = lappend(columns, makeNullConst(INT4OID, -1, InvalidOid));
        if (column->attisdropped)
            continue;

        Var *reference = (Var *)copyObjectImpl(row);

        reference->varattno = reference->varattnosyn = column->attnum;
        reference->vartype = column->atttypid;
        reference->vartypmod = column->atttypmod;
        reference->varcollid = column->attcollation;
        columns = lappend(columns, reference);
    }
    ReleaseTupleDesc(descriptor);
    return columns;
}

bool may_take_apart(const Node *request)
{
    const PlannerInfo *root = IsA(request, SupportRequestSimplify)
                                  ? ((const SupportRequestSimplify *)request)->root
                                  : NULL;

    return root && root->parse && !root->parse->groupClause && !root->parse->groupingSets;
}

Oid function_beside(Oid function, const char *name, const Oid *types, int n_types)
{
    return GetSysCacheOid3(PROCNAMEARGSNSP, Anum_pg_proc_oid, CStringGetDatum(name),
                           PointerGetDatum(buildoidvector(types, n_types)),
                           ObjectIdGetDatum(get_func_namespace(function)));
}

bool scans_table(const Path *path)
{
    if (IsA(path, ProjectionPath))
        path = ((const ProjectionPath *)path)->subpath;
    return is_table_scan(path->pathtype);
}

bool scans_partitions(const PlannerInfo *root, const Path *path)
{
    ListCell *cell;

    /* A condition without columns puts a node over each scan, which fixes what the scan gives. */
    if (!IsA(path, AppendPath) || path->parent->reloptkind != RELOPT_BASEREL ||
        path->parent->rtekind != RTE_RELATION || root->hasPseudoConstantQuals)
        return false;
    foreach (cell, ((const AppendPath *)path)->subpaths) {
        if (!scans_table(lfirst(cell)))
            return false;
    }
    return true;
}

static List *in_partition(PlannerInfo *root, List *expressions, Index table, Index partition)
{
    AppendRelInfo *link = root->append_rel_array[partition];

    if (link->parent_relid != table)
        expressions = in_partition(root, expressions, table, link->parent_relid);
    return (List *)adjust_appendrel_attrs(root, (Node *)expressions, 1, &link);
}

Path *project_path(PlannerInfo *root, Path *path, PathTarget *target)
{
    if (!scans_partitions(root, path))
        return &create_projection_path(root, path->parent, path, target)->path;

    AppendPath *append = memcpy(palloc(sizeof(AppendPath)), path, sizeof(AppendPath));
    ListCell *cell;

    append->path.pathtarget = target;
    append->subpaths = list_copy(append->subpaths);
    foreach (cell, append->subpaths) {
        Path *scan = lfirst(cell);
        PathTarget *own = copy_pathtarget(target);

        own->exprs = in_partition(root, target->exprs, path->parent->relid, scan->parent->relid);
        lfirst(cell) = create_projection_path(root, scan->parent, scan, own);
    }
    return &append->path;
}
