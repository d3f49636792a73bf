#ifndef SBL_PG_CHECKSUM_H
#define SBL_PG_CHECKSUM_H

#include "postgres.h"

#include "port/pg_crc32c.h"

/* CRC-32C, which most processors have an instruction for. */
static inline uint32 checksum_of(const char *bytes, size_t length)
{
    pg_crc32c crc;

    INIT_CRC32C(crc);
    COMP_CRC32C(crc, bytes, length);
    FIN_CRC32C(crc);
    return crc;
}

#endif
