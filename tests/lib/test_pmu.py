"""The same loop through each source of instruction counts: an emulated PMU, this machine's, and the translator."""

import json
from pathlib import Path

import pytest

from support import TALLY, run
from support.library import for_arm, on_library, run_emulated

SOURCE = Path(__file__).with_name("measure_loop.c")
LOOPS = "instructions,cycles,task-clock 1000 1000 1001000"
MULTIPLEXED = ",".join(["instructions"] * 10) + " 50000000"


def check_loops(output, slack=0):
    report = json.loads(output)
    _, short, long = (counts[0] for counts in report["loops"])
    assert (short["source"], short["share"]) == ("hardware", 1)
    assert 2000 < short["value"] < 2500
    assert long["value"] - short["value"] == pytest.approx(2_000_000, abs=slack)
    assert report["per_call"] == pytest.approx(2001, abs=slack / 10)  # one instruction loads the number of turns
    assert 0.2 < report["per_cycle"] < 8
    return report


def check_multiplexed(output, error):
    counts = json.loads(output)["loops"][0]
    assert min(count["share"] for count in counts) < 0.9
    assert [count["value"] for count in counts] == pytest.approx([100_000_000] * len(counts), rel=error)


def test_emulated_pmu():
    by_kernel, by_registers, shared, shared_by_registers, missing, unprivileged, forbidden = run_emulated(
        [for_arm(SOURCE)],
        [
            f"perf_user_access=0 measure_loop {LOOPS}",
            f"perf_user_access=1 measure_loop {LOOPS}",
            f"perf_user_access=0 measure_loop {MULTIPLEXED}",
            f"perf_user_access=1 measure_loop {MULTIPLEXED}",
            "measure_loop LLC-loads,instructions:k 1000",
            "perf_event_paranoid=2 uid=1000 measure_loop instructions,instructions:k,context-switches 1000",
            "perf_event_paranoid=3 uid=1000 measure_loop instructions,task-clock 1000",
        ],
    )
    assert not check_loops(by_kernel)["user_space"]
    assert check_loops(by_registers)["user_space"]
    assert json.loads(by_kernel)["sleep_ms"] == pytest.approx(20, abs=1)
    check_multiplexed(shared, 0.005)
    check_multiplexed(shared_by_registers, 0.005)

    cache, kernel = json.loads(missing)["loops"][0]
    assert "this processor does not have it" in cache["why"]
    assert kernel["source"] == "hardware"
    user, kernel, switches = json.loads(unprivileged)["loops"][0]
    assert (user["source"], switches["source"]) == ("hardware", "kernel")
    assert "perf_event_paranoid=1" in kernel["why"]
    user, clock = json.loads(forbidden)["loops"][0]
    assert "perf_event_paranoid=2" in user["why"]
    assert clock["value"] > 0


def test_this_machines_pmu():
    program = on_library(SOURCE)
    output = run(program, *LOOPS.split(), check=True).stdout
    if why := json.loads(output)["loops"][0][0]["why"]:
        pytest.skip(why)
    check_loops(output, slack=100)  # processors count an instruction for each interrupt
    check_multiplexed(run(program, ",".join(["instructions"] * 20), 50_000_000, check=True).stdout, 0.25)


def test_translator_answers_the_same_calls():
    events = "instructions,branches,loads,stores,cycles,task-clock"
    result = run(TALLY, "count", "-q", on_library(SOURCE), events, 1000, 1000, 1001000, check=True)
    report = json.loads(result.stdout)
    _, short, long = report["loops"]
    assert [count["source"] for count in long] == ["exact"] * 4 + ["none", "kernel"]
    assert [b["value"] - a["value"] for a, b in zip(short, long, strict=True)][:4] == [2_000_000, 1_000_000, 0, 0]
    assert "run it bare" in long[4]["why"]
    assert (report["per_call"], report["per_cycle"]) == (2001, None)
