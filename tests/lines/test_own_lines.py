"""--by own-line, the lines that a failed gate names, and diffs of call graphs."""

import json
import shutil

import pytest
from lines.app import LIBRARY, SOURCE, line, program, rounds, save

from profiles.handmade import Function, as_json, text_of, write
from support import build_text, require, run, tally


def own_lines(*arguments, source=SOURCE):
    rows = as_json("report", *arguments, "--by", "own-line")["own_lines"]
    return {row["line"]: row["instructions"] for row in rows if row["file"] == str(source)}


def test_costs_go_to_the_innermost_own_line(profile):
    expected = {
        "helper spins": 900_000,
        "through both": 400_000,
        "visit calls": 50_000,
        "second call": 20_000,
        "calls back": 14_000,
        "first call": 10_000,
    }
    found = {number: amount for number, amount in own_lines(profile).items() if amount > 100}
    assert found == {line(mark): rounds(count) for mark, count in expected.items()}
    assert own_lines(profile, "--inlined") == own_lines(profile)


def test_without_a_call_graph_only_inlining_is_followed(tmp_path):
    path = save(tmp_path / "app.tally", program())
    assert own_lines(path)[line("through both")] == rounds(100_000)
    assert "--calls" in text_of("report", path, "--by", "own-line")


def test_own_source_can_be_overridden(profile):
    assert own_lines(profile, source=LIBRARY) == {}
    assert own_lines(profile, "--own", "vendor").get(line("through both"), 0) < 10
    assert sum(own_lines(profile, "--own", "vendor", source=LIBRARY).values()) == pytest.approx(2 * 494_000, abs=100)
    assert own_lines(profile, "--not-own", "app.c") == {}


def test_a_failed_gate_names_the_line_without_being_asked():
    arguments = ("compare", "--fail-above", "1%", program(), program("-DSECOND=90000"))
    result = tally(*arguments)
    assert result.status == 1
    assert f"app.c:{line('second call')}" in result.stdout.split("Your lines that rose most")[1].splitlines()[3]
    once = tally(*arguments, "--once")
    assert (once.status, "Count both with --calls" in once.stdout) == (1, True)


def test_lines_that_only_moved_or_were_renamed_did_not_change(tmp_path):
    profiles = []
    for name, start, flags in ("old.c", "", []), ("new.c", "\n" * 30, ["-DSECOND=90000"]):
        moved = build_text(name, start + SOURCE.read_text(), "-O2", "-g", "-static", f"-I{SOURCE.parent}", *flags)
        profiles.append(
            save(tmp_path / f"{name}.tally", shutil.copy(moved, tmp_path / "app"), "--calls", "--repeatable")
        )
    (row,) = as_json("diff", *profiles, "--by", "own-line")["own_lines"]
    assert (row["old"]["line"], row["line"]) == (line("second call"), line("second call") + 30)
    assert row["change"]["instructions"] == 2 * 70_000
    assert "new.c:" in tally("diff", *profiles, "--fail-above", "1%").stdout


def test_rust_s_library_is_charged_to_the_line_that_uses_it(tmp_path):
    require("rustc")
    source = tmp_path / "main.rs"
    source.write_text(
        "fn main() {\n"
        "    let count = std::env::args().count() * 20000;\n"
        "    let words: Vec<String> = (0..count).map(spell).collect();\n"
        "    std::process::exit(words[7].len() as i32 - 1);\n"
        "}\n"
        "fn spell(number: usize) -> String { number.to_string() }\n"
    )
    run("rustc", "-O", "-g", source, cwd=tmp_path, check=True)
    report = as_json("report", save(tmp_path / "p", tmp_path / "main", "--calls"), "--by", "own-line")
    first = report["own_lines"][0]
    assert (first["file"], first["line"]) == (str(source), 6)
    assert first["instructions"] > 0.75 * report["totals"]["instructions"]


@pytest.fixture
def graphs(tmp_path):
    """_start calls main, which calls parse and draw. Both call copy, and only parse's use of it grows."""
    paths = []
    for name, start, copying in ("old", 5, 100), ("new", 8, 1100):
        own = {"_start": start, "main": 10, "parse": 20, "draw": 30, "copy": copying + 5000}
        contexts = [(None, 0, 1, (start,)), (0, 1, 1, (10,)), (1, 2, 1, (20,)), (1, 3, 1, (30,))]
        contexts += [(2, 4, 1, (copying,)), (3, 4, 1, (5000,))]
        paths.append(write(tmp_path / name, [Function(f, (cost,)) for f, cost in own.items()], contexts=contexts))
    return paths


def test_diffs_by_inclusive_cost_lead_with_the_deepest_function(graphs):
    rows = as_json("diff", *graphs, "--sort", "inclusive")["functions"]
    changes = [(row["name"], row["inclusive_change"]["instructions"], row["change"]["instructions"]) for row in rows]
    assert changes == [("copy", 1000, 1000), ("parse", 1000, 0), ("main", 1000, 0), ("_start", 1003, 3)]


def test_diffs_by_context_and_by_call_lead_with_the_deepest_call(graphs):
    rows = as_json("diff", *graphs, "--by", "context")["contexts"]
    assert [row["name"] for row in rows] == ["copy", "parse", "main", "_start"]
    assert [row["parent"] for row in rows] == [row["id"] for row in rows[1:]] + [0]
    assert (rows[0]["old"]["inclusive"]["instructions"], rows[0]["new"]["inclusive"]["instructions"]) == (100, 1100)
    calls = as_json("diff", *graphs, "--by", "call")["call_graph"]
    assert [(row["caller"], row["name"]) for row in calls] == [("parse", "copy"), ("main", "parse"), ("_start", "main")]
    assert "parse ← main ← _start  copy" in text_of("diff", *graphs)
    assert as_json("diff", graphs[0], graphs[0], "--by", "context")["contexts"] == []


def test_inclusive_diffs_need_call_graphs(graphs, tmp_path):
    flat = write(tmp_path / "flat", [Function("main", (10,))])
    for option in ("--sort", "inclusive"), ("--by", "context"):
        result = tally("diff", graphs[0], flat, *option)
        assert (result.status, "--calls" in result.stderr) == (2, True)


def test_sites_leave_the_tree_of_functions_as_it_is(tmp_path):
    text = """
        int odd(int);
        int even(int n) { return n < 2 ? n : odd(n - 1) + even(n - 2) + odd(n / 2); }
        int odd(int n) { return n < 2 ? n : even(n - 1) + odd(n - 2) + odd(n / 3); }
        int main(void) { return even(12) + odd(9) + even(5) == 0; }
    """

    def count(*arguments):
        return json.loads(tally("count", "--json", "-", *arguments).stdout)

    command = ["--calls", "--repeatable", "--by", "context", build_text("mutual.c", text, "-O0", "-g", "-static")]
    with_sites = count("-o", tmp_path / "p", *command)
    without = count(*command)
    assert (with_sites["call_graph"], with_sites["contexts"]) == (without["call_graph"], without["contexts"])
