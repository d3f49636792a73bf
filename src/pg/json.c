#include "json.h"

#include "common/shortest_dec.h"
#include "miscadmin.h"
#include "utils/builtins.h"
#include "utils/numeric.h"

#include <math.h>

static JsonbValue string_value(const char *text)
{
    return (JsonbValue){.type = jbvString,
                        .val.string = {.len = (int)strlen(text), .val = (char *)text}};
}

static void put_key(JsonWriter *writer, const char *key)
{
    if (key) {
        JsonbValue name = string_value(key);

        pushJsonbValue(&writer->state, WJB_KEY, &name);
    }
}

static void put(JsonWriter *writer, const char *key, JsonbValue value)
{
    put_key(writer, key);
    pushJsonbValue(&writer->state, key ? WJB_VALUE : WJB_ELEM, &value);
}

static void put_numeric(JsonWriter *writer, const char *key, Numeric value)
{
    put(writer, key, (JsonbValue){.type = jbvNumeric, .val.numeric = value});
}

void json_begin_object(JsonWriter *writer, const char *key)
{
    put_key(writer, key);
    pushJsonbValue(&writer->state, WJB_BEGIN_OBJECT, NULL);
}

void json_begin_array(JsonWriter *writer, const char *key)
{
    put_key(writer, key);
    pushJsonbValue(&writer->state, WJB_BEGIN_ARRAY, NULL);
}

static bool key_precedes(const JsonbValue *a, const JsonbValue *b)
{
    if (a->val.string.len != b->val.string.len)
        return a->val.string.len < b->val.string.len;
    return memcmp(a->val.string.val, b->val.string.val, a->val.string.len) < 0;
}

JsonbValue *json_end_object(JsonWriter *writer)
{
    JsonbPair *pairs = writer->state->contVal.val.object.pairs;

    /* jsonb's own sort swaps pairs a byte at a time, which shows when groups are small. */
    for (int i = 1; i < writer->state->contVal.val.object.nPairs; i++) {
        JsonbPair pair = pairs[i];
        int place = i;

        for (; place > 0 && key_precedes(&pair.key, &pairs[place - 1].key); place--)
            pairs[place] = pairs[place - 1];
        pairs[place] = pair;
    }
    return pushJsonbValue(&writer->state, WJB_END_OBJECT, NULL);
}

void json_end_array(JsonWriter *writer)
{
    pushJsonbValue(&writer->state, WJB_END_ARRAY, NULL);
}

void json_put_string(JsonWriter *writer, const char *key, const char *value)
{
    put(writer, key, string_value(value));
}

void json_put_bool(JsonWriter *writer, const char *key, bool value)
{
    put(writer, key, (JsonbValue){.type = jbvBool, .val.boolean = value});
}

void json_put_integer(JsonWriter *writer, const char *key, int64 value)
{
    put_numeric(writer, key, int64_to_numeric(value));
}

void json_put_jsonb(JsonWriter *writer, const char *key, Jsonb *value)
{
    JsonbValue wrapped;

    JsonbToJsonbValue(value, &wrapped);
    put(writer, key, wrapped);
}

void json_put_number(JsonWriter *writer, const char *key, double value)
{
    char text[DOUBLE_SHORTEST_DECIMAL_LEN];

    if (!isfinite(value)) {
        put(writer, key, (JsonbValue){.type = jbvNull});
    } else if (fabs(value) < 1e15 && value == (double)(int64)value) {
        json_put_integer(writer, key, (int64)value);
    } else {
        /* float8_numeric would keep only 15 digits. */
        double_to_shortest_decimal_buf(value, text);
        put_numeric(
            writer, key,
            DatumGetNumeric(DirectFunctionCall3(numeric_in, CStringGetDatum(text),
                                                ObjectIdGetDatum(InvalidOid), Int32GetDatum(-1))));
    }
}

void json_put_numbers(JsonWriter *writer, const char *key, const double *values, int count)
{
    json_begin_array(writer, key);
    for (int i = 0; i < count; i++)
        json_put_number(writer, NULL, values[i]);
    json_end_array(writer);
}

