/* Writes a model as sbl_model or sbl_classifier. Indices in `details` start at 1, as in SQL. */
#include "model.h"

#include "kernel_model.h"
#include "memory.h"

#include "funcapi.h"
#include "utils/builtins.h"

const char *const family_names[] = {"regression", "poisson", "classifier", NULL};

void model_find_used(Model *model)
{
    if (!model->core.kernel) {
        model->n_used = model->core.outputs->n_relevant;
        model->used = model->core.outputs->relevant;
        return;
    }

    int *used = palloc(model->core.n_inputs * sizeof(int));

    for (int j = 0; j < model->core.n_inputs; j++)
        used[j] = j;
    model->n_used = model->core.n_inputs;
    model->used = used;
}

/* It holds zeros. */
static ArrayType *new_array(Oid type, size_t element_size, int n_dimensions, const int *lengths)
{
    double count = 1;

    for (int d = 0; d < n_dimensions; d++)
        count *= lengths[d];
    if (count == 0)
        return construct_empty_array(type);
    if (count * (double)element_size > (double)MaxAllocSize / 2)
        ereport(ERROR, errcode(ERRCODE_PROGRAM_LIMIT_EXCEEDED),
                errmsg("model is too large to store"), errhint("Set option \"max_features\"."));

    size_t bytes = ARR_OVERHEAD_NONULLS(n_dimensions) + (size_t)count * element_size;
    ArrayType *array = allocate_result(bytes);

    SET_VARSIZE(array, bytes);
    array->ndim = n_dimensions;
    array->elemtype = type;
    for (int d = 0; d < n_dimensions; d++) {
        ARR_DIMS(array)[d] = lengths[d];
        ARR_LBOUND(array)[d] = 1;
    }
    return array;
}

Datum float_array(const double *values, int n_dimensions, const int *lengths)
{
    ArrayType *array = new_array(FLOAT8OID, sizeof(double), n_dimensions, lengths);

    if (ARR_NDIM(array) > 0)
        memcpy(ARR_DATA_PTR(array), values, ARR_SIZE(array) - ARR_DATA_OFFSET(array));
    return PointerGetDatum(array);
}

Datum text_array(const NameList *list)
{
    Datum *texts = palloc(list->count * sizeof(Datum));

    for (int i = 0; i < list->count; i++)
        texts[i] = CStringGetTextDatum(list->names[i]);
    return PointerGetDatum(construct_array(texts, list->count, TEXTOID, -1, false, TYPALIGN_INT));
}

/* One array of each output, under a leading dimension if there are several outputs. */
static Datum stacked(const sbl_model *core, size_t member)
{
    int lengths[] = {core->n_outputs, core->outputs->n_features};
    int several = core->n_outputs > 1;
    size_t count = core->outputs->n_features;
    ArrayType *array = new_array(FLOAT8OID, sizeof(double), 1 + several, lengths + 1 - several);

    for (int o = 0; count > 0 && o < core->n_outputs; o++)
        memcpy((double *)ARR_DATA_PTR(array) + o * count,
               *(double **)((char *)&core->outputs[o] + member), count * sizeof(double));
    return PointerGetDatum(array);
}

static Datum covariance_array(const sbl_model *core)
{
    bool joint = core->n_outputs > 1;
    int order = joint ? sbl_joint_size(core) : core->outputs->n_relevant;

    return float_array(joint ? core->joint_covariance : core->outputs->covariance, 2,
                       (int[]){order, order});
}

static Datum relevant_array(const sbl_posterior *posterior)
{
    ArrayType *array = new_array(INT4OID, sizeof(int32), 1, &posterior->n_relevant);

    for (int k = 0; k < posterior->n_relevant; k++)
        ((int32 *)ARR_DATA_PTR(array))[k] = posterior->relevant[k] + 1;
    return PointerGetDatum(array);
}

static void write_used(JsonWriter *writer, const char *key, const Model *model,
                       const double *values)
{
    json_begin_array(writer, key);
    for (int u = 0; u < model->n_used; u++)
        json_put_number(writer, NULL, values[model->used[u]]);
    json_end_array(writer);
}

static bool pivots_at_means(const Model *model, const sbl_posterior *output)
{
    for (int k = 0; k < output->n_relevant; k++) {
        if (model->core.kernel || output->pivot[k] != model->core.input_mean[output->relevant[k]])
            return false;
    }
    return true;
}

static void write_outputs(JsonWriter *writer, const Model *model)
{
    json_begin_array(writer, "outputs");
    for (int o = 0; o < model->core.n_outputs; o++) {
        const sbl_posterior *output = &model->core.outputs[o];

        json_begin_object(writer, NULL);
        if (!pivots_at_means(model, output))
            json_put_numbers(writer, "pivot", output->pivot, output->n_relevant);
        json_put_number(writer, "pivot_variance", output->pivot_variance);
        json_end_object(writer);
    }
    json_end_array(writer);
}

static void write_pair(JsonWriter *writer, int first, int second)
{
    json_begin_array(writer, NULL);
    json_put_integer(writer, NULL, first + 1);
    json_put_integer(writer, NULL, second + 1);
    json_end_array(writer);
}

