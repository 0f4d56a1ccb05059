"""libtally's macOS sources, built for this machine on a stand-in for Apple's frameworks."""

import json
from pathlib import Path

import pytest

from support import build, run
from support.library import library_sources

HERE = Path(__file__).parent


def measure(events, **env):
    flags = ["-rdynamic", "-Wl,--wrap=dlopen", "-Wno-implicit-function-declaration", HERE / "fake_apple.c"]
    result = run(build(HERE / "measure_loop.c", *flags, *library_sources("darwin")), events, 1, env=env, check=True)
    calls = result.stderr.split()
    return json.loads(result.stdout)["loops"][0], calls[: len(calls) // 2]  # the benchmark makes them all again


def test_calls_come_in_order_and_counters_are_given_back():
    counts, calls = measure("branch-misses,instructions,cycles:uk")
    assert [(count["value"], count["source"]) for count in counts] == [(n, "hardware") for n in (400, 700, 100)]
    assert " ".join(calls) == (
        "dlopen dlopen kpc_force_all_ctrs_get kpep_db_create kpep_config_create kpep_config_force_counters "
        "kpep_db_event kpep_config_add_event(1) kpep_db_event kpep_config_add_event(1) "
        "kpep_db_event kpep_config_add_event(0) "
        "kpep_config_kpc_classes kpep_config_kpc_count kpep_config_kpc_map kpep_config_kpc "
        "kpc_force_all_ctrs_set(1) kpc_set_config(3) kpc_set_counting(3) kpc_set_thread_counting(3) "
        "kpep_config_free kpep_db_free kpc_set_thread_counting(0) kpc_set_counting(0) kpc_force_all_ctrs_set(0)"
    )


def test_user_mode_never_comes_from_a_fixed_counter():
    """Those count 100 and 200. With no configurable counter left, a count of both modes stands in, and says so."""
    counts, _ = measure("cycles,instructions:u,cycles:uk,instructions:uk")
    assert [(count["value"], count["modes"]) for count in counts] == [(600, 1), (700, 1), (100, 3), (200, 3)]
    (_, _, cycles, instructions), _ = measure("branches,branch-misses,cycles,instructions:u")
    assert (cycles["value"], cycles["modes"]) == (3000, 3)
    assert "no counter is left" in instructions["why"]


def test_events_that_cannot_be_counted_spare_the_others():
    counts, _ = measure("branches,branch-misses,dTLB-load-misses,iTLB-load-misses,LLC-loads,cycles:k,task-clock")
    assert [count["source"] for count in counts] == ["hardware"] * 2 + ["none"] * 4 + ["kernel"]
    causes = ["no counter is left", "this chip has no", "this operating system", "kernel mode alone"]
    assert all(cause in count["why"] for cause, count in zip(causes, counts[2:6], strict=True))


def test_without_root_cycles_and_instructions_include_the_kernel():
    (cycles, instructions, branches, user_cycles), _ = measure("cycles,instructions,branches,cycles:u", NOT_ROOT=1)
    assert (cycles["value"], instructions["value"], cycles["modes"]) == (3000, 7000, 3)
    assert "sudo" in branches["why"] and "sudo" in user_cycles["why"]


def test_a_virtual_machine_has_no_counters():
    (cycles,), _ = measure("cycles", NOT_ROOT=1, VIRTUAL=1)
    assert "virtual machine" in cycles["why"]


@pytest.mark.parametrize(
    ("call", "advice"),
    [
        ("dlopen", "cannot load"),
        ("kpep_db_create", "no list of events"),
        ("kpep_config_force_counters", "cannot make a configuration"),
        ("kpep_config_kpc_map", "count fewer"),
        ("kpc_force_all_ctrs_set(1)", "another program"),
        ("kpc_set_config(3)", "refused"),
        ("kpc_set_thread_counting(3)", "refused"),
    ],
)
def test_a_failure_is_explained_and_undone(call, advice):
    (branches, cycles), calls = measure("branches,cycles", FAIL=call)
    assert advice in branches["why"]
    assert cycles["value"] == 3000
    assert ("kpc_force_all_ctrs_set(0)" in calls) == call.startswith("kpc_set")
    assert calls.count("kpep_config_free") == calls.count("kpep_db_free") == calls.count("kpep_config_create")
