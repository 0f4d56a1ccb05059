"""A sandbox may refuse the calls with which tally reads the counts. That must not pass for a program that did less."""

import errno
import json

import pytest

from support import FREESTANDING, TALLY, build_text, run

# refuse CALL ARGUMENT LEAST ERRNO COMMAND...: the call fails if that 32-bit word of its arguments is at least LEAST.
REFUSE = """
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <unistd.h>
int main(int count, char **words) {
    struct sock_filter rules[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, 0), BPF_JUMP(BPF_JMP | BPF_JEQ, atoi(words[1]), 0, 3),
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, 16 + 4 * atoi(words[2])), BPF_JUMP(BPF_JMP | BPF_JGE, atoi(words[3]), 0, 1),
        BPF_STMT(BPF_RET, SECCOMP_RET_ERRNO | atoi(words[4])), BPF_STMT(BPF_RET, SECCOMP_RET_ALLOW)};
    prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);
    return prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &(struct sock_fprog){6, rules}) || execv(words[5], words + 5);
}
"""
EXIT = ".globl _start\n_start: mov $60, %eax; xor %edi, %edi; syscall\n"
LSEEK, PREAD = 8, 17
WHENCE, SEEK_DATA = 4, 3
HIGH_OFFSET = 7


def count_refusing(*rule):
    program = build_text("exit.S", EXIT, *FREESTANDING)
    return run(build_text("refuse.c", REFUSE), *rule, TALLY, "count", "-q", "--json", "-", program)


@pytest.mark.parametrize("answer", [errno.EINVAL, errno.ENXIO, 0])
def test_counts_are_right_without_seek_data(answer):
    result = count_refusing(LSEEK, WHENCE, SEEK_DATA, answer)
    assert (result.status, json.loads(result.stdout)["totals"]["instructions"]) == (0, 3)


@pytest.mark.parametrize("answer", [errno.EIO, 0])
def test_counts_that_cannot_be_read_are_an_error(answer):
    """Each table of the counts file takes 4 GiB, and the counters follow the last. So each in turn is unreadable."""
    results = [count_refusing(PREAD, HIGH_OFFSET, first, answer) for first in range(1, 32)]
    assert results[0].status == 125
    assert results[-1].status == 0
    for result in results:
        assert result.status == 125 or json.loads(result.stdout)["totals"]["instructions"] == 3
