"""`tally opcodes` and `tally handlers` with no options, on the stripped builds that distributions ship.

Each program is a loop, whose opcodes are those that the runtime's own disassembler lists for one turn.
"""

import json
import shutil

import pytest

from profiles.handmade import as_json
from support import require, run, tally
from support.interpreters import runtime

TCL = "proc f {} {for {set i 0} {$i < TURNS} {incr i} {set x $i}}; f"
SQL = "with recursive c(x) as (select 1 union all select x + 1 from c where x < TURNS) select count(*) from c"
LOOPS = {
    "python": (
        ["/usr/bin/python3", "-S", "-c", "for i in range(TURNS): x = -i"],
        {"FOR_ITER": 1, "STORE_NAME": 2, "LOAD_NAME": 1, "UNARY_NEGATIVE": 1},
    ),
    "lua": (["lua5.4", "-e", "local x = 0 for i = 1, TURNS do x = x + i * i end"], {"MUL": 1, "ADD": 1, "FORLOOP": 1}),
    "perl": (["perl", "-e", "my $x; for my $i (1 .. TURNS) { $x += $i * 2 }"], {"multiply": 1, "padsv": 2, "iter": 1}),
    "php": (
        ["php", "-n", "-r", "for ($x = $i = 0; $i < TURNS; $i++) { $x = $x + $i * 2; }"],
        {"ZEND_MUL": 1, "ZEND_ADD": 1, "ZEND_ASSIGN": 1, "ZEND_IS_SMALLER": 1},
    ),
    "ruby": (
        ["ruby", "--disable-gems", "-e", "i = 0; i += 1 while i < TURNS"],
        {"getlocal_WC_0": 2, "opt_lt": 1, "opt_plus": 1, "branchif": 1},
    ),
    "tcl": (["sh", "-c", f"echo '{TCL}' | /usr/bin/tclsh"], {"loadScalar1": 2, "storeScalar1": 1, "incrScalar1Imm": 1}),
    "sqlite": (["sqlite3", ":memory:", SQL], {"Insert": 1, "MakeRecord": 1, "Yield": 2}),
}


@pytest.mark.parametrize("name", LOOPS)
def test_further_turns_of_a_loop_run_its_opcodes(name, tmp_path):
    command, each_turn = LOOPS[name]
    require("/usr/bin/tclsh" if name == "tcl" else command[0])
    executions = []
    for turns in "1000", "3000":
        words = [word.replace("TURNS", turns) for word in command]
        tally("opcodes", "-q", "--repeatable", "--json", tmp_path / "json", "--", *words, check=True)
        report = json.loads((tmp_path / "json").read_text())
        assert report["complete"] and all(group["instructions"] > 0 for group in report["groups"])
        executions.append({row["name"]: row["executions"] for row in report["opcodes"]})
    assert {opcode: (executions[1][opcode] - executions[0][opcode]) / 2000 for opcode in each_turn} == each_turn


@pytest.mark.parametrize("python", ["/usr/bin/python3", "python-3.12/bin/python3", "python-3.14/bin/python3"])
def test_cpython_s_opcodes_have_the_names_that_dis_gives_them(python):
    python = python if python.startswith("/") else runtime(python)
    numbers = json.loads(run(python, "-c", "import dis, json; print(json.dumps(dis._all_opmap))", check=True).stdout)
    found = {row["name"]: row["opcode"] for row in as_json("handlers", "--summary", python)["handlers"]}
    named = {name: number for name, number in found.items() if name in numbers}
    assert len(named) > 150 and named == {name: numbers[name] for name in named}


def test_stripping_changes_no_handler(tmp_path):
    lua = runtime("lua/bin/lua")
    run("strip", stripped := shutil.copy(lua, tmp_path), check=True)
    handlers = [as_json("handlers", path)["handlers"] for path in (lua, stripped)]
    assert [(row["name"], row["address"]) for row in handlers[0]] == [
        (row["name"], row["address"]) for row in handlers[1]
    ]


def test_handlers_finds_the_emulator_behind_erl():
    folder = runtime("erlang/bin/erl").parent
    result = tally("handlers", "--summary", "erl", env={"PATH": folder}, check=True)
    assert "beam.smp: BEAM" in result.stdout
