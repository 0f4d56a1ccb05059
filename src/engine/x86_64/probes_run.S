/* The fixed parts of the code in probes.h. */
    .intel_syntax noprefix

#define RECORD rbx
#define LINES rbp
#define CLOCK r12
#define END r13
#define REPLAY r14
#define SUMMARIES r15

.macro date hits:vararg
    .irp hit, \hits
    inc CLOCK
    mov [LINES + \hit * 8 + 8], CLOCK
    .endr
.endm

/* Line 0 is in no cache. */
.macro forget_hits
    .irp hit, r8d, r9d, r10d, r11d
    xor \hit, \hit
    .endr
.endm

    .text
    .globl probes_run
    .type probes_run, @function
probes_run:
    .irp saved, RECORD, LINES, CLOCK, END, REPLAY, SUMMARIES
    push \saved
    .endr
    mov RECORD, rdi
    mov END, rsi
    mov SUMMARIES, rdx
    mov LINES, rcx
    mov CLOCK, r8
    mov REPLAY, r9
    forget_hits
    mov eax, [RECORD]
    call [SUMMARIES + rax * 8]
    date r8, r9, r10, r11
    mov rax, RECORD
    mov rdx, CLOCK
    .irp saved, SUMMARIES, REPLAY, END, CLOCK, LINES, RECORD
    pop \saved
    .endr
    ret
    .size probes_run, . - probes_run

/* A probe has failed in `hit`. rdx is its detail, and rcx its last offset. */
.macro miss hit, earlier:vararg
miss_in_\hit:
    add rax, [LINES + \hit * 8]
    date \earlier
    mov rdi, REPLAY
    mov rsi, RECORD
    mov r9, rcx
    mov rcx, rax
    mov r8, CLOCK
    push rax /* aligns the stack */
    call cachesim_miss
    pop rcx
    mov CLOCK, rax
    forget_hits
    ret
.endm

    miss r8, r9, r10, r11
    miss r9, r10, r11, r8
    miss r10, r11, r8, r9
    miss r11, r8, r9, r10

    .section .data.rel.ro, "aw"
    .globl probes_misses, probes_ending, probes_ending_end
    .balign 8
probes_misses:
    .quad miss_in_r8, miss_in_r9, miss_in_r10, miss_in_r11

/* Copied to the end of each route, so that each has a branch of its own to predict. RECORD is the next one. */
probes_ending:
    cmp RECORD, END
    je 1f
    mov eax, [RECORD]
    mov rax, [SUMMARIES + rax * 8]
    test rax, rax
    jz 1f
    jmp rax
1:  ret
probes_ending_end:

    .section .note.GNU-stack, "", @progbits
