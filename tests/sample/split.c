/* Usage: split MODE MILLISECONDS [ARGUMENT]. Spends that much CPU time, 70% of it in or under `seventy` and 30% in or
 * under `thirty`, in the way that MODE names. */
#include "../support/loop.h"

#include <dlfcn.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#define KEPT __attribute__((noipa))

enum { ROUNDS = 4 };
static long milliseconds;
static const char *argument;

static volatile sig_atomic_t time_is_up;

static void end_time(int signal_number) {
    time_is_up = signal_number;
}

/* A timer, since asking for the time again and again would itself be a place to be sampled in. */
static timer_t begin_time(long percent) {
    long ns = milliseconds * 10000 * percent / ROUNDS;
    timer_t timer;
    time_is_up = 0;
    signal(SIGALRM, end_time);
    timer_create(CLOCK_THREAD_CPUTIME_ID, NULL, &timer);
    timer_settime(timer, 0, &(struct itimerspec){.it_value = {ns / 1000000000, ns % 1000000000}}, NULL);
    return timer;
}

#define SPEND(percent, work)                 \
    do {                                     \
        timer_t timer = begin_time(percent); \
        while (!time_is_up) {                \
            work;                            \
        }                                    \
        timer_delete(timer);                 \
    } while (0)

KEPT void seventy(void) {
    SPEND(70, loop(500000));
}

KEPT void thirty(void) {
    SPEND(30, loop(500000));
}

static void flat(void) {
    seventy();
    thirty();
}

KEPT static void leaf(int depth) {
    volatile char frame[depth + 1];
    frame[0] = 0;
    depth > 0 ? leaf(depth - 1) : loop(500000);
    frame[0]++;
}

KEPT static int under_seventy(const void *left, const void *right) {
    SPEND(70, leaf(3));
    return left < right;
}

KEPT static void under_thirty(int signal_number) {
    SPEND(30, leaf(argument != NULL ? (int)strtol(argument, NULL, 10) : signal_number));
}

/* One goes through the C library, and one through a signal's frame. */
KEPT static void stacks(void) {
    qsort((int[]){1, 2}, 2, sizeof(int), under_seventy);
    sigaction(SIGUSR1, &(struct sigaction){.sa_handler = under_thirty}, NULL);
    raise(SIGUSR1);
}

static void *in_thread(void *unused) {
    pthread_setname_np(pthread_self(), "worker");
    seventy();
    return unused;
}

static void threads(void) {
    pthread_t thread;
    pthread_create(&thread, NULL, in_thread, NULL);
    pthread_join(thread, NULL);
    thirty();
}

static void children(void) {
    if (fork() == 0) {
        seventy();
        _exit(0);
    }
    wait(NULL);
    thirty();
}

/* ARGUMENT is a library with a `spin`, which is gone again by the end. */
static void late_library(void) {
    void *library = dlopen(argument, RTLD_NOW);
    void (*spin)(long) = dlsym(library, "spin");
    SPEND(70, spin(500000));
    dlclose(library);
    thirty();
}

static const unsigned char spin_code[] = {0x48, 0xff, 0xcf, 0x75, 0xfb, 0xc3}; /* dec rdi; jnz; ret */

/* With an ARGUMENT, in a file that has been deleted, as where code is mapped twice. */
static void *make_code(void) {
    int fd = argument != NULL ? fileno(tmpfile()) : -1;
    int flags = fd >= 0 && ftruncate(fd, 4096) == 0 ? MAP_SHARED : MAP_PRIVATE | MAP_ANONYMOUS;
    void *page = mmap(NULL, 4096, PROT_READ | PROT_WRITE | PROT_EXEC, flags, fd, 0);
    return memcpy(page, spin_code, sizeof spin_code);
}

static void perf_map(void) {
    void (*spin)(long) = make_code();
    char path[64];
    snprintf(path, sizeof path, "/tmp/perf-%d.map", getpid());
    FILE *map = fopen(path, "a");
    fprintf(map, "%lx %zx seventy\n", (unsigned long)spin, sizeof spin_code);
    fclose(map);
    SPEND(70, spin(500000));
    thirty();
}

static void announce(FILE *dump, void *code, const char name[8]) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    const uint64_t load[] = {(UINT64_C(56) + 8 + sizeof spin_code) << 32,
                             now.tv_sec * UINT64_C(1000000000) + now.tv_nsec,
                             0,
                             (uintptr_t)code,
                             (uintptr_t)code,
                             sizeof spin_code,
                             0};
    fwrite(load, sizeof load, 1, dump);
    fwrite(name, 8, 1, dump);
    fwrite(code, sizeof spin_code, 1, dump);
    fflush(dump);
}

/* Both functions are at one address, in turn. The dump is in the working folder. */
static void jitdump(void) {
    static FILE *dump;
    static void (*spin)(long);
    if (dump == NULL) {
        char path[64];
        snprintf(path, sizeof path, "jit-%d.dump", getpid());
        dump = fopen(path, "w+");
        fwrite((uint32_t[10]){0x4a695444, 1, 40, 62, 0, (uint32_t)getpid()}, 40, 1, dump);
        spin = mmap(NULL, 4096, PROT_READ | PROT_EXEC, MAP_PRIVATE, fileno(dump), 0) != MAP_FAILED ? make_code() : NULL;
    }
    announce(dump, spin, "seventy");
    SPEND(70, spin(500000));
    announce(dump, spin, "thirty\0");
    SPEND(30, spin(500000));
}

/* Its parent is tally, which it holds up while the samples pile up. */
static void unattended(void) {
    kill(getppid(), SIGSTOP);
    flat();
    kill(getppid(), SIGCONT);
}

int main(int argc, char **argv) {
    static const struct {
        const char *name;
        void (*round)(void);
    } modes[] = {{"flat", flat},         {"stacks", stacks},     {"threads", threads}, {"children", children},
                 {"late", late_library}, {"perf-map", perf_map}, {"jitdump", jitdump}, {"unattended", unattended}};
    milliseconds = argc > 2 ? strtol(argv[2], NULL, 10) : 0;
    argument = argc > 3 ? argv[3] : NULL;
    for (size_t i = 0; argc > 2 && i < sizeof modes / sizeof *modes; i++) {
        for (int round = 0; round < ROUNDS && strcmp(modes[i].name, argv[1]) == 0; round++) {
            modes[i].round();
        }
    }
    return 0;
}
