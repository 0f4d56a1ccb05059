"""Calls, lines and inclusive costs, against arithmetic and against each runtime's own tracing."""

import collections
import json

import pytest

from script.scripts import HERE, OUTSIDE, PYTHON, assert_works, count_script, functions_of, interpreter, lines_of
from support import build_text, count, run, tally

PYTHONS = ["/usr/bin/python3", "python-3.12/bin/python3", "python/bin/python3", "python-3.14/bin/python3"]
LUAS = ["lua5.4", "lua/bin/lua"]


def made(result):
    return {row["name"]: row["call_count"] for row in result.report["script_functions"] if "made_" in row["name"]}


@pytest.mark.parametrize("python", PYTHONS)
def test_cpython(python):
    command = [interpreter(python), "-S", HERE / "shapes.py"]
    traced = json.loads(run(*command, "2", "trace", check=True).stdout)
    result = count_script(*command, "100000")
    functions = functions_of(result, HERE / "shapes.py")
    traced["calls"]["work"] += 1  # the thread is not traced
    assert {name: functions[name]["call_count"] for name in traced["calls"]} == traced["calls"]
    assert set(functions) - set(traced["calls"]) == {"<module>", "Pause", "Größe", "in_thread"}
    assert set(traced["lines"]) <= set(lines_of(result, HERE / "shapes.py"))
    assert made(result) == {"made_0": 25, "made_1": 25}
    assert not [row for row in result.report["script_functions"] if row["name"] == "__init__"]  # CPython's own glue
    assert_works(functions, {"recurse": 1, "even": 1, "odd": 1, "fall": 0, "catch": 3, "called_from_c": 5})
    assert_works(functions, {"produce": 2, "relay": 2, "consume": 4, "wait": 1, "drive": 2, "construct": 0})
    assert_works(functions, {"in_thread": 1, "start_thread": 0})


@pytest.mark.parametrize("lua", LUAS)
def test_lua(lua):
    command = [interpreter(lua), "shapes.lua"]
    traced = json.loads(run(*command, "2", "trace", cwd=HERE, check=True).stdout)
    result = count_script(*command, "300000", cwd=HERE)
    functions = functions_of(result, HERE / "shapes.lua")
    del functions["<main chunk>"]
    assert {row["line"]: row["call_count"] for row in functions.values()} == collections.Counter(traced["calls"])
    assert set(traced["lines"]) <= set(lines_of(result, HERE / "shapes.lua"))
    assert made(result) == {"made_0": 25, "made_1": 25}
    assert_works(functions, {"recurse": 1, "even": 1, "odd": 1, "fall": 0, "catch": 3, "called_from_c": 6})
    assert_works(functions, {"Queue.inner.pause": 2, "Queue:produce": 3, "consume": 4, "back": 5, "__index": 1})


@pytest.mark.parametrize("ruby", ["/usr/bin/ruby", "ruby/bin/ruby"])
def test_ruby(ruby):
    command = [interpreter(ruby), "--disable-gems", HERE / "shapes.rb"]
    traced = json.loads(run(*command, "2", "trace", check=True).stdout)
    result = count_script(*command, "100000")
    functions = functions_of(result, HERE / "shapes.rb")
    assert {name: functions[name]["call_count"] for name in traced["calls"]} == traced["calls"]
    assert set(traced["lines"]) <= set(lines_of(result, HERE / "shapes.rb"))
    assert made(result) == {"made_0": 25, "made_1": 25} and not result.report["warnings"]
    assert_works(functions, {"recurse": 1, "fall": 0, "rescuing": 3, "catching": 4, "early": 2})
    assert_works(functions, {"pause": 2, "produce": 3, "consume": 4, "in_thread": 1, "start_thread": 0})


@pytest.mark.parametrize("options", [[], ["--calls"]], ids=["alone", "mixed"])
def test_beam(options, tmp_path):
    run(interpreter("erlang/bin/erlc"), "-o", tmp_path, HERE / "shapes.erl", check=True)
    command = [interpreter("erlang/bin/erl"), "+S", "2", "+sbwt", "none", "-noshell", "-pa", tmp_path]
    command += ["-run", "shapes", "main", "100000"]
    traced = json.loads(run(*command, "trace", check=True).stdout)
    result = count_script(*command, options=options)
    functions = functions_of(result, HERE / "shapes.erl")
    assert {name: row["call_count"] for name, row in functions.items()} == {**traced, "shapes:main/1": 1}
    assert max(lines_of(result, HERE / "shapes.erl").values(), key=lambda row: row["instructions"])["line"] in (6, 7)
    works = {
        "recurse/2": 1,
        "even/2": 1,
        "odd/2": 1,
        "fall/1": 0,
        "catching/2": 3,
        "each/1": 5,
        "serve/1": 8,
        "ask/1": 1,
    }
    assert_works(functions, {f"shapes:{name}": times for name, times in works.items()}, "shapes:work/1")


