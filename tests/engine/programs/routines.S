/* Routines whose instructions the cases need to know exactly. */
#include <sys/syscall.h>

.macro routine name
    .globl \name
    .type \name, @function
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
1:  call 3f
    lea 2f(%rip), %rax
    jmp *%rax
2:  dec %rdi
    jnz 1b
    ret
3:  ret
end spin

routine raw_call
    mov %rdi, %rax
    mov %rsi, %rdi
    mov %rdx, %rsi
    mov %rcx, %rdx
    mov %r8, %r10
    mov %r9, %r8
    xor %r9d, %r9d
place raw_call_syscall
    syscall
    ret
end raw_call

/* long touch(long *address): 5 instructions. The third is 3 bytes long, and is the one that can fault. */
routine touch
    mov $7, %eax
    stc
place touch_access
    adc (%rdi), %rax
    inc %rax
    ret
end touch

/* void copy(void *to, const void *from, long unused, long size) */
routine copy
    rep movsb
    ret
end copy

/* void add_tile_products(void *shapes, const void *bytes, void *sums, long rounds): 7 instructions, and 4 a round.
 * Each round adds the product of a tile with itself. */
routine add_tile_products
    mov $64, %eax
    ldtilecfg (%rdi)
    tileloadd (%rsi,%rax), %tmm1
1:  tileloaddt1 (%rsi,%rax), %tmm2
    tdpbuud %tmm2, %tmm1, %tmm0
    dec %rcx
    jnz 1b
    tilestored %tmm0, (%rdx,%rax)
    sttilecfg (%rdi)
    tilerelease
    ret
end add_tile_products

/* void on_stack(long argument, void (*function)(long), void *stack) */
routine on_stack
    push %rbp
    mov %rsp, %rbp
    mov %rdx, %rsp
    call *%rsi
    leave
    ret
end on_stack

/* long return_by(long distance): 6 instructions. Returns 0 or 256, as far as its callee moved the return address. */
routine return_by
    nop
    call 2f
1:  xor %eax, %eax
    ret
2:  add %rdi, (%rsp)
    ret
    .org 1b + 256
    mov $256, %eax
    ret
end return_by

/* long stack_after_call(void): 7 instructions. Returns 0 if the two words below the stack are as a call leaves them. */
routine stack_after_call
    movq $0, -16(%rsp)
    call 2f
1:  lea 1b(%rip), %rax
    xor -8(%rsp), %rax
    or -16(%rsp), %rax
2:  ret
end stack_after_call

/* void return_from(const void *const *stack), where the stack leads to come_back */
routine return_from
    mov %rsp, %rax
    mov %rdi, %rsp
    ret
end return_from

routine come_back
    mov %rax, %rsp
    ret
end come_back

/* long descend(long depth): 7 instructions for each level, and 4 for the last. */
routine descend
    sub $1, %rdi
    jc 1f
    call descend
    inc %rax
    nop
    nop
    ret
1:  xor %eax, %eax
    ret
end descend

/* long with_alignment_checks(long argument, long (*function)(long)), as the JVM does to identify the processor */
routine with_alignment_checks
    pushf
    orl $0x40000, (%rsp)
    popf
    call *%rsi
    pushf
    andl $~0x40000, (%rsp)
    popf
    ret
end with_alignment_checks

/* void without_stack(long rounds): loops and makes system calls while rsp is 0. */
routine without_stack
    mov %rsp, %r8
    xor %esp, %esp
1:  lea 2f(%rip), %rax
    jmp *%rax
2:  test $0xfff, %edi
    jnz 3f
    mov $SYS_getpid, %eax
    syscall
3:  dec %rdi
    jnz 1b
    mov %r8, %rsp
    ret
end without_stack

/* Loops that only a signal handler can end. */
routine jump_to_self
    jmp jump_to_self
end jump_to_self

routine jump_to_self_indirectly
    lea 1f(%rip), %rax
1:  jmp *%rax
end jump_to_self_indirectly

