/* The distinct values of a category, each with a number. */
#ifndef SBL_PG_LEVELS_H
#define SBL_PG_LEVELS_H

#include "postgres.h"

#include "lib/hyperloglog.h"

#include "core/sbl.h"

typedef struct Level {
    const char *text; /* NUL-terminated only once it is in a LevelSet */
    int length;
} Level;

typedef struct LevelEntry {
    Level level;
    uint32 hash;
    int number;
    char status;
} LevelEntry;

#define SH_PREFIX level_table
#define SH_ELEMENT_TYPE LevelEntry
#define SH_KEY_TYPE Level
#define SH_SCOPE extern
#define SH_DECLARE
#include "lib/simplehash.h"

/* Past max_levels a set forgets its levels, and only estimates how many there are. */
typedef struct LevelSketch {
    hyperLogLogState all;
    hyperLogLogState numeric; /* of those that read as numbers */
} LevelSketch;

typedef struct LevelSet {
    level_table_hash *table; /* NULL while it is empty, and once it has a sketch */
    LevelSketch *sketch;
    int null_number; /* SBL_NONE until there is a NULL */
    int64 n_values;  /* rows that are not NULL */
} LevelSet;

#define EMPTY_LEVEL_SET ((LevelSet){.null_number = SBL_NONE})

static inline int level_count(const LevelSet *set)
{
    return set->table ? (int)set->table->members : 0;
}

/* A new entry has the number SBL_NONE. */
LevelEntry *level_enter(MemoryContext context, LevelSet *set, Level level);
LevelEntry *level_find(const LevelSet *set, Level level);

/* Copies of the entries, in bytewise order. */
LevelEntry *levels_sorted(const LevelSet *set);

/* Replaces the levels with a sketch of them. */
void levels_to_sketch(MemoryContext context, LevelSet *set);
void sketch_add(LevelSketch *sketch, Level level);
void sketch_merge(LevelSketch *into, const LevelSketch *from);

/* Exact, or else estimated to about 1%. */
double levels_distinct(const LevelSet *set);
double levels_numeric(const LevelSet *set);

/* 0 once the set has a sketch. */
int levels_like_dates(const LevelSet *set);

#endif
