/* `--calls`: follows each thread from one calling context to the next, and charges them.
 *
 * It keeps no stack. A call notes its context in a shadow of the word that holds the return address, and a return reads
 * the shadow of the word that it pops. So frames that longjmp or an exception skips need no cleaning up, and every
 * coroutine and signal stack has its frames where they belong. Each thread has its own shadows. */
#include "engine/core/state.h"
#include "engine/jit/block.h"
#include "engine/jit/hooks.h"
#include "engine/linux/state.h"
#include "engine/runtime/lock.h"
#include "engine/tools/calls/held.h"

/* ---- Spans: the parts of a route that each run in one context ---- */

enum span_end {
    END_PLAIN,
    END_INDIRECT_JUMP,
    END_CALL,
    END_RETURN,
    END_LOADING_SP,
    END_ITERATED,
    END_SYSCALL,
    END_RARE,
};

struct span {
    uint64_t packed[2];
    struct destination start;
    /* Of the address that matters to a branch. `index` is a row of `calls.iterations` for END_ITERATED, and an event or
     * NONE for END_RARE and END_LOADING_SP. */
    struct source source;
    uint32_t site;  /* of its last instruction */
    uint16_t steps; /* of the route, up to the span's end */
    uint8_t end;
    bool is_last;
};

extern struct tool calls_tool;

static struct {
    struct array iterations, shadows;
    bool has_scheduler;
    unsigned readers;   /* threads that follow a log without the lock */
    bool is_holding_up; /* new ones, for a pruning */
    struct map sites;   /* by the address of a branch */
} calls;

/* Blocks overlap, so the first that was seen to end with a branch stands for all that do. */
static uint32_t site_of(const struct step *step) {
    if (!ledger.settings.call_sites || step->ending == ENDING_PLAIN || step->ending >= ENDING_RETURN) {
        return NONE;
    }
    uint32_t *site = map_place(&calls.sites, step->instruction.address);
    uint32_t mapping = block_row(step->block)->mapping;
    if (*site == NONE || block_row(*site)->mapping != mapping || mapping_row(mapping)->kind == MAPPING_ANONYMOUS) {
        *site = step->block;
    }
    return *site;
}

static enum span_end end_of(const struct step *step) {
    static const uint8_t of_ending[ENDING_COUNT] = {
        [ENDING_CALL] = END_CALL,     [ENDING_INDIRECT_CALL] = END_CALL, [ENDING_INDIRECT_JUMP] = END_INDIRECT_JUMP,
        [ENDING_RETURN] = END_RETURN, [ENDING_SYSCALL] = END_SYSCALL,
    };
    const struct form *form = &step->instruction.form;
    if (form->kind == FORM_ITERATED) {
        return END_ITERATED;
    }
    if (form->traits & TRAIT_LOADS_SP) {
        return END_LOADING_SP;
    }
    return form->shape & SHAPE_RARE ? END_RARE : of_ending[step->ending];
}

static void want_stack_pointer(const struct instruction *instruction, struct wants *wants) {
    enum counts_ending ending = form_ending(&instruction->form);
    wants->before |= ending >= ENDING_CALL && ending <= ENDING_RETURN ? 1U << arch.stack_pointer : 0;
}

static void add_step(struct span *span, const struct step *step) {
    if (step->completed) {
        counts_pack_events(span->packed, counts_instruction_events(step->instruction.form.shape, step->ending));
    }
    span->end = end_of(step);
    span->site = site_of(step);
    if (span->end == END_ITERATED) {
        span->source.index = calls.iterations.count;
        *ARRAY_PUSH(&calls.iterations, struct iterations) = step->iterations;
    } else if (span->end == END_RARE || span->end == END_LOADING_SP) {
        uint8_t shape = step->instruction.form.shape;
        span->source.index = shape & SHAPE_RARE ? counts_rare_event(shape) : NONE;
    } else if (span->end != END_PLAIN) {
        /* A call pushes below the stack pointer. A jump that stands in for a return has popped already. */
        span->source = step->before[arch.stack_pointer];
        span->source.offset -= span->end == END_RETURN ? 0 : arch.call_pushes;
    }
}

