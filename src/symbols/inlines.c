/* Inlined calls from DWARF. Most of a large program's debug information describes types and code that never ran, so a
 * unit is searched for functions only when one of its addresses is asked about, and a function is read only then. */
#include "base/arena.h"
#include "base/memory.h"
#include "symbols/entries.h"
#include "symbols/image_private.h"

#include <dwarf.h>
#include <string.h>

/* Entries nested deeper than this in a function are passed over, so that a damaged file cannot use up the stack. */
enum { DEEPEST_ENTRY = 1024 };

/* Its `call` is filled in when it is first returned. */
struct copy {
    struct inlined_call call;
    Dwarf_Die entry;
};

/* Reaches to the next. */
struct stretch {
    uint64_t start;
    struct copy *innermost; /* or NULL */
};

struct host {
    Dwarf_Die entry;
    size_t unit;
    bool is_read;
    struct stretch *stretches; /* stb_ds array */
};

struct host_range {
    struct span span;
    size_t host;
};

/* Nearly all functions with code are in the unit or its namespaces. Those within classes and other functions are
 * sought only when an address is in none of the rest. */
enum search { NOT_SEARCHED, IN_NAMESPACES, EVERYWHERE };

struct unit_hosts {
    enum search search;
    struct unit_layout *layout;
    struct host_range *ranges; /* stb_ds array, by address */
    struct host_range last;    /* the one found last */
    struct {
        void *key; /* the entry that describes a function apart from its copies */
        const char *value;
    } * symbols; /* a map for each unit stays in the processor's cache */
};

struct inline_index {
    struct image *image;
    struct unit_hosts *units; /* stb_ds arrays and maps */
    struct host *hosts;
    struct {
        void *key; /* an entry, by its address in memory */
        size_t value;
    } * host_rows;
    struct {
        void *key;      /* the entry that describes a function apart from its copies */
        uint64_t value; /* the start of a copy that is a function of its own */
    } * outlined;
    struct {
        struct span span;
        struct copy *innermost;
    } last; /* the latest answer, and addresses that share it */
    struct scope_index scopes;
    struct arena arena;
};

/* The linker leaves the ranges of code that it discarded at address 0. */
static bool is_kept(const struct image *image, const struct span *span) {
    return span->start >= image->base && span->end > span->start;
}

static bool next_range(const struct image *image, Dwarf_Die *entry, ptrdiff_t *next, Dwarf_Addr *base,
                       struct span *span) {
    while ((*next = dwarf_ranges(entry, *next, base, &span->start, &span->end)) > 0) {
        if (is_kept(image, span)) {
            return true;
        }
    }
    return false;
}

static Dwarf_Die origin_of(Dwarf_Die *entry) {
    Dwarf_Die origin = *entry;
    for (int hops = 0; hops < 4 && entry_follow(&origin, DW_AT_abstract_origin); hops++) {
    }
    return origin;
}

/* ---- The functions of a unit ---- */

static void add_host(struct inline_index *index, struct unit_hosts *unit, Dwarf_Die *entry) {
    if (hmgeti(index->host_rows, entry->addr) >= 0) {
        return;
    }
    struct host_range range = {.host = arrlenu(index->hosts)};
    hmput(index->host_rows, entry->addr, range.host);
    arrput(index->hosts, ((struct host){*entry, unit - index->units}));
    void *origin = origin_of(entry).addr;
    Dwarf_Addr base = 0;
    for (ptrdiff_t next = 0; next_range(index->image, entry, &next, &base, &range.span);) {
        arrput(unit->ranges, range);
        if (origin != entry->addr && hmgeti(index->outlined, origin) < 0) {
            hmput(index->outlined, origin, range.span.start);
        }
    }
}

static void find_hosts(struct inline_index *index, struct unit_hosts *unit, const Dwarf_Die *root) {
    struct entry_walk walk = entry_walk_begin(unit->layout, root);
    while (entry_walk_next(&walk,
                           walk.tag == DW_TAG_namespace || walk.tag == DW_TAG_module || unit->search == EVERYWHERE)) {
        if (walk.tag == DW_TAG_subprogram && walk.has_code) {
            add_host(index, unit, &walk.entry);
        }
    }
}

