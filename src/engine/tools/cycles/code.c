#include "engine/tools/cycles/code.h"

struct known_block {
    struct priced_block *priced;
    const struct part *last_use;
};

static struct {
    struct array blocks; /* struct known_block, by number */
    struct array arena;  /* what is seldom read, apart from the summaries */
    uint32_t summaries;
} code;

static bool is_prefetch(const struct instruction *instruction) {
    return (instruction->form.shape & SHAPE_RARE) == SHAPE_PREFETCH;
}

static unsigned register_bit(uint8_t reg) {
    return reg != NO_REGISTER ? 1U << reg : 0;
}

void code_wants(const struct instruction *instruction, struct wants *wants) {
    struct access access;
    if (is_prefetch(instruction) && access_describe_prefetch(instruction, &access)) {
        wants->before |= register_bit(access.base) | register_bit(access.index);
    }
}

/* ---- Blocks ---- */

static void find_move(const struct instruction *instruction, struct op *op) {
    for (register_set written = instruction->form.written; written != 0; written &= written - 1) {
        int64_t move = instruction_constant_move(instruction, __builtin_ctz(written));
        if (move != 0 && move == (int16_t)move) {
            op->moved = __builtin_ctz(written);
            op->move = (int16_t)move;
        }
    }
}

/* An access shares the slot of its operation, unless that both reads and writes. */
static struct op op_of(const struct instruction *instruction) {
    enum { BOTH = SHAPE_LOAD | SHAPE_STORE };
    struct op op = {operation_describe(instruction), .base = NO_REGISTER, .index = NO_REGISTER, .moved = NO_REGISTER};
    bool has_two = (instruction->form.shape & BOTH) == BOTH || form_kind_is_call(instruction->form.kind);
    op.slots = class_prices[op.operation.kind].slots + has_two;
    op.is_iterated = instruction->form.kind == FORM_ITERATED;
    find_move(instruction, &op);
    struct access accesses[MAX_ACCESSES];
    if ((instruction->form.shape & BOTH) && access_describe(instruction, accesses) != 0) {
        op.accesses = accesses->flags & (ACCESS_READS | ACCESS_WRITES);
        op.base = accesses->base;
        op.index = accesses->index;
        op.scale = accesses->scale;
        op.size = accesses->size < UINT8_MAX ? accesses->size : UINT8_MAX;
        op.displacement = accesses->displacement;
    } else if (access_describe_pointer(instruction, accesses)) {
        op.is_pointer = true;
        op.base = accesses->base;
        op.displacement = accesses->displacement;
    }
    return op;
}

static unsigned later(unsigned a, unsigned b) {
    return a > b ? a : b;
}

/* How long after its issue the last operation is done, if all that came before the block is. */
static unsigned resolution_of(const struct priced_block *block) {
    uint16_t ready[OPERATION_REGISTERS] = {0};
    unsigned slots = 0, done = 0;
    for (const struct op *op = block->ops; op < block->ops + block->length; op++) {
        slots += op->slots;
        done = slots * SLOT_TICKS / TICKS;
        if (op->accesses & ACCESS_READS) {
            done = later(done, op->base != NO_REGISTER ? ready[op->base] : 0);
            done = later(done, op->index != NO_REGISTER ? ready[op->index] : 0) + LOAD_LATENCY;
        }
        for (unsigned i = 0; i < op->operation.read_count; i++) {
            done = later(done, ready[op->operation.reads[i]]);
        }
        done += class_prices[op->operation.kind].latency;
        for (unsigned i = 0; i < op->operation.write_count; i++) {
            ready[op->operation.writes[i]] = done;
        }
    }
    return done - slots * SLOT_TICKS / TICKS;
}

/* A long jump backward may be a tail call, which leads forward after another link. */
static bool closes_loop(const struct step *last) {
    enum { LONGEST_JUMP = 1 << 10 };
    if (last->ending != ENDING_CONDITIONAL && last->ending != ENDING_JUMP) {
        return false;
    }
    int64_t distance = (int64_t)(last->instruction.address - instruction_target(&last->instruction));
    return distance >= 0 && (last->ending == ENDING_CONDITIONAL || distance < LONGEST_JUMP);
}

static struct priced_block *price_block(const struct step *steps, unsigned length) {
    const struct step *last = &steps[length - 1];
    struct priced_block *block = arena_allocate(&code.arena, sizeof *block + length * sizeof *block->ops);
    const struct counts_block *row = block_row(last->block);
    uint64_t hash =
        hash_bytes(hash_bytes(0, &steps->instruction.address, sizeof(uint64_t)), block_bytes(row), row->size);
    *block = (struct priced_block){hash, last->block, .length = length};
    for (unsigned i = 0; i < length; i++) {
        struct op *op = &block->ops[i];
        *op = op_of(&steps[i].instruction);
        op->slots -= steps[i].ending == ENDING_CONDITIONAL && i > 0 && op[-1].operation.fuses;
        block->ticks[false] += op->slots * SLOT_TICKS;
        block->busy += class_prices[op->operation.kind].busy * op->operation.lanes;
    }
    block->ticks[true] = later(block->ticks[false] + TAKEN_TICKS, LEAST_TAKEN_TICKS) +
                         (form_is_indirect(&last->instruction.form) ? INDIRECT_TICKS : 0);
    block->resolution = resolution_of(block);
    return block;
}

