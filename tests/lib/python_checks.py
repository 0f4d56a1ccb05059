"""Run by test_python.py, with the package's wheel installed."""

import asyncio
import inspect
import mmap
import os
import sqlite3
import threading
import time

import pytest

import tally


def test_counts_of_a_block():
    memory = mmap.mmap(-1, 200 * mmap.PAGESIZE)
    with tally.Counters("page-faults", "loads, task-clock") as counters:
        for page in range(200):
            memory[page * mmap.PAGESIZE] = 1
    assert list(counters) == ["page-faults", "loads", "task-clock"]
    assert 200 <= counters["page-faults"].value < 210
    assert (counters["page-faults"].source, counters["page-faults"].share) == ("kernel", 1)
    assert counters["loads"].value is None and "tally count" in counters["loads"].why


def test_an_exception_passes_through_and_the_counts_stay():
    counters = tally.Counters("task-clock")
    with pytest.raises(KeyError), tally.region("bare"), counters:
        raise KeyError
    assert counters["task-clock"].value > 0


def test_misuse_is_named():
    with pytest.raises(ValueError, match="unknown event 'cylces'"):
        tally.Counters("cylces")
    counters = tally.Counters()
    with pytest.raises(RuntimeError, match="no counts until"):
        counters["cycles"]
    with counters, pytest.raises(RuntimeError, match="in use"), counters:
        pass
    made = []
    thread = threading.Thread(target=lambda: made.append(tally.Counters()))
    thread.start()
    thread.join()
    with pytest.raises(RuntimeError, match="thread that made them"), made[0]:
        pass
    with pytest.raises(OSError, match="too long"):
        tally.Probe("x" * 128)


def test_ticks_and_probes_keep_time():
    probe = tally.Probe("nap")
    began, first = time.monotonic(), tally.ticks()
    with probe.span():
        time.sleep(0.03)
    ticks, seconds = tally.ticks() - first, time.monotonic() - began
    nap = tally.read_probes()["nap"]
    assert nap.count == 1
    assert 0.0299 < nap.total_ns / 1e9 < ticks / tally.ticks_per_second() < seconds * 1.001


def test_files_that_are_no_profiles(tmp_path):
    (tmp_path / "empty").touch()
    (tmp_path / "json").write_text('{"format": 1}')
    sqlite3.connect(tmp_path / "newer").executescript("PRAGMA application_id = 0x54414c59; PRAGMA user_version = 9")
    for name, cause in [("empty", "not written by"), ("json", "not a database"), ("newer", "format 9")]:
        with pytest.raises(tally.ProfileError, match=cause):
            tally.load(tmp_path / name)
    with pytest.raises(FileNotFoundError):
        tally.load(tmp_path / "missing")
    assert sorted(os.listdir(tmp_path)) == ["empty", "json", "newer"]


def test_a_span_covers_a_coroutine_to_its_end():
    @tally.Probe("awaited").span()
    async def nap(result):
        await asyncio.sleep(0.03)
        return result

    async def both():
        return await asyncio.gather(nap(1), nap(result=2))

    assert asyncio.run(both()) == [1, 2]
    stats = tally.read_probes()["awaited"]
    assert stats.count == 2 and stats.total_ns > 2 * 29e6
    assert inspect.iscoroutinefunction(nap)


def test_a_decorated_function_may_recurse():
    @tally.region("down")
    @tally.Probe("down").span(size=5)
    def down(depth):
        return depth and 1 + down(depth - 1)

    assert (down(9), down.__name__) == (9, "down")
    stats = tally.read_probes()["down"]
    assert (stats.count, stats.bytes) == (10, 50)


def test_a_decorator_that_would_miss_the_body_is_an_error():
    def generator():
        yield

    async def coroutine():
        pass

    async def stream():
        yield

    region, span = tally.region("lazy"), tally.Probe("lazy").span()
    for marker, functions in [(region, [generator, coroutine, stream]), (span, [generator, stream])]:
        for function in functions:
            with pytest.raises(TypeError, match=function.__name__):
                marker(function)


def test_a_decorator_without_its_parentheses_is_an_error():
    for decorator in tally.region, tally.Probe("bare").span:
        with pytest.raises(TypeError, match="write @"):
            decorator(lambda text: text)
