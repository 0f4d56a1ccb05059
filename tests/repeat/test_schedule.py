"""One schedule for all threads and processes. bench/repeatability makes 20 runs of each runtime.

TALLY_RACERS=N tries that many generated programs.
"""

import json
import os
import signal
import socket
import subprocess
import threading
import time
from pathlib import Path

import pytest

from support import ROOT, TALLY, build, build_text, count, require, run, start, tally

WORKLOADS = ROOT / "bench" / "workloads" / "threads"
CORES = ["--cores", 4]
PYTHON = "/usr/bin/python3"
TURN = 2**21  # instructions, on average


def on_one_core():
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:1])


def same_in_all_surroundings(*command, folder, options=CORES, warm_runs=1):
    """With no saved translations and eager traces, with an empty store, and with a warm one on a single core."""
    store = {"TALLY_TRANSLATIONS": folder / "store"}
    ways = [{"env": {"TALLY_TRANSLATIONS": "off", "TALLY_TRACE_THRESHOLD": 8}}, {"env": store}]
    ways += [{"env": store, "preexec_fn": on_one_core}] * warm_runs
    first, *others = (count(*command, options=options, check=True, **way) for way in ways)
    assert [(other.stdout, other.totals) for other in others] == [(first.stdout, first.totals)] * len(others)
    assert first.report["varies"] == []
    return first


def racers():
    return build(Path(__file__).with_name("racers.c"), "-O1", "-pthread")


def pools():
    return build(WORKLOADS / "pools.c", "-O2", "-pthread")


@pytest.mark.parametrize("seed", range(int(os.environ.get("TALLY_RACERS", "8"))))
def test_a_generated_race_always_ends_the_same_way(seed, tmp_path):
    same_in_all_surroundings(racers(), seed, folder=tmp_path, options=[*CORES, "--seed", seed % 3])


def test_each_seed_has_a_schedule_of_its_own():
    assert len({count(racers(), 1, options=["--seed", seed], check=True).stdout for seed in range(4)}) == 4


@pytest.mark.parametrize("option", ["--calls", "--cache"])
def test_an_observer_does_not_change_the_schedule(option):
    plain, observed = (count(racers(), 2, options=[*CORES, *more], check=True) for more in ([], [option]))
    assert (observed.stdout, observed.totals["instructions"]) == (plain.stdout, plain.totals["instructions"])


@pytest.mark.parametrize(("way", "rounds"), [("queue", 50_000), ("spin", 62_500), ("steal", 50_000)])
def test_waiting_costs_little_beside_the_work(way, rounds, tmp_path):
    counted = same_in_all_surroundings(pools(), way, 200, folder=tmp_path)
    alone = count(pools(), "steal", 2, options=CORES).totals["instructions"]
    more = count(pools(), "steal", 4, options=CORES).totals["instructions"]
    per_round = round((more - alone) / 100_000)
    assert counted.stdout == "200\n"
    assert counted.totals["instructions"] < 1.02 * 200 * rounds * per_round


def test_a_wait_that_stores_and_calls_is_found_within_its_turn():
    """As in a runtime's scheduler, each round passes through many functions, and ticks a counter in memory."""
    text = r"""
        #include <pthread.h>
        #include <semaphore.h>
        #include <stdatomic.h>
        static sem_t asked;
        static atomic_long answers, ticks;
        __attribute__((noinline)) static void tick(void) { ticks++; }
        __attribute__((noinline)) static void five(void) { tick(); tick(); tick(); tick(); tick(); }
        static void *answer(void *unused) {
            for (;;) { sem_wait(&asked); answers++; }
        }
        int main(void) {
            sem_init(&asked, 0, 0);
            pthread_create(&(pthread_t){0}, 0, answer, 0);
            for (int i = 0; i < 200; i++) {
                sem_post(&asked);
                while (answers == i) { five(); five(); five(); }
            }
        }
    """
    counted = count(build_text("asks.c", text, "-O1", "-pthread"), options=CORES, check=True)
    assert counted.totals["instructions"] < 200 * TURN / 20


