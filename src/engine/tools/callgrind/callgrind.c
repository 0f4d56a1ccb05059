/* `tally valgrind`: counts as Callgrind or Cachegrind would, and obeys their client requests.
 *
 * Each thread's log is read into its account (follow.c), which keeps a stack of calls as Callgrind does (account.c).
 * Dumps go to the collector while the process runs (dump.c). This file has the process's part in all that. */
#include "engine/arch/emulate.h"
#include "engine/core/log.h"
#include "engine/core/state.h"
#include "engine/jit/functions.h"
#include "engine/jit/hooks.h"
#include "engine/linux/syscall.h"
#include "engine/runtime/guest.h"
#include "engine/runtime/lock.h"
#include "engine/runtime/sys.h"
#include "engine/tools/callgrind/account.h"

#include <string.h>
#include <time.h>

extern struct tool callgrind_tool;

static struct {
    struct machine machine;
    Elf64_auxv_t auxiliary[64];
    bool is_instrumenting;
} callgrind;

static struct counts_callgrind *const settings = &ledger.settings.callgrind;

/* ---- Threads ---- */

static struct account **account_of(const struct thread *thread) {
    return tool_state(&callgrind_tool, thread);
}

static bool is_taken(const struct account *account) {
    return account->thread != NULL && account->thread->live && *account_of(account->thread) == account;
}

/* Gives the thread the free account with the lowest number; or one without. */
static void open_account(struct thread *thread, bool has_number) {
    *account_of(thread) = NULL;
    struct account **link = &accounts.first;
    uint32_t numbers = 0;
    for (; *link != NULL && (is_taken(*link) || ((*link)->number != 0) != has_number); link = &(*link)->next) {
        numbers += (*link)->number != 0;
    }
    if (*link == NULL) {
        *link = allocate_pages(sizeof **link);
        (*link)->number = has_number ? numbers + 1 : 0;
    }
    struct account *account = *account_of(thread) = *link;
    account->thread = thread;
    account->is_executing = false;
    account_restart(account);
}

static void inherit(struct thread *child, const struct thread *parent) {
    (void)parent;
    open_account(child, true);
}

/* If a function can set off a dump, all accounts must be at rest when one is read. */
static void read_batch(struct batch *batch) {
    struct account *account = *account_of(batch->thread);
    bool locks = settings->has_triggers && !batch->locked;
    if (locks) {
        engine_lock();
        batch->locked = true;
    }
    account->is_in_use = true;
    account_follow(account, batch);
    __atomic_store_n(&account->is_in_use, false, __ATOMIC_RELEASE);
    if (locks) {
        batch->locked = false;
        engine_unlock();
    }
}

static void restart_all(void) {
    for (struct account *account = accounts.first; account != NULL; account = account->next) {
        if (account->number != 0) {
            account_restart(account);
        }
    }
}

static void charge_syscall(struct account *account, uint64_t time, uint64_t cpu_time) {
    const struct span *last = account->position.last;
    if (last != NULL && (settings->events >> CG_SYSCALLS & 1)) {
        account_charge(account, last->last_step, CG_SYSCALLS, 1);
        account_charge(account, last->last_step, CG_SYSCALL_TIME, time);
        account_charge(account, last->last_step, CG_SYSCALL_CPU_TIME, cpu_time);
    }
}

/* ---- Processes ---- */

static void begin_program(const struct thread *thread) {
    struct text folder = {0};
    sys(SYS_getcwd, folder.bytes, sizeof folder.bytes);
    const struct counts_launch *launch = &ledger.header->launch;
    accounts.origin = (struct counts_origin){launch->path, ledger_add_string(folder.bytes), launch->environment};
    dump_announce(DUMP_STARTED, thread);
}

/* As under Valgrind, the child keeps its parent's costs. An account that was being read is half changed. */
static void begin_child(const struct thread *thread) {
    for (struct account *account = accounts.first; account != NULL; account = account->next) {
        if (account->is_in_use) {
            *account = (struct account){.number = account->number, .next = account->next};
        }
    }
    accounts.parts = 0;
    dump_announce(DUMP_FORKED, thread);
}

