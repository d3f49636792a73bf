/*
 * Runs libFuzzer inside a backend. An input becomes a value, and goes to each of the target's
 * statements that takes its type; their results go on in the same way. An ordinary error is a pass.
 * A fault is a sanitizer's report, an internal error, or a cancel that gets no answer.
 */
#include "postgres.h"

#include "access/xact.h"
#include "executor/spi.h"
#include "mb/pg_wchar.h"
#include "miscadmin.h"
#include "port/pg_bswap.h"
#include "port/pg_crc32c.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"

#include <signal.h>
#include <sys/time.h>

#include "mutator.h"

/* In CPU time, so that a busy machine raises no false alarm. */
#define CANCEL_AFTER_US 300000
#define ANSWER_WITHIN_S 3

extern int LLVMFuzzerRunDriver(int *argc, char ***argv, int (*run)(const uint8_t *, size_t));
extern volatile sig_atomic_t __real_InterruptPending; /* NOLINT(bugprone-reserved-identifier) */

typedef struct Value {
    Oid type;
    Datum datum;
} Value;

typedef struct Statement {
    Oid takes;
    SPIPlanPtr plan;
} Statement;

/* Returns whether it has set `to`. */
typedef bool (*Step)(const void *how, Value from, Value *to);

static Statement *statements;
static int n_statements;
static Oid stats_type;
static bool models_are_fitted;
static MemoryContext input_context;

static void on_timer(int signal_number)
{
    if (QueryCancelPending)
        abort();
    __real_InterruptPending = QueryCancelPending = true;
}

static void set_timer(long microseconds)
{
    struct itimerval timer = {{ANSWER_WITHIN_S, 0}, {0, microseconds}};

    setitimer(ITIMER_VIRTUAL, &timer, NULL);
    QueryCancelPending = false;
}

static void judge(const ErrorData *error)
{
    if (error->sqlerrcode == ERRCODE_INTERNAL_ERROR || error->sqlerrcode == ERRCODE_OUT_OF_MEMORY ||
        (models_are_fitted && strstr(error->message, "is damaged"))) {
        fprintf(stderr, "FAULT: %s\n%s\n", error->message, error->context ? error->context : "");
        abort();
    }
}

static bool attempt(Step step, const void *how, Value from, Value *to)
{
    ResourceOwner owner = CurrentResourceOwner;
    volatile bool has_result = false;

    BeginInternalSubTransaction(NULL);
    MemoryContextSwitchTo(input_context);
    PG_TRY();
    {
        set_timer(CANCEL_AFTER_US);
        has_result = step(how, from, to);
        set_timer(0);
        ReleaseCurrentSubTransaction();
    }
    PG_CATCH();
    {
        set_timer(0);
        MemoryContextSwitchTo(input_context);
        judge(CopyErrorData());
        FlushErrorState();
        RollbackAndReleaseCurrentSubTransaction();
    }
    PG_END_TRY();
    MemoryContextSwitchTo(input_context);
    CurrentResourceOwner = owner;
    return has_result;
}

static bool execute(const void *statement, Value from, Value *to)
{
    bool null = true;

    SPI_execute_plan(((const Statement *)statement)->plan, &from.datum, NULL, true, 0);
    to->type = SPI_gettypeid(SPI_tuptable->tupdesc, 1);
    if (SPI_processed == 1 && get_typlen(to->type) == -1)
        to->datum = SPI_getbinval(SPI_tuptable->vals[0], SPI_tuptable->tupdesc, 1, &null);
    MemoryContextSwitchTo(input_context);
    if (!null)
        to->datum = PointerGetDatum(PG_DETOAST_DATUM_COPY(to->datum));
    SPI_freetuptable(SPI_tuptable);
    return !null;
}

static void use(Value value) /* NOLINT(misc-no-recursion) */
{
    Value result;

    for (int i = 0; i < n_statements; i++) {
        if (statements[i].takes == value.type && attempt(execute, &statements[i], value, &result))
            use(result);
    }
}

/* The two ways in which a client's bytes become a value of a type. */
static bool read_text(const void *type, Value bytes, Value *to)
{
    text *input = DatumGetTextPP(bytes.datum);
    Oid function;
    Oid parameter;

    pg_verifymbstr(VARDATA_ANY(input), (int)VARSIZE_ANY_EXHDR(input), false);
    to->type = *(const Oid *)type;
    getTypeInputInfo(to->type, &function, &parameter);
    to->datum = OidInputFunctionCall(function, text_to_cstring(input), parameter, -1);
    return true;
}

