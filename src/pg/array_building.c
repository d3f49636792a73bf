/*
 * PostgreSQL takes longer to build or cast a feature array than a prediction takes. So the planner
 * rewrites the ARRAY[a, b] or the x::float8[] of a prediction as sbl_float_array(a, b) or
 * sbl_float_array(x), which gives the same array.
 */
#include "casts.h"
#include "row_input.h"
#include "table_columns.h"

#include "nodes/makefuncs.h"
#include "nodes/supportnodes.h"

PG_FUNCTION_INFO_V1(sbl_build_array);
Datum sbl_build_array(PG_FUNCTION_ARGS)
{
    SupportRequestSimplify *request = (SupportRequestSimplify *)PG_GETARG_POINTER(0);

    if (!may_take_apart((Node *)request))
        PG_RETURN_POINTER(NULL);

    Expr *array = lsecond(request->fcall->args);
    List *sources = array_elements(array);

    if (!sources && without_array_cast(array) != array)
        sources = list_make1(without_array_cast(array));
    if (!sources || list_length(sources) > FUNC_MAX_ARGS)
        PG_RETURN_POINTER(NULL);

    Oid builder = function_beside(request->fcall->funcid, "sbl_float_array", (Oid[]){ANYOID}, 1);
    FuncExpr *call = copyObjectImpl(request->fcall);

    lsecond(call->args) = makeFuncExpr(builder, FLOAT8ARRAYOID, sources, InvalidOid, InvalidOid,
                                       COERCE_EXPLICIT_CALL);
    PG_RETURN_POINTER(OidIsValid(builder) ? call : NULL);
}

typedef struct Sources {
    bool is_array;
    Oid types[FLEXIBLE_ARRAY_MEMBER];
} Sources;

/* Anyone can call the function, so its arguments are checked. */
static pg_noinline Sources *check_sources(FunctionCallInfo fcinfo)
{
    Sources *sources =
        MemoryContextAlloc(fcinfo->flinfo->fn_mcxt, sizeof(Sources) + PG_NARGS() * sizeof(Oid));

    for (int i = 0; i < PG_NARGS(); i++) {
        Attribute source = describe_attribute(NULL, get_fn_expr_argtype(fcinfo->flinfo, i));

        sources->is_array = source.kind == COLUMN_ARRAY && PG_NARGS() == 1;
        sources->types[i] = source.type;
        if (source.kind != COLUMN_NUMBER && !sources->is_array)
            ereport(ERROR, errcode(ERRCODE_DATATYPE_MISMATCH),
                    errmsg("arguments are neither numbers nor one array of numbers"));
    }
    return fcinfo->flinfo->fn_extra = sources;
}

PG_FUNCTION_INFO_V1(sbl_float_array);
Datum sbl_float_array(PG_FUNCTION_ARGS)
{
    const Sources *sources =
        fcinfo->flinfo->fn_extra ? fcinfo->flinfo->fn_extra : check_sources(fcinfo);
    Datum values[FUNC_MAX_ARGS];
    bool nulls[FUNC_MAX_ARGS];

    if (sources->is_array && PG_ARGISNULL(0))
        PG_RETURN_NULL();
    if (sources->is_array)
        PG_RETURN_POINTER(numbers_to_float_array(sources->types[0], PG_GETARG_DATUM(0)));
    for (int i = 0; i < PG_NARGS(); i++) {
        values[i] = PG_GETARG_DATUM(i);
        nulls[i] = PG_ARGISNULL(i);
    }
    PG_RETURN_POINTER(float_array_of(sources->types, values, nulls, PG_NARGS()));
}
