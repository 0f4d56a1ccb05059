"""`tally sample`, mostly on a program that splits its CPU time 70/30 by the kernel's clock."""

import errno
import json
import math
import os
import re
import shutil
import signal
import time
from collections import Counter
from pathlib import Path

import pytest

from support import ROOT, TALLY, build, build_text, require, run, start, tally, wait_until
from support.library import as_nobody
from support.measuring import denying, measure, needs

SOURCE = Path(__file__).with_name("split.c")
LIBRARY = 'void spin(long turns) { __asm__ volatile("1: dec %0; jnz 1b" : "+r"(turns)); }'


def split(*flags):
    return build(SOURCE, "-O2", "-g", "-fomit-frame-pointer", *flags)


@pytest.fixture(params=["perf_event", "timer"])
def source(request):
    """The options that choose it. The kernel is left out, since its share grows with the machine's load."""
    needs("sampling" if request.param == "perf_event" else "timer sampling")
    return ["-e", "cpu-clock:u"] if request.param == "perf_event" else ["--timer"]


def shares(result, table="functions", inclusive=False):
    """Percent of the first event, by name."""
    event = result.report["events"][0]["name"]
    found = Counter()
    for row in result.report[table]:
        found[row["name"]] += 100 * (row["inclusive"] if inclusive else row)[event] / result.totals[event]
    return found


def assert_split(found, seventy="seventy", thirty="thirty"):
    """Loose enough for a timer that misses ticks on a busy machine, and far from an even split."""
    assert (found[seventy], found[thirty]) == pytest.approx((70, 30), abs=8)


def test_flat_shares_and_sums():
    needs("sampling")
    expected = (pytest.approx(70, abs=2), pytest.approx(30, abs=2), pytest.approx(999, rel=0.1))
    # Time that a hypervisor takes away is sampled, but is not the program's. That spoils one run; a bias spoils all.
    for _ in range(4):
        result = measure("sample", "-e", "cpu-clock:u", split(), "flat", 1000)
        found = (shares(result)["seventy"], shares(result)["thirty"], result.totals["cpu-clock:u"])
        if found == expected:
            break
    assert found == expected
    assert (result.report["source"], result.report["complete"], result.totals["lost-samples"]) == ("sampled", True, 0)
    for table in ("images", "functions", "threads", "processes"):
        assert sum(shares(result, table).values()) == pytest.approx(100)
    assert "within ±3." in result.stderr


def test_stacks_without_frame_pointers(source):
    result = measure("sample", *source, "--calls", "--format", "folded", split(), "stacks", 600)
    inclusive = shares(result, inclusive=True)
    assert_split(inclusive, "under_seventy", "under_thirty")
    assert min(inclusive["_start"], inclusive["main"], shares(result)["leaf"]) > 95
    assert re.search(r"_start;.*;main;stacks;.*qsort.*;under_seventy;leaf", result.stderr)
    assert re.search(r"_start;.*;main;.*raise;.*;under_thirty;leaf", result.stderr)


def test_stacks_from_debug_frame():
    needs("sampling")
    result = measure("sample", "--calls", split("-fno-asynchronous-unwind-tables"), "stacks", 200)
    assert shares(result, inclusive=True)["_start"] > 95


def test_a_stack_deeper_than_the_copy_says_so():
    needs("sampling")
    result = measure("sample", "--calls", split(), "stacks", 400, 600)
    assert_split(shares(result, inclusive=True), "main", "[truncated]")
    assert "--stack-size" in result.report["warnings"][0]


def test_threads(source):
    result = measure("sample", *source, split(), "threads", 600)
    assert_split(shares(result))
    assert_split(shares(result, "threads"), "worker", "split")


def test_children_through_a_shell(source):
    result = measure("sample", *source, "sh", "-c", f"{split()} children 600; exit 3")
    assert_split(shares(result))
    assert result.status == 3 and sum(row["name"] == "split" for row in result.report["processes"]) >= 5


def test_a_stripped_library_that_came_late_and_left(source):
    hidden = LIBRARY.replace("void spin", "__attribute__((noipa)) static void inner")
    text = hidden + "void spin(long turns) { inner(turns); }"
    library = build_text("late.c", text, "-O2", "-shared", "-fPIC", name="liblate.so")
    address = int(re.search(r"(\w+) t inner", run("nm", library).stdout)[1], 16)
    stripped = build_text("late.c", text, "-O2", "-shared", "-fPIC", "-s", name="liblate.so")
    result = measure("sample", *source, split(), "late", 600, stripped)
    assert_split(shares(result), f"liblate.so+{address:#x}")


