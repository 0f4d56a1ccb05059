#include "engine/tools/schedule/token.h"

#include "engine/linux/timeouts.h"
#include "engine/runtime/sys.h"
#include "engine/tools/schedule/syscalls.h"

#include <linux/futex.h>

/* The token is its holder's row, these flags, and above them a number that changes with each loan. */
enum {
    HOLDER = MOST_MEMBERS - 1,
    IN_USE = MOST_MEMBERS,
    IN_DOUBT = IN_USE << 1,
    UNCLAIMED = IN_DOUBT << 1, /* its holder may be stopped, but if it sleeps it is about to wake */
    LOAN_STEP = UNCLAIMED << 1,
};

/* In real nanoseconds. More threads each watch less often, so that together they cost the same. */
enum {
    FIRST_WATCH = 200000,
    USUAL_WATCH = 10000000,
    WATCH_PER_MEMBER = 1000000,
    PATIENCE_IN_DOUBT = 5000000,
    USUAL_PATIENCE = 2000000000,
};

/* On a busy machine, an engine can take many seconds to start. */
#define PATIENCE_WITH_ENGINE (UINT64_C(120) * SECOND)

static uint64_t token_now(void) {
    return __atomic_load_n(&roster->token, __ATOMIC_ACQUIRE);
}

static struct member *holder_of(uint64_t token) {
    return &roster->members[token & HOLDER];
}

static uint64_t passed_to(uint64_t token, const struct member *member, unsigned flags) {
    return (token / LOAN_STEP + 1) * LOAN_STEP | flags | member_number(member);
}

static bool take(uint64_t token, const struct member *member) {
    return __atomic_compare_exchange_n(&roster->token, &token, passed_to(token, member, IN_USE), false,
                                       __ATOMIC_ACQUIRE, __ATOMIC_RELAXED);
}

static void put(uint64_t token) {
    __atomic_store_n(&roster->token, token, __ATOMIC_RELEASE);
}

static void ring(struct member *member) {
    __atomic_add_fetch(&member->bell, 1, __ATOMIC_RELEASE);
    sys(SYS_futex, &member->bell, FUTEX_WAKE, 1);
}

void token_create(struct member *member) {
    put(passed_to(0, member, 0));
}

void token_lend(const struct thread *thread, enum loan loan) {
    __atomic_store_n(&member_of(thread)->has_left, true, __ATOMIC_RELAXED);
    put(passed_to(token_now(), member_of(thread), loan == LOAN_DOUBTFUL ? IN_DOUBT : 0));
}

void token_give(struct member *member) {
    put(passed_to(token_now(), member, IN_DOUBT | UNCLAIMED));
    ring(member);
}

void token_inherit(struct thread *thread, struct member *parent) {
    for (uint64_t token = token_now();
         holder_of(token) != parent || (token & IN_USE) || !take(token, member_of(thread)); token = token_now()) {
        if (parent->state == MEMBER_FREE || parent->is_away) {
            member_of(thread)->is_away = true;
            token_claim(thread);
            return;
        }
        sys(SYS_sched_yield);
    }
}

/* ---- Watching ---- */

static const char *path_in_proc(struct text *path, int32_t tid, const char *entry) {
    text_set(path, "/proc/");
    text_add_number(path, (uint32_t)tid);
    return text_add(path, entry);
}

bool thread_looks_dead(int32_t tid) {
    struct text path;
    char first = 0;
    long result = sys(SYS_readlinkat, AT_FDCWD, path_in_proc(&path, tid, "/cwd"), &first, 1);
    if (result != -ENOENT && result != -ESRCH) {
        return false;
    }
    /* A thread of another user may be hidden, and /proc may not be there at all. */
    return sys(SYS_kill, tid, 0) == -ESRCH || sys_access(path_in_proc(&path, tid, ""), F_OK) == 0;
}

/* The letter that ps shows, or 0. */
static char state_of(int32_t tid) {
    struct text text;
    int fd = sys_open_to_read(path_in_proc(&text, tid, "/stat"));
    text_read(&text, fd);
    sys(SYS_close, fd);
    size_t size = text.length;
    while (size > 2 && text.bytes[size - 3] != ')') {
        size--;
    }
    return size > 2 ? text.bytes[size - 1] : '\0';
}

static bool runs_without_engine(int32_t pid) {
    struct text path;
    struct stat own;
    struct stat its;
    long result = sys_stat(path_in_proc(&path, pid, "/exe"), &its);
    return result == -EACCES || (result == 0 && sys_stat(OWN_PROC "/exe", &own) == 0 &&
                                 (own.st_dev != its.st_dev || own.st_ino != its.st_ino));
}