static int by_start(const void *one, const void *other) {
    return ORDER(((const struct host_range *)one)->span.start, ((const struct host_range *)other)->span.start);
}

static int by_cover(const void *address, const void *range) {
    uint64_t wanted = *(const uint64_t *)address;
    const struct span *span = &((const struct host_range *)range)->span;
    return (wanted >= span->end) - (wanted < span->start);
}

static struct unit_hosts *unit_hosts(struct inline_index *index, size_t number) {
    while (arrlenu(index->units) <= number) {
        arrput(index->units, (struct unit_hosts){0});
    }
    return &index->units[number];
}

static void search_unit(struct inline_index *index, size_t number, enum search search) {
    struct unit_hosts *unit = unit_hosts(index, number);
    if (unit->search < search) {
        Dwarf_Die entry = unit_entry(index->image, number);
        unit->search = search;
        unit->layout = unit->layout != NULL ? unit->layout : unit_layout_read(&entry);
        find_hosts(index, unit, &entry);
        arrsort(unit->ranges, by_start);
    }
}

static struct host *host_at(struct inline_index *index, size_t number, uint64_t address) {
    for (struct unit_hosts *unit = unit_hosts(index, number);;) {
        if (by_cover(&address, &unit->last) == 0) {
            return &index->hosts[unit->last.host];
        }
        struct host_range *ranges = unit->ranges;
        struct host_range *range = ranges ? bsearch(&address, ranges, arrlen(ranges), sizeof *ranges, by_cover) : NULL;
        if (range != NULL) {
            unit->last = *range;
        } else if (unit->search == EVERYWHERE) {
            return NULL;
        } else {
            search_unit(index, number, unit->search + 1);
        }
    }
}

/* ---- The copies in a function ---- */

struct copy_range {
    struct span span;
    struct copy *copy;
};

static struct entry_walk walk_of(const struct inline_index *index, const struct host *host) {
    return entry_walk_begin(index->units[host->unit].layout, &host->entry);
}

/* Moves to the next of a function's blocks and copies. */
static bool next_scope(struct entry_walk *walk) {
    bool is_scope = walk->depth < DEEPEST_ENTRY;
    while (entry_walk_next(walk, is_scope)) {
        if (walk->tag == DW_TAG_inlined_subroutine || walk->tag == DW_TAG_lexical_block) {
            return true;
        }
        is_scope = false;
    }
    return false;
}

/* Most copies are in one piece, which libdw's general way is slow to find. */
static void add_ranges(struct inline_index *index, struct copy_range **ranges, const struct host *host,
                       struct copy *copy) {
    const struct unit_layout *layout = index->units[host->unit].layout;
    struct copy_range range = {.copy = copy};
    Dwarf_Attribute low, high;
    if (dwarf_formaddr(walked_attribute(layout, &copy->entry, DW_AT_low_pc, &low), &range.span.start) == 0 &&
        walked_attribute(layout, &copy->entry, DW_AT_high_pc, &high) != NULL) {
        if (dwarf_formaddr(&high, &range.span.end) != 0 && dwarf_formudata(&high, &range.span.end) == 0) {
            range.span.end += range.span.start;
        }
        if (is_kept(index->image, &range.span)) {
            arrput(*ranges, range);
        }
        return;
    }
    Dwarf_Addr base = 0;
    for (ptrdiff_t next = 0; next_range(index->image, &copy->entry, &next, &base, &range.span);) {
        arrput(*ranges, range);
    }
}

/* Each copy's ranges come before those of the copies within it. */
static void find_copies(struct inline_index *index, struct copy_range **ranges, const struct host *host) {
    struct copy *by_depth[DEEPEST_ENTRY + 1];
    by_depth[0] = NULL;
    for (struct entry_walk walk = walk_of(index, host); next_scope(&walk);) {
        struct copy *copy = by_depth[walk.depth - 1];
        if (walk.tag == DW_TAG_inlined_subroutine) {
            struct copy *outer = copy;
            copy = arena_allocate(&index->arena, sizeof *copy);
            *copy = (struct copy){{.outer = (struct inlined_call *)outer}, walk.entry};
            add_ranges(index, ranges, host, copy);
        }
        by_depth[walk.depth] = copy;
    }
}

