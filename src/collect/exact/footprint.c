#include "collect/exact/footprint.h"

#include "base/memory.h"

#include <sys/param.h>

struct name_key {
    uint64_t folder, name;
};

struct footprint_name {
    struct name_key key;
    bool looked_for; /* before the run changed it, so that what it found was left by others */
    bool changed;    /* at some time */
    bool is_new;     /* the first change made it */
    bool is_gone;    /* the last change removed it */
};

/* The pointer is good until the next call. */
static struct footprint_name *name_row(struct footprint *footprint, struct name_key key) {
    if (hmgeti(footprint->names, key) < 0) {
        hmputs(footprint->names, (struct footprint_name){.key = key});
    }
    return hmgetp(footprint->names, key);
}

static void add_use(struct footprint *footprint, struct counts_file_use use) {
    struct footprint_name *row = name_row(footprint, (struct name_key){use.folder, use.name});
    row->looked_for |= !row->changed && (use.action == FILE_LOOKED_FOR || use.action == FILE_UPDATED);
    if (use.action != FILE_LOOKED_FOR) {
        row->is_new |= !row->changed && use.action == FILE_CREATED;
        row->is_gone = use.action == FILE_REMOVED;
        row->changed = true;
    }
}

/* A temporary file is no lasting change. */
static bool is_left_changed(const struct footprint_name *row) {
    return row->changed && !(row->is_new && row->is_gone);
}

void footprint_read(struct footprint *footprint, const struct counts_repeat_log *log) {
    uint64_t count = log->file_use_count;
    footprint->overflowed = count > COUNTS_MOST_FILE_USES;
    for (uint64_t i = 0; i < MIN(count, COUNTS_MOST_FILE_USES); i++) {
        add_use(footprint, log->file_uses[i]);
    }
    /* A name that came or went changes the list of its folder, which has only lost names if it `is_gone`. */
    for (size_t i = 0, names = hmlenu(footprint->names); i < names; i++) {
        struct footprint_name row = footprint->names[i];
        if (row.key.name != 0 && row.is_new != row.is_gone) {
            struct footprint_name *list = name_row(footprint, (struct name_key){row.key.folder, 0});
            list->is_gone = row.is_gone && (list->is_gone || !list->changed);
            list->changed = true;
        }
    }
}

void footprint_free(struct footprint *footprint) {
    hmfree(footprint->names);
}

bool footprint_affects(const struct footprint *writer, const struct footprint *reader) {
    struct footprint_name *read = reader->names; /* a look-up writes to the map's header */
    for (size_t i = 0; read != NULL && i < hmlenu(writer->names); i++) {
        if (is_left_changed(&writer->names[i]) &&
            (reader->overflowed || hmgets(read, writer->names[i].key).looked_for)) {
            return true;
        }
    }
    return writer->overflowed;
}

bool footprint_fills_cache(const struct footprint *footprint) {
    for (size_t i = 0; i < hmlenu(footprint->names); i++) {
        const struct footprint_name *row = &footprint->names[i];
        if (row->looked_for && row->changed && !row->is_gone) {
            return true;
        }
    }
    return footprint->overflowed;
}
