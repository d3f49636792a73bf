#include "row_input.h"

#include "common/shortest_dec.h"
#include "utils/builtins.h"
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

bool has_fixed_layout(TupleDesc descriptor)
{
    for (int position = 0; position < descriptor->natts; position++) {
        if (!TupleDescAttr(descriptor, position)->attbyval)
            return false;
    }
    return true;
}

static int *fixed_offsets(TupleDesc descriptor)
{
    int *offsets = palloc(descriptor->natts * sizeof(int));
    int end = 0;

    for (int position = 0; position < descriptor->natts; position++) {
        Form_pg_attribute column = TupleDescAttr(descriptor, position);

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
    if (has_fixed_layout(reader->descriptor))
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
    bool is_plain = reader->offsets && !HeapTupleHasNulls(&tuple) &&
                    HeapTupleHeaderGetNatts(row) == descriptor->natts;
    /* Some servers keep the version of the row's type here, which heap_deform_tuple checks. */
    int32 stamp = row->t_choice.t_datum.datum_typmod;

    if (is_plain && reader->was_plain && stamp == reader->last_stamp) {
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
    reader->was_plain = false;
    heap_deform_tuple(&tuple, descriptor, reader->values, reader->nulls);
    reader->was_plain = is_plain;
    reader->last_stamp = stamp;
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

void report_bad_number(const Attribute *attribute, double number)
{
    report_not_finite(psprintf("a value in column \"%s\"", attribute->name), number);
}

static void read_array(const Attribute *attribute, Datum value, Cell *cell)
{
    ArrayType *array = attribute->type == FLOAT8OID
                           ? DatumGetArrayTypeP(value)
                           : numbers_to_float_array(attribute->type, value);
    const double *present = (const double *)ARR_DATA_PTR(array);
    int count = ARR_NDIM(array) > 0 ? ARR_DIMS(array)[0] : 0;

    if (ARR_NDIM(array) > 1 || count > MAX_FEATURES)
        ereport(ERROR, errcode(ERRCODE_ARRAY_SUBSCRIPT_ERROR),
                errmsg("arrays in column \"%s\" must have one dimension and at most %d elements",
                       attribute->name, MAX_FEATURES));
    cell->n_numbers = count;
    cell->numbers = palloc(count * sizeof(double));
    if (!ARR_HASNULL(array) && sbl_copy_finite(cell->numbers, present, count))
        return;
    for (int i = 0; i < count; i++) {
        bool is_present = element_is_present(ARR_NULLBITMAP(array), i);

        cell->numbers[i] = is_present ? *present++ : NAN;
        if (is_present && !isfinite(cell->numbers[i]))
            report_bad_number(attribute, cell->numbers[i]);
    }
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
        Level level = level_of_text(value);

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
        report_bad_number(attribute, INFINITY);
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
