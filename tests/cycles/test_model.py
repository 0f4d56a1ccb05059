"""`--cycles`: figures by arithmetic from the documented prices, and what they must not depend on."""

from pathlib import Path

import pytest

from engine.conftest import MODES
from support import EVENTS, FREESTANDING, build, build_text, count, require, tally

HERE = Path(__file__).parent
TURNS = 100_000
REPEATABLE = ("--repeatable", "--schedule", "serial")
CAUSES = (
    *("issue", "unit", "division", "chain", "misprediction", "fetch"),
    *("memory", "tlb", "atomic", "rep", "page_fault", "syscall"),
)
MODELLED = ("estimated_cycles", "mispredictions", *(f"{cause}_cycles" for cause in CAUSES))


def modelled(*command, options=(), **run_options):
    return count(*command, options=["--cycles", *REPEATABLE, *options], check=True, **run_options)


def figures(counted):
    rows = counted.report["functions"]
    return {(row["image"], row["name"]): [row[event] for event in MODELLED] for row in rows}


@pytest.fixture(scope="module")
def loops():
    return modelled(build(HERE / "loops.S", *FREESTANDING))


@pytest.fixture(scope="module")
def mixed():
    return build(HERE / "mixed.c", "-O1", "-g", "-pthread")


@pytest.fixture(scope="module")
def usual(mixed):
    return modelled(mixed, env={"TALLY_TRANSLATIONS": "off"})


@pytest.mark.parametrize(
    ("loop", "event", "each"),
    [
        ("no_ops", "estimated_cycles", (18 + 1 + 1) / 5),  # with a fused branch, and the slot that it wastes
        ("dependent_products", "estimated_cycles", 4 * 3),
        ("independent_products", "estimated_cycles", 4),
        ("dependent_loads", "estimated_cycles", 5),
        ("one_word_by_two_names", "estimated_cycles", 4 + 3),
        ("wider_load", "estimated_cycles", 16),
        ("lines_in_many_pages", "tlb_cycles", 20),
        ("independent_divisions", "division_cycles", 8),
        ("locked_additions", "atomic_cycles", 12),
        ("copies", "rep_cycles", 20 + 3200 / 32),
        ("system_calls", "syscall_cycles", 400),
        ("coin_tosses", "mispredictions", 1 / 2),
        ("four_targets", "mispredictions", 3 / 4),
        ("wrong_returns", "mispredictions", 1),
        ("fresh_pages", "page_fault_cycles", 1024 * 4000 / TURNS),
    ],
)
def test_a_turn_of_a_loop(loops, loop, event, each):
    assert loops.function(loop)[event] / TURNS == pytest.approx(each, rel=0.02)


def test_a_pattern_is_learnt(loops):
    assert loops.function("short_pattern")["mispredictions"] < 30


def test_chains_are_told_from_units(loops):
    assert loops.function("dependent_products")["unit_cycles"] == 0
    assert loops.function("independent_products")["chain_cycles"] == 0


@pytest.mark.parametrize("growth", [0, 1])
def test_each_mapping_faults_only_where_it_is_touched(growth):
    text = """#include <sys/mman.h>
    int main(void) {
        for (int i = 0; i < 50; i++) {
            char *bytes = mmap(0, 4096 + GROWTH * i * 4096, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
            *bytes = 1;
            munmap(bytes, 4096 + GROWTH * i * 4096);
        }
    }"""
    counted = modelled(build_text("mappings.c", text, f"-DGROWTH={growth}"))
    rows = [row for row in counted.report["functions"] if row["name"] in ("main", "mmap", "munmap")]
    assert sum(row["page_fault_cycles"] for row in rows) / 4000 == pytest.approx(50, abs=2)


def test_causes_and_rows_add_up(usual):
    for rows in ("images", "functions", "threads", "processes"):
        for event in MODELLED:
            assert sum(row[event] for row in usual.report[rows]) == usual.totals[event], (rows, event)
    for row in (*usual.report["functions"], *usual.report["regions"]):
        assert sum(row[f"{cause}_cycles"] for cause in CAUSES) == row["estimated_cycles"]
    (region,) = usual.report["regions"]
    assert 1 / 3 < region["mispredictions"] / (8 * 2**15) < 1 / 2  # coin tosses, eight times over


def test_other_events_stay_the_same(mixed, usual):
    cached = count(mixed, options=["--cache", *REPEATABLE]).totals
    assert set(EVENTS) < set(cached)
    assert cached | {event: usual.totals[event] for event in MODELLED} == usual.totals


@pytest.mark.parametrize("mode", MODES)
def test_translation_makes_no_difference(mixed, usual, mode):
    assert figures(modelled(mixed, env=MODES[mode])) == figures(usual)


def test_saved_translations_make_no_difference(mixed, usual, tmp_path):
    for _ in range(3):
        assert figures(modelled(mixed, env={"TALLY_TRANSLATIONS": tmp_path})) == figures(usual)
    assert any(path.is_file() for path in tmp_path.rglob("*"))


def test_a_call_graph_has_the_same_figures(mixed, usual):
    counted = modelled(mixed, options=["--calls"])
    assert figures(counted) == figures(usual)
    for event in MODELLED:
        assert counted.function("sum_large")["inclusive"][event] == usual.function("sum_large")[event]


@pytest.mark.parametrize("padding", [16, 4000, 70000])
def test_relinking_moves_little(usual, padding):
    pad = build_text("pad.S", f'.text\n.skip {padding}\n.section .note.GNU-stack,""\n', "-c")
    flags = ["-ffunction-sections", "-Wl,--sort-section=name", "-falign-functions=32"]
    moved = modelled(build(pad, HERE / "mixed.c", "-O1", "-g", "-pthread", *flags, name="mixed"))
    assert moved.totals["estimated_cycles"] == pytest.approx(usual.totals["estimated_cycles"], rel=0.01)


def test_a_real_program_repeats(tmp_path):
    require("perl")
    command = ["perl", "-e", '$h{$_ * 7919 % 5003} .= "x" for 1..30000; print scalar(sort keys %h)']
    settings = [{"TALLY_TRANSLATIONS": "off"}, MODES["large"], *[{"TALLY_TRANSLATIONS": tmp_path}] * 2]
    first, *others = (modelled(*command, env=env).totals for env in settings)
    assert others == [first] * len(others)


def test_latencies_are_refused():
    result = tally("count", "--cycles", "--cache-latencies", "1,2,3", "true")
    assert result.status != 0
    assert "--cycles has prices of its own" in result.stderr
