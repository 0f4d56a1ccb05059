/* Cases about AArch64 alone. See tests/engine/programs/cases.h. */
#include "cases.h"

#include <setjmp.h>
#include <sys/auxv.h>
#include <unistd.h>

#define WORDS(...) (const uint32_t[]){__VA_ARGS__}, sizeof((const uint32_t[]){__VA_ARGS__})
#define NOP 0xd503201f
#define RET 0xd65f03c0

static uint8_t *place(const uint32_t *words, size_t size, uint8_t *at) {
    memcpy(at, words, size);
    __builtin___clear_cache((char *)at, (char *)at + size);
    return at;
}

/* Puts code at the very end of a mapping. */
static uint8_t *at_the_edge(const uint32_t *words, size_t size) {
    uint8_t *pages = map_pages(2, RW);
    place(words, size, pages + PAGE - size);
    CHECK(mprotect(pages, PAGE, RX) == 0 && mprotect(pages + PAGE, PAGE, PROT_NONE) == 0);
    return pages + PAGE - size;
}

CASE(bad_code_matters_only_when_reached) {
    static const struct {
        uint32_t word;
        int signal;
    } endings[] = {
        {0x00000000, SIGILL},  /* udf */
        {0x02000000, SIGILL},  /* in no group of instructions */
        {0xd4200000, SIGTRAP}, /* brk */
        {0xd5381000, SIGILL},  /* mrs x0, sctlr_el1 */
        {0xf9400012, SIGSEGV}, /* ldr x18, [x0] */
        {0x58000031, SIGSEGV}, /* ldr x17, . + 4 */
        {0xc85f7c10, SIGSEGV}, /* ldxr x16, [x0] */
    };
    for (size_t i = 0; i < LENGTH(endings); i++) {
        /* cbz x0, 1f; ret; 1: mov x16, 16; mov x17, 17; mov x18, 18 */
        uint8_t *code = at_the_edge(WORDS(0xb4000040, RET, 0xd2800210, 0xd2800231, 0xd2800252, endings[i].word));
        for (int round = 0; round < 300; round++) {
            call_code(code, 1);
            struct fault fault = catch_fault(code, 0);
            CHECK_EQUAL(100 * i + fault.signal, 100 * i + endings[i].signal);
            CHECK_EQUAL(fault.registers[REG_PC], code + 20);
            CHECK(fault.signal == SIGSEGV || fault.address == code + 20);
            CHECK(fault.registers[16] == 16 && fault.registers[17] == 17 && fault.registers[18] == 18);
        }
        expect("JIT", "instructions", 300L * (2 + 4));
    }
}

CASE(jumps_to_nowhere) {
    uint8_t *jump = at_the_edge(WORDS(0xd61f0000)); /* br x0 */
    const long targets[] = {0, 0x10000, -PAGE, (long)jump + 4, (long)jump + 2};
    for (size_t i = 0; i < LENGTH(targets); i++) {
        struct fault fault = catch_fault(jump, targets[i]);
        CHECK_EQUAL(fault.signal, targets[i] % 4 != 0 ? SIGBUS : SIGSEGV);
        CHECK_EQUAL(fault.address, targets[i]);
        CHECK_EQUAL(fault.registers[REG_PC], targets[i]);
    }
    expect("JIT", "instructions", LENGTH(targets));
}

CASE(a_branch_ignores_the_tag_of_a_pointer) {
    uint8_t *code = map_pages(1, RWX);
    write_adder(code, 3);
    heat_adder((void *)((uintptr_t)code | UINT64_C(0x5a) << 56), 3);
}

CASE(code_rewrites_what_follows_a_barrier) {
    /* adr x1, 1f; str w0, [x1]; dc cvau, x1; dsb ish; ic ivau, x1; dsb ish; isb; 1: nop; ret */
    uint8_t *code =
        place(WORDS(0x100000e1, 0xb9000020, 0xd50b7b21, 0xd5033b9f, 0xd50b7521, 0xd5033b9f, 0xd5033fdf, NOP, RET),
              map_pages(1, RWX));
    for (int i = 0; i < HOT; i++) {
        int value = i < 300 ? i : i / 500;
        CHECK_EQUAL(call_code(code, 0xd2800000 | value << 5), value); /* mov x0, value */
    }
    expect("JIT", "instructions", 9L * HOT);
}

enum { ADDITIONS = 50000 };
static _Alignas(16) uint64_t sums[3];

static void *add_exclusively(void *unused) {
    for (int i = 0; i < ADDITIONS; i++) {
        __asm__ volatile(
            "1: ldaxr x16, [%0]; add x16, x16, 1; stlxr w17, x16, [%0]; cbnz w17, 1b\n"
            "2: ldxp x17, x18, [%1]; add x17, x17, 1; sub x18, x18, 1; stxp w16, x17, x18, [%1]; cbnz w16, 2b"
            :
            : "r"(&sums[2]), "r"(sums)
            : "x16", "x17", "x18", "memory");
    }
    return unused;
}

static void ignore(int number, siginfo_t *info, void *context) {
    (void)number, (void)info, (void)context;
}

STRESS_CASE(exclusive_pairs_lose_no_update) {
    handle(SIGALRM, ignore, SA_RESTART);
    set_timer(2000, 2000);
    pthread_t thread = start_thread(add_exclusively, NULL);
    add_exclusively(NULL);
    join(thread);
    set_timer(0, 0);
    CHECK(sums[0] == 2L * ADDITIONS && sums[1] == (uint64_t)-2 * ADDITIONS && sums[2] == 2L * ADDITIONS);
}

static void change_stolen_registers(int number, siginfo_t *info, void *context) {
    (void)number, (void)info;
    for (int reg = 16; reg <= 18; reg++) {
        registers_of(context)[reg] += 100;
    }
    registers_of(context)[REG_PC] += 4;
}

CASE(a_handler_changes_any_register) {
    handle(SIGTRAP, change_stolen_registers, 0);
    for (long i = 0; i < 600; i++) {
        long sum = 0;
        __asm__ volatile("mov x16, %1; mov x17, %1; mov x18, %1; brk 0; add %0, x16, x17; add %0, %0, x18"
                         : "=r"(sum)
                         : "r"(i)
                         : "x16", "x17", "x18");
        CHECK_EQUAL(sum, 3 * i + 300);
    }
}

static void clear_vectors(int number, siginfo_t *info, void *context) {
    (void)number, (void)info;
    __asm__ volatile(".arch_extension sve; dup z0.d, 0; pfalse p1.b" : : : "v0");
    registers_of(context)[REG_PC] += 4;
}

/* The engine makes system calls of its own while it translates, and those would clear all but 16 bytes of a vector. */
CASE(scalable_vectors_outlast_the_engine_and_a_handler) {
    if (!(getauxval(AT_HWCAP) & HWCAP_SVE)) {
        skip("there is no SVE here");
    }
    handle(SIGTRAP, clear_vectors, 0);
    long last = 0, elements = 0;
    __asm__ volatile(".arch_extension sve; index z0.d, 1, 1; ptrue p1.d; mov x9, 2000\n"
                     "1: .rept 50; adr x10, 2f; br x10; 2:; .endr; subs x9, x9, 1; b.ne 1b\n"
                     "brk 0; lastb %0, p1, z0.d; cntd %1"
                     : "=r"(last), "=r"(elements)
                     :
                     : "x9", "x10", "v0", "cc");
    CHECK_EQUAL(last, elements);
}