static void end_program(struct account *account) {
    dump_costs(account, DUMP_LAST_PART, "Program termination", NONE);
    dump_announce(DUMP_ENDED, account->thread);
}

/* What a program has cost is dropped at an exec, as it is by Valgrind. */
static void notice(struct thread *thread, enum happening happening) {
    struct account *account = *account_of(thread);
    if (happening == THREAD_STARTED && accounts.origin.path.size == 0) {
        begin_program(thread);
    } else if (happening == THREAD_STARTED && thread->pid != ledger.pid) {
        open_account(thread, false);
        dump_zero(*account_of(thread));
        dump_announce(DUMP_FORKED, thread);
    } else if (happening == THREAD_FORKED) {
        begin_child(thread);
    } else if (happening == HANDLER_ENTERED && callgrind.is_instrumenting) {
        account_enter_handler(account, stack_pointer(&thread->cpu.registers));
    } else if (happening == HANDLER_RETURNED) {
        account_leave_handler(account);
        charge_syscall(account, 0, 0);
    } else if (happening == THREAD_ENDING) {
        account_restart(account);
        if (account->number == 0 && !account->is_executing) {
            end_program(account);
        }
    } else if (happening == PROCESS_ENDING && !account->is_executing) {
        restart_all();
        end_program(account);
    }
}

/* Valgrind hides the vDSO, so asking for the time is a system call. */
static const Elf64_auxv_t *hide_vdso(struct thread *thread, const Elf64_auxv_t *given) {
    (void)thread;
    for (size_t count = 0; given->a_type != AT_NULL && count + 1 < COUNT_OF(callgrind.auxiliary); given++) {
        Elf64_auxv_t entry = *given;
        if (entry.a_type == AT_HWCAP || entry.a_type == AT_HWCAP2) {
            entry.a_un.a_val = machine_capabilities(&callgrind.machine, entry.a_type, entry.a_un.a_val);
        }
        if (entry.a_type != AT_SYSINFO_EHDR) {
            callgrind.auxiliary[count++] = entry;
        }
    }
    return callgrind.auxiliary;
}

/* ---- Client requests ---- */

static void set_instrumenting(bool is_on) {
    if (callgrind.is_instrumenting != is_on) {
        callgrind.is_instrumenting = is_on;
        settings->instruments_at_start = settings->inherits_instrumenting ? is_on : settings->instruments_at_start;
        restart_all();
        log_set_reading(is_on);
    }
}

static void dump_as_asked(struct account *account, uint64_t name_address) {
    struct text trigger, name;
    text_set(&trigger, "Client Request");
    if (name_address != 0) {
        guest_read_text(&name, name_address);
        text_add(&trigger, ": ");
        text_add(&trigger, name.bytes);
    }
    dump_costs(account, DUMP_PART, trigger.bytes, NONE);
}

static void serve(struct thread *thread, uint32_t block, const uint64_t words[3], uint64_t *result) {
    (void)block;
    struct account *account = *account_of(thread);
    uint64_t request = words[0];
    bool is_ours = settings->mode == CG_CALLGRIND ? request >= CALLGRIND_DUMP && request <= CALLGRIND_STOP
                                                  : request == CACHEGRIND_START || request == CACHEGRIND_STOP;
    if (!is_ours) {
        *result = request == RUNNING_ON_VALGRIND ? 1 : *result;
        return;
    }
    *result = 0;
    if (request == CALLGRIND_TOGGLE) {
        log_drain(thread);
        account->position.is_collecting ^= true;
        return;
    }
    log_drain_process(thread, false);
    if (request == CALLGRIND_DUMP || request == CALLGRIND_DUMP_NAMED) {
        dump_as_asked(account, request == CALLGRIND_DUMP_NAMED ? words[1] : 0);
    } else if (request == CALLGRIND_ZERO) {
        dump_zero(account);
    } else {
        set_instrumenting(request == CALLGRIND_START || request == CACHEGRIND_START);
    }
}

/* ---- System calls ---- */

