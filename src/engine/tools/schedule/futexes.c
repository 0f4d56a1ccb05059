/* Futexes, as queues in the roster. No other thread runs, so nothing here needs to be atomic.
 *
 * The kernel itself changes a futex and wakes it when a thread ends, for pthread_join and for robust locks. It does so
 * only for those that are not private. Their waiters therefore look at the word again after each ending. */
#include "engine/linux/maps.h"
#include "engine/runtime/guest.h"
#include "engine/runtime/lock.h"
#include "engine/runtime/sys.h"
#include "engine/tools/schedule/syscalls.h"

#include <linux/futex.h>

/* The top bit parts shared objects from the numbers of private memories. */
#define SHARED_OBJECT (UINT64_C(1) << 63)

struct futex_wait {
    struct wait wait;
    struct futex_key key; /* as it began */
    uint32_t expected;
};

static bool is_private(const struct syscall *call) {
    return call->arguments[1] & FUTEX_PRIVATE_FLAG;
}

/* Shared memory with no file has no name that other processes know. A waiter on another such object that has a futex
 * at the same offset may thus wake in vain, which futexes allow. */
static struct futex_key key_of(const struct syscall *call, uint64_t address) {
    struct futex_key key = {family_of(member_of(call->thread))->memory, address};
    if (!is_private(call)) {
        engine_lock();
        const struct area *area = maps_find(address);
        if (area != NULL && (area->flags & AREA_SHARED) && area->file != NONE) {
            const struct mapped_file *file = maps_file(area->file);
            key = (struct futex_key){SHARED_OBJECT | (file->inode ^ file->device << 40), address - area->base};
        }
        engine_unlock();
    }
    return key;
}

static bool is_ambiguous(struct futex_key key) {
    return key.object == SHARED_OBJECT;
}

/* The one that has waited longest, or NULL. */
static struct member *first_waiter(struct futex_key key, uint32_t bits) {
    struct member *first = NULL;
    EACH_MEMBER(member) {
        if (member->futex.object == key.object && member->futex.offset == key.offset && (member->futex_bits & bits) &&
            member->state == MEMBER_WAITING && (first == NULL || member->ticket < first->ticket)) {
            first = member;
        }
    }
    return first;
}

/* As in the kernel, a limit below 1 is 1. */
static long wake(struct futex_key key, uint32_t bits, int32_t most) {
    long count = 0;
    for (struct member *member;
         (count == 0 || count < most || is_ambiguous(key)) && (member = first_waiter(key, bits));) {
        member->futex.object = 0;
        roster_make_ready(member);
        count++;
    }
    return most > 0 && count > most ? most : count;
}

/* Returns 0, or why there is no futex there. */
static long read_word(uint64_t address, uint32_t *word) {
    return address % sizeof *word != 0 ? -EINVAL : guest_read(word, address, sizeof *word) ? 0 : -EFAULT;
}

static long attempt_waking(struct wait *wait) {
    const struct futex_wait *own = (const struct futex_wait *)wait;
    const struct member *member = member_of(wait->call->thread);
    uint32_t word = own->expected;
    if (!is_private(wait->call)) {
        read_word(wait->call->arguments[0], &word);
    }
    return word != own->expected || member->futex.object == 0 ? 0 : WOULD_BLOCK;
}

static long sleep_on(struct syscall *call, uint32_t expected, uint32_t bits, uint64_t deadline, bool restarts) {
    struct member *member = member_of(call->thread);
    struct futex_wait own = {
        {call, attempt_waking, NULL, is_private(call) ? 0 : ON_ENDING, deadline, -ETIMEDOUT, restarts},
        key_of(call, call->arguments[0]),
        expected};
    member->futex = own.key;
    member->futex_bits = bits;
    long result = turn_wait(&own.wait);
    result = member->futex.object == 0 ? 0 : result;
    member->futex.object = 0;
    return result;
}

static long wait_for_change(struct syscall *call, uint32_t bits) {
    struct timeout timeout = timeout_of(call);
    uint64_t deadline = NEVER;
    uint32_t word = 0;
    if (!turn_deadline(call, &timeout, &deadline) || bits == 0) {
        return schedule_pass(call);
    }
    long result = read_word(call->arguments[0], &word);
    return result != 0                            ? result
           : word != (uint32_t)call->arguments[2] ? -EAGAIN
                                                  : sleep_on(call, word, bits, deadline, deadline == NEVER);
}

/* A process beside the schedule waits in the kernel. */
static long wake_some(struct syscall *call, uint32_t bits) {
    if (call->arguments[0] % sizeof(uint32_t) != 0 || bits == 0) {
        return -EINVAL;
    }
    struct futex_key key = key_of(call, call->arguments[0]);
    long count = wake(key, bits, (int32_t)call->arguments[2]);
    if (count > 0) {
        probes_expect_wait(call->thread);
    }
    long others = key.object & SHARED_OBJECT ? schedule_pass(call) : 0;
    return count + (others > 0 ? others : 0);
}

