#include "engine/tools/script/spans.h"

#include "engine/jit/functions.h"

struct placed_probe {
    union counts_probe what;
    uint32_t mapping;
};

static struct {
    struct array probes, details;
    struct map probes_by_address;
} spans;

void probes_add(uint32_t mapping, uint64_t address, union counts_probe probe) {
    *map_place(&spans.probes_by_address, address) = spans.probes.count;
    *ARRAY_PUSH(&spans.probes, struct placed_probe) = (struct placed_probe){probe, mapping};
}

static const struct placed_probe *probe_at(uint64_t address) {
    uint32_t row = map_get(&spans.probes_by_address, address);
    return row != NONE ? ARRAY_AT(&spans.probes, struct placed_probe, row) : NULL;
}

const struct span_detail *span_detail(const struct span *span) {
    return ARRAY_AT(&spans.details, struct span_detail, span->detail);
}

static register_set set_of(unsigned reg) {
    return reg != PROBE_NO_REGISTER ? 1U << reg : 0;
}

static enum span_end end_of(enum counts_ending ending) {
    return !mixes_stacks() || running_jit == JIT_ON_OWN_STACKS       ? END_PLAIN
           : ending == ENDING_CALL || ending == ENDING_INDIRECT_CALL ? END_CALL
           : ending == ENDING_RETURN                                 ? END_RETURN
                                                                     : END_PLAIN;
}

static bool leaps(const struct instruction *instruction) {
    return (instruction->form.traits & TRAIT_LOADS_SP) && running_jit != JIT_ON_OWN_STACKS;
}

void probes_want(const struct instruction *instruction, struct wants *wants) {
    const struct placed_probe *probe = probe_at(instruction->address);
    register_set stack = 1U << arch.stack_pointer;
    wants->before |= end_of(form_ending(&instruction->form)) != END_PLAIN ? stack : 0;
    wants->after |= leaps(instruction) ? stack : 0;
    if (probe == NULL) {
        return;
    }
    if (probe->what.role == PROBE_SWITCH) {
        wants->before |= set_of(probe->what.second);
        wants->after |= instruction->form.kind == FORM_PLAIN ? set_of(probe->what.first) : 0;
    } else if (probe->what.role == PROBE_ENTER || probe->what.role == PROBE_LEAVE) {
        wants->before |= stack;
    } else {
        wants->before |= set_of(probe->what.first) | set_of(probe->what.second);
    }
}

static void start_at_probe(struct span *span, const struct step *step, union counts_probe probe) {
    span->start = probe.role;
    span->runtime = probe.runtime;
    if (probe.role == PROBE_ENTER || probe.role == PROBE_LEAVE) {
        span->first = step->before[arch.stack_pointer];
        return;
    }
    span->first = (probe.role == PROBE_SWITCH ? step->after : step->before)[probe.first];
    span->first.offset += probe.offset;
    span->second = probe.second != PROBE_NO_REGISTER ? step->before[probe.second] : span->first;
    span->scale = probe.second != PROBE_NO_REGISTER ? 1 << probe.shift : 0;
}

static struct span *add_span(uint32_t end_step) {
    struct span *span = summary_allocate(sizeof *span);
    span->start = START_PLAIN;
    span->detail = spans.details.count;
    *ARRAY_PUSH(&spans.details, struct span_detail) =
        (struct span_detail){.end_step = end_step, .event = EVENT_LIMIT, .counter = NONE, .function.function = NONE};
    return span;
}

static void place_natively(const struct span *span, const struct step *step, struct function_place place) {
    struct span_detail *detail = ARRAY_AT(&spans.details, struct span_detail, span->detail);
    const struct counts_block *block = block_row(step->block);
    bool is_generated = mapping_row(block->mapping)->kind == MAPPING_ANONYMOUS;
    uint32_t number = place.function << 1 | (place.function & FUNCTION_UNBOUNDED ? 1 : 0);
    detail->function = (struct callee){number << 1 | 1,
                                       step->block,
                                       1,
                                       step->instruction.address - block->address,
                                       CONTEXT_MIXED_NATIVE,
                                       .is_generated = is_generated};
    detail->generated = is_generated && running_jit == JIT_ON_OWN_STACKS ? jits_classify(block->address) : CODE_SHARED;
}

