/* Keeps a query with many groups from repeating one NOTICE for each. */
#ifndef SBL_PG_NOTICES_H
#define SBL_PG_NOTICES_H

#include "postgres.h"

#include "nodes/pg_list.h"

typedef struct Notices {
    MemoryContext context;
    List *given;
} Notices;

/* Whether this is the first time that `topic` comes up for `name`. */
bool is_first_notice(Notices *notices, const char *topic, const char *name);

#endif
