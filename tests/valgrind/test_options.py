import re

import pytest

from support import run, tally
from valgrind.running import STAND_IN, profile


def test_version_and_help():
    assert re.fullmatch(r"valgrind-3\.\d+\.\d+\S*\n", run(STAND_IN, "--version", check=True).stdout)
    assert "--toggle-collect=GLOB" in tally("valgrind", "--help", check=True).stdout


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ([], "for memcheck, use Valgrind itself"),
        (["--tool=massif"], "for massif, use Valgrind itself"),
        (["--tool=callgrind", "--nonsense"], "Unknown option: --nonsense"),
        (["--tool=cachegrind", "--toggle-collect=main"], "Unknown option: --toggle-collect=main"),
        (["--tool=callgrind", "--cacheuse=yes"], "--cacheuse=yes: tally does not support this"),
        (["--tool=callgrind", "--cache-sim=1"], "must be yes or no"),
        (["--tool=callgrind", "--D1=1000,8,64"], "--D1=1000,8,64"),
        (["--tool=callgrind", "--callgrind-out-file=%q{NOT_SET}"], "NOT_SET is not set"),
        (["--tool=callgrind", "--callgrind-out-file=a%"], "a % must begin"),
        (["--tool=callgrind", "--callgrind-out-file=no/folder"], "no/folder: No such file or directory"),
        (["--tool=cachegrind", "--log-file=no/folder"], "no/folder: No such file or directory"),
        (["--tool=cachegrind", "--log-fd=77"], "--log-fd=77"),
    ],
)
def test_mistake_stops_it_before_the_program_runs(words, message, tmp_path):
    result = tally("valgrind", *words, "echo", "ran", cwd=tmp_path)
    assert result.outcome == (1, "")
    assert message in result.stderr


def test_statuses(tmp_path):
    assert profile(tmp_path, "--error-exitcode=9", "sh", "-c", "exit 7").result.status == 7
    assert profile(tmp_path, "--", "no-such-program").result.status == 127
    full = profile(tmp_path, "--callgrind-out-file=/dev/full", "true").result
    assert full.status == 1 and "No space left" in full.stderr


def test_sources_of_options_override_in_order(tmp_path):
    (tmp_path / "home").mkdir()
    (tmp_path / "home" / ".valgrindrc").write_text("--memcheck:leak-check=full\r\n--callgrind:collect-bus=yes -q\n")
    (tmp_path / ".valgrindrc").write_text("--branch-sim=no --dump-instr=yes")
    env = {"HOME": tmp_path / "home", "VALGRIND_OPTS": " --branch-sim=yes  --cache-sim=yes --collect-systime=yes"}
    profiled = profile(tmp_path, "--cache-sim=no", "true", env=env)
    assert profiled.part.header["events"] == "Ir Ge sysCount sysTime"
    assert profiled.part.header["positions"] == "instr line"
    assert profiled.result.stderr == ""