/* The caller has taken the token from a live holder, which has kept it for so long. False if it should get it back. */
static bool send_away(struct member *holder, uint64_t kept, bool is_unclaimed) {
    struct family *family = family_of(holder);
    uint64_t patience = family->expects_engine ? PATIENCE_WITH_ENGINE : USUAL_PATIENCE;
    if (family->executor != 0 && (family->has_tracer || runs_without_engine(family->pid) || kept >= patience)) {
        deaths_estrange(family);
        return true;
    }
    bool had_relay = __atomic_load_n(&holder->has_relay, __ATOMIC_SEQ_CST);
    char state = family->executor == 0 ? state_of(holder->tid) : 'R';
    /* One that has been away may be given the token for an old knock, when it is stuck once more. */
    bool will_wake = is_unclaimed && !(roster->met_outside && __atomic_load_n(&holder->has_left, __ATOMIC_SEQ_CST));
    if (state == 'S' && ((will_wake && kept < PATIENCE_WITH_ENGINE) || had_relay ||
                         __atomic_load_n(&holder->has_relay, __ATOMIC_SEQ_CST))) {
        return false;
    }
    if (state == 'T') {
        deaths_note_stop(family);
    } else if (state == 't' || (state == 'S' && holder->state != MEMBER_ABSENT) ||
               (state == '\0' && kept >= USUAL_PATIENCE)) {
        holder->is_away = true;
        roster_note_outside(VARIATION_OUTSIDE);
    } else {
        return false;
    }
    return true;
}

/* What one thread has seen of the token while it waited. */
struct watch {
    uint64_t token, since;
};

/* Returns whether the thread has taken the token over. */
static bool watch_holder(struct member *member, struct watch *watch) {
    uint64_t token = token_now();
    uint64_t now = time_of_real_clock(CLOCK_MONOTONIC);
    struct member *holder = holder_of(token);
    const struct family *family = family_of(holder);
    *watch = token == watch->token ? *watch : (struct watch){token, now};
    if (holder == member) {
        return false;
    }
    /* An exec gives the thread the id of its process. */
    if (thread_looks_dead(holder->tid) && (family->executor == 0 || thread_looks_dead(family->pid))) {
        bool is_taken = take(token, member);
        if (is_taken) {
            deaths_bury_holder(holder);
        }
        return is_taken;
    }
    bool is_in_doubt = (token & IN_DOUBT) || family->executor != 0;
    uint64_t kept = now - watch->since;
    if ((token & IN_USE) || kept < (is_in_doubt ? PATIENCE_IN_DOUBT : USUAL_PATIENCE) || !take(token, member)) {
        return false;
    }
    if (holder->is_away || send_away(holder, kept, token & UNCLAIMED)) {
        return true;
    }
    put(token);
    ring(holder);
    return false;
}

/* A signal from outside the run, such as that of Ctrl-C, finds the thread asleep with all signals blocked. */
static void knock_if_needed(const struct thread *thread, bool for_signals) {
    struct member *member = member_of(thread);
    if (member->is_away || (for_signals && signals_are_waiting(member))) {
        __atomic_store_n(&member->knocks, true, __ATOMIC_SEQ_CST);
        __atomic_store_n(&roster->has_knocks, true, __ATOMIC_SEQ_CST);
    }
}

void token_claim(struct thread *thread) {
    struct schedule_thread *own = schedule_thread(thread);
    struct member *member = own->member;
    struct watch watch = {0};
    __atomic_store_n(&member->has_left, false, __ATOMIC_SEQ_CST);
    for (uint64_t pause = own->expects_death ? FIRST_WATCH : NEVER;;) {
        uint32_t bell = __atomic_load_n(&member->bell, __ATOMIC_ACQUIRE);
        uint64_t token = token_now();
        if (holder_of(token) == member && take(token, member)) {
            break;
        }
        knock_if_needed(thread, false);
        uint64_t usual = USUAL_WATCH + (uint64_t)roster->member_count * WATCH_PER_MEMBER;
        struct timespec time = time_to_timespec(pause < usual ? pause : usual);
        if (sys(SYS_futex, &member->bell, FUTEX_WAIT, bell, &time) == -ETIMEDOUT) {
            pause = pause < usual ? 2 * pause : pause;
            knock_if_needed(thread, true);
            if (watch_holder(member, &watch)) {
                break;
            }
        }
    }
    member->is_away = false;
    deaths_await_leaver();
}
