"""libtally as its users build with it."""

import re
from pathlib import Path

import pytest

from support import BUILD, ROOT, build, build_text, run
from support.library import library_archive, on_library

HERE = Path(__file__).parent
HEADERS = sorted((ROOT / "include" / "tally").glob("*.h"))
EVERYTHING = "".join(f"#include <tally/{header.name}>\n" for header in HEADERS) + (
    """
TALLY_PROBE(probe, "name");
int main(void) {
    tally_mark mark = tally_probe_start();
    TALLY_PROBE_SCOPE(&probe); TALLY_PROBE_SCOPE(&probe);
    TALLY_REGION("outer"); TALLY_REGION("inner");
    tally_probe_stop(&probe, mark);
    tally_probe_stop_bytes(&probe, mark, 1);
    tally_probe_stop_fenced(&probe, tally_probe_start_fenced());
    tally_probes_reset();
    return tally_begin("bare") + tally_end();
}
"""
)
SLEEP = """
#include <tally/probe.h>
#include <time.h>
#include <unistd.h>
TALLY_PROBE(probe, "sleep");
static double now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC_RAW, &time);
    return time.tv_sec * 1e9 + time.tv_nsec;
}
int main(void) {
    double outer = now();
    tally_mark mark = tally_probe_start();
    double inner = now();
    usleep(50000);
    inner = now() - inner;
    tally_probe_stop(&probe, mark);
    outer = now() - outer;
    tally_probe_stats stats;
    tally_probes_read(&stats, 1);
    printf("%s %f %f %f", tally_ticks_source(), inner, stats.total_ns, outer);
}
"""


def symbols(*arguments):
    return {line.split()[-1] for line in run("nm", *arguments, check=True).stdout.splitlines() if " " in line}


def test_shared_library_exports_its_headers_and_needs_only_libc():
    library = BUILD / "libtally.so"
    declared = re.findall(r"^TALLY_API [^(;]*?(\w+)[(;]", "".join(map(Path.read_text, HEADERS)), re.MULTILINE)
    assert symbols("-D", "--defined-only", library) == {"TALLY_0", *(f"{name}@@TALLY_0" for name in declared)}
    dynamic = run("readelf", "-d", library).stdout
    assert "[libtally.so.0]" in dynamic
    assert all(re.match(r"libc\.|ld-linux|lib\w+san\.", name) for name in re.findall(r"NEEDED.*\[(.*)]", dynamic))


def test_static_library_keeps_to_its_prefix():
    assert all("tally_" in name for name in symbols("-g", "--defined-only", BUILD / "libtally.a"))


@pytest.mark.parametrize(
    ("name", "flags"),
    [("c99.c", ["-std=c99"]), ("intel.c", ["-masm=intel"]), ("old.cpp", ["-std=c++11"]), ("new.cpp", ["-std=c++20"])],
)
@pytest.mark.parametrize("probes", [[], ["-DTALLY_NO_PROBES"]])
def test_headers_compile_cleanly(name, flags, probes):
    strict = ["-Wall", "-Wextra", "-Wpedantic", "-Wshadow", "-Wconversion", "-Werror"]
    assert run(build_text(name, EVERYTHING, *strict, *flags, *probes, library_archive())).status == 0


def test_compiled_out_is_the_same_code_as_never_there():
    flags = ["-O2", "-S", "-DTALLY_NO_PROBES", "-DTALLY_NO_REGIONS"]
    listings = [build_text("main.c", text, *flags).read_text() for text in (EVERYTHING, "int main(void) { return 0; }")]
    without, never = (re.sub(r"\.LF\w+", "", listing) for listing in listings)
    assert without == never


def test_nothing_waits_for_the_start():
    text = """#include <tally/probe.h>
    void work(void);
    void timed(tally_probe *probe) { tally_mark mark = tally_probe_start(); work(); tally_probe_stop(probe, mark); }"""
    listing = build_text("timed.c", text, "-O2", "-S").read_text()
    until_work = listing[listing.index("rdtsc") : listing.index("call\twork")]
    assert set(re.findall(r"^\t([a-z]+)", until_work, re.MULTILINE)) <= {"movl", "movq"}


@pytest.mark.parametrize("env", [{}, {"TALLY_CLOCK": "monotonic"}, {"GLIBC_TUNABLES": "glibc.pthread.rseq=0"}])
def test_a_sleep_measures_as_the_system_clock_has_it(env):
    source, *times = run(build_text("sleep.c", SLEEP, library_archive()), env=env, check=True).stdout.split()
    inner, probe, outer = map(float, times)
    assert 49.9e6 < inner * 0.999 < probe < outer * 1.001
    assert source == "monotonic" or "TALLY_CLOCK" not in env


def test_no_span_is_lost_and_threads_do_not_race():
    flags = ["-g", "-fsanitize=thread"]
    program = build(HERE / "probe_threads.c", *flags, library_archive(*flags))
    result = run("setarch", "-R", program, 5, 8, 5000)  # ThreadSanitizer cannot place itself in every random layout
    assert (result.status, result.stdout, result.stderr) == (0, f"{5 * 8 * 5000} 0\n", "")


def test_ended_threads_pass_their_memory_on():
    result = run(on_library(HERE / "probe_threads.c"), 500, 4, 100, env={"TALLY_PROBE_MIB": 1})
    assert result.outcome == (0, f"{500 * 4 * 100} 0\n")


def test_spans_without_room_are_reported():
    result = run(on_library(HERE / "probe_threads.c"), 1, 200, 10, env={"TALLY_PROBE_MIB": 1})
    kept, dropped = map(int, result.stdout.split())
    assert dropped > 0 and kept + dropped == 2000


def test_probes_work_under_a_file_size_limit():
    result = run("prlimit", "--fsize=4096", on_library(HERE / "probe_threads.c"), 1, 2, 10)
    assert result.outcome == (0, "20 0\n")


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("counters", r"task-clock +\d+ \(kernel\)"),
        ("bench", r"time \(ns\)( +\d+\.\d\d){6}"),
        ("probes", r"\d .*B/s +\d  read\n.* write\n"),
    ],
)
def test_example(name, expected):
    result = run(on_library(ROOT / "examples" / f"{name}.c"), input="x" * 20000, check=True)
    assert re.search(expected, result.stdout + result.stderr)


def test_a_thread_outlives_a_plugin_that_has_the_static_library_in_it():
    plugin = """#include <tally/probe.h>
    TALLY_PROBE(probe, "work");
    void work(void) { TALLY_PROBE_SCOPE(&probe); }"""
    host = """#include <dlfcn.h>
    #include <pthread.h>
    int main(int count, char **words) {
        void *plugin = dlopen(words[1], RTLD_NOW);
        ((void (*)(void))dlsym(plugin, "work"))();
        dlclose(plugin);
        pthread_exit(NULL);
    }"""
    assert (
        run(build_text("host.c", host), build_text("plugin.c", plugin, "-shared", "-fPIC", library_archive())).status
        == 0
    )


def test_a_slow_first_call_does_not_end_the_warm_up():
    text = """#include <tally/bench.h>
    #include <unistd.h>
    static void lazy(void *ready) { if (!*(int *)ready) usleep(110000), *(int *)ready = 1; }
    int main(void) {
        tally_bench_options options = {.size = sizeof options, .samples = 1, .warmup_ms = 100};
        return tally_bench_run(lazy, &(int){0}, &options, NULL)->iterations == 1;
    }"""
    assert run(build_text("lazy.c", text, library_archive())).status == 0
