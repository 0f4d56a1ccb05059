"""Reads the profiles that `tally ... -o FILE` saves."""

import os
import sqlite3
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import Any

APPLICATION_ID = 0x54414C59
VERSION = 1


class ProfileError(ValueError):
    """The file is not a profile that this package can read."""


@dataclass(frozen=True)
class Event:
    name: str
    source: str  # "exact", "hardware", "kernel", "sampled" or "simulated"
    total: int | None
    unit: str | None
    unmeasured: str | None  # why there is no total
    runs: list[int]  # the total of each run, if there were several


@dataclass(frozen=True)
class Row:
    """`row["instructions"]` is a count; so are a region's "entries" and an opcode's "executions"."""

    name: str
    counts: dict[str, int]
    image: str | None = None  # of a function
    path: str | None = None  # of an image
    pid: int | None = None
    tid: int | None = None

    def __getitem__(self, event: str) -> int:
        return self.counts[event]


@dataclass(frozen=True)
class Profile:
    """Each list of rows has the largest first."""

    collector: str
    command: list[str]
    exit_code: int | None
    exit_signal: int | None
    complete: bool
    warnings: list[str]
    events: dict[str, Event]
    images: list[Row]
    functions: list[Row]
    processes: list[Row]
    threads: list[Row]
    regions: list[Row]
    opcodes: list[Row]

    @property
    def totals(self) -> dict[str, int]:
        """The events that were measured."""
        return {name: event.total for name, event in self.events.items() if event.total is not None}


def _unsigned(number: int) -> int:
    """SQLite's integers are signed."""
    return number % 2**64


def _read_events(database: sqlite3.Connection) -> dict[str, Event]:
    events = {}
    for row in database.execute("SELECT * FROM events ORDER BY id"):
        runs = database.execute("SELECT total FROM event_runs WHERE event = ? ORDER BY rowid", [row["id"]])
        total = None if row["unmeasured"] is not None else _unsigned(row["total"])
        totals = [_unsigned(run[0]) for run in runs]
        events[row["name"]] = Event(row["name"], row["source"], total, row["unit"], row["unmeasured"], totals)
    return events


def _read_rows(database: sqlite3.Connection, table: str, events: list[str]) -> list[Row]:
    images = {image["id"]: image["name"] for image in database.execute("SELECT id, name FROM images")}
    rows = []
    for stored in database.execute(f"SELECT * FROM {table}"):
        fields: dict[str, Any] = dict(stored)
        names = [*events, "entries", "executions"]
        counts = {name: _unsigned(fields[name]) for name in names if fields.get(name) is not None}
        image = images[fields["image"]] if "image" in fields else None
        rows.append(Row(fields["name"], counts, image, fields.get("path"), fields.get("pid"), fields.get("tid")))
    return sorted(rows, key=lambda row: -next(iter(row.counts.values()), 0))


def _read(database: sqlite3.Connection) -> Profile:
    if database.execute("PRAGMA application_id").fetchone()[0] != APPLICATION_ID:
        raise ValueError("it was not written by `tally -o`")
    if (version := database.execute("PRAGMA user_version").fetchone()[0]) != VERSION:
        raise ValueError(f"it has format {version}, and this package reads format {VERSION}")
    [run] = database.execute("SELECT * FROM run")
    events = _read_events(database)
    tables = ("images", "functions", "processes", "threads", "regions", "opcodes")
    return Profile(
        run["collector"],
        [row[0] for row in database.execute("SELECT word FROM command ORDER BY id")],
        run["exit_code"],
        run["exit_signal"],
        bool(run["complete"]),
        [row[0] for row in database.execute("SELECT text FROM remarks WHERE kind = 'warning'")],
        events,
        *(_read_rows(database, table, list(events)) for table in tables),
    )


def load(path: str | os.PathLike[str]) -> Profile:
    """Raises OSError if the file cannot be opened, and ProfileError if it is no profile or is damaged."""
    file = Path(path).resolve()
    file.open("rb").close()  # SQLite would not say why
    try:
        with closing(sqlite3.connect(f"{file.as_uri()}?immutable=1", uri=True)) as database:
            database.row_factory = sqlite3.Row
            database.text_factory = os.fsdecode
            return _read(database)
    except (sqlite3.Error, ValueError, LookupError, TypeError) as cause:
        raise ProfileError(f"cannot read {path} as a tally profile: {cause}") from cause
