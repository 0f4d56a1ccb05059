/* Loops whose cycles follow from the prices in docs/cycles.md. Each is a function, and turns TURNS times. */
#define TURNS 100000
#define RING 4096

.macro begin name
    call \name
    jmp 9f
    .type \name, @function
\name:
    mov $TURNS, %r12d
1:
.endm

.macro end name
    dec %r12d
    jnz 1b
    ret
    .size \name, . - \name
9:
.endm

/* Leaves a random number in rbx. */
.macro random
    imul %r13, %rbx
    inc %rbx
.endm

    .globl _start
_start:
    movabs $6364136223846793005, %r13
    lea words(%rip), %r14
    mov %r14, (%r14)

begin no_ops
    .rept 18
    nop
    .endr
end no_ops

begin dependent_products
    .rept 4
    imul %rax, %rax
    .endr
end dependent_products

begin independent_products
    .rept 4
    imul $3, %rcx, %rax
    .endr
end independent_products

    mov %r14, %rsi
begin dependent_loads
    mov (%rsi), %rsi
end dependent_loads

    lea words + 64(%rip), %rsi
begin one_word_by_two_names
    mov %rax, (%rsi)
    mov words + 64(%rip), %rax
    imul %rax, %rax
end one_word_by_two_names

begin wider_load
    mov %al, 67(%r14)
    mov 64(%r14), %rax
end wider_load

/* A ring with one line in each page. It fits in the second level, but not in the TLB. */
    xor %eax, %eax
2:  lea 1021(%rax), %edx
    and $RING - 1, %edx
    imul $4096 + 64, %eax
    mov %edx, ring(%rax)
    mov %edx, %eax
    test %eax, %eax
    jnz 2b
begin lines_in_many_pages
    imul $4096 + 64, %eax
    mov ring(%rax), %eax
end lines_in_many_pages

begin independent_divisions
    mov %r12d, %eax
    xor %edx, %edx
    div %r13
end independent_divisions

begin locked_additions
    lock incl 8(%r14)
end locked_additions

begin copies
    mov %r14, %rsi
    lea 4096(%r14), %rdi
    mov $3200, %ecx
    rep movsb
end copies

begin system_calls
    mov $110, %eax /* getppid */
    syscall
end system_calls

begin coin_tosses
    random
    test %rbx, %rbx
    js 2f
    nop
2:
end coin_tosses

begin short_pattern
    test $3, %r12d
    jz 2f
    nop
2:
end short_pattern

begin four_targets
    random
    mov %rbx, %rax
    shr $62, %rax
    lea 2f(%rax), %rax
    jmp *%rax
2:  nop
    nop
    nop
end four_targets

begin wrong_returns
    call 2f
    ud2
2:  addq $3f - 1b - 5, (%rsp)
    ret
3:
end wrong_returns

    lea pages(%rip), %rdi
begin fresh_pages
    mov %r12d, %eax
    and $1023, %eax
    shl $12, %eax
    movb $1, (%rdi, %rax)
end fresh_pages

    mov $60, %eax
    xor %edi, %edi
    syscall

    .bss
    .balign 4096
words:
    .skip 8192
pages:
    .skip 1024 * 4096
ring:
    .skip RING * (4096 + 64)
    .section .note.GNU-stack, "", @progbits
