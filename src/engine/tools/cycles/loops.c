#include "engine/tools/cycles/model.h"

struct schedule {
    struct loops *loops;
    const struct priced_block *blocks[LONGEST_TURN];
    unsigned block_count;
    uint32_t count;  /* of operations so far */
    uint32_t issued; /* in ticks */
    uint32_t last;   /* the operation that finishes last */
    struct value registers[OPERATION_REGISTERS];
};

static void await(struct value *start, const struct value *operand) {
    if (operand->ready > start->ready) {
        start->ready = operand->ready;
        start->producer = operand->producer;
    }
}

/* Two accesses are to the same word if their registers have the same names and their constants add up the same. */
static struct known_word *word_of(struct schedule *schedule, const struct op *op, struct value *start) {
    uint64_t names = 0;
    uint32_t offset = op->displacement;
    if (op->base != NO_REGISTER) {
        await(start, &schedule->registers[op->base]);
        names = schedule->registers[op->base].name;
        offset += schedule->registers[op->base].offset;
    }
    if (op->index != NO_REGISTER) {
        await(start, &schedule->registers[op->index]);
        names |= schedule->registers[op->index].name << 16;
        offset += schedule->registers[op->index].offset * op->scale;
    }
    uint64_t key = names << 32 | offset;
    struct loops *loops = schedule->loops;
    struct known_word *word = &loops->words[(key * UINT64_C(0x9e3779b97f4a7c15) >> 40) % KNOWN_WORDS];
    if (word->schedule != loops->schedules || word->key != key) {
        *word = (struct known_word){key, {.name = OPERATION_REGISTERS + schedule->count}, loops->schedules};
    }
    return word;
}

/* `result` comes in as the time of the address, and leaves as that of the data. */
static void load(const struct op *op, const struct known_word *word, struct value *result, struct scheduled *entry) {
    result->ready += LOAD_LATENCY * TICKS;
    uint32_t by_address = result->ready;
    if (word->stored != 0) {
        struct value forwarded = word->value;
        forwarded.ready += (op->size <= word->stored ? FORWARD_LATENCY : FAILED_FORWARD_LATENCY) * TICKS;
        await(result, &forwarded);
    }
    entry->awaits_address = result->ready == by_address;
    result->name = word->value.name;
    result->offset = word->value.offset;
}

static void schedule_op(struct schedule *schedule, const struct op *op, struct scheduled *entry) {
    const struct operation *operation = &op->operation;
    schedule->issued += op->slots * SLOT_TICKS;
    if (schedule->count > SCHEDULED && entry[-SCHEDULED].retired > schedule->issued) {
        schedule->issued = entry[-SCHEDULED].retired;
    }
    struct value result = {schedule->issued}, address = result;
    struct known_word *word = op->accesses != 0 ? word_of(schedule, op, &address) : NULL;
    if (op->accesses & ACCESS_READS) {
        result = address;
        load(op, word, &result, entry);
    }
    uint32_t loaded = result.ready;
    for (unsigned i = 0; i < operation->read_count; i++) {
        await(&result, &schedule->registers[operation->reads[i]]);
    }
    entry->awaits_address &= result.ready == loaded;
    entry->awaited = result.producer;
    result.ready += class_prices[operation->kind].latency * TICKS;
    result.producer = schedule->count;
    bool copies = operation->kind == OPERATION_MOVE && operation->read_count + (op->accesses & ACCESS_READS) == 1;
    if (!copies) {
        result.name = OPERATION_REGISTERS + schedule->count;
    } else if (operation->read_count == 1) {
        result.name = schedule->registers[operation->reads[0]].name;
        result.offset = schedule->registers[operation->reads[0]].offset;
    }
    if (op->accesses & ACCESS_WRITES) {
        word->value = result;
        word->stored = op->size;
    }
    struct value unmoved = schedule->registers[op->moved != NO_REGISTER ? op->moved : 0];
    for (unsigned i = 0; i < operation->write_count; i++) {
        schedule->registers[operation->writes[i]] = result;
    }
    if (op->moved != NO_REGISTER) {
        schedule->registers[op->moved].name = unmoved.name;
        schedule->registers[op->moved].offset = unmoved.offset + op->move;
    }
    schedule->last = result.ready >= entry[-1].retired ? schedule->count : schedule->last;
    entry->retired = result.ready > entry[-1].retired ? result.ready : entry[-1].retired;
}

