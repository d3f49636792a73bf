/*
 * Puts a feed under each aggregate node that gains from one. It offers an aggregate's arguments as
 * its columns, and PostgreSQL then reads those in place of computing them. No cost changes, and so
 * neither does the choice of plan.
 */
#include "casts.h"
#include "feed.h"
#include "table_columns.h"

#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/clauses.h"
#include "optimizer/cost.h"
#include "optimizer/optimizer.h"
#include "optimizer/pathnode.h"
#include "optimizer/plancat.h"
#include "optimizer/planner.h"
#include "optimizer/tlist.h"
#include "utils/lsyscache.h"

static create_upper_paths_hook_type previous_hook;

/* The planner asks this for a transition function's cost, which loads the library in time. */
PG_FUNCTION_INFO_V1(sbl_step_support);
Datum sbl_step_support(PG_FUNCTION_ARGS)
{
    (void)fcinfo;
    PG_RETURN_POINTER(NULL);
}

static bool can_be_fed(const PlannerInfo *root, const Aggref *call)
{
    const AggTransInfo *transition = list_nth(root->aggtransinfos, call->aggtransno);
    Oid support = get_func_support(transition->transfn_oid);
    FmgrInfo function;

    if (!OidIsValid(support) || call->aggfilter || call->aggorder || call->aggdistinct ||
        contain_volatile_functions((Node *)call->args) || contain_subplans((Node *)call->args))
        return false;
    fmgr_info(support, &function);
    return function.fn_addr == sbl_step_support;
}

/* A row of a named type may lack columns that were added later, or hold dropped ones. */
static bool has_plain_fields(const RowExpr *row)
{
    if (row->row_typeid == RECORDOID)
        return true;

    TupleDesc descriptor = lookup_rowtype_tupdesc(row->row_typeid, -1);
    bool plain = descriptor->natts == list_length(row->args);

    for (int i = 0; plain && i < descriptor->natts; i++)
        plain = TupleDescAttr(descriptor, i)->atttypid == exprType(list_nth(row->args, i));
    ReleaseTupleDesc(descriptor);
    return plain;
}

static Recipe find_recipe(Expr *result, bool on_partitions, List **sources)
{
    Oid type = exprType((Node *)result);
    Expr *inner = type == FLOAT8OID && IsA(without_casts(result), Var) ? without_casts(result)
                  : type == FLOAT8ARRAYOID                             ? without_array_cast(result)
                                                                       : result;

    /* PostgreSQL would build the partition's row, and then convert it to the table's. */
    if (is_table_row(result) && on_partitions) {
        *sources = column_references((Var *)result, true);
        return RECIPE_ROW;
    }
    if (IsA(result, RowExpr) && has_plain_fields((RowExpr *)result)) {
        *sources = ((RowExpr *)result)->args;
        return RECIPE_ROW;
    }
    *sources = type == FLOAT8ARRAYOID ? array_elements(result) : NIL;
    if (*sources)
        return RECIPE_ARRAY;
    *sources = list_make1(inner);
    return inner == result ? RECIPE_COPY : type == FLOAT8OID ? RECIPE_NUMBER : RECIPE_ARRAY_CAST;
}

/* The columns of a feed, and what the node below must give for them. */
typedef struct FeedDraft {
    PathTarget *columns;
    PathTarget *sources;
    List *recipes;
    List *keys;
    bool on_table;
    bool on_partitions;
    bool saves_work;
} FeedDraft;

static int add_column(FeedDraft *draft, Expr *result, Index group_reference, bool is_argument)
{
    List *sources = list_make1(result);
    ListCell *cell;

    foreach (cell, draft->columns->exprs) {
        if (is_argument && equal(lfirst(cell), result))
            return foreach_current_index(cell);
    }

    Recipe recipe = is_argument ? find_recipe(result, draft->on_partitions, &sources) : RECIPE_COPY;
    List *steps = list_make1_int(recipe);

    foreach (cell, sources) {
        steps = lappend_int(steps, list_length(draft->sources->exprs));
        add_column_to_pathtarget(draft->sources, lfirst(cell), 0);
    }
    draft->saves_work |=
        recipe == RECIPE_ARRAY || recipe == RECIPE_ARRAY_CAST ||
        (is_argument && is_table_row(result) && (draft->on_table || draft->on_partitions));
    if (group_reference != 0)
        draft->keys = lappend_int(draft->keys, list_length(draft->recipes));
    draft->recipes = lappend(draft->recipes, steps);
    add_column_to_pathtarget(draft->columns, result, group_reference);
    return list_length(draft->recipes) - 1;
}

