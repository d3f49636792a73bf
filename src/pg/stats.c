/* The SQL functions that gather, add, decay and solve statistics. */
#include "stats.h"

#include "funcapi.h"
#include "utils/builtins.h"

/* The text form takes two characters a byte, and must fit in a value too, or pg_dump would fail. */
#define MAX_STORED_BYTES (MaxAllocSize / 2 - 1024)
/* The solver needs the sum of the squared weights. */
#define MAX_TOTAL_WEIGHT 1e150

void refuse_kept_rows(bool needs_rows)
{
    if (unlikely(needs_rows))
        ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
                errmsg("only a linear regression can be fitted from statistics"),
                errdetail("Kernel, Poisson and class models need the rows themselves."),
                errhint("Fit the rows, or a sample of them, in one aggregate."));
}

FitState *stats_argument(FunctionCallInfo fcinfo, int argument, FitMemory *memory)
{
    bytea *flat = PG_GETARG_BYTEA_PP(argument);
    FitState *state = state_decode(memory, VARDATA_ANY(flat), VARSIZE_ANY_EXHDR(flat));

    PG_FREE_IF_COPY(flat, argument);
    refuse_kept_rows(state->data.keep_rows);
    return state;
}

/* Flattens a state as the function's result, and frees the scratch memory. */
static Datum stats_result(FunctionCallInfo fcinfo, const FitState *state, FitMemory *scratch)
{
    bytea *flat = state->data.n_rows > 0 ? state_encode(state) : NULL;

    MemoryContextDelete(scratch->context);
    if (!flat)
        PG_RETURN_NULL();
    if (VARSIZE(flat) > MAX_STORED_BYTES)
        ereport(ERROR, errcode(ERRCODE_PROGRAM_LIMIT_EXCEEDED),
                errmsg("statistics take %d MB, but a value that can be dumped holds under 512 MB",
                       (int)(VARSIZE(flat) >> 20)),
                errhint("Use fewer than 11,500 features, or fit the rows with sbl_fit."));
    PG_RETURN_BYTEA_P(flat);
}

PG_FUNCTION_INFO_V1(sbl_stats_final);
Datum sbl_stats_final(PG_FUNCTION_ARGS)
{
    FitMemory *scratch = fit_memory_create(CurrentMemoryContext);
    FitState *state = state_if_expanded(PG_GETARG_DATUM(0));

    if (!state)
        state = stats_argument(fcinfo, 0, scratch);
    refuse_kept_rows(state->data.keep_rows);
    /* This leaves the state's meaning as it is, and saves a copy of its moments. */
    if (state->data.moments)
        sbl_data_flush(&state->memory->env, &state->data);
    /* Otherwise sbl_solve warns, once for all the parts. */
    if (state->data.n_rows == 0)
        warn_of_lost_rows(state);
    return stats_result(fcinfo, state, scratch);
}

PG_FUNCTION_INFO_V1(sbl_stats_add);
Datum sbl_stats_add(PG_FUNCTION_ARGS)
{
    if (PG_ARGISNULL(0) && PG_ARGISNULL(1))
        PG_RETURN_NULL();
    if (PG_ARGISNULL(0) || PG_ARGISNULL(1))
        return PG_GETARG_DATUM(PG_ARGISNULL(0) ? 1 : 0);

    FitMemory *scratch = fit_memory_create(CurrentMemoryContext);
    FitState *sum = stats_argument(fcinfo, 0, scratch);
    FitState *other = stats_argument(fcinfo, 1, scratch);

    state_merge(sum, other);
    sbl_data_free(&scratch->env, &other->data);
    return stats_result(fcinfo, sum, scratch);
}

PG_FUNCTION_INFO_V1(sbl_decay);
Datum sbl_decay(PG_FUNCTION_ARGS)
{
    double factor = PG_GETARG_FLOAT8(1);

    if (!(factor >= 0 && isfinite(factor)))
        ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
                errmsg("decay factor must be finite and not negative"),
                errdetail("Found %g.", factor));

    FitMemory *scratch = fit_memory_create(CurrentMemoryContext);
    FitState *state = stats_argument(fcinfo, 0, scratch);

    if (factor * state->data.weight_sum > MAX_TOTAL_WEIGHT)
        ereport(ERROR, errcode(ERRCODE_NUMERIC_VALUE_OUT_OF_RANGE),
                errmsg("decay factor %g takes the total row weight above %g", factor,
                       MAX_TOTAL_WEIGHT));
    sbl_data_decay(&scratch->env, &state->data, factor);
    /* A row of weight 0 is skipped. */
    if (state->data.weight_sum == 0)
        state->data.n_rows = 0;
    return stats_result(fcinfo, state, scratch);
}

static Jsonb *concatenate(Jsonb *left, Jsonb *right)
{
    if (!left || !right)
        return left ? left : right;
    return DatumGetJsonbP(
        DirectFunctionCall2(jsonb_concat, JsonbPGetDatum(left), JsonbPGetDatum(right)));
}