def test_code_that_was_hot_before_there_was_a_second_thread_is_stopped_like_any_other(tmp_path):
    """The thread starts below a call in the hot loop, which then runs until that thread has had a turn."""
    text = r"""
        #include <pthread.h>
        #include <stdio.h>
        static volatile int is_over;
        static void *end(void *unused) { is_over = 1; return unused; }
        __attribute__((noinline)) static void step(long i) {
            if (i == 5000000) pthread_create(&(pthread_t){0}, 0, end, 0);
        }
        int main(void) {
            long i = 0;
            while (!is_over) step(i++);
            printf("%ld\n", i);
        }
    """
    counted = same_in_all_surroundings(build_text("late.c", text, "-O1", "-pthread"), folder=tmp_path, warm_runs=2)
    assert 5_000_000 < int(counted.stdout) < 5_000_000 + TURN


def test_a_delay_of_many_pauses_does_not_take_a_turn_for_each():
    text = r"""
        #include <pthread.h>
        static volatile int is_over;
        static void *delay(void *unused) {
            for (int i = 0; i < 100; i++) __builtin_ia32_pause();
            is_over = 1;
            return unused;
        }
        int main(void) {
            pthread_create(&(pthread_t){0}, 0, delay, 0);
            for (volatile long i = 0; !is_over; i++) {}
        }
    """
    counted = count(build_text("delays.c", text, "-O1", "-pthread"), options=CORES, check=True)
    assert counted.totals["instructions"] < 4 * TURN


def test_a_go_benchmark_costs_the_same_on_every_schedule(tmp_path):
    """Its harness first waits for the collector, by yielding to other goroutines in a loop."""
    require("go")
    (tmp_path / "go.mod").write_text("module m\n")
    (tmp_path / "m_test.go").write_text('package m\nimport "testing"\nfunc BenchmarkNothing(b *testing.B) {}\n')
    run("go", "test", "-c", "-o", "a", cwd=tmp_path, check=True, timeout=300)
    command = ("./a", "-test.bench=.", "-test.benchtime=2x", "-test.memprofilerate=1000000000")
    counts = [
        count(*command, options=["--cores", 2, "--seed", seed], cwd=tmp_path, check=True).totals["instructions"]
        for seed in range(12)
    ]
    assert max(counts) - min(counts) < TURN / 8


def test_openmp_spins_little(tmp_path):
    text = (WORKLOADS / "openmp.c").read_text().replace("STEPS = 1000", "STEPS = 20")
    program = build_text("openmp.c", text, "-O2", "-fopenmp")
    counted = same_in_all_surroundings(program, folder=tmp_path)
    images = {row["name"]: row["instructions"] for row in counted.report["images"]}
    assert counted.stdout == run(program).stdout
    assert images["libgomp.so.1"] < counted.totals["instructions"] / 50


@pytest.mark.parametrize("way", ["asyncio", "loopback"])
def test_python_talks_to_itself(way, tmp_path):
    command = PYTHON, WORKLOADS / "together.py", way
    assert same_in_all_surroundings(*command, folder=tmp_path).stdout == run(*command).stdout


def test_a_pipeline_and_a_parallel_make(tmp_path):
    require("make")
    (tmp_path / "work").mkdir()
    (tmp_path / "work/Makefile").write_text("all: 1 2 3 4 5 6\n1 2 3 4 5 6:\n\t@seq $@0000 | sort -r | cksum\n")
    command = "make", "-s", "-j4", "-f", tmp_path / "work/Makefile"
    lines = same_in_all_surroundings(*command, folder=tmp_path).stdout.splitlines()
    assert sorted(lines) == sorted(run(*command, env={"LC_ALL": "C.UTF-8"}).stdout.splitlines())


def test_threads_compare_at_zero_in_one_run_each():
    line = f"{racers()} 3"
    comparison = json.loads(tally("compare", line, line, "--fail-above", 0, "--json", "-", check=True).stdout)
    assert set(comparison["comparisons"][0]["change"].values()) == {0}


def test_only_a_parallel_schedule_leaves_threads_to_race():
    assert count(pools(), "queue", 4, options=["--schedule", "parallel"]).report["varies"] == [
        "the order in which threads run"
    ]


