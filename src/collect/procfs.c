#include "collect/procfs.h"

#include "base/memory.h"
#include "lib/ticks.h"

#include <dirent.h>
#include <inttypes.h>
#include <sys/sysmacros.h>
#include <unistd.h>

static FILE *open_file(struct task_id task, const char *name) {
    char path[64];
    snprintf(path, sizeof path, "/proc/%d/task/%d/%s", task.pid, task.tid, name);
    return fopen(path, "re");
}

/* Reads a file a piece at a time. Starts as {open_file(...)}, and closes itself at the end. */
struct pieces {
    FILE *file;
    char *text;
    size_t capacity;
};

static bool next_piece(struct pieces *pieces, char separator) {
    ssize_t size = pieces->file != NULL ? getdelim(&pieces->text, &pieces->capacity, separator, pieces->file) : -1;
    if (size > 0) {
        pieces->text[size - (pieces->text[size - 1] == separator)] = '\0';
    } else if (pieces->file != NULL) {
        fclose(pieces->file);
        free(pieces->text);
    }
    return size > 0;
}

static pid_t pid_in_status(pid_t tid, const char *field) {
    pid_t pid = 0;
    size_t length = strlen(field);
    for (struct pieces lines = {.file = open_file((struct task_id){tid, tid}, "status")}; next_piece(&lines, '\n');) {
        pid = strncmp(lines.text, field, length) == 0 ? (pid_t)strtol(lines.text + length, NULL, 10) : pid;
    }
    return pid;
}

pid_t procfs_process_of(pid_t tid) {
    return pid_in_status(tid, "Tgid:");
}

bool procfs_is_traced(pid_t tid) {
    return pid_in_status(tid, "TracerPid:") != 0;
}

/* The name is in parentheses, and may hold any byte. The fields are numbered as in proc(5). */
static bool parse_status(char *text, struct task_status *status) {
    enum { PARENT = 4, START_TIME = 22, START_STACK = 28, CPU = 39 };
    char *name = strchr(text, '('), *rest = strrchr(text, ')');
    if (name == NULL || rest == NULL || strlen(rest) < 4) {
        return false;
    }
    snprintf(status->name, sizeof status->name, "%.*s", (int)(rest - name - 1), name + 1);
    status->state = rest[2];
    uint64_t fields[CPU + 1];
    rest += 3;
    for (int field = PARENT; field <= CPU; field++) {
        fields[field] = strtoull(rest, &rest, 10);
    }
    uint64_t boot_ns = tally_clock_ns(CLOCK_REALTIME) - tally_clock_ns(CLOCK_BOOTTIME);
    status->parent = (pid_t)fields[PARENT];
    status->cpu = (int)fields[CPU];
    status->started_ns = boot_ns + fields[START_TIME] * (1000000000 / sysconf(_SC_CLK_TCK));
    status->stack = fields[START_STACK];
    return true;
}

bool procfs_status(struct task_id task, struct task_status *status) {
    bool found = false;
    for (struct pieces whole = {.file = open_file(task, "stat")}; next_piece(&whole, '\0');) {
        found = parse_status(whole.text, status);
    }
    return found;
}

struct task_turns procfs_turns(struct task_id task) {
    struct task_turns turns = {0};
    for (struct pieces whole = {.file = open_file(task, "schedstat")}; next_piece(&whole, '\0');) {
        char *rest = NULL;
        turns.ran_ns = strtoull(whole.text, &rest, 10);
        turns.waited_ns = strtoull(rest, &rest, 10);
        turns.count = strtoull(rest, NULL, 10);
    }
    return turns;
}

double procfs_last_run(struct task_id task) {
    static const char field[] = "\nse.exec_start";
    double time = 0;
    for (struct pieces whole = {.file = open_file(task, "sched")}; next_piece(&whole, '\0');) {
        const char *line = strstr(whole.text, field);
        time = line != NULL ? strtod(line + strcspn(line, "0123456789"), NULL) : 0;
    }
    return time;
}

static void list_threads(pid_t pid, struct task_id **tasks) {
    char path[32];
    snprintf(path, sizeof path, "/proc/%d/task", pid);
    DIR *folder = opendir(path);
    if (folder == NULL) {
        return;
    }
    for (const struct dirent *entry; (entry = readdir(folder)) != NULL;) {
        if (entry->d_name[0] != '.') {
            arrput(*tasks, ((struct task_id){pid, (pid_t)strtol(entry->d_name, NULL, 10)}));
        }
    }
    closedir(folder);
}

void procfs_list_tasks(pid_t pid, struct task_id **tasks) {
    size_t next = arrlenu(*tasks);
    for (list_threads(pid, tasks); next < arrlenu(*tasks); next++) {
        for (struct pieces words = {.file = open_file((*tasks)[next], "children")}; next_piece(&words, ' ');) {
            pid_t child = (pid_t)strtol(words.text, NULL, 10);
            if (child != getpid()) { /* as when tally samples its own shell */
                list_threads(child, tasks);
            }
        }
    }
}

struct task_id procfs_live_thread(pid_t pid) {
    struct task_id *tasks = NULL;
    struct task_id live = {pid, pid};
    list_threads(pid, &tasks);
    for (size_t i = 0; i < arrlenu(tasks); i++) {
        struct task_status status;
        if (procfs_status(tasks[i], &status) && status.stack != 0) {
            live = tasks[i];
            break;
        }
    }
    arrfree(tasks);
    return live;
}

bool procfs_visit_code(struct task_id task, void (*visit)(void *context, pid_t pid, const struct code_mapping *mapping),
                       void *context) {
    struct pieces lines = {.file = open_file(task, "maps")};
    bool readable = lines.file != NULL;
    while (next_piece(&lines, '\n')) {
        struct code_mapping mapping;
        unsigned major, minor;
        char rights[5];
        int path_start = 0;
        int found = sscanf(lines.text, "%" SCNx64 "-%" SCNx64 " %4s %" SCNx64 " %x:%x %" SCNu64 " %n", &mapping.start,
                           &mapping.end, rights, &mapping.offset, &major, &minor, &mapping.inode, &path_start);
        if (found == 7 && rights[2] == 'x') {
            mapping.device = makedev(major, minor);
            mapping.path = lines.text + path_start;
            mapping.is_shared = rights[3] == 's';
            visit(context, task.pid, &mapping);
        }
    }
    return readable;
}

char **procfs_command(pid_t pid) {
    char **words = NULL;
    for (struct pieces line = {.file = open_file(procfs_live_thread(pid), "cmdline")}; next_piece(&line, '\0');) {
        arrput(words, xstrdup(line.text));
    }
    arrput(words, NULL);
    return words;
}
