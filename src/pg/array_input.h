/* A float8[] of features, read where it lies. */
#ifndef SBL_PG_ARRAY_INPUT_H
#define SBL_PG_ARRAY_INPUT_H

#include "postgres.h"

#include "utils/array.h"

/* No array may have more elements, and no model more features. */
#define MAX_FEATURES 1000000

typedef struct FeatureArray {
    int length;
    const char *values;   /* the elements that are not NULL, at any alignment */
    const bits8 *present; /* a bit for each element, or NULL if none is NULL */
} FeatureArray;

/* The arguments of an array fit. */
typedef struct ArrayRow {
    FeatureArray features;
    Datum target;
    double weight;
} ArrayRow;

/* What follows the size in an array of one dimension. */
typedef struct ArrayHeader {
    int ndim;
    int32 dataoffset;
    Oid elemtype;
    int length;
    int lower_bound;
} ArrayHeader;

FeatureArray read_any_array(Datum datum);

/* Whether a stored array is whole where it lies, with one dimension and no NULL. */
static inline bool is_plain_array(const char *stored)
{
    ArrayHeader header;

    if (VARATT_IS_EXTERNAL(stored) || VARATT_IS_COMPRESSED(stored) ||
        VARSIZE_ANY_EXHDR(stored) < sizeof(header))
        return false;
    memcpy(&header, VARDATA_ANY(stored), sizeof(header));
    return header.ndim == 1 && header.dataoffset == 0;
}

/*
 * An array under 127 bytes is stored with a short header. PG_GETARG_ARRAYTYPE_P would allocate and
 * copy it for every row, so the plain case is read in place.
 */
static inline FeatureArray read_feature_array(Datum datum)
{
    const char *stored = DatumGetPointer(datum);
    ArrayHeader header;

    if (!is_plain_array(stored))
        return read_any_array(datum);
    memcpy(&header, VARDATA_ANY(stored), sizeof(header));
    return (FeatureArray){header.length, VARDATA_ANY(stored) + sizeof(header), NULL};
}

static inline double feature_array_value(const FeatureArray *array, int position)
{
    double value;

    memcpy(&value, array->values + position * sizeof(double), sizeof(double));
    return value;
}

static inline bool element_is_present(const bits8 *present, int element)
{
    return !present || (present[element / 8] >> (element % 8) & 1);
}

_Noreturn void report_too_many_features(int64 count);
_Noreturn void report_not_finite(const char *what, double value);

#endif
