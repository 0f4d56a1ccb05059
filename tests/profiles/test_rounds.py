"""When `tally compare` runs its commands again, and what the gate makes of noise and of the clock."""

import json
import shutil

import pytest

from profiles.handmade import Function, edit, write
from support import ROOT, build_text, require, run, tally

PRELUDE = """
#include "regions/spin.h"
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/time.h>
#include <tally/region.h>
#include <time.h>
#include <unistd.h>
static double now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec + time.tv_nsec / 1e9;
}
/* How often the program has run with this log, which it only appends to. */
static int turn(const char *path) {
    int log = open(path, O_WRONLY | O_CREAT | O_APPEND, 0600);
    return write(log, "", 1) ? lseek(log, 0, SEEK_END) - 1 : 0;
}
static volatile int stop;
static void on_alarm(int number) { stop = number; }
static void *until_stopped(void *unused) { while (!stop) spin(100); return unused; }
static void *nothing(void *unused) { return unused; }
static void start_a_thread(void) { pthread_t thread; pthread_create(&thread, 0, nothing, 0); pthread_join(thread, 0); }
"""


def program(body):
    """In the body, `n` is the first argument."""
    text = f"{PRELUDE}int main(int count, char **words) {{ long n = atol(words[1]); {body}; return 0; }}"
    return build_text("program.c", text, "-O1", "-pthread", f"-I{ROOT / 'tests'}")


def compare(folder, *arguments, status=0, command="compare"):
    result = tally(command, *arguments, "--json", "-", cwd=folder)
    assert result.status == status
    report = json.loads(result.stdout)
    return report["comparisons"][0] if command == "compare" else report


# ---- Order and side effects ----

CACHING = "if (access(words[2], F_OK) != 0) { spin(300000); creat(words[2], 0600); } spin(n)"


@pytest.mark.parametrize("options", [[], ["--repeatable"], ["--runs", "2"]])
@pytest.mark.parametrize(("old", "new"), [(100000, 116000), (116000, 100000)])
def test_the_first_command_does_not_pay_for_a_cold_cache(options, old, new, tmp_path):
    commands = [f"{program(CACHING)} {turns} cache" for turns in (old, new)]
    diff = compare(tmp_path, *commands, *options, "--only-function", "spin")
    assert diff["change"]["instructions"] == 2 * (new - old)


def test_a_cache_that_is_cold_on_one_side_only_is_no_change(tmp_path):
    (tmp_path / "a").touch()
    assert compare(tmp_path, f"{program(CACHING)} 1 a", f"{program(CACHING)} 1 b")["change"]["instructions"] == 0


def test_python_compiles_its_modules_before_the_runs_that_count(tmp_path):
    (tmp_path / "module.py").write_text("".join(f"def f{i}(x): return x + {i}\n" for i in range(200)))
    line = "env -u PYTHONDONTWRITEBYTECODE /usr/bin/python3 -c 'import module'"
    assert compare(tmp_path, line, line)["change"]["instructions"] == 0


def test_builds_in_folders_of_their_own_are_compared_and_not_what_is_left_after_them(tmp_path):
    built = program("if (access(words[2], F_OK) != 0) { spin(n); creat(words[2], 0600); }")
    diff = compare(tmp_path, f"{built} 2000000 a", f"{built} 3000000 b", "--fail-above", "1%", status=1)
    assert diff["change"]["instructions"] == 2000000


def test_commands_that_work_only_once_are_compared_as_they_ran(tmp_path):
    once = program("if (access(words[2], F_OK) == 0) return 1; creat(words[2], 0600); spin(n)")
    assert compare(tmp_path, f"{once} 100 a", f"{once} 200 b")["change"]["instructions"] == 200


def test_commands_that_leave_each_other_alone_run_once(tmp_path):
    body = 'turn("log"); creat(words[2], 0600); char name[] = "tXXXXXX"; mkstemp(name); unlink(name); now(); spin(n)'
    compare(tmp_path, f"{program(body)} 1 out", f"{program(body)} 2 out")
    assert (tmp_path / "log").stat().st_size == 2


