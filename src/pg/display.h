/* Numbers and names as people read them, the same under any locale. */
#ifndef SBL_PG_DISPLAY_H
#define SBL_PG_DISPLAY_H

#include "postgres.h"

/* As "%.*f" gives it, but never -0. */
char *display_fixed(double number, int decimals);

/* Rounded to a whole number, with commas between the thousands. */
char *display_count(double count);

/* To four significant digits, or to the unit from 1,000 up. */
char *display_number(double number);

/* "1 row", "2 rows". */
char *display_counted(double count, const char *noun);

/* With each control character as an escape, so that a name cannot break the layout around it. */
char *display_name(const char *name);

/* The same, with the middle cut out of a name that is wider than `width`. */
char *display_short_name(const char *name, int width);

/* In the cells of a terminal. */
int display_width(const char *text);

#endif
