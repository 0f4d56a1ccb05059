/* `tally bench`: follows a harness's timers, and counts while they run. See contract/stopwatch.h.
 *
 * A thread can move only itself to another bank. On a schedule, though, every other thread waits in the engine, and so
 * each catches up with the timers when it resumes. */
#include "engine/core/scope.h"
#include "engine/core/state.h"
#include "engine/jit/block.h"
#include "engine/jit/hooks.h"
#include "engine/record/region.h"
#include "engine/runtime/guest.h"
#include "engine/runtime/sys.h"

#include <string.h>

enum { MOST_AWAITED = 4, MEASURED_GENERATIONS = 1 << 15 };

struct timer {
    uint64_t object;
    bool is_open, is_running, has_started;
    unsigned depth;
    struct awaited {
        uint64_t address;
        uint32_t edge;
    } awaited[MOST_AWAITED]; /* returns, the innermost last */
};

struct timing {
    struct timer timer;
    bool has_timer;    /* and so follows no other */
    uint64_t skips_to; /* the return address of an EDGE_SKIP, or 0 */
};

extern struct tool stopwatch_tool;

static struct {
    struct counts_stopwatch *shared;
    struct timer go_timer;
    struct map returns; /* the addresses that have been awaited */
    uint32_t region;    /* the name that is the timer, or NONE */
    uint64_t region_entries;
    uint64_t heap; /* the address of its generation, or 0 */
    uint32_t generations[2];
} stopwatch;

static struct timing *timing_of(const struct thread *thread) {
    return tool_state(&stopwatch_tool, thread);
}

static struct timer *timer_of(const struct thread *thread) {
    return stopwatch.shared->plan.is_for_go ? &stopwatch.go_timer : &timing_of(thread)->timer;
}

/* ---- Who counts ---- */

static bool is_measured_round(void) {
    const struct counts_stopwatch *shared = stopwatch.shared;
    return shared->report.rounds >= shared->plan.first_round && shared->report.rounds <= shared->plan.last_round;
}

static bool should_count(const struct thread *thread) {
    const struct counts_stopwatch *shared = stopwatch.shared;
    const struct timing *timing = timing_of(thread);
    if (timing->skips_to != 0) {
        return false;
    }
    if (stopwatch.region != NONE) { /* what lies inside it counts anyway */
        return !timing->has_timer && region_state(stopwatch.region)->holders != 0;
    }
    return (timing->has_timer ? timing->timer.is_running : shared->running != 0) && is_measured_round() &&
           shared->report.resets >= shared->plan.resets &&
           (shared->plan.ends == 0 || shared->report.ends < shared->plan.ends);
}

static void resume(struct thread *thread) {
    scope_set_timed(thread, should_count(thread));
}

/* ---- Actions ---- */

static uint64_t pass_time(struct thread *thread, uint64_t time) {
    return thread->is_scheduled ? core.clock.read(thread, time) : 0;
}

/* A generation decides the heap's addresses, so those that are measured do not depend on how many came before. */
static void renew_heap(bool is_measured) {
    uint32_t generation = is_measured * MEASURED_GENERATIONS + ++stopwatch.generations[is_measured];
    if (stopwatch.heap != 0) {
        guest_write_locked(stopwatch.heap, &generation, sizeof generation);
    }
}

/* The seed is the round's number, so that a benchmark does not meet its own random keys again. */
static void reseed_go(const struct thread *thread, union counts_edge_hook hook) {
    enum { THREAD_IN_GOROUTINE = 48, CHACHA_SEED = 32, CHACHA_WORDS = 38 }; /* an offset in bytes, then two in words */
    uint64_t go_thread = 0;
    guest_read(&go_thread, thread->cpu.registers.r[arch.go.goroutine] + THREAD_IN_GOROUTINE, sizeof go_thread);
    for (uint64_t i = 0; go_thread != 0 && i < hook.generator_words; i++) {
        bool is_seed = hook.generator_words < CHACHA_WORDS || i == CHACHA_SEED || i >= CHACHA_WORDS;
        uint64_t word = is_seed ? (stopwatch.shared->report.rounds + 1) * UINT64_C(0x9e3779b97f4a7c15) : 0;
        guest_write_locked(go_thread + hook.generator + i * sizeof word, &word, sizeof word);
    }
}

static void set_running(struct timer *timer, bool is_running) {
    stopwatch.shared->running += is_running - timer->is_running;
    timer->is_running = is_running;
}

