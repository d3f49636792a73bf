/* Adds one row of either form to a state. */
#include "state.h"

/* Rows with up to this many indicators need no allocation. */
#define SHORT_LIST 256
#define ROWS_BETWEEN_CHECKS 4096

/* Whether the row counts. */
static inline bool check_weight(FitState *state, double weight)
{
    if (likely(weight > 0 && weight <= 1e100))
        return true;
    if (weight == 0) {
        state->rows_skipped++;
        return false;
    }
    if (!isfinite(weight))
        report_not_finite("row weight", weight);
    if (weight < 0)
        ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
                errmsg("row weight %g is negative", weight));
    ereport(ERROR, errcode(ERRCODE_NUMERIC_VALUE_OUT_OF_RANGE),
            errmsg("row weight %g is above 1e100", weight));
    pg_unreachable();
}

/* Refuses a fit of classes or counts as soon as the rows so far are too many to solve. */
static void require_room_to_solve(const FitState *state)
{
    const sbl_data *data = &state->data;
    const sbl_env *env = &state->memory->env;

    if (data->n_rows % ROWS_BETWEEN_CHECKS == 0 && !state->plan->options->settings.kernel)
        env->require_memory(env->context, sbl_laplace_memory(data));
}

static double check_count(double count)
{
    if (count < 0)
        ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
                errmsg("count %g is negative", count));
    if (count > SBL_MAX_COUNT)
        ereport(ERROR, errcode(ERRCODE_NUMERIC_VALUE_OUT_OF_RANGE),
                errmsg("count %g is above %g", count, SBL_MAX_COUNT));
    return count;
}

/* The row's entry in dense column 0. `attribute` is NULL in the array form. */
static inline double read_target(FitState *state, const Attribute *attribute, Datum value)
{
    sbl_family family = state->plan->options->settings.family;

    if (family != SBL_GAUSSIAN)
        require_room_to_solve(state);
    if (family == SBL_CLASSES)
        return label_number(state->labels, value);

    double target = attribute ? read_number(attribute, value) : DatumGetFloat8(value);

    if (unlikely(!isfinite(target)))
        report_not_finite("target", target);
    return family == SBL_POISSON ? check_count(target) : target;
}

static pg_noinline void start_arrays(FitState *state, int length)
{
    const NameList *names = &state->plan->options->names;

    if (state->data.n_dense > 0)
        ereport(
            ERROR, errcode(ERRCODE_ARRAY_SUBSCRIPT_ERROR),
            errmsg("feature array has %d elements, expected %d", length, state->data.n_dense - 1),
            errdetail("The first row of this group had %d elements.", state->data.n_dense - 1));
    if (length == 0)
        ereport(ERROR, errcode(ERRCODE_ARRAY_SUBSCRIPT_ERROR), errmsg("feature array is empty"));
    if (length > MAX_FEATURES)
        report_too_many_features(length);
    if (names->count > 0 && names->count != length)
        ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
                errmsg("option \"names\" has %d names, but the feature array has %d elements",
                       names->count, length));
    state->data.n_dense = length + 1;
}

static pg_noinline void report_bad_element(const FitState *state, const double *values)
{
    int feature = 0;

    while (isfinite(values[feature]))
        feature++;
    report_not_finite(
        psprintf("feature \"%s\"", array_feature_name(&state->plan->options->names, feature)),
        values[feature]);
}

static inline Datum fetch_array(FitState *state, Datum array)
{
    return VARATT_IS_EXTERNAL_ONDISK(DatumGetPointer(array))
               ? read_toasted(&state->memory->toast_reader, array)
               : array;
}

static pg_attribute_always_inline void add_array(FitState *state, FeatureArray array, Datum y,
                                                 double weight)
{
    const sbl_env *env = &state->memory->env;

    if (unlikely(array.length + 1 != state->data.n_dense))
        start_arrays(state, array.length);
    if (unlikely(array.present != NULL)) {
        state->rows_skipped++;
        state->rows_with_null_element++;
        return;
    }

    double *values = sbl_data_next_row(env, &state->data);

    /* The row's header lies just before its array. */
    prefetch_next_page(&state->memory->page_order, array.values - CACHE_LINE,
                       CACHE_LINE + array.length * sizeof(double));
    values[0] = read_target(state, NULL, y);
    if (unlikely(!sbl_copy_finite(values + 1, array.values, array.length)))
        report_bad_element(state, values + 1);
    sbl_data_commit_row(env, &state->data, weight, NULL, 0);
}

void state_add_array(FitState *state, Datum x, Datum y, double weight)
{
    if (check_weight(state, weight))
        add_array(state, read_feature_array(fetch_array(state, x)), y, weight);
}

void state_add_arrays(FitState *state, const ArrayRow *rows, int count)
{
    for (const ArrayRow *row = rows; row < rows + count; row++) {
        if (check_weight(state, row->weight))
            add_array(state, row->features, row->target, row->weight);
    }
}

static bool is_null(const RowReader *reader, const Attribute *attribute)
{
    return attribute && reader->nulls[attribute->position];
}

static double number_in(const RowReader *reader, const Attribute *attribute)
{
    return read_number(attribute, reader->values[attribute->position]);
}

