#include "engine/tools/script/jits.h"

#include "engine/linux/files.h"
#include "engine/linux/loader.h"
#include "engine/runtime/guest.h"
#include "engine/runtime/sys.h"

#include <string.h>
#include <sys/mman.h>

#define LIST(words) \
    { words, sizeof(words) }

static const struct known_jit {
    const char *programs[2];
    const char *mark; /* text that only the builds with a JIT have in their file; or NULL */
    struct strings options;
    const char *asks_for_files; /* a part of any option by which users do */
    enum jit_kind kind;
} known_jits[] = {
    {{"node", "nodejs"}, NULL, LIST("--perf-prof\0--interpreted-frames-native-stack"), "--perf-", JIT_ON_NATIVE_STACK},
    {{"java"}, NULL, LIST("-XX:+UnlockDiagnosticVMOptions\0-XX:+DumpPerfMapAtExit"), "PerfMap", JIT_ON_NATIVE_STACK},
    {{"beam.smp"}, "beamasm", LIST("-JPperf\0dump"), "-JPperf", JIT_ON_OWN_STACKS},
};

extern struct tool script_tool;

enum jit_kind running_jit;

static struct {
    struct array arguments;
    struct text dump;
    struct range shared, scheduler;
} jits;

static bool contains(struct strings all, const char *part, size_t size) {
    bool found = false;
    for (size_t at = 0; !found && at + size <= all.size; at++) {
        found = all.bytes[at] == part[0] && memcmp(all.bytes + at, part, size) == 0;
    }
    return found;
}

static bool file_contains(int fd, const char *text) {
    struct stat status;
    long bytes =
        sys(SYS_fstat, fd, &status) == 0 ? sys(SYS_mmap, 0, status.st_size, PROT_READ, MAP_PRIVATE, fd, 0) : -1;
    if (sys_failed(bytes)) {
        return false;
    }
    bool found = contains((struct strings){(const char *)bytes, status.st_size}, text, strlen(text));
    sys(SYS_munmap, bytes, status.st_size);
    return found;
}

static const struct known_jit *recognise(const struct launch *launch) {
    const char *name = last_component(process.executable.bytes);
    for (const struct known_jit *jit = known_jits; jit < known_jits + COUNT_OF(known_jits); jit++) {
        bool is_named =
            strcmp(jit->programs[0], name) == 0 || (jit->programs[1] && strcmp(jit->programs[1], name) == 0);
        if (is_named && (jit->mark == NULL || file_contains(launch->program.executable.fd, jit->mark))) {
            return jit;
        }
    }
    return NULL;
}

static void add_arguments(const char *bytes, size_t size) {
    memcpy(array_extend(&jits.arguments, size, 1), bytes, size);
}

/* A runtime may pass its options on to a child. */
void jits_edit_launch(struct launch *launch) {
    const struct known_jit *jit = recognise(launch);
    struct strings given = launch->arguments;
    if (jit == NULL || given.size == 0) {
        return;
    }
    running_jit = jit->kind;
    bool has_options = contains(given, jit->options.bytes, jit->options.size);
    if (has_options || !contains(given, jit->asks_for_files, strlen(jit->asks_for_files))) {
        syscall_watch(&script_tool, SYS_openat);
    }
    if (!has_options) {
        size_t first = strlen(given.bytes) + 1;
        add_arguments(given.bytes, first);
        add_arguments(jit->options.bytes, jit->options.size);
        add_arguments(given.bytes + first, given.size - first);
        launch->arguments = (struct strings){jits.arguments.rows, jits.arguments.count};
    }
}

static bool is_like(const char *name, const char *start, const char *end) {
    return starts_with(name, start) && ends_with(name, end);
}

long jits_filter(struct syscall *call) {
    struct text path, hidden;
    bool writes = (files_open_flags(call) & O_CREAT) && guest_read_text(&path, call->arguments[1]);
    const char *name = writes ? last_component(path.bytes) : "";
    uint64_t given = call->arguments[1];
    if (is_like(name, "isolate-0x", "-v8.log") || is_like(name, "jit-", ".dump") || is_like(name, "perf-", ".map")) {
        text_set(&hidden, ledger.settings.script.folder);
        text_add(&hidden, "/");
        text_add_number(&hidden, sys(SYS_getpid)); /* the program may be shown the same number in each process */
        text_add(&hidden, "-");
        call->arguments[1] = (uintptr_t)text_add(&hidden, name);
        if (ends_with(name, ".dump")) {
            jits.dump = hidden;
        }
    }
    long result = syscall_pass(call);
    call->arguments[1] = given;
    return result;
}

/* BEAM's jitdump begins with the code that all functions share. */
static void find_shared_code(void) {
    struct {
        uint32_t kind, size;
        uint64_t time, ids, vma, address, code_size, index;
        char name[32];
    } record;
    int fd = sys_open_to_read(jits.dump.bytes);
    uint32_t header[3] = {0}; /* which ends in its size */
    sys(SYS_pread64, fd, header, sizeof header, 0);
    jits.shared.start = UINT64_MAX;
    for (uint64_t at = header[2]; sys(SYS_pread64, fd, &record, sizeof record, at) == sizeof record &&
                                  record.size != 0 && starts_with(record.name, "global::");
         at += record.size) {
        struct range code = {record.address, record.address + record.code_size};
        jits.shared.start = code.start < jits.shared.start ? code.start : jits.shared.start;
        jits.shared.end = code.end > jits.shared.end ? code.end : jits.shared.end;
        jits.scheduler = starts_with(record.name, "global::process_main") ? code : jits.scheduler;
    }
    sys(SYS_close, fd);
}

enum generated_code jits_classify(uint64_t address) {
    if (jits.shared.start == 0) {
        find_shared_code();
    }
    return address >= jits.scheduler.start && address < jits.scheduler.end ? CODE_OF_SCHEDULER
           : address >= jits.shared.start && address < jits.shared.end     ? CODE_SHARED
                                                                           : CODE_OF_FUNCTION;
}
