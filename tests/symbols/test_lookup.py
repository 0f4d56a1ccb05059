"""Names and lines of real binaries, against binutils."""

import random
import re
import shutil
from pathlib import Path

import pytest

from support import BUILD, FREESTANDING, build_text, require, run

LOOKUP = BUILD / "tests" / "symbols" / "lookup"
PROGRAM = """
#include <stdio.h>
#include <string.h>
__attribute__((noinline)) int exported(int n) { return n * 3; }
__attribute__((noinline)) static int hidden(const char *text) { return strlen(text) + puts(text); }
int (*volatile taken)(int);
int main(int count, char **words) {
    taken = putchar;
    putchar(count);
    return exported(count) + hidden(words[0]);
}
"""


def spans(image, addresses, **options):
    output = run(LOOKUP, image, input="".join(f"{address:x}\n" for address in addresses), check=True, **options).stdout
    rows = (line.split(" ", 2) for line in output.splitlines())
    return [(int(start, 16), int(end, 16), name) for start, end, name in rows]


def names(image, addresses, **options):
    return [name for _, _, name in spans(image, addresses, **options)]


def symbols(image, *flags):
    lines = run("nm", "--defined-only", *flags, image, check=True).stdout.splitlines()
    return {line.split()[2].split("@")[0]: int(line.split()[0], 16) for line in lines}


def frames(image):
    text = run("readelf", "--debug-dump=frames,no-follow-links", image, check=True).stdout
    return [(int(start, 16), int(end, 16)) for start, end in re.findall(r"FDE .* pc=(\w+)\.\.(\w+)", text)]


def library(name):
    path = Path(run("gcc", f"-print-file-name={name}").stdout.strip())
    if not path.is_absolute():
        pytest.skip(f"{name} is not installed")
    return path.resolve()


def stripped_copy(program, folder):
    run("strip", "-o", folder / "stripped", program, check=True)
    return folder / "stripped"


@pytest.mark.parametrize("flags", [["-rdynamic"], ["-rdynamic", "-no-pie"], ["-static"]], ids=" ".join)
def test_a_stripped_function_is_bounded_and_not_its_neighbour(flags, tmp_path):
    program = build_text("program.c", PROGRAM, "-O1", "-fno-toplevel-reorder", *flags)
    known = symbols(program)
    assert names(program, [known["exported"], known["hidden"] + 1]) == ["exported", "hidden"]
    before = f"stripped+{known['exported']:#x}" if "-static" in flags else "exported"
    expected = [before, f"stripped+{known['hidden']:#x}", "[unknown]"]
    addresses = [known["exported"], known["hidden"] + 1, known["register_tm_clones"]]
    assert names(stripped_copy(program, tmp_path), addresses) == expected


def test_every_frame_of_libgc_is_one_function():
    image = library("libgc.so.1")
    exported = set(symbols(image, "-D").values())
    bounds = frames(image)
    nameless = 0
    for (start, end), first, last in zip(
        bounds, *(spans(image, [bound[i] - i for bound in bounds]) for i in (0, 1)), strict=True
    ):
        if start not in exported and "plt" not in first[2]:
            assert first == last == (start, end, f"libgc.so.1+{start:#x}")
            nameless += 1
    assert nameless > 100


@pytest.mark.parametrize("name", ["libc.so.6", "libstdc++.so.6", "libgmp.so.10"])
def test_a_span_has_one_name_throughout(name):
    image = library(name)
    bounds = frames(image)
    chance = random.Random(1)
    addresses = [chance.randrange(min(bounds)[0], max(bounds)[1]) for _ in range(20000)]
    found = spans(image, addresses)
    assert all(start <= address < end for address, (start, end, _) in zip(addresses, found, strict=True))
    expected = [name for _, _, name in found]
    assert names(image, [start for start, _, _ in found]) == expected
    assert names(image, [end - 1 for _, end, _ in found]) == expected


