/* A tracer's tracee can stop anywhere, even while it uses the token, and stays so until the tracer has dealt with it.
 * So a tracer runs beside the schedule. It comes back only for those calls that the roster must know of. */
#include "engine/core/fuel.h"
#include "engine/linux/state.h"
#include "engine/runtime/sys.h"
#include "engine/tools/schedule/syscalls.h"

#include <linux/ptrace.h>
#include <linux/sched.h>

/* LeakSanitizer's, which shares the memory, only reads the registers of threads that wait for their turn. */
bool tracers_begin(const struct syscall *call) {
    bool is_helper = (linux_thread(call->thread)->clone_flags & (CLONE_VM | CLONE_THREAD)) == CLONE_VM;
    family_of(member_of(call->thread))->has_tracer |= call->arguments[0] == PTRACE_TRACEME;
    if (call->arguments[0] == PTRACE_TRACEME || is_helper) {
        return false;
    }
    schedule_thread(call->thread)->is_tracer = true;
    roster_note_outside(VARIATION_UNSCHEDULED);
    tracers_step_aside(call->thread);
    return true;
}

void tracers_step_aside(struct thread *thread) {
    struct member *heir = deaths_find_heir(member_of(thread), false);
    member_of(thread)->is_away = member_of(thread)->has_left = true;
    member_of(thread)->knocks = false;
    schedule_thread(thread)->stops_at = NEVER;
    fuel_set(thread, FUEL_ENDLESS);
    heir != NULL ? token_give(heir) : token_lend(thread, LOAN_DOUBTFUL);
    turn_release_signals(thread);
}
