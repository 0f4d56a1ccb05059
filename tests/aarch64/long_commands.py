"""Each command, and real programs, on the emulated machine."""

import collections
import json
import os
import re
import struct

import pytest

from aarch64.guest import COUNTING, INSTALLED, IS_NATIVE, LARGE_PAGES, PROGRAMS, SERVER, cross, cross_text
from calls.graph import check_graph
from engine.test_sandboxes import REFUSE
from script.scripts import HERE as SCRIPTS
from script.scripts import assert_works, functions_of, lines_of
from support import build_text, require, run, tally


@pytest.fixture
def guest(guests):
    return guests(SERVER)


@pytest.fixture
def sample():
    return cross(PROGRAMS / "sample.c", "-O1", "-g", "-pthread", "-mbranch-protection=standard")


def spins(*rounds):
    return sum(2 * each + 1 for each in rounds)


@pytest.mark.parametrize(("chosen", "rounds"), [("returning", 10), ("leaping", 20), ("handler", 30)])
def test_only_in(guest, sample, chosen, rounds):
    assert guest.count(sample, options=["--only-in", chosen]).function("spin")["instructions"] == spins(rounds)


def test_an_exception_leaves_the_function(guest):
    text = """
        volatile int sink;
        extern "C" __attribute__((noinline)) void after() { sink = 1; }
        extern "C" __attribute__((noinline)) void chosen() { throw 1; }
        int main() { try { chosen(); } catch (int) { after(); } }"""
    program = cross_text("throw.cc", text, "-O1", compiler="aarch64-linux-gnu-g++")
    names = {row["name"] for row in guest.count(program, options=["--only-in", "chosen"]).report["functions"]}
    assert {"chosen", "__cxa_throw"} <= names
    assert not {"after", "main"} & names


def test_markers(guest, sample):
    (region,) = guest.count(sample).report["regions"]
    assert (region["name"], region["conditional_branches"], region["calls"]) == ("marked", 400, 1)


def test_calls(guests, sample):
    report = guests(LARGE_PAGES).count(sample, options=["--calls", "--by", "context"]).report
    check_graph(report)
    names = {row["id"]: row["name"] for row in report["contexts"]}
    found = {names[row["parent"]]: row["instructions"] for row in report["contexts"] if row["name"] == "spin"}
    assert found == {"returning": spins(10), "leaping": spins(20), "handler": spins(30), "main": spins(100, 200, 400)}


def test_cache_and_cycles(guest, sample):
    counted = guest.count(sample, options=["--cache", "--cycles"])
    assert counted.function("sweep")["d1_read_misses"] == 1000
    spin = counted.function("spin")
    assert spin["conditional_branches"] <= spin["estimated_cycles"] <= 3 * spin["conditional_branches"]


def test_a_serial_run_repeats_on_other_processors(guests, sample):
    options = ["--repeatable", "--schedule", "serial"]
    runs = [guests(hardware).count(sample, "threads", options=options) for hardware in (SERVER, SERVER, COUNTING)]
    assert runs[0].status == 0
    assert [(each.stdout, each.totals) for each in runs[1:]] == [(runs[0].stdout, runs[0].totals)] * 2


def test_saved_translations(guest):
    """The emulated PMU would show the gain; what matters here is that nothing changes."""
    env = {"TALLY_TRANSLATIONS": "saved"}  # files of the shared folder cannot be mapped
    runs = [guest.count("sqlite3", ":memory:", "select 6 * 7", options=["--repeatable"], env=env) for _ in range(3)]
    assert [(each.stdout, each.totals) for each in runs] == [("42\n", runs[0].totals)] * 3
    assert guest.shell("find saved -type f -size +100k").stdout


def test_compare_bench_valgrind_and_sample(guests, sample):
    guest = guests(COUNTING)
    assert guest.run("tally", "compare", "--fail-above", "0%", sample, sample).status == 0
    suite = guest.shell(f"echo 'benchmarks: [{{name: one, run: {sample}}}]' >tally.yaml && tally bench 2>&1")
    assert suite.status == 0 and re.search(r" 402.00 +1 +one/marked", suite.stdout)  # its branches
    valgrind = guest.shell(f"tally valgrind --tool=callgrind --toggle-collect=spin {sample} && cat callgrind.out.*")
    assert re.search(rf"^(summary|totals): {spins(10, 20, 30, 100, 200, 400)}$", valgrind.stdout, re.MULTILINE)
    busy = cross_text("busy.c", "int main(void) { for (volatile int i = 0; i < 20000000; i++) {} }", "-O1")
    assert guest.json_of("sample", "--", busy).report["functions"][0]["name"] == "main"