@pytest.mark.parametrize("debug_files", ["/usr/lib/debug", "/nowhere"])
def test_aliases_resolve_to_the_name_that_users_know(debug_files):
    image = library("libc.so.6")
    wanted = ["malloc", "free", "calloc", "printf", "puts", "read", "write", "open", "strtol", "raise", "_exit", "fork"]
    known = symbols(image, "-D")
    assert names(image, [known[name] for name in wanted], env={"TALLY_DEBUG_DIRECTORY": debug_files}) == wanted


def test_labels_and_nested_symbols():
    source = """
        .globl _start
        _start: nop; nop
        .type outer, @function
        outer: nop
        inside: nop
        .type inner, @function
        inner: nop
        .size inner, 1
        nop
        .size outer, 4
        nop
        label: nop
        .cfi_startproc
        nop
        .cfi_endproc
        nop
    """
    program = build_text("labels.s", source, *FREESTANDING)
    start = symbols(program)["_start"]
    expected = ["_start", "_start", "outer", "outer", "inner", "outer", "[unknown]", "label"]
    assert names(program, range(start, start + 10)) == [*expected, f"labels+{start + 8:#x}", "[unknown]"]


@pytest.mark.parametrize(
    "flags",
    [[], ["-no-pie", "-fno-pie"], ["-Wl,-z,now"], ["-fcf-protection", "-Wl,-z,ibtplt"], ["-fuse-ld=gold"]],
    ids=" ".join,
)
def test_plt_stubs_are_named_as_objdump_names_them(flags, tmp_path):
    program = build_text("program.c", PROGRAM, "-O1", *flags)
    stubs = re.findall(r"^(\w+) <(\w+@plt)>:", run("objdump", "-d", program).stdout, re.MULTILINE)
    assert {"puts@plt", "strlen@plt"} <= {name for _, name in stubs}
    for offset in (0, 7):
        found = names(stripped_copy(program, tmp_path), [int(address, 16) + offset for address, _ in stubs])
        assert found == [name for _, name in stubs]


def test_a_static_program_s_stub_is_named_for_its_indirect_function():
    program = build_text("program.c", PROGRAM, "-O1", "-static")
    listing = run("objdump", "--disassemble=hidden", program).stdout
    assert names(program, [int(re.search(r"call +(\w+)", listing)[1], 16)]) == ["strlen@plt"]


def test_names_are_demangled():
    expected = {
        "_ZN2ns3BoxIiE3getEPKc": "ns::Box<int>::get(char const*)",
        "_Z1fi.isra.0": "f(int) [clone .isra.0]",
        "_ZN4core3ptr13drop_in_place17h0123456789abcdefE": "core::ptr::drop_in_place",
        "_ZN4core3fmt5write17h0123456789abcdefE.llvm.123": "core::fmt::write",
        "_RNvNtCs1234_7mycrate3foo3bar": "mycrate::foo::bar",
        "_Znot_mangled": "_Znot_mangled",
        "__GI___tunables_init": "__tunables_init",
        "i": "i",
        "_ZN2ns1fE" + "3Box" * 1000: f"ns::f({', '.join(['Box'] * 1000)})",
        "_Z1f" + "P" * 16000: "_Z1f" + "P" * 16000,
        "_Z1f" + "1AI" * 5400: "_Z1f" + "1AI" * 5400,
    }
    program = build_text("mangled.s", "".join(f"{name}: nop\n" for name in ["_start", *expected]), *FREESTANDING)
    known = symbols(program)
    assert names(program, [known[name] for name in expected]) == list(expected.values())


