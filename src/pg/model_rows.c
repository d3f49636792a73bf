/* Reads the row to be predicted, as an array or as a record, into a model's inputs. */
#include "model.h"

#include "kernel_model.h"

#include "utils/builtins.h"

/* In a set of levels, the number of one that was seen in training but is not used. */
#define UNUSED_LEVEL (-2)

typedef struct BoundNumber {
    int element;
    int value_slot; /* these two are positions among the used inputs, or SBL_NONE */
    int missing_slot;
    bool had_nulls;
    InputGroup group;
} BoundNumber;

typedef struct BoundColumn {
    const EncodedColumn *encoded;
    const Attribute *attribute;
    bool mismatched;
    int n_numbers; /* those that the model uses */
    BoundNumber *numbers;
    bool had_nulls;
    LevelSet sets[MAX_LEVEL_SETS]; /* a level's number is its slot */
    InputGroup groups[MAX_LEVEL_SETS];
    InputGroup whole; /* stands for all the groups when all are imputed */
} BoundColumn;

/* The columns that the model uses, and where they are in the rows last seen. */
typedef struct RowBinding {
    const Attribute *offset;
    int n_columns;
    BoundColumn *columns;
} RowBinding;

static bool finish_inputs(Model *model)
{
    if (model->core.kernel)
        evaluate_kernel(model);
    return true;
}

static pg_noinline bool read_array_with_nulls(Model *model, const FeatureArray *array)
{
    for (int element = 0, position = 0, u = 0; u < model->n_used; element++) {
        bool present = element_is_present(array->present, element);

        if (element == model->used[u]) {
            if (!present)
                return false;
            model->x[u++] = feature_array_value(array, position);
        }
        position += present;
    }
    return true;
}

bool read_array_inputs(Model *model, Datum row)
{
    FeatureArray array = read_feature_array(row);

    /* Its features are in the order of their names, which is rarely the one that was meant. */
    if (unlikely(model->encoding != NULL))
        ereport(ERROR, errcode(ERRCODE_DATATYPE_MISMATCH),
                errmsg("model was fitted on rows, and cannot read an array"),
                errhint("Pass a row to the function whose name ends in _row."));
    if (array.length != model->core.n_inputs)
        ereport(ERROR, errcode(ERRCODE_ARRAY_SUBSCRIPT_ERROR),
                errmsg("feature array has %d elements, expected %d", array.length,
                       model->core.n_inputs),
                errdetail("The model was fitted on %d features.", model->core.n_inputs));
    if (array.present && !read_array_with_nulls(model, &array))
        return false;

    const char *ahead = array.values + distance_to_next_page(&model->page_order, array.values);

    /* The row's header lies just before its array. */
    prefetch_line(ahead - 48);
    for (int u = 0; u < model->n_used; u++) {
        if (!array.present) {
            prefetch_line(ahead + model->used[u] * sizeof(double));
            model->x[u] = feature_array_value(&array, model->used[u]);
        }
        if (unlikely(!isfinite(model->x[u])))
            report_not_finite(psprintf("feature \"%s\"", model->names.names[model->used[u]]),
                              model->x[u]);
    }
    model->offset = 0;
    model->n_imputed = 0;
    return finish_inputs(model);
}

static void add_to_group(InputGroup *group, int slot)
{
    /* The capacity is the next power of two. */
    if ((group->count & (group->count - 1)) == 0)
        group->slots = SBL_RESIZE(&plain_env, int, group->slots, Max(1, 2 * group->count));
    group->slots[group->count++] = slot;
}

static void bind_input(BoundColumn *column, const Input *input, int slot)
{
    LevelSet *set = &column->sets[input->role == INPUT_LEVEL ? input->part : 0];

    if (input->role == INPUT_VALUE) {
        column->numbers[input->part].value_slot = slot;
    } else if (input->role == INPUT_MISSING) {
        column->numbers[input->part].missing_slot = slot;
        column->numbers[input->part].had_nulls = column->had_nulls = true;
    } else {
        int *number = input->role == INPUT_NULL_LEVEL
                          ? &set->null_number
                          : &level_enter(CurrentMemoryContext, set,
                                         (Level){input->level, (int)strlen(input->level)})
                                 ->number;

        *number = slot == SBL_NONE ? UNUSED_LEVEL : slot;
        if (slot != SBL_NONE)
            add_to_group(&column->groups[input->part], slot);
    }
}