static void close_timer(struct timer *timer) {
    set_running(timer, false);
    timer->is_open = false;
}

static void open_timer(struct thread *thread, struct timer *timer, uint64_t object) {
    struct counts_stopwatch *shared = stopwatch.shared;
    *timer = (struct timer){object, .is_open = true};
    timing_of(thread)->has_timer |= !shared->plan.is_for_go;
    shared->has_opened = true;
    if (shared->report.rounds <= shared->plan.last_round) {
        shared->report.resets = shared->report.ends = shared->report.span_ns = 0;
    }
    renew_heap(is_measured_round());
}

static void start_timer(struct thread *thread, struct timer *timer) {
    struct counts_stopwatch *shared = stopwatch.shared;
    if (!timer->has_started) {
        shared->began_ns =
            pass_time(thread, shared->report.rounds >= shared->plan.leap_round ? shared->plan.leap_ns : 0);
    }
    timer->has_started = true;
    set_running(timer, true);
}

static void use_iterations(struct thread *thread, const struct timer *timer, unsigned actions) {
    const struct counts_stopwatch_plan *plan = &stopwatch.shared->plan;
    if ((actions & EDGE_SET_FIELD) && plan->iterations != 0) {
        guest_write_locked(timer->object + plan->field, &plan->iterations, sizeof plan->iterations);
    }
    if ((actions & EDGE_SET_ARGUMENT) && is_measured_round() && plan->iterations != 0) {
        thread->cpu.registers.r[arch.arguments[2]] = plan->iterations;
    }
    for (size_t i = 0; (actions & EDGE_ADD_FIELDS) && is_measured_round() && i < COUNT_OF(plan->added_fields); i++) {
        uint64_t word = 0;
        guest_read(&word, timer->object + plan->added_fields[i], sizeof word);
        stopwatch.shared->report.iterations += word;
    }
}

static void act_on_timer(struct thread *thread, struct timer *timer, unsigned actions) {
    struct counts_stopwatch *shared = stopwatch.shared;
    use_iterations(thread, timer, actions);
    if (shared->report.rounds <= shared->plan.last_round) {
        shared->report.resets += (actions & EDGE_RESET) != 0;
        shared->report.ends += (actions & EDGE_END) != 0;
        if (actions & EDGE_RESET) {
            shared->began_ns = pass_time(thread, 0);
            shared->report.span_ns = 0;
        }
        if ((actions & (EDGE_STOP | EDGE_END)) && timer->is_running) {
            shared->report.span_ns = pass_time(thread, 0) - shared->began_ns;
        }
    }
    if (actions & EDGE_STOP) {
        set_running(timer, false);
    }
    if ((actions & EDGE_START) || ((actions & EDGE_START_IF_EVEN) && shared->report.ends % 2 == 0)) {
        start_timer(thread, timer);
    }
    if (actions & EDGE_CLOSE) {
        close_timer(timer);
    }
}

/* ---- Edges ---- */

/* Returns the address that the function will return to, which is visited from now on. */
static uint64_t watch_return(const struct thread *thread) {
    uint64_t address = arch_return_address(&thread->cpu.registers);
    if (map_get(&stopwatch.returns, address) == NONE) {
        *map_place(&stopwatch.returns, address) = true;
        if (block_find(address) != NONE) {
            block_retire(block_find(address));
        }
    }
    return address;
}

static void await_return(struct thread *thread, struct timer *timer, uint32_t edge) {
    if (timer->depth < MOST_AWAITED) {
        timer->awaited[timer->depth++] = (struct awaited){watch_return(thread), edge};
    }
}

/* After a tail call, two functions return at once. */
static void take_returns(struct thread *thread, uint64_t address) {
    struct timer *timer = timer_of(thread);
    if (timing_of(thread)->skips_to == address) {
        timing_of(thread)->skips_to = 0;
    }
    for (unsigned i = timer->depth; i-- > 0;) {
        if (timer->awaited[i].address == address) {
            timer->depth = i;
            if (timer->is_open) {
                act_on_timer(thread, timer, stopwatch.shared->edges[timer->awaited[i].edge].at_return);
            }
        }
    }
}