static const void *cut_into_spans(const struct route *route) {
    struct span *first = NULL;
    struct span *span = NULL;
    struct function_place place = {0};
    for (unsigned i = 0; i < route->length; i++) {
        const struct step *step = &route->steps[i];
        if (step->index == 0 || step->instruction.address >= place.end) {
            place = functions_find(step->block, step->instruction.address);
        }
        if (span == NULL || span->end != END_PLAIN || span->start.function != place.function) {
            span = summary_allocate(sizeof *span);
            span->start = (struct destination){
                place.function, step->block,    hash_bytes(0, &place.function, sizeof place.function) >> 32,
                step->index,    place.is_entry, place.is_stub};
            first = first != NULL ? first : span;
        }
        place.is_entry = false;
        add_step(span, step);
        span->steps = i + 1;
        span->is_last = i + 1 == route->length;
    }
    return first;
}

/* ---- Shadows of the program's stacks ---- */

/* What a frame's `function` can be, below FIRST_FUNCTION. */
enum { UNWRITTEN, CALLING, LEAPING, INTERRUPTED, INTERRUPTED_AFTER_LOAD };

struct frame {
    uint32_t context;
    uint32_t function; /* the context's; if the next span has another, control has moved */
};

enum { SHADOWED = 4 << 10, SHADOW_FRAMES = SHADOWED / sizeof(uint64_t), RECENT_SHADOWS = 64, MOST_SHADOWS = 1 << 16 };

struct shadow {
    struct frame frames[SHADOW_FRAMES];
};

struct position {
    struct frame frame;
    uint32_t left;  /* the context that a return or leap has just left, or NONE */
    bool loaded_sp; /* since the last call or return */
    uint32_t site;  /* of the last span */
};

struct caller {
    struct shadow spare; /* stands for all further pages once there are MOST_SHADOWS */
    struct recent_shadow {
        uint64_t page; /* its last address */
        struct shadow *shadow;
    } recent[RECENT_SHADOWS];
    struct map shadows_by_page;
    struct position position;
    struct tree tree;
};

static __attribute__((cold)) struct shadow *find_shadow(struct caller *caller, const struct batch *batch,
                                                        uint64_t address) {
    uint32_t row = map_get(&caller->shadows_by_page, address / SHADOWED);
    if (row == NONE) {
        batch_lock(batch);
        if (calls.shadows.count < MOST_SHADOWS) {
            row = *map_place(&caller->shadows_by_page, address / SHADOWED) = calls.shadows.count;
            ARRAY_PUSH(&calls.shadows, struct shadow);
        }
        batch_unlock(batch);
    }
    return row != NONE ? (struct shadow *)calls.shadows.rows + row : &caller->spare;
}

static inline struct frame *frame_at(struct caller *caller, const struct batch *batch, uint64_t address) {
    struct recent_shadow *recent = &caller->recent[address / SHADOWED % RECENT_SHADOWS];
    if (__builtin_expect(recent->page != (address | (SHADOWED - 1)), false)) {
        *recent = (struct recent_shadow){address | (SHADOWED - 1), find_shadow(caller, batch, address)};
    }
    return &recent->shadow->frames[address / sizeof(uint64_t) % SHADOW_FRAMES];
}

/* ---- Reading ---- */

/* After a return or a leap, `frame` is only what the shadow suggests. It stands if it fits where control went. */
static __attribute__((noinline)) uint32_t come_back(struct caller *caller, const struct batch *batch,
                                                    struct frame frame, uint32_t left, const struct destination *to) {
    bool leapt = frame.function == LEAPING;
    uint32_t expected = leapt ? context_function(frame.context) : frame.function;
    if (leapt && to->is_entry && calls.has_scheduler) {
        return tree_move(&caller->tree, batch, NONE, NONE, MOVE_CALL, to);
    }
    if (leapt && to->function == context_function(left)) {
        return left;
    }
    if (leapt && to->function == expected && !to->is_entry) {
        return frame.context;
    }
    bool runs_on = !leapt && to->is_entry && to->function == expected + 1; /* its caller ended with the call */
    if (runs_on || (expected & to->function & FUNCTION_UNBOUNDED)) {
        return tree_move(&caller->tree, batch, frame.context, NONE, MOVE_JUMP, to);
    }
    return tree_move(&caller->tree, batch, left, NONE, leapt ? MOVE_LEAP : MOVE_RETURN, to);
}