def test_opcodes(guest):
    result = guest.shell("tally opcodes -- lua5.4 -e 'local x = 0; for i = 1, 4321 do x = ~x end' 2>&1")
    assert re.search(r"4,321 .*BNOT", result.stdout)


def test_a_python_script(guest):
    command = ["python3", "-S", SCRIPTS / "shapes.py"]
    traced = json.loads(guest.run(*command, "2", "trace").stdout)
    counted = guest.count(*command, "20000", options=["--script"], timeout=900)
    functions = functions_of(counted, SCRIPTS / "shapes.py")
    traced["calls"]["work"] += 1  # the thread is not traced
    assert {name: functions[name]["call_count"] for name in traced["calls"]} == traced["calls"]
    assert set(traced["lines"]) <= set(lines_of(counted, SCRIPTS / "shapes.py"))
    assert_works(functions, {"catch": 3, "called_from_c": 5, "consume": 4, "drive": 2})


def test_a_lua_script(guest):
    command = ["lua5.4", SCRIPTS / "shapes.lua"]
    traced = json.loads(guest.run(*command, "2", "trace").stdout)
    functions = functions_of(guest.count(*command, "50000", options=["--script"]), SCRIPTS / "shapes.lua")
    del functions["<main chunk>"]
    assert {row["line"]: row["call_count"] for row in functions.values()} == collections.Counter(traced["calls"])
    assert_works(functions, {"catch": 3, "called_from_c": 6, "consume": 4})


def test_allocations_with_the_system_heap_and_with_tallys(guest):
    text = "#include <stdlib.h>\nint main(void) { for (int i = 1; i <= 100; i++) free(malloc(i)); }"
    program = cross_text("blocks.c", text, "-O0")
    for preload in [], ["env", f"LD_PRELOAD={INSTALLED}/tally-heap.so"]:
        counted = guest.count(*preload, program, options=["--allocations"])
        assert counted.outcome == (0, "") and counted.stderr == ""
        assert [counted.function("main")[event] for event in ("allocations", "allocated_bytes")] == [100, 5050]


def test_the_relay_reads_every_log(guest):
    """The machine has two cores, and the loop fills the log many times with no system call between."""
    text = """
        static _Alignas(64) volatile char bytes[4000 * 64];
        int main(void) { for (int i = 0; i < 500; i++) for (int j = 0; j < 4000; j++) bytes[j * 64]; }"""
    counted = guest.count(cross_text("sweeps.c", text, "-O1"), options=["--cache"])
    assert counted.function("main")["d1_read_misses"] == 500 * 4000


@pytest.mark.skipif(IS_NATIVE, reason="it needs two architectures")
def test_a_profile_crosses_to_this_machine(guest, sample, tmp_path):
    profile = guest.exchange / "arm.tally"
    assert guest.run("tally", "count", "-q", "-o", guest.shared / profile.name, "--", sample).status == 0
    assert re.search(r"\b760 .*subs", tally("annotate", profile, "spin", check=True).stdout)
    tally("count", "-q", "-o", tmp_path / "own.tally", "--", build_text("empty.c", "int main(void) {}"), check=True)
    difference = tally("diff", tmp_path / "own.tally", profile)
    assert "aarch64" in difference.stdout + difference.stderr


DUMPER = """
#include <unistd.h>
static long word;
int main(void) {
    for (int i = 0; i < 1000; i++) {
        __asm__ volatile("1: ldxr x16, [%0]; add x16, x16, 1; b 2f; 2: stxr w18, x16, [%0]; cbnz w18, 1b;"
                         "3: ldaxp x17, x18, [sp]; stlxp w16, x17, x18, [sp]; cbnz w16, 3b"
                         : : "r"(&word) : "x16", "x17", "x18", "memory");
    }
    char *cache = (char *)0x7fe00000 - (128 << 20); /* cold code, and traces 48 MiB on */
    return write(1, cache, 1 << 20) < 0 || write(1, cache + (48 << 20), 1 << 20) < 0;
}
"""


