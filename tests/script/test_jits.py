"""Each program has a function `heavy` that does three times the work of `light`, both called by `outer`."""

import os
from pathlib import Path

import pytest

from script.scripts import count_script, functions_of, lines_of
from support import require, run

JAVASCRIPT = """function light(n) {
  let sum = 0;
  for (let i = 0; i < n; i++) sum = (sum * 31 + i) | 0;
  return sum;
}
function heavy(n) {
  let sum = 0;
  for (let i = 0; i < 3 * n; i++) sum = (sum * 31 + i) | 0;
  return sum;
}
function text() { return JSON.stringify(Array(30000).fill(0.5)).length; }
function outer() { console.log(light(1e7) + heavy(1e7) + text() > 0 ? "done" : "done"); }
outer();
"""
JAVA = """class Work {
    static int light(int n) { int sum = 0; for (int i = 0; i < n; i++) sum = sum * 31 + i; return sum; }
    static int heavy(int n) { int sum = 0; for (int i = 0; i < n; i++) sum = sum * 31 + i; return sum; }
    public static void main(String[] words) { light(10000000); heavy(30000000); System.out.println("done"); }
}"""
RECURSION = """class Work {
    static int seed = 1;
    static int leaf() { return seed = seed * 1103515245 + 12345; }
    static int walk(int depth) {
        switch (depth == 0 ? 4 : leaf() >>> 30) {
        case 0: return walk(depth - 1) + 1;
        case 1: return walk(depth - 1) * 3;
        case 2: return walk(depth - 1) ^ 5;
        case 3: return walk(depth - 1) - 7;
        default: return 0;
        }
    }
    public static void main(String[] words) { for (int i = 0; i < 30000; i++) walk(40); System.out.println("done"); }
}"""
ERLANG = """-module(work).
-export([main/0]).
light(0, Sum) -> Sum;
light(N, Sum) -> light(N - 1, Sum + byte_size(integer_to_binary(N rem 10))).
heavy(0, Sum) -> Sum;
heavy(N, Sum) -> heavy(N - 1, Sum + byte_size(integer_to_binary(N rem 10))).
main() -> light(100000, 0), heavy(300000, 0), io:format("done~n"), halt().
"""


def count_jit(folder, *command):
    def files():
        return {*folder.iterdir(), *Path("/tmp").glob("perf-*.map"), *Path("/tmp").glob("jit-*.dump")}

    before = files()
    result = count_script(*command, cwd=folder, env={"TMPDIR": folder}, timeout=180)
    assert (result.stdout, result.stderr) == ("done\n", "")
    own = {str(row["pid"]) for row in result.report["processes"]}
    assert [path for path in files() - before if path.parent == folder or path.stem.split("-")[1] in own] == []
    return result


def ratio(heavy, light):
    return heavy["instructions"] / light["instructions"]


def test_node_behind_a_shell(tmp_path):
    require("node")
    script = tmp_path / "a b.js"
    script.write_text(JAVASCRIPT)
    result = count_jit(tmp_path, "sh", "-c", "node --no-concurrent-recompilation --no-concurrent-osr 'a b.js'")
    functions, lines = functions_of(result, script), lines_of(result, script)
    assert len([row for row in result.report["script_functions"] if row["name"] == "heavy"]) == 1
    assert len([row for row in result.report["functions"] if "heavy" in row["name"]]) > 1
    assert ratio(lines[8], lines[3]) == pytest.approx(3, rel=0.25)
    assert lines[8]["instructions"] > 0.9 * functions["heavy"]["instructions"]
    assert functions["text"]["instructions"] > 30000 * 100  # all of it native
    within = sum(functions[name]["instructions"] for name in ("light", "heavy", "text"))
    assert functions["outer"]["inclusive"]["instructions"] == pytest.approx(within, rel=0.2)
    assert functions["heavy"]["call_count"] is None


def test_java(tmp_path):
    require("java", "javac")
    (tmp_path / "Work.java").write_text(JAVA)
    run("javac", "Work.java", cwd=tmp_path, check=True)
    result = count_jit(tmp_path, "java", "-Xbatch", "-XX:TieredStopAtLevel=1", "-cp", ".", "Work")
    functions = functions_of(result, "<Work>")
    assert ratio(functions["Work.heavy(int)"], functions["Work.light(int)"]) == pytest.approx(3, rel=0.1)


def test_recursion_through_several_calls_does_not_fill_the_tree(tmp_path):
    require("java", "javac")
    (tmp_path / "Work.java").write_text(RECURSION)
    run("javac", "Work.java", cwd=tmp_path, check=True)
    result = count_jit(tmp_path, "java", "-Xbatch", "-XX:TieredStopAtLevel=1", "-XX:-Inline", "-cp", ".", "Work")
    assert result.report["warnings"] == []
    functions = functions_of(result, "<Work>")
    walk, leaf = functions["Work.walk(int)"], functions["Work.leaf()"]
    assert walk["inclusive"]["instructions"] == pytest.approx(walk["instructions"] + leaf["instructions"], rel=0.02)


def test_beam_s_jit(tmp_path):
    require("/usr/bin/erl")
    (tmp_path / "work.erl").write_text(ERLANG)
    run("/usr/bin/erlc", tmp_path / "work.erl", cwd=tmp_path, check=True)
    result = count_jit(tmp_path, "/usr/bin/erl", "+S", "1", "+sbwt", "none", "-noshell", "-s", "work", "main")
    source = os.path.realpath(tmp_path / "work.erl")
    functions, lines = functions_of(result, source), lines_of(result, source)
    assert ratio(functions["work:heavy/2"], functions["work:light/2"]) == pytest.approx(3, rel=0.05)
    assert lines[6]["instructions"] > 300000 * 100  # most of it in the BIF
