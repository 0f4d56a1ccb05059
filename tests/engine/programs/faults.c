/* Instructions that fault: what the handler sees, and what is counted. */
#include "cases.h"

#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

long touch(long *address);
void copy(void *to, const void *from, long unused, long size);
long with_alignment_checks(long argument, const void *function);
extern const char touch_access[];

#define CODE(bytes) bytes, sizeof(bytes) - 1

static void skip_the_access(int number, siginfo_t *info, void *context) {
    greg_t *registers = registers_of(context);
    CHECK(number == SIGSEGV && info->si_code == SEGV_MAPERR);
    CHECK_EQUAL(registers[REG_PC], touch_access);
    CHECK_EQUAL(info->si_addr, registers[REG_ARGUMENT]);
#ifdef __x86_64__
    CHECK_EQUAL(info->si_addr, registers[REG_CR2]);
    CHECK(registers[REG_RAX] == 7 && (registers[REG_EFL] & 1));
    registers[REG_PC] += 3;
    registers[REG_RAX] = 99;
#else
    CHECK_EQUAL(info->si_addr, ((ucontext_t *)context)->uc_mcontext.fault_address);
    registers[REG_PC] += 4;
    registers[REG_RESULT] = 91;
#endif
}

CASE(ten_thousand_skipped_faults) {
    handle(SIGSEGV, skip_the_access, 0);
    long value = 1;
    for (long i = 0; i < 10000; i++) {
        CHECK_EQUAL(touch(&value), 10);
        CHECK_EQUAL(touch((long *)(8 + i)), 100);
    }
    expect("touch", "instructions", 10000 * (5 + 4));
    expect("touch", "loads", 10000 + 2 * 10000 * RETURN_LOADS);
}

static _Atomic long faults;

static void open_the_page(int number, siginfo_t *info, void *context) {
    (void)context;
    CHECK(number == SIGSEGV && info->si_code == SEGV_ACCERR);
    CHECK(mprotect((void *)((uintptr_t)info->si_addr & -PAGE), PAGE, RW) == 0);
    faults++;
}

static void *fault_and_retry(void *unused) {
    long *page = (long *)map_pages(1, RW);
    for (int i = 0; i < HOT; i++) {
        CHECK(mprotect(page, PAGE, PROT_NONE) == 0);
        CHECK_EQUAL(touch(page), 9);
    }
    expect("touch", "instructions", HOT * 5);
    return unused;
}

STRESS_CASE(a_retried_instruction_counts_once) {
    handle(SIGSEGV, open_the_page, 0);
    pthread_t thread = start_thread(fault_and_retry, NULL);
    fault_and_retry(NULL);
    join(thread);
    CHECK_EQUAL(faults, 2 * HOT);
}

#ifdef __x86_64__
CASE(rep_resumed_after_faults_counts_once) {
    enum { SIZE = 3 * PAGE - 200, TIMES = 400 };
    handle(SIGSEGV, open_the_page, 0);
    uint8_t *from = map_pages(3, RW);
    uint8_t *to = map_pages(3, RW);
    for (int i = 0; i < TIMES; i++) {
        memset(from, i, SIZE);
        CHECK(mprotect(to + PAGE, 2 * PAGE, PROT_NONE) == 0);
        copy(to + 100, from, 0, SIZE);
        CHECK(memcmp(to + 100, from, SIZE) == 0);
    }
    CHECK_EQUAL(faults, 2 * TIMES);
    expect("copy", "instructions", 2 * TIMES);
    expect("copy", "rep_iterations", SIZE * TIMES);
}

static void copy_a_page(void *to) {
    static const char from[PAGE];
    copy(to, from, 0, PAGE);
}

CASE(an_abandoned_rep_counts_its_elements_only) {
    uint8_t *to = map_pages(2, RW);
    CHECK(munmap(to + PAGE, PAGE) == 0);
    struct fault fault = catch_fault(copy_a_page, (long)(to + PAGE - 1000));
    CHECK_EQUAL(fault.registers[REG_PC], copy);
    expect("copy", "instructions", 0);
    expect("copy", "rep_iterations", PAGE - fault.registers[REG_RCX]);
}

