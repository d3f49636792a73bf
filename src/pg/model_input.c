/* Reads sbl_model or sbl_classifier. Anyone can build one by hand, so nothing is trusted. */
#include "model.h"

#include "kernel_model.h"

#include "utils/builtins.h"
#include "utils/datum.h"
#include "utils/typcache.h"

static const struct {
    const char *name;
    Oid type;
} model_fields[] = {
    [FIELD_WEIGHTS] = {"weights", FLOAT8ARRAYOID},
    [FIELD_RELEVANT] = {"relevant", INT4ARRAYOID},
    [FIELD_INTERCEPT] = {"intercept", FLOAT8OID},
    [FIELD_GAMMA] = {"gamma", FLOAT8ARRAYOID},
    [FIELD_NOISE_VARIANCE] = {"noise_variance", FLOAT8OID},
    [FIELD_LOG_EVIDENCE] = {"log_evidence", FLOAT8OID},
    [FIELD_N_ROWS] = {"n_rows", INT8OID},
    [FIELD_ITERATIONS] = {"iterations", INT4OID},
    [FIELD_CONVERGED] = {"converged", BOOLOID},
    [FIELD_FEATURE_NAMES] = {"feature_names", TEXTARRAYOID},
    [FIELD_COVARIANCE] = {"covariance", FLOAT8ARRAYOID},
    [FIELD_CENTERS] = {"centers", FLOAT8ARRAYOID},
    [FIELD_DETAILS] = {"details", JSONBOID},
    [FIELD_CLASSES] = {"classes", TEXTARRAYOID},
};

bool has_model_fields(TupleDesc descriptor, bool classifier)
{
    if (descriptor->natts != N_MODEL_FIELDS)
        return false;
    for (ModelField field = 0; field <= FIELD_CLASSES; field++) {
        Oid type =
            classifier && field == FIELD_INTERCEPT ? FLOAT8ARRAYOID : model_fields[field].type;

        if (has_field(field, classifier) &&
            TupleDescAttr(descriptor, field_position(field, classifier))->atttypid != type)
            return false;
    }
    return true;
}

static void require(bool holds, ModelField field)
{
    if (!holds)
        report_invalid_model(model_fields[field].name);
}

/* Returns whether it is a classifier. */
static bool read_fields(Datum datum, Datum *fields)
{
    HeapTupleHeader header = (HeapTupleHeader)PG_DETOAST_DATUM_COPY(datum);
    HeapTupleData tuple = {.t_len = HeapTupleHeaderGetDatumLength(header), .t_data = header};
    TupleDesc descriptor =
        lookup_rowtype_tupdesc(HeapTupleHeaderGetTypeId(header), HeapTupleHeaderGetTypMod(header));
    bool classifier = has_model_fields(descriptor, true);
    Datum values[N_MODEL_FIELDS];
    bool nulls[N_MODEL_FIELDS];

    if (!classifier && !has_model_fields(descriptor, false))
        report_invalid_model("type");
    heap_deform_tuple(&tuple, descriptor, values, nulls);
    ReleaseTupleDesc(descriptor);
    for (ModelField field = 0; field <= FIELD_CLASSES; field++) {
        if (has_field(field, classifier)) {
            require(!nulls[field_position(field, classifier)], field);
            fields[field] = values[field_position(field, classifier)];
        }
    }
    return classifier;
}

static ArrayType *read_array(const Datum *fields, ModelField field, int *count)
{
    ArrayType *array = DatumGetArrayTypeP(fields[field]);

    require(!array_contains_nulls(array), field);
    *count = ArrayGetNItems(ARR_NDIM(array), ARR_DIMS(array));
    return array;
}

double *read_float_field(const Datum *fields, ModelField field, int64 expected)
{
    int count;
    double *values = (double *)ARR_DATA_PTR(read_array(fields, field, &count));

    require(count == expected, field);
    for (int i = 0; i < count; i++)
        require(field == FIELD_GAMMA ? values[i] >= 0 : isfinite(values[i]), field);
    return values;
}

