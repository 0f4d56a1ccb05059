/* The fixed parts of the code in hit_tests.c. */
    .intel_syntax noprefix

#define RECORD rbx
#define LINES rbp
#define CLOCK r12
#define END r13
#define TESTER r14
#define COMPILED r15
#define HINT_FIELD edi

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
    .globl hit_tests_run
    .type hit_tests_run, @function
hit_tests_run:
    .irp saved, RECORD, LINES, CLOCK, END, TESTER, COMPILED
    push \saved
    .endr
    push r8
    mov RECORD, rdi
    mov END, rsi
    mov COMPILED, rdx
    mov LINES, rcx
    mov CLOCK, [r8]
    mov TESTER, r9
    mov HINT_FIELD, 0x1006
    forget_hits
    mov eax, [RECORD]
    call [COMPILED + rax * 8]
    date r8, r9, r10, r11
    pop rax
    mov [rax], CLOCK
    mov rax, RECORD
    .irp saved, COMPILED, TESTER, END, CLOCK, LINES, RECORD
    pop \saved
    .endr
    ret
    .size hit_tests_run, . - hit_tests_run

/* Calls that one of the tester's `misses`, with the detail in rdx and the address in rcx. It keeps the clock in memory,
 * at the address that hit_tests_run pushed two calls ago. */
.macro call_miss kind, pushed=0
    mov rax, [rsp + 16 + \pushed]
    mov [rax], CLOCK
    mov CLOCK, rax
    mov rdi, TESTER
    mov rsi, RECORD
    call [TESTER + 16 + 8 * \kind]
    mov CLOCK, [CLOCK]
    mov HINT_FIELD, 0x1006
.endm

/* A test of data has failed in `hit`. */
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
    .globl hit_tests_misses, hit_tests_ending, hit_tests_ending_end
    .balign 8
hit_tests_misses:
    .irp kind, 0, 1
    .quad miss_\kind\()_in_r8, miss_\kind\()_in_r9, miss_\kind\()_in_r10, miss_\kind\()_in_r11
    .endr
    .quad miss_of_fetch, miss_of_irregular

/* Copied to the end of each route, so that each has a branch of its own to predict. RECORD is the next one. */
hit_tests_ending:
    prefetcht0 [RECORD + 1024] /* another core may have written it */
    cmp RECORD, END
    je 1f
    mov eax, [RECORD]
    mov rax, [COMPILED + rax * 8]
    test rax, rax
    jz 1f
    jmp rax
1:  ret
hit_tests_ending_end:

    .section .note.GNU-stack, "", @progbits
