/* The observer behind --calls: follows each thread from one calling context to the next, and charges them.
 *
 * It keeps no stack. A call notes its context in a shadow of the word that holds the return address, and a return reads
 * the shadow of the word that it pops. So frames that longjmp or an exception skips need no cleaning up, and every
 * coroutine and signal stack has its frames where they belong. */
#include "engine/hooks.h"
#include "engine/linux/sys.h"
#include "engine/observe/contexts.h"

/* ---- Legs: the parts of a route that each run in one context ---- */

enum leg_end {
    END_PLAIN,
    END_INDIRECT_JUMP,
    END_CALL,
    END_RETURN,
    END_LOADING_RSP,
    END_REPEAT,
    END_SYSCALL,
    END_PREFETCH,
};

struct leg {
    uint64_t lanes[2];
    struct destination start;
    struct source source; /* of the address that matters to a branch; for END_REPEAT, `index` is a row of `repeats` */
    uint16_t steps;       /* of the route, up to the leg's end */
    uint8_t end;
    bool is_last;
};

static struct array repeats;

static enum leg_end end_of(const struct step *step) {
    static const uint8_t of_ending[ENDING_COUNT] = {
        [ENDING_CALL] = END_CALL,     [ENDING_INDIRECT_CALL] = END_CALL, [ENDING_INDIRECT_JUMP] = END_INDIRECT_JUMP,
        [ENDING_RETURN] = END_RETURN, [ENDING_SYSCALL] = END_SYSCALL,
    };
    const struct form *form = &step->instruction.form;
    if (form->kind == FORM_REP) {
        return END_REPEAT;
    }
    if (form->traits & TRAIT_LOADS_RSP) {
        return END_LOADING_RSP;
    }
    return form->shape & SHAPE_PREFETCH ? END_PREFETCH : of_ending[step->ending];
}

static void want_stack_pointer(const struct instruction *instruction, struct wants *wants) {
    enum counts_ending ending = form_ending(&instruction->form);
    wants->before |= ending >= ENDING_CALL && ending <= ENDING_RETURN ? 1 << RSP : 0;
}

static void add_step(struct leg *leg, const struct step *step) {
    if (step->completed) {
        counts_pack_events(leg->lanes, counts_instruction_events(step->instruction.form.shape, step->ending));
    }
    leg->end = end_of(step);
    if (leg->end == END_REPEAT) {
        leg->source.index = repeats.count;
        *ARRAY_PUSH(&repeats, struct repeat) = step->repeat;
    } else if (leg->end != END_PLAIN) {
        /* A call pushes below rsp. A jump that stands in for a return has popped already. */
        leg->source = step->before[RSP];
        leg->source.offset -= leg->end == END_RETURN ? 0 : (int32_t)sizeof(uint64_t);
    }
}

static const void *cut_into_legs(const struct route *route) {
    struct leg *first = NULL;
    struct leg *leg = NULL;
    struct function_place place = {0};
    for (unsigned i = 0; i < route->length; i++) {
        const struct step *step = &route->steps[i];
        if (step->index == 0 || step->instruction.address >= place.end) {
            place = functions_find(step->block, step->instruction.address);
        }
        if (leg == NULL || leg->end != END_PLAIN || leg->start.function != place.function) {
            leg = observer_allocate(sizeof *leg);
            leg->start = (struct destination){
                place.function, step->block,    hash_bytes(0, &place.function, sizeof place.function) >> 32,
                step->index,    place.is_entry, place.is_stub};
            first = first != NULL ? first : leg;
        }
        place.is_entry = false;
        add_step(leg, step);
        leg->steps = i + 1;
        leg->is_last = i + 1 == route->length;
    }
    return first;
}

/* ---- Shadows of the program's stacks ---- */

/* What a frame's `function` can be, below FIRST_FUNCTION. */
enum { UNWRITTEN, CALLING, LEAPING, INTERRUPTED, INTERRUPTED_AFTER_LOAD };

struct frame {
    uint32_t context;
    uint32_t function; /* the context's; if the next leg has another, control has moved */
};

enum { SHADOW_FRAMES = PAGE / sizeof(uint64_t), RECENT_SHADOWS = 64, MOST_SHADOWS = 1 << 16 };

struct shadow {
    struct frame frames[SHADOW_FRAMES];
};

