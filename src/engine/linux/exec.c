/* execve: a new engine takes the new program's place. Whatever the engine cannot run is left to the kernel, which
 * either gives the right error or runs it uncounted. */
#include "engine/arch/switch.h"
#include "engine/core/state.h"
#include "engine/jit/saved.h"
#include "engine/linux/ending.h"
#include "engine/linux/files.h"
#include "engine/linux/filters.h"
#include "engine/linux/guard.h"
#include "engine/linux/program.h"
#include "engine/linux/tracers.h"
#include "engine/record/collector.h"
#include "engine/record/ledger.h"
#include "engine/record/region.h"
#include "engine/runtime/guest.h"
#include "engine/runtime/limit.h"
#include "engine/runtime/lock.h"
#include "engine/runtime/sys.h"

#include <fcntl.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/stat.h>

/* Linux's limits on one string, and on all of them with their pointers. */
enum { MAX_STRING = 128 << 10, LEAST_ARGUMENTS = 128 << 10, MOST_ARGUMENTS = 6 << 20 };

struct exec {
    struct syscall *call;
    uint64_t mask;
    uint64_t argv, envp;
    struct text path; /* to open */
    struct text name; /* as the new program sees it */
    bool is_unnamed;  /* only a descriptor was given */
    struct program program;
    int borrowed;         /* see files_resolve */
    const char *obstacle; /* why it would run uncounted */
    long refusal;         /* the error that the kernel is expected to give, or 0 */
    /* In the thread's `exec_memory`: */
    char *text; /* the name, then the environment */
    size_t text_size;
    const char **arguments;
};

static bool is_confined(const struct exec *exec) {
    return linux_thread(exec->call->thread)->seccomp.chain != NULL;
}

static bool give_up(struct exec *exec, const char *obstacle) {
    exec->obstacle = obstacle;
    return false;
}

static bool read_path(struct exec *exec) {
    const uint64_t *a = exec->call->arguments;
    bool at = exec->call->number == SYS_execveat;
    exec->argv = a[1 + at];
    exec->envp = a[2 + at];
    struct text given;
    if (!guest_read_text(&given, a[at]) || (at && (a[4] & ~(uint64_t)(AT_EMPTY_PATH | AT_SYMLINK_NOFOLLOW)))) {
        return false;
    }
    if (!at || (int)a[0] == AT_FDCWD || given.bytes[0] == '/') {
        text_set(&exec->name, given.bytes);
        EACH_TOOL(tool, path_to_program) {
            tool->path_to_program(&exec->name);
        }
        text_set(&exec->path, given.bytes);
    } else if (given.length != 0 || (a[4] & AT_EMPTY_PATH)) {
        exec->is_unnamed = given.length == 0;
        text_set(&exec->name, "/dev/fd/");
        text_add_number(&exec->name, (uint32_t)a[0]);
        text_add(&exec->name, given.length != 0 ? "/" : "");
        text_add(&exec->name, given.bytes);
        text_set(&exec->path, OWN_PROC);
        text_add(&exec->path, exec->name.bytes + strlen("/dev"));
    }
    struct stat status;
    if (at && (a[4] & AT_SYMLINK_NOFOLLOW) && given.length != 0 &&
        sys(SYS_newfstatat, AT_FDCWD, exec->path.bytes, &status, AT_SYMLINK_NOFOLLOW) == 0 && S_ISLNK(status.st_mode)) {
        return false;
    }
    files_resolve(AT_FDCWD, &exec->path, &exec->borrowed);
    return true;
}

/* A script that is reached through a descriptor which the exec closes cannot be read by its interpreter. */
static bool is_script_out_of_reach(const struct exec *exec) {
    return exec->program.word_count != 0 && exec->call->number == SYS_execveat &&
           starts_with(exec->name.bytes, "/dev/fd/") && sys(SYS_fcntl, exec->call->arguments[0], F_GETFD) == FD_CLOEXEC;
}

static bool inherits_ban_on_new_code(void) {
    enum { GET_MDWE = 66, REFUSE_EXEC_GAIN = 1 }; /* which Linux 5.10's headers lack; another flag ends it at an exec */
    return sys(SYS_prctl, GET_MDWE) == REFUSE_EXEC_GAIN;
}