static bool read_binary(const void *type, Value bytes, Value *to)
{
    bytea *input = DatumGetByteaPP(bytes.datum);
    StringInfoData message;
    Oid function;
    Oid parameter;

    initStringInfo(&message);
    appendBinaryStringInfo(&message, VARDATA_ANY(input), (int)VARSIZE_ANY_EXHDR(input));
    to->type = *(const Oid *)type;
    getTypeBinaryInputInfo(to->type, &function, &parameter);
    to->datum = OidReceiveFunctionCall(function, &message, parameter, -1);
    return true;
}

static Value bytes_of(const void *data, size_t size)
{
    return (Value){BYTEAOID, PointerGetDatum(cstring_to_text_with_len(data, (int)size))};
}

static int run_json(const uint8_t *data, size_t size)
{
    Oid type = JSONBOID;
    Value value;

    MemoryContextReset(input_context);
    if (attempt(read_text, &type, bytes_of(data, size), &value))
        use(value);
    return 0;
}

/* Reads the input as text and as binary: as it is, and with the checksum that lets it further. */
static int run_statistics(const uint8_t *data, size_t size)
{
    Value value;
    pg_crc32c crc;

    MemoryContextReset(input_context);
    INIT_CRC32C(crc);
    COMP_CRC32C(crc, data, size);
    FIN_CRC32C(crc);
    crc = pg_hton32(crc);

    char *joined = palloc(size + sizeof(crc));

    memcpy(joined, data, size);
    memcpy(joined + size, &crc, sizeof(crc));

    Value sealed = bytes_of(joined, size + sizeof(crc));
    char *hex = DatumGetCString(DirectFunctionCall1(byteaout, sealed.datum));

    attempt(read_text, &stats_type, bytes_of(data, size), &value);
    attempt(read_binary, &stats_type, bytes_of(data, size), &value);
    attempt(read_text, &stats_type, bytes_of(hex, strlen(hex)), &value);
    if (attempt(read_binary, &stats_type, sealed, &value))
        use(value);
    return 0;
}

static char *field(SPITupleTable *table, int row, int column)
{
    return SPI_getvalue(table->vals[row], table->tupdesc, column);
}

static void prepare_statements(const char *target)
{
    SPI_execute(psprintf("SELECT takes::oid, query FROM statements WHERE %s = ANY (targets)",
                         quote_literal_cstr(target)),
                true, 0);

    SPITupleTable *table = SPI_tuptable;

    n_statements = (int)SPI_processed;
    statements = palloc(n_statements * sizeof(Statement));
    for (int i = 0; i < n_statements; i++) {
        Statement *statement = &statements[i];

        statement->takes = atooid(field(table, i, 1));
        statement->plan =
            SPI_prepare_cursor(field(table, i, 2), 1, &statement->takes, CURSOR_OPT_GENERIC_PLAN);
        SPI_keepplan(statement->plan);
    }
}

/* (target, libFuzzer's arguments with spaces between). It ends the backend, as libFuzzer exits. */
PG_FUNCTION_INFO_V1(sbl_fuzz);
Datum sbl_fuzz(PG_FUNCTION_ARGS)
{
    char *target = PG_GETARG_CSTRING(0);
    char *words[32] = {"sbl_fuzz"};
    char **arguments = words;
    int n_words = 1;

    for (char *word = strtok(PG_GETARG_CSTRING(1), " \n"); word && n_words < 31;
         word = strtok(NULL, " \n"))
        words[n_words++] = word;
    SPI_connect();
    prepare_statements(target);
    stats_type = DatumGetObjectId(DirectFunctionCall1(regtypein, CStringGetDatum("sbl_stats")));
    models_are_fitted = strcmp(target, "options") == 0;
    inputs_are_json = strcmp(target, "statistics") != 0;
    input_context = AllocSetContextCreate(CurrentMemoryContext, "input", ALLOCSET_DEFAULT_SIZES);
    MemoryContextSwitchTo(input_context);
    pqsignal(SIGVTALRM, on_timer);
    exit(LLVMFuzzerRunDriver(&n_words, &arguments, inputs_are_json ? run_json : run_statistics));
}
