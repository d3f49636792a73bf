/*
 * Scores a linear model on statistics. Its prediction, with the rules for NULLs and unseen levels,
 * is a linear function of the data's columns: this finds the coefficients.
 */
#include "stats.h"

#include "funcapi.h"
#include "miscadmin.h"

typedef struct Scoring {
    const Model *model;
    const FitState *state;
    sbl_linear_rule rule;
    double *of_indicators; /* their part of the coefficients */
    bool *seen;            /* for each indicator, whether it is one of the model's inputs */
} Scoring;

static _Noreturn void report_unfit(const char *model_has, const char *statistics_have)
{
    ereport(ERROR, errcode(ERRCODE_DATA_EXCEPTION), errmsg("statistics do not match the model"),
            errdetail("The model has %s, and the statistics have %s.", model_has, statistics_have));
    pg_unreachable();
}

static void check_forms(const Model *model, const FitState *state)
{
    const char *target = model->encoding ? model->encoding->target : NULL;

    if (model->core.kernel || model->core.family != SBL_GAUSSIAN)
        ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
                errmsg("only a linear regression can be scored on statistics"),
                errhint("Predict the rows, and use sbl_regression_metrics."));
    if (!same_target(target, state->plan->target))
        report_unfit(describe_target(target), describe_target(state->plan->target));
    if (!target && model->core.n_inputs != state->data.n_dense - 1)
        report_unfit(psprintf("%d features", model->core.n_inputs),
                     psprintf("%d", state->data.n_dense - 1));
}

/* The statistics' column that matches one which the model uses. */
static const ColumnState *matching_column(const FitState *state, const EncodedColumn *encoded)
{
    int c = find_source_column(state->plan, encoded->name);
    const char *wanted = describe_source_column(encoded->kind, encoded->name);

    if (c < 0)
        report_unfit(wanted, "no such column");
    if (state->plan->columns[c].kind != encoded->kind)
        report_unfit(wanted, describe_source_column(state->plan->columns[c].kind, encoded->name));

    const ColumnState *column = &state->columns[c];

    if (column->n_dense > 0 && column->n_dense != encoded->n_numbers)
        report_unfit(psprintf("%s of length %d", wanted, encoded->n_numbers),
                     psprintf("length %d", column->n_dense));
    if (encoded->kind == COLUMN_CATEGORY && column->sets->sketch)
        report_unfit(wanted, "more levels in it than max_levels");
    return column;
}

static int missing_indicator(const Scoring *scoring, int dense)
{
    return scoring->state->data.missing ? scoring->state->data.missing[dense] : SBL_NONE;
}

static void add_number(Scoring *scoring, const ColumnState *column, int j)
{
    const Input *input = &scoring->model->encoding->inputs[j];
    double weight = scoring->model->core.outputs->weights[j];
    double mean = scoring->model->core.input_mean[j];
    int dense = column->first_dense + input->part;

    /* An array that is NULL in every row has no columns. */
    if (column->n_dense == 0) {
        scoring->rule.constant += weight * (input->role == INPUT_VALUE ? mean : 1);
    } else if (input->role == INPUT_VALUE) {
        scoring->rule.coefficients[dense] = weight;
        scoring->rule.if_missing[dense] = mean;
    } else if (missing_indicator(scoring, dense) != SBL_NONE) {
        scoring->of_indicators[missing_indicator(scoring, dense)] += weight;
    }
}

/* The indicator that is on where the input is 1, or SBL_NONE. */
static int indicator_of(const Scoring *scoring, const ColumnState *column, const Input *input)
{
    if (input->role == INPUT_LEVEL) {
        const LevelEntry *entry = level_find(&column->sets[input->part],
                                             (Level){input->level, (int)strlen(input->level)});

        return entry ? entry->number : SBL_NONE;
    }
    if (input->role == INPUT_NULL_LEVEL)
        return column->sets->null_number;
    return input->role == INPUT_MISSING && column->n_dense > 0
               ? missing_indicator(scoring, column->first_dense + input->part)
               : SBL_NONE;
}

