#include "engine/tools/cycles/model.h"

struct schedule {
    struct loops *loops;
    const struct priced_block *blocks[LONGEST_TURN];
    unsigned block_count;
    uint32_t count;  /* of operations so far */
    uint32_t issued; /* in ticks */
    uint32_t last;   /* the operation that finishes last */
    struct value registers[OPERATION_REGISTERS];
    uint32_t store_count;
    struct store {
        uint64_t key;
        struct value value;
        uint8_t size;
    } stores[BUFFERED_STORES];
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

/* Waits for the latest store to any of the bytes. That hands its data on only if it has them all. */
static void await_store(const struct schedule *schedule, uint64_t key, unsigned size, struct value *result) {
    for (uint32_t age = 1; age <= schedule->store_count && age <= BUFFERED_STORES; age++) {
        const struct store *store = &schedule->stores[(schedule->store_count - age) % BUFFERED_STORES];
        int64_t start = (int32_t)(key - store->key), end = start + size;
        if (key >> 32 == store->key >> 32 && start < store->size && end > 0) {
            struct value forwarded = store->value;
            forwarded.ready += (start >= 0 && end <= store->size ? FORWARD_LATENCY : FAILED_FORWARD_LATENCY) * TICKS;
            await(result, &forwarded);
            return;
        }
    }
}

/* `result` comes in as the time of the address, and leaves as that of the data. */
static void load(const struct schedule *schedule, const struct op *op, const struct known_word *word,
                 struct value *result, struct scheduled *entry) {
    result->ready += LOAD_LATENCY * TICKS;
    uint32_t by_address = result->ready;
    await_store(schedule, word->key, op->size, result);
    entry->awaits_address = result->ready == by_address;
    result->name = word->value.name;
    result->offset = word->value.offset;
}

/* What a plain load gives has its word's name already. */
static void name_result(const struct schedule *schedule, const struct op *op, struct value *result) {
    const struct operation *operation = &op->operation;
    bool copies = operation->kind == OPERATION_MOVE && operation->read_count + (op->accesses & ACCESS_READS) == 1;
    if (op->is_pointer) {
        struct value base = op->base != NO_REGISTER ? schedule->registers[op->base] : (struct value){0};
        result->name = base.name;
        result->offset = base.offset + op->displacement;
    } else if (!copies) {
        result->name = OPERATION_REGISTERS + schedule->count;
    } else if (operation->read_count == 1) {
        result->name = schedule->registers[operation->reads[0]].name;
        result->offset = schedule->registers[operation->reads[0]].offset;
    }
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
        load(schedule, op, word, &result, entry);
    }
    uint32_t loaded = result.ready;
    for (unsigned i = 0; i < operation->read_count; i++) {
        await(&result, &schedule->registers[operation->reads[i]]);
    }
    entry->awaits_address &= result.ready == loaded;
    entry->awaited = result.producer;
    result.ready += class_prices[operation->kind].latency * TICKS;
    result.producer = schedule->count;
    name_result(schedule, op, &result);
    if (op->accesses & ACCESS_WRITES) {
        word->value = result;
        schedule->stores[schedule->store_count++ % BUFFERED_STORES] = (struct store){word->key, result, op->size};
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

/* Of the blocks that end with `last`. False if they have too many operations. */
static bool open_schedule(struct schedule *schedule, struct model *model, const struct part *last, unsigned blocks) {
    *schedule = (struct schedule){&model->loops, .block_count = blocks};
    model_recent_blocks(model, last, blocks, schedule->blocks);
    unsigned ops = 0;
    for (unsigned i = 0; i < blocks; i++) {
        ops += schedule->blocks[i]->length;
    }
    for (unsigned i = 0; i < OPERATION_REGISTERS; i++) {
        schedule->registers[i].name = i + 1;
    }
    model->loops.schedules++;
    return ops <= LONGEST_TURN_OPS;
}

/* A loop is first scheduled after its second turn, so the blocks before those two lead into it. The names that they
 * give are kept apart from those of a turn. */
static const struct entrance *find_entrance(struct model *model, const struct part *last, unsigned turn) {
    enum { LEADING_BLOCKS = 4, FIRST_NAME = OPERATION_REGISTERS + SCHEDULED_TURNS * LONGEST_TURN_OPS };
    uint32_t order = model_site(model, last->number)->order;
    struct entrance *entrance = &model->loops.entrances[order % KNOWN_ENTRANCES];
    if (entrance->order == order) {
        return entrance;
    }
    unsigned blocks = 2 * turn + LEADING_BLOCKS, ran = (model->trail + last->trail) & TRAIL_BLOCKS;
    blocks = blocks < ran ? blocks : ran;
    struct schedule schedule;
    if (open_schedule(&schedule, model, last, blocks < LONGEST_TURN ? blocks : LONGEST_TURN)) {
        schedule_turn(&schedule);
    }
    entrance->order = order;
    for (unsigned i = 0; i < MAX_REGISTERS; i++) {
        entrance->names[i] = schedule.registers[i].name != 0 ? FIRST_NAME + schedule.registers[i].name : 0;
        entrance->offsets[i] = schedule.registers[i].offset;
    }
    return entrance;
}

/* Pointers that the turn leaves alone still lead where they did at its entrance, so two may reach one word. */
static void enter(struct schedule *schedule, const struct entrance *entrance) {
    uint64_t changed = 0;
    for (unsigned i = 0; i < schedule->block_count; i++) {
        const struct priced_block *block = schedule->blocks[i];
        for (const struct op *op = block->ops; op < block->ops + block->length; op++) {
            for (unsigned k = 0; k < op->operation.write_count; k++) {
                changed |= op->operation.writes[k] < MAX_REGISTERS ? UINT64_C(1) << op->operation.writes[k] : 0;
            }
        }
    }
    for (unsigned i = 0; i < MAX_REGISTERS; i++) {
        if (!(changed >> i & 1)) {
            schedule->registers[i] = (struct value){.name = entrance->names[i], .offset = entrance->offsets[i]};
        }
    }
}

struct period loops_find_period(struct model *model, const struct part *last, unsigned blocks) {
    const struct entrance *entrance = find_entrance(model, last, blocks);
    struct schedule schedule;
    if (!open_schedule(&schedule, model, last, blocks)) {
        return (struct period){0};
    }
    enter(&schedule, entrance);
    uint32_t before = 0, after = 0;
    for (int turn = 0; turn < SCHEDULED_TURNS; turn++) {
        before = after;
        after = schedule_turn(&schedule);
    }
    uint32_t unit = busiest_unit(&schedule);
    struct period chain = blame_chain(model, &schedule, after - before);
    return chain.ticks >= unit ? chain : (struct period){unit, CAUSE_UNIT, last->block->length - 1};
}
