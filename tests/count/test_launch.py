"""How `tally count` finds, starts and stands in for a program."""

import os
import shutil
import signal
import subprocess
import time
from pathlib import Path

import pytest

from support import BUILD, TALLY, build_text, count, run, start, tally

TRUE = shutil.which("true")
COUNTS_SIGNALS = r"""
#include <signal.h>
#include <stdio.h>
#include <unistd.h>
static volatile int received;
static void note(int number) { received++; }
int main(int count, char **words) {
    char line;
    if (count > 1) setpgid(0, 0);
    signal(SIGRTMIN, note); /* These queue, so a second copy cannot hide in the first. */
    puts("ready");
    fflush(stdout);
    while (read(0, &line, 1) > 0) {}
    printf("%d\n", received);
}
"""


def executable(path, content):
    path.write_bytes(content)
    path.chmod(0o755)
    return path


def true_with(offset, replacement):
    whole = bytearray(Path(TRUE).read_bytes())
    whole[offset : offset + len(replacement)] = replacement
    return whole


def expect_one_line(result, status, *words):
    assert (result.status, result.stdout, len(result.stderr.splitlines())) == (status, "", 1)
    assert result.stderr.startswith("tally: ")
    assert all(word in result.stderr for word in words)


@pytest.mark.parametrize("name", ["no-such-program", "./no-such-program", "/no/such/program", ""])
def test_a_missing_program(name):
    expect_one_line(tally("count", "--", name), 127, name)


def test_a_program_here_but_not_on_the_path(tmp_path):
    shutil.copy(TRUE, tmp_path / "local-program")
    expect_one_line(tally("count", "local-program", cwd=tmp_path), 127, "./")


def test_a_folder_or_a_file_that_is_not_executable(tmp_path):
    (tmp_path / "plain").write_text("true\n")
    expect_one_line(tally("count", tmp_path), 126, "directory")
    expect_one_line(tally("count", tmp_path / "plain"), 126, "not an executable")
    expect_one_line(tally("count", "plain", env={"PATH": f"/nowhere:{tmp_path}"}), 126, "not an executable")


def test_the_path_is_searched_past_what_cannot_run(tmp_path):
    (tmp_path / "echo").write_text("false\n")
    assert tally("count", "-q", "echo", "found", env={"PATH": f"{tmp_path}:/bin"}).outcome == (0, "found\n")


@pytest.mark.parametrize("size", [1, 4, 63, 200, 5000])
def test_a_truncated_program(size, tmp_path):
    expect_one_line(tally("count", executable(tmp_path / "cut", true_with(0, b"")[:size])), 126, "cut")


@pytest.mark.parametrize(("offset", "value"), [(18, b"\xb7\0"), (4, b"\1")], ids=["AArch64", "32-bit"])
def test_a_foreign_program(offset, value, tmp_path):
    expect_one_line(tally("count", executable(tmp_path / "foreign", true_with(offset, value))), 126, "foreign")


def test_a_script_whose_interpreter_is_missing(tmp_path):
    expect_one_line(tally("count", executable(tmp_path / "script", b"#!/no/such/shell\n")), 126, "/no/such/shell")


@pytest.mark.parametrize("content", [b"", b'echo "$0" "$@"; exit 3\n'])
def test_a_file_with_no_header_is_a_shell_script(content, tmp_path):
    script = executable(tmp_path / "script", content)
    assert count(script, "a  b").outcome == run("env", script, "a  b").outcome


@pytest.mark.parametrize("option", ["--json", "-o"])
def test_an_unwritable_output_is_refused_before_the_run(option):
    expect_one_line(tally("count", option, "/no/such/folder/out", "echo", "ran"), 125, "/no/such/folder/out")


def test_a_missing_engine(tmp_path):
    expect_one_line(run(shutil.copy(TALLY, tmp_path), "count", TRUE), 125, "tally-engine")


def test_an_installed_engine(tmp_path):
    for source, folder in ((TALLY, "bin"), (BUILD / "tally-engine", "libexec/tally")):
        (tmp_path / folder).mkdir(parents=True)
        shutil.copy(source, tmp_path / folder)
    assert run(tmp_path / "bin/tally", "count", "-q", "echo", "ran").outcome == (0, "ran\n")


