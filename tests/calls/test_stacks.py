"""Contexts stay right when a program leaves or switches stacks."""

from pathlib import Path

import pytest

from calls.graph import Graph
from support import build


def graph_of(case, *flags, **options):
    flags = ("-O1", "-fno-reorder-blocks-and-partition", "-pthread", *flags)
    return Graph(build(Path(__file__).with_name("stacks.cpp"), *flags), case, **options)


@pytest.mark.parametrize(
    ("case", "marks"),
    [
        ("jumps", {"main jumps mark": 1000}),
        ("throws", {"main throws mark": 50, "main throws cleaner mark": 50}),
        ("traps", {"main traps trapper mark": 1000, "main traps trapper handler mark": 1000}),
        ("aborts", {"main aborts middle mark": 2}),
        ("escapes", {"main escapes mark": 1000}),
        (
            "switches",
            {
                "main switches mark": 1100,
                "main switches swapcontext even yield mark": 500,
                "main switches swapcontext odd yield mark": 500,
            },
        ),
    ],
)
def test_every_call_has_its_true_stack(case, marks, mode):
    graph = graph_of(case, env=mode)
    assert graph.calls_of("mark") == marks
    assert graph.calls_of(case) == {f"main {case}": 1}
    assert len(graph.roots) == 1


def test_signals_at_any_instruction_change_no_other_context(mode):
    graph = graph_of("timer", env=mode)
    ticks, rounds = map(int, graph.counted.stdout.split())
    assert graph.calls_of("mark") == {"main timer middle mark": 2 * rounds}
    assert graph.calls_of("middle") == {"main timer middle": rounds}
    assert sum(graph.calls_of("tick", top="timer").values()) == ticks


def test_threads_that_end_and_threads_that_are_left_waiting(mode):
    graph = graph_of("threads", env=mode)
    assert graph.calls_of("mark", top="worker") == {"worker mark": 500_000}
    assert len(graph.roots) == 2


def test_a_forked_child_goes_on_in_its_parents_context():
    graph = graph_of("forks")
    assert graph.calls_of("mark") == {"main forks mark": 100_000, "main forks middle mark": 4}
    assert graph.calls_of("forks") == {"main forks": 1}


@pytest.mark.parametrize("case", ["killed", "killed_asleep"])
def test_a_process_that_is_killed_in_a_system_call_keeps_all_its_calls(case):
    graph = graph_of(case, strays=True)
    assert graph.calls_of("mark") == {f"main {case} mark": 1_000_000}
    assert any("no known caller" in note for note in graph.report["notes"]) == (case == "killed_asleep")


def test_what_a_process_ran_just_before_a_kill_gets_no_wrong_caller():
    graph = graph_of("killed_running", strays=True)
    assert graph.report["exit"] == {"signal": 9}
    assert set(graph.calls_of("mark")) <= {"main killed_running mark", "mark"}


def test_jit_code_is_divided_by_its_names(mode):
    graph = graph_of("generates", env=mode)
    Path(graph.counted.stdout.strip()).unlink()
    assert graph.tree("first") == {
        "first": (1000, 2000),
        "first second": (0, 4000),
        "first second mark": (1000, 2000),
    }


def test_only_in_keeps_the_callers_and_charges_nothing_else():
    graph = graph_of("throws", options=("--only-in", "cleaner"))
    assert graph.calls_of("mark") == {"main throws cleaner mark": 50}
    assert graph.inclusive("cleaner") == graph.counted.totals["instructions"]


def test_simulated_misses_are_divided_among_contexts_too():
    graph = graph_of("switches", options=("--cache",))
    assert graph.counted.totals["d1_read_misses"] > 0
    assert len(graph.roots) == 1
