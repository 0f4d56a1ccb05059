/* Each scene does one thing that Callgrind has rules for. The first argument names it, and `main` calls it. */
#include <pthread.h>
#include <setjmp.h>
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>
#include <valgrind/callgrind.h>

#define APART __attribute__((noipa))

extern char **environ; /* NOLINT(readability-redundant-declaration): not without _GNU_SOURCE */
static volatile int sink;
static char *program;
static jmp_buf way_out;

/* Takes 2 * rounds + 2 instructions. */
void spin(long rounds);
__asm__(".type spin, @function\nspin: nop\n1: dec %rdi\njnz 1b\nret\n.size spin, . - spin");

APART static void inner(void) {
    spin(1000);
    sink++;
}

APART static void outer(void) {
    spin(100);
    inner();
    spin(10);
    sink++;
}

APART static int fibonacci(int n) {
    return n < 2 ? n : fibonacci(n - 1) + fibonacci(n - 2);
}

APART __attribute__((optimize("O2"))) static void tail(void) {
    sink++;
    outer();
}

APART static void leap(int depth) {
    depth == 0 ? longjmp(way_out, 1) : leap(depth - 1);
    sink++;
}

APART static void handler(int number) {
    spin(number); /* NOLINT(bugprone-signal-handler): it only counts */
    sink++;
}

APART static void calls(void) {
    outer();
    tail();
    inner();
    sink = fibonacci(12);
    if (setjmp(way_out) == 0) {
        leap(3);
    }
    signal(SIGUSR1, handler);
    raise(SIGUSR1);
    outer();
}

APART static void requests(void) {
    spin(1);
    CALLGRIND_START_INSTRUMENTATION;
    spin(1000);
    CALLGRIND_ZERO_STATS;
    spin(2000);
    CALLGRIND_DUMP_STATS_AT("first");
    CALLGRIND_TOGGLE_COLLECT;
    spin(3000);
    CALLGRIND_TOGGLE_COLLECT;
    spin(4000);
    CALLGRIND_DUMP_STATS;
    spin(5000);
    CALLGRIND_STOP_INSTRUMENTATION;
    spin(6000);
    printf("%d\n", (int)RUNNING_ON_VALGRIND);
}

static pthread_barrier_t together;

APART static void *worker(void *rounds) {
    inner();
    spin((long)rounds);
    pthread_barrier_wait(&together);
    return NULL;
}

APART static void threads(void) {
    pthread_t first, second;
    pthread_barrier_init(&together, NULL, 2);
    pthread_create(&first, NULL, worker, (void *)200000);
    pthread_create(&second, NULL, worker, (void *)300000);
    pthread_join(first, NULL);
    pthread_join(second, NULL);
    outer();
}

APART static void children(void) {
    spin(50000);
    if (fork() == 0) {
        spin(70000);
        exit(0);
    }
    wait(NULL);
    if (fork() == 0) {
        execl(program, program, "calls", "forked", NULL);
    }
    wait(NULL);
    posix_spawn(&(pid_t){0}, program, NULL, NULL, (char *[]){program, "calls", "spawned", NULL}, environ);
    wait(NULL);
}

APART static void aborts(void) {
    spin(1234);
    abort();
}

APART static void waits(void) {
    spin(1234);
    puts("waiting");
    fflush(stdout);
    pause();
}

/* The child goes on once its input ends. */
APART static void daemonizes(void) {
    if (fork() == 0) {
        getchar();
        spin(4321);
    }
}

int main(int argc, char **argv) {
    static const struct {
        const char *name;
        void (*run)(void);
    } scenes[] = {{"calls", calls},   {"requests", requests}, {"threads", threads},      {"children", children},
                  {"aborts", aborts}, {"waits", waits},       {"daemonizes", daemonizes}};
    program = argv[0];
    for (size_t i = 0; argc > 1 && i < sizeof scenes / sizeof *scenes; i++) {
        if (strcmp(argv[1], scenes[i].name) == 0) {
            scenes[i].run();
            return 0;
        }
    }
    return 3;
}
