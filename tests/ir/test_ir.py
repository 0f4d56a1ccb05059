"""`tally ir`. Expected counts are worked out by hand from the IR."""

import json
import os
import re
from pathlib import Path

import pytest

from support import BUILD, ROOT, TALLY, build, build_text, require, run, tally
from support.commands import Counted

LOOP = Path(__file__).with_name("loop.ll")
CLANG = os.environ.get("TALLY_CLANG", "clang")
BITCODE = ("-c", "-emit-llvm")


@pytest.fixture(autouse=True)
def needs_llvm():
    require(CLANG)
    if not (BUILD / "tally-ir").exists():
        pytest.skip("tally was built without LLVM")


@pytest.fixture
def ir(tmp_path):
    def count(module, *arguments, options=()):
        result = tally("ir", module, "-q", "--json", tmp_path / "ir.json", *options, "--", *arguments)
        return Counted(result.status, result.stdout, result.stderr, json.loads((tmp_path / "ir.json").read_text()))

    return count


def bitcode(text, *flags, name="module.c"):
    return build_text(name, text, *BITCODE, *flags, compiler=CLANG)


@pytest.mark.parametrize("form", ["text", "bitcode"])
def test_counts_stop_where_exit_is_called(ir, form):
    module = LOOP if form == "text" else build(LOOP, *BITCODE, compiler=CLANG)
    counted, turns = ir(module, "-a", "b"), 300
    assert (counted.status, counted.report["complete"]) == (7, True)
    assert counted.totals == {
        "ir_instructions": 5 + 9 * turns,
        "loads": turns,
        "stores": turns,
        "branches": 3 + 3 * turns,
        "calls": 2 + turns,
    }
    functions = {row["name"]: row["ir_instructions"] for row in counted.report["functions"]}
    assert functions == {"main": 4 + 5 * turns, "step": 4 * turns, "leave": 1}
    opcodes = {row["name"]: row["executions"] for row in counted.report["opcodes"]}
    once_a_turn = dict.fromkeys(["phi", "icmp", "load", "store", "ret"], turns)
    assert opcodes == {**once_a_turn, "add": 2 * turns, "br": turns + 1, "call": turns + 2, "sext": 1, "mul": 1}


def test_debug_intrinsics_are_not_counted(ir):
    source = ROOT / "bench/workloads/sieve.c"
    plain, debug = (ir(build(source, "-O0", *flags, *BITCODE, compiler=CLANG), 100) for flags in ([], ["-g"]))
    assert plain.totals == debug.totals
    assert plain.stdout == run(build(source), 100).stdout


def test_by_line(ir):
    module = bitcode("volatile int x;\nint main(void) {\nfor (int i = 0; i < 50; i++)\nx = 1;\n}", "-g")
    rows = ir(module, options=["--by", "line"]).report["lines"]
    assert [row["stores"] for row in rows if row["line"] == 4] == [50]


WORKERS = """
    #include <pthread.h>
    #include <stdlib.h>
    #include <sys/wait.h>
    #include <unistd.h>
    _Thread_local volatile long mine;
    static inline __attribute__((always_inline)) void spin(void) { for (long i = 0; i < 2000000; i++) mine = i; }
    void *work(void *unused) { spin(); return NULL; }
    void split(void) { pid_t child = fork(); spin(); if (child == 0) _exit(0); wait(NULL); }
    int main(int argc, char **argv) {
        pthread_t threads[4];
        for (int round = 0; round < 3; round++) {
            for (int i = 0; i < 4; i++) pthread_create(&threads[i], NULL, work, NULL);
            for (int i = 0; i < 4; i++) pthread_join(threads[i], NULL);
        }
        split();
    }"""


@pytest.mark.stress
def test_threads_and_children_lose_nothing(ir):
    counted = ir(bitcode(WORKERS, "-O1", "-fno-inline"))
    assert counted.function("work")["stores"] == 12 * 2_000_000
    assert counted.function("split")["stores"] == 2 * 2_000_000