@pytest.mark.parametrize("value", ["many", "3", "512"])
def test_a_bad_test_setting(value):
    expect_one_line(tally("count", TRUE, env={"TALLY_TRACE_THRESHOLD": value}), 125, "TALLY_TRACE_THRESHOLD")


def within(set_up, *command):
    return run("bash", "-c", f'{set_up}; exec "$@"', "bash", *command)


@pytest.mark.parametrize(
    ("limit", "advice"), [("-f 1000", "ulimit -f"), *((f"-n {n}", "ulimit -n") for n in (4, 5, 6))]
)
def test_a_limit_that_is_too_low_is_named(limit, advice):
    expect_one_line(within(f"ulimit {limit}", TALLY, "count", "echo", "ran"), 125, advice)


@pytest.mark.parametrize(
    ("set_up", "command"),
    [
        ("exec 7</dev/null 0<&-", ["ls", "/proc/self/fd"]),
        ("exec 2>&-", ["ls", "/proc/self/fd"]),
        ("ulimit -S -n 100 -f 1000", ["bash", "-c", "ulimit -S -n -f; bash -c 'ulimit -S -n -f'; true"]),
        ("set -- env --ignore-signal=CHLD,HUP,BUS --block-signal=USR1 $*", ["env", "--list-signal-handling", "true"]),
    ],
)
def test_the_program_inherits_what_tally_had(set_up, command):
    assert within(set_up, TALLY, "count", "-q", *command) == within(set_up, *command)


def test_more_processes_than_the_soft_limit_on_files():
    script = "for i in $(seq 40); do sleep 0.3 & done; wait"
    result = within("ulimit -S -n 20", TALLY, "count", "-q", "--json", "-", "bash", "-c", script)
    assert '"complete": true' in result.stdout


def test_more_processes_than_the_hard_limit_on_files():
    script = "for i in $(seq 40); do sleep 0.3 & done; wait; exit 4"
    result = within("ulimit -n 20", TALLY, "count", "bash", "-c", script)
    assert result.status == 4
    assert "ulimit -n" in result.stderr


@pytest.mark.parametrize("own_group", [[], ["in its own group"]], ids=["shared group", "own group"])
@pytest.mark.parametrize("send", [os.kill, os.killpg], ids=["to tally", "to the group"])
def test_each_signal_arrives_once(send, own_group):
    program = build_text("signals.c", COUNTS_SIGNALS)
    with start(TALLY, "count", "-q", program, *own_group, stdin=subprocess.PIPE) as process:
        assert process.stdout.readline() == b"ready\n"
        for _ in range(5):
            send(process.pid, signal.SIGRTMIN)
        time.sleep(0.3)
        assert process.communicate(timeout=20)[0] == b"5\n"


def test_tally_stops_and_goes_on_with_the_program():
    with start(TALLY, "count", "-q", build_text("signals.c", COUNTS_SIGNALS), stdin=subprocess.PIPE) as process:
        process.stdout.readline()
        process.send_signal(signal.SIGTSTP)
        assert os.WSTOPSIG(os.waitpid(process.pid, os.WUNTRACED)[1]) == signal.SIGTSTP
        process.send_signal(signal.SIGCONT)
        assert process.communicate(timeout=20)[0] == b"0\n"


def test_a_descendant_gets_a_short_grace():
    assert count("sh", "-c", "sleep 0.05 >/dev/null 2>&1 &").report["complete"]
    report = count("sh", "-c", "sleep 30 >/dev/null 2>&1 &").report
    assert not report["complete"]
    assert "(sleep 30) outlived" in report["warnings"][0]


def test_each_of_several_runs_reads_the_same_input(tmp_path):
    (tmp_path / "input").write_text("line\n")
    with open(tmp_path / "input") as file:
        assert count("cat", options=["--runs", "3"], stdin=file).stdout == "line\n" * 3


def test_a_signal_ends_a_series_of_runs():
    counted = count("sh", "-c", "echo ran; kill $$", options=["--runs", "3"])
    assert (counted.outcome, counted.report["complete"]) == ((128 + signal.SIGTERM, "ran\n"), False)
