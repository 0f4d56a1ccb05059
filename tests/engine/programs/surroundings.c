/* Programs for tests that signal, confine or otherwise trouble tally from outside. */
#include "cases.h"

#include <linux/filter.h>
#include <linux/seccomp.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

static void say(const char *text) {
    CHECK(write(STDOUT_FILENO, text, strlen(text)) > 0);
}

static void work_a_little(void) {
    work(1000);
}

static void name_the_signal(int number, siginfo_t *info, void *context) {
    (void)info, (void)context;
    say(sigabbrev_np(number));
    say("\n");
}

/* Says "ready PID", waits for a line or the end of its input, and then starts children. */
CASE(wait_for_input) {
    char byte = 0;
    work(5000);
    dprintf(STDOUT_FILENO, "ready %d\n", getpid());
    CHECK(read(STDIN_FILENO, &byte, 1) >= 0);
    CHECK_EQUAL(in_child(work_a_little), 0);
    CHECK_EQUAL(system("echo finished"), 0);
}

CASE(name_signals) {
    static const int numbers[] = {SIGINT, SIGTERM, SIGHUP, SIGQUIT, SIGTSTP};
    for (size_t i = 0; i < LENGTH(numbers); i++) {
        handle(numbers[i], name_the_signal, SA_RESTART);
    }
    wait_for_input();
}

#define DENY(call) BPF_JUMP(BPF_JMP | BPF_JEQ, SYS_##call, 0, 1), BPF_STMT(BPF_RET, SECCOMP_RET_ERRNO | EPERM)

/* Executes the rest of its arguments under a filter like a container's. */
CASE(confine) {
    struct sock_filter filter[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        DENY(personality),
        DENY(ptrace),
        DENY(perf_event_open),
        DENY(process_vm_readv),
        DENY(process_vm_writev),
        DENY(userfaultfd),
        BPF_STMT(BPF_RET, SECCOMP_RET_ALLOW),
    };
    CHECK(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0);
    CHECK(prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &(struct sock_fprog){LENGTH(filter), filter}) == 0);
    CHECK(execvp(arguments[2], arguments + 2) == 0);
}

/* A program with wild pointers: overwrites some words in use of its own counts file, chosen by a seed. */
CASE(scribble) {
    enum { WORDS = PAGE / sizeof(uint32_t) };
    uint32_t *parts[256];
    size_t part_count = 0;
    char line[PAGE];
    FILE *maps = fopen("/proc/self/smaps", "r");
    while (fgets(line, sizeof line, maps) && part_count < LENGTH(parts)) {
        if (strstr(line, " rw-s ") && strstr(line, "memfd:")) {
            parts[part_count++] = (uint32_t *)strtoul(line, NULL, 16);
        }
    }
    CHECK(part_count > 0);
    say("scribbling\n");
    alarm(2); /* it may spoil its own code, and loop */
    srandom(strtoul(arguments[2], NULL, 10));
    for (long left = 1L << random() % 14; left > 0; left--) {
        uint32_t *word = &parts[random() % part_count][random() % WORDS];
        *word = random() % 2 ? (uint32_t)random() << 1 >> random() % 32 : *word - 1;
    }
    _exit(0);
}