@pytest.mark.parametrize("options", [[], ["--calls", "--cache"], ["--schedule", "serial"]], ids=" ".join)
def test_nothing_comes_between_an_exclusive_load_and_its_store(guest, options):
    """The manual promises progress only with no other access, call or indirect branch between them."""
    counted = guest.count(cross_text("dumper.c", DUMPER, "-O1"), options=options, env={"TALLY_TRANSLATIONS": "off"})
    words = struct.unpack(f"{2 << 18}I", os.fsencode(counted.stdout))
    stores = [i for i, word in enumerate(words) if word & 0xFFC00000 == 0xC8000000 and word >> 5 & 31 != 18]
    assert counted.status == 0 and min(stores) < len(words) / 2 < max(stores)
    for store in stores:
        load = store - 1
        while words[load] >> 24 in (0xCA, 0xB5):  # eor, and a cbnz that gives up
            load -= 1
        assert words[load] & 0xFFC003E0 == words[store] & 0xFFC003E0 | 1 << 22
        assert store - load <= 5


def test_lookups_synchronise_only_where_membarrier_is_refused(guest):
    isb, br_x16 = 0xD5033FDF, 0xD61F0200
    refuse = cross_text("refuse.c", REFUSE.replace("CALL", "SYS_membarrier"))
    for prefix in [], [refuse]:
        dump = guest.run(*prefix, INSTALLED / "tally", "count", "-q", cross_text("dumper.c", DUMPER, "-O1")).stdout
        words = struct.unpack(f"{2 << 18}I", os.fsencode(dump))
        lookups = [words[i : i + 4] for i, word in enumerate(words) if word & 0xFF00001F == 0xB5000011]  # cbnz x17
        assert {isb in lookup for lookup in lookups if br_x16 in lookup} == {bool(prefix)}


PROGRAM_LINES = {
    "bash": "bash -c 'trap \"echo got\" USR1; kill -USR1 $$; for i in 1 2 3; do echo $i | tr 1-3 a-c; done'",
    "xz": "sh -c 'head -c 100000 /bin/bash | xz -T2 --block-size=40000 | tee packed | xz -d | md5sum; md5sum packed'",
    "sqlite3": "sqlite3 :memory: 'with recursive n(i) as (select 1 union all select i + 1 from n where i < 20000) "
    "select sum(i * i % 7), max(hex(i)) from n'",
    "python3": "python3 -S -c 'import threading as t; s = []; a = t.Thread(target=lambda: s.extend(i ** 3 for i in "
    "range(20000))); a.start(); a.join(); print(sum(s))'",
    "gcc": "sh -c 'echo \"int f(int n) { return n < 2 ? n : f(n - 1) + f(n - 2); }\" | gcc -O2 -S -xc - -o -'",
    "luajit": "luajit -e 'local s = 0; for i = 1, 3e5 do s = s + (i % 3 == 0 and i or math.ceil(i / 7)) end; print(s)'",
    "node": "node -e 'let s = 0; for (let i = 0; i < 3e6; i++) s = (s * 31 + i) | 0; console.log(s)'",
}


@pytest.mark.parametrize("name", PROGRAM_LINES)
def test_a_real_program_gives_its_bare_output(guests, name):
    guest = guests(LARGE_PAGES if name in ("bash", "luajit") else SERVER)
    bare = guest.shell(PROGRAM_LINES[name])
    counted = guest.shell(f"tally count -q --json {guest.shared}/real.json -- {PROGRAM_LINES[name]}", timeout=900)
    assert bare.status == 0 and bare.stdout
    assert counted.outcome == bare.outcome
    assert json.loads((guest.exchange / "real.json").read_text())["complete"]


GO = """package main

import ("fmt"; "runtime")

//go:noinline
func depth(n int) int { if n == 0 { return 0 }; return depth(n-1) + 1 }

//go:noinline
func failing() { panic(1) }

//go:noinline
func after() { runtime.Gosched() }

//go:noinline
func recovering() { defer func() { recover() }(); failing() }

func main() {
    recovering()
    after()
    results := make(chan int)
    for i := 0; i < 8; i++ { go func() { runtime.GC(); results <- depth(5000) }() }
    sum := 0
    for i := 0; i < 8; i++ { sum += <-results }
    fmt.Println(sum)
}
"""


@pytest.mark.parametrize("options", [[], ["--only-in", "main.depth", "--only-in", "main.failing"]], ids=" ".join)
def test_go(guest, options):
    require("go")
    folder = guest.exchange
    (folder / "main.go").write_text(GO)
    run("go", "build", "-o", "go", "main.go", cwd=folder, env={"GOARCH": "arm64"}, check=True, timeout=600)
    counted = guest.count(guest.shared / "go", options=options)
    assert counted.outcome == (0, "40000\n")
    assert counted.function("main.depth")["returns"] == 8 * 5001
    names = {row["name"] for row in counted.report["functions"]}
    assert ("main.after" in names, "main.failing" in names) == (not options, True)
