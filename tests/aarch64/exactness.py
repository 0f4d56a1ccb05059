"""What the quick and the long tests check of a generated program."""

import os
import struct

from aarch64.generator import EXCLUSIVES, HANDLER_LENGTH, SYSTEM_CALLS, generate
from aarch64.guest import FEATURES, cross, cross_text
from support import FREESTANDING, ROOT


def program_of(guest, seed, rounds, **features):
    guest.require_all_features()
    return cross_text(f"generated-{seed}.S", generate(seed, rounds, **features), *FREESTANDING, FEATURES)


def split_output(result):
    output = os.fsencode(result.stdout)
    assert result.status == 0
    return struct.unpack_from("Q", output)[0], output[16:].hex(" ", -8).split()


def check_against_pmu(guest, seed, rounds, env, options=()):
    """An interrupt can make a bare exclusive store fail, and so add a turn of its loop."""
    quiet = program_of(guest, seed, rounds, extra=EXCLUSIVES)
    _, state = split_output(guest.run(quiet))
    counted = guest.count(quiet, env=env, options=options)
    assert split_output(counted) == (0, state)
    found = counted.totals["instructions"]
    assert found == guest.pmu_count(quiet) or found == guest.pmu_count(quiet)


def check_under_signals(guest, seed, rounds, env, options=()):
    quiet = program_of(guest, seed, rounds)
    counted = guest.count(program_of(guest, seed, rounds, timer=True), env=env, options=options)
    ticks, state = split_output(counted)
    assert ticks > 0
    assert state == split_output(guest.run(quiet))[1]
    assert counted.totals["instructions"] == guest.pmu_count(quiet) + ticks * HANDLER_LENGTH


def check_against_stepping(guest, seed, rounds, env):
    program = program_of(guest, seed, rounds, extra=SYSTEM_CALLS)
    stepped = guest.run(cross(ROOT / "tests/support/stepcount.c", "-O2"), program)
    counted = guest.count(program, env=env)
    assert counted.outcome == stepped.outcome
    assert counted.totals["instructions"] == int(stepped.stderr)
