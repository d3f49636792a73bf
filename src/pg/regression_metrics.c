/* The aggregate sbl_regression_metrics. Its state is a float8[] that holds an sbl_error_sums. */
#include "model.h"

#include "array_input.h"
#include "result_row.h"

PG_FUNCTION_INFO_V1(sbl_regression_metrics_step);
PG_FUNCTION_INFO_V1(sbl_regression_metrics_combine);
PG_FUNCTION_INFO_V1(sbl_regression_metrics_final);

static sbl_error_sums *sums_of(ArrayType *state)
{
    int length = sizeof(sbl_error_sums) / sizeof(double);

    if (ARR_NDIM(state) != 1 || ARR_DIMS(state)[0] != length || ARR_HASNULL(state))
        ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
                errmsg("state of sbl_regression_metrics must be an array of %d numbers", length));
    return (sbl_error_sums *)ARR_DATA_PTR(state);
}

/* Only an aggregate lets its state be changed in place. */
static ArrayType *writable_state(FunctionCallInfo fcinfo)
{
    return AggCheckCallContext(fcinfo, NULL) ? PG_GETARG_ARRAYTYPE_P(0)
                                             : PG_GETARG_ARRAYTYPE_P_COPY(0);
}

Datum sbl_regression_metrics_step(PG_FUNCTION_ARGS)
{
    ArrayType *state = writable_state(fcinfo);
    double target = PG_GETARG_FLOAT8(1);
    double predicted = PG_GETARG_FLOAT8(2);

    if (!isfinite(target))
        report_not_finite("the target", target);
    if (!isfinite(predicted))
        report_not_finite("the prediction", predicted);
    sbl_errors_add(sums_of(state), target, predicted);
    PG_RETURN_ARRAYTYPE_P(state);
}

Datum sbl_regression_metrics_combine(PG_FUNCTION_ARGS)
{
    ArrayType *state = writable_state(fcinfo);

    sbl_errors_merge(sums_of(state), sums_of(PG_GETARG_ARRAYTYPE_P(1)));
    PG_RETURN_ARRAYTYPE_P(state);
}

Datum sbl_regression_metrics_final(PG_FUNCTION_ARGS)
{
    const sbl_error_sums *sums = sums_of(PG_GETARG_ARRAYTYPE_P(0));
    sbl_error_scores scores = sbl_errors_score(sums);
    ResultRow row = {0};

    if (!isfinite(sums->squared_error) || !isfinite(sums->spread))
        ereport(ERROR, errcode(ERRCODE_NUMERIC_VALUE_OUT_OF_RANGE),
                errmsg("the squares of the targets or of their errors overflow"),
                errhint("Use larger units."));
    put_datum(&row, DirectFunctionCall1(dtoi8, Float8GetDatum(sums->count)));
    put_number(&row, scores.rmse);
    put_number(&row, scores.mae);
    put_number(&row, scores.r2);
    return form_scores(result_descriptor(fcinfo), &row);
}
