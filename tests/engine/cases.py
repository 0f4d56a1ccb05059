"""Runs the self-checking C programs of programs/, whose protocol is described in programs/cases.h."""

import re
from collections import Counter
from pathlib import Path

import pytest

from support import EVENTS, build, count, run

PROGRAMS = Path(__file__).with_name("programs")
SKIPPED = 77


def require_processor(*features):
    missing = set(features) - set(Path("/proc/cpuinfo").read_text().split())
    if missing:
        pytest.skip(f"this processor lacks {', '.join(sorted(missing))}")


def cases_of(topic):
    """The cases of programs/TOPIC.c, as parameters of a test."""
    found = re.findall(r"^(STRESS_)?CASE\((\w+)\)", (PROGRAMS / f"{topic}.c").read_text(), re.MULTILINE)
    return [pytest.param(topic, name, marks=[pytest.mark.stress] * bool(stress)) for stress, name in found]


def program_of(topic, *flags):
    inputs = (PROGRAMS / "cases.c", PROGRAMS / "routines.S", PROGRAMS / f"{topic}.c")
    return build(inputs[0], "-O1", "-g", "-pthread", *inputs[1:], "-lm", *flags, name=topic)


def run_bare(program, *arguments, **options):
    result = run(program, *arguments, **options)
    if result.status == SKIPPED:
        pytest.skip(result.stderr.strip())
    assert result.status == 0, "the case itself is wrong: it fails bare"
    return result


def rows_of(report, where):
    if where == "JIT":
        return [row for row in report["images"] if row["name"] == "[anonymous jit]"]
    return [row for row in report["functions"] if row["name"] == where]


def check_expectations(counted):
    """The report must hold the counts that the program worked out for itself."""
    expected = Counter()
    for where, event, amount in re.findall(r"^expect (\S+) (\w+) (\d+)$", counted.stderr, re.MULTILINE):
        expected[where, event] += int(amount)
    found = {(where, event): sum(row[event] for row in rows_of(counted.report, where)) for where, event in expected}
    assert found == dict(expected)


def check_sums(report):
    for table in ("images", "functions", "threads", "processes"):
        assert {event: sum(row[event] for row in report[table]) for event in EVENTS} == report["totals"], table


def check_case(program, *arguments, options=(), **run_options):
    bare = run_bare(program, *arguments, **run_options)
    counted = count(program, *arguments, options=options, **run_options)
    assert counted.outcome == bare.outcome
    check_expectations(counted)
    check_sums(counted.report)
    return counted
