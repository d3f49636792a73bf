/* sbl_weights: a row for each feature. */
#include "model.h"

#include "funcapi.h"
#include "utils/builtins.h"

enum {
    OUT_FEATURE,
    OUT_NAME,
    OUT_RELEVANT,
    OUT_WEIGHT,
    OUT_SD,
    OUT_LOWER,
    OUT_UPPER,
    OUT_STANDARDIZED,
    OUT_EVIDENCE_GAIN,
    OUT_REASON,
    OUT_STANDS_FOR,
    N_OUT,
};

static const char *reason_for(const Model *model, int feature)
{
    int cause = model->core.diagnosis.cause[feature];

    if (cause >= 0)
        return psprintf("redundant with %s", model->names.names[cause]);
    return cause == SBL_CONSTANT ? "constant" : "no evidence";
}

static Datum substitutes_of(const Model *model, int feature)
{
    const sbl_diagnosis *diagnosis = &model->core.diagnosis;
    char *names[SBL_MAX_SUBSTITUTES];
    NameList list = {0, names};

    for (int i = 0; i < diagnosis->n_substitutes && list.count < SBL_MAX_SUBSTITUTES; i++) {
        if (diagnosis->substitutes[i].relevant == feature)
            names[list.count++] = model->names.names[diagnosis->substitutes[i].pruned];
    }
    return text_array(&list);
}

PG_FUNCTION_INFO_V1(sbl_weights);
Datum sbl_weights(PG_FUNCTION_ARGS)
{
    ReturnSetInfo *result = (ReturnSetInfo *)fcinfo->resultinfo;
    Model *model = model_from_datum(PG_GETARG_DATUM(0));
    const sbl_model *core = &model->core;
    const sbl_posterior *fit = core->outputs;
    double quantile = interval_quantile(model, PG_GETARG_FLOAT8(1));
    NameList none = {0};

    model_read_diagnosis(model);
    InitMaterializedSRF(fcinfo, 0);
    for (int j = 0, k = 0; j < fit->n_features; j++) {
        bool relevant = k < fit->n_relevant && fit->relevant[k] == j;
        sbl_interval interval = sbl_interval_around(
            fit->weights[j], relevant ? fit->covariance[(size_t)k * (fit->n_relevant + 1)] : 0,
            quantile);
        Datum values[N_OUT] = {
            [OUT_FEATURE] = Int32GetDatum(j + 1),
            [OUT_NAME] = CStringGetTextDatum(model->names.names[j]),
            [OUT_RELEVANT] = BoolGetDatum(relevant),
            [OUT_WEIGHT] = Float8GetDatum(interval.mean),
            [OUT_SD] = Float8GetDatum(interval.sd),
            [OUT_LOWER] = Float8GetDatum(interval.lower),
            [OUT_UPPER] = Float8GetDatum(interval.upper),
            [OUT_STANDARDIZED] = Float8GetDatum(
                core->target_sd > 0 ? interval.mean * core->input_sd[j] / core->target_sd : 0),
            [OUT_EVIDENCE_GAIN] = Float8GetDatum(core->diagnosis.gain[j]),
            [OUT_REASON] = CStringGetTextDatum(reason_for(model, j)),
            [OUT_STANDS_FOR] = relevant ? substitutes_of(model, j) : text_array(&none),
        };
        bool nulls[N_OUT] = {[OUT_SD] = !relevant,
                             [OUT_LOWER] = !relevant,
                             [OUT_UPPER] = !relevant,
                             [OUT_REASON] = relevant};

        tuplestore_putvalues(result->setResult, result->setDesc, values, nulls);
        k += relevant;
    }
    return (Datum)0;
}
