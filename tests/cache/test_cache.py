"""`--cache` on whole programs: figures by arithmetic, their views, Cachegrind's figures, and the options."""

import json
import shutil
from pathlib import Path

import pytest

from support import EVENTS, build, count, require, run, tally

HERE = Path(__file__).parent
ELEMENTS = 1024 * 1024
LINES = ELEMENTS * 4 // 64
SIMULATED = (
    "data_reads",
    "data_writes",
    "i1_misses",
    "d1_read_misses",
    "d1_write_misses",
    "ll_instruction_misses",
    "ll_read_misses",
    "ll_write_misses",
    "ll_bytes",
    "memory_bytes",
    "estimated_cycles",
)


@pytest.fixture(scope="module")
def walk():
    return build(HERE / "walk.c", "-O1", "-g", "-pthread")


def cached(*command, options=(), **run_options):
    return count(*command, options=["--cache", *options], check=True, **run_options)


def about(misses, others=40):
    """Beside the matrix, a walk reads a return address; a thread or region also starts and ends."""
    return pytest.approx(misses + others / 2, abs=others / 2)


def test_rows_miss_once_a_line_and_columns_every_time(walk):
    counted = cached(walk, "rows", "columns")
    rows, columns = counted.function("by_rows"), counted.function("by_columns")
    assert (rows["data_reads"], rows["d1_read_misses"], rows["ll_read_misses"]) == (ELEMENTS + 1, LINES + 1, LINES)
    assert (columns["d1_read_misses"], columns["ll_read_misses"]) == (ELEMENTS + 1, 0)
    assert rows["memory_bytes"] == 64 * (LINES + rows["ll_instruction_misses"])
    assert counted.report["d1_hit_rate"] == pytest.approx(1 - (LINES + ELEMENTS) / (2 * ELEMENTS), abs=0.01)


