#include "engine/jit/block.h"

#include "engine/arch/emulate.h"
#include "engine/core/state.h"
#include "engine/jit/hooks.h"
#include "engine/jit/link.h"
#include "engine/jit/renewal.h"
#include "engine/runtime/guest.h"
#include "engine/runtime/lock.h"

#include <string.h>

enum { FETCH_STEP = 64, LONGEST_LED_RUN = 3 };

/* A block being read. */
struct draft {
    struct counts_block row;
    struct block block;
    size_t fetched;
    unsigned traits; /* of all its instructions */
    uint64_t limit;  /* the end of the area, and then of the first instruction if that goes on into the next */
    uint8_t shapes[MAX_BLOCK_INSTRUCTIONS];
    uint8_t bytes[MAX_BLOCK_BYTES + MAX_BLOCK_INSTRUCTIONS];
};

uint32_t block_find(uint64_t address) {
    return map_get(&jit.blocks_by_address, address);
}

/* Reads more of the program's code. False at the end of what can be executed, or of what a block may hold. */
static bool fetch_more(struct draft *draft) {
    uint64_t address = draft->row.address + draft->fetched;
    if (address == draft->limit && draft->row.instructions == 0) {
        struct code_area next;
        if (runtime.guest->find_code(address, &next)) {
            draft->limit += MAX_INSTRUCTION;
            draft->block.flags |= next.is_volatile ? BLOCK_VOLATILE : 0;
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
    if (result == DECODE_OK && (instruction->form.traits & TRAIT_MAY_BE_EMULATED) &&
        emulate_applies(instruction, core.machine)) {
        instruction->form.kind = FORM_EMULATED;
    }
    return result;
}

/* A bad instruction ends the block before it, and is an error only as the first. */
static enum decode_result read_block(struct draft *draft) {
    struct counts_block *row = &draft->row;
    for (unsigned last_traits = 0;;) {
        struct instruction instruction;
        enum decode_result result = decode_next(draft, &instruction);
        if (result != DECODE_OK) {
            return row->instructions > 0 ? DECODE_OK : result;
        }
        const struct form *form = &instruction.form;
        bool begins_run = (form->traits & ~last_traits) & TRAIT_LEADS_NEXT;
        last_traits = form->traits;
        if ((form->kind >= FORM_SYSCALL && row->instructions > 0) ||
            (begins_run && row->instructions + LONGEST_LED_RUN > MAX_BLOCK_INSTRUCTIONS)) {
            return DECODE_OK;
        }
        draft->shapes[row->instructions++] = form->shape;
        draft->block.kind = form->kind;
        draft->traits |= form->traits;
        row->size += form_length(form);
        row->ending = form_ending(form);
        if (form->kind >= FORM_TRAP || row->instructions == MAX_BLOCK_INSTRUCTIONS ||
            hooks_are_at(row->mapping, instruction_end(&instruction))) {
            return DECODE_OK;
        }
    }
}

static uint64_t content_key(const struct counts_block *row, const uint8_t *bytes) {
    uint64_t place[] = {row->address, row->mapping, block_is_generated(row) ? jit.naming_epoch : 0};
    return hash_bytes(hash_bytes(0, place, sizeof place), bytes, row->size);
}

static uint32_t find_retired(const struct draft *draft) {
    if (jit.retired_by_content.count == 0) {
        return NONE;
    }
    uint32_t block = map_get(&jit.retired_by_content, content_key(&draft->row, draft->bytes));
    if (block == NONE) {
        return NONE;
    }
    const struct counts_block *row = block_row(block);
    bool same = row->address == draft->row.address && row->mapping == draft->row.mapping &&
                row->size == draft->row.size && memcmp(block_bytes(row), draft->bytes, row->size) == 0;
    return same ? block : NONE;
}

static uint32_t *first_in_granule(uint64_t address) {
    return map_place(&jit.blocks_by_granule, address / GRANULE);
}

static uint32_t install(struct draft *draft) {
    const struct counts_block *row = &draft->row;
    uint32_t block = find_retired(draft);
    if (block == NONE) {
        memcpy(draft->bytes + row->size, draft->shapes, row->instructions);
        block = block_add(*row, draft->bytes);
        *ARRAY_PUSH(&jit.blocks, struct block) = (struct block){0};
        if (block_is_generated(row) || (draft->block.flags & BLOCK_VOLATILE)) {
            renewal_note_block(hash_bytes(row->address, draft->bytes, row->size));
        }
    }
    draft->block.flags |= draft->block.kind == FORM_EMULATED ? BLOCK_EMULATED : 0;
    draft->block.flags |= block_get(block)->flags & BLOCK_WAS_HEAD;
    EACH_TOOL(tool, new_block) {
        draft->block.flags |= tool->new_block(block, draft->traits) & BLOCK_REQUESTS;
    }
    uint32_t *first = first_in_granule(row->address);
    draft->block.next_in_granule = *first;
    *block_get(block) = draft->block;
    *first = block;
    *map_place(&jit.blocks_by_address, row->address) = block;
    return block;
}

uint32_t block_fetch(uint64_t address, struct fetch_failure *failure) {
    uint32_t block = block_find(address);
    if (block != NONE) {
        return block;
    }
    struct code_area area;
    if ((address & (arch.instruction_alignment - 1)) != 0 || !runtime.guest->find_code(address, &area)) {
        *failure = (struct fetch_failure){.address = address};
        return NONE;
    }
    struct draft draft;
    draft.block = (struct block){.successors = {NONE, NONE}, .flags = area.is_volatile ? BLOCK_VOLATILE : 0};
    draft.fetched = draft.traits = 0;
    draft.limit = area.end;
    draft.row = (struct counts_block){.address = address, .mapping = area.mapping};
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

/* Those that begin before `end` and end after `start`. */
void block_visit_range(uint64_t start, uint64_t end, void visit(uint32_t block)) {
    ASSERT_LOCKED();
    uint64_t lowest = start > MAX_BLOCK_BYTES ? start - MAX_BLOCK_BYTES : 0;
    for (uint64_t granule = lowest / GRANULE; granule <= (end - 1) / GRANULE; granule++) {
        uint32_t block = map_get(&jit.blocks_by_granule, granule);
        while (block != NONE) {
            uint32_t next = block_get(block)->next_in_granule;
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
    uint32_t *link = first_in_granule(row->address);
    while (*link != block) {
        link = &block_get(*link)->next_in_granule;
    }
    *link = block_get(block)->next_in_granule;
    *map_place(&jit.blocks_by_address, row->address) = NONE;
    *map_place(&jit.retired_by_content, content_key(row, block_bytes(row))) = block;
}

void blocks_archive(struct archive *archive) {
    archive_array(archive, &jit.blocks, sizeof(struct block));
    archive_map(archive, &jit.blocks_by_address);
    archive_map(archive, &jit.blocks_by_granule);
}

void blocks_renew(void) {
    jit.blocks.count = ledger.tables[TABLE_BLOCKS].count;
    for (uint32_t block = 0; block < jit.blocks.count; block++) {
        *block_get(block) = RETIRED_BLOCK;
    }
    map_clear(&jit.blocks_by_address);
    map_clear(&jit.blocks_by_granule);
    map_clear(&jit.retired_by_content);
}

void block_forget_retired(void) {
    jit.naming_epoch++;
}
