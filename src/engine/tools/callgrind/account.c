#include "engine/tools/callgrind/account.h"

#include <string.h>

/* Functions that jump to each other for ever, as some interpreters' do, take turns in the last of this many frames. */
enum { MOST_JUMPS = 1000 };

void rows_grow(struct rows *rows, size_t capacity, size_t row_size) {
    enum { LEAST_BYTES = 32 << 10 };
    capacity = 2 * capacity + LEAST_BYTES / row_size;
    void *first = allocate_pages(capacity * row_size);
    memcpy(first, rows->first, rows->capacity * row_size);
    free_pages(rows->first, rows->capacity * row_size);
    rows->first = first;
    rows->capacity = capacity;
}

/* ---- Costs ---- */

uint32_t account_charge(struct account *account, uint32_t step, enum callgrind_event event, uint64_t amount) {
    struct frame *top = account->top;
    if (!account->position.is_collecting || amount == 0) {
        return NONE;
    }
    if (event < CG_STATIC_COUNT) {
        account->totals[event] += amount;
    } else {
        frame_add_found(top, event - CG_STATIC_COUNT, amount);
    }
    if (top->kind == FRAME_SKIPPED) {
        account_arc(account, top->arc)->events[event] += amount;
        return NONE;
    }
    uint32_t *row = map_place(&account->amounts_by_key, (uint64_t)step << 16 | top->level << 8 | event);
    if (*row == NONE) {
        *row = account->amounts.count;
        *ROWS_PUSH(&account->amounts, struct counts_dump_cost) = (struct counts_dump_cost){step, 1, event, top->level};
    }
    ((struct counts_dump_cost *)account->amounts.first)[*row].amount += amount;
    return *row;
}

static __attribute__((noinline)) void add_arc(struct account *account, uint64_t key, struct counts_dump_call arc) {
    *map_place(&account->arcs_by_key, key) = account->arcs.count;
    *ROWS_PUSH(&account->arcs, struct counts_dump_call) = arc;
}

static inline uint32_t find_arc(struct account *account, uint32_t from, unsigned from_level, const struct span *to,
                                unsigned to_level) {
    uint64_t key = (uint64_t)from << 32 | (to->callee * CG_MOST_LEVELS + to_level) * CG_MOST_LEVELS | from_level;
    uint32_t arc = map_get(&account->arcs_by_key, key);
    if (__builtin_expect(arc == NONE, false)) {
        arc = account->arcs.count;
        add_arc(account, key,
                (struct counts_dump_call){from, to->first_step, from_level, to_level, to->flags & BOUND_SKIP});
    }
    return arc;
}

static __attribute__((noinline)) void pass_found(struct frame *frame, struct counts_dump_call *arc) {
    for (int i = 0; i < FOUND_EVENTS; i++) {
        if (arc != NULL) {
            arc->events[CG_STATIC_COUNT + i] += frame->found[i];
        }
        if (frame->kind < FRAME_ROOT) {
            frame_add_found(frame - 1, i, frame->found[i]);
        }
        frame->found[i] = 0;
    }
    frame->has_found = false;
}

/* Gives the arc, which may be NULL, what the frame has cost up to `now`. */
static inline void pay(struct frame *frame, struct counts_dump_call *arc, const uint64_t now[CG_STATIC_COUNT]) {
    if (arc != NULL) {
#pragma GCC unroll 8
        for (int event = 0; event < CG_STATIC_COUNT; event++) {
            arc->events[event] += now[event] - frame->began[event];
        }
    }
    if (frame->has_found) {
        pass_found(frame, arc);
    }
}

static inline struct counts_dump_call *arc_to_pay(const struct account *account, const struct frame *frame) {
    return frame->kind == FRAME_CALLED ? account_arc(account, frame->arc) : NULL;
}

static inline void copy_totals(uint64_t to[CG_STATIC_COUNT], const uint64_t from[CG_STATIC_COUNT]) {
#pragma GCC unroll 8
    for (int event = 0; event < CG_STATIC_COUNT; event++) {
        to[event] = from[event];
    }
}

void account_settle(struct account *account) {
    const uint64_t *now = account->totals;
    for (uint32_t row = account->frames.count; row-- > 0;) {
        struct frame *frame = ROWS_AT(&account->frames, struct frame, row);
        pay(frame, arc_to_pay(account, frame), now);
        if (frame->kind == FRAME_HANDLER) {
            now = frame->began;
        } else {
            copy_totals(frame->began, now);
        }
    }
}

/* ---- Frames ---- */

static inline uint32_t *depth_of(struct account *account, uint32_t callee) {
    return ROWS_AT(&account->depths, uint32_t, callee);
}

