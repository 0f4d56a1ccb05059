#include "engine/linux/seccomp.h"

#include "engine/core/log.h"
#include "engine/core/state.h"
#include "engine/linux/bpf.h"
#include "engine/linux/filters.h"
#include "engine/linux/maps.h"
#include "engine/linux/memory.h"
#include "engine/runtime/guest.h"
#include "engine/runtime/lock.h"
#include "engine/runtime/sys.h"

#include <linux/sched.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>

enum { FIRST_MARK = 0x6c6c6174, SECOND_MARK = 0x65732079, LARGEST_ERRNO = 4095 };

struct filter {
    uint32_t length;
    uint32_t came_by_prctl;
    struct sock_filter code[];
};

/* NOLINTBEGIN(bugprone-macro-parentheses): it declares the name */
#define EACH_FILTER(name, chain)                                                                                    \
    for (const struct filter *name = (const void *)((chain) + 1); (char *)(name) < (char *)(chain) + (chain)->size; \
         (name) = (const void *)((name)->code + (name)->length))
/* NOLINTEND(bugprone-macro-parentheses) */

static struct thread_seccomp *state_of(const struct thread *thread) {
    return &linux_thread(thread)->seccomp;
}

/* ---- The gate ---- */

/* Stand-ins outlast an exec, so this is the same in every engine. */
static uint64_t gate(void) {
    return arch.layout.arrays - runtime.page_size;
}

static void start_judging(void) {
    if (!process.has_gate) {
        memcpy(maps_reserve(gate(), runtime.page_size, PROT_READ | PROT_WRITE), sys_interruptible, INTERRUPTIBLE_SIZE);
        long result = sys(SYS_mprotect, gate(), runtime.page_size, PROT_READ | PROT_EXEC);
        if (result < 0) {
            engine_fail((int)-result, "the engine cannot map the code that a seccomp filter needs");
        }
    }
    process.has_gate = true;
    syscall_divert_all();
    syscall_divert_unknown();
}

typeof(sys_interruptible) *seccomp_way_in(const struct thread *thread, long number) {
    bool is_supervised = thread != NULL && state_of(thread)->is_supervised && state_of(thread)->number == number;
    return is_supervised ? (typeof(sys_interruptible) *)gate() : sys_interruptible;
}

uint64_t seccomp_unalias(uint64_t pc) {
    return pc - gate() < INTERRUPTIBLE_SIZE ? pc - gate() + (uintptr_t)sys_interruptible : pc;
}

/* ---- Verdicts ---- */

static int32_t action_of(uint32_t verdict) {
    return (int32_t)(verdict & SECCOMP_RET_ACTION_FULL);
}

static uint32_t judge(const struct filter_chain *chain, long number, const struct seccomp_data *made) {
    /* Bare, these would not have reached the kernel. */
    if (process.lacks_vdso && (number == SYS_clock_gettime || number == SYS_clock_getres || number == SYS_getcpu ||
                               number == SYS_gettimeofday || syscall_twin(number) == OLD_TIME)) {
        return SECCOMP_RET_ALLOW;
    }
    if (chain->is_strict) {
        bool is_allowed = number == SYS_read || number == SYS_write || number == SYS_exit || number == SYS_rt_sigreturn;
        return is_allowed ? SECCOMP_RET_ALLOW : SECCOMP_RET_KILL_THREAD;
    }
    uint32_t sternest = SECCOMP_RET_ALLOW;
    EACH_FILTER(filter, chain) {
        uint32_t verdict = bpf_run(filter->code, made);
        sternest = action_of(verdict) <= action_of(sternest) ? verdict : sternest;
    }
    return sternest;
}

