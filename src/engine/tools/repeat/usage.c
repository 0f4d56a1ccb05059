/* The caller's world shows its control groups and cores, for their limits. What they say of present use is held still.
 */
#include "engine/runtime/sys.h"
#include "engine/tools/repeat/syscalls.h"

#include <linux/magic.h>
#include <string.h>
#include <sys/vfs.h>

static void write_number(const struct stand_in_files *files, uint64_t number) {
    struct text out;
    text_set(&out, "");
    text_add_number(&out, number);
    text_add(&out, "\n");
    text_write(&out, files->out);
}

static void write_memory(const struct stand_in_files *files) {
    write_number(files, RESIDENT_KIB << 10);
}

static void write_one(const struct stand_in_files *files) {
    write_number(files, 1);
}

static void write_frequency(const struct stand_in_files *files) {
    enum { KILOHERTZ = 4000000 }; /* an instruction each cycle, by the run's clock */
    write_number(files, KILOHERTZ);
}

/* The same text, with 0 for each figure but those of limits. */
static void write_statistics(const struct stand_in_files *files) {
    struct text real, out;
    text_set(&out, "");
    bool is_limit = false, is_figure = false;
    for (const char *at = text_read(&real, files->real); *at != '\0'; at++) {
        is_limit = *at != '\n' && (is_limit || starts_with(at, "limit "));
        bool is_digit = *at >= '0' && *at <= '9';
        bool starts_figure = is_digit && !is_limit && at != real.bytes && (at[-1] == ' ' || at[-1] == '=');
        is_figure = starts_figure || (is_figure && (is_digit || *at == '.'));
        text_add(&out, starts_figure ? "0" : is_figure ? "" : (char[]){*at, '\0'});
    }
    text_write(&out, files->out);
}

stand_in *usage_stand_in_for(int fd, const char *path) {
    static const struct {
        const char *end;
        stand_in *write;
    } rows[] = {
        {"pids.current", write_one},     {"pids.peak", write_one},         {".current", write_memory},
        {".peak", write_memory},         {"usage_in_bytes", write_memory}, {".failcnt", write_one},
        {"cpuacct.usage", write_one},    {".stat", write_statistics},      {".events", write_statistics},
        {".pressure", write_statistics}, {"_cur_freq", write_frequency},
    };
    for (size_t i = 0; i < COUNT_OF(rows); i++) {
        struct statfs system;
        if (ends_with(path, rows[i].end) && sys(SYS_fstatfs, fd, &system) == 0 &&
            (system.f_type == CGROUP_SUPER_MAGIC || system.f_type == CGROUP2_SUPER_MAGIC ||
             system.f_type == SYSFS_MAGIC)) {
            return rows[i].write;
        }
    }
    return NULL;
}
