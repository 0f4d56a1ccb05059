/* Masks, dispositions and queues of signals. */
#include "cases.h"

#include <sys/signalfd.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

static _Atomic long handled;

HANDLER(just_count) {
    handled++;
}

static bool can_be_handled(int number) {
    return number != SIGKILL && number != SIGSTOP && (number < 32 || number >= SIGRTMIN);
}

/* All that might make an engine want a signal of its own. */
static void *change_hot_code(void *unused) {
    uint8_t *code = map_pages(1, RWX);
    for (int step = 0; step < 3; step++) {
        write_adder(code, step);
        heat_adder(code, step);
    }
    flood_cache();
    return unused;
}

CASE(a_program_that_handles_every_signal) {
    for (int number = 1; number <= SIGRTMAX; number++) {
        if (can_be_handled(number)) {
            handle(number, just_count, 0);
            long before = handled;
            CHECK(raise(number) == 0 && handled == before + 1);
        }
    }
    handled = 0;
    pthread_t thread = start_thread(change_hot_code, NULL);
    change_hot_code(NULL);
    join(thread);
    CHECK_EQUAL(handled, 0);
}

CASE(a_program_that_blocks_every_signal) {
    sigset_t all, pending;
    sigfillset(&all);
    CHECK(sigprocmask(SIG_SETMASK, &all, NULL) == 0);
    pthread_t thread = start_thread(change_hot_code, NULL);
    change_hot_code(NULL);
    join(thread);
    for (int number = 1; number <= SIGRTMAX; number++) {
        if (can_be_handled(number)) {
            CHECK(is_blocked(number) && sigpending(&pending) == 0 && !sigismember(&pending, number));
            CHECK(raise(number) == 0 && sigpending(&pending) == 0);
            CHECK_EQUAL(sigismember(&pending, number) * number, number);
            CHECK_EQUAL(sigwaitinfo(&all, NULL), number);
        }
    }
}

static void send_as_it_came(siginfo_t *info) {
    CHECK(syscall(SYS_rt_tgsigqueueinfo, getpid(), gettid(), info->si_signo, info) == 0);
}

HANDLER(report_and_send_again) {
    signal(number, SIG_DFL);
    send_as_it_came(info);
    CHECK(write(STDOUT_FILENO, "reported\n", 9) == 9);
}

static void crash_with_a_report(void) {
    handle(SIGSEGV, report_and_send_again, 0);
    *(volatile char *)map_pages(1, PROT_NONE) = 1;
}

/* As crash reporters do, to keep the fault's address. */
CASE(a_fault_is_sent_again_with_its_details) {
    for (int round = 1; round <= 2; round++) {
        siginfo_t info = {.si_signo = SIGBUS, .si_code = BUS_ADRERR};
        handle(SIGBUS, just_count, 0);
        send_as_it_came(&info);
        change_mask(SIG_BLOCK, SIGBUS);
        send_as_it_came(&info);
        CHECK_EQUAL(handled, 2 * round - 1);
        change_mask(SIG_UNBLOCK, SIGBUS);
        CHECK_EQUAL(handled, 2 * round);
        CHECK_EQUAL(in_child(crash_with_a_report), SIGSEGV);
        map_pages(1, RWX); /* from now on every system call enters the engine */
    }
}

CASE(signalfd_receives_blocked_signals) {
    sigset_t set = set_of(SIGUSR1);
    handle(SIGUSR1, just_count, 0);
    change_mask(SIG_BLOCK, SIGUSR1);
    raise(SIGUSR1);
    struct signalfd_siginfo info;
    CHECK_EQUAL(read(signalfd(-1, &set, 0), &info, sizeof info), sizeof info);
    CHECK(info.ssi_signo == SIGUSR1 && handled == 0);
}

HANDLER(check_order) {
    CHECK(info->si_code == SI_QUEUE && info->si_pid == getpid());
    CHECK_EQUAL(info->si_value.sival_int, handled++);
}

CASE(queued_signals_all_arrive_in_order) {
    handle(SIGRTMIN, check_order, 0);
    change_mask(SIG_BLOCK, SIGRTMIN);
    for (int i = 0; i < 100; i++) {
        CHECK(sigqueue(getpid(), SIGRTMIN, (union sigval){.sival_int = i}) == 0);
    }
    change_mask(SIG_UNBLOCK, SIGRTMIN);
    CHECK_EQUAL(handled, 100);
}

HANDLER(note_number) {
    handled = 100 * handled + number;
}

CASE(signals_unblocked_together_nest) {
    sigset_t set = set_of(SIGUSR1);
    sigaddset(&set, SIGUSR2);
    handle(SIGUSR1, note_number, 0);
    handle(SIGUSR2, note_number, 0);
    CHECK(sigprocmask(SIG_BLOCK, &set, NULL) == 0 && raise(SIGUSR1) == 0 && raise(SIGUSR2) == 0);
    CHECK(sigprocmask(SIG_UNBLOCK, &set, NULL) == 0);
    CHECK_EQUAL(handled, 100 * SIGUSR2 + SIGUSR1);
}

