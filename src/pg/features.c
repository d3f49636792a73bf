/* Decides, once all rows are in, which features a state has. */
#include "encoding.h"

#include "miscadmin.h"
#include "utils/builtins.h"

#define KEY_LEAST_ROWS 100
#define KEY_SHARE 0.9
/* Fewer numbers than this are likely to be codes, such as hours or days of the month. */
#define MANY_NUMBERS 32

typedef struct Feature {
    char *name;
    Input input;
    int data_column;
} Feature;

typedef struct FeatureBuilder {
    const FitState *state;
    Notices *notices;
    Feature *features;
    int count;
} FeatureBuilder;

static void add_feature(FeatureBuilder *builder, char *name, Input input, int data_column)
{
    builder->features[builder->count++] = (Feature){name, input, data_column};
}

static int errhint_cast(const char *name, const char *type, const char *other_option)
{
    return errhint("Cast it in a subquery, as in NULLIF(btrim(%s), '')::%s, or list it in "
                   "option \"%s\".",
                   quote_identifier(name), type, other_option);
}

/* Why a category gives no features, or NULL. */
static char *judge_category(const FeatureBuilder *builder, const char *name, const LevelSet *set)
{
    const FitOptions *options = builder->state->plan->options;
    double distinct = levels_distinct(set);
    bool may_need_cast = distinct >= MANY_NUMBERS && find_name(&options->categorical, name) < 0;
    bool holds_numbers = may_need_cast && levels_numeric(set) > distinct / 2;

    if (set->n_values >= KEY_LEAST_ROWS && distinct > KEY_SHARE * (double)set->n_values) {
        if (holds_numbers)
            ereport(ERROR, errcode(ERRCODE_DATATYPE_MISMATCH),
                    errmsg("text column \"%s\" holds mostly numbers, nearly all different", name),
                    errhint_cast(name, "float8", "exclude"));
        return "it looks like a key";
    }
    if (set->sketch)
        ereport(
            ERROR, errcode(ERRCODE_PROGRAM_LIMIT_EXCEEDED),
            errmsg("column \"%s\" has more levels than max_levels (%d)", name, options->max_levels),
            errdetail("It has about %.0f%s.", Max(distinct, options->max_levels + 1),
                      holds_numbers ? ", mostly numbers" : ""),
            errhint("Raise option \"max_levels\", or list the column in option \"exclude\". Text "
                    "that holds numbers or dates needs a cast."));
    if (holds_numbers && is_first_notice(builder->notices, "numbers", name))
        ereport(NOTICE,
                errmsg("text column \"%s\" holds mostly numbers, but is read as %.0f levels", name,
                       distinct),
                errhint_cast(name, "float8", "categorical"));
    if (may_need_cast && levels_like_dates(set) > distinct / 2 &&
        is_first_notice(builder->notices, "dates", name))
        ereport(NOTICE,
                errmsg("text column \"%s\" holds mostly dates, but is read as %.0f levels", name,
                       distinct),
                errhint_cast(name, "timestamp", "categorical"));
    return NULL;
}

static char *reason_to_leave_out(const FeatureBuilder *builder, int c)
{
    const SourceColumn *source = &builder->state->plan->columns[c];

    switch (source->kind) {
    case COLUMN_KEY:
        return "it looks like a key";
    case COLUMN_OTHER:
        return psprintf("its type, %s, is not supported", source->type_name);
    case COLUMN_CATEGORY:
        return judge_category(builder, source->name, builder->state->columns[c].sets);
    default:
        return NULL;
    }
}

static void add_column_features(FeatureBuilder *builder, int c)
{
    const sbl_data *data = &builder->state->data;
    const SourceColumn *source = &builder->state->plan->columns[c];
    const ColumnState *column = &builder->state->columns[c];

    for (int i = 0; i < column->n_dense; i++) {
        int dense = column->first_dense + i;
        char *name =
            source->kind == COLUMN_ARRAY ? psprintf("%s[%d]", source->name, i + 1) : source->name;

        add_feature(builder, name, (Input){.column = c, .role = INPUT_VALUE, .part = i}, dense);
        if (data->missing && data->missing[dense] != SBL_NONE)
            add_feature(builder, psprintf("%s is null", name),
                        (Input){.column = c, .role = INPUT_MISSING, .part = i},
                        data->n_dense + data->missing[dense]);
    }
    for (int s = 0; s < level_sets_of(source->kind); s++) {
        const LevelSet *set = &column->sets[s];
        LevelEntry *entries = levels_sorted(set);
        char *name = source->kind == COLUMN_CATEGORY
                         ? source->name
                         : psprintf("%s %s", source->name, date_part_names[s]);

        for (int i = 0; i < level_count(set); i++)
            add_feature(builder, psprintf("%s=%s", name, entries[i].level.text),
                        (Input){c, INPUT_LEVEL, s, (char *)entries[i].level.text},
                        data->n_dense + entries[i].number);
        if (set->null_number != SBL_NONE)
            add_feature(builder, psprintf("%s is null", name),
                        (Input){.column = c, .role = INPUT_NULL_LEVEL},
                        data->n_dense + set->null_number);
    }
}

static int by_name(const Feature *a, const Feature *b)
{
    int order = strcmp(a->name, b->name);

    return order != 0 ? order : a->input.column - b->input.column;
}

#define ST_SORT sort_features
#define ST_ELEMENT_TYPE Feature
#define ST_COMPARE(a, b) by_name(a, b)
#define ST_SCOPE static
#define ST_DEFINE
#include "lib/sort_template.h"

