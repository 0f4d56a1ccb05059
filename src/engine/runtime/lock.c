#include "engine/runtime/lock.h"

#include "engine/runtime/sys.h"

#include <linux/futex.h>

enum { FREE, HELD, CONTENDED };

/* The lock is held for about a microsecond, which is less than it takes to sleep and wake. */
enum { SPINS = 200 };

void engine_lock(void) {
    for (int i = 0; i < SPINS; i++) {
        int expected = FREE;
        if (__atomic_load_n(&runtime.lock, __ATOMIC_RELAXED) == FREE &&
            __atomic_compare_exchange_n(&runtime.lock, &expected, HELD, false, __ATOMIC_ACQUIRE, __ATOMIC_RELAXED)) {
            return;
        }
        spin_pause();
    }
    while (__atomic_exchange_n(&runtime.lock, CONTENDED, __ATOMIC_ACQUIRE) != FREE) {
        sys(SYS_futex, &runtime.lock, FUTEX_WAIT_PRIVATE, CONTENDED);
    }
}

void engine_unlock(void) {
    ASSERT_LOCKED();
    if (__atomic_exchange_n(&runtime.lock, FREE, __ATOMIC_RELEASE) == CONTENDED) {
        sys(SYS_futex, &runtime.lock, FUTEX_WAKE_PRIVATE, 1);
    }
}

void engine_yield(void) {
    engine_unlock();
    sys(SYS_sched_yield);
    engine_lock();
}
