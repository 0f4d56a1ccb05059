"""The engine's cases, from the same sources as on x86-64, and those about AArch64 alone."""

import re
from dataclasses import replace

import pytest

from aarch64.guest import CASES, LARGE_PAGES, MODES, PROGRAMS, SERVER

TOPICS = (
    *("faults", "signals", "masks", "threads", "processes", "changes", "views", "returns"),
    *("mappings", "deaths", "filters", "tracers", "sandboxes"),
)


def cases_in(*sources):
    for source in sources:
        text = re.sub(r"^#ifdef __x86_64__$.*?^#e(lse|ndif)$", "", source.read_text(), flags=re.MULTILINE | re.DOTALL)
        for stress, name in re.findall(r"^(STRESS_)?CASE\((\w+)\)", text, re.MULTILINE):
            yield pytest.param(source, name, bool(stress), id=f"{source.stem}-{name}")


SOURCES = [PROGRAMS / "processor.c", *(CASES / f"{topic}.c" for topic in TOPICS)]


@pytest.mark.parametrize(("source", "name", "has_race"), list(cases_in(*SOURCES)))
@pytest.mark.parametrize(
    ("hardware", "mode"),
    [(SERVER, "default"), (replace(SERVER, cores=1, has_aslr=False), "traces"), (LARGE_PAGES, "tiny-cache")],
    ids=["default", "traces", "large-pages"],
)
def test_case(guests, hardware, mode, source, name, has_race):
    """One core is much faster to emulate than two."""
    cores = 2 if has_race else hardware.cores
    if name.startswith("a_running_loop_is_patched"):  # on two cores of QEMU 7.2, this can hang even bare
        cores = 1
    guest = guests(replace(hardware, cores=cores))
    guest.check_case(guest.cases(source), name, env=MODES[mode])