/* How many of the stretches start at or before the address. */
static size_t stretches_up_to(const struct stretch *stretches, uint64_t address) {
    size_t low = 0;
    for (size_t high = arrlenu(stretches); low < high;) {
        size_t middle = (low + high) / 2;
        if (stretches[middle].start <= address) {
            low = middle + 1;
        } else {
            high = middle;
        }
    }
    return low;
}

static int by_address(const void *one, const void *other) {
    return ORDER(((const struct stretch *)one)->start, ((const struct stretch *)other)->start);
}

/* Cuts the code wherever a range starts or ends. */
static struct stretch *cut_at_ranges(const struct copy_range *ranges) {
    struct stretch *stretches = NULL;
    uint64_t seen[256] = {0}; /* most cuts repeat, and this keeps them from the sort */
    for (size_t i = 0; i < 2 * arrlenu(ranges); i++) {
        uint64_t cut = i % 2 == 0 ? ranges[i / 2].span.start : ranges[i / 2].span.end;
        if (seen[cut % COUNT_OF(seen)] != cut || cut == 0) {
            seen[cut % COUNT_OF(seen)] = cut;
            arrput(stretches, (struct stretch){.start = cut});
        }
    }
    arrsort(stretches, by_address);
    size_t kept = 0;
    for (size_t i = 0; i < arrlenu(stretches); i++) {
        if (kept == 0 || stretches[i].start != stretches[kept - 1].start) {
            stretches[kept++] = stretches[i];
        }
    }
    arrsetlen(stretches, kept);
    return stretches;
}

static void read_host(struct inline_index *index, struct host *host) {
    struct copy_range *ranges = NULL;
    find_copies(index, &ranges, host);
    host->is_read = true;
    host->stretches = cut_at_ranges(ranges);
    for (const struct copy_range *range = ranges; range < arrend(ranges); range++) {
        struct stretch *stretch = &host->stretches[stretches_up_to(host->stretches, range->span.start) - 1];
        for (; stretch->start < range->span.end; stretch++) {
            stretch->innermost = range->copy;
        }
    }
    arrfree(ranges);
}

/* ---- Names and sites ---- */

static const char *linkage_name(Dwarf_Die *entry) {
    const char *name = entry_text(entry, DW_AT_linkage_name);
    return name != NULL ? name : entry_text(entry, DW_AT_MIPS_linkage_name);
}

static bool is_cplusplus(Dwarf_Die *entry) {
    Dwarf_Die unit;
    int language = dwarf_diecu(entry, &unit, NULL, NULL) != NULL ? dwarf_srclang(&unit) : -1;
    return language == DW_LANG_C_plus_plus || language == DW_LANG_C_plus_plus_03 ||
           language == DW_LANG_C_plus_plus_11 || language == DW_LANG_C_plus_plus_14;
}

/* GCC writes no mangled name for a function of C++ that only its own file can call. */
static const char *find_symbol(struct inline_index *index, Dwarf_Die *origin) {
    const char *symbol = linkage_name(origin);
    if (symbol != NULL || !is_cplusplus(origin)) {
        return symbol != NULL ? symbol : entry_text(origin, DW_AT_name);
    }
    uint64_t start = hmget(index->outlined, origin->addr);
    symbol = start != 0 ? symbol_starting_at(index->image, start, STT_FUNC) : NULL;
    if (symbol != NULL) {
        return arena_format(&index->arena, "%.*s", (int)strcspn(symbol, "."), symbol);
    }
    char *name = scope_qualified_name(&index->scopes, origin);
    symbol = arena_text(&index->arena, name);
    free(name);
    return symbol;
}

static const char *symbol_of_copy(struct inline_index *index, size_t number, Dwarf_Die *entry) {
    struct unit_hosts *unit = &index->units[number];
    Dwarf_Attribute attribute;
    Dwarf_Die callee = *entry;
    attribute_follow(walked_attribute(unit->layout, entry, DW_AT_abstract_origin, &attribute), &callee);
    const char *symbol = hmget(unit->symbols, callee.addr);
    if (symbol == NULL) {
        Dwarf_Die origin = origin_of(&callee);
        symbol = find_symbol(index, &origin);
        symbol = symbol != NULL ? symbol : UNKNOWN_FUNCTION;
        hmput(unit->symbols, callee.addr, symbol);
    }
    return symbol;
}

