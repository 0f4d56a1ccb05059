/* A thread that spins passes the token on at once, since what it waits for cannot happen while it runs.
 *
 * Most such loops say so, with an instruction or a call that is meant for them. The others are found by probes: for a
 * few checkpoints, the thread is stopped at each, to see whether it comes back to the same state. */
#include "engine/core/fuel.h"
#include "engine/runtime/guest.h"
#include "engine/tools/schedule/choice.h"
#include "engine/tools/schedule/turn.h"

enum {
    PROBE_STEPS = 8,
    /* In instructions. A loop that stores may be getting on with something that a probe does not see. */
    GAP_AFTER_SPIN = 1 << 11,
    GAP_AFTER_STORES = 1 << 14,
    GAP_SHARE = 4, /* of the instructions since the last spin, that may be wasted on the next */
    MOST_SPINS_IN_TURN = 1 << 12,
    /* While all threads spin in vain, each spin takes longer, so that a sleeper's deadline comes in fewer. */
    SPINS_PER_SLOWDOWN = 32,
    MOST_SLOWDOWN = 25,
};

static const uint16_t usual_times[] = {[SPIN_PAUSE] = 40, [SPIN_CALL] = 400, [SPIN_LOOP] = 400};

/* A spin is in vain if it took just as many instructions as the last. The longer that goes for all threads, the less
 * there is to gain from a switch. */
void spin_note(struct thread *thread, enum spin spin) {
    struct spinning *own = &schedule_thread(thread)->spinning;
    uint64_t distance = fuel_used(thread) - own->last_at;
    roster->vain_spins = distance == own->last_distance && distance < GAP_AFTER_STORES ? roster->vain_spins + 1 : 0;
    own->last_at += distance;
    own->last_distance = distance;
    own->probe_steps = 0;
    bool hastens = roster->next_deadline != NEVER && !roster->met_outside;
    uint64_t slowdown = hastens ? 1 + roster->vain_spins / SPINS_PER_SLOWDOWN : 1;
    turn_spend(thread, usual_times[spin] * (slowdown < MOST_SLOWDOWN ? slowdown : MOST_SLOWDOWN));
    own->in_turn++;
    if (roster->member_count > 1 && (own->in_turn == MOST_SPINS_IN_TURN ||
                                     UINT64_C(2) * own->in_turn * roster->member_count > roster->vain_spins)) {
        turn_yield(thread, LAG_OF_DOUBTERS);
    }
}

static uint64_t hash_registers(const struct thread *thread) {
    const struct registers *registers = &thread->cpu.registers;
    return hash_words(registers->pc, registers->r, COUNT_OF(registers->r));
}

static uint64_t hash_rest(const struct thread *thread) {
    uint64_t locals[32] = {0};
    guest_read(locals, stack_pointer(&thread->cpu.registers) - sizeof locals / 2, sizeof locals);
    return hash_words(arch_hash_vectors(), locals, COUNT_OF(locals));
}

static void found_spin(struct thread *thread) {
    struct spinning *own = &schedule_thread(thread)->spinning;
    if (thread->fuel.stores == own->stores) {
        own->shortest_gap = GAP_AFTER_SPIN;
        spin_note(thread, SPIN_LOOP);
    } else {
        own->shortest_gap = GAP_AFTER_STORES;
        own->last_at = fuel_used(thread);
        turn_yield(thread, LAG_OF_DOUBTERS);
    }
}

void spin_probe(struct thread *thread) {
    struct spinning *own = &schedule_thread(thread)->spinning;
    if (own->probe_steps++ == 0) {
        own->registers = hash_registers(thread);
        own->rest = hash_rest(thread);
        own->stores = thread->fuel.stores;
    } else if (hash_registers(thread) == own->registers && hash_rest(thread) == own->rest) {
        found_spin(thread);
    } else if (own->probe_steps > PROBE_STEPS) {
        own->probe_steps = 0;
    }
}

int64_t spin_fuel(const struct thread *thread) {
    const struct spinning *own = &schedule_thread(thread)->spinning;
    uint64_t since = fuel_used(thread) - own->last_at;
    if (own->probe_steps != 0 || (own->shortest_gap == GAP_AFTER_SPIN && since == 0)) {
        return 0;
    }
    uint64_t gap = since / GAP_SHARE > own->shortest_gap ? since / GAP_SHARE : own->shortest_gap;
    return own->shortest_gap != 0 ? (int64_t)gap : FUEL_ENDLESS;
}
