"""Parts, threads, children and logs: the same files as Valgrind writes."""

import os
import re
import signal
import subprocess

import pytest

from support import require, run, start, wait_until
from valgrind.running import CACHES, STAND_IN, both, profile, read_parts


def spins(*rounds):
    return sum(2 * count + 2 for count in rounds)


def outline(profiled, pattern="out*"):
    """For each part: what tells it from the others, and what `spin` cost in it."""
    return sorted(
        (
            re.sub(r"\d{3,}|(?<=_)\d+", "PID", path.name),
            *(part.header.get(key, "") for key in ("cmd", "part", "thread", "Trigger", "events", "positions")),
            part.own["spin"]["Ir"],
        )
        for path in profiled.folder.glob(pattern)
        for part in read_parts(path)
    )


@pytest.mark.parametrize("options", [[], ["--combine-dumps=yes", "--dump-instr=yes", "--dump-line=no"]], ids=str)
def test_client_requests(options, scenes, tmp_path):
    ours, real = both(tmp_path, "--instr-atstart=no", *options, scenes, "requests")
    assert ours.result.outcome == (0, "1\n")
    assert ours.names == real.names
    assert outline(ours) == outline(real)
    assert sorted(row[-1] for row in outline(ours)) == [spins(2000), spins(4000), spins(5000)]


@pytest.mark.parametrize("option", ["--dump-before=inner", "--dump-after=outer", "--zero-before=tail"])
def test_functions_that_dump(option, scenes, tmp_path):
    ours, real = both(tmp_path, option, scenes, "calls")
    assert outline(ours) == outline(real)


@pytest.mark.parametrize(
    "options",
    [[], ["--separate-threads=yes"], ["--separate-threads=yes", "--toggle-collect=inner"], ["--dump-before=outer"]],
    ids=str,
)
def test_threads(options, scenes, tmp_path):
    ours, real = both(tmp_path, *options, scenes, "threads")
    assert ours.names == real.names
    assert outline(ours) == outline(real)


@pytest.mark.parametrize(
    ("tool", "options"),
    [
        ("callgrind", []),
        ("callgrind", ["--trace-children=yes"]),
        ("cachegrind", ["--trace-children=yes", "--trace-children-skip-by-arg=x,sp*ed"]),
        ("callgrind", ["--trace-children=yes", "--trace-children-skip=*/scenes"]),
    ],
    ids=str,
)
def test_children(tool, options, scenes, tmp_path):
    names = [f"--{tool}-out-file=out_%p.%q{{KIND}}%%", "--log-file=log_%p"]
    ours, real = both(tmp_path, *names, *options, scenes, "children", tool=tool, env={"KIND": "x"})
    assert len(ours.names) == len(real.names)
    assert outline(ours) == outline(real)
    assert ours.result.stderr == ""


@pytest.mark.parametrize("tool", ["callgrind", "cachegrind"])
def test_log(tool, scenes, tmp_path):
    ours, real = both(tmp_path, *CACHES, "--branch-sim=yes", "--log-file=log", scenes, "calls", "a b", tool=tool)

    def form(profiled):
        lines = (profiled.folder / "log").read_text().splitlines()
        kept = [line for line in lines if line.startswith("==") and not re.search("Copyright|tally|Using|For i", line)]
        return [shape for line in kept if (shape := re.sub(r"[\d,. ]+|\\", "", line)) != "===="]

    assert form(ours) == form(real)
    refs = re.search(r"I +refs: +([\d,]+)", (ours.folder / "log").read_text())[1]
    assert int(refs.replace(",", "")) == ours.part.totals["Ir"]


def test_program_has_the_process_and_its_signals(scenes, tmp_path):
    with start(STAND_IN, "--tool=callgrind", "-q", scenes, "waits", cwd=tmp_path) as process:
        assert process.stdout.readline() == b"waiting\n"
        os.killpg(process.pid, signal.SIGTERM)
        assert process.wait(20) == -signal.SIGTERM
        (part,) = read_parts(tmp_path / f"callgrind.out.{process.pid}")
        assert process.stderr.read() == b""
    assert part.own["spin"]["Ir"] == spins(1234)


def test_crash_leaves_the_costs(scenes, tmp_path):
    crashed = profile(tmp_path, scenes, "aborts")
    assert (crashed.result.status, crashed.part.own["spin"]["Ir"]) == (128 + signal.SIGABRT, spins(1234))


def test_child_that_outlives_the_program(scenes, tmp_path):
    command = [STAND_IN, "--tool=cachegrind", "-q", scenes, "daemonizes"]
    with start(*command, cwd=tmp_path, stdin=subprocess.PIPE) as process:
        assert process.wait(20) == 0
        (tmp_path / f"cachegrind.out.{process.pid}").unlink()
        process.communicate(timeout=20)
    wait_until(lambda: any(tmp_path.iterdir()))
    (path,) = tmp_path.iterdir()
    assert read_parts(path)[0].own["spin"]["Ir"] == spins(4321)


def test_system_calls(scenes, tmp_path):
    ours, real = both(tmp_path, "--collect-systime=nsec", "--toggle-collect=calls", scenes, "calls")
    assert ours.part.header["events"] == real.part.header["events"]
    assert ours.part.calls["main", "calls"]["sysCount"] == real.part.calls["main", "calls"]["sysCount"] > 0
    slept = profile(tmp_path, "--collect-systime=msec", "sleep", "0.2")
    assert 199 <= slept.part.totals["sysTime"] < 20_000


@pytest.mark.parametrize(
    ("tool", "reader"), [("callgrind", ["callgrind_annotate", "--inclusive=yes"]), ("cachegrind", ["cg_annotate"])]
)
def test_valgrinds_readers(tool, reader, scenes, tmp_path):
    require(reader[0])
    ours, real = both(tmp_path, "--cache-sim=no", scenes, "calls", tool=tool)

    def lines(profiled):
        shown = run(
            *reader,
            "--show-percs=no",
            "--threshold=100" if tool == "callgrind" else "--threshold=0",
            "out",
            cwd=profiled.folder,
            check=True,
        )
        assert "WARNING" not in shown.stderr.upper()
        rows = re.findall(r"(?m)^ *([\d,]+) +(?:\S*scenes.c:(outer|inner|fibonacci)\b|(spin\(\d+\);))", shown.stdout)
        return set(rows)

    assert lines(ours) == lines(real) != set()
