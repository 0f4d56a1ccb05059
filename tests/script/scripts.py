"""What the tests of `--script` share."""

from pathlib import Path

import pytest

from support import count, require
from support.interpreters import runtime

HERE = Path(__file__).parent
OUTSIDE = "(outside any script)"
PYTHON = ["/usr/bin/python3", "-S"]


def interpreter(name):
    """One of the system's, or one that scripts/install-runtimes installs."""
    if "/bin/" in name and not name.startswith("/"):
        return runtime(name)
    require(name)
    return name


def count_script(*command, options=(), **run_options):
    """Also checks that the rows sum to the totals."""
    result = count(*command, options=["--script", *options], **run_options)
    assert result.status == 0 and result.report["complete"], result.stderr
    for rows in "script_functions", "script_lines":
        for event, total in result.totals.items():
            if event in result.report[rows][0] and isinstance(total, int):
                assert sum(row[event] for row in result.report[rows]) == total, (rows, event)
    return result


def functions_of(result, file):
    return {row["name"]: row for row in result.report["script_functions"] if row["file"] == str(file)}


def lines_of(result, file):
    return {row["line"]: row for row in result.report["script_lines"] if row["file"] == str(file)}


def assert_works(functions, expected, work="work"):
    """Each function's inclusive cost is that many runs of `work`, which dwarfs all else."""
    one = functions[work]["inclusive"]["instructions"] / functions[work]["call_count"]
    found = {name: functions[name]["inclusive"]["instructions"] / one for name in expected}
    assert found == pytest.approx(expected, abs=0.2), found
