#include "engine/x86_64/lookup.h"

#include "engine/block.h"
#include "engine/linux/layout.h"
#include "engine/linux/sys.h"
#include "engine/path.h"
#include "engine/x86_64/switch.h"

#include <sys/mman.h>

enum { BUCKETS = 1 << 16 };

static uint8_t *volatile *const buckets = (uint8_t *volatile *)LAYOUT_LOOKUP;

/* Ends every chain. It lies beside the entries because switch_miss is out of their reach. */
static uint8_t *chain_end;

void lookup_emit_branch(struct builder *builder) {
    emit_store_slot(&builder->code, SLOT_TARGET, RCX);
    mark_place(builder, AT_SLOT, builder->state.instruction);
    if (block_get(path_row(builder->path)->block)->flags & BLOCK_UNWINDS) {
        emit_far_jump(&builder->code, switch_miss);
    } else {
        lookup_emit_jump(builder);
    }
}

void lookup_emit_jump(struct builder *builder) {
    emit_movzx_rcx(&builder->code, 2);
    emit_jump_through_table(&builder->code, LAYOUT_LOOKUP);
}

static void emit_compare(struct code *code, bool wide, uint32_t value, const uint8_t *miss) {
    (wide ? emit_lea : emit_lea_32)(code, RCX, RCX, (int32_t)(cpu.amd - value));
    if (cpu.amd) {
        emit_short_jump(code, JUMP_LOOP, miss);
    } else {
        uint8_t *hit = emit_short_jump(code, JUMP_IF_RCX_ZERO, NULL);
        emit_short_jump(code, JUMP_SHORT, miss);
        land_short_jump(code, hit);
    }
}

void lookup_emit_check(struct builder *builder, uint64_t address, const uint8_t *miss) {
    bool near = address <= INT32_MAX;
    emit_compare(&builder->code, near, address, miss);
    if (!near) {
        emit_load_slot_32(&builder->code, RCX, SLOT_TARGET + 4);
        emit_compare(&builder->code, false, address >> 32, miss);
    }
    restore(builder, RCX);
}

uint8_t *lookup_emit_entry(struct builder *builder, uint64_t address) {
    struct code *code = &builder->code;
    builder->state.spilled = 1 << RCX;
    mark_place(builder, AT_SLOT, 0);
    uint8_t *entry = emit_jump(code, ALWAYS, code->at);
    emit_load_slot(code, RCX, SLOT_TARGET);
    lookup_emit_check(builder, address, entry - JUMP_SIZE);
    return entry;
}

uint8_t *lookup_translate(uint32_t block) {
    struct builder builder = builder_begin_entry(block);
    uint8_t *entry = lookup_emit_entry(&builder, block_row(block)->address);
    builder_end_entry(&builder, block);
    return entry;
}

static uint8_t *end_of_chain(void) {
    if (chain_end == NULL) {
        struct builder builder = builder_begin(cache_lane(STREAM_COLD, 0, ENTRY_ROOM), NONE, 1);
        chain_end = builder.code.at;
        emit_far_jump(&builder.code, switch_miss);
        builder_end(&builder);
    }
    return chain_end;
}

/* A trace goes to the front. Cold code goes behind the traces, so that it never delays them. */
void lookup_insert(uint64_t address, uint8_t *entry) {
    const uint8_t *hot = cache.base + cache.streams[STREAM_HOT].start;
    uint8_t *volatile *bucket = &buckets[address % BUCKETS];
    uint8_t *before = NULL;
    uint8_t *after = *bucket == (uint8_t *)switch_miss ? end_of_chain() : *bucket;
    while (entry < hot && after >= hot) {
        before = after;
        after = jump_target(after);
    }
    patch_jump(entry, after);
    if (before != NULL) {
        patch_jump(before, entry);
    } else {
        *bucket = entry;
    }
}

void lookup_remove(uint64_t address, uint8_t *entry) {
    uint8_t *volatile *bucket = &buckets[address % BUCKETS];
    if (*bucket == entry) {
        *bucket = jump_target(entry);
        return;
    }
    uint8_t *before = *bucket;
    while (jump_target(before) != entry) {
        before = jump_target(before);
    }
    patch_jump(before, jump_target(entry));
}

void lookup_clear(void) {
    sys(SYS_madvise, buckets, BUCKETS * sizeof *buckets, MADV_POPULATE_WRITE);
    for (size_t i = 0; i < BUCKETS; i++) {
        buckets[i] = (uint8_t *)switch_miss;
    }
    chain_end = NULL;
}
