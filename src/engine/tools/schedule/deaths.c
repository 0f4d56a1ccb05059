/* Threads and processes that end, stop or leave the schedule, and the parents that wait for them.
 *
 * The kernel goes on for a while after an exit: it closes files, frees locks, clears the thread's id and tells the
 * parent. Whoever has the token next waits for all that, before anything else can run. */
#include "engine/runtime/guest.h"
#include "engine/runtime/sys.h"
#include "engine/tools/schedule/choice.h"
#include "engine/tools/schedule/syscalls.h"

#include <poll.h>
#include <sys/wait.h>

static void tell_parent(const struct family *family) {
    const struct family *parent = roster_find_family(family->parent_pid);
    if (parent != NULL) {
        signals_announce(parent, 0, SIGCHLD);
    }
    roster_spread_news(ON_ANY);
}

/* Its children may get a signal too. */
static void bury_family(struct family *family) {
    tell_parent(family);
    births_release_parent(family);
    EACH_FAMILY(other) {
        if (other->parent_pid == family->pid) {
            signals_announce(other, 0, SIGKILL);
        }
        if (other->vfork_parent != 0 && family_of(&roster->members[other->vfork_parent - 1]) == family) {
            other->vfork_parent = 0;
        }
    }
    EACH_MEMBER(member) {
        if (family_of(member) == family) {
            roster_remove(member);
        }
    }
}

static void bury_thread(struct member *member) {
    roster_remove(member);
    roster_spread_news(ON_ENDING);
}

/* The kernel sends SIGCHLD just after it makes the descriptor ready, under a lock that waitid takes too. */
static bool await_process(int32_t pid, struct timespec *patience) {
    enum { WITHOUT_DESCRIPTOR = 5000000 };
    struct pollfd ended = {(int)sys(SYS_pidfd_open, pid), POLLIN};
    long result = ended.fd == -ESRCH ? 1 : -EINTR;
    while (ended.fd >= 0 && result == -EINTR) {
        result = sys(SYS_ppoll, &ended, 1, patience);
    }
    while (result < 0) {
        result = thread_looks_dead(pid) || patience != NULL ? 1 : result;
        sys(SYS_nanosleep, &(struct timespec){.tv_nsec = WITHOUT_DESCRIPTOR});
    }
    sys(SYS_close, ended.fd);
    sys(SYS_waitid, P_ALL, 0, &(siginfo_t){0}, WEXITED | WNOHANG | WNOWAIT);
    return result > 0;
}

/* Since Linux 6.9 a descriptor tells when a thread has all but gone. A leader, and a thread that is traced, stay as
 * zombies. Yielding instead of sleeping would give a whole slice of time to any other busy program. */
static void await_thread(int32_t pid, int32_t tid) {
    enum { OF_THREAD = O_EXCL, PAUSE = 10000, TRIES = 10000 };
    struct pollfd ended = {tid != pid ? (int)sys(SYS_pidfd_open, tid, OF_THREAD) : -1, POLLIN};
    if (ended.fd >= 0) {
        sys(SYS_ppoll, &ended, 1, &(struct timespec){.tv_sec = 1});
        sys(SYS_close, ended.fd);
    }
    for (int i = 0; i < TRIES && sys(SYS_tgkill, pid, tid, 0) != -ESRCH && !(tid == pid && thread_looks_dead(tid));) {
        i += tid == pid || thread_looks_dead(tid);
        sys(SYS_nanosleep, &(struct timespec){.tv_nsec = PAUSE});
    }
}

void deaths_await_leaver(void) {
    if (roster->leaving.member == 0) {
        return;
    }
    struct member *member = &roster->members[roster->leaving.member - 1];
    if (roster->leaving.with_family) {
        await_process(family_of(member)->pid, NULL);
        bury_family(family_of(member));
    } else {
        await_thread(family_of(member)->pid, member->tid);
        bury_thread(member);
    }
    roster->leaving.member = 0;
}

