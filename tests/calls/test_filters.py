"""Filters on a call graph: they choose the rows, and leave each inclusive cost as it is."""

import json
import re

import pytest

from support import ROOT, build_text, count, tally
from support.interpreters import runtime

PROGRAM = """
#include "spin.h"
NOT_INLINED void chosen(void) { spin(ROUNDS); }
NOT_INLINED void apart(void) { spin(7); idle(50); }
int main(void) { chosen(); chosen(); apart(); }
"""
FILTERS = [
    ["--only-function", "chosen"],
    ["--only-function", "main", "--exclude-function", "idle"],
    ["--exclude-function", "spin"],
    ["--only-image", "calls"],
]


def program(rounds):
    return build_text("calls.c", PROGRAM, "-O1", f"-I{ROOT / 'tests/regions'}", f"-DROUNDS={rounds}")


@pytest.fixture
def saved(tmp_path):
    count(program(1000), options=["--calls", "-o", tmp_path / "p"])
    return tmp_path / "p"


def report(*arguments):
    return json.loads(tally("report", *arguments, "--by", "context", "--format", "json", check=True).stdout)


def inclusive_costs(data):
    paths = {0: ()}
    for row in sorted(data["contexts"], key=lambda row: row["id"]):
        paths[row["id"]] = (*paths[row["parent"]], row["name"], row["image"])
    return {
        *(
            (row["name"], row["image"], row["call_count"], row["inclusive"]["instructions"])
            for row in data["functions"]
        ),
        *((row["caller"], row["callee"], row["call_count"], row["instructions"]) for row in data["call_graph"]),
        *((paths[row["id"]], row["inclusive"]["instructions"]) for row in data["contexts"]),
    }


@pytest.mark.parametrize("options", FILTERS, ids=" ".join)
def test_no_inclusive_cost_changes(saved, options):
    filtered = report(saved, *options)
    assert set() < inclusive_costs(filtered) < inclusive_costs(report(saved))
    assert sum(row["instructions"] for row in filtered["functions"]) == filtered["totals"]["instructions"]


def test_the_graph_keeps_what_leads_to_the_chosen_function_and_what_it_calls(saved):
    data = report(saved, "--only-function", "chosen")
    [function], [region] = data["functions"], data["regions"]
    within = 2 * 2002 + data["totals"]["instructions"]
    assert (function["inclusive"]["instructions"], region["instructions"], region["entries"]) == (within, within, 2)
    assert {(row["caller"], row["callee"]) for row in data["call_graph"]} == {("main", "chosen"), ("chosen", "spin")}
    tree = tally("report", saved, "--only-function", "chosen", "--by", "context").stdout
    assert "spin" in tree and "apart" not in tree
    assert max(map(float, re.findall(r"([\d.]+)%", tree))) <= 100
    folded = tally("report", saved, "--only-function", "chosen", "--format", "folded").stdout
    assert sum(int(line.split()[-1]) for line in folded.splitlines()) == within


@pytest.mark.parametrize(
    ("rounds", "more", "status"), [(1000, [], 0), (1100, [], 1), (1100, ["--exclude-function", "spin"], 0)]
)
def test_the_gate_sees_what_the_chosen_functions_call(rounds, more, status):
    options = ["--calls", "--only-function", "chosen", "--fail-above", "1%", *more]
    assert tally("compare", *options, program(1000), program(rounds)).status == status


def test_the_gate_sees_the_work_of_python_functions(tmp_path):
    python = runtime("python/bin/python3.13")
    (tmp_path / "work.py").write_text("import sys\ndef work(n):\n    for i in range(n): pass\nwork(int(sys.argv[1]))")
    commands = (f"{python} -S -X perf work.py {rounds}" for rounds in (10000, 90000))
    result = tally("compare", "--calls", "--only-function", "py::work:*", "--fail-above", "1%", *commands, cwd=tmp_path)
    assert result.status == 1