def test_a_wait_for_the_outside_lets_the_others_go_on():
    """The server answers the first connection only after the second, which another thread makes."""
    script = """if 1:
        import socket, sys, threading
        first = socket.create_connection(("127.0.0.1", int(sys.argv[1])))
        threading.Timer(0.01, socket.create_connection, [first.getpeername()]).start()
        first.settimeout(20)
        print(first.recv(9).decode())
    """

    def serve():
        with server.accept()[0] as first, server.accept()[0]:
            time.sleep(0.1)
            first.send(b"late")

    with socket.create_server(("127.0.0.1", 0)) as server:
        threading.Thread(target=serve, daemon=True).start()
        counted = count(PYTHON, "-Sc", script, server.getsockname()[1], options=CORES)
    assert counted.outcome == (0, "late\n")
    assert ["outside" in line for line in counted.report["varies"]] == [True]


def test_an_exec_that_is_slow_in_real_time_stays_on_the_schedule(tmp_path):
    """The collector is stopped, as if the machine were busy, just before the program starts another."""
    report = tmp_path / "report.json"
    script = "exec 3<&0; (echo ready; read -r _; exec /bin/true) <&3 & wait"
    with start(TALLY, "count", "-q", *CORES, "--json", report, "sh", "-c", script, stdin=subprocess.PIPE) as process:
        process.stdout.readline()
        process.send_signal(signal.SIGSTOP)
        process.stdin.write(b"\n")
        process.stdin.flush()
        time.sleep(2.5)
        process.send_signal(signal.SIGCONT)
        process.communicate(timeout=60)
    assert not any("outside the schedule" in cause for cause in json.loads(report.read_text())["varies"])


def test_a_port_that_is_taken_stands_for_another():
    """Every repeatable run tries the same port first, so this one has a loopback address that no other test uses."""
    host = socket.inet_ntoa((127 << 24 | 1 << 23 | os.getpid()).to_bytes(4))
    script = f"""if 1:
        import socket
        server = socket.create_server(("{host}", 0))
        client = socket.create_connection(server.getsockname())
        print(server.getsockname()[1], server.accept()[1] == client.getsockname(), client.getsockname()[1])
    """
    free = count(PYTHON, "-Sc", script, options=CORES, check=True)
    with socket.create_server((host, int(free.stdout.split()[0]))):
        taken = count(PYTHON, "-Sc", script, options=CORES, check=True)
    assert free.stdout.split()[1] == "True"
    assert (taken.stdout, taken.totals, taken.report["varies"]) == (free.stdout, free.totals, [])


def test_ps_and_pgrep_show_the_ids_that_the_shell_knows():
    require("ps", "pgrep")
    script = "sleep 9 & sleep 0.1; echo $! $$ sleep $!; ps -o pid=,ppid=,comm= -p $!; pgrep -P $$ -x sleep; kill $!"
    words = count("sh", "-c", script, options=CORES, check=True).stdout.split()
    assert words[4:] == words[:4]


def test_the_thread_library_has_the_same_ids():
    text = r"""
        #include <pthread.h>
        #include <sched.h>
        #include <signal.h>
        #include <sys/syscall.h>
        #include <sys/wait.h>
        #include <unistd.h>
        static void *differs(void *unused) {
            pthread_mutex_t mutex = PTHREAD_ERRORCHECK_MUTEX_INITIALIZER_NP;
            pthread_mutex_lock(&mutex);
            return mutex.__data.__owner != gettid() ? &mutex : unused;
        }
        int main(void) {
            int stored = 0, status = 0, child = syscall(SYS_clone, CLONE_PARENT_SETTID | SIGCHLD, 0, &stored, 0, 0);
            if (child == 0) _exit(0);
            wait(NULL);
            if (fork() == 0) _exit(differs(NULL) != NULL);
            wait(&status);
            pthread_t thread;
            void *result;
            pthread_create(&thread, NULL, differs, NULL);
            pthread_join(thread, &result);
            return (stored != child) | (status != 0) << 1 | (result != NULL) << 2 | (differs(NULL) != NULL) << 3;
        }
    """
    assert count(build_text("library_ids.c", text, "-pthread", "-w"), options=CORES).status == 0
