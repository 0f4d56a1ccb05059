"""Generated programs end as they do bare, and every event equals the model's.

To look further, set TALLY_SEEDS to a range such as 100:500.
"""

import functools
import os
import struct
from dataclasses import dataclass
from pathlib import Path

import pytest

from engine.cases import require_processor
from engine.generator import LINK_FLAGS, TICK, Features, generate
from engine.statements import NEEDS
from support import FREESTANDING, build_text, count, run, step_count

# Each kind of program, with about how many instructions it is to run.
KINDS = {
    "plain": (Features(), 3_000_000),
    "far": (Features(far=True), 3_000_000),
    "large": (Features(functions=400, far=True), 3_000_000),
    "faults": (Features(far=True, faults=True), 3_000_000),
    "patches": (Features(patches=True), 2_000_000),
    "timer": (Features(far=True, timer=True), 60_000_000),
    "timer-large": (Features(functions=300, timer=True), 2_000_000),
    "timer-faults": (Features(faults=True, timer=True), 10_000_000),
    "everything": (Features(functions=30, far=True, faults=True, patches=True, timer=True), 3_000_000),
}
SEEDS = range(*map(int, os.environ.get("TALLY_SEEDS", "0:6").split(":")))


@dataclass
class Model:
    program: Path
    rounds: int
    state: bytes
    totals: dict


def split_output(text):
    """A program's final state, and how many timer signals it took."""
    output = os.fsencode(text)
    return output[:-8], struct.unpack("Q", output[-8:])[0]


@functools.cache
def model_of(kind, seed, length):
    require_processor(*NEEDS)
    listing = generate(f"{kind} {seed}", KINDS[kind][0])
    source = (f"{kind}-{seed}.S", listing.text(), *FREESTANDING, *LINK_FLAGS)
    program, twin = build_text(*source), build_text(*source, "-DTWIN", name="twin")

    def run_twin(rounds):
        return listing.read_twin(os.fsencode(run(twin, rounds, check=True).stdout))

    rounds = max(1, length * 10 // run_twin(10)[1]["instructions"])
    output, totals = run_twin(rounds)
    state, _ = split_output(run(program, rounds, check=True).stdout)
    assert state == split_output(output)[0], "the model is wrong: the twin took another path"
    return Model(program, rounds, state, totals)


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("kind", ["plain", "far", "patches"])
def test_the_model_equals_single_stepping(kind, seed):
    model = model_of(kind, seed, 15_000)
    assert step_count(model.program, model.rounds) == model.totals["instructions"]


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize(
    "kind", [pytest.param(kind, marks=[pytest.mark.stress] * (kind == "everything")) for kind in KINDS]
)
def test_state_and_events(kind, seed, mode):
    model = model_of(kind, seed, KINDS[kind][1])
    counted = count(model.program, model.rounds, env=mode)
    assert counted.status == 0
    state, ticks = split_output(counted.stdout)
    assert state.hex(" ", -8).split() == model.state.hex(" ", -8).split()
    assert (ticks > 0) == KINDS[kind][0].timer
    assert counted.totals == {event: amount + ticks * TICK[event] for event, amount in model.totals.items()}
    assert counted.report["complete"]