def test_a_larger_cache_keeps_a_column(walk):
    counted = cached(walk, "columns", options=["--cache-d1", "128 KiB, 32, 64", "--LL=1M,16"])
    assert counted.function("by_columns")["ll_read_misses"] == about(ELEMENTS)
    counted = cached(walk, "columns", options=["--cache-d1", "1M,1024,256", "--LL=1M,16,256"])
    assert counted.function("by_columns")["d1_read_misses"] == about(LINES // 4)


def test_by_line_from_a_saved_profile(walk, tmp_path):
    cached(walk, "rows", "columns", options=["-o", tmp_path / "walk.tally"])
    report = json.loads(tally("report", "--by", "line", "--json", "-", "-q", tmp_path / "walk.tally").stdout)
    source = (HERE / "walk.c").read_text().splitlines()
    misses = {
        source[row["line"] - 1].partition("/* ")[2]: row["d1_read_misses"]
        for row in report["lines"]
        if row["function"] in ("by_rows", "by_columns")
    }
    assert (misses["the read by rows */"], misses["the read by columns */"]) == (LINES, ELEMENTS)
    for event in SIMULATED:
        assert sum(row[event] for row in report["lines"]) == report["totals"][event]


def test_threads_start_cold_and_children_warm(walk):
    report = cached(walk, "rows", "thread-rows", "thread-columns", "child-rows").report
    for rows in ("images", "functions", "threads", "processes"):
        for event in SIMULATED:
            assert sum(row[event] for row in report[rows]) == report["totals"][event], (rows, event)
    _, first, second, child = sorted(report["threads"], key=lambda row: (row["pid"], row["tid"]))
    assert (first["d1_read_misses"], first["ll_read_misses"]) == (about(LINES, 200), about(LINES, 200))
    assert (second["d1_read_misses"], second["ll_read_misses"]) == (about(ELEMENTS, 200), about(LINES, 200))
    assert (child["d1_read_misses"], child["ll_read_misses"]) == (about(LINES, 400), about(0, 200))


def test_regions_share_their_thread_s_caches(walk):
    regions = {row["name"]: row for row in cached(walk, "region-rows", "region-columns").report["regions"]}
    first, second = regions["region-rows"], regions["region-columns"]
    assert (first["d1_read_misses"], first["ll_read_misses"]) == (about(LINES), about(LINES))
    assert (second["d1_read_misses"], second["ll_read_misses"]) == (about(ELEMENTS), about(0))
    assert first["data_reads"] == about(ELEMENTS)


def test_code_left_out_still_warms_the_caches(walk):
    totals = cached(walk, "rows", "columns", options=["--only-in", "by_columns"]).totals
    assert (totals["d1_read_misses"], totals["ll_read_misses"]) == (ELEMENTS + 1, 0)


def test_a_call_graph_changes_no_figure(walk):
    flat, with_calls = (cached(walk, "rows", options=options).function("by_rows") for options in ([], ["--calls"]))
    assert [with_calls[event] for event in SIMULATED] == [flat[event] for event in SIMULATED]


@pytest.mark.stress
def test_signals_neither_lose_nor_repeat_accesses():
    counted = cached(build(HERE / "interrupted.c", "-O1"))
    fill, stream = counted.function("fill"), counted.function("stream")
    assert (fill["data_writes"], fill["d1_write_misses"], fill["ll_write_misses"]) == (1024, 1024, 1024)
    assert (stream["data_writes"], stream["d1_write_misses"]) == (200 * 16384, 200 * 16384)
    assert stream["ll_write_misses"] == 16384


def test_exact_events_stay_the_same_and_the_others_are_labelled(walk):
    plain, simulated = count(walk, "rows"), cached(walk, "rows")
    assert set(plain.totals) == set(EVENTS)
    assert [simulated.function("by_rows")[event] for event in EVENTS] == [
        plain.function("by_rows")[event] for event in EVENTS
    ]
    sources = {event["name"]: event["source"] for event in simulated.report["events"]}
    assert sources == dict.fromkeys(EVENTS, "exact") | dict.fromkeys(SIMULATED, "simulated")
    for view in ([], ["--by", "function"], ["--by", "line"], ["--format", "markdown"]):
        text = tally("count", "--cache", *view, walk, "rows", check=True).stderr
        assert "d1_hit_rate" in text.replace("\\", "")
        assert "simulated" in text


def test_diff_warns_of_another_geometry(walk, tmp_path):
    cached(walk, "rows", options=["-o", tmp_path / "old"])
    cached(walk, "rows", options=["-o", tmp_path / "new", "--cache-d1", "48K,12"])
    result = tally("diff", tmp_path / "old", tmp_path / "new")
    assert "D1 32K,8,64" in result.stdout + result.stderr
    assert "D1 48K,12,64" in result.stdout + result.stderr


GEOMETRIES = {
    "default": ["--I1=32768,8,64", "--D1=32768,8,64", "--LL=8388608,16,64"],
    "small": ["--I1=16384,4,64", "--D1=16384,4,64", "--LL=262144,8,64"],
}


def assert_agrees_with_cachegrind(command, geometry, folder):
    require("valgrind")
    options = ["-q", "--tool=cachegrind", "--cache-sim=yes", f"--cachegrind-out-file={folder / 'out'}", *geometry]
    run("valgrind", *options, *command, check=True)
    lines = dict(line.split(":", 1) for line in (folder / "out").read_text().splitlines() if ":" in line)
    theirs = dict(zip(lines["events"].split(), map(int, lines["summary"].split()), strict=True))
    ours = cached(*command, options=geometry).totals
    assert ours["d1_read_misses"] + ours["d1_write_misses"] == pytest.approx(theirs["D1mr"] + theirs["D1mw"], rel=0.02)
    assert ours["memory_bytes"] / 64 == pytest.approx(theirs["ILmr"] + theirs["DLmr"] + theirs["DLmw"], rel=0.02)


@pytest.mark.parametrize("geometry", GEOMETRIES)
@pytest.mark.parametrize("order", ["rows", "columns"])
def test_matrix_walks_agree_with_cachegrind(walk, order, geometry, tmp_path):
    assert_agrees_with_cachegrind([walk, order], GEOMETRIES[geometry], tmp_path)


@pytest.mark.parametrize("geometry", GEOMETRIES)
def test_gzip_agrees_with_cachegrind(geometry, tmp_path):
    require("gzip")
    (tmp_path / "input").write_bytes(Path(shutil.which("bash")).read_bytes())
    assert_agrees_with_cachegrind(["gzip", "-c", tmp_path / "input"], GEOMETRIES[geometry], tmp_path)


@pytest.mark.parametrize(
    ("option", "cause"),
    [
        ("--cache-d1=32K", "SIZE,WAYS"),
        ("--cache-d1=32K,8,64,1", "SIZE,WAYS"),
        ("--cache-d1=1.5M,8", "not a size"),
        ("--cache-d1=-32K,8", "not a size"),
        ("--cache-d1=32K,eight", "not a whole number"),
        ("--cache-d1=32K,0", "ways"),
        ("--cache-d1=0,8", "whole sets"),
        ("--cache-d1=32K,7", "whole sets"),
        ("--cache-d1=48K,8,48", "power of two"),
        ("--cache-d1=64K,8,128", "--cache-ll"),
        ("--cache-i1=8M,8", "at most"),
        ("--cache-ll=99999999999999999999G,8", "too large"),
        ("--cache-latencies=1,10", "L1,LL,MEMORY"),
        ("--cache-latencies=100,10,1", "faster"),
        ("--cache-latencies=0,0,0", "memory takes"),
    ],
)
def test_bad_options_are_refused_before_the_program_runs(option, cause):
    result = tally("count", option, "echo", "ran")
    assert result.outcome == (125, "")
    assert cause in result.stderr