static NameList read_names(const Datum *fields, ModelField field)
{
    NameList list;
    ArrayType *array = read_array(fields, field, &list.count);
    Datum *texts;

    require(list.count <= MAX_FEATURES, field);
    deconstruct_array(array, TEXTOID, -1, false, TYPALIGN_INT, &texts, NULL, &list.count);
    list.names = palloc(list.count * sizeof(char *));
    for (int i = 0; i < list.count; i++)
        list.names[i] = TextDatumGetCString(texts[i]);
    pfree(texts);
    return list;
}

static void read_relevant(const Datum *fields, sbl_posterior *shared)
{
    const int32 *indices =
        (int32 *)ARR_DATA_PTR(read_array(fields, FIELD_RELEVANT, &shared->n_relevant));

    shared->relevant = palloc(shared->n_relevant * sizeof(int));
    for (int k = 0; k < shared->n_relevant; k++) {
        require(indices[k] > (k > 0 ? indices[k - 1] : 0) && indices[k] <= shared->n_features,
                FIELD_RELEVANT);
        shared->relevant[k] = indices[k] - 1;
    }
}

/* Weights outside `relevant` would be ignored, and so hide an edit. */
static void check_pruned(const sbl_posterior *output)
{
    for (int j = 0, k = 0; j < output->n_features; j++) {
        if (k < output->n_relevant && output->relevant[k] == j)
            k++;
        else
            require(output->weights[j] == 0, FIELD_WEIGHTS);
    }
}

static void read_covariance(const Datum *fields, sbl_model *core)
{
    int64 order = core->n_outputs > 1 ? sbl_joint_size(core) : core->outputs->n_relevant;
    double *covariance = read_float_field(fields, FIELD_COVARIANCE, order * order);

    for (int64 k = 0; k < order; k++)
        require(covariance[k * (order + 1)] >= 0, FIELD_COVARIANCE);
    if (core->n_outputs == 1) {
        core->outputs->covariance = covariance;
        return;
    }
    core->joint_covariance = covariance;
    sbl_joint_marginals(&plain_env, core);
}

static void read_outputs(const Datum *fields, Model *model, int n_features)
{
    sbl_model *core = &model->core;
    bool classifier = core->family == SBL_CLASSES;
    sbl_posterior shared = {
        .n_features = n_features,
        .noise_variance = classifier ? 1 : DatumGetFloat8(fields[FIELD_NOISE_VARIANCE]),
        .degrees_of_freedom = json_field(model->details, "degrees_of_freedom")
                                  ? json_get_nonnegative(model->details, "degrees_of_freedom")
                                  : INFINITY,
        .explained = json_get_number(model->details, "explained"),
        .log_evidence = DatumGetFloat8(fields[FIELD_LOG_EVIDENCE]),
        .iterations = DatumGetInt32(fields[FIELD_ITERATIONS]),
        .converged = DatumGetBool(fields[FIELD_CONVERGED]),
    };
    int64 n_weights = (int64)core->n_outputs * n_features;
    double *weights = read_float_field(fields, FIELD_WEIGHTS, n_weights);
    double *gamma = read_float_field(fields, FIELD_GAMMA, n_weights);

    require(shared.noise_variance >= 0 && isfinite(shared.noise_variance), FIELD_NOISE_VARIANCE);
    read_relevant(fields, &shared);

    double *intercepts =
        classifier ? read_float_field(fields, FIELD_INTERCEPT, core->n_outputs) : NULL;

    core->outputs = palloc(core->n_outputs * sizeof(sbl_posterior));
    for (int o = 0; o < core->n_outputs; o++) {
        sbl_posterior *output = &core->outputs[o];

        *output = shared;
        output->weights = weights + (size_t)o * n_features;
        output->gamma = gamma + (size_t)o * n_features;
        output->intercept = classifier ? intercepts[o] : DatumGetFloat8(fields[FIELD_INTERCEPT]);
        require(isfinite(output->intercept), FIELD_INTERCEPT);
        check_pruned(output);
    }
    read_covariance(fields, core);
}

