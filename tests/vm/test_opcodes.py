"""`tally opcodes`. Expected counts come from the VMs' own tallies, from their bytecode, and from Callgrind."""

import collections
import itertools
import json
import re

import pytest

from support import EVENTS, ROOT, build_text, count, require, run, tally
from support.commands import Counted
from support.interpreters import STYLES, runtime, stack_vm

# One turn of stack_vm.c's program; `nested` runs a push and a halt of its own.
TURN = "nop nop nop load unary unary pop push spin pop collect nested pop load push add store load load less jump_if"
OWN = ("--prefix", "op_")


class Profile(Counted):
    def rows(self, kind):
        return {row["name"]: row for row in self.report[kind]}

    @property
    def executions(self):
        return collections.Counter({name: row["executions"] for name, row in self.rows("opcodes").items()})

    @property
    def own_tally(self):
        return collections.Counter({name: int(number) for name, number in map(str.split, self.stdout.splitlines())})


@pytest.fixture
def opcodes(tmp_path):
    def collect(*command, options=(), **run_options):
        path = tmp_path / "opcodes.json"
        result = tally("opcodes", "--json", path, *options, "--", *command, **run_options)
        return Profile(result.status, result.stdout, result.stderr, json.loads(path.read_text()))

    return collect


@pytest.mark.parametrize("style", STYLES)
@pytest.mark.parametrize("build", ["gcc -O2", "gcc -Os", "gcc -O0", "clang -O2"])
def test_executions_equal_the_vms_own_tally(opcodes, build, style):
    compiler, level = build.split()
    where = ["--loop", "interpret"] if style == "SWITCH" else ["--table", "dispatch_table"]
    profile = opcodes(stack_vm(style, level, compiler=compiler), 700, options=[*where, "--names", "opcode_names"])
    assert profile.status == 0 and profile.report["complete"]
    assert profile.executions == profile.own_tally
    assert profile.totals["opcodes"] == profile.own_tally.total() == 700 * (len(TURN.split()) + 2) + 2


@pytest.mark.stress
@pytest.mark.parametrize("style", STYLES)
def test_each_thread_has_its_own_handler(opcodes, style):
    profile = opcodes(stack_vm(style), 100_000, 4, options=OWN)
    assert profile.executions == profile.own_tally
    turns = profile.own_tally["add"]
    followers = {(pair["first"], pair["second"]): pair["executions"] for pair in profile.report["opcode_pairs"]}
    assert followers[("push", "add")] == followers[("add", "store")] == turns


@pytest.mark.parametrize("style", STYLES)
def test_costs_and_pairs(opcodes, style):
    turns, vm = 1000, stack_vm(style)
    profile = opcodes(vm, turns, options=[*OWN, "--group", "GC=gc_*"])
    rows, groups = profile.rows("opcodes"), profile.rows("groups")
    sweep, apply = count(vm, turns).function("gc_sweep"), profile.function("builtin_apply")
    for event in EVENTS:
        # Each turn sweeps for `collect`, and for `nested` after its inner interpreter returns; main sweeps once more.
        outside = {name: row["inclusive"][event] - row[event] for name, row in rows.items()}
        each = sweep[event] // (2 * turns + 1)
        assert outside.pop("collect") == turns * each
        assert outside.pop("nested") - turns * each - apply[event] == outside_loop(profile, style, event, turns)
        assert not any(outside.values())
        assert groups["GC"][event] == sweep[event]
        assert sum(group[event] for group in groups.values()) == profile.totals[event]

    listed = json.loads(tally("handlers", *OWN, "--json", "-", vm, check=True).stdout)["handlers"]
    for handler in (handler for handler in listed if handler["name"] in ("nop", "pop", "store", "add", "less")):
        row = rows[handler["name"]]
        assert {event: row[event] / row["executions"] for event in handler["shortest"]} == handler["shortest"]

    pairs = collections.Counter(itertools.pairwise([*TURN.split() * turns, "load", "halt"]))
    pairs.update({("nested", "push"): turns, ("push", "halt"): turns})
    assert {(pair["first"], pair["second"]): pair["executions"] for pair in profile.report["opcode_pairs"]} == pairs