@pytest.mark.parametrize("memory", [[], ["file"]], ids=["anonymous", "deleted file"])
def test_perf_map(source, memory):
    result = measure("sample", *source, split(), "perf-map", 600, *memory)
    Path(f"/tmp/perf-{result.report['processes'][0]['pid']}.map").unlink()
    assert_split(shares(result))
    assert_split(shares(result, "images"), "[jit]", "split")


def test_jitdump_names_an_address_by_its_time(source, tmp_path):
    assert_split(shares(measure("sample", *source, split(), "jitdump", 800, cwd=tmp_path)))


def test_a_jitdump_has_source_lines(tmp_path):
    needs("sampling")
    require("node")
    (tmp_path / "hot.js").write_text("""function hot(n) {
        let s = 1;
        for (let i = 0; i < n; i++) s = (s + i) % (n - i + 1);
        return s;
    }
    for (let i = 0; i < 5000; i++) hot(1e4)""")
    command = ("node", "--perf-prof", "--single-threaded", "hot.js")
    lines = measure("sample", "--by", "line", "--only-image", "*jit*", *command, cwd=tmp_path).report["lines"]
    assert ("hot.js", 3) in {(Path(row["file"] or "").name, row["line"]) for row in lines}


def test_lines_and_a_saved_profile(tmp_path):
    needs("sampling")
    saved = tmp_path / "saved"
    lines = measure("sample", "--by", "line", "-o", saved, split(), "flat", 300).report["lines"]
    assert (
        lines[0]["file"].endswith("loop.h")
        and "jnz" in Path(lines[0]["file"]).read_text().split("\n")[lines[0]["line"] - 1]
    )
    assert re.search(r"\bdec\b", tally("annotate", saved, "seventy", check=True).stdout)
    grouped = json.loads(tally("report", "--json", "-", "--group", "Most=sev*", saved, check=True).stdout)
    assert grouped["groups"][0]["name"] == "Most"


def test_a_program_that_is_overwritten_later_does_not_get_the_new_one_s_code(source, tmp_path):
    script = f"cp {split()} app; ./app flat 200; cp {split('-O0')} app"
    result = measure("sample", *source, "-o", "saved", "sh", "-c", script, cwd=tmp_path)
    assert any("app changed during the run" in warning for warning in result.report["warnings"])
    code = tally("annotate", "--json", "-", "--only-image", "app", "saved", "*", cwd=tmp_path, check=True).stdout
    assert {(row["bytes"], row["line"]) for row in json.loads(code)["functions"][0]["assembly"]} == {("", None)}


def test_a_file_dated_in_the_future_keeps_its_names(source, tmp_path):
    """As from a file server whose clock is ahead. Here tally's is a day behind."""
    text = """#include <sys/syscall.h>
    #include <time.h>
    #include <unistd.h>
    int clock_gettime(clockid_t clock, struct timespec *now) {
        int result = syscall(SYS_clock_gettime, clock, now);
        now->tv_sec -= clock == CLOCK_REALTIME ? 86400 : 0;
        return result;
    }"""
    behind = {"LD_PRELOAD": build_text("behind.c", text, "-shared", "-fPIC")}
    result = measure("sample", *source, shutil.copy(split(), tmp_path), "flat", 200, env=behind)
    assert shares(result)["seventy"] > 0


def test_events_that_differ_only_in_case_can_be_saved(tmp_path):
    needs("sampling")
    tally("sample", "-e", "cpu-clock,CPU-CLOCK", "-o", tmp_path / "saved", "true", check=True)
    tally("report", tmp_path / "saved", check=True)


def test_each_event_has_its_own_column():
    needs("sampling")
    text = """#include <sys/mman.h>
    __attribute__((noipa)) void touch(volatile char *memory) { for (long i = 0; i < 7000; i++) memory[i << 12] = 1; }
    int main(void) {
        char *memory = mmap(0, 7000 << 12, 3, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        madvise(memory, 7000 << 12, MADV_NOHUGEPAGE);
        touch(memory);
        for (volatile long i = 0; i < 100000000; i++);
    }"""
    result = measure("sample", "-e", "cpu-clock:u,page-faults", build_text("faults.c", text, "-O1"))
    period = result.report["events"][1]["period"]
    assert result.function("touch")["page-faults"] * period == pytest.approx(7000, abs=period * os.cpu_count())
    assert result.function("main")["page-faults"] <= 1 and shares(result)["main"] > 50
    assert re.search(r"cpu-clock:u +share +page-faults +share +image +function", result.stderr)


def test_kernel_functions_sit_on_their_user_stack():
    needs("kernel events", "kernel symbols")
    command = ["dd", "if=/dev/zero", "of=/dev/null", "bs=1M", "count=5000"]
    result = measure("sample", "--calls", "--format", "folded", *command)
    assert shares(result, "images")["[kernel]"] > 80
    assert re.search(r"__libc_start_main.*;\w*read;.*;vfs_read;", result.stderr)


