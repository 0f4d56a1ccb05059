/* The fixed parts of the code in probes.h. */
    .intel_syntax noprefix

#define RECORD rbx
#define LINES rbp
#define CLOCK r12
#define END r13
#define REPLAY r14
#define SUMMARIES r15
#define HINT_BITS edi

.macro date hits:vararg
    .irp hit, \hits
    add CLOCK, 8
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
    push r8
    mov RECORD, rdi
    mov END, rsi
    mov SUMMARIES, rdx
    mov LINES, rcx
    mov CLOCK, [r8]
    mov REPLAY, r9
    mov HINT_BITS, 0x1006
    forget_hits
    mov eax, [RECORD]
    call [SUMMARIES + rax * 8]
    date r8, r9, r10, r11
    pop rax
    mov [rax], CLOCK
    mov rax, RECORD
    .irp saved, SUMMARIES, REPLAY, END, CLOCK, LINES, RECORD
    pop \saved
    .endr
    ret
    .size probes_run, . - probes_run

/* Calls that row of cachesim_misses, with the detail in rdx and the address in rcx. It keeps the clock in memory,
 * at the address that probes_run pushed two calls ago. */
.macro call_miss kind, pushed=0
    mov rax, [rsp + 16 + \pushed]
    mov [rax], CLOCK
    mov CLOCK, rax
    mov rdi, REPLAY
    mov rsi, RECORD
    call [rip + cachesim_misses + 8 * \kind]
    mov CLOCK, [CLOCK]
    mov HINT_BITS, 0x1006
.endm

/* A probe of data has failed in `hit`. */
.macro miss kind, hit, earlier:vararg
miss_\kind\()_in_\hit:
    add rax, [LINES + \hit * 8]
    mov rcx, rax
    date \earlier
    call_miss \kind
    forget_hits
    ret
.endm

    .irp kind, 0, 1
    miss \kind, r8, r9, r10, r11
    miss \kind, r9, r10, r11, r8
    miss \kind, r10, r11, r8, r9
    miss \kind, r11, r8, r9, r10
    .endr

miss_of_fetch:
    .irp hit, r8, r9, r10, r11
    push \hit
    .endr
    call_miss 2, 32
    .irp hit, r11, r10, r9, r8
    pop \hit
    .endr
    ret

miss_of_irregular:
    date r8, r9, r10, r11
    call_miss 3
    forget_hits
    ret

    .section .data.rel.ro, "aw"
    .globl probes_misses, probes_ending, probes_ending_end
    .balign 8
probes_misses:
    .irp kind, 0, 1
    .quad miss_\kind\()_in_r8, miss_\kind\()_in_r9, miss_\kind\()_in_r10, miss_\kind\()_in_r11
    .endr
    .quad miss_of_fetch, miss_of_irregular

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
