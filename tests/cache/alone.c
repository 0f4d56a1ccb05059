/* Works for long enough that a second core would help, and then prints what it can see of other threads. */
#include <sched.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

static volatile unsigned words[1 << 16];

static __attribute__((noinline)) void work(void) {
    for (unsigned i = 0, at = 1; i < 1 << 18; i++) {
        words[(at = at * 1664525 + 1013904223) >> 16] += at & 1 << 15 ? words[i % 64] : 1;
    }
}

static void look(void) {
    struct stat threads;
    work();
    printf("unshare: %d\n", unshare(CLONE_VM)); /* fails if any other thread shares the memory */
    work();
    printf("threads: %d\n", stat("/proc/self/task", &threads) == 0 ? (int)threads.st_nlink - 2 : 0);
    fflush(NULL);
}

int main(void) {
    for (int i = 0; i < 2; i++) {
        look();
    }
    work();
    if (fork() == 0) {
        look();
        _exit(0);
    }
    printf("children: %d\n", (wait(NULL) > 0) + (waitpid(-1, NULL, __WALL) > 0));
    work();
    return 0;
}