def test_once_runs_once_and_gives_no_verdict_if_the_order_mattered(tmp_path):
    line = f"{program(CACHING + '; turn(words[3])')} 1 cache log"
    assert "order" in compare(tmp_path, line, line, "--once", "--fail-above", "1%", status=2)["error"]
    assert (tmp_path / "log").stat().st_size == 2


# ---- Noise ----

NOISY = """
    start_a_thread();
    tally_begin("steady"); spin(atol(words[3])); tally_end();
    tally_begin("noisy"); spin(n + 100000 * (turn(words[2]) * 3 % 5)); tally_end()
"""


@pytest.mark.parametrize(
    ("turns", "steady", "failed"),
    [(1050000, 1000, []), (3000000, 1000, [None, "noisy"]), (1000000, 1100, ["steady"])],
)
def test_each_row_fails_only_beyond_its_own_noise(turns, steady, failed, tmp_path):
    commands = f"{program(NOISY)} 1000000 a 1000", f"{program(NOISY)} {turns} b {steady}"
    gate = {"status": int(bool(failed))}
    live = compare(tmp_path, *commands, "--fail-above", "1%", "-o", "old", "-o", "new", **gate)
    saved = compare(tmp_path, "old", "new", "--fail-above", "1%", command="diff", **gate)
    for diff in live, saved:
        assert [failure["name"] for failure in diff["gate"]["failures"]] == failed
        assert len(diff["new"]["events"][0]["runs"]) == (5 if failed else 15)


def test_two_runs_that_agree_by_chance_are_not_taken_for_a_change(tmp_path):
    built = program("start_a_thread(); spin(1000000 + 50000 * (turn(words[2]) / 2 % 2 == n))")
    compare(tmp_path, f"{built} 1 a", f"{built} 0 b", "--fail-above", "1%")


# The work is a hash of `n` and of how far one thread had got when the other began.
LUCKY = """
    static volatile long rounds, seen;
    void *look(void *unused) { seen = rounds + 1; return unused; }
    pthread_create(&(pthread_t){0}, 0, look, 0);
    for (long i = 1; !seen; i++) rounds = i;
    spin((seen + n) * 0x9e3779b97f4a7c15ul >> 42)
"""


def test_threads_that_only_fall_in_another_order_do_not_fail(tmp_path):
    commands = [f"{program(LUCKY)} {n}" for n in (1, 2)]
    if compare(tmp_path, *commands, "--repeatable", "--runs", "1")["change"]["instructions"] < 0:
        commands.reverse()
    compare(tmp_path, *commands, "--repeatable", "--fail-above", "1%", "--runs", "1", status=1)
    assert compare(tmp_path, *commands, "--repeatable", "--fail-above", "1%")["gate"]["passed"]


def test_saved_runs_of_threads_on_one_schedule_are_exact(tmp_path):
    for name, turns in ("old", 1000000), ("new", 1050000):
        built = program("start_a_thread(); spin(n)")
        tally("count", "--repeatable", "-o", name, built, turns, cwd=tmp_path, check=True)
    diff = compare(tmp_path, "old", "new", "--fail-above", "1%", command="diff", status=1)
    assert diff["change"]["instructions"] == 100000


@pytest.mark.parametrize("options", [[], ["--only-function", "spin"]])
def test_saved_runs_of_racing_threads_need_their_noise_measured(options, tmp_path):
    for name, turns in ("old", 1000000), ("new", 1050000):
        tally("count", "-o", name, program("start_a_thread(); spin(n)"), turns, cwd=tmp_path, check=True)
    assert "noise" in compare(tmp_path, "old", "new", "--fail-above", "1%", *options, command="diff", status=2)["error"]


