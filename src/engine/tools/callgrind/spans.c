#include "engine/tools/callgrind/spans.h"

#include "engine/arch/access.h"
#include "engine/arch/emulate.h"
#include "engine/arch/valgrind.h"
#include "engine/jit/functions.h"

#include <string.h>
#include <sys/param.h>

struct spans spans;

static bool follows_calls(void) {
    return ledger.settings.callgrind.mode == CG_CALLGRIND;
}

static bool is_indirect(enum counts_ending ending) {
    return ending == ENDING_INDIRECT_JUMP || ending == ENDING_INDIRECT_CALL;
}

/* ---- Steps ---- */

/* Valgrind makes such an instruction a loop of a read and a compare-and-swap. */
static bool becomes_loop(const struct instruction *instruction, struct valgrind_view view) {
    return (instruction->form.shape & SHAPE_RARE) == SHAPE_ATOMIC && view.updates != 0 &&
           !instruction_compares_and_swaps(instruction);
}

static struct valgrind_view view_of(const struct instruction *instruction) {
    struct valgrind_view view = {0};
    struct access accesses[MAX_ACCESSES];
    unsigned count = instruction->form.shape & (SHAPE_LOAD | SHAPE_STORE) ? access_describe(instruction, accesses) : 0;
    for (const struct access *access = accesses; access < accesses + count && access->kind < ACCESS_FLUSH; access++) {
        bool reads = access->flags & ACCESS_READS, writes = access->flags & ACCESS_WRITES;
        *(reads && writes ? &view.updates : reads ? &view.reads : &view.writes) += MAX(access->elements, 1);
    }
    view.reads += becomes_loop(instruction, view);
    valgrind_correct(instruction, &view);
    return view;
}

/* To Callgrind an update is a write, and to Cachegrind a read. Each iteration is an instruction with a branch, and so
 * is the test that finds none left. */
static struct counts_step step_of(const struct instruction *instruction) {
    struct valgrind_view view = view_of(instruction);
    const struct form *form = &instruction->form;
    bool is_iterated = form->kind == FORM_ITERATED;
    struct counts_step step = {.only_writes = follows_calls() && view.updates != 0 && view.reads == 0};
    step.events[CG_DR] = is_iterated ? 0 : view.reads + (follows_calls() ? 0 : view.updates);
    step.events[CG_DW] = is_iterated ? 0 : view.writes + (follows_calls() ? view.updates : 0);
    step.events[CG_BC] = is_iterated || becomes_loop(instruction, view) || form_ending(form) == ENDING_CONDITIONAL;
    step.events[CG_BI] = is_indirect(form_ending(form));
    step.events[CG_GE] = (form->shape & SHAPE_RARE) == SHAPE_ATOMIC && view.updates != 0;
    return step;
}

/* A client request is one instruction, so its preamble counts for nothing. The request is a block by itself. */
static uint32_t add_steps(uint32_t block) {
    struct instruction instructions[MAX_BLOCK_INSTRUCTIONS];
    struct counts_step steps[MAX_BLOCK_INSTRUCTIONS];
    const struct counts_block *row = block_row(block);
    int preamble = row->size - (int)sizeof request_preamble;
    bool has_preamble =
        preamble >= 0 && memcmp(block_bytes(row) + preamble, request_preamble, sizeof request_preamble) == 0;
    unsigned count = block_decode(block, instructions);
    for (unsigned i = 0; i < count; i++) {
        steps[i] = step_of(&instructions[i]);
        steps[i].block = block;
        steps[i].offset = instructions[i].address - row->address;
        steps[i].events[CG_IR] = !has_preamble || steps[i].offset < preamble;
    }
    return ledger_append(TABLE_STEPS, steps, count);
}

static uint32_t row_of(const struct step *step) {
    struct array *rows = &spans.steps_of_blocks;
    if (step->block >= rows->count) {
        array_extend(rows, step->block + 1 - rows->count, sizeof(uint32_t));
    }
    uint32_t *first = ARRAY_AT(rows, uint32_t, step->block);
    *first = *first != 0 ? *first : add_steps(step->block) + 1;
    return *first - 1 + step->index;
}

