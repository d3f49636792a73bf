/* sbl_to_sql: a model as an expression in plain SQL. It encodes a row as model_rows.c does. */
#include "findings.h"

#include "common/shortest_dec.h"
#include "miscadmin.h"
#include "utils/builtins.h"
#include "utils/datetime.h"

PG_FUNCTION_INFO_V1(sbl_to_sql);

/* A longer chain of + could exhaust the stack of the server that parses it. */
#define TERMS_PER_GROUP 100

/* The inputs of one set, as number_input_sets defines them. */
typedef struct InputSet {
    int count;
    int *inputs;
    const Input *first;
} InputSet;

typedef struct Translation {
    const Model *model;
    const Encoding *encoding;
    const char *prefix;       /* of each column: empty, or a table's alias and a dot */
    const char *array_column; /* holds all the inputs, or is NULL */
    int n_sets;
    InputSet *sets;
    bool *has_mark; /* for each column, whether an input marks its NULLs */
} Translation;

typedef struct Sum {
    StringInfoData text;
    int count;
} Sum;

static char *literal(double number)
{
    return double_to_shortest_decimal(number);
}

static Sum start_sum(const char *first)
{
    Sum sum = {0};

    initStringInfo(&sum.text);
    appendStringInfo(&sum.text, "(%s", first);
    return sum;
}

static void add_term(Sum *sum, char *term)
{
    bool opens = ++sum->count % TERMS_PER_GROUP == 0;

    CHECK_FOR_INTERRUPTS();
    appendStringInfo(&sum->text, "%s\n + %s%s", opens && sum->count > TERMS_PER_GROUP ? ")" : "",
                     opens ? "(" : "", term);
    pfree(term);
}

static char *end_sum(Sum *sum)
{
    appendStringInfoString(&sum->text, sum->count >= TERMS_PER_GROUP ? "))" : ")");
    return sum->text.data;
}

/* Always in quotes, since another version of PostgreSQL may reserve more words. */
static char *quoted(const char *name)
{
    const char *text = quote_identifier(name);

    return text[0] == '"' ? (char *)text : psprintf("\"%s\"", text);
}

static bool has_type(const EncodedColumn *column, const char *type_name)
{
    return strcmp(column->type_name, type_name) == 0;
}

