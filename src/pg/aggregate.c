/* The support functions that every fitting aggregate shares. */
#include "feed.h"
#include "stats.h"

#include "utils/builtins.h"

static FitMemory *aggregate_memory(FunctionCallInfo fcinfo)
{
    MemoryContext context;

    if (!AggCheckCallContext(fcinfo, &context) ||
        (!PG_ARGISNULL(0) && !state_if_expanded(PG_GETARG_DATUM(0))))
        ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
                errmsg("this function can be called only by the aggregates of sbl"));
    return fit_memory_of_aggregate(context);
}

static inline FitState *current_state(FunctionCallInfo fcinfo)
{
    return PG_ARGISNULL(0) ? NULL : state_if_expanded(PG_GETARG_DATUM(0));
}

/* Options come last, in the forms that have more than three arguments with the state. */
static inline bool has_options(FunctionCallInfo fcinfo)
{
    return PG_NARGS() > 3 && !PG_ARGISNULL(PG_NARGS() - 1);
}

static Jsonb *options_argument(FunctionCallInfo fcinfo)
{
    return has_options(fcinfo) ? PG_GETARG_JSONB_P(PG_NARGS() - 1) : NULL;
}

static inline void check_same_options(FunctionCallInfo fcinfo, const FitState *state)
{
    Jsonb *first = state->plan->options->json;

    if (PG_NARGS() > 3 && !options_are_equal(first, options_argument(fcinfo)))
        ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
                errmsg("options change within a group"),
                errdetail("The first row had %s, and a later one has %s.", options_text(first),
                          options_text(options_argument(fcinfo))));
}

static inline bool is_target(const FitPlan *plan, text *target)
{
    size_t length = VARSIZE_ANY_EXHDR(target);
    size_t same = 0;

    while (same < length && plan->target[same] == VARDATA_ANY(target)[same])
        same++;
    return same == length && plan->target[length] == '\0';
}

/* `row` and `target` are NULL in the array form. */
static pg_noinline FitState *start_group(FunctionCallInfo fcinfo, sbl_family family,
                                         HeapTupleHeader row, text *target)
{
    FitMemory *memory = aggregate_memory(fcinfo);
    Jsonb *options = options_argument(fcinfo);

    for (int i = 0; i < RECENT_PLANS && memory->plans[i]; i++) {
        const FitPlan *plan = memory->plans[i];

        if (plan->options->settings.family == family && !plan->target == !target &&
            options_are_equal(plan->options->json, options) &&
            (!target || (is_target(plan, target) && row_reader_fits(plan->reader, row))))
            return state_create(memory, plan);
    }

    char *name = target ? text_to_cstring(target) : NULL;
    MemoryContext caller = MemoryContextSwitchTo(memory->context);
    FitPlan *plan =
        name ? plan_for_rows(options, family, name, row) : plan_for_arrays(options, family);

    MemoryContextSwitchTo(caller);
    memmove(memory->plans + 1, memory->plans, sizeof(memory->plans) - sizeof(FitPlan *));
    memory->plans[0] = plan;
    return state_create(memory, plan);
}

static inline void add_array_arguments(FunctionCallInfo fcinfo, FitState *state)
{
    bool weighted = PG_NARGS() == 5;

    if (PG_ARGISNULL(1) || PG_ARGISNULL(2) || (weighted && PG_ARGISNULL(3)))
        state->rows_skipped++;
    else
        state_add_array(state, PG_GETARG_DATUM(1), PG_GETARG_DATUM(2),
                        weighted ? PG_GETARG_FLOAT8(3) : 1);
}

/* (state, x, y), (state, x, y, options) or (state, x, y, weight, options) */
static inline FitState *array_step(FunctionCallInfo fcinfo, sbl_family family)
{
    FitState *state = current_state(fcinfo);

    if (unlikely(!state))
        state = start_group(fcinfo, family, NULL, NULL);
    else
        check_same_options(fcinfo, state);
    if (family == SBL_CLASSES && !state->labels)
        state->labels = labels_create(state->memory, get_fn_expr_argtype(fcinfo->flinfo, 2), NULL);
    add_array_arguments(fcinfo, state);
    return state;
}

/* (state, row, target) or (state, row, target, options) */
static FitState *row_step(FunctionCallInfo fcinfo, sbl_family family)
{
    FitState *state = current_state(fcinfo);

    if (PG_ARGISNULL(2))
        ereport(ERROR, errcode(ERRCODE_NULL_VALUE_NOT_ALLOWED),
                errmsg("name of the target column is NULL"));

    text *target = PG_GETARG_TEXT_PP(2);
    HeapTupleHeader row = PG_ARGISNULL(1) ? NULL : PG_GETARG_HEAPTUPLEHEADER(1);

    /* A NULL row, as from an outer join, has no columns to plan from: it can only be counted. */
    if (unlikely(!row)) {
        if (!state) {
            FitMemory *memory = aggregate_memory(fcinfo);
            MemoryContext caller = MemoryContextSwitchTo(memory->context);

            state = state_create(memory, plan_for_arrays(NULL, SBL_GAUSSIAN));
            MemoryContextSwitchTo(caller);
        }
        state->rows_skipped++;
        return state;
    }
    if (unlikely(!state))
        state = start_group(fcinfo, family, row, target);
    else if (unlikely(state_is_blank(state)))
        state_adopt(state, start_group(fcinfo, family, row, target));
    check_same_options(fcinfo, state);
    if (!is_target(state->plan, target) || !row_reader_fits(state->plan->reader, row))
        ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
                errmsg("target or type of row changes within a group"),
                errdetail("The first row had the target \"%s\", and a later one has \"%s\".",
                          state->plan->target, text_to_cstring(target)));
    if (family == SBL_CLASSES && !state->labels)
        state->labels = labels_create(state->memory, state->plan->target_attribute->declared_type,
                                      state->plan->target);
    read_row(state->plan->reader, row);
    state_add_row(state);
    return state;
}