static inline unsigned level_at(uint32_t depth) {
    return depth < ledger.settings.callgrind.levels ? depth : ledger.settings.callgrind.levels - 1;
}

static inline struct frame *push(struct account *account, enum frame_kind kind, uint64_t stack_pointer) {
    struct frame *frame = account->top = ROWS_PUSH(&account->frames, struct frame);
    frame->kind = kind;
    frame->stack_pointer = stack_pointer;
    copy_totals(frame->began, account->totals);
    return frame;
}

static void push_root(struct account *account, enum frame_kind kind, uint64_t stack_pointer) {
    struct frame *frame = push(account, kind, stack_pointer);
    frame->function = NONE;
    frame->flags = frame->level = frame->jumps = 0;
    account->position = (struct position){NULL, 0, NONE, ledger.settings.callgrind.collects_at_start};
}

static void vacate_root(struct account *account) {
    if (account->top->function != NONE) {
        --*depth_of(account, account->top->callee);
    }
    account->top->function = NONE;
}

static void occupy_root(struct account *account, const struct span *span) {
    struct frame *root = account->top;
    root->function = span->function;
    root->callee = span->callee;
    root->arc = span->first_step;
    root->level = level_at((*depth_of(account, span->callee))++);
}

/* As in Callgrind, the options that name a function are about its outermost call. */
static __attribute__((cold)) void act_on_entry(struct account *account, const struct span *span) {
    if (span->flags & BOUND_DUMP_BEFORE) {
        dump_costs(account, DUMP_PART, "--dump-before=", span->first_step);
    } else if (span->flags & BOUND_ZERO_BEFORE) {
        dump_zero(account);
    }
    account->position.is_collecting ^= (span->flags & BOUND_TOGGLE) != 0;
}

static __attribute__((cold)) void act_on_exit(struct account *account, const struct frame *frame) {
    account->position.is_collecting ^= (frame->flags & BOUND_TOGGLE) != 0;
    if (frame->flags & BOUND_DUMP_AFTER) {
        dump_costs(account, DUMP_PART, "--dump-after=", account_arc(account, frame->arc)->to);
    }
}

static __attribute__((cold)) void pop_handler(struct account *account) {
    vacate_root(account);
    pay(account->top, NULL, account->totals);
    copy_totals(account->totals, account->top->began);
    account->position.is_collecting =
        ROWS_AT(&account->interrupted, struct position, --account->interrupted.count)->is_collecting;
}

/* Of any frame but the first. */
static inline void pop(struct account *account) {
    struct frame *frame = account->top;
    if (frame->kind == FRAME_HANDLER) {
        pop_handler(account);
    } else {
        pay(frame, arc_to_pay(account, frame), account->totals);
    }
    account->top--;
    account->frames.count--;
    if (frame->kind == FRAME_CALLED && --((uint32_t *)account->depths.first)[frame->callee] == 0 &&
        (frame->flags & (BOUND_TOGGLE | BOUND_DUMP_AFTER))) {
        act_on_exit(account, frame);
    }
}

static inline void pop_below(struct account *account, uint64_t stack_pointer) {
    while (account->top->stack_pointer < stack_pointer) {
        pop(account);
    }
}

static inline void call(struct account *account, uint32_t site, const struct span *to, uint64_t stack_pointer,
                        uint32_t jumps) {
    const struct frame *caller = account->top;
    bool is_skipped = to->flags & BOUND_SKIP;
    uint32_t depth = is_skipped ? 0 : (*depth_of(account, to->callee))++;
    unsigned level = is_skipped ? caller->level : level_at(depth);
    site = caller->kind == FRAME_SKIPPED ? account_arc(account, caller->arc)->from : site;
    uint32_t arc = find_arc(account, site, caller->level, to, level);
    struct frame *frame = push(account, is_skipped ? FRAME_SKIPPED : FRAME_CALLED, stack_pointer);
    frame->function = to->function;
    frame->callee = to->callee;
    frame->arc = arc;
    frame->flags = to->flags;
    frame->level = level;
    frame->jumps = jumps;
    if ((to->flags & (BOUND_TOGGLE | BOUND_DUMP_BEFORE | BOUND_ZERO_BEFORE)) && !is_skipped && depth == 0) {
        act_on_entry(account, to);
    }
    account_arc(account, arc)->count++;
}

