/*
 * sbl_classification_metrics. The area under the ROC curve needs the rows in order, so the state
 * keeps them all, as one sortable key each.
 */
#include "model.h"

#include "result_row.h"

typedef struct ScoredRows {
    const sbl_env *env;
    int64 count;
    int64 capacity;
    uint64_t *keys; /* from sbl_outcome_key */
} ScoredRows;

#define ST_SORT sort_keys
#define ST_ELEMENT_TYPE uint64_t
#define ST_COMPARE(a, b) ((*(a) > *(b)) - (*(a) < *(b)))
#define ST_CHECK_FOR_INTERRUPTS
#define ST_SCOPE static
#define ST_DEFINE
#include "lib/sort_template.h"

static ScoredRows *state_or_new(FunctionCallInfo fcinfo)
{
    MemoryContext context;

    if (!AggCheckCallContext(fcinfo, &context))
        elog(ERROR, "sbl_classification_metrics called outside an aggregate");
    if (!PG_ARGISNULL(0))
        return (ScoredRows *)PG_GETARG_POINTER(0);

    const sbl_env *env = &fit_memory_of_aggregate(context)->env;
    ScoredRows *rows = SBL_ZEROS(env, ScoredRows, 1);

    rows->env = env;
    return rows;
}

PG_FUNCTION_INFO_V1(sbl_classification_metrics_step);
Datum sbl_classification_metrics_step(PG_FUNCTION_ARGS)
{
    ScoredRows *rows = state_or_new(fcinfo);

    if (PG_ARGISNULL(1) || PG_ARGISNULL(2))
        PG_RETURN_POINTER(rows);

    double probability = PG_GETARG_FLOAT8(2);

    if (!(probability >= 0 && probability <= 1))
        ereport(ERROR, (errcode(ERRCODE_NUMERIC_VALUE_OUT_OF_RANGE),
                        errmsg("probability %g is not between 0 and 1", probability)));
    if (rows->count == rows->capacity) {
        int64 more = Max(rows->capacity / 2, 16);

        rows->keys = SBL_RESIZE(rows->env, uint64_t, rows->keys, rows->capacity + more);
        rows->capacity += more;
    }
    rows->keys[rows->count++] = sbl_outcome_key(probability, PG_GETARG_BOOL(1));
    PG_RETURN_POINTER(rows);
}

PG_FUNCTION_INFO_V1(sbl_classification_metrics_final);
Datum sbl_classification_metrics_final(PG_FUNCTION_ARGS)
{
    ScoredRows *rows = state_or_new(fcinfo);
    sbl_class_scores scores = {NAN, NAN, NAN, NAN};
    ResultRow row = {0};

    if (rows->count > 0) {
        sort_keys(rows->keys, rows->count);
        scores = sbl_outcomes_score(rows->env, rows->keys, rows->count);
    }
    put_datum(&row, Int64GetDatum(rows->count));
    put_number(&row, scores.accuracy);
    put_number(&row, scores.log_loss);
    put_number(&row, scores.brier);
    put_number(&row, scores.auc);
    return form_scores(result_descriptor(fcinfo), &row);
}
