#include "collect/source_files.h"

#include "base/md5.h"
#include "lib/ticks.h"
#include "profile/inlining.h"

#include <sys/stat.h>

static bool is_newer(const char *path, const char *than) {
    struct stat first, second;
    return stat(path, &first) == 0 && stat(than, &second) == 0 &&
           tally_timespec_ns(first.st_mtim) > tally_timespec_ns(second.st_mtim);
}

/* Where the compiler left no hash, the file as it is now stands in, unless it was written to after the build. */
uint32_t source_file_row(struct profile *profile, const struct source_line *line, const char *binary) {
    size_t known = arrlenu(profile->files);
    uint32_t row = profile_file(profile, line->file);
    char md5[MD5_TEXT_SIZE];
    if (row == known && md5_of_file(line->file, md5)) {
        profile_set_file_md5(profile, row, is_newer(line->file, binary) ? PROFILE_MD5_STALE : md5);
    }
    return row;
}

struct row_by_address {
    const char *key;
    uint32_t value;
};

static struct profile_position position_of(struct source_rows *rows, const struct image *image,
                                           const struct source_line *line, uint32_t inlined) {
    if (line->line != 0 && line->file != rows->last_file) {
        if (hmgeti(rows->files, line->file) < 0) {
            uint32_t row = source_file_row(rows->profile, line, image != NULL ? image_path(image) : "");
            hmput(rows->files, line->file, row);
        }
        rows->last_file = line->file;
        rows->last_row = hmget(rows->files, line->file);
    }
    return (struct profile_position){line->line != 0 ? rows->last_row : 0, line->line, inlined};
}

static uint32_t symbol_row(struct source_rows *rows, const char *symbol) {
    ptrdiff_t known = hmgeti(rows->symbols, symbol);
    if (known >= 0) {
        return rows->symbols[known].value;
    }
    uint32_t row = profile_inlined_symbol(rows->profile, symbol);
    hmput(rows->symbols, symbol, row);
    return row;
}

/* A call's tag is what positions know it by. */
static uint32_t inlined_of(struct source_rows *rows, const struct image *image, struct inlined_call *call) {
    if (call != NULL && call->tag == 0) {
        struct profile_position site = position_of(rows, image, &call->site, inlined_of(rows, image, call->outer));
        call->tag = profile_inlined_call(rows->profile, symbol_row(rows, call->symbol), site);
    }
    return call != NULL ? call->tag : 0;
}

struct profile_position source_position(struct source_rows *rows, struct image *image, uint64_t address) {
    struct source_line line = {0};
    image_line_at(image, address, &line);
    return position_of(rows, image, &line, inlined_of(rows, image, image_inlined_at(image, address)));
}

struct profile_position source_position_of_line(struct source_rows *rows, const struct source_line *line) {
    return position_of(rows, NULL, line, 0);
}

void source_rows_free(struct source_rows *rows) {
    hmfree(rows->files);
    hmfree(rows->symbols);
    rows->last_file = NULL;
}
