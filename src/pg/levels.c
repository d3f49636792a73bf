#include "levels.h"

#include "checksum.h"
#include "names.h"

#include "common/hashfn.h"

#define SKETCH_BITS 14

/* hash_bytes is slow on text that is not aligned, as a row's is. A CRC alone would mix too little.
 */
static inline uint32 hash_level(Level level)
{
    return murmurhash32(checksum_of(level.text, level.length));
}

#define SH_PREFIX level_table
#define SH_ELEMENT_TYPE LevelEntry
#define SH_KEY_TYPE Level
#define SH_KEY level
#define SH_HASH_KEY(table, key) hash_level(key)
#define SH_EQUAL(table, a, b)                                                                      \
    ((a).length == (b).length && memcmp((a).text, (b).text, (a).length) == 0)
#define SH_STORE_HASH
#define SH_GET_HASH(table, entry) ((entry)->hash)
#define SH_SCOPE extern
#define SH_DEFINE
#include "lib/simplehash.h"

LevelEntry *level_enter(MemoryContext context, LevelSet *set, Level level)
{
    bool found;

    if (!set->table)
        set->table = level_table_create(context, 4, NULL);

    LevelEntry *entry = level_table_insert(set->table, level, &found);

    if (!found) {
        char *text = MemoryContextAllocZero(context, level.length + 1);

        entry->level.text = memcpy(text, level.text, level.length);
        entry->number = SBL_NONE;
    }
    return entry;
}

LevelEntry *level_find(const LevelSet *set, Level level)
{
    return set->table ? level_table_lookup(set->table, level) : NULL;
}

static int by_text(const void *left, const void *right)
{
    return strcmp(((const LevelEntry *)left)->level.text, ((const LevelEntry *)right)->level.text);
}

LevelEntry *levels_sorted(const LevelSet *set)
{
    int count = level_count(set);
    LevelEntry *entries = palloc(count * sizeof(LevelEntry));
    level_table_iterator iterator;

    if (count == 0)
        return entries;
    level_table_start_iterate(set->table, &iterator);
    for (int i = 0; i < count; i++)
        entries[i] = *level_table_iterate(set->table, &iterator);
    qsort(entries, count, sizeof(LevelEntry), by_text);
    return entries;
}

/* Digits, with the signs, separators, exponent, $ or % that a number may have around them. */
static bool reads_as_number(Level level)
{
    bool has_digit = false;
    int n_points = 0;

    for (int i = 0; i < level.length; i++) {
        char c = level.text[i];

        if (c >= '0' && c <= '9')
            has_digit = true;
        else if (c == '-' || c == '+') {
            if (has_digit && (level.text[i - 1] | 0x20) != 'e')
                return false;
        } else if (c == '.' ? ++n_points > 1
                            : c != ',' && c != ' ' && c != '$' && c != '%' &&
                                  !(has_digit && (c | 0x20) == 'e'))
            return false;
    }
    return has_digit;
}

void sketch_add(LevelSketch *sketch, Level level)
{
    /* Sketches from databases of different encodings may be merged. */
    level.text = text_as_utf8(level.text, &level.length);

    uint32 hash = hash_level(level);

    addHyperLogLog(&sketch->all, hash);
    if (reads_as_number(level))
        addHyperLogLog(&sketch->numeric, hash);
}

void levels_to_sketch(MemoryContext context, LevelSet *set)
{
    LevelEntry *entries = levels_sorted(set);
    MemoryContext caller = MemoryContextSwitchTo(context);

    set->sketch = palloc(sizeof(LevelSketch));
    initHyperLogLog(&set->sketch->all, SKETCH_BITS);
    initHyperLogLog(&set->sketch->numeric, SKETCH_BITS);
    MemoryContextSwitchTo(caller);
    for (int i = 0; i < level_count(set); i++) {
        sketch_add(set->sketch, entries[i].level);
        pfree((char *)entries[i].level.text);
    }
    if (set->table)
        level_table_destroy(set->table);
    set->table = NULL;
    set->null_number = SBL_NONE;
    pfree(entries);
}

void sketch_merge(LevelSketch *into, const LevelSketch *from)
{
    for (Size i = 0; i < into->all.nRegisters; i++) {
        into->all.hashesArr[i] = Max(into->all.hashesArr[i], from->all.hashesArr[i]);
        into->numeric.hashesArr[i] = Max(into->numeric.hashesArr[i], from->numeric.hashesArr[i]);
    }
}

double levels_distinct(const LevelSet *set)
{
    return set->sketch ? estimateHyperLogLog(&set->sketch->all) : level_count(set);
}

static int count_levels(const LevelSet *set, bool (*holds)(Level))
{
    level_table_iterator iterator;
    int count = 0;

    if (!set->table)
        return 0;
    level_table_start_iterate(set->table, &iterator);
    for (LevelEntry *entry; (entry = level_table_iterate(set->table, &iterator));)
        count += holds(entry->level);
    return count;
}

double levels_numeric(const LevelSet *set)
{
    return set->sketch ? estimateHyperLogLog(&set->sketch->numeric)
                       : count_levels(set, reads_as_number);
}

/* As 2024-03-01 and 1/3/24 do. */
static bool starts_with_date(Level level)
{
    int length = 0;

    (void)sscanf(level.text, "%*4[0-9]%*1[/-]%*2[0-9]%*1[/-]%*4[0-9]%n", &length);
    return length > 0;
}

int levels_like_dates(const LevelSet *set)
{
    return count_levels(set, starts_with_date);
}
