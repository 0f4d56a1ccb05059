"""`tally diff` and its gate."""

import csv
import io
import re

import pytest

from profiles.handmade import Function, as_json, changes, refusal, text_of, write
from support import tally


@pytest.fixture
def pair(tmp_path):
    def make(old, new, old_options=None, new_options=None):
        sides = [[Function("f", side)] if isinstance(side, tuple) else side for side in (old, new)]
        return (
            write(tmp_path / "old.tally", sides[0], **(old_options or {})),
            write(tmp_path / "new.tally", sides[1], **(new_options or {})),
        )

    return make


def test_functions_explain_the_change(pair):
    files = pair(
        [Function("same", (50,)), Function("grew", (100, 7)), Function("gone", (30,))],
        [Function("fresh", (5,)), Function("grew", (300, 4)), Function("same", (50,))],
    )
    diff = as_json("diff", *files)
    assert diff["change"] == {"instructions": 175, "loads": -3, "stores": 0, "branches": 0}
    assert changes(diff["functions"]) == [("grew", 200), ("gone", -30), ("fresh", 5)]
    assert [row["status"] for row in diff["functions"]] == ["changed", "vanished", "new"]
    text = text_of("diff", *files)
    assert text.startswith("+97.22% instructions (+175)\n")
    assert re.search(r"\+200 +\+200.00% +100 +300 +app +grew\n +-30 +vanished +30 +app +gone\n", text)
    assert "same" not in text
    assert "| +200 | +200.00% | 100 | 300 | `app` | `grew` |" in text_of("diff", *files, "--format", "markdown")
    rows = csv.DictReader(io.StringIO(text_of("diff", *files, "--format", "csv")))
    assert [(row["instructions"], row["loads"]) for row in rows] == [("200", "-3"), ("-30", "0"), ("5", "0")]


def test_a_tiny_change_is_not_rounded_away(pair):
    assert text_of("diff", *pair((10**9,), (10**9 + 1,))).startswith("+0.0000001% instructions (+1)")
    assert text_of("diff", *pair((7,), (7,))).startswith("No change in instructions")


@pytest.mark.parametrize(
    ("old", "new", "name"),
    [
        ("parse.isra.0", "parse.constprop.3.isra.1", "parse"),
        ("parse.llvm.8812", "parse.__uniq.2977.llvm.1", "parse"),
        ("step.3", "step.5.cold", "step"),
        ("main._omp_fn.0", "main._omp_fn.1", "main._omp_fn"),
        ("JS:*fib /src/a.js:1:13", "JS:^fib /src/a.js:2:9", "JS:fib /src/a.js"),
        ("LazyCompile:~get x node:path:94:25", "JS:+'get x node:path:95:25", "JS:get x node:path"),
        ("JS:* /base/a.js:1:1", "JS:~ /head/a.js:1:1", "JS: /head/a.js"),
        ("py::work:/src/old.py", "py::work:/src/new.py", "py::work:/src/new.py"),
        ("parse.part.0.cold", "parse.lto_priv.2", "parse"),
        ("A::f(int) [clone .isra.0] [clone .cold]", "A::f(int)", "A::f(int)"),
        ("core::fmt::write::h0123456789abcdef", "core::fmt::write::hfedcba9876543210.llvm.7", "core::fmt::write"),
        ("app[1a2b3c4d5e6f]::run", "app[99887766554433]::run", "app::run"),
    ],
)
def test_names_match_across_builds(pair, old, new, name):
    assert changes(as_json("diff", *pair([Function(old, (10,))], [Function(new, (11,))]))["functions"]) == [(name, 1)]


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("main.func1", "main.func2"),
        ("main.func1.1", "main.func1.2"),
        ("main.init.0", "main.init.1"),
        ("JS:*f /a.js:1:1", "JS:*g /a.js:1:1"),
        ("f(int)", "f(long)"),
        ("io.part.Read", "io"),
        ("runtime.clone", "runtime.part"),
    ],
)
def test_different_functions_stay_apart(pair, old, new):
    assert len(as_json("diff", *pair([Function(old, (10,))], [Function(new, (11,))]))["functions"]) == 2


def test_namesakes_in_scripts_that_moved_stay_apart(pair):
    def functions(folder, *costs):
        return [
            Function(f"JS:*run /{folder}/{name}/index.js:1:1", (n,), "[jit]")
            for name, n in zip("ab", costs, strict=True)
        ]

    rows = as_json("diff", *pair(functions("base", 10, 500), functions("head", 12, 499)))["functions"]
    assert changes(rows) == [("JS:run /head/a/index.js", 2), ("JS:run /head/b/index.js", -1)]


