#include "cli/cache_options.h"

#include <ctype.h>
#include <inttypes.h>
#include <string.h>
#include <strings.h>

enum { USUAL_LINE = 64, SHORTEST_LINE = 16, LONGEST_LINE = 4096, MOST_CYCLES = 100000 };
#define LARGEST_CACHE (UINT64_C(4) << 30)

/* Digits, and perhaps K, M or G, each 1024 times the one before. "32K", "32kB" and "32 KiB" are the same. */
static bool parse_size(const char *text, uint64_t *size, struct error *error) {
    static const char units[] = "KMG";
    char *rest = NULL;
    *size = strtoull(text, &rest, 10);
    rest += strspn(rest, " ");
    const char *unit = *rest != '\0' ? strchr(units, toupper((unsigned char)*rest)) : NULL;
    unsigned shift = unit != NULL ? 10 * (unit - units + 1) : 0;
    rest += unit != NULL;
    rest += unit != NULL && tolower((unsigned char)*rest) == 'i';
    if (!isdigit((unsigned char)*text) || (*rest != '\0' && strcasecmp(rest, "B") != 0)) {
        return fail(error, "'%s' is not a size such as 32768, 32K or 8M", text);
    }
    if (*size > LARGEST_CACHE >> shift) {
        return fail(error, "%s is too large; the limit is 4G", text);
    }
    *size <<= shift;
    return true;
}

static bool set_level(struct counts_cache *cache, uint64_t size, uint64_t ways, uint64_t line, struct error *error) {
    if (line < SHORTEST_LINE || line > LONGEST_LINE || (line & (line - 1)) != 0) {
        return fail(error, "a line must be a power of two from %d to %d bytes", SHORTEST_LINE, LONGEST_LINE);
    }
    if (ways == 0 || ways > COUNTS_MAX_WAYS) {
        return fail(error, "a cache has from 1 to %d ways", COUNTS_MAX_WAYS);
    }
    if (size == 0 || size % (ways * line) != 0) {
        return fail(error, "a size of %" PRIu64 " bytes is not one or more whole sets of %" PRIu64 " (ways times line)",
                    size, ways * line);
    }
    *cache = (struct counts_cache){size / (ways * line), ways, line};
    return true;
}

bool option_cache_level(void *field, const char *text, struct error *error) {
    const char **items = NULL;
    uint64_t size = 0;
    uint64_t ways = 0;
    uint64_t line = USUAL_LINE;
    bool ok = option_list(&items, text, error);
    if (ok && (arrlen(items) < 2 || arrlen(items) > 3)) {
        ok = fail(error, "'%s' is not SIZE,WAYS or SIZE,WAYS,LINE, such as 32K,8,64", text);
    }
    ok = ok && parse_size(items[0], &size, error) && option_number(&ways, items[1], error) &&
         (arrlen(items) == 2 || parse_size(items[2], &line, error));
    arrfree(items);
    return ok && set_level(field, size, ways, line, error);
}

bool option_cache_latencies(void *field, const char *text, struct error *error) {
    const char **items = NULL;
    uint64_t cycles[3] = {0};
    bool ok = option_list(&items, text, error);
    if (ok && arrlenu(items) != COUNT_OF(cycles)) {
        ok = fail(error, "'%s' is not L1,LL,MEMORY, such as 1,10,100", text);
    }
    for (size_t i = 0; ok && i < COUNT_OF(cycles); i++) {
        ok = option_number(&cycles[i], items[i], error);
    }
    arrfree(items);
    if (ok && (cycles[0] > cycles[1] || cycles[1] > cycles[2] || cycles[2] == 0 || cycles[2] > MOST_CYCLES)) {
        ok = fail(error, "no level may be faster than the one before, and memory takes from 1 to %d cycles",
                  MOST_CYCLES);
    }
    *(struct cache_latencies *)field = (struct cache_latencies){cycles[0], cycles[1], cycles[2]};
    return ok;
}
