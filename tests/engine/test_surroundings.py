"""tally is signalled, killed and confined. It works, or says in one line why it cannot, but never miscounts."""

import contextlib
import json
import os
import shlex
import shutil
import signal
import subprocess
import tempfile
import time
from pathlib import Path

import pytest

from engine.cases import check_expectations, program_of
from support import BUILD, TALLY, Counted, count, run, start, wait_until
from support.terminal import Dialogue, interactive_shell

SPUN = 6 * 5000 + 1  # before `wait_for_input` says that it is ready
CASES = [
    ("processes", "counts_before_a_fork_are_not_doubled"),
    ("threads", "fork_from_a_thread"),
    ("views", "a_second_mapping"),
    ("masks", "bad_arguments_get_the_kernels_errors"),
]


@contextlib.contextmanager
def waiting_program(case, report, **options):
    """Yields tally's process, a Dialogue with the program, and the program's pid."""
    command = (TALLY, "count", "-q", "--json", report, "--", program_of("surroundings"), case)
    with start(*command, stdin=subprocess.PIPE, **options) as process:
        dialogue = Dialogue(process.stdout.fileno(), process.stdin.fileno())
        yield process, dialogue, int(dialogue.wait_for(r"ready (\d+)\n")[1])


def check_killed(path, number):
    report = json.loads(path.read_text())
    assert (report["exit"], report["complete"]) == ({"signal": number}, False)
    assert report["warnings"]
    assert [row["instructions"] for row in report["functions"] if row["name"] == "spin"] == [SPUN]


@pytest.mark.parametrize(
    ("target", "number"), [("program", signal.SIGKILL), ("tally", signal.SIGTERM), ("group", signal.SIGINT)]
)
def test_a_killed_program_still_gives_its_report(target, number, tmp_path):
    with waiting_program("wait_for_input", tmp_path / "report") as (process, _, pid):
        os.kill({"program": pid, "tally": process.pid, "group": -process.pid}[target], number)
        assert process.wait(20) == 128 + number
    check_killed(tmp_path / "report", number)


@pytest.mark.stress
@pytest.mark.parametrize("name", ["TERM", "INT", "HUP"])
def test_a_signal_sent_to_tally_reaches_the_program_once(name, tmp_path):
    with waiting_program("name_signals", tmp_path / "report") as (process, dialogue, _):
        process.send_signal(signal.Signals[f"SIG{name}"])
        dialogue.wait_for(name)
        time.sleep(0.05)
        dialogue.say("\n")
        dialogue.wait_for("finished")
        assert (process.wait(20), dialogue.heard.count(name)) == (0, 1)


def type_command(shell, case, report):
    shell.say(shlex.join(map(str, [TALLY, "count", "-q", "--json", report, program_of("surroundings"), case])) + "\n")
    return int(shell.wait_for(r"ready (\d+)\r")[1])


@pytest.mark.stress
@pytest.mark.parametrize(("key", "name"), [("\x03", "INT"), ("\x1c", "QUIT"), ("\x1a", "TSTP")])
def test_a_key_reaches_the_program_once(key, name, tmp_path):
    with interactive_shell() as shell:
        type_command(shell, "name_signals", tmp_path / "report")
        shell.say(key)
        shell.wait_for(f"{name}\r")
        time.sleep(0.05)
        shell.say("\n")
        shell.wait_for(r"(?s)finished.*shell> ")
        assert shell.heard.count(f"{name}\r") == 1


def test_ctrl_z_then_fg_then_ctrl_c(tmp_path):
    with interactive_shell() as shell:
        pid = type_command(shell, "wait_for_input", tmp_path / "report")
        shell.say("\x1a")
        shell.wait_for(r"(?s)Stopped.*shell> ")
        shell.say("fg\n")
        # The shell hands over the terminal before it wakes the job.
        wait_until(lambda: "T (stopped)" not in Path(f"/proc/{pid}/status").read_text())
        shell.say("\x03")
        shell.wait_for("shell> ")
        shell.say("echo status $?\n")
        shell.wait_for("status 130")
    check_killed(tmp_path / "report", signal.SIGINT)


@pytest.mark.stress
def test_killing_tally_leaves_no_hung_child_and_no_litter(tmp_path):
    folder = tmp_path / "temporary"
    folder.mkdir()
    with waiting_program("wait_for_input", "/dev/null", env={"TMPDIR": folder}, cwd=folder) as (process, _, _):
        process.kill()
        # The pipes end once the program and its children have gone, whether they finish or are killed.
        process.communicate(timeout=20)
    assert not list(folder.iterdir())


