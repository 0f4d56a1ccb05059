#include "engine/tools/schedule/schedule.h"

#include "engine/core/fuel.h"
#include "engine/tools/schedule/syscalls.h"
#include "engine/tools/schedule/token.h"
#include "engine/tools/schedule/turn.h"

struct schedule schedule;

static bool start(void) {
    if (!ledger.settings.repeat.is_scheduled) {
        return false;
    }
    schedule.is_attached = roster_attach();
    core.clock.read = turn_read_clock;
    for (unsigned number = 0; number < KNOWN_SYSCALLS; number++) {
        syscall_watch(&schedule_tool, number);
    }
    return true;
}

static void inherit(struct thread *child, const struct thread *parent) {
    struct schedule_thread *own = schedule_thread(child);
    *own = (struct schedule_thread){.probes.long_at = NEVER};
    if (parent != NULL) {
        own->member = schedule_thread(parent)->child;
        own->mask = schedule_thread(parent)->mask;
        own->holds_signals = schedule_thread(parent)->holds_signals;
    } else if (schedule.is_attached) {
        own->member = births_find_first();
    }
    child->is_scheduled = own->member != NULL;
    child->fuel.stop = STOP_ASKED;
}

static void refuel(struct thread *thread, enum fuel_stop why) {
    if (!thread->is_scheduled || schedule_thread(thread)->is_tracer) {
        turn_release_signals(thread);
        fuel_set(thread, FUEL_ENDLESS);
        return;
    }
    if (!schedule_thread(thread)->has_begun) {
        births_begin(thread);
    } else {
        token_claim(thread);
        turn_spend(thread, 0);
        if (why == STOP_PAUSED) {
            spin_note(thread, SPIN_PAUSE);
        } else if (why == STOP_EMPTY) {
            probes_step(thread);
        }
    }
    turn_resume(thread);
}

static void notice(struct thread *thread, enum happening happening) {
    if (happening == PROCESS_ENDING) {
        robust_sign_for_kernel(thread);
    }
}

static void relayed(struct thread *thread, bool has_relay) {
    if (member_of(thread) != NULL) {
        __atomic_store_n(&member_of(thread)->has_relay, has_relay, __ATOMIC_SEQ_CST);
    }
}

struct tool schedule_tool = {"schedule",
                             start,
                             sizeof(struct schedule_thread),
                             inherit,
                             notice,
                             .relayed = relayed,
                             .refuel = refuel,
                             .filter = schedule_filter};