@pytest.mark.parametrize("build_id", ["sha1", "none"])
@pytest.mark.parametrize("place", ["beside", "hidden folder", "debug directory", "another build"])
def test_a_debuglink_is_followed_to_the_right_build_only(place, build_id, tmp_path):
    program = build_text("program.c", PROGRAM, "-g", f"-Wl,--build-id={build_id}")
    stripped, debug = stripped_copy(program, tmp_path), tmp_path / "program.debug"
    run("objcopy", "--only-keep-debug", program, debug, check=True)
    run("objcopy", f"--add-gnu-debuglink={debug}", stripped, check=True)
    folder = {"hidden folder": tmp_path / ".debug", "debug directory": Path(f"{tmp_path}/all{tmp_path}")}.get(place)
    if folder:
        folder.mkdir(parents=True)
        shutil.move(debug, folder)
    if place == "another build":
        other = build_text("program.c", PROGRAM + "int more;", "-g", f"-Wl,--build-id={build_id}")
        run("objcopy", "--only-keep-debug", other, debug, check=True)
    address = symbols(program)["hidden"]
    expected = f"stripped+{address:#x}" if place == "another build" else "hidden"
    assert names(stripped, [address], env={"TALLY_DEBUG_DIRECTORY": tmp_path / "all"}) == [expected]


def test_a_compressed_debug_file_is_found_by_build_id(tmp_path):
    program = build_text("program.c", PROGRAM, "-g", "-Wl,--build-id=0xabcdef01")
    (tmp_path / ".build-id/ab").mkdir(parents=True)
    debug = tmp_path / ".build-id/ab/cdef01.debug"
    run("objcopy", "--only-keep-debug", "--compress-debug-sections", program, debug, check=True)
    stripped, address = stripped_copy(program, tmp_path), symbols(program)["hidden"]
    environment = {"TALLY_DEBUG_DIRECTORY": tmp_path}
    assert names(stripped, [address], env=environment) == ["hidden"]
    assert run(LOOKUP, stripped, "lines", input=f"{address:x}\n", env=environment).stdout.endswith("/program.c:5\n")


@pytest.mark.parametrize("flags", [["gcc", "-O2"], ["gcc", "-gdwarf-4"], ["clang", "-O2"]], ids=" ".join)
def test_lines_equal_llvm_s(flags):
    require(flags[0], "llvm-addr2line")
    program = build_text("program.c", PROGRAM, "-g", flags[1], compiler=flags[0])
    addresses = "\n".join(re.findall(r"^ +(\w+):\t", run("objdump", "-d", program).stdout, re.MULTILINE)) + "\n"
    theirs = run("llvm-addr2line", "-e", program, input=addresses).stdout.splitlines()
    theirs = ["??:0" if line.endswith(":0") else line.split(" (")[0] for line in theirs]
    assert run(LOOKUP, program, "lines", input=addresses).stdout.splitlines() == theirs
    assert len(set(theirs)) > 5


def test_a_damaged_image_is_refused_or_read_without_a_crash(tmp_path):
    program = build_text("program.c", PROGRAM, "-g")
    whole = program.read_bytes()
    addresses = "".join(f"{address:x}\n" for address in range(0x1000, 0x1200, 5))
    chance = random.Random(1)
    for _ in range(200):
        damaged = bytearray(whole[: chance.choice([len(whole)] * 4 + [chance.randrange(len(whole))])])
        for _ in range(len(damaged) // 100):
            damaged[chance.randrange(len(damaged))] = chance.randrange(256)
        (tmp_path / "damaged").write_bytes(damaged)
        result = run(LOOKUP, tmp_path / "damaged", input=addresses)
        assert result.status == 0 or re.search("not an ELF file|is truncated", result.stderr)


@pytest.mark.parametrize("linker", ["bfd", "lld"])
def test_the_lines_of_discarded_code_are_given_to_no_other(linker):
    """They are left at address 0, and are long enough to reach over `main`."""
    require(f"ld.{linker}")
    source = "volatile int v;\nvoid unused(void) {\n" + "v++;\n" * 1000 + "}\nint main(void) { return v * v * v * v; }"
    program = build_text("unused.c", source, "-g", "-ffunction-sections", "-Wl,--gc-sections", f"-fuse-ld={linker}")
    addresses = re.findall(r"^ +(\w+):\t", run("objdump", "--disassemble=main", program).stdout, re.MULTILINE)
    lines = run(LOOKUP, program, "lines", input="\n".join(addresses) + "\n").stdout.splitlines()
    assert {Path(line).name for line in lines} == {"unused.c:1004"}
