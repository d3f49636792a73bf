/* A model's inputs as plain SQL over a table's columns. It encodes a row as model_rows.c does. */
#ifndef SBL_PG_SQL_INPUTS_H
#define SBL_PG_SQL_INPUTS_H

#include "findings.h"

#include "common/shortest_dec.h"

/* The inputs of one set, as number_input_sets defines them. */
typedef struct InputSet {
    int count;
    int *inputs;
    const Input *first;
} InputSet;

typedef struct Translation {
    const Model *model;
    const Encoding *encoding;
    const char *prefix;       /* of each column: empty, or a table's alias and a dot */
    const char *array_column; /* holds all the inputs, or is NULL */
    int n_sets;
    InputSet *sets;
    bool *has_mark; /* for each column, whether an input marks its NULLs */
} Translation;

/* Either name may be NULL. */
Translation start_translation(const Model *model, const char *table_alias,
                              const char *array_column);

static inline char *literal(double number)
{
    return double_to_shortest_decimal(number);
}

/* With the table's alias, if there is one. */
char *column_reference(const Translation *translation, const char *name);

/* An input that is not a level. */
char *input_sql(const Translation *translation, int i);

/* Gives `values[input]` for each level of the set, and `unseen` for anything else. */
char *case_sql(const Translation *translation, const InputSet *set, const double *values,
               const char *unseen);

#endif
