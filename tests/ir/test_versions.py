"""One build of `tally ir` uses whichever LLVM suits a module. `make test-llvm` runs test_ir.py with each clang too."""

import json
import re
from pathlib import Path

import pytest

from support import BUILD, ROOT, build, require, run, tally

LOOP = Path(__file__).with_name("loop.ll")
pytestmark = pytest.mark.skipif(not (BUILD / "tally-ir").exists(), reason="tally was built without LLVM")


def library(version):
    found = sorted(Path("/usr/lib").glob(f"*/libLLVM-{version}.so"))
    return found[0] if found else pytest.skip(f"libllvm{version} is not installed")


def report_of(tmp_path, *arguments, **options):
    result = tally("ir", "-q", "--json", tmp_path / "ir.json", *arguments, **options)
    assert result.stderr == ""
    return result, json.loads((tmp_path / "ir.json").read_text())


@pytest.mark.parametrize("version", [14, 16, 19, 22])
def test_each_version_gives_the_count_worked_out_by_hand(tmp_path, version):
    result, report = report_of(tmp_path, "--llvm", library(version), LOOP, "--", "a", "b")
    assert (result.status, report["totals"]["ir_instructions"]) == (7, 5 + 9 * 300)
    assert report["facts"]["llvm"] == str(version)


def test_bitcode_goes_to_the_version_that_made_it(tmp_path):
    require("clang")
    made_by = re.search(r"version (\d+)", run("clang", "--version").stdout)[1]
    assert report_of(tmp_path, build(LOOP, "-c", "-emit-llvm", compiler="clang"))[1]["facts"]["llvm"] == made_by


def test_text_goes_to_the_oldest_that_knows_all_of_it(tmp_path):
    """`ptr` came with LLVM 15, and llvm.scmp with 19."""
    library(19)
    (tmp_path / "new.ll").write_text("""
        declare i32 @llvm.scmp.i32.i32(i32, i32)
        define i32 @main(i32 %count, ptr %words) {
            %order = call i32 @llvm.scmp.i32.i32(i32 %count, i32 0)
            ret i32 %order
        }""")
    result, report = report_of(tmp_path, tmp_path / "new.ll")
    assert (result.status, report["totals"]["ir_instructions"], report["facts"]["llvm"]) == (1, 2, "19")


def test_a_pipe(tmp_path):
    assert report_of(tmp_path, "/dev/stdin", input=LOOP.read_text())[0].status == 7


def test_bitcode_from_the_future_names_what_to_install(tmp_path):
    letters = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789._"
    text = "LLVM99.1.0"
    record = 4 | len(text) << 5 | sum(letters.index(letter) << 11 + 6 * i for i, letter in enumerate(text))
    (tmp_path / "future.bc").write_bytes(b"BC\xc0\xde\x35\x14" + bytes(6) + (record << 27).to_bytes(16, "little"))
    result = tally("ir", tmp_path / "future.bc")
    assert result.status == 125 and "comes from LLVM 99" in result.stderr and "install libllvm99" in result.stderr


def test_a_library_that_is_not_llvm():
    result = tally("ir", "--llvm", "libm.so.6", LOOP)
    assert result.status == 125 and "cannot use libm.so.6 as LLVM" in result.stderr


def test_rust_with_its_standard_library(tmp_path):
    require("rustc")
    (tmp_path / "words.rs").write_text('fn main() { println!("{}", std::env::args().count()); }')
    run("rustc", "-O", "--emit=llvm-bc", "words.rs", cwd=tmp_path, check=True)
    result, report = report_of(tmp_path, tmp_path / "words.bc", "--", "a", "b")
    assert result.outcome == (0, "3\n")
    assert report["facts"]["llvm"] == re.search(r"LLVM version: (\d+)", run("rustc", "-vV").stdout)[1]


def test_the_reader_of_versions_survives_fuzzing(tmp_path):
    require("clang")
    flags = [ROOT / "src/collect/ir/producer.c", f"-I{ROOT / 'src'}", "-fsanitize=fuzzer,address,undefined"]
    fuzzer = build(ROOT / "tests/fuzz/bitcode.c", *flags, "-fno-sanitize-recover=all", compiler="clang")
    (tmp_path / "seed").write_bytes(build(LOOP, "-c", "-emit-llvm", compiler="clang").read_bytes()[:64])
    run(fuzzer, "-seed=1", "-runs=30000", "-max_len=64", ".", cwd=tmp_path, check=True)
