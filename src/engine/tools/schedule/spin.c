/* A thread that spins passes the token on at once, since what it waits for cannot happen while it runs.
 *
 * Most such loops say so, with an instruction or a call that is meant for them. probes.c finds the others. */
#include "engine/core/fuel.h"
#include "engine/tools/schedule/choice.h"
#include "engine/tools/schedule/turn.h"

enum {
    MOST_SPINS_IN_TURN = 1 << 12,
    /* In instructions. */
    LONGEST_VAIN_SPIN = 1 << 14,
    LONGEST_DELAY_LOOP = 4, /* which has hardly room both to count and to look at memory */
    MOST_DELAYS_IN_TURN = 1 << 7,
    /* While all threads spin in vain, each spin takes longer, so that a sleeper's deadline comes in fewer. */
    SPINS_PER_SLOWDOWN = 32,
    MOST_SLOWDOWN = 25,
};

static const uint16_t usual_times[] = {[SPIN_PAUSE] = 40, [SPIN_CALL] = 400, [SPIN_LOOP] = 400};

/* Such a thread is not yet looking at what it waits for. If it gave way, each pause would cost a turn of all others. */
static bool only_delays(struct thread *thread) {
    struct spinning *own = &schedule_thread(thread)->spinning;
    uint64_t before = own->registers_at_pause;
    own->registers_at_pause = hash_words(0, thread->cpu.registers.r, COUNT_OF(thread->cpu.registers.r));
    bool counts = own->last_distance <= LONGEST_DELAY_LOOP && own->registers_at_pause != before;
    return (own->last_distance == 1 || counts) && own->in_turn < MOST_DELAYS_IN_TURN;
}

/* The longer all threads have spun in vain, the less there is to gain from a switch. */
static bool should_give_way(const struct spinning *own) {
    return roster->member_count > 1 && (own->in_turn == MOST_SPINS_IN_TURN || roster->next_deadline <= roster->now ||
                                        UINT64_C(2) * own->in_turn * roster->member_count > roster->vain_spins);
}

/* A spin is in vain if it took just as many instructions as the last. */
void spin_note(struct thread *thread, enum spin spin) {
    struct spinning *own = &schedule_thread(thread)->spinning;
    uint64_t distance = fuel_used(thread) - own->last_at;
    roster->vain_spins = distance == own->last_distance && distance < LONGEST_VAIN_SPIN ? roster->vain_spins + 1 : 0;
    own->last_at += distance;
    own->last_distance = distance;
    schedule_thread(thread)->probes.steps = 0;
    bool hastens = roster->next_deadline != NEVER && !roster->met_outside;
    uint64_t slowdown = hastens ? 1 + roster->vain_spins / SPINS_PER_SLOWDOWN : 1;
    turn_spend(thread, usual_times[spin] * (slowdown < MOST_SLOWDOWN ? slowdown : MOST_SLOWDOWN));
    own->in_turn++;
    if (!(spin == SPIN_PAUSE && only_delays(thread)) && should_give_way(own)) {
        turn_yield(thread, LAG_OF_DOUBTERS);
    }
}
