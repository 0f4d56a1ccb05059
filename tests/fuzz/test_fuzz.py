"""Short, seeded runs of the fuzzers, under sanitizers. TALLY_FUZZ_SECONDS=N runs each for that long with a new seed."""

import itertools
import os
import re
import struct
from pathlib import Path

import pytest

from support import ROOT, build, build_text, require, run

HERE = Path(__file__).parent
IGNORED = ROOT / "tests" / "sanitizer-ignore.txt"
FLAGS = ("-g", "-O1", f"-I{ROOT / 'src'}", "-fsanitize=address,undefined", "-fno-sanitize-recover=all")
PATTERNS = """base/*.c profile/*.c collect/source_files.c symbols/*.c collect/code_images.c
    collect/name_hints.c collect/packages.c collect/shared_file.c collect/exact/*.c
    collect/kept_sections.c collect/store.c collect/script/fold.c collect/script/jit*.c collect/script/rows.c
    cli/options.c cli/cache_options.c cli/valgrind_options.c valgrind/names.c"""
SOURCES = [path for pattern in PATTERNS.split() for path in sorted((ROOT / "src").glob(pattern))]
SOURCES = [path for path in SOURCES if not path.match("profile/store*")]
UNUSED_PARTS = "-Wl,--allow-shlib-undefined"  # The folder also holds code that no fuzzer reaches.


def valgrind_seed():
    options = "--tool=callgrind -q --callgrind:D1=32K,8,64 --toggle-collect=f* --collect-systime=nsec --log-fd=3"
    return "\n".join([*options.split(), "--separate-recs=3", "--callgrind-out-file=%p.%q{A}%%"]).encode()


def perf_map_seed():
    return b"1000 40 first\n0x1010 0x10 _ZN2ns1fEi\r\n1000 8 JS:*again a.js:1\n"


def jit_source_seed():
    names = ["JS:*f /a b.js:3:4", "JS:~ file:///a%20b.mjs:1:1", "int a.B/0x01.run(int)", "Interpreter", "mix:fib/1"]
    return "\n".join(names).encode()


def jitdump_seed():
    def load(index, address, name, code):
        fields = (0, 56 + len(name + code) + 1, index, 1, 1, address, address, len(code), index)
        return struct.pack("<IIQIIQQQQ", *fields) + name + b"\0" + code

    header = struct.pack("<IIIIIIQQ", 0x4A695444, 1, 40, 62, 0, 1, 0, 0)
    move = struct.pack("<IIQIIQQQQQ", 1, 64, 3, 1, 1, 0x2000, 0x1000, 0x2000, 4, 1)
    rows = b"".join(struct.pack("<QII", 0x1040 + i, 7 + i, 0) + name for i, name in enumerate([b"a.js\0", b"\xff\0"]))
    header += struct.pack("<IIQQQ", 2, 32 + len(rows), 0, 0x1000, 2) + rows
    return header + load(1, 0x1000, b"first", b"\x90" * 4) + load(2, 0x1000, b"second", b"\xc3") + move


def go_seed():
    """The module's words, then a table with one function of 16 bytes, whose second half is an inlined call."""
    names, units, files = b"main.f\0main.g\0\0\0", struct.pack("<I", 0), b"a.go\0\0\0\0"
    values = bytes([0, 2, 16, 0, 20, 8, 2, 8, 0, 0, 8, 2, 8, 0, 0, 0])
    function = struct.pack("<10I3xB7I", 0, 0, 0, 0, 1, 1, 4, 3, 0, 0, 4, 0, 0, 9, 0, 0, 0, 0)
    parts = [names, units, files, values, struct.pack("<4I", 0, 16, 16, 0) + function]
    offsets = list(itertools.accumulate(map(len, parts), initial=72))
    table = struct.pack("<I2xBB8Q", 0xFFFFFFF1, 1, 8, 1, 1, 0, *offsets[:-1]) + b"".join(parts)
    words = {0: 46 * 8, 1: 46 * 8 + 72, 22: 0x1000, 40: 46 * 8 + len(table)}
    return struct.pack("<46Q", *(words.get(i, 0) for i in range(46))) + table + struct.pack("<4I", 0, 7, 0, 1)