/* The frame that a jump into the middle of a function goes back to, as from a part that the compiler has set aside. */
static const struct frame *frame_resumed(const struct account *account, const struct span *to) {
    for (const struct frame *frame = account->top; frame->kind < FRAME_ROOT; frame--) {
        if (frame[-1].function == to->function && (frame->jumps != 0 || arch.call_pushes == 0)) {
            return frame - 1;
        }
        if (frame->jumps == 0) {
            break;
        }
    }
    return NULL;
}

/* A jump to another function counts as a call. The dynamic linker's ends its frame, so the callee is not its own. */
static __attribute__((noinline)) void jump(struct account *account, uint32_t site, const struct span *to) {
    const struct frame *resumed = to->flags & BOUND_ENTRY ? NULL : frame_resumed(account, to);
    if (resumed != NULL) {
        while (account->top != resumed) {
            pop(account);
        }
        return;
    }
    const struct frame *top = account->top;
    uint64_t stack_pointer = top->stack_pointer;
    uint32_t jumps = top->jumps + 1;
    if (top->kind < FRAME_ROOT && (jumps > MOST_JUMPS || (top->kind == FRAME_CALLED && (top->flags & BOUND_STUB)))) {
        site = account_arc(account, top->arc)->from;
        jumps--;
        pop(account);
    }
    call(account, site, to, stack_pointer, jumps);
}

/* The root has returned, and so was called by what runs now. What a handler returns to is no caller of it. */
static __attribute__((cold)) void leave_root(struct account *account, const struct span *to) {
    while (account->top->kind < FRAME_ROOT) {
        pop(account);
    }
    struct frame *root = account->top;
    struct span callee = {.callee = root->callee, .first_step = root->arc};
    unsigned level = root->level;
    vacate_root(account);
    occupy_root(account, to);
    if (root->kind == FRAME_ROOT) {
        struct counts_dump_call *arc = account_arc(account, find_arc(account, root->arc, root->level, &callee, level));
        arc->count++;
        for (int event = 0; event < CG_EVENT_COUNT; event++) {
            arc->events[event] += event < CG_STATIC_COUNT ? account->totals[event] - root->began[event]
                                                          : root->found[event - CG_STATIC_COUNT];
        }
    }
}

/* A root's stack pointer is not known, and the frames that it has jumped to share it. */
static inline void come_back(struct account *account, const struct span *to) {
    const struct frame *top = account->top;
    if (__builtin_expect(top->stack_pointer > account->position.stack_pointer, false) &&
        (top - top->jumps)->kind >= FRAME_ROOT) {
        leave_root(account, to);
    } else {
        pop_below(account, account->position.stack_pointer + 1);
    }
}

/* The step at which the top frame stood when the one above it, which has just ended, began. */
static uint32_t site_left(const struct account *account) {
    const struct frame *top = account->top;
    return top[1].kind < FRAME_ROOT ? account_arc(account, top[1].arc)->from
           : top->kind < FRAME_ROOT ? account_arc(account, top->arc)->to
                                    : top->arc;
}

void account_arrive(struct account *account, const struct span *span) {
    struct position *position = &account->position;
    if (__builtin_expect(position->last == NULL, false)) {
        occupy_root(account, span);
    } else if (position->last->end == END_CALL) {
        pop_below(account, position->stack_pointer);
        call(account, position->last->last_step, span, position->stack_pointer - arch.call_pushes, 0);
    } else {
        uint32_t frames = account->frames.count;
        if (position->last->end == END_RETURN) {
            come_back(account, span);
        } else if (position->last->end == END_INDIRECT_JUMP) {
            pop_below(account, position->stack_pointer);
        }
        if (account->top->function == NONE) {
            occupy_root(account, span);
        } else if (account->top->function != span->function) {
            jump(account, account->frames.count < frames ? site_left(account) : position->last->last_step, span);
        }
    }
    position->function = span->function;
}

void account_restart(struct account *account) {
    while (account->frames.count > 1) {
        pop(account);
    }
    if (account->frames.count != 0) {
        vacate_root(account);
        pay(account->top, NULL, account->totals);
    }
    account->frames.count = 0;
    push_root(account, FRAME_ROOT, UINT64_MAX);
}

/* Its frame outlasts the handler's return, up to the sigreturn call. */
void account_enter_handler(struct account *account, uint64_t stack_pointer) {
    *ROWS_PUSH(&account->interrupted, struct position) = account->position;
    push_root(account, FRAME_HANDLER, stack_pointer + sizeof(uint64_t));
}

void account_leave_handler(struct account *account) {
    uint32_t handlers = account->interrupted.count;
    while (handlers != 0 && account->interrupted.count == handlers) {
        pop(account);
    }
    if (handlers != 0) {
        account->position = *ROWS_AT(&account->interrupted, struct position, handlers - 1);
    }
}