static BoundColumn start_column(const EncodedColumn *encoded)
{
    BoundColumn column = {.encoded = encoded,
                          .whole.variances = encoded->effect_variances,
                          .numbers = palloc(encoded->n_numbers * sizeof(BoundNumber))};

    for (int i = 0; i < encoded->n_numbers; i++)
        column.numbers[i] =
            (BoundNumber){.element = i, .value_slot = SBL_NONE, .missing_slot = SBL_NONE};
    for (int s = 0; s < MAX_LEVEL_SETS; s++) {
        column.sets[s] = EMPTY_LEVEL_SET;
        column.groups[s].exclusive = true;
    }
    return column;
}

static void drop_unused_numbers(BoundColumn *column)
{
    for (int i = 0; i < column->encoded->n_numbers; i++) {
        BoundNumber number = column->numbers[i];

        if (number.value_slot != SBL_NONE)
            add_to_group(&number.group, number.value_slot);
        if (number.value_slot != SBL_NONE || number.missing_slot != SBL_NONE)
            column->numbers[column->n_numbers++] = number;
    }
}

static RowBinding *bind_inputs(Model *model)
{
    const Encoding *encoding = encoding_of(model);
    RowBinding *binding = palloc0(sizeof(RowBinding));
    BoundColumn **bound = palloc0(encoding->n_columns * sizeof(BoundColumn *));

    binding->columns = palloc(Min(encoding->n_columns, model->n_used) * sizeof(BoundColumn));
    for (int u = 0; u < model->n_used; u++) {
        int c = encoding->inputs[model->used[u]].column;

        if (!bound[c]) {
            bound[c] = &binding->columns[binding->n_columns++];
            *bound[c] = start_column(&encoding->columns[c]);
        }
    }
    for (int j = 0, u = 0; j < model->core.n_inputs; j++) {
        const Input *input = &encoding->inputs[j];
        int slot = u < model->n_used && model->used[u] == j ? u++ : SBL_NONE;

        if (bound[input->column])
            bind_input(bound[input->column], input, slot);
    }
    for (int c = 0; c < binding->n_columns; c++)
        drop_unused_numbers(&binding->columns[c]);
    model->imputed = palloc(model->n_used * sizeof(InputGroup *));
    return binding;
}

static bool can_read_as(const Attribute *attribute, ColumnKind kind)
{
    bool is_moment = attribute->kind == COLUMN_DATE || attribute->kind == COLUMN_TIMESTAMP;

    return attribute->kind == kind ||
           (kind == COLUMN_CATEGORY && attribute->kind == COLUMN_NUMBER) ||
           (is_moment && (kind == COLUMN_DATE || kind == COLUMN_TIMESTAMP));
}

const RowReader *bind_row_type(Model *model, Oid type, int32 typmod)
{
    MemoryContext caller = MemoryContextSwitchTo(model->context);

    if (!model->binding)
        model->binding = bind_inputs(model);

    RowBinding *binding = model->binding;
    RowReader *reader = row_reader_create(type, typmod);

    model->reader = NULL;
    for (int c = 0; c < binding->n_columns; c++) {
        BoundColumn *column = &binding->columns[c];

        column->attribute = require_attribute(reader, column->encoded->name, "the model");
        /* An untyped NULL in a select list arrives as text, so a mismatch waits for a value. */
        column->mismatched = !can_read_as(column->attribute, column->encoded->kind);
    }
    if (model->encoding && model->encoding->offset) {
        binding->offset = require_attribute(reader, model->encoding->offset, "the offset");
        require_number(binding->offset, "the offset");
    }
    MemoryContextSwitchTo(caller);
    return model->reader = reader;
}

static void set_means(Model *model, const InputGroup *group)
{
    for (int i = 0; i < group->count; i++)
        model->x[group->slots[i]] = model->core.input_mean[model->used[group->slots[i]]];
}

static void impute(Model *model, const InputGroup *group)
{
    set_means(model, group);
    if (group->count > 0)
        model->imputed[model->n_imputed++] = group;
}

