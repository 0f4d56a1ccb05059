"""A region holds the work that it caused: in threads, children, pools, fibers and goroutines."""

from pathlib import Path

import pytest

from support import BUILD, build, build_text, count, require, run, tally

HERE = Path(__file__).parent
HEADERS = """
#include "spin.h"
#include <pthread.h>
#include <semaphore.h>
#include <spawn.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <tally/region.h>
#include <unistd.h>
"""
POOL = """
    static sem_t asked, answered;
    static volatile int rounds;
    static void *serve(void *unused) { for (;;) sem_wait(&asked), spin(rounds), sem_post(&answered); }
    static NOT_INLINED void ask(int some) { rounds = some; sem_post(&asked); sem_wait(&answered); }
    NOT_INLINED void chosen(void) { TALLY_REGION("marked"); spin(OWN); ask(SERVED); }
    int main(void) {
        pthread_t pool;
        pthread_create(&pool, 0, serve, 0);
        for (int i = 0; i < 5; i++) ask(3000000), chosen();
        ask(3000000);
    }"""


def program(text, *flags):
    return build_text("caused.c", HEADERS + text, "-O1", f"-I{HERE}", "-pthread", "-Wl,-z,now", *flags)


def regions(counted):
    return {row["name"]: row["conditional_branches"] for row in counted.report["regions"]}


def function(counted, name):
    return next((row for row in counted.report["functions"] if row["name"] == name), None)


@pytest.mark.parametrize(
    "start",
    [
        "pthread_create(&thread, 0, work, 0)",
        "if (!fork()) work(0), _exit(0)",
        "if (!fork()) execv(words[0], words)",
        "if (!vfork()) execv(words[0], words)",
        "posix_spawn(&child, words[0], 0, 0, words, 0)",
        'setenv("SELF", self, 1); system("env $SELF again | cat")',
    ],
)
def test_what_is_started_inside_is_inside(start):
    text = f"""
    static pthread_t thread;
    static void *work(void *unused) {{ spin(7000000); return 0; }}
    static NOT_INLINED void start(char *self) {{ char *words[] = {{self, "again", 0}}; pid_t child; {start}; }}
    static void finish(void) {{ if (thread) pthread_join(thread, 0); while (wait(0) > 0); }}
    NOT_INLINED void chosen(char *self) {{ TALLY_REGION("outer"); TALLY_REGION("inner"); start(self); }}
    int main(int argc, char **argv) {{
        if (argc > 1) return work(0), 0;
        chosen(argv[0]); finish(); idle(9000000); start(argv[0]); finish();
    }}"""
    counted = count(program(text), options=["--only-in", "chosen"], check=True)
    assert (counted.function("spin")["conditional_branches"], function(counted, "idle")) == (7000000, None)
    assert {name: rounds // 1000000 for name, rounds in regions(counted).items()} == dict.fromkeys(
        ["chosen", "outer", "inner"], 7
    )


@pytest.mark.parametrize("options", [[], ["--cache"], ["--repeatable"]], ids=str)
def test_a_pool_has_a_row_of_its_own(options):
    counted = count(program(POOL, "-DOWN=10000", "-DSERVED=200000"), options=["--only-in", "chosen", *options])
    own, served = pytest.approx(5 * 10000, abs=500), pytest.approx(5 * 200000, abs=500)
    assert regions(counted) == {
        "chosen": own,
        "marked": own,
        "chosen (other threads)": served,
        "marked (other threads)": served,
    }
    assert counted.function("spin")["conditional_branches"] == 5 * 10000