static long requeue(struct syscall *call, bool compares) {
    const uint64_t *a = call->arguments;
    uint32_t word = 0;
    long count = (int32_t)a[2] < 0 || (int32_t)a[3] < 0 ? -EINVAL : read_word(a[0], &word);
    if (count != 0 || (compares && word != (uint32_t)a[5])) {
        return count != 0 ? count : -EAGAIN;
    }
    struct futex_key from = key_of(call, a[0]);
    struct futex_key to = key_of(call, a[4]);
    count = (int32_t)a[2] > 0 ? wake(from, FUTEX_BITSET_MATCH_ANY, (int32_t)a[2]) : 0;
    int32_t left = a[0] != a[4] ? (int32_t)a[3] : 0;
    for (struct member *member; left > 0 && (member = first_waiter(from, FUTEX_BITSET_MATCH_ANY)); left--, count++) {
        member->futex = to;
    }
    return count;
}

/* The kernel changes the second word. Waking its waiters whatever the comparison says is only a wake in vain. */
static long change_and_wake(struct syscall *call) {
    const uint64_t *a = call->arguments;
    long result = schedule_pass(call);
    return result < 0 ? result
                      : wake(key_of(call, a[0]), FUTEX_BITSET_MATCH_ANY, (int32_t)a[2]) +
                            wake(key_of(call, a[4]), FUTEX_BITSET_MATCH_ANY, (int32_t)a[3]);
}

/* ---- Priority inheritance, of which only the protocol is left: the word holds its owner's id ---- */

static long write_word(uint64_t address, uint32_t word) {
    return guest_write(address, &word, sizeof word) ? 0 : -EFAULT;
}

static bool is_owner(const struct thread *thread, uint32_t word) {
    return (word & FUTEX_TID_MASK) == library_tid(thread) || (word & FUTEX_TID_MASK) == thread->tid;
}

static long lock(struct syscall *call, bool waits) {
    struct timeout timeout = timeout_of(call);
    uint64_t address = call->arguments[0];
    uint64_t deadline = NEVER;
    uint32_t word = 0;
    long result = turn_deadline(call, &timeout, &deadline) ? 0 : -EINVAL;
    while (result == 0 && (result = read_word(address, &word)) == 0) {
        uint32_t owner = word & FUTEX_TID_MASK;
        if (owner == 0) {
            return write_word(address, library_tid(call->thread) | (word & FUTEX_OWNER_DIED));
        }
        if (is_owner(call->thread, word) || !waits) {
            return is_owner(call->thread, word) ? -EDEADLK : -EAGAIN;
        }
        result = write_word(address, word | FUTEX_WAITERS);
        result = result == 0 ? sleep_on(call, word | FUTEX_WAITERS, FUTEX_BITSET_MATCH_ANY, deadline, true) : result;
    }
    return result == -EINTR ? SYS_RESTART : result;
}

/* All waiters try again, and those that lose mark the word again. */
static long unlock(struct syscall *call) {
    uint32_t word = 0;
    long result = read_word(call->arguments[0], &word);
    if (result != 0 || !is_owner(call->thread, word)) {
        return result != 0 ? result : -EPERM;
    }
    wake(key_of(call, call->arguments[0]), FUTEX_BITSET_MATCH_ANY, INT32_MAX);
    return write_word(call->arguments[0], 0);
}

long schedule_futex(struct syscall *call) {
    int command = (int)call->arguments[1] & FUTEX_CMD_MASK;
    switch (command) {
    case FUTEX_WAIT:
    case FUTEX_WAIT_BITSET:
        return wait_for_change(call, command == FUTEX_WAIT ? FUTEX_BITSET_MATCH_ANY : call->arguments[5]);
    case FUTEX_WAKE:
    case FUTEX_WAKE_BITSET:
        return wake_some(call, command == FUTEX_WAKE ? FUTEX_BITSET_MATCH_ANY : call->arguments[5]);
    case FUTEX_REQUEUE:
    case FUTEX_CMP_REQUEUE:
        return requeue(call, command == FUTEX_CMP_REQUEUE);
    case FUTEX_WAKE_OP:
        return change_and_wake(call);
    case FUTEX_LOCK_PI:
    case FUTEX_COMMAND_LOCK_PI2:
    case FUTEX_TRYLOCK_PI:
        return lock(call, command != FUTEX_TRYLOCK_PI);
    case FUTEX_UNLOCK_PI:
        return unlock(call);
    default:
        return -ENOSYS;
    }
}