def test_cpp_runs_as_it_does_compiled(ir):
    source = """
        #include <cstdlib>
        #include <iostream>
        struct Noisy { ~Noisy() { std::cout << "destroyed\\n"; } } noisy;
        __attribute__((constructor(300))) void late() { std::puts("late"); }
        __attribute__((constructor(200))) void early() { std::puts("early"); }
        __attribute__((destructor)) void last() { std::puts("last"); }
        extern "C" __attribute__((weak)) void absent();
        volatile int reached;
        void raise(int n) { if (n) throw n; reached = 1; }
        void pass(int n) { raise(n); reached = 2; }
        int main(int argc, char **argv) {
            std::atexit([] { std::puts("at exit"); });
            try { pass(argc); } catch (int n) { std::cout << n << argv[1] << (absent != nullptr) << '\\n'; }
            return 3;
        }"""
    counted = ir(bitcode(source, "-O1", "-fno-inline", name="module.cpp"), "x y")
    assert counted.outcome == run(build_text("module.cpp", source), "x y").outcome
    assert counted.function("pass(int)")["ir_instructions"] == 1


def test_longjmp_and_guaranteed_tail_calls(ir):
    source = """
        #include <setjmp.h>
        jmp_buf back;
        volatile int sink;
        int down(long n) { if (n == 0) longjmp(back, 1); __attribute__((musttail)) return down(n - 1); }
        int main(void) { if (setjmp(back)) return 0; down(5000000); sink = 1; return 1; }"""
    counted = ir(bitcode(source))
    assert counted.status == 0
    assert counted.function("down")["calls"] == 5_000_001


def test_a_killed_program_keeps_its_counts(ir):
    counted = ir(bitcode("#include <signal.h>\nint main(void) { raise(SIGKILL); return 1; }", "-O1"))
    assert (counted.status, counted.report["exit"], counted.report["complete"]) == (137, {"signal": 9}, False)
    assert counted.totals["ir_instructions"] == 1


def test_libraries(ir):
    module = bitcode("int helper(void); int main(void) { return helper(); }")
    library = build_text("helper.c", "int helper(void) { return 9; }", "-shared", "-fPIC")
    assert ir(module, options=["--load", library]).status == 9
    result = tally("ir", module)
    assert result.status == 125 and "'helper'" in result.stderr and "--load" in result.stderr


def test_saved_and_diffed(tmp_path):
    old, new = tmp_path / "old", tmp_path / "new"
    report = tally("ir", "-o", old, LOOP).stderr
    assert re.search(r"905 +ir_instructions +exact", report) and re.search(r"100 .* phi", report)
    assert tally("report", old, check=True).stdout == report
    tally("ir", "-o", new, LOOP, "--", "more")
    diff = tally("diff", "--ignore-failure", "--fail-above", "1%", old, new)
    assert diff.status == 1 and "+900" in diff.stdout


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "defines no `main`"),
        (b"declare i32 @main()", "defines no `main`"),
        (b"BC\xc0\xde" + bytes(range(60)), "is not bitcode or IR"),
        (b"int main(void) {}", "is not bitcode or IR"),
        (b"define i32 @main() {\n%a = add i32 %a, 1\nret i32 %a }", "is not valid LLVM IR"),
        (b'target triple = "wasm32-unknown-wasi"\ndefine i32 @main() { ret i32 0 }', "is for wasm32"),
    ],
)
def test_bad_modules(tmp_path, content, message):
    (tmp_path / "bad").write_bytes(content)
    result = tally("ir", tmp_path / "bad")
    assert result.status == 125 and message in result.stderr and result.stderr.count("\n") == 1


def test_missing_file(tmp_path):
    assert tally("ir", tmp_path / "absent.bc").status == 127


def test_closed_standard_input():
    assert run("sh", "-c", 'exec "$@" <&-', "sh", TALLY, "ir", "-q", LOOP).status == 7


def test_a_child_that_outlives_the_program_gets_a_short_grace(ir):
    module = bitcode("""#include <stdlib.h>
    #include <unistd.h>
    void late(void) {}
    int main(int count, char **words) {
        if (fork() == 0) close(1), close(2), usleep(atoi(words[1])), late();
    }""")
    waited, left = ir(module, 50_000), ir(module, 30_000_000)
    assert waited.report["complete"] and waited.function("late")["ir_instructions"] == 1
    assert not left.report["complete"] and "outlived" in left.report["warnings"][0]


