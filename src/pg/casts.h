/* For the planner: what lies under the casts that turn numbers and arrays into features. */
#ifndef SBL_PG_CASTS_H
#define SBL_PG_CASTS_H

#include "postgres.h"

#include "nodes/primnodes.h"

/* Strips the casts from a float8 that number_to_double can do without. */
Expr *without_casts(Expr *number);

/* Of a float8[] that is written as ARRAY[...], the elements without their casts. Else NIL. */
List *array_elements(Expr *array);

/* Of a float8[] that is a cast of another array of numbers, that array. Else the float8[] itself.
 */
Expr *without_array_cast(Expr *array);

#endif
