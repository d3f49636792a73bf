/* Predictions from an sbl_classifier. */
#include "model.h"

#include "lib/stringinfo.h"
#include "utils/builtins.h"

static sbl_classifier *classifier_of(Model *model)
{
    if (unlikely(!model->classifier)) {
        MemoryContext caller = MemoryContextSwitchTo(model->context);

        model->classifier = sbl_classifier_create(&plain_env, &model->core);
        MemoryContextSwitchTo(caller);
    }
    return model->classifier;
}

static Datum predict_label(FunctionCallInfo fcinfo, InputReader read_inputs)
{
    Model *model = cached_model(fcinfo);

    if (!read_inputs(model, PG_GETARG_DATUM(1)))
        PG_RETURN_NULL();
    return CStringGetTextDatum(
        model->classes.names[sbl_likeliest_class(classifier_of(model), model->features)]);
}

/* For the row last read. */
static void find_probabilities(Model *model, double *probabilities)
{
    const sbl_model *core = &model->core;
    double imputed = 0;

    /* Log odds are the difference of two predictors, where there are several. */
    for (int o = 0; model->n_imputed > 0 && o < core->n_outputs; o++)
        imputed += imputed_variance(model, o) * Min(2.0 / core->n_outputs, 1);
    sbl_class_probabilities(classifier_of(model), model->features, imputed, probabilities);
    if (isnan(probabilities[0]))
        ereport(ERROR, errcode(ERRCODE_NUMERIC_VALUE_OUT_OF_RANGE),
                errmsg("features are too large to give probabilities"));
}

static Datum all_probabilities(FunctionCallInfo fcinfo, InputReader read_inputs)
{
    Model *model = cached_model(fcinfo);
    double probabilities[SBL_MAX_CLASSES];

    if (!read_inputs(model, PG_GETARG_DATUM(1)))
        PG_RETURN_NULL();
    find_probabilities(model, probabilities);
    return float_array(probabilities, 1, &model->classes.count);
}

static int errdetail_classes(const NameList *classes)
{
    StringInfoData list;

    initStringInfo(&list);
    for (int c = 0; c < classes->count; c++)
        appendStringInfo(&list, "%s\"%s\"", c > 0 ? ", " : "", classes->names[c]);
    return errdetail("The classes are %s.", list.data);
}

/* SBL_NONE if the labels are 0 and 1, but only 0 was seen. */
static int default_class(const NameList *classes)
{
    int zero = find_name(classes, "0");
    int one = find_name(classes, "1");

    if (classes->count == (zero >= 0) + (one >= 0))
        return one >= 0 ? one : SBL_NONE;
    if (classes->count == 2 && find_name(classes, "false") == 0 && find_name(classes, "true") == 1)
        return 1;
    ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
            errmsg("a class must be named unless the labels are boolean, or 0 and 1"),
            errdetail_classes(classes), errhint("Pass the class as the third argument."));
    pg_unreachable();
}

static int named_class(const NameList *classes, const char *name)
{
    int class = find_name(classes, name);

    if (class < 0)
        ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
                errmsg("model has no class \"%s\"", name), errdetail_classes(classes));
    return class;
}

/* Not strict, since a NULL class is the default. */
static Datum one_probability(FunctionCallInfo fcinfo, InputReader read_inputs)
{
    if (PG_ARGISNULL(0) || PG_ARGISNULL(1))
        PG_RETURN_NULL();

    Model *model = cached_model(fcinfo);
    double probabilities[SBL_MAX_CLASSES];
    int class = PG_ARGISNULL(2)
                    ? default_class(&model->classes)
                    : named_class(&model->classes, text_to_cstring(PG_GETARG_TEXT_PP(2)));

    if (!read_inputs(model, PG_GETARG_DATUM(1)))
        PG_RETURN_NULL();
    find_probabilities(model, probabilities);
    PG_RETURN_FLOAT8(class == SBL_NONE ? 0 : probabilities[class]);
}

PG_FUNCTION_INFO_V1(sbl_predict_label);
Datum sbl_predict_label(PG_FUNCTION_ARGS)
{
    return predict_label(fcinfo, read_array_inputs);
}

PG_FUNCTION_INFO_V1(sbl_predict_label_row);
Datum sbl_predict_label_row(PG_FUNCTION_ARGS)
{
    return predict_label(fcinfo, read_row_inputs);
}

PG_FUNCTION_INFO_V1(sbl_probability);
Datum sbl_probability(PG_FUNCTION_ARGS)
{
    return one_probability(fcinfo, read_array_inputs);
}

PG_FUNCTION_INFO_V1(sbl_probability_row);
Datum sbl_probability_row(PG_FUNCTION_ARGS)
{
    return one_probability(fcinfo, read_row_inputs);
}

PG_FUNCTION_INFO_V1(sbl_probabilities);
Datum sbl_probabilities(PG_FUNCTION_ARGS)
{
    return all_probabilities(fcinfo, read_array_inputs);
}

PG_FUNCTION_INFO_V1(sbl_probabilities_row);
Datum sbl_probabilities_row(PG_FUNCTION_ARGS)
{
    return all_probabilities(fcinfo, read_row_inputs);
}
