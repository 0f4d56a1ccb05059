#include "engine/block.h"

#include "engine/hooks.h"
#include "engine/link.h"
#include "engine/linux/guest.h"
#include "engine/linux/maps.h"
#include "engine/linux/sys.h"
#include "engine/regions.h"
#include "engine/util/map.h"
#include "engine/x86_64/emulate.h"

#include <string.h>

enum { FETCH_STEP = 64 };

/* A block being read. */
struct draft {
    struct counts_block row;
    struct block block;
    size_t fetched;
    unsigned traits; /* of all its instructions */
    uint64_t limit;  /* the end of the region, and then of the first instruction if that goes on into the next */
    uint8_t shapes[MAX_BLOCK_INSTRUCTIONS];
    uint8_t bytes[MAX_BLOCK_BYTES + MAX_BLOCK_INSTRUCTIONS];
};

struct array blocks;

static struct map by_address, first_in_page, retired_by_content;
static uint64_t naming_epoch;

uint32_t block_find(uint64_t address) {
    return map_get(&by_address, address);
}

/* Reads more of the program's code. False at the end of what can be executed, or of what a block may hold. */
static bool fetch_more(struct draft *draft) {
    uint64_t address = draft->row.address + draft->fetched;
    if (address == draft->limit && draft->row.instructions == 0) {
        struct region *next = maps_executable(address);
        if (next != NULL) {
            draft->limit += MAX_INSTRUCTION;
            draft->block.flags |= region_is_volatile(next) ? BLOCK_VOLATILE : 0;
            region_mapping(next);
        }
    }
    size_t size = FETCH_STEP - address % FETCH_STEP;
    size = size < draft->limit - address ? size : draft->limit - address;
    size = size < MAX_BLOCK_BYTES - draft->fetched ? size : MAX_BLOCK_BYTES - draft->fetched;
    if (size == 0 || !guest_read_code(draft->bytes + draft->fetched, address, size)) {
        return false;
    }
    draft->fetched += size;
    return true;
}

static enum decode_result decode_next(struct draft *draft, struct instruction *instruction) {
    instruction->bytes = draft->bytes + draft->row.size;
    instruction->address = draft->row.address + draft->row.size;
    enum decode_result result = DECODE_SHORT;
    do {
        result = decode(instruction->bytes, draft->fetched - draft->row.size, &instruction->form);
    } while (result == DECODE_SHORT && fetch_more(draft));
    if (result == DECODE_OK && instruction->form.emulation != EMULATE_NOTHING && emulate_applies(instruction)) {
        instruction->form.kind = FORM_EMULATED;
    }
    return result;
}

/* A bad instruction ends the block before it, and is an error only as the first. */
static enum decode_result read_block(struct draft *draft) {
    struct counts_block *row = &draft->row;
    for (;;) {
        struct instruction instruction;
        enum decode_result result = decode_next(draft, &instruction);
        if (result != DECODE_OK) {
            return row->instructions > 0 ? DECODE_OK : result;
        }
        const struct form *form = &instruction.form;
        if (form->kind >= FORM_SYSCALL && row->instructions > 0) {
            return DECODE_OK;
        }
        draft->shapes[row->instructions++] = form->shape;
        draft->block.kind = form->kind;
        draft->traits |= form->traits;
        row->size += form_length(form);
        row->ending = form_ending(form);
        if (form->kind >= FORM_TRAP || row->instructions == MAX_BLOCK_INSTRUCTIONS ||
            hooks_first(row->mapping, instruction_end(&instruction)) != NULL) {
            return DECODE_OK;
        }
    }
}

static uint64_t content_key(const struct counts_block *row, const uint8_t *bytes) {
    bool generated = LEDGER_ROWS(MAPPINGS, mapping)[row->mapping].kind == MAPPING_ANONYMOUS;
    uint64_t place[] = {row->address, row->mapping, generated ? naming_epoch : 0};
    return hash_bytes(hash_bytes(0, place, sizeof place), bytes, row->size);
}

static uint32_t find_retired(const struct draft *draft) {
    if (retired_by_content.count == 0) {
        return NONE;
    }
    uint32_t block = map_get(&retired_by_content, content_key(&draft->row, draft->bytes));
    if (block == NONE) {
        return NONE;
    }
    const struct counts_block *row = block_row(block);
    bool same = row->address == draft->row.address && row->mapping == draft->row.mapping &&
                row->size == draft->row.size && memcmp(block_bytes(row), draft->bytes, row->size) == 0;
    return same ? block : NONE;
}

static uint32_t record(struct draft *draft) {
    struct counts_block *row = &draft->row;
    memcpy(draft->bytes + row->size, draft->shapes, row->instructions);
    row->code = ledger_append(TABLE_CODE, draft->bytes, row->size + row->instructions);
    ARRAY_PUSH(&blocks, struct block)->path = NONE;
    return ledger_append(TABLE_BLOCKS, row, 1);
}