def outside_loop(profile, style, event, turns):
    """With tail calls, `interpret` has no handler in it, and so is outside the loop."""
    return profile.function("interpret")[event] // (turns + 1) * turns if style == "TAIL_CALLS" else 0


ODD_VM = """
    #include <setjmp.h>
    #include <signal.h>
    #include <stdlib.h>
    #include <string.h>
    #include <sys/time.h>
    #include <sys/wait.h>
    #include <unistd.h>
    volatile long sink;
    char big[8 << 20];
    jmp_buf back;
    __attribute__((noipa)) void after_catch(void) { sink++; }
    __attribute__((noipa)) void after_all(void) { for (int i = 0; i < 5000; i++) sink++; }
    void interpret(const char *pc, long turns);
    __attribute__((noipa)) void protect(void) { if (!setjmp(back)) interpret("4", 0); after_catch(); }
    __attribute__((noipa)) void retry(void) {
        volatile int tries = 0;
        setjmp(back);
        if (++tries == 2000) raise(SIGALRM); else interpret("4", 0);
    }
    __attribute__((noipa)) void descend(int depth) { if (depth > 0) descend(depth - 1); sink++; }
    __attribute__((noipa)) void interpret(const char *pc, long turns) {
        static void *table[] = {&&op_loop, &&op_first, &&op_second, &&op_try, &&op_throw, &&op_fork, &&op_clear,
                                &&op_retry, &&op_descend};
        const char *start = pc;
        #define NEXT goto *table[*pc++ - '0']
        NEXT;
        op_loop: if (--turns == 0) return; pc = start; NEXT;
        op_first: sink += 3;
        op_second: sink ^= 5; NEXT;
        op_try: protect(); NEXT;
        op_throw: longjmp(back, 1);
        op_retry: retry(); NEXT;
        op_descend: descend(30000); NEXT;
        op_fork: if (fork()) wait(NULL); NEXT;
        op_clear: { void *to = big; long size = sizeof big;
            __asm__ volatile("rep stosb" : "+D"(to), "+c"(size) : "a"(0) : "memory"); } NEXT;
    }
    void tick(int signal) { sink++; }
    int main(int argc, char **argv) {
        signal(SIGALRM, tick);
        if (argc > 3) setitimer(ITIMER_REAL, &(struct itimerval){{0, 200}, {0, 200}}, NULL);
        interpret(argv[1], atol(argv[2]));
        after_all();
    }"""


def odd_vm():
    return build_text("odd_vm.c", ODD_VM, "-O1", "-g", "-Wl,-z,now")


def test_falling_into_a_handler_is_an_execution_only_if_fused(opcodes):
    plain = opcodes(odd_vm(), "1120", 500, options=OWN)
    assert plain.executions == {"first": 1000, "second": 500, "loop": 500}
    assert any("second" in note and "--fused" in note for note in plain.report["notes"])
    fused = opcodes(odd_vm(), "1120", 500, options=[*OWN, "--fused", "second"])
    assert fused.executions == {"first": 1000, "second": 1500, "loop": 500}


def test_after_a_longjmp_the_catcher_is_in_charge(opcodes):
    profile = opcodes(odd_vm(), "30", 10_000, options=OWN)
    rows = profile.rows("opcodes")
    assert profile.executions == {"try": 10_000, "throw": 10_000, "loop": 10_000}
    assert rows["loop"]["inclusive"]["instructions"] == rows["loop"]["instructions"]
    assert rows["try"]["inclusive"]["instructions"] % 10_000 == 0


@pytest.mark.parametrize("code", ["70", "80"], ids=["many longjmps", "deep recursion"])
def test_the_end_of_the_interpreter_is_seen_after(opcodes, code):
    last = opcodes(odd_vm(), code, 1, options=OWN).rows("opcodes")["loop"]
    assert last["inclusive"]["instructions"] == last["instructions"]


def test_a_forked_child_counts_only_its_own(opcodes):
    assert opcodes(odd_vm(), "2520", 1, options=OWN).executions == {"second": 3, "fork": 1, "loop": 2}


