"""`--only-in` counts a function wherever it was inlined."""

from pathlib import Path

import pytest

from support import BUILD, build, build_text, count, require, run, tally

HERE = Path(__file__).parent


@pytest.fixture(scope="module", params=["g++", "clang++"])
def program(request):
    require(request.param)
    return build(HERE / "inlined.cpp", "-O2", "-g", "-pthread", "-Wl,-z,now", compiler=request.param)


def rounds(counted):
    """Of `spin` and of `idle`."""
    rows = {row["name"]: row["conditional_branches"] for row in counted.report["functions"]}
    return tuple(sum(value for name, value in rows.items() if name.startswith(each)) for each in ("spin", "idle"))


@pytest.mark.parametrize("case", ["plain", "tail_call", "recursion", "exception", "thread"])
def test_a_copy_holds_what_it_calls(program, case, mode):
    assert rounds(count(program, case, options=["--only-in", f"{case}::chosen"], env=mode, check=True)) == (30000, 0)


def test_a_copy_holds_its_own_code_though_the_host_was_translated_before(program):
    count(program, "plain", options=["--only-in", "main"], check=True)
    counted = count(program, "plain", options=["--only-in", "plain::chosen"], check=True)
    assert counted.totals["conditional_branches"] == 300 * 1100


def test_copies_within_copies_have_their_rows(program):
    report = count(program, "nested", options=["--only-in", "nested::chosen*"], check=True).report
    assert {row["name"].removesuffix("()"): row["conditional_branches"] for row in report["regions"]} == {
        "nested::chosen*": 300 * 100,
        "nested::chosen": 300 * 70,
        "nested::chosen_inner": 300 * 60,
    }


def test_the_gate_follows_a_function_into_its_caller():
    text = """
    #include "spin.h"
    static KIND void bench(void) { spin(ROUNDS); __asm__(""); }
    int main(void) { bench(); idle(1000000); }"""
    old, same, worse = (
        build_text("bench.c", text, "-O2", "-g", f"-I{HERE}", f"-DKIND={kind}", f"-DROUNDS={size}")
        for kind, size in [("NOT_INLINED", 10000), ("inline", 10000), ("inline", 11000)]
    )
    statuses = [tally("compare", "--only-in", "bench", "--fail-above", "1%", old, new).status for new in (same, worse)]
    assert statuses == [0, 1]


@pytest.mark.parametrize("flags", ["", "-s -w"], ids=["DWARF", "stripped"])
def test_a_copy_in_go(flags, tmp_path):
    require("go")
    (tmp_path / "main.go").write_text("""package main
    var sink int
    //go:noinline
    func inside(depth int) { if depth > 0 { inside(depth - 1) }; sink++ }
    //go:noinline
    func outside() { sink++ }
    func chosen() { inside(9999) }
    func main() { for i := 0; i < 3; i++ { outside(); chosen(); outside() } }""")
    env = {"GOCACHE": BUILD / "tests" / "go"}
    run("go", "build", "-ldflags", flags, "main.go", cwd=tmp_path, env=env, check=True, timeout=180)
    counted = count(tmp_path / "main", options=["--only-in", "main.chosen"], check=True)
    assert counted.function("main.inside")["returns"] == 3 * 10000
    assert not {row["name"] for row in counted.report["functions"]} & {"main.outside", "main.chosen"}
