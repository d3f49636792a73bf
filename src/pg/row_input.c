#include "row_input.h"

#include "common/shortest_dec.h"
#include "utils/builtins.h"
#include "utils/cash.h"
#include "utils/date.h"
#include "utils/datetime.h"
#include "utils/lsyscache.h"
#include "utils/numeric.h"
#include "utils/timestamp.h"

const char *const column_kind_names[] = {"number",    "array", "category", "date",
                                         "timestamp", "key",   "other",    NULL};
const char *const date_part_names[] = {"month", "weekday", "hour"};

static ColumnKind kind_of_base_type(Oid type)
{
    switch (type) {
    case BOOLOID:
    case INT2OID:
    case INT4OID:
    case INT8OID:
    case FLOAT4OID:
    case FLOAT8OID:
    case NUMERICOID:
    case MONEYOID:
    case INTERVALOID:
        return COLUMN_NUMBER;
    case TEXTOID:
    case BPCHAROID:
    case NAMEOID:
    case CHAROID:
    case ANYENUMOID:
        return COLUMN_CATEGORY;
    case DATEOID:
        return COLUMN_DATE;
    case TIMESTAMPOID:
    case TIMESTAMPTZOID:
        return COLUMN_TIMESTAMP;
    case UUIDOID:
        return COLUMN_KEY;
    default:
        return COLUMN_OTHER;
    }
}

Attribute describe_attribute(char *name, Oid type)
{
    Attribute attribute = {.name = name, .declared_type = type, .type = getBaseType(type)};
    Oid element = get_element_type(attribute.type);
    char category;
    bool preferred;

    get_type_category_preferred(attribute.type, &category, &preferred);
    if (category == TYPCATEGORY_ENUM && type_is_enum(attribute.type))
        attribute.type = ANYENUMOID;
    if (category == TYPCATEGORY_STRING && attribute.type != BPCHAROID &&
        get_typlen(attribute.type) == -1)
        attribute.type = TEXTOID;
    attribute.kind = kind_of_base_type(attribute.type);
    if (OidIsValid(element) && kind_of_base_type(getBaseType(element)) == COLUMN_NUMBER) {
        attribute.type = getBaseType(element);
        attribute.kind = COLUMN_ARRAY;
    }
    return attribute;
}

static int *fixed_offsets(TupleDesc descriptor)
{
    int *offsets = palloc(descriptor->natts * sizeof(int));
    int end = 0;

    for (int position = 0; position < descriptor->natts; position++) {
        Form_pg_attribute column = TupleDescAttr(descriptor, position);

        if (!column->attbyval)
            return NULL;
        offsets[position] = (int)att_align_nominal(end, column->attalign);
        end = offsets[position] + column->attlen;
    }
    return offsets;
}

RowReader *row_reader_create(Oid type, int32 typmod)
{
    RowReader *reader = palloc0(sizeof(RowReader));

    reader->type = type;
    reader->typmod = typmod;

    TupleDesc shared = lookup_rowtype_tupdesc(reader->type, reader->typmod);
    int n_columns = shared->natts;

    /* With its constraints, which hold the defaults of columns added after a row was written. */
    reader->descriptor = CreateTupleDescCopyConstr(shared);
    ReleaseTupleDesc(shared);
    if (type != RECORDOID) {
        reader->named_type = lookup_type_cache(type, TYPECACHE_TUPDESC);
        reader->descriptor_id = reader->named_type->tupDesc_identifier;
    }
    reader->names.names = palloc(n_columns * sizeof(char *));
    reader->attributes = palloc(n_columns * sizeof(Attribute));
    reader->values = palloc(n_columns * sizeof(Datum));
    reader->nulls = palloc(n_columns * sizeof(bool));
    reader->offsets = fixed_offsets(reader->descriptor);
    reader->all_words = true;
    for (int position = 0; position < n_columns; position++) {
        Form_pg_attribute column = TupleDescAttr(reader->descriptor, position);
        Attribute *attribute = &reader->attributes[reader->names.count];

        reader->all_words &= column->attlen == sizeof(Datum);
        if (column->attisdropped)
            continue;
        *attribute = describe_attribute(NameStr(column->attname), column->atttypid);
        attribute->position = position;
        reader->names.names[reader->names.count++] = attribute->name;
    }
    return reader;
}

void read_row(RowReader *reader, HeapTupleHeader row)
{
    HeapTupleData tuple = {.t_len = HeapTupleHeaderGetDatumLength(row), .t_data = row};
    TupleDesc descriptor = reader->descriptor;

    /* A header equal to one that heap_deform_tuple has just accepted means the same layout. */
    if (memcmp(row, reader->plain_header, SizeofHeapTupleHeader) == 0) {
        const char *data = (const char *)row + row->t_hoff;
        const int *offsets = reader->offsets;
        Datum *values = reader->values;
        int n_columns = descriptor->natts;

        if (reader->all_words) {
            memcpy(values, data, n_columns * sizeof(Datum));
            return;
        }
        for (int position = 0; position < n_columns; position++)
            values[position] = fetch_att(data + offsets[position], true,
                                         TupleDescAttr(descriptor, position)->attlen);
        return;
    }
    memset(reader->plain_header, 0, SizeofHeapTupleHeader);
    heap_deform_tuple(&tuple, descriptor, reader->values, reader->nulls);
    if (reader->offsets && !HeapTupleHasNulls(&tuple) &&
        HeapTupleHeaderGetNatts(row) == descriptor->natts)
        memcpy(reader->plain_header, row, SizeofHeapTupleHeader);
}