@pytest.mark.stress
def test_signals_lose_no_execution(opcodes):
    profile = opcodes(odd_vm(), "2220", 5_000_000, "timer", options=OWN)
    assert profile.function("tick")["returns"] > 10
    assert profile.executions == {"second": 15_000_000, "loop": 5_000_000}


def test_rep_iterations(opcodes):
    rows = opcodes(odd_vm(), "260", 3, options=OWN).rows("opcodes")
    assert (rows["clear"]["rep_iterations"], rows["second"]["rep_iterations"]) == (3 * (8 << 20), 0)


def test_cache_misses_go_to_the_opcode_that_made_them(opcodes):
    profile = opcodes(odd_vm(), "260", 3, options=[*OWN, "--cache"])
    rows = profile.rows("opcodes")
    assert rows["clear"]["d1_write_misses"] == pytest.approx(3 * (8 << 20) / 64, abs=6)
    assert rows["second"]["d1_write_misses"] == 0
    assert re.search(r"executions.*hit", profile.stderr)


def test_only_in(opcodes):
    profile = opcodes(stack_vm("COMPUTED_GOTO"), 300, options=[*OWN, "--only-in", "builtin_apply"])
    assert +profile.executions == {"push": 300, "halt": 300}
    assert sum(row["inclusive"]["instructions"] for row in profile.report["opcodes"]) == profile.totals["instructions"]


def test_handlers_that_the_loop_calls(opcodes):
    source = """volatile int sink;
        void do_one(void) { sink = 1; }
        void do_two(void) { sink = 2; sink = 3; }
        void (*table[])(void) = {do_one, do_two};
        __attribute__((noipa)) void loop(int turns) { for (int i = 0; i < turns; i++) table[i % 3 == 0](); }
        int main(void) { loop(3000); }"""
    profile = opcodes(build_text("called.c", source, "-O1"), options=["--table", "table", "--loop", "loop"])
    assert profile.executions == {"do_one": 2000, "do_two": 1000}
    assert sum(pair["executions"] for pair in profile.report["opcode_pairs"]) == 2999


def test_diff_shows_which_opcode_got_dearer(tmp_path):
    old, new = tmp_path / "old", tmp_path / "new"
    report = tally("opcodes", *OWN, "-o", old, stack_vm("TAIL_CALLS"), 1000, check=True).stderr
    assert tally("report", old, check=True).stdout == report
    assert re.search(r"1,000 .* push +add", tally("report", "--top", "all", old).stdout)
    tally("opcodes", *OWN, "-o", new, stack_vm("TAIL_CALLS", "-DCHECKED"), 1000, check=True)
    diff = tally("diff", "--by", "opcode", old, new, check=True).stdout
    assert re.search(r"\badd\b", diff) and "jump_if" not in diff


def growth(opcodes, *command):
    """The opcodes that 1,000 more turns add. Both numbers have as many digits, so start-up is the same."""
    few, many = (opcodes(*command, turns, env={"PYTHONHASHSEED": 0}) for turns in (2000, 3000))
    assert few.status == many.status == 0
    return {
        name: more
        for name in few.executions | many.executions
        if (more := many.executions[name] - few.executions[name])
    }


def test_cpython(opcodes):
    python = runtime("python/bin/python3")
    script = "import sys\ndef f(n):\n x = 0\n for i in range(n):\n  x = x + i\nf(int(sys.argv[1]))\n"
    show = "import dis\nfor i in dis.get_instructions(f, adaptive=True): print(i.opname)"
    code = run(python, "-c", script + show, 100, check=True).stdout.split()
    body = code[code.index("FOR_ITER_RANGE") : code.index("JUMP_BACKWARD") + 1]
    assert growth(opcodes, python, "-ISc", script) == collections.Counter(body * 1000)


