/* `--script`: charges what a thread runs to the line of the script that an interpreter is at.
 *
 * The collector finds probes in the interpreter's machine code, and the log has their registers. So the program runs as
 * it would without this tool. spans.h cuts routes at the probes, frames.h follows calls, tree.h holds the costs, and
 * runtime.h is what each runtime adds. */
#include "engine/core/log.h"
#include "engine/core/state.h"
#include "engine/jit/block.h"
#include "engine/jit/functions.h"
#include "engine/jit/hooks.h"
#include "engine/runtime/guest.h"
#include "engine/runtime/sys.h"
#include "engine/tools/script/runtime.h"
#include "engine/tools/script/tasks.h"

extern struct tool script_tool;

/* Each PROBE_LOADED, by address. No block is cut there, since that would change the estimate of cycles. */
static struct map returns;

const struct script_runtime *runtime_of(enum counts_runtime version) {
    static const struct script_runtime *const runtimes[RUNTIME_COUNT] = {
        [RUNTIME_PYTHON_3_11] = &python_runtime, [RUNTIME_PYTHON_3_12] = &python_runtime,
        [RUNTIME_PYTHON_3_13] = &python_runtime, [RUNTIME_PYTHON_3_14] = &python_runtime,
        [RUNTIME_LUA_5_4] = &lua_runtime,        [RUNTIME_RUBY_3_1] = &ruby_runtime,
        [RUNTIME_RUBY_3_2] = &ruby_runtime,      [RUNTIME_BEAM_23] = &beam_runtime,
    };
    return runtimes[version];
}

/* The thread's own is read first, with the block that comes next, so that no tool misses where its last branch led. */
void read_all_logs(struct thread *thread) {
    log_drain_before(thread, block_find(thread->cpu.registers.pc));
    log_drain_process(thread, false);
}

/* The kernel reads the set before it looks at what to do with it. */
bool is_readable(uint64_t address) {
    enum { NO_SUCH_WAY = -1 };
    return sys(SYS_rt_sigprocmask, NO_SUCH_WAY, address, NULL, sizeof address) == -EINVAL;
}

uint64_t word_at(uint64_t address) {
    uint64_t word = 0;
    return guest_read(&word, address, sizeof word) ? word : 0;
}

/* ---- Reading the log ---- */

#define ALWAYS_INLINE static inline __attribute__((always_inline))

static __attribute__((noinline)) void change_frames(struct frames *frames, const struct batch *batch,
                                                    const struct log_record *record, const struct span *span) {
    uint64_t first = record_value(record, span->first);
    if (span->start == PROBE_ENTER) {
        frames_enter_loop(frames, first);
    } else if (span->start == PROBE_LEAVE || span->start == START_LEAP) {
        frames_unwind(frames, batch, first);
        if (span->start == START_LEAP && mixes_stacks()) {
            mixed_leap(&frames->mixed, first);
        }
    } else if (span->start == PROBE_RESUME) {
        tasks_resume(frames, batch, first);
    } else if (span->start == PROBE_END) {
        tasks_end(frames, first);
    } else if (span->start >= PROBE_STEP) {
        tasks_arrive(frames, batch, span->runtime, first);
        if (span->start != PROBE_STEP && first - frames->top->start < frames->top->size) {
            tasks_expect_move(frames, span->start);
        }
    } else {
        frames_arrive(frames, batch, span->runtime, record_value(record, span->second), first);
    }
}

/* The cell that a probe shows, if the frames stay as they are; else NULL. `cell` is the one so far. */
ALWAYS_INLINE cell_t *stay_in_frame(struct frames *frames, cell_t *cell, const struct log_record *record,
                                    const struct span *span) {
    const struct frame *top = frames->top;
    uint64_t offset = record_value(record, span->first) - top->start;
    if (span->start == PROBE_PLACE) {
        return record_value(record, span->second) == top->key && offset < top->size ? frame_cell(top, offset) : NULL;
    }
    if (span->start == PROBE_FETCH) {
        offset += record_value(record, span->second) * span->scale;
        return offset < top->size ? frame_cell(top, offset) : cell;
    }
    if (span->start < PROBE_STEP || span->start > PROBE_RETURN || offset >= top->size) {
        return NULL;
    }
    if (span->start != PROBE_STEP) {
        tasks_expect_move(frames, span->start);
    }
    return frame_cell(top, offset);
}

/* Returns the span's cell. The top frame's own is brought up to date only before the frames change. */
ALWAYS_INLINE cell_t *begin_span(struct frames *frames, const struct batch *batch, cell_t *cell,
                                 const struct log_record *record, const struct span *span) {
    cell_t *next = span->start == START_PLAIN ? cell : stay_in_frame(frames, cell, record, span);
    if (__builtin_expect(next != NULL, true)) {
        return next;
    }
    frames->top->cell = cell;
    change_frames(frames, batch, record, span);
    return frames->top->cell;
}