const Attribute *require_attribute(const RowReader *reader, const char *name, const char *purpose)
{
    int found = find_name(&reader->names, name);
    NameList later = {reader->names.count - found - 1, reader->names.names + found + 1};

    if (found < 0)
        ereport(ERROR, errcode(ERRCODE_UNDEFINED_COLUMN),
                errmsg("row has no column \"%s\" for %s", name, purpose),
                errhint_nearest(&reader->names, name));
    if (find_name(&later, name) >= 0)
        ereport(ERROR, errcode(ERRCODE_AMBIGUOUS_COLUMN),
                errmsg("row has more than one column \"%s\"", name),
                errhint("Give the columns different names in a subquery."));
    return &reader->attributes[found];
}

void require_number(const Attribute *attribute, const char *purpose)
{
    if (attribute->kind != COLUMN_NUMBER)
        ereport(
            ERROR, errcode(ERRCODE_DATATYPE_MISMATCH),
            errmsg("column \"%s\" is of type %s, but %s must be a number", attribute->name,
                   format_type_be(attribute->declared_type), purpose),
            strcmp(purpose, "the target") == 0
                ? errhint("Cast it in a subquery, or predict its labels with sbl_fit_classifier.")
                : errhint("Cast it in a subquery."));
}

/*
 * PostgreSQL converts a numeric by printing and parsing it, which would take most of a fit's time.
 * A short value is a 16-bit header (format, sign, scale, weight) and digits in base 10,000, a
 * layout that pg_upgrade fixes. Two exact doubles give a correctly rounded quotient: the same
 * result.
 */
static double numeric_to_double(Datum value)
{
    static const double powers[] = {1, 1e4, 1e8, 1e12, 1e16, 1e20};
    struct varlena *stored = PG_DETOAST_DATUM_PACKED(value);
    int n_digits = (int)(VARSIZE_ANY_EXHDR(stored) / sizeof(uint16)) - 1;
    uint16 words[5] = {0};
    int64 whole = 0;

    if (n_digits < (int)lengthof(words)) {
        for (int i = 0; i <= n_digits; i++)
            memcpy(words + i, VARDATA_ANY(stored) + i * sizeof(uint16), sizeof(uint16));
        for (int i = 1; i <= n_digits; i++)
            whole = whole * 10000 + words[i];

        int weight = (words[0] & 0x3f) - (words[0] & 0x40);
        int exponent = weight + 1 - n_digits;

        if (words[0] >> 14 == 2 && whole >> 53 == 0 && abs(exponent) < (int)lengthof(powers)) {
            double number = (double)(words[0] & 0x2000 ? -whole : whole);

            return exponent < 0 ? number / powers[-exponent] : number * powers[exponent];
        }
    }
    return DatumGetFloat8(DirectFunctionCall1(numeric_float8_no_overflow, value));
}

static inline double to_double(Oid type, Datum value)
{
    switch (type) {
    case BOOLOID:
        return DatumGetBool(value);
    case INT2OID:
        return DatumGetInt16(value);
    case INT4OID:
        return DatumGetInt32(value);
    case INT8OID:
        return (double)DatumGetInt64(value);
    case FLOAT4OID:
        return DatumGetFloat4(value);
    case FLOAT8OID:
        return DatumGetFloat8(value);
    case MONEYOID:
        /* Always hundredths, so that lc_monetary changes nothing. */
        return (double)DatumGetCash(value) / 100;
    case INTERVALOID:
        return DatumGetFloat8(
            DirectFunctionCall2(interval_part, CStringGetTextDatum("epoch"), value));
    default:
        return numeric_to_double(value);
    }
}

static double require_finite(const Attribute *attribute, double number)
{
    if (!isfinite(number))
        report_not_finite(psprintf("a value in column \"%s\"", attribute->name), number);
    return number;
}

double read_other_number(const Attribute *attribute, Datum value)
{
    return require_finite(attribute, to_double(attribute->type, value));
}

/* The common element types, without NULLs. Returns false for the rest, or a value not finite. */
static bool read_plain_array(Oid type, const ArrayType *array, int count, double *numbers)
{
    const char *data = ARR_DATA_PTR(array);
    bool finite = true;

    if (ARR_HASNULL(array))
        return false;
    if (type == FLOAT8OID)
        return sbl_copy_finite(numbers, data, count);
    for (int i = 0; type == INT4OID && i < count; i++)
        numbers[i] = ((const int32 *)data)[i];
    for (int i = 0; type == FLOAT4OID && i < count; i++) {
        numbers[i] = ((const float *)data)[i];
        finite &= isfinite(numbers[i]) != 0;
    }
    return type == INT4OID || (type == FLOAT4OID && finite);
}

