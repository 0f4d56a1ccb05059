"""The interpreters that the tests of `handlers` and `opcodes` look into: real ones, and tests/vm/stack_vm.c."""

import os
from pathlib import Path

import pytest

from support.commands import ROOT, require
from support.programs import build

RUNTIMES = Path(
    os.environ.get("TALLY_RUNTIMES")
    or Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "tally/runtimes")
)
STYLES = ("COMPUTED_GOTO", "SWITCH", "TAIL_CALLS")
OPCODES = [
    "nop",
    "push",
    "pop",
    "load",
    "store",
    "add",
    "less",
    "jump_if",
    "unary",
    "spin",
    "collect",
    "nested",
    "halt",
]


def runtime(pattern):
    """A file that scripts/install-runtimes installs, such as "lua/bin/lua". Skips the test if it is not there."""
    for path in RUNTIMES.glob(pattern):
        return path
    pytest.skip(f"{RUNTIMES / pattern} is not installed; run scripts/install-runtimes")


def stack_vm(style, *flags, compiler="gcc"):
    require(compiler)
    return build(ROOT / "tests/vm/stack_vm.c", "-O2", "-g", f"-D{style}", *flags, compiler=compiler)
