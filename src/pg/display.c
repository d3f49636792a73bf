#include "display.h"

#include "lib/stringinfo.h"
#include "mb/pg_wchar.h"
#include "utils/builtins.h"

#include <ctype.h>
#include <math.h>

/* printf would take most of a report's time. */
char *display_fixed(double number, int decimals)
{
    double scaled = fabs(number);
    char digits[MAXINT8LEN + 1];

    for (int i = 0; i < decimals; i++)
        scaled *= 10;
    if (!(scaled < 1e15))
        return psprintf("%.*f", decimals, number);

    int length = pg_ulltoa_n((uint64)rint(scaled), digits);
    int n_zeros = Max(decimals + 1 - length, 0);
    char *text = palloc(n_zeros + length + 3);
    char *end = text;

    if (number < 0 && rint(scaled) > 0)
        *end++ = '-';
    for (int i = -n_zeros; i < length; i++) {
        if (length - i == decimals)
            *end++ = '.';
        *end++ = i < 0 ? '0' : digits[i];
    }
    *end = '\0';
    return text;
}

char *display_count(double count)
{
    const char *digits = display_fixed(count, 0);
    int length = (int)strlen(digits);
    char *text = palloc(length + length / 3 + 1);
    char *end = text;

    for (int i = 0; i < length; i++) {
        if (i > 0 && (length - i) % 3 == 0 && isdigit((unsigned char)digits[i - 1]))
            *end++ = ',';
        *end++ = digits[i];
    }
    *end = '\0';
    return text;
}

char *display_number(double number)
{
    double size = fabs(number);

    if (size == 0)
        return pstrdup("0");
    if (!(size >= 1e-3 && size < 1e9))
        return psprintf("%.3e", number);
    if (size >= 999.95)
        return display_count(number);
    return display_fixed(number, 3 - (int)floor(log10(size * 1.00005)));
}

char *display_counted(double count, const char *noun)
{
    return psprintf("%s %s%s", display_count(count), noun, rint(count) == 1 ? "" : "s");
}

/* How many bytes at the start are printable ASCII, a cell each. */
static int plain_length(const char *text)
{
    int length = 0;

    while (text[length] >= ' ' && text[length] <= '~')
        length++;
    return length;
}

char *display_name(const char *name)
{
    StringInfoData out;

    if (name[plain_length(name)] == '\0')
        return pstrdup(name);
    initStringInfo(&out);
    for (const char *c = name; *c; c += pg_mblen(c)) {
        if (pg_dsplen(c) >= 0 && !(pg_mblen(c) == 1 && (unsigned char)*c < ' ')) {
            appendBinaryStringInfo(&out, c, pg_mblen(c));
            continue;
        }
        for (int i = 0; i < pg_mblen(c); i++)
            appendStringInfo(&out, "\\x%02x", (unsigned char)c[i]);
    }
    return out.data;
}

/* Passes over whole characters until at least this many cells are behind. */
static const char *skip_cells(const char *text, int cells)
{
    for (; *text && cells > 0; text += pg_mblen(text))
        cells -= Max(pg_dsplen(text), 0);
    return text;
}

char *display_short_name(const char *name, int width)
{
    char *text = display_name(name);
    int excess = display_width(text) - width;

    if (excess <= 0)
        return text;

    const char *cut = skip_cells(text, (width - 3) / 2);

    return psprintf("%.*s...%s", (int)(cut - text), text, skip_cells(cut, excess + 3));
}

int display_width(const char *text)
{
    int width = plain_length(text);

    for (text += width; *text; text += pg_mblen(text))
        width += Max(pg_dsplen(text), 0);
    return width;
}
