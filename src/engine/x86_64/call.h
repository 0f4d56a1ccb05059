/* Calls and returns as the host's own, so that the processor predicts returns from its stack of them. That pays in a
 * large program, whose returns are too many for it to remember as indirect jumps; see regime.h.
 *
 * The program's stack still gets the program's address. The host's goes in the thread's table of landings, by the low
 * byte of the program's. A later call may take the same row, or the program may return elsewhere, so a landing checks.
 *
 *    caller: mov  gs:[SPILL], rcx                       callee: mov   [rsp], rcx
 *            mov  ecx, address                                  mov   rcx, gs:[SPILL]
 *            mov  gs:[LANDINGS + row], landing                  ...
 *            call callee                                        mov   gs:[SPILL], rcx
 *   landing: nop                 which hides `miss`             pop   rcx
 *            mov  rcx, gs:[TARGET]                              mov   gs:[TARGET], rcx
 *            mov  [rsp - 8], rcx                                movzx ecx, cl
 *            (the check of lookup.h)                            mov   ecx, gs:[LANDINGS + rcx * 8]
 *            ...                                                push  rcx
 *                                                               ret
 *
 * `miss` leads to the stray return, a landing for any address that goes on as an indirect jump.
 * Callers hold the engine's lock. */
#pragma once

#include "engine/thread.h"
#include "engine/x86_64/builder.h"

/* More than a call and its landing take. */
enum { CALL_ROOM = 160 };

/* With rcx spilled, and an indirect call's target in it. What is written next must be the landing. Returns what
 * call_emit_indirect_callee needs. */
uint8_t *call_emit(struct builder *builder, const struct instruction *call, unsigned count);

/* Execution falls out of its end if the program returns to `address`. */
void call_emit_landing(struct builder *builder, uint64_t address);

/* The rest of an indirect call, where nothing runs into it. */
void call_emit_indirect_callee(struct builder *builder, uint8_t *site);

/* The entry that direct calls take. Execution falls out of its end. */
void call_emit_entry(struct builder *builder);

/* Such an entry by itself, which jumps on to the block's code. */
const uint8_t *call_translate_entry(uint32_t block);

/* With rcx spilled, and the address popped into it. */
void call_emit_return(struct builder *builder);

/* Makes a landing miss from now on. */
void call_close_landing(uint8_t *landing);

/* Makes the stray return, in an empty cache. */
void call_translate_stray_return(void);

/* Points all of a bank's landings at the stray return. */
void call_clear_landings(struct bank *bank);

/* Does what the entry does, for a thread that has not got that far. Leaves rcx spilled. */
void call_complete(const struct thread *thread);
