"""Short, seeded runs of the fuzzers, under sanitizers. TALLY_FUZZ_SECONDS=N runs each for that long with a new seed."""

import os
import re
import struct
from pathlib import Path

import pytest

from support import ROOT, build, build_text, require, run

HERE = Path(__file__).parent
FLAGS = ("-g", "-O1", f"-I{ROOT / 'src'}", "-fsanitize=address,undefined", "-fno-sanitize-recover=all")
SOURCES = [
    *(ROOT / "src/base" / name for name in ("arena.c", "error.c", "memory.c")),
    *(ROOT / "src/profile" / name for name in ("profile.c", "instructions.c")),
    *sorted((ROOT / "src/symbols").glob("*.c")),
    *(ROOT / f"src/collect/exact_{name}.c" for name in ("file", "fold", "images", "places", "threads")),
]
NONE = 0xFFFFFFFF


def perf_map_seed():
    return b"1000 40 first\n0x1010 0x10 _ZN2ns1fEi\r\n1000 8 JS:*again a.js:1\n"


def jitdump_seed():
    def load(index, address, name, code):
        fields = (0, 56 + len(name + code) + 1, index, 1, 1, address, address, len(code), index)
        return struct.pack("<IIQIIQQQQ", *fields) + name + b"\0" + code

    header = struct.pack("<IIIIIIQQ", 0x4A695444, 1, 40, 62, 0, 1, 0, 0)
    move = struct.pack("<IIQIIQQQQQ", 1, 64, 3, 1, 1, 0x2000, 0x1000, 0x2000, 4, 1)
    return header + load(1, 0x1000, b"first", b"\x90" * 4) + load(2, 0x1000, b"second", b"\xc3") + move


def counts_seed():
    """Two threads run a trace of two blocks: one in a JIT object, the other in a vDSO, both the same small ELF file."""
    source = "int twice(int n) { return 2 * n; }"
    elf = build_text("twice.c", source, "-c", "-g").read_bytes()
    text = elf + b"note\0"
    tables = [
        text,
        b"\x90\x90\xc3" + bytes([0x11, 0x21, 0x01]),
        struct.pack("<QIIHBBI", 0, 0, 0, 3, 3, 6, 0) + struct.pack("<QIIHBBI", 64, 1, 0, 3, 3, 2, 0),
        struct.pack("<IIII", NONE, 0, 0, 1),
        struct.pack("<IHHIHHIHH", 1, 3, 0, 1, 1, 0, 0, 2, 1),
        struct.pack("<5QIIII", *[0] * 5, 0, 0, 2, 0) + struct.pack("<5QIIII", *[0] * 5, 0, len(elf), 1, 0),
        struct.pack("<IIII16s", 1, 1, 0, 0, b"main") + struct.pack("<IIII16s", 1, 2, 0, 0, b"worker"),
        struct.pack("<IIII", 0, NONE, 1, NONE),
        struct.pack("<II11Q", 1, 0, *[1] * 11),
        b"".join(struct.pack("<IIQII", kind, 0, 1, len(elf), 5) for kind in (0, 3, 4))
        + struct.pack("<IIQII", 1, 0, 1, 0, len(elf))
        + struct.pack("<IIQII", 2, 2, 1, 0, 0),
    ]
    packed = b"".join(struct.pack("<H", len(table)) + table for table in tables)
    added_tables = len(re.findall(r"X\([A-Z_]+, (?:char|uint|struct)", (ROOT / "src/engine/counts.h").read_text())) - 10
    return bytes([3, 3]) + packed + b"\0\0" * added_tables + struct.pack("<6Q", 9, 8, 7, 6, 5, 4)


@pytest.mark.parametrize(
    ("source", "define", "seed", "runs", "least_coverage"),
    [
        ("counts.c", "-DCOUNTS", counts_seed, 15_000, 600),
        ("jit_file.c", "-DFORMAT=JIT_PERF_MAP", perf_map_seed, 30_000, 150),
        ("jit_file.c", "-DFORMAT=JIT_JITDUMP", jitdump_seed, 30_000, 150),
    ],
    ids=["counts", "perf map", "jitdump"],
)
def test_reader_survives(source, define, seed, runs, least_coverage, tmp_path):
    require("clang")
    libraries = ("-ldw", "-lelf", "-liberty", "-lz")
    shared = ("-shared", "-fPIC", "-fsanitize=fuzzer-no-link", f"-fsanitize-ignorelist={HERE}/ignore.txt", *libraries)
    readers = build(*SOURCES, *FLAGS, *shared, name="readers.so", compiler="clang")
    fuzzer = build(HERE / source, readers, define, *FLAGS, "-fsanitize=fuzzer", compiler="clang")
    (tmp_path / "seed").write_bytes(seed())
    seconds = int(os.environ.get("TALLY_FUZZ_SECONDS", "0"))
    length = [f"-max_total_time={seconds}"] if seconds else ["-seed=1", f"-runs={runs}"]
    result = run(fuzzer, *length, "-timeout=10", ".", cwd=tmp_path, timeout=120 + seconds)
    assert result.status == 0, f"the input is in {tmp_path}"
    # A seed that no longer fits its format would leave most of the reader unreached.
    assert int(re.findall(r"cov: (\d+)", result.stderr)[-1]) >= least_coverage
