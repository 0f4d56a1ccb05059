"""--inlined, and what the exports say of inlining and call sites."""

import re
import shutil

import pytest
from lines.app import LIBRARY, SOURCE, line, program, rounds, save

from profiles.handmade import as_json, edit, text_of
from profiles.test_exports import callgrind_annotate, export, pprof
from support import EVENTS, tally


def functions(*arguments):
    return {row["name"]: row for row in as_json(*arguments)["functions"]}


def test_inlined_functions_have_their_own_and_inclusive_costs(profile):
    assert "helper" not in functions("report", profile)
    rows = functions("report", profile, "--inlined")
    assert rows["helper"]["instructions"] == rounds(900_000)
    assert rows["library_inner"]["instructions"] == rounds(100_000)
    assert rows["library_outer"]["inclusive"]["instructions"] == rounds(400_000)
    assert rows["work"]["instructions"] < 20
    assert (rows["helper"]["inlined"], rows["helper"]["call_count"], rows["work"]["call_count"]) == (True, None, 1)


def test_every_view_still_adds_up(profile):
    for view, key in ("function", "functions"), ("context", "contexts"), ("line", "lines"), ("own-line", "own_lines"):
        report = as_json("report", profile, "--inlined", "--by", view)
        assert {event: sum(row[event] for row in report[key]) for event in EVENTS} == report["totals"]


def test_stacks_go_through_inlined_functions(profile):
    folded = text_of("report", profile, "--inlined", "--format", "folded")
    stacks = {stack: int(amount) for stack, amount in re.findall(r";(main;.*) (\d+)", folded)}
    assert stacks["main;helper"] == rounds(600_000)
    assert stacks["main;work;helper"] == rounds(300_000)
    assert stacks["main;work;library_outer;library_inner"] == rounds(100_000)
    assert stacks["main;work;library_outer;library_call"] == rounds(300_000)


def test_filters_and_runs_see_inlined_functions():
    report = as_json("compare", "--inlined", "--only-function", "helper", "--runs", "2", program(), program())
    new = report["comparisons"][0]["new"]
    assert new["totals"]["instructions"] == rounds(900_000)
    assert new["events"][0]["runs"] == [new["totals"]["instructions"]] * 2


def test_a_merge_keeps_chains_and_sites(profile, tmp_path):
    other = save(tmp_path / "true.tally", "true", "--calls")
    assert tally("merge", "-q", "-o", tmp_path / "sum.tally", other, profile, profile).status == 0
    single, double = (functions("report", path, "--inlined") for path in (profile, tmp_path / "sum.tally"))
    for name in "helper", "library_outer":
        assert double[name]["inclusive"] == {event: 2 * n for event, n in single[name]["inclusive"].items()}


def test_a_profile_from_before_inlining_says_what_it_lacks(profile, tmp_path):
    old = shutil.copy(profile, tmp_path)
    for table in "inlined_symbols", "inlined_calls", "code_inlining", "call_sites", "site_contexts":
        edit(old, f"DROP TABLE {table}")
    assert functions("report", old) == functions("report", profile)
    assert "no inlined calls" in text_of("report", old, "--inlined")
    assert "no call sites" in text_of("report", old, "--by", "own-line")


@pytest.mark.parametrize(
    "damage",
    [
        "UPDATE inlined_calls SET packed = x'01000001'",
        "UPDATE inlined_calls SET packed = x'00ffff7f0001'",
        "UPDATE inlined_symbols SET packed = substr(packed, 1, length(packed) - 1)",
        "UPDATE code_inlining SET packed = x'00ffff7f'",
        "UPDATE call_sites SET callee = 0",
        "UPDATE site_contexts SET packed = substr(packed, 1, 100)",
    ],
)
def test_damage_is_reported(damage, tmp_path):
    path = save(tmp_path / "app.tally", program("-static"), "--calls")
    edit(path, damage)
    result = tally("report", path, "--inlined")
    assert (result.status, "damaged" in result.stderr) == (2, True)


def test_annotate_shows_what_each_line_s_calls_cost(profile):
    (work,) = as_json("annotate", profile, "work")["functions"]
    lines = {(row["file"], row["line"]): row for row in work["lines"]}
    both = lines[str(SOURCE), line("through both")]
    assert both["in_calls"]["instructions"] == rounds(400_000)
    assert [(row["name"], row["inlined"]) for row in both["callees"]] == [("library_outer", True)]
    (call,) = lines[str(LIBRARY), line("outer calls", LIBRARY)]["callees"]
    assert (call["name"], call["call_count"], call["instructions"]) == ("library_call", 1, rounds(300_000))
    (instruction,) = (row for row in work["assembly"] if row["text"].startswith("call"))
    assert instruction["in_calls"]["instructions"] == call["instructions"]
    assert instruction["inlined"] == [{"name": "library_outer", "file": str(SOURCE), "line": line("through both")}]
    assert re.search(r"// second call\n +40,00\d [ ,\d]+→ 1 . library_call\n", text_of("annotate", profile, "main"))


def test_callgrind_annotate_shows_calls_under_their_lines(profile):
    text = callgrind_annotate(export(profile, "callgrind", "--columns", "instructions"))
    assert re.search(r"// first call\n *20,00\d +=> \S+:library_call \(1x\)", text)
    assert re.search(r"// second call\n *40,00\d +=> \S+:library_call \(1x\)", text)
    assert re.search(r"// outer calls\n *600,00\d +=> \S+:library_call \(1x\)", text)
    text = callgrind_annotate(export(profile, "callgrind", "--columns", "instructions", "--inlined"))
    assert re.search(r"// through both\n *800,0\d\d +=> \S+:library_outer", text)


def test_pprof_lists_lines_with_their_calls_and_inlining(profile):
    path = export(profile, "pprof")
    listed = re.findall(r"^ +\S+ +(\d+) +\d+:.*// (.*)", pprof(path, "-list", "^(main|work|helper)$"), re.M)
    cumulative = {mark: int(amount) for amount, mark in listed}
    assert cumulative["second call"] == rounds(20_000)
    assert cumulative["through both"] == rounds(400_000)
    assert cumulative["helper spins"] == rounds(900_000)
    assert re.search(r"18000\d\d .* helper \(inline\)", pprof(path, "-top"))
