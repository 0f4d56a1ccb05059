"""On a schedule the clock follows work, and the dates of files follow the clock."""

import json
import os
import time

import pytest

from support import build_text, count, require, run, tally

REPEATABLE = ["--repeatable"]
PYTHON = "/usr/bin/python3"
WORLDS = pytest.mark.parametrize("world", [[], REPEATABLE], ids=["callers", "portable"])


def test_four_instructions_or_sixteen_iterations_take_a_nanosecond():
    text = r"""
        #include <stdio.h>
        #include <time.h>
        __attribute__((noinline)) static long timed(long rounds, long bytes) {
            static char room[16000];
            struct timespec start, end;
            char *to = room;
            clock_gettime(CLOCK_MONOTONIC, &start);
            __asm__ volatile("1: nop; nop; dec %0; jnz 1b" : "+r"(rounds));
            __asm__ volatile("rep stosb" : "+c"(bytes), "+D"(to) : "a"(0) : "memory");
            clock_gettime(CLOCK_MONOTONIC, &end);
            return end.tv_nsec - start.tv_nsec;
        }
        int main(void) {
            timed(1, 0);
            long least = timed(1, 0);
            for (long rounds = 10; rounds <= 10000000; rounds *= 100) printf("%ld\n", timed(rounds + 1, 0) - least);
            printf("%ld\n", timed(1, 16000) - least);
        }
    """
    times = map(int, count(build_text("timed.c", text, "-O1"), options=REPEATABLE).stdout.split())
    assert list(times) == pytest.approx([10, 1000, 100_000, 10_000_000, 1000], abs=1)


def test_timeit_prints_the_same_time_and_twice_that_for_twice_the_work():
    script = (
        "import timeit; print(*(timeit.timeit('for _ in w: pass', f'w = [0] * {n}', number=50) for n in (9000, 18000)))"
    )
    first, second = (count(PYTHON, "-Sc", script, options=REPEATABLE, check=True).stdout for _ in range(2))
    once, twice = map(float, first.split())
    assert first == second
    assert twice / once == pytest.approx(2, rel=0.01)


def test_time_jumps_when_all_sleep():
    counted = count("sh", "-c", "sleep 3600 & sleep 86400; wait; date +%F.%R", options=REPEATABLE)
    assert counted.outcome == (0, "2024-01-02.00:00\n")


@WORLDS
def test_make_sees_no_skew_and_builds_just_what_is_stale(world, tmp_path):
    require("make")
    (tmp_path / "Makefile").write_text("b: a\n\t@cp a b; echo b\na: source.py\n\t@cp source.py a; echo a\n")
    for name in ("a", "b", "source.py"):
        (tmp_path / name).touch()
        time.sleep(0.02)
    line = "make -s; echo -; make -s; echo -; touch a; make -s"
    shown = tally("compare", *world, "-q", "--once", "--show-output", line, "true", cwd=tmp_path, check=True)
    assert shown.stderr.split()[:5] == ["a", "b", "-", "-", "b"]
    assert "skew" not in shown.stderr
    assert abs((tmp_path / "b").stat().st_mtime - time.time()) < 60


def test_a_file_has_the_date_of_its_last_change(tmp_path):
    script = """if 1:
        import os, time
        def timed(path, change):
            time.sleep(100)
            before = time.time_ns()
            change()
            after = time.time_ns()
            time.sleep(100)
            assert before <= os.stat(path).st_mtime_ns <= after, path
        timed("f", lambda: open("f", "w").close())
        timed("f", lambda: os.write(os.open("f", os.O_WRONLY), b"x"))
        timed("f", lambda: os.utime("f"))
        timed("d", lambda: os.mkdir("d"))
        timed("d", lambda: os.rename("f", "d/f"))
        timed("d", lambda: os.unlink("d/f"))
        for date in (0, 10**9, int(time.time()) - 5, 1_750_000_000, 4 * 10**9):
            os.utime("d", (date, date))
            assert os.stat("d").st_mtime == date
    """
    count(PYTHON, "-Sc", script, options=REPEATABLE, cwd=tmp_path, check=True)


def test_a_copy_keeps_the_real_date_on_disk(tmp_path):
    (tmp_path / "a").touch()
    os.utime(tmp_path / "a", (1_750_000_000, 1_750_000_000))
    count("cp", "-p", "a", "b", options=REPEATABLE, cwd=tmp_path, check=True)
    assert (tmp_path / "b").stat().st_mtime == pytest.approx(1_750_000_000, abs=0.001)
    assert count("stat", "-c", "%Y", "a", options=["--real-files"], cwd=tmp_path).stdout == "1750000000\n"


def test_python_neither_drops_nor_wrongly_trusts_its_compiled_files(tmp_path):
    command = PYTHON, "-ESc", "import module"
    (tmp_path / "module.py").write_text("print(1)")
    run(*command, cwd=tmp_path, check=True)
    (compiled,) = (tmp_path / "__pycache__").iterdir()
    before = compiled.read_bytes()
    assert count(*command, options=REPEATABLE, cwd=tmp_path).stdout == "1\n"
    assert compiled.read_bytes() == before
    for number in (2, 3):
        (tmp_path / "module.py").write_text(f"print({number})")
        os.utime(tmp_path / "module.py", (time.time() - 10 * number,) * 2)
        assert count(*command, options=REPEATABLE, cwd=tmp_path).stdout == f"{number}\n"


def test_google_benchmark_prints_the_same_time_and_twice_that_for_twice_the_work():
    require("g++")
    text = """
        #include <benchmark/benchmark.h>
        static void loop(benchmark::State &state) {
            for (auto _ : state) for (long i = state.range(0); i > 0; i--) benchmark::DoNotOptimize(i);
        }
        BENCHMARK(loop)->Arg(10000)->Arg(20000)->MinTime(0.005);
        BENCHMARK_MAIN();
    """
    program = build_text("loops.cpp", text, "-O1", "-lbenchmark", compiler="g++")
    first, second = (count(program, "--benchmark_format=json", options=REPEATABLE).stdout for _ in range(2))
    once, twice = json.loads(first)["benchmarks"]
    assert first == second
    assert [twice[kind] / once[kind] for kind in ("real_time", "cpu_time")] == pytest.approx([2, 2], rel=0.01)
