#include "profile/instructions.h"

#include "base/varint.h"
#include "profile/inlining.h"

#include <string.h>

/* A record's first byte: the size of the code, and which fields differ from what the record before implies. */
enum { HEAD_SIZE = 0x0f, HEAD_ADDRESS = 0x10, HEAD_FILE = 0x20, HEAD_LINE = 0x40, HEAD_AMOUNTS = 0x80 };

enum { MAX_RECORD_SIZE = 1 + PROFILE_MAX_CODE_SIZE + (5 + PROFILE_MAX_ROW_EVENTS) * VARINT_MAX_SIZE };

/* Most events of an instruction are zero or equal to its executions, and so are its neighbours': an amount is written
 * only where it differs from the last one. */
static uint8_t *pack_cost(uint8_t *out, uint8_t *head, struct profile_packed *state, const uint64_t *cost,
                          uint32_t events) {
    uint64_t nonzero = 0;
    uint64_t written = 0;
    for (uint32_t event = 0; event < events; event++) {
        if (cost[event] != 0) {
            nonzero |= UINT64_C(1) << event;
            written |= (uint64_t)(cost[event] != state->amount) << event;
            state->amount = cost[event];
        }
    }
    out = varint_write(out, nonzero);
    if (written != 0) {
        *head |= HEAD_AMOUNTS;
        out = varint_write(out, written);
    }
    for (; written != 0; written &= written - 1) {
        out = varint_write(out, cost[__builtin_ctzll(written)]);
    }
    return out;
}

static void pack_inlining(struct profile_packed *state, uint32_t inlined) {
    if (inlined != state->inlined) {
        uint8_t change[2 * VARINT_MAX_SIZE];
        size_t size =
            varint_write(varint_write(change, state->run), zigzag((uint64_t)inlined - state->inlined)) - change;
        memcpy(arraddnptr(state->inlining, size), change, size);
        state->inlined = inlined;
        state->run = 0;
    }
    state->run++;
}

void profile_add_instruction(struct profile *profile, uint32_t function,
                             const struct profile_instruction *instruction) {
    struct profile_packed *state = &profile->functions[function].instructions;
    uint8_t record[MAX_RECORD_SIZE];
    uint8_t *out = record + 1;
    uint8_t size = instruction->size & HEAD_SIZE;
    record[0] = size;
    if (size != 0) {
        memcpy(out, instruction->code, size);
        out += size;
    }
    if (instruction->address != state->address) {
        record[0] |= HEAD_ADDRESS;
        out = varint_write(out, zigzag(instruction->address - state->address));
    }
    if (instruction->line != 0 && instruction->file != state->file) {
        record[0] |= HEAD_FILE;
        out = varint_write(out, instruction->file);
        state->file = instruction->file;
    }
    if (instruction->line != state->line) {
        record[0] |= HEAD_LINE;
        out = varint_write(out, zigzag((uint64_t)instruction->line - state->line));
    }
    state->address = instruction->address + size;
    state->line = instruction->line;
    out = pack_cost(out, record, state, instruction->cost, profile->row_events);
    memcpy(arraddnptr(state->bytes, out - record), record, out - record);
    pack_inlining(state, instruction->inlined);
}

void profile_packed_free(struct profile_packed *packed) {
    arrfree(packed->bytes);
    arrfree(packed->inlining);
}

bool profile_has_instructions(const struct profile *profile) {
    for (size_t i = 0; i < arrlenu(profile->functions); i++) {
        if (profile->functions[i].instructions.bytes != NULL) {
            return true;
        }
    }
    return false;
}

struct reader {
    const uint8_t *in, *end;
    struct profile_packed state;
    bool damaged;
};

static uint64_t next_number(struct reader *reader) {
    uint64_t value;
    reader->damaged |= !varint_read(&reader->in, reader->end, &value);
    return value;
}

static void unpack_cost(struct reader *reader, uint8_t head, uint64_t *cost, uint32_t events) {
    uint64_t nonzero = next_number(reader);
    uint64_t written = head & HEAD_AMOUNTS ? next_number(reader) : 0;
    for (uint32_t event = 0; event < events; event++) {
        if (written >> event & 1) {
            reader->state.amount = next_number(reader);
        }
        cost[event] = nonzero >> event & 1 ? reader->state.amount : 0;
    }
}

