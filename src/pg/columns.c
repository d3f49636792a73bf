/* Rolls a model's features up to the columns that they came from. */
#include "findings.h"

#include "memory.h"

static double *column_effects(const Model *model, const Encoding *encoding)
{
    sbl_grouping grouping = {.n_columns = encoding->n_columns};
    int *sets = number_input_sets(encoding, model->core.n_inputs, &grouping.n_sets);
    int *columns = palloc(grouping.n_sets * sizeof(int));
    const double **variances = palloc(encoding->n_columns * sizeof(double *));

    for (int c = 0; c < encoding->n_columns; c++)
        variances[c] = encoding->columns[c].effect_variances;
    grouping.known_variances = variances;
    for (int i = 0; i < model->core.n_inputs; i++)
        columns[sets[i]] = encoding->inputs[i].column;
    grouping.set_of_input = sets;
    grouping.column_of_set = columns;
    return sbl_column_effects(&plain_env, &model->core, &grouping);
}

/* A kernel mixes all the inputs that vary, so none has a weight or evidence of its own. */
static void add_kernel_inputs(const Model *model, const Encoding *encoding, ColumnFinding *columns)
{
    for (int i = 0; i < model->core.n_inputs; i++) {
        ColumnFinding *column = &columns[encoding->inputs[i].column];
        bool varies = model->core.input_sd[i] > 0;

        column->n_relevant += varies && model->core.outputs->n_relevant > 0;
        if (varies)
            column->cause = SBL_NO_EVIDENCE;
    }
}

/* Of a column's pruned features, one without evidence says the most, and a constant the least. */
static int telling_order(int cause)
{
    return cause == SBL_NO_EVIDENCE ? 2 : cause != SBL_CONSTANT;
}

static void add_features(Model *model, const Encoding *encoding, double level,
                         ColumnFinding *columns)
{
    const sbl_diagnosis *diagnosis = &model->core.diagnosis;
    const sbl_posterior *posterior = model->core.outputs;
    WeightFinding *weights = find_weights(model, 0, level);

    for (int k = 0; k < posterior->n_relevant; k++) {
        int j = posterior->relevant[k];
        ColumnFinding *column = &columns[encoding->inputs[j].column];

        column->gain = diagnosis->gain[j] + (column->n_relevant > 0 ? column->gain : 0);
        if (column->n_relevant++ == 0 || diagnosis->gain[j] > diagnosis->gain[column->feature])
            column->feature = j;
    }
    for (int j = 0; j < posterior->n_features; j++) {
        const Input *input = &encoding->inputs[j];
        ColumnFinding *column = &columns[input->column];

        if (input->role == INPUT_VALUE && has_one_number(encoding->columns[input->column].kind) &&
            model->core.n_outputs == 1) {
            column->weight = weights[j].weight;
            if (weights[j].relevant && column->n_relevant == 1)
                column->standardized = weights[j].weight.mean * weights[j].scale;
        }
        if (column->n_relevant > 0)
            continue;

        int order = column->feature < 0
                        ? 1
                        : telling_order(diagnosis->cause[j]) - telling_order(column->cause);

        if (order > 0 || (order == 0 && diagnosis->gain[j] > column->gain)) {
            column->feature = j;
            column->gain = diagnosis->gain[j];
            column->cause = diagnosis->cause[j];
        }
    }
}

static void add_substitutes(const Model *model, const Encoding *encoding, ColumnFinding *columns)
{
    const sbl_diagnosis *diagnosis = &model->core.diagnosis;

    for (int i = 0; i < diagnosis->n_substitutes; i++) {
        int own = encoding->inputs[diagnosis->substitutes[i].relevant].column;
        int other = encoding->inputs[diagnosis->substitutes[i].pruned].column;
        NameList *list = &columns[own].stands_for;
        char *name = encoding->columns[other].name;

        if (other == own || list->count == SBL_MAX_SUBSTITUTES || find_name(list, name) >= 0)
            continue;
        if (!list->names)
            list->names = palloc(SBL_MAX_SUBSTITUTES * sizeof(char *));
        list->names[list->count++] = name;
    }
}

/* Relevant columns go by their effects, and the others by how near they came. */
static int compare_columns(const ColumnFinding *a, const ColumnFinding *b)
{
    bool relevant = a->n_relevant > 0;
    double size_a = relevant ? fabs(a->standardized) : fmax(a->gain, -1);
    double size_b = relevant ? fabs(b->standardized) : fmax(b->gain, -1);

    if (relevant != (b->n_relevant > 0))
        return relevant ? -1 : 1;
    if (size_a != size_b)
        return size_a > size_b ? -1 : 1;
    return a->feature != b->feature ? a->feature - b->feature : strcmp(a->name, b->name);
}

#define ST_SORT sort_columns
#define ST_ELEMENT_TYPE ColumnFinding
#define ST_COMPARE(a, b) compare_columns(a, b)
#define ST_SCOPE static
#define ST_DEFINE
#include "lib/sort_template.h"

ColumnFinding *rank_columns(Model *model, double level, int *count)
{
    const Encoding *encoding = encoding_of(model);
    ColumnFinding *columns = SBL_NEW(&plain_env, ColumnFinding, encoding->n_columns);
    double *effects = column_effects(model, encoding);

    *count = encoding->n_columns;
    for (int c = 0; c < *count; c++) {
        const EncodedColumn *source = &encoding->columns[c];

        columns[c] = (ColumnFinding){.name = source->name,
                                     .kind = column_kind_names[source->kind],
                                     .feature = -1,
                                     .weight = {NAN, NAN, NAN, NAN},
                                     .standardized = effects[c],
                                     .gain = NAN,
                                     .cause = SBL_CONSTANT,
                                     .left_out = source->left_out};
    }
    for (int i = 0; i < model->core.n_inputs; i++)
        columns[encoding->inputs[i].column].n_features++;
    if (model->core.kernel) {
        add_kernel_inputs(model, encoding, columns);
    } else {
        add_features(model, encoding, level, columns);
        add_substitutes(model, encoding, columns);
    }
    sort_columns(columns, *count);
    return columns;
}
