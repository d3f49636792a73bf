/* How the columns of a row become a model's inputs. */
#ifndef SBL_PG_ENCODING_H
#define SBL_PG_ENCODING_H

#include "json.h"
#include "notices.h"
#include "state.h"

typedef enum InputRole {
    INPUT_VALUE,      /* a number, with the training mean in place of NULL */
    INPUT_MISSING,    /* 1 if that number is NULL */
    INPUT_LEVEL,      /* 1 if the column has this level */
    INPUT_NULL_LEVEL, /* 1 if the category is NULL */
} InputRole;

typedef struct Input {
    int column;
    InputRole role;
    int part; /* from 0: an array's element, or a date's set of levels; otherwise 0 */
    char *level;
} Input;

static inline bool is_level(const Input *input)
{
    return input->role == INPUT_LEVEL || input->role == INPUT_NULL_LEVEL;
}

typedef struct EncodedColumn {
    char *name;
    ColumnKind kind;
    char *type_name; /* of the base type, as format_type gives it; an enum's is "anyenum" */
    int n_numbers;   /* an array's length, or else 1 or 0 */
    char *left_out;  /* why the column gives no inputs, or NULL */
    /* For each output, of an array or date with several relevant features; otherwise NULL. */
    double *effect_variances;
} EncodedColumn;

/* Whether its features can be correlated in ways that their means and spreads do not show. */
static inline bool has_several_parts(const EncodedColumn *column)
{
    return level_sets_of(column->kind) + column->n_numbers > 1;
}

typedef struct Encoding {
    char *target;
    char *weight; /* these two may be NULL */
    char *offset;
    int n_outputs; /* of the model */
    int n_columns;
    EncodedColumn *columns; /* in order of name */
    Input *inputs;          /* aligned with the feature names, which are in bytewise order */
} Encoding;

/* The features of a state: where each is in the data, and what it is called. */
typedef struct FeatureSet {
    sbl_layout layout;
    NameList names;
    Encoding *encoding; /* NULL for the array form */
} FeatureSet;

/* Judges each column on all of its rows: notices those that are left out, or reports an error. */
FeatureSet choose_features(const FitState *state, Notices *notices);

/* For each feature, whether the option `keep` names it or its column. NULL if it names none. */
bool *resolve_keep(const FeatureSet *features, const FitOptions *options, Notices *notices);

/* Once the model is fitted, sets the encoding's n_outputs and effect_variances. */
void measure_columns(const sbl_env *env, const sbl_data *data, const FeatureSet *features,
                     const sbl_model *model);

void write_encoding(JsonWriter *writer, const Encoding *encoding, int n_inputs);
Encoding *read_encoding(JsonbContainer *details, int n_inputs, int n_outputs);

/* For an array-form model: each input is a numeric column of its own name. */
Encoding *encoding_from_names(const NameList *names);

#endif
