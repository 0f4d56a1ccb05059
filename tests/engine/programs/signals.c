/* Signals that come from outside the running instruction. */
#include "cases.h"

#include <poll.h>
#include <setjmp.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

struct known_state {
    greg_t rip, rax, rcx, rdx, depth, flags;
};
extern const struct known_state known_states_table[];
extern const char known_states_end[];
void known_states(volatile int *stop);
void without_stack(long rounds);
void jump_to_self(void);
void jump_to_self_indirectly(void);
void copy(void *to, const void *from, long unused, long size);

static _Atomic long handled;
static int channel[2];
static sigjmp_buf escape;

HANDLER(just_count) {
    handled++;
}

/* ---- What a handler sees ---- */

#ifdef __x86_64__
static volatile int stop;

HANDLER(check_state) {
    const greg_t *registers = registers_of(context);
    if (registers[REG_RDI] != (greg_t)&stop || registers[REG_R8] - registers[REG_RSP] > 8 || stop) {
        return;
    }
    for (const struct known_state *state = known_states_table; state->rip; state++) {
        if (state->rip == registers[REG_PC]) {
            CHECK_EQUAL(registers[REG_RAX], state->rax);
            CHECK_EQUAL(registers[REG_RCX], state->rcx);
            CHECK_EQUAL(registers[REG_RDX], state->rdx);
            CHECK_EQUAL(registers[REG_R8] - registers[REG_RSP], state->depth);
            CHECK_EQUAL(registers[REG_EFL] & 0xcd5, state->flags);
            handled++;
        }
    }
    CHECK(handled == 0 || (registers[REG_PC] > (greg_t)known_states && registers[REG_PC] < (greg_t)known_states_end));
    stop = handled == 2000;
}

STRESS_CASE(a_handler_sees_the_true_state_anywhere) {
    handle(SIGALRM, check_state, 0);
    set_timer(100, 100);
    known_states(&stop);
    set_timer(0, 0);
}
#endif

HANDLER(leave) {
    siglongjmp(escape, 1);
}

STRESS_CASE(endless_loops_can_be_left) {
    void (*const loops[])(void) = {jump_to_self, jump_to_self_indirectly};
    handle(SIGALRM, leave, 0);
    while (handled < 100) {
        if (sigsetjmp(escape, 1) == 0) {
            set_timer(200, 0);
            loops[handled % 2]();
        }
        CHECK(!is_blocked(SIGALRM));
        handled++;
    }
}

HANDLER(spin_too) {
    spin(10);
    handled++;
}

STRESS_CASE(a_handler_runs_the_code_that_it_interrupted) {
    handle(SIGALRM, spin_too, 0);
    set_timer(100, 100);
    long calls = 0;
    for (; handled < 1000; calls++) {
        spin(1000);
    }
    set_timer(0, 0);
    expect_spins(calls, 1000);
    expect_spins(handled, 10);
}

#ifdef __x86_64__
STRESS_CASE(an_interrupted_rep_counts_once) {
    enum { PAGES = 2048 };
    uint8_t *memory = map_pages(2 * PAGES, RW);
    handle(SIGALRM, just_count, 0);
    set_timer(100, 100);
    long calls = 0;
    for (; handled < 300; calls++) {
        copy(memory, memory + PAGES * PAGE, 0, PAGES * PAGE);
    }
    set_timer(0, 0);
    expect("copy", "instructions", 2 * calls);
    expect("copy", "rep_iterations", calls * PAGES * PAGE);
}
#endif

STRESS_CASE(a_storm_while_code_changes_and_the_cache_flushes) {
    uint8_t *code = map_pages(1, RWX);
    handle(SIGALRM, spin_too, SA_RESTART);
    set_timer(200, 200);
    for (int step = 0; step < 8; step++) {
        write_adder(code, step);
        heat_adder(code, step);
        flood_cache();
    }
    set_timer(0, 0);
    expect_spins(handled, 10);
}

static void *come_and_go(void *unused) {
    spin(20);
    return unused;
}