static uint64_t amount_of_event(const struct log_record *record, const struct span_detail *detail) {
    return detail->event == EVENT_REP_ITERATIONS ? record_iterations(record, &detail->iterations) : 1;
}

static __attribute__((noinline)) void charge_event(struct frames *frames, const struct batch *batch, const cell_t *cell,
                                                   const struct log_record *record, const struct span *span) {
    const struct span_detail *detail = span_detail(span);
    tree_add_amount(&frames->tree, batch, cell, detail->event, amount_of_event(record, detail));
}

ALWAYS_INLINE void add_cost(cell_t *sum, const cell_t *cost) {
    sum->packed[0] += cost->packed[0];
    sum->packed[1] += cost->packed[1];
}

/* For a run with no other option, which is the one that has to be fast. Costs wait in registers until the line changes.
 */
static __attribute__((noinline)) void read_plainly(struct frames *frames, struct batch *batch) {
    cell_t *cell = frames->top->cell, owed = {0};
    for (const struct log_record *record = batch->first, *end = batch->end; record != end;
         record = record_next(record)) {
        const struct span *span = batch_summary(batch, &script_tool, record->route);
        add_cost(&owed, &span->cost);
        while (!span++->is_last) {
            cell_t *next = begin_span(frames, batch, cell, record, span);
            if (next != cell) {
                tree_charge(&frames->tree, batch, cell, &owed);
                owed = (cell_t){0};
                cell = next;
            }
            add_cost(&owed, &span->cost);
            if (__builtin_expect(span->has_event, false)) {
                charge_event(frames, batch, cell, record, span);
            }
        }
        if (__builtin_expect(owed.packed[0] & CELL_HALF_FULL / 2, false)) {
            tree_charge(&frames->tree, batch, cell, &owed);
            owed = (cell_t){0};
        }
    }
    tree_charge(&frames->tree, batch, cell, &owed);
    frames->top->cell = cell;
}

/* For a batch of which nothing is charged, such as a harness's start-up. */
static __attribute__((noinline)) void follow_frames(struct frames *frames, struct batch *batch) {
    cell_t *cell = frames->top->cell;
    for (const struct log_record *record = batch->first; record != batch->end; record = record_next(record)) {
        for (const struct span *span = batch_summary(batch, &script_tool, record->route); !span++->is_last;) {
            cell = begin_span(frames, batch, cell, record, span);
        }
    }
    frames->top->cell = cell;
}

/* The findings from the batch's first up to `end` are the span's. */
ALWAYS_INLINE void charge_span(struct frames *frames, const struct batch *batch, cell_t *cell,
                               const struct log_record *record, const struct span *span, const struct finding *end) {
    tree_charge(&frames->tree, batch, cell, &span->cost);
    if (span->has_event) {
        charge_event(frames, batch, cell, record, span);
    }
    for (const struct finding *finding = batch->findings; finding != end; finding++) {
        unsigned event = LEDGER_ROWS(COUNTERS, counter)[finding->counter].event;
        tree_add_amount(&frames->tree, batch, cell, event, finding->amount);
    }
}

static void count_again(struct frames *frames, const struct batch *batch, const struct log_record *record,
                        const struct span_detail *detail, const struct finding *end) {
    uint64_t *counters = chosen_counters(&frames->chosen, batch);
    if (detail->counter != NONE) {
        counters[detail->counter]++;
    }
    if (detail->event == EVENT_REP_ITERATIONS) {
        counters[detail->iterations.counter] += amount_of_event(record, detail);
    }
    for (const struct finding *finding = batch->findings; finding != end; finding++) {
        counters[finding->counter] += finding->amount;
    }
}

static void read_span(struct frames *frames, struct batch *batch, const struct log_record *record,
                      const struct span *span) {
    cell_t *cell = begin_span(frames, batch, frames->top->cell, record, span);
    frames->top->cell = cell;
    const struct span_detail *detail = span_detail(span);
    const struct finding *end = batch->findings;
    while (end->record == record && end->step < detail->end_step) {
        end++;
    }
    bool is_charged = frame_is_charged(frames->top, batch);
    if (is_charged && frames->top != frames->all) { /* what ran outside any script is known as the rest */
        charge_span(frames, batch, cell, record, span, end);
    }
    if (is_charged && bank_is_left_out(batch->bank)) {
        count_again(frames, batch, record, detail, end);
    }
    if (mixes_stacks()) {
        cell = mixed_begin_span(&frames->mixed, &frames->tree, batch, detail, is_charged);
        if (is_charged) {
            charge_span(frames, batch, cell, record, span, end);
        }
        if (detail->end != END_PLAIN) {
            mixed_end_span(&frames->mixed, record, detail);
        }
    }
    batch->findings = end;
}

