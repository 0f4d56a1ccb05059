"""`--calls` against arithmetic, Callgrind and the counters."""

import json
import random
import re
from collections import Counter
from itertools import pairwise

import pytest

from calls.graph import OPTIONS, Graph, check_graph
from engine.cases import cases_of, check_case, program_of
from engine.test_generated import KINDS, model_of, split_output
from support import FREESTANDING, build_text, require, run, tally

PRELUDE = """
    .macro function name
    .type \\name, @function
    \\name:
    .endm
    .lcomm buffer, 4096
    .lcomm stack, 1 << 25
    .globl _start
    function _start
        lea stack + (1 << 25), %rsp
        call main
        mov $60, %eax; xor %edi, %edi; syscall
"""


def graph_of(text, **options):
    return Graph(build_text("calls.S", PRELUDE + text, *FREESTANDING), check=True, **options)


def test_each_context_has_its_own_calls_and_events(mode):
    text = """
    function main
        mov $1000, %ebx
    1:  call left
        call right
        dec %ebx
        jnz 1b
        ret
    function left
        mov $3, %ecx
        call fill
        ret
    function right
        mov $100, %ecx
        lea fill, %rdx
        call *%rdx
        call *%rdx
        ret
    function fill
        lea buffer, %rdi
        prefetcht0 (%rdi)
        lock incl (%rdi)
        sqrtsd %xmm0, %xmm0
        rep stosb
        ret
    """
    graph = graph_of(text, env=mode)
    assert graph.tree("_start") == {
        "_start": (1, 5),
        "_start main": (1, 4002),
        "_start main left": (1000, 3000),
        "_start main left fill": (1000, 6000),
        "_start main right": (1000, 5000),
        "_start main right fill": (2000, 12000),
    }
    rows = dict(graph.stacks("main"))
    assert [rows[f"main {side} fill"]["rep_iterations"] for side in ("left", "right")] == [3000, 100_000]
    for event in ("prefetches", "atomics", "divisions"):
        assert [rows[f"main {side} fill"][event] for side in ("left", "right")] == [1000, 2000]
    assert [rows[f"main {side}"]["indirect_branches"] for side in ("left", "right")] == [0, 2000]


def test_a_store_that_touches_nothing_takes_no_writes_from_other_contexts():
    text = """
    function main
        mov $100, %ebx
    1:  call empty
        call full
        dec %ebx
        jnz 1b
        ret
    function empty
        xor %ecx, %ecx
        jmp fill
    function full
        mov $640, %ecx
        jmp fill
    function fill
        lea buffer + 63, %rdi
        and $-64, %rdi
        rep stosb
        ret
    """
    rows = dict(graph_of(text, options=("--cache",)).stacks("main"))
    assert [rows[f"main {side} fill"]["data_writes"] for side in ("empty", "full")] == [0, 100 * 10]


def test_tail_calls_cold_parts_and_running_into_the_next_function(mode):
    text = """
    function main
        mov $1000, %ebx
    1:  call first
        jmp main.cold
    2:  dec %ebx
        jnz 1b
        ret
    function main.cold
        call leaf
        jmp 2b
    function first
        jmp second
    function second
        call leaf
    function third
        nop
    function leaf
        ret
    """
    assert graph_of(text, env=mode).tree("main") == {
        "main": (1, 4002),
        "main main.cold": (1000, 2000),
        "main main.cold leaf": (1000, 1000),
        "main first": (1000, 1000),
        "main first second": (1000, 1000),
        "main first second leaf": (1000, 1000),
        "main first second third": (1000, 1000),
        "main first second third leaf": (1000, 1000),
    }


@pytest.mark.parametrize("branch", ["call", "jmp"])
def test_a_million_levels_of_recursion_take_a_few_contexts(branch):
    text = f"""
    function main
        mov $1000000, %ecx
        call ping
        ret
    function ping
        dec %ecx
        jz 1f
        {branch} pong
    1:  ret
    function pong
        {branch} ping
        ret
    """
    graph = graph_of(text)
    assert graph.edges["ping", "pong"]["call_count"] == graph.edges["pong", "ping"]["call_count"] == 999_999
    assert graph.inclusive("ping") == graph.counted.totals["instructions"] - 8
    assert len(graph.report["contexts"]) <= 6


def random_recursion(seed, functions=5, calls=20_000):
    """Functions that call each other as a script says. Returns them with the calls and inclusive cost of each edge
    and of each function. A function takes 4 instructions, and 5 more for each call that it makes."""
    choose = random.Random(seed)
    script, counts, inclusive = [], Counter(), Counter()

    def visit(stack):
        cost = 4
        while len(script) < 2 * calls and (len(stack) == 1 or choose.random() < 0.5 - len(stack) / 400):
            script.append(f"f{choose.randrange(functions)}")
            counts[stack[-1], script[-1]] += 1
            cost += 5
            visit([*stack, script[-1]])
        script.append("0")
        inclusive.update(dict.fromkeys({*stack, *pairwise(stack)}, cost))

    visit(["main"])
    body = "1: lodsq; test %rax, %rax; jz 2f; call *%rax; jmp 1b; 2: ret\n"
    text = "function main; lea script, %rsi\n" + body + "".join(f"function f{i}\n{body}" for i in range(functions))
    inclusive["main"] += 1
    return text + ".data; script:\n" + "".join(f".quad {word}\n" for word in script), counts, inclusive


