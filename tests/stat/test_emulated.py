"""Hardware counting and sampling of a command, through a real kernel on QEMU's PMU."""

import json
from pathlib import Path

import pytest

from support import ROOT
from support.library import for_arm, run_emulated

SOURCES = """base/arena base/error base/memory base/stb_ds base/text base/tree base/interrupt
    profile/calls profile/corrections profile/inclusive profile/instructions profile/profile profile/sites
    profile/statistics
    collect/event_names collect/launch collect/launch_find collect/processor collect/procfs collect/stat/stat
    collect/stat/linux collect/sample/sample collect/sample/perf collect/sample/records collect/sample/ring
    collect/sample/registers"""
UNUSED = """recorder_finish recorder_adopt recorder_fork recorder_exec recorder_rename recorder_exit recorder_map
    sample_timer_open native_event_resolve profile_outermost"""
SELECTORS = "instructions,instructions:u,instructions:uk,cycles:u,cycles:uk,r8,r08,r008,r11,r011"
COMMANDS = {
    "short": "emulated stat usual 0 1000000",
    "long": "emulated stat usual 0 9000000",
    "multiplexed": f"emulated stat {SELECTORS} 0 50000000",
    "sampled": "emulated sample usual 100003 20000000",
    "two events": "emulated sample cycles,cpu-clock 100003 20000000",
    "unsupported": "emulated sample LLC-loads 0 1000",
    "unprivileged": "perf_event_paranoid=2 uid=1000 emulated stat usual 0 1000000",
    "user only": "uid=1000 emulated sample usual 100003 20000000",
    "kernel refused": "uid=1000 emulated sample cycles:k 0 1000",
    "all refused": "perf_event_paranoid=3 uid=1000 emulated sample cycles 0 1000",
}


def check_sampling(report):
    assert report["complete"] and report["lost-samples"]["total"] == 0
    assert report["loops"] == pytest.approx([28_000_000 / 100003, 12_000_000 / 100003], rel=0.1)


def test_counting_and_sampling():
    sources = [ROOT / "src" / f"{name}.c" for name in SOURCES.split()]
    aliases = [f"-Wl,--defsym={name}=nothing" for name in UNUSED.split()]
    program = for_arm(
        Path(__file__).with_name("emulated.c"), "-O1", "-idirafter/usr/include", *aliases, *sources, "-lm"
    )
    runs = dict(zip(COMMANDS, map(json.loads, run_emulated([program], COMMANDS.values())), strict=True))

    short, long = runs["short"], runs["long"]
    assert long["instructions"]["total"] - short["instructions"]["total"] == 16_000_000
    assert long["cycles"]["total"] - short["cycles"]["total"] == 16_000_000
    assert 0 < long["instructions:k"]["total"] < long["instructions"]["total"]
    assert "does not have it" in long["cache-misses"]["why"] + long["branches"]["why"]

    for name in SELECTORS.split(","):
        assert runs["multiplexed"][name]["share"] < 0.9
        assert runs["multiplexed"][name]["total"] == pytest.approx(100_000_000, rel=0.05)

    for name in ("sampled", "two events", "user only"):
        check_sampling(runs[name])
    assert runs["two events"]["cpu-clock"]["total"] == pytest.approx(runs["two events"]["cycles"]["total"], rel=0.2)
    assert "kernel was not sampled" in runs["user only"]["note"]

    assert runs["unprivileged"]["instructions"]["total"] == pytest.approx(short["instructions"]["total"], abs=100)
    assert "perf_event_paranoid=1" in runs["unprivileged"]["cycles:k"]["why"]
    assert "does not have it" in runs["unsupported"]["error"]
    assert "perf_event_paranoid=1" in runs["kernel refused"]["error"]
    assert "perf_event_paranoid=2" in runs["all refused"]["error"]