struct position {
    struct frame frame;
    uint32_t left;   /* the context that a return or leap has just left, or NONE */
    bool loaded_rsp; /* since the last call or return */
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
    static struct array shadows;
    uint32_t row = map_get(&caller->shadows_by_page, address / PAGE);
    if (row == NONE) {
        batch_lock(batch);
        if (shadows.count < MOST_SHADOWS) {
            row = *map_place(&caller->shadows_by_page, address / PAGE) = shadows.count;
            ARRAY_PUSH(&shadows, struct shadow);
        }
        batch_unlock(batch);
    }
    return row != NONE ? (struct shadow *)shadows.rows + row : &caller->spare;
}

static inline struct frame *frame_at(struct caller *caller, const struct batch *batch, uint64_t address) {
    struct recent_shadow *recent = &caller->recent[address / PAGE % RECENT_SHADOWS];
    if (__builtin_expect(recent->page != (address | (PAGE - 1)), false)) {
        *recent = (struct recent_shadow){address | (PAGE - 1), find_shadow(caller, batch, address)};
    }
    return &recent->shadow->frames[address / sizeof(uint64_t) % SHADOW_FRAMES];
}

/* ---- Reading ---- */

/* After a return or a leap, `frame` is only what the shadow suggests. It stands if it fits where control went. */
static __attribute__((noinline)) uint32_t land(struct caller *caller, const struct batch *batch, struct frame frame,
                                               uint32_t left, const struct destination *to) {
    bool leapt = frame.function == LEAPING;
    uint32_t expected = leapt ? context_function(frame.context) : frame.function;
    if (leapt && to->function == context_function(left)) {
        return left;
    }
    if (leapt && to->function == expected && !to->is_entry) {
        return frame.context;
    }
    bool runs_on = !leapt && to->is_entry && to->function == expected + 1; /* its caller ended with the call */
    if (runs_on || (expected & to->function & FUNCTION_UNBOUNDED)) {
        return tree_move(&caller->tree, batch, frame.context, MOVE_JUMP, to);
    }
    return tree_move(&caller->tree, batch, left, leapt ? MOVE_LEAP : MOVE_RETURN, to);
}

static inline uint32_t arrive(struct caller *caller, const struct batch *batch, const struct position *position,
                              const struct destination *to) {
    if (__builtin_expect(position->frame.function == CALLING, true)) {
        return tree_move(&caller->tree, batch, position->frame.context, MOVE_CALL, to);
    }
    if (position->left == NONE) {
        return tree_move(&caller->tree, batch, position->frame.context, MOVE_JUMP, to);
    }
    return land(caller, batch, position->frame, position->left, to);
}

static void add_amount(struct caller *caller, const struct batch *batch, uint32_t context, enum counts_event event,
                       uint64_t amount) {
    if (amount != 0) {
        tree_sum(&caller->tree, batch, context)->events[event] += amount;
    }
}

static __attribute__((cold)) void charge_end(struct caller *caller, const struct batch *batch, uint32_t context,
                                             const struct record *record, const struct leg *leg) {
    if (leg->end == END_REPEAT) {
        const struct repeat *repeat = (struct repeat *)repeats.rows + leg->source.index;
        add_amount(caller, batch, context, EVENT_REP_ITERATIONS, record_iterations(record, repeat));
    } else {
        add_amount(caller, batch, context, leg->end == END_SYSCALL ? EVENT_SYSCALLS : EVENT_PREFETCHES, 1);
    }
}

static __attribute__((noinline)) const struct finding *charge_findings(struct caller *caller, const struct batch *batch,
                                                                       uint32_t context, const struct finding *finding,
                                                                       const struct leg *leg) {
    for (const struct record *record = finding->record; finding->record == record && finding->step < leg->steps;
         finding++) {
        enum counts_counter_kind kind = LEDGER_ROWS(COUNTERS, counter)[finding->counter].kind;
        add_amount(caller, batch, context, counts_amount_event(kind), finding->amount);
    }
    return finding;
}

/* The loops below are made twice, for a `charged` that is true and one that is false. */
#define ALWAYS_INLINE static inline __attribute__((always_inline))

ALWAYS_INLINE void begin_leg(struct caller *caller, const struct batch *batch, struct position *position,
                             const struct leg *leg, bool charged) {
    uint64_t entries = 0;
    if (leg->start.function != position->frame.function) {
        uint32_t answer = arrive(caller, batch, position, &leg->start);
        position->frame = (struct frame){answer & ~CONTEXT_CALLED, leg->start.function};
        entries = answer & CONTEXT_CALLED ? COUNTS_ONE_ENTRY : 0;
    }
    position->left = NONE;
    if (charged) {
        struct counts_context *row = context_row(position->frame.context);
        row->lanes[0] += leg->lanes[0];
        row->lanes[1] += leg->lanes[1] + entries;
        if (__builtin_expect(counts_lanes_are_half_full(row->lanes), false)) {
            tree_carry(&caller->tree, batch, position->frame.context);
        }
    }
}

