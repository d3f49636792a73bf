/* The SQL type sbl_stats. Its text and binary forms are those of a bytea of the codec's bytes. */
#include "state.h"

#include "utils/builtins.h"

static Datum validated(Datum bytes)
{
    FitMemory *scratch = fit_memory_create(CurrentMemoryContext);

    state_from_datum(bytes, scratch);
    MemoryContextDelete(scratch->context);
    return bytes;
}

PG_FUNCTION_INFO_V1(sbl_stats_in);
Datum sbl_stats_in(PG_FUNCTION_ARGS)
{
    return validated(DirectFunctionCall1(byteain, PG_GETARG_DATUM(0)));
}

PG_FUNCTION_INFO_V1(sbl_stats_out);
Datum sbl_stats_out(PG_FUNCTION_ARGS)
{
    const bytea *flat = PG_GETARG_BYTEA_PP(0);
    size_t length = VARSIZE_ANY_EXHDR(flat);
    char *text = palloc(2 * length + 3);

    /* Not byteaout, whose form depends on a setting. */
    text[0] = '\\';
    text[1] = 'x';
    text[2 + hex_encode(VARDATA_ANY(flat), length, text + 2)] = '\0';
    PG_RETURN_CSTRING(text);
}

PG_FUNCTION_INFO_V1(sbl_stats_recv);
Datum sbl_stats_recv(PG_FUNCTION_ARGS)
{
    return validated(DirectFunctionCall1(bytearecv, PG_GETARG_DATUM(0)));
}

PG_FUNCTION_INFO_V1(sbl_stats_send);
Datum sbl_stats_send(PG_FUNCTION_ARGS)
{
    return DirectFunctionCall1(byteasend, PG_GETARG_DATUM(0));
}
