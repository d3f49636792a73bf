/* Mutations that keep an input well-formed often enough to get past the parser. */
#include "postgres.h"

#include "common/pg_prng.h"
#include "port/pg_bswap.h"

#include <math.h>

#include "mutator.h"

extern size_t LLVMFuzzerMutate(char *data, size_t size, size_t most);
size_t LLVMFuzzerCustomMutator(char *data, size_t size, size_t most, unsigned seed);
size_t LLVMFuzzerCustomCrossOver(const char *first, size_t first_size, const char *second,
                                 size_t second_size, char *out, size_t most, unsigned seed);

bool inputs_are_json;

static pg_prng_state generator;

/* clang-format off */
static const char *const odd_values[] = {
    "0", "1", "2", "3", "-1", "0.5", "7", "10", "257", "20000", "100000", "1000001", "2147483647",
    "-2147483648", "9223372036854775807", "1e-9", "1e9", "1e-100", "1e100", "1e-250", "1e250",
    "1.7e308", "-1.7e308", "5e-324", "\"NaN\"", "\"Infinity\"", "\"\"", "\"<'\\\"é%s\"", "null",
    "true", "false", "[]", "{}", "[[]]", "[1]", "[[1, 2], [2, 1]]", "[null]",
};
static const double odd_doubles[] = {0, 1, -1, 1e-300, 1e-150, 1e150, 1e300, -1e300, 5e-324,
                                     INFINITY, -INFINITY, NAN};
/* clang-format on */

typedef struct Span {
    size_t start;
    size_t end;
} Span;

static size_t below(size_t limit)
{
    return limit > 0 ? pg_prng_uint64_range(&generator, 0, limit - 1) : 0;
}

/* A run of text between two delimiters at one depth: an element, a member or a member's value. */
static Span random_span(const char *data, size_t size, const char *openers)
{
    Span span = {size, size};
    int depth = 0;

    for (size_t i = 0, n_seen = 0; i < size; i++) {
        if (data[i] && strchr(openers, data[i]) && below(++n_seen) == 0)
            span.start = i + 1;
    }
    for (span.end = span.start; span.end < size; span.end++) {
        char c = data[span.end];

        depth += (c == '[' || c == '{') - (c == ']' || c == '}');
        if (depth < 0 || (depth == 0 && c == ','))
            break;
    }
    return span;
}

static Span random_value(const char *data, size_t size)
{
    Span span = random_span(data, size, ":[,");
    const char *colon = memchr(data + span.start, ':', span.end - span.start);

    if (colon && data[span.start - 1] == ',' && colon[-1] == '"' &&
        !memchr(data + span.start, '{', colon - data - span.start))
        span.start = colon - data + 1;
    return span;
}

static size_t replace(char *data, size_t size, size_t most, Span span, const char *text,
                      size_t length)
{
    size_t new_size = size - (span.end - span.start) + length;

    if (new_size > most)
        return size;

    char *copy = memcpy(malloc(length + 1), text, length);

    memmove(data + span.start + length, data + span.end, size - span.end);
    memcpy(data + span.start, copy, length);
    free(copy);
    return new_size;
}

static size_t mutate_json(char *data, size_t size, size_t most)
{
    Span value = random_value(data, size);
    Span other = random_value(data, size);
    Span item = random_span(data, size, ",");
    const char *odd = odd_values[below(lengthof(odd_values))];

    /* With its comma. */
    item.start -= item.start > 0;
    switch (below(8)) {
    case 0:
        return LLVMFuzzerMutate(data, size, most);
    case 1:
        return replace(data, size, most, item, "", 0);
    case 2:
        return replace(data, size, most, (Span){item.end, item.end}, data + item.start,
                       item.end - item.start);
    case 3:
    case 4:
        return replace(data, size, most, value, data + other.start, other.end - other.start);
    default:
        return replace(data, size, most, value, odd, strlen(odd));
    }
}

/* Aims at what looks like a big-endian double of ordinary size. */
static size_t mutate_double(char *data, size_t size)
{
    for (size_t at = below(size); at + sizeof(uint64) <= size; at++) {
        uint64 bits;

        if ((data[at] & 0x7f) != 0x3f && (data[at] & 0x7f) != 0x40)
            continue;
        memcpy(&bits, &odd_doubles[below(lengthof(odd_doubles))], sizeof(bits));
        bits = pg_hton64(bits);
        memcpy(data + at, &bits, sizeof(bits));
        break;
    }
    return size;
}

size_t LLVMFuzzerCustomMutator(char *data, size_t size, size_t most, unsigned seed)
{
    pg_prng_seed(&generator, seed);
    if (inputs_are_json)
        return mutate_json(data, size, most);
    return below(4) == 0 ? mutate_double(data, size) : LLVMFuzzerMutate(data, size, most);
}

/* Gives an object of the first input a member from the second. Returns 0 to decline. */
size_t LLVMFuzzerCustomCrossOver(const char *first, size_t first_size, const char *second,
                                 size_t second_size, char *out, size_t most, unsigned seed)
{
    pg_prng_seed(&generator, seed);

    Span member = random_span(second, second_size, "{,");
    size_t at = random_span(first, first_size, "{").end;

    if (!inputs_are_json || first_size > most || at == first_size ||
        !memchr(second + member.start, ':', member.end - member.start))
        return 0;
    memcpy(out, first, first_size);

    size_t size = replace(out, first_size, most, (Span){at, at}, second + member.start,
                          member.end - member.start);

    return replace(out, size, most, (Span){at, at}, ",", 1);
}