ALWAYS_INLINE void end_leg(struct caller *caller, const struct batch *batch, struct position *position,
                           const struct record *record, const struct leg *leg, bool charged) {
    uint32_t context = position->frame.context;
    if (leg->end <= (position->loaded_rsp ? END_PLAIN : END_INDIRECT_JUMP)) {
        return;
    }
    if (leg->end == END_CALL) {
        *frame_at(caller, batch, record_value(record, leg->source)) = position->frame;
        *position = (struct position){{context, CALLING}, NONE, false};
    } else if (leg->end == END_RETURN) {
        *position = (struct position){*frame_at(caller, batch, record_value(record, leg->source)), context, false};
    } else if (leg->end == END_INDIRECT_JUMP) {
        const struct frame *frame = frame_at(caller, batch, record_value(record, leg->source));
        uint32_t suggested = frame->function >= FIRST_FUNCTION ? frame->context : NONE;
        *position = (struct position){{suggested, LEAPING}, context, false};
    } else if (leg->end == END_LOADING_RSP) {
        position->loaded_rsp = true;
    } else if (charged) {
        charge_end(caller, batch, context, record, leg);
    }
}

ALWAYS_INLINE void follow(struct caller *caller, struct batch *batch, bool charged) {
    struct position position = caller->position;
    const struct finding *finding = batch->findings;
    for (const struct record *record = batch->first, *end = batch->end; record != end; record = record_next(record)) {
        const struct leg *leg = observer_summary(&calls_observer, batch, record->route);
        do {
            begin_leg(caller, batch, &position, leg, charged);
            if (charged && __builtin_expect(finding->record == record, false)) {
                finding = charge_findings(caller, batch, position.frame.context, finding, leg);
            }
            end_leg(caller, batch, &position, record, leg, charged);
        } while (!leg++->is_last);
    }
    caller->position = position;
}

/* Outside the chosen functions nothing is charged, but their callers must still be known. */
static void read_batch(void *state, struct batch *batch) {
    if (!ledger.settings.only_in_functions || (counts_bank_flags(batch->bank->region) & BANK_IN_FUNCTION)) {
        follow(state, batch, true);
    } else {
        follow(state, batch, false);
    }
}

/* ---- Signals: the interrupted function calls the handler, and then the code that makes the sigreturn call ---- */

/* The position waits in the shadow of the signal's frame, which starts at `address`. */
static void enter_handler(struct caller *caller, const struct batch *batch, uint64_t address) {
    struct position old = caller->position;
    bool has_landed = old.left == NONE || old.frame.function >= FIRST_FUNCTION;
    struct frame calling = {has_landed ? old.frame.context : old.left, CALLING};
    *frame_at(caller, batch, address - sizeof(uint64_t)) = calling;
    *frame_at(caller, batch, address) = (struct frame){old.left, INTERRUPTED + old.loaded_rsp};
    *frame_at(caller, batch, address + sizeof(uint64_t)) = old.frame;
    caller->position = (struct position){calling, NONE, false};
}

static void leave_handler(struct caller *caller, const struct batch *batch, uint64_t address) {
    struct frame saved = *frame_at(caller, batch, address);
    struct frame frame = *frame_at(caller, batch, address + sizeof(uint64_t));
    if (saved.function == INTERRUPTED || saved.function == INTERRUPTED_AFTER_LOAD) {
        caller->position = (struct position){frame, saved.context, saved.function == INTERRUPTED_AFTER_LOAD};
    }
}

static void notice(void *state, struct thread *thread, enum happening happening) {
    struct caller *caller = state;
    const struct batch batch = {.locked = true};
    if (happening == THREAD_STARTED) {
        caller->position = (struct position){{NONE, CALLING}, NONE, false};
    } else if (happening == HANDLER_ENTERED) {
        enter_handler(caller, &batch, thread->registers.r[RSP] + sizeof(uint64_t));
    } else if (happening == HANDLER_RETURNED) {
        leave_handler(caller, &batch, thread->registers.r[RSP]);
    } else if (happening == THREAD_FORKED) {
        contexts_clear_counts();
    }
}

static bool start(void) {
    if (ledger.settings.max_contexts != 0) {
        hooks_want(1 << HOOK_FUNCTION);
    }
    return ledger.settings.max_contexts != 0;
}

struct observer calls_observer = {
    start, want_stack_pointer, cut_into_legs, read_batch, notice, .state_size = sizeof(struct caller),
};
