#include "page.h"

#include "display.h"

#include "miscadmin.h"

#include <math.h>

#define LABEL_WIDTH 13
#define BAR_WIDTH 14
#define MOST_LISTED 12

void start_paragraph(TextPage *page, const char *label)
{
    appendStringInfoChar(&page->out, '\n');
    appendStringInfoString(&page->out, label);
    appendStringInfoSpaces(&page->out, LABEL_WIDTH - 1 - (int)strlen(label));
    page->cursor = LABEL_WIDTH - 1;
}

void add_phrase(TextPage *page, const char *phrase)
{
    int width = display_width(phrase) + 1;

    if (page->cursor >= LABEL_WIDTH && page->cursor + width > PAGE_WIDTH) {
        start_paragraph(page, "");
        appendStringInfoSpaces(&page->out, page->hanging);
        page->cursor += page->hanging;
    }
    appendStringInfoChar(&page->out, ' ');
    appendStringInfoString(&page->out, phrase);
    page->cursor += width;
}

void add_words(TextPage *page, const char *words)
{
    while (*words) {
        size_t length = strcspn(words, " ");

        add_phrase(page, pnstrdup(words, length));
        words += length + (words[length] == ' ');
    }
}

void add_paragraph(TextPage *page, const char *label, const char *words)
{
    start_paragraph(page, label);
    add_words(page, words);
}

void add_list(TextPage *page, NameList list, int limit, const char *ending)
{
    int shown = Min(list.count, limit);

    for (int i = 0; i < shown; i++)
        add_phrase(page, psprintf("%s%s", display_name(list.names[i]),
                                  i + 1 < shown        ? ","
                                  : shown < list.count ? ""
                                                       : ending));
    if (shown < list.count)
        add_phrase(page, psprintf("and %s more%s", display_count(list.count - shown), ending));
}

void add_labelled_list(TextPage *page, const char *label, NameList list)
{
    if (list.count == 0)
        return;
    start_paragraph(page, label);
    add_list(page, list, MOST_LISTED, "");
}

void add_blank_line(TextPage *page)
{
    if (page->out.data[page->out.len - 1] != '\n')
        appendStringInfoChar(&page->out, '\n');
}

void add_table(TextPage *page, const TableRow *rows, int n_rows)
{
    StringInfo out = &page->out;
    int widths[MOST_CELLS] = {0};

    for (int r = 0; r < n_rows; r++) {
        for (int c = 0; c < MOST_CELLS && rows[r].cells[c]; c++)
            widths[c] = Max(widths[c], display_width(rows[r].cells[c]));
    }
    for (int r = 0; r < n_rows; r++) {
        const TableRow *row = &rows[r];
        double share = fabs(row->bar) / page->longest_bar;
        int length = share > 0 ? Max((int)rint(BAR_WIDTH * fmin(share, 1)), 1) : 0;

        CHECK_FOR_INTERRUPTS();
        appendStringInfoChar(out, '\n');
        appendStringInfoString(out, row->cells[0]);
        appendStringInfoSpaces(out, widths[0] - display_width(row->cells[0]));
        for (int c = 1; c < MOST_CELLS && row->cells[c]; c++) {
            appendStringInfoSpaces(out, 2 + widths[c] - (int)strlen(row->cells[c]));
            appendStringInfoString(out, row->cells[c]);
        }
        appendStringInfoSpaces(out, length > 0);
        for (int i = 0; i < length; i++)
            appendStringInfoChar(out, row->unsigned_bar ? '#' : row->bar > 0 ? '+' : '-');
    }
}
