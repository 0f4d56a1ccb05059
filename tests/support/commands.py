"""Runs commands, bare or under tally, so that a failure is easy to repeat by hand and a hang leaves nothing behind."""

import contextlib
import json
import os
import shlex
import shutil
import signal
import subprocess
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ.get("TALLY_BUILD", ROOT / "build")).resolve()
TALLY = BUILD / "tally"
EVENTS = (
    "instructions",
    "loads",
    "stores",
    "prefetches",
    "branches",
    "conditional_branches",
    "calls",
    "returns",
    "indirect_branches",
    "syscalls",
    "rep_iterations",
    "atomics",
    "divisions",
)


@dataclass
class Result:
    status: int  # as a shell shows it: 128+N after signal N
    stdout: str  # bytes that are not UTF-8 are kept, as surrogate escapes
    stderr: str

    @property
    def outcome(self):
        """What must be the same bare and under tally."""
        return self.status, self.stdout


@dataclass
class Counted(Result):
    report: dict

    @property
    def totals(self):
        return self.report["totals"]

    def function(self, name):
        """The report's one row for that function."""
        rows = [row for row in self.report["functions"] if row["name"] == name]
        assert len(rows) == 1, f"{len(rows)} functions are named {name}"
        return rows[0]


def require(*programs):
    """Skips the test unless all of these are installed."""
    for program in programs:
        if not shutil.which(program):
            pytest.skip(f"{program} is not installed; `make test` installs what Debian has")


@contextlib.contextmanager
def start(*command, env=None, **options):
    """Yields a Popen in a process group of its own, which is killed on leaving. `env` adds to the environment."""
    words = [os.fsdecode(word) if isinstance(word, bytes) else str(word) for word in command]
    env = env or {}
    folder = [f"cd {shlex.quote(str(options['cwd']))} &&"] if options.get("cwd") else []
    line = " ".join(["$", *folder, *(f"{name}={shlex.quote(str(env[name]))}" for name in env), shlex.join(words)])
    print(line.encode(errors="backslashreplace").decode())
    options = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE, **options}
    environment = {**os.environ, **{name: str(value) for name, value in env.items()}}
    with subprocess.Popen(words, env=environment, process_group=0, **options) as process:
        try:
            yield process
        finally:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)


def run(*command, input=None, check=False, timeout=60, **options):
    """Runs a command to its end. Takes the options of `start`."""
    if input is not None:
        options["stdin"] = subprocess.PIPE
    with start(*command, **options) as process:
        streams = process.communicate(os.fsencode(input) if input is not None else None, timeout)
    status = process.returncode if process.returncode >= 0 else 128 - process.returncode
    result = Result(status, *((stream or b"").decode(errors="surrogateescape") for stream in streams))
    print(f"status {status}", result.stderr[-2000:].encode(errors="backslashreplace").decode(), sep="\n")
    assert not check or status == 0, f"{command[0]} ended with status {status}"
    return result


def wait_until(condition, seconds=20):
    """Polls, for a state that nothing announces."""
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.005)


def tally(*arguments, **options):
    """Runs `tally ARGUMENTS`. Takes the options of `run`."""
    return run(TALLY, *arguments, **options)


def count(*command, options=(), **run_options):
    """Runs `tally count -q OPTIONS -- COMMAND`, and reads its JSON report."""
    with tempfile.NamedTemporaryFile(prefix="tally-", suffix=".json") as file:
        result = tally("count", "-q", "--json", file.name, *options, "--", *command, **run_options)
        text = Path(file.name).read_text()
    assert text, f"tally wrote no report and ended with status {result.status}: {result.stderr}"
    return Counted(result.status, result.stdout, result.stderr, json.loads(text))