def loader_cache_seed():
    paths = [b"/opt/libz.so.1", b"/lib/libz.so.1", b"/lib/libm.so.6", b"/lib/libc.so.6"]
    offsets = itertools.accumulate((len(path) + 1 for path in paths[:-1]), initial=48 + 24 * len(paths))
    entries = b"".join(struct.pack("<3I12x", 0x303, offset + len("/lib/"), offset) for offset in offsets)
    return struct.pack("<20sI24x", b"glibc-ld.so.cache1.1", len(paths)) + entries + b"\0".join([*paths, b""])


def dwarf_seed():
    text = "volatile int n; static void in(void) { n++; } static void g(void) { in(); n--; } void f(void) { g(); }"
    text += " struct pair { int a; long b[2]; } pair;"
    flags = ("-O2", "-g", "-shared", "-fPIC", "-nostdlib", "-Wl,-z,noseparate-code,-z,norelro")
    return build_text("inlines.c", text, *flags).read_bytes()


def with_readers(source, *flags):
    shared = ("-shared", "-fPIC", "-fsanitize=fuzzer-no-link", f"-fsanitize-ignorelist={IGNORED}")
    readers = build(
        *SOURCES,
        *FLAGS,
        *shared,
        "-ldw",
        "-lelf",
        "-liberty",
        "-lz",
        "-ldeflate",
        "-llzma",
        "-lzstd",
        "-lmd",
        name="readers.so",
        compiler="clang",
    )
    return build(HERE / source, readers, *FLAGS, *flags, UNUSED_PARTS, compiler="clang")


def counts_seed():
    elf = build_text("twice.c", "int twice(int n) { return 2 * n; }", "-c", "-g")
    return os.fsencode(run(with_readers("counts_seed.c"), elf, check=True).stdout)


@pytest.mark.parametrize(
    ("source", "define", "seed", "runs", "least_coverage"),
    [
        ("valgrind_line.c", "-DVALGRIND", valgrind_seed, 20_000, 150),
        ("counts.c", "-DCOUNTS", counts_seed, 15_000, 600),
        ("jit_file.c", "-DFORMAT=JIT_PERF_MAP", perf_map_seed, 30_000, 150),
        ("jit_file.c", "-DFORMAT=JIT_JITDUMP", jitdump_seed, 30_000, 150),
        ("jit_source.c", "-DSCRIPT", jit_source_seed, 30_000, 50),
        ("go_table.c", "-DGO", go_seed, 20_000, 150),
        ("dwarf.c", "-DDWARF", dwarf_seed, 10_000, 350),
        ("loader_cache.c", "-DCACHE", loader_cache_seed, 20_000, 40),
    ],
    ids=["valgrind", "counts", "perf map", "jitdump", "JIT names", "go", "DWARF", "loader cache"],
)
def test_reader_survives(source, define, seed, runs, least_coverage, tmp_path):
    require("clang")
    fuzzer = with_readers(source, define, "-fsanitize=fuzzer")
    (tmp_path / "seed").write_bytes(seed())
    seconds = int(os.environ.get("TALLY_FUZZ_SECONDS", "0"))
    length = [f"-max_total_time={seconds}"] if seconds else ["-seed=1", f"-runs={runs}"]
    result = run(fuzzer, *length, "-timeout=10", "-max_len=8192", ".", cwd=tmp_path, timeout=120 + seconds)
    assert result.status == 0, f"the input is in {tmp_path}"
    # A seed that no longer fits its format would leave most of the reader unreached.
    assert int(re.findall(r"cov: (\d+)", result.stderr)[-1]) >= least_coverage
