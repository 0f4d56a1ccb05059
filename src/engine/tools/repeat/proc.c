/* What /proc says of a process: with the ids that the program knows, and for those of the run, simulated times and
 * sizes. The real sizes would include the engine's. */
#include "engine/runtime/sys.h"
#include "engine/tools/repeat/clock.h"
#include "engine/tools/repeat/syscalls.h"
#include "engine/tools/repeat/task.h"

#include <string.h>

enum { SIZE_KIB = 256 << 10, TICK = SECOND / 100 };

static void add_byte(struct text *text, char byte) {
    text_add(text, (char[]){byte, '\0'});
}

/* Copies a line, without its end, in which every number is an id. */
static void copy_ids(struct text *out, const char **at) {
    while (**at != '\0' && **at != '\n') {
        if (**at >= '0' && **at <= '9') {
            text_add_number(out, id_from_real((int32_t)parse_number(at, 10)));
        } else {
            add_byte(out, *(*at)++);
        }
    }
}

static uint64_t pages_of(uint64_t kib) {
    return (kib << 10) / runtime.page_size;
}

/* Fields are numbered as in proc(5). False if it stays as it is. */
static bool simulate_field(const struct task *task, bool of_thread, unsigned field, uint64_t *value) {
    enum { PARENT = 4, GROUP, SESSION, FOREGROUND = 8, FAULTS = 10, USER_TIME = 14, CHILDRENS_TIME = 16, LAST_TIME };
    enum { START_TIME = 22, SIZE, RESIDENT, PROCESSOR = 39, IO_DELAY = 42 };
    if (field == PARENT || field == GROUP || field == SESSION || field == FOREGROUND) {
        *value = id_from_real((int32_t)*value);
        return true;
    }
    if (task == NULL) { /* its real start may lie after the simulated uptime */
        *value = 0;
        return field == START_TIME;
    }
    *value = field == USER_TIME        ? (of_thread ? task->thread_cpu : task->process_cpu) / TICK
             : field == CHILDRENS_TIME ? task->children_cpu / TICK
             : field == START_TIME     ? (START_UPTIME + task->born) / TICK
             : field == SIZE           ? SIZE_KIB << 10
             : field == RESIDENT       ? pages_of(RESIDENT_KIB)
                                       : 0;
    return (field >= FAULTS && field <= LAST_TIME) || (field >= START_TIME && field <= RESIDENT) ||
           field == PROCESSOR || field == IO_DELAY;
}

/* The name, in brackets, may have any character. */
static void write_stat(const struct stand_in_files *files, bool of_thread) {
    struct text real, out;
    text_read(&real, files->real);
    const char *at = real.bytes, *name_end = real.bytes + real.length;
    int32_t id = (int32_t)parse_number(&at, 10);
    while (name_end > at && *name_end != ')') {
        name_end--;
    }
    text_set(&out, "");
    text_add_number(&out, id_from_real(id));
    for (unsigned field = 2; *at != '\0';) {
        bool starts_field = at > name_end && *at == ' ';
        add_byte(&out, *at++);
        const char *end = at;
        uint64_t value = starts_field ? parse_number(&end, 10) : 0;
        field += starts_field;
        if (end != at && simulate_field(task_find(id), of_thread, field, &value)) {
            text_add_number(&out, value);
            at = end;
        }
    }
    sys(SYS_write, files->out, out.bytes, real.length != 0 ? out.length : 0);
}

static void write_process_stat(const struct stand_in_files *files) {
    write_stat(files, false);
}

static void write_thread_stat(const struct stand_in_files *files) {
    write_stat(files, true);
}

static void write_sizes(const struct stand_in_files *files) {
    struct text out;
    text_set(&out, "");
    text_add_number(&out, pages_of(SIZE_KIB));
    text_add(&out, " ");
    text_add_number(&out, pages_of(RESIDENT_KIB));
    text_add(&out, " 0 0 0 0 0\n");
    text_write(&out, files->out);
}

/* The start of a line of `status`, and the number that it is to have; or else it has ids. */
static const struct line {
    const char *name, *unit;
    uint64_t value;
} lines[] = {
    {"Tgid:"},
    {"Pid:"},
    {"PPid:"},
    {"TracerPid:"},
    {"NS"},
    {"VmPeak:", " kB", SIZE_KIB},
    {"VmSize:", " kB", SIZE_KIB},
    {"VmHWM:", " kB", RESIDENT_KIB},
    {"VmRSS:", " kB", RESIDENT_KIB},
    {"RssAnon:", " kB", RESIDENT_KIB},
    {"Rss", " kB"},
    {"VmData:", " kB", RESIDENT_KIB},
    {"VmLib:", " kB"},
    {"VmPTE:", " kB"},
    {"VmSwap:", " kB"},
    {"voluntary_ctxt_switches:", ""},
    {"nonvoluntary_ctxt_switches:", ""},
};

static void copy_status(const struct stand_in_files *files, bool is_of_run) {
    struct text real, out;
    text_read(&real, files->real);
    text_set(&out, "");
    for (const char *at = real.bytes; *at != '\0'; at += *at != '\0', add_byte(&out, '\n')) {
        const struct line *line = lines;
        while (line < lines + COUNT_OF(lines) && !starts_with(at, line->name)) {
            line++;
        }
        bool is_listed = line < lines + COUNT_OF(lines), is_replaced = is_listed && line->unit != NULL && is_of_run;
        if (is_listed && line->unit == NULL) {
            copy_ids(&out, &at);
        }
        for (bool copies = true; *at != '\0' && *at != '\n'; at++) {
            add_byte(&out, copies ? *at : '\0');
            copies = copies && !(is_replaced && *at == '\t');
        }
        if (is_replaced) {
            text_add_number(&out, line->value);
            text_add(&out, line->unit);
        }
    }
    text_write(&out, files->out);
}

static void write_own_status(const struct stand_in_files *files) {
    copy_status(files, true);
}

static void write_other_status(const struct stand_in_files *files) {
    copy_status(files, false);
}

static void write_children(const struct stand_in_files *files) {
    struct text real, out;
    text_read(&real, files->real);
    text_set(&out, "");
    copy_ids(&out, &(const char *){real.bytes});
    text_write(&out, files->out);
}

stand_in *proc_stand_in_for(const char *path) {
    const char *rest = path + strlen("/proc/"), *name = last_component(path);
    uint64_t id = starts_with(path, "/proc/") ? parse_number(&rest, 10) : 0;
    if (id == 0 || repeat.estranged || !(name == rest + 1 || starts_with(rest, "/task/"))) {
        return NULL;
    }
    bool is_of_run = task_find((int64_t)id) != NULL;
    return strcmp(name, "stat") == 0                 ? (name == rest + 1 ? write_process_stat : write_thread_stat)
           : strcmp(name, "status") == 0             ? (is_of_run ? write_own_status : write_other_status)
           : strcmp(name, "statm") == 0 && is_of_run ? write_sizes
           : strcmp(name, "children") == 0           ? write_children
                                                     : NULL;
}
