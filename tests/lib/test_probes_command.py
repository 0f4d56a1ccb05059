"""`tally probes`, on a program that makes spans when told to."""

import csv
import json
import os
import subprocess
from pathlib import Path

import pytest

from support import TALLY, run, start, tally
from support.library import as_nobody, on_library

SOURCE = Path(__file__).with_name("probed.c")


@pytest.fixture
def program():
    with start(on_library(SOURCE), stdin=subprocess.PIPE, bufsize=0) as process:
        yield process


def tell(process, letter):
    process.stdin.write(f"{letter}\n".encode())
    return int(process.stdout.readline())


def probes(pid, *options):
    report = json.loads(tally("probes", "--json", "-", *options, pid, check=True).stdout)
    return {row["name"][:4]: row for row in report["probes"]}


def spans(pid, *options):
    used = probes(pid, *options)["used"]
    return used["count"]


def test_figures_outlive_their_threads(program):
    tell(program, "s")
    rows = probes(tell(program, "s"))
    used, idle = rows["used"], rows["idle"]
    assert (used["count"], used["bytes"]) == (2000, 10 * used["count"])
    assert used["minimum_ns"] <= used["p50_ns"] <= used["p99_ns"] <= used["maximum_ns"] <= used["total_ns"]
    assert (idle["count"], idle["mean_ns"], idle["bytes_per_second"]) == (0, None, None)
    text = tally("probes", program.pid, check=True).stdout
    assert "used \\x1b[31m\\xff" in text and f"{used['count']:,}" in text


def test_reset_shows_and_then_starts_again(program):
    pid = tell(program, "s")
    assert [spans(pid, "--reset"), spans(pid), spans(tell(program, "s"))] == [1000, 0, 1000]


def test_a_child_has_its_own(program):
    parent, child = tell(program, "s"), tell(program, "f")
    assert spans(child) == 0
    tell(program, "s")
    tell(program, "s")
    assert (spans(parent), spans(child)) == (1000, 2000)
    assert f"probes of their own, not counted here: {child}." in tally("probes", parent).stdout
    assert [json.loads(tally("probes", "--json=-", pid).stdout)["children"] for pid in (parent, child)] == [[child], []]
    assert "give one process id" in tally("probes", parent, child).stderr


def test_watching_ends_with_the_programs_last_figures(program):
    with start(TALLY, "probes", "--interval", "0.05", tell(program, "s")) as watcher:
        first = watcher.stdout.readline()
        program.communicate(b"s\ns\n")
        rows = [line.split() for line in watcher.stdout if b"used" in line]
        assert watcher.wait(10) == 0 and b"tally probes" in first
    assert [int(row[0].replace(b",", b"")) + int(row[-3]) for row in (rows[0], rows[-1])] == [1000, 3000]


def test_only_the_same_user_can_read(program):
    with as_nobody(on_library(SOURCE)) as (folder, nobody):
        denied = run(folder / "tally", "probes", tell(program, "s"), **nobody)
        with start(folder / "probed", stdin=subprocess.PIPE, bufsize=0, **nobody) as own:
            assert "idle" in run(folder / "tally", "probes", tell(own, "s"), **nobody).stdout
    assert denied.outcome == (2, "") and "own user" in denied.stderr


def test_errors_name_the_cause(program):
    tell(program, "c")
    for operand, cause in [
        (tell(program, "s"), "closed their descriptor"),
        (os.getpid(), "it has none"),
        (2**31 - 1, "no such process"),
        (2**32 + program.pid, "not a process id"),
        ("server", "not a process id"),
    ]:
        result = tally("probes", operand)
        assert result.status == 2 and cause in result.stderr


def test_csv_has_the_figures_of_the_json(program):
    pid = tell(program, "s")
    rows = csv.DictReader(tally("probes", "--format", "csv", pid, check=True).stdout.splitlines())
    row, used = next(row for row in rows if row["probe"].startswith("used")), probes(pid)["used"]
    for key in "count", "migrated", "total_ns", "p99_ns", "bytes_per_second":
        assert float(row[key]) == pytest.approx(used[key], rel=0.01)


def test_the_first_thread_may_have_ended(program):
    tell(program, "t")
    assert spans(tell(program, "s")) == 1000


def test_watching_goes_on_while_the_program_does(program):
    with start(TALLY, "probes", "--interval", "0.01", "--format", "csv", tell(program, "s"), bufsize=0) as watcher:
        assert watcher.stdout.readline()
        tell(program, "c")
        os.read(watcher.stdout.fileno(), 1 << 20)
        assert all(watcher.stdout.readline() for _ in range(20))
        program.stdin.close()
        watcher.communicate(timeout=30)
        assert watcher.returncode == 0
