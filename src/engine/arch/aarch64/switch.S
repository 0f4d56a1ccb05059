/* The ways between translated code, the engine and the kernel. See arch/switch.h, and the places in cpu.h.
 *
 * A thread's engine stack ends where its struct cpu_state begins, and that begins with the program's registers. */
#include "engine/arch/aarch64/layout.h"

#include <asm/unistd.h>

#define LABEL(name) .globl name; .hidden name; name:
#define SVCR S3_3_C4_C2_2
#define SMSTART_SM .inst 0xd503437f

    .arch armv8-a+sve
    .text

/* All but the stolen registers, lr and sp. */
.macro each_pair action, base
    \action x0, x1, [\base]
    \action x2, x3, [\base, 16]
    \action x4, x5, [\base, 32]
    \action x6, x7, [\base, 48]
    \action x8, x9, [\base, 64]
    \action x10, x11, [\base, 80]
    \action x12, x13, [\base, 96]
    \action x14, x15, [\base, 112]
    \action x19, x20, [\base, 152]
    \action x21, x22, [\base, 168]
    \action x23, x24, [\base, 184]
    \action x25, x26, [\base, 200]
    \action x27, x28, [\base, 216]
    \action x29, x30, [\base, 232]
.endm

.macro syscall_arguments array
    ldp x0, x1, [\array]
    ldp x2, x3, [\array, 16]
    ldp x4, x5, [\array, 32]
.endm

LABEL(switch_syscall)
    str xzr, [x18, SLOT_MONITOR]
    and x16, x8, 0xffff
    movk x16, LAYOUT_DIVERTED >> 16, lsl 16
    ldrb w16, [x16]
    cbnz w16, diverted_syscall
    add x16, x18, SLOT_IN_CACHE
    stlr wzr, [x16]
    svc 0
LABEL(switch_syscall_returned)
    mov w16, 1
    str w16, [x18, SLOT_IN_CACHE]
    dmb ish /* pairs with the fence in lookup_clear */

/* Goes to the scratch's `target`, by way of all the entries in its bucket. See lookup.c. */
LABEL(switch_lookup)
    ldr x16, [x18, SLOT_TARGET]
    sbfx x16, x16, 0, 56 /* a branch ignores a pointer's tag */
    str x16, [x18, SLOT_TARGET]
    orr w16, w16, BUCKET_BITS
    ldur x16, [x16, -7]
1:  str x16, [x18, SLOT_RESUME]
    ldur x17, [x16, ENTRY_ADDRESS]
    ldr x16, [x18, SLOT_TARGET]
    eor x17, x17, x16
    ldr x16, [x18, SLOT_RESUME]
    cbnz x17, 3f
    adrp x17, cpu
    ldrb w17, [x17, :lo12:cpu + CPU_LACKS_MEMBARRIER]
    cbz w17, 2f
    isb
2:  br x16
3:  ldur x16, [x16, ENTRY_NEXT]
    cbnz x16, 1b
LABEL(switch_lookup_end)
    mov w16, VALUE_OF_EXIT_INDIRECT
    b switch_enter

diverted_syscall:
    mov w16, VALUE_OF_EXIT_SYSCALL

/* With the reason in w16. */
LABEL(switch_enter)
    str w16, [x18, SLOT_EXIT]
    ldr x16, [x18, SLOT_CPU]
    each_pair stp, x16
    ldp x0, x1, [x18, SLOT_X16]
    ldr x2, [x18, SLOT_X18]
    stp x0, x1, [x16, 8 * 16]
    str x2, [x16, 8 * 18]
    mov x0, sp
    mrs x1, nzcv
    stp x0, x1, [x16, STATE_FLAGS - 8]
    mov sp, x16
    mov x0, sp
    bl engine_entered
    mov x0, sp

