/* Probes find the threads that spin without saying so. For some checkpoints, the thread is stopped at each, to see
 * whether it comes back to a state that it has been in. If it has stored nothing meanwhile, it idles for certain. If it
 * has, it may be getting on with something that a probe does not see.
 *
 * Whenever a thread runs out of fuel it gets a short probe. A wait through a runtime's own scheduler needs a long one,
 * which is dear. Those come where waits begin: soon after another thread is seen to be ready, and then ever more
 * rarely. All times here are the thread's instructions. */
#include "engine/core/fuel.h"
#include "engine/runtime/guest.h"
#include "engine/tools/schedule/choice.h"
#include "engine/tools/schedule/turn.h"

enum {
    SHORT_PROBE = 8,
    GAP_AFTER_IDLING = 1 << 11,
    IDLE_SHARE = 4, /* of the time since the thread last idled, that may be wasted on the next time */
    FIRST_GAP = 1 << 12,
    MOST_DOUBTS = 8,
    /* Long probes take about a hundredth of the time in the end. A thread starts with some in hand. */
    PROBE_PRICE = 1 << 23,
    MOST_IN_HAND = 32,
    REWARD = 4,
};

static struct probes *probes_of(const struct thread *thread) {
    return &schedule_thread(thread)->probes;
}

static void plan(struct thread *thread, uint64_t gap) {
    struct probes *own = probes_of(thread);
    uint64_t time = fuel_used(thread) + gap;
    uint64_t in_hand = (uint64_t)MOST_IN_HAND * PROBE_PRICE;
    own->gap = gap;
    own->long_at = own->paid_until > time + in_hand ? own->paid_until - in_hand : time;
}

void probes_expect_wait(struct thread *thread) {
    struct probes *own = probes_of(thread);
    uint64_t first_gap = (uint64_t)FIRST_GAP << own->doubts;
    if (own->long_at == NEVER || own->gap > first_gap) {
        plan(thread, first_gap);
    }
}

void probes_begin_turn(struct thread *thread) {
    struct probes *own = probes_of(thread);
    own->steps = 0;
    own->long_at = NEVER;
    if (roster_has_rival(member_of(thread))) {
        probes_expect_wait(thread);
    }
}

static void begin(struct thread *thread) {
    struct probes *own = probes_of(thread);
    uint64_t now = fuel_used(thread);
    own->length = own->long_at <= now ? LONG_PROBE : SHORT_PROBE;
    if (own->length == LONG_PROBE) {
        own->paid_until = (own->paid_until > now ? own->paid_until : now) + PROBE_PRICE;
        plan(thread, 2 * own->gap);
    }
    own->first_pc = thread->cpu.registers.pc;
    own->rounds = 0;
    own->vectors = arch_hash_vectors();
    own->stores = thread->fuel.stores;
}

static bool has_come_back(struct thread *thread) {
    struct probes *own = probes_of(thread);
    const struct registers *registers = &thread->cpu.registers;
    uint64_t locals[32] = {0};
    guest_read(locals, stack_pointer(registers) - sizeof locals / 2, sizeof locals);
    uint64_t state = hash_words(registers->pc, registers->r, COUNT_OF(registers->r));
    state = hash_words(state, locals, COUNT_OF(locals));
    unsigned first = 0;
    for (own->states[own->steps] = state; own->states[first] != state;) {
        first++;
    }
    return first < own->steps++ && arch_hash_vectors() == own->vectors;
}

/* If the others make little use of that, time after time, it may not be waiting for them after all. */
static void give_way(struct thread *thread) {
    struct probes *own = probes_of(thread);
    uint64_t reward = (uint64_t)REWARD * PROBE_PRICE >> own->doubts;
    own->paid_until -= own->paid_until > reward ? reward : own->paid_until;
    own->doubts += own->doubts < MOST_DOUBTS;
    uint64_t ended_turns = roster->ended_turns;
    turn_yield(thread, LAG_OF_DOUBTERS);
    if (roster->ended_turns != ended_turns) {
        own->doubts = 0;
        probes_begin_turn(thread);
    }
}

static void found_loop(struct thread *thread) {
    struct probes *own = probes_of(thread);
    own->steps = 0;
    if (thread->fuel.stores == own->stores) {
        own->idled_at = fuel_used(thread);
        spin_note(thread, SPIN_LOOP);
    } else {
        give_way(thread);
    }
}

void probes_step(struct thread *thread) {
    struct probes *own = probes_of(thread);
    if (own->steps == 0) {
        begin(thread);
    }
    own->rounds += thread->cpu.registers.pc == own->first_pc;
    if (has_come_back(thread)) {
        found_loop(thread);
    } else if (own->steps == own->length || own->rounds == SHORT_PROBE) {
        own->steps = own->doubts = 0;
    }
}

int64_t probes_fuel(const struct thread *thread) {
    const struct probes *own = probes_of(thread);
    uint64_t now = fuel_used(thread);
    if (own->steps != 0 || own->long_at <= now || (own->idled_at != 0 && own->idled_at == now)) {
        return 0;
    }
    uint64_t share = (now - own->idled_at) / IDLE_SHARE;
    uint64_t gap = own->idled_at == 0 ? FUEL_ENDLESS : share > GAP_AFTER_IDLING ? share : GAP_AFTER_IDLING;
    return (int64_t)(own->long_at - now < gap ? own->long_at - now : gap);
}