static void describe(struct inline_index *index, size_t unit, struct copy *copy) {
    const struct unit_layout *layout = index->units[unit].layout;
    copy->call.symbol = symbol_of_copy(index, unit, &copy->entry);
    const char *file = unit_file(index->image, unit, walked_number(layout, &copy->entry, DW_AT_call_file));
    copy->call.site =
        (struct source_line){file, file != NULL ? walked_number(layout, &copy->entry, DW_AT_call_line) : 0};
}

static struct inline_index *index_of(struct image *image) {
    if (image->inlines == NULL) {
        image->inlines = xcalloc(1, sizeof *image->inlines);
        image->inlines->image = image;
    }
    return image->inlines;
}

struct inlined_call *image_inlined_at(struct image *image, uint64_t address) {
    struct inline_index *index = index_of(image);
    if (address >= index->last.span.start && address < index->last.span.end) {
        return (struct inlined_call *)index->last.innermost;
    }
    size_t unit = 0;
    if (!unit_at(image, address, &unit)) {
        return go_inlined_at(image, address);
    }
    struct host *host = host_at(index, unit, address);
    if (host != NULL && !host->is_read) {
        read_host(index, host);
    }
    size_t before = host != NULL ? stretches_up_to(host->stretches, address) : 0;
    struct copy *innermost = before > 0 ? host->stretches[before - 1].innermost : NULL;
    for (struct copy *copy = innermost; copy != NULL && copy->call.symbol == NULL;
         copy = (struct copy *)copy->call.outer) {
        describe(index, host->unit, copy);
    }
    if (innermost != NULL) { /* so another stretch follows */
        index->last.span = (struct span){address, host->stretches[before].start};
        index->last.innermost = innermost;
    }
    return (struct inlined_call *)innermost;
}

/* ---- Finding copies by name ---- */

static bool holds_wanted_copy(struct inline_index *index, const struct host *host, const struct copy_search *search) {
    for (struct entry_walk walk = walk_of(index, host); next_scope(&walk);) {
        if (walk.tag == DW_TAG_inlined_subroutine &&
            search->is_wanted(search->context, symbol_of_copy(index, host->unit, &walk.entry))) {
            return true;
        }
    }
    return false;
}

/* Compilers list the part with a function's entry before its cold part. */
struct host_piece *image_find_hosts(struct image *image, const struct copy_search *search) {
    if (!dwarf_may_name(image, search->word)) {
        return NULL;
    }
    if (unit_count(image) == 0) {
        return go_find_hosts(image, search);
    }
    struct inline_index *index = index_of(image);
    for (size_t unit = 0; unit < unit_count(image); unit++) {
        search_unit(index, unit, EVERYWHERE);
    }
    struct host_piece *pieces = NULL;
    for (struct host *host = index->hosts; host < arrend(index->hosts); host++) {
        Dwarf_Addr base = 0;
        struct span span;
        ptrdiff_t next = 0;
        if (next_range(image, &host->entry, &next, &base, &span) && holds_wanted_copy(index, host, search)) {
            uint64_t entry = span.start;
            do {
                arrput(pieces, ((struct host_piece){span.start, span.end, entry}));
            } while (next_range(image, &host->entry, &next, &base, &span));
        }
    }
    return pieces;
}

void inline_index_free(struct inline_index *inlines) {
    if (inlines == NULL) {
        return;
    }
    for (size_t i = 0; i < arrlenu(inlines->units); i++) {
        arrfree(inlines->units[i].ranges);
        hmfree(inlines->units[i].symbols);
        unit_layout_free(inlines->units[i].layout);
    }
    for (size_t i = 0; i < arrlenu(inlines->hosts); i++) {
        arrfree(inlines->hosts[i].stretches);
    }
    arrfree(inlines->units);
    arrfree(inlines->hosts);
    hmfree(inlines->host_rows);
    hmfree(inlines->outlined);
    scope_index_free(&inlines->scopes);
    arena_free(&inlines->arena);
    free(inlines);
}
