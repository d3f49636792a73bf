/* Builds the rows that a function returns, a column after another. */
#ifndef SBL_PG_RESULT_ROW_H
#define SBL_PG_RESULT_ROW_H

#include "postgres.h"

#include "catalog/pg_type.h"
#include "funcapi.h"
#include "miscadmin.h"
#include "utils/builtins.h"
#include "utils/tuplestore.h"

#include <math.h>

#define MAX_RESULT_COLUMNS 16

typedef struct ResultRow {
    int count;
    Datum values[MAX_RESULT_COLUMNS];
    bool nulls[MAX_RESULT_COLUMNS];
} ResultRow;

static inline void put_nullable(ResultRow *row, Datum value, bool is_null)
{
    Assert(row->count < MAX_RESULT_COLUMNS);
    row->values[row->count] = value;
    row->nulls[row->count++] = is_null;
}

static inline void put_datum(ResultRow *row, Datum value)
{
    put_nullable(row, value, false);
}

/* NaN becomes NULL. */
static inline void put_number(ResultRow *row, double value)
{
    put_nullable(row, Float8GetDatum(value), isnan(value));
}

static inline void put_text(ResultRow *row, const char *value)
{
    put_nullable(row, value ? CStringGetTextDatum(value) : (Datum)0, !value);
}

/* A count and then numbers. The owner of the extension can alter such a type, so this checks it. */
static inline Datum form_scores(TupleDesc descriptor, ResultRow *row)
{
    bool fits = descriptor->natts == row->count;

    for (int i = 0; fits && i < row->count; i++)
        fits = TupleDescAttr(descriptor, i)->atttypid == (i == 0 ? INT8OID : FLOAT8OID);
    if (!fits)
        ereport(ERROR, errcode(ERRCODE_DATATYPE_MISMATCH),
                errmsg("type %s has been altered", format_type_be(descriptor->tdtypeid)));
    return HeapTupleGetDatum(heap_form_tuple(descriptor, row->values, row->nulls));
}

static inline void start_rows(FunctionCallInfo fcinfo)
{
    InitMaterializedSRF(fcinfo, MAT_SRF_USE_EXPECTED_DESC);
}

/* Trailing columns that the function does not declare, such as `class`, are dropped. */
static inline void emit_row(FunctionCallInfo fcinfo, ResultRow *row)
{
    ReturnSetInfo *result = (ReturnSetInfo *)fcinfo->resultinfo;

    CHECK_FOR_INTERRUPTS();
    tuplestore_putvalues(result->setResult, result->setDesc, row->values, row->nulls);
}

#endif