static bool is_column(const Expr *expression)
{
    return IsA(expression, Var) && ((const Var *)expression)->varattno > 0;
}

/*
 * The recipes with the table's own columns as their sources, or NIL if an array or row needs more
 * than those. Other values are left for the scan to compute.
 */
static List *recipes_on_table(const List *recipes, const List *sources, List **computed)
{
    List *on_table = NIL;
    ListCell *cell;

    foreach (cell, recipes) {
        List *steps = list_copy(lfirst(cell));

        for (int i = 1; i < list_length(steps); i++) {
            Expr *source = list_nth_node(TargetEntry, sources, list_nth_int(steps, i))->expr;

            if (is_column(source)) {
                lfirst_int(list_nth_cell(steps, i)) = ((Var *)source)->varattno - 1;
            } else if (linitial_int(steps) != RECIPE_COPY) {
                return NIL;
            } else if (is_table_row(source)) {
                steps = list_make1_int(RECIPE_TABLE_ROW);
            } else {
                steps = list_make2_int(RECIPE_COMPUTED, list_length(*computed));
                *computed = lappend(
                    *computed,
                    makeTargetEntry(source, (AttrNumber)(list_length(*computed) + 1), NULL, false));
            }
        }
        on_table = lappend(on_table, steps);
    }
    return on_table;
}

/* A list that leaves the scan nothing to compute. */
static List *own_columns(PlannerInfo *root, const Scan *scan)
{
    /* This is NIL for a table that has lost or gained a column. */
    List *columns = build_physical_tlist(root, find_base_rel(root, (int)scan->scanrelid));

    /* Before 15.13, 16.9 and 17.5, a bitmap scan with an empty list skips the table's pages. */
    return columns || !IsA(scan, BitmapHeapScan) ? columns : scan->plan.targetlist;
}

static Plan *plan_feed(PlannerInfo *root, RelOptInfo *relation, CustomPath *path, List *columns,
                       List *clauses, List *children)
{
    CustomScan *feed = makeNode(CustomScan);
    Plan *below = linitial(children);
    List *recipes = linitial(path->custom_private);
    List *computed = NIL;
    List *on_table = is_table_scan(nodeTag(below))
                         ? recipes_on_table(recipes, below->targetlist, &computed)
                         : NIL;

    (void)relation;
    (void)clauses;
    if (on_table)
        below->targetlist = computed ? computed : own_columns(root, (Scan *)below);
    feed->scan.plan.targetlist = columns;
    feed->scan.plan.lefttree = below;
    feed->custom_scan_tlist = copyObjectImpl(columns);
    feed->custom_private = list_make4(on_table ? on_table : recipes, lsecond(path->custom_private),
                                      lthird(path->custom_private), makeBoolean(on_table != NIL));
    feed->methods = &feed_methods;
    return &feed->scan.plan;
}

static const CustomPathMethods feed_path_methods = {.CustomName = FEED_NAME,
                                                    .PlanCustomPath = plan_feed};

static void insert_feed(PlannerInfo *root, AggPath *aggregate, const FeedDraft *draft,
                        List *arguments)
{
    CustomPath *feed = makeNode(CustomPath);
    Path *below = aggregate->subpath;

    feed->path = *below;
    feed->path.type = T_CustomPath;
    feed->path.pathtype = T_CustomScan;
    /* Not the relation below, whose conditions are already tested there. */
    feed->path.parent = aggregate->path.parent;
    feed->path.pathtarget = set_pathtarget_cost_width(root, draft->columns);
    feed->path.parallel_aware = false;
    feed->custom_paths =
        list_make1(project_path(root, below, set_pathtarget_cost_width(root, draft->sources)));
    feed->custom_private = list_make3(draft->recipes, arguments, draft->keys);
    feed->methods = &feed_path_methods;
    aggregate->subpath = &feed->path;
}

/* Returns the column for each argument. */
static List *add_arguments(FeedDraft *draft, const Aggref *call)
{
    List *columns = NIL;
    ListCell *cell;

    foreach (cell, call->args) {
        Expr *argument = lfirst_node(TargetEntry, cell)->expr;

        columns = lappend_int(columns, contain_var_clause((Node *)argument)
                                           ? add_column(draft, argument, 0, true)
                                           : SBL_NONE);
    }
    return columns;
}

