/* Paired calls: calls and returns as the host's own, so that the processor predicts returns from its stack of them.
 *
 * The program's stack still gets the program's address. The host's goes in the thread's table of return sites, by the
 * low byte of the program's. A later call may take the same row, or the program may return elsewhere, so a site checks.
 *
 *    caller: mov  gs:[SPILL], rcx                       callee: mov   [rsp], rcx
 *            mov  ecx, address                                  mov   rcx, gs:[SPILL]
 *            mov  gs:[RETURN_SITES + row], site                 ...
 *            call callee                                        mov   gs:[SPILL], rcx
 *      site: nop                 which hides `miss`             pop   rcx
 *            mov  rcx, gs:[TARGET]                              mov   gs:[TARGET], rcx
 *            mov  [rsp - 8], rcx                                movzx ecx, cl
 *            (the check of lookup.c)                            mov   ecx, gs:[RETURN_SITES + rcx * 8]
 *            ...                                                push  rcx
 *                                                               ret
 *
 * `miss` leads to the stray return. A site's address must fit 32 bits. */
#include "engine/arch/x86_64/sequences.h"

enum { WORD = sizeof(uint64_t) };

uint8_t *call_emit(struct builder *builder, const struct instruction *call, unsigned count) {
    struct code *code = &builder->code;
    uint64_t address = instruction_end(call);
    if (call->form.kind == FORM_INDIRECT_CALL) {
        emit_store_slot(code, SLOT_TARGET, RCX);
    }
    emit_mov_constant(code, RCX, address);
    emit_set_slot_32(code, SLOT_RETURN_SITES + (int)(address % RETURN_SITES) * WORD, 0);
    struct code stored = {code->at - sizeof(uint32_t)};
    uint8_t *site = emit_call(code);
    emit_int32(&stored, (intptr_t)site);
    builder->state.instruction = count;
    if (call->form.kind == FORM_CALL) {
        exit_at(builder, site, EXIT_CALL, true);
    }
    return site;
}

/* The word that the return popped gets the program's address back, for programs that look at dead stack. */
static void emit_mend_stack(struct builder *builder) {
    emit_load_slot(&builder->code, RCX, SLOT_TARGET);
    emit_store(&builder->code, RSP, -WORD, RCX);
    mark_flags(builder, 0, MARK_UNSETTLED | MARK_OWN_STORE);
}

static void mark_return_site(struct builder *builder) {
    builder->state.spilled = 1 << RCX;
    builder->state.place = AT_SCRATCH;
    mark_flags(builder, MARK_UNSETTLED | MARK_OWN_STORE, 0);
}

void emit_return_site(struct builder *builder, uint64_t address) {
    mark_return_site(builder);
    const uint8_t *miss = emit_hidden_jump(&builder->code, builder->space->stray_return);
    emit_mend_stack(builder);
    lookup_emit_check(builder, address, miss);
}

void close_return_site(uint8_t *site) {
    uncover_hidden_jump(site);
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
    emit_store_return_address(builder, AT_SCRATCH);
    emit_load_slot(&builder->code, RCX, SLOT_TARGET);
    lookup_emit_jump(builder);
}

void emit_call_entry(struct builder *builder) {
    emit_store_return_address(builder, AT_INSTRUCTION);
    restore(builder, RCX);
}

void call_emit_return(struct builder *builder) {
    struct code *code = &builder->code;
    emit_store_slot(code, SLOT_TARGET, RCX);
    builder->state.place = AT_SCRATCH;
    mark_flags(builder, MARK_OWN_STORE, 0);
    emit_movzx_rcx(code, 1);
    emit_load_rcx_from_slots(code, SLOT_RETURN_SITES);
    emit_push_rcx(code);
    mark_flags(builder, MARK_UNSETTLED, MARK_OWN_STORE);
    emit_return(code);
}

void emit_stray_return(struct builder *builder) {
    mark_return_site(builder);
    emit_mend_stack(builder);
    lookup_emit_jump(builder);
}
