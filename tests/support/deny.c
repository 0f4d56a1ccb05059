/* Usage: deny PERF_ERRNO PTRACE_ERRNO PROGRAM... Runs a program as a container would, in which perf_event_open and
 * ptrace fail with those numbers. 0 leaves a call alone. */
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <stddef.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

static unsigned verdict(const char *text) {
    unsigned number = (unsigned)strtoul(text, NULL, 10);
    return number != 0 ? SECCOMP_RET_ERRNO | number : SECCOMP_RET_ALLOW;
}

int main(int argc, char **argv) {
    if (argc < 4) {
        return 2;
    }
    struct sock_filter rules[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ, SYS_perf_event_open, 0, 1),
        BPF_STMT(BPF_RET, verdict(argv[1])),
        BPF_JUMP(BPF_JMP | BPF_JEQ, SYS_ptrace, 0, 1),
        BPF_STMT(BPF_RET, verdict(argv[2])),
        BPF_STMT(BPF_RET, SECCOMP_RET_ALLOW),
    };
    struct sock_fprog filter = {sizeof rules / sizeof *rules, rules};
    if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0 && prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter) == 0) {
        execvp(argv[3], argv + 3);
    }
    perror("deny");
    return 2;
}
