/* tally-engine: runs one process image of a program in its place. See "Launch" in contract/file.h. */
#include "engine/core/state.h"
#include "engine/jit/code_cache.h"
#include "engine/jit/policy.h"
#include "engine/linux/files.h"
#include "engine/linux/guard.h"
#include "engine/linux/lifelines.h"
#include "engine/linux/loader.h"
#include "engine/linux/maps.h"
#include "engine/linux/tracers.h"
#include "engine/runtime/limit.h"
#include "engine/runtime/lock.h"
#include "engine/runtime/sys.h"

#include <sys/auxv.h>
#include <sys/mman.h>

#define TOOL(name) extern struct tool name##_tool;
#include "engine/tools/list.h"
#undef TOOL

static struct tool *const all_tools[] = {
#define TOOL(name) &name##_tool,
#include "engine/tools/list.h"
#undef TOOL
    NULL};

static void start_runtime(void) {
    static const struct guest_memory guest = {maps_find_code, maps_is_steady_code, guard_range, guard_release};
    runtime = (struct runtime){getauxval(AT_PAGESZ), arch.layout.arrays, arch.layout.pages, arch_enter_library,
                               .guest = &guest};
    arch_init();
}

static int counts_descriptor(char **environment) {
    if (environment[0] == NULL || !starts_with(environment[0], COUNTS_FD_VARIABLE "=")) {
        engine_fail(0, "tally-engine is started by `tally count`; run that instead");
    }
    return (int)parse_number(&(const char *){environment[0] + sizeof COUNTS_FD_VARIABLE}, 10);
}

static void open_program(struct launch *launch) {
    struct program *program = &launch->program;
    int fd = ledger.header->launch.program_fd;
    struct text path;
    text_set(&path, launch->path);
    EACH_TOOL(tool, path_to_kernel) {
        tool->path_to_kernel(&path);
    }
    if (fd >= 0 ? program_adopt(program, fd) : program_open(program, path.bytes, launch->path)) {
        if (*files_path_of(program->executable.fd, &process.executable) == '\0') {
            text_set(&process.executable, path.bytes);
        }
        sys(SYS_fstat, program->executable.fd, &process.executable_status);
        return;
    }
    bool blamed = program->culprit.length != 0;
    engine_fail_with(program->error == ENOENT && !blamed ? COUNTS_STATUS_NOT_FOUND : COUNTS_STATUS_CANNOT_RUN,
                     program->reason != NULL ? 0 : program->error, "cannot run %s%s%s%s%s", path.bytes,
                     blamed ? ": its interpreter " : "", program->culprit.bytes, program->reason != NULL ? ": " : "",
                     program->reason != NULL ? program->reason : "");
}

/* The program's argv, kept in the ledger for the report. */
static struct strings record_arguments(const struct program *program, char **argv) {
    struct counts_text *command = &ledger.header->command;
    command->offset = ledger.tables[TABLE_TEXT].count;
    for (unsigned i = 0; i < program->word_count; i++) {
        ledger_add_string(program_words(program)[i]);
    }
    for (char **word = argv + (program->word_count != 0 && argv[0] != NULL); *word != NULL; word++) {
        ledger_add_string(*word);
    }
    command->size = ledger.tables[TABLE_TEXT].count - command->offset;
    return (struct strings){ledger_text(*command), command->size};
}

/* Images lie below the cache. In a fixed layout they must not move with its size. */
static void start_translator(const struct elf_file *executable) {
    size_t room = process.has_fixed_layout ? limit_share_of_address_space(arch.cache_size, 8) : code_cache_size();
    uint64_t address = arch.layout.cache_top - room;
    bool is_taken =
        executable->header.e_type == ET_EXEC && executable->start < arch.layout.cache_top && executable->end > address;
    process.images_top = is_taken ? arch.layout.cache_top : address;
    code_cache_init(maps_reserve(is_taken ? 0 : address, room, PROT_READ | PROT_WRITE | PROT_EXEC));
    policy_init();
}

int main(int argc, char **argv, char **environment) {
    (void)argc;
    start_runtime();
    engine_lock();
    ledger_open(counts_descriptor(environment));
    maps_reserve(arch.layout.tables.start, arch.layout.tables.end - arch.layout.tables.start, PROT_READ | PROT_WRITE);
    syscall_init();
    lifelines_inherit(ledger.header->launch.lifelines);
    tools_start(all_tools);
    if (log_is_on()) {
        syscall_divert_sleeps();
    }

    struct launch launch;
    struct counts_text given = ledger.header->launch.environment;
    launch.path = ledger_text(ledger.header->launch.path);
    launch.environment = (struct strings){ledger_text(given), given.size};
    while (*environment++ != NULL) {
    }
    launch.auxiliary = (const Elf64_auxv_t *)environment;
    open_program(&launch);
    launch.arguments = record_arguments(&launch.program, argv);
    EACH_TOOL(tool, edit_launch) {
        tool->edit_launch(&launch);
    }

    struct thread *thread = thread_create(NULL, true, sizeof(struct linux_thread));
    seccomp_inherit(thread, ledger_text(ledger.header->launch.filters), ledger.header->launch.filters.size);
    start_translator(&launch.program.executable);
    struct entry entry = loader_load(thread, &launch);
    program_close(&launch.program);
    maps_load_saved_code();
    if (!ledger.header->launch.is_untraced && tracers_are_present()) {
        tracers_expect();
    }
    thread->parent_pid = sys(SYS_getppid);
    thread_start(thread);
    engine_unlock();
    signals_init(thread);
    arch_start_program(&thread->cpu.registers, entry.pc, entry.stack);
    switch_restart(&thread->cpu);
}
