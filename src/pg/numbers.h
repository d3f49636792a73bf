/* SQL's numbers as doubles, with the same result as a cast to float8. */
#ifndef SBL_PG_NUMBERS_H
#define SBL_PG_NUMBERS_H

#include "postgres.h"

#include "catalog/pg_type.h"
#include "utils/array.h"

double numeric_to_double(Datum value);
double other_number_to_double(Oid type, Datum value);

/* `type` is the base type of a boolean, integer, float, numeric, money or interval. */
static inline double number_to_double(Oid type, Datum value)
{
    if (likely(type == FLOAT8OID))
        return DatumGetFloat8(value);
    if (type == INT4OID)
        return DatumGetInt32(value);
    if (type == FLOAT4OID)
        return DatumGetFloat4(value);
    return type == NUMERICOID ? numeric_to_double(value) : other_number_to_double(type, value);
}

/* A new float8[] of the values, each of its own type. Overwrites them. */
ArrayType *float_array_of(const Oid *types, Datum *values, bool *nulls, int count);

/* A new float8[] with the same shape and NULLs. `type` is the base type of the elements. */
ArrayType *numbers_to_float_array(Oid type, Datum array);

#endif
