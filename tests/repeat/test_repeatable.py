"""`--repeatable`: what the program sees, what the report says, and that counts repeat."""

import os
import shutil
from pathlib import Path

import pytest

from support import BUILD, FREESTANDING, ROOT, build, build_text, count, require, run, step_count, tally
from support.library import as_nobody

REPEATABLE = ["--repeatable"]
PARALLEL = ["--schedule", "parallel"]
FIXED_PATH = "/usr/local/bin:/usr/bin:/bin"
RUNS = 20


def sources():
    return build(Path(__file__).with_name("sources.c"), "-O1", "-pthread", "-mrdrnd", "-mrdseed")


def seen(*options, **run_options):
    lines = count(sources(), options=[*REPEATABLE, *options], check=True, **run_options).stdout.splitlines()
    return {(who, name): int(value) for who, name, value in map(str.split, lines)}


def surroundings(turn):
    """From 0 to 200 extra variables over RUNS turns; on all cores, on the first, and on the last."""
    cores = sorted(os.sched_getaffinity(0))
    allowed = (cores, cores[:1], cores[-1:])[turn % 3]
    return {
        "env": {f"EXTRA_{i}": "x" * i for i in range(turn * 200 // (RUNS - 1))},
        "preexec_fn": lambda: os.sched_setaffinity(0, allowed),
    }


def command_of(name, folder):
    """Short runs that seed hashes, draw random numbers, read clocks and print addresses."""
    if name == "cc1plus":
        require("g++")
        (folder / "a.cpp").write_text(
            "template <int N> int f(int x) { return N * x; }\nint g(int x) { return f<3>(x); }"
        )
        return run("g++", "-print-prog-name=cc1plus").stdout.strip(), "-quiet", "-O1", folder / "a.cpp", "-o", "-"
    require(name)
    if name == "lli":
        return name, "-jit-kind=mcjit", ROOT / "tests" / "ir" / "loop.ll"
    return f"/usr/bin/{name}", *{
        "python3": ("-c", "import os, time; print({str(i) for i in range(99)}, os.urandom(9), time.time(), id(os))"),
        "perl": ("-e", "my %h = map { $_ => rand } 1..99; print %h, $$, time, \\%h, times"),
        "sqlite3": (":memory:", "select random(), hex(randomblob(abs(random()) % 99)), julianday()"),
        "lua5.4": ("-e", "t = {} for i = 1, 99 do t['k' .. i] = math.random() end print(t, os.clock(), next(t))"),
    }[name]


@pytest.mark.parametrize("name", ["python3", "perl", "sqlite3", "lua5.4", "cc1plus", "lli"])
def test_real_programs_have_no_spread(name, tmp_path):
    """bench/repeatability makes all the turns, on longer workloads."""
    command = command_of(name, tmp_path)
    first, *others = (count(*command, options=REPEATABLE, **surroundings(turn)) for turn in (0, 7, 11, RUNS - 1))
    assert first.report["complete"]
    assert [(other.outcome, other.totals) for other in others] == [(first.outcome, first.totals)] * len(others)


@pytest.mark.parametrize("cpu", ["x86-64-v2", "x86-64-v3", "native"])
def test_every_source_repeats_in_threads_and_children_too(cpu):
    outputs = [count(sources(), options=["--cpu", cpu], **surroundings(turn)).stdout for turn in range(0, RUNS, 4)]
    assert {line.split()[0] for line in outputs[0].splitlines()} == {"first", "thread", "child", "exec"}
    assert outputs == outputs[:1] * len(outputs)


def test_the_size_of_the_code_cache_moves_nothing():
    assert seen(env={"TALLY_CACHE_KIB": 512}) == seen()


def test_maps_leave_the_engine_out_when_it_lands_below_the_stack():
    """ASLR with more than the usual bits can put it there. Without ASLR, the limit on the stack says where it goes."""

    def script(kib):
        return "sh", "-ec", f"ulimit -s {kib}; exec setarch -R cut -d ' ' -f 1 /proc/self/maps"

    usual, below = script(8192), script((2**47 - 0x7EF4_0000_0000) >> 10)
    if run(*below).status != 0:
        pytest.skip("this system does not allow such a stack, or turning ASLR off")
    first, second = (count(*command, options=REPEATABLE, check=True).stdout for command in (usual, below))
    assert first == second


def test_the_length_of_a_path_moves_nothing(tmp_path):
    results = []
    for length in (1, 10, 200):
        folder = tmp_path / ("d" * length)
        folder.mkdir()
        counted = count(shutil.copy(sources(), folder), "alone", options=REPEATABLE, cwd=folder)
        results.append((counted.stdout, counted.totals))
    assert results == results[:1] * 3


def test_another_seed_gives_other_addresses():
    runs = [seen("--seed", seed) for seed in range(3)]
    for name in ("stack", "code", "libc", "heap", "mmap"):
        assert len({values["first", name] for values in runs}) == 3, name


def test_random_streams_differ_by_seed_and_between_threads_and_processes():
    words = [
        value
        for seed in (0, 1, 2**64 - 1)
        for (who, name), value in seen("--seed", seed).items()
        if name.startswith("random.") and (name != "random.auxv" or who in ("first", "exec"))
    ]
    assert len(set(words)) == len(words) == 3 * (4 * 6 + 2)


def test_a_random_device_as_standard_input():
    with open("/dev/urandom", "rb") as device:
        outputs = {count("od", "-N16", options=REPEATABLE, stdin=device).stdout for _ in range(2)}
    assert len(outputs) == 1


@pytest.mark.parametrize(("cpu", "avx2", "cores"), [("x86-64-v2", 0, 1), ("v3", 1, 5), ("X86-64-V3", 1, 64)])
def test_the_machine_is_the_one_asked_for(cpu, avx2, cores):
    values = seen("--cpu", cpu, "--cores", cores)
    wanted = {"intel": 1, "sse4.2": 1, "avx2": avx2, "avx512f": 0, "cache.1": 32 << 10, "cache.3": 8 << 20}
    wanted |= {"cores.affinity": cores, "cores.online": cores}
    for who in ("first", "exec"):
        assert {name: values[who, name] for name in wanted} == wanted


@pytest.mark.parametrize("level", [2, 3])
def test_the_loader_finds_exactly_that_level(level):
    text = count("/lib64/ld-linux-x86-64.so.2", "--help", options=["--cpu", f"x86-64-v{level}"]).stdout
    assert [n for n in (2, 3, 4) if f"x86-64-v{n} (supported" in text] == list(range(2, level + 1))


def test_emulated_instructions_count_once():
    text = """
        .globl _start
    _start:
        mov $100, %r12d
    1:  xor %eax, %eax
        cpuid
        xor %ecx, %ecx
        xgetbv
        rdtsc
        rdtscp
        mov $-1, %r9
        rdrand %r9w
        sar $16, %r9
        inc %r9
        jnz 2f
        dec %r12d
        jnz 1b
    2:  mov %r12d, %edi
        mov $60, %eax
        syscall
    """
    program = build_text("emulated.S", text, *FREESTANDING)
    assert count(program, options=REPEATABLE, check=True).totals["instructions"] == step_count(program) == 1304


@pytest.mark.parametrize("options", [REPEATABLE, PARALLEL])
def test_work_moves_the_clock_by_its_instructions(options):
    """The second thread takes over the counters of the first, and the loop gets hot after the clock was first read."""
    text = r"""
        #include <pthread.h>
        #include <stdio.h>
        #include <time.h>
        static long milliseconds(void) {
            struct timespec time;
            clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
            return time.tv_sec * 1000 + time.tv_nsec / 1000000;
        }
        static void *work(void *rounds) {
            __asm__ volatile("mov $1000, %%ecx; 1: .rept 50; nop; .endr; dec %%ecx; jnz 1b" ::: "rcx");
            milliseconds();
            __asm__ volatile("1: nop; nop; dec %0; jnz 1b" : "+r"(rounds));
            printf("%ld ", milliseconds());
            return NULL;
        }
        int main(void) {
            for (long i = 0; i < 3; i++) {
                pthread_t thread;
                pthread_create(&thread, NULL, work, (void *)(i == 0 ? 3L << 26 : 1));
                pthread_join(thread, NULL);
            }
        }
    """
    program = build_text("works.c", text, "-O1", "-pthread")
    assert count(program, options=options).stdout == f"{3 * 67} 0 0 "


def test_the_environment_is_small_and_env_adds_to_it():
    options = ["--env", "PASSED", "--env", "SET=a b=c", "--env", "TZ=Asia/Tokyo", "--env", "NOT_SET_ANYWHERE"]
    counted = count("/usr/bin/env", options=options, env={"PASSED": "1", "DROPPED": "2", "PYTHONPATH": "/x"})
    wanted = ["HOME=/tally-home", "JITDUMPDIR=/tally-home"]
    wanted += ["LANG=C.UTF-8", "PASSED=1", f"PATH={FIXED_PATH}", "SET=a b=c", "TZ=Asia/Tokyo"]
    assert counted.stdout.splitlines() == wanted
    assert any("--env PYTHONPATH" in note for note in counted.report["notes"])


def test_a_program_from_elsewhere_in_path_can_find_itself(tmp_path):
    shutil.copy("/usr/bin/printenv", tmp_path)
    path = {"PATH": f"{tmp_path}:{os.environ['PATH']}"}
    assert count("printenv", "PATH", options=REPEATABLE, env=path).stdout == f"{tmp_path}:{FIXED_PATH}\n"
    assert count("printenv", "PATH", options=REPEATABLE, env={"PATH": "/usr/bin"}).stdout == f"{FIXED_PATH}\n"


def test_the_report_says_what_was_fixed_and_what_can_vary(tmp_path):
    saved = tmp_path / "saved.tally"
    for text in (
        tally("count", "--seed", 7, "--cpu", "x86-64-v2", *PARALLEL, "-o", saved, sources()).stderr,
        tally("report", saved).stdout,
    ):
        words = " ".join(text.split())
        for part in ("x86-64-v2", "seed 7", "not secret", "Can still vary: the order in which threads run"):
            assert part in words
    assert count("/bin/true", options=REPEATABLE).report["varies"] == []
    assert "epeatable" not in tally("count", "/bin/true").stderr


def test_each_run_has_an_empty_home_that_is_removed(tmp_path):
    (tmp_path / "kept").mkdir()
    (tmp_path / "kept" / "file").touch()
    script = (
        f"ls -A ~; mkdir -p ~/a/b; echo x >~/f; mv ~/f ~/a/b; chmod 600 ~/a/b/f; ln -s {tmp_path}/kept ~; cat ~/a/b/f"
    )
    for _ in range(2):
        assert count("sh", "-ec", script, options=REPEATABLE, env={"TMPDIR": tmp_path}).outcome == (0, "x\n")
    assert sorted(path.name for path in tmp_path.rglob("*")) == ["file", "kept"]
    result = tally("count", "--repeatable", "/bin/true", env={"TMPDIR": tmp_path / "missing"})
    assert result.status == 125
    assert "set TMPDIR" in result.stderr


def test_read_only_folders_in_the_home_are_removed():
    """Go's module cache has such folders. They are no obstacle to root."""
    script = "mkdir -p ~/a/b/c kept; touch ~/a/b/c/f; ln -s $PWD/kept ~; chmod 0 ~/a/b/c ~/a/b; chmod 555 kept ~/a ~"
    with as_nobody(BUILD / "tally-engine") as (folder, nobody):
        command = (folder / "tally", "count", "--repeatable", "--", "sh", "-ec", script)
        run(*command, env={"TMPDIR": folder}, check=True, **nobody)
        assert list(folder.glob("tally-home-*")) == []
        assert (folder / "kept").stat().st_mode & 0o777 == 0o555


def test_the_home_folder_has_one_name(tmp_path):
    (tmp_path / "real").mkdir()
    (tmp_path / "link").symlink_to("real")
    script = """
        mkdir ~/a; cd ~/a; /bin/pwd -P
        ln -s ~/a/b c; readlink c
        cp /bin/readlink .; ./readlink /proc/self/exe
        ln -s /bin/sh sh; printf '#!%s\\necho $0' ~/a/sh >script; chmod +x script; ~/a/script
    """
    counted = count("sh", "-ec", script, options=REPEATABLE, env={"TMPDIR": tmp_path / "link"})
    assert counted.stdout.split() == [f"/tally-home/a{name}" for name in ("", "/b", "/readlink", "/script")]
    assert counted.report["complete"]


@pytest.mark.parametrize("options", [[], ["-d"]])
def test_a_name_left_by_an_earlier_run_is_reported(options, tmp_path):
    first, second = (count("mktemp", *options, tmp_path / "XXXXXX", options=REPEATABLE).report for _ in range(2))
    assert first["varies"] == []
    assert "earlier run" in second["varies"][0]


@pytest.mark.parametrize(
    ("call", "varies"),
    [
        ("setitimer(ITIMER_REAL, &(struct itimerval){0}, 0)", False),
        ("setitimer(ITIMER_REAL, &(struct itimerval){0}, &left)", True),
        ("getitimer(ITIMER_REAL, &left)", True),
        ("alarm(0)", True),
    ],
)
def test_asking_a_timer_for_its_time_left_is_reported(call, varies):
    text = f"#include <sys/time.h>\n#include <unistd.h>\nstruct itimerval left; int main() {{ alarm(999); {call}; }}"
    report = count(build_text("asks.c", text), options=PARALLEL, check=True).report
    assert any("timers" in line for line in report["varies"]) == varies


@pytest.mark.parametrize("path", ["-", "/dev/stdin"])
def test_input_that_comes_in_pieces_is_reported(path):
    """A pipe in packet mode gives each read one write, however late the reader is."""

    def varies(*pieces):
        reading, writing = os.pipe2(os.O_DIRECT)
        for piece in pieces:
            os.write(writing, piece)
        os.close(writing)
        with open(reading, "rb") as pipe:
            counted = count("sed", "", path, options=REPEATABLE, stdin=pipe)
        assert counted.outcome == (0, "ab")
        return counted.report["varies"]

    assert varies(b"ab") == []
    assert ["standard input" in line for line in varies(b"a", b"b")] == [True]


def test_two_runs_do_not_share_a_perf_map(tmp_path):
    shown = count("sh", "-c", "echo >perf-$$.map; echo $$", options=REPEATABLE, cwd=tmp_path).stdout
    (written,) = tmp_path.glob("perf-*.map")
    assert written.name != f"perf-{shown.strip()}.map"


@pytest.mark.parametrize(
    ("option", "value", "message"),
    [
        ("--cpu", "x86-64-v4", "x86-64-v2, x86-64-v3 and native"),
        ("--seed", "-1", "whole number"),
        ("--schedule", "fair", "neither serial nor parallel"),
        ("--cores", "0", "at least 1"),
        ("--cores", "65", "at most 64"),
        ("--env", "=1", "NAME=VALUE"),
        ("--env", "A,B", "once for each"),
    ],
)
def test_bad_options_are_refused(option, value, message):
    result = tally("count", option, value, "/bin/true")
    assert result.status == 125
    assert option in result.stderr
    assert message in result.stderr
