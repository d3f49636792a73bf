/* Statistics as SQL values, beyond their use as an aggregate's state. */
#ifndef SBL_PG_STATS_H
#define SBL_PG_STATS_H

#include "model.h"

/* Far more rows than any table has, and few enough that sums of them cannot overflow. */
#define MAX_ROW_COUNT (INT64CONST(1) << 56)

/* Decodes a function's argument. Refuses that of a fit which needs its rows. */
FitState *stats_argument(FunctionCallInfo fcinfo, int argument, FitMemory *memory);

/* state_merge.c. The position of a source column, or -1. */
int find_source_column(const FitPlan *plan, const char *name);

/* In these two, the array form's target is NULL. */
bool same_target(const char *ours, const char *theirs);
const char *describe_target(const char *target);

const char *describe_source_column(ColumnKind kind, const char *name);

/* Reports that such a fit cannot be made from statistics. */
void refuse_kept_rows(bool needs_rows);

#endif
