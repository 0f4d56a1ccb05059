"""The names in a report on real programs. tests/symbols checks the look-up itself in depth."""

import re
import shutil

import pytest

from support import FREESTANDING, build_text, count, require, run

FALLS_THROUGH = """
    .globl _start
    _start: mov $1000, %ecx
    .size _start, . - _start
    first: nop; nop
    .size first, . - first
    second: dec %ecx; jnz first
    .size second, . - second
    leave: mov $60, %eax; xor %edi, %edi; syscall
    .size leave, . - leave
"""
CALLS = """
#include <stdlib.h>
#include <time.h>
namespace space { template <class T> __attribute__((noipa)) T same(T value) { return value; } }
int main() {
    struct timespec now;
    for (int i = 0; i < 1000; i++) {
        void *volatile block = malloc(space::same(10));
        free(block);
        clock_gettime(CLOCK_MONOTONIC, &now);
    }
}
"""


def images_of(counted, name):
    return {row["image"] for row in counted.report["functions"] if row["name"] == name}


def test_a_block_that_spans_functions_is_divided_among_them():
    counted = count(build_text("through.s", FALLS_THROUGH, *FREESTANDING))
    rows = {row["name"]: row["instructions"] for row in counted.report["functions"]}
    assert rows == {"_start": 1, "first": 2000, "second": 2000, "leave": 3}


def test_libraries_stubs_the_vdso_and_cxx():
    counted = count(build_text("calls.cpp", CALLS, "-O1", "-Wl,-z,now", "-fcf-protection=none"))
    assert counted.function("int space::same<int>(int)")["returns"] == 1000
    assert "libc.so.6" in images_of(counted, "malloc") & images_of(counted, "free")
    stub = next(row for row in counted.report["functions"] if (row["name"], row["image"]) == ("free@plt", "calls"))
    assert stub["instructions"] == 1000
    assert "[vdso]" in images_of(counted, "clock_gettime")


def test_rust(tmp_path):
    require("rustc")
    (tmp_path / "demo.rs").write_text(
        "mod inner { #[inline(never)] pub fn work(n: u32) -> u32 { n + 1 } }\n"
        "fn main() { let mut s = 0; for i in 0..1000 { unsafe { std::ptr::write_volatile(&mut s, inner::work(i)) } } }"
    )
    run("rustc", "-O", "demo.rs", cwd=tmp_path, check=True)
    assert count(tmp_path / "demo").function("demo::inner::work")["returns"] == 1000


def test_stripping_changes_names_but_no_function_s_count(tmp_path):
    program = build_text("calls.cpp", CALLS, "-O1")
    run("strip", "-o", tmp_path / "calls", program, check=True)
    address = int(re.search(r"(\w+) T main", run("nm", program).stdout)[1], 16)
    assert (
        count(tmp_path / "calls").function(f"calls+{address:#x}")["loads"] == count(program).function("main")["loads"]
    )


def test_a_program_that_is_deleted_at_once_keeps_its_names(tmp_path):
    source = "#include <unistd.h>\nint main(int count, char **words) { return unlink(words[0]); }"
    counted = count(shutil.copy(build_text("deletes.c", source), tmp_path))
    assert (counted.status, counted.report["warnings"], images_of(counted, "main")) == (0, [], {"deletes"})


@pytest.mark.parametrize("replace", ["cp", "install"], ids=["in place", "as a new file"])
def test_each_program_at_one_path_keeps_its_names(replace, tmp_path):
    programs = [build_text("one.c", f"void {name}(void) {{}} int main() {{ {name}(); }}") for name in ("old", "newer")]
    counted = count("sh", "-c", "; ".join(f"{replace} {program} x; ./x" for program in programs * 20), cwd=tmp_path)
    rows = counted.report["functions"]
    assert [sum(row["returns"] for row in rows if row["name"] == name) for name in ("old", "newer")] == [20, 20]


def test_a_library_overwritten_while_loaded_gets_a_warning_not_wrong_names(tmp_path):
    library = shutil.copy(build_text("library.c", "int work(void) { return 0; }", "-shared", "-fPIC"), tmp_path)
    source = '#include <stdio.h>\nint work(void);\nint main(int c, char **v) { work(); fputs("x", fopen(v[1], "a")); }'
    counted = count(build_text("user.c", source, library), library)
    assert not images_of(counted, "work")
    assert f"{library} changed" in counted.report["warnings"][0]


def test_many_programs_are_not_all_kept_open_and_keep_their_names(tmp_path):
    program = build_text("through.s", FALLS_THROUGH, *FREESTANDING)
    for number in range(600):
        shutil.copy(program, tmp_path / f"copy{number}")
    counted = count(
        "sh", "-c", "for copy in copy* copy0; do ./$copy; done; grep -c copy /proc/$PPID/maps", cwd=tmp_path
    )
    assert 0 < int(counted.stdout) < 300
    rows = [row["instructions"] for row in counted.report["functions"] if row["name"] == "second"]
    assert sorted(rows) == [2000] * 599 + [4000]