/* The kernel leaves the result's register as it found it, which on some processors is the first argument. */
static long trap(struct thread *thread, uint32_t verdict, const struct seccomp_data *made) {
    engine_lock();
    log_drain(thread); /* it is fatal unless handled */
    engine_unlock();
    uint64_t arguments[6] = {verdict, [4] = FIRST_MARK, SECOND_MARK};
    long result = sys_interruptible(&thread->cpu, state_of(thread)->number, arguments);
    return result == verdict ? (long)made->args[0] : result;
}

/* Tools hear of a kill as of an exit. */
static long doom(struct thread *thread, uint32_t verdict) {
    state_of(thread)->is_doomed = true;
    state_of(thread)->verdict = verdict;
    long number = action_of(verdict) == SECCOMP_RET_KILL_THREAD ? SYS_exit : SYS_exit_group;
    long result = syscall_perform(thread, number, (uint64_t[6]){0});
    state_of(thread)->is_doomed = false;
    return result;
}

void seccomp_carry_out_doom(const struct thread *thread) {
    const struct thread_seccomp *state = state_of(thread);
    if (state->is_doomed) {
        if (state->chain->is_strict) {
            sys(SYS_prctl, PR_SET_SECCOMP, SECCOMP_MODE_STRICT);
        }
        sys(SYS_getpid, state->verdict, 0, 0, 0, FIRST_MARK, SECOND_MARK);
        engine_fail(0, "a seccomp filter should have killed the program for system call %d", (int)state->number);
    }
}

/* Calls that the engine cannot let the kernel carry out as they were made. A supervisor sees them with one argument
 * spoilt. If the kernel then finds fault with that, the supervisor has let the call go on. */
static const struct question {
    long number;
    int argument, error; /* with no error, the kernel answers as it does to a call with no arguments */
    uint64_t spoiler;
} questions[] = {
    {SYS_execve, 2, EFAULT, UINT64_C(1) << 55},
    {SYS_execveat, 3, EFAULT, UINT64_C(1) << 55},
    {SYS_clone, 0, EINVAL, CLONE_PIDFD | CLONE_DETACHED},
    {SYS_clone3, 1, E2BIG, UINT64_C(1) << 55},
    {SYS_rt_sigaction, 3, EINVAL, 1},
    {SYS_rt_sigprocmask, 3, EINVAL, 1},
    {SYS_sigaltstack, 0, EFAULT, UINT64_C(1) << 55},
    {SYS_brk, 0, 0, UINT64_C(1) << 62},
};

/* False if there is nothing to ask, or the call may go on. */
static bool supervisor_answers(struct thread *thread, long number, const uint64_t arguments[6], long *answer) {
    for (const struct question *question = questions; question < questions + COUNT_OF(questions); question++) {
        if (question->number == number) {
            uint64_t spoilt[6];
            memcpy(spoilt, arguments, sizeof spoilt);
            spoilt[question->argument] |= question->spoiler;
            *answer = ((typeof(sys_interruptible) *)gate())(&thread->cpu, number, spoilt);
            state_of(thread)->is_supervised = false;
            return *answer != (question->error != 0 ? -question->error : sys(number, 0));
        }
    }
    return false;
}

/* fork and vfork have no argument to spoil. A supervisor that gets clone too hears of them as that. */
static bool supervisor_answers_fork(struct thread *thread, long number, struct seccomp_data made, long *answer) {
    const struct old_syscall *old = syscall_old_form(number);
    if (old == NULL || old->taken_for != SYS_clone) {
        return false;
    }
    uint32_t verdict = judge(state_of(thread)->chain, number, &made);
    uint64_t arguments[6] = {old->constants[0]};
    made.nr = SYS_clone;
    memcpy(made.args, arguments, sizeof made.args);
    return judge(state_of(thread)->chain, SYS_clone, &made) == verdict &&
           supervisor_answers(thread, SYS_clone, arguments, answer);
}

static long supervise(struct thread *thread, long number, const uint64_t arguments[6],
                      const struct seccomp_data *made) {
    long result = 0;
    state_of(thread)->is_supervised = true;
    if (!supervisor_answers(thread, number, arguments, &result) &&
        !supervisor_answers_fork(thread, number, *made, &result)) {
        result = syscall_perform(thread, number, arguments);
    }
    state_of(thread)->is_supervised = false;
    return result;
}