/* Arrays set the width of the data, so they are measured before a row is begun. */
static void size_new_arrays(FitState *state)
{
    const FitPlan *plan = state->plan;

    for (int c = 0; c < plan->n_columns; c++) {
        const Attribute *attribute = plan->columns[c].attribute;
        Cell cell;

        if (attribute->kind != COLUMN_ARRAY || state->columns[c].n_dense > 0 ||
            is_null(plan->reader, attribute))
            continue;
        read_cell(attribute, COLUMN_ARRAY, plan->reader->values[attribute->position], &cell);
        if (cell.n_numbers > 0)
            state_size_array(state, c, cell.n_numbers);
    }
}

typedef struct RowDraft {
    double *values;
    int32 *indicators;
    int n_indicators;
} RowDraft;

static void put_number(FitState *state, RowDraft *draft, int dense, double number)
{
    draft->values[dense] = number;
    if (isnan(number))
        draft->indicators[draft->n_indicators++] =
            sbl_data_missing_indicator(&state->memory->env, &state->data, dense);
}

static void put_level(FitState *state, RowDraft *draft, LevelSet *set, const Level *level)
{
    int indicator = state_level_indicator(state, set, level);

    set->n_values += level != NULL;
    if (indicator != SBL_NONE)
        draft->indicators[draft->n_indicators++] = indicator;
}

static pg_noinline void put_column(FitState *state, RowDraft *draft, const SourceColumn *source,
                                   ColumnState *column)
{
    const RowReader *reader = state->plan->reader;
    bool null = reader->nulls[source->position];
    Datum value = reader->values[source->position];
    Cell cell;

    if (!null && source->kind == COLUMN_ARRAY)
        value = fetch_array(state, value);
    if (!null)
        read_cell(source->attribute, source->kind, value, &cell);
    /* An empty array says as little as a NULL one. */
    null = null || (source->kind == COLUMN_ARRAY && cell.n_numbers == 0);
    if (!null && cell.n_numbers != column->n_dense)
        ereport(ERROR, errcode(ERRCODE_ARRAY_SUBSCRIPT_ERROR),
                errmsg("array in column \"%s\" has %d elements, expected %d", source->name,
                       cell.n_numbers, column->n_dense));
    if (null ||
        !sbl_copy_finite(draft->values + column->first_dense, cell.numbers, cell.n_numbers)) {
        for (int i = 0; i < column->n_dense; i++)
            put_number(state, draft, column->first_dense + i, null ? NAN : cell.numbers[i]);
    }
    for (int s = 0; !null && s < level_sets_of(source->kind); s++)
        put_level(state, draft, &column->sets[s], &cell.levels[s]);
    if (null && source->kind == COLUMN_CATEGORY)
        put_level(state, draft, column->sets, NULL);
}

static void put_columns(FitState *state, RowDraft *draft)
{
    const SourceColumn *source = state->plan->columns;
    const SourceColumn *end = source + state->plan->n_columns;
    const Datum *values = state->plan->reader->values;
    const bool *nulls = state->plan->reader->nulls;
    double *numbers = draft->values;

    for (ColumnState *column = state->columns; source < end; source++, column++) {
        if (likely(source->number_type && !nulls[source->position])) {
            double number = number_to_double(source->number_type, values[source->position]);

            if (unlikely(!isfinite(number)))
                report_bad_number(source->attribute, number);
            numbers[column->first_dense] = number;
        } else if (source->is_text && !nulls[source->position]) {
            Level level = level_of_text(values[source->position]);

            put_level(state, draft, column->sets, &level);
        } else if (source->kind < COLUMN_KEY) {
            put_column(state, draft, source, column);
        }
    }
}

void state_add_row(FitState *state)
{
    const FitPlan *plan = state->plan;
    const sbl_env *env = &state->memory->env;
    RowReader *reader = plan->reader;

    if (is_null(reader, plan->target_attribute) || is_null(reader, plan->weight_attribute) ||
        is_null(reader, plan->offset_attribute)) {
        state->rows_skipped++;
        return;
    }

    double weight = plan->weight_attribute ? number_in(reader, plan->weight_attribute) : 1;

    if (!check_weight(state, weight))
        return;
    if (plan->has_arrays)
        size_new_arrays(state);

    int32 short_list[SHORT_LIST];
    int most_indicators = state->data.n_dense + MAX_LEVEL_SETS * plan->n_columns;
    int n_known = state->data.n_indicators;
    RowDraft draft = {
        .values = sbl_data_next_row(env, &state->data),
        .indicators =
            most_indicators <= SHORT_LIST ? short_list : palloc(most_indicators * sizeof(int32)),
    };

    draft.values[0] = read_target(state, plan->target_attribute,
                                  reader->values[plan->target_attribute->position]);
    if (plan->offset_attribute)
        draft.values[1] = number_in(reader, plan->offset_attribute);
    put_columns(state, &draft);
    sbl_data_commit_row(env, &state->data, weight, draft.indicators, draft.n_indicators);
    if (state->data.n_indicators > n_known)
        state_limit_levels(state);
}