/* Spreads numbers stored for the used inputs over all inputs. */
static double *read_used(const Model *model, const char *key)
{
    double *stored = json_get_numbers(model->details, key, model->n_used);
    double *values = palloc0(model->core.n_inputs * sizeof(double));

    for (int u = 0; u < model->n_used; u++)
        values[model->used[u]] = stored[u];
    return values;
}

static void read_pivots(Model *model)
{
    sbl_model *core = &model->core;
    JsonbContainer *outputs =
        json_as_array(json_field(model->details, "outputs"), "outputs", core->n_outputs);

    for (int o = 0; o < core->n_outputs; o++) {
        sbl_posterior *output = &core->outputs[o];
        JsonbContainer *object = json_as_object(json_element(outputs, o), "outputs");

        output->pivot_variance = json_get_nonnegative(object, "pivot_variance");
        output->pivot =
            json_field(object, "pivot")
                ? json_get_numbers(object, "pivot", output->n_relevant)
                : json_get_numbers(model->details, "input_mean",
                                   output->n_relevant > 0 ? output->n_relevant : model->n_used);
    }
}

static void read_dispersion(JsonbContainer *details, sbl_model *core)
{
    core->dispersion = core->base_dispersion = fmax(json_get_number(details, "dispersion"), 1e-100);
    core->rounded = json_field(details, "rounded") != NULL;
    if (!json_field(details, "dispersion_line"))
        return;

    const double *line = json_get_numbers(details, "dispersion_line", 2);

    if (!(line[0] > 0 && line[1] >= 0))
        report_invalid_model("dispersion_line");
    core->base_dispersion = line[0];
    core->dispersion_slope = line[1];
}

static JsonbContainer *read_details(const Datum *fields)
{
    Jsonb *details = DatumGetJsonbP(fields[FIELD_DETAILS]);

    require(JB_ROOT_IS_OBJECT(details), FIELD_DETAILS);

    int format = json_as_integer(json_field(&details->root, "format"), "format", 1, PG_INT32_MAX);

    if (format != MODEL_FORMAT)
        ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
                errmsg("model has format %d, but this version of sbl reads format %d", format,
                       MODEL_FORMAT));
    return &details->root;
}

Model *model_from_datum(Datum datum)
{
    Datum fields[FIELD_CLASSES + 1] = {0};
    bool classifier = read_fields(datum, fields);
    JsonbContainer *details = read_details(fields);
    JsonbValue *options = json_field(details, "options");
    Model *model = palloc0(sizeof(Model));
    sbl_model *core = &model->core;

    model->context = CurrentMemoryContext;
    model->details = details;
    model->n_rows = DatumGetInt64(fields[FIELD_N_ROWS]);
    model->rows_skipped = (int64)fmin(json_get_nonnegative(details, "rows_skipped"), 1e18);
    if (options && json_as_object(options, "options"))
        model->options = JsonbValueToJsonb(options);
    model->names = read_names(fields, FIELD_FEATURE_NAMES);
    if (classifier)
        model->classes = read_names(fields, FIELD_CLASSES);

    core->family = json_as_choice(json_field(details, "family"), "family", family_names);
    if ((core->family == SBL_CLASSES) != classifier)
        report_invalid_model("family");
    core->n_inputs = model->names.count;
    core->n_classes = model->classes.count;
    core->n_outputs = core->n_classes > 2 ? core->n_classes : 1;
    if (classifier) {
        require(core->n_classes >= 1 && core->n_classes <= SBL_MAX_CLASSES, FIELD_CLASSES);
        core->skew = json_get_nonnegative(details, "skew");
    }
    if (core->family == SBL_POISSON)
        read_dispersion(details, core);
    core->target_mean = json_get_number(details, "target_mean");
    core->target_sd = json_get_nonnegative(details, "target_sd");
    core->n_effective = json_get_nonnegative(details, "n_effective");
    read_kernel(fields, details, core);
    read_outputs(fields, model, core->kernel ? core->kernel->centers.count : core->n_inputs);
    require(!core->kernel || core->outputs->n_relevant == core->outputs->n_features,
            FIELD_RELEVANT);
    model_find_used(model);
    core->input_mean = read_used(model, "input_mean");
    core->input_sd = read_used(model, "input_sd");
    read_pivots(model);
    model->encoding = read_encoding(details, core->n_inputs, core->n_outputs);

    model->x = palloc(model->n_used * sizeof(double));
    model->features =
        core->kernel ? palloc((core->kernel->centers.count + 1) * sizeof(double)) : model->x;
    return model;
}