long seccomp_perform(struct thread *thread, long number, const uint64_t arguments[6], const struct seccomp_data *made,
                     long made_number) {
    struct thread_seccomp *state = state_of(thread);
    const struct filter_chain *chain = __atomic_load_n(&state->chain, __ATOMIC_ACQUIRE);
    uint32_t verdict = chain != NULL ? judge(chain, number, made) : SECCOMP_RET_ALLOW;
    uint32_t data = verdict & SECCOMP_RET_DATA;
    state->number = made_number;
    state->is_supervised = false;
    switch (verdict - data) {
    case SECCOMP_RET_ALLOW:
        return syscall_perform(thread, number, arguments);
    case SECCOMP_RET_ERRNO:
        return -(long)(data < LARGEST_ERRNO ? data : LARGEST_ERRNO);
    case SECCOMP_RET_TRAP:
        return trap(thread, verdict, made);
    case SECCOMP_RET_LOG:
        return number == made_number ? supervise(thread, number, arguments, made)
                                     : syscall_perform(thread, number, arguments);
    case SECCOMP_RET_TRACE:
    case SECCOMP_RET_USER_NOTIF:
        return number == made_number ? supervise(thread, number, arguments, made) : -ENOSYS;
    default:
        return doom(thread, verdict);
    }
}

/* ---- Installing ---- */

enum { PRELUDE_LENGTH = 13 };

static void write_prelude(struct sock_filter *code) {
    enum { WORD = BPF_LD | BPF_W | BPF_ABS, EQUAL = BPF_JMP | BPF_JEQ };
    enum { PC = offsetof(struct seccomp_data, instruction_pointer), ARGUMENTS = offsetof(struct seccomp_data, args) };
    const struct sock_filter prelude[PRELUDE_LENGTH] = {
        BPF_STMT(WORD, PC + 4),
        BPF_JUMP(EQUAL, gate() >> 32, 0, 3),
        BPF_STMT(WORD, PC),
        BPF_STMT(BPF_ALU | BPF_AND, -INTERRUPTIBLE_SIZE),
        BPF_JUMP(EQUAL, (uint32_t)gate(), 7, 0),
        BPF_STMT(WORD, ARGUMENTS + 4 * 8), /* not from the gate */
        BPF_JUMP(EQUAL, FIRST_MARK, 0, 4),
        BPF_STMT(WORD, ARGUMENTS + 5 * 8),
        BPF_JUMP(EQUAL, SECOND_MARK, 0, 2),
        BPF_STMT(WORD, ARGUMENTS),
        BPF_STMT(BPF_RET | BPF_A, 0),
        BPF_STMT(BPF_RET, SECCOMP_RET_ALLOW), /* not marked */
        BPF_STMT(BPF_LD | BPF_IMM, 0),        /* from the gate */
    };
    memcpy(code, prelude, sizeof prelude);
}

static const struct filter_chain *extend(const struct filter_chain *old, const struct filter *head, const void *code) {
    size_t old_size = old != NULL ? old->size : sizeof *old;
    size_t code_size = head->length * sizeof *head->code;
    struct filter_chain *chain = arena_allocate(&process.filter_chains, old_size + sizeof *head + code_size);
    if (old != NULL) {
        memcpy(chain, old, old_size);
    }
    chain->size = old_size + sizeof *head + code_size;
    struct filter *last = (void *)((char *)chain + old_size);
    *last = *head;
    memcpy(last->code, code, code_size);
    return chain;
}

static void synchronise(const struct thread *thread) {
    for (struct thread *other = core.threads; other != NULL; other = other->next) {
        bool is_starting = other->pid == 0 && (linux_thread(other)->clone_flags & CLONE_THREAD);
        if (other->live && (other->pid == thread->pid || is_starting)) {
            __atomic_store_n(&state_of(other)->chain, state_of(thread)->chain, __ATOMIC_RELEASE);
        }
    }
}