static bool open_program(struct exec *exec) {
    /* With a bad argv nothing is run. Since Linux 6.8 the errors of opening the file, such as ETXTBSY, come first. */
    long result = sys(SYS_execve, exec->path.bytes, -runtime.page_size, 0);
    if (result != -EFAULT) {
        exec->refusal = result;
        return give_up(exec, NULL);
    }
    if (!program_open(&exec->program, exec->path.bytes, exec->name.bytes)) {
        exec->refusal = exec->program.kernel_may_run ? 0 : -exec->program.error;
        return give_up(exec, exec->program.reason != NULL ? exec->program.reason : "the engine could not open it");
    }
    if (strcmp(last_component(exec->name.bytes), "tally-engine") == 0) {
        return give_up(exec, "it is tally's own engine, counting for another tally");
    }
    if (exec->program.executable.changes_identity && sys(SYS_prctl, PR_GET_NO_NEW_PRIVS) != 1) {
        return give_up(exec, "it is setuid or setgid, or has capabilities");
    }
    if (inherits_ban_on_new_code()) {
        return give_up(exec, "PR_SET_MDWE forbids the writable code that the engine needs");
    }
    return !is_script_out_of_reach(exec);
}

static uint64_t argument_room(void) {
    uint64_t room = limit_current(RLIMIT_STACK) / 4;
    return room < LEAST_ARGUMENTS ? LEAST_ARGUMENTS : room > MOST_ARGUMENTS ? MOST_ARGUMENTS : room;
}

/* Reads the next pointer of a list that may itself be NULL. */
static bool next_pointer(uint64_t list, size_t index, uint64_t *pointer) {
    *pointer = 0;
    return list == 0 || guest_read(pointer, list + index * sizeof *pointer, sizeof *pointer);
}

/* Copies the environment and measures the arguments, which the kernel will copy. */
static bool gather(struct exec *exec) {
    exec->text = linux_thread(exec->call->thread)->exec_memory = allocate_sparse_pages(EXEC_MEMORY);
    exec->text_size = exec->name.length + 1;
    memcpy(exec->text, exec->name.bytes, exec->text_size);
    uint64_t room = argument_room();
    uint64_t used = exec->text_size;
    uint64_t pointer = 0;
    for (size_t i = 0;; i++) {
        if (!next_pointer(exec->envp, i, &pointer)) {
            return false;
        }
        if (pointer == 0) {
            break;
        }
        size_t size = guest_read_string(exec->text + exec->text_size, pointer, MAX_STRING);
        used += size + sizeof pointer;
        if (size == 0 || used > room) {
            return false;
        }
        exec->text_size += size;
    }
    char *spare = exec->text + exec->text_size;
    const char **next = exec->arguments = (const char **)page_up((uintptr_t)spare + MAX_STRING);
    for (unsigned i = 0; i < exec->program.word_count; i++) {
        *next++ = program_words(&exec->program)[i];
    }
    for (size_t i = 0; used <= room && next_pointer(exec->argv, i, &pointer); i++) {
        if (pointer == 0) {
            *next = NULL;
            return true;
        }
        size_t size = guest_read_string(spare, pointer, MAX_STRING);
        used = size != 0 ? used + size + sizeof pointer : UINT64_MAX;
        if (i != 0 || exec->program.word_count == 0) {
            *next++ = (const char *)pointer;
        }
    }
    return false;
}

static bool write_at(int fd, const void *bytes, size_t size, uint64_t offset) {
    return size == 0 || sys(SYS_pwrite64, fd, bytes, size, offset) == (long)size;
}

static bool write_regions(int fd, uint32_t region, struct counts_text place) {
    if (place.size == 0) {
        return true;
    }
    char *list = allocate_pages(place.size);
    regions_write_list(list, region);
    bool written = write_at(fd, list, place.size, counts_table_offset(TABLE_TEXT) + place.offset);
    free_pages(list, place.size);
    return written;
}

