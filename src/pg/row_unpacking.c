/*
 * Building a whole-row value takes longer than a scan and a prediction together, and it fetches
 * every out-of-line column. So the planner rewrites sbl_predict_row(m, t) as
 * sbl_predict_columns(m, NULL::t, t.a, t.b, ...), which gives the same result.
 */
#include "model.h"
#include "table_columns.h"

#include "nodes/makefuncs.h"
#include "nodes/supportnodes.h"
#include "utils/lsyscache.h"

/* The model and the row's type come before the columns. */
#define FIRST_COLUMN 2

/* An outer join can make the row NULL, which differs from a row of NULLs. */
static bool is_plain_table_row(const Query *query, const Var *row)
{
    ListCell *cell;

    if (!is_table_row((const Expr *)row) || row->varlevelsup != 0 ||
        (query->commandType != CMD_SELECT && query->commandType != CMD_UPDATE) || row->varno < 1 ||
        row->varno > list_length(query->rtable))
        return false;
    foreach (cell, query->rtable) {
        const RangeTblEntry *entry = lfirst(cell);

        if (entry->rtekind == RTE_JOIN && entry->jointype != JOIN_INNER)
            return false;
    }

    const RangeTblEntry *table = list_nth(query->rtable, row->varno - 1);

    return table->rtekind == RTE_RELATION && get_rel_type_id(table->relid) == row->vartype;
}

static Oid unpacked_twin(Oid function)
{
    Oid *declared;
    int n_declared;

    get_func_signature(function, &declared, &n_declared);
    return function_beside(function, "sbl_predict_columns", (Oid[]){declared[0], ANYOID}, 2);
}

PG_FUNCTION_INFO_V1(sbl_unpack_row);
Datum sbl_unpack_row(PG_FUNCTION_ARGS)
{
    SupportRequestSimplify *request = (SupportRequestSimplify *)PG_GETARG_POINTER(0);

    if (!may_take_apart((Node *)request) ||
        !is_plain_table_row(request->root->parse, lsecond(request->fcall->args)))
        PG_RETURN_POINTER(NULL);

    FuncExpr *call = request->fcall;
    const Var *row = lsecond(call->args);
    List *columns = column_references(row, false);
    Oid twin = unpacked_twin(call->funcid);

    if (FIRST_COLUMN + list_length(columns) > FUNC_MAX_ARGS || !OidIsValid(twin))
        PG_RETURN_POINTER(NULL);

    List *leading = list_make2(linitial(call->args), makeNullConst(row->vartype, -1, InvalidOid));

    PG_RETURN_POINTER(makeFuncExpr(twin, call->funcresulttype, list_concat(leading, columns),
                                   call->funccollid, call->inputcollid, COERCE_EXPLICIT_CALL));
}

/* Anyone can call the rewritten form, so its arguments are checked against the row's type. */
static pg_noinline void bind_arguments(Model *model, FunctionCallInfo fcinfo)
{
    Oid type = get_fn_expr_argtype(fcinfo->flinfo, 1);
    bool fits = OidIsValid(type) && get_typtype(type) == TYPTYPE_COMPOSITE;
    const RowReader *reader = fits ? bind_row_type(model, type, -1) : NULL;

    fits = fits && reader->names.count == PG_NARGS() - FIRST_COLUMN;
    for (int i = 0; fits && i < reader->names.count; i++)
        fits = get_fn_expr_argtype(fcinfo->flinfo, FIRST_COLUMN + i) ==
               reader->attributes[i].declared_type;
    if (!fits) {
        model->reader = NULL;
        ereport(ERROR, errcode(ERRCODE_DATATYPE_MISMATCH),
                errmsg("arguments are not the columns of the given row type"),
                errhint("Call sbl_predict_row instead."));
    }
}

bool read_unpacked_inputs(Model *model, Datum call)
{
    FunctionCallInfo fcinfo = (FunctionCallInfo)DatumGetPointer(call);

    if (!model->reader)
        bind_arguments(model, fcinfo);

    RowReader *reader = model->reader;

    for (int i = 0; i < reader->names.count; i++) {
        int position = reader->attributes[i].position;

        reader->values[position] = PG_GETARG_DATUM(FIRST_COLUMN + i);
        reader->nulls[position] = PG_ARGISNULL(FIRST_COLUMN + i);
    }
    return read_bound_inputs(model);
}
