"""The plugin that `tally bench` loads into pytest. It lists the benchmarks, or runs one; see pytest.c."""

# mypy: disable-error-code="misc, import"
from __future__ import annotations

import gc
import inspect
import itertools
import os
import sys
import time
from collections.abc import Callable, Generator
from pathlib import Path
from typing import Any

import pytest

# As in timed.c.
BUDGET_NS = 5_000_000
MOST_ITERATIONS = 10_000
# The interpreter specialises code over its first runs.
WARM_UP_ROUNDS = 2

NAME, _, FILE = os.environ.pop("TALLY_BENCHMARK", "").partition("\n")
# While two versions are compared: the user's tree, and the copy that holds this version.
ORIGINAL, _, COPY = os.environ.pop("TALLY_TREES", "").partition("\n")
mark = os.ctermid


def in_copy(path: str) -> str:
    moved = COPY + path[len(ORIGINAL) :]
    return moved if (path + "/").startswith(ORIGINAL + "/") and os.path.exists(moved) else path


def check_modules() -> None:
    """Both versions would run a project that was installed beforehand, and so seem alike."""
    for name, module in list(sys.modules.items()):
        path = getattr(module, "__dict__", {}).get("__file__")
        if isinstance(path, str) and path.endswith(".py"):
            inside = Path(*Path(path).parts[-name.count(".") - 1 - path.endswith("/__init__.py") :])
            twins = [Path(in_copy(path))]
            if "-packages/" in path and len(inside.parts) > 1:
                twins += [Path(root, folder, inside) for root in (".", COPY) for folder in ("", "src")]
            if any(twin.is_file() and twin.read_bytes() != Path(path).read_bytes() for twin in twins):
                pytest.exit(f"{path} is not of the version that is being measured; install the project in `build:`", 2)


if COPY:  # for an editable installation
    sys.path[:] = map(in_copy, sys.path)


def open_timer() -> None:
    """Later collections see only what the benchmark makes, and come at the same points whatever was imported."""
    gc.collect()
    gc.freeze()
    gc.collect()
    mark()


def renew_heap() -> None:
    """Objects hash by their addresses, so those that a test prepares must not depend on what was imported either."""
    gc.collect()
    os.getloadavg()


def repeat(edge: Callable[[], object], count: int, function: Callable[..., Any], args: Any, kwargs: Any) -> None:
    turns = itertools.repeat(None, count)
    edge()
    for _ in turns:
        function(*args, **kwargs)
    edge()


def duration(count: int, *call: Any) -> int:
    start = time.perf_counter_ns()
    repeat(os.getpid, count, *call)
    return time.perf_counter_ns() - start


class Measurement:
    def __init__(self, config: Any) -> None:
        self.report = Path(config.option.tally_report)
        self.wanted = config.option.tally_iterations

    def choose_iterations(self, *call: Any) -> int:
        once = duration(1, *call) - duration(0, *call)
        count = 1
        while count < MOST_ITERATIONS and once * count * 10 <= BUDGET_NS:
            count *= 10
        return count

    def run(self, fixture: Any, *call: Any) -> Any:
        function, args, kwargs = call
        open_timer()
        result = function(*args, **kwargs)
        chosen = self.choose_iterations(*call)
        count = self.wanted or chosen
        for _ in range(WARM_UP_ROUNDS if count > 1 else 0):
            duration(count, *call)
        gc.collect()
        if fixture._disable_gc:
            gc.disable()
        repeat(mark, count, *call)
        gc.enable()
        fixture._make_stats(count).update(1e-6)
        self.report.write_text(f"{count} 3")
        return result

    def run_pedantic(self, original: Callable[..., Any], fixture: Any, args: Any, kwargs: Any) -> Any:
        """It keeps the numbers that it was given, and the marks are its timer."""
        given = inspect.signature(original).bind(fixture, *args, **kwargs)
        given.apply_defaults()
        rounds, warm_up, iterations = (given.arguments[name] for name in ("rounds", "warmup_rounds", "iterations"))
        make_runner = fixture._make_runner
        calls = itertools.count()

        def make_marking_runner(function: Callable[..., Any], args: Any, kwargs: Any) -> Callable[..., Any]:
            is_measured = next(calls) >= warm_up

            def run(loops: Any) -> Any:
                edge = mark if is_measured else os.getpid
                if loops:
                    repeat(edge, len(loops), function, args, kwargs)
                    return 1e-6
                edge()
                result = function(*args, **kwargs)
                edge()
                return 1e-6, result

            return run

        fixture._make_runner = make_marking_runner
        open_timer()
        try:
            return original(fixture, *args, **kwargs)
        finally:
            fixture._make_runner = make_runner
            self.report.write_text(f"{rounds * iterations} {1 + 2 * rounds}")

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_setup(self) -> None:
        renew_heap()

    @pytest.hookimpl(tryfirst=True)
    def pytest_pyfunc_call(self) -> None:
        renew_heap()

    def pytest_runtest_logreport(self, report: Any) -> None:
        if COPY and report.when == "teardown":
            check_modules()
        if report.skipped:
            reason = report.longrepr[2] if isinstance(report.longrepr, tuple) else "it is expected to fail"
            self.report.write_text("skipped " + reason.replace("Skipped: ", "", 1))


def pytest_addoption(parser: Any) -> None:
    parser.addoption("--tally-report")
    parser.addoption("--tally-iterations", type=int, default=0)


@pytest.hookimpl(hookwrapper=True, tryfirst=True)
def pytest_load_initial_conftests(early_config: Any) -> Generator[None, None, None]:
    """pytest-cov starts here, and would be counted."""
    early_config.known_args_namespace.cov_source = []
    yield


@pytest.hookimpl(hookwrapper=True, tryfirst=True)
def pytest_cmdline_main(config: Any) -> Generator[None, None, None]:
    """Overrules what the project's settings may say, for pytest-xdist, pytest-cov and pytest-benchmark."""
    settings = {"numprocesses": 0, "dist": "no", "cov_source": [], "benchmark_disable": False, "benchmark_skip": False}
    settings["benchmark_storage"] = Path(config.option.tally_report).parent.joinpath("benchmarks").as_uri()
    for name, value in settings.items():
        if hasattr(config.option, name):
            setattr(config.option, name, value)
    yield


@pytest.hookimpl(tryfirst=True)
def pytest_collection(session: Any) -> None:
    config = session.config
    benchmarks = getattr(config, "_benchmarksession", None)
    if benchmarks is None:
        raise pytest.UsageError("pytest-benchmark is not installed; to count the whole command, give --harness command")
    benchmarks.finish = benchmarks.display = lambda *_: None
    if NAME:
        from pytest_benchmark.fixture import BenchmarkFixture

        config.args = [FILE]
        measurement = Measurement(config)
        config.pluginmanager.register(measurement)
        pedantic = BenchmarkFixture._raw_pedantic
        BenchmarkFixture._raw = lambda *args, **kwargs: measurement.run(args[0], args[1], args[2:], kwargs)
        BenchmarkFixture._raw_pedantic = lambda self, *args, **kwargs: measurement.run_pedantic(
            pedantic, self, args, kwargs
        )


@pytest.hookimpl(trylast=True)
def pytest_collection_modifyitems(config: Any, items: list[Any]) -> None:
    if NAME:
        items[:] = [item for item in items if item.nodeid == NAME]
    else:
        found = (item for item in items if "benchmark" in getattr(item, "fixturenames", ()))
        lines = (f"{item.nodeid}\n{item.path if hasattr(item, 'path') else item.fspath}\n" for item in found)
        Path(config.option.tally_report).write_text("".join(lines), encoding="utf-8")