static Encoding *encode_columns(FeatureBuilder *builder)
{
    const FitPlan *plan = builder->state->plan;
    Encoding *encoding = palloc(sizeof(Encoding));

    *encoding = (Encoding){
        .target = plan->target,
        .weight = plan->options->weight,
        .offset = plan->options->offset,
        .n_columns = plan->n_columns,
        .columns = palloc(plan->n_columns * sizeof(EncodedColumn)),
    };
    for (int c = 0; c < plan->n_columns; c++) {
        const SourceColumn *source = &plan->columns[c];
        char *reason = reason_to_leave_out(builder, c);

        encoding->columns[c] = (EncodedColumn){
            source->name, source->kind, source->type_name, builder->state->columns[c].n_dense,
            reason,       NULL};
        if (!reason)
            add_column_features(builder, c);
        else if (is_first_notice(builder->notices, "left out", source->name))
            ereport(NOTICE, errmsg("column \"%s\" is left out: %s", source->name, reason));
    }
    if (builder->count > MAX_FEATURES)
        report_too_many_features(builder->count);
    /* One order for any order of rows and columns. Ties between features go to the first. */
    sort_features(builder->features, builder->count);
    encoding->inputs = palloc(builder->count * sizeof(Input));
    for (int j = 0; j < builder->count; j++)
        encoding->inputs[j] = builder->features[j].input;
    return encoding;
}

FeatureSet choose_features(const FitState *state, Notices *notices)
{
    const FitPlan *plan = state->plan;
    FeatureBuilder builder = {.state = state, .notices = notices};
    FeatureSet set = {.layout.offset_column = plan->options->offset ? 1 : SBL_NONE};
    int count = state->data.n_dense - 1;

    if (plan->target) {
        builder.features =
            palloc(((size_t)state->data.n_dense + state->data.n_indicators) * sizeof(Feature));
        set.encoding = encode_columns(&builder);
        count = builder.count;
    }

    int *columns = palloc(count * sizeof(int));

    set.layout.n_features = set.names.count = count;
    set.layout.column = columns;
    set.names.names = palloc(count * sizeof(char *));
    for (int j = 0; j < count; j++) {
        columns[j] = plan->target ? builder.features[j].data_column : j + 1;
        set.names.names[j] =
            plan->target ? builder.features[j].name : array_feature_name(&plan->options->names, j);
    }
    return set;
}

void measure_columns(const sbl_env *env, const sbl_data *data, const FeatureSet *features,
                     const sbl_model *model)
{
    Encoding *encoding = features->encoding;
    const sbl_posterior *posterior = model->outputs;

    if (!encoding || model->kernel)
        return;

    int *inputs = palloc(posterior->n_relevant * sizeof(int));

    encoding->n_outputs = model->n_outputs;
    for (int c = 0; c < encoding->n_columns; c++) {
        EncodedColumn *column = &encoding->columns[c];
        int count = 0;

        for (int k = 0; has_several_parts(column) && k < posterior->n_relevant; k++) {
            if (encoding->inputs[posterior->relevant[k]].column == c)
                inputs[count++] = posterior->relevant[k];
        }
        if (count > 1)
            column->effect_variances =
                sbl_training_variances(env, data, &features->layout, model, inputs, count);
    }
}

static bool keep_by_name(const FeatureSet *features, const char *name, bool *keep)
{
    const Encoding *encoding = features->encoding;
    bool found = false;

    for (int j = 0; j < features->names.count; j++) {
        if (strcmp(features->names.names[j], name) == 0 ||
            (encoding && strcmp(encoding->columns[encoding->inputs[j].column].name, name) == 0))
            keep[j] = found = true;
    }
    return found;
}

/* Whether other rows could give the column a feature whose name goes on with `rest`. */
static bool could_give(const EncodedColumn *column, const char *rest)
{
    const char *after_index = strchr(rest, ']');

    if (*rest == '\0' || strcmp(rest, " is null") == 0)
        return true;
    if (column->kind == COLUMN_CATEGORY)
        return *rest == '=';
    if (column->kind == COLUMN_ARRAY)
        return *rest == '[' && after_index &&
               (column->n_numbers == 0 || strcmp(after_index, "] is null") == 0);
    for (int s = 0; s < level_sets_of(column->kind); s++) {
        char *prefix = psprintf(" %s=", date_part_names[s]);

        if (strncmp(rest, prefix, strlen(prefix)) == 0)
            return true;
    }
    return false;
}

/* A feature that one group lacks is no error: its column shows that the name is right. */
static bool names_absent_feature(const Encoding *encoding, const char *name)
{
    for (int c = 0; encoding && c < encoding->n_columns; c++) {
        const EncodedColumn *column = &encoding->columns[c];
        size_t length = strlen(column->name);

        if (strncmp(name, column->name, length) == 0 && could_give(column, name + length))
            return true;
    }
    return false;
}

bool *resolve_keep(const FeatureSet *features, const FitOptions *options, Notices *notices)
{
    const FeatureList *list = &options->keep;
    int count = features->names.count;

    if (list->n_indices + list->by_name.count == 0)
        return NULL;

    bool *keep = palloc0(count);

    for (int i = 0; i < list->n_indices; i++) {
        if (list->indices[i] > count)
            ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
                    errmsg("option \"keep\" has index %d, but there are %d features",
                           list->indices[i], count));
        keep[list->indices[i] - 1] = true;
    }
    for (int i = 0; i < list->by_name.count; i++) {
        const char *name = list->by_name.names[i];

        CHECK_FOR_INTERRUPTS();
        if (keep_by_name(features, name, keep))
            continue;

        bool is_absent = names_absent_feature(features->encoding, name);

        if (!is_absent || is_first_notice(notices, "keep", name))
            ereport(is_absent ? NOTICE : ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
                    errmsg("option \"keep\" names \"%s\", which is not a feature", name),
                    errhint_nearest(&features->names, name));
    }
    return keep;
}
