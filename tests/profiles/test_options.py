"""The same mistake gets the same answer from every command."""

import csv
import io
import json
import os
import shutil

import pytest

from profiles.handmade import as_json, refusal, sample
from support import tally

RUNNING = ["count", "stat", "sample", "opcodes", "ir"]
COMMANDS = [*RUNNING, "compare", "diff", "report", "annotate", "merge", "probes", "handlers", "doctor"]


def complaint(command, *arguments, **options):
    result = tally(command, *arguments, **options)
    assert result.status == (125 if command in RUNNING else 2)
    return result.stderr


@pytest.mark.parametrize("command", COMMANDS)
def test_mistaken_options(command):
    assert f"{command} has no option --colour;" in complaint(command, "--colour=never")
    assert f"{command} has no option -Z;" in complaint(command, "-Z")
    assert "--json needs a value: FILE" in complaint(command, "--json")
    assert "--help takes no value" in complaint(command, "--help=me")
    if command != "doctor":
        assert "--format: 'xml' is not one of text, markdown, csv" in complaint(command, "--format", "xml")


def test_an_ambiguous_prefix_names_its_candidates(tmp_path):
    assert "--only is ambiguous; it could be --only-image, --only-function\n" in refusal("report", "--only=x")
    assert as_json("report", sample(tmp_path / "p"), "--only-f", "main")["totals"]["instructions"] == 2


@pytest.mark.parametrize(
    "arguments",
    [
        ["count", "-o", "app", "./app"],
        ["ir", "-o", "app", "app"],
        ["handlers", "--html", "app", "./app"],
        ["handlers", "--json", "app", "/bin/true", "app"],
        ["compare", "--json", "app", "true", "./app"],
        ["compare", "-o", "other", "-o", "app", "--input", "app", "true", "true"],
    ],
)
def test_no_output_replaces_an_input(tmp_path, arguments):
    shutil.copy("/bin/true", tmp_path / "app")
    assert "give the output another name" in complaint(*arguments, cwd=tmp_path)


def test_two_spellings_of_a_new_file_are_one_output(tmp_path):
    assert "two outputs" in complaint("count", "-o", "out", "--json", "./out", "true", cwd=tmp_path)
    assert os.listdir(tmp_path) == []


def test_a_profile_on_stdout_has_it_to_itself(tmp_path):
    with open(tmp_path / "old", "w") as old:
        tally("compare", "-o", "-", "-o", tmp_path / "new", "true", "true", stdout=old, check=True)
    assert (tmp_path / "old").stat().st_size == (tmp_path / "new").stat().st_size


def test_input_that_only_the_first_run_could_read(tmp_path):
    assert "stdin is a pipe" in tally("count", "-r", 3, "cat", input="text").stderr
    assert "stdin is a pipe" not in tally("count", "cat", input="text").stderr
    assert "is a pipe" in complaint("compare", "--input", "/dev/stdin", "cat", "cat", input="text")
    assert "is a directory" in complaint("compare", "--input", tmp_path, "cat", "cat")


@pytest.mark.parametrize("option", ["--json=-", "--format=json"])
def test_the_list_of_events_as_json(option):
    events = json.loads(tally("stat", "--list", option, check=True).stdout)["events"]
    rows = csv.DictReader(io.StringIO(tally("stat", "--list", "--format=csv").stdout.split("\n\n")[0]))
    assert [event["name"] for event in events] == [row["event"] for row in rows]
    assert {"name": "task-clock", "source": "kernel", "unmeasured": None} in events
