/* Perf maps and jitdumps, read as far as the program has written them. */
#include "engine/linux/files.h"
#include "engine/linux/outputs.h"
#include "engine/runtime/guest.h"
#include "engine/runtime/lock.h"
#include "engine/runtime/sys.h"
#include "engine/tools/jit_names/jit_names.h"

#include <string.h>

enum { MAX_NAME_FILES = 4 };

struct name_file {
    enum counts_note_kind kind;
    int fd;
    uint64_t inode;
    uint64_t scanned; /* where the first record not yet seen begins */
    struct counts_text path;
};

static struct {
    struct name_file all[MAX_NAME_FILES];
    unsigned count;
} name_files;

static void note_opened(const char *path, int fd) {
    const char *name = last_component(path);
    bool perf_map = starts_with(name, "perf-") && ends_with(name, ".map");
    if (!perf_map && !(starts_with(name, "jit-") && ends_with(name, ".dump"))) {
        return;
    }
    struct text found;
    const char *absolute = files_path_of(fd, &found);
    struct stat status;
    if (found.length == 0 || sys(SYS_fstat, fd, &status) < 0) {
        return;
    }
    unsigned i = 0;
    while (i < name_files.count && strcmp(ledger_text(name_files.all[i].path), absolute) != 0) {
        i++;
    }
    if (i == MAX_NAME_FILES) {
        return;
    }
    struct counts_text text = i < name_files.count ? name_files.all[i].path : ledger_add_string(absolute);
    name_files.all[i] =
        (struct name_file){perf_map ? NOTE_PERF_MAP : NOTE_JITDUMP, fd, status.st_ino, status.st_size, text};
    name_files.count += i == name_files.count;
    ledger_note(name_files.all[i].kind, status.st_size, text);
    for (unsigned number = 0; number < SYSCALL_LIMIT; number++) {
        if (outputs_descriptor(&(struct syscall){.number = number}) >= 0) {
            syscall_watch(&jit_names_tool, number);
        }
    }
}

/* A line is `START SIZE name`, in hexadecimal with or without 0x. Returns the bytes up to the last whole one. */
static size_t scan_perf_map(const char *text, size_t size) {
    size_t line = 0;
    for (size_t i = 0; i < size; i++) {
        if (text[i] == '\n') {
            const char *cursor = text + line + (starts_with(text + line, "0x") ? 2 : 0);
            uint64_t start = parse_number(&cursor, 16);
            cursor += starts_with(cursor, " 0x") ? 3 : *cursor == ' ';
            jit_names_change(start, parse_number(&cursor, 16));
            line = i + 1;
        }
    }
    return line;
}

/* The layouts are those of perf's jitdump specification. Returns the bytes up to the last whole record. */
static size_t scan_jitdump(const char *bytes, size_t size, bool from_start) {
    enum { CODE_LOAD, CODE_MOVE };
    struct __attribute__((packed)) record {
        uint32_t kind, size;
        uint64_t time;
        uint32_t pid, tid;
        uint64_t vma, address, load_size_or_new_address, move_size;
    };
    size_t at = 0;
    if (from_start) {
        at = size >= 12 ? *(const uint32_t *)(bytes + 8) : SIZE_MAX;
    }
    while (at < size && size - at >= 16) {
        const struct record *record = (const void *)(bytes + at);
        if (record->size < 16 || record->size > size - at) {
            break;
        }
        if (record->size >= sizeof *record && record->kind == CODE_LOAD) {
            jit_names_change(record->address, record->load_size_or_new_address);
        } else if (record->size >= sizeof *record && record->kind == CODE_MOVE) {
            jit_names_change(record->load_size_or_new_address, record->move_size);
        }
        at += record->size;
    }
    return at <= size ? at : 0;
}

static void scan(struct name_file *file, uint64_t end) {
    size_t size = end - file->scanned;
    char small[8 << 10];
    char *bytes = size <= sizeof small ? small : allocate_pages(size);
    int fd = sys_open_to_read(ledger_text(file->path));
    if (sys(SYS_pread64, fd, bytes, size, file->scanned) == (long)size) {
        file->scanned +=
            file->kind == NOTE_PERF_MAP ? scan_perf_map(bytes, size) : scan_jitdump(bytes, size, file->scanned == 0);
    }
    sys(SYS_close, fd);
    free_pages(bytes != small ? bytes : NULL, size);
    ledger_note(file->kind, end, file->path);
}

static void note_written(int fd) {
    for (struct name_file *file = name_files.all; file < name_files.all + name_files.count; file++) {
        struct stat status;
        if (file->fd == fd && sys(SYS_fstat, fd, &status) == 0 && status.st_ino == file->inode) {
            engine_lock();
            if ((uint64_t)status.st_size > file->scanned) {
                scan(file, status.st_size);
            }
            engine_unlock();
        }
    }
}

long name_files_filter(struct syscall *call) {
    long result = syscall_pass(call);
    struct text path;
    if (call->number != SYS_openat && call->number != SYS_openat2) {
        note_written(result > 0 ? outputs_descriptor(call) : -1);
    } else if (result >= 0 && (files_open_flags(call) & O_ACCMODE) != O_RDONLY &&
               guest_read_text(&path, call->arguments[1])) {
        engine_lock();
        note_opened(path.bytes, (int)result);
        engine_unlock();
    }
    return result;
}