static uint32_t install(struct draft *draft) {
    uint64_t address = draft->row.address;
    uint32_t block = find_retired(draft);
    block = block != NONE ? block : record(draft);
    draft->block.flags |= hooks_block_flags(&draft->row) | (draft->block.kind == FORM_EMULATED ? BLOCK_EMULATED : 0);
    draft->block.flags |= regions_block_flags(block, draft->traits & TRAIT_LOADS_RSP);
    draft->block.flags |= block_get(block)->flags & BLOCK_WAS_HEAD;
    draft->block.path = block_get(block)->path;
    uint32_t *first = map_place(&first_in_page, page_down(address));
    draft->block.next_in_page = *first;
    *block_get(block) = draft->block;
    *first = block;
    *map_place(&by_address, address) = block;
    return block;
}

uint32_t block_fetch(uint64_t address, struct fetch_failure *failure) {
    uint32_t block = block_find(address);
    if (block != NONE) {
        return block;
    }
    struct region *region = maps_executable(address);
    if (region == NULL) {
        *failure = (struct fetch_failure){.address = address};
        return NONE;
    }
    struct draft draft;
    draft.block = (struct block){.successors = {NONE, NONE}, .flags = region_is_volatile(region) ? BLOCK_VOLATILE : 0};
    draft.fetched = draft.traits = 0;
    draft.limit = region->end;
    draft.row = (struct counts_block){.address = address, .mapping = region_mapping(region)};
    hooks_prepare(draft.row.mapping);
    enum decode_result result = read_block(&draft);
    *failure = (struct fetch_failure){result == DECODE_UNKNOWN, address + draft.fetched};
    return result == DECODE_OK ? install(&draft) : NONE;
}

bool block_is_current(uint32_t block) {
    const struct counts_block *row = block_row(block);
    uint8_t now[MAX_BLOCK_BYTES];
    return guest_read_code(now, row->address, row->size) && memcmp(now, block_bytes(row), row->size) == 0;
}

static struct instruction instruction_at(const struct counts_block *row, unsigned offset) {
    struct instruction instruction = {.bytes = block_bytes(row) + offset, .address = row->address + offset};
    decode(instruction.bytes, row->size - offset, &instruction.form);
    return instruction;
}

unsigned block_decode(uint32_t block, struct instruction instructions[MAX_BLOCK_INSTRUCTIONS]) {
    const struct counts_block *row = block_row(block);
    for (unsigned i = 0, offset = 0; i < row->instructions; i++) {
        instructions[i] = instruction_at(row, offset);
        offset += block_shapes(row)[i] & SHAPE_LENGTH;
    }
    return row->instructions;
}

struct instruction block_last_instruction(uint32_t block) {
    const struct counts_block *row = block_row(block);
    return instruction_at(row, row->size - (block_shapes(row)[row->instructions - 1] & SHAPE_LENGTH));
}

uint64_t block_instruction_address(uint32_t block, unsigned instruction) {
    const struct counts_block *row = block_row(block);
    uint64_t address = row->address;
    for (unsigned i = 0; i < instruction; i++) {
        address += block_shapes(row)[i] & SHAPE_LENGTH;
    }
    return address;
}

void block_add_events(uint32_t block, unsigned first, unsigned end, uint64_t runs, uint64_t events[EVENT_COUNT]) {
    const struct counts_block *row = block_row(block);
    for (unsigned i = first; i < end; i++) {
        enum counts_ending ending = i + 1 == row->instructions ? row->ending : ENDING_PLAIN;
        for (unsigned set = counts_instruction_events(block_shapes(row)[i], ending); set != 0; set &= set - 1) {
            events[__builtin_ctz(set)] += runs;
        }
    }
}

void block_visit_range(uint64_t start, uint64_t end, void visit(uint32_t block)) {
    for (uint64_t page = page_down(start - MAX_BLOCK_BYTES); page != page_up(end); page += PAGE) {
        uint32_t block = map_get(&first_in_page, page);
        while (block != NONE) {
            uint32_t next = block_get(block)->next_in_page;
            const struct counts_block *row = block_row(block);
            if (row->address < end && row->address + row->size > start) {
                visit(block);
            }
            block = next;
        }
    }
}

void block_retire(uint32_t block) {
    const struct counts_block *row = block_row(block);
    if (block_get(block)->flags & BLOCK_RETIRED) {
        return;
    }
    block_get(block)->flags |= BLOCK_RETIRED;
    link_drop_block(block);
    uint32_t *link = map_place(&first_in_page, page_down(row->address));
    while (*link != block) {
        link = &block_get(*link)->next_in_page;
    }
    *link = block_get(block)->next_in_page;
    *map_place(&by_address, row->address) = NONE;
    *map_place(&retired_by_content, content_key(row, block_bytes(row))) = block;
}

void block_forget_retired(void) {
    naming_epoch++;
}
