/* The routines of routines.S that AArch64 has a use for, with the same numbers of instructions. */
#include <sys/syscall.h>

.macro routine name
    .globl \name
    .type \name, %function
\name:
.endm
.macro end name
    .size \name, . - \name
.endm
.macro place name
    .globl \name
\name:
.endm

routine spin
    mov x2, x30
1:  bl 3f
    sub x0, x0, 1
    cbz x0, 2f
    adr x1, 1b
    br x1
2:  mov x30, x2
3:  ret
end spin

routine raw_call
    mov x8, x0
    mov x0, x1
    mov x1, x2
    mov x2, x3
    mov x3, x4
    mov x4, x5
    mov x5, 0
place raw_call_syscall
    svc 0
    ret
end raw_call

/* long touch(long *address): 5 instructions. The third is the one that can fault. */
routine touch
    mov x1, 8
    cmp x1, x1
place touch_access
    ldr x0, [x0]
    adc x0, x0, x1
    ret
end touch

/* void on_stack(long argument, void (*function)(long), void *stack) */
routine on_stack
    stp x29, x30, [sp, -16]!
    mov x29, sp
    mov sp, x2
    blr x1
    mov sp, x29
    ldp x29, x30, [sp], 16
    ret
end on_stack

routine return_by
    mov x1, x30
    bl 2f
1:  mov x0, 0
    ret x1
2:  add x30, x30, x0
    ret
    .org 1b + 256
    mov x0, 256
    ret x1
end return_by

routine descend
    subs x0, x0, 1
    b.lo 1f
    str x30, [sp, -16]!
    bl descend
    ldr x30, [sp], 16
    add x0, x0, 1
    ret
1:  mov x0, 0
    ret
end descend

/* void without_stack(long rounds): loops and makes system calls while sp is 0. */
routine without_stack
    mov x9, sp
    mov x10, x0
    mov x0, 0
    mov sp, x0
1:  adr x16, 2f
    br x16
2:  tst x10, 0xfff
    b.ne 3f
    mov x8, SYS_getpid
    svc 0
3:  subs x10, x10, 1
    b.ne 1b
    mov sp, x9
    ret
end without_stack

/* Loops that only a signal handler can end. */
routine jump_to_self
    b jump_to_self
end jump_to_self

routine jump_to_self_indirectly
    adr x17, 1f
1:  br x17
end jump_to_self_indirectly

/* long clone_sharing_stack(volatile long *shared), as Go starts a child: no new stack, and no call in the child. */
routine clone_sharing_stack
    mov x9, x0
    mov x0, 0x4111 /* CLONE_VFORK | CLONE_VM | SIGCHLD */
    mov x1, 0
    mov x8, SYS_clone
    svc 0
    mov x2, 1
    cbnz x0, 1f
    str x2, [x9]
    mov x0, 9
    mov x8, SYS_exit
    svc 0
1:  ret
end clone_sharing_stack

    .section .note.GNU-stack, ""
