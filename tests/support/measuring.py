"""Runs the commands that measure a bare program, on this machine as it is or with calls denied as in a container."""

import functools
import json
import tempfile
from pathlib import Path

import pytest

from support.commands import TALLY, Counted, run
from support.programs import build


def denying(perf_event=0, ptrace=0):
    """Words to put before a command, so that those calls fail with those errnos."""
    # In a sanitized build, the search for leaks needs ptrace itself.
    environment = ["env", "LSAN_OPTIONS=detect_leaks=0"] if ptrace else []
    return [*environment, build(Path(__file__).with_name("deny.c")), perf_event, ptrace]


def measure(command, *arguments, before=(), program=TALLY, **options):
    """Runs `tally COMMAND ARGUMENTS`, and reads its JSON report."""
    with tempfile.TemporaryDirectory() as folder:
        Path(folder).chmod(0o777)
        file = Path(folder) / "report.json"
        result = run(*before, program, command, "--json", file, *arguments, **options)
        assert file.exists(), result.stderr
        return Counted(result.status, result.stdout, result.stderr, json.loads(file.read_text()))


@functools.cache
def diagnosis():
    return {check["name"]: check for check in measure("doctor").report["checks"]}


def needs(*checks):
    """Skips the test unless `tally doctor` finds these working."""
    for check in checks:
        if not diagnosis()[check]["works"]:
            pytest.skip(diagnosis()[check]["finding"])
