"""Helpers for end-to-end tests: build programs, and run them bare, under tally, or one step at a time.

    program = build(Path(__file__).parent / "loop.c", "-O2")
    counted = count(program, "argument", options=["--no-children"])
    assert counted.outcome == run(program, "argument").outcome
    assert counted.totals["instructions"] == step_count(program, "argument")

Every command is printed as a shell line, which pytest shows when a test fails, and programs stay in the build folder.
"""

from support.commands import BUILD, EVENTS, ROOT, TALLY, Counted, Result, count, require, run, start, tally, wait_until
from support.programs import FREESTANDING, build, build_text, step_count

__all__ = [
    "BUILD",
    "EVENTS",
    "FREESTANDING",
    "ROOT",
    "TALLY",
    "Counted",
    "Result",
    "build",
    "build_text",
    "count",
    "require",
    "run",
    "start",
    "step_count",
    "tally",
    "wait_until",
]
