"""On a schedule the clock follows work, and the dates of files follow the clock."""

import contextlib
import fcntl
import json
import os
import socket
import subprocess
import time

import pytest

from support import TALLY, build_text, count, require, run, start, tally

REPEATABLE = ["--repeatable"]
START = 1_704_067_200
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
    counted = count(
        "sh",
        "-c",
        "sleep 3600 & for _ in $(seq 50); do sleep 8; done; sleep 86000; wait; date +%F.%R",
        options=REPEATABLE,
    )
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


@pytest.mark.parametrize("ages", [(2, 1), (200_000, 1), (2 * 65_536, 65_536)])
def test_an_edit_since_the_last_run_shows_in_the_seconds_of_its_date(ages, tmp_path):
    """Caches of many kinds keep those and the size."""
    (tmp_path / "source").touch()
    shown, now = [], time.time()
    for age in ages:
        os.utime(tmp_path / "source", (now - age,) * 2)
        shown.append(int(count("stat", "-c", "%Y", "source", options=REPEATABLE, cwd=tmp_path).stdout))
    assert shown[0] != shown[1]
    assert all(START - 24 * 3600 < date <= START for date in shown)


POLLS = {
    "file": "os.path.exists('flag')",
    "content": "open('log').read()",
    "end of file": "log.read()",
    "input": "select.select([0], [], [], 0)[0]",
    "lock": "succeeds(lambda: fcntl.flock(log, fcntl.LOCK_EX | fcntl.LOCK_NB))",
    "socket": "succeeds(lambda: socket.socket(socket.AF_UNIX).connect('socket'))",
}


@pytest.mark.parametrize("poll", POLLS)
def test_a_poll_gives_the_outside_its_time(poll, tmp_path):
    """Were its 30 seconds to pass in jumps, the program would end while the test is waiting."""
    script = f"""if 1:
        import fcntl, os, select, socket, time
        def succeeds(attempt):
            try:
                return attempt() or True
            except OSError:
                return False
        log = open("log")
        print("polling", flush=True)
        exit(not any({POLLS[poll]} or time.sleep(0.2) for _ in range(150)))
    """
    command = TALLY, "count", "-q", *REPEATABLE, "--", PYTHON, "-c", script
    with (tmp_path / "log").open("w") as log, socket.socket(socket.AF_UNIX) as server, contextlib.chdir(tmp_path):
        fcntl.flock(log, fcntl.LOCK_EX)
        with start(*command, stdin=subprocess.PIPE, cwd=tmp_path) as process:
            process.stdout.readline()
            with pytest.raises(subprocess.TimeoutExpired):
                process.wait(0.3)
            (tmp_path / "flag").touch()
            print("done", file=log, flush=True)
            fcntl.flock(log, fcntl.LOCK_UN)
            server.bind("socket")
            server.listen()
            process.communicate(b"done", 60)
            assert process.returncode == 0


def test_a_poll_within_the_run_repeats(tmp_path):
    script = "(sleep 0.2; touch flag) & until [ -e flag ]; do sleep 0.03; done; rm flag"
    first, second = (count("sh", "-c", script, options=REPEATABLE, cwd=tmp_path, check=True) for _ in range(2))
    assert (second.totals, second.report["varies"]) == (first.totals, [])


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
