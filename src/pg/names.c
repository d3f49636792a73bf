#include "names.h"

#include "utils/builtins.h"
#include "utils/formatting.h"
#include "utils/varlena.h"

int find_name(const NameList *list, const char *name)
{
    for (int i = 0; i < list->count; i++) {
        if (strcmp(list->names[i], name) == 0)
            return i;
    }
    return -1;
}

static int edit_distance(const char *a, const char *b)
{
    return varstr_levenshtein(a, (int)strlen(a), b, (int)strlen(b), 1, 1, 1, true);
}

int errhint_nearest(const NameList *list, const char *name)
{
    const char *nearest = NULL;
    /* A name that shares almost nothing with this one would be no help. */
    int least = 256 * Max((int)Min(strlen(name), 255) * 3 / 4 + 1, 3);

    /* The distance takes time in the product of the lengths. */
    if (strlen(name) > 255)
        return 0;

    char *folded = asc_tolower(name, strlen(name));

    for (int i = 0; i < list->count; i++) {
        const char *other = list->names[i];

        if (strlen(other) > 255)
            continue;

        /* Case only breaks ties, since a name in the wrong case is the commonest slip. */
        int distance = 256 * edit_distance(folded, asc_tolower(other, strlen(other))) +
                       edit_distance(name, other);

        if (distance < least) {
            least = distance;
            nearest = other;
        }
    }
    return nearest ? errhint("Perhaps you meant \"%s\".", nearest) : 0;
}

const char *repeated_name(const NameList *list)
{
    char **sorted =
        memcpy(palloc(list->count * sizeof(char *)), list->names, list->count * sizeof(char *));

    qsort(sorted, list->count, sizeof(char *), pg_qsort_strcmp);
    for (int i = 1; i < list->count; i++) {
        if (strcmp(sorted[i - 1], sorted[i]) == 0)
            return sorted[i];
    }
    return NULL;
}
