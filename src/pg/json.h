/* Short ways to write a model's details, and to read them back without trusting them. */
#ifndef SBL_PG_JSON_H
#define SBL_PG_JSON_H

#include "postgres.h"

#include "fmgr.h"

#include "utils/jsonb.h"

typedef struct JsonWriter {
    JsonbParseState *state;
} JsonWriter;

/* The key is NULL inside an array, and for the outermost object. */
void json_begin_object(JsonWriter *writer, const char *key);
void json_begin_array(JsonWriter *writer, const char *key);
JsonbValue *json_end_object(JsonWriter *writer);
void json_end_array(JsonWriter *writer);
void json_put_string(JsonWriter *writer, const char *key, const char *value);
void json_put_bool(JsonWriter *writer, const char *key, bool value);
void json_put_integer(JsonWriter *writer, const char *key, int64 value);
void json_put_jsonb(JsonWriter *writer, const char *key, Jsonb *value);
/* Reads back exactly. A value that is not finite is written as null. */
void json_put_number(JsonWriter *writer, const char *key, double value);
void json_put_numbers(JsonWriter *writer, const char *key, const double *values, int count);
/* To six decimals, which is much faster. */
void json_put_rounded(JsonWriter *writer, const char *key, double value);

_Noreturn void report_invalid_model(const char *part);

/* NULL if the key is absent or null. */
JsonbValue *json_field(JsonbContainer *object, const char *key);
JsonbValue *json_element(JsonbContainer *array, int index);

/* NaN if the value is absent or not a number. */
double json_number_or_nan(JsonbValue *value);

/* Each of these reports an invalid model, naming `part`, unless the value is as asked. */
JsonbContainer *json_as_object(JsonbValue *value, const char *part);
/* `length` is -1 for any. */
JsonbContainer *json_as_array(JsonbValue *value, const char *part, int length);
char *json_as_string(JsonbValue *value, const char *part);
int json_as_integer(JsonbValue *value, const char *part, int least, int most);
/* The position of a string in a NULL-terminated list. */
int json_as_choice(JsonbValue *value, const char *part, const char *const *choices);

double json_get_number(JsonbContainer *object, const char *key);
double json_get_nonnegative(JsonbContainer *object, const char *key);
double *json_get_numbers(JsonbContainer *object, const char *key, int length);
/* NULL if the key is absent. */
char *json_get_optional_string(JsonbContainer *object, const char *key);

#endif
