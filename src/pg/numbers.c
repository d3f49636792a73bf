#include "numbers.h"

#include "array_input.h"

#include "access/tupmacs.h"
#include "utils/builtins.h"
#include "utils/cash.h"
#include "utils/lsyscache.h"

#include <math.h>

/*
 * PostgreSQL converts a numeric by printing and parsing it, which would take most of a fit's time.
 * A short value is a 16-bit header (format, sign, scale, weight) and digits in base 10,000, a
 * layout that pg_upgrade fixes. A whole number under 2^53 and a power of ten up to 1e22 are exact
 * doubles, so their product or quotient is correctly rounded: the same result.
 */
static const double powers_of_ten[] = {1e0,  1e1,  1e2,  1e3,  1e4,  1e5,  1e6,  1e7,
                                       1e8,  1e9,  1e10, 1e11, 1e12, 1e13, 1e14, 1e15,
                                       1e16, 1e17, 1e18, 1e19, 1e20, 1e21, 1e22};

typedef struct ShortNumeric {
    const char *words;
    int n_digits;
    int header;
    int exponent; /* of ten, at the last digit */
} ShortNumeric;

static inline int64 word_at(const char *words, int position)
{
    uint16 word;

    memcpy(&word, words + position * sizeof(word), sizeof(word));
    return word;
}

static inline ShortNumeric unpack(const struct varlena *stored)
{
    const char *words = VARDATA_ANY(stored);
    int n_digits = (int)(VARSIZE_ANY_EXHDR(stored) / sizeof(uint16)) - 1;
    int header = (int)word_at(words, 0);
    int weight = (header & 0x3f) - (header & 0x40);

    return (ShortNumeric){words, n_digits, header, 4 * (weight + 1 - n_digits)};
}

static inline bool is_in_reach(ShortNumeric number)
{
    return number.header >> 14 == 2 && abs(number.exponent) < (int)lengthof(powers_of_ten);
}

static inline double assemble(ShortNumeric number, int64 whole)
{
    int64 sign = 1 - (number.header >> 12 & 2);
    int down = Max(-number.exponent, 0);

    return (double)(sign * whole) * powers_of_ten[number.exponent + down] / powers_of_ten[down];
}

/* A float8 cast to numeric has 15 decimals, which can be five digits with zeros at their end. */
static pg_noinline double long_numeric_to_double(Datum value)
{
    ShortNumeric number = unpack(PG_DETOAST_DATUM_PACKED(value));
    int64 last = number.n_digits > 0 ? word_at(number.words, number.n_digits) : 0;
    int n_zeros = (last % 10 == 0) + (last % 100 == 0) + (last % 1000 == 0);
    int64 leading = 0;

    for (int i = 1; i < Min(number.n_digits, 5); i++)
        leading = leading * 10000 + word_at(number.words, i);

    double whole =
        (double)leading * powers_of_ten[4 - n_zeros] + (double)last / powers_of_ten[n_zeros];

    number.exponent += n_zeros;
    if (number.n_digits <= 5 && whole < 0x1p53 && is_in_reach(number))
        return assemble(number, (int64)whole);
    return DatumGetFloat8(DirectFunctionCall1(numeric_float8_no_overflow, value));
}

static inline double read_numeric(Datum value)
{
    /* What the first and the last but one of up to three digits count for. */
    static const int64 units[][2] = {{0, 0}, {0, 0}, {0, 10000}, {100000000, 10000}};
    const struct varlena *stored = (struct varlena *)DatumGetPointer(value);

    if (unlikely(VARATT_IS_EXTERNAL(stored) || VARATT_IS_COMPRESSED(stored)))
        return long_numeric_to_double(value);

    ShortNumeric number = unpack(stored);
    int last = number.n_digits;

    if (unlikely(last < 1 || last > 3 || !is_in_reach(number)))
        return long_numeric_to_double(value);
    return assemble(number, word_at(number.words, 1) * units[last][0] +
                                word_at(number.words, last - 1) * units[last][1] +
                                word_at(number.words, last));
}

double numeric_to_double(Datum value)
{
    return read_numeric(value);
}

double other_number_to_double(Oid type, Datum value)
{
    switch (type) {
    case BOOLOID:
        return DatumGetBool(value);
    case INT2OID:
        return DatumGetInt16(value);
    case INT8OID:
        return (double)DatumGetInt64(value);
    case MONEYOID:
        /* Always hundredths, so that lc_monetary changes nothing. */
        return (double)DatumGetCash(value) / 100;
    default:
        return DatumGetFloat8(
            DirectFunctionCall2(interval_part, CStringGetTextDatum("epoch"), value));
    }
}

ArrayType *float_array_of(const Oid *types, Datum *values, bool *nulls, int count)
{
    size_t bytes = ARR_OVERHEAD_NONULLS(1) + count * sizeof(double);
    bool has_nulls = false;

    for (int i = 0; i < count; i++) {
        has_nulls |= nulls[i];
        values[i] = nulls[i] ? 0 : Float8GetDatum(number_to_double(types[i], values[i]));
    }
    if (has_nulls)
        return construct_md_array(values, nulls, 1, &count, (int[]){1}, FLOAT8OID, sizeof(double),
                                  FLOAT8PASSBYVAL, TYPALIGN_DOUBLE);

    ArrayType *array = palloc(bytes);

    *array = (ArrayType){.ndim = 1, .elemtype = FLOAT8OID};
    SET_VARSIZE(array, bytes);
    ARR_DIMS(array)[0] = count;
    ARR_LBOUND(array)[0] = 1;
    for (int i = 0; i < count; i++)
        ((double *)ARR_DATA_PTR(array))[i] = DatumGetFloat8(values[i]);
    return array;
}

static void convert_elements(Oid type, const char *data, int count, double *numbers)
{
    if (type == FLOAT4OID) {
        for (int i = 0; i < count; i++)
            numbers[i] = ((const float *)data)[i];
    } else if (type == INT4OID) {
        for (int i = 0; i < count; i++)
            numbers[i] = ((const int32 *)data)[i];
    } else if (type == NUMERICOID) {
        for (int i = 0; i < count; i++, data += INTALIGN(VARSIZE_ANY(data)))
            numbers[i] = read_numeric(PointerGetDatum(data));
    } else {
        /* The other types have a fixed length, which is a multiple of their alignment. */
        int16 length;
        bool by_value;

        get_typlenbyval(type, &length, &by_value);
        for (int i = 0; i < count; i++, data += length)
            numbers[i] = number_to_double(type, fetch_att(data, by_value, length));
    }
}

ArrayType *numbers_to_float_array(Oid type, Datum array)
{
    ArrayType *from = DatumGetArrayTypeP(array);
    int count =
        ARR_NDIM(from) == 1 ? ARR_DIMS(from)[0] : ArrayGetNItems(ARR_NDIM(from), ARR_DIMS(from));
    int n_present = count;

    if (count > MAX_FEATURES)
        report_too_many_features(count);
    for (int i = 0; ARR_HASNULL(from) && i < count; i++)
        n_present -= !element_is_present(ARR_NULLBITMAP(from), i);

    size_t bytes = ARR_DATA_OFFSET(from) + n_present * sizeof(double);
    ArrayType *to = memcpy(palloc(bytes), from, ARR_DATA_OFFSET(from));

    SET_VARSIZE(to, bytes);
    to->elemtype = FLOAT8OID;
    convert_elements(type, ARR_DATA_PTR(from), n_present, (double *)ARR_DATA_PTR(to));
    return to;
}
