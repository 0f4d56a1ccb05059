#include "engine/x86_64/call.h"

#include "engine/block.h"
#include "engine/linux/guest.h"
#include "engine/x86_64/lookup.h"

enum { WORD = sizeof(uint64_t) };

static const uint8_t *stray_return;

uint8_t *call_emit(struct builder *builder, const struct instruction *call, unsigned count) {
    struct code *code = &builder->code;
    uint64_t address = instruction_end(call);
    if (call->form.kind == FORM_INDIRECT_CALL) {
        emit_store_slot(code, SLOT_TARGET, RCX);
    }
    emit_mov_constant(code, RCX, address);
    emit_set_slot_32(code, SLOT_LANDINGS + (int)(address % LANDINGS) * WORD, 0);
    struct code landing = {code->at - sizeof(uint32_t)};
    uint8_t *site = emit_call(code);
    emit_int32(&landing, (intptr_t)site);
    builder->state.instruction = count;
    if (call->form.kind == FORM_CALL) {
        builder_exit(builder, site, EXIT_CALL, true);
    }
    return site;
}

/* The word that the return popped gets the program's address back, for programs that look at dead stack. */
static void emit_mend_stack(struct builder *builder) {
    emit_load_slot(&builder->code, RCX, SLOT_TARGET);
    emit_store(&builder->code, RSP, -WORD, RCX);
    mark_flags(builder, 0, MARK_UNSETTLED | MARK_OWN_STORE);
}

static void mark_landing(struct builder *builder) {
    builder->state.spilled = 1 << RCX;
    builder->state.place = AT_SLOT;
    mark_flags(builder, MARK_UNSETTLED | MARK_OWN_STORE, 0);
}

void call_emit_landing(struct builder *builder, uint64_t address) {
    mark_landing(builder);
    const uint8_t *miss = emit_hidden_jump(&builder->code, stray_return);
    emit_mend_stack(builder);
    lookup_emit_check(builder, address, miss);
}

void call_close_landing(uint8_t *landing) {
    uncover_hidden_jump(landing);
}

static void emit_store_return_address(struct builder *builder, enum place place) {
    builder->state.spilled = 1 << RCX;
    builder->state.place = place;
    mark_flags(builder, MARK_CALLING, 0);
    emit_store(&builder->code, RSP, 0, RCX);
    mark_flags(builder, 0, MARK_CALLING);
}

void call_emit_indirect_callee(struct builder *builder, uint8_t *site) {
    patch_jump(site, builder->code.at);
    emit_store_return_address(builder, AT_SLOT);
    emit_load_slot(&builder->code, RCX, SLOT_TARGET);
    lookup_emit_jump(builder);
}

void call_emit_entry(struct builder *builder) {
    emit_store_return_address(builder, AT_INSTRUCTION);
    restore(builder, RCX);
}

const uint8_t *call_translate_entry(uint32_t block) {
    struct builder builder = builder_begin_entry(block);
    call_emit_entry(&builder);
    return builder_end_entry(&builder, block);
}

void call_emit_return(struct builder *builder) {
    struct code *code = &builder->code;
    emit_store_slot(code, SLOT_TARGET, RCX);
    builder->state.place = AT_SLOT;
    mark_flags(builder, MARK_OWN_STORE, 0);
    emit_movzx_rcx(code, 1);
    emit_load_rcx_from_slots(code, SLOT_LANDINGS);
    emit_push_rcx(code);
    mark_flags(builder, MARK_UNSETTLED, MARK_OWN_STORE);
    emit_return(code);
}

void call_translate_stray_return(void) {
    struct builder builder = builder_begin(cache_lane(STREAM_COLD, 0, ENTRY_ROOM), NONE, 1);
    stray_return = builder.start;
    mark_landing(&builder);
    emit_mend_stack(&builder);
    lookup_emit_jump(&builder);
    builder_end(&builder);
}

void call_clear_landings(struct bank *bank) {
    for (unsigned i = 0; i < LANDINGS; i++) {
        __atomic_store_n(&bank->landings[i], stray_return, __ATOMIC_RELAXED);
    }
}

void call_complete(const struct thread *thread) {
    const uint64_t *r = thread->registers.r;
    if (!guest_write_locked(r[RSP], &r[RCX], WORD)) { /* a signal's handler lacks the rights that the call had */
        uint32_t rights = cpu_swap_key_rights(0);
        guest_write_locked(r[RSP], &r[RCX], WORD);
        cpu_swap_key_rights(rights);
    }
}
