#include "notices.h"

bool is_first_notice(Notices *notices, const char *topic, const char *name)
{
    char *key = psprintf("%s: %s", topic, name);
    ListCell *cell;

    foreach (cell, notices->given) {
        if (strcmp(lfirst(cell), key) == 0)
            return false;
    }

    MemoryContext caller = MemoryContextSwitchTo(notices->context);

    notices->given = lappend(notices->given, pstrdup(key));
    MemoryContextSwitchTo(caller);
    return true;
}