/* Only a seccomp filter kills one thread and leaves the others. */
void deaths_bury_holder(struct member *holder) {
    enum { PATIENCE_SECONDS = 2 };
    deaths_await_leaver();
    if (holder->state != MEMBER_FREE) {
        bool is_gone = await_process(family_of(holder)->pid, &(struct timespec){PATIENCE_SECONDS});
        is_gone ? bury_family(family_of(holder)) : bury_thread(holder);
    }
}

void deaths_bury_absentees(void) {
    EACH_MEMBER(member) {
        if (member->is_away && member->tid == family_of(member)->pid && thread_looks_dead(member->tid) &&
            await_process(member->tid, &(struct timespec){0})) {
            bury_family(family_of(member));
        }
    }
}

static void send_family_away(const struct family *family) {
    EACH_MEMBER(member) {
        member->is_away |= family_of(member) == family;
    }
}

void deaths_note_stop(struct family *family) {
    family->is_stopped = true;
    send_family_away(family);
    tell_parent(family);
}

void deaths_estrange(struct family *family) {
    send_family_away(family);
    births_release_parent(family);
    family->is_foreign = true;
    family->next_timer = NEVER;
    roster_spread_news(ON_ANY);
    roster_note_outside(VARIATION_UNSCHEDULED);
}

/* Any thread that stays will do. The likeliest to run next spares a switch. */
struct member *deaths_find_heir(const struct member *leaver, bool with_family) {
    struct member *heir = NULL;
    int best = -1;
    EACH_MEMBER(member) {
        int merit = member->state == MEMBER_READY ? 2 : (member->wants & ON_ENDING) != 0;
        bool leaves = member == leaver || (with_family && member->family == leaver->family);
        if (member_is_present(member) && !leaves && merit > best) {
            heir = member;
            best = merit;
        }
    }
    return heir;
}

static bool has_siblings(const struct member *member) {
    EACH_MEMBER(other) {
        if (other != member && other->family == member->family) {
            return true;
        }
    }
    return false;
}

/* With no heir, the token stays with the dead, where a thread that comes back finds it. */
long schedule_exit(struct syscall *call) {
    struct thread *thread = call->thread;
    struct member *member = member_of(thread);
    if (!turn_hold_signals(thread)) {
        return SYS_RESTART;
    }
    bool with_family = call->number == SYS_exit_group || !has_siblings(member);
    if (with_family) {
        timers_before_leaving(thread, false);
        births_release_parent(family_of(member));
    }
    roster->leaving.with_family = with_family;
    roster->leaving.member = 1 + member_number(member);
    struct member *heir = deaths_find_heir(member, with_family);
    if (heir != NULL) {
        token_give(heir);
    }
    for (;; thread->cpu.signal_pending = false) {
        syscall_pass(call);
    }
}

/* ---- wait4 and waitid ---- */

static uint64_t *options_of(struct syscall *call) {
    return &call->arguments[call->number == SYS_wait4 ? 2 : 3];
}

static long attempt_reaping(struct wait *wait) {
    struct syscall call = *wait->call;
    siginfo_t info = {0};
    *options_of(&call) |= WNOHANG;
    bool has_info = call.number == SYS_waitid;
    call.arguments[2] = has_info && call.arguments[2] == 0 ? (uintptr_t)&info : call.arguments[2];
    long result = schedule_pass(&call);
    if (has_info && result == 0) {
        guest_read(&info, call.arguments[2], sizeof info);
    }
    int32_t pid = has_info ? info.si_pid : (int32_t)result;
    struct family *family = pid > 0 ? roster_find_family(pid) : NULL;
    if (family != NULL && sys(SYS_kill, pid, 0) == -ESRCH) { /* it ended while it was not the holder */
        bury_family(family);
    }
    return result == 0 && pid == 0 ? WOULD_BLOCK : result;
}

long schedule_wait_for_child(struct syscall *call) {
    struct wait wait = {call, attempt_reaping, .wants = ON_ENDING, .deadline = NEVER, .restarts = true};
    long result = attempt_reaping(&wait);
    if (result == WOULD_BLOCK && (*options_of(call) & WNOHANG)) {
        spin_note(call->thread, SPIN_CALL);
        return 0;
    }
    return result == WOULD_BLOCK ? turn_wait(&wait) : result;
}