static void enter(struct thread *thread, union counts_edge_hook hook) {
    uint32_t row = hook.row;
    struct counts_stopwatch *shared = stopwatch.shared;
    const struct counts_edge edge = shared->edges[row];
    const uint64_t *registers = thread->cpu.registers.r;
    uint64_t object = registers[shared->plan.is_for_go ? arch.go.first_argument : arch.arguments[0]];
    struct timer *timer = timer_of(thread);
    if (edge.at_entry & EDGE_SKIP) {
        timing_of(thread)->skips_to = watch_return(thread);
        return;
    }
    if (edge.at_entry & EDGE_NAME_HEAP) {
        stopwatch.heap = registers[arch.arguments[0]];
    }
    if (edge.at_entry & EDGE_RENEW_HEAP) {
        renew_heap(false);
    }
    if ((edge.at_entry & EDGE_HURRY) && !shared->has_opened) {
        pass_time(thread, shared->plan.hurry_ns);
    }
    timing_of(thread)->has_timer |= (edge.at_entry & EDGE_STAND_ASIDE) != 0;
    if (edge.at_entry & EDGE_ROUND) {
        shared->report.rounds++;
        close_timer(timer);
    }
    if ((edge.at_entry & EDGE_OPEN) && !timer->is_open) {
        open_timer(thread, timer, object);
    }
    if (timer->is_open && (!shared->plan.is_for_go || object == timer->object)) {
        shared->report.edges_met |= 1U << row;
        if ((edge.at_entry & EDGE_RESEED) && !timer->has_started) {
            reseed_go(thread, hook);
        }
        if (edge.at_return != 0) {
            await_return(thread, timer, row);
        }
        act_on_timer(thread, timer, edge.at_entry);
    }
}

static void visit(struct thread *thread, uint32_t block) {
    take_returns(thread, block_row(block)->address);
    const struct counts_hook *hook = hooks_find(block, HOOK_EDGE);
    if (hook != NULL) {
        enter(thread, (union counts_edge_hook){hook->value});
    }
    resume(thread);
}

static unsigned mark_block(uint32_t block, unsigned traits) {
    (void)traits;
    bool is_edge =
        hooks_find(block, HOOK_EDGE) != NULL || map_get(&stopwatch.returns, block_row(block)->address) != NONE;
    return is_edge ? BLOCK_VISITED : 0;
}

/* The tool `regions` has served the request. Go's threads serve every goroutine, so none has the region as its own. */
static void follow_region(struct thread *thread, uint32_t block, const uint64_t words[3], uint64_t *result) {
    (void)block, (void)words, (void)result;
    uint64_t entries = stopwatch.region != NONE ? region_row(stopwatch.region)->entries : 0;
    if (entries > stopwatch.region_entries) {
        if (stopwatch.generations[true] == 0) {
            renew_heap(true);
        }
        stopwatch.shared->report.iterations++;
        timing_of(thread)->has_timer |= thread->stack->goroutine == 0;
    }
    stopwatch.region_entries = entries;
    resume(thread);
}

/* ---- Beginnings and ends ---- */

static void inherit(struct thread *child, const struct thread *parent) {
    (void)parent;
    *timing_of(child) = (struct timing){0};
}

static void notice(struct thread *thread, enum happening happening) {
    if (happening == THREAD_FORKED) { /* the timers stay the parent's */
        inherit(thread, NULL);
        stopwatch.go_timer = (struct timer){0};
        stopwatch.region_entries = 0;
    } else if (happening == THREAD_ENDING) {
        close_timer(&timing_of(thread)->timer);
    }
}

static bool start(void) {
    long address = ledger.settings.stopwatch ? sys(SYS_shmat, ledger.settings.repeat.segment) : -1;
    struct counts_repeat_log *log = (struct counts_repeat_log *)address;
    if (sys_failed(address) || memcmp(log->token, ledger.settings.token, sizeof log->token) != 0) {
        return false;
    }
    stopwatch.shared = &log->stopwatch;
    stopwatch.region = NONE;
    if (log->stopwatch.plan.region[0] != '\0') {
        stopwatch.region = region_named(REGION_MARKED, log->stopwatch.plan.region);
        region_state(stopwatch.region)->is_in_function = true;
    }
    hooks_want(&stopwatch_tool, 1 << HOOK_EDGE);
    return true;
}

struct tool stopwatch_tool = {"stopwatch",
                              start,
                              sizeof(struct timing),
                              inherit,
                              notice,
                              .resume = resume,
                              .new_block = mark_block,
                              .visit = visit,
                              .request = follow_region};
