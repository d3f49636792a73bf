/*
 * The one byte format of a state. Integers and doubles are big-endian, and a string is its length
 * and then UTF-8. In order:
 *
 *   format, family, options as JSON, whether it is the row form, and if so the target and each
 *   column's name, kind and type; the skipped rows; the data's shape and totals; where each
 *   column's numbers are, and its levels; either moments or rows; a CRC-32C of all that.
 *
 * Rows are written only while there are fewer of them than columns, or if the model needs them.
 * Two levels of one column never share a row, so the weight of such a pair is not written.
 */
#ifndef SBL_PG_CODEC_H
#define SBL_PG_CODEC_H

#include "checksum.h"
#include "stats.h"

#include "libpq/pqformat.h"
#include "mb/pg_wchar.h"

#define STATS_FORMAT 1

/* The bytes of an SQL_ASCII database are in no known encoding, so they pass as they are. */
static inline int codec_string_encoding(void)
{
    return GetDatabaseEncoding() == PG_SQL_ASCII ? PG_SQL_ASCII : PG_UTF8;
}

/* Copies 8-byte words from the machine's byte order to the format's, or back. */
void codec_copy_words(void *to, const void *from, size_t count);

/* Writes the values to the buffer, or reads them from it. */
typedef void (*DoubleTransfer)(StringInfo buffer, double *values, size_t count);

/* Moves the moments' arrays of doubles, in the format's order. */
void codec_transfer_moments(StringInfo buffer, const FitState *state, const sbl_moments *moments,
                            DoubleTransfer transfer);

#endif
