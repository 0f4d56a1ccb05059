"""Regions that a program marks itself, with <tally/region.h> or Valgrind's client requests."""

import re
from pathlib import Path

import pytest

from support import FREESTANDING, build_text, count, require, run, step_count, tally

HERE = Path(__file__).parent
BY_HAND = """
    .macro request words
        lea \\words(%rip), %rax
        rol $3, %rdi; rol $13, %rdi; rol $61, %rdi; rol $51, %rdi; xchg %rbx, %rbx
    .endm
    .globl _start
    _start:
        mov $1000, %ebp
    1:  request begin_outer
        push %rax
        request begin_inner
        pop %rax; nop; nop
        request end
        request end
        dec %ebp
        jnz 1b
        mov $60, %eax; xor %edi, %edi; syscall
    .data
    begin_outer: .quad 0x54410001, outer, 0
    begin_inner: .quad 0x54410001, inner, 0
    end: .quad 0x54410002, 0, 0
    outer: .asciz "outer"
    inner: .asciz "inner"
"""
HEADERS = """
#include "spin.h"
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <tally/region.h>
#include <unistd.h>
#if __has_include(<valgrind/callgrind.h>)
#include <valgrind/callgrind.h>
#endif
"""


def program(body, functions=""):
    """Bodies keep their loops in spin(), so a region's conditional branches are the rounds that it spun."""
    source = f"{HEADERS}{functions}\nint main(void) {{ {body}; return 0; }}"
    return build_text("marked.c", source, "-O1", f"-I{HERE}", "-pthread", "-Wl,-z,now")


def regions(counted, event="conditional_branches"):
    return {row["name"]: (row["entries"], row[event]) for row in counted.report["regions"]}


def test_a_region_holds_its_code_and_one_marker(mode):
    marked = build_text("marked.s", BY_HAND, *FREESTANDING)
    counted = count(marked, env=mode)
    assert regions(counted, "instructions") == {"inner": (1000, 1000 * (3 + 6)), "outer": (1000, 1000 * (4 + 3 * 6))}
    assert regions(counted, "loads") == {"inner": (1000, 1000), "outer": (1000, 1000)}
    assert regions(counted, "stores") == {"inner": (1000, 0), "outer": (1000, 1000)}
    assert counted.totals["instructions"] == step_count(marked)


def test_one_name_under_several_parents_and_inside_itself(mode):
    body = """
        tally_begin("a"); spin(1); tally_begin("shared"); spin(20); tally_end(); tally_end();
        tally_begin("shared"); spin(300); tally_begin("a"); tally_begin("shared"); spin(4000); tally_end();
        spin(50000); tally_end(); tally_end(); idle(7)"""
    assert regions(count(program(body), env=mode)) == {"a": (2, 54021), "shared": (3, 54320)}


def test_regions_belong_to_their_thread(mode):
    worker = 'void *work(void *unused) { idle(9); tally_begin("work"); spin(1000); tally_end(); return 0; }'
    body = "pthread_t a, b; for (int i = 0; i < 20; i++) { pthread_create(&a, 0, work, 0);"
    body += "pthread_create(&b, 0, work, 0); idle(5000); pthread_join(a, 0); pthread_join(b, 0); }"
    counted = count(program(body, worker), env=mode)
    assert regions(counted)["work"] == (40, 40 * 1000)
    assert len(counted.report["threads"]) == 41
    assert sum(row["instructions"] for row in counted.report["threads"]) == counted.totals["instructions"]


def test_a_forked_child_stays_inside_and_repeats_nothing():
    body = """
        long pid; tally_begin("before"); spin(5); tally_end(); tally_begin("across"); spin(10);
        __asm__ volatile("syscall" : "=a"(pid) : "a"(57) : "rcx", "r11", "memory");
        spin(100); tally_end(); wait(0)"""
    assert regions(count(program(body))) == {"before": (1, 5), "across": (1, 210)}


def test_a_region_left_open_lasts_to_a_crash():
    counted = count(program('tally_begin("open"); spin(100); __builtin_trap()'))
    assert (regions(counted), counted.report["complete"]) == ({"open": (1, 100)}, False)


def test_an_end_too_many_is_a_warning():
    assert "no region open" in count(program("tally_end(); tally_end()")).report["warnings"][0]


def test_many_regions():
    body = 'for (int i = 1; i <= 2000; i++) { char name[9]; sprintf(name, "%d", i); TALLY_REGION(name); spin(i); }'
    assert regions(count(program(body))) == {str(i): (1, i) for i in range(1, 2001)}


def test_more_regions_than_a_process_may_have_mappings():
    body = 'for (int i = 0; i < 70000; i++) { char name[9]; sprintf(name, "%d", i); TALLY_REGION(name); spin(3); }'
    assert regions(count(program(body))) == {str(i): (1, 3) for i in range(70000)}


