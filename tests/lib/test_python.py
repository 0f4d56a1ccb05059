"""The Python package, installed by pip away from the checkout."""

import json
import re
import shutil
import sys
from pathlib import Path

import pytest

from support import ROOT, count, run, tally

EXAMPLES = ROOT / "examples"
PRINT_PROFILE = """import dataclasses, json, sys, tally
profile = tally.load(sys.argv[1])
print(json.dumps({**dataclasses.asdict(profile), "totals": profile.totals}))"""


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    """The environment in which `import tally` finds it."""
    folder = tmp_path_factory.mktemp("python")
    shutil.copytree(ROOT / "python", folder / "source", ignore=shutil.ignore_patterns("build", "*.egg-info"))
    options = ["--no-index", "--no-build-isolation", "--no-cache-dir", "--target", folder / "site"]
    run(sys.executable, "-m", "pip", "install", *options, folder / "source", check=True, timeout=180)
    assert (folder / "site" / "tally" / "py.typed").exists()
    return {"PYTHONPATH": folder / "site"}


def test_bare(installed):
    checks = Path(__file__).with_name("python_checks.py")
    result = run(sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", checks, env=installed)
    assert result.status == 0, result.stdout
    output = run(sys.executable, EXAMPLES / "counters.py", env=installed, check=True).stdout
    assert len(re.findall(r"task-clock: [\d,]+ \(kernel\)", output)) == 2


def test_counters_and_regions_agree_under_the_translator(installed):
    counted = count(sys.executable, EXAMPLES / "counters.py", env=installed, check=True)
    inner = [int(text.replace(",", "")) for text in re.findall(r"instructions: ([\d,]+) \(exact\)", counted.stdout)]
    regions = {row["name"]: row["instructions"] for row in counted.report["regions"]}
    assert inner[0] > inner[1] > 100_000
    assert 0 < regions["join"] - inner[1] < 100_000


def test_the_functions_inside_a_region(installed):
    script = "import tally\nsum(range(9))\nwith tally.region('inside'): sorted(range(9999), key=str)"
    counted = count(sys.executable, "-c", script, options=["--only-in", "region:inside"], env=installed, check=True)
    [region] = counted.report["regions"]
    assert sum(row["instructions"] for row in counted.report["functions"]) == region["instructions"]
    assert not [row for row in counted.report["functions"] if row["name"].startswith("Py_Initialize")]


def test_a_saved_profile_reads_as_its_json(installed, tmp_path):
    saved = tmp_path / "odd ?#%20 name.tally"
    report = json.loads(tally("count", "-q", "-o", saved, "--json", "-", "sh", "-c", "exit 3", b"\xff").stdout)
    profile = json.loads(run(sys.executable, "-c", PRINT_PROFILE, saved, env=installed, check=True).stdout)
    assert (profile["command"], profile["exit_code"]) == (["sh", "-c", "exit 3", "\udcff"], 3)
    assert profile["totals"] == report["totals"]
    functions = [(row["counts"]["instructions"], row["name"], row["image"]) for row in profile["functions"]]
    assert sorted(functions) == sorted((row["instructions"], row["name"], row["image"]) for row in report["functions"])
    busiest = run(sys.executable, EXAMPLES / "busiest.py", saved, env=installed, check=True).stdout
    assert report["functions"][0]["name"] in busiest.splitlines()[0]
