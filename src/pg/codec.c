/*
 * The one byte format of a state. Integers and doubles are big-endian, and a string is its length
 * and then UTF-8. In order:
 *
 *   format, family, options as JSON, whether it is the row form, and if so the target and each
 *   column's name, kind and type; the skipped rows; the data's shape and totals; where each
 *   column's numbers are, and its levels; either moments or rows; a CRC-32C of all that.
 *
 * Rows are written only while there are fewer of them than columns, or if the model needs them.
 * Two levels of one column never share a row, so the weight of such a pair is not written.
 */
#include "stats.h"

#include "libpq/pqformat.h"
#include "mb/pg_wchar.h"
#include "miscadmin.h"
#include "port/pg_crc32c.h"
#include "utils/builtins.h"

#define STATS_FORMAT 1

static uint32 checksum(const char *bytes, size_t length)
{
    pg_crc32c crc;

    INIT_CRC32C(crc);
    COMP_CRC32C(crc, bytes, length);
    FIN_CRC32C(crc);
    return crc;
}

/* The bytes of an SQL_ASCII database are in no known encoding, so they pass as they are. */
static int string_encoding(void)
{
    return GetDatabaseEncoding() == PG_SQL_ASCII ? PG_SQL_ASCII : PG_UTF8;
}

static void put_string(StringInfo out, const char *text)
{
    const char *utf8 = pg_server_to_any(text, (int)strlen(text), string_encoding());

    pq_sendint32(out, strlen(utf8));
    appendStringInfoString(out, utf8);
}

static void reserve_doubles(StringInfo out, size_t count)
{
    if (count > (MaxAllocSize - out->len) / sizeof(double) - 1)
        ereport(ERROR, errcode(ERRCODE_PROGRAM_LIMIT_EXCEEDED),
                errmsg("statistics of this fit exceed the 1 GB that a value can hold"),
                errhint("Use fewer features or rows. If this is a parallel query, set "
                        "max_parallel_workers_per_gather to 0."));
    enlargeStringInfo(out, (int)(count * sizeof(double)));
}

static void put_doubles(StringInfo out, double *values, size_t count)
{
    reserve_doubles(out, count);
    CHECK_FOR_INTERRUPTS();
    for (size_t i = 0; i < count; i++) {
        uint64 bits;

        memcpy(&bits, values + i, sizeof(bits));
        pq_writeint64(out, bits);
    }
}

static void put_plan(StringInfo out, const FitPlan *plan)
{
    pq_sendbyte(out, plan->options->settings.family);
    put_string(out, options_text(plan->options->json));
    pq_sendbyte(out, plan->target != NULL);
    if (!plan->target)
        return;
    put_string(out, plan->target);
    pq_sendint32(out, plan->n_columns);
    for (int c = 0; c < plan->n_columns; c++) {
        put_string(out, plan->columns[c].name);
        pq_sendbyte(out, plan->columns[c].kind);
        put_string(out, plan->columns[c].type_name);
    }
}

static void put_levels(StringInfo out, const LevelSet *set)
{
    LevelEntry *entries = levels_sorted(set);

    pq_sendint64(out, set->n_values);
    pq_sendbyte(out, set->sketch != NULL);
    if (set->sketch) {
        pq_sendbytes(out, (char *)set->sketch->all.hashesArr, (int)set->sketch->all.nRegisters);
        pq_sendbytes(out, (char *)set->sketch->numeric.hashesArr, (int)set->sketch->all.nRegisters);
        return;
    }
    pq_sendint32(out, set->null_number);
    pq_sendint32(out, level_count(set));
    for (int i = 0; i < level_count(set); i++) {
        put_string(out, entries[i].level.text);
        pq_sendint32(out, entries[i].number);
    }
}

/* For each indicator, a number that it shares only with the other levels of its set. */
static int *number_level_sets(const FitState *state)
{
    int *set_of = palloc(state->data.n_indicators * sizeof(int));

    for (int l = 0; l < state->data.n_indicators; l++)
        set_of[l] = l;
    for (int c = 0; c < state->plan->n_columns; c++) {
        for (int s = 0; s < level_sets_of(state->plan->columns[c].kind); s++) {
            const LevelSet *set = &state->columns[c].sets[s];
            LevelEntry *entries = levels_sorted(set);

            for (int i = 0; i < level_count(set); i++)
                set_of[entries[i].number] = entries[0].number;
            pfree(entries);
        }
    }
    return set_of;
}

/* Moves the stored pairs of each indicator in turn, in runs, through put_doubles or get_doubles. */
static void transfer_pairs(StringInfo buffer, const FitState *state, double *pairs,
                           void (*transfer)(StringInfo, double *, size_t))
{
    int *set_of = number_level_sets(state);

    for (int l = 0; l < state->data.n_indicators; l++) {
        int first = 0;

        for (int k = 0; k <= l + 1; k++) {
            if (k == l || (k < l && set_of[k] != set_of[l]))
                continue;
            if (k > first)
                transfer(buffer, pairs + sbl_pair_index(l, first), k - first);
            first = k + 1;
        }
    }
    pfree(set_of);
}