def test_images_match_across_names(pair):
    files = pair(
        [Function("main", (100,), "app-v1"), Function("main", (9,), "sh"), Function("z", (20,), "libz.so.1.2")],
        [Function("main", (9,), "sh"), Function("main", (103,), "rewrite"), Function("z", (21,), "libz.so.1.3")],
    )
    assert changes(as_json("diff", *files)["images"]) == [("rewrite", 3), ("libz.so.1.3", 1)]


@pytest.mark.parametrize(
    ("new_build", "expected"),
    [("aa", [("b+0x10", 5), ("b+0x20", -1)]), ("bb", [("(functions without names)", 4)])],
)
def test_addresses_are_compared_only_within_one_build(pair, new_build, expected):
    files = pair(
        [Function("a+0x10", (10,), "a"), Function("a+0x20", (10,), "a")],
        [Function("b+0x10", (15,), "b"), Function("b+0x20", (9,), "b")],
        {"images": {"a": ("executable", "aa")}},
        {"images": {"b": ("executable", new_build)}},
    )
    assert changes(as_json("diff", *files)["functions"]) == expected


def test_jit_code_is_shown_apart(pair):
    files = pair(*([Function("sieve", (n,), "[jit]"), Function("select", (2 * n,), "libLLVM.so")] for n in (9, 5)))
    assert re.search(r"the JIT compiled:.* sieve\n\nIn the compiler.* select\n", text_of("diff", *files), re.DOTALL)
    assert as_json("diff", *files, "--exclude-image", "libLLVM*")["change"]["instructions"] == -4


def test_lines_are_matched_across_an_edit(pair):
    def function(name, folder, lines):
        return Function(name, code=[(line, "90", f"{folder}/a.c", line, (n,)) for line, n in lines.items()])

    files = pair(
        [function("edited", "/base", {1: 1, 2: 50, 3: 700, 4: 1}), function("below", "/base", {8: 5, 9: 60})],
        [function("edited", "/head", {1: 1, 2: 50, 3: 33, 4: 700, 5: 1}), function("below", "/head", {9: 5, 10: 62})],
    )
    rows = as_json("diff", *files, "--by", "line")["lines"]
    assert [(row["function"], row["new"]["line"], row["change"]["instructions"]) for row in rows] == [
        ("edited", 3, 33),
        ("below", 10, 2),
    ]


def test_different_conditions_are_named(pair):
    old = {"facts": {"cpu": "AMD EPYC", "libc": "libc.so.6 aa", "mode": "native"}}
    new = {"facts": {"cpu": "Intel Xeon", "libc": "libc.so.6 bb", "mode": "native"}}
    cpu, libc = as_json("diff", *pair((1,), (1,), old, new))["warnings"]
    assert re.search("CPU identities.*AMD EPYC.*Intel Xeon", cpu)
    assert re.search("libc builds.*aa.*bb", libc)


@pytest.mark.parametrize(
    ("limit", "most"),
    [
        ("1%", 1000),
        ("1 %", 1000),
        (" +1% ", 1000),
        ("0,5%", 500),
        ("0.5%", 500),
        (".5%", 500),
        ("0,001%", 1),
        ("0.07%", 70),
        ("0", 0),
        ("+25", 25),
        ("instructions=2%", 2000),
        ("instructions:2%", 2000),
    ],
)
def test_the_limit_is_exact(pair, limit, most):
    assert tally("diff", *pair((100_000,), (100_000 + most,)), "--fail-above", limit).status == 0
    assert tally("diff", *pair((100_000,), (100_001 + most,)), "--fail-above", limit).status == 1


@pytest.mark.parametrize(
    ("limit", "cause"),
    [
        ("1", "has no unit; write 1%"),
        ("0.01", "has no unit; write 0.01%"),
        ("1,000%", "decimals or thousands"),
        ("-1%", "not a limit"),
        ("", "not a limit"),
        ("%", "not a limit"),
        ("nan%", "not a limit"),
        ("1%%", "not a limit"),
        ("9" * 30 + "%", "too many digits"),
        ("cycles=1%", "no event 'cycles'"),
    ],
)
def test_a_doubtful_limit_is_refused(pair, limit, cause):
    assert cause in refusal("diff", *pair((100,), (100,)), "--fail-above", limit)


@pytest.mark.parametrize(("limit", "status"), [("1%", 0), ("loads=10%", 0), ("loads=9%", 1), ("any=50%", 1)])
def test_the_gate_takes_any_event(pair, limit, status):
    assert tally("diff", *pair((100, 10, 0), (90, 11, 1)), "--fail-above", limit).status == status


