"""The quick part of the AArch64 tests; `make test-aarch64` runs the files named long_*.py too."""

import re

from aarch64.disassembly import OBJDUMP, disagreements
from aarch64.exactness import check_against_pmu, check_under_signals
from aarch64.guest import COUNTING, MODES, PROGRAMS, built, cross, system_root
from support import run


def test_the_decoder_agrees_with_binutils():
    compared, wrong = disagreements("-d", system_root() / "usr/lib/aarch64-linux-gnu/ld-linux-aarch64.so.1")
    assert wrong == {}
    assert compared > 10_000


def test_the_engine_leaves_the_vector_registers_alone():
    """Compilers bring helpers that use them, whatever the options say. libc serves only to start and to fail."""
    objects = list((built() / "src/engine/CMakeFiles/checked-engine.dir").rglob("*.o"))
    symbols = re.findall(r" (\w) (\S+)$", run("aarch64-linux-gnu-nm", *objects, check=True).stdout, re.MULTILINE)
    imported = {name for kind, name in symbols if kind == "U"} - {name for kind, name in symbols if kind != "U"}
    assert imported <= {"__ehdr_start", "getauxval", "dprintf", "snprintf", "vsnprintf", "strerror"}
    listing = run(OBJDUMP, "-d", *objects, check=True).stdout
    users = {
        function.split(">")[0]
        for function in re.split(r"\n\w+ <", listing)
        if re.search(r"\t[a-z]\w*\t[^<\n]*\b[bhsdqvz]\d\d?[,.]", function)
    }
    assert users == {"sys_call_scalable", "sys_call_scalable_returned", "clear_vector_state", "store_vectors"}


def test_counts_are_exact(guests):
    """It is one test, so that one machine is booted."""
    guest = guests(COUNTING)
    check_against_pmu(guest, 0, 300, MODES["default"])
    check_under_signals(guest, 0, 1000, MODES["traces"])
    options = ["--calls", "--cache", "--only-in", "leaping"]
    counted = guest.count(cross(PROGRAMS / "sample.c", "-O1", "-pthread"), options=options)
    assert counted.function("spin")["instructions"] == 2 * 20 + 1
