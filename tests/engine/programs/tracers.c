/* A tracer hears of the signals and the death that it would bare, and of no others. */
#include "cases.h"

#include <fcntl.h>
#include <fenv.h>
#include <setjmp.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

enum way { ASKS, IS_SEIZED };

/* Prints each signal that the child gets, but for its timer's, and how it ends. */
static void trace(enum way way, void (*run)(void)) {
    int ends[2];
    CHECK(pipe(ends) == 0 && fflush(stdout) == 0);
    int child = fork();
    if (child == 0) {
        if (way == ASKS ? ptrace(PTRACE_TRACEME, 0, 0, 0) != 0 : read(ends[0], &(char){0}, 1) != 1) {
            _exit(1);
        }
        run();
        exit(0);
    }
    if (way == IS_SEIZED && (ptrace(PTRACE_SEIZE, child, 0, 0) != 0 || write(ends[1], "", 1) != 1)) {
        kill(child, SIGKILL);
        skip("ptrace is denied");
    }
    int status = 0;
    for (siginfo_t info; waitpid(child, &status, 0) == child && WIFSTOPPED(status);) {
        CHECK(ptrace(PTRACE_GETSIGINFO, child, 0, &info) == 0);
        if (info.si_signo != SIGALRM) {
            printf("signal %d, code %d\n", info.si_signo, info.si_code);
        }
        CHECK(ptrace(PTRACE_CONT, child, 0, info.si_signo == SIGTRAP ? 0 : info.si_signo) == 0);
    }
    printf("status %#x\n", status & ~WCOREFLAG);
}

static void compute(void) {
    uint8_t *code = map_pages(1, RWX);
    for (int step = 1; step < 4; step++) {
        write_adder(code, step);
        heat_adder(code, step);
    }
    work(300000);
    CHECK_FAILS(syscall(SYS_openat, AT_FDCWD, 8, O_RDONLY), EFAULT);
}

CASE(a_child_that_only_computes) {
    work(100000);
    trace(ASKS, compute);
    trace(IS_SEIZED, compute);
}

CASE(after_exec) {
    compute();
}

static void execute(void) {
    execl(arguments[0], arguments[0], "after_exec", NULL);
}

CASE(a_child_that_executes) {
    trace(ASKS, execute);
    trace(IS_SEIZED, execute);
}

static volatile int handled;

static void note(int number, siginfo_t *info, void *context) {
    (void)number, (void)info, (void)context;
    CHECK(fegetround() == (HANDLERS_KEEP_ROUNDING ? FE_UPWARD : FE_TONEAREST) && fesetround(FE_DOWNWARD) == 0);
    handled++;
}

static void take_ticks(int ticks) {
    long calls = 0;
    for (int last = handled + ticks, wanted = handled + 1; wanted <= last; wanted++) {
        set_timer(1000, 0);
        for (; handled < wanted; calls++) {
            spin(1000);
        }
    }
    expect_spins(calls, 1000);
}

static void take_signals(void) {
    fesetround(FE_UPWARD);
    handle(SIGUSR1, note, 0);
    handle(SIGALRM, note, 0);
    raise(SIGUSR1);
    change_mask(SIG_BLOCK, SIGUSR1);
    raise(SIGUSR1);
    change_mask(SIG_UNBLOCK, SIGUSR1);
    CHECK_EQUAL(handled, 2);
    take_ticks(48);
    CHECK(fegetround() == FE_UPWARD);
    static const char faulting[SIGFPE + 1][4] = FAULTING_CODE;
    CHECK_EQUAL(catch_fault(NULL, 0).signal, SIGSEGV);
    CHECK_EQUAL(catch_fault(memcpy(map_pages(1, RWX), faulting[SIGILL], sizeof *faulting), 0).signal, SIGILL);
}

STRESS_CASE(a_child_that_handles_signals) {
    trace(ASKS, take_signals);
    trace(IS_SEIZED, take_signals);
}

/* For a tracer from outside. Answers with its pid after each round. */
CASE(a_round_for_each_byte_of_input) {
    prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY);
    fesetround(FE_UPWARD);
    handle(SIGALRM, note, 0);
    for (char kind; read(0, &kind, 1) == 1; dprintf(1, "%d\n", getpid())) {
        kind == 's' ? take_ticks(20) : compute();
    }
}

static void store_to_nowhere(void) {
    *(volatile int *)map_pages(1, PROT_NONE) = 1;
}

static void jump_to_nowhere(void) {
    call_code(NULL, 0);
}

static void send_a_fault_signal(void) {
    raise(SIGFPE);
}

static void trap(void) {
    ILLEGAL_INSTRUCTION();
}

CASE(killing_a_traced_child) {
    static void (*const deaths[])(void) = {store_to_nowhere, jump_to_nowhere, send_a_fault_signal, trap, abort};
    for (size_t i = 0; i < 2 * LENGTH(deaths); i++) {
        trace(i % 2 ? ASKS : IS_SEIZED, deaths[i / 2]);
    }
}