HANDLER(block_on_return) {
    CHECK(is_blocked(SIGHUP));
    sigaddset(&((ucontext_t *)context)->uc_sigmask, SIGSEGV);
}

CASE(dispositions_read_back) {
    struct sigaction wanted = {.sa_sigaction = block_on_return, .sa_mask = set_of(SIGHUP)}, found;
    wanted.sa_flags = (int)(SA_SIGINFO | SA_RESETHAND);
    CHECK(sigaction(SIGSEGV, NULL, &found) == 0 && found.sa_handler == SIG_DFL && found.sa_flags == 0);
    CHECK(sigaction(SIGUSR1, &wanted, NULL) == 0 && sigaction(SIGUSR1, NULL, &found) == 0);
    CHECK(found.sa_sigaction == block_on_return && sigismember(&found.sa_mask, SIGHUP));
    CHECK_EQUAL(found.sa_flags & (SA_SIGINFO | SA_RESETHAND | SA_ONSTACK | SA_RESTART), (unsigned)wanted.sa_flags);
    raise(SIGUSR1);
    CHECK(is_blocked(SIGSEGV) && !is_blocked(SIGHUP));
    CHECK(sigaction(SIGUSR1, NULL, &found) == 0 && found.sa_handler == SIG_DFL);
}

CASE(bad_arguments_get_the_kernels_errors) {
    long action[4] = {0};
    CHECK_EQUAL(raw_call(SYS_rt_sigaction, SIGKILL, (long)action, 0, 8, 0), -EINVAL);
    CHECK_EQUAL(raw_call(SYS_rt_sigaction, 0, (long)action, 0, 8, 0), -EINVAL);
    CHECK_EQUAL(raw_call(SYS_rt_sigaction, 65, 0, (long)action, 8, 0), -EINVAL);
    CHECK_EQUAL(raw_call(SYS_rt_sigaction, SIGUSR1, (long)action, 0, 4, 0), -EINVAL);
    CHECK_EQUAL(raw_call(SYS_rt_sigaction, SIGUSR1, 8, 0, 8, 0), -EFAULT);
    CHECK_EQUAL(raw_call(SYS_rt_sigaction, SIGUSR1, 0, 8, 8, 0), -EFAULT);
    CHECK_EQUAL(raw_call(SYS_rt_sigprocmask, 9, (long)action, 0, 8, 0), -EINVAL);
    CHECK_EQUAL(raw_call(SYS_rt_sigprocmask, SIG_BLOCK, 8, 0, 8, 0), -EFAULT);
    CHECK_EQUAL(raw_call(SYS_rt_sigsuspend, 8, 8, 0, 0, 0), -EFAULT);
    CHECK_EQUAL(raw_call(SYS_sigaltstack, 8, 0, 0, 0, 0), -EFAULT);
}

CASE(ignoring_children_reaps_them) {
    signal(SIGCHLD, SIG_IGN);
    if (fork() == 0) {
        _exit(0);
    }
    CHECK_FAILS(wait(NULL), ECHILD);
}

CASE(exec_keeps_masks_and_ignored_signals) {
    if (!arguments[2]) {
        signal(SIGBUS, SIG_IGN);
        signal(SIGUSR2, SIG_IGN);
        handle(SIGHUP, just_count, 0);
        change_mask(SIG_BLOCK, SIGSEGV);
        change_mask(SIG_BLOCK, SIGUSR1);
        use_signal_stack(0);
        raise(SIGUSR1);
        CHECK(execl(arguments[0], arguments[0], arguments[1], "again", NULL) == 0);
    }
    sigset_t pending;
    CHECK(signal(SIGBUS, SIG_DFL) == SIG_IGN && signal(SIGUSR2, SIG_DFL) == SIG_IGN);
    CHECK(signal(SIGHUP, SIG_DFL) == SIG_DFL);
    CHECK(is_blocked(SIGSEGV) && !is_blocked(SIGHUP) && sigpending(&pending) == 0 && sigismember(&pending, SIGUSR1));
    stack_t stack;
    CHECK(sigaltstack(NULL, &stack) == 0 && stack.ss_flags == SS_DISABLE && !stack.ss_sp);
}

static int fatal_signal;

static void work_and_die(void) {
    work(1000);
    signal(fatal_signal, SIG_DFL);
    raise(fatal_signal);
}

CASE(death_by_a_signal_is_death_by_that_signal) {
    const int fatal[] = {SIGHUP,  SIGINT,  SIGQUIT, SIGILL,  SIGTRAP, SIGABRT, SIGBUS,   SIGFPE,
                         SIGKILL, SIGSEGV, SIGPIPE, SIGALRM, SIGTERM, SIGSYS,  SIGRTMIN, SIGRTMAX};
    for (size_t i = 0; i < LENGTH(fatal); i++) {
        fatal_signal = fatal[i];
        CHECK_EQUAL(in_child(work_and_die), fatal_signal);
    }
}
