/* The paper's quantities: the prior, its Gaussian bounds, and the mass that a bound holds. */
#include "array_input.h"
#include "model.h"

#include "libpq/pqformat.h"

#include <math.h>

static double finite_argument(FunctionCallInfo fcinfo, int position, const char *name)
{
    double value = PG_GETARG_FLOAT8(position);

    if (!isfinite(value))
        ereport(ERROR, errcode(ERRCODE_NUMERIC_VALUE_OUT_OF_RANGE),
                errmsg("argument \"%s\" must be finite", name));
    return value;
}

static double nonnegative(double value, const char *name)
{
    if (!(value >= 0))
        ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
                errmsg("argument \"%s\" must be 0 or more", name), errdetail("Found %g.", value));
    return value;
}

/* Each function ends with the arguments a and b. */
static sbl_hyperprior hyperprior_arguments(FunctionCallInfo fcinfo)
{
    double a = nonnegative(finite_argument(fcinfo, PG_NARGS() - 2, "a"), "a");
    double b = nonnegative(finite_argument(fcinfo, PG_NARGS() - 1, "b"), "b");

    return (sbl_hyperprior){.a = a, .b = b};
}

PG_FUNCTION_INFO_V1(sbl_prior);
Datum sbl_prior(PG_FUNCTION_ARGS)
{
    sbl_hyperprior prior = hyperprior_arguments(fcinfo);

    PG_RETURN_FLOAT8(sbl_prior_density(finite_argument(fcinfo, 0, "w"), prior.a, prior.b));
}

PG_FUNCTION_INFO_V1(sbl_prior_bound);
Datum sbl_prior_bound(PG_FUNCTION_ARGS)
{
    sbl_hyperprior prior = hyperprior_arguments(fcinfo);
    double gamma = nonnegative(PG_GETARG_FLOAT8(1), "gamma");

    PG_RETURN_FLOAT8(sbl_bound_density(finite_argument(fcinfo, 0, "w"), gamma, prior.a, prior.b));
}

PG_FUNCTION_INFO_V1(sbl_prior_gamma);
Datum sbl_prior_gamma(PG_FUNCTION_ARGS)
{
    sbl_hyperprior prior = hyperprior_arguments(fcinfo);

    PG_RETURN_FLOAT8(sbl_touching_gamma(finite_argument(fcinfo, 0, "w"), prior.a, prior.b));
}

/* The arguments of sbl_log_mass's transition function. */
enum {
    MASS_STATE,
    MASS_X,
    MASS_Y,
    MASS_GAMMA,
    MASS_NOISE_VARIANCE,
    MASS_A,
    MASS_B
};

/* The arguments that every row of a group must share. */
typedef struct MassBound {
    double noise_variance;
    double a;
    double b;
    FeatureArray gamma;
} MassBound;

typedef struct MassState {
    FitState *rows; /* gathered as for sbl_fit */
    MassBound bound;
} MassState;

static FitMemory *mass_memory(FunctionCallInfo fcinfo)
{
    MemoryContext context;

    if (!AggCheckCallContext(fcinfo, &context))
        elog(ERROR, "support function of sbl_log_mass called outside an aggregate");
    return fit_memory_of_aggregate(context);
}

static inline MassState *mass_argument(FunctionCallInfo fcinfo, int position)
{
    return PG_ARGISNULL(position) ? NULL : (MassState *)PG_GETARG_POINTER(position);
}

static MassState *mass_create(FitMemory *memory, const MassBound *bound, FitState *rows)
{
    MassState *state = SBL_NEW(&memory->env, MassState, 1);

    *state = (MassState){rows, *bound};
    state->bound.gamma.values =
        sbl_duplicate(&memory->env, bound->gamma.values, bound->gamma.length, sizeof(double));
    return state;
}

static pg_noinline MassState *mass_start(FitMemory *memory, const MassBound *bound)
{
    if (!(bound->noise_variance > 0 && isfinite(bound->noise_variance)))
        ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
                errmsg("argument \"noise_variance\" must be finite and above 0"),
                errdetail("Found %g.", bound->noise_variance));
    for (int j = 0; j < bound->gamma.length; j++)
        nonnegative(feature_array_value(&bound->gamma, j), "gamma");

    MemoryContext caller = MemoryContextSwitchTo(memory->context);
    FitState *rows = state_create(memory, plan_for_arrays(NULL, SBL_GAUSSIAN));

    MemoryContextSwitchTo(caller);
    return mass_create(memory, bound, rows);
}

static void check_same_bound(const MassBound *first, const MassBound *later)
{
    if (first->noise_variance != later->noise_variance || first->a != later->a ||
        first->b != later->b || first->gamma.length != later->gamma.length ||
        memcmp(first->gamma.values, later->gamma.values, first->gamma.length * sizeof(double)) != 0)
        ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
                errmsg("gamma, noise_variance, a or b changes within a group"));
}

