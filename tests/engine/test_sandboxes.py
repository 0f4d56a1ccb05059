"""tally under gVisor and under filters that refuse its calls, and real sandboxes and tracers under tally."""

import json
import re
import subprocess

import pytest

from engine.cases import check_expectations, program_of
from support import TALLY, Counted, build_text, count, require, run, start, wait_until

GVISOR = ("runsc", "--network=none", "--rootless", "--ignore-cgroups", "do")
UNDER_GVISOR = [
    ("faults", "a_deep_stack_fits"),
    ("changes", "a_callee_changes_under_its_hot_caller"),
    ("processes", "counts_before_a_fork_are_not_doubled"),
    ("filters", "filters_outlast_an_exec"),
]
REFUSE = """
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>
int main(int argc, char **argv) {
    struct sock_filter code[] = {BPF_STMT(BPF_LD | BPF_ABS, 0), BPF_JUMP(BPF_JMP | BPF_JEQ, CALL, 0, 1),
                                 BPF_STMT(BPF_RET, SECCOMP_RET_ERRNO | 1), BPF_STMT(BPF_RET, SECCOMP_RET_ALLOW)};
    return prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) ||
           prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &(struct sock_fprog){4, code}) || execv(argv[1], argv + 1);
}
"""


def under_gvisor(script, *arguments):
    require("runsc")
    if run(*GVISOR, "true").status != 0:
        pytest.skip("gVisor cannot start here")
    return run(*GVISOR, "sh", "-ec", script, "sh", TALLY, *arguments, check=True)


@pytest.mark.parametrize(("topic", "name"), UNDER_GVISOR)
def test_under_gvisor(topic, name):
    result = under_gvisor('cd "$(mktemp -d)"; "$1" count -q --json - "$2" "$3"', program_of(topic), name)
    report = json.loads(result.stdout)
    assert report["complete"], report["warnings"]
    check_expectations(Counted(0, "", result.stderr, report))


def test_translations_saved_outside_do_no_harm_under_gvisor(tmp_path):
    program = program_of("tracers")
    count(program, "after_exec", env={"TALLY_TRANSLATIONS": tmp_path / "store"})
    result = under_gvisor('TALLY_TRANSLATIONS=$3 "$1" count -q --json - "$2" after_exec', program, tmp_path / "store")
    check_expectations(Counted(0, "", result.stderr, json.loads(result.stdout)))


@pytest.mark.parametrize(
    "call", ["accept4", "connect", "dup2", "lseek", "memfd_create", "mremap", "poll", "rt_sigprocmask", "sigaltstack"]
)
def test_a_refused_call_gives_right_counts_or_says_why_not(call):
    refuse = build_text("refuse.c", REFUSE.replace("CALL", f"SYS_{call}"))
    result = run(refuse, TALLY, "count", "--json", "-", program_of("processes"), "counts_before_a_fork_are_not_doubled")
    if result.status == 125:
        assert "Operation not permitted" in result.stderr
    elif (report := json.loads(result.stdout))["complete"]:
        check_expectations(Counted(0, "", result.stderr, report))
    else:
        assert result.status == 0 and report["warnings"]


def test_a_child_that_may_not_have_writable_code_runs_uncounted():
    text = """
        #include <sys/prctl.h>
        #include <unistd.h>
        int main(int argc, char **argv) { return prctl(65, 1, 0, 0, 0) ? 77 : execvp(argv[1], argv + 1); }
    """
    command = (build_text("mdwe.c", text), "echo", "ran")
    if run(*command).status == 77:
        pytest.skip("this kernel lacks PR_SET_MDWE")
    counted = count(*command)
    assert counted.outcome == (0, "ran\n")
    assert any("ran uncounted: PR_SET_MDWE" in warning for warning in counted.report["warnings"])


@pytest.mark.parametrize("options", [[], ["--repeatable"]], ids=["plain", "repeatable"])
def test_bubblewrap(options):
    require("bwrap")
    command = ("bwrap", "--unshare-all", "--die-with-parent", "--ro-bind", "/", "/", "--proc", "/proc")
    if run(*command, "true").status != 0:
        pytest.skip("namespaces are denied")
    counted = count(*command, program_of("tracers"), "after_exec", options=options)
    assert counted.status == 0 and counted.report["complete"]
    check_expectations(counted)


def test_children_are_counted_inside_proot(tmp_path):
    require("proot")
    if run("proot", "-0", "true").status != 0:
        pytest.skip("PRoot cannot start here")
    command = ("sh", "-c", '"$0" after_exec; "$0" after_exec', program_of("tracers"))
    result = run("proot", "-0", TALLY, "count", "-q", "--json", "-", "--", *command, check=True)
    report = json.loads(result.stdout)
    assert report["complete"] and len(report["processes"]) >= 2
    check_expectations(Counted(0, "", result.stderr, report))


def test_strace_sees_no_signal_of_the_engines(tmp_path):
    require("strace")
    command = ("strace", "-f", "-e", "trace=none", "-o", tmp_path / "seen")
    if run(*command, "true").status != 0:
        pytest.skip("ptrace is denied")
    program = (program_of("tracers"), "after_exec")
    check_expectations(count(*command, *program, options=["--calls"]))
    assert "SIG" not in (tmp_path / "seen").read_text()
    run(*command, TALLY, "count", "--calls", *program, check=True)
    assert not re.search("SIG(SEGV|TRAP|ILL)", (tmp_path / "seen").read_text())


@pytest.mark.stress
@pytest.mark.parametrize(
    ("work", "options"), [(b"c", []), (b"s", []), (b"c", ["--calls"])], ids=["generated code", "signals", "log"]
)
def test_a_tracer_from_outside_soon_sees_no_signal_of_the_engines(work, options, tmp_path):
    require("strace")
    seen, report, errors = (tmp_path / name for name in ("seen", "report", "errors"))
    strace = ("strace", "-f", "-e", "trace=none", "-e", "signal=SEGV,TRAP,ILL", "-o", seen)
    if run(*strace, "true").status != 0:
        pytest.skip("ptrace is denied")
    command = (
        TALLY,
        "count",
        "-q",
        "--json",
        report,
        *options,
        program_of("tracers"),
        "a_round_for_each_byte_of_input",
    )
    with errors.open("w") as stream, start(*command, stdin=subprocess.PIPE, stderr=stream, bufsize=0) as counted:

        def play_round():
            counted.stdin.write(work)
            return int(counted.stdout.readline())

        def round_is_quiet():
            before = seen.read_text()
            play_round()
            return seen.read_text() == before

        for _ in range(2):
            pid = play_round()
            with start(*strace, "-p", pid) as tracer:
                assert b"attached" in tracer.stderr.readline()
                wait_until(lambda: all(round_is_quiet() for _ in range(10)), seconds=60)
                tracer.terminate()
                tracer.wait(20)
        counted.stdin.close()
        assert counted.wait(60) == 0
    check_expectations(Counted(0, "", errors.read_text(), json.loads(report.read_text())))


@pytest.mark.stress
def test_strace_in_a_repeatable_run(tmp_path):
    require("strace")
    command = ("strace", "-o", tmp_path / "seen", "echo", "ran")
    if run(*command).status != 0:
        pytest.skip("ptrace is denied")
    assert count(*command, options=["--repeatable"]).outcome == (0, "ran\n")
