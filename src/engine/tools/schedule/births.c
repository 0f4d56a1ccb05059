/* New threads, processes and programs. */
#include "engine/core/state.h"
#include "engine/runtime/guest.h"
#include "engine/runtime/sys.h"
#include "engine/tools/schedule/syscalls.h"

#include <linux/sched.h>

/* In nanoseconds. Without these, a shell loop that runs short commands until some time would hardly move the clock. */
enum { THREAD_TIME = 20000, PROCESS_TIME = 1000000 };

struct member *births_find_first(void) {
    int32_t pid = (int32_t)ledger.pid;
    if (roster->memories == 0) {
        struct member *first = roster_add_member(roster_add_family(pid, 0, ++roster->memories), pid);
        first->state = MEMBER_READY;
        reach_note_inherited();
        token_create(first);
        return first;
    }
    const struct family *family = roster_find_family(pid);
    return family != NULL && family->executor != 0 ? &roster->members[family->executor - 1] : NULL;
}

void births_release_parent(struct family *family) {
    struct member *parent = family->vfork_parent != 0 ? &roster->members[family->vfork_parent - 1] : NULL;
    if (parent != NULL && parent->state == MEMBER_ABSENT) {
        roster_make_ready(parent);
    }
    family->vfork_parent = 0;
}

/* The exec has ended the other threads, and closed some descriptors. */
static void finish_exec(struct thread *thread) {
    struct member *member = member_of(thread);
    struct family *family = family_of(member);
    member->tid = family->pid;
    family->executor = 0;
    family->is_foreign = false;
    family->memory = ++roster->memories;
    EACH_MEMBER(other) {
        if (other != member && family_of(other) == family) {
            roster_remove(other);
        }
    }
    births_release_parent(family);
    timers_after_exec(thread);
    roster_spread_news(ON_ANY);
}

static void welcome(struct member *child, int32_t tid, bool is_process) {
    child->tid = tid;
    family_of(child)->pid = is_process ? tid : family_of(child)->pid;
    roster_make_ready(child);
}

void births_begin(struct thread *thread) {
    struct schedule_thread *own = schedule_thread(thread);
    struct member *member = own->member;
    struct family *family = family_of(member);
    own->has_begun = true;
    own->worked = turn_time_worked(thread);
    if (!own->holds_signals) { /* it did not come from a clone */
        token_claim(thread);
        finish_exec(thread);
        member->ticket = 0;
    } else if (family->vfork_parent != 0 && thread->tid == thread->pid) {
        struct member *parent = &roster->members[family->vfork_parent - 1];
        token_inherit(thread, parent);
        parent->state = parent->state != MEMBER_FREE ? MEMBER_ABSENT : MEMBER_FREE;
        welcome(member, (int32_t)thread->tid, true);
        member->ticket = 0;
    } else {
        token_claim(thread);
    }
    turn_await(thread);
}

static uint64_t flags_of(const struct syscall *call) {
    uint64_t flags = call->number == SYS_clone ? (uint32_t)call->arguments[0] : 0;
    if (call->number == SYS_clone3 && call->arguments[0] != 0) {
        guest_read(&flags, call->arguments[0], sizeof flags);
    }
    return flags;
}

/* Until the child has ids of its own, it has its parent's thread id and no process id that anyone could look for. */
static struct member *add_child(const struct thread *thread, uint64_t flags) {
    const struct member *parent = member_of(thread);
    struct family *own = family_of(parent);
    struct family *family = flags & CLONE_THREAD
                                ? own
                                : roster_add_family(-1, flags & CLONE_PARENT ? own->parent_pid : own->pid,
                                                    flags & CLONE_VM ? own->memory : ++roster->memories);
    struct member *child = family != NULL ? roster_add_member(family, parent->tid) : NULL;
    if (child != NULL) {
        child->blocked_signals = parent->blocked_signals;
    }
    return child;
}

static void begin_forked(struct thread *thread) {
    struct schedule_thread *own = schedule_thread(thread);
    *own = (struct schedule_thread){own->child, .holds_signals = true, .mask = own->mask};
    schedule.timers.count = 0;
    thread->is_scheduled = own->member != NULL;
    if (thread->is_scheduled) {
        births_begin(thread);
    } else {
        thread->fuel.stop = STOP_ASKED;
    }
}

/* The child starts with its signals blocked, like any thread that waits for its turn. */
long schedule_clone(struct syscall *call) {
    struct thread *thread = call->thread;
    struct schedule_thread *own = schedule_thread(thread);
    uint64_t flags = flags_of(call);
    bool is_process = !(flags & CLONE_THREAD);
    bool is_foreign =
        is_process && (ledger.settings.skip_children || schedule.has_new_pid_namespace || (flags & CLONE_NEWPID));
    bool is_vfork = is_process && (flags & CLONE_VFORK) && !is_foreign;
    if (!turn_hold_signals(thread)) {
        return SYS_RESTART;
    }
    struct member *child = add_child(thread, flags);
    if (child == NULL) {
        return -EAGAIN;
    }
    own->child = is_foreign ? NULL : child;
    if (is_vfork) {
        family_of(child)->vfork_parent = 1 + member_number(own->member);
    }
    turn_spend(thread, is_process ? PROCESS_TIME : THREAD_TIME);
    uint64_t turns = roster->turns;
    token_lend(thread, LOAN_USUAL);
    long result = syscall_pass(call);
    if (result == 0) {
        begin_forked(thread);
        return 0;
    }
    own->expects_death = is_vfork;
    token_claim(thread);
    own->expects_death = false;
    if (result < 0 ||
        (is_vfork && roster->turns == turns && own->member->state == MEMBER_READY && child->state == MEMBER_ABSENT)) {
        roster_remove(child);
        return result;
    }
    *(!is_process || ((flags & CLONE_VM) && !is_vfork) ? &roster->log.had_threads : &roster->log.had_processes) = true;
    if (is_vfork) {
        turn_await(thread);
        return result;
    }
    welcome(child, (int32_t)result, is_process);
    if (flags & CLONE_VM) {
        probes_expect_wait(thread);
    }
    if (is_foreign) {
        deaths_estrange(family_of(child));
    }
    return result;
}

/* That of a tally within the run has the same file as the run's own. */
static bool starts_other_engine(const struct syscall *call) {
    struct text path;
    uint64_t address = call->arguments[call->number == SYS_execveat];
    return address != 0 && guest_read_text(&path, address) && ends_with(path.bytes, "tally-engine");
}

/* The next engine finds the token lent to it. If none comes, the threads that watch the token find that out. */
long schedule_exec(struct syscall *call) {
    struct member *member = member_of(call->thread);
    timers_before_leaving(call->thread, true);
    family_of(member)->expects_engine = roster_is_in_reach() && !starts_other_engine(call);
    family_of(member)->executor = 1 + member_number(member);
    long result = schedule_pass(call);
    robust_sign_for_program(call->thread);
    family_of(member)->executor = 0;
    family_of(member)->is_foreign = false;
    timers_after_exec(call->thread);
    return result;
}

/* setns with no kind accepts any. */
long schedule_unshare(struct syscall *call) {
    uint32_t kinds = call->arguments[call->number == SYS_setns];
    long result = schedule_pass(call);
    schedule.has_new_pid_namespace |=
        result == 0 && ((kinds & CLONE_NEWPID) || (call->number == SYS_setns && kinds == 0));
    return result;
}