PG_FUNCTION_INFO_V1(sbl_log_mass_step);
Datum sbl_log_mass_step(PG_FUNCTION_ARGS)
{
    MassState *state = mass_argument(fcinfo, MASS_STATE);

    for (int position = MASS_X; position <= MASS_B; position++) {
        if (PG_ARGISNULL(position)) {
            fcinfo->isnull = !state;
            PG_RETURN_POINTER(state);
        }
    }

    sbl_hyperprior prior = hyperprior_arguments(fcinfo);
    MassBound bound = {PG_GETARG_FLOAT8(MASS_NOISE_VARIANCE), prior.a, prior.b,
                       read_feature_array(PG_GETARG_DATUM(MASS_GAMMA))};

    if (bound.gamma.present)
        ereport(ERROR, errcode(ERRCODE_NULL_VALUE_NOT_ALLOWED),
                errmsg("argument \"gamma\" holds a NULL"));
    if (state)
        check_same_bound(&state->bound, &bound);
    else
        state = mass_start(mass_memory(fcinfo), &bound);
    state_add_array(state->rows, PG_GETARG_DATUM(MASS_X), PG_GETARG_DATUM(MASS_Y), 1);
    if (state->rows->data.n_dense != bound.gamma.length + 1)
        ereport(ERROR, errcode(ERRCODE_ARRAY_SUBSCRIPT_ERROR),
                errmsg("gamma has %d elements, but the feature array has %d", bound.gamma.length,
                       state->rows->data.n_dense - 1));
    PG_RETURN_POINTER(state);
}

/* The bytes go only from a parallel worker to its leader. */
PG_FUNCTION_INFO_V1(sbl_log_mass_serialize);
Datum sbl_log_mass_serialize(PG_FUNCTION_ARGS)
{
    const MassState *state = mass_argument(fcinfo, 0);
    bytea *rows = state_encode(state->rows);
    StringInfoData buffer;

    pq_begintypsend(&buffer);
    pq_sendfloat8(&buffer, state->bound.noise_variance);
    pq_sendfloat8(&buffer, state->bound.a);
    pq_sendfloat8(&buffer, state->bound.b);
    pq_sendint32(&buffer, state->bound.gamma.length);
    pq_sendbytes(&buffer, state->bound.gamma.values,
                 state->bound.gamma.length * (int)sizeof(double));
    pq_sendbytes(&buffer, VARDATA(rows), (int)(VARSIZE(rows) - VARHDRSZ));
    PG_RETURN_BYTEA_P(pq_endtypsend(&buffer));
}

PG_FUNCTION_INFO_V1(sbl_log_mass_deserialize);
Datum sbl_log_mass_deserialize(PG_FUNCTION_ARGS)
{
    bytea *bytes = PG_GETARG_BYTEA_PP(0);
    StringInfoData buffer = {.data = VARDATA_ANY(bytes), .len = (int)VARSIZE_ANY_EXHDR(bytes)};
    FitMemory *memory = fit_memory_create(CurrentMemoryContext);
    MassBound bound = {0};

    bound.noise_variance = pq_getmsgfloat8(&buffer);
    bound.a = pq_getmsgfloat8(&buffer);
    bound.b = pq_getmsgfloat8(&buffer);
    bound.gamma.length = (int)pq_getmsgint(&buffer, sizeof(int32));
    bound.gamma.values = pq_getmsgbytes(&buffer, bound.gamma.length * (int)sizeof(double));
    PG_RETURN_POINTER(
        mass_create(memory, &bound,
                    state_decode(memory, buffer.data + buffer.cursor, buffer.len - buffer.cursor)));
}

PG_FUNCTION_INFO_V1(sbl_log_mass_combine);
Datum sbl_log_mass_combine(PG_FUNCTION_ARGS)
{
    MassState *state = mass_argument(fcinfo, 0);
    const MassState *other = mass_argument(fcinfo, 1);

    if (other) {
        if (!state)
            state = mass_start(mass_memory(fcinfo), &other->bound);
        check_same_bound(&state->bound, &other->bound);
        state_merge(state->rows, other->rows);
    }
    fcinfo->isnull = !state;
    PG_RETURN_POINTER(state);
}

PG_FUNCTION_INFO_V1(sbl_log_mass_final);
Datum sbl_log_mass_final(PG_FUNCTION_ARGS)
{
    const MassState *state = mass_argument(fcinfo, 0);
    const MassBound *bound = &state->bound;

    warn_of_lost_rows(state->rows);
    if (state->rows->data.n_rows == 0)
        PG_RETURN_NULL();

    FitMemory *scratch = fit_memory_create(CurrentMemoryContext);
    MemoryContext caller = MemoryContextSwitchTo(scratch->context);
    FeatureSet features = choose_features(state->rows, function_notices(fcinfo));
    sbl_settings settings = {.noise_variance = bound->noise_variance,
                             .hyperprior = {.a = bound->a, .b = bound->b}};
    double log_mass = 0;

    report_status(sbl_bound_log_mass(&scratch->env, &state->rows->data, &features.layout, &settings,
                                     (const double *)bound->gamma.values, &log_mass));
    MemoryContextSwitchTo(caller);
    MemoryContextDelete(scratch->context);
    PG_RETURN_FLOAT8(log_mass);
}
