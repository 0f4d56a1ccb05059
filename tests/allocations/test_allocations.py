import json
from pathlib import Path

import pytest

from support import EVENTS, ROOT, build, build_text, count, require, run

SOURCE = Path(__file__).with_name("heap.cc")
MB = 1_000_000


def program(*flags):
    return build(SOURCE, "-O2", "-g", "-pthread", *flags)


def counted(*command, options=(), **run_options):
    result = count(*command, options=["--allocations", *options], **run_options)
    assert result.status == 0
    return result


def heap(row):
    return row["allocations"], row["allocated_bytes"], row["peak_heap_bytes"]


def regions(result):
    return {row["name"]: heap(row) for row in result.report["regions"]}


@pytest.mark.parametrize("flags", ["-Wl,-z,lazy", "-static", "-ljemalloc", "-lmimalloc"])
def test_each_kind_of_call_counts_once_for_its_caller(flags):
    result = counted(program(flags), "kinds")
    assert heap(result.function("by_c")) == (6, 111_111, 0)
    assert heap(result.function("by_new")) == (4, 8 + 200 + 1024 + 4, 0)
    assert heap(result.function("grows")) == (4, 10 * MB, 4 * MB)
    assert 4 * MB <= result.totals["peak_heap_bytes"] < 4.1 * MB


def test_own_functions_of_jemalloc_and_mimalloc():
    source = """
        #include <jemalloc/jemalloc.h>
        #include <mimalloc.h>
        int main(void) {
            sdallocx(rallocx(mallocx(100, 0), 1000, 0), 1000, 0);
            mi_free(mi_rezalloc(mi_malloc_aligned(10000, 64), 100000));
            mi_free(mi_heap_calloc(mi_heap_new(), 1000, 1000));
            mi_free(mi_strdup("abc"));
        }"""
    main = counted(build_text("own.c", source, "-ljemalloc", "-lmimalloc")).function("main")
    assert heap(main) == (6, 1_111_104, MB)


@pytest.mark.parametrize("own_allocator", [False, True])
def test_rust(own_allocator, tmp_path):
    require("rustc")
    allocator = """
        use std::alloc::{GlobalAlloc, Layout};
        struct Bump;
        static mut ROOM: [u64; 1 << 20] = [0; 1 << 20];
        static mut USED: usize = 0;
        unsafe impl GlobalAlloc for Bump {
            unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
                USED += (layout.size() + 7) / 8;
                (std::ptr::addr_of_mut!(ROOM) as *mut u64).add((1 << 20) - USED) as *mut u8
            }
            unsafe fn dealloc(&self, _: *mut u8, _: Layout) {}
        }
        #[global_allocator] static BUMP: Bump = Bump;"""
    work = """
        #[no_mangle] #[inline(never)] fn work() {
            for _ in 0..10 { let mut bytes = vec![0u8; 1000]; bytes.reserve_exact(4000); }
        }
        fn main() { work() }"""
    (tmp_path / "main.rs").write_text(allocator * own_allocator + work)
    run("rustc", "main.rs", cwd=tmp_path, check=True, timeout=120)
    assert heap(counted(tmp_path / "main", options=["--only-in", "work"]).totals) == (20, 60_000, 5000)


def test_calls_that_fail_count_for_nothing():
    result = counted(program(), "fails", options=["--only-in", "fails"])
    assert result.totals["peak_heap_bytes"] == 8000
    assert heap(result.function("deep"))[:2] == (1, 77)


def test_peak_by_region_and_line():
    result = counted(program(), "peaks", options=["--by", "line"])
    assert regions(result) == {"first": (1, 3 * MB, 3 * MB), "both": (2, 4 * MB, 3 * MB)}
    line = next(n for n, text in enumerate(SOURCE.read_text().splitlines(), 1) if "the line of take" in text)
    assert [heap(row) for row in result.report["lines"] if row["line"] == line and row["allocations"]] == [
        (8, 12 * MB, 6 * MB)
    ]


