/* A fill that a fault interrupts on every page, and a loop that timer signals cut short at random places. */
#include <signal.h>
#include <stdint.h>
#include <sys/mman.h>
#include <sys/time.h>

enum { PAGE = 4096, PAGES = 16, LINE = 64, ROUNDS = 200 };

static _Alignas(PAGE) char guarded[PAGES * PAGE];
static _Alignas(PAGE) volatile char streamed[1 << 20];

static void allow(int number, siginfo_t *info, void *context) {
    (void)context;
    if (number == SIGSEGV) {
        mprotect((void *)((uintptr_t)info->si_addr & -(uintptr_t)PAGE), PAGE, PROT_READ | PROT_WRITE);
    }
}

static __attribute__((noinline)) void fill(void) {
    char *to = guarded;
    size_t size = sizeof guarded;
    __asm__ volatile("rep stosb" : "+D"(to), "+c"(size) : "a"(1) : "memory");
}

static __attribute__((noinline)) void stream(void) {
    for (int round = 0; round < ROUNDS; round++) {
        for (size_t i = 0; i < sizeof streamed; i += 2 * LINE) {
            streamed[i] = 1;
            streamed[i + LINE] = 1;
        }
    }
}

int main(void) {
    struct sigaction action = {.sa_sigaction = allow, .sa_flags = SA_SIGINFO};
    sigaction(SIGSEGV, &action, NULL);
    sigaction(SIGALRM, &action, NULL);
    mprotect(guarded, sizeof guarded, PROT_NONE);
    fill();
    setitimer(ITIMER_REAL, &(struct itimerval){{0, 200}, {0, 200}}, NULL);
    stream();
    return 0;
}
