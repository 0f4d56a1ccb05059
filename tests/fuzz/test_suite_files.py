"""The fuzzers of a suite's files, run as test_fuzz.py runs the others."""

import os
import re
from pathlib import Path

import pytest

from support import BUILD, ROOT, build, require, run

FLAGS = ("-g", "-O1", f"-I{ROOT / 'src'}", "-fsanitize=fuzzer,address,undefined", "-fno-sanitize-recover=all")
# What the readers call comes from the build, without sanitizers. The rest of those layers never runs.
LAYERS = [BUILD / f"src/{name}/libtally_{name}.a" for name in ("suite", "report", "profile", "base")]
LINKED = ("-lyaml", "-fuse-ld=lld", "-Wl,--unresolved-symbols=ignore-all,-z,lazy")
SUITE = """\
build: for x in a; do echo "$x ${Y:-1}" '$Z' $$; done # $C
limits: &all [1%, {loads: +5}]
limits_for: {"a*": *all}
accept: gone
env: {A: 1, B: , C: ""}
timeout: 1.5m
benchmarks:
  - {name: a, run: x $A, env: [D=1], iterations: 10, heap: steady, children: false, only_in: [f, g]}
"""


@pytest.mark.parametrize(
    ("define", "sources", "seed", "least_coverage"),
    [
        ("-DPLAN", ["plan.c", "plan_variables.c", "suggest.c"], SUITE, 200),
        ("-DRECORD", ["history/record.c"], next((ROOT / "tests/suite/format-1").iterdir()).read_text(), 100),
    ],
    ids=["tally.yaml", "history"],
)
def test_reader_survives(define, sources, seed, least_coverage, tmp_path):
    require("clang", "ld.lld")
    readers = [ROOT / "src/suite" / name for name in sources]
    fuzzer = build(
        Path(__file__).with_name("suite_file.c"), define, *readers, *FLAGS, *LAYERS, *LINKED, compiler="clang"
    )
    fuzz(fuzzer, seed, least_coverage, tmp_path)


@pytest.mark.parametrize(
    ("harness", "seed"),
    [
        (
            "catch2",
            '<Section name="a&lt;"><BenchmarkResults name="b" samples="1"></Section><BenchmarkResults name="b">',
        ),
        ("go", "BenchmarkA\nBenchmarkA/b\nBenchmarkA/b/c\nBenchmarkA/b/c \t1\t5 ns/op\n--- SKIP: BenchmarkA\n"),
    ],
    ids=["catch2", "go"],
)
def test_reader_of_a_harness_survives(harness, seed, tmp_path):
    require("clang", "ld.lld")
    source, define = Path(__file__).with_name("harness_output.c"), f'-DHARNESS="suite/harness/{harness}.c"'
    fuzz(build(source, define, *FLAGS, *LAYERS, *LINKED, compiler="clang"), seed, 30, tmp_path)


def fuzz(fuzzer, seed, least_coverage, tmp_path):
    (tmp_path / "seed").write_text(seed)
    seconds = int(os.environ.get("TALLY_FUZZ_SECONDS", "0"))
    length = [f"-max_total_time={seconds}"] if seconds else ["-seed=1", "-runs=15000"]
    result = run(fuzzer, *length, "-timeout=10", "-max_len=2048", ".", cwd=tmp_path, timeout=120 + seconds)
    assert result.status == 0, f"the input is in {tmp_path}"
    assert int(re.findall(r"cov: (\d+)", result.stderr)[-1]) >= least_coverage
