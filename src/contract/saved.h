/* Saved translations: all that one process has translated, in a file that later processes of the same program map.
 *
 * The collector reads only this header and the tables that it points to; the rest is the engine's. The tables are the
 * first rows of those in a counts file, which then has them as its base and holds only the rows that follow. So a
 * block, a path or a counter has the same number in every process that shares a base. A process that forks often makes
 * a file with nothing but the tables, to spare each child a copy of them. */
#pragma once

#include "contract/base.h"

#define COUNTS_SAVED_MAGIC UINT64_C(0x31564153594c4154)

/* CODE, BLOCKS, PATHS and COUNTERS. */
enum { COUNTS_SAVED_TABLES = 4 };

struct counts_saved {
    uint64_t magic;
    uint64_t id;       /* no other has it, and it is not 0 */
    uint64_t size;     /* of the file */
    uint32_t mappings; /* its blocks refer to this many rows of MAPPINGS, which each process fills in for itself */
    uint32_t rows[COUNTS_SAVED_TABLES];
    uint64_t offsets[COUNTS_SAVED_TABLES]; /* each at the start of a page */
};

enum { COUNTS_MOST_BASES = 16 };

/* The bases of one counts file. The collector keeps all of them, since a child may yet arrive with an earlier one. */
struct counts_bases {
    uint32_t is_settled; /* the engine is past asking for saved translations */
    uint32_t count;      /* the last is in use. An id after it is one that is on its way to the collector */
    uint64_t ids[COUNTS_MOST_BASES];
};

static inline uint64_t counts_base_id(const struct counts_bases *bases) {
    return bases->count > 0 && bases->count <= COUNTS_MOST_BASES ? bases->ids[bases->count - 1] : 0;
}