/* The stand-in ends in the filter, so the kernel checks that as it would bare. */
static long add_filter(struct syscall *call, uint32_t flags) {
    struct sock_filter code[PRELUDE_LENGTH + BPF_MAXINSNS];
    struct sock_fprog given;
    if (!guest_read(&given, call->arguments[2], sizeof given) || given.len == 0 || given.len > BPF_MAXINSNS ||
        !guest_read(code + PRELUDE_LENGTH, (uintptr_t)given.filter, given.len * sizeof *code)) {
        return syscall_forward(call);
    }
    if (PRELUDE_LENGTH + given.len > BPF_MAXINSNS) {
        engine_fail(0, "the program's seccomp filter has %d instructions, and the engine has room for %d", given.len,
                    BPF_MAXINSNS - PRELUDE_LENGTH);
    }
    write_prelude(code);
    struct sock_fprog stand_in = {PRELUDE_LENGTH + given.len, code};
    struct syscall changed = *call;
    changed.arguments[2] = (uintptr_t)&stand_in;
    engine_lock();
    start_judging();
    long result = memory_change(&changed);
    bool has_listener = flags & SECCOMP_FILTER_FLAG_NEW_LISTENER;
    if (result == 0 || (result > 0 && has_listener)) {
        struct filter head = {given.len, call->number == SYS_prctl};
        state_of(call->thread)->chain = extend(state_of(call->thread)->chain, &head, code + PRELUDE_LENGTH);
        process.changes_may_wait |= has_listener;
        if (flags & SECCOMP_FILTER_FLAG_TSYNC) {
            synchronise(call->thread);
        }
    }
    engine_unlock();
    return result;
}

/* The kernel hears of it only when it is time to kill. */
static long become_strict(struct thread *thread) {
    static const struct filter_chain strict = {sizeof strict, true};
    if (sys(SYS_prctl, PR_GET_SECCOMP) != SECCOMP_MODE_DISABLED) {
        return -EINVAL;
    }
    engine_lock();
    start_judging();
    state_of(thread)->chain = &strict;
    engine_unlock();
    return 0;
}

long filter_seccomp(struct syscall *call) {
    const uint64_t *a = call->arguments;
    bool by_prctl = call->number == SYS_prctl;
    if (by_prctl ? a[1] == SECCOMP_MODE_FILTER : (uint32_t)a[0] == SECCOMP_SET_MODE_FILTER) {
        return add_filter(call, by_prctl ? 0 : a[1]);
    }
    bool is_strict =
        by_prctl ? a[1] == SECCOMP_MODE_STRICT : (uint32_t)a[0] == SECCOMP_SET_MODE_STRICT && !(uint32_t)a[1] && !a[2];
    return is_strict ? become_strict(call->thread) : syscall_forward(call);
}

/* ---- Across an exec ---- */

void seccomp_inherit(struct thread *thread, const void *chain, size_t size) {
    if (size != 0) {
        state_of(thread)->chain = memcpy(arena_allocate(&process.filter_chains, size), chain, size);
        process.changes_may_wait = true;
        start_judging();
    }
}

/* Each comes by the call that it first came by, which the earlier ones allowed. */
bool seccomp_hand_over(struct thread *thread) {
    const struct filter_chain *chain = state_of(thread)->chain;
    if (chain == NULL) {
        return true;
    }
    EACH_FILTER(filter, chain) {
        struct sock_fprog program = {filter->length, (struct sock_filter *)filter->code};
        if ((filter->came_by_prctl ? sys(SYS_prctl, PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program)
                                   : sys(SYS_seccomp, SECCOMP_SET_MODE_FILTER, 0, &program)) != 0) {
            return false;
        }
    }
    return true;
}
