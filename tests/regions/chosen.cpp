/* `chosen CASE`: in each case, spin(100) runs 300 times inside a function named in_*, and idle() only outside. */
#include "spin.h"

#include <csetjmp>
#include <csignal>
#include <cstring>
#include <pthread.h>
#include <sys/wait.h>
#include <ucontext.h>
#include <unistd.h>

enum { TIMES = 300, ROUNDS = 100 };

template <class Body> static void repeat(int times, Body body) {
    for (int i = 0; i < times; i++) {
        body();
        idle(ROUNDS);
    }
}

NOT_INLINED void in_plain() {
    spin(ROUNDS);
}

NOT_INLINED void in_recursion(int depth) {
    if (depth > 1) {
        in_recursion(depth - 1);
    }
    spin(ROUNDS);
}

/* One return address serves both an outer call, which leaves, and inner ones, which do not. */
NOT_INLINED void in_mutual(int depth);
NOT_INLINED void dispatch(int depth, void (*after)(int)) {
    in_mutual(depth);
    after(ROUNDS);
}
void in_mutual(int depth) {
    if (depth > 0) {
        dispatch(depth - 1, spin);
    }
}

NOT_INLINED void in_exception() {
    try {
        throw 1;
    } catch (int) {
        spin(ROUNDS);
        throw;
    }
}

static jmp_buf outside;

NOT_INLINED void in_longjmp() {
    jmp_buf inside;
    if (setjmp(inside) == 0) {
        longjmp(inside, 1);
    }
    spin(ROUNDS);
    longjmp(outside, 1);
}

NOT_INLINED void in_signal() {
    raise(SIGUSR1);
}

NOT_INLINED void in_handler(int) {
    spin(ROUNDS);
}

static sigjmp_buf escape;

NOT_INLINED void in_siglongjmp() {
    raise(SIGUSR1);
    idle(ROUNDS);
}

NOT_INLINED void in_escaping_handler(int) {
    spin(ROUNDS);
    siglongjmp(escape, 1);
}

static ucontext_t coroutine, caller;

NOT_INLINED void in_trap() {
    spin(ROUNDS);
    __builtin_trap();
}

NOT_INLINED void in_coroutine() {
    swapcontext(&caller, &coroutine);
}

NOT_INLINED pid_t in_fork() {
    pid_t pid = fork();
    for (int i = 0; i < TIMES / 2; i++) {
        spin(ROUNDS);
    }
    return pid;
}

static void handle(void (*handler)(int), bool on_own_stack) {
    static char room[1 << 16];
    stack_t stack = {room, 0, sizeof room};
    struct sigaction action = {};
    action.sa_handler = handler;
    action.sa_flags = on_own_stack ? SA_ONSTACK : 0;
    sigaltstack(&stack, nullptr);
    sigaction(SIGUSR1, &action, nullptr);
}

static void spin_on_signal(int) {
    spin(ROUNDS);
}

static void spin_and_escape(int) {
    spin(ROUNDS);
    siglongjmp(escape, 1);
}

static void run_threads() {
    auto body = [](void *) -> void * { return repeat(TIMES / 10, in_plain), nullptr; };
    for (int wave = 0; wave < 5; wave++) {
        pthread_t threads[2];
        for (pthread_t &thread : threads) {
            pthread_create(&thread, nullptr, body, nullptr);
        }
        for (pthread_t thread : threads) {
            pthread_join(thread, nullptr);
        }
    }
}

static void run_coroutine() {
    static char room[1 << 16];
    getcontext(&coroutine);
    coroutine.uc_stack = {room, 0, sizeof room};
    void (*body)() = [] {
        for (;;) {
            spin(ROUNDS);
            swapcontext(&coroutine, &caller);
        }
    };
    makecontext(&coroutine, body, 0);
    repeat(TIMES, in_coroutine);
}

static void catch_exception() {
    try {
        in_exception();
    } catch (int) {
        idle(ROUNDS);
    }
}

static void catch_longjmp() {
    if (setjmp(outside) == 0) {
        in_longjmp();
    }
}

static void catch_siglongjmp() {
    if (sigsetjmp(escape, 1) == 0) {
        in_siglongjmp();
    }
}

static void catch_handler() {
    if (sigsetjmp(escape, 1) == 0) {
        raise(SIGUSR1);
    }
}

/* The handler returns to another frame, as those of WebAssembly runtimes do. */
static void recover_from_trap() {
    struct sigaction action = {};
    action.sa_sigaction = [](int, siginfo_t *, void *context) {
        memcpy(static_cast<ucontext_t *>(context)->uc_mcontext.gregs, caller.uc_mcontext.gregs,
               (REG_RIP + 1) * sizeof(greg_t));
    };
    action.sa_flags = SA_SIGINFO;
    sigaction(SIGILL, &action, nullptr);
    volatile bool trapped = false;
    getcontext(&caller);
    if (!trapped) {
        trapped = true;
        in_trap();
    }
}

static const struct {
    const char *name;
    void (*run)();
} cases[] = {
    {"plain", [] { repeat(TIMES, in_plain); }},
    {"recursion", [] { repeat(TIMES / 10, [] { in_recursion(10); }); }},
    {"mutual", [] { repeat(TIMES / 10, [] { dispatch(10, idle); }); }},
    {"exception", [] { repeat(TIMES, catch_exception); }},
    {"longjmp", [] { repeat(TIMES, catch_longjmp); }},
    {"signal", [] { handle(spin_on_signal, false), repeat(TIMES, in_signal); }},
    {"signal_stack", [] { handle(spin_on_signal, true), repeat(TIMES, in_signal); }},
    {"handler", [] { handle(in_handler, false), repeat(TIMES, [] { raise(SIGUSR1); }); }},
    {"handler_stack", [] { handle(in_handler, true), repeat(TIMES, [] { raise(SIGUSR1); }); }},
    {"siglongjmp", [] { handle(spin_and_escape, true), repeat(TIMES, catch_siglongjmp); }},
    {"handler_escapes", [] { handle(in_escaping_handler, true), repeat(TIMES, catch_handler); }},
    {"redirected", [] { repeat(TIMES, recover_from_trap); }},
    {"coroutine", run_coroutine},
    {"threads", run_threads},
    {"fork", [] { repeat(1, [] { waitpid(in_fork(), nullptr, 0); }); }},
};

int main(int, char **words) {
    for (const auto &one : cases) {
        if (strcmp(one.name, words[1]) == 0) {
            one.run();
            return 0;
        }
    }
    return 1;
}
