"""The engine's cases, from the same sources as on x86-64, and those about AArch64 alone."""

import re

import pytest

from aarch64.guest import CASES, LARGE_PAGES, MODES, PROGRAMS, SERVER

TOPICS = ("faults", "signals", "threads", "processes", "changes", "mappings", "deaths", "filters")
KNOWN_FAULTS = dict.fromkeys(
    ["exec_of_a_descriptor", "exec_of_a_memfd"],
    pytest.mark.xfail(reason="the engine names the process as before Linux 6.14, but Debian's 6.1 has that change"),
) | dict.fromkeys(
    ["a_limit_on_address_space", "a_limit_on_data"],
    pytest.mark.xfail(reason="the run ends with status 125, at the exec under a limit of 200 MiB as it seems"),
)


def cases_in(*sources):
    for source in sources:
        text = re.sub(r"^#ifdef __x86_64__$.*?^#e(lse|ndif)$", "", source.read_text(), flags=re.MULTILINE | re.DOTALL)
        for name in re.findall(r"^(?:STRESS_)?CASE\((\w+)\)", text, re.MULTILINE):
            yield pytest.param(source, name, id=f"{source.stem}-{name}", marks=KNOWN_FAULTS.get(name, ()))


SOURCES = [PROGRAMS / "processor.c", *(CASES / f"{topic}.c" for topic in TOPICS)]


@pytest.mark.parametrize(("source", "name"), list(cases_in(*SOURCES)))
@pytest.mark.parametrize(
    ("hardware", "mode"),
    [(SERVER, "default"), (SERVER, "traces"), (LARGE_PAGES, "tiny-cache")],
    ids=["default", "traces", "large-pages"],
)
def test_case(guests, hardware, mode, source, name):
    guest = guests(hardware)
    guest.check_case(guest.cases(source), name, env=MODES[mode])
