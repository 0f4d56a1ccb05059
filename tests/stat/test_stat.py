"""`tally stat` on this machine. Its hardware events are in test_emulated.py."""

import contextlib
import csv
import errno
import io
import json
import re
import sqlite3
import statistics
from pathlib import Path

import pytest

from support import build, count, tally
from support.library import as_nobody
from support.measuring import denying, measure, needs

WORK = Path(__file__).with_name("work.c")
MIB = 2**20


def events(result):
    return {event["name"]: event for event in result.report["events"]}


@pytest.mark.parametrize("refusal", [0, errno.EPERM])
def test_descendants_are_included(refusal):
    idle, busy = (
        measure("stat", build(WORK), *size, before=denying(refusal)).totals for size in [(1, 1), (10_001, 200_000_000)]
    )
    assert busy["page-faults"] - idle["page-faults"] == pytest.approx(10_000, abs=30)
    assert busy["peak-memory"] == pytest.approx(10_000 * 4096, abs=3 * MIB)
    assert busy["task-clock"] == pytest.approx(busy["user-time"] + busy["system-time"], rel=0.25)
    assert busy["wall-time"] > 0.9 * busy["task-clock"] > 20e6


def test_a_sleep_takes_wall_time_alone():
    result = measure("stat", "sleep", 0.2)
    assert result.totals["wall-time"] > 200e6 > 4 * result.totals["task-clock"]
    assert result.totals["context-switches"] >= 1
    assert result.report["cpus_used"] == pytest.approx(result.totals["task-clock"] / result.totals["wall-time"], 0.01)


def test_modes_add_up():
    needs("kernel events")
    totals = measure("stat", "-e", "faults:u,faults:k", "-e", "faults", "dd", "if=/dev/zero", "bs=8M", "count=1").totals
    assert totals["faults:u"] + totals["faults:k"] == totals["faults"]
    assert min(totals["faults:u"], totals["faults:k"]) > 0


def test_names_from_libpfm():
    needs("kernel events")
    totals = measure("stat", "-e", "perf::PAGE-FAULTS,page-faults,perf::PAGE-FAULTS:u,faults:u", "true").totals
    assert (totals["perf::PAGE-FAULTS"], totals["perf::PAGE-FAULTS:u"]) == (totals["page-faults"], totals["faults:u"])


@pytest.mark.parametrize(("refusal", "advice"), [(errno.EPERM, "--cap-add"), (errno.ENOSYS, "no perf_event")])
def test_what_is_denied_is_null_with_advice(refusal, advice):
    result = measure("stat", "true", before=denying(refusal))
    assert (result.status, result.totals["cycles"], result.totals["cpu-migrations"]) == (0, None, None)
    assert advice in events(result)["cycles"]["unmeasured"]
    assert result.stderr.count(advice) == 1


def test_another_user_sees_no_false_zero():
    with as_nobody() as (folder, nobody):
        result = measure("stat", "sleep", 0.01, program=folder / "tally", **nobody)
    assert result.totals["context-switches"] >= 1 and result.totals["page-faults"] > 10


def test_runs_give_means_and_intervals(tmp_path):
    saved = tmp_path / "saved"
    result = measure("stat", "--runs", 5, "-o", saved, "--format", "csv", "sh", "-c", "echo once")
    runs = events(result)["wall-time"]["runs"]
    assert (result.stdout, len(runs)) == ("once\n" * 5, 5)
    assert result.totals["wall-time"] == pytest.approx(statistics.mean(runs), abs=1)
    margin = float(next(csv.DictReader(io.StringIO(result.stderr)))["margin"])
    assert margin == pytest.approx(2.776 * statistics.stdev(runs) / 5**0.5, rel=0.001)
    assert re.search(r"±[\d.]+% +wall-time", tally("report", saved).stdout)


def test_every_run_reads_the_same_file(tmp_path):
    (tmp_path / "input").write_text("text\n")
    with open(tmp_path / "input") as file:
        assert tally("stat", "-r", 2, "--exact", "cat", stdin=file).stdout == "text\n" * 3


@pytest.mark.parametrize("command", [["stat", "-r", 2], ["stat", "--exact"], ["count", "-r", 2]], ids=str)
def test_a_pipe_is_an_error_only_if_a_run_reads_it(command):
    emptied, unread = tally(*command, "cat", input="text"), tally(*command, "true", input="text")
    assert (emptied.outcome, "stdin is a pipe" in emptied.stderr) == ((125, "text"), True)
    assert (unread.status, "stdin is a pipe" in unread.stderr) == (0, False)


def test_exact_adds_the_translators_counts():
    command = [build(WORK), 1, 1_000_000]
    result = measure("stat", "--exact", "-e", "instructions,loads", *command)
    assert result.totals["instructions"] == pytest.approx(count(*command).totals["instructions"], rel=0.001)
    assert [events(result)[name]["source"] for name in ("instructions", "loads")] == ["exact"] * 2
    assert len(events(result)) == len(result.report["events"])


def test_it_exits_as_the_program_did(tmp_path):
    assert measure("stat", "sh", "-c", "exit 7").status == 7
    killed = measure("stat", "-r", 3, "sh", "-c", "echo once; kill -9 $$")
    assert (killed.outcome, killed.report["complete"]) == ((137, "once\n"), False)
    second_fails = measure("stat", "-r", 3, "mkdir", tmp_path / "new")
    assert second_fails.status == 1 and "different ways" in second_fails.report["warnings"][0]
    assert not second_fails.report["complete"]
    assert [tally("stat", name).status for name in ("no-such-program", "/etc/passwd")] == [127, 126]


@pytest.mark.parametrize("event", ["cylces", "cycles:x", "task-clock:u", ","])
def test_a_bad_event_stops_before_the_program_starts(event):
    result = tally("stat", "-e", event, "echo", "ran")
    assert result.outcome == (125, "") and (event in result.stderr)


def test_list():
    listing = tally("stat", "--list", check=True).stdout
    assert re.search(r"task-clock +kernel", listing) and re.search(r"loads +no: only tally's translator", listing)


def test_compare_tells_a_difference_from_noise():
    result = tally("compare", "--stat", "--runs", 8, "--fail-above", "20%", "sleep 0.01", "sleep 0.1")
    assert result.status == 1 and "wall-time" in result.stdout


def test_exact_counts_an_event_however_it_is_spelt():
    totals = measure("stat", "--exact", "-e", "Conditional-Branches,loads:u,stores:U,loads:k", "true").totals
    spelt = [totals[name] for name in ("Conditional-Branches", "loads:u", "stores:U", "loads:k")]
    assert spelt == [totals["conditional_branches"], totals["loads"], totals["stores"], None]


def test_a_ratio_is_given_once_however_its_events_are_spelt(tmp_path):
    saved = tmp_path / "saved"
    report = tally("stat", "-o", saved, "--json", "-", "-e", "Task-Clock,cycles,instructions", "true").stdout
    assert report.count('"cpus_used"') == 1
    with contextlib.closing(sqlite3.connect(saved)) as database, database:
        for row in [("cpu_cycles:K", 100, "cycles"), ("Instructions:k", 250, "instructions")]:
            database.execute("UPDATE events SET name = ?, total = ?, unmeasured = NULL WHERE name = ?", row)
    assert json.loads(tally("report", "--json", "-", saved).stdout)["instructions_per_cycle:k"] == 2.5
