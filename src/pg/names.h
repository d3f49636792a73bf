/* Looking up what the user named, and suggesting what they may have meant. */
#ifndef SBL_PG_NAMES_H
#define SBL_PG_NAMES_H

#include "postgres.h"

typedef struct NameList {
    int count;
    char **names;
} NameList;

/* The position of the first name that is equal, or -1. */
int find_name(const NameList *list, const char *name);

/* For use inside ereport: adds a hint with the nearest name, if the list has any. */
int errhint_nearest(const NameList *list, const char *name);

/* A name that the list holds twice, or NULL. */
const char *repeated_name(const NameList *list);

#endif