@pytest.mark.parametrize("options", [["--calls"], ["--max-contexts", "20"]], ids=str)
def test_callers_pay(options):
    result = counted(program(), "peaks", options=options)
    inclusive = {name: heap(result.function(name)["inclusive"]) for name in ("early", "lasting", "late", "peaks")}
    assert inclusive == {
        "early": (2, 6 * MB, 0),
        "lasting": (1, MB, MB),
        "late": (5, 5 * MB, 5 * MB),
        "peaks": (8, 12 * MB, 6 * MB),
    }


def test_peak_of_valgrinds_regions():
    source = """
        #include <stdlib.h>
        #include <valgrind/callgrind.h>
        int main(void) {
            void *before = malloc(1);
            CALLGRIND_START_INSTRUMENTATION;
            free(before);
            void *kept = malloc(20);
            free(malloc(300));
            CALLGRIND_DUMP_STATS_AT("first");
            free(malloc(4000));
            CALLGRIND_TOGGLE_COLLECT;
            free(malloc(50000));
            CALLGRIND_TOGGLE_COLLECT;
            free(kept);
            free(malloc(600));
            CALLGRIND_DUMP_STATS_AT("second");
            CALLGRIND_STOP_INSTRUMENTATION;
            free(malloc(700000));
        }"""
    assert regions(counted(build_text("requests.c", source, "-O0"))) == {
        "first": (2, 320, 320),
        "second": (2, 4600, 4000),
        "valgrind:instrumented": (4, 4920, 4020),
        "valgrind:collected": (4, 4920, 4000),
        "valgrind:paused": (1, 50000, 50000),
    }


def test_peak_of_other_threads():
    source = """
        #include <pthread.h>
        #include <stdlib.h>
        #include <tally/region.h>
        pthread_barrier_t all;
        static void meet(void) { pthread_barrier_wait(&all); pthread_barrier_wait(&all); }
        static void *work(void *before) {
            before = malloc(1);
            meet();
            free(before);
            void *kept = malloc(20);
            free(malloc(300));
            meet();
            free(kept);
            free(malloc(4000));
            meet();
            return malloc(50000);
        }
        int main(void) {
            pthread_t worker;
            pthread_barrier_init(&all, NULL, 2);
            pthread_create(&worker, NULL, work, NULL);
            pthread_barrier_wait(&all);
            {
                TALLY_REGION("outer");
                { TALLY_REGION("inner"); meet(); }
                meet();
            }
            pthread_barrier_wait(&all);
            pthread_join(worker, NULL);
        }"""
    found = regions(counted(build_text("pool.c", source, "-O0", "-pthread", f"-I{ROOT}/include")))
    assert found["inner (other threads)"] == (2, 320, 320)
    assert found["outer (other threads)"] == (3, 4320, 4000)


def test_threads_share_one_heap():
    result = counted(program(), "hands_over")
    assert heap(result.function("take")) == (12_000, 12 * MB, 3 * MB)
    assert [row["peak_heap_bytes"] for row in result.report["threads"]].count(3 * MB) == 1


def test_child_has_a_peak_of_its_own_even_if_it_is_killed():
    assert heap(counted(program(), "forks").function("take")) == (2, 3 * MB, 3 * MB)


def test_other_counts_stay():
    options = ["--repeatable", "--cycles"]
    plain = count(program(), "hands_over", options=options).totals
    assert set(EVENTS) < set(plain)
    assert plain.items() <= counted(program(), "hands_over", options=options).totals.items()


@pytest.mark.parametrize(
    "command",
    [
        ["sqlite3", ":memory:", "create table t as select value, hex(value) from generate_series(1, 20000) order by 2"],
        ["lua5.4", "-e", "local t = {} for i = 1, 20000 do t[i] = {i, tostring(i)} end"],
    ],
    ids=lambda command: command[0],
)
def test_against_dhat(command, tmp_path):
    require("valgrind", command[0])
    run("valgrind", "--tool=dhat", f"--dhat-out-file={tmp_path}/out", *command, check=True)
    points = json.loads((tmp_path / "out").read_text())["pps"]
    expected = [sum(point[key] for point in points) for key in ("tbk", "tb", "gb")]
    assert list(heap(counted(*command).totals)) == pytest.approx(expected, rel=0.001)
