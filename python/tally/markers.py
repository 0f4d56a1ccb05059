"""Named parts of a program: regions for `tally count`, and probes for `tally probes`."""

from collections.abc import Iterator
from contextlib import ContextDecorator, contextmanager
from dataclasses import dataclass

from tally import _native


class region(ContextDecorator):
    """A context manager or decorator that makes a row of `tally count`'s regions. Bare, it does nothing."""

    def __init__(self, name: str) -> None:
        self.name = name

    def __enter__(self) -> None:
        _native.begin(self.name)

    def __exit__(self, *exception: object) -> None:
        _native.end()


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

    @contextmanager
    def span(self, size: int = 0) -> Iterator[None]:
        """The same, as a context manager or decorator."""
        mark = self.start()
        try:
            yield
        finally:
            self.stop(mark, size)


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