@pytest.mark.parametrize("options", [[], ["--calls"]], ids=str)
def test_openmp_s_workers_leave_the_region_that_started_them(options):
    text = """
    static NOT_INLINED void on_all(void work(int), int rounds) { _Pragma("omp parallel num_threads(3)") work(rounds); }
    NOT_INLINED void chosen(void) { on_all(spin, 2000000); }
    int main(void) { chosen(); { TALLY_REGION("next"); on_all(idle, 7000000); } on_all(idle, 9000000); chosen(); }"""
    counted = count(program(text, "-fopenmp"), options=["--only-in", "chosen", *options], env={"GOMP_SPINCOUNT": 1000})
    assert (counted.function("spin")["conditional_branches"], function(counted, "idle")) == (4 * 2000000, None)
    assert {name: rounds // 1000000 for name, rounds in regions(counted).items()} == {
        "chosen": 3 * 2 + 2,
        "chosen (other threads)": 2 * 2,
        "next": 7,
        "next (other threads)": 2 * 7,
    }


@pytest.mark.parametrize(
    ("old", "new", "status"),
    [
        ((100000, 200000), (100000, 200000), 0),
        ((100000, 200000), (100000, 400000), 1),
        ((1000000, 1), (1000000, 400000), 1),
        ((1000000, 1), (1, 1000000), 0),
    ],
    ids=["the same", "more served", "newly served", "handed over"],
)
def test_the_gate_sees_a_pool(old, new, status):
    programs = [program(POOL, f"-DOWN={own}", f"-DSERVED={served}") for own, served in (old, new)]
    assert tally("compare", "--only-in", "chosen", "--fail-above", "10%", *programs).status == status


def test_a_rise_in_a_pool_is_in_the_headline_and_has_its_line():
    programs = [program(POOL, "-g", "-DOWN=1000", f"-DSERVED={served}") for served in (200000, 400000)]
    report = tally("compare", "--only-in", "chosen", "--fail-above", "10%", *programs).stdout
    assert f"but +{5 * 200000 * 2:,} in chosen (other threads)" in report.splitlines()[0]
    assert f"+{5 * 200000 * 2:,}" in report.partition("Your lines that rose most")[2]


def test_each_chosen_function_is_a_row(mode):
    text = """
    NOT_INLINED void bench_leaf(int depth) { spin(1); if (depth) { bench_leaf(0); __asm__(""); } }
    NOT_INLINED void bench_both(void) { spin(1000); bench_leaf(1); bench_leaf(0); }
    int main(void) { for (int i = 0; i < 300; i++) bench_both(), bench_leaf(0), idle(7); }"""
    report = count(program(text), options=["--only-in", "bench_*"], env=mode).report
    # Each call of the leaf tests its depth.
    assert {row["name"]: (row["entries"], row["conditional_branches"]) for row in report["regions"]} == {
        "bench_*": (600, 300 * 1008),
        "bench_both": (300, 300 * 1006),
        "bench_leaf": (900, 300 * 8),
    }


@pytest.mark.parametrize(
    ("flags", "status", "words"),
    [
        ([], 0, ""),
        (["-DMORE=10"], 1, "bench_small"),
        (["-DKIND=__attribute__((always_inline)) inline"], 2, "'bench_small' never ran"),
    ],
)
def test_each_chosen_function_is_gated(flags, status, words):
    text = """
    #ifndef MORE
    #define MORE 1
    #endif
    #ifndef KIND
    #define KIND NOT_INLINED
    #endif
    NOT_INLINED void bench_large(void) { spin(1000000); }
    static KIND void bench_small(void) { spin(100 * MORE); }
    int main(void) { bench_large(); bench_small(); }"""
    result = tally("compare", "--only-in", "bench_*", "--fail-above", "1%", program(text), program(text, *flags))
    assert result.status == status
    assert words in result.stderr


@pytest.mark.parametrize(
    "case",
    [
        "ucontext heap hub",
        "ucontext heap ring",
        "ucontext heap threads",
        "ucontext frame hub",
        "bare heap hub",
        "bare heap ring",
        "bare heap threads",
        "bare frame hub",
    ],
)
def test_a_suspended_fiber_is_outside(case, mode):
    fibers = build(HERE / "fibers.c", "-O1", "-pthread", "-Wl,-z,now", "-U_FORTIFY_SOURCE")
    chosen = count(fibers, *case.split(), options=["--only-in", "task_a"], env=mode, check=True)
    assert (chosen.function("spin")["conditional_branches"], function(chosen, "idle")) == (30 * 100, None)
    marked = count(fibers, *case.split(), env=mode, check=True)
    assert 30 * 100 < regions(marked)["a"] == regions(chosen)["a"] < 30 * 150


