/* A classifier's labels. The data holds each row's class as a number, from 0. */
#ifndef SBL_PG_LABELS_H
#define SBL_PG_LABELS_H

#include "memory.h"
#include "row_input.h"

typedef struct Labels Labels;

/* `column` is NULL in the array form. Reports a type that cannot be a label. */
Labels *labels_create(FitMemory *memory, Oid type, const char *column);

/* The number of a label that is not NULL, made on first use. */
int label_number(Labels *labels, Datum value);

/*
 * Renumbers the classes in their proper order, here and in dense column 0 of the data, and lists
 * them. Together the two mean what they did, so more rows may follow.
 */
NameList labels_put_in_order(Labels *labels, const sbl_data *data);

#endif
