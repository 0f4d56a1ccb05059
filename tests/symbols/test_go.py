"""Stripped Go programs, against the symbols and DWARF that they had. TALLY_GO names another `go` to try."""

import os
import re
import shutil
from itertools import pairwise

import pytest
from symbols.test_lookup import LOOKUP, names, stripped_copy

from support import BUILD, count, require, run

PROGRAM = """package main

var sink int

func square(n int) int { return n * n }

func next(n int) int { return square(n) + sink }

//go:noinline
func work(rounds int) {
	for i := 0; i < rounds; i++ {
		sink = next(i)
	}
}

func main() { work(1000000) }
"""


@pytest.fixture(scope="module")
def programs(tmp_path_factory):
    go = os.environ.get("TALLY_GO", "go")
    require(go, "llvm-symbolizer")
    folder = tmp_path_factory.mktemp("go")
    (folder / "main.go").write_text(PROGRAM)
    run(go, "build", "-o", "whole", "main.go", cwd=folder, env={"GOCACHE": BUILD / "tests" / "go"}, check=True)
    return folder / "whole", stripped_copy(folder / "whole", folder)


def ask(program, question, addresses):
    result = run(LOOKUP, program, question, input="".join(f"{address:x}\n" for address in addresses), check=True)
    assert result.stderr == ""
    return result.stdout.splitlines()


def test_names_lines_and_inlined_calls_are_those_of_the_whole_program(programs):
    whole, stripped = programs
    rows = re.findall(r"^(\w+) (\w+) T ((?:main\.|runtime\.(?:map|gc|s))\w+)$", run("nm", "-S", whole).stdout, re.M)
    places = {int(start, 16) + at: name for start, size, name in rows for at in range(0, int(size, 16), 13)}
    assert names(stripped, places) == list(places.values())
    symbolizer = ["llvm-symbolizer", "--output-style=GNU", "--addresses", "--pretty-print", "-e", whole]
    text = run(*symbolizer, input="".join(f"{address:#x}\n" for address in places)).stdout
    chains = [re.findall(r"(\S+) at (\S+)", chain) for chain in re.split(r"^0x\w+: ", text, flags=re.M)[1:]]
    assert ask(stripped, "lines", places) == [chain[0][1] for chain in chains]
    calls = ["".join(f"{inner[0]}\t{outer[1]}\t" for inner, outer in pairwise(c)) for c in chains]
    assert ask(stripped, "inlined", places) == calls
    assert sum(len(chain) > 2 for chain in chains) > 50


def test_a_release_build_is_counted_by_name(programs):
    whole, stripped = (count(program) for program in programs)
    assert stripped.function("main.work")["instructions"] == whole.function("main.work")["instructions"] > 4_000_000
    assert not any("stripped" in note for note in stripped.report["notes"])


def test_a_table_that_cannot_be_read_is_reported(programs, tmp_path):
    damaged = shutil.copy(programs[1], tmp_path / "damaged")
    damaged.write_bytes(re.sub(rb"[\xf0\xf1](\xff\xff\xff\0\0.\x08)", b"\xfa\\1", damaged.read_bytes()))
    assert "cannot read Go's table" in run(LOOKUP, damaged, input="401000\n").stderr
