"""`--only-in`: a function and all that it calls, by arithmetic."""

import json
import re
from pathlib import Path

import pytest

from support import EVENTS, FREESTANDING, build, build_text, count, run, tally

HERE = Path(__file__).parent
TAIL_CALLS = """
    .macro function name
    .type \\name, @function
    \\name:
    .endm
    .globl _start
    function _start
        mov $1000, %ebx
    1:  call chosen
        call other
        call shared
        dec %ebx
        jnz 1b
        mov $60, %eax; xor %edi, %edi; syscall
    function other
        nop
        jmp chosen
    function chosen
        push %rbx
        call shared
        pop %rbx
        jmp shared
    function shared
        nop
        ret
"""
NAMES = """
#include "spin.h"
#include <string>
namespace space {
NOT_INLINED void overloaded(int) { spin(1); }
NOT_INLINED void overloaded(char) { spin(2); }
template <class T> NOT_INLINED T generic(T value) { spin(4); return value; }
NOT_INLINED std::string tagged() { spin(8); return {}; }
NOT_INLINED void unused() {}
}
extern "C" void copied() __asm__("copied.isra.0");
NOT_INLINED void copied() { spin(16); }
extern "C" void cloned() __asm__("_ZN5space10overloadedEc.constprop.0");
NOT_INLINED void cloned() { spin(32); }
int main() {
    space::overloaded(1); space::overloaded('c'); space::generic(1); space::tagged(); copied(); cloned(); idle(1);
}
"""


def only_in(*patterns):
    return [word for pattern in patterns for word in ("--only-in", pattern)]


def names_program():
    return build_text("names.cpp", NAMES, "-O1", f"-I{HERE}")


def check_sums(report):
    for rows in ("images", "functions", "threads", "processes"):
        assert {event: sum(row[event] for row in report[rows]) for event in EVENTS} == report["totals"]
    rows = [row for row in report["regions"] if not row["name"].endswith("(other threads)")]
    assert all({event: row[event] for event in EVENTS} == report["totals"] for row in rows)


def test_tail_calls_in_and_out(mode):
    counted = count(build_text("tail.s", TAIL_CALLS, *FREESTANDING), options=only_in("chosen"), env=mode)
    rows = {row["name"]: row["instructions"] for row in counted.report["functions"]}
    assert rows == {"chosen": 2000 * 4, "shared": 2000 * 2 * 2}
    assert (counted.totals["calls"], counted.totals["returns"], counted.totals["stores"]) == (2000, 4000, 4000)
    assert [(row["name"], row["entries"]) for row in counted.report["regions"]] == [("chosen", 2000)]
    check_sums(counted.report)


@pytest.mark.parametrize("instruction", ["rdtsc", "cpuid", "syscall"])
def test_an_edge_at_an_instruction_that_the_engine_carries_out(instruction, mode):
    text = f"""
    .globl _start
    _start:
        mov $300, %ebp
    1:  mov $39, %eax
        call chosen
        {instruction}
        dec %ebp
        jnz 1b
        mov $60, %eax; xor %edi, %edi; syscall
    .type chosen, @function
    chosen:
        {instruction}
        mov $39, %eax
        ret
    """
    counted = count(build_text("edge.s", text, *FREESTANDING), options=[*only_in("chosen"), "--repeatable"], env=mode)
    assert [(row["entries"], row["instructions"]) for row in counted.report["regions"]] == [(300, 300 * 3)]


@pytest.mark.parametrize("way", ["jmp *%rdx", "jmp back", "jrcxz 1f; 1: jmp *%rdx", ".fill 99, 1, 0x90; jmp back"])
def test_any_branch_may_follow_the_unwinding(way, mode):
    """Where glibc is built for shadow stacks, setcontext tests for one after loading rsp."""
    text = f"""
    .globl _start
    _start:
        mov $300, %ebp
        mov %rsp, %rbx
        lea back, %rdx
    1:  call chosen
        ud2
    back:
        dec %ebp
        jnz 1b
        mov $60, %eax; xor %edi, %edi; syscall
    .type chosen, @function
    chosen:
        mov %rbx, %rsp
        {way}
    """
    counted = count(build_text("unwinds.s", text, *FREESTANDING), options=only_in("chosen"), env=mode)
    assert [row["entries"] for row in counted.report["regions"]] == [300]
    assert [row["name"] for row in counted.report["functions"]] == ["chosen"]


