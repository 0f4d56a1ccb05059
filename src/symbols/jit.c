/* Which name JIT code had at a date. Names that start at the same address form a site, ordered by date, so that an
 * address that was reused 100,000 times costs one binary search. */
#include "base/memory.h"
#include "symbols/image.h"
#include "symbols/jit_private.h"

#include <string.h>
#include <sys/param.h>

/* How many names that never ran may be skipped in search of the one whose code is in place. */
enum { LOOKAHEAD = 64 };

/* A JIT patches calls and constants in place. To change more bytes than this, and most of a block, is to replace it. */
enum { LARGEST_PATCH = 16, LARGEST_WATCHED = 1 << 20 };

struct seen_byte {
    uint32_t age; /* one more than the date when it first ran; 0 if it never did */
    uint8_t value;
};

struct site {
    uint64_t start;
    uint64_t reach; /* the furthest end of any name here or at an earlier site */
    struct jit_name *names;
    size_t count;
};

struct jit_names {
    struct jit_name *names;
    struct site *sites;
    struct image **objects;
    void **blocks;
};

struct jit_names *jit_names_new(void) {
    return xcalloc(1, sizeof(struct jit_names));
}

void jit_names_free(struct jit_names *names) {
    if (names == NULL) {
        return;
    }
    for (ptrdiff_t i = 0; i < arrlen(names->objects); i++) {
        image_close(names->objects[i]);
    }
    for (ptrdiff_t i = 0; i < arrlen(names->blocks); i++) {
        free(names->blocks[i]);
    }
    for (ptrdiff_t i = 0; i < arrlen(names->names); i++) {
        free(names->names[i].bytes);
    }
    arrfree(names->objects);
    arrfree(names->blocks);
    arrfree(names->sites);
    arrfree(names->names);
    free(names);
}

void jit_names_own(struct jit_names *names, void *block) {
    arrput(names->blocks, block);
}

void jit_names_append(struct jit_names *names, struct jit_name name) {
    if (name.end > name.start && name.symbol[0] != '\0') {
        name.order = arrlen(names->names);
        name.written = name.date;
        arrput(names->names, name);
        arrfree(names->sites);
    }
}

void jit_names_add_object(struct jit_names *names, const void *bytes, size_t size, uint64_t date, uint64_t removed) {
    struct error ignored;
    struct image *object = image_from_memory(bytes, size, JIT_IMAGE, &ignored);
    if (object == NULL) {
        return;
    }
    arrput(names->objects, object);
    for (size_t i = 0; i < image_symbol_count(object); i++) {
        struct symbol symbol;
        if (!image_symbol(object, i, &symbol) || !symbol.is_code) {
            continue;
        }
        struct function function = image_function_at(object, symbol.address);
        if (function.symbol == symbol.name) {
            uint64_t end = symbol.size > 0 ? symbol.address + symbol.size : function.end;
            jit_names_append(names,
                             (struct jit_name){symbol.address, end, date, removed, symbol.name, .object = object});
        }
    }
}

/* Of two names given at once, the GDB object's counts as the newer: it may have source lines. */
static bool is_newer(const struct jit_name *one, const struct jit_name *other) {
    if (one->date != other->date) {
        return one->date > other->date;
    }
    return (one->object == NULL) != (other->object == NULL) ? one->object != NULL : one->order > other->order;
}

static int by_start_then_age(const void *first, const void *second) {
    const struct jit_name *one = first;
    const struct jit_name *other = second;
    if (one->start != other->start) {
        return ORDER(one->start, other->start);
    }
    return is_newer(one, other) - is_newer(other, one);
}

static void index_sites(struct jit_names *names) {
    arrsort(names->names, by_start_then_age);
    uint64_t reach = 0;
    for (ptrdiff_t i = 0; i < arrlen(names->names); i++) {
        struct jit_name *name = &names->names[i];
        if (names->sites == NULL || arrlast(names->sites).start != name->start) {
            arrput(names->sites, ((struct site){.start = name->start, .names = name}));
        }
        reach = MAX(reach, name->end);
        arrlast(names->sites).reach = reach;
        arrlast(names->sites).count++;
    }
}

static size_t sites_up_to(struct jit_names *names, uint64_t address) {
    if (names->sites == NULL && names->names != NULL) {
        index_sites(names);
    }
    size_t low = 0;
    for (size_t high = arrlen(names->sites); low < high;) {
        size_t middle = (low + high) / 2;
        if (names->sites[middle].start <= address) {
            low = middle + 1;
        } else {
            high = middle;
        }
    }
    return low;
}

static size_t given_by(const struct site *site, uint64_t date) {
    size_t low = 0;
    for (size_t high = site->count; low < high;) {
        size_t middle = (low + high) / 2;
        if (site->names[middle].date <= date) {
            low = middle + 1;
        } else {
            high = middle;
        }
    }
    return low;
}

struct candidates {
    const struct jit_name *current, *late;
};

static struct candidates candidates_at(struct jit_names *names, size_t sites, uint64_t address, uint64_t date) {
    struct candidates best = {0};
    while (sites > 0 && names->sites[--sites].reach > address) {
        const struct site *site = &names->sites[sites];
        size_t given = given_by(site, date);
        const struct jit_name *last = given > 0 ? &site->names[given - 1] : NULL;
        const struct jit_name *next = given < site->count ? &site->names[given] : NULL;
        if (last && address < last->end && date < last->removed && (!best.current || is_newer(last, best.current))) {
            best.current = last;
        }
        if (next && address < next->end && next->object == NULL && (!best.late || is_newer(best.late, next))) {
            best.late = next;
        }
    }
    return best;
}