static inline uint32_t arrive(struct caller *caller, const struct batch *batch, const struct position *position,
                              const struct destination *to) {
    if (__builtin_expect(position->frame.function == CALLING, true)) {
        return tree_move(&caller->tree, batch, position->frame.context, position->site, MOVE_CALL, to);
    }
    if (position->left == NONE) {
        return tree_move(&caller->tree, batch, position->frame.context, position->site, MOVE_JUMP, to);
    }
    return come_back(caller, batch, position->frame, position->left, to);
}

static void add_amount(struct caller *caller, const struct batch *batch, uint32_t context, unsigned event,
                       uint64_t amount) {
    if (amount != 0) {
        tree_sum(&caller->tree, batch, context)->events[event] += amount;
    }
}

static __attribute__((cold)) void charge_end(struct caller *caller, const struct batch *batch, uint32_t context,
                                             const struct log_record *record, const struct span *span) {
    if (span->end == END_ITERATED) {
        const struct iterations *iterations = ARRAY_AT(&calls.iterations, struct iterations, span->source.index);
        add_amount(caller, batch, context, EVENT_REP_ITERATIONS, record_iterations(record, iterations));
    } else {
        add_amount(caller, batch, context, span->end == END_SYSCALL ? EVENT_SYSCALLS : span->source.index, 1);
    }
}

static __attribute__((noinline)) const struct finding *charge_findings(struct caller *caller, const struct batch *batch,
                                                                       uint32_t context, const struct finding *finding,
                                                                       const struct span *span) {
    for (const struct log_record *record = finding->record; finding->record == record && finding->step < span->steps;
         finding++) {
        add_amount(caller, batch, context, LEDGER_ROWS(COUNTERS, counter)[finding->counter].event, finding->amount);
    }
    return finding;
}

/* The loops below are made twice, for a `charged` that is true and one that is false. */
#define ALWAYS_INLINE static inline __attribute__((always_inline))

ALWAYS_INLINE void begin_span(struct caller *caller, const struct batch *batch, struct position *position,
                              const struct span *span, bool charged) {
    uint64_t entries = 0;
    if (span->start.function != position->frame.function) {
        uint32_t answer = arrive(caller, batch, position, &span->start);
        position->frame = (struct frame){answer & ~CONTEXT_CALLED, span->start.function};
        entries = answer & CONTEXT_CALLED ? COUNTS_ONE_ENTRY : 0;
    }
    position->left = NONE;
    if (charged) {
        struct counts_context *row = context_row(position->frame.context);
        row->packed[0] += span->packed[0];
        row->packed[1] += span->packed[1] + entries;
        if (__builtin_expect(counts_packed_is_half_full(row->packed), false)) {
            tree_carry(&caller->tree, batch, position->frame.context);
        }
    }
}

ALWAYS_INLINE void end_span(struct caller *caller, const struct batch *batch, struct position *position,
                            const struct log_record *record, const struct span *span, bool charged) {
    uint32_t context = position->frame.context;
    if (span->end <= (position->loaded_sp ? END_PLAIN : END_INDIRECT_JUMP)) {
        return;
    }
    if (span->end == END_CALL) {
        *frame_at(caller, batch, record_value(record, span->source)) = position->frame;
        *position = (struct position){{context, CALLING}, NONE, false};
    } else if (span->end == END_RETURN) {
        *position = (struct position){*frame_at(caller, batch, record_value(record, span->source)), context, false};
    } else if (span->end == END_INDIRECT_JUMP) {
        const struct frame *frame = frame_at(caller, batch, record_value(record, span->source));
        uint32_t suggested = frame->function >= FIRST_FUNCTION ? frame->context : NONE;
        *position = (struct position){{suggested, LEAPING}, context, false};
    } else if (span->end == END_LOADING_SP) {
        position->loaded_sp = true;
        if (charged && span->source.index != NONE) {
            charge_end(caller, batch, context, record, span);
        }
    } else if (charged) {
        charge_end(caller, batch, context, record, span);
    }
}

