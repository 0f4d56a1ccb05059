#include "base/memory.h"

#include <stdarg.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/param.h>

/* Takes the place of stb_ds's own; see stb_ds.c. */
size_t stbds_hash_bytes(void *p, size_t len, size_t seed) {
    uint64_t hash = seed;
    for (size_t at = 0; at < len; at += sizeof(uint32_t)) {
        uint32_t word = 0;
        len - at >= sizeof word ? memcpy(&word, (char *)p + at, sizeof word) : memcpy(&word, (char *)p + at, len - at);
        hash = (hash ^ word) * UINT64_C(0x9e3779b97f4a7c15);
        hash ^= hash >> 32;
    }
    return hash;
}

/* The same. Its own takes a byte at a time, and the names of C++ have hundreds. */
size_t stbds_hash_string(char *str, size_t seed) {
    size_t size = strlen(str), whole = size - size % sizeof(uint64_t);
    uint64_t hash = seed;
    for (size_t at = 0; at < whole; at += sizeof(uint64_t)) {
        uint64_t word;
        memcpy(&word, str + at, sizeof word);
        hash = (hash ^ word) * UINT64_C(0x9e3779b97f4a7c15);
        hash ^= hash >> 32;
    }
    return stbds_hash_bytes(str + whole, size + 1 - whole, hash);
}

static void *checked(void *block) {
    if (block == NULL) {
        fputs("tally: out of memory; raise `ulimit -v` or free some\n", stderr);
        exit(125);
    }
    return block;
}

void *xcalloc(size_t count, size_t size) {
    return checked(calloc(count ? count : 1, size ? size : 1));
}

void *large_table(size_t count, size_t size) {
    enum { HUGE_PAGE = 2 << 20 };
    size_t bytes = roundup(count * size, HUGE_PAGE);
    void *table = count * size >= HUGE_PAGE / 2 ? aligned_alloc(HUGE_PAGE, bytes) : NULL;
    if (table == NULL) {
        return xcalloc(count, size);
    }
#ifdef MADV_HUGEPAGE
    madvise(table, bytes, MADV_HUGEPAGE);
#endif
    return memset(table, 0, count * size);
}

void *xrealloc(void *block, size_t size) {
    return checked(realloc(block, size ? size : 1));
}

char *xstrdup(const char *text) {
    return checked(strdup(text));
}

char *xvformat(const char *format, va_list arguments) {
    char *text = NULL;
    return checked(vasprintf(&text, format, arguments) < 0 ? NULL : text);
}

char *xformat(const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    char *text = xvformat(format, arguments);
    va_end(arguments);
    return text;
}

FILE *xmemstream(char **text, size_t *size) {
    return checked(open_memstream(text, size));
}
