"""Programs behave in a repeatable run as they do bare."""

import re
from pathlib import Path

import pytest

from engine.cases import PROGRAMS, cases_of, check_case, program_of
from support import build, build_text, count, run

SOURCE = Path(__file__).with_name("still_works.c")


@pytest.mark.parametrize("schedule", ["serial", "parallel"])
@pytest.mark.parametrize("name", re.findall(r"^CASE\((\w+)\)", SOURCE.read_text(), re.MULTILINE))
def test_ids_and_time(name, schedule, tmp_path):
    program = build(SOURCE, "-O1", "-g", "-pthread", PROGRAMS / "cases.c", PROGRAMS / "routines.S")
    check_case(program, name, options=["--schedule", schedule], cwd=tmp_path)


@pytest.mark.parametrize(("topic", "name"), [*cases_of("signals"), *cases_of("masks"), *cases_of("threads")])
def test_engine_case(topic, name, tmp_path):
    schedule = "parallel" if name == "an_interrupted_rep_counts_once" else "serial"  # which interrupts no instruction
    check_case(program_of(topic), name, options=["--schedule", schedule], cwd=tmp_path)


def test_a_shell_manages_its_jobs():
    script = "sleep 20 & /bin/kill $!; wait $!; echo $?; timeout 0.1 sleep 20; echo $?; cat /proc/$$/comm"
    assert count("sh", "-c", script, options=["--repeatable"]).stdout == "143\n124\nsh\n"


def test_the_leak_sanitizer_finds_its_threads():
    program = build_text("leaks_nothing.c", "int main(void) { return 0; }", "-fsanitize=address")
    counted = count(program, options=["--repeatable"])
    assert (counted.status, counted.stderr) == (0, "")


def test_a_new_pid_namespace_has_its_own_ids():
    command = ("unshare", "--user", "--map-root-user", "--pid", "--fork", "sh", "-c", "echo $$; /bin/kill -0 $$")
    if run(*command).status != 0:
        pytest.skip("this system does not allow new namespaces")
    counted = count(*command, options=["--repeatable"])
    assert counted.outcome == (0, "1\n")
    assert any("namespace" in line for line in counted.report["varies"])


def test_the_simulated_time_cannot_be_written_to_the_real_clock():
    """Each time is one that the kernel would refuse, with another error."""
    text = r"""
        #include <errno.h>
        #include <stdio.h>
        #include <sys/syscall.h>
        #include <sys/timex.h>
        #include <time.h>
        #include <unistd.h>
        static void show(long result) { puts(result != -1 ? "done" : errno == EPERM ? "refused" : "passed"); }
        int main(void) {
            show(syscall(SYS_clock_settime, CLOCK_REALTIME, &(struct timespec){-1, -1}));
            show(syscall(SYS_settimeofday, &(struct timeval){-1, -1}, NULL));
            const unsigned modes[] = {ADJ_SETOFFSET, 0, ADJ_OFFSET_SS_READ};
            for (int i = 0; i < 3; i++) {
                show(syscall(SYS_adjtimex, &(struct timex){modes[i], .time = {0, -1}}));
                show(syscall(SYS_clock_adjtime, CLOCK_REALTIME, &(struct timex){modes[i], .time = {0, -1}}));
            }
        }
    """
    counted = count(build_text("sets_clock.c", text), options=["--repeatable"], check=True)
    assert counted.stdout.split() == ["refused"] * 4 + ["done"] * 4
