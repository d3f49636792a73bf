/* Reads the columns of a record as numbers and levels: the one encoder for fitting and predicting.
 */
#ifndef SBL_PG_ROW_INPUT_H
#define SBL_PG_ROW_INPUT_H

#include "array_input.h"
#include "levels.h"
#include "names.h"
#include "numbers.h"

#include "access/htup_details.h"
#include "utils/typcache.h"

#include <math.h>

/* What a column gives. The order is part of the stored format. */
typedef enum ColumnKind {
    COLUMN_NUMBER,    /* a number */
    COLUMN_ARRAY,     /* a number for each element */
    COLUMN_CATEGORY,  /* a level */
    COLUMN_DATE,      /* days since 1970, and levels for the month and the weekday */
    COLUMN_TIMESTAMP, /* the same, and a level for the hour; in UTC if it has a time zone */
    COLUMN_KEY,       /* nothing: a uuid */
    COLUMN_OTHER,     /* nothing */
} ColumnKind;

#define MAX_LEVEL_SETS 3

extern const char *const column_kind_names[];
/* "month", "weekday" and "hour". Their levels are as to_char gives them for Mon, Dy and HH24. */
extern const char *const date_part_names[MAX_LEVEL_SETS];

static inline int level_sets_of(ColumnKind kind)
{
    return kind == COLUMN_CATEGORY ? 1 : kind == COLUMN_DATE ? 2 : kind == COLUMN_TIMESTAMP ? 3 : 0;
}

static inline bool has_one_number(ColumnKind kind)
{
    return kind == COLUMN_NUMBER || kind == COLUMN_DATE || kind == COLUMN_TIMESTAMP;
}

typedef struct Attribute {
    char *name;
    int position; /* in the record, from 0 */
    /* The base type, or that of an array's elements. Enums are anyenum, and strings text. */
    Oid type;
    Oid declared_type;
    ColumnKind kind; /* a number may be read as a category instead */
} Attribute;

/* A record type, and the values of the row last read. */
typedef struct RowReader {
    Oid type;
    int32 typmod;
    TupleDesc descriptor;
    TypeCacheEntry *named_type; /* NULL for an anonymous record, which cannot be altered */
    uint64 descriptor_id;
    NameList names; /* of the attributes; dropped columns are not among them */
    Attribute *attributes;
    Datum *values;
    bool *nulls;
    int *offsets;   /* of each value in a row without NULLs; NULL unless all are passed by value */
    bool all_words; /* such a row is an array of Datums */
    bool was_plain; /* the row last read was such a row */
    int32 last_stamp;
} RowReader;

/* One value that is not NULL. */
typedef struct Cell {
    int n_numbers;
    double *numbers; /* NaN for a NULL element */
    Level levels[MAX_LEVEL_SETS];
    double number;
    char text[32];
} Cell;

Attribute describe_attribute(char *name, Oid type);

/* Whether all the columns are passed by value, and so lie at the same place in each full row. */
bool has_fixed_layout(TupleDesc descriptor);

RowReader *row_reader_create(Oid type, int32 typmod);

static inline bool row_reader_fits(const RowReader *reader, HeapTupleHeader row)
{
    return reader->type == HeapTupleHeaderGetTypeId(row) &&
           reader->typmod == HeapTupleHeaderGetTypMod(row);
}

/* PL/pgSQL keeps a function's cache for a whole transaction, in which a table can be altered. */
static inline bool row_reader_is_stale(const RowReader *reader)
{
    return reader->named_type && reader->named_type->tupDesc_identifier != reader->descriptor_id;
}

/* The row is a composite value of the reader's type, or a tuple of that type's table. */
void read_row(RowReader *reader, HeapTupleHeader row);

/* `purpose` says who wants the column, for the error if the row lacks it or has it twice. */
const Attribute *require_attribute(const RowReader *reader, const char *name, const char *purpose);

/* An error unless the attribute holds numbers. */
void require_number(const Attribute *attribute, const char *purpose);

_Noreturn void report_bad_number(const Attribute *attribute, double number);

/* Reports a value that is not finite. */
static inline double read_number(const Attribute *attribute, Datum value)
{
    double number = number_to_double(attribute->type, value);

    if (unlikely(!isfinite(number)))
        report_bad_number(attribute, number);
    return number;
}

static inline Level level_of_text(Datum value)
{
    const text *string = (const text *)DatumGetPointer(value);

    if (unlikely(VARATT_IS_EXTERNAL(string) || VARATT_IS_COMPRESSED(string)))
        string = DatumGetTextPP(value);
    return (Level){VARDATA_ANY(string), (int)VARSIZE_ANY_EXHDR(string)};
}

/* Reads a value as the given kind. The cell may point into itself, or into the value. */
void read_cell(const Attribute *attribute, ColumnKind kind, Datum value, Cell *cell);

#endif