/*
 * PostgreSQL finds a feed's columns by their expressions. It would take two calls of random() for
 * one key, and read a constant argument from the first row's key, which a run leaves behind.
 */
static bool has_mistakable_key(const PathTarget *input)
{
    ListCell *cell;

    foreach (cell, input->exprs) {
        Node *key = lfirst(cell);

        if (get_pathtarget_sortgroupref(input, foreach_current_index(cell)) != 0 &&
            (contain_volatile_functions(key) || !(IsA(key, Const) || contain_var_clause(key))))
            return true;
    }
    return false;
}

static void consider_feed(PlannerInfo *root, AggPath *aggregate)
{
    const PathTarget *input = aggregate->subpath->pathtarget;
    List *used =
        pull_var_clause((Node *)list_make2(aggregate->path.pathtarget->exprs, aggregate->qual),
                        PVC_INCLUDE_AGGREGATES | PVC_INCLUDE_PLACEHOLDERS);
    List *fits = NIL;
    List *others = NIL;
    ListCell *cell;

    foreach (cell, used) {
        if (IsA(lfirst(cell), Aggref) && can_be_fed(root, lfirst(cell)))
            fits = lappend(fits, lfirst(cell));
        else
            others = lappend(others, lfirst(cell));
    }
    if (!fits || has_mistakable_key(input))
        return;

    FeedDraft draft = {.columns = create_empty_pathtarget(),
                       .sources = create_empty_pathtarget(),
                       .on_table = scans_table(aggregate->subpath),
                       .on_partitions = scans_partitions(root, aggregate->subpath)};
    bool is_only_fit = !contain_agg_clause((Node *)others);
    List *arguments = NIL;

    others = pull_var_clause((Node *)others, PVC_RECURSE_AGGREGATES | PVC_INCLUDE_PLACEHOLDERS);
    foreach (cell, input->exprs) {
        Index group_reference = get_pathtarget_sortgroupref(input, foreach_current_index(cell));

        if (group_reference != 0 || list_member(others, lfirst(cell)))
            add_column(&draft, lfirst(cell), group_reference, false);
    }
    foreach (cell, fits) {
        arguments = add_arguments(&draft, lfirst(cell));
        is_only_fit &=
            lfirst_node(Aggref, cell)->aggtransno == linitial_node(Aggref, fits)->aggtransno;
    }
    if (draft.recipes && (is_only_fit || draft.saves_work) &&
        list_length(draft.sources->exprs) <= MaxTupleAttributeNumber)
        insert_feed(root, aggregate, &draft, is_only_fit ? arguments : NIL);
}

static bool is_feed(const Path *path)
{
    return IsA(path, CustomPath) && ((const CustomPath *)path)->methods == &feed_path_methods;
}

/* Finds the aggregate nodes that read rows, among those that combine states. */
static void visit(PlannerInfo *root, Path *path)
{
    AggPath *aggregate = (AggPath *)path;
    ListCell *cell;

    if (IsA(path, AggPath) && !DO_AGGSPLIT_COMBINE(aggregate->aggsplit)) {
        if (!is_feed(aggregate->subpath))
            consider_feed(root, aggregate);
    } else if (IsA(path, AggPath)) {
        visit(root, aggregate->subpath);
    } else if (IsA(path, GatherPath)) {
        visit(root, ((GatherPath *)path)->subpath);
    } else if (IsA(path, GatherMergePath)) {
        visit(root, ((GatherMergePath *)path)->subpath);
    } else if (IsA(path, SortPath)) {
        visit(root, ((SortPath *)path)->subpath);
    } else if (IsA(path, AppendPath)) {
        foreach (cell, ((AppendPath *)path)->subpaths)
            visit(root, lfirst(cell));
    }
}

static void add_feeds(PlannerInfo *root, UpperRelationKind stage, RelOptInfo *input,
                      RelOptInfo *output, void *extra)
{
    ListCell *cell;

    if (previous_hook)
        previous_hook(root, stage, input, output, extra);
    if (stage != UPPERREL_GROUP_AGG)
        return;
    foreach (cell, output->pathlist)
        visit(root, lfirst(cell));
}

void install_feed_planner(void)
{
    RegisterCustomScanMethods(&feed_methods);
    previous_hook = create_upper_paths_hook;
    create_upper_paths_hook = add_feeds;
}