@pytest.mark.parametrize("level", ["-O0", "-O2"])
def test_a_signal_handler_may_run_the_code_that_it_interrupts(ir, level):
    """The trap flag brings a signal after every machine instruction."""
    source = r"""
        #include <signal.h>
        #include <stdio.h>
        volatile int signals, sink;
        __attribute__((noinline)) void both(void) { sink = 1; }
        void handle(int number) { both(); signals++; }
        int main(void) {
            signal(SIGTRAP, handle);
            __asm__ volatile("pushf; orl $0x100, (%rsp); popf");
            both();
            __asm__ volatile("pushf; andl $~0x100, (%rsp); popf");
            printf("%d", signals);
        }"""
    counted = ir(bitcode(source, level))
    assert counted.function("both")["stores"] == 1 + int(counted.stdout) > 5


def test_builtin_setjmp_returns_each_time(ir):
    source = """
        void *back[5];
        volatile int turns;
        void leave(void) { __builtin_longjmp(back, 1); }
        int main(void) { __builtin_setjmp(back); if (++turns < 100) leave(); }"""
    opcodes = {row["name"]: row["executions"] for row in ir(bitcode(source)).report["opcodes"]}
    assert opcodes["icmp"] == 100 and "unreachable" not in opcodes


def test_an_ifunc_is_refused():
    source = """
        static int chosen(void) { return 1; }
        static void *choose(void) { return chosen; }
        int indirect(void) __attribute__((ifunc("choose")));
        int main(void) { return indirect(); }"""
    result = tally("ir", bitcode(source))
    assert result.status == 125 and "'indirect', an ifunc" in result.stderr


def test_start_up_code_runs_as_it_does_when_linked(ir):
    source = """
        #include <stdio.h>
        #define SAY(name, place) \\
            static void name(void) { puts(#name); } \\
            __attribute__((used, section(place))) static void (*name##_entry)(void) = name;
        SAY(usual, ".init_array") SAY(early, ".init_array.00099") SAY(first, ".preinit_array")
        SAY(last, ".fini_array.00200") SAY(ending, ".fini_array")
        __attribute__((constructor(150))) void told(int count, char **words) { printf("%d %s\\n", count, words[1]); }
        __attribute__((destructor(300))) void late(void) { puts("late"); }
        int main(void) { puts("main"); }"""
    linked = run(build_text("start.c", source), "word")
    assert linked.stdout.split("\n") == ["first", "early", "2 word", "usual", "main", "ending", "late", "last", ""]
    assert ir(bitcode(source), "word").outcome == linked.outcome


def test_a_library_sees_the_arguments_and_environment_of_the_module(ir):
    source = """#include <stdio.h>
        #include <stdlib.h>
        __attribute__((constructor)) void say(int n, char **words) { printf("%d %s", n, words[1]); }
        int has_word(void) { return getenv("TALLY_IR_WORD") != NULL; }"""
    library = build_text("say.c", source, "-shared", "-fPIC")
    module = bitcode("int has_word(void); int main(void) { return has_word(); }")
    assert ir(module, "word", options=["--load", library]).outcome == (0, "2 word")


def test_thread_local_variables_of_libraries(ir):
    """std::call_once, and so every future, passes its function through two of libstdc++'s."""
    source = """
        #include <future>
        thread_local int own = 3;
        int main() { own = 10; return std::async(std::launch::async, [] { return own + 1; }).get() + own; }"""
    assert ir(bitcode(source, name="module.cpp")).status == 14


def test_a_loaded_library_comes_before_those_that_llvm_needs(ir):
    """zlib has a crc32 too. The C library still comes first, or one allocator would free the other's memory."""
    module = bitcode("int crc32(void), getpid(void); int main(void) { return crc32() + (getpid() == 0); }")
    text = "int crc32(void) { return 42; } int getpid(void) { return 0; }"
    assert ir(module, options=["--load", build_text("helper.c", text, "-shared", "-fPIC")]).status == 42
