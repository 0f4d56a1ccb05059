"""The exports, read by the tools that they are for."""

import re

import pytest

from profiles.handmade import Function, as_json, edit, sample, text_of, write
from support import TALLY, require, run, tally


@pytest.fixture
def profile(tmp_path):
    return sample(tmp_path / "app.tally")


def export(profile, form, *options):
    path = profile.with_suffix(f".{form}")
    with path.open("wb") as file:
        run(TALLY, "report", profile, "--format", form, *options, stdout=file, check=True)
    return path


def callgrind_annotate(path, *options):
    require("callgrind_annotate")
    result = run("callgrind_annotate", "--threshold=100", "--show-percs=no", *options, path, check=True)
    assert result.stderr == ""
    return result.stdout


def pprof(path, *options):
    require("go")
    return run("go", "tool", "pprof", "-nodefraction=0", *options, path, check=True).stdout


def test_callgrind_annotate_reads_costs_and_calls(profile):
    path = export(profile, "callgrind")
    own = callgrind_annotate(path, "--auto=no")
    assert re.search(r"1,000 +698 +297 +103 +PROGRAM TOTALS", own)
    assert re.search(r"302 +101 +\S+ +101 +/src/sum.c:sum \[/opt/app\]", own)
    assert re.search(r"100 .* /src/vector.h:sum", own)
    tree = callgrind_annotate(path, "--auto=no", "--inclusive=yes", "--tree=caller")
    assert re.search(r"500 .*< /src/sum.c:sum \(5x\)", tree)
    assert re.search(r"1,000 .*\* +/src/sum.c:main", tree)


def test_callgrind_annotate_counts_recursion_once(tmp_path):
    functions = [Function("main", (1,)), Function("even", (70,)), Function("odd", (300,))]
    contexts = [(None, 0, 1, (1,)), (0, 1, 1, (10,)), (1, 1, 1, (20,)), (2, 2, 1, (300,)), (3, 1, 1, (40,))]
    path = export(write(tmp_path / "p", functions, contexts=contexts), "callgrind", "--columns", "instructions")
    rows = re.findall(r"(\d+) +\?+:(\w+)", callgrind_annotate(path, "--inclusive=yes"))
    assert rows == [("371", "main"), ("370", "even"), ("340", "odd")]


def test_callgrind_annotate_finds_the_lines(tmp_path):
    source = tmp_path / "sum.c"
    source.write_text("".join(f"line {number}\n" for number in range(1, 13)))
    path = export(sample(tmp_path / "p", str(source)), "callgrind", "--columns", "instructions")
    assert re.search(r"\n *200 +line 5\n", callgrind_annotate(path))


def test_pprof_reads_stacks(profile):
    path = export(profile, "pprof")
    rows = re.findall(r"(\d+) +\S+% +\S+% +(\d+) +\S+% +(\w+)", pprof(path, "-top"))
    assert rows == [("596", "596", "memcpy"), ("402", "902", "sum"), ("2", "1000", "main")]
    assert "of 297 total" in pprof(path, "-top", "-sample_index=stores")


def test_pprof_reads_lines_where_there_are_no_stacks(profile):
    edit(profile, "DELETE FROM contexts")
    assert re.search(r"200 +20.00% .* sum /src/sum.c:5", pprof(export(profile, "pprof"), "-top", "-lines"))


def test_odd_names_and_profiles_without_instructions(tmp_path):
    profile = write(tmp_path / "p", [Function("(anonymous namespace)::f(a;b)", (7,)), Function("g", (3,))])
    assert re.search(r"7 .*:\(anonymous namespace\)::f\(a;b\)", callgrind_annotate(export(profile, "callgrind")))
    assert re.search(r"7 +70.00% .*\(anonymous namespace\)::f\(a;b\)", pprof(export(profile, "pprof"), "-top"))
    assert text_of("report", profile, "--format", "folded") == "app;(anonymous namespace)::f(a:b) 7\napp;g 3\n"


def test_folded_stacks(profile):
    assert text_of("report", profile, "--format", "folded").splitlines() == [
        "main 2",
        "main;sum 402",
        "main;sum;memcpy 500",
        "main;memcpy 96",
    ]
    assert text_of("report", profile, "--format", "folded", "--columns", "branches") == "main 2\nmain;sum 101\n"


def test_a_real_call_graph_reaches_every_consumer(tmp_path):
    profile = tmp_path / "ls.tally"
    assert tally("count", "-q", "--calls", "-o", profile, "--", "ls", "-l", "/").status == 0
    report = as_json("report", profile)
    total = report["totals"]["instructions"]
    (start,) = (
        row["inclusive"]["instructions"] for row in report["functions"] if row["name"].startswith("__libc_start_main")
    )
    assert (
        sum(int(line.rsplit(" ", 1)[1]) for line in text_of("report", profile, "--format", "folded").splitlines())
        == total
    )
    annotated = callgrind_annotate(
        export(profile, "callgrind", "--columns", "instructions"), "--auto=no", "--inclusive=yes"
    )
    assert f"{total:,}  PROGRAM TOTALS" in annotated
    assert re.search(rf"{start:,} .*:__libc_start_main", annotated)
    top = pprof(export(profile, "pprof"), "-top", "-cum")
    assert f"of {total} total" in top
    assert re.search(rf" {start} +\S+% +__libc_start_main", top)