/* Returns the next counts file, which the collector has by then; or -1. */
static int create_counts_file(struct exec *exec) {
    uint32_t name_size = exec->name.length + 1;
    struct counts_header header = {.magic = COUNTS_MAGIC, .settings = ledger.settings, .pid = exec->call->thread->pid};
    uint32_t region = counts_bank_marker(exec->call->thread->bank->region);
    header.launch = (struct counts_launch){{0, name_size},
                                           {name_size, exec->text_size - name_size},
                                           {exec->text_size, regions_write_list(NULL, region)},
                                           .program_fd = exec->program.executable.fd};
    const struct filter_chain *chain = linux_thread(exec->call->thread)->seccomp.chain;
    struct counts_text filters = {exec->text_size + header.launch.regions.size, chain != NULL ? chain->size : 0};
    header.launch.filters = filters;
    header.launch.is_untraced =
        !runtime.is_traced && !tracers_are_reported() && !linux_thread(exec->call->thread)->asked_for_tracer;
    header.launch.is_unnamed = exec->is_unnamed;
    memcpy(header.launch.lifelines, ledger.lifelines, sizeof ledger.lifelines);
    header.rows[TABLE_TEXT] = filters.offset + filters.size;
    int fd = ledger_create();
    if (fd >= 0 && !(write_at(fd, &header, sizeof header, 0) &&
                     write_at(fd, exec->text, exec->text_size, counts_table_offset(TABLE_TEXT)) &&
                     write_at(fd, chain, filters.size, counts_table_offset(TABLE_TEXT) + filters.offset) &&
                     write_regions(fd, region, header.launch.regions) && collector_adopt(fd))) {
        sys(SYS_close, fd);
        fd = -1;
    }
    exec->obstacle =
        fd < 0 ? "its counts could not be handed to tally, for want of descriptors or of `ulimit -f`" : NULL;
    return fd < 0 ? -1 : fd;
}

static bool is_the_programs_fault(long result) {
    return result == SYS_RESTART || result == -E2BIG || result == -ENOMEM || result == -EAGAIN;
}

static long execute_file(const struct syscall *call, int fd) {
    const uint64_t *a = call->arguments;
    long result =
        syscall_forward(&(struct syscall){call->thread, SYS_execveat, {fd, (uintptr_t) "", a[1], a[2], AT_EMPTY_PATH}});
    sys(SYS_close, fd);
    return result;
}

/* A tracer that rewrites paths, as PRoot does, takes /proc/thread-self for its own. It may also think that the process
 * runs another program than the engine. */
static const char *link_to_engine(struct thread *thread) {
    struct text target = {0};
    if (!runtime.is_traced && !linux_thread(thread)->asked_for_tracer) {
        return OWN_PROC "/exe";
    }
    sys(SYS_readlinkat, AT_FDCWD, "/proc/self/exe", target.bytes, sizeof target.bytes - 1);
    return starts_with(last_component(target.bytes), "tally-engine") ? "/proc/self/exe" : "";
}

/* The link in /proc needs no right to search the engine's folder. Where there is no such link, or a sandbox forbids its
 * use, the collector has a copy. */
static long execute_engine(const struct exec *exec, struct syscall *call) {
    collector_keep_lifelines(true);
    int own = exec->is_unnamed ? (int)sys(SYS_openat, AT_FDCWD, call->arguments[0], O_PATH | O_CLOEXEC) : -1;
    long result = own >= 0 ? execute_file(call, own) : syscall_forward(call);
    int copy = is_the_programs_fault(result) ? -1 : collector_ask_file(REQUEST_ENGINE, COUNTS_NO_KEY);
    result = copy >= 0 ? execute_file(call, copy) : result;
    collector_keep_lifelines(false);
    return result;
}

static long execute_bare(const struct exec *exec, struct syscall *call) {
    return seccomp_hand_over(exec->call->thread) ? syscall_forward(call) : -EPERM;
}

/* Returns only if the exec fails or must wait for a signal. */
static long replace_process(struct exec *exec, struct syscall *call, typeof(execute_bare) *execute) {
    struct thread *thread = call->thread;
    engine_lock();
    bool owns_memory = ending_leave_process(thread, COUNTS_EXECUTED);
    engine_unlock();
    signals_before_exec(thread, exec->mask);
    long result = execute(exec, call);
    signals_after_failed_exec(thread, result);
    limit_charge(0);
    if (owns_memory) {
        guard_leave(false);
        ledger.header->state = COUNTS_RUNNING;
    }
    return result;
}

static long run_counted(struct exec *exec, int counts_fd) {
    struct text variable;
    text_set(&variable, COUNTS_FD_VARIABLE "=");
    const char *environment[] = {text_add_number(&variable, counts_fd), NULL};
    sys(SYS_fcntl, counts_fd, F_SETFD, 0);
    sys(SYS_fcntl, exec->program.executable.fd, F_SETFD, 0);
    struct syscall call = {
        exec->call->thread,
        SYS_execve,
        {(uintptr_t)link_to_engine(exec->call->thread), (uintptr_t)exec->arguments, (uintptr_t)environment}};
    engine_lock();
    if (call.thread->pid == ledger.pid) {
        saved_offer();
    }
    engine_unlock();
    limit_before_exec();
    long result = replace_process(exec, &call, execute_engine);
    write_at(counts_fd, &(uint32_t){COUNTS_ABANDONED}, sizeof(uint32_t), offsetof(struct counts_header, state));
    sys(SYS_close, counts_fd);
    return result;
}

