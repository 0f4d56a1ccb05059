/* What the cases need to know of the processor. Those that are about x86-64 alone stand inside `#ifdef __x86_64__`. */
#pragma once

#include <linux/audit.h>
#include <stdint.h>
#include <string.h>
#include <sys/syscall.h>
#include <ucontext.h>

#ifdef __x86_64__

enum { REG_PC = REG_RIP, REG_STACK = REG_RSP, REG_ARGUMENT = REG_RDI, REG_NUMBER = REG_RAX, REG_RESULT = REG_RAX };
enum { SYSCALL_SIZE = 2, ADDER_SIZE = 14, ADDER_STEP_AT = 4, ADDER_ROOM = 16, ADDER_EXTRA = 2, RETURN_LOADS = 1 };
#define LOADER "/lib64/ld-linux-x86-64.so.2"
#define OWN_AUDIT_ARCH AUDIT_ARCH_X86_64
#define OLD_FORK SYS_fork
#define SIGNAL_OF_ZEROS SIGSEGV /* they add to the byte at rax */
#define DIVISION_SIGNAL SIGFPE
#define HANDLERS_KEEP_ROUNDING 0
#define ILLEGAL_INSTRUCTION() __asm__ volatile("ud2")
#define FAULTING_CODE \
    { [SIGILL] = "\x0f\x0b", [SIGTRAP] = "\xcc", [SIGFPE] = "\xf7\xf7" }

static inline greg_t *registers_of(void *context) {
    return ((ucontext_t *)context)->uc_mcontext.gregs;
}

static inline void encode_adder(void *code, int32_t step) {
    static const uint8_t adder[ADDER_SIZE] = {
        0x31, 0xc0,                /*    xor %eax, %eax */
        0x48, 0x05, 0,    0, 0, 0, /* 1: add $step, %rax */
        0xff, 0xcf, 0x90,          /*    dec %edi; nop */
        0x75, 0xf5,                /*    jnz 1b */
        0xc3,                      /*    ret */
    };
    memcpy(code, adder, sizeof adder);
    memcpy((uint8_t *)code + ADDER_STEP_AT, &step, sizeof step);
}

static inline void encode_jump(void *code, int8_t distance) {
    memcpy(code, (uint8_t[]){0xeb, distance - 2}, 2);
}

/* 1: incl (%rdi); jmp 1b; ret */
enum { COUNTING_TURN = 2, COUNTING_JUMP_AT = 2, JUMP_SIZE = 2 };
#define COUNTING_LOOP "\xff\x07\xeb\xfc\xc3"

/* Calls its argument, and then returns `value`. */
enum { CALLER_INSTRUCTIONS = 6 };

static inline void encode_caller(uint8_t *code, int32_t value) {
    /* push %rax; call 1f; pop %rcx; mov $value, %eax; ret; 1: jmp *%rdi */
    static const uint8_t caller[] = {0x50, 0xe8, 7, 0, 0, 0, 0x59, 0xb8, 0, 0, 0, 0, 0xc3, 0xff, 0xe7};
    memcpy(code, caller, sizeof caller);
    memcpy(code + 8, &value, sizeof value);
}

#else

enum { REG_PC = 32, REG_STACK = 31, REG_ARGUMENT = 0, REG_NUMBER = 8, REG_RESULT = 0 };
enum { SYSCALL_SIZE = 4, ADDER_SIZE = 36, ADDER_ROOM = 48, ADDER_EXTRA = 5, RETURN_LOADS = 0 };
#define LOADER "/lib/ld-linux-aarch64.so.1"
#define OWN_AUDIT_ARCH AUDIT_ARCH_AARCH64
#define OLD_FORK SYS_clone3
#define SIGNAL_OF_ZEROS SIGILL
#define DIVISION_SIGNAL SIGTRAP /* the processor has none */
#define HANDLERS_KEEP_ROUNDING 1
#define ILLEGAL_INSTRUCTION() __asm__ volatile("udf 0")
#define FAULTING_CODE \
    { [SIGILL] = "\0\0\0\0", [SIGTRAP] = "\0\0\x20\xd4" }

static inline greg_t *registers_of(void *context) {
    return (greg_t *)((ucontext_t *)context)->uc_mcontext.regs;
}

static inline void encode_adder(void *code, int32_t step) {
    const uint32_t adder[] = {
        0x52800002 | (step & 0xffff) << 5,      /*    mov  w2, step */
        0x72a00002 | (uint32_t)step >> 16 << 5, /*    movk w2, step, lsl 16 */
        0xd2800001,                             /*    mov  x1, 0 */
        0x8b22c021,                             /* 1: add  x1, x1, w2, sxtw */
        0x71000400,                             /*    subs w0, w0, 1 */
        0xd503201f,                             /*    nop */
        0x54ffffa1,                             /*    b.ne 1b */
        0xaa0103e0,                             /*    mov  x0, x1 */
        0xd65f03c0,                             /*    ret */
    };
    memcpy(code, adder, sizeof adder);
}

static inline void encode_jump(void *code, int8_t distance) {
    *(volatile uint32_t *)code = 0x14000000 | distance / 4;
    __builtin___clear_cache(code, (char *)code + 4);
}

/* 1: ldr w1, [x0]; add w1, w1, 1; str w1, [x0]; b 1b; ret */
enum { COUNTING_TURN = 4, COUNTING_JUMP_AT = 12, JUMP_SIZE = 4 };
#define COUNTING_LOOP "\x01\x00\x40\xb9\x21\x04\x00\x11\x01\x00\x00\xb9\xfd\xff\xff\x17\xc0\x03\x5f\xd6"

enum { CALLER_INSTRUCTIONS = 6 };

static inline void encode_caller(uint8_t *code, int32_t value) {
    /* str x30, [sp, -16]!; bl 1f; ldr x30, [sp], 16; mov w0, value; ret; 1: br x0 */
    const uint32_t caller[] = {0xf81f0ffe, 0x94000004, 0xf84107fe, 0x52800000 | value << 5, 0xd65f03c0, 0xd61f0000};
    memcpy(code, caller, sizeof caller);
    __builtin___clear_cache(code, code + sizeof caller);
}

#endif