@pytest.mark.parametrize("rounds", [3, 40])
def test_regions_that_take_turns_in_a_bank(rounds, mode):
    work = f"""void *work(void *unused) {{
        for (int round = 0; round < {rounds}; round++) for (int i = 1; i <= 50; i++) {{
            char name[] = {{'0' + i / 10, '0' + i % 10, 0}};
            uint64_t before[TALLY_EXACT_EVENTS], after[TALLY_EXACT_EVENTS];
            tally_read(before); tally_begin(name); spin(i); tally_end(); tally_read(after);
            if (after[TALLY_EXACT_CONDITIONAL_BRANCHES] - before[TALLY_EXACT_CONDITIONAL_BRANCHES] != i) abort();
        }}
        return 0; }}"""
    body = "for (int i = 0; i < 3; i++) { pthread_t t; pthread_create(&t, 0, work, 0); pthread_join(t, 0); }"
    counted = count(program(f'{body} tally_request(0x43540003, "all", 0)', work), env=mode, check=True)
    rows = regions(counted)
    assert {name: rows[name] for name in rows if name.isdigit()} == {
        f"{i:02}": (3 * rounds, 3 * rounds * i) for i in range(1, 51)
    }
    assert counted.function("spin")["conditional_branches"] == 3 * rounds * 1275
    assert 0 < counted.totals["conditional_branches"] - rows["all"][1] < 1000
    assert all(
        row["conditional_branches"] > rounds * 1275 for row in counted.report["threads"] if row["tid"] != row["pid"]
    )


def test_markers_together_with_only_in():
    work = 'NOT_INLINED void work(void) { spin(1); tally_begin("inside"); spin(20); tally_end(); }'
    counted = count(
        program('tally_begin("around"); idle(300); work(); tally_end()', work), options=["--only-in", "work"]
    )
    assert regions(counted) == {"work": (1, 21), "inside": (1, 20), "around": (1, 321)}
    assert counted.totals["conditional_branches"] == 21


def test_a_program_reads_its_own_counts(mode):
    body = """
        uint64_t before[TALLY_EXACT_EVENTS] = {0}, after[TALLY_EXACT_EVENTS] = {0};
        tally_read(before); spin(5000); tally_begin("region"); spin(600); tally_end();
        int count = tally_read(after), event = TALLY_EXACT_CONDITIONAL_BRANCHES;
        printf("%d %lu", count, after[event] - before[event])"""
    assert (run(program(body)).stdout, count(program(body), env=mode).stdout) == ("0 0", "13 5600")


def test_regions_are_saved_diffed_and_gated(tmp_path):
    bodies = {
        "old": 'idle(1000000); tally_begin("r"); spin(100); tally_end()',
        "dearer": 'idle(1000000); tally_begin("r"); spin(110); tally_end()',
        "without": "idle(1000000)",
    }
    for name, body in bodies.items():
        tally("count", "-q", "-o", tmp_path / name, program(body), check=True)
    results = [tally("diff", "--fail-above", "1%", tmp_path / "old", tmp_path / name) for name in bodies]
    assert [result.status for result in results] == [0, 1, 2]
    assert "never ran" in results[2].stderr


HARNESSES = {
    "named dumps": (
        'CALLGRIND_ZERO_STATS; spin(10); CALLGRIND_DUMP_STATS_AT("a"); spin(200); CALLGRIND_DUMP_STATS_AT("b")',
        [],
        {"a": (1, 10), "b": (1, 200)},
    ),
    "instrumentation": (
        "idle(9); CALLGRIND_START_INSTRUMENTATION; spin(10); CALLGRIND_STOP_INSTRUMENTATION; idle(9);"
        'CALLGRIND_DUMP_STATS_AT("a")',
        ["--instr-atstart=no"],
        {"a": (1, 10), "valgrind:instrumented": (1, 10)},
    ),
    "toggles": (
        "idle(9); CALLGRIND_TOGGLE_COLLECT; spin(10); CALLGRIND_TOGGLE_COLLECT; idle(9); CALLGRIND_TOGGLE_COLLECT;"
        'spin(200); CALLGRIND_TOGGLE_COLLECT; CALLGRIND_DUMP_STATS_AT("a")',
        ["--collect-atstart=no"],
        {"a": (1, 210), "valgrind:collected": (2, 210)},
    ),
    "toggles inside instrumentation": (
        "idle(9); CALLGRIND_START_INSTRUMENTATION; idle(9); CALLGRIND_TOGGLE_COLLECT; spin(10);"
        'CALLGRIND_TOGGLE_COLLECT; CALLGRIND_STOP_INSTRUMENTATION; CALLGRIND_DUMP_STATS_AT("a")',
        ["--instr-atstart=no", "--collect-atstart=no"],
        {"a": (1, 10), "valgrind:collected": (1, 10), "valgrind:instrumented": (1, 10)},
    ),
    "pauses": (
        "CALLGRIND_START_INSTRUMENTATION; spin(10); CALLGRIND_TOGGLE_COLLECT; idle(3000); CALLGRIND_TOGGLE_COLLECT;"
        'spin(200); CALLGRIND_STOP_INSTRUMENTATION; CALLGRIND_DUMP_STATS_AT("a"); idle(9)',
        ["--instr-atstart=no"],
        {
            "a": (1, 210),
            "valgrind:collected": (2, 210),
            "valgrind:paused": (1, 3000),
            "valgrind:instrumented": (1, 210),
        },
    ),
    "as CodSpeed does": (
        "if (!RUNNING_ON_VALGRIND) abort(); CALLGRIND_ZERO_STATS; CALLGRIND_START_INSTRUMENTATION; spin(10);"
        'CALLGRIND_STOP_INSTRUMENTATION; CALLGRIND_DUMP_STATS_AT("a"); idle(9); CALLGRIND_ZERO_STATS;'
        'CALLGRIND_START_INSTRUMENTATION; spin(200); CALLGRIND_STOP_INSTRUMENTATION; CALLGRIND_DUMP_STATS_AT("b")',
        ["--instr-atstart=no"],
        {"a": (1, 10), "b": (1, 200), "valgrind:instrumented": (2, 210)},
    ),
}


