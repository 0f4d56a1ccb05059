"""Marked regions as benchmarks, and the steady heap that keeps them apart."""

import pytest

from suite.projects import HERE, SUPPORT, bench
from support import BUILD, build, run


def marked(*flags):
    return build(HERE / "programs/marked.cc", "-O1", "-g", "-pthread", SUPPORT, *flags)


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    path = tmp_path_factory.mktemp("marked") / "old.tally"
    return bench("-o", path, "--", marked()), path


def test_each_region_is_a_benchmark_and_each_entry_an_iteration(saved):
    result, _ = saved
    assert result.column("iterations") == {"first": 1, "second": 1, "outer": 4, "inner": 4, "pool": 3, "other": 1}
    assert 0 <= result.counts["inner"] - 400 < 20
    assert 0 <= result.counts["outer"] - 2400 < 60


def test_work_that_a_pool_does_for_it_counts(saved):
    assert 0 <= saved[0].counts["pool"] - 1000000 < 1000


def test_a_change_to_what_one_allocates_moves_no_other(saved):
    result = bench("--baseline", saved[1], "--fail-above", "+0", "--", marked("-DCHANGED"))
    moved = {name: status for name, status in result.statuses.items() if status != "same"}
    assert moved == {"added": "new", "first": "over limit"}


def test_the_whole_command_can_be_asked_for():
    (count,) = bench("--harness", "command", "--", marked()).counts.values()
    assert count > 4000000


def test_the_steady_heap_keeps_what_it_is_given():
    program = build(HERE / "programs/allocate.c", "-O1", "-fno-builtin", "-pthread")
    assert run(program, env={"LD_PRELOAD": BUILD / "tally-heap.so"}).outcome == (0, "")
