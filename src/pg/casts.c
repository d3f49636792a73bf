#include "casts.h"

#include "catalog/pg_type.h"
#include "nodes/nodeFuncs.h"
#include "utils/fmgroids.h"

/* Whether it is a cast that leaves a number's nearest double as it was. */
static bool is_faithful_cast(const Expr *expression)
{
    switch (IsA(expression, FuncExpr) ? ((const FuncExpr *)expression)->funcid : InvalidOid) {
    case F_FLOAT8_INT2:
    case F_FLOAT8_INT4:
    case F_FLOAT8_INT8:
    case F_FLOAT8_FLOAT4:
    case F_FLOAT8_NUMERIC:
    case F_NUMERIC_INT2:
    case F_NUMERIC_INT4:
    case F_NUMERIC_INT8:
    case F_INT8_INT2:
    case F_INT8_INT4:
    case F_INT4_INT2:
    case F_INT4_BOOL:
        return true;
    default:
        return false;
    }
}

Expr *without_casts(Expr *number)
{
    while (is_faithful_cast(number))
        number = linitial(((FuncExpr *)number)->args);
    return number;
}

Expr *without_array_cast(Expr *array)
{
    const ArrayCoerceExpr *cast = (ArrayCoerceExpr *)array;

    return IsA(array, ArrayCoerceExpr) && IsA(without_casts(cast->elemexpr), CaseTestExpr) &&
                   exprType((Node *)cast->elemexpr) == FLOAT8OID
               ? cast->arg
               : array;
}

List *array_elements(Expr *array)
{
    const ArrayExpr *list = (ArrayExpr *)without_array_cast(array);
    List *elements = NIL;
    ListCell *cell;

    if (!IsA(list, ArrayExpr) || list->multidims)
        return NIL;
    foreach (cell, list->elements)
        elements = lappend(elements, without_casts(lfirst(cell)));
    return elements;
}