@pytest.mark.parametrize("name", HARNESSES)
def test_callgrind_harnesses(name, tmp_path):
    require("valgrind")
    body, flags, expected = HARNESSES[name]
    counted = count(program(body))
    assert regions(counted) == expected
    run("valgrind", "--tool=callgrind", *flags, program(body), cwd=tmp_path, check=True)
    dumps = [path.read_text() for path in tmp_path.glob("callgrind.out.*.*")]
    theirs = {re.search("Client Request: (.*)", text)[1]: int(re.search(r"totals: (\d+)", text)[1]) for text in dumps}
    assert theirs.keys() == {name for name in expected if ":" not in name}
    for dump, instructions in theirs.items():
        # Callgrind takes a marker for one instruction, and cuts at the edge of the marker's block.
        assert abs(regions(counted, "instructions")[dump][1] - instructions) <= 40


def test_collection_begins_on():
    counted = count(program("CALLGRIND_TOGGLE_COLLECT; idle(500000); CALLGRIND_TOGGLE_COLLECT; spin(2000)"))
    rest = counted.totals["conditional_branches"] - 500000
    assert regions(counted) == {"valgrind:collected": (2, rest), "valgrind:paused": (1, 500000)}


@pytest.mark.parametrize("work", ["touch", "have_touched"])
def test_a_dump_has_the_cache_misses_of_its_own_code(work):
    functions = """
        static _Alignas(64) volatile char lines[1100][64];
        static volatile int touched, wanted;
        static NOT_INLINED void touch(int end) { while (touched < end) lines[touched][0] = 1, touched++; }
        static void *worker(void *unused) { for (;;) if (wanted > touched) touch(wanted); else usleep(100); }
        static void have_touched(int end) { for (wanted = end; touched < end;) usleep(100); }"""
    body = f"""
        pthread_t thread;
        pthread_create(&thread, NULL, worker, NULL);
        have_touched(1); tally_request(0x43540001, 0, 0);
        {work}(1000); tally_request(0x43540003, (unsigned long)"a", 0);
        {work}(1100); tally_request(0x43540003, (unsigned long)"b", 0)"""
    misses = regions(count(program(body, functions), options=["--cache"]), "ll_write_misses")
    # Stacks and flags take a few lines more.
    assert misses == {"a": (1, pytest.approx(1000, abs=10)), "b": (1, pytest.approx(100, abs=10))}


@pytest.mark.stress
def test_threads_may_end_while_a_dump_waits_for_another_s_log():
    functions = """
        static volatile char lines[1024][64];
        static volatile int stop;
        static pthread_barrier_t filled;
        static void fill_log(void) { for (int i = 0; i < 30000; i++) lines[i % 1024][0]++; }
        static void *busy(void *unused) { while (!stop) fill_log(); return unused; }
        static void *brief(void *unused) { fill_log(); pthread_barrier_wait(&filled); return unused; }"""
    body = """
        pthread_t lasting, threads[4];
        pthread_barrier_init(&filled, NULL, 5);
        pthread_create(&lasting, NULL, busy, NULL);
        for (int round = 0; round < 20; round++) {
            for (int i = 0; i < 4; i++) pthread_create(&threads[i], NULL, brief, NULL);
            pthread_barrier_wait(&filled);
            tally_request(0x43540003, (unsigned long)"a", 0);
            for (int i = 0; i < 4; i++) pthread_join(threads[i], NULL);
        }
        stop = 1;
        pthread_join(lasting, NULL)"""
    assert regions(count(program(body, functions), options=["--cache"]))["a"][0] == 20


def test_cachegrind_s_start_and_stop():
    body = "idle(9); tally_request(0x43470000, 0, 0); spin(10); tally_request(0x43470001, 0, 0); idle(9)"
    assert regions(count(program(body))) == {"valgrind:instrumented": (1, 10)}
