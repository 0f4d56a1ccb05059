#include "engine/linux/sharers.h"

#include "engine/core/state.h"
#include "engine/jit/code_cache.h"
#include "engine/linux/areas.h"
#include "engine/record/ledger.h"
#include "engine/runtime/lock.h"
#include "engine/runtime/sys.h"

#include <linux/sched.h>
#include <sys/uio.h>
#include <sys/wait.h>

/* A zombie still has its id, but no memory. Where a sandbox does not let that be seen, only its parent can tell. */
static bool has_ended(uint32_t tid) {
    siginfo_t info = {0};
    struct iovec place = {&(char){0}, 1};
    long result = sys(SYS_process_vm_readv, tid, &place, 1, &place, 1);
    if (result > 0 || result == -ESRCH) {
        return result == -ESRCH;
    }
    sys(SYS_waitid, P_PID, tid, &info, WEXITED | WNOWAIT | WNOHANG | __WALL);
    return info.si_pid != 0 || sys(SYS_tkill, tid, 0) == -ESRCH;
}

static bool is_dead(const struct thread *thread) {
    return __atomic_load_n(&linux_thread(thread)->has_left, __ATOMIC_ACQUIRE) ||
           (thread->tid != 0 && !process.ids_are_mixed && has_ended(thread->tid));
}

/* Threads are never taken off the list, so it can be walked without the lock. */
static bool holder_is_dead(uint32_t holder) {
    for (const struct thread *thread = core.threads; thread != NULL; thread = thread->next) {
        if (lock_holder_is_on((const char *)thread - THREAD_STACK, THREAD_STACK, holder)) {
            return is_dead(thread);
        }
    }
    return false;
}

/* Whatever it was translating or linking is half done, so all translated code goes. */
static void repair(void) {
    if (!process.lock_was_abandoned) {
        ledger_note(NOTE_UNCOUNTED, true,
                    ledger_add_string("a process that shared its memory with another was killed inside the engine, "
                                      "so their counts may be wrong"));
    }
    process.lock_was_abandoned = true;
    areas_rebuild();
    code_cache_begin_flush();
}

static void clear_away_dead(void) {
    for (const struct thread *thread = core.threads; thread != NULL; thread = thread->next) {
        if (thread->live && thread->scratch->in_cache && is_dead(thread)) {
            thread->scratch->in_cache = false;
        }
    }
}

void sharers_expect(const struct thread *parent, uint64_t clone_flags) {
    static const struct lock_rescue rescue = {holder_is_dead, repair, clear_away_dead};
    runtime.rescue = &rescue;
    bool parent_only_waits = (clone_flags & (CLONE_VFORK | CLONE_SIGHAND)) == CLONE_VFORK;
    if (!parent_only_waits) {
        process.sees_fatal_signals = true;
        signals_install_fatal(parent);
    }
}
