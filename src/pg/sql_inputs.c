#include "sql_inputs.h"

#include "utils/builtins.h"
#include "utils/datetime.h"

/* Always in quotes, since another version of PostgreSQL may reserve more words. */
static char *quoted(const char *name)
{
    const char *text = quote_identifier(name);

    return text[0] == '"' ? (char *)text : psprintf("\"%s\"", text);
}

char *column_reference(const Translation *translation, const char *name)
{
    return psprintf("%s%s", translation->prefix, quoted(name));
}

static bool has_type(const EncodedColumn *column, const char *type_name)
{
    return strcmp(column->type_name, type_name) == 0;
}

/* A timestamp with a time zone is read in UTC. */
static char *column_sql(const Translation *translation, const Input *input)
{
    const EncodedColumn *column = &translation->encoding->columns[input->column];
    char *name = column_reference(translation, column->name);

    if (column->kind == COLUMN_ARRAY)
        return psprintf("%s[array_lower(%s, 1) + %d]", name, name, input->part);
    if (has_type(column, "timestamp with time zone"))
        return psprintf("(%s AT TIME ZONE 'UTC')", name);
    return name;
}

static char *number_sql(const Translation *translation, const Input *input)
{
    const EncodedColumn *column = &translation->encoding->columns[input->column];
    char *value = column_sql(translation, input);

    if (column->kind == COLUMN_DATE || column->kind == COLUMN_TIMESTAMP)
        return psprintf("date_part('epoch', %s) / 86400", value);
    if (has_type(column, "boolean"))
        return psprintf("%s::int::float8", value);
    if (has_type(column, "interval"))
        return psprintf("date_part('epoch', %s)", value);
    /* The stored hundredths: a cast would depend on lc_monetary. */
    if (has_type(column, "money"))
        return psprintf("('x' || encode(cash_send(%s), 'hex'))::bit(64)::int8::float8 / 100",
                        value);
    return psprintf("%s::float8", value);
}

char *input_sql(const Translation *translation, int i)
{
    const Input *input = &translation->encoding->inputs[i];

    if (translation->array_column)
        return psprintf("%s[array_lower(%s, 1) + %d]::float8", translation->array_column,
                        translation->array_column, i);
    if (input->role == INPUT_MISSING)
        return psprintf("(%s IS NULL)::int", column_sql(translation, input));
    return psprintf("coalesce(%s, %s)", number_sql(translation, input),
                    literal(translation->model->core.input_mean[i]));
}

/* What the levels of a set are compared with. */
static char *subject_sql(const Translation *translation, const Input *input)
{
    static const char *const fields[MAX_LEVEL_SETS] = {"month", "dow", "hour"};
    static const char *const codes[] = {"boolean", "smallint", "integer",         "bigint",
                                        "numeric", "real",     "double precision"};
    const EncodedColumn *column = &translation->encoding->columns[input->column];
    char *value = column_sql(translation, input);

    if (column->kind != COLUMN_CATEGORY)
        return psprintf("date_part('%s', %s)", fields[input->part], value);
    if (has_type(column, "interval") || has_type(column, "money"))
        return number_sql(translation, input);
    /* A quoted literal takes the column's type, so 7 and 7.0 are one level. */
    for (size_t i = 0; i < lengthof(codes); i++) {
        if (has_type(column, codes[i]))
            return value;
    }
    return psprintf("%s::text COLLATE \"C\"", value);
}

static char *level_sql(const Translation *translation, const Input *input)
{
    if (translation->encoding->columns[input->column].kind != COLUMN_CATEGORY && input->part < 2) {
        const char *const *names = input->part == 0 ? months : days;

        for (int i = 0; names[i]; i++) {
            if (strncmp(names[i], input->level, 3) == 0)
                return psprintf("%d", input->part == 0 ? i + 1 : i);
        }
    }
    return quote_literal_cstr(input->level);
}

char *case_sql(const Translation *translation, const InputSet *set, const double *values,
               const char *unseen)
{
    char *subject = subject_sql(translation, set->first);
    /* A NULL date has no level: its mark speaks for it. */
    const char *if_null = translation->has_mark[set->first->column] ? "0" : NULL;
    StringInfoData out;
    StringInfoData zeros;

    initStringInfo(&out);
    initStringInfo(&zeros);
    appendStringInfoString(&out, "CASE");
    for (int k = 0; k < set->count; k++) {
        const Input *input = &translation->encoding->inputs[set->inputs[k]];
        double value = values[set->inputs[k]];

        if (input->role == INPUT_NULL_LEVEL)
            if_null = literal(value);
        else if (value == 0)
            appendStringInfo(&zeros, ", %s", level_sql(translation, input));
        else
            appendStringInfo(&out, "\n     WHEN %s = %s THEN %s", subject,
                             level_sql(translation, input), literal(value));
    }
    if (zeros.len > 0)
        appendStringInfo(&out, "\n     WHEN %s IN (%s) THEN 0", subject, zeros.data + 2);
    if (if_null)
        appendStringInfo(&out, "\n     WHEN %s IS NULL THEN %s",
                         column_sql(translation, set->first), if_null);
    appendStringInfo(&out, "\n     ELSE %s::float8 END", unseen);
    return out.data;
}

static void gather_sets(Translation *translation)
{
    const Encoding *encoding = translation->encoding;
    int n_inputs = translation->model->core.n_inputs;
    int *set_of = number_input_sets(encoding, n_inputs, &translation->n_sets);

    translation->sets = palloc0(translation->n_sets * sizeof(InputSet));
    translation->has_mark = palloc0(encoding->n_columns);
    for (int i = 0; i < n_inputs; i++)
        translation->sets[set_of[i]].count++;
    for (int i = 0; i < n_inputs; i++) {
        InputSet *set = &translation->sets[set_of[i]];

        if (!set->first)
            *set = (InputSet){0, palloc(set->count * sizeof(int)), &encoding->inputs[i]};
        set->inputs[set->count++] = i;
        if (encoding->inputs[i].role == INPUT_MISSING)
            translation->has_mark[encoding->inputs[i].column] = true;
    }
}

Translation start_translation(const Model *model, const char *table_alias, const char *array_column)
{
    Translation translation = {.model = model,
                               .encoding = encoding_of(model),
                               .prefix = table_alias ? psprintf("%s.", quoted(table_alias)) : ""};

    if (array_column)
        translation.array_column = column_reference(&translation, array_column);
    gather_sets(&translation);
    return translation;
}