static struct known_block *known_block(uint32_t block) {
    if (block >= code.blocks.count) {
        array_extend(&code.blocks, block + 1 - code.blocks.count, sizeof(struct known_block));
    }
    return ARRAY_AT(&code.blocks, struct known_block, block);
}

/* A block that a signal has cut short is priced by itself. */
static struct priced_block *find_block(const struct step *steps, unsigned length) {
    struct known_block *known = known_block(steps->block);
    if (length != block_row(steps->block)->instructions) {
        return price_block(steps, length);
    }
    return known->priced = known->priced != NULL ? known->priced : price_block(steps, length);
}

/* ---- Routes ---- */

static const struct variable_step *variable_steps(const struct step *steps, unsigned length) {
    const struct variable_step *first = NULL;
    for (const struct step *step = steps + length; step-- > steps;) {
        struct variable_step found = {first, step->index, !(step->instruction.form.shape & SHAPE_STORE)};
        struct access access;
        if (step->instruction.form.kind == FORM_ITERATED) {
            found.iterations = step->iterations;
        } else if (is_prefetch(&step->instruction) && access_describe_prefetch(&step->instruction, &access)) {
            found.base = access.base != NO_REGISTER ? step->before[access.base] : (struct source){NONE};
            found.scaled = access.index != NO_REGISTER ? step->before[access.index] : (struct source){NONE};
            found.scale = access.scale;
            found.displacement = access.displacement;
        } else {
            continue;
        }
        struct variable_step *kept = arena_allocate(&code.arena, sizeof *kept);
        *kept = found;
        first = kept;
    }
    return first;
}

/* A call and its return leave the stack of returns as it was, so there is no need to follow them. */
static void pair_calls(struct summary *summary) {
    struct part *open[MAX_PATH_BLOCKS];
    unsigned depth = 0;
    for (struct part *part = summary->parts; part + 1 < summary->parts + summary->length; part++) {
        if (part->ending == ENDING_CALL || part->ending == ENDING_INDIRECT_CALL) {
            open[depth++] = part;
        } else if (part->ending == ENDING_RETURN && depth > 0) {
            if (open[--depth]->end != part[1].start) {
                return;
            }
            part->is_paired = open[depth]->is_paired = true;
        }
    }
}

static bool is_event(const struct part *part) {
    switch (part->ending) {
    case ENDING_INDIRECT_JUMP:
        return part->is_last;
    case ENDING_INDIRECT_CALL:
    case ENDING_CALL:
    case ENDING_RETURN:
        return !part->is_paired;
    default:
        return part->closes_loop;
    }
}

static bool always_branches(enum counts_ending ending) {
    return ending != ENDING_PLAIN && ending != ENDING_CONDITIONAL && ending != ENDING_SYSCALL;
}

static void add_part(struct summary *summary, const struct route *route, unsigned first, unsigned end) {
    const struct step *steps = &route->steps[first];
    struct priced_block *block = find_block(steps, end - first);
    uint32_t before = summary->ticks[false] + block->busy * TICKS;
    const struct step *last = &route->steps[end - 1];
    summary->trail += block->hash & ~(uint64_t)TRAIL_BLOCKS;
    struct part *part = &summary->parts[summary->length++];
    *part = (struct part){steps->instruction.address,
                          instruction_end(&last->instruction),
                          ++summary->trail,
                          before + block->ticks[false],
                          block->number,
                          summary->number,
                          first,
                          end,
                          part - summary->parts,
                          last->ending,
                          closes_loop(last),
                          .is_last = end == route->length,
                          .block = block,
                          .variable = variable_steps(steps, end - first)};
    part->is_taken = always_branches(part->ending) || (end < route->length && last[1].instruction.address != part->end);
    summary->is_variable |= part->variable != NULL;
    summary->ticks[false] = before + block->ticks[part->is_taken];
    summary->ticks[true] = part->ending == ENDING_CONDITIONAL ? before + block->ticks[true] : summary->ticks[false];
    summary->falls_to = part->ending == ENDING_CONDITIONAL ? part->end : 0;
    struct known_block *known = known_block(block->number);
    part->other = known->last_use;
    __atomic_store_n(&known->last_use, part, __ATOMIC_RELEASE);
}

const void *code_prepare(const struct route *route) {
    unsigned blocks = 0;
    for (unsigned i = 0; i < route->length; i++) {
        blocks += route->steps[i].index == 0;
    }
    struct summary *summary = summary_allocate(sizeof *summary + blocks * sizeof *summary->parts);
    summary->number = __atomic_fetch_add(&code.summaries, 1, __ATOMIC_RELEASE);
    for (unsigned first = 0, end = 1; end <= route->length; end++) {
        if (end == route->length || route->steps[end].index == 0) {
            add_part(summary, route, first, end);
            first = end;
        }
    }
    pair_calls(summary);
    for (unsigned i = 0; i < blocks; i++) {
        summary->parts[i].is_event = is_event(&summary->parts[i]);
    }
    return summary;
}

uint32_t code_summaries(void) {
    return __atomic_load_n(&code.summaries, __ATOMIC_ACQUIRE);
}

const struct part *code_last_use(uint32_t block) {
    return __atomic_load_n(&ARRAY_AT(&code.blocks, struct known_block, block)->last_use, __ATOMIC_ACQUIRE);
}