LABEL(switch_resume)
    mov sp, x0
    ldr w1, [sp, STATE_PENDING]
    cbnz w1, 1f
    ldr x18, [sp, STATE_SCRATCH]
    add x18, x18, SCRATCH_TO_SLOTS
    ldp x0, x1, [sp, 8 * 16]
    ldr x2, [sp, 8 * 18]
    stp x0, x1, [x18, SLOT_X16]
    str x2, [x18, SLOT_X18]
    ldp x17, x1, [sp, STATE_FLAGS - 8]
    msr nzcv, x1
    each_pair ldp, sp
    ldr x16, [x18, SLOT_RESUME]
    mov sp, x17
    isb /* another thread may have written that code */
    br x16
1:  bl engine_signalled
LABEL(switch_resume_trap)
    brk 0
LABEL(switch_resume_end)

LABEL(switch_restart)
    mov sp, x0
LABEL(switch_restart_here)
    mov x0, sp
    bl engine_restarted

LABEL(sys_call)
    mov x8, x0
    mov x0, x1
    mov x1, x2
    mov x2, x3
    mov x3, x4
    mov x4, x5
    mov x5, x6
    adrp x9, cpu
    ldrb w9, [x9, :lo12:cpu]
    cbnz w9, sys_call_scalable
plain_call:
    svc 0
LABEL(sys_call_returned)
    ret

.macro each_vector action
    .irp n, 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15
    \action p\n, [sp, \n, mul vl]
    .endr
    .irp n, 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16, 17, 18, 19, 20, 21, 22, 23, 24, 25, 26, 27, 28, 29, 30, 31
    \action z\n, [sp, \n + 3, mul vl]
    .endr
.endm

/* A system call discards the predicates and the upper parts of the vectors, and ends streaming mode. The engine makes its
 * own at any point of the program, so they must leave all that as it was. Bit 0 of x10 is set in streaming mode. */
sys_call_scalable:
    mov x10, 0
    tbz w9, BIT_OF_SME, 1f
    mrs x10, SVCR
    tbnz x10, 0, 2f
1:  tbz w9, BIT_OF_SVE, plain_call
2:  mov x11, sp
    addvl sp, sp, -32
    addvl sp, sp, -3
    each_vector str
    mrs x12, fpsr
    tbnz x10, 0, 3f
    rdffr p0.b
    str p0, [sp, 16, mul vl]
3:  svc 0
LABEL(sys_call_scalable_returned)
    tbz x10, 0, 4f
    SMSTART_SM
    b 5f
4:  ldr p0, [sp, 16, mul vl]
    wrffr p0.b
5:  each_vector ldr
    msr fpsr, x12
    mov sp, x11
    ret

LABEL(vector_length)
    rdvl x0, 1
    ret

LABEL(clear_vector_state)
    .irp n, 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16, 17, 18, 19, 20, 21, 22, 23, 24, 25, 26, 27, 28, 29, 30, 31
    movi v\n\().2d, 0
    .endr
    msr fpsr, xzr
    ret

LABEL(store_vectors)
    .irp n, 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16, 17, 18, 19, 20, 21, 22, 23, 24, 25, 26, 27, 28, 29, 30, 31
    str q\n, [x0, 16 * \n]
    .endr
    ret

LABEL(sys_interruptible)
    mov x9, x0
    mov x8, x1
    mov x10, x2
    syscall_arguments x10
LABEL(sys_interruptible_check)
    ldr w10, [x9, STATE_PENDING]
    cbnz w10, sys_interruptible_restart
    svc 0
LABEL(sys_interruptible_returned)
    ret
LABEL(sys_interruptible_restart)
    mov x0, VALUE_OF_SYS_RESTART
    ret

LABEL(sys_clone)
    mov x8, x0
    mov x10, x1
    syscall_arguments x10
    svc 0
    cbz x0, 1f
    ret
1:  mov x0, sp
    bl engine_cloned

LABEL(sys_exit_thread)
    mov w2, 1
    stlr w2, [x0]
    mov x0, x1
    mov x8, __NR_exit
    svc 0

/* The frame begins with a siginfo. */
LABEL(context_restore)
    sub sp, x0, 128
LABEL(context_leave_handler)
    mov x8, __NR_rt_sigreturn
    svc 0

    .section .note.GNU-stack, "", %progbits
