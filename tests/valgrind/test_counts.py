"""The figures, against those of the real Valgrind."""

from pathlib import Path

import pytest

from support import FREESTANDING, build, build_text, require
from valgrind.running import CACHES, both

HERE = Path(__file__).parent
EXACT = ("Ir", "Dr", "Dw", "Bc", "Bi", "Ge", "calls")
OWN = {"spin", "inner", "outer", "tail", "fibonacci", "fibonacci'2", "leap", "leap'2", "handler", "calls"}


def exact(costs, keep=lambda key: True):
    return {key: {event: cost[event] for event in EXACT} for key, cost in costs.items() if keep(key) and cost["Ir"]}


@pytest.mark.parametrize("tool", ["callgrind", "cachegrind"])
def test_each_kind_of_instruction(tool, tmp_path):
    has_fma = " fma " in Path("/proc/cpuinfo").read_text()
    program = build(HERE / "kinds.S", *FREESTANDING, *["-mfma"] * has_fma)
    options = ["--collect-bus=yes"] if tool == "callgrind" else ["--vex-guest-chase=no"]
    ours, real = both(tmp_path, *CACHES, "--branch-sim=yes", *options, program, tool=tool)
    assert ours.part.header["events"] == real.part.header["events"]
    assert "copy" in ours.part.own
    assert exact(ours.part.own, "(below main)".__ne__) == exact(real.part.own, "(below main)".__ne__)


def test_functions_lines_and_calls(scenes, tmp_path):
    ours, real = both(tmp_path, *CACHES, "--branch-sim=yes", scenes, "calls")
    assert exact(ours.part.places, lambda key: key[0] in OWN) == exact(real.part.places, lambda key: key[0] in OWN)
    arcs = exact(ours.part.calls, OWN.issuperset)
    assert arcs == exact(real.part.calls, OWN.issuperset)
    assert {("tail", "outer"), ("leap", "leap'2"), ("fibonacci'2", "fibonacci'2")} <= set(arcs)
    assert ours.part.calls["main", "calls"]["Ir"] == pytest.approx(real.part.calls["main", "calls"]["Ir"], rel=0.01)


@pytest.mark.parametrize(
    "options",
    [
        ["--toggle-collect=outer"],
        ["--toggle-collect=out?r", "--toggle-collect=*nner"],
        ["--toggle-collect=fibonacci", "--separate-recs=4"],
        ["--toggle-collect=outer", "--fn-skip=inner"],
    ],
    ids=" ".join,
)
def test_toggles(options, scenes, tmp_path):
    ours, real = both(tmp_path, "--cache-sim=yes", *options, scenes, "calls")
    assert exact(ours.part.own) == exact(real.part.own) != {}
    assert exact(ours.part.calls, OWN.issuperset) == exact(real.part.calls, OWN.issuperset)
    assert ours.part.calls["main", "calls"]["Ir"] == int(real.part.header["totals"].split()[0])


def test_toggle_by_demangled_name_through_exceptions(tmp_path):
    source = """
        #include <stdexcept>
        namespace bench { template <class T> [[gnu::noipa]] void run(T n) { if (n) throw std::range_error(""); } }
        int main() { for (int i = 0; i < 50; i++) try { bench::run(i % 2); } catch (const std::exception &) {} }"""
    program = build_text("throws.cc", source, "-O2", "-static")
    ours, real = both(tmp_path, "--cache-sim=yes", "--toggle-collect=void bench::run<*>(int)", program)
    for event in ("Ir", "Dr", "Dw"):
        assert ours.part.totals[event] == pytest.approx(real.part.totals[event], rel=0.01)
    assert ours.part.calls["main", "void bench::run<int>(int)"]["calls"] == 50


@pytest.mark.parametrize("tool", ["callgrind", "cachegrind"])
def test_real_program(tool, tmp_path):
    require("gzip")
    ours, real = both(tmp_path, *CACHES, "--branch-sim=yes", "gzip", "-c", "/bin/sh", tool=tool)
    assert ours.result.outcome == real.result.outcome
    errors = {"Ir": 0.01, "Dr": 0.01, "Dw": 0.01, "Bcm": 0.05, "D1mr": 0.05}
    errors |= {"Bc": 0.01} if tool == "callgrind" else {}  # Cachegrind makes one branch of `a && b`.
    for event, error in errors.items():
        assert ours.part.totals[event] == pytest.approx(real.part.totals[event], rel=error)
    total = ours.part.header["summary"].split()
    assert list(map(int, total)) == [ours.part.totals[event] for event in ours.part.header["events"].split()]


def test_library_calls_pass_over_the_plt(tmp_path):
    source = "#include <stdlib.h>\nint main() { for (int i = 0; i < 9; i++) srand(i); }"
    ours, real = both(tmp_path, "--toggle-collect=main", build_text("lazy.c", source, "-O1", "-Wl,-z,lazy"))
    assert ours.part.own["main"] == real.part.own["main"]

    def callees(part):
        return sorted(cost["calls"] for (caller, _), cost in part.calls.items() if caller == "main")

    assert callees(ours.part) == callees(real.part) == [1, 9]
