/* Signals that wait while the engine needs them, and deaths at bad moments. */
#include "cases.h"

#include <sched.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

static volatile int handled;

static void note(int number, siginfo_t *info, void *context) {
    (void)number, (void)info, (void)context;
    handled++;
}

static void send_blocked(int number) {
    handle(number, note, 0);
    change_mask(SIG_BLOCK, number);
    CHECK(pthread_sigqueue(pthread_self(), number, (union sigval){42}) == 0);
}

static bool is_pending(int number) {
    sigset_t set;
    return sigpending(&set) == 0 && sigismember(&set, number);
}

static void have_none_pending(void) {
    change_mask(SIG_UNBLOCK, SIGSEGV);
    CHECK(!is_pending(SIGSEGV) && handled == 0);
}

CASE(code_changes_while_a_fault_signal_is_pending) {
    send_blocked(SIGSEGV);
    uint8_t *code = map_pages(1, RWX);
    for (int step = 1; step < 4; step++) {
        write_adder(code, step);
        heat_adder(code, step);
    }
    work(100000);
    CHECK_FAILS(syscall(SYS_rt_sigaction, SIGUSR1, 8, 0, 8), EFAULT);
    CHECK(is_pending(SIGSEGV) && in_child(have_none_pending) == 0 && handled == 0);
    change_mask(SIG_UNBLOCK, SIGSEGV);
    CHECK_EQUAL(handled, 1);
}

CASE(a_pending_fault_signal_can_be_taken_in_each_way) {
    sigset_t set = set_of(SIGILL), none = {0};
    siginfo_t info;
    send_blocked(SIGILL);
    CHECK(sigwaitinfo(&set, &info) == SIGILL && info.si_value.sival_int == 42 && !is_pending(SIGILL));
    send_blocked(SIGILL);
    struct signalfd_siginfo record;
    CHECK(read(signalfd(-1, &set, 0), &record, sizeof record) == sizeof record && record.ssi_int == 42);
    send_blocked(SIGILL);
    signal(SIGILL, SIG_IGN);
    CHECK(!is_pending(SIGILL) && handled == 0);
    send_blocked(SIGILL);
    CHECK_FAILS(sigsuspend(&none), EINTR);
    CHECK(handled == 1 && is_blocked(SIGILL));
}

CASE(after_exec) {
    CHECK(arguments[2] == NULL || is_pending(SIGBUS));
}

CASE(a_pending_fault_signal_outlasts_an_exec) {
    send_blocked(SIGBUS);
    CHECK_FAILS(execl("/no/such/file", "file", NULL), ENOENT);
    execl(arguments[0], arguments[0], "after_exec", "pending", NULL);
    CHECK(false);
}

static uint8_t *shared_code;
static _Atomic bool is_over;

static void *run_with_sigill_pending(void *unused) {
    (void)unused;
    send_blocked(SIGILL);
    while (!is_over) {
        call_code(shared_code, 1000);
    }
    return unused;
}

STRESS_CASE(running_code_is_dropped_while_sigill_is_pending) {
    shared_code = map_pages(1, RWX);
    write_adder(shared_code, 1);
    pthread_t thread = start_thread(run_with_sigill_pending, NULL);
    for (int i = 0; i < 30; i++) {
        usleep(1000);
        CHECK(mprotect(shared_code, PAGE, i % 2 ? RX : RWX) == 0);
    }
    is_over = true;
    join(thread);
    CHECK_EQUAL(handled, 0);
}

STRESS_CASE(an_exec_under_a_fast_timer) {
    timer_t timer;
    handle(SIGALRM, note, SA_RESTART);
    CHECK(timer_create(CLOCK_MONOTONIC, NULL, &timer) == 0);
    CHECK(timer_settime(timer, 0, &(struct itimerspec){{0, 50000L * SLOWNESS}, {0, 50000}}, NULL) == 0);
    write_file("text", "no program", 10, 0700);
    for (int i = 0; i < 20; i++) {
        CHECK_FAILS(execl("text", "text", NULL), ENOEXEC);
    }
    execl(arguments[0], arguments[0], "after_exec", NULL);
    CHECK(false);
}

CASE(there_is_no_parent_death_signal) {
    int number = -1;
    CHECK(prctl(PR_GET_PDEATHSIG, &number) == 0 && number == 0);
}

static void fault(int number) {
    raise(number); /* which it survives */
    CHECK_EQUAL(write(STDOUT_FILENO, "alive\n", 6), 6);
    if (number == SIGBUS) {
        *(volatile char *)mmap(NULL, PAGE, RW, MAP_SHARED, memfd_create("empty", 0), 0) = 1;
    }
    static const char code[][4] = FAULTING_CODE;
    uint8_t *page = map_pages(1, number == SIGSEGV ? RW : RWX);
    __builtin_memcpy(page, code[number == SIGSEGV ? 0 : number], sizeof *code);
    call_code(page, 0);
}

CASE(killing_the_first_process_of_a_namespace) {
    static const int numbers[] = {SIGSEGV, SIGBUS, SIGILL, SIGTRAP, DIVISION_SIGNAL};
    for (size_t i = 0; i < LENGTH(numbers); i++) {
        int child = syscall(SYS_clone, CLONE_NEWUSER | CLONE_NEWPID | SIGCHLD, 0, 0, 0, 0);
        if (child < 0) {
            skip("namespaces are denied");
        } else if (child == 0) {
            fault(numbers[i]);
        }
        CHECK_EQUAL(wait_status(child), numbers[i]);
    }
}

static int keep_the_engine_busy(void *unused) {
    (void)unused;
    set_timer(300, 0);
    for (;;) {
        munmap(map_pages(1, RW), PAGE);
    }
}

STRESS_CASE(a_fatal_signal_for_a_child_in_the_same_memory) {
    uint8_t *stack = map_pages(16, RW) + 16 * PAGE;
    for (int i = 0; i < 20; i++) {
        int flags = CLONE_VM | SIGCHLD | (i % 2 ? CLONE_VFORK : 0);
        CHECK_EQUAL(wait_status(clone(keep_the_engine_busy, stack, flags, NULL)), SIGALRM);
    }
    flood_cache();
    work(1000);
}