/* A prologue goes with the first line. */
static void find_line(struct jit_function *function, const struct jit_lines *lines, uint64_t address) {
    size_t low = 0;
    for (size_t high = lines->count; low < high;) {
        size_t middle = (low + high) / 2;
        if (lines->rows[middle].offset <= address - function->start) {
            low = middle + 1;
        } else {
            high = middle;
        }
    }
    if (lines->count > 0) {
        function->line = lines->rows[low > 0 ? low - 1 : 0].source;
    }
}

struct jit_function jit_names_find(struct jit_names *names, uint64_t address, uint64_t date) {
    size_t sites = sites_up_to(names, address);
    uint64_t next = sites < arrlenu(names->sites) ? names->sites[sites].start : UINT64_MAX;
    struct candidates best = candidates_at(names, sites, address, date);
    const struct jit_name *name = best.current ? best.current : best.late;
    if (name == NULL || date < name->earliest) {
        return (struct jit_function){.end = name != NULL ? MIN(name->end, next) : next};
    }
    struct jit_function function = {name->symbol, name->start, MIN(name->end, next), name->object};
    if (name->lines != NULL) {
        find_line(&function, name->lines, address);
    }
    return function;
}

static bool may_begin_with(const struct jit_name *name, const uint8_t *code, size_t size) {
    if (name->code != NULL) {
        return memcmp(name->code, code, MIN(size, name->end - name->start)) == 0;
    }
    return name->entry == NULL || memcmp(name->entry, code, MIN(size, name->entry_size)) == 0;
}

/* Which of the site's later names the code must have, since it is not the code of the current one; or `count`. */
static size_t late_name_of(const struct site *site, size_t given, bool is_covered, const uint8_t *code, size_t size) {
    for (size_t i = given; i < MIN(site->count, given + LOOKAHEAD) && site->names[i].object == NULL; i++) {
        /* With no code to compare, this may as well be the middle of the function that covers the address now. */
        bool is_evident = site->names[i].code != NULL || given > 0 || !is_covered;
        if (is_evident && may_begin_with(&site->names[i], code, size)) {
            return i;
        }
    }
    return site->count;
}

/* A map that is written at exit names only the last code at each address. */
static void watch_for_replacement(struct jit_name *name, uint64_t address, uint64_t date, const uint8_t *code,
                                  size_t size) {
    if (name->bytes == NULL) {
        name->bytes = xcalloc(name->end - name->start, sizeof *name->bytes);
    }
    struct seen_byte *seen = name->bytes + (address - name->start);
    size_t changed = 0;
    size_t same = 0;
    uint64_t newest_changed = 0;
    for (size_t i = 0; i < MIN(size, name->end - address); i++) {
        if (seen[i].age != 0 && seen[i].value == code[i]) {
            same++;
            continue;
        }
        changed += seen[i].age > name->earliest;
        newest_changed = MAX(newest_changed, seen[i].age);
        seen[i] = (struct seen_byte){date + 1, code[i]};
    }
    if (changed > LARGEST_PATCH && changed > 2 * same) {
        name->earliest = newest_changed;
    }
}

/* The name of a perf map that alone covers the address, at any date; or NULL. */
static struct jit_name *sole_name_at(struct jit_names *names, size_t sites, uint64_t address) {
    struct site *site = &names->sites[sites - 1];
    struct jit_name *name = site->names;
    bool is_alone = site->count == 1 && (sites == 1 || site[-1].reach <= site->start) &&
                    (sites == arrlenu(names->sites) || site[1].start >= name->end);
    return is_alone && address < name->end && name->code == NULL && name->object == NULL ? name : NULL;
}

void jit_names_observe(struct jit_names *names, uint64_t address, uint64_t date, const uint8_t *code, size_t size) {
    size_t sites = sites_up_to(names, address);
    struct jit_name *sole = sites > 0 ? sole_name_at(names, sites, address) : NULL;
    if (sole != NULL && date < sole->written && sole->end - sole->start <= LARGEST_WATCHED) {
        watch_for_replacement(sole, address, date, code, size);
    }
    if (sites == 0 || names->sites[sites - 1].start != address) {
        return;
    }
    struct site *site = &names->sites[sites - 1];
    size_t given = given_by(site, date);
    if (given == 0 || !may_begin_with(&site->names[given - 1], code, size)) {
        bool is_covered = candidates_at(names, sites, address, date).current != NULL;
        size_t late = late_name_of(site, given, is_covered, code, size);
        if (late == site->count) {
            return;
        }
        for (; given <= late; given++) {
            site->names[given].date = date;
        }
    }
    site->names[given - 1].entry = code;
    site->names[given - 1].entry_size = size;
}

char *jit_function_name(const struct jit_function *function) {
    if (function->symbol == NULL) {
        return xstrdup(UNKNOWN_FUNCTION);
    }
    /* Only mangled names can carry a version: elsewhere an `@` is part of the name. */
    bool is_mangled = strncmp(function->symbol, "_Z", 2) == 0 || strncmp(function->symbol, "_R", 2) == 0;
    return is_mangled ? symbol_demangle(function->symbol) : xstrdup(function->symbol);
}