@pytest.mark.parametrize("switch", ["ucontext", "bare"])
def test_a_fiber_takes_its_callers_to_another_thread(switch):
    fibers = build(HERE / "fibers.c", "-O1", "-pthread", "-Wl,-z,now", "-U_FORTIFY_SOURCE")
    alone, shared = (count(fibers, switch, "heap", order, options=["--calls"]) for order in ("hub", "threads"))
    assert shared.function("task_a")["inclusive"] == alone.function("task_a")["inclusive"]
    assert shared.function("task_a")["call_count"] == 1


@pytest.fixture(scope="module", params=["", "-s -w"], ids=["symbols", "stripped"])
def goroutines(request, tmp_path_factory):
    require("go")
    path = tmp_path_factory.mktemp("go") / "goroutines"
    env = {"GOCACHE": BUILD / "tests" / "go"}
    run("go", "build", "-ldflags", request.param, "-o", path, HERE / "goroutines.go", env=env, check=True, timeout=180)
    return path


def test_goroutines_are_followed(goroutines, mode):
    counted = count(goroutines, options=["--only-in", "main.chosen"], env={**mode, "GOMAXPROCS": "4"}, check=True)
    assert counted.function("main.inside")["returns"] == 20 * 4
    names = {row["name"] for row in counted.report["functions"]}
    assert not names & {"main.outside", "main.served", "main.main", "runtime.schedule", "runtime.bgsweep"}
    rows = {row["name"]: row for row in counted.report["regions"]}
    assert rows["main.chosen"]["entries"] == 20
    assert rows["main.chosen (other threads)"]["conditional_branches"] > 20 * 1000


def test_goroutines_keep_their_callers(goroutines):
    result = tally("count", "--calls", "--format", "folded", goroutines, env={"GOMAXPROCS": "4"}, check=True)
    stacks = [line.rsplit(" ", 1)[0].split(";") for line in (result.stdout + result.stderr).splitlines()]
    inside = [stack for stack in stacks if stack[-1] == "main.inside"]
    assert {tuple(dict.fromkeys(stack)) for stack in inside} == {
        ("main.main.func2", "main.work", "main.chosen", "main.descend", "main.chosen.func1", "main.inside"),
        ("main.main.func2", "main.work", "main.chosen", "main.inside"),
        ("main.chosen.func2", "main.inside"),
    }
    assert all(stack[0] == "runtime.schedule" for stack in stacks if "runtime.schedule" in stack)


@pytest.mark.parametrize("options", [[], ["--calls"]], ids=str)
def test_the_functions_inside_a_marked_region(options):
    text = """
    static void part(void) { TALLY_REGION("part"); spin(100); }
    int main(int argc, char **argv) {
        if (argc > 1) return spin(5000), 0;
        { TALLY_REGION("other"); idle(1); }
        { TALLY_REGION("outer"); idle(1); TALLY_REGION("wanted"); spin(20); part(); }
        { TALLY_REGION("wanted too"); if (!fork()) execl(argv[0], argv[0], "again", NULL); wait(0); }
        part();
    }"""
    counted = count(program(text), options=["--only-in", "region:wanted*", *options], check=True)
    assert (counted.function("spin")["conditional_branches"], function(counted, "idle")) == (5120, None)
    rows = regions(counted)
    assert counted.totals["conditional_branches"] == rows["wanted"] + rows["wanted too"]
    assert set(rows) == {"part", "other", "outer", "wanted", "wanted too"}
    for pattern, words in [("wanted", "write 'region:wanted'"), ("region:none", "no marked region")]:
        result = tally("count", "--only-in", pattern, program(text))
        assert result.status == 125
        assert words in result.stderr
