"""Generated programs end as they do bare, with the count of the emulated PMU and of single-stepping.

To look further, set TALLY_SEEDS to a range such as 100:500."""

import os

import pytest

from aarch64.exactness import check_against_pmu, check_against_stepping, check_under_signals
from aarch64.guest import COUNTING, MODES

SEEDS = range(*map(int, os.environ.get("TALLY_SEEDS", "1:4").split(":")))
WAYS = {name: (env, []) for name, env in MODES.items()} | {
    "logged": (MODES["tiny-cache"], ["--calls", "--cache", "--cycles"]),
    "fuelled": (MODES["traces"], ["--schedule", "serial"]),
}


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("way", WAYS)
def test_equal_to_the_pmu(guests, seed, way):
    check_against_pmu(guests(COUNTING), seed, 600, *WAYS[way])


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("way", ["default", "traces", "logged"])
def test_signals_land_anywhere(guests, seed, way):
    check_under_signals(guests(COUNTING), seed, 1500 if way == "logged" else 8000, *WAYS[way])


@pytest.mark.parametrize("seed", SEEDS)
def test_equal_to_single_stepping(guests, seed):
    check_against_stepping(guests(COUNTING), seed, 4, MODES["traces"])
