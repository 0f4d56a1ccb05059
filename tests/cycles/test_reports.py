"""What reports and diffs say of cycles, and of the exact events that hint at them."""

import json
import re
from pathlib import Path

import pytest

from support import build, tally

HERE = Path(__file__).parent
BRANCH = next(n for n, text in enumerate((HERE / "mixed.c").read_text().splitlines(), 1) if "the branch" in text)
SENTENCE = rf"\+\d\.\d M cycles, (9\d|100)% from mispredictions, at mixed\.c:{BRANCH}\n"


@pytest.fixture(scope="module")
def mixed():
    return build(HERE / "mixed.c", "-O1", "-g", "-pthread")


@pytest.fixture(scope="module")
def profiles(mixed, tmp_path_factory):
    folder = tmp_path_factory.mktemp("profiles")
    runs = {"old": ("--cycles", "sorted"), "new": ("--cycles", "random"), "cache": ("--cache", "random")}
    for name, (option, form) in runs.items():
        tally(
            "count", "-q", option, "--repeatable", "--schedule", "serial", "-o", folder / name, mixed, form, check=True
        )
    return [folder / name for name in runs]


def test_a_report_splits_cycles_by_cause(profiles):
    text = tally("report", profiles[1], check=True).stdout
    assert re.search(r"%  cache misses +memory_cycles +chase\n", text)
    assert re.search(r"% mispredictions +mixed +sum_large\n", text)


@pytest.mark.parametrize("options", [[], ["--format", "markdown"], ["--by", "line"]])
def test_a_diff_says_why_and_where(profiles, options):
    text = tally("diff", *options, *profiles[:2], check=True).stdout.replace("\\", "")
    assert re.search(SENTENCE, text)
    assert re.search(r"estimated_cycles \(\+[\d,]+\), with \S+ instructions", text)


def test_a_fall_has_causes_too(profiles):
    report = json.loads(tally("diff", "--format", "json", profiles[1], profiles[0], check=True).stdout)
    first = report["causes"][0]
    assert (first["event"], first["function"], first["line"]) == ("misprediction_cycles", "sum_large", BRANCH)
    assert sum(cause["change"] for cause in report["causes"]) == report["change"]["estimated_cycles"] < 0


def test_a_gate_on_cycles_fails_where_one_on_instructions_passes(mixed):
    commands = [f"{mixed} sorted", f"{mixed} random"]
    assert tally("compare", "--cycles", "--fail-above", "1%", *commands).status == 0
    result = tally("compare", "--cycles", "--fail-above", "estimated_cycles=5%", *commands)
    assert result.status == 1
    assert re.search(SENTENCE, result.stdout)


def test_cycles_of_two_models_are_not_compared(profiles):
    assert "estimated_cycles is left out" in tally("diff", *profiles[1:], check=True).stdout
    result = tally("diff", "--fail-above", "estimated_cycles=5%", *profiles[1:])
    assert result.status == 2
    assert "did not measure estimated_cycles in the same way" in result.stderr


@pytest.mark.parametrize("event", ["atomics", "divisions", "syscalls", "rep_iterations", "plain"])
def test_a_plain_headline_names_what_instructions_hide(event):
    program = build(HERE / "hidden.c", "-O1")
    headline = tally("compare", f"{program} plain", f"{program} {event}", check=True).stdout.splitlines()[0]
    assert re.findall(r"(\w+) rose from", headline) == ([] if event == "plain" else [event])