static void put_moments(StringInfo out, const FitState *state, const sbl_moments *moments)
{
    size_t n = moments->n_dense;

    reserve_doubles(out, n * (n + 7) / 2);
    pq_sendfloat8(out, moments->weight);
    put_doubles(out, moments->mean, n);
    put_doubles(out, moments->minimum, n);
    put_doubles(out, moments->maximum, n);
    for (size_t d = 0; d < n; d++)
        put_doubles(out, moments->comoment + d * (n + 1), n - d);
    put_doubles(out, moments->cross, n * moments->n_indicators);
    transfer_pairs(out, state, moments->pairs, put_doubles);
    for (int l = 0; l < moments->n_indicators; l++)
        pq_sendint64(out, moments->indicator_rows[l]);
}

static void put_rows(StringInfo out, const sbl_data *data)
{
    const sbl_rows *rows = &data->rows;
    const int32_t *list = rows->indicators;

    pq_sendbyte(out, rows->weights != NULL);
    for (int64 row = 0; row < rows->count; row++) {
        put_doubles(out, rows->values + row * data->n_dense, data->n_dense);
        if (rows->weights)
            pq_sendfloat8(out, rows->weights[row]);
        for (; list && *list != SBL_END_OF_ROW; list++)
            pq_sendint32(out, *list);
        if (list)
            list++;
        if (data->n_indicators > 0)
            pq_sendint32(out, SBL_END_OF_ROW);
    }
}

static void put_data(StringInfo out, const FitState *state)
{
    const sbl_env *env = &state->memory->env;
    const sbl_data *data = &state->data;
    sbl_data scratch;

    pq_sendbyte(out, data->n_rows > 0 && sbl_data_is_tall(data));
    if (data->n_rows == 0 || !sbl_data_is_tall(data)) {
        put_rows(out, data);
        return;
    }
    pq_sendfloat8(out, data->weight_sum);
    pq_sendfloat8(out, data->weight_square_sum);
    put_moments(out, state, sbl_data_moments(env, data, &scratch));
    sbl_data_free(env, &scratch);
}

bytea *state_encode(const FitState *state)
{
    const sbl_data *data = &state->data;
    StringInfoData out;

    pq_begintypsend(&out);
    pq_sendint16(&out, STATS_FORMAT);
    put_plan(&out, state->plan);
    pq_sendint64(&out, state->rows_skipped);
    pq_sendint64(&out, state->rows_with_null_element);
    pq_sendint64(&out, data->n_rows);
    pq_sendint32(&out, data->n_dense);
    pq_sendint32(&out, data->n_indicators);
    for (int c = 0; c < state->plan->n_columns; c++) {
        const ColumnState *column = &state->columns[c];

        if (state->plan->columns[c].kind == COLUMN_ARRAY) {
            pq_sendint32(&out, column->first_dense);
            pq_sendint32(&out, column->n_dense);
        }
        for (int i = 0; i < column->n_dense; i++)
            pq_sendint32(&out, data->missing ? data->missing[column->first_dense + i] : SBL_NONE);
        for (int s = 0; s < level_sets_of(state->plan->columns[c].kind); s++)
            put_levels(&out, &column->sets[s]);
    }
    put_data(&out, state);
    pq_sendint32(&out, checksum(VARDATA(out.data), out.len - VARHDRSZ));
    return pq_endtypsend(&out);
}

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
    return pg_any_to_server(pnstrdup(bytes, length), length, string_encoding());
}

static void get_doubles(StringInfo in, double *values, size_t count)
{
    require_bytes(in, 8.0 * (double)count);
    CHECK_FOR_INTERRUPTS();

    const char *bytes = pq_getmsgbytes(in, (int)(count * sizeof(double)));

    for (size_t i = 0; i < count; i++) {
        uint64 bits;

        memcpy(&bits, bytes + i * sizeof(bits), sizeof(bits));
        bits = pg_ntoh64(bits);
        memcpy(values + i, &bits, sizeof(bits));
    }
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
        require(c == 0 || strcmp(plan->columns[c - 1].name, plan->columns[c].name) < 0,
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
    get_doubles(in, moments->mean, n);
    get_doubles(in, moments->minimum, n);
    get_doubles(in, moments->maximum, n);
    for (size_t d = 0; d < n; d++)
        get_doubles(in, moments->comoment + d * (n + 1), n - d);
    get_doubles(in, moments->cross, n * moments->n_indicators);
    transfer_pairs(in, state, moments->pairs, get_doubles);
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
    require(pg_ntoh32(stored) == checksum(in->data, in->len), "checksum");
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