@pytest.mark.parametrize("seed", range(3))
def test_folding_recursion_changes_no_figure_of_the_call_graph(seed):
    text, counts, inclusive = random_recursion(seed)
    graph = graph_of(text)
    edges = {edge: row for edge, row in graph.edges.items() if edge[0] != "_start"}
    assert {edge: row["call_count"] for edge, row in edges.items()} == counts
    found = {edge: row["instructions"] for edge, row in edges.items()}
    assert found | {name: graph.inclusive(name) for edge in edges for name in edge} == inclusive
    assert graph.report["warnings"] == []


@pytest.mark.parametrize("seed", range(4))
def test_beyond_the_limit_functions_and_calls_stay_exact(seed, tmp_path):
    text, counts, inclusive = random_recursion(seed)
    profile, twice = tmp_path / "profile", tmp_path / "twice"
    graphs = [graph_of(text, options=("--max-contexts", "20", *more)) for more in ((), ("-o", profile))]
    for graph in graphs:
        edges = {edge: row for edge, row in graph.edges.items() if edge[0] != "_start"}
        assert {edge: row["call_count"] for edge, row in edges.items()} == counts
        found = {edge: row["instructions"] for edge, row in edges.items()}
        assert found | {name: graph.inclusive(name) for edge in edges for name in edge} == inclusive
        assert len(graph.report["contexts"]) <= 20 + 4 * len(counts)
        assert graph.report["warnings"] == []
    tally("merge", "-o", twice, profile, profile)
    rows = json.loads(tally("report", twice, "--json", "-").stdout)["call_graph"]
    assert [row["instructions"] for row in rows] == [2 * row["instructions"] for row in graphs[1].report["call_graph"]]


@pytest.mark.parametrize("limit", ["0", "10000001", "many"])
def test_a_bad_limit_is_refused(limit):
    result = tally("count", "--max-contexts", limit, "true")
    assert result.status == 125
    assert "--max-contexts" in result.stderr


@pytest.mark.parametrize("flags", ["-Wl,-z,lazy", "-Wl,-z,now", "-fno-plt", "-fcf-protection -Wl,-z,lazy,-z,ibtplt"])
def test_a_library_function_is_called_by_its_caller_and_not_by_its_stub(flags):
    text = "#include <unistd.h>\nint main(void) { for (int i = 0; i < 1000; i++) getppid(); }"
    graph = Graph(build_text("stub.c", text, *flags.split()))
    calls = graph.calls_of("getppid")
    assert sum(calls.values()) == 1000
    assert calls["main getppid"] >= 999  # the first goes through the linker's trampoline, which may have no name


def callgrind_calls(path):
    """Calls by caller and callee, from a file written with --compress-strings=no."""
    calls = Counter()
    names = {}
    for key, value in re.findall(r"^(fn|cfn|calls)=(.*)$", path.read_text(), re.MULTILINE):
        if key == "calls":
            calls[names["fn"], names["cfn"]] += int(value.split()[0])
        names[key] = value
    return calls


def test_call_counts_equal_callgrinds_on_sqlite(tmp_path):
    require("valgrind")
    text = """#include <sqlite3.h>
    int main(void) {
        sqlite3 *base;
        sqlite3_open(":memory:", &base);
        return sqlite3_exec(base, "create table t(a, b); create index i on t(b);"
            "with recursive n(x) as (select 1 union all select x + 1 from n limit 3000)"
            "insert into t select x, printf('%d', x * 7919 % 1009) from n;"
            "select b, count(*), sum(a) from t group by b order by 3", 0, 0, 0);
    }"""
    program = build_text("query.c", text, "-l:libsqlite3.a", "-lm", "-Wl,-z,now")
    options = ("--compress-strings=no", "--separate-recs=1", f"--callgrind-out-file={tmp_path}/out")
    run("valgrind", "--tool=callgrind", *options, program, check=True)
    graph = Graph(program, check=True)
    own = {row["name"] for row in graph.report["functions"] if row["image"] == program.name}
    own = {name for name in own if not name.endswith(("@plt", "_tm_clones"))}  # Callgrind has no names for these

    def comparable(calls):
        """Callgrind takes a function's jump to its own start for a call; tally takes it for a loop."""
        return {edge: calls[edge] for edge in calls if set(edge) <= own and edge[0] != edge[1]}

    expected = comparable(callgrind_calls(tmp_path / "out"))
    assert len(expected) > 1000
    assert comparable({edge: row["call_count"] for edge, row in graph.edges.items()}) == expected


@pytest.mark.parametrize("kind", ["far", "faults", "patches", "timer", "timer-faults"])
def test_the_log_keeps_step_with_the_counters_in_generated_programs(kind, mode):
    model = model_of(kind, 0, KINDS[kind][1])
    graph = Graph(model.program, model.rounds, env=mode, check=True)
    assert split_output(graph.counted.stdout)[0] == model.state


@pytest.mark.parametrize(("topic", "name"), [*cases_of("faults"), *cases_of("signals"), *cases_of("masks")])
def test_faults_and_signals_are_as_they_are_bare(topic, name, tmp_path):
    report = check_case(program_of(topic), name, options=OPTIONS, cwd=tmp_path).report
    was_killed = "signal" in report["exit"] or any("a signal killed" in line for line in report["warnings"])
    check_graph(report, strays=was_killed)
