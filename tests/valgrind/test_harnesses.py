"""Other people's programs, which run Valgrind or read its files."""

import os
import re

import pytest

from support import run
from support.interpreters import runtime
from valgrind.running import CACHES, STAND_IN, both, read_parts


def test_gprof2dot(scenes, tmp_path):
    reader = runtime("gprof2dot/bin/gprof2dot")

    def edges(profiled):
        graph = run(reader, "-f", "callgrind", "-n0", "-e0", profiled.folder / "out", check=True).stdout
        return sorted(re.findall(r"(?m)^\t(outer|inner|calls) -> (outer|inner|spin) .*label=\"([^\"]*)\"", graph))

    ours, real = both(tmp_path, "--toggle-collect=outer", scenes, "calls")
    assert edges(ours) == edges(real) != []


def test_pytest_codspeed_under_the_command_line_of_codspeeds_runner(tmp_path):
    python = runtime("pytest-codspeed/bin/python")
    (tmp_path / "test_sums.py").write_text(
        "import itertools, pytest\n"
        "@pytest.mark.parametrize('n', [100000, 200000, 400000])\n"
        "def test_sum(benchmark, n): benchmark(lambda: sum(itertools.repeat(1, n)))\n"
    )
    options = """-q --trace-children=yes --cache-sim=yes --collect-systime=nsec --read-inline-info=yes
        --instr-atstart=no --separate-threads=no --cycle-estimation=yes --tool=callgrind --compress-strings=no
        --combine-dumps=yes --dump-line=no --trace-children-skip=*esbuild --obj-skip=/no/libpython.so
        --callgrind-out-file=%p.out --log-file=valgrind.%p.log"""
    env = {"CODSPEED_ENV": "runner", "PATH": f"{STAND_IN.parent}:{os.environ['PATH']}", "PYTHONPATH": ""}
    command = ["valgrind", *options.split(), *CACHES, "sh", "-c", f"{python} -m pytest --codspeed; exit $?"]
    run(*command, cwd=tmp_path, env=env, check=True, timeout=180)
    parts = [part for path in tmp_path.glob("*.out") for part in read_parts(path)]
    small, middle, large = (part.totals["Ir"] for part in parts if "test_sum[" in part.header["Trigger"])
    assert large - middle == pytest.approx(2 * (middle - small), rel=0.01)
    assert small == pytest.approx(middle - small, rel=0.05)
