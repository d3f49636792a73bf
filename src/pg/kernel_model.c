#include "kernel_model.h"

#include <float.h>

Datum kernel_centers_array(const sbl_kernel *kernel)
{
    if (!kernel)
        return PointerGetDatum(construct_empty_array(FLOAT8OID));
    return float_array(kernel->centers.values, 2,
                       (int[]){kernel->centers.count, kernel->function.n_inputs});
}

void write_kernel(JsonWriter *writer, const sbl_model *core)
{
    const sbl_kernel *kernel = core->kernel;

    if (!kernel)
        return;

    const sbl_kernel_function *function = &kernel->function;
    const sbl_kernel_doubt *doubt = &kernel->doubt;
    int n_inputs = function->n_inputs;

    json_begin_object(writer, "kernel");
    json_put_string(writer, "name", kernel_names[function->kind]);
    json_put_number(writer, "length_scale", function->length_scale);
    if (function->kind == SBL_POLYNOMIAL)
        json_put_integer(writer, "degree", function->degree);
    json_put_numbers(writer, "shift", function->shift, n_inputs);
    json_put_numbers(writer, "scale", function->scale, n_inputs);
    if (doubt->landmarks.count > 0) {
        json_put_number(writer, "excess_variance", doubt->excess_variance);
        json_put_number(writer, "radius", doubt->radius);
        json_put_number(writer, "reach", doubt->reach);
        json_put_numbers(writer, "landmarks", doubt->landmarks.values,
                         doubt->landmarks.count * n_inputs);
    }
    if (doubt->fallback)
        json_put_numbers(writer, "fallback", doubt->fallback, core->n_outputs);
    json_end_object(writer);
}

static double get_positive(JsonbContainer *object, const char *key)
{
    double value = json_get_nonnegative(object, key);

    if (value < DBL_MIN)
        report_invalid_model(key);
    return value;
}

static sbl_points stored_points(const sbl_kernel_function *function, int count, double *values)
{
    sbl_points points = {count, values, palloc(sizeof(double) * count * function->n_inputs)};

    sbl_points_scale(function, &points);
    return points;
}

static void read_doubt(JsonbContainer *object, int n_outputs, sbl_kernel *kernel)
{
    int n_inputs = kernel->function.n_inputs;
    int length = JsonContainerSize(json_as_array(json_field(object, "landmarks"), "landmarks", -1));
    int count = n_inputs > 0 ? length / n_inputs : 1;

    if (count < 1 || count > SBL_MAX_LANDMARKS)
        report_invalid_model("landmarks");
    kernel->doubt = (sbl_kernel_doubt){
        .excess_variance = json_get_nonnegative(object, "excess_variance"),
        .radius = json_get_nonnegative(object, "radius"),
        .reach = get_positive(object, "reach"),
        .landmarks = stored_points(&kernel->function, count,
                                   json_get_numbers(object, "landmarks", count * n_inputs)),
    };
    if (sbl_kernel_uses_distance(kernel->function.kind) && json_field(object, "fallback"))
        kernel->doubt.fallback = json_get_numbers(object, "fallback", n_outputs);
}

void read_kernel(const Datum *fields, JsonbContainer *details, sbl_model *core)
{
    int n_inputs = core->n_inputs;
    ArrayType *centers = DatumGetArrayTypeP(fields[FIELD_CENTERS]);
    int count = ARR_NDIM(centers) == 2 ? ARR_DIMS(centers)[0] : 0;
    JsonbValue *stored = json_field(details, "kernel");
    double *values = read_float_field(fields, FIELD_CENTERS, stored ? (int64)count * n_inputs : 0);

    if (!stored)
        return;

    JsonbContainer *object = json_as_object(stored, "kernel");
    sbl_kernel *kernel = palloc0(sizeof(sbl_kernel));
    sbl_kernel_function *function = &kernel->function;

    *function = (sbl_kernel_function){
        .kind = 1 + json_as_choice(json_field(object, "name"), "kernel", kernel_names + 1),
        .length_scale = get_positive(object, "length_scale"),
        .n_inputs = n_inputs,
        .shift = json_get_numbers(object, "shift", n_inputs),
        .scale = json_get_numbers(object, "scale", n_inputs),
    };
    if (function->kind == SBL_POLYNOMIAL)
        function->degree =
            json_as_integer(json_field(object, "degree"), "degree", 1, MAX_KERNEL_DEGREE);
    kernel->centers = stored_points(function, count, values);
    if (json_field(object, "landmarks"))
        read_doubt(object, core->n_outputs, kernel);
    kernel->doubt.target_mean = core->target_mean;
    kernel->doubt.target_variance = core->target_sd * core->target_sd;
    core->kernel = kernel;
}

void evaluate_kernel(Model *model)
{
    const sbl_kernel *kernel = model->core.kernel;

    sbl_kernel_features(kernel, model->x, model->features);
    if (sbl_kernel_uses_distance(kernel->function.kind))
        return;
    for (int k = 0; k < kernel->centers.count; k++) {
        /* Past this, the variance overflows. */
        if (!(fabs(model->features[k]) < 1e150))
            ereport(ERROR, errcode(ERRCODE_NUMERIC_VALUE_OUT_OF_RANGE),
                    errmsg("features are too large for the %s kernel",
                           kernel_names[kernel->function.kind]));
    }
}