/* ---- Spans ---- */

static enum span_end end_of(const struct instruction *instruction) {
    static const uint8_t of_kind[FORM_EMULATED + 1] = {[FORM_CALL] = END_CALL,
                                                       [FORM_INDIRECT_CALL] = END_CALL,
                                                       [FORM_RETURN] = END_RETURN,
                                                       [FORM_INDIRECT_JUMP] = END_INDIRECT_JUMP};
    enum form_kind kind = instruction->form.kind;
    return kind == FORM_ITERATED ? END_ITERATED : follows_calls() ? of_kind[kind] : END_PLAIN;
}

void spans_want(const struct instruction *instruction, struct wants *wants) {
    enum span_end end = end_of(instruction);
    wants->before |= end != END_PLAIN && end != END_ITERATED ? 1U << arch.stack_pointer : 0;
}

static uint32_t function_of(struct function_place place) {
    return place.function & FUNCTION_UNBOUNDED ? NO_BOUNDS : place.function;
}

static struct span *begin_span(const struct step *step, unsigned index, struct function_place place) {
    uint32_t *callee = map_place(&spans.functions, follows_calls() ? place.function : 0);
    *callee = *callee != NONE ? *callee : spans.functions.count;
    struct span *span = summary_allocate(sizeof *span);
    *span = (struct span){.function = function_of(place),
                          .number = spans.count++,
                          .flags = place.flags,
                          .callee = *callee,
                          .first_step = row_of(step),
                          .first_piece = spans.pieces.count,
                          .from = index,
                          .address = step->instruction.address};
    return span;
}

static struct piece *last_piece(const struct span *span) {
    return span->piece_count != 0 ? ARRAY_AT(&spans.pieces, struct piece, spans.pieces.count - 1) : NULL;
}

static void count_step(struct span *span, const struct step *step) {
    struct piece *piece = last_piece(span);
    if (piece != NULL && piece->branch == BRANCH_CONDITIONAL) {
        piece->branch = step->instruction.address == span->end_address ? BRANCH_NOT_TAKEN : BRANCH_TAKEN;
    }
    if (piece == NULL || step->index == 0) {
        *(piece = ARRAY_PUSH(&spans.pieces, struct piece)) = (struct piece){span->last_step};
        span->piece_count++;
    }
    piece->steps++;
    piece->address = step->instruction.address;
    piece->branch = step->ending == ENDING_CONDITIONAL ? BRANCH_CONDITIONAL
                    : is_indirect(step->ending)        ? BRANCH_INDIRECT
                                                       : BRANCH_NONE;
    for (int event = 0; event < CG_STATIC_COUNT; event++) {
        span->events[event] += LEDGER_ROWS(STEPS, step)[span->last_step].events[event];
    }
}

static void add_step(struct span *span, const struct step *step) {
    span->last_step = row_of(step);
    if (step->completed) {
        count_step(span, step);
    }
    span->end_address = instruction_end(&step->instruction);
    span->end = end_of(&step->instruction);
    if (span->end == END_ITERATED) {
        struct valgrind_view view = view_of(&step->instruction);
        span->source.index = spans.repeats.count;
        *ARRAY_PUSH(&spans.repeats, struct repeat) =
            (struct repeat){step->iterations, view.reads, view.writes, step->completed};
    } else if (span->end != END_PLAIN) {
        span->source = step->before[arch.stack_pointer];
    }
}

const void *spans_prepare(const struct route *route) {
    struct span *first = NULL, *span = NULL;
    struct function_place place = {0};
    for (unsigned i = 0; i < route->length; i++) {
        const struct step *step = &route->steps[i];
        if (step->index == 0 || step->instruction.address >= place.end) {
            place = functions_find(step->block, step->instruction.address);
        }
        if (span == NULL || span->end != END_PLAIN || span->function != function_of(place) ||
            is_indirect(step[-1].ending)) {
            span = begin_span(step, i, place);
            first = first != NULL ? first : span;
        }
        place.flags &= ~BOUND_ENTRY;
        add_step(span, step);
        span->to = i + 1;
        span->is_last = i + 1 == route->length;
    }
    return first;
}
