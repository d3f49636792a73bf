/* Predictions from an sbl_model. */
#include "model.h"

#include "funcapi.h"

double interval_quantile(Model *model, double level)
{
    if (!(level > 0 && level < 1))
        ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
                errmsg("level must be between 0 and 1, but is %g", level));
    if (level != model->quantile_level) {
        model->quantile = sbl_central_quantile(level, model->core.outputs->degrees_of_freedom);
        model->quantile_level = level;
    }
    return model->quantile;
}

static inline Datum predict(FunctionCallInfo fcinfo, InputReader read_inputs, Datum row)
{
    Model *model = cached_model(fcinfo);

    if (!read_inputs(model, row))
        PG_RETURN_NULL();
    PG_RETURN_FLOAT8(sbl_predictive_mean(&model->core, model->features, model->offset));
}

static Datum predict_interval(FunctionCallInfo fcinfo, InputReader read_inputs)
{
    Model *model = cached_model(fcinfo);
    double quantile = interval_quantile(model, PG_GETARG_FLOAT8(2));

    if (!read_inputs(model, PG_GETARG_DATUM(1)))
        PG_RETURN_NULL();

    sbl_interval interval =
        sbl_predictive_interval(&model->core, model->x, model->features, model->offset,
                                imputed_variance(model, 0), model->quantile_level, quantile);
    Datum values[] = {Float8GetDatum(interval.mean), Float8GetDatum(interval.sd),
                      Float8GetDatum(interval.lower), Float8GetDatum(interval.upper)};
    bool nulls[lengthof(values)] = {false};

    return HeapTupleGetDatum(heap_form_tuple(result_descriptor(fcinfo), values, nulls));
}

PG_FUNCTION_INFO_V1(sbl_predict);
Datum sbl_predict(PG_FUNCTION_ARGS)
{
    return predict(fcinfo, read_array_inputs, PG_GETARG_DATUM(1));
}

PG_FUNCTION_INFO_V1(sbl_predict_row);
Datum sbl_predict_row(PG_FUNCTION_ARGS)
{
    return predict(fcinfo, read_row_inputs, PG_GETARG_DATUM(1));
}

PG_FUNCTION_INFO_V1(sbl_predict_columns);
Datum sbl_predict_columns(PG_FUNCTION_ARGS)
{
    if (PG_ARGISNULL(0))
        PG_RETURN_NULL();
    return predict(fcinfo, read_unpacked_inputs, PointerGetDatum(fcinfo));
}

PG_FUNCTION_INFO_V1(sbl_predict_interval);
Datum sbl_predict_interval(PG_FUNCTION_ARGS)
{
    return predict_interval(fcinfo, read_array_inputs);
}

PG_FUNCTION_INFO_V1(sbl_predict_interval_row);
Datum sbl_predict_interval_row(PG_FUNCTION_ARGS)
{
    return predict_interval(fcinfo, read_row_inputs);
}
