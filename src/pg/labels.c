#include "labels.h"

#include "catalog/pg_enum.h"
#include "utils/builtins.h"
#include "utils/syscache.h"

#include <math.h>

typedef struct Class {
    const char *text;
    double rank; /* a number's value, or an enum's place; 0 for text */
    int number;
} Class;

struct Labels {
    FitMemory *memory;
    Attribute attribute;
    LevelSet set;
    Class *classes; /* by number */
    int count;
};

static bool is_number(const Attribute *attribute)
{
    return attribute->kind == COLUMN_NUMBER && attribute->type != BOOLOID;
}

static double enum_rank(Datum value)
{
    HeapTuple tuple = SearchSysCache1(ENUMOID, value);

    if (!HeapTupleIsValid(tuple))
        elog(ERROR, "cache lookup failed for enum value %u", DatumGetObjectId(value));

    double rank = ((Form_pg_enum)GETSTRUCT(tuple))->enumsortorder;

    ReleaseSysCache(tuple);
    return rank;
}

static double number_rank(const char *text)
{
    double number = strtod(text, NULL);
    /* A large float has an exponent. A numeric never has, and may have more digits than a double.
     */
    bool whole = strstr(text, "e+") ? number == floor(number) : !text[strspn(text, "-0123456789")];

    if (!whole)
        ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
                errmsg("label %s is not a whole number", text),
                errhint("Use sbl_fit to predict a quantity, or cast the label to text."));
    return number;
}

static pg_noinline void add_class(Labels *labels, LevelEntry *entry, Datum value)
{
    Class class = {entry->level.text, 0, labels->count};

    if (is_number(&labels->attribute))
        class.rank = number_rank(class.text);
    else if (labels->attribute.type == ANYENUMOID)
        class.rank = enum_rank(value);
    if (labels->count == SBL_MAX_CLASSES)
        ereport(ERROR, errcode(ERRCODE_PROGRAM_LIMIT_EXCEEDED),
                errmsg("target has more than %d classes", SBL_MAX_CLASSES),
                errhint("Merge rare classes, or use sbl_fit to predict a quantity."));
    labels->classes = SBL_RESIZE(&labels->memory->env, Class, labels->classes, labels->count + 1);
    labels->classes[labels->count++] = class;
    entry->number = class.number;
}

int label_number(Labels *labels, Datum value)
{
    Cell cell;

    read_cell(&labels->attribute, COLUMN_CATEGORY, value, &cell);

    LevelEntry *entry = level_enter(labels->memory->context, &labels->set, cell.levels[0]);

    if (unlikely(entry->number == SBL_NONE))
        add_class(labels, entry, value);
    return entry->number;
}

Labels *labels_create(FitMemory *memory, Oid type, const char *column)
{
    Attribute attribute = describe_attribute((char *)(column ? column : "y"), type);

    if ((attribute.kind != COLUMN_NUMBER && attribute.kind != COLUMN_CATEGORY) ||
        attribute.type == MONEYOID || attribute.type == INTERVALOID)
        ereport(ERROR, errcode(ERRCODE_DATATYPE_MISMATCH),
                errmsg("target \"%s\" is of type %s, which cannot be a label", attribute.name,
                       format_type_be(type)),
                errhint("A label is a boolean, a whole number, text or an enum."));

    Labels *labels = SBL_NEW(&memory->env, Labels, 1);

    *labels = (Labels){.memory = memory, .attribute = attribute, .set = EMPTY_LEVEL_SET};
    if (attribute.type == BOOLOID) {
        label_number(labels, BoolGetDatum(false));
        label_number(labels, BoolGetDatum(true));
    }
    return labels;
}

static int by_rank(const void *left, const void *right)
{
    const Class *a = left;
    const Class *b = right;

    if (a->rank != b->rank)
        return a->rank < b->rank ? -1 : 1;
    /* Numbers too long for a double to tell apart come here too. */
    return a->rank < 0 ? strcmp(b->text, a->text) : strcmp(a->text, b->text);
}

NameList labels_put_in_order(Labels *labels, const sbl_data *data)
{
    NameList list = {labels->count, palloc(labels->count * sizeof(char *))};
    int renumbered[SBL_MAX_CLASSES];
    bool changed = false;

    qsort(labels->classes, labels->count, sizeof(Class), by_rank);
    for (int c = 0; c < labels->count; c++) {
        Class *class = &labels->classes[c];

        changed |= class->number != c;
        renumbered[class->number] = c;
        class->number = c;
        level_find(&labels->set, (Level){class->text, (int)strlen(class->text)})->number = c;
        list.names[c] = (char *)class->text;
    }
    for (int64 row = 0; changed && row < data->rows.count; row++) {
        double *target = data->rows.values + row * data->n_dense;

        *target = renumbered[(int)*target];
    }
    return list;
}