static void read_batch(struct batch *batch) {
    struct frames *frames = tool_state(&script_tool, batch->thread);
    if (core.readers[1] == NULL && !mixes_stacks() && !bank_is_left_out(batch->bank)) {
        read_plainly(frames, batch);
        return;
    }
    if (!mixes_stacks() && bank_is_left_out(batch->bank) && ledger.settings.script.only_in[0] == '\0') {
        follow_frames(frames, batch);
        return;
    }
    for (const struct log_record *record = batch->first; record != batch->end; record = record_next(record)) {
        const struct span *span = batch_summary(batch, &script_tool, record->route);
        do {
            read_span(frames, batch, record, span);
        } while (!span++->is_last);
    }
}

/* ---- The tool ---- */

static void notice(struct thread *thread, enum happening happening) {
    struct frames *frames = tool_state(&script_tool, thread);
    if (happening == THREAD_STARTED) {
        tasks_suspend(frames);
        frames_begin(frames);
    } else if (happening == THREAD_FORKED) {
        trees_clear_counts();
    } else if (happening == THREAD_ENDING) {
        chosen_release(&frames->chosen);
    } else if (happening == HANDLER_ENTERED && mixes_stacks()) {
        mixed_enter_handler(&frames->mixed, stack_pointer(&thread->cpu.registers));
    } else if (happening == HANDLER_RETURNED && mixes_stacks()) {
        mixed_leave_handler(&frames->mixed);
    }
}

static bool start(void) {
    if (ledger.settings.script.is_on) {
        hooks_want(&script_tool, 1 << HOOK_PROBE);
    }
    return ledger.settings.script.is_on;
}

/* With --calls, the tool of that name has asked for the bounds of functions already. */
static void edit_launch(struct launch *launch) {
    if (!ledger.settings.script.is_unasked) {
        jits_edit_launch(launch);
    }
    if (mixes_stacks()) {
        hooks_want(&script_tool, 1 << HOOK_FUNCTION);
    }
}

static bool take_hook(uint32_t mapping, const struct counts_hook *hook) {
    if (hook->kind == HOOK_FUNCTION) {
        return functions_add(mapping, hook);
    }
    union counts_probe probe = {hook->value};
    if (runtime_of(probe.runtime)->suspends_frames) {
        frames_expect_suspensions();
    }
    if (probe.role == PROBE_SYMBOL) {
        runtime_of(probe.runtime)->take_symbol(probe, hook->address);
        return false;
    }
    if (probe.role == PROBE_LOADED) {
        *map_place(&returns, hook->address) = probe.value;
        return false;
    }
    if (probe.role < FIRST_VISITED_PROBE) {
        probes_add(mapping, hook->address, probe);
    }
    return probe.role >= FIRST_VISITED_PROBE || ledger.settings.only_in_functions;
}

static bool find_visited(uint32_t block, union counts_probe *probe) {
    const struct counts_hook *hook = hooks_find(block, HOOK_PROBE);
    bool may_end_load = returns.count != 0 && block_row(block)->ending == ENDING_RETURN;
    uint32_t at_end = may_end_load ? map_get(&returns, block_last_instruction(block).address) : NONE;
    probe->value = at_end != NONE ? at_end : hook != NULL ? hook->value : 0;
    return probe->role >= FIRST_VISITED_PROBE;
}

static unsigned mark_block(uint32_t block, unsigned traits) {
    (void)traits;
    return find_visited(block, &(union counts_probe){0}) ? BLOCK_VISITED : 0;
}

static void visit(struct thread *thread, uint32_t block) {
    union counts_probe probe;
    if (!find_visited(block, &probe)) {
        return;
    }
    if (probe.role == PROBE_SUSPEND) {
        log_drain_before(thread, block);
        tasks_suspend(tool_state(&script_tool, thread));
    } else {
        runtime_of(probe.runtime)->visit(thread, probe);
    }
}

struct tool script_tool = {"script",
                           start,
                           sizeof(struct frames),
                           .notice = notice,
                           .take_hook = take_hook,
                           .new_block = mark_block,
                           .visit = visit,
                           .wants = probes_want,
                           .prepare = probes_cut_route,
                           .read = read_batch,
                           .may_lag = true,
                           .filter = jits_filter,
                           .edit_launch = edit_launch};
