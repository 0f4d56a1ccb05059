"""Each case of programs/ passes under tally as it does bare, and is counted as it expects."""

import pytest

from engine.cases import cases_of, check_case, program_of

TOPICS = ("faults", "vectors", "signals", "masks", "threads", "processes", "changes", "views", "returns")
# Someone is killed in these, so that the report may call itself incomplete.
KILLING = {
    "faults_that_cannot_be_handled_kill",
    "death_by_a_signal_is_death_by_that_signal",
    "a_vfork_child_is_killed",
    "a_fault_is_sent_again_with_its_details",
}


def test_the_stack_is_highest_in_a_repeatable_run_too():
    check_case(program_of("returns"), "a_checked_longjmp_leaves_a_coroutine", options=["--repeatable"])


@pytest.mark.parametrize(("topic", "name"), [case for topic in TOPICS for case in cases_of(topic)])
def test_case(topic, name, mode, tmp_path):
    counted = check_case(program_of(topic), name, env=mode, cwd=tmp_path)
    assert counted.report["complete"] or name in KILLING, counted.report["warnings"]