@pytest.mark.parametrize(
    ("case", "entries"),
    {
        "plain": 300,
        "recursion": 30,
        "mutual": 30,
        "exception": 300,
        "longjmp": 300,
        "signal": 300,
        "signal_stack": 300,
        "handler": 300,
        "handler_stack": 300,
        "siglongjmp": 300,
        "handler_escapes": 300,
        "redirected": 300,
        "coroutine": 300,
        "threads": 300,
        "fork": 1,
    }.items(),
)
@pytest.mark.parametrize("level", ["-O0", "-O2"])
def test_every_way_of_leaving(case, entries, level, mode):
    counted = count(build(HERE / "chosen.cpp", level, "-pthread"), case, options=only_in("in_*"), env=mode)
    assert (counted.status, counted.report["warnings"]) == (0, [])
    assert counted.function("spin")["instructions"] == 300 * (2 * 100 + 2)
    assert not [row["name"] for row in counted.report["functions"] if re.search("idle|repeat|^catch_", row["name"])]
    assert [row["entries"] for row in counted.report["regions"] if row["name"] == "in_*"] == [entries]
    check_sums(counted.report)


def test_each_thread_has_its_own_share():
    threads = count(build(HERE / "chosen.cpp", "-O2", "-pthread"), "threads", options=only_in("in_*")).report["threads"]
    assert [row["conditional_branches"] for row in threads] == [30 * 100] * 10


@pytest.mark.parametrize(
    ("patterns", "rounds"),
    [
        (["space::overloaded"], 1 + 2 + 32),
        (["space::overloaded(char)"], 2 + 32),
        (["_ZN5space10overloadedEc"], 2 + 32),
        (["_ZN5space10overloadedEi"], 1),
        (["*::overloaded"], 1 + 2 + 32),
        (["space::generic"], 4),
        (["int space::generic<int>(int)"], 4),
        (["space::tagged"], 8),
        (["copied"], 16),
        (["copied", "*space::*"], 63),
    ],
    ids=str,
)
def test_ways_of_naming_a_function(patterns, rounds):
    assert count(names_program(), options=only_in(*patterns)).function("spin")["conditional_branches"] == rounds


def test_a_nameless_function(tmp_path):
    run("strip", "-o", tmp_path / "stripped", names_program(), check=True)
    address = int(re.search(r"(\w+) t spin", run("nm", names_program()).stdout)[1], 16)
    counted = count(tmp_path / "stripped", options=only_in(f"stripped+{address:#x}"))
    assert counted.totals["instructions"] == 2 * 63 + 2 * 6


def test_a_function_of_a_library_in_each_child():
    program = build_text("exits.c", "#include <unistd.h>\nint main(void) { return getppid() < 0; }")
    report = count("env", "sh", "-c", f"{program}; {program}; {program}", options=only_in("getppid")).report
    assert [row["syscalls"] for row in report["processes"] if row["name"] == str(program)] == [1, 1, 1]


@pytest.mark.parametrize(
    ("patterns", "cause"),
    [(["nothing"], "matches no function"), (["space::unused"], "never ran"), (["main", "space::unused"], "never ran")],
)
def test_a_function_that_never_ran_is_an_error(patterns, cause):
    result = tally("count", *only_in(*patterns), names_program())
    assert (result.status, len(result.stderr.splitlines())) == (125, 1)
    assert cause in result.stderr
    assert patterns[-1] in result.stderr


def test_compare_and_its_gate():
    source = '#include "spin.h"\nNOT_INLINED void work(void) { spin(WORK); }\nint main(void) { work(); idle(IDLE); }'
    old, busier, dearer = (
        build_text("work.c", source, f"-I{HERE}", f"-DWORK={work}", f"-DIDLE={idle}")
        for work, idle in ((100, 1), (100, 100000), (110, 1))
    )
    gate = ("compare", "--only-in", "work", "--fail-above", "1%")
    assert (tally(*gate, old, busier).status, tally(*gate, old, dearer).status) == (0, 1)
    assert tally(*gate, old, "true").status == 2


def test_a_diff_warns_of_different_choices(tmp_path):
    tally("count", "-q", "-o", tmp_path / "whole", names_program(), check=True)
    tally("count", "-q", "-o", tmp_path / "part", "--only-in", "main", names_program(), check=True)
    warnings = json.loads(tally("diff", "-q", "--json", "-", tmp_path / "whole", tmp_path / "part").stdout)["warnings"]
    assert any("--only-in" in warning for warning in warnings)


def test_a_marker_of_the_same_name_has_its_own_row():
    text = """#include <tally/region.h>
    __asm__(".type parse, @function; parse: nop; nop; ret");
    void parse(void);
    int main(void) { tally_begin("parse"); parse(); tally_end(); }"""
    program = build_text("both.c", text, "-O1")
    [marked] = count(program).report["regions"]
    regions = count(program, options=only_in("parse")).report["regions"]
    assert {row["name"]: (row["entries"], row["instructions"]) for row in regions} == {
        "parse": (1, 3),
        "parse (marked)": (1, marked["instructions"]),
    }