/* void known_states(volatile int *stop): a loop whose state is known before each instruction, and listed in
 * known_states_table as rip, rax, rcx, rdx, the depth of the stack, and the flags. */
.macro state rax, rcx, rdx, depth, flags, instruction:vararg
.Lstate\@:
    \instruction
    .pushsection .data
    .quad .Lstate\@, \rax, \rcx, \rdx, \depth, \flags
    .popsection
.endm
ZERO = 0x44
BORROW = 0x95
OVERFLOW = 0x894
    .data
place known_states_table
    .text
routine known_states
    mov %rsp, %r8
    mov $1, %eax
    mov $2, %ecx
    mov $3, %edx
    cmp %eax, %eax
1:  state 1, 2, 3, 0, ZERO, mov $0, %ecx
    state 1, 0, 3, 0, ZERO, sub %eax, %ecx
    state 1, 0xffffffff, 3, 0, BORROW, call 4f
    state 1, 0xffffffff, 4, 0, BORROW, jnc 1b
    state 1, 0xffffffff, 4, 0, BORROW, mov $0x7fffffff, %eax
    state 0x7fffffff, 0xffffffff, 4, 0, BORROW, add $1, %eax
    state 0x80000000, 0xffffffff, 4, 0, OVERFLOW, call *.Lpointers(%rip)
    state 0x80000000, 0xffffffff, 5, 0, OVERFLOW, jmp *.Lpointers+8(%rip)
2:  state 0x80000000, 0xffffffff, 5, 0, OVERFLOW, mov $2, %ecx
    state 0x80000000, 2, 5, 0, OVERFLOW, loop 3f
3:  state 0x80000000, 1, 5, 0, OVERFLOW, mov $2, %ecx
    state 0x80000000, 2, 5, 0, OVERFLOW, mov $3, %edx
    state 0x80000000, 2, 3, 0, OVERFLOW, mov $1, %eax
    state 1, 2, 3, 0, OVERFLOW, cmpl $0, (%rdi)
    je 1b
    ret
4:  state 1, 0xffffffff, 3, 8, BORROW, mov $4, %edx
    state 1, 0xffffffff, 4, 8, BORROW, ret
5:  state 0x80000000, 0xffffffff, 4, 8, OVERFLOW, mov $5, %edx
    state 0x80000000, 0xffffffff, 5, 8, OVERFLOW, ret
place known_states_end
end known_states
    .data
    .quad 0
.Lpointers:
    .quad 5b, 2b
    .text

/* void through_vector_state(const void *load, void *save, void (*between)(void), long components): all that
 * `between` may change is general registers. */
routine through_vector_state
    push %rsi
    push %rcx
    mov %rdx, %r8
    mov %ecx, %eax
    xor %edx, %edx
    xrstor64 (%rdi)
    call *%r8
    pop %rax
    pop %rsi
    xor %edx, %edx
    xsave64 (%rsi)
    fninit
    ret
end through_vector_state

/* Sends the engine through translation, traces, a system call that it must look at, and a signal. */
routine exercise_engine
    .rept 200
    jmp 1f
1:
    .endr
    mov $2000, %edi
    call spin
    mov $SYS_brk, %eax
    xor %edi, %edi
    syscall
    mov $SYS_getpid, %eax
    syscall
    mov %eax, %edi
    mov $10, %esi
    mov $SYS_kill, %eax
    syscall
    ret
end exercise_engine

/* long clone_sharing_stack(volatile long *shared), as Go starts a child: no new stack, and no call in the child. */
routine clone_sharing_stack
    mov %rdi, %r9
    mov $0x4111, %edi /* CLONE_VFORK | CLONE_VM | SIGCHLD */
    xor %esi, %esi
    mov $SYS_clone, %eax
    syscall
    test %eax, %eax
    jnz 1f
    incq (%r9)
    mov $9, %edi
    mov $SYS_exit, %eax
    syscall
1:  ret
end clone_sharing_stack

    .section .note.GNU-stack, ""
