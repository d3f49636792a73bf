/* Writes a state in the format of codec.h. */
#include "codec.h"

static void put_string(StringInfo out, const char *text)
{
    const char *utf8 = pg_server_to_any(text, (int)strlen(text), codec_string_encoding());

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
    codec_copy_words(out->data + out->len, values, count);
    out->len += (int)(count * sizeof(double));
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

static void put_moments(StringInfo out, const FitState *state, const sbl_moments *moments)
{
    size_t n = moments->n_dense;

    reserve_doubles(out, n * (n + 7) / 2);
    pq_sendfloat8(out, moments->weight);
    codec_transfer_moments(out, state, moments, put_doubles);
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
    pq_sendint32(&out, checksum_of(VARDATA(out.data), out.len - VARHDRSZ));
    return pq_endtypsend(&out);
}
