/* A model as C structures, and its way into and out of sbl_model and sbl_classifier. */
#ifndef SBL_PG_MODEL_H
#define SBL_PG_MODEL_H

#include "encoding.h"

#include "fmgr.h"

#define MODEL_FORMAT 1

/* The fields of sbl_model, in order, and the one that only sbl_classifier has. */
typedef enum ModelField {
    FIELD_WEIGHTS,
    FIELD_RELEVANT,
    FIELD_INTERCEPT,
    FIELD_GAMMA,
    FIELD_NOISE_VARIANCE,
    FIELD_LOG_EVIDENCE,
    FIELD_N_ROWS,
    FIELD_ITERATIONS,
    FIELD_CONVERGED,
    FIELD_FEATURE_NAMES,
    FIELD_COVARIANCE,
    FIELD_CENTERS,
    FIELD_DETAILS,
    FIELD_CLASSES,
} ModelField;

#define N_MODEL_FIELDS FIELD_CLASSES

extern const char *const family_names[];

/* sbl_classifier starts with `classes`, and lacks `noise_variance`. */
static inline bool has_field(ModelField field, bool classifier)
{
    return field != (classifier ? FIELD_NOISE_VARIANCE : FIELD_CLASSES);
}

/* The owner of the extension can alter its types, so each use checks them. */
bool has_model_fields(TupleDesc descriptor, bool classifier);

static inline int field_position(ModelField field, bool classifier)
{
    if (field == FIELD_CLASSES)
        return 0;
    return (int)field + (classifier && field < FIELD_NOISE_VARIANCE);
}

/* Inputs that one value sets: a number, or the levels of one set. */
typedef struct InputGroup {
    bool exclusive; /* at most one is 1 */
    int count;
    int *slots;              /* positions among the used inputs */
    const double *variances; /* of its effect on each output, if the model stores them */
} InputGroup;

typedef struct Model {
    sbl_model core;
    int64 n_rows;
    int64 rows_skipped;
    Jsonb *options;     /* NULL if none were given */
    NameList names;     /* of the inputs */
    NameList classes;   /* empty unless it is a classifier */
    Encoding *encoding; /* NULL if it was fitted in the array form */
    /* The inputs that a prediction reads, ascending: the relevant ones, or all with a kernel. */
    int n_used;
    const int *used;

    /* The rest is set only in a decoded model. */
    MemoryContext context;
    JsonbContainer *details;
    struct RowBinding *binding;
    RowReader *reader; /* of the type of row that the binding is for */
    double quantile_level;
    double quantile;
    sbl_classifier *classifier; /* made on first use */
    PageOrder page_order;
    /* The row last read. */
    double *x;        /* its used inputs */
    double *features; /* what the relevant weights multiply: x itself, without a kernel */
    double offset;
    int n_imputed; /* groups that were given their training means, for an unseen level or NULL */
    const InputGroup **imputed;
} Model;

/* The model's own, or else a numeric column for each input. */
static inline const Encoding *encoding_of(const Model *model)
{
    return model->encoding ? model->encoding : encoding_from_names(&model->names);
}

/*
 * solve.c. Fits the state in the scratch memory, and returns the model as the calling function's
 * result, which is NULL if the state has no usable row.
 */
Datum solve_to_result(FunctionCallInfo fcinfo, const FitState *state, const FitOptions *options,
                      FitMemory *scratch);
/* Returns only if the status is SBL_OK. */
void report_status(sbl_status status);

void warn_of_lost_rows(const FitState *state);
_Noreturn void report_out_of_range(void);

/* model_output.c */
Datum model_to_datum(const Model *model, TupleDesc descriptor, MemoryContext result_context);

/* Arrays for results. One without elements has no dimensions. */
Datum float_array(const double *values, int n_dimensions, const int *lengths);
Datum text_array(const NameList *list);

/* Sets n_used and used from the core model. */
void model_find_used(Model *model);

/* model_input.c. Checks every length and index. Allocates in the current memory context. */
Model *model_from_datum(Datum datum);

/* The elements of a float8[] field, which must be so many, and finite. */
double *read_float_field(const Datum *fields, ModelField field, int64 expected);

/* Fills in model->core.diagnosis, which predictions do not need. */
void model_read_diagnosis(Model *model);

/* model_cache.c. Decodes the function's first argument once, and then serves it from fn_extra. */
Model *cached_model(FunctionCallInfo fcinfo);

/*
 * model_rows.c. Both set model->x and what follows it, and return false if the prediction is NULL.
 * A function and its _row twin differ only in which of them they call.
 */
typedef bool (*InputReader)(Model *model, Datum row);

bool read_array_inputs(Model *model, Datum row);
bool read_row_inputs(Model *model, Datum row);

/* The two halves of read_row_inputs. Between them, the caller fills in the reader's values. */
const RowReader *bind_row_type(Model *model, Oid type, int32 typmod);
bool read_bound_inputs(Model *model);

/* row_unpacking.c. For sbl_predict_columns; `call` points to its FunctionCallInfo. */
bool read_unpacked_inputs(Model *model, Datum call);

/* The training variance of the effects that were imputed in the row last read. */
double imputed_variance(const Model *model, int output);

/* Student's t for an interval of the first output. Reports a level that is out of range. */
double interval_quantile(Model *model, double level);

/* The descriptor of the row that the function returns, kept in fn_extra beside the models. */
TupleDesc result_descriptor(FunctionCallInfo fcinfo);

/* What the function has told the user so far, kept there too. */
Notices *function_notices(FunctionCallInfo fcinfo);

#endif