def test_the_exit_of_a_running_process_is_unknown(tmp_path):
    saved, merged = tmp_path / "saved", tmp_path / "merged"
    with start(split(), "threads", 800) as process:
        assert measure("sample", "-o", saved, "-p", process.pid).report["exit"] is None
    assert measure("report", saved).report["exit"] is None
    assert measure("merge", "-o", merged, saved, saved).report["exit"] is None


def test_a_running_process_whose_file_is_gone(source, tmp_path):
    with start(shutil.copy(split(), tmp_path), "threads", 800) as process:
        (tmp_path / "split").unlink()
        result = measure("sample", *source, "-p", process.pid)
        assert process.wait() == 0
    assert_split(shares(result))
    assert result.report["command"][1:] == ["threads", "800"] and "seventy" in result.stdout


def test_a_running_process_outlives_the_sampling(source):
    with start(split(), "flat", 100_000) as process:
        assert shares(measure("sample", *source, "-p", process.pid, "--duration", 0.2))["seventy"] > 90
        with start(TALLY, "sample", *source, "-p", process.pid) as sampler:
            wait_until(lambda: "signalfd" in run("ls", "-l", f"/proc/{sampler.pid}/fd").stdout)
            time.sleep(0.2)
            sampler.send_signal(signal.SIGINT)
            assert b"seventy" in sampler.communicate(timeout=20)[0] and sampler.returncode == 0
        assert re.search(r"State:\tR.*TracerPid:\t0", Path(f"/proc/{process.pid}/status").read_text(), re.DOTALL)


def test_a_running_process_whose_first_thread_has_ended(source):
    text = """#include <pthread.h>
    void *spin(void *unused) { for (;;); }
    int main(void) { pthread_t thread; pthread_create(&thread, 0, spin, 0); pthread_exit(0); }"""
    with start(build_text("leaves.c", text)) as process:
        wait_until(lambda: ") Z " in Path(f"/proc/{process.pid}/stat").read_text())
        result = measure("sample", *source, "-p", process.pid, "-d", 0.5)
    assert shares(result)["spin"] > 0
    assert result.report["command"] == [str(build_text("leaves.c", text))]


def test_lost_samples_are_counted():
    needs("sampling")
    result = measure("sample", "-e", "cpu-clock", "--calls", "-F", 10_000, split(), "unattended", 800)
    lost = result.totals["lost-samples"]
    assert lost > 1000 and lost + result.totals["cpu-clock"] == pytest.approx(8000, rel=0.15)
    assert not result.report["complete"] and f"{lost} samples" in result.report["warnings"][0]


def test_the_timer_makes_up_for_the_ticks_that_it_misses(tmp_path):
    """600 ms at 200 Hz are 120 samples, although tally is stopped for most of the time."""
    needs("timer sampling")
    with start(TALLY, "sample", "--timer", "-F", 200, "--json", tmp_path / "json", split(), "flat", 600) as sampler:
        wait_until(Path(f"/proc/{sampler.pid}/task/{sampler.pid}/children").read_text)
        while sampler.poll() is None:
            for number, pause in (signal.SIGSTOP, 0.025), (signal.SIGCONT, 0.005):
                sampler.send_signal(number)
                time.sleep(pause)
    assert json.loads((tmp_path / "json").read_text())["totals"]["timer"] == pytest.approx(120, rel=0.3)
    assert re.search(r"missed [5-9]\d% of its ticks", (tmp_path / "json").read_text())


def test_another_user_with_little_locked_memory():
    needs("sampling")
    with as_nobody(split()) as (folder, nobody), start("sleep", 60) as roots:
        options = {"program": folder / "tally", "before": ["prlimit", "--memlock=0"], **nobody}
        result = measure("sample", "--calls", "--stack-size", 4, "./split", "flat", 600, **options)
        refusals = [run(folder / "tally", "sample", *way, "-p", roots.pid, **nobody) for way in ([], ["--timer"])]
    assert_split(shares(result))
    assert [refusal.status for refusal in refusals] == [125, 125]
    assert "another user's" in refusals[0].stderr and "CAP_SYS_PTRACE" in refusals[1].stderr


@pytest.mark.parametrize(
    ("refusal", "advice"),
    [(errno.EPERM, "--cap-add PERFMON"), (errno.EACCES, "CAP_PERFMON"), (errno.ENOSYS, "sandbox")],
)
def test_the_timer_stands_in_where_perf_event_is_denied(refusal, advice):
    needs("timer sampling")
    result = measure("sample", split(), "flat", 200, before=denying(refusal))
    assert shares(result)["seventy"] > 50 and result.totals["timer"] > 20
    named = run(*denying(refusal), TALLY, "sample", "-e", "cpu-clock", "echo", "ran")
    neither = run(*denying(refusal, errno.EPERM), TALLY, "sample", "echo", "ran")
    assert named.outcome == neither.outcome == (125, "")
    assert "ptrace" in neither.stderr
    assert all(re.search(f"{advice}|paranoid", run.stderr) for run in (result, named, neither))


