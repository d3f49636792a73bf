/* sbl_weights and sbl_columns: the findings as rows. */
#include "findings.h"

#include "result_row.h"

#include "utils/memutils.h"

PG_FUNCTION_INFO_V1(sbl_weights);
PG_FUNCTION_INFO_V1(sbl_columns);

static void put_estimate(ResultRow *row, sbl_interval estimate)
{
    put_number(row, estimate.mean);
    put_number(row, estimate.sd);
    put_number(row, estimate.lower);
    put_number(row, estimate.upper);
}

static void emit_weight(FunctionCallInfo fcinfo, const Model *model, int output,
                        const WeightFinding *finding)
{
    int j = finding->feature;
    NameList substitutes = finding->relevant ? substitutes_of(model, j, true) : (NameList){0};
    ResultRow row = {0};

    put_datum(&row, Int32GetDatum(j + 1));
    put_text(&row, feature_name(model, j));
    put_datum(&row, BoolGetDatum(finding->relevant));
    put_estimate(&row, finding->weight);
    put_number(&row, finding->weight.mean * finding->scale);
    put_number(&row, finding->gain);
    put_text(&row, finding->relevant
                       ? NULL
                       : pruning_reason(model, model->core.diagnosis.cause[j], finding->gain));
    put_datum(&row, text_array(&substitutes));
    put_text(&row, class_of_output(model, output));
    emit_row(fcinfo, &row);
}

Datum sbl_weights(PG_FUNCTION_ARGS)
{
    Model *model = diagnosed_model(fcinfo);
    MemoryContext scratch =
        AllocSetContextCreate(CurrentMemoryContext, "sbl weights", ALLOCSET_DEFAULT_SIZES);

    start_rows(fcinfo);
    for (int output = 0; output < model->core.n_outputs; output++) {
        MemoryContext caller = MemoryContextSwitchTo(scratch);
        WeightFinding *findings = find_weights(model, output, PG_GETARG_FLOAT8(1));

        for (int j = 0; j < model->core.outputs->n_features; j++)
            emit_weight(fcinfo, model, output, &findings[j]);
        MemoryContextSwitchTo(caller);
        MemoryContextReset(scratch);
    }
    MemoryContextDelete(scratch);
    return (Datum)0;
}

Datum sbl_columns(PG_FUNCTION_ARGS)
{
    Model *model = diagnosed_model(fcinfo);
    int count;
    ColumnFinding *columns = rank_columns(model, PG_GETARG_FLOAT8(1), &count);

    start_rows(fcinfo);
    for (int i = 0; i < count; i++) {
        const ColumnFinding *column = &columns[i];
        ResultRow row = {0};

        put_nullable(&row, Int32GetDatum(column->feature + 1), column->feature < 0);
        put_text(&row, column->name);
        put_datum(&row, BoolGetDatum(column->n_relevant > 0));
        put_estimate(&row, column->weight);
        put_number(&row, column->standardized);
        put_number(&row, column->gain);
        put_text(&row, column->n_relevant > 0 ? NULL
                       : column->left_out     ? column->left_out
                                              : pruning_reason(model, column->cause, column->gain));
        put_datum(&row, text_array(&column->stands_for));
        put_nullable(&row, Int32GetDatum(i + 1), column->n_relevant == 0);
        put_text(&row, column->kind);
        put_datum(&row, Int32GetDatum(column->n_features));
        put_datum(&row, Int32GetDatum(column->n_relevant));
        emit_row(fcinfo, &row);
    }
    return (Datum)0;
}