ALWAYS_INLINE void follow(struct caller *caller, struct batch *batch, bool charged) {
    struct position position = caller->position;
    const struct finding *finding = batch->findings;
    for (const struct log_record *record = batch->first, *end = batch->end; record != end;
         record = record_next(record)) {
        const struct span *span = batch_summary(batch, &calls_tool, record->route);
        do {
            begin_span(caller, batch, &position, span, charged);
            if (charged && __builtin_expect(finding->record == record, false)) {
                finding = charge_findings(caller, batch, position.frame.context, finding, span);
            }
            end_span(caller, batch, &position, record, span, charged);
            position.site = span->site;
        } while (!span++->is_last);
    }
    caller->position = position;
}

/* ---- Pruning ---- */

static void keep_frames(const struct pruning *pruning, struct tree *tree, struct frame *frames, size_t count) {
    for (struct frame *frame = frames; frame < frames + count; frame++) {
        frame->context = frame->function != UNWRITTEN ? pruning_keep(pruning, tree, frame->context) : frame->context;
    }
}

static void prune_caller(const struct pruning *pruning, struct caller *caller) {
    struct tree *tree = &caller->tree;
    tree_empty(tree);
    keep_frames(pruning, tree, &caller->position.frame, 1);
    caller->position.left = pruning_keep(pruning, tree, caller->position.left);
    keep_frames(pruning, tree, caller->spare.frames, SHADOW_FRAMES);
    for (uint32_t i = 0; i < caller->shadows_by_page.capacity; i++) {
        const struct map_slot *slot = &caller->shadows_by_page.slots[i];
        if (slot->key != 0) {
            keep_frames(pruning, tree, ARRAY_AT(&calls.shadows, struct shadow, slot->value)->frames, SHADOW_FRAMES);
        }
    }
}

/* A batch that came with the lock must not let go of it, and so cannot wait for other readers. */
static void prune(bool may_wait) {
    if (may_wait) {
        for (calls.is_holding_up = true; calls.readers != 0;) {
            engine_yield();
        }
        calls.is_holding_up = false;
    }
    struct pruning pruning;
    if (calls.readers != 0 || !contexts_need_pruning()) {
        return;
    }
    held_lift();
    if (!pruning_begin(&pruning)) {
        held_restore(NULL);
        return;
    }
    for (const struct thread *thread = core.threads; thread != NULL; thread = thread->next) {
        if (tool_state(&calls_tool, thread) != NULL) {
            prune_caller(&pruning, tool_state(&calls_tool, thread));
        }
    }
    held_restore(&pruning);
    pruning_end(&pruning);
}

/* ---- Batches ---- */

static void begin_reading(const struct batch *batch) {
    if (!batch->locked) {
        engine_lock();
        while (calls.is_holding_up) {
            engine_yield();
        }
        calls.readers++;
        engine_unlock();
    }
}

static void end_reading(const struct batch *batch) {
    batch_lock(batch);
    calls.readers -= !batch->locked;
    if (contexts_need_pruning() && !calls.is_holding_up) {
        prune(!batch->locked);
    }
    batch_unlock(batch);
}

/* Outside the chosen functions nothing is charged, but their callers must still be known. */
static void read_batch(struct batch *batch) {
    struct caller *state = tool_state(&calls_tool, batch->thread);
    begin_reading(batch);
    if (!bank_is_left_out(batch->bank)) {
        follow(state, batch, true);
    } else {
        follow(state, batch, false);
    }
    end_reading(batch);
}

/* ---- Stacks that move, or pass to another thread ---- */

