#include "state.h"

#include "fmgr.h"
#include "utils/builtins.h"

static Size flat_size(ExpandedObjectHeader *header)
{
    FitState *state = (FitState *)header;
    MemoryContext caller = MemoryContextSwitchTo(state->memory->context);

    if (state->flat)
        pfree(state->flat);
    state->flat = NULL;
    state->flat = state_encode(state);
    MemoryContextSwitchTo(caller);
    return VARSIZE(state->flat);
}

static void flatten_into(ExpandedObjectHeader *header, void *result, Size size)
{
    FitState *state = (FitState *)header;

    if (!state->flat)
        flat_size(header);
    memcpy(result, state->flat, size);
    pfree(state->flat);
    state->flat = NULL;
}

static const ExpandedObjectMethods state_methods = {flat_size, flatten_into};

FitState *state_create(FitMemory *memory, const FitPlan *plan)
{
    const sbl_env *env = &memory->env;
    FitState *state = SBL_ZEROS(env, FitState, 1);
    int n_dense = plan->target ? first_feature_column(plan) : 0;

    /*
     * Groups share the context. The executor deletes an expanded state only when a transition
     * function returns another in its place, and ours never do.
     */
    EOH_init_header(&state->header, &state_methods, memory->owner);
    state->memory = memory;
    state->plan = plan;
    if (plan->target)
        state->columns = SBL_ZEROS(env, ColumnState, plan->n_columns);
    for (int c = 0; c < plan->n_columns; c++) {
        ColumnState *column = &state->columns[c];
        int n_sets = level_sets_of(plan->columns[c].kind);

        column->first_dense = n_dense;
        column->n_dense = has_one_number(plan->columns[c].kind);
        n_dense += column->n_dense;
        if (n_sets > 0)
            column->sets = SBL_NEW(env, LevelSet, n_sets);
        for (int s = 0; s < n_sets; s++)
            column->sets[s] = EMPTY_LEVEL_SET;
    }
    sbl_data_init(&state->data, n_dense, sbl_needs_rows(&plan->options->settings));
    return state;
}

const FitState *state_from_datum(Datum datum, FitMemory *memory)
{
    const FitState *state = state_if_expanded(datum);

    if (state)
        return state;

    struct varlena *flat = PG_DETOAST_DATUM_PACKED(datum);

    return state_decode(memory, VARDATA_ANY(flat), VARSIZE_ANY_EXHDR(flat));
}

void state_adopt(FitState *blank, FitState *other)
{
    other->header = blank->header;
    other->rows_skipped += blank->rows_skipped;
    *blank = *other;
    pfree(other);
}

void state_size_array(FitState *state, int column, int length)
{
    if (state->data.n_dense > MAX_FEATURES - length)
        report_too_many_features((int64)state->data.n_dense + length);
    state->columns[column].first_dense = state->data.n_dense;
    state->columns[column].n_dense = length;
    sbl_data_widen(&state->memory->env, &state->data, state->data.n_dense + length);
}

/* Calls `visit` with the number of each level, the NULL level included. */
static void visit_numbers(LevelSet *set, void (*visit)(int *number, int *map), int *map)
{
    level_table_iterator iterator;

    if (set->null_number != SBL_NONE)
        visit(&set->null_number, map);
    if (!set->table)
        return;
    level_table_start_iterate(set->table, &iterator);
    for (LevelEntry *entry; (entry = level_table_iterate(set->table, &iterator));)
        visit(&entry->number, map);
}

static void mark_dropped(int *number, int *map)
{
    map[*number] = SBL_NONE;
}

static void renumber(int *number, int *map)
{
    *number = map[*number];
}

void state_sketch_levels(FitState *state, int column)
{
    const sbl_env *env = &state->memory->env;
    int *map = SBL_ZEROS(env, int, state->data.n_indicators);
    int n_left = 0;

    visit_numbers(state->columns[column].sets, mark_dropped, map);
    levels_to_sketch(state->memory->context, state->columns[column].sets);
    for (int l = 0; l < state->data.n_indicators; l++)
        map[l] = map[l] == SBL_NONE ? SBL_NONE : n_left++;
    for (int c = 0; c < state->plan->n_columns; c++) {
        for (int s = 0; s < level_sets_of(state->plan->columns[c].kind); s++)
            visit_numbers(&state->columns[c].sets[s], renumber, map);
    }
    sbl_data_renumber(env, &state->data, map, n_left);
    sbl_free(env, map);
}

void state_limit_levels(FitState *state)
{
    const FitPlan *plan = state->plan;

    for (int c = 0; c < plan->n_columns; c++) {
        if (plan->columns[c].kind == COLUMN_CATEGORY &&
            level_count(state->columns[c].sets) > plan->options->max_levels)
            state_sketch_levels(state, c);
    }
}

char *array_feature_name(const NameList *names, int feature)
{
    char name[16] = "x";

    if (names->count > 0)
        return names->names[feature];
    pg_ltoa(feature + 1, name + 1);
    return pstrdup(name);
}

int state_level_indicator(FitState *state, LevelSet *set, const Level *level)
{
    if (set->sketch) {
        if (level)
            sketch_add(set->sketch, *level);
        return SBL_NONE;
    }

    int *number =
        level ? &level_enter(state->memory->context, set, *level)->number : &set->null_number;

    if (*number == SBL_NONE)
        *number = sbl_data_add_indicator(&state->data);
    return *number;
}