def test_the_counts_are_in_no_file_that_others_could_open(tmp_path):
    with waiting_program("wait_for_input", tmp_path / "report") as (_, _, pid):
        shared = [line for line in Path(f"/proc/{pid}/maps").read_text().splitlines() if " rw-s " in line]
    assert shared
    assert all("/memfd:" in line for line in shared)


@pytest.mark.parametrize("seed", range(24))
def test_a_program_that_scribbles_on_its_counts_cannot_crash_tally(seed, tmp_path):
    command = (TALLY, "count", "--json", tmp_path / "report", "--", program_of("surroundings"), "scribble", seed)
    with start(*command) as process:
        output, errors = process.communicate(timeout=30)
    assert output == b"scribbling\n"
    assert process.returncode >= 0, "tally itself died"
    assert errors and b"Sanitizer" not in errors


def count_within(wrapper, topic, name, tally_path=TALLY, program=None):
    """Returns None if tally refused with a clear error."""
    result = run(*wrapper, tally_path, "count", "-q", "--json", "-", "--", program or program_of(topic), name)
    if result.status == 125:
        assert result.stderr.splitlines()[-1].startswith("tally")
        return None
    assert result.status == 0, result.stdout[:500]
    counted = Counted(result.status, result.stdout, result.stderr, json.loads(result.stdout))
    assert counted.report["complete"], counted.report["warnings"]
    check_expectations(counted)
    return counted


@pytest.mark.parametrize(("topic", "name"), CASES)
def test_under_a_containers_seccomp_filter(topic, name):
    assert count_within([program_of("surroundings"), "confine"], topic, name)


@pytest.mark.parametrize("limit", ["-v 50000", "-v 500000", "-v 4000000", "-v 64000000", "-d 100000", "-f 1000"])
def test_under_a_limit_on_size(limit):
    count_within(["sh", "-c", f'ulimit {limit} && exec "$@"', "sh"], *CASES[0])


@pytest.mark.parametrize("limit", ["-s 256", "-s hard", "-n 32", "-l 0"])
def test_under_other_limits(limit):
    assert count_within(["bash", "-c", f'ulimit {limit} && exec "$@"', "bash"], *CASES[0])


def in_private_mounts(set_up):
    """A wrapper that runs a command after `set_up`, whose mounts no other process sees."""
    wrapper = ["unshare", "--map-root-user", "--mount", "sh", "-c", f'{set_up} && exec "$@"', "sh"]
    if run(*wrapper, "true").status != 0:
        pytest.skip("this user cannot make a mount namespace here")
    return wrapper


def test_without_dev_shm_or_a_temporary_folder():
    wrapper = in_private_mounts("mount -t tmpfs -o ro none /dev/shm && export TMPDIR=/no/such/folder")
    assert count_within(wrapper, *CASES[0])


@pytest.mark.parametrize("option", ["--json", "-o"])
def test_on_a_full_disk(option, tmp_path):
    fill = f"mount -t tmpfs -o size=4k none {tmp_path} && cd {tmp_path} && head -c 4096 /dev/zero >filler"
    wrapper = in_private_mounts(f"{fill} && export TMPDIR={tmp_path}")
    assert count_within(wrapper, *CASES[0])
    result = run(*wrapper, TALLY, "count", "-q", option, "output", "--", "/bin/true")
    assert (result.status, len(result.stderr.splitlines())) == (125, 1)
    assert "output" in result.stderr


def test_as_another_user():
    if os.geteuid() != 0:
        pytest.skip("the whole suite is already running without root")
    with tempfile.TemporaryDirectory() as folder:
        os.chmod(folder, 0o755)
        copies = [shutil.copy(path, folder) for path in (TALLY, BUILD / "tally-engine", program_of("processes"))]
        wrapper = ["setpriv", "--reuid=65534", "--regid=65534", "--clear-groups", "env", "-C", "/"]
        assert count_within(wrapper, *CASES[0], tally_path=copies[0], program=copies[2])


def test_tally_counts_itself_counting():
    """The inner engine runs bare, so the outer report has the inner collector alone, and says so."""
    outer = count(TALLY, "count", "-q", "--", "echo", "inner")
    assert outer.stdout == "inner\n"
    assert not outer.report["complete"]
    assert any("counting for another tally" in warning for warning in outer.report["warnings"])
