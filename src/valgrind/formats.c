#include "valgrind/formats.h"

#include "base/memory.h"

#include <inttypes.h>
#include <string.h>

struct columns columns_of(const struct valgrind_options *options) {
    static const uint8_t orders[][CG_EVENT_COUNT] = {
        [CG_CALLGRIND] = {CG_IR, CG_DR, CG_DW, CG_I1MR, CG_D1MR, CG_D1MW, CG_ILMR, CG_DLMR, CG_DLMW, CG_BC, CG_BCM,
                          CG_BI, CG_BIM, CG_GE, CG_SYSCALLS, CG_SYSCALL_TIME, CG_SYSCALL_CPU_TIME},
        [CG_CACHEGRIND] = {CG_IR, CG_I1MR, CG_ILMR, CG_DR, CG_D1MR, CG_DLMR, CG_DW, CG_D1MW, CG_DLMW, CG_BC, CG_BCM,
                           CG_BI, CG_BIM, CG_GE, CG_SYSCALLS, CG_SYSCALL_TIME, CG_SYSCALL_CPU_TIME},
    };
    struct columns columns = {0};
    for (int i = 0; i < CG_EVENT_COUNT; i++) {
        uint8_t event = orders[options->settings.mode][i];
        if (options->settings.events >> event & 1) {
            columns.events[columns.count++] = event;
        }
    }
    return columns;
}

void put_column_names(FILE *out, const struct columns *columns) {
    static const char *const names[] = {
#define X(NAME, name) #name,
        CALLGRIND_EVENTS(X)
#undef X
    };
    for (unsigned i = 0; i < columns->count; i++) {
        fprintf(out, " %s", names[columns->events[i]]);
    }
    fputc('\n', out);
}

/* A file may have millions, and printf would take longer than all else. */
void put_number(FILE *out, uint64_t number) {
    if (number >= 10) {
        put_number(out, number / 10);
    }
    putc_unlocked('0' + (int)(number % 10), out);
}

void put_columns(FILE *out, const struct columns *columns, const uint64_t *events, bool drops_zeros) {
    unsigned count = columns->count;
    while (drops_zeros && count > 1 && events[columns->events[count - 1]] == 0) {
        count--;
    }
    for (unsigned i = 0; i < count; i++) {
        putc_unlocked(' ', out);
        put_number(out, events[columns->events[i]]);
    }
    putc_unlocked('\n', out);
}

void put_line(FILE *out, const char *before, const char *text) {
    fputs(before, out);
    for (; *text != '\0'; text++) {
        putc_unlocked(*text == '\n' || *text == '\r' ? ' ' : *text, out);
    }
    putc_unlocked('\n', out);
}

void put_caches(FILE *out, const struct valgrind_options *options, const char *gap) {
    static const char *const names[CACHE_LEVELS] = {"I1", "D1", "LL"};
    for (int level = 0; level < CACHE_LEVELS; level++) {
        const struct counts_cache *cache = &options->caches.levels[level];
        fprintf(out, "desc: %s cache:%s", names[level], gap);
        if (options->caches.simulated || options->settings.mode == CG_CACHEGRIND) {
            fprintf(out, "%" PRIu64 " B, %u B, ", (uint64_t)cache->sets * cache->ways * cache->line_bytes,
                    cache->line_bytes);
            cache->ways == 1 ? fputs("direct-mapped", out) : fprintf(out, "%u-way associative", cache->ways);
        }
        fputc('\n', out);
    }
}

void format_cachegrind(FILE *out, const struct heading *heading, const struct table *table) {
    struct columns columns = columns_of(heading->options);
    put_caches(out, heading->options, "         ");
    put_line(out, "cmd: ", heading->command);
    fputs("events:", out);
    put_column_names(out, &columns);
    struct spot last = {0};
    for (size_t i = 0; i < arrlenu(table->order); i++) {
        const struct spot *spot = &table->order[i]->key.spot;
        if (spot->file != last.file) {
            put_line(out, "fl=", spot->file);
        }
        if (spot->file != last.file || spot->function != last.function) {
            put_line(out, "fn=", table->functions[spot->function].name);
        }
        put_number(out, spot->line);
        put_columns(out, &columns, table->order[i]->events, false);
        last = *spot;
    }
    fputs("summary:", out);
    put_columns(out, &columns, table->totals, false);
}
