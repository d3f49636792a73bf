#include "display.h"

#include "lib/stringinfo.h"
#include "mb/pg_wchar.h"

#include <math.h>

char *display_count(double count)
{
    char *digits = psprintf("%.0f", fabs(count));
    int length = (int)strlen(digits);
    StringInfoData out;

    initStringInfo(&out);
    if (count < -0.5)
        appendStringInfoChar(&out, '-');
    for (int i = 0; i < length; i++) {
        if (i > 0 && (length - i) % 3 == 0)
            appendStringInfoChar(&out, ',');
        appendStringInfoChar(&out, digits[i]);
    }
    return out.data;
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
    return psprintf("%.*f", 3 - (int)floor(log10(size * 1.00005)), number);
}

char *display_counted(double count, const char *noun)
{
    return psprintf("%s %s%s", display_count(count), noun, rint(count) == 1 ? "" : "s");
}

char *display_name(const char *name)
{
    StringInfoData out;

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
    int width = 0;

    for (; *text; text += pg_mblen(text))
        width += Max(pg_dsplen(text), 0);
    return width;
}