/* Puts code at the very end of a mapping. */
static uint8_t *at_the_edge(const char *bytes, size_t size) {
    uint8_t *pages = map_pages(2, RW);
    memcpy(pages + PAGE - size, bytes, size);
    CHECK(mprotect(pages, PAGE, RX) == 0 && mprotect(pages + PAGE, PAGE, PROT_NONE) == 0);
    return pages + PAGE - size;
}

/* Each follows `test %edi, %edi; jz +1; ret; nop; nop`. */
static const struct {
    const char *bytes;
    size_t size;
    int signal;
} bad_endings[] = {
    {CODE(""), SIGSEGV},                     /* the end of the mapping */
    {CODE("\xb8\x01\x02"), SIGSEGV},         /* an instruction cut short by it */
    {CODE("\x0f\x0b"), SIGILL},              /* ud2 */
    {CODE("\x06\x90"), SIGILL},              /* no instruction in 64-bit mode */
    {CODE("\xf0\x90\x90"), SIGILL},          /* lock nop */
    {CODE("\xff\xff\x90"), SIGILL},          /* no such instruction */
    {CODE("\xf4\x90"), SIGSEGV},             /* hlt */
    {CODE("\xf7\xf7\x90"), SIGFPE},          /* div %edi */
    {CODE("\xff\x27"), SIGSEGV},             /* jmp *(%rdi) */
    {CODE("\xff\x17"), SIGSEGV},             /* call *(%rdi) */
    {CODE("\x65\x8b\x07"), SIGSEGV},         /* mov %gs:(%rdi), %eax */
    {CODE("\x8b\x05\0\0\0\0"), SIGSEGV},     /* mov 0(%rip), %eax */
    {CODE("\xff\x15\0\0\0\0"), SIGSEGV},     /* call *0(%rip) */
    {CODE("ffffffffffffffff\x90"), SIGSEGV}, /* too many prefixes */
};

CASE(bad_code_matters_only_when_reached) {
    for (size_t i = 0; i < LENGTH(bad_endings); i++) {
        char bytes[32] = "\x85\xff\x74\x01\xc3\x90\x90";
        memcpy(bytes + 7, bad_endings[i].bytes, bad_endings[i].size);
        uint8_t *code = at_the_edge(bytes, 7 + bad_endings[i].size);
        for (int round = 0; round < 300; round++) {
            call_code(code, 1);
            struct fault fault = catch_fault(code, 0);
            CHECK_EQUAL(100 * i + fault.signal, 100 * i + bad_endings[i].signal);
            CHECK_EQUAL(fault.registers[REG_PC], code + 7);
            CHECK(fault.signal == SIGSEGV || fault.address == code + 7);
            CHECK_EQUAL(fault.registers[REG_RSP] % 16, 8);
        }
        expect("JIT", "instructions", 300 * (3 + 4));
    }
}

CASE(code_may_end_with_its_mapping) {
    uint8_t *code = at_the_edge(CODE("\x8d\x47\x01\xc3")); /* lea 1(%rdi), %eax; ret */
    for (int i = 0; i < HOT; i++) {
        CHECK_EQUAL(call_code(code, i), i + 1);
    }
    expect("JIT", "instructions", 2 * HOT);
}

CASE(a_cut_instruction_names_the_missing_page) {
    uint8_t *code = at_the_edge(CODE("\xb8\x01\x02"));
    struct fault fault = catch_fault(code, 0);
    CHECK(fault.code == SEGV_ACCERR && fault.address == code + 3);
}

CASE(a_breakpoint_reports_the_next_instruction) {
    uint8_t *code = at_the_edge(CODE("\x90\xcc\xc3"));
    struct fault fault = catch_fault(code, 0);
    CHECK(fault.signal == SIGTRAP && fault.code == SI_KERNEL);
    CHECK_EQUAL(fault.registers[REG_PC], code + 2);
}