static void read_array(const Attribute *attribute, Datum value, Cell *cell)
{
    ArrayType *array = DatumGetArrayTypeP(value);
    int count = ArrayGetNItems(ARR_NDIM(array), ARR_DIMS(array));
    int16 length;
    bool by_value;
    char alignment;
    Datum *elements;
    bool *nulls;

    if (ARR_NDIM(array) > 1 || count > MAX_FEATURES)
        ereport(ERROR, errcode(ERRCODE_ARRAY_SUBSCRIPT_ERROR),
                errmsg("arrays in column \"%s\" must have one dimension and at most %d elements",
                       attribute->name, MAX_FEATURES));
    cell->n_numbers = count;
    cell->numbers = palloc(count * sizeof(double));
    if (read_plain_array(attribute->type, array, count, cell->numbers))
        return;
    get_typlenbyvalalign(attribute->type, &length, &by_value, &alignment);
    deconstruct_array(array, ARR_ELEMTYPE(array), length, by_value, alignment, &elements, &nulls,
                      &count);
    for (int i = 0; i < count; i++)
        cell->numbers[i] = nulls[i] ? NAN : read_other_number(attribute, elements[i]);
}

static Level level_of_string(const char *text)
{
    return (Level){text, (int)strlen(text)};
}

/* A code reads the same whatever its type: 7, 7.0 and '7' are one level. */
static Level read_level(const Attribute *attribute, Datum value, char *buffer)
{
    switch (attribute->type) {
    case TEXTOID:
    case BPCHAROID: {
        text *string = DatumGetTextPP(value);
        Level level = {VARDATA_ANY(string), (int)VARSIZE_ANY_EXHDR(string)};

        if (attribute->type == BPCHAROID)
            level.length = bpchartruelen((char *)level.text, level.length);
        return level;
    }
    case NAMEOID:
        return level_of_string(NameStr(*DatumGetName(value)));
    case CHAROID:
        return level_of_string(DatumGetCString(DirectFunctionCall1(charout, value)));
    case ANYENUMOID:
        return level_of_string(DatumGetCString(DirectFunctionCall1(enum_out, value)));
    case BOOLOID:
        return level_of_string(DatumGetBool(value) ? "true" : "false");
    case INT8OID:
        return (Level){buffer, pg_lltoa(DatumGetInt64(value), buffer)};
    case NUMERICOID:
        return level_of_string(numeric_normalize(DatumGetNumeric(value)));
    default: {
        double number = read_number(attribute, value);

        if (fabs(number) < 1e15 && number == floor(number))
            return (Level){buffer, pg_lltoa((int64)number, buffer)};
        return (Level){buffer, attribute->type == FLOAT4OID
                                   ? float_to_shortest_decimal_bufn((float)number, buffer)
                                   : double_to_shortest_decimal_bufn(number, buffer)};
    }
    }
}

static void read_moment(const Attribute *attribute, Datum value, Cell *cell)
{
    bool is_date = attribute->type == DATEOID;
    int64 microseconds = is_date ? 0 : DatumGetTimestamp(value);
    int64 day = is_date ? DatumGetDateADT(value) : microseconds / USECS_PER_DAY;
    int64 time = microseconds % USECS_PER_DAY;
    int year;
    int month;
    int day_of_month;

    if (is_date ? DATE_NOT_FINITE(DatumGetDateADT(value)) : TIMESTAMP_NOT_FINITE(microseconds))
        require_finite(attribute, INFINITY);
    if (time < 0) {
        time += USECS_PER_DAY;
        day--;
    }

    int julian_day = (int)(day + POSTGRES_EPOCH_JDATE);

    j2date(julian_day, &year, &month, &day_of_month);
    cell->number = julian_day - UNIX_EPOCH_JDATE + (double)time / USECS_PER_DAY;
    cell->levels[0] = (Level){months[month - 1], 3};
    cell->levels[1] = (Level){days[j2day(julian_day)], 3};
    pg_ultostr_zeropad(cell->text, (uint32)(time / USECS_PER_HOUR), 2);
    cell->levels[2] = (Level){cell->text, 2};
}

void read_cell(const Attribute *attribute, ColumnKind kind, Datum value, Cell *cell)
{
    cell->n_numbers = has_one_number(kind);
    cell->numbers = &cell->number;
    if (kind == COLUMN_NUMBER)
        cell->number = read_number(attribute, value);
    else if (kind == COLUMN_CATEGORY)
        cell->levels[0] = read_level(attribute, value, cell->text);
    else if (kind == COLUMN_ARRAY)
        read_array(attribute, value, cell);
    else
        read_moment(attribute, value, cell);
}
