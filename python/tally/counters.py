"""What the calling thread does inside a `with` block."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from tally import _native


@dataclass(frozen=True)
class Count:
    event: str
    value: int | None  # None if it was not counted; `why` then gives the cause, and what to do
    source: str | None  # "exact", "hardware" or "kernel"
    share: float  # of the time that it was counted; below 1, the value is scaled up
    why: str | None

    def __str__(self) -> str:
        if self.value is None:
            return f"{self.event}: not counted: {self.why}"
        scaled = f", scaled from {self.share:.0%} of the time" if self.share < 1 else ""
        return f"{self.event}: {self.value:,} ({self.source}{scaled})"


class Counters(Mapping[str, Count]):
    """A context manager that afterwards maps each event to its count. It can be used again, in the same thread.

    Raises ValueError for an unknown event.
    """

    def __init__(self, *events: str) -> None:
        self._handle = _native.open_counters(",".join(events or ("cycles", "instructions", "task-clock")))
        self._counts: dict[str, Count] | None = None
        self._counting = False

    def __enter__(self) -> "Counters":
        if self._counting:
            raise RuntimeError("these counters are in use; make others for the inner block")
        _native.start(self._handle)
        self._counting = True
        return self

    def __exit__(self, *exception: object) -> None:
        self._counting = False
        _native.stop(self._handle)
        self._counts = {
            event: Count(event, None, None, 0, why) if why else Count(event, value, source, share, None)
            for event, value, source, share, why in _native.subtract(self._handle)
        }

    def _finished(self) -> dict[str, Count]:
        if self._counts is None or self._counting:
            raise RuntimeError("there are no counts until the `with` block has ended")
        return self._counts

    def __getitem__(self, event: str) -> Count:
        return self._finished()[event]

    def __iter__(self) -> Iterator[str]:
        return iter(self._finished())

    def __len__(self) -> int:
        return len(self._finished())

    def __str__(self) -> str:
        return "\n".join(map(str, self.values()))
