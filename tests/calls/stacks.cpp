// Each case leaves or switches stacks in its own way, and calls mark() wherever the test must know the context.
#include <csetjmp>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <pthread.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <ucontext.h>
#include <unistd.h>

#define FUNCTION extern "C" __attribute__((noinline))

enum { ROUNDS = 1000, THROWS = 50, STACK = 1 << 16, COROUTINES = 100 };

static volatile int sink;

FUNCTION void mark() {
    sink = 0;
}

static sigjmp_buf landing;

FUNCTION void jumper(int depth) {
    depth == 0 ? siglongjmp(landing, 1) : jumper(depth - 1);
}

FUNCTION void jumps() {
    for (volatile int i = 0; i < ROUNDS; i++) {
        if (sigsetjmp(landing, 0) == 0) {
            jumper(i % 5);
        }
        mark();
    }
}

struct marks_when_destroyed {
    __attribute__((always_inline)) ~marks_when_destroyed() {
        mark();
    }
};

FUNCTION void thrower() {
    throw 1;
}

FUNCTION void cleaner() {
    marks_when_destroyed guard;
    thrower();
}

FUNCTION void throws() {
    for (int i = 0; i < THROWS; i++) {
        try {
            cleaner();
        } catch (int) {
            mark();
        }
    }
}

static void handle(int number, void (*handler)(int), int flags) {
    struct sigaction action = {};
    action.sa_handler = handler;
    action.sa_flags = flags;
    sigaction(number, &action, nullptr);
}

FUNCTION void handler(int /*number*/) {
    mark();
}

FUNCTION void trapper() {
    __asm__ volatile("int3");
    mark();
}

FUNCTION void traps() {
    static char stack[STACK];
    stack_t alternate = {stack, 0, sizeof stack};
    sigaltstack(&alternate, nullptr);
    for (int i = 0; i < ROUNDS; i++) {
        handle(SIGTRAP, handler, i % 2 != 0 ? SA_ONSTACK : 0);
        trapper();
    }
}

FUNCTION void escaper(int /*number*/) {
    siglongjmp(landing, 1);
}

FUNCTION void faulter() {
    __builtin_trap();
}

FUNCTION void escapes() {
    handle(SIGILL, escaper, SA_NODEFER);
    for (volatile int i = 0; i < ROUNDS; i++) {
        if (sigsetjmp(landing, 0) == 0) {
            faulter();
        }
        mark();
    }
}

static volatile int ticks;

FUNCTION void tick(int /*number*/) {
    ticks = ticks + 1;
}

FUNCTION void middle() {
    mark();
    mark();
}

// Prints the ticks and the rounds.
FUNCTION void timer() {
    struct itimerval often = {{0, 100}, {0, 100}};
    handle(SIGALRM, tick, 0);
    setitimer(ITIMER_REAL, &often, nullptr);
    long rounds = 0;
    for (; ticks < ROUNDS; rounds++) {
        middle();
    }
    signal(SIGALRM, SIG_IGN);
    printf("%d %ld\n", ticks, rounds);
}

static ucontext_t scheduler, coroutines[COROUTINES];
static int current;

FUNCTION void yield() {
    swapcontext(&coroutines[current], &scheduler);
    mark();
}

FUNCTION void even() {
    for (;;) {
        yield();
    }
}

FUNCTION void odd() {
    for (;;) {
        yield();
        yield();
    }
}

FUNCTION void switches() {
    static char stacks[COROUTINES][STACK];
    for (int i = 0; i < COROUTINES; i++) {
        getcontext(&coroutines[i]);
        coroutines[i].uc_stack = {stacks[i], 0, STACK};
        makecontext(&coroutines[i], i % 2 != 0 ? odd : even, 0);
    }
    for (int i = 0; i < ROUNDS + COROUTINES; i++) {
        current = i % COROUTINES;
        swapcontext(&scheduler, &coroutines[current]);
        mark();
    }
}