def test_the_gate_does_not_depend_on_how_the_report_is_sorted(pair):
    assert tally("diff", *pair((100, 10), (200, 10)), "--fail-above", "1%", "--sort", "loads").status == 1


def test_a_region_fails_the_gate_though_the_total_fell(pair):
    files = pair(
        (1000,), (900,), {"regions": [("parse", 1, (100,))]}, {"regions": [("parse", 1, (102,)), ("new", 1, (5,))]}
    )
    diff = as_json("diff", *files, "--fail-above", "1%", status=1)
    assert diff["gate"] == {
        "passed": False,
        "failures": [
            {"scope": "region", "name": "parse", "event": "instructions", "limit": "1%", "old": 100, "new": 102}
        ],
    }


@pytest.mark.parametrize("regions", [[], [("parse", 0, ())]])
def test_a_region_that_never_ran_is_an_error(pair, regions):
    files = pair((1000,), (900,), {"regions": [("parse", 1, (100,))]}, {"regions": regions})
    assert "'parse' never ran" in refusal("diff", *files, "--fail-above", "1%")


def test_opcodes_are_gated_on_their_cost_per_execution(pair):
    old = {"opcodes": [("ADD", 10, (50,)), ("CALL", 10, (200,))]}
    new = {"opcodes": [("ADD", 30, (150,)), ("CALL", 5, (110,))]}
    files = pair((1000,), (1000,), old, new)
    failures = as_json("diff", *files, "--fail-above", "1%", status=1)["gate"]["failures"]
    assert [(row["name"], row["old"], row["new"]) for row in failures] == [("CALL", 100, 110)]
    assert re.search(r"-5 +20.00 +22.00 +20.00 +22.00 +CALL\n.* \+20 +5.00 +5.00 .* ADD", text_of("diff", *files))


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"complete": False, "warnings": ["a child ran bare"]}, "incomplete: a child ran bare"),
        ({"status": 3}, "exited with status 3"),
        ({"status": -11}, "killed by signal 11"),
        ({"events": ["ir_instructions"]}, "no event in common"),
        ({"events": ["instructions"], "sources": {"instructions": "sampled"}}, "no event in common"),
    ],
)
def test_a_bad_run_is_never_a_pass(pair, options, cause):
    assert cause in refusal("diff", *pair((100,), (1,), None, options), "--fail-above", "1%")
    assert cause in refusal("diff", *pair((100,), (1,), options))


def test_an_expected_failure_can_be_accepted(pair):
    assert tally("diff", *pair((1,), (1,), {"status": 1}, {"status": 1}), "--ignore-failure").status == 0


def test_an_empty_selection_is_never_a_pass(pair):
    files = pair([Function("f", (9,), "one")], [Function("f", (9,), "two")])
    assert "new.tally: the filters select nothing" in refusal(
        "diff", *files, "--only-image", "one", "--fail-above", "1%"
    )


@pytest.mark.parametrize(("shift", "is_real"), [(22, False), (24, True)])
def test_noise_is_told_from_change(pair, shift, is_real):
    # Each mean has a variance of 50, so t = shift / 10; with 8 degrees of freedom it must pass 2.306.
    runs = [980, 990, 1000, 1010, 1020]
    files = pair((1000,), (1000 + shift,), {"runs": runs}, {"runs": [run + shift for run in runs]})
    diff = as_json("diff", *files)
    assert diff["beyond_noise"]["instructions"] is is_real
    assert diff["old"]["events"][0]["spread"] == 40


def test_an_empty_profile_is_never_a_pass(pair):
    assert "nothing was measured" in refusal("diff", *pair((100,), (0,)), "--fail-above", "1%")


@pytest.mark.parametrize("moved", [0, 600])
def test_an_added_line_is_not_taken_for_one_inlined_from_far_above(tmp_path, moved):
    def profile(name, amounts, shift):
        code = [(0x1000 + line, "90", "/src/table.c", line + shift, (amount,)) for line, amount in amounts.items()]
        return write(tmp_path / name, [Function("get", code=code)])

    old = profile("old", {110: 99, 111: 643, 729: 352, 731: 99}, 0)
    new = profile("new", {110: 148, 111: 594, 730: 1057, 731: 352, 733: 99}, moved)
    rows = as_json("diff", old, new, "--by", "line")["lines"]
    found = [(row["new"]["line"] - moved, row["status"], row["change"]["instructions"]) for row in rows]
    assert found == [(730, "new", 1057), (110, "changed", 49), (111, "changed", -49)]