static Jsonb *option_value(Jsonb *options, const char *key)
{
    JsonbValue *value = options ? json_field(&options->root, key) : NULL;

    return value ? JsonbValueToJsonb(value) : NULL;
}

/* Later options replace earlier ones, except that excluded columns add up. */
static Jsonb *combine_options(Jsonb *early, Jsonb *late)
{
    static const char *const fixed[] = {"categorical", "weight", "max_levels"};
    Jsonb *combined = concatenate(early, late);
    Jsonb *excluded = option_value(early, "exclude");

    for (size_t i = 0; i < lengthof(fixed); i++) {
        if (!options_are_equal(option_value(early, fixed[i]), option_value(combined, fixed[i])))
            ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
                    errmsg("option \"%s\" cannot change once the rows are gathered", fixed[i]),
                    errdetail("The statistics have the options %s.", options_text(early)),
                    errhint("Give it to sbl_stats_agg."));
    }
    if (!excluded || options_are_equal(excluded, option_value(combined, "exclude")))
        return combined;

    JsonWriter writer = {0};

    json_begin_object(&writer, NULL);
    json_put_jsonb(&writer, "exclude", concatenate(excluded, option_value(late, "exclude")));
    return concatenate(combined, JsonbValueToJsonb(json_end_object(&writer)));
}

static void check_late_options(const FitState *state, const FitOptions *options)
{
    const FitPlan *plan = state->plan;
    NameList columns = {plan->n_columns, palloc(plan->n_columns * sizeof(char *))};

    refuse_kept_rows(sbl_needs_rows(&options->settings));
    if (options->names.count > 0 && options->names.count != state->data.n_dense - 1)
        ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
                errmsg("option \"names\" has %d names, but the statistics have %d features",
                       options->names.count, state->data.n_dense - 1));
    for (int c = 0; c < plan->n_columns; c++)
        columns.names[c] = plan->columns[c].name;
    for (int i = 0; i < options->exclude.count; i++) {
        const char *name = options->exclude.names[i];

        if (find_source_column(plan, name) < 0 && find_name(&plan->options->exclude, name) < 0)
            ereport(ERROR, errcode(ERRCODE_UNDEFINED_COLUMN),
                    errmsg("option \"exclude\" names \"%s\", which is not a feature column of the "
                           "statistics",
                           name),
                    errhint_nearest(&columns, name));
    }
}

/* The same data under more options. Excluded columns stay in it, but nothing points to them. */
static const FitState *with_options(const FitState *state, Jsonb *late)
{
    const FitPlan *early = state->plan;
    bool row_form = early->target != NULL;
    FitState *view = SBL_COPY(&plain_env, FitState, state, 1);
    FitPlan *plan = SBL_COPY(&plain_env, FitPlan, early, 1);

    /* On their own first, so that an error shows them as they were given. */
    parse_options(late, SBL_GAUSSIAN, row_form);
    plan->options =
        parse_options(combine_options(early->options->json, late), SBL_GAUSSIAN, row_form);
    check_late_options(state, plan->options);
    plan->n_columns = 0;
    plan->columns = palloc(early->n_columns * sizeof(SourceColumn));
    view->plan = plan;
    view->columns = palloc(early->n_columns * sizeof(ColumnState));
    for (int c = 0; c < early->n_columns; c++) {
        if (find_name(&plan->options->exclude, early->columns[c].name) >= 0)
            continue;
        view->columns[plan->n_columns] = state->columns[c];
        plan->columns[plan->n_columns++] = early->columns[c];
    }
    return view;
}

PG_FUNCTION_INFO_V1(sbl_solve);
Datum sbl_solve(PG_FUNCTION_ARGS)
{
    if (PG_ARGISNULL(0))
        PG_RETURN_NULL();

    FitMemory *scratch = fit_memory_create(CurrentMemoryContext);
    const FitState *state = stats_argument(fcinfo, 0, scratch);
    Jsonb *options = PG_ARGISNULL(1) ? NULL : PG_GETARG_JSONB_P(1);

    if (!options_are_equal(options, NULL))
        state = with_options(state, options);

    Datum model = solve_to_result(fcinfo, state, state->plan->options, scratch);

    MemoryContextDelete(scratch->context);
    return model;
}

PG_FUNCTION_INFO_V1(sbl_stats_info);
Datum sbl_stats_info(PG_FUNCTION_ARGS)
{
    FitMemory *scratch = fit_memory_create(CurrentMemoryContext);
    const FitState *state = stats_argument(fcinfo, 0, scratch);
    const FitPlan *plan = state->plan;
    Datum values[] = {
        Int64GetDatum(state->data.n_rows),
        Int64GetDatum(state->rows_skipped),
        Float8GetDatum(state->data.weight_sum),
        plan->target ? CStringGetTextDatum(plan->target) : 0,
        DirectFunctionCall1(jsonb_in, CStringGetDatum(options_text(plan->options->json))),
    };
    bool nulls[] = {false, false, false, !plan->target, false};

    MemoryContextDelete(scratch->context);
    return HeapTupleGetDatum(heap_form_tuple(result_descriptor(fcinfo), values, nulls));
}
