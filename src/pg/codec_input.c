/* Reads a state in the format of codec.h. Anyone can write the bytes, so nothing is trusted. */
#include "codec.h"

#include "utils/builtins.h"

static void require(bool holds, const char *part)
{
    if (!holds)
        ereport(ERROR, errcode(ERRCODE_INVALID_BINARY_REPRESENTATION),
                errmsg("statistics are damaged: bad %s", part));
}

/* Checked before anything of that size is allocated. */
static void require_bytes(StringInfo in, double count)
{
    require(count <= in->len - in->cursor, "length");
}

static int get_byte(StringInfo in, int most, const char *part)
{
    require_bytes(in, 1);

    int value = pq_getmsgbyte(in);

    require(value <= most, part);
    return value;
}

static int get_int(StringInfo in, int least, int most, const char *part)
{
    require_bytes(in, 4);

    int value = (int)pq_getmsgint(in, 4);

    require(value >= least && value <= most, part);
    return value;
}

static int64 get_count(StringInfo in, int64 most)
{
    require_bytes(in, 8);

    int64 count = pq_getmsgint64(in);

    require(count >= 0 && count <= most, "count of rows");
    return count;
}

static char *get_string(StringInfo in)
{
    int length = get_int(in, 0, in->len - in->cursor - 4, "length");
    const char *bytes = pq_getmsgbytes(in, length);

    require(!memchr(bytes, 0, length), "string");
    return pg_any_to_server(pnstrdup(bytes, length), length, codec_string_encoding());
}

static void get_doubles(StringInfo in, double *values, size_t count)
{
    require_bytes(in, 8.0 * (double)count);
    codec_copy_words(values, pq_getmsgbytes(in, (int)(count * sizeof(double))), count);
}

static double get_weight(StringInfo in)
{
    double weight;

    get_doubles(in, &weight, 1);
    require(weight >= 0 && isfinite(weight), "weight");
    return weight;
}

static FitPlan *get_plan(StringInfo in)
{
    FitPlan *plan = palloc0(sizeof(FitPlan));
    sbl_family family = get_byte(in, SBL_POISSON, "family");
    char *options = get_string(in);
    bool row_form = get_byte(in, 1, "form");

    plan->options =
        parse_options(strcmp(options, "{}") == 0
                          ? NULL
                          : DatumGetJsonbP(DirectFunctionCall1(jsonb_in, CStringGetDatum(options))),
                      family, row_form);
    if (!row_form)
        return plan;
    plan->target = get_string(in);
    plan->n_columns = get_int(in, 0, MaxTupleAttributeNumber, "number of columns");
    plan->columns = palloc0(plan->n_columns * sizeof(SourceColumn));
    for (int c = 0; c < plan->n_columns; c++) {
        plan->columns[c].name = get_string(in);
        plan->columns[c].kind = get_byte(in, COLUMN_OTHER, "kind of column");
        plan->columns[c].type_name = get_string(in);
        require(c == 0 || compare_as_utf8(plan->columns[c - 1].name, plan->columns[c].name) < 0,
                "order of columns");
    }
    return plan;
}

/* Each dense column and indicator must belong to exactly one source. */
typedef struct Claims {
    bool *taken;
    int size;
    int n_taken;
} Claims;

static int claim(Claims *claims, int number)
{
    require(number >= 0 && number < claims->size && !claims->taken[number], "column number");
    claims->taken[number] = true;
    claims->n_taken++;
    return number;
}

static int get_optional_indicator(StringInfo in, Claims *indicators)
{
    int number = get_int(in, SBL_NONE, PG_INT32_MAX, "column number");

    return number == SBL_NONE ? SBL_NONE : claim(indicators, number);
}

static void get_sketch(StringInfo in, hyperLogLogState *sketch)
{
    for (Size i = 0; i < sketch->nRegisters; i++)
        sketch->hashesArr[i] = get_byte(in, 32, "sketch");
}

static void get_levels(StringInfo in, FitState *state, ColumnKind kind, LevelSet *set,
                       Claims *indicators)
{
    set->n_values = get_count(in, MAX_ROW_COUNT);
    if (get_byte(in, kind == COLUMN_CATEGORY, "sketch")) {
        levels_to_sketch(state->memory->context, set);
        get_sketch(in, &set->sketch->all);
        get_sketch(in, &set->sketch->numeric);
        return;
    }
    set->null_number = get_optional_indicator(in, indicators);
    require(kind == COLUMN_CATEGORY || set->null_number == SBL_NONE, "level");

    int most = kind == COLUMN_CATEGORY ? state->plan->options->max_levels : HOURS_PER_DAY;

    for (int left = get_int(in, 0, most, "number of levels"); left > 0; left--) {
        char *text = get_string(in);
        LevelEntry *entry =
            level_enter(state->memory->context, set, (Level){text, (int)strlen(text)});

        require(entry->number == SBL_NONE, "level");
        entry->number = claim(indicators, get_int(in, 0, PG_INT32_MAX, "column number"));
        pfree(text);
    }
}

