/* Lays out plain text for a terminal: labelled paragraphs, lists of names, and tables with bars. */
#ifndef SBL_PG_PAGE_H
#define SBL_PG_PAGE_H

#include "names.h"

#include "lib/stringinfo.h"

#define PAGE_WIDTH 92
#define MOST_CELLS 7

typedef struct TextPage {
    StringInfoData out;
    int cursor;         /* the width of the line so far, in a paragraph */
    int hanging;        /* the extra indent of its later lines */
    double longest_bar; /* the same for all tables, so that they compare */
} TextPage;

/* A name, figures in ASCII, and a bar. */
typedef struct TableRow {
    const char *cells[MOST_CELLS];
    double bar;
    bool unsigned_bar;
} TableRow;

void start_paragraph(TextPage *page, const char *label);

/* A phrase is never broken across lines. Words are, at their spaces. */
void add_phrase(TextPage *page, const char *phrase);
void add_words(TextPage *page, const char *words);

void add_paragraph(TextPage *page, const char *label, const char *words);

/* Up to `limit` names, then how many more there are, and then `ending`. */
void add_list(TextPage *page, NameList list, int limit, const char *ending);

/* A paragraph, unless the list is empty. */
void add_labelled_list(TextPage *page, const char *label, NameList list);

/* Does nothing after another. */
void add_blank_line(TextPage *page);

void add_table(TextPage *page, const TableRow *rows, int n_rows);

#endif