LOOPS = {
    "py": (PYTHON, "def f(n):\n    for i in range(n):\n        a = None\n        b = None; c = None\nf(TURNS)\n"),
    "lua": (
        ["lua5.4"],
        "local function f(n)\nfor i = 1, n do\nlocal a = 1\nlocal b = 1; local c = 1\nend end f(TURNS)\n",
    ),
}


@pytest.mark.parametrize("suffix", LOOPS)
def test_all_that_further_turns_cost_is_on_the_lines_of_the_loop(suffix, tmp_path):
    command, text = LOOPS[suffix]
    script = tmp_path / f"loop.{suffix}"
    results = []
    for turns in "2000", "5000":
        script.write_text(text.replace("TURNS", turns))
        results.append(count_script(interpreter(command[0]), *command[1:], script, options=["--repeatable"]))
    old, new = (lines_of(result, script) for result in results)
    rise = {line: new[line]["instructions"] - old[line]["instructions"] for line in (2, 3, 4)}
    assert sum(rise.values()) == pytest.approx(
        results[1].totals["instructions"] - results[0].totals["instructions"], abs=300
    )
    assert all(amount % 3000 == 0 for amount in rise.values()) and rise[4] >= 2 * rise[3] > 0


@pytest.mark.parametrize("command", [[*PYTHON, HERE / "shapes.py"], ["lua5.4", HERE / "shapes.lua"]], ids=["py", "lua"])
def test_the_program_is_unchanged_and_the_rows_do_not_depend_on_traces(command):
    interpreter(command[0])
    options = ["--repeatable", "--schedule", "serial", "--cycles"]
    plain = count(*command, "1000", options=options)
    followed = count_script(*command, "1000", options=options)
    assert followed.totals == plain.totals
    other = count_script(*command, "1000", options=[*options, "--calls"], env={"TALLY_TRACE_THRESHOLD": "2"})
    assert lines_of(other, command[-1]) == lines_of(followed, command[-1])
    assert functions_of(other, command[-1]) == functions_of(followed, command[-1])


def test_a_forked_child_counts_only_what_it_runs(tmp_path):
    script = tmp_path / "forks.py"
    script.write_text("import os\ndef f(): pass\ndef g():\n f(); f()\n os.fork() and os.wait()\n f()\ng()\n")
    functions = functions_of(count_script(*PYTHON, script), script)
    assert (functions["f"]["call_count"], functions["g"]["call_count"]) == (4, 1)


def test_only_in_a_script_s_function():
    command = [*PYTHON, HERE / "shapes.py", "3000"]
    options = ["--repeatable", "--schedule", "serial", "--cache"]
    whole = functions_of(count_script(*command, options=options), HERE / "shapes.py")
    part = count_script(*command, options=[*options, "--only-in", "c[a-b]t*h", "--only-in", "Gr*.__init__"])
    chosen = [row["name"] for row in part.report["script_functions"] if row["call_count"]]
    assert sorted(chosen) == ["Größe.__init__", "catch", "fall", "work"]
    part = count_script(*command, options=[*options, "--only-in", "consume"])
    assert part.totals == {event: whole["consume"]["inclusive"][event] for event in part.totals}
    assert sum(row["instructions"] for row in part.report["functions"]) == part.totals["instructions"]
    absent = tally("count", "--script", "--only-in", "absent", *command)
    assert absent.status == 125 and "'absent' matches no function that ran" in absent.stderr


FAKE = (
    'unsigned long Py_Version = 0x036300f0; void _PyEval_EvalFrameDefault(void) {} int main() { __builtin_puts("1"); }'
)


def test_an_unknown_version_is_refused():
    python = build_text("future.c", FAKE, "-rdynamic")
    for command, output in ([python], ""), (["sh", "-c", python], "1\n"):
        result = tally("count", "--script", *command)
        assert (result.status, result.stdout) == (125, output)
        assert "is CPython 3.99, and --script knows the usual builds of 3.11 to 3.14" in result.stderr


def test_a_program_with_no_script():
    result = count_script("true")
    assert [row["name"] for row in result.report["script_functions"]] == [OUTSIDE]
    assert "no script ran" in str(result.report["warnings"])
    assert "is Perl's interpreter" in tally("count", "--script", interpreter("perl"), "-e1").stderr
