/* From a state to a model, with what the user has to be told on the way. */
#include "model.h"

/* The solvers and BLAS index kept rows with an int. */
#define MAX_KEPT_ROWS 1000000000

void warn_of_lost_rows(const FitState *state)
{
    int64 n_lost = state->rows_with_null_element;
    int64 n_offered = n_lost + state->data.n_rows;

    if (n_lost > n_offered / 10)
        ereport(WARNING,
                errmsg("skipped %lld of %lld rows because the feature array holds a NULL",
                       (long long)n_lost, (long long)n_offered),
                errhint("The row form keeps such rows."));
}

void report_out_of_range(void)
{
    ereport(ERROR, errcode(ERRCODE_NUMERIC_VALUE_OUT_OF_RANGE),
            errmsg("a feature, the target or the weights are too large or too small to fit"),
            errhint("Rescale them to lie between 1e-70 and 1e70 in size."));
    pg_unreachable();
}

void report_status(sbl_status status)
{
    if (status == SBL_OUT_OF_RANGE)
        report_out_of_range();
    if (status == SBL_HYPERPRIOR_OUT_OF_RANGE)
        ereport(ERROR, errcode(ERRCODE_NUMERIC_VALUE_OUT_OF_RANGE),
                errmsg("a prior or noise variance is too large or too small for this data"),
                errhint("b and gamma are in the units of a squared weight, and d and "
                        "noise_variance in those of the squared target."));
    if (status == SBL_TOO_MANY_FOR_HYPERPRIOR)
        ereport(
            ERROR, errcode(ERRCODE_PROGRAM_LIMIT_EXCEEDED),
            errmsg("hyperprior with b > 0 allows at most %d features", SBL_MAX_JOINT_FEATURES),
            errdetail("No feature is pruned, and the model holds the covariance of every pair."),
            errhint("Set a and b to 0 for a sparse model."));
    if (status == SBL_NO_MAXIMUM)
        ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
                errmsg("hyperprior with c > 0 and d = 0 has no maximum on this data"),
                errdetail("The features can fit the target exactly, so the objective grows without "
                          "bound as the noise variance goes to 0."),
                errhint("Set d above 0, or give option \"noise_variance\"."));
}

static void warn_of_doubts(const Model *model)
{
    const sbl_posterior *first = model->core.outputs;

    if (!first->converged)
        ereport(WARNING,
                errmsg("fit did not converge in %lld iterations", (long long)first->iterations),
                errhint("Raise option \"max_iterations\" or \"tolerance\"."));
    if (sbl_counts_digits(&model->core) && model->core.diagnosis.digits < SBL_LEAST_DIGITS)
        ereport(WARNING, errmsg("weights may have fewer than %d correct digits", SBL_LEAST_DIGITS),
                errdetail("Relevant or kept features are linearly dependent, or nearly so."),
                errhint("Keep fewer features, or centre a variable before taking its powers."));
}

Datum solve_to_result(FunctionCallInfo fcinfo, const FitState *state, const FitOptions *options,
                      FitMemory *scratch)
{
    warn_of_lost_rows(state);
    if (state->data.n_rows == 0)
        PG_RETURN_NULL();
    if (!(state->data.weight_square_sum > 1e-290 && isfinite(state->data.weight_square_sum)))
        report_status(SBL_OUT_OF_RANGE);
    if (state->data.rows.count > MAX_KEPT_ROWS)
        ereport(ERROR, errcode(ERRCODE_PROGRAM_LIMIT_EXCEEDED),
                errmsg("a fit that keeps its rows can have at most %d", MAX_KEPT_ROWS),
                errhint("Fit a sample, as with TABLESAMPLE."));

    TupleDesc descriptor = result_descriptor(fcinfo);
    MemoryContext caller = MemoryContextSwitchTo(scratch->context);
    FeatureSet features = choose_features(state, function_notices(fcinfo));
    sbl_settings settings = options->settings;
    Model model = {
        .n_rows = state->data.n_rows,
        .rows_skipped = state->rows_skipped,
        .options = options->json,
        .names = features.names,
        .encoding = features.encoding,
    };

    if (state->labels)
        model.classes = labels_put_in_order(state->labels, &state->data);
    settings.n_classes = model.classes.count;
    settings.keep = resolve_keep(&features, options, function_notices(fcinfo));
    scratch->verbose = options->verbose;
    report_status(
        sbl_fit_data(&scratch->env, &state->data, &features.layout, &settings, &model.core));
    model_find_used(&model);
    measure_columns(&scratch->env, &state->data, &features, &model.core);
    warn_of_doubts(&model);
    if (options->verbose)
        ereport(NOTICE,
                errmsg("kept %d of %d features after %lld steps", model.core.outputs->n_relevant,
                       features.names.count, (long long)model.core.outputs->iterations));

    Datum result = model_to_datum(&model, descriptor, caller);

    MemoryContextSwitchTo(caller);
    return result;
}
