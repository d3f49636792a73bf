#include "harness.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>

typedef struct chunk {
    struct chunk *previous;
    struct chunk *next;
} chunk;

static chunk chunks = {&chunks, &chunks};
static int n_failures;

static chunk *unlink_chunk(void *block)
{
    chunk *header = (chunk *)block - 1;

    header->previous->next = header->next;
    header->next->previous = header->previous;
    return header;
}

static void *reallocate(void *context, void *block, size_t bytes)
{
    chunk *header = realloc(block ? unlink_chunk(block) : NULL, sizeof(chunk) + bytes);

    (void)context;
    if (!header)
        abort();
    *header = (chunk){&chunks, chunks.next};
    chunks.next = header;
    header->next->previous = header;
    return header + 1;
}

static void release(void *context, void *block)
{
    (void)context;
    free(unlink_chunk(block));
}

static void require_memory(void *context, size_t bytes)
{
    (void)context;
    (void)bytes;
}

static void check_interrupts(void *context)
{
    (void)context;
}

const sbl_env test_env = {reallocate, release, require_memory, check_interrupts, NULL, NULL};

double random_uniform(void)
{
    static unsigned short state[3] = {1, 2, 3};

    return erand48(state);
}

double random_normal(void)
{
    double radius = sqrt(-2 * log(1 - random_uniform()));

    return radius * cos(2 * M_PI * random_uniform());
}

void check_at(const char *file, int line, const char *what, bool holds)
{
    if (!holds && n_failures++ < 20)
        printf("%s:%d: %s is false\n", file, line, what);
}

void check_near_at(const char *file, int line, const char *what, double actual, double expected,
                   double tolerance)
{
    if (!(fabs(actual - expected) <= tolerance * fmax(1, fabs(expected))) && n_failures++ < 20)
        printf("%s:%d: %s is %.17g, expected %.17g\n", file, line, what, actual, expected);
}

int finish(void)
{
    for (chunk *header = chunks.next, *next; header != &chunks; header = next) {
        next = header->next;
        free(header);
    }
    return n_failures > 0;
}
