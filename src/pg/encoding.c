/* An encoding in a model's details. An input is [column, role, part], and then any level. */
#include "encoding.h"

static const char *const role_names[] = {"value", "missing", "level", "null", NULL};

static void put_optional(JsonWriter *writer, const char *key, const char *value)
{
    if (value)
        json_put_string(writer, key, value);
}

void write_encoding(JsonWriter *writer, const Encoding *encoding, int n_inputs)
{
    json_begin_object(writer, "encoding");
    json_put_string(writer, "target", encoding->target);
    put_optional(writer, "weight", encoding->weight);
    put_optional(writer, "offset", encoding->offset);
    json_begin_array(writer, "columns");
    for (int c = 0; c < encoding->n_columns; c++) {
        const EncodedColumn *column = &encoding->columns[c];

        json_begin_object(writer, NULL);
        json_put_string(writer, "name", column->name);
        json_put_string(writer, "kind", column_kind_names[column->kind]);
        json_put_string(writer, "type", column->type_name);
        if (column->kind == COLUMN_ARRAY)
            json_put_integer(writer, "length", column->n_numbers);
        put_optional(writer, "left_out", column->left_out);
        if (column->effect_variances)
            json_put_numbers(writer, "effect_variances", column->effect_variances,
                             encoding->n_outputs);
        json_end_object(writer);
    }
    json_end_array(writer);
    json_begin_array(writer, "inputs");
    for (int j = 0; j < n_inputs; j++) {
        const Input *input = &encoding->inputs[j];

        json_begin_array(writer, NULL);
        json_put_integer(writer, NULL, input->column + 1);
        json_put_string(writer, NULL, role_names[input->role]);
        json_put_integer(writer, NULL, input->part + 1);
        put_optional(writer, NULL, input->level);
        json_end_array(writer);
    }
    json_end_array(writer);
    json_end_object(writer);
}

static EncodedColumn read_column(JsonbContainer *object, int n_outputs)
{
    EncodedColumn column = {
        .name = json_as_string(json_field(object, "name"), "name"),
        .kind = json_as_choice(json_field(object, "kind"), "kind", column_kind_names),
        .type_name = json_as_string(json_field(object, "type"), "type"),
        .left_out = json_get_optional_string(object, "left_out"),
    };

    column.n_numbers = column.kind == COLUMN_ARRAY ? json_as_integer(json_field(object, "length"),
                                                                     "length", 0, MAX_FEATURES)
                                                   : has_one_number(column.kind);
    if (has_several_parts(&column) && json_field(object, "effect_variances")) {
        column.effect_variances = json_get_numbers(object, "effect_variances", n_outputs);
        for (int o = 0; o < n_outputs; o++) {
            if (column.effect_variances[o] < 0)
                report_invalid_model("effect_variances");
        }
    }
    return column;
}

static Input read_input(const Encoding *encoding, JsonbContainer *array)
{
    Input input = {
        .column = json_as_integer(json_element(array, 0), "inputs", 1, encoding->n_columns) - 1,
        .role = json_as_choice(json_element(array, 1), "inputs", role_names),
    };
    const EncodedColumn *column = &encoding->columns[input.column];
    int n_parts = input.role == INPUT_LEVEL        ? level_sets_of(column->kind)
                  : input.role == INPUT_NULL_LEVEL ? column->kind == COLUMN_CATEGORY
                                                   : column->n_numbers;

    input.part = json_as_integer(json_element(array, 2), "inputs", 1, n_parts) - 1;
    if (input.role == INPUT_LEVEL)
        input.level = json_as_string(json_element(array, 3), "inputs");
    return input;
}

Encoding *read_encoding(JsonbContainer *details, int n_inputs, int n_outputs)
{
    if (!json_field(details, "encoding"))
        return NULL;

    JsonbContainer *object = json_as_object(json_field(details, "encoding"), "encoding");
    JsonbContainer *columns = json_as_array(json_field(object, "columns"), "columns", -1);
    JsonbContainer *inputs = json_as_array(json_field(object, "inputs"), "inputs", n_inputs);
    Encoding *encoding = palloc(sizeof(Encoding));
    int64 n_numbers = 0;

    *encoding = (Encoding){
        .target = json_as_string(json_field(object, "target"), "target"),
        .weight = json_get_optional_string(object, "weight"),
        .offset = json_get_optional_string(object, "offset"),
        .n_outputs = n_outputs,
        .n_columns = (int)JsonContainerSize(columns),
        .columns = palloc(JsonContainerSize(columns) * sizeof(EncodedColumn)),
        .inputs = palloc(n_inputs * sizeof(Input)),
    };
    for (int c = 0; c < encoding->n_columns; c++) {
        encoding->columns[c] =
            read_column(json_as_object(json_element(columns, c), "columns"), n_outputs);
        n_numbers += encoding->columns[c].n_numbers;
    }
    if (n_numbers > n_inputs)
        report_invalid_model("columns");
    for (int j = 0; j < n_inputs; j++)
        encoding->inputs[j] =
            read_input(encoding, json_as_array(json_element(inputs, j), "inputs", -1));
    return encoding;
}

Encoding *encoding_from_names(const NameList *names)
{
    Encoding *encoding = palloc0(sizeof(Encoding));

    encoding->n_columns = names->count;
    encoding->columns = palloc(names->count * sizeof(EncodedColumn));
    encoding->inputs = palloc(names->count * sizeof(Input));
    for (int j = 0; j < names->count; j++) {
        encoding->columns[j] = (EncodedColumn){.name = names->names[j],
                                               .kind = COLUMN_NUMBER,
                                               .type_name = "double precision",
                                               .n_numbers = 1};
        encoding->inputs[j] = (Input){.column = j, .role = INPUT_VALUE};
    }
    return encoding;
}