/* A timestamp with a time zone is read in UTC. */
static char *column_sql(const Translation *translation, const Input *input)
{
    const EncodedColumn *column = &translation->encoding->columns[input->column];
    char *name = psprintf("%s%s", translation->prefix, quoted(column->name));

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

/* An input that is not a level. */
static char *input_sql(const Translation *translation, int i)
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

/* Gives `values[input]` for each level of the set, and `unseen` for anything else. */
static char *case_sql(const Translation *translation, const InputSet *set, const double *values,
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

static char *linear_sql(const Translation *translation, const sbl_posterior *posterior)
{
    Sum sum = start_sum(psprintf("%s::float8", literal(posterior->intercept)));

    for (int s = 0; s < translation->n_sets; s++) {
        const InputSet *set = &translation->sets[s];
        double mean = 0;
        bool matters = false;

        for (int k = 0; k < set->count; k++) {
            double weight = posterior->weights[set->inputs[k]];

            mean += weight * translation->model->core.input_mean[set->inputs[k]];
            matters = matters || weight != 0;
        }
        if (matters && is_level(set->first))
            add_term(&sum, case_sql(translation, set, posterior->weights, literal(mean)));
        else if (matters)
            add_term(&sum, psprintf("%s * %s", literal(posterior->weights[set->inputs[0]]),
                                    input_sql(translation, set->inputs[0])));
    }
    return end_sum(&sum);
}

/*
 * A subquery whose array x holds the inputs as the kernel sees them. Each set is read once, into
 * the array s: a level as the number of its input. OFFSET 0 keeps the planner from repeating that
 * for each centre.
 */
static char *kernel_inputs_sql(const Translation *translation)
{
    const sbl_model *core = &translation->model->core;
    const sbl_kernel_function *function = &core->kernel->function;
    double *numbers = palloc(core->n_inputs * sizeof(double));
    char **inputs = palloc(core->n_inputs * sizeof(char *));
    StringInfoData sources;
    StringInfoData out;

    initStringInfo(&sources);
    for (int s = 0; s < translation->n_sets; s++) {
        const InputSet *set = &translation->sets[s];

        CHECK_FOR_INTERRUPTS();
        for (int k = 0; k < set->count; k++) {
            int i = set->inputs[k];

            numbers[i] = i + 1;
            inputs[i] = is_level(set->first) ? psprintf("coalesce((s[%d] = %d)::int, %s::float8)",
                                                        s + 1, i + 1, literal(core->input_mean[i]))
                                             : psprintf("s[%d]", s + 1);
        }
        appendStringInfo(&sources, "%s\n   %s", s > 0 ? "," : "",
                         is_level(set->first) ? case_sql(translation, set, numbers, "NULL")
                                              : input_sql(translation, set->inputs[0]));
    }
    initStringInfo(&out);
    appendStringInfoString(&out, "(SELECT ARRAY[");
    for (int i = 0; i < core->n_inputs; i++) {
        appendStringInfoString(&out, i > 0 ? ",\n   " : "\n   ");
        if (function->scale[i] > 0)
            appendStringInfo(&out, "(%s - %s) / %s", inputs[i], literal(function->shift[i]),
                             literal(function->scale[i]));
        else
            appendStringInfo(&out, "0 * %s", inputs[i]);
    }
    appendStringInfo(&out,
                     "]::float8[] AS x\n FROM (SELECT ARRAY[%s]::float8[] AS s OFFSET 0) sources "
                     "OFFSET 0)",
                     sources.data);
    return out.data;
}

/* The kernel's value for the arrays x and z. */
static char *kernel_value_sql(const sbl_kernel_function *function)
{
    Sum sum = start_sum("0");
    char *scale = literal(function->length_scale);

    for (int i = 1; i <= function->n_inputs; i++)
        add_term(&sum, psprintf(sbl_kernel_uses_distance(function->kind) ? "(x[%d] - z[%d]) ^ 2"
                                                                         : "x[%d] * z[%d]",
                                i, i));

    char *total = end_sum(&sum);

    /* exp() refuses to underflow. Unlike least(), float8smaller() passes on a NULL. */
    switch (function->kind) {
    case SBL_RBF:
        return psprintf("exp(-float8smaller(%s / 2 / %s / %s, 300))", total, scale, scale);
    case SBL_LAPLACIAN:
        return psprintf("exp(-float8smaller(sqrt%s / %s, 300))", total, scale);
    case SBL_POLYNOMIAL:
        return psprintf("(1 + %s / %s / %s) ^ %d", total, scale, scale, function->degree);
    default:
        return total;
    }
}

/* Rows of each centre's weights w, one for each output, and its place z. */
static char *centers_sql(const sbl_model *core)
{
    const sbl_points *centers = &core->kernel->centers;
    StringInfoData out;

    initStringInfo(&out);
    appendStringInfoString(&out, "(VALUES");
    for (int j = 0; j < centers->count; j++) {
        CHECK_FOR_INTERRUPTS();
        appendStringInfo(&out, "%s\n   ('{", j > 0 ? "," : "");
        for (int o = 0; o < core->n_outputs; o++)
            appendStringInfo(&out, "%s%s", o > 0 ? "," : "", literal(core->outputs[o].weights[j]));
        appendStringInfoString(&out, "}'::float8[], '{");
        for (size_t i = 0; i < (size_t)core->n_inputs; i++)
            appendStringInfo(&out, "%s%s", i > 0 ? "," : "",
                             literal(centers->scaled[i * centers->count + j]));
        appendStringInfoString(&out, "}'::float8[])");
    }
    appendStringInfoString(&out, ")");
    return out.data;
}

/* The label of the first largest predictor; NULL if they are NULL. */
static char *label_sql(const NameList *classes, char **predictors, int n_outputs)
{
    StringInfoData labels;
    StringInfoData list;

    if (n_outputs == 1)
        return psprintf("CASE %s > 0 WHEN true THEN %s WHEN false THEN %s END", predictors[0],
                        quote_literal_cstr(classes->names[classes->count - 1]),
                        quote_literal_cstr(classes->names[0]));
    initStringInfo(&labels);
    initStringInfo(&list);
    for (int c = 0; c < n_outputs; c++) {
        appendStringInfo(&labels, ", %s", quote_literal_cstr(classes->names[c]));
        appendStringInfo(&list, ",\n%s", predictors[c]);
    }
    return psprintf("(SELECT CASE WHEN array_position(p, NULL) IS NULL\n"
                    " THEN (ARRAY[%s])[array_position(p, (SELECT max(v) FROM unnest(p) v))] END\n"
                    " FROM (SELECT ARRAY[%s] AS p OFFSET 0) predictors)",
                    labels.data + 2, list.data + 2);
}

static char *prediction_sql(const Translation *translation)
{
    const Model *model = translation->model;
    const sbl_model *core = &model->core;
    bool has_centers = core->kernel && core->kernel->centers.count > 0;
    char **predictors = palloc(core->n_outputs * sizeof(char *));

    for (int o = 0; o < core->n_outputs; o++) {
        char *intercept = literal(core->outputs[o].intercept);

        predictors[o] = has_centers    ? psprintf("%s + sum(w[%d] * k)", intercept, o + 1)
                        : core->kernel ? psprintf("(%s::float8)", intercept)
                                       : linear_sql(translation, &core->outputs[o]);
    }

    char *result = core->family == SBL_CLASSES
                       ? label_sql(&model->classes, predictors, core->n_outputs)
                       : predictors[0];

    if (has_centers)
        result = psprintf("(SELECT %s FROM (SELECT w, %s AS k\n FROM %s inputs,\n"
                          " %s centers (w, z) OFFSET 0) features)",
                          result, kernel_value_sql(&core->kernel->function),
                          kernel_inputs_sql(translation), centers_sql(core));
    if (translation->encoding->offset)
        result = psprintf("(%s + %s%s::float8)", result, translation->prefix,
                          quoted(translation->encoding->offset));
    if (core->family == SBL_POISSON)
        return psprintf("exp(float8larger(%s, -745))", result);
    return result;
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

static char *name_argument(FunctionCallInfo fcinfo, int argument)
{
    return PG_ARGISNULL(argument) ? NULL : quoted(text_to_cstring(PG_GETARG_TEXT_PP(argument)));
}

Datum sbl_to_sql(PG_FUNCTION_ARGS)
{
    if (PG_ARGISNULL(0))
        PG_RETURN_NULL();

    Model *model = model_from_datum(PG_GETARG_DATUM(0));
    char *alias = name_argument(fcinfo, 1);
    char *array_column = name_argument(fcinfo, 2);
    Translation translation = {.model = model,
                               .encoding = encoding_of(model),
                               .prefix = alias ? psprintf("%s.", alias) : ""};

    if (array_column && model->encoding)
        ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
                errmsg("array_column applies only to a model that was fitted on arrays"));
    if (array_column)
        translation.array_column = psprintf("%s%s", translation.prefix, array_column);
    gather_sets(&translation);
    PG_RETURN_TEXT_P(cstring_to_text(prediction_sql(&translation)));
}
