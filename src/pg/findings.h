/* What a model says about its features and columns, for the functions that show it. */
#ifndef SBL_PG_FINDINGS_H
#define SBL_PG_FINDINGS_H

#include "model.h"

#define DEFAULT_LEVEL 0.95
/* In nats: odds of 20 to 1. */
#define STRONG_GAIN 3

/* A number that has no meaning is NaN, here and in ColumnFinding. */
typedef struct WeightFinding {
    int feature;
    bool relevant;
    sbl_interval weight;
    double scale; /* from the weight to the standardized weight */
    double gain;
} WeightFinding;

typedef struct ColumnFinding {
    const char *name;
    const char *kind;
    int n_features;
    int n_relevant;
    int feature;         /* the one with the most evidence; -1 if it has none, or with a kernel */
    sbl_interval weight; /* of its number, if it has just one */
    double standardized; /* unsigned unless that number is all that is relevant */
    double gain;
    int cause;            /* as in diagnosis.h, if it is not relevant */
    const char *left_out; /* why the fit never saw it, or NULL */
    NameList stands_for;  /* other columns */
} ColumnFinding;

/* Decodes the function's first argument, with its diagnosis. */
Model *diagnosed_model(FunctionCallInfo fcinfo);

/* With a kernel, the features are the centres. */
char *feature_name(const Model *model, int feature);

/* The class that an output speaks for. NULL unless the model is a classifier. */
const char *class_of_output(const Model *model, int output);

/* Whether a pruned feature with this cause and gain is out only for lack of room. */
bool is_crowded_out(const Model *model, int cause, double gain);

/* A cause of diagnosis.h, in words. */
const char *pruning_reason(const Model *model, int cause, double gain);

/* The pruned features that could replace this one, with or without other levels of its own set. */
NameList substitutes_of(const Model *model, int feature, bool own_levels);

/* One for each feature, in order. */
WeightFinding *find_weights(Model *model, int output, double level);

/* The relevant ones alone, with the largest effect first. */
WeightFinding *rank_weights(Model *model, int output, double level, int *count);

/* columns.c. The relevant ones come first, by the size of their effects. */
ColumnFinding *rank_columns(Model *model, double level, int *count);

/*
 * Numbers the sets of inputs in order of their first input, and returns that of each input. A set
 * is the levels of one category or of one part of a date, or else a single input.
 */
int *number_input_sets(const Encoding *encoding, int n_inputs, int *n_sets);

/* "Sparse Bayesian regression of price", say. */
char *model_title(const Model *model);

/* What a standardized weight is measured in. */
const char *effect_unit(const sbl_model *model);

/* Reads an argument that limits how many features are shown. */
int shown_limit(FunctionCallInfo fcinfo, int argument);

#endif
