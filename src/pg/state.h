/*
 * What an aggregate has gathered for one group. It is the expanded form of the SQL type sbl_stats,
 * and the codec gives the flat one. So a parallel worker, a shard and a table all hold the same
 * bytes, and the aggregates need no `internal` state, which Citus could not move.
 */
#ifndef SBL_PG_STATE_H
#define SBL_PG_STATE_H

#include "labels.h"
#include "memory.h"
#include "options.h"
#include "row_input.h"

#include "utils/expandeddatum.h"

/* A column of the row form that is neither excluded nor the target, weight or offset. */
typedef struct SourceColumn {
    char *name;
    ColumnKind kind;
    char *type_name;
    const Attribute *attribute; /* NULL in a state that was decoded */
    /* Copied from the attribute, for the loop over each row. */
    int position;
    Oid number_type; /* InvalidOid unless it is read as a number */
    bool is_text;
} SourceColumn;

/* What follows from a fit's arguments alone. Groups with the same arguments share it. */
typedef struct FitPlan {
    FitOptions *options;
    char *target; /* NULL for the array form, which leaves the rest unset */
    int n_columns;
    SourceColumn *columns; /* in the order that compare_as_utf8 gives their names */
    /* For reading rows; NULL in a state that was decoded. */
    RowReader *reader;
    bool has_arrays;
    const Attribute *target_attribute;
    const Attribute *weight_attribute;
    const Attribute *offset_attribute;
} FitPlan;

/* Where a source column's values are in the data. A level's number is its indicator. */
typedef struct ColumnState {
    int first_dense;
    int n_dense; /* 0 for an array until its length is known */
    LevelSet *sets;
} ColumnState;

typedef struct FitState {
    ExpandedObjectHeader header;
    FitMemory *memory;
    const FitPlan *plan;
    /* The target, any offset, and then the features. In the array form, n_dense starts at 0. */
    sbl_data data;
    ColumnState *columns;
    Labels *labels; /* NULL unless it is for a classifier */
    int64 rows_skipped;
    int64 rows_with_null_element; /* these count as skipped too */
    bytea *flat;                  /* between the two calls that flatten the state */
} FitState;

/* plan.c. These allocate in the current memory context. */
FitPlan *plan_for_arrays(Jsonb *options, sbl_family family);
FitPlan *plan_for_rows(Jsonb *options, sbl_family family, const char *target, HeapTupleHeader row);

/* The plan must live as long as the memory. */
FitState *state_create(FitMemory *memory, const FitPlan *plan);

/* The live state that a datum points to, or NULL if the datum is flat. */
static inline FitState *state_if_expanded(Datum datum)
{
    varatt_expanded pointer;

    if (!VARATT_IS_EXTERNAL_EXPANDED(DatumGetPointer(datum)))
        return NULL;
    memcpy(&pointer, VARDATA_EXTERNAL(DatumGetPointer(datum)), sizeof(pointer));
    return (FitState *)pointer.eohptr;
}

/* A state to read: the live one, or else one decoded into `memory`. */
const FitState *state_from_datum(Datum datum, FitMemory *memory);

static inline Datum state_to_datum(FitState *state)
{
    return EOHPGetRWDatum(&state->header);
}

static inline int first_feature_column(const FitPlan *plan)
{
    return plan->options->offset ? 2 : 1;
}

/* Whether the state has seen only NULLs, and so has no shape yet. */
static inline bool state_is_blank(const FitState *state)
{
    return state->data.n_dense == 0;
}

/* Gives a blank state the contents of another of the same aggregate, and keeps its address. */
void state_adopt(FitState *blank, FitState *other);

/* Gives an array column its length. The rows so far count as NULL in it. */
void state_size_array(FitState *state, int column, int length);

/* Replaces a category's levels with a sketch, and drops their indicators. */
void state_sketch_levels(FitState *state, int column);

/* Does that for each category that has more than max_levels. */
void state_limit_levels(FitState *state);

/* The name that the array form gives a feature, counted from 0. */
char *array_feature_name(const NameList *names, int feature);

/* The indicator of a level, or of NULL, made on first use. SBL_NONE if the set has a sketch. */
int state_level_indicator(FitState *state, LevelSet *set, const Level *level);

/* state_rows.c. All count a row that they skip. */
void state_add_array(FitState *state, Datum x, Datum y, double weight);
void state_add_arrays(FitState *state, const ArrayRow *rows, int count);
/* Adds the row that the plan's reader holds. */
void state_add_row(FitState *state);

/* state_merge.c. Reports states that do not match. */
void state_merge(FitState *into, const FitState *from);

/* codec_output.c and codec_input.c */
bytea *state_encode(const FitState *state);
FitState *state_decode(FitMemory *memory, const char *bytes, size_t length);

#endif
