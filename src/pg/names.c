#include "names.h"

#include "catalog/namespace.h"
#include "mb/pg_wchar.h"
#include "miscadmin.h"
#include "utils/builtins.h"
#include "utils/formatting.h"
#include "utils/varlena.h"

int find_name(const NameList *list, const char *name)
{
    CHECK_FOR_INTERRUPTS();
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

const char *text_as_utf8(const char *text, int *length)
{
    int encoding = GetDatabaseEncoding();
    bool is_ascii = true;

    if (encoding == PG_UTF8)
        return text;
    for (int i = 0; i < *length; i++)
        is_ascii &= !IS_HIGHBIT_SET(text[i]);

    Oid conversion = is_ascii ? InvalidOid : FindDefaultConversionProc(encoding, PG_UTF8);
    size_t size = (size_t)*length * MAX_CONVERSION_GROWTH + 1;

    if (!OidIsValid(conversion))
        return text;

    char *utf8 = palloc(size);

    if (pg_do_encoding_conversion_buf(conversion, encoding, PG_UTF8, (unsigned char *)text, *length,
                                      (unsigned char *)utf8, (int)size, true) < *length)
        return text;
    *length = (int)strlen(utf8);
    return utf8;
}

int compare_as_utf8(const char *a, const char *b)
{
    int length_a = (int)strlen(a);
    int length_b = (int)strlen(b);

    return strcmp(text_as_utf8(a, &length_a), text_as_utf8(b, &length_b));
}