static void add_if_unseen(Scoring *scoring, int indicator, double effect)
{
    if (indicator != SBL_NONE && !scoring->seen[indicator])
        scoring->of_indicators[indicator] += effect;
}

static void add_level(Scoring *scoring, const ColumnState *column, int j)
{
    const Input *input = &scoring->model->encoding->inputs[j];
    const LevelSet *set = &column->sets[input->role == INPUT_LEVEL ? input->part : 0];
    LevelEntry *entries = levels_sorted(set);
    double weight = scoring->model->core.outputs->weights[j];
    double mean_effect = weight * scoring->model->core.input_mean[j];
    int own = indicator_of(scoring, column, input);

    if (own != SBL_NONE)
        scoring->of_indicators[own] += weight;
    for (int i = 0; i < level_count(set); i++)
        add_if_unseen(scoring, entries[i].number, mean_effect);
    /* A date's NULLs are marked on its number. */
    add_if_unseen(scoring,
                  column->n_dense > 0 ? missing_indicator(scoring, column->first_dense)
                                      : set->null_number,
                  mean_effect);
    pfree(entries);
}

static void add_row_inputs(Scoring *scoring)
{
    const Model *model = scoring->model;
    const Encoding *encoding = model->encoding;
    const ColumnState **columns = palloc0(encoding->n_columns * sizeof(ColumnState *));

    for (int u = 0; u < model->n_used; u++) {
        int c = encoding->inputs[model->used[u]].column;

        columns[c] = matching_column(scoring->state, &encoding->columns[c]);
    }
    for (int j = 0; j < model->core.n_inputs; j++) {
        const Input *input = &encoding->inputs[j];
        int indicator = columns[input->column]
                            ? indicator_of(scoring, columns[input->column], input)
                            : SBL_NONE;

        if (indicator != SBL_NONE)
            scoring->seen[indicator] = true;
    }
    for (int u = 0; u < model->n_used; u++) {
        const Input *input = &encoding->inputs[model->used[u]];

        CHECK_FOR_INTERRUPTS();
        if (is_level(input))
            add_level(scoring, columns[input->column], model->used[u]);
        else
            add_number(scoring, columns[input->column], model->used[u]);
    }
}

PG_FUNCTION_INFO_V1(sbl_score);
Datum sbl_score(PG_FUNCTION_ARGS)
{
    const Model *model = cached_model(fcinfo);
    FitMemory *scratch = fit_memory_create(CurrentMemoryContext);
    const FitState *state = stats_argument(fcinfo, 1, scratch);
    const sbl_env *env = &scratch->env;
    const sbl_data *data = &state->data;

    check_forms(model, state);
    if (data->n_rows == 0)
        PG_RETURN_NULL();

    Scoring scoring = {
        .model = model,
        .state = state,
        .rule.constant = model->core.outputs->intercept,
        .rule.if_missing = SBL_ZEROS(env, double, data->n_dense),
        .rule.coefficients = SBL_ZEROS(env, double, (size_t)data->n_dense + data->n_indicators),
        .seen = SBL_ZEROS(env, bool, data->n_indicators),
    };

    scoring.of_indicators = scoring.rule.coefficients + data->n_dense;
    if (model->encoding)
        add_row_inputs(&scoring);
    else
        memcpy(scoring.rule.coefficients + 1, model->core.outputs->weights,
               model->core.n_inputs * sizeof(double));

    double rmse;
    double r2;

    if (sbl_linear_errors(env, data, &scoring.rule, &rmse, &r2) != SBL_OK || !isfinite(rmse))
        report_out_of_range();

    Datum values[] = {Int64GetDatum(data->n_rows), Float8GetDatum(rmse), Float8GetDatum(r2)};
    bool nulls[] = {false, false, isnan(r2)};

    MemoryContextDelete(scratch->context);
    return HeapTupleGetDatum(heap_form_tuple(result_descriptor(fcinfo), values, nulls));
}