static void get_columns(StringInfo in, FitState *state)
{
    sbl_data *data = &state->data;
    Claims dense = {.taken = palloc0(data->n_dense), .size = data->n_dense};
    Claims indicators = {.taken = palloc0(data->n_indicators), .size = data->n_indicators};

    for (int d = 0; d < first_feature_column(state->plan); d++)
        claim(&dense, d);
    data->missing = SBL_NEW(&state->memory->env, int, data->n_dense);
    for (int d = 0; d < data->n_dense; d++)
        data->missing[d] = SBL_NONE;
    for (int c = 0; c < state->plan->n_columns; c++) {
        ColumnKind kind = state->plan->columns[c].kind;
        ColumnState *column = &state->columns[c];

        if (kind == COLUMN_ARRAY) {
            column->first_dense = get_int(in, 0, data->n_dense, "column number");
            column->n_dense = get_int(in, 0, data->n_dense, "length of array");
        }
        for (int i = 0; i < column->n_dense; i++)
            data->missing[claim(&dense, column->first_dense + i)] =
                get_optional_indicator(in, &indicators);
        for (int s = 0; s < level_sets_of(kind); s++)
            get_levels(in, state, kind, &column->sets[s], &indicators);
    }
    require(dense.n_taken == dense.size && indicators.n_taken == indicators.size, "columns");
}

static void get_moments(StringInfo in, FitState *state, int64 n_rows)
{
    sbl_data *data = &state->data;
    size_t n = data->n_dense;

    require(!data->keep_rows && n_rows > 0 && n > 0, "moments");
    require_bytes(in, (double)n * (4.0 * (double)n + 8.0 * data->n_indicators));
    data->weight_sum = get_weight(in);
    data->weight_square_sum = get_weight(in);
    sbl_data_flush(&state->memory->env, data);

    sbl_moments *moments = data->moments;

    data->n_rows = moments->n_rows = n_rows;
    moments->weight = get_weight(in);
    codec_transfer_moments(in, state, moments, get_doubles);
    for (int l = 0; l < moments->n_indicators; l++)
        moments->indicator_rows[l] = get_count(in, n_rows);
}

static void get_rows(StringInfo in, const sbl_env *env, sbl_data *data, int64 n_rows)
{
    bool weighted = get_byte(in, 1, "weight");
    int32 *list = palloc(data->n_indicators * sizeof(int32));

    require(n_rows == 0 || data->n_dense > 0, "count of rows");
    require_bytes(in, 8.0 * (double)n_rows * data->n_dense);
    for (int64 row = 0; row < n_rows; row++) {
        double *values = sbl_data_next_row(env, data);
        int n_on = 0;

        get_doubles(in, values, data->n_dense);
        for (int d = 0; d < data->n_dense; d++)
            require(isfinite(values[d]) ||
                        (isnan(values[d]) && data->missing && data->missing[d] != SBL_NONE),
                    "value");

        double weight = weighted ? get_weight(in) : 1;

        while (data->n_indicators > 0) {
            int indicator = get_int(in, SBL_END_OF_ROW, data->n_indicators - 1, "level");

            if (indicator == SBL_END_OF_ROW)
                break;
            require(n_on < data->n_indicators, "level");
            list[n_on++] = indicator;
        }
        sbl_data_commit_row(env, data, weight, list, n_on);
    }
}

static void check_envelope(StringInfo in)
{
    require_bytes(in, 2 + 4);

    int format = (int)pq_getmsgint(in, 2);
    uint32 stored;

    in->len -= 4;
    memcpy(&stored, in->data + in->len, 4);
    require(pg_ntoh32(stored) == checksum_of(in->data, in->len), "checksum");
    if (format != STATS_FORMAT)
        ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
                errmsg("statistics have format %d, but this version of sbl reads format %d", format,
                       STATS_FORMAT));
}

FitState *state_decode(FitMemory *memory, const char *bytes, size_t length)
{
    StringInfoData in = {.data = (char *)bytes, .len = (int)length};

    check_envelope(&in);

    MemoryContext caller = MemoryContextSwitchTo(memory->context);
    FitState *state = state_create(memory, get_plan(&in));
    const NameList *names = &state->plan->options->names;
    sbl_data *data = &state->data;

    MemoryContextSwitchTo(caller);
    state->rows_skipped = get_count(&in, MAX_ROW_COUNT);
    state->rows_with_null_element = get_count(&in, state->rows_skipped);

    int64 n_rows = get_count(&in, MAX_ROW_COUNT);

    data->n_dense = get_int(&in, 0, MAX_FEATURES + 1, "number of features");
    data->n_indicators =
        get_int(&in, 0, state->plan->target ? (in.len - in.cursor) / 4 : 0, "number of levels");
    if (state->plan->target)
        get_columns(&in, state);
    else
        require(data->n_dense == 0 ||
                    (data->n_dense > 1 && (names->count == 0 || names->count == data->n_dense - 1)),
                "number of features");
    if (get_byte(&in, 1, "moments"))
        get_moments(&in, state, n_rows);
    else
        get_rows(&in, &memory->env, data, n_rows);
    require(in.cursor == in.len, "length");
    return state;
}
