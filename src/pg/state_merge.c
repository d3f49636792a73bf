/* Merges two states by column and level name. */
#include "state.h"

static _Noreturn void report_mismatch(const char *what, const char *ours, const char *theirs)
{
    ereport(ERROR, errcode(ERRCODE_DATA_EXCEPTION),
            errmsg("cannot merge statistics with different %s", what),
            errdetail("One side has %s, and the other has %s.", ours, theirs));
    pg_unreachable();
}

static char *describe_target(const FitPlan *plan)
{
    return plan->target ? psprintf("the target \"%s\"", plan->target) : "the array form";
}

static char *describe_column(const FitPlan *plan, int c)
{
    if (c >= plan->n_columns)
        return "no further column";
    return psprintf("the %s column \"%s\"", column_kind_names[plan->columns[c].kind],
                    plan->columns[c].name);
}

static void check_plans(const FitPlan *ours, const FitPlan *theirs)
{
    if (!ours->target != !theirs->target ||
        (ours->target && strcmp(ours->target, theirs->target) != 0))
        report_mismatch("targets", describe_target(ours), describe_target(theirs));
    if (ours->options->settings.family != theirs->options->settings.family ||
        !options_are_equal(ours->options->json, theirs->options->json))
        report_mismatch("options", options_text(ours->options->json),
                        options_text(theirs->options->json));
    for (int c = 0; c < Max(ours->n_columns, theirs->n_columns); c++) {
        if (c >= Min(ours->n_columns, theirs->n_columns) ||
            ours->columns[c].kind != theirs->columns[c].kind ||
            strcmp(ours->columns[c].name, theirs->columns[c].name) != 0)
            report_mismatch("columns", describe_column(ours, c), describe_column(theirs, c));
    }
}

static void match_widths(FitState *into, const FitState *from)
{
    if (!into->plan->target) {
        if (into->data.n_dense == 0)
            into->data.n_dense = from->data.n_dense;
        if (from->data.n_dense != into->data.n_dense)
            report_mismatch("numbers of features", psprintf("%d", into->data.n_dense - 1),
                            psprintf("%d", from->data.n_dense - 1));
    }
    for (int c = 0; c < into->plan->n_columns; c++) {
        int length = from->columns[c].n_dense;

        if (length > 0 && into->columns[c].n_dense == 0)
            state_size_array(into, c, length);
        if (length > 0 && length != into->columns[c].n_dense)
            report_mismatch(psprintf("lengths of array \"%s\"", into->plan->columns[c].name),
                            psprintf("%d", into->columns[c].n_dense), psprintf("%d", length));
        if (into->plan->columns[c].kind == COLUMN_CATEGORY && from->columns[c].sets->sketch &&
            !into->columns[c].sets->sketch)
            state_sketch_levels(into, c);
    }
}

static void map_levels(FitState *into, LevelSet *ours, const LevelSet *theirs, int *indicator_map)
{
    LevelEntry *entries = levels_sorted(theirs);

    for (int i = 0; i < level_count(theirs); i++)
        indicator_map[entries[i].number] = state_level_indicator(into, ours, &entries[i].level);
    if (theirs->null_number != SBL_NONE)
        indicator_map[theirs->null_number] = state_level_indicator(into, ours, NULL);
    if (theirs->sketch)
        sketch_merge(ours->sketch, theirs->sketch);
    ours->n_values += theirs->n_values;
}

void state_merge(FitState *into, const FitState *from)
{
    const sbl_env *env = &into->memory->env;

    if (!state_is_blank(from)) {
        check_plans(into->plan, from->plan);
        match_widths(into, from);
    }
    into->rows_skipped += from->rows_skipped;
    into->rows_with_null_element += from->rows_with_null_element;
    if (from->data.n_rows == 0)
        return;

    int *dense_map = palloc(from->data.n_dense * sizeof(int));
    int *indicator_map = palloc(from->data.n_indicators * sizeof(int));

    for (int d = 0; d < from->data.n_dense; d++)
        dense_map[d] = d;
    for (int c = 0; c < into->plan->n_columns; c++) {
        const ColumnState *theirs = &from->columns[c];
        ColumnState *ours = &into->columns[c];

        for (int i = 0; i < ours->n_dense; i++) {
            if (theirs->n_dense > 0)
                dense_map[theirs->first_dense + i] = ours->first_dense + i;
            else
                sbl_data_missing_indicator(env, &into->data, ours->first_dense + i);
        }
        for (int s = 0; s < level_sets_of(into->plan->columns[c].kind); s++)
            map_levels(into, &ours->sets[s], &theirs->sets[s], indicator_map);
    }
    for (int d = 0; from->data.missing && d < from->data.n_dense; d++) {
        if (from->data.missing[d] != SBL_NONE)
            indicator_map[from->data.missing[d]] =
                sbl_data_missing_indicator(env, &into->data, dense_map[d]);
    }
    sbl_data_merge(env, &into->data, &from->data, dense_map, indicator_map);
    state_limit_levels(into);
}