static void carry(struct thread *thread, const struct thread *from, struct range frames, uint64_t distance) {
    struct caller *caller = tool_state(&calls_tool, thread);
    const struct caller *giver = tool_state(&calls_tool, from);
    const struct batch batch = {.locked = true};
    const struct shadow *shadow = NULL;
    for (uint64_t at = frames.start; giver != NULL && at < frames.end; at += sizeof(uint64_t)) {
        if (at == frames.start || at % SHADOWED < sizeof(uint64_t)) {
            uint32_t row = map_get(&giver->shadows_by_page, at / SHADOWED);
            shadow = row != NONE ? (struct shadow *)calls.shadows.rows + row : NULL;
        }
        struct frame frame = shadow != NULL ? shadow->frames[at / sizeof(uint64_t) % SHADOW_FRAMES] : (struct frame){0};
        if (giver != caller && frame.function != UNWRITTEN) {
            frame.context = tree_adopt(&caller->tree, &batch, frame.context);
        }
        *frame_at(caller, &batch, at + distance) = frame;
    }
}

/* ---- Signals: the interrupted function calls the handler, and then the code that makes the sigreturn call ---- */

/* The position waits in the shadow of the signal's frame, at `address`: a word above the handler's first stack pointer.
 */
static void enter_handler(struct caller *caller, const struct batch *batch, uint64_t address) {
    struct position old = caller->position;
    bool has_arrived = old.left == NONE || old.frame.function >= FIRST_FUNCTION;
    struct frame calling = {has_arrived ? old.frame.context : old.left, CALLING};
    *frame_at(caller, batch, address - sizeof(uint64_t)) = calling;
    *frame_at(caller, batch, address) = (struct frame){old.left, INTERRUPTED + old.loaded_sp};
    *frame_at(caller, batch, address + sizeof(uint64_t)) = old.frame;
    *frame_at(caller, batch, address + 2 * sizeof(uint64_t)) = (struct frame){old.site, UNWRITTEN};
    caller->position = (struct position){calling, NONE, false, NONE};
}

static void leave_handler(struct caller *caller, const struct batch *batch, uint64_t address) {
    struct frame saved = *frame_at(caller, batch, address);
    struct frame frame = *frame_at(caller, batch, address + sizeof(uint64_t));
    uint32_t site = frame_at(caller, batch, address + 2 * sizeof(uint64_t))->context;
    if (saved.function == INTERRUPTED || saved.function == INTERRUPTED_AFTER_LOAD) {
        caller->position = (struct position){frame, saved.context, saved.function == INTERRUPTED_AFTER_LOAD, site};
    }
}

static void notice(struct thread *thread, enum happening happening) {
    struct caller *caller = tool_state(&calls_tool, thread);
    const struct batch batch = {.locked = true};
    if (happening == THREAD_STARTED || happening == SCHEDULER_ENTERED) {
        calls.has_scheduler |= happening == SCHEDULER_ENTERED;
        caller->position = (struct position){{NONE, CALLING}, NONE, false, NONE};
    } else if (happening == HANDLER_ENTERED) {
        enter_handler(caller, &batch, stack_pointer(&thread->cpu.registers) + sizeof(uint64_t));
    } else if (happening == HANDLER_RETURNED) {
        leave_handler(caller, &batch, stack_pointer(&thread->cpu.registers) + sizeof(uint64_t) - arch.call_pushes);
    } else if (happening == THREAD_FORKED) {
        contexts_clear_counts();
        held_forget();
        calls.readers = calls.is_holding_up = 0;
    }
}

static struct held_context *hold_context(struct thread *thread) {
    struct caller *caller = tool_state(&calls_tool, thread);
    struct frame frame = caller->position.frame;
    return frame.function >= FIRST_FUNCTION && frame.context != NONE ? held_find(&caller->tree, frame.context) : NULL;
}

static bool start(void) {
    if (ledger.settings.max_contexts != 0) {
        hooks_want(&calls_tool, 1 << HOOK_FUNCTION);
        process.sees_fatal_signals = true;
    }
    return ledger.settings.max_contexts != 0;
}

struct tool calls_tool = {"calls",
                          start,
                          sizeof(struct caller),
                          .notice = notice,
                          .carry = carry,
                          .hold_context = hold_context,
                          .take_hook = functions_add,
                          .wants = want_stack_pointer,
                          .prepare = cut_into_spans,
                          .read = read_batch,
                          .may_lag = true};