CASE(xbegin_aborts_or_is_unknown) {
    /* xbegin 1f; xabort $1; 1: ret */
    uint8_t *code = at_the_edge(CODE("\xc7\xf8\x03\0\0\0\xc6\xf8\x01\xc3"));
    struct fault fault = catch_fault(code, 0);
    CHECK(fault.signal == 0 || (fault.signal == SIGILL && fault.address == code));
    CHECK(write(STDOUT_FILENO, fault.signal ? "unknown" : "aborted", 7) == 7);
}

CASE(jumps_to_nowhere) {
    uint8_t *jump = at_the_edge(CODE("\xff\xe7")); /* jmp *%rdi */
    static const long targets[] = {0, 1, 0x10000, 0x7fffffffffff, -PAGE, -1};
    for (size_t i = 0; i < LENGTH(targets); i++) {
        struct fault fault = catch_fault(jump, targets[i]);
        CHECK(fault.signal == SIGSEGV && fault.code == SEGV_MAPERR);
        CHECK_EQUAL(fault.address, targets[i]);
        CHECK_EQUAL(fault.registers[REG_PC], targets[i]);
    }
    expect("JIT", "instructions", LENGTH(targets));
}
#endif

CASE(jumps_below_the_stack) {
    enum { LIMIT = 4 << 20 };
    CHECK(setrlimit(RLIMIT_STACK, &(struct rlimit){LIMIT, LIMIT}) == 0);
    const uint8_t *here = __builtin_frame_address(0);
    struct fault beyond = catch_fault(here - 2 * LIMIT, 0), within = catch_fault(here - LIMIT / 2, 0);
    CHECK(beyond.signal == SIGSEGV && beyond.code == SEGV_MAPERR);
    CHECK(within.signal == SIGSEGV && within.code == SEGV_ACCERR);
}

CASE(a_jump_to_a_noncanonical_address) {
    CHECK_EQUAL(catch_fault((void *)0x4000000000000000, 0).signal, SIGSEGV);
}

static void check_cannot_run(uint8_t *code) {
    struct fault fault = catch_fault(code, 1);
    CHECK(fault.signal == SIGSEGV && fault.code == SEGV_ACCERR && fault.address == code);
    CHECK_EQUAL(fault.registers[REG_PC], code);
}

CASE(memory_that_is_not_executable_faults) {
    static _Alignas(4) uint8_t data[ADDER_SIZE];
    _Alignas(4) uint8_t stack[ADDER_SIZE];
    uint8_t *places[] = {data, stack, sbrk(PAGE), map_pages(1, RW)};
    for (size_t i = 0; i < LENGTH(places); i++) {
        write_adder(places[i], 1);
        check_cannot_run(places[i]);
    }
}

static void clear_a_byte(volatile char *byte) {
    *byte = 0;
}

CASE(hot_code_that_loses_its_permission_faults) {
    uint8_t *code = map_pages(1, RWX);
    write_adder(code, 3);
    heat_adder(code, 3);
    CHECK(mprotect(code, PAGE, RW) == 0);
    check_cannot_run(code);
    CHECK(mprotect(code, PAGE, RX) == 0);
    heat_adder(code, 3);
    CHECK_EQUAL(catch_fault(clear_a_byte, (long)code).code, SEGV_ACCERR);
    CHECK(munmap(code, PAGE) == 0);
    CHECK_EQUAL(catch_fault(code, 1).code, SEGV_MAPERR);
}

CASE(execute_only_memory_runs) {
    uint8_t *code = map_pages(1, RW);
    write_adder(code, 3);
    CHECK(mprotect(code, PAGE, PROT_EXEC) == 0);
    heat_adder(code, 3);
}

