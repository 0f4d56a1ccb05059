/* Older ways into the kernel, and instructions that a thread can forbid itself. */
#include "cases.h"

#include <asm/prctl.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

/* The numbers of 32-bit programs. */
enum { EXIT = 1, FORK, READ, WRITE, OPEN, CLOSE, WAITPID, EXECVE = 11, LSEEK = 19, GETPID, PAUSE = 29, PIPE = 42 };
enum { OLD_MMAP = 90, MUNMAP, MPROTECT = 125, READV = 145, WRITEV, MREMAP = 163, MMAP2 = 192 };

static long call6(long number, const long *a) {
    __asm__ volatile("mov %%rbp, %%r12; mov %6, %%ebp; int $0x80; mov %%r12, %%rbp"
                     : "+a"(number)
                     : "b"(a[0]), "c"(a[1]), "d"(a[2]), "S"(a[3]), "D"(a[4]), "r"((int)a[5])
                     : "r8", "r9", "r10", "r11", "r12", "memory");
    return number;
}

#define CALL(number, ...) call6(number, (long[6]){__VA_ARGS__})

static void get_pid(void) {
    CALL(GETPID, 0);
}

/* Returns memory that 32 bits can address. */
static uint32_t *begin(void) {
    if (in_child(get_pid) != 0) {
        skip("this kernel has no int 0x80");
    }
    long low = CALL(MMAP2, 0, PAGE, RW, MAP_PRIVATE | MAP_ANONYMOUS, -1);
    CHECK(low > 0 && low <= UINT32_MAX);
    return (uint32_t *)low;
}

CASE(int_0x80_has_its_own_structs) {
    uint32_t *low = begin();
    char *text = memcpy((char *)(low + 8), "abcdef", sizeof "abcdef");
    CHECK_EQUAL(CALL(PIPE, (long)low), 0);
    memcpy(low + 2, (uint32_t[]){(uintptr_t)text + 4, 2, (uintptr_t)text, 1}, 4 * sizeof *low);
    CHECK_EQUAL(CALL(WRITEV, low[1], (long)(low + 2), 2), 3);
    CHECK_EQUAL(CALL(READ, low[0], (long)text | 1L << 40, 6), 3);
    CHECK(strcmp(text, "efadef") == 0);
    CHECK_EQUAL(CALL(LSEEK, low[0]), -ESPIPE);
    CHECK_EQUAL(CALL(OPEN, (long)text), -ENOENT);
    CHECK_EQUAL(CALL(1000, 0), -ENOSYS);
}

CASE(int_0x80_changes_code) {
    uint32_t *low = begin();
    memcpy(low, (uint32_t[]){0, PAGE, RW, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0}, 6 * sizeof *low);
    long code = CALL(OLD_MMAP, (long)low);
    for (int step = 1; step <= 3; step++) {
        write_adder((void *)code, step);
        CHECK_EQUAL(CALL(MPROTECT, code, step * PAGE, RX), 0);
        heat_adder((void *)code, step);
        CHECK_EQUAL(CALL(MPROTECT, code, step * PAGE, RW), 0);
        code = CALL(MREMAP, code, step * PAGE, (step + 1) * PAGE, MREMAP_MAYMOVE);
        CHECK(code > 0 && code <= UINT32_MAX);
    }
    CHECK_EQUAL(CALL(MUNMAP, code, 4 * PAGE), 0);
    CHECK_EQUAL(catch_fault((void *)code, 0).code, SEGV_MAPERR);
}

CASE(worker) {
    work(700);
}

CASE(int_0x80_starts_a_program) {
    uint32_t *low = begin();
    low[0] = (uintptr_t)memcpy((char *)(low + 16), arguments[0], strlen(arguments[0]) + 1);
    low[1] = (uintptr_t)memcpy((char *)(low + 8), "worker", sizeof "worker");
    long child = CALL(FORK, 0);
    if (child == 0) {
        work(300);
        CALL(EXECVE, low[0], (long)low, 0);
        CALL(EXIT, 1);
    }
    CHECK_EQUAL(CALL(WAITPID, child, (long)low), child);
    CHECK_EQUAL(low[0], 0);
}

static int feeder;

static void feed(int number, siginfo_t *info, void *context) {
    (void)number, (void)info, (void)context;
    work(10);
    CHECK_EQUAL(write(feeder, "x", 1), 1);
}

CASE(int_0x80_gives_way_to_a_signal) {
    uint32_t *low = begin();
    CHECK(pipe((int *)low) == 0);
    feeder = low[1];
    low[2] = (uintptr_t)(low + 4);
    low[3] = 1;
    handle(SIGALRM, feed, SA_RESTART);
    set_timer(5000, 0);
    CHECK_EQUAL(CALL(READV, low[0], (long)(low + 2), 1), 1);
    set_timer(5000, 5000);
    CHECK_EQUAL(CALL(PAUSE, 0), -EINTR);
    set_timer(0, 0);
}

CASE(the_vsyscall_page) {
    const char *entry = (const char *)0xffffffffff600400;
    CHECK_EQUAL(catch_fault(entry + 1, 0).signal, SIGSEGV);
    if (catch_fault(entry, 0).signal != 0) {
        skip("this kernel has no vsyscall page");
    }
    expect_spins(HOT, 1);
    for (int i = 0; i < HOT; i++) {
        time_t before = time(NULL), stored = 0;
        time_t now = call_code(entry, (long)&stored);
        CHECK(now == stored && stored >= before && stored <= time(NULL));
        spin(1);
    }
}

static void ask_cpuid(void) {
    __asm__ volatile("cpuid" : : "a"(0) : "rbx", "rcx", "rdx");
}

CASE(cpuid_can_be_forbidden) {
    if (syscall(SYS_arch_prctl, ARCH_SET_CPUID, 0) != 0) {
        skip("this processor cannot forbid cpuid");
    }
    CHECK_EQUAL(catch_fault(ask_cpuid, 0).signal, SIGSEGV);
    CHECK(syscall(SYS_arch_prctl, ARCH_SET_CPUID, 1) == 0);
    CHECK_EQUAL(catch_fault(ask_cpuid, 0).signal, 0);
}

static void read_counter(void) {
    __asm__ volatile("rdtsc" : : : "rax", "rdx");
}

CASE(rdtsc_can_be_forbidden) {
    CHECK(prctl(PR_SET_TSC, PR_TSC_SIGSEGV) == 0);
    CHECK_EQUAL(in_child(ask_cpuid), 0);
    CHECK_EQUAL(catch_fault(read_counter, 0).signal, SIGSEGV);
    CHECK(prctl(PR_SET_TSC, PR_TSC_ENABLE) == 0);
    CHECK_EQUAL(catch_fault(read_counter, 0).signal, 0);
}