static void *send_signals(void *count) {
    change_mask(SIG_BLOCK, SIGRTMIN);
    for (long sent = 0; sent < (long)count; sent++) {
        while (sigqueue(getpid(), SIGRTMIN, (union sigval){0}) != 0) {
            CHECK_EQUAL(errno, EAGAIN); /* gVisor queues only 32 */
            usleep(20);
        }
        usleep(20);
    }
    return NULL;
}

STRESS_CASE(no_signal_is_lost_while_threads_and_children_come_and_go) {
    enum { SIGNALS = 1000 };
    handle(SIGRTMIN, just_count, SA_RESTART);
    pthread_t sender = start_thread(send_signals, (void *)SIGNALS);
    long threads = 0;
    for (; pthread_tryjoin_np(sender, NULL) != 0; threads++) {
        join(start_thread(come_and_go, NULL));
        CHECK(threads % 64 || system("exit") == 0);
    }
    CHECK_EQUAL(handled, SIGNALS);
    expect_spins(threads, 20);
}

static void *spin_until_handled(void *unused) {
    long calls = 0;
    for (; handled < 1000; calls++) {
        spin(500);
    }
    change_mask(SIG_BLOCK, SIGALRM);
    expect_spins(calls, 500);
    return unused;
}

STRESS_CASE(a_storm_over_several_threads) {
    handle(SIGALRM, just_count, SA_RESTART);
    pthread_t threads[] = {start_thread(spin_until_handled, NULL), start_thread(spin_until_handled, NULL)};
    change_mask(SIG_BLOCK, SIGALRM);
    set_timer(100, 100);
    join(threads[0]);
    join(threads[1]);
}

/* ---- Blocking calls ---- */

HANDLER(feed_the_pipe) {
    CHECK(write(channel[1], "x", 1) == 1);
}

static long read_the_pipe(void) {
    char byte = 0;
    return raw_call(SYS_read, channel[0], (long)&byte, 1, 0, 0);
}

static void *interrupt_main(void *unused) {
    wait_until_asleep(getpid());
    CHECK(tgkill(getpid(), getpid(), SIGUSR1) == 0);
    return unused;
}

static greg_t seen_pc, seen_number, seen_result;

HANDLER(note_and_feed) {
    seen_pc = registers_of(context)[REG_PC];
    seen_number = registers_of(context)[REG_NUMBER];
    seen_result = registers_of(context)[REG_RESULT];
    feed_the_pipe(number, info, context);
}

static long interrupted_read(int flags) {
    CHECK(pipe(channel) == 0);
    handle(SIGUSR1, note_and_feed, flags);
    start_thread(interrupt_main, NULL);
    expect("raw_call", "syscalls", 1);
    expect("raw_call", "instructions", 9);
    return read_the_pipe();
}

CASE(a_restarted_call_counts_once) {
    CHECK_EQUAL(interrupted_read(SA_RESTART), 1);
    CHECK_EQUAL(seen_pc, raw_call_syscall);
    CHECK_EQUAL(seen_number, SYS_read);
}

CASE(a_call_without_restart_is_interrupted) {
    CHECK_EQUAL(interrupted_read(0), -EINTR);
    CHECK_EQUAL(seen_pc, raw_call_syscall + SYSCALL_SIZE);
    CHECK_EQUAL(seen_result, -EINTR);
}

CASE(a_sleep_is_never_restarted) {
    handle(SIGUSR1, just_count, SA_RESTART);
    start_thread(interrupt_main, NULL);
    struct timespec time = {.tv_sec = 50};
    CHECK_FAILS(nanosleep(&time, &time), EINTR);
    CHECK(handled == 1 && time.tv_sec > 0 && time.tv_sec < 50);
}

