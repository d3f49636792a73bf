/* sbl_to_sql: a model as an expression in plain SQL. */
#include "sql_inputs.h"

#include "miscadmin.h"
#include "utils/builtins.h"

PG_FUNCTION_INFO_V1(sbl_to_sql);

/* A longer chain of + could exhaust the stack of the server that parses it. */
#define TERMS_PER_GROUP 100

typedef struct Sum {
    StringInfoData text;
    int count;
} Sum;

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

/* The squared distance or the inner product of the arrays x and z. */
static char *comparison_sql(const sbl_kernel_function *function)
{
    Sum sum = start_sum("0");

    for (int i = 1; i <= function->n_inputs; i++)
        add_term(&sum, psprintf(sbl_kernel_uses_distance(function->kind) ? "(x[%d] - z[%d]) ^ 2"
                                                                         : "x[%d] * z[%d]",
                                i, i));
    return end_sum(&sum);
}

/* The kernel's value, where that comparison is d. */
static const char *kernel_value_sql(const sbl_kernel_function *function)
{
    char *scale = literal(function->length_scale);

    /* exp() refuses to underflow. Unlike least(), float8smaller() passes on a NULL. */
    switch (function->kind) {
    case SBL_RBF:
        return psprintf("exp(-float8smaller(d / 2 / %s / %s, 300))", scale, scale);
    case SBL_LAPLACIAN:
        return psprintf("exp(-float8smaller(sqrt(d) / %s, 300))", scale);
    case SBL_POLYNOMIAL:
        return psprintf("(1 + d / %s / %s) ^ %d", scale, scale, function->degree);
    default:
        return "d";
    }
}

/* A row for each point: its weights w, one for each of n_outputs, and its place z. */
static void append_points(StringInfo out, const sbl_model *core, const sbl_points *points,
                          int n_outputs)
{
    for (int j = 0; j < points->count; j++) {
        CHECK_FOR_INTERRUPTS();
        appendStringInfo(out, "%s\n   ('{", out->len > 0 ? "," : "");
        for (int o = 0; o < n_outputs; o++)
            appendStringInfo(out, "%s%s", o > 0 ? "," : "", literal(core->outputs[o].weights[j]));
        appendStringInfoString(out, "}'::float8[], '{");
        for (size_t i = 0; i < (size_t)core->n_inputs; i++)
            appendStringInfo(out, "%s%s", i > 0 ? "," : "",
                             literal(points->scaled[i * points->count + j]));
        appendStringInfoString(out, "}'::float8[])");
    }
}

/* The centres, and any landmarks that a fallback needs. These have no weights to add. */
static char *centers_sql(const sbl_model *core)
{
    StringInfoData out;

    initStringInfo(&out);
    append_points(&out, core, &core->kernel->centers, core->n_outputs);
    if (core->kernel->doubt.fallback)
        append_points(&out, core, &core->kernel->doubt.landmarks, 0);
    return psprintf("(VALUES%s)", out.data);
}

/* An aggregate over the centres that does what sbl_predictor does. */
static char *kernel_predictor_sql(const sbl_model *core, int output)
{
    const sbl_kernel_doubt *doubt = &core->kernel->doubt;
    char *mean =
        psprintf("%s + sum(w[%d] * k)", literal(core->outputs[output].intercept), output + 1);

    if (!doubt->fallback)
        return mean;

    char *fallback = literal(doubt->fallback[output]);

    return psprintf("%s + (%s - %s)\n * exp(-(float8smaller(float8larger("
                    "(sqrt(min(d)) - %s) / %s - 1, 0), 10) ^ 2))",
                    fallback, mean, fallback, literal(doubt->radius), literal(doubt->reach));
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

        predictors[o] = has_centers    ? kernel_predictor_sql(core, o)
                        : core->kernel ? psprintf("(%s::float8)", intercept)
                                       : linear_sql(translation, &core->outputs[o]);
    }

    char *result = core->family == SBL_CLASSES
                       ? label_sql(&model->classes, predictors, core->n_outputs)
                       : predictors[0];

    if (has_centers)
        result =
            psprintf("(SELECT %s\n FROM (SELECT w, d, %s AS k FROM (SELECT w, %s AS d\n"
                     " FROM %s inputs,\n %s centers (w, z) OFFSET 0) compared OFFSET 0) features)",
                     result, kernel_value_sql(&core->kernel->function),
                     comparison_sql(&core->kernel->function), kernel_inputs_sql(translation),
                     centers_sql(core));
    if (translation->encoding->offset)
        result = psprintf("(%s + %s::float8)", result,
                          column_reference(translation, translation->encoding->offset));
    if (core->family == SBL_POISSON)
        return psprintf("exp(float8larger(%s, -745))", result);
    return result;
}

static char *name_argument(FunctionCallInfo fcinfo, int argument)
{
    return PG_ARGISNULL(argument) ? NULL : text_to_cstring(PG_GETARG_TEXT_PP(argument));
}

Datum sbl_to_sql(PG_FUNCTION_ARGS)
{
    if (PG_ARGISNULL(0))
        PG_RETURN_NULL();

    Model *model = model_from_datum(PG_GETARG_DATUM(0));
    char *array_column = name_argument(fcinfo, 2);

    if (array_column && model->encoding)
        ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
                errmsg("array_column applies only to a model that was fitted on arrays"));

    Translation translation = start_translation(model, name_argument(fcinfo, 1), array_column);

    PG_RETURN_TEXT_P(cstring_to_text(prediction_sql(&translation)));
}
