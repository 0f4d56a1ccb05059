#include "engine/util/lock.h"

#include "engine/linux/sys.h"

#include <linux/futex.h>

enum { FREE, HELD, CONTENDED };

/* The lock is held for about a microsecond, which is less than it takes to sleep and wake. */
enum { SPINS = 200 };

static int state;

void engine_lock(void) {
    for (int i = 0; i < SPINS; i++) {
        int expected = FREE;
        if (__atomic_load_n(&state, __ATOMIC_RELAXED) == FREE &&
            __atomic_compare_exchange_n(&state, &expected, HELD, false, __ATOMIC_ACQUIRE, __ATOMIC_RELAXED)) {
            return;
        }
        __builtin_ia32_pause();
    }
    while (__atomic_exchange_n(&state, CONTENDED, __ATOMIC_ACQUIRE) != FREE) {
        sys(SYS_futex, &state, FUTEX_WAIT_PRIVATE, CONTENDED);
    }
}

void engine_unlock(void) {
    if (__atomic_exchange_n(&state, FREE, __ATOMIC_RELEASE) == CONTENDED) {
        sys(SYS_futex, &state, FUTEX_WAKE_PRIVATE, 1);
    }
}