@pytest.mark.stress
def test_the_timer_loses_no_signal_and_no_exit_status():
    needs("timer sampling")
    text = """#include <signal.h>
    #include <stdio.h>
    #include <sys/wait.h>
    #include <unistd.h>
    static volatile int caught;
    static void catch(int number) { caught++; }
    int main(void) {
        signal(SIGUSR1, catch);
        int sum = 0, status;
        for (int i = 0; i < 100000; i++) raise(SIGUSR1);
        for (int i = 0; i < 300; i++) {
            if (fork() == 0) execl("/bin/false", "false", NULL);
            sum += wait(&status) > 0 && WEXITSTATUS(status) == 1;
        }
        printf("%d %d", caught, sum);
        return 5;
    }"""
    assert tally("sample", "--timer", "-F", 10_000, build_text("signals.c", text)).outcome == (5, "100000 300")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("-e cylces true", "unknown event 'cylces'"),
        ("-e loads true", "`tally count`"),
        ("-p 2147483647", "no process"),
        ("-p 1 true", "not both"),
        ("-d 1 true", "needs --pid"),
        ("-F 1000000 true", "at most"),
        ("--calls --stack-size 8192 true", "in KiB"),
        ("", "usage"),
    ],
)
def test_bad_options(arguments, message):
    result = tally("sample", *arguments.split())
    assert result.status == 125 and message in result.stderr


@pytest.mark.parametrize("options", ["--by line", "--format csv", "--group A=a*"])
def test_a_run_without_samples_is_no_error(options):
    needs("sampling")
    result = measure("sample", "-F", 1, "-e", "cpu-clock", *options.split(), "sh", "-c", "exit 4")
    assert result.status == 4 and "no samples" in result.report["warnings"][0]


def test_ecl_agrees_with_perf(tmp_path):
    """Both sample the very same run, since the collector's share differs from one to the next."""
    require("ecl", "perf")
    needs("kernel events")
    ecl = ["ecl", "--norc", "--shell", ROOT / "bench" / "workloads" / "big.lisp"]
    record = ["perf", "record", "-q", "-N", "-e", "cpu-clock", "-F", 4000, "-o", tmp_path / "data"]
    result = measure("sample", "-e", "cpu-clock", "-F", 3989, *ecl, before=record)
    rows = run("perf", "script", "-i", tmp_path / "data", "-F", "pid,ip,dso", check=True).stdout
    files = re.findall(rf"^ *{result.report['processes'][0]['pid']} +\w+ \((.*)\)", rows, re.MULTILINE)
    theirs = Counter("[kernel]" if "kernel" in file else file for file in files)
    for image in result.report["images"]:
        share = theirs[image["path"] or image["name"]] / len(files)
        # Four standard errors of the difference of two samples, and a point for images that have next to none.
        error = math.sqrt(share * (1 - share) * (1 / len(files) + 1 / result.totals["cpu-clock"]))
        assert shares(result, "images")[image["name"]] / 100 == pytest.approx(share, abs=4 * error + 0.01)
    in_gc = {row["name"]: row["cpu-clock"] for row in result.report["functions"] if row["image"].startswith("libgc.")}
    # The compiler's own start and end code has no unwinding entries.
    assert len(in_gc) > 10 and in_gc.get("[unknown]", 0) <= 0.01 * sum(in_gc.values())


def faked(fault):
    library = build(Path(__file__).with_name("fake_kernel.c"), "-shared", "-fPIC", f"-D{fault}")
    return {"LD_PRELOAD": library, "ASAN_OPTIONS": "verify_asan_link_order=0"}


def test_the_timer_stands_in_where_no_memory_can_be_locked():
    needs("sampling", "timer sampling")
    result = measure("sample", split(), "flat", 200, env=faked("LOCKS_NOTHING"))
    assert result.totals["timer"] > 20 and "ulimit -l" in result.stderr


def test_an_event_that_only_some_cores_have():
    needs("sampling")
    if not {0, 1} <= os.sched_getaffinity(0):
        pytest.skip("this needs CPUs 0 and 1")
    options = ["-e", "cpu-clock:u", "taskset", "-c"]
    lacking, having = (
        measure("sample", *options, cpu, split(), "flat", 200, env=faked("FIRST_CORE_DIFFERS")) for cpu in (0, 1)
    )
    assert lacking.totals["cpu-clock:u"] < 20 < having.totals["cpu-clock:u"]
    assert re.search(r"(9\d|100)% of the time was spent on cores that lack", lacking.stderr)