static pthread_barrier_t all_have_marked;

FUNCTION void *worker(void *stays) {
    for (int i = 0; i < 100 * ROUNDS; i++) {
        mark();
    }
    if (stays != nullptr) {
        pthread_barrier_wait(&all_have_marked);
        pause();
    }
    return nullptr;
}

// Three threads end, one after another. Two are still there when the process exits.
FUNCTION void threads() {
    pthread_t thread = {};
    pthread_barrier_init(&all_have_marked, nullptr, 3);
    pthread_create(&thread, nullptr, worker, &thread);
    pthread_create(&thread, nullptr, worker, &thread);
    for (int i = 0; i < 3; i++) {
        pthread_create(&thread, nullptr, worker, nullptr);
        pthread_join(thread, nullptr);
    }
    pthread_barrier_wait(&all_have_marked);
    usleep(100 * ROUNDS);
}

FUNCTION void forks() {
    for (int i = 0; i < 100 * ROUNDS; i++) {
        mark();
    }
    pid_t child = fork();
    middle();
    if (child == 0) {
        execl("/bin/true", "true", nullptr);
    }
    wait(nullptr);
}

FUNCTION void aborts() {
    middle();
    abort();
}

FUNCTION void killed() {
    for (int i = 0; i < ROUNDS * ROUNDS; i++) {
        mark();
    }
    kill(getpid(), SIGKILL);
}

// The engine may sleep too, on a futex; so the child goes by the number of the call.
FUNCTION void killed_asleep() {
    prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY);
    if (fork() == 0) {
        char path[64];
        snprintf(path, sizeof path, "/proc/%d/syscall", getppid());
        for (char call[16] = ""; strtol(call, nullptr, 10) != SYS_clock_nanosleep; usleep(1000)) {
            FILE *file = fopen(path, "r");
            if (file == nullptr || fgets(call, sizeof call, file) == nullptr) {
                break;
            }
            fclose(file);
        }
        _exit(kill(getppid(), SIGKILL));
    }
    for (int i = 0; i < ROUNDS * ROUNDS; i++) {
        mark();
    }
    sleep(1000);
}

FUNCTION void killed_running() {
    sigevent event = {};
    event.sigev_notify = SIGEV_SIGNAL;
    event.sigev_signo = SIGKILL;
    timer_t timer = nullptr;
    timer_create(CLOCK_PROCESS_CPUTIME_ID, &event, &timer);
    const itimerspec when = {{}, {0, 50000000}};
    timer_settime(timer, 0, &when, nullptr);
    for (;;) {
        mark();
    }
}

// Generated code with two names in a perf map: `first` jumps to `second`, which calls its argument.
FUNCTION void generates() {
    static const unsigned char code[] = {0x90, 0xeb, 0x00, 0x50, 0xff, 0xd7, 0x58, 0xc3};
    void *page = mmap(nullptr, sizeof code, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    memcpy(page, code, sizeof code);
    char path[64];
    snprintf(path, sizeof path, "/tmp/perf-%d.map", getpid());
    FILE *map = fopen(path, "w");
    fprintf(map, "%p 3 first\n%p 5 second\n", page, static_cast<char *>(page) + 3);
    fclose(map);
    puts(path);
    for (int i = 0; i < ROUNDS; i++) {
        reinterpret_cast<void (*)(void (*)())>(page)(mark);
    }
}

int main(int /*count*/, char **arguments) {
#define CASE(name) \
    { #name, name }
    static const struct {
        const char *name;
        void (*run)();
    } cases[] = {CASE(jumps),   CASE(throws), CASE(traps),  CASE(escapes), CASE(timer),    CASE(switches),
                 CASE(threads), CASE(forks),  CASE(aborts), CASE(killed), CASE(killed_asleep), CASE(killed_running),  CASE(generates)};
    for (const auto &one : cases) {
        if (strcmp(one.name, arguments[1]) == 0) {
            one.run();
        }
    }
}