STRESS_CASE(a_signal_just_before_a_blocking_call_is_not_lost) {
    enum { TIMES = 4000 };
    CHECK(pipe(channel) == 0);
    handle(SIGALRM, feed_the_pipe, SA_RESTART);
    for (int i = 0; i < TIMES; i++) {
        set_timer(1 + i % 8, 0);
        spin(1 + i % 1000);
        CHECK_EQUAL(read_the_pipe(), 1);
    }
    expect("raw_call", "syscalls", TIMES);
    expect("raw_call", "instructions", 9 * TIMES);
}

STRESS_CASE(cheap_calls_under_a_storm) {
    handle(SIGALRM, just_count, 0);
    set_timer(100, 100);
    sigset_t none;
    sigemptyset(&none);
    long rounds = 0;
    for (long self = getpid(); handled < 1000; rounds++) {
        CHECK_EQUAL(raw_call(SYS_getpid, 0, 0, 0, 0, 0), self);
        CHECK_EQUAL(raw_call(SYS_rt_sigprocmask, SIG_SETMASK, (long)&none, 0, 8, 0), 0);
        CHECK(raw_call(SYS_brk, 0, 0, 0, 0, 0) > 0);
    }
    set_timer(0, 0);
    expect("raw_call", "instructions", 3 * 9 * rounds);
}

HANDLER(check_temporary_mask) {
    const sigset_t *saved = &((ucontext_t *)context)->uc_sigmask;
    CHECK(is_blocked(SIGUSR1) && is_blocked(SIGUSR2) && !is_blocked(SIGHUP));
    CHECK(sigismember(saved, SIGUSR1) && sigismember(saved, SIGHUP) && !sigismember(saved, SIGUSR2));
    handled++;
}

static int wait_with_mask(int way, const sigset_t *mask) {
    struct epoll_event event;
    switch (way) {
    case 0:
        return sigsuspend(mask);
    case 1:
        return ppoll(NULL, 0, NULL, mask);
    case 2:
        return pselect(0, NULL, NULL, NULL, NULL, mask);
    default:
        return epoll_pwait(epoll_create1(0), &event, 1, -1, mask);
    }
}

CASE(temporary_masks_hold_until_the_handler_returns) {
    handle(SIGUSR1, check_temporary_mask, SA_RESTART);
    change_mask(SIG_BLOCK, SIGUSR1);
    change_mask(SIG_BLOCK, SIGHUP);
    sigset_t mask = set_of(SIGUSR2);
    for (int i = 0; i < 8; i++) {
        if (i < 4) {
            raise(SIGUSR1);
        } else {
            start_thread(interrupt_main, NULL);
        }
        CHECK_FAILS(wait_with_mask(i % 4, &mask), EINTR);
        CHECK(handled == i + 1 && is_blocked(SIGUSR1) && is_blocked(SIGHUP) && !is_blocked(SIGUSR2));
    }
}

CASE(stopping_does_not_disturb_a_call) {
    CHECK(pipe(channel) == 0);
    int child = fork();
    if (child == 0) {
        struct pollfd wanted = {channel[0], POLLIN, 0};
        _exit(raw_call(SYS_ppoll, (long)&wanted, 1, (long)&(struct timespec){50}, 0, 0) == 1 ? 0 : 1);
    }
    wait_until_asleep(child);
    CHECK(kill(child, SIGWINCH) == 0 && kill(child, SIGSTOP) == 0);
    CHECK_EQUAL(wait_status(child), W_STOPCODE(SIGSTOP));
    CHECK(kill(child, SIGCONT) == 0 && write(channel[1], "x", 1) == 1);
    CHECK_EQUAL(wait_status(child), 0);
    expect("raw_call", "instructions", 9);
}

static void count_cleanup(void *unused) {
    (void)unused;
    handled++;
}

static void *wait_to_be_cancelled(void *asynchronously) {
    pthread_cleanup_push(count_cleanup, NULL);
    if (asynchronously) {
        pthread_setcanceltype(PTHREAD_CANCEL_ASYNCHRONOUS, NULL);
        jump_to_self();
    }
    pause();
    pthread_cleanup_pop(0);
    return NULL;
}

