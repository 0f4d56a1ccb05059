"""The log is read on a second core where there is one. Neither the program nor the figures may show it."""

import os
from pathlib import Path

import pytest

from support import build, count, run


@pytest.mark.skipif(len(os.sched_getaffinity(0)) < 2, reason="this process may use only one core")
@pytest.mark.parametrize("option", ["--cache", "--cycles"])
def test_one_core_and_two_agree(option):
    program = build(Path(__file__).with_name("alone.c"), "-O1")
    core = {min(os.sched_getaffinity(0))}
    one = count(program, options=[option, "--repeatable"], preexec_fn=lambda: os.sched_setaffinity(0, core))
    two = count(program, options=[option, "--repeatable"])
    assert one.outcome == two.outcome == run(program).outcome
    assert one.function("work") == two.function("work")
