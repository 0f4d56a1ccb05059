/* tally-engine: runs one process image of a program in its place. See "Launch" in counts.h. */
#include "engine/cache.h"
#include "engine/ledger.h"
#include "engine/linux/loader.h"
#include "engine/linux/sys.h"
#include "engine/linux/syscall.h"
#include "engine/observe/log.h"
#include "engine/regime.h"
#include "engine/x86_64/switch.h"

#include <sys/auxv.h>

static int counts_descriptor(char **environment) {
    if (environment[0] == NULL || !starts_with(environment[0], COUNTS_FD_VARIABLE "=")) {
        ledger_fail(125, 0, "tally-engine is started by `tally count`; run that instead");
    }
    return (int)parse_number(&(const char *){environment[0] + sizeof COUNTS_FD_VARIABLE}, 10);
}

static void open_program(struct launch *launch) {
    struct program *program = &launch->program;
    int fd = ledger.header->launch.program_fd;
    if (fd >= 0 ? program_adopt(program, fd) : program_open(program, launch->path, launch->path)) {
        return;
    }
    bool blamed = program->culprit.length != 0;
    ledger_fail(program->error == ENOENT && !blamed ? 127 : 126, program->reason != NULL ? 0 : program->error,
                "cannot run %s%s%s%s%s", launch->path, blamed ? ": its interpreter " : "", program->culprit.bytes,
                program->reason != NULL ? ": " : "", program->reason != NULL ? program->reason : "");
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

int main(int argc, char **argv, char **environment) {
    (void)argc;
    cpu_init();
    exec_set_engine_path((const char *)getauxval(AT_EXECFN));
    ledger_open(counts_descriptor(environment));
    static struct launch launch;
    launch.path = ledger_text(ledger.header->launch.path);
    launch.environment =
        (struct strings){ledger_text(ledger.header->launch.environment), ledger.header->launch.environment.size};
    while (*environment++ != NULL) {
    }
    open_program(&launch);
    launch.arguments = record_arguments(&launch.program, argv);

    const struct elf_file *executable = &launch.program.executable;
    bool fixed = executable->header.e_type == ET_EXEC;
    cache_init(fixed ? executable->start : 0, fixed ? executable->end : 0);
    syscall_init();
    regions_init();
    log_init();
    regime_init();
    struct thread *thread = thread_create(true);
    repeat_init(thread);
    launch.auxiliary = repeat_auxiliary(thread, (const Elf64_auxv_t *)environment);
    files_set_executable(executable->fd);
    loader_load(thread, &launch);
    program_close(&launch.program);

    thread->start.parent_pid = sys(SYS_getppid);
    thread_start(thread);
    log_start_thread(thread);
    signals_init(thread);
    cpu_reset();
    switch_restart(thread);
}