/* Returns when its last result is ready. */
static uint32_t schedule_turn(struct schedule *schedule) {
    struct scheduled *entries = schedule->loops->scheduled;
    for (unsigned block = 0; block < schedule->block_count; block++) {
        for (unsigned index = 0; index < schedule->blocks[block]->length; index++) {
            struct scheduled *entry = &entries[++schedule->count];
            *entry = (struct scheduled){.block = block, .index = index};
            schedule_op(schedule, &schedule->blocks[block]->ops[index], entry);
        }
    }
    return entries[schedule->count].retired;
}

/* Walks back along what the last result waited for. In the turn before the last, that is the loop's chain. */
static struct period blame_chain(struct model *model, const struct schedule *schedule, uint32_t ticks) {
    const struct priced_block *last = schedule->blocks[schedule->block_count - 1];
    struct period period = {ticks, CAUSE_CHAIN, last->length - 1};
    uint32_t turn = schedule->count / SCHEDULED_TURNS;
    unsigned dividing = 0, slowest = 0;
    for (uint32_t at = schedule->last; at > schedule->count - 2 * turn; at = model->loops.scheduled[at].awaited) {
        if (at > schedule->count - turn) {
            continue;
        }
        const struct scheduled *entry = &model->loops.scheduled[at];
        const struct priced_block *block = schedule->blocks[entry->block];
        const struct class_price *price = &class_prices[block->ops[entry->index].operation.kind];
        unsigned latency = price->latency + (entry->awaits_address ? LOAD_LATENCY : 0);
        dividing += price->cause == CAUSE_DIVISION ? price->latency : 0;
        if (block == last && latency > slowest) {
            slowest = latency;
            period.index = entry->index;
        }
        if (entry->awaits_address && entry->awaited != 0) {
            model_site(model, block->number)->chasing |= UINT64_C(1) << entry->index;
        }
    }
    period.cause = 2 * dividing * TICKS > ticks ? CAUSE_DIVISION : CAUSE_CHAIN;
    return period;
}

/* The ticks that a turn keeps its busiest unit at work. */
static uint32_t busiest_unit(const struct schedule *schedule) {
    uint32_t uses[UNITS] = {0};
    for (unsigned i = 0; i < schedule->block_count; i++) {
        const struct priced_block *block = schedule->blocks[i];
        for (const struct op *op = block->ops; op < block->ops + block->length; op++) {
            uses[class_prices[op->operation.kind].unit]++;
            uses[UNIT_LOAD] += (op->accesses & ACCESS_READS) != 0;
            uses[UNIT_STORE] += (op->accesses & ACCESS_WRITES) != 0;
        }
    }
    uses[UNIT_VECTOR] += uses[UNIT_SHUFFLE] + uses[UNIT_FLOAT]; /* which are among its three */
    uint32_t most = 0;
    for (int unit = 0; unit < UNITS; unit++) {
        most = uses[unit] * unit_ticks[unit] > most ? uses[unit] * unit_ticks[unit] : most;
    }
    return most;
}

struct period loops_find_period(struct model *model, const struct part *last, unsigned blocks) {
    struct schedule schedule = {&model->loops, .block_count = blocks};
    model_recent_blocks(model, last, blocks, schedule.blocks);
    unsigned ops = 0;
    for (unsigned i = 0; i < blocks; i++) {
        ops += schedule.blocks[i]->length;
    }
    if (ops > LONGEST_TURN_OPS) {
        return (struct period){0};
    }
    for (unsigned i = 0; i < OPERATION_REGISTERS; i++) {
        schedule.registers[i].name = i + 1;
    }
    model->loops.schedules++;
    uint32_t before = 0, after = 0;
    for (int turn = 0; turn < SCHEDULED_TURNS; turn++) {
        before = after;
        after = schedule_turn(&schedule);
    }
    uint32_t unit = busiest_unit(&schedule);
    struct period chain = blame_chain(model, &schedule, after - before);
    return chain.ticks >= unit ? chain : (struct period){unit, CAUSE_UNIT, last->block->length - 1};
}