#ifdef __x86_64__
CASE(alignment_checks_do_not_trip_over_the_engine) {
    uint8_t *pages = map_pages(1, RWX);
    for (int offset = 0; offset < 8; offset++) {
        write_adder(pages + offset, offset);
        CHECK_EQUAL(with_alignment_checks(HOT, pages + offset), HOT * offset);
    }
    with_alignment_checks(HOT, spin);
    expect("JIT", "instructions", 8 * (4 * HOT + 2));
    expect_spins(1, HOT);
}

CASE(code_and_data_past_the_end_of_a_file) {
    int file = memfd_create("short", 0);
    CHECK(ftruncate(file, PAGE) == 0 && pwrite(file, "\x90\x90", 2, PAGE - 2) == 2);
    uint8_t *code = mmap(NULL, 2 * PAGE, RX, MAP_PRIVATE, file, 0);
    struct fault fault = catch_fault(code + PAGE - 2, 0);
    CHECK(fault.signal == SIGBUS && fault.address == code + PAGE);
    CHECK_EQUAL(fault.registers[REG_PC], code + PAGE);
    CHECK_EQUAL(catch_fault(touch, (long)(code + PAGE)).signal, SIGBUS);
    expect("JIT", "instructions", 2);
    expect("touch", "instructions", 2);
}

static void spin_on(void *stack) {
    on_stack(1, spin, stack);
}

CASE(a_call_that_cannot_push_leaves_the_stack_pointer) {
    use_signal_stack(0);
    uint8_t *guard = map_pages(2, RW);
    CHECK(mprotect(guard, PAGE, PROT_NONE) == 0);
    for (int i = 0; i < HOT; i++) {
        spin_on(guard + PAGE + 16);
    }
    struct fault fault = catch_fault(spin_on, (long)(guard + PAGE + 8));
    CHECK_EQUAL(fault.registers[REG_PC], spin);
    CHECK_EQUAL(fault.registers[REG_RSP], guard + PAGE);
    CHECK_EQUAL(fault.address, guard + PAGE - 8);
    expect_spins(HOT, 1);
}
#endif

static long recurse(long depth) {
    volatile char frame[1000];
    frame[0] = 1;
    return depth == 0 ? 0 : call_code(recurse, depth - 1) + frame[0];
}

static void overflow(void) {
    struct rlimit limit = {8 << 20, 8 << 20};
    setrlimit(RLIMIT_STACK, &limit);
    recurse(1 << 20);
}

CASE(a_deep_stack_fits) {
    CHECK_EQUAL(recurse(6000), 6000);
}

/* The kernel puts a mapping in the highest gap that fits, which could be the one that a stack is to grow into. */
CASE(a_deep_stack_fits_beside_a_vast_mapping) {
    CHECK(mmap(NULL, (size_t)20 << 40, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0) != MAP_FAILED);
    CHECK_EQUAL(recurse(6000), 6000);
}

CASE(stack_overflow_is_caught_on_a_signal_stack) {
    use_signal_stack(0);
    struct fault fault = catch_fault(overflow, 0);
    CHECK_EQUAL(fault.signal, SIGSEGV);
    CHECK(labs((long)fault.address - (long)fault.registers[REG_STACK]) < PAGE);
}

static void overflow_with_a_handler(void) {
    handle(SIGSEGV, open_the_page, 0);
    overflow();
}

static void fault_while_blocked(void) {
    handle(SIGSEGV, skip_the_access, 0);
    change_mask(SIG_BLOCK, SIGSEGV);
    touch(NULL);
}

static void fault_while_ignored(void) {
    signal(SIGSEGV, SIG_IGN);
    touch(NULL);
}

CASE(faults_that_cannot_be_handled_kill) {
    CHECK_EQUAL(in_child(overflow_with_a_handler), SIGSEGV);
    CHECK_EQUAL(in_child(fault_while_blocked), SIGSEGV);
    CHECK_EQUAL(in_child(fault_while_ignored), SIGSEGV);
    expect("touch", "instructions", 2 * 2);
}
