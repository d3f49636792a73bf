/* A host for the core, and what the unit tests share. */
#ifndef HARNESS_H
#define HARNESS_H

#include "sbl.h"

/* Memory from this host is freed when the program ends, as a memory context would free it. */
extern const sbl_env test_env;

/* Seeded, so every run sees the same numbers. */
double random_uniform(void);
double random_normal(void);

void check_at(const char *file, int line, const char *what, bool holds);
void check_near_at(const char *file, int line, const char *what, double actual, double expected,
                   double tolerance);

#define CHECK(condition) check_at(__FILE__, __LINE__, #condition, condition)
/* The tolerance is relative for values above 1. */
#define CHECK_NEAR(actual, expected, tolerance)                                                    \
    check_near_at(__FILE__, __LINE__, #actual, actual, expected, tolerance)

/* What main returns. */
int finish(void);

#endif
