/* Merges two states by column and level name. */
#include "stats.h"

#include "utils/builtins.h"

static _Noreturn void report_mismatch(const char *what, const char *ours, const char *theirs)
{
    ereport(ERROR, errcode(ERRCODE_DATA_EXCEPTION),
            errmsg("cannot merge statistics with different %s", what),
            errdetail("One side has %s, and the other has %s.", ours, theirs));
    pg_unreachable();
}

bool same_target(const char *ours, const char *theirs)
{
    return ours && theirs ? strcmp(ours, theirs) == 0 : ours == theirs;
}

const char *describe_target(const char *target)
{
    return target ? psprintf("the target \"%s\"", target) : "the array form";
}

const char *describe_source_column(ColumnKind kind, const char *name)
{
    return psprintf("the %s column \"%s\"", column_kind_names[kind], name);
}

static int compare_with_column(const void *name, const void *column)
{
    return compare_as_utf8(name, ((const SourceColumn *)column)->name);
}

int find_source_column(const FitPlan *plan, const char *name)
{
    const SourceColumn *found = plan->n_columns == 0
                                    ? NULL
                                    : bsearch(name, plan->columns, plan->n_columns,
                                              sizeof(SourceColumn), compare_with_column);

    return found ? (int)(found - plan->columns) : -1;
}

static const char *describe_column_named(const FitPlan *plan, const char *name)
{
    int c = find_source_column(plan, name);

    return c < 0 ? psprintf("no column \"%s\"", name)
                 : describe_source_column(plan->columns[c].kind, name);
}

/* The first column of `ours` that `theirs` lacks or has as another kind, or NULL. */
static const char *unmatched_column(const FitPlan *ours, const FitPlan *theirs)
{
    for (int c = 0; c < ours->n_columns; c++) {
        int match = find_source_column(theirs, ours->columns[c].name);

        if (match < 0 || theirs->columns[match].kind != ours->columns[c].kind)
            return ours->columns[c].name;
    }
    return NULL;
}

static Jsonb *without_key(Jsonb *json, const char *key)
{
    return DatumGetJsonbP(
        DirectFunctionCall2(jsonb_delete, JsonbPGetDatum(json), CStringGetTextDatum(key)));
}

/* Only the resulting columns must match, so a table may gain one that later statistics exclude. */
static Jsonb *options_but_columns(const FitPlan *plan)
{
    Jsonb *json = plan->options->json;

    return json ? without_key(without_key(json, "exclude"), "categorical") : NULL;
}

static void check_plans(const FitPlan *ours, const FitPlan *theirs)
{
    if (!same_target(ours->target, theirs->target))
        report_mismatch("targets", describe_target(ours->target), describe_target(theirs->target));
    if (ours->options->settings.family != theirs->options->settings.family)
        report_mismatch("families", family_names[ours->options->settings.family],
                        family_names[theirs->options->settings.family]);
    if (!options_are_equal(ours->options->json, theirs->options->json) &&
        !options_are_equal(options_but_columns(ours), options_but_columns(theirs)))
        report_mismatch("options", options_text(ours->options->json),
                        options_text(theirs->options->json));

    const char *name = unmatched_column(ours, theirs);

    if (!name)
        name = unmatched_column(theirs, ours);
    if (name)
        report_mismatch("columns", describe_column_named(ours, name),
                        describe_column_named(theirs, name));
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
    if (into->data.n_rows + from->data.n_rows > MAX_ROW_COUNT ||
        into->rows_skipped + from->rows_skipped > MAX_ROW_COUNT)
        ereport(ERROR, errcode(ERRCODE_PROGRAM_LIMIT_EXCEEDED),
                errmsg("statistics cannot count more than %lld rows", (long long)MAX_ROW_COUNT));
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