def saved_pair(folder, old, new, varies):
    for name, runs in ("old", old), ("new", new):
        median = sorted(runs)[len(runs) // 2]
        write(folder / name, [Function("f", (median,))], runs=runs if len(runs) > 1 else [])
        edit(folder / name, f"INSERT INTO remarks VALUES ('varies', '{varies}')")
    return "diff", folder / "old", folder / "new", "--fail-above", "1%"


THREADS = "the order in which threads run"


@pytest.mark.parametrize(
    ("old", "new", "varies", "status", "headline"),
    [
        ([1000], [1005], THREADS, 0, "Noise not measured"),
        ([1000], [1100], THREADS, 2, "Noise not measured"),
        ([1000], [9000], THREADS, 1, "Noise not measured"),
        ([1000], [1100], "the path of the working directory, which the program asked for", 1, "+10.00%"),
        ([950, 1000, 1050], [970, 1020, 1070], THREADS, 0, "+2.00% instructions (+20), which is within the noise"),
        ([998, 999, 1000, 1001, 1002], [1198, 1199, 1200, 1201, 9000], THREADS, 1, "+20.00% instructions (+200)\n"),
    ],
)
def test_saved_profiles_that_vary(old, new, varies, status, headline, tmp_path):
    result = tally(*saved_pair(tmp_path, old, new, varies))
    assert (result.status, result.stdout[: len(headline)]) == (status, headline)


# ---- The clock ----

TIMED = {
    "deadline": "for (double end = now() + 0.05; now() < end;) spin(n)",
    "short deadline": "for (double end = now() + 0.001; now() < end;) spin(n / 10)",
    "doubling": "for (long k = 1;; k *= 2) { double t = now(); spin(k * n); if (now() - t > 0.05) break; }",
    "calibrated once": "double t = now(); spin(150000000); spin(1e7 / (now() - t))",
    "time stamps": "for (long end = __builtin_ia32_rdtsc() + 1e8; __builtin_ia32_rdtsc() < end;) spin(n)",
    "alarm": "signal(SIGALRM, on_alarm); ualarm(100000, 0); until_stopped(0)",
    "sleeper": "pthread_t t; pthread_create(&t, 0, until_stopped, 0); usleep(100000); stop = 1; pthread_join(t, 0)",
}


@pytest.mark.parametrize("kind", TIMED)
def test_work_that_the_clock_sets_has_no_verdict(kind, tmp_path):
    commands = [f"{program(TIMED[kind])} {turns}" for turns in (10000, 78000)]
    assert "by the clock" in compare(tmp_path, *commands, "-o", "old", "-o", "new", status=2)["error"]
    assert "by the clock" in compare(tmp_path, "old", "new", command="diff", status=2)["error"]


def test_saved_runs_of_an_unknown_timed_loop_do_not_pass(tmp_path):
    for name, turns in ("old", 1000), ("new", 7800):
        tally("count", "-q", "--repeatable", "-o", tmp_path / name, program(TIMED["deadline"]), turns, check=True)
    assert "clock" in compare(tmp_path, "old", "new", "--fail-above", "1000%", command="diff", status=2)["error"]


READERS = {
    "times itself": 'double t = now(); spin(150000000); spin(n); printf("%d", now() > t)',
    "reports progress": """double t = 0; spin(n);
        for (int i = 0; i < 200; i++) { spin(1000000); if (now() > t) { t = now() + 0.01; spin(500000); } }""",
    "has a timeout": "double t = now(); spin(150000000); spin(n); if (now() - t > 0.5) return 1",
}


@pytest.mark.parametrize("kind", READERS)
def test_a_program_that_only_reads_the_clock_is_compared(kind, tmp_path):
    diff = compare(tmp_path, *(f"{program(READERS[kind])} {turns}" for turns in (1000, 2000)))
    assert (diff["change"]["instructions"], diff["new"]["facts"]["clock"]) == (2000, "harmless")


def test_go_benchmarks_need_a_fixed_number_of_iterations(tmp_path):
    require("go")
    (tmp_path / "go.mod").write_text("module m\n")
    (tmp_path / "m_test.go").write_text(
        'package m\nimport "testing"\nvar s int\n'
        "func BenchmarkSum(b *testing.B) { for i := 0; i < b.N; i++ { s += i } }\n"
    )
    run("go", "test", "-c", "-o", "a", cwd=tmp_path, check=True, timeout=300)
    shutil.copy(tmp_path / "a", tmp_path / "b")
    fixed = [f"./{name} -test.bench=. -test.benchtime=1000000x" for name in "ab"]
    assert compare(tmp_path, *fixed, "--runs", "1")["error"] is None
    tally("count", "-q", "-o", "saved", "./a", "-test.bench=.", "-test.benchtime=10ms", cwd=tmp_path, check=True)
    assert "Go's testing" in compare(tmp_path, "saved", "saved", command="diff", status=2)["error"]