/* As in a span_detail. */
static unsigned event_of(const struct step *step) {
    const struct form *form = &step->instruction.form;
    return form->kind == FORM_ITERATED      ? EVENT_REP_ITERATIONS
           : !step->completed               ? EVENT_LIMIT
           : step->ending == ENDING_SYSCALL ? EVENT_SYSCALLS
           : form->shape & SHAPE_RARE       ? counts_rare_event(form->shape)
                                            : EVENT_LIMIT;
}

/* Returns whether the span must end there. */
static bool add_step(struct span *span, const struct step *step) {
    struct span_detail *detail = ARRAY_AT(&spans.details, struct span_detail, span->detail);
    const struct form *form = &step->instruction.form;
    unsigned events = step->completed ? counts_instruction_events(form->shape, step->ending) : 0;
    for (unsigned field = 0; field < COUNT_OF(counts_cell_events); field++) {
        uint64_t one = events >> counts_cell_events[field] & 1;
        span->cost.packed[field / CELL_FIELDS] += one << field % CELL_FIELDS * CELL_BITS;
    }
    detail->end_step++;
    detail->event = event_of(step);
    span->has_event = detail->event != EVENT_LIMIT;
    if (form->kind == FORM_ITERATED) {
        detail->iterations = step->iterations;
    }
    detail->end = end_of(step->ending);
    if (detail->end != END_PLAIN) {
        detail->stack = step->before[arch.stack_pointer];
        detail->stack.offset -= detail->end == END_CALL ? arch.call_pushes : 0;
    }
    return span->has_event || detail->end != END_PLAIN;
}

/* The step is the last that ran of its block. */
static void count_block(const struct span *span, const struct step *step) {
    uint32_t path = path_extend(NONE, step->block), done = step->index + step->completed;
    ARRAY_AT(&spans.details, struct span_detail, span->detail)->counter =
        done == block_row(step->block)->instructions ? path_counter(path)
        : done != 0                                  ? path_special_counter(path, done, COUNTS_RUNS)
                                                     : NONE;
}

/* A leap takes effect as its block ends, since --only-in divides costs only between blocks. */
const void *probes_cut_route(const struct route *route) {
    struct span *first = mixes_stacks() ? NULL : add_span(0), *span = first;
    struct function_place place = {0};
    const struct step *leap = NULL;
    bool has_ended = first == NULL;
    for (unsigned i = 0; i < route->length; i++) {
        const struct step *step = &route->steps[i];
        const struct placed_probe *probe = probe_at(step->instruction.address);
        probe = probe != NULL && probe->mapping == block_row(step->block)->mapping ? probe : NULL;
        if (mixes_stacks() && (step->index == 0 || step->instruction.address >= place.end)) {
            uint32_t before = place.function;
            place = functions_find(step->block, step->instruction.address);
            has_ended |= place.function != before;
        }
        if (has_ended || probe != NULL || (span == first && event_of(step) != EVENT_LIMIT)) {
            span = add_span(i);
            first = first != NULL ? first : span;
            place_natively(span, step, place);
        }
        if (probe != NULL) {
            start_at_probe(span, step, probe->what);
        }
        has_ended = add_step(span, step);
        leap = leaps(&step->instruction) ? step : leap;
        bool ends_block = i + 1 == route->length || step[1].index == 0;
        if (ends_block && ledger.settings.only_in_functions) {
            count_block(span, step);
            has_ended = true;
        }
        if (ends_block && leap != NULL) {
            span = add_span(i + 1);
            span->start = START_LEAP;
            span->first = leap->after[arch.stack_pointer];
            leap = NULL;
            has_ended = true;
        }
    }
    span->is_last = true; /* NOLINT(clang-analyzer-core.NullDereference): no route is empty */
    return first;
}
