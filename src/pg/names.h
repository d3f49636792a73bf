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

/*
 * The text in UTF-8, so that its order and hash are the same in every database. Returns `text`
 * itself if there is nothing to convert or it cannot be done, and else updates the length.
 */
const char *text_as_utf8(const char *text, int *length);

/* Like strcmp, on the results of text_as_utf8. */
int compare_as_utf8(const char *a, const char *b);

#endif
