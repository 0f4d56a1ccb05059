"""Benchmarks for pytest-benchmark. `turns` runs two instructions for each turn, and Python's own few to call it."""

import ctypes
import os

import pytest

turns = ctypes.CDLL(os.environ["LIBRARY"]).turns


def test_no_benchmark():
    raise AssertionError


@pytest.mark.parametrize("count", [1000, 3000])
def test_turns(benchmark, count):
    turns(1000000)
    assert benchmark(lambda: turns(count) or "result") == "result"


def test_pedantic(benchmark):
    benchmark.pedantic(turns, setup=lambda: (turns(1000000), ((100000,), {}))[1], rounds=3, warmup_rounds=1)


def test_skipped(benchmark):
    pytest.skip("not today")