void json_put_rounded(JsonWriter *writer, const char *key, double value)
{
    if (value != 0 && fabs(value) < 1e9)
        put_numeric(writer, key, int64_div_fast_to_numeric(llround(value * 1e6), 6));
    else
        json_put_number(writer, key, value);
}

void report_invalid_model(const char *part)
{
    ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
            errmsg("model is damaged: \"%s\" is missing or invalid", part),
            errhint("Pass the model as the fit returned it, or fit it again."));
    pg_unreachable();
}

static JsonbValue *unless_null(JsonbValue *value)
{
    return value && value->type != jbvNull ? value : NULL;
}

JsonbValue *json_field(JsonbContainer *object, const char *key)
{
    return unless_null(getKeyJsonValueFromContainer(object, key, (int)strlen(key), NULL));
}

JsonbValue *json_element(JsonbContainer *array, int index)
{
    CHECK_FOR_INTERRUPTS();
    return unless_null(getIthJsonbValueFromContainer(array, index));
}

JsonbContainer *json_as_object(JsonbValue *value, const char *part)
{
    if (!value || value->type != jbvBinary || !JsonContainerIsObject(value->val.binary.data))
        report_invalid_model(part);
    return value->val.binary.data;
}

JsonbContainer *json_as_array(JsonbValue *value, const char *part, int length)
{
    if (!value || value->type != jbvBinary || !JsonContainerIsArray(value->val.binary.data) ||
        (length >= 0 && (int)JsonContainerSize(value->val.binary.data) != length))
        report_invalid_model(part);
    return value->val.binary.data;
}

char *json_as_string(JsonbValue *value, const char *part)
{
    if (!value || value->type != jbvString)
        report_invalid_model(part);
    return pnstrdup(value->val.string.val, value->val.string.len);
}

double json_number_or_nan(JsonbValue *value)
{
    if (!value || value->type != jbvNumeric)
        return NAN;
    return DatumGetFloat8(
        DirectFunctionCall1(numeric_float8_no_overflow, NumericGetDatum(value->val.numeric)));
}

static double json_as_number(JsonbValue *value, const char *part)
{
    double number = json_number_or_nan(value);

    if (!isfinite(number))
        report_invalid_model(part);
    return number;
}

int json_as_integer(JsonbValue *value, const char *part, int least, int most)
{
    bool overflows = true;
    double number = 0;

    /* The way to a double goes through text, and a row-form model has two integers an input. */
    if (value && value->type == jbvNumeric &&
        DatumGetInt32(DirectFunctionCall1(numeric_scale, NumericGetDatum(value->val.numeric))) == 0)
        number = numeric_int4_opt_error(value->val.numeric, &overflows);
    if (overflows)
        number = json_as_number(value, part);
    if (number < least || number > most || number != floor(number))
        report_invalid_model(part);
    return (int)number;
}

int json_as_choice(JsonbValue *value, const char *part, const char *const *choices)
{
    char *text = json_as_string(value, part);

    for (int i = 0; choices[i]; i++) {
        if (strcmp(text, choices[i]) == 0)
            return i;
    }
    report_invalid_model(part);
}

double json_get_number(JsonbContainer *object, const char *key)
{
    return json_as_number(json_field(object, key), key);
}

double json_get_nonnegative(JsonbContainer *object, const char *key)
{
    double number = json_get_number(object, key);

    if (number < 0)
        report_invalid_model(key);
    return number;
}

double *json_get_numbers(JsonbContainer *object, const char *key, int length)
{
    JsonbContainer *array = json_as_array(json_field(object, key), key, length);
    double *numbers = palloc(length * sizeof(double));

    for (int i = 0; i < length; i++)
        numbers[i] = json_as_number(json_element(array, i), key);
    return numbers;
}

char *json_get_optional_string(JsonbContainer *object, const char *key)
{
    JsonbValue *value = json_field(object, key);

    return value ? json_as_string(value, key) : NULL;
}