static int read_index(JsonbContainer *array, int position, const char *part, int n_features)
{
    return json_as_integer(json_element(array, position), part, 1, n_features) - 1;
}

static sbl_substitute *read_pairs(const Model *model, const char *key, int *count)
{
    JsonbContainer *array = json_as_array(json_field(model->details, key), key, -1);
    sbl_substitute *pairs = palloc(JsonContainerSize(array) * sizeof(sbl_substitute));
    int n_features = model->core.outputs->n_features;

    *count = (int)JsonContainerSize(array);
    for (int i = 0; i < *count; i++) {
        JsonbContainer *pair = json_as_array(json_element(array, i), key, 2);

        pairs[i] = (sbl_substitute){read_index(pair, 0, key, n_features),
                                    read_index(pair, 1, key, n_features)};
    }
    return pairs;
}

static int *read_addends(const Model *model, int *count)
{
    JsonbValue *field = json_field(model->details, "sum_of");

    if (!field)
        return NULL;

    JsonbContainer *array = json_as_array(field, "sum_of", -1);
    int *addends = palloc(JsonContainerSize(array) * sizeof(int));

    *count = (int)JsonContainerSize(array);
    for (int i = 0; i < *count; i++)
        addends[i] = read_index(array, i, "sum_of", model->core.n_inputs);
    return addends;
}

void model_read_diagnosis(Model *model)
{
    if (model->core.diagnosis.gain)
        return;

    MemoryContext caller = MemoryContextSwitchTo(model->context);
    int n_features = model->core.outputs->n_features;
    JsonbContainer *constant =
        json_as_array(json_field(model->details, "constant"), "constant", -1);
    int n_redundant;
    sbl_substitute *redundant = read_pairs(model, "redundant", &n_redundant);
    JsonbValue *digits = json_field(model->details, "digits");
    sbl_diagnosis diagnosis = {
        .digits = digits ? json_as_integer(digits, "digits", 0, SBL_MOST_DIGITS) : SBL_MOST_DIGITS,
        .diffuse = json_field(model->details, "diffuse") != NULL,
        .gain = json_get_numbers(model->details, "evidence_gain", n_features),
        .cause = palloc(n_features * sizeof(int)),
    };

    diagnosis.substitutes = read_pairs(model, "stands_for", &diagnosis.n_substitutes);
    diagnosis.addends = read_addends(model, &diagnosis.n_addends);
    for (int j = 0; j < n_features; j++)
        diagnosis.cause[j] = SBL_NO_EVIDENCE;
    for (int i = 0; i < (int)JsonContainerSize(constant); i++)
        diagnosis.cause[read_index(constant, i, "constant", n_features)] = SBL_CONSTANT;
    for (int i = 0; i < n_redundant; i++)
        diagnosis.cause[redundant[i].relevant] = redundant[i].pruned;
    model->core.diagnosis = diagnosis;
    MemoryContextSwitchTo(caller);
}
