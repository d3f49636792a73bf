/* From a fit's arguments to the columns that it reads. */
#include "state.h"

#include "nodes/value.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/varlena.h"

FitPlan *plan_for_arrays(Jsonb *options, sbl_family family)
{
    FitPlan *plan = palloc0(sizeof(FitPlan));

    plan->options = parse_options(options, family, false);
    return plan;
}

static const Attribute *optional_number(const FitPlan *plan, const char *name, const char *purpose)
{
    if (!name)
        return NULL;

    const Attribute *attribute = require_attribute(plan->reader, name, purpose);

    require_number(attribute, purpose);
    if (attribute == plan->target_attribute)
        ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
                errmsg("column \"%s\" cannot be both the target and %s", name, purpose));
    return attribute;
}

/* A name may stand for several columns here: excluding a join's two ids is the usual cure. */
static void require_columns(const RowReader *reader, const NameList *names, const char *purpose)
{
    for (int i = 0; i < names->count; i++) {
        if (find_name(&reader->names, names->names[i]) < 0)
            require_attribute(reader, names->names[i], purpose);
    }
}

/* Unlike format_type_be, the same under any search_path and quote_all_identifiers. */
static char *plain_type_name(Oid type)
{
    Oid element = get_element_type(type);
    Oid named = OidIsValid(element) ? element : type;
    char *name = format_type_be_qualified(named);

    /* The names that the SQL standard gives come without a schema. */
    if (strchr(name, '.'))
        name = strVal(llast(textToQualifiedNameList(cstring_to_text(name))));
    return OidIsValid(element) ? psprintf("%s[]", name) : name;
}

static SourceColumn describe_column(const FitOptions *options, const Attribute *attribute)
{
    SourceColumn column = {
        .name = attribute->name,
        .kind = attribute->kind,
        .type_name = plain_type_name(attribute->type),
        .attribute = attribute,
        .position = attribute->position,
        .is_text = attribute->kind == COLUMN_CATEGORY && attribute->type == TEXTOID,
    };

    if (find_name(&options->categorical, column.name) < 0) {
        if (column.kind == COLUMN_NUMBER)
            column.number_type = attribute->type;
        return column;
    }
    if (column.kind != COLUMN_NUMBER && column.kind != COLUMN_CATEGORY)
        ereport(ERROR, errcode(ERRCODE_DATATYPE_MISMATCH),
                errmsg("option \"categorical\" names column \"%s\", which is of type %s",
                       column.name, format_type_be(attribute->declared_type)),
                errhint("Cast it to text in a subquery."));
    column.kind = COLUMN_CATEGORY;
    return column;
}

static int by_name(const void *left, const void *right)
{
    return compare_as_utf8(((const SourceColumn *)left)->name, ((const SourceColumn *)right)->name);
}

FitPlan *plan_for_rows(Jsonb *options, sbl_family family, const char *target, HeapTupleHeader row)
{
    FitPlan *plan = palloc0(sizeof(FitPlan));
    RowReader *reader = plan->reader =
        row_reader_create(HeapTupleHeaderGetTypeId(row), HeapTupleHeaderGetTypMod(row));

    plan->options = parse_options(options, family, true);
    plan->target = pstrdup(target);
    plan->target_attribute = require_attribute(reader, target, "the target");
    if (family != SBL_CLASSES)
        require_number(plan->target_attribute, "the target");
    plan->weight_attribute = optional_number(plan, plan->options->weight, "the weight");
    plan->offset_attribute = optional_number(plan, plan->options->offset, "the offset");
    require_columns(reader, &plan->options->exclude, "option \"exclude\"");
    require_columns(reader, &plan->options->categorical, "option \"categorical\"");

    plan->columns = palloc(reader->names.count * sizeof(SourceColumn));
    for (int i = 0; i < reader->names.count; i++) {
        const Attribute *attribute = &reader->attributes[i];

        if (attribute != plan->target_attribute && attribute != plan->weight_attribute &&
            attribute != plan->offset_attribute &&
            find_name(&plan->options->exclude, attribute->name) < 0)
            plan->columns[plan->n_columns++] = describe_column(plan->options, attribute);
    }
    qsort(plan->columns, plan->n_columns, sizeof(SourceColumn), by_name);
    for (int i = 0; i < plan->n_columns; i++) {
        plan->has_arrays |= plan->columns[i].kind == COLUMN_ARRAY;
        if (i > 0 && by_name(&plan->columns[i - 1], &plan->columns[i]) == 0)
            require_attribute(reader, plan->columns[i].name, "a feature");
    }
    return plan;
}
