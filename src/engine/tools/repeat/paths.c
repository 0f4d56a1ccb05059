/* Paths that have an id in them or lead through a folder with a fixed name, and files that the program reads a stand-in
 * for. */
#include "engine/runtime/sys.h"
#include "engine/tools/repeat/syscalls.h"
#include "engine/tools/repeat/task.h"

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

void repeat_real_path(struct text *path) {
    if (counts_resolve_alias(&ledger.settings.repeat.aliases, path->bytes)) {
        path->length = strlen(path->bytes);
    }
    const char *end = path->bytes + strlen(COUNTS_REPEAT_HOME);
    if (starts_with(path->bytes, COUNTS_REPEAT_HOME) && (*end == '/' || *end == '\0')) {
        struct text rest;
        text_set(&rest, end);
        text_set(path, ledger.settings.repeat.home);
        text_add(path, rest.bytes);
    }
}

static bool is_in_fixed_name(char c) {
    return (c >= 'a' && c <= 'z') || c == '/' || c == '_' || c == '-';
}

bool repeat_real_word(char *word, size_t capacity) {
    size_t size = strlen(word) + 1;
    for (char *at = word, *done = word; *at != '\0'; at++) {
        if (at < done || !starts_with(at, "/tally-")) {
            continue;
        }
        struct text path;
        text_set(&path, at);
        size_t length = 0;
        while (is_in_fixed_name(path.bytes[length])) {
            length++;
        }
        path.bytes[path.length = length] = '\0';
        repeat_real_path(&path);
        if (size - length + path.length > capacity) {
            return false;
        }
        memmove(at + path.length, at + length, size - (at + length - word));
        memcpy(at, path.bytes, path.length);
        size += path.length - length;
        done = at + path.length;
    }
    return true;
}

/* The kernel resolves links in TMPDIR, so only the folder's own random name is sure to be there. */
static bool hide_home(struct text *path) {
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

bool repeat_hide_path(struct text *path, bool is_code) {
    bool is_hidden = hide_home(path) || counts_apply_alias(&ledger.settings.repeat.aliases, path->bytes, is_code);
    path->length = strlen(path->bytes);
    return is_hidden;
}

static bool is_in_proc(int base, const char *path) {
    struct stat status;
    return path[0] == '/'
               ? starts_with(path, "/proc/")
               : sys(SYS_newfstatat, base, "", &status, AT_EMPTY_PATH) == 0 && status.st_dev == repeat.run->proc_device;
}

static void translate_ids(int base, struct text *path) {
    for (size_t at = 0; at < path->length; at++) {
        const char *name = path->bytes + at;
        if ((at == 0 || name[-1] == '/') && parse_number(&name, 10) > FIRST_TASK_ID && is_in_proc(base, path->bytes)) {
            at = translate_id(path, at);
        }
    }
}

bool path_translate(const struct syscall *call, int base, struct text *path) {
    repeat.is_python = repeat.is_python || ends_with(path->bytes, "/pyvenv.cfg");
    translate_ids(base, path);
    repeat_real_path(path);
    translate_jit_file(path);
    names_translate(call, base, path);
    return ledger.settings.repeat.shows_topology || !is_hidden(path->bytes);
}

long path_stat_folder(int base, struct text *path, struct stat *status) {
    size_t end = path->length;
    while (end > 0 && path->bytes[end - 1] == '/') {
        end--;
    }
    while (end > 0 && path->bytes[end - 1] != '/') {
        end--;
    }
    char first = path->bytes[end];
    path->bytes[end] = '\0';
    long result = sys(SYS_newfstatat, base, path->bytes, status, AT_EMPTY_PATH);
    path->bytes[end] = first;
    return result;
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

static stand_in *find_stand_in(const struct thread *thread, int fd, const char *path) {
    struct stat status;
    struct text real;
    if (sys(SYS_fstat, fd, &status) != 0) {
        return NULL;
    }
    stand_in *write = usage_stand_in_for(fd, path);
    if (write != NULL) {
        return write;
    }
    if (status.st_dev == repeat.run->proc_device || status.st_dev == repeat.run->sys_device) {
        write = stand_in_for(files_path_of(fd, &real));
        return write != NULL ? write : proc_stand_in_for(real.bytes);
    }
    write = libraries_note_open(thread, fd, path);
    return write != NULL ? write : stand_in_for(path);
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
    stand_in *write = find_stand_in(call->thread, (int)fd, path);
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
    names_show(&text);
    repeat_hide_path(&text, strcmp("exe", last_component(path)) == 0);
    size_t size = text.length < (size_t)capacity ? text.length : (size_t)capacity;
    return repeat_answer((long)size, buffer, text.bytes, size);
}

long repeat_getcwd(struct syscall *call) {
    uint64_t buffer = call->arguments[0];
    uint64_t capacity = call->arguments[1];
    struct text path;
    long result = pass_into(call, call->arguments, &path);
    names_show(&path);
    if (!repeat_hide_path(&path, false)) {
        note_variation(VARIATION_FOLDER);
    }
    size_t size = path.length + 1;
    return result < 0 ? result : size > capacity ? -ERANGE : repeat_answer((long)size, buffer, path.bytes, size);
}