static bool any_matches(const char *patterns, uint64_t address) {
    struct text text;
    bool is_read = *patterns != '\0' && guest_read_text(&text, address);
    for (const char *at = patterns; is_read && *at != '\0'; at++) {
        if ((at == patterns || at[-1] == ',') && callgrind_glob_matches(at, ',', text.bytes)) {
            return true;
        }
    }
    return false;
}

static bool is_followed(const struct syscall *call) {
    const uint64_t *path = &call->arguments[call->number == SYS_execveat];
    bool follows = settings->follows_execs && !any_matches(settings->skipped_programs, *path);
    uint64_t word = 0;
    for (uint64_t at = path[1]; follows && guest_read(&word, at, sizeof word) && word != 0; at += sizeof word) {
        follows = at == path[1] || !any_matches(settings->skipped_arguments, word);
    }
    return follows;
}

static long filter_exec(struct syscall *call) {
    struct account *account = *account_of(call->thread);
    call->runs_bare = !is_followed(call);
    account->is_executing = true;
    long result = syscall_pass(call);
    account->is_executing = false;
    return result;
}

static uint64_t read_clock(clockid_t clock) {
    struct timespec now = {0};
    sys(SYS_clock_gettime, clock, &now);
    return (now.tv_sec * UINT64_C(1000000000) + now.tv_nsec) / settings->time_unit;
}

static uint64_t read_cpu_clock(void) {
    return settings->events >> CG_SYSCALL_CPU_TIME & 1 ? read_clock(CLOCK_THREAD_CPUTIME_ID) : 0;
}

/* A forked child's clock of CPU time starts again. */
static long filter_timed(struct syscall *call) {
    uint64_t began = read_clock(CLOCK_MONOTONIC), cpu_began = read_cpu_clock();
    long result = syscall_pass(call);
    uint64_t cpu_ended = read_cpu_clock(), ended = read_clock(CLOCK_MONOTONIC);
    if (result != SYS_RESTART) {
        struct account *account = *account_of(call->thread);
        engine_lock();
        log_drain(call->thread);
        charge_syscall(account, ended - began, cpu_ended > cpu_began ? cpu_ended - cpu_began : 0);
        engine_unlock();
    }
    return result;
}

/* A log is read some time after its code ran. So that a function's dump has what other threads did before it, and not
 * what they did later, it is read before each system call, by which they might hand over. */
static long filter(struct syscall *call) {
    if (settings->has_triggers && call->number != SYS_rt_sigreturn) {
        engine_lock();
        log_drain(call->thread);
        engine_unlock();
    }
    if (call->number == SYS_execve || call->number == SYS_execveat) {
        return filter_exec(call);
    }
    bool is_timed = (settings->events >> CG_SYSCALLS & 1) && callgrind.is_instrumenting;
    return is_timed && call->number != SYS_rt_sigreturn ? filter_timed(call) : syscall_pass(call);
}

static bool start(void) {
    if (settings->mode == CG_OFF) {
        return false;
    }
    if (settings->mode == CG_CALLGRIND) {
        hooks_want(&callgrind_tool, 1 << HOOK_FUNCTION);
    }
    bool watches_all = settings->has_triggers || (settings->events >> CG_SYSCALLS & 1);
    for (unsigned number = 0; number < KNOWN_SYSCALLS; number++) {
        if (watches_all || number == SYS_execve || number == SYS_execveat) {
            syscall_watch(&callgrind_tool, number);
        }
    }
    callgrind.machine = (struct machine){settings->cpu_level, .cores = 4, .is_whole_core = true};
    core.machine = &callgrind.machine;
    process.sees_fatal_signals = true;
    callgrind.is_instrumenting = settings->instruments_at_start;
    log_set_reading(callgrind.is_instrumenting);
    callgrind_tool.may_lag = !settings->has_triggers;
    follow_start();
    return true;
}

struct tool callgrind_tool = {"callgrind",
                              start,
                              sizeof(struct account *),
                              inherit,
                              notice,
                              .take_hook = functions_add,
                              .request = serve,
                              .wants = spans_want,
                              .prepare = spans_prepare,
                              .read = read_batch,
                              .filter = filter,
                              .auxiliary = hide_vdso};
