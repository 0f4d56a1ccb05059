/* How indirect branches find their targets without leaving the cache.
 *
 * The branch, with rcx spilled and the target in it:
 *
 *         mov   gs:[TARGET], rcx
 *         movzx ecx, cx
 *         jmp   [LOOKUP + rcx * 8]
 *
 * Each branch has its own jump, so the processor predicts them apart. It lands on the first of a chain of entries for
 * the addresses that share those 16 bits, the hottest first:
 *
 *   miss: jmp   next entry           or, at the end of the chain, the engine
 *  entry: mov   rcx, gs:[TARGET]
 *         lea   rcx, [rcx - address]
 *         jrcxz hit                  on AMD, where it is as fast, `loop miss` spares the taken jump
 *         jmp   miss
 *    hit: mov   rcx, gs:[SPILL] */
#include "engine/arch/x86_64/sequences.h"
#include "engine/runtime/sys.h"

#include <sys/mman.h>

enum { BUCKETS = 1 << 16 };

static uint8_t *volatile *const buckets = (uint8_t *volatile *)LAYOUT_LOOKUP;

void lookup_emit_branch(struct builder *builder) {
    emit_store_slot(&builder->code, SLOT_TARGET, RCX);
    mark_place(builder, AT_SCRATCH, builder->state.instruction);
    if (builder->unwinds) {
        emit_fixed_jump(&builder->code, builder->space->miss);
    } else {
        lookup_emit_jump(builder);
    }
}

void lookup_emit_jump(struct builder *builder) {
    emit_movzx_rcx(&builder->code, 2);
    emit_jump_through_table(&builder->code, LAYOUT_LOOKUP);
}

static void emit_compare(struct code *code, bool wide, uint32_t value, const uint8_t *miss) {
    uint32_t left_by_hit = cpu.amd ? 1 : 0; /* `loop` subtracts one before it tests */
    (wide ? emit_lea : emit_lea_32)(code, RCX, RCX, (int32_t)(left_by_hit - value));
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

uint8_t *emit_lookup_entry(struct builder *builder, uint64_t address) {
    struct code *code = &builder->code;
    builder->state.spilled = 1 << RCX;
    mark_place(builder, AT_SCRATCH, 0);
    uint8_t *entry = emit_jump(code, ALWAYS, code->at);
    emit_load_slot(code, RCX, SLOT_TARGET);
    lookup_emit_check(builder, address, entry - JUMP_SIZE);
    return entry;
}

/* A trace goes to the front. Cold code goes behind the traces, so that it never delays them. */
void lookup_insert(uint64_t address, uint8_t *entry, const uint8_t *hot) {
    uint8_t *volatile *bucket = &buckets[address % BUCKETS];
    uint8_t *before = NULL;
    uint8_t *after = *bucket;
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

void emit_archive(struct archive *archive, const struct code_space *space) {
    (void)space;
    archive_memory(archive, (void *)buckets, BUCKETS * sizeof *buckets, PROT_READ | PROT_WRITE);
    decode_archive(archive);
}

void lookup_clear(const struct code_space *space) {
    sys(SYS_madvise, buckets, BUCKETS * sizeof *buckets, MADV_POPULATE_WRITE);
    for (size_t i = 0; i < BUCKETS; i++) {
        buckets[i] = space->miss;
    }
}