typedef FitState *(*Step)(FunctionCallInfo fcinfo, sbl_family family);

static pg_attribute_always_inline void take_run(FunctionCallInfo fcinfo, Step step,
                                                sbl_family family, FitState *state)
{
    MemoryContext caller = CurrentMemoryContext;
    Feed *feed = feed_start_run(fcinfo);

    if (!feed)
        return;
    fcinfo->args[0] = (NullableDatum){state_to_datum(state), false};
    if (state->plan->target && feed_has_columns(feed)) {
        while (feed_columns(feed, state->plan->reader))
            state_add_row(state);
    } else if (step == array_step && (PG_NARGS() == 3 || !feed_varies(feed, PG_NARGS() - 1))) {
        while (feed_arguments(feed, fcinfo)) {
            const ArrayRow *rows;

            add_array_arguments(fcinfo, state);

            int count = feed_alike_rows(feed, &rows);

            if (count > 0)
                state_add_arrays(state, rows, count);
        }
    } else {
        while (feed_arguments(feed, fcinfo))
            step(fcinfo, family);
    }
    MemoryContextSwitchTo(caller);
}

/* Takes this row, and after a group's first row those that follow it too if a feed offers them. */
static pg_attribute_always_inline Datum take_rows(FunctionCallInfo fcinfo, Step step,
                                                  sbl_family family, bool for_statistics)
{
    bool is_first = PG_ARGISNULL(0);
    FitState *state = step(fcinfo, family);

    /* Before the scan, and not after it. */
    if (for_statistics)
        refuse_kept_rows(state->data.keep_rows);
    if (unlikely(is_first))
        take_run(fcinfo, step, family, state);
    return state_to_datum(state);
}

PG_FUNCTION_INFO_V1(sbl_array_step);
Datum sbl_array_step(PG_FUNCTION_ARGS)
{
    return take_rows(fcinfo, array_step, SBL_GAUSSIAN, false);
}

PG_FUNCTION_INFO_V1(sbl_row_step);
Datum sbl_row_step(PG_FUNCTION_ARGS)
{
    return take_rows(fcinfo, row_step, SBL_GAUSSIAN, false);
}

PG_FUNCTION_INFO_V1(sbl_stats_array_step);
Datum sbl_stats_array_step(PG_FUNCTION_ARGS)
{
    return take_rows(fcinfo, array_step, SBL_GAUSSIAN, true);
}

PG_FUNCTION_INFO_V1(sbl_stats_row_step);
Datum sbl_stats_row_step(PG_FUNCTION_ARGS)
{
    return take_rows(fcinfo, row_step, SBL_GAUSSIAN, true);
}

PG_FUNCTION_INFO_V1(sbl_classifier_array_step);
Datum sbl_classifier_array_step(PG_FUNCTION_ARGS)
{
    return take_rows(fcinfo, array_step, SBL_CLASSES, false);
}

PG_FUNCTION_INFO_V1(sbl_classifier_row_step);
Datum sbl_classifier_row_step(PG_FUNCTION_ARGS)
{
    return take_rows(fcinfo, row_step, SBL_CLASSES, false);
}

PG_FUNCTION_INFO_V1(sbl_poisson_array_step);
Datum sbl_poisson_array_step(PG_FUNCTION_ARGS)
{
    return take_rows(fcinfo, array_step, SBL_POISSON, false);
}

PG_FUNCTION_INFO_V1(sbl_poisson_row_step);
Datum sbl_poisson_row_step(PG_FUNCTION_ARGS)
{
    return take_rows(fcinfo, row_step, SBL_POISSON, false);
}

PG_FUNCTION_INFO_V1(sbl_combine);
Datum sbl_combine(PG_FUNCTION_ARGS)
{
    FitMemory *memory = aggregate_memory(fcinfo);
    FitState *state = current_state(fcinfo);

    if (PG_ARGISNULL(1) && !state)
        PG_RETURN_NULL();
    if (PG_ARGISNULL(1))
        return state_to_datum(state);
    if (!state) {
        /* Detoasting flattens a live state, which must stay its owner's. */
        struct varlena *flat = PG_DETOAST_DATUM_PACKED(PG_GETARG_DATUM(1));

        return state_to_datum(state_decode(memory, VARDATA_ANY(flat), VARSIZE_ANY_EXHDR(flat)));
    }

    FitMemory *scratch = fit_memory_create(CurrentMemoryContext);
    const FitState *other = state_from_datum(PG_GETARG_DATUM(1), scratch);

    if (state_is_blank(state) && !state_is_blank(other)) {
        bytea *flat = state_encode(other);

        state_adopt(state, state_decode(memory, VARDATA(flat), VARSIZE(flat) - VARHDRSZ));
    } else {
        state_merge(state, other);
    }
    MemoryContextDelete(scratch->context);
    return state_to_datum(state);
}

PG_FUNCTION_INFO_V1(sbl_fit_final);
Datum sbl_fit_final(PG_FUNCTION_ARGS)
{
    FitMemory *scratch = fit_memory_create(CurrentMemoryContext);
    FitState *live = state_if_expanded(PG_GETARG_DATUM(0));

    /* Folding in the last block changes no meaning, and spares the solver a copy. */
    if (live && live->data.moments)
        sbl_data_flush(&live->memory->env, &live->data);

    const FitState *state = state_from_datum(PG_GETARG_DATUM(0), scratch);
    Datum model = solve_to_result(fcinfo, state, state->plan->options, scratch);

    MemoryContextDelete(scratch->context);
    return model;
}
