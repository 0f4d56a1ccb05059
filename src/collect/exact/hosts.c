#include "collect/exact/hosts.h"

#include "base/memory.h"

#include <string.h>

static int by_start(const void *one, const void *other) {
    return ORDER(((const struct host_piece *)one)->start, ((const struct host_piece *)other)->start);
}

static int by_address(const void *one, const void *other) {
    return ORDER(((const struct counts_hook *)one)->address, ((const struct counts_hook *)other)->address);
}

/* The values of the hooks for code in that copy. A function's copies within itself change nothing. */
static uint32_t *nest_of(const struct inlined_call *copy, struct chosen_copy *copies, const struct counts_hook *own) {
    uint32_t *values = NULL;
    for (; copy != NULL; copy = copy->outer) {
        ptrdiff_t row = hmgeti(copies, copy->symbol);
        if (row >= 0 && (own == NULL || own->value != copies[row].value)) {
            arrins(values, 0, STRETCH_COPY + copies[row].value);
        }
    }
    if (values == NULL) {
        arrput(values, STRETCH_HOST);
    }
    return values;
}

/* Returns whether any of it is a copy's. */
static bool add_stretches(struct image *image, const struct host_piece *piece, struct chosen_copy *copies,
                          const struct counts_hook *own, struct counts_hook **hooks) {
    bool has_copy = false;
    uint32_t *last = NULL;
    const struct inlined_call *last_copy = NULL;
    for (uint64_t address = piece->start; address < piece->end; address++) {
        const struct inlined_call *copy = image_inlined_at(image, address);
        if (last != NULL && copy == last_copy) {
            continue;
        }
        uint32_t *values = nest_of(copy, copies, own);
        if (last == NULL || arrlen(values) != arrlen(last) || memcmp(values, last, arrlen(last) * sizeof *last) != 0) {
            for (size_t i = 0; i < arrlenu(values); i++) {
                arrput(*hooks, ((struct counts_hook){address, HOOK_STRETCH, values[i]}));
            }
        }
        has_copy |= values[0] != STRETCH_HOST;
        arrfree(last);
        last = values;
        last_copy = copy;
    }
    arrfree(last);
    return has_copy;
}

/* The hook of the chosen function that the piece belongs to, or NULL. */
static const struct counts_hook *own_start(const struct host_piece *piece, const struct counts_hook *starts) {
    struct counts_hook wanted = {piece->entry};
    return starts != NULL ? bsearch(&wanted, starts, arrlenu(starts), sizeof wanted, by_address) : NULL;
}

struct counts_hook *hosts_hooks(struct image *image, struct host_piece *hosts, struct chosen_copy *copies,
                                const struct counts_hook *starts) {
    struct counts_hook *hooks = NULL;
    struct {
        uint64_t key;
    } *needed = NULL; /* the entries of those that hold more than copies of themselves */
    arrsort(hosts, by_start);
    for (const struct host_piece *piece = hosts; copies != NULL && piece < arrend(hosts); piece++) {
        if (add_stretches(image, piece, copies, own_start(piece, starts), &hooks)) {
            hmputs(needed, (__typeof__(*needed)){piece->entry});
        }
    }
    arrfree(hooks);
    uint64_t end = 0;
    for (const struct host_piece *piece = hosts; piece < arrend(hosts); piece++) {
        if (piece->start >= end && hmgeti(needed, piece->entry) >= 0) {
            if (piece->start == piece->entry) {
                arrput(hooks, ((struct counts_hook){piece->entry, HOOK_HOST}));
            }
            add_stretches(image, piece, copies, own_start(piece, starts), &hooks);
            end = piece->end;
            arrput(hooks, ((struct counts_hook){end, HOOK_STRETCH, STRETCH_END}));
        }
    }
    hmfree(needed);
    return hooks;
}
