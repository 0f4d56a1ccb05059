/* A little of everything that a command can be asked about. Each `spin` of N rounds is 2 N + 1 instructions. */
#include <pthread.h>
#include <setjmp.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/auxv.h>
#include <tally/region.h>
#include <time.h>

void spin(long rounds);
void sweep(const char *bytes, int lines);
__asm__(".type spin, %function; spin: subs x0, x0, 1; b.ne spin; ret; .size spin, . - spin\n"
        ".type sweep, %function; sweep: sub w1, w1, 1; lsl w2, w1, 6; ldrb w2, [x0, w2, sxtw]; cbnz w1, sweep; ret\n"
        ".size sweep, . - sweep");

static jmp_buf back;
static _Alignas(64) char bytes[1000 * 64];
static _Atomic long turns;

__attribute__((noinline)) void returning(void) {
    spin(10);
}

__attribute__((noinline)) void leaping(void) {
    spin(20);
    longjmp(back, 1);
}

static void handler(int number) {
    spin(30 + number - SIGUSR1);
}

static void *take_turns(void *unused) {
    for (int i = 0; i < 20000; i++) {
        turns = turns * 3 + (unused != NULL);
    }
    return unused;
}

int main(int argc, char **argv) {
    returning();
    spin(100);
    if (setjmp(back) == 0) {
        leaping();
    }
    spin(200);
    signal(SIGUSR1, handler);
    raise(SIGUSR1);
    tally_begin("marked");
    spin(400);
    tally_end();
    sweep(bytes, sizeof bytes / 64);
    if (argc > 1) {
        pthread_t thread;
        pthread_create(&thread, NULL, take_turns, argv);
        take_turns(NULL);
        pthread_join(thread, NULL);
        unsigned long ticks = 0;
        __asm__ volatile("mrs %0, cntvct_el0" : "=r"(ticks));
        printf("%ld %lu %ld %p %lx\n", turns, ticks, time(NULL), (void *)&thread, getauxval(AT_HWCAP));
    }
    return 0;
}