static void unpack_instruction(const struct profile *profile, struct reader *reader, struct instruction_list *list) {
    struct profile_packed *state = &reader->state;
    uint8_t head = *reader->in++;
    struct profile_instruction row = {.code = reader->in, .size = head & HEAD_SIZE};
    if (row.size > reader->end - reader->in) {
        reader->damaged = true;
        return;
    }
    reader->in += row.size;
    row.address = state->address + (head & HEAD_ADDRESS ? unzigzag(next_number(reader)) : 0);
    state->address = row.address + row.size;
    state->file = head & HEAD_FILE ? next_number(reader) : state->file;
    state->line += head & HEAD_LINE ? unzigzag(next_number(reader)) : 0;
    row.file = state->file;
    row.line = state->line;
    reader->damaged |= row.line != 0 && row.file >= arrlenu(profile->files);
    unpack_cost(reader, head, arraddnptr(list->costs, profile->row_events), profile->row_events);
    arrput(list->rows, row);
}

static bool unpack_inlining(const struct profile *profile, const uint8_t *bytes, struct instruction_list *list) {
    struct reader reader = {.in = bytes, .end = arrend(bytes)};
    uint64_t inlined = 0;
    for (size_t row = 0; row < arrlenu(list->rows);) {
        uint64_t run = reader.in < reader.end ? next_number(&reader) : UINT64_MAX;
        for (; run > 0 && row < arrlenu(list->rows); run--) {
            list->rows[row++].inlined = inlined;
        }
        inlined += run == 0 ? unzigzag(next_number(&reader)) : 0;
        if (reader.damaged || inlined > arrlenu(profile->inlined_calls)) {
            return false;
        }
    }
    return reader.in == reader.end;
}

/* Code that was rewritten leaves different instructions at one address. */
static int compare_instructions(const void *left, const void *right) {
    const struct profile_instruction *a = left;
    const struct profile_instruction *b = right;
    if (a->address != b->address) {
        return ORDER(a->address, b->address);
    }
    return a->size != b->size ? ORDER(a->size, b->size) : memcmp(a->code, b->code, a->size);
}

static void sort_and_sum(const struct profile *profile, struct instruction_list *list) {
    arrsort(list->rows, compare_instructions);
    size_t kept = 1;
    for (size_t i = 1; i < arrlenu(list->rows); i++) {
        struct profile_instruction *last = &list->rows[kept - 1];
        if (compare_instructions(last, &list->rows[i]) == 0) {
            profile_add_cost(profile, list->costs + (last->cost - list->costs), list->rows[i].cost);
        } else {
            list->rows[kept++] = list->rows[i];
        }
    }
    arrsetlen(list->rows, kept);
}

bool profile_read_instructions(const struct profile *profile, uint32_t function, struct instruction_list *list) {
    arrclear(list->rows);
    arrclear(list->costs);
    const uint8_t *bytes = profile->functions[function].instructions.bytes;
    if (bytes == NULL) {
        return true;
    }
    struct reader reader = {.in = bytes, .end = arrend(bytes)};
    while (reader.in < reader.end && !reader.damaged) {
        unpack_instruction(profile, &reader, list);
    }
    const uint8_t *inlining = profile->functions[function].instructions.inlining;
    if (reader.damaged || (inlining != NULL && !unpack_inlining(profile, inlining, list))) {
        arrclear(list->rows);
        return false;
    }
    bool ascending = true;
    for (size_t i = 0; i < arrlenu(list->rows); i++) {
        list->rows[i].cost = list->costs + i * profile->row_events;
        ascending &= i == 0 || list->rows[i - 1].address < list->rows[i].address;
    }
    if (!ascending) {
        sort_and_sum(profile, list);
    }
    return true;
}

bool profile_fail_instructions(const struct profile *profile, uint32_t function, struct error *error) {
    return fail(error, "the profile is damaged: the instructions of %s cannot be read",
                profile->functions[function].name);
}

void profile_compact_instructions(struct profile *profile, uint32_t function, struct instruction_list *list) {
    if (profile_read_instructions(profile, function, list)) {
        struct profile_packed before = profile->functions[function].instructions;
        profile->functions[function].instructions = (struct profile_packed){0};
        for (size_t i = 0; i < arrlenu(list->rows); i++) {
            profile_add_instruction(profile, function, &list->rows[i]);
        }
        profile_packed_free(&before);
    }
}

struct profile_position instruction_list_start(const struct profile *profile, const struct instruction_list *list) {
    struct profile_position start = {0};
    for (size_t i = 0; start.line == 0 && i < arrlenu(list->rows); i++) {
        start = profile_outermost(profile, instruction_position(&list->rows[i]));
    }
    return start;
}

void instruction_list_free(struct instruction_list *list) {
    arrfree(list->rows);
    arrfree(list->costs);
}
