/* sbl_explain: one prediction, split among the inputs. */
#include "findings.h"

#include "memory.h"
#include "result_row.h"

PG_FUNCTION_INFO_V1(sbl_explain);
PG_FUNCTION_INFO_V1(sbl_explain_row);

typedef struct Share {
    const char *name;
    double value;
    double contribution;
    const char *column;
} Share;

static int compare_shares(const Share *a, const Share *b)
{
    if (fabs(a->contribution) != fabs(b->contribution))
        return fabs(a->contribution) > fabs(b->contribution) ? -1 : 1;
    return strcmp(a->name, b->name);
}

#define ST_SORT sort_shares
#define ST_ELEMENT_TYPE Share
#define ST_COMPARE(a, b) compare_shares(a, b)
#define ST_SCOPE static
#define ST_DEFINE
#include "lib/sort_template.h"

static void emit_share(FunctionCallInfo fcinfo, const Share *share, const char *class_name)
{
    ResultRow row = {0};

    put_text(&row, share->name);
    put_number(&row, share->value);
    /* Adding 0 turns -0 into 0. */
    put_datum(&row, Float8GetDatum(share->contribution + 0.0));
    put_text(&row, share->column);
    put_text(&row, class_name);
    emit_row(fcinfo, &row);
}

static void explain_output(FunctionCallInfo fcinfo, const Model *model, int output)
{
    const sbl_model *core = &model->core;
    const Encoding *encoding = model->encoding;
    const char *class_name = class_of_output(model, output);
    double *contributions = palloc(model->n_used * sizeof(double));
    Share *shares = palloc(model->n_used * sizeof(Share));
    double baseline = sbl_contributions(&plain_env, core, output, model->x, contributions);
    int count = 0;

    for (int k = 0; k < model->n_used; k++) {
        int i = model->used[k];
        const char *name = model->names.names[i];

        if (!core->kernel && core->n_outputs > 1 && core->outputs[output].gamma[i] == 0)
            continue;
        shares[count++] =
            (Share){name, model->x[k], contributions[k],
                    encoding ? encoding->columns[encoding->inputs[i].column].name : name};
    }
    sort_shares(shares, count);
    emit_share(fcinfo, &(Share){"(baseline)", NAN, baseline, NULL}, class_name);
    if (encoding && encoding->offset)
        emit_share(fcinfo, &(Share){"(offset)", model->offset, model->offset, encoding->offset},
                   class_name);
    for (int i = 0; i < count; i++)
        emit_share(fcinfo, &shares[i], class_name);
}

static Datum explain(FunctionCallInfo fcinfo, InputReader read_inputs)
{
    Model *model = cached_model(fcinfo);

    start_rows(fcinfo);
    if (read_inputs(model, PG_GETARG_DATUM(1))) {
        for (int output = 0; output < model->core.n_outputs; output++)
            explain_output(fcinfo, model, output);
    }
    return (Datum)0;
}

Datum sbl_explain(PG_FUNCTION_ARGS)
{
    return explain(fcinfo, read_array_inputs);
}

Datum sbl_explain_row(PG_FUNCTION_ARGS)
{
    return explain(fcinfo, read_row_inputs);
}