static void write_diagnosis(JsonWriter *writer, const sbl_diagnosis *diagnosis, int n_features)
{
    json_begin_array(writer, "evidence_gain");
    for (int j = 0; j < n_features; j++)
        json_put_rounded(writer, NULL, diagnosis->gain[j]);
    json_end_array(writer);
    json_begin_array(writer, "constant");
    for (int j = 0; j < n_features; j++) {
        if (diagnosis->cause[j] == SBL_CONSTANT)
            json_put_integer(writer, NULL, j + 1);
    }
    json_end_array(writer);
    json_begin_array(writer, "redundant");
    for (int j = 0; j < n_features; j++) {
        if (diagnosis->cause[j] >= 0)
            write_pair(writer, j, diagnosis->cause[j]);
    }
    json_end_array(writer);
    json_begin_array(writer, "stands_for");
    for (int i = 0; i < diagnosis->n_substitutes; i++)
        write_pair(writer, diagnosis->substitutes[i].relevant, diagnosis->substitutes[i].pruned);
    json_end_array(writer);
    if (diagnosis->n_addends == 0)
        return;
    json_begin_array(writer, "sum_of");
    for (int i = 0; i < diagnosis->n_addends; i++)
        json_put_integer(writer, NULL, diagnosis->addends[i] + 1);
    json_end_array(writer);
}

static Datum details_of(const Model *model)
{
    const sbl_model *core = &model->core;
    JsonWriter writer = {0};

    json_begin_object(&writer, NULL);
    json_put_integer(&writer, "format", MODEL_FORMAT);
    json_put_string(&writer, "family", family_names[core->family]);
    json_put_integer(&writer, "rows_skipped", model->rows_skipped);
    if (model->options)
        json_put_jsonb(&writer, "options", model->options);
    json_put_number(&writer, "n_effective", core->n_effective);
    json_put_number(&writer, "degrees_of_freedom", core->outputs->degrees_of_freedom);
    json_put_number(&writer, "explained", core->outputs->explained);
    if (core->family == SBL_CLASSES) {
        json_put_string(&writer, "link", core->n_outputs > 1 ? "softmax" : "logistic");
        json_put_number(&writer, "skew", core->skew);
    }
    if (core->family == SBL_POISSON)
        json_put_number(&writer, "dispersion", core->dispersion);
    if (core->dispersion_slope > 0)
        json_put_numbers(&writer, "dispersion_line",
                         (double[]){core->base_dispersion, core->dispersion_slope}, 2);
    if (core->rounded)
        json_put_bool(&writer, "rounded", true);
    json_put_number(&writer, "target_mean", core->target_mean);
    json_put_number(&writer, "target_sd", core->target_sd);
    write_used(&writer, "input_mean", model, core->input_mean);
    write_used(&writer, "input_sd", model, core->input_sd);
    write_outputs(&writer, model);
    write_diagnosis(&writer, &core->diagnosis, core->outputs->n_features);
    if (sbl_counts_digits(core))
        json_put_integer(&writer, "digits", core->diagnosis.digits);
    if (core->diagnosis.diffuse)
        json_put_bool(&writer, "diffuse", true);
    write_kernel(&writer, core);
    if (model->encoding)
        write_encoding(&writer, model->encoding, core->n_inputs);
    return JsonbPGetDatum(JsonbValueToJsonb(json_end_object(&writer)));
}

static Datum intercepts(const sbl_model *core)
{
    double *values = palloc(core->n_outputs * sizeof(double));

    for (int o = 0; o < core->n_outputs; o++)
        values[o] = core->outputs[o].intercept;
    return float_array(values, 1, &core->n_outputs);
}

Datum model_to_datum(const Model *model, TupleDesc descriptor, MemoryContext result_context)
{
    const sbl_model *core = &model->core;
    const sbl_posterior *first = core->outputs;
    bool classifier = core->family == SBL_CLASSES;
    Datum fields[] = {
        [FIELD_WEIGHTS] = stacked(core, offsetof(sbl_posterior, weights)),
        [FIELD_RELEVANT] = relevant_array(first),
        [FIELD_INTERCEPT] = classifier ? intercepts(core) : Float8GetDatum(first->intercept),
        [FIELD_GAMMA] = stacked(core, offsetof(sbl_posterior, gamma)),
        [FIELD_NOISE_VARIANCE] = Float8GetDatum(first->noise_variance),
        [FIELD_LOG_EVIDENCE] = Float8GetDatum(first->log_evidence),
        [FIELD_N_ROWS] = Int64GetDatum(model->n_rows),
        [FIELD_ITERATIONS] = Int32GetDatum((int32)Min(first->iterations, PG_INT32_MAX)),
        [FIELD_CONVERGED] = BoolGetDatum(first->converged),
        [FIELD_FEATURE_NAMES] = text_array(&model->names),
        [FIELD_COVARIANCE] = covariance_array(core),
        [FIELD_CENTERS] = kernel_centers_array(core->kernel),
        [FIELD_DETAILS] = details_of(model),
        [FIELD_CLASSES] = classifier ? text_array(&model->classes) : 0,
    };
    Datum values[N_MODEL_FIELDS];
    bool nulls[N_MODEL_FIELDS] = {false};

    if (!has_model_fields(descriptor, classifier))
        report_invalid_model("type");
    for (ModelField field = 0; field <= FIELD_CLASSES; field++) {
        if (has_field(field, classifier))
            values[field_position(field, classifier)] = fields[field];
    }

    MemoryContext caller = MemoryContextSwitchTo(result_context);
    Datum result = HeapTupleGetDatum(heap_form_tuple(descriptor, values, nulls));

    MemoryContextSwitchTo(caller);
    return result;
}
