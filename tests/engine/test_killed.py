"""SIGKILL loses no more than the path that the thread was on."""

import struct

import pytest

from support import build_text, count

# Counts its calls of `step` in a file, until a timer kills it.
PROGRAM = """
#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <time.h>
__attribute__((noipa)) void step(volatile long *calls) { ++*calls; }
int main(int argc, char **argv) {
    volatile long *calls = mmap(NULL, 8, PROT_READ | PROT_WRITE, MAP_SHARED, open(argv[1], O_RDWR), 0);
    timer_t timer;
    timer_create(CLOCK_THREAD_CPUTIME_ID, &(struct sigevent){.sigev_signo = SIGKILL}, &timer);
    timer_settime(timer, 0, &(struct itimerspec){.it_value.tv_nsec = atoi(argv[2])}, NULL);
    for (;;) step(calls);
}
"""


@pytest.mark.parametrize("env", [{}, {"TALLY_LARGE_PROGRAM": 1}], ids=["inlined", "paired"])
def test_a_kill_loses_at_most_one_path(tmp_path, env):
    program, progress = build_text("killed.c", PROGRAM, "-O2"), tmp_path / "progress"
    for nanoseconds in range(5_000_000, 15_000_000, 1_000_000):
        progress.write_bytes(bytes(8))
        counted = count(program, progress, nanoseconds, env=env)
        (calls,) = struct.unpack("q", progress.read_bytes())
        (step,) = (row for row in counted.report["functions"] if row["name"] == "step")
        assert abs(step["returns"] - calls) <= 8  # a loop is unrolled that often
