/* Signals within the run. The kernel keeps one pending, since all threads but the holder have theirs blocked. The
 * thread that should take it then does so as an errand, before anything else runs. */
#include "engine/runtime/guest.h"
#include "engine/runtime/sys.h"
#include "engine/tools/schedule/syscalls.h"

bool signals_are_waiting(const struct member *member) {
    uint64_t pending = 0;
    sys(SYS_rt_sigpending, &pending, sizeof pending);
    return pending & ~member->blocked_signals;
}

static bool accepts(const struct member *member, int number) {
    return !(member->blocked_signals & SIGNAL_BIT(number)) || number == SIGKILL || number == SIGSTOP ||
           number == SIGCONT;
}

void signals_announce(const struct family *family, int32_t tid, int number) {
    struct member *taker = NULL;
    EACH_MEMBER(member) {
        if (family_of(member) == family && member_is_present(member) && accepts(member, number) &&
            (tid != 0 ? member->tid == tid : taker == NULL || member->tid == family->pid)) {
            taker = member;
        }
    }
    if (taker != NULL) {
        taker->errands |= ERRAND_SIGNALS;
    }
}

/* A process or thread id of 0 stands for any. */
struct delivery {
    int32_t pid, tid;
    int number;
};

static struct delivery delivery_of(const struct syscall *call) {
    const int32_t a[] = {(int32_t)call->arguments[0], (int32_t)call->arguments[1], (int32_t)call->arguments[2]};
    switch (call->number) {
    case SYS_tgkill:
    case SYS_rt_tgsigqueueinfo:
        return (struct delivery){a[0], a[1], a[2]};
    case SYS_tkill:
        return (struct delivery){0, a[0], a[1]};
    case SYS_pidfd_send_signal:
        return (struct delivery){0, 0, a[1]};
    default:
        return (struct delivery){a[0] > 0 && roster_find_family(a[0]) != NULL ? a[0] : 0, 0, a[1]};
    }
}

/* Those that are still stopped will be found so again. */
static void recall_stopped(const struct family *family) {
    EACH_MEMBER(member) {
        if (family_of(member) == family && member->is_away && !family->is_foreign && family->is_stopped) {
            member->is_away = false;
            member->errands |= ERRAND_SIGNALS;
        }
    }
}

/* The sender holds its own signals off meanwhile, or it would take one that the kernel gives to the leader. */
long schedule_kill(struct syscall *call) {
    struct thread *thread = call->thread;
    struct delivery delivery = delivery_of(call);
    if (delivery.number == 0 && delivery.pid > 0 && roster_find_family(delivery.pid) == NULL) {
        polls_note_vain(&(struct wait){call});
    }
    if (delivery.number <= 0 || delivery.number >= SIGNAL_LIMIT) {
        return schedule_pass(call);
    }
    if (!turn_hold_signals(thread)) {
        return SYS_RESTART;
    }
    long result = schedule_pass_in_doubt(call);
    if (result != 0) {
        return result;
    }
    EACH_FAMILY(family) {
        if (delivery.pid != 0 && delivery.pid != family->pid) {
            continue;
        }
        if (delivery.number == SIGCONT || delivery.number == SIGKILL) {
            recall_stopped(family);
            family->is_stopped = false;
        }
        signals_announce(family, delivery.tid, delivery.number);
    }
    turn_await_errands(thread);
    roster_spread_news(delivery.number == SIGCONT ? ON_ENDING : 0);
    return 0;
}

long schedule_suspend(struct syscall *call) {
    struct wait wait = {call, .deadline = NEVER, .replaces_mask = true};
    if (call->arguments[1] != sizeof wait.mask || !guest_read(&wait.mask, call->arguments[0], sizeof wait.mask)) {
        return schedule_pass(call);
    }
    return turn_wait(&wait);
}
