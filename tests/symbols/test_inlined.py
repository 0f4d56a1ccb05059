"""Chains of inlined calls, against llvm-symbolizer."""

import os
import re

import pytest

from support import BUILD, build_text, require, run

LOOKUP = BUILD / "tests" / "symbols" / "lookup"
PROGRAM = """
#include <algorithm>
volatile int sink;
namespace { namespace shapes { struct Box {
    int side;
    int area() const { return side * side * sink; }
}; } }
static inline int twice(int n) { return shapes::Box{n}.area() + shapes::Box{sink}.area(); }
int (*volatile taken)(int) = twice;
int numbers[100];
int main(int count, char **) {
    struct Local { __attribute__((noinline)) static int apart(int n) { return twice(n) + 1; } };
    auto first = [](int n) { return n * sink; };
    std::sort(numbers, numbers + count, [&](int a, int b) { return first(a) < twice(b); });
    return Local::apart(count);
}
"""


def addresses_of(program):
    listing = run("objdump", "-d", "-j", ".text", "--no-show-raw-insn", program, check=True).stdout
    return "".join(f"0x{address}\n" for address in re.findall(r"^ +(\w+):\t(?!.*(?:nop|int3|xchg))", listing, re.M))


def chains(program, addresses):
    rows = [row.split("\t") for row in run(LOOKUP, program, "inlined", input=addresses, check=True).stdout.splitlines()]
    return [list(zip(row[:-1:2], map(os.path.normpath, row[1::2]), strict=True)) for row in rows]


def llvm_chains(program, addresses):
    """LLVM gives each frame with its own position, which is the site of the call to the frame before."""
    text = run("llvm-symbolizer", "--no-demangle", "-e", program, input=addresses, check=True).stdout
    frames = [block.split("\n") for block in text.strip().split("\n\n")]
    sites = [[os.path.normpath(re.sub(r".*:0$", "??:0", site.rsplit(":", 1)[0])) for site in f[3::2]] for f in frames]
    return [list(zip(frame[:-2:2], site, strict=True)) for frame, site in zip(frames, sites, strict=True)]


@pytest.mark.parametrize(
    "build",
    ["g++ -g", "g++ -gdwarf-4 -flto", "g++ -g -gsplit-dwarf -gdwarf-4", "clang++ -g", "clang++ -gline-tables-only"],
)
def test_chains_equal_llvm_s(build):
    compiler, *flags = build.split()
    require(compiler, "llvm-symbolizer")
    program = build_text("inlines.cc", PROGRAM, "-O2", *flags, compiler=compiler)
    addresses = addresses_of(program)
    found, expected = chains(program, addresses), llvm_chains(program, addresses)
    assert max(map(len, expected)) > 4
    assert [[site for _, site in chain] for chain in found] == [[site for _, site in chain] for chain in expected]
    for chain, llvm_chain in zip(found, expected, strict=True):
        for (symbol, _), (name, _) in zip(chain, llvm_chain, strict=True):
            assert symbol.endswith(name) or (symbol.startswith("_Z") and not name.startswith("_Z"))


def test_functions_that_gcc_gives_no_mangled_name_are_qualified():
    program = build_text("inlines.cc", PROGRAM, "-O2", "-g", compiler="g++")
    symbols = {symbol for chain in chains(program, addresses_of(program)) for symbol, _ in chain}
    lambdas = {f"main::{{lambda#{number}}}::operator()" for number in (1, 2)}
    assert {"(anonymous namespace)::shapes::Box::area", "_ZL5twicei", *lambdas} <= symbols
