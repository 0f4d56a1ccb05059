"""Names of JIT code: from a small JIT whose counts are arithmetic, and from real runtimes."""

import csv
from pathlib import Path

import pytest

from support import build, build_text, count, require, run, tally

NAMES = ("first", "second", "third")
BITCODE = """
__attribute__((noinline)) int step(int n) {
    return n + 1;
}
int main(void) {
    int n = 0;
    while (n < 1000) n = step(n);
    return 0;
}
"""


def count_and_tidy(*command, **options):
    counted = count(*command, **options)
    for process in counted.report["processes"]:
        for name in ("perf-{}.map", "jit-{}.dump"):
            Path("/tmp", name.format(process["pid"])).unlink(missing_ok=True)
    assert counted.status == 0
    return counted


def jit_functions(counted, image="[jit]"):
    return {row["name"]: row["instructions"] for row in counted.report["functions"] if row["image"] == image}


def small_jit():
    return build(Path(__file__).with_name("jit.c"), "-O1")


@pytest.mark.parametrize(
    ("kind", "timing"),
    [(kind, timing) for kind in ("map", "dump") for timing in ("prompt", "buffered", "same")]
    + [("gdb", "prompt"), ("gdb", "same")],
)
def test_a_reused_address_keeps_its_own_names(kind, timing, tmp_path):
    objects = [build_text("object.s", f"{name}: .skip 14; .size {name}, 14\n", "-c") for name in NAMES]
    counted = count_and_tidy(small_jit(), kind, timing, *objects, cwd=tmp_path)
    rounds = (100, 100, 100) if timing == "same" else (100, 200, 300)
    assert jit_functions(counted) == {name: 3 * n + 3 for name, n in zip(NAMES, rounds, strict=True)}
    assert counted.report["warnings"] == []


def test_unnamed_code_is_its_own_image():
    assert jit_functions(count(small_jit(), "none"), "[anonymous jit]") == {"[unknown]": 3 * 600 + 9}


@pytest.mark.parametrize(("age", "image"), [("now", "[jit]"), ("yesterday", "[anonymous jit]")])
def test_a_map_that_another_process_wrote_is_used_unless_stale(age, image):
    script = f'(echo 0 7fffffffffff all >/tmp/perf-$$.map; sleep 0.2; touch -d {age} /tmp/perf-$$.map) & exec "$@"'
    source = f'#define main jit\n#include "{Path(__file__).with_name("jit.c")}"\n#undef main\n#include <sys/wait.h>\n'
    program = build_text("waits.c", source + "int main(int n, char **words) { wait(0); return jit(n, words); }")
    counted = count_and_tidy("sh", "-c", script, "sh", program, "none")
    assert sum(jit_functions(counted, image).values()) == 3 * 600 + 9


def bitcode():
    require("clang", "lli")
    return build_text("program.c", BITCODE, "-c", "-emit-llvm", "-g", compiler="clang")


@pytest.mark.parametrize("kind", ["mcjit", "orc", "orc-lazy"])
def test_lli_needs_no_flag(kind, tmp_path):
    counted = count_and_tidy("lli", f"-jit-kind={kind}", bitcode(), env={"JITDUMPDIR": tmp_path})
    rows = {row["name"]: row for row in counted.report["functions"] if row["image"] == "[jit]"}
    assert (rows["step"]["returns"], rows["main"]["calls"]) == (1000, 1000)


def test_lli_has_source_lines(tmp_path):
    options = ("--by", "line", "--only-image", "*jit*", "--format", "csv")
    result = tally("count", *options, "lli", "-jit-kind=mcjit", bitcode(), env={"JITDUMPDIR": tmp_path})
    rows = [row for row in csv.DictReader(result.stderr.splitlines()) if row["returns"] == "1000"]
    assert [(row["function"], Path(row["file"]).name, row["line"]) for row in rows] == [("step", "program.c", "3")]


@pytest.mark.parametrize("flag", ["--perf-basic-prof", "--perf-prof"])
def test_node(flag, tmp_path):
    require("node")
    script = "function hot(n) { let s = 0; for (let i = 0; i < n; i++) s ^= i * i & 255; return s }"
    counted = count_and_tidy("node", flag, "-e", f"{script}; for (let i = 0; i < 300; i++) hot(1e5)", cwd=tmp_path)
    assert sum(total for name, total in jit_functions(counted).items() if "hot" in name) > 300 * 100_000


def test_a_jitdump_has_source_lines(tmp_path):
    require("node")
    (tmp_path / "hot.js").write_text("""function hot(n) {
        let s = 1;
        for (let i = 0; i < n; i++)
            s = (s + i) % (n - i + 1);
        return s;
    }
    for (let i = 0; i < 300; i++) hot(1e4)""")
    options = ("--by", "line", "--only-image", "*jit*", "--format", "csv", "--sort", "divisions")
    result = tally("count", *options, "node", "--perf-prof", "--single-threaded", "hot.js", cwd=tmp_path)
    row = next(csv.DictReader(result.stderr.splitlines()))
    assert (Path(row["file"]).name, row["line"]) == ("hot.js", "4")


def test_beam(tmp_path):
    require("erl", "erlc")
    (tmp_path / "hot.erl").write_text("-module(hot). -export([spin/1]). spin(0) -> ok; spin(N) -> spin(N - 1).")
    run("erlc", "hot.erl", cwd=tmp_path, check=True)
    counted = count_and_tidy("erl", "+JPperf", "map", "-noshell", "-eval", "hot:spin(1000000), halt().", cwd=tmp_path)
    assert sum(total for name, total in jit_functions(counted).items() if "hot:spin/1" in name) > 5 * 1_000_000


def test_java_writes_its_map_at_exit(tmp_path):
    require("java", "javac")
    (tmp_path / "Hot.java").write_text(
        "class Hot { static volatile int sum; static void spin() { for (int i = 0; i < 1000; i++) sum = i; }"
        "public static void main(String[] words) { for (int i = 0; i < 20000; i++) spin(); } }"
    )
    run("javac", "Hot.java", cwd=tmp_path, check=True)
    flags = ("-XX:+UnlockDiagnosticVMOptions", "-XX:+DumpPerfMapAtExit", "-Xbatch")
    counted = count_and_tidy("java", *flags, "Hot", cwd=tmp_path)
    assert sum(total for name, total in jit_functions(counted).items() if "Hot." in name) > 10_000_000
