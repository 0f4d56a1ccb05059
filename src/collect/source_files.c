#include "collect/source_files.h"

#include "base/md5.h"
#include "lib/ticks.h"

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
