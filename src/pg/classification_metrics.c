/*
 * sbl_classification_metrics. The area under the ROC curve needs the rows in order, so the state
 * keeps them all, as one sortable key each.
 */
#include "model.h"

#include "funcapi.h"
#include "miscadmin.h"

#include <float.h>

typedef struct ScoredRows {
    const sbl_env *env;
    int64 count;
    int64 capacity;
    uint64 *keys; /* the probability's bits, shifted over its sign, and then the outcome */
} ScoredRows;

#define ST_SORT sort_keys
#define ST_ELEMENT_TYPE uint64
#define ST_COMPARE(a, b) ((*(a) > *(b)) - (*(a) < *(b)))
#define ST_CHECK_FOR_INTERRUPTS
#define ST_SCOPE static
#define ST_DEFINE
#include "lib/sort_template.h"

static uint64 make_key(double probability, bool outcome)
{
    uint64 bits;

    memcpy(&bits, &probability, sizeof(bits));
    return bits << 1 | outcome;
}

static double key_probability(uint64 key)
{
    uint64 bits = key >> 1;
    double probability;

    memcpy(&probability, &bits, sizeof(probability));
    return probability;
}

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

        rows->keys = SBL_RESIZE(rows->env, uint64, rows->keys, rows->capacity + more);
        rows->capacity += more;
    }
    rows->keys[rows->count++] = make_key(probability, PG_GETARG_BOOL(1));
    PG_RETURN_POINTER(rows);
}

typedef struct Totals {
    double outcomes[2];
    double correct;
    double log_loss;
    double squared_error;
    double ordered_pairs; /* of a false and a true row; a tie counts half */
} Totals;

/* Adds the rows that share a probability above all the earlier ones. */
static void add_ties(Totals *sum, double probability, double n_false, double n_true)
{
    sum->ordered_pairs += n_true * (sum->outcomes[0] + n_false / 2);
    sum->outcomes[0] += n_false;
    sum->outcomes[1] += n_true;
    sum->correct += probability > 0.5 ? n_true : n_false;
    /* One certain mistake costs 36 nats, and not infinity. */
    if (n_true > 0)
        sum->log_loss -= n_true * log(fmax(probability, DBL_EPSILON));
    if (n_false > 0)
        sum->log_loss -= n_false * log1p(-fmin(probability, 1 - DBL_EPSILON));
    sum->squared_error +=
        n_true * (1 - probability) * (1 - probability) + n_false * probability * probability;
}

static Totals add_up(ScoredRows *rows)
{
    Totals sum = {0};

    sort_keys(rows->keys, rows->count);
    for (int64 first = 0, end = 0; first < rows->count; first = end) {
        double outcomes[2] = {0, 0};

        CHECK_FOR_INTERRUPTS();
        while (end < rows->count && rows->keys[end] >> 1 == rows->keys[first] >> 1)
            outcomes[rows->keys[end++] & 1]++;
        add_ties(&sum, key_probability(rows->keys[first]), outcomes[0], outcomes[1]);
    }
    return sum;
}

static bool has_scores_fields(TupleDesc descriptor)
{
    for (int i = 0; i < descriptor->natts; i++) {
        if (TupleDescAttr(descriptor, i)->atttypid != (i == 0 ? INT8OID : FLOAT8OID))
            return false;
    }
    return descriptor->natts == 5;
}

PG_FUNCTION_INFO_V1(sbl_classification_metrics_final);
Datum sbl_classification_metrics_final(PG_FUNCTION_ARGS)
{
    ScoredRows *rows = (ScoredRows *)PG_GETARG_POINTER(0);

    if (rows->count == 0)
        PG_RETURN_NULL();

    Totals sum = add_up(rows);
    double n = (double)rows->count;
    double pairs = sum.outcomes[0] * sum.outcomes[1];
    Datum values[] = {
        Int64GetDatum(rows->count),
        Float8GetDatum(sum.correct / n),
        Float8GetDatum(sum.log_loss / n),
        Float8GetDatum(sum.squared_error / n),
        Float8GetDatum(sum.ordered_pairs / fmax(pairs, 1)),
    };
    bool nulls[] = {false, false, false, false, pairs == 0};

    TupleDesc descriptor = result_descriptor(fcinfo);

    if (!has_scores_fields(descriptor))
        ereport(ERROR, errcode(ERRCODE_DATATYPE_MISMATCH),
                errmsg("type sbl_classification_scores has been altered"));
    return HeapTupleGetDatum(heap_form_tuple(descriptor, values, nulls));
}