STRESS_CASE(threads_can_be_cancelled) {
    for (long i = 0; i < 40; i++) {
        pthread_t thread = start_thread(wait_to_be_cancelled, (void *)(i % 2));
        usleep(10 * i);
        CHECK(pthread_cancel(thread) == 0 && join(thread) == PTHREAD_CANCELED);
    }
    CHECK_EQUAL(handled, 40);
}

/* ---- Stacks ---- */

static stack_t signal_stack;

HANDLER(check_signal_stack) {
    stack_t now;
    CHECK(sigaltstack(NULL, &now) == 0);
    CHECK((size_t)((char *)&now - (char *)signal_stack.ss_sp) < signal_stack.ss_size);
    CHECK_EQUAL((uintptr_t)__builtin_frame_address(0) % 16, 0);
    if (signal_stack.ss_flags) {
        CHECK_EQUAL(now.ss_flags, SS_DISABLE);
    } else {
        CHECK_EQUAL(now.ss_flags, SS_ONSTACK);
        CHECK_FAILS(sigaltstack(&signal_stack, NULL), EPERM);
    }
    CHECK_EQUAL(((ucontext_t *)context)->uc_stack.ss_sp, signal_stack.ss_sp);
    handled++;
}

static void *check_no_signal_stack(void *unused) {
    stack_t now;
    CHECK(sigaltstack(NULL, &now) == 0 && now.ss_flags == SS_DISABLE && !now.ss_sp);
    return unused;
}

CASE(signal_stacks) {
    static const int flags[] = {0, INT32_MIN /* SS_AUTODISARM */};
    check_no_signal_stack(NULL);
    CHECK_FAILS(sigaltstack(&(stack_t){.ss_sp = channel, .ss_size = 8}, NULL), ENOMEM);
    handle(SIGUSR1, check_signal_stack, SA_ONSTACK);
    for (size_t i = 0; i < LENGTH(flags); i++) {
        signal_stack = use_signal_stack(flags[i]);
        raise(SIGUSR1);
        raise(SIGUSR1);
        join(start_thread(check_no_signal_stack, NULL));
    }
    CHECK_EQUAL(handled, 4);
}

STRESS_CASE(a_tiny_stack_or_none) {
    use_signal_stack(0);
    handle(SIGALRM, just_count, SA_ONSTACK | SA_RESTART);
    uint8_t *page = map_pages(1, RW);
    set_timer(100, 100);
    long calls = 0;
    for (; handled < 300; calls++) {
        on_stack(10000, spin, page + PAGE);
        without_stack(10000);
    }
    set_timer(0, 0);
    for (int i = 0; i < PAGE - 16; i++) {
        CHECK_EQUAL(page[i], 0);
    }
    expect_spins(calls, 10000);
}

HANDLER(raise_again) {
    long depth = ++handled;
    if (depth < 20) {
        raise(number);
        CHECK_EQUAL(handled, 20);
    }
    work(depth);
}

CASE(handlers_nest) {
    handle(SIGUSR1, raise_again, SA_NODEFER);
    raise(SIGUSR1);
    CHECK_EQUAL(handled, 20);
}

static ucontext_t main_context, other_context;

HANDLER(switch_away) {
    CHECK(swapcontext(&other_context, &main_context) == 0);
    handled++;
}

static void raise_in_other_context(void) {
    raise(SIGUSR1);
}

CASE(a_handler_is_suspended_and_resumed) {
    handle(SIGUSR1, switch_away, 0);
    handle(SIGUSR2, just_count, 0);
    CHECK(getcontext(&other_context) == 0);
    other_context.uc_stack = (stack_t){.ss_sp = map_pages(32, RW), .ss_size = 32 * PAGE};
    other_context.uc_link = &main_context;
    makecontext(&other_context, raise_in_other_context, 0);
    CHECK(swapcontext(&main_context, &other_context) == 0);
    raise(SIGUSR2);
    CHECK(handled == 1 && swapcontext(&main_context, &other_context) == 0 && handled == 2);
}
