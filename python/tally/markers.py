"""Named parts of a program: regions for `tally count`, and probes for `tally probes`."""

import functools
import inspect
from collections.abc import Callable
from contextlib import ContextDecorator
from dataclasses import dataclass
from typing import Any, TypeVar, cast

from tally import _native

Function = TypeVar("Function", bound=Callable[..., Any])


def _refuse_if_lazy(function: Callable[..., Any]) -> None:
    kinds = (inspect.isgeneratorfunction, inspect.iscoroutinefunction, inspect.isasyncgenfunction)
    if any(is_kind(function) for is_kind in kinds):
        advice = "returns before its body runs, so a decorator would miss the body; use `with` around its use"
        raise TypeError(f"{function!r} {advice}")


class region(ContextDecorator):
    """A context manager or decorator that makes a row of `tally count`'s regions. Bare, it does nothing."""

    def __init__(self, name: str) -> None:
        if callable(name):
            raise TypeError('a region needs a name: write @tally.region("name")')
        self.name = name

    def __enter__(self) -> None:
        _native.begin(self.name)

    def __exit__(self, *exception: object) -> None:
        _native.end()

    def __call__(self, function: Function) -> Function:
        _refuse_if_lazy(function)
        return super().__call__(function)


class _Span:
    def __init__(self, probe: "Probe", size: int) -> None:
        self._probe, self._size = probe, size

    def __enter__(self) -> None:
        self._mark = self._probe.start()

    def __exit__(self, *exception: object) -> None:
        self._probe.stop(self._mark, self._size)

    def __call__(self, function: Function) -> Function:
        def call(*arguments: Any, **keywords: Any) -> Any:
            with _Span(self._probe, self._size):
                return function(*arguments, **keywords)

        async def wait(*arguments: Any, **keywords: Any) -> Any:
            with _Span(self._probe, self._size):
                return await function(*arguments, **keywords)

        if inspect.iscoroutinefunction(function):
            return cast(Function, functools.wraps(function)(wait))
        _refuse_if_lazy(function)
        return cast(Function, functools.wraps(function)(call))


class Probe:
    """A stopwatch that any thread may use. Probes of the same name are one probe."""

    def __init__(self, name: str) -> None:
        self._index = _native.probe_register(name)

    def start(self) -> bytes:
        """A mark to pass to `stop`."""
        return _native.probe_start()

    def stop(self, mark: bytes, size: int = 0) -> None:
        """Records the span since the mark, and `size` bytes towards its throughput."""
        _native.probe_stop(self._index, mark, size)

    def span(self, size: int = 0) -> _Span:
        """The same, as a context manager or decorator."""
        if callable(size):
            raise TypeError("span must be called: write @probe.span()")
        return _Span(self, size)


@dataclass(frozen=True)
class ProbeStats:
    """As tally_probe_stats in <tally/probe.h>."""

    name: str
    count: int
    bytes: int
    total_ns: float
    minimum_ns: float
    mean_ns: float
    maximum_ns: float
    p50_ns: float
    p90_ns: float
    p99_ns: float
    p999_ns: float
    bytes_per_second: float
    migrated: int
    migrated_ns: float
    dropped: int


def read_probes() -> dict[str, ProbeStats]:
    """This program's probes, by name."""
    return {row[0]: ProbeStats(*row) for row in _native.probes_read()}