def test_lua(opcodes, tmp_path):
    script = tmp_path / "loop.lua"
    script.write_text("local x, t = 0, {1, 2}\nfor i = 1, tonumber(arg[1]) do x = ~x; for _ in next, t do end end")
    # The inner loop asks three times: twice for an element, and once in vain.
    expected = {
        "FORLOOP": 1,
        "BNOT": 1,
        "GETTABUP": 1,
        "MOVE": 1,
        "LOADNIL": 1,
        "TFORPREP": 1,
        "TFORCALL": 3,
        "TFORLOOP": 3,
    }
    listing = run(runtime("lua/bin/luac"), "-l", "-p", script, check=True).stdout
    expected |= {"CLOSE": 1}
    assert set(expected) <= set(listing.split())
    assert growth(opcodes, runtime("lua/bin/lua"), script) == {name: 1000 * each for name, each in expected.items()}


def test_ruby(opcodes):
    script = "n = ARGV[0].to_i; i = 0; i += 1 while i < n"
    more = growth(opcodes, runtime("ruby/bin/ruby"), "--disable-gems", "-e", script)
    assert more["opt_plus"] == more["opt_lt"] == more["branchif"] == 1000


REDUCTIONS = 'mix:main(), io:format("~p~n", [element(1, statistics(reductions))]), halt()'


def run_mix(opcodes, erl, folder):
    run(erl.with_name("erlc"), "-o", folder, ROOT / "bench/workloads/mix.erl", check=True)
    profile = opcodes(erl, "+sbwt", "none", "-noshell", "-pa", folder, "-eval", REDUCTIONS)
    assert profile.status == 0 and profile.report["complete"]
    assert profile.totals["reductions"] == pytest.approx(int(profile.stdout.split()[-1]), rel=0.001)
    groups = profile.rows("groups")
    assert all(row["instructions"] > 0 for row in groups.values())
    assert "per reduction" in profile.stderr
    return profile, groups


def test_beam_agrees_with_callgrind(opcodes, tmp_path):
    profile, groups = run_mix(opcodes, runtime("erlang/bin/erl"), tmp_path)
    assert set(groups) == {"loop", "ETS", "GC", "BIFs", "scheduler", "other"}
    executions, loop = profile.totals["opcodes"], groups["loop"]
    assert executions == pytest.approx(98e6, rel=0.03)
    assert profile.totals["reductions"] == pytest.approx(25.6e6, rel=0.03)
    for event, each in {"instructions": 16.7, "loads": 3.8, "stores": 1.2}.items():
        assert loop[event] / executions == pytest.approx(each, rel=0.03)
        assert loop[event] == profile.function("process_main")[event]
        assert sum(row[event] for row in profile.report["opcodes"]) == pytest.approx(loop[event], rel=0.0001)
    assert loop["instructions"] / profile.totals["instructions"] == pytest.approx(0.52, rel=0.03)


def test_beam_jit_has_reductions_and_groups(opcodes, tmp_path):
    require("/usr/bin/erl")
    profile, groups = run_mix(opcodes, ROOT / "/usr/bin/erl", tmp_path)
    assert profile.totals.get("opcodes") is None and "opcodes" not in profile.report
    assert set(groups) == {"JIT code", "BIFs", "other"}  # Debian's is stripped
    assert groups["JIT code"]["instructions"] > profile.totals["reductions"]
    assert "has no opcodes" in profile.stderr and "--disable-jit" in profile.stderr


def test_an_interpreter_with_no_table_is_refused_before_it_runs():
    lua = build_text("fake.c", 'void lua_pcallk(void) {} int main(void) { __builtin_puts("1"); }', "-rdynamic", "-s")
    result = tally("opcodes", lua)
    assert (result.status, result.stdout) == (125, "")
    assert "is a stripped Lua" in result.stderr and "liblua5.4-0-dbg" in result.stderr
    behind_script = tally("opcodes", "sh", "-c", lua)
    assert (behind_script.status, behind_script.stdout) == (125, "1\n") and "liblua5.4-0-dbg" in behind_script.stderr


@pytest.mark.parametrize(
    ("options", "message"), [([], "describe your own interpreter"), (["--table", "absent"], "no table named 'absent'")]
)
def test_no_interpreter(options, message):
    result = tally("opcodes", *options, stack_vm("SWITCH"), 1)
    assert result.status == 125 and message in result.stderr and "stack_vm" in result.stderr
