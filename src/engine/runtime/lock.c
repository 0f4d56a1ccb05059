#include "engine/runtime/lock.h"

#include "engine/runtime/sys.h"

#include <linux/futex.h>
#include <time.h>

/* The lock's word is FREE, or says roughly where its holder's stack pointer is. */
enum { FREE = 0, CONTENDED = 1, HELD = 2, PLACE_SHIFT = 8 };

/* The lock is held for about a microsecond, which is less than it takes to sleep and wake. */
enum { SPINS = 200 };

/* A process that is killed may never wake the next. */
enum { PATIENCE_NS = 10000000 };

static uint32_t word_for(const void *stack) {
    return ((uintptr_t)stack >> PLACE_SHIFT & ~CONTENDED) | HELD;
}

bool lock_holder_is_on(const void *stack, size_t size, uint32_t holder) {
    return (holder & ~CONTENDED) - word_for(stack) < size >> PLACE_SHIFT;
}

static bool replace(uint32_t old, uint32_t word) {
    return __atomic_compare_exchange_n(&runtime.lock, &old, word, false, __ATOMIC_ACQUIRE, __ATOMIC_RELAXED);
}

/* Returns whether the holder has died. */
static bool sleep_behind(uint32_t holder) {
    long result = sys(SYS_futex, &runtime.lock, FUTEX_WAIT_PRIVATE, holder, &(struct timespec){.tv_nsec = PATIENCE_NS});
    return result == -ETIMEDOUT && runtime.rescue != NULL && runtime.rescue->holder_is_dead(holder);
}

void engine_lock(void) {
    uint32_t own = word_for(__builtin_frame_address(0));
    for (int i = 0; i < SPINS; i++) {
        if (__atomic_load_n(&runtime.lock, __ATOMIC_RELAXED) == FREE && replace(FREE, own)) {
            return;
        }
        spin_pause();
    }
    while (!replace(FREE, own | CONTENDED)) {
        uint32_t holder = __atomic_load_n(&runtime.lock, __ATOMIC_RELAXED);
        if (holder != FREE && replace(holder, holder | CONTENDED) && sleep_behind(holder | CONTENDED) &&
            replace(holder | CONTENDED, own | CONTENDED)) {
            runtime.rescue->repair();
            return;
        }
    }
}

void engine_unlock(void) {
    ASSERT_LOCKED();
    if (__atomic_exchange_n(&runtime.lock, FREE, __ATOMIC_RELEASE) & CONTENDED) {
        sys(SYS_futex, &runtime.lock, FUTEX_WAKE_PRIVATE, 1);
    }
}

void engine_yield(void) {
    if (runtime.rescue != NULL) {
        runtime.rescue->clear_away_dead();
    }
    engine_unlock();
    sys(SYS_sched_yield);
    engine_lock();
}