/* Points `*list` at a copy that tools have edited, unless it is unreadable or too long. Takes memory from `room`. */
static void edit_words(const struct tool *tool, uint64_t *list, struct range *room) {
    uint64_t pointer = 0;
    size_t count = 0;
    while (next_pointer(*list, count, &pointer) && pointer != 0) {
        count++;
    }
    char **copy = (char **)room->start;
    char *text = (char *)(copy + count + 1);
    for (size_t i = 0; i < count; i++, text += strlen(text) + 1) {
        if ((uintptr_t)text + MAX_STRING > room->end || !next_pointer(*list, i, &pointer) ||
            guest_read_string(text, pointer, MAX_STRING) == 0 || !tool->word_to_kernel(text, MAX_STRING)) {
            return;
        }
        copy[i] = text;
    }
    if (count != 0 && next_pointer(*list, count, &pointer)) {
        copy[count] = NULL;
        *list = (uintptr_t)copy;
        room->start = page_up((uintptr_t)text);
    }
}

static void edit_for_outside(struct syscall *call) {
    uint64_t *lists = &call->arguments[call->number == SYS_execveat ? 2 : 1];
    EACH_TOOL(tool, word_to_kernel) {
        struct linux_thread *own = linux_thread(call->thread);
        own->exec_memory = own->exec_memory != NULL ? own->exec_memory : allocate_sparse_pages(EXEC_MEMORY);
        struct range room = {(uintptr_t)own->exec_memory, (uintptr_t)own->exec_memory + EXEC_MEMORY};
        edit_words(tool, &lists[0], &room);
        edit_words(tool, &lists[1], &room);
    }
}

static long run_bare(struct exec *exec, bool followed) {
    /* The engine would have to live on under the filters. */
    if (exec->refusal != 0 && is_confined(exec)) {
        signals_release(exec->call->thread, exec->mask);
        return exec->refusal;
    }
    struct counts_note *note = NULL;
    if (followed && exec->obstacle != NULL) {
        struct text warning;
        text_set(&warning, exec->name.bytes);
        text_add(&warning, " ran uncounted: ");
        engine_lock();
        note = ledger_note(NOTE_UNCOUNTED, true, ledger_add_string(text_add(&warning, exec->obstacle)));
        engine_unlock();
    }
    struct syscall call = *exec->call;
    if (call.number == SYS_execve && exec->path.length != 0) {
        call.arguments[0] = (uintptr_t)exec->path.bytes;
    }
    if (exec->refusal == 0) {
        edit_for_outside(&call);
    }
    if (exec->obstacle != NULL && exec->refusal == 0) { /* or the kernel is sure to refuse the file */
        limit_before_exec();
    }
    long result = replace_process(exec, &call, execute_bare);
    if (note != NULL) {
        note->value = false;
    }
    return result;
}

long filter_exec(struct syscall *call) {
    struct thread *thread = call->thread;
    struct exec exec = {.call = call, .borrowed = -1, .program = {.executable.fd = -1, .interpreter.fd = -1}};
    exec.obstacle = "the engine could not follow the exec";
    if (!signals_hold(thread, &exec.mask)) {
        return SYS_RESTART;
    }
    bool followed = thread->row != NONE && !call->runs_bare;
    struct lifted_limits limits = limit_lift();
    bool countable =
        read_path(&exec) && (followed || is_confined(&exec)) && open_program(&exec) && followed && gather(&exec);
    int counts_fd = countable ? create_counts_file(&exec) : -1;
    limit_restore(&limits);
    long result = counts_fd >= 0 ? run_counted(&exec, counts_fd) : run_bare(&exec, followed);
    if (counts_fd >= 0 && !is_the_programs_fault(result)) {
        program_close(&exec.program);
        exec.obstacle = "the engine may not be executed there";
        result = signals_hold(thread, &exec.mask) ? run_bare(&exec, followed) : SYS_RESTART;
    }
    program_close(&exec.program);
    files_give_back(exec.borrowed);
    free_pages(linux_thread(thread)->exec_memory, EXEC_MEMORY);
    linux_thread(thread)->exec_memory = NULL;
    return result;
}
