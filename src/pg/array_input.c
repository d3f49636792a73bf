#include "array_input.h"

#include "fmgr.h"

#include <math.h>

FeatureArray read_any_array(Datum datum)
{
    ArrayType *array = DatumGetArrayTypeP(datum);

    if (ARR_NDIM(array) > 1)
        ereport(ERROR, errcode(ERRCODE_ARRAY_SUBSCRIPT_ERROR),
                errmsg("feature array has %d dimensions, expected 1", ARR_NDIM(array)));
    return (FeatureArray){
        .length = ARR_NDIM(array) == 0 ? 0 : ARR_DIMS(array)[0],
        .values = ARR_DATA_PTR(array),
        .present = array_contains_nulls(array) ? ARR_NULLBITMAP(array) : NULL,
    };
}

void report_not_finite(const char *what, double value)
{
    ereport(ERROR, errcode(ERRCODE_NUMERIC_VALUE_OUT_OF_RANGE),
            errmsg("%s is %s", what, isnan(value) ? "NaN" : "infinite"),
            errhint("Filter out such rows, or turn the value into NULL."));
    pg_unreachable();
}

void report_too_many_features(int64 count)
{
    ereport(ERROR, errcode(ERRCODE_PROGRAM_LIMIT_EXCEEDED),
            errmsg("fit has %lld features, but the limit is %d", (long long)count, MAX_FEATURES));
    pg_unreachable();
}