static void read_numbers(Model *model, const BoundColumn *column, const Cell *cell)
{
    for (int i = 0; i < column->n_numbers; i++) {
        const BoundNumber *number = &column->numbers[i];
        double value = cell ? cell->numbers[number->element] : NAN;

        if (number->missing_slot != SBL_NONE)
            model->x[number->missing_slot] = isnan(value) ? 1 : 0;
        if (number->value_slot != SBL_NONE && !isnan(value))
            model->x[number->value_slot] = value;
        else if (number->had_nulls)
            set_means(model, &number->group);
        else
            impute(model, &number->group);
    }
}

static void read_levels(Model *model, const BoundColumn *column, const Cell *cell)
{
    for (int s = 0; s < level_sets_of(column->encoded->kind); s++) {
        if (column->groups[s].count == 0)
            continue;

        const LevelEntry *entry = cell ? level_find(&column->sets[s], cell->levels[s]) : NULL;
        /* A NULL date has no levels: its missing indicator speaks for it. */
        int if_null = column->had_nulls ? UNUSED_LEVEL : column->sets[s].null_number;
        int slot = entry ? entry->number : cell ? SBL_NONE : if_null;

        if (slot >= 0)
            model->x[slot] = 1;
        else if (slot == SBL_NONE)
            impute(model, &column->groups[s]);
    }
}

static void read_column(Model *model, const BoundColumn *column, const RowReader *reader)
{
    const EncodedColumn *encoded = column->encoded;
    int position = column->attribute->position;
    bool null = reader->nulls[position];
    Cell cell;

    if (!null && column->mismatched)
        ereport(ERROR, errcode(ERRCODE_DATATYPE_MISMATCH),
                errmsg("column \"%s\" is of type %s, but the model was fitted on %s%s",
                       encoded->name, format_type_be(column->attribute->declared_type),
                       encoded->type_name, encoded->kind == COLUMN_ARRAY ? "[]" : ""));
    if (!null)
        read_cell(column->attribute, encoded->kind, reader->values[position], &cell);
    null = null || (encoded->kind == COLUMN_ARRAY && cell.n_numbers == 0);
    if (!null && cell.n_numbers != encoded->n_numbers)
        ereport(ERROR, errcode(ERRCODE_ARRAY_SUBSCRIPT_ERROR),
                errmsg("array in column \"%s\" has %d elements, expected %d", encoded->name,
                       cell.n_numbers, encoded->n_numbers));

    int n_imputed = model->n_imputed;

    read_numbers(model, column, null ? NULL : &cell);
    read_levels(model, column, null ? NULL : &cell);
    if (null && !column->had_nulls && column->whole.variances) {
        model->imputed[n_imputed] = &column->whole;
        model->n_imputed = n_imputed + 1;
    }
}

bool read_bound_inputs(Model *model)
{
    const RowBinding *binding = model->binding;
    const RowReader *reader = model->reader;

    memset(model->x, 0, model->n_used * sizeof(double));
    model->n_imputed = 0;
    for (int c = 0; c < binding->n_columns; c++) {
        const BoundColumn *column = &binding->columns[c];
        int position = column->attribute->position;

        if (column->encoded->kind != COLUMN_NUMBER || column->mismatched ||
            reader->nulls[position] || column->numbers->value_slot == SBL_NONE)
            read_column(model, column, reader);
        else
            model->x[column->numbers->value_slot] =
                read_number(column->attribute, reader->values[position]);
    }
    if (binding->offset && reader->nulls[binding->offset->position])
        return false;
    model->offset = binding->offset
                        ? read_number(binding->offset, reader->values[binding->offset->position])
                        : 0;
    return finish_inputs(model);
}

bool read_row_inputs(Model *model, Datum datum)
{
    HeapTupleHeader row = DatumGetHeapTupleHeader(datum);

    if (!model->reader || !row_reader_fits(model->reader, row) ||
        row_reader_is_stale(model->reader))
        bind_row_type(model, HeapTupleHeaderGetTypeId(row), HeapTupleHeaderGetTypMod(row));
    read_row(model->reader, row);
    return read_bound_inputs(model);
}

double imputed_variance(const Model *model, int output)
{
    double variance = 0;

    for (int i = 0; i < model->n_imputed; i++) {
        const InputGroup *group = model->imputed[i];

        variance += group->variances ? group->variances[output]
                    : model->core.kernel
                        ? sbl_kernel_effect_variance(&plain_env, &model->core, output, model->x,
                                                     group->slots, group->count, group->exclusive)
                        : sbl_effect_variance(&model->core, output, group->slots, group->count,
                                              group->exclusive);
    }
    return variance;
}
