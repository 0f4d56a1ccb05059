/* Paths that have an id in them or lead to the home folder, and files that the program reads a stand-in for. */
#include "engine/runtime/guest.h"
#include "engine/runtime/sys.h"
#include "engine/tools/repeat/syscalls.h"
#include "engine/tools/repeat/task.h"

#include <dirent.h>
#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>

/* Replaces the id at `offset`, if there is one, and returns where it ends. */
static size_t translate_id(struct text *path, size_t offset) {
    const char *end = path->bytes + offset;
    uint64_t id = parse_number(&end, 10);
    const struct task *task = id > FIRST_TASK_ID ? task_find((int64_t)id) : NULL;
    if (task == NULL) {
        return end - path->bytes;
    }
    struct text rest;
    text_set(&rest, end);
    path->length = offset;
    text_add_number(path, task->real_id);
    offset = path->length;
    text_add(path, rest.bytes);
    return offset;
}

/* Two runs at once have the same ids, and must not share a perf map. */
static void translate_jit_file(struct text *path) {
    const char *name = last_component(path->bytes);
    if (starts_with(name, "perf-") && ends_with(name, ".map")) {
        translate_id(path, name - path->bytes + strlen("perf-"));
    } else if (starts_with(name, "jit-") && ends_with(name, ".dump")) {
        translate_id(path, name - path->bytes + strlen("jit-"));
    }
}

void repeat_real_home(struct text *path) {
    const char *end = path->bytes + strlen(COUNTS_REPEAT_HOME);
    if (starts_with(path->bytes, COUNTS_REPEAT_HOME) && (*end == '/' || *end == '\0')) {
        struct text rest;
        text_set(&rest, end);
        text_set(path, ledger.settings.repeat.home);
        text_add(path, rest.bytes);
    }
}

/* The kernel resolves links in TMPDIR, so only the folder's own random name is sure to be there. */
bool repeat_hide_home(struct text *path) {
    if (path->bytes[0] != '/') {
        return false;
    }
    const char *name = last_component(ledger.settings.repeat.home) - 1;
    size_t length = strlen(name);
    for (const char *at = path->bytes; *at != '\0'; at++) {
        if (starts_with(at, name) && (at[length] == '/' || at[length] == '\0')) {
            struct text rest;
            text_set(&rest, at + length);
            text_set(path, COUNTS_REPEAT_HOME);
            text_add(path, rest.bytes);
            return true;
        }
    }
    return false;
}

bool path_translate(struct text *path) {
    if (starts_with(path->bytes, "/proc/")) {
        size_t end =
            starts_with(path->bytes, "/proc/self/") ? strlen("/proc/self") : translate_id(path, strlen("/proc/"));
        if (starts_with(path->bytes + end, "/task/")) {
            translate_id(path, end + strlen("/task/"));
        }
    } else {
        repeat_real_home(path);
        translate_jit_file(path);
    }
    return ledger.settings.repeat.shows_topology || !is_hidden(path->bytes);
}

/* Puts a file in memory in the place of descriptor `fd`. */
static void substitute(struct thread *thread, int fd, stand_in *write) {
    int out = (int)sys(SYS_memfd_create, "tally-repeatable", MFD_CLOEXEC);
    if (out >= 0) {
        write(&(struct stand_in_files){thread, fd, out});
        sys(SYS_lseek, out, 0, SEEK_SET);
        sys(SYS_dup3, out, fd, sys(SYS_fcntl, fd, F_GETFD) & FD_CLOEXEC ? O_CLOEXEC : 0);
        sys(SYS_close, out);
    }
}

long repeat_open(struct syscall *call) {
    const char *path = (const char *)call->arguments[1];
    long fd = syscall_pass(call);
    if (fd == -EEXIST) {
        note_variation(VARIATION_NAME_TAKEN);
    }
    if (fd < 0) {
        return fd;
    }
    stand_in *write = stand_in_for(path);
    if (write != NULL && !(sys(SYS_fcntl, fd, F_GETFL) & (O_ACCMODE | O_PATH))) {
        substitute(call->thread, (int)fd, write);
    }
    reads_note_descriptor((int)fd);
    return fd;
}

