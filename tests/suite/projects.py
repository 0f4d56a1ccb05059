"""Small projects with a suite, and what `tally bench` says of them."""

import json
import re
import shutil
from dataclasses import dataclass
from pathlib import Path

import pytest

from support import FREESTANDING, ROOT, Result, build, run, tally

HERE = Path(__file__).parent
PROGRAMS = HERE / "programs"
SUPPORT = f"-I{ROOT / 'tests/support'}"


@dataclass
class Benched(Result):
    report: dict

    def __getitem__(self, name):
        (row,) = (row for row in self.report["benchmarks"] if row["name"] == name)
        return row

    def column(self, key):
        return {row["name"]: row[key] for row in self.report["benchmarks"]}

    @property
    def counts(self):
        return self.column("instructions")

    @property
    def statuses(self):
        return self.column("status")


def with_json(command, *arguments, **options):
    result = tally(command, "--json", "-", *arguments, **options)
    return Benched(result.status, result.stdout, result.stderr, json.loads(result.stdout or "null"))


def bench(*arguments, **options):
    return with_json("bench", *arguments, **options)


def require_file(path):
    if not Path(path).exists():
        pytest.skip(f"{path} is not installed; `make test` installs what Debian has")


def assert_known(result, extras):
    """The last number of a name is its turns. `extras` has the most that each may cost besides."""
    for name, most in extras.items():
        turns = int(re.findall(r"\d+", re.sub(r"/\w+:[\d.]+", "", name))[-1])
        assert 0 <= result.counts[name] - 2 * turns <= most, name


def turns():
    """A program that runs two instructions for each turn that its argument asks for, and little else."""
    return build(HERE / "programs/turns.c", "-O2", "-g", SUPPORT, *FREESTANDING)


class Project:
    """A git repository that holds `turns`."""

    def __init__(self, folder):
        self.folder = folder
        folder.mkdir(exist_ok=True)
        self.git("init", "--quiet", "--initial-branch", "main")
        shutil.copy(turns(), folder)

    def git(self, *arguments):
        identity = ("-c", "user.name=Tests", "-c", "user.email=tests@example.com")
        return run("git", *identity, *arguments, cwd=self.folder, check=True).stdout.strip()

    def write(self, name, text):
        (self.folder / name).parent.mkdir(parents=True, exist_ok=True)
        (self.folder / name).write_text(text)

    def suite(self, head="limits: 1%", **commands):
        """Each command is a number of turns, or a line for a shell."""
        lines = {name: f"./turns {line}" if isinstance(line, int) else line for name, line in commands.items()}
        entries = "".join(f"  - name: {name}\n    run: {json.dumps(line)}\n" for name, line in lines.items())
        self.write("tally.yaml", f"{head}\nbenchmarks:\n{entries}")

    def commit(self, message="A change"):
        self.git("add", "--all")
        self.git("commit", "--quiet", "--allow-empty", "--message", message)
        return self.git("rev-parse", "HEAD")

    def bench(self, *arguments, **options):
        return bench(*arguments, cwd=self.folder, **options)

    def tally(self, *arguments, **options):
        return tally(*arguments, cwd=self.folder, **options)

    def json(self, *arguments, **options):
        return with_json(*arguments, cwd=self.folder, **options)