/* The mode tells mkdtemp from a program that only makes sure of a folder. */
long repeat_mkdir(struct syscall *call) {
    long result = syscall_pass(call);
    if (result == -EEXIST && (uint32_t)call->arguments[2] == S_IRWXU) {
        note_variation(VARIATION_NAME_TAKEN);
    }
    return result;
}

static bool lists_threads(int fd) {
    struct text path;
    return starts_with(files_path_of(fd, &path), "/proc/") && ends_with(path.bytes, "/task");
}

/* Programs that stop or signal all their threads look for gettid's answers in this list. */
long repeat_getdents(struct syscall *call) {
    enum { SHORTEST = 24, LONGEST = 32 }; /* of its records */
    uint32_t capacity = call->arguments[2];
    file_log_listing((int)call->arguments[0]);
    if (capacity < 2 * LONGEST || !lists_threads((int)call->arguments[0])) {
        return syscall_pass(call);
    }
    char real[4 << 10];
    struct syscall shorter = *call;
    shorter.arguments[1] = (uintptr_t)real;
    shorter.arguments[2] = (capacity < sizeof real ? capacity : sizeof real) / LONGEST * SHORTEST;
    long size = syscall_force(&shorter);
    size_t name_at = offsetof(struct dirent64, d_name) - (call->number == OLD_GETDENTS); /* which has the type last */
    long written = 0;
    for (long at = 0; at < size; written += LONGEST) {
        union {
            struct dirent64 entry;
            char bytes[LONGEST];
        } record = {0};
        memcpy(&record, real + at, name_at);
        const char *name = real + at + name_at;
        at += record.entry.d_reclen;
        struct text id;
        if (name[0] != '.') {
            text_set(&id, "");
            name = text_add_number(&id, id_from_real((int32_t)parse_number(&name, 10)));
        }
        memcpy(record.bytes + name_at, name, strlen(name) + 1);
        record.entry.d_reclen = LONGEST;
        record.bytes[LONGEST - 1] = DT_DIR;
        if (!guest_write(call->arguments[1] + written, &record, LONGEST)) {
            return -EFAULT;
        }
    }
    return size < 0 ? size : written;
}

/* `argument` points at the call's buffer and size, which `text` replaces. */
static long pass_into(struct syscall *call, uint64_t *argument, struct text *text) {
    argument[0] = (uintptr_t)text->bytes;
    argument[1] = sizeof text->bytes - (call->number != SYS_getcwd);
    long size = syscall_pass(call);
    text->length = size > 0 ? size - (call->number == SYS_getcwd) : 0;
    text->bytes[text->length] = '\0';
    return size;
}

long repeat_readlink(struct syscall *call) {
    uint64_t *argument = &call->arguments[1];
    const char *path = (const char *)argument[0];
    uint64_t buffer = argument[1];
    int capacity = (int)argument[2];
    struct text text;
    long result = capacity > 0 ? pass_into(call, argument + 1, &text) : -EINVAL;
    if (result < 0) {
        return result;
    }
    bool of_thread = strcmp("/proc/thread-self", path) == 0;
    if (of_thread || strcmp("/proc/self", path) == 0) {
        text_set(&text, "");
        text_add_number(&text, id_from_real((int32_t)call->thread->pid));
    }
    if (of_thread) {
        text_add(&text, "/task/");
        text_add_number(&text, id_from_real((int32_t)call->thread->tid));
    }
    repeat_hide_home(&text);
    size_t size = text.length < (size_t)capacity ? text.length : (size_t)capacity;
    return repeat_answer((long)size, buffer, text.bytes, size);
}

/* Outside the home folder, the true answer is the only one that works. */
long repeat_getcwd(struct syscall *call) {
    uint64_t buffer = call->arguments[0];
    uint64_t capacity = call->arguments[1];
    struct text path;
    long result = pass_into(call, call->arguments, &path);
    if (!repeat_hide_home(&path)) {
        note_variation(VARIATION_FOLDER);
    }
    size_t size = path.length + 1;
    return result < 0 ? result : size > capacity ? -ERANGE : repeat_answer((long)size, buffer, path.bytes, size);
}
